"""What the user asked us to run."""

import ast
from dataclasses import dataclass
from pathlib import Path

from migrate.model.findings import UserError


@dataclass(frozen=True)
class Target:
    """`script.py`, or `module:function(arguments)`."""

    text: str
    script: str | None = None
    module: str | None = None
    call: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Target":
        """Return the target that a command-line argument names. Raise `UserError` if it is malformed."""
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
        """Raise `UserError` if the target's script is missing, or is a notebook that `command` cannot run."""
        script = self.script
        if script and not (cwd / script).is_file():
            raise UserError(f"{script}: no such file; TARGET is script.py or module:function(arguments)")
        if script and script.endswith(".ipynb") and command == "doctor":
            raise UserError(f"{script}: {command} runs Python files; export the notebook as a script first")

    def file(self, cwd: Path) -> Path:
        """Return the absolute path of the target's file, for messages about the whole target."""
        paths = [(cwd / file).resolve() for file in self.files()]
        return next(filter(Path.is_file, paths), paths[0])

    def files(self) -> list[Path]:
        """Return the paths at which the target's code may be, from the current folder."""
        if self.script:
            return [Path(self.script)]
        stem = Path(*str(self.module).split("."))
        return [stem.with_suffix(".py"), stem / "__init__.py"]
