"""What to verify: the target, the two versions of the code, and the limits."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from migrate.model.findings import UserError

# Files that read differently from those on disk, by absolute path. None stands for "absent".
Overlay = Mapping[Path, bytes | None]

DEVICES = ("cpu", "gpu", "all")
DEFAULT_TIMEOUT = 280.0


@dataclass(frozen=True)
class Target:
    """`script.py`, or `module:function(arguments)`."""

    text: str
    script: str | None = None
    module: str | None = None
    call: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Target":
        module, colon, call = text.partition(":")
        if not colon or Path(text).is_file():
            return cls(text, script=text)
        module = module.removesuffix(".py").replace("/", ".")
        if not all(part.isidentifier() for part in module.split(".")):
            raise UserError(f"{text}: expected script.py or module:function(arguments)")
        try:
            expression = ast.parse(call.strip(), mode="eval").body
        except SyntaxError as error:
            raise UserError(f"{text}: what follows the colon is not a Python call: {error.msg}") from None
        return cls(
            text, module=module, call=call.strip() + ("" if isinstance(expression, ast.Call) else "()")
        )

    def check(self, cwd: Path, command: str) -> None:
        script = self.script
        if script and not (cwd / script).is_file():
            raise UserError(f"{script}: no such file; TARGET is script.py or module:function(arguments)")
        if script and script.endswith(".ipynb"):
            raise UserError(f"{script}: {command} runs Python files; export the notebook as a script first")

    def file(self, cwd: Path) -> Path:
        """The file to point at for what concerns the whole target."""
        paths = [(cwd / each).resolve() for each in self.files()]
        return next(filter(Path.is_file, paths), paths[0])

    def files(self) -> list[Path]:
        """Where the target's code may be, from the current folder."""
        if self.script:
            return [Path(self.script)]
        stem = Path(*str(self.module).split("."))
        return [stem.with_suffix(".py"), stem / "__init__.py"]


@dataclass(frozen=True)
class Span:
    path: Path
    first_line: int
    last_line: int


@dataclass(frozen=True)
class Claim:
    """What the codemod says about one legacy pipeline. It labels results and never decides a comparison."""

    place: Span
    stages: tuple[Span, ...] = ()
    changes: tuple[str, ...] = ()
    # Why the pipeline was left as it is, if it was.
    declined: str | None = None


@dataclass(frozen=True)
class Request:
    target: Target
    root: Path
    cwd: Path
    old: Overlay = field(default_factory=dict)
    new: Overlay = field(default_factory=dict)
    # None for a migration done by hand.
    claims: tuple[Claim, ...] | None = None
    # What `old` was made from, for the command that reproduces a difference.
    before: str | None = None
    arguments: tuple[str, ...] = ()
    python: str | None = None
    batches: int | None = None
    timeout: float = DEFAULT_TIMEOUT
    device: str = "all"
    synthetic: bool = False
    # Whether `new` was made with that option, for the same command.
    vectorize: bool = False
    # Tests name "XLA_CPU" here, to run the device leg on a machine without a GPU.
    accelerator: str = "GPU"
    # Of the shuffles and draws in the samples. It is fixed, so that a rerun gives the same verdict; the
    # benchmark varies it to count false alarms.
    seed: int = 0
