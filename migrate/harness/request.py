"""What to verify: the target, the two versions of the code, and the limits."""

from dataclasses import dataclass, field
from pathlib import Path

from migrate.launch.target import Target
from migrate.sandbox.mirror import Overlay

DEVICES = ("cpu", "gpu", "all")
DEFAULT_TIMEOUT = 280.0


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
    # Where what the program writes is kept: paths from `cwd`, or remote prefixes.
    allow_write: tuple[str, ...] = ()
    # Whether `new` was made with that option, for the same command.
    vectorize: bool = False
    # Tests name "XLA_CPU" here, to run the device leg on a machine without a GPU.
    accelerator: str = "GPU"
    # Of the shuffles and draws in the samples. It is fixed, so that a rerun gives the same verdict; the
    # benchmark varies it to count false alarms.
    seed: int = 0
