"""What the commands report about a project."""

from dataclasses import dataclass
from pathlib import Path

QUEUE_PIPELINE = "queue-pipeline"
CHECK_RULES = (
    QUEUE_PIPELINE,
    "runners-never-started",
    "runners-started-too-early",
    "locals-not-initialized",
    "split-fetch",
    "pipeline-in-loop",
    "unsliced-arrays",
    "eager-mode",
    "variable-from-queue",
    "placeholder-upstream",
)
DOCTOR_RULES = (
    "no-files",
    "schema-mismatch",
    "shape-mismatch",
    "wrong-compression",
    "corrupt-data",
    "too-few-examples",
    "newline-in-field",
    "input-error",
    "empty-queue",
)
RULES = (*CHECK_RULES, *DOCTOR_RULES)


class UserError(Exception):
    """Something the user can mend. The command prints the message on one line and exits 2."""


@dataclass(frozen=True, order=True)
class Place:
    """A stretch of the old code. The path is absolute; lines and columns count from 1."""

    path: Path
    line: int
    column: int = 1
    end_line: int = 0
    end_column: int = 0
    # In a notebook, lines count within this cell.
    cell: int | None = None

    @property
    def order(self) -> tuple[Path, int, int, int]:
        return self.path, self.cell or 0, self.line, self.column


@dataclass(frozen=True)
class Note:
    """A place, and what there is to say about it."""

    place: Place
    text: str
    source_line: str = ""


@dataclass(frozen=True)
class Refusal:
    """Why `fix` leaves a pipeline or a fault as it is."""

    reason: Note
    next_step: str


@dataclass(frozen=True)
class Finding:
    rule: str
    place: Place
    message: str
    source_line: str = ""
    # Every legacy call of the pipeline.
    stages: tuple[Note, ...] = ()
    refusal: Refusal | None = None
    # How the rewritten program behaves differently.
    changes: tuple[str, ...] = ()
    change_set: int | None = None
    # For a fault: the other places that play a part, and what to do about it.
    related: tuple[Note, ...] = ()
    help: str = ""
    # Whether `fix --vectorize` batches ahead of this pipeline's per-example code.
    vectorizable: bool = False

    @property
    def fixable(self) -> bool:
        return self.change_set is not None


@dataclass(frozen=True)
class FileChange:
    path: Path
    before: bytes
    after: bytes


@dataclass(frozen=True)
class Migration:
    """Everything that `fix` would do."""

    findings: tuple[Finding, ...]
    files: tuple[FileChange, ...]
    unreadable: tuple[Note, ...] = ()
    # What each change set does by itself, without the clean-up after it. Findings count them from 1.
    change_sets: tuple[tuple[FileChange, ...], ...] = ()
