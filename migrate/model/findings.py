"""What the commands report about a project."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

QUEUE_PIPELINE = "queue-pipeline"
SESSION_ITERATOR = "session-iterator"
CHECK_RULES = (
    QUEUE_PIPELINE,
    SESSION_ITERATOR,
    "runners-never-started",
    "runners-started-too-early",
    "locals-not-initialized",
    "split-fetch",
    "pipeline-in-loop",
    "unsliced-arrays",
    "eager-mode",
    "variable-from-queue",
    "placeholder-upstream",
    "batch-outside-cond",
    "crossed-sources",
    "closed-queue-reused",
    "dataset-result-unused",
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


# A file, a cell and a line of the old code, by which a stage is known again after an edit.
Line = tuple[Path, int, int]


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
    def start_line(self) -> Line:
        return self.path, self.cell or 0, self.line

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
    # What else is in the way, as far as can be seen before this is mended.
    others: tuple["Refusal", ...] = ()
    # False for a queue that feeds no examples, such as a signal between workers.
    is_input: bool = True


class ChangeKind(Enum):
    SIGNATURE = auto()  # A function takes or returns something else.
    READER = auto()  # What held a reader holds a function or a tf.data class.
    ATTRIBUTE_LOST = auto()
    SUMMARY_LOST = auto()
    COLLECTION_LOST = auto()
    ASSERTION_LOST = auto()
    OWN_ITERATOR = auto()  # Examples used outside the dataset are no longer taken away from the batches.
    NOW_RUNS = auto()  # Ops that nothing depended on.
    RUNS_ONCE = auto()  # Code or a variable that was evaluated again and again.
    ORDER = auto()  # Which examples come together, or how many are prepared at once.
    RANDOM_VALUES = auto()
    START_UP = auto()  # What a session has to run first.
    UNKNOWN_CODE = auto()  # Code that could not be followed now runs inside a map.
    MEMORY = auto()
    WORKERS = auto()
    ERRORS = auto()  # What a bad record does to the program.
    RETURNS_DATASET = auto()  # A function or object gives the dataset in place of its batches.
    EAGER = auto()  # What the code does under eager execution.
    VERSION = auto()  # The project's TensorFlow cannot run the output.
    SHAPES = auto()  # A static shape is lost.
    NAMES = auto()  # Of ops and summaries.


@dataclass(frozen=True)
class Change:
    """One way in which the rewritten program behaves differently."""

    kind: ChangeKind
    # The old code that it is about.
    place: Place
    text: str
    # The function, attribute, summary or collection concerned, where the code spells it out.
    name: str = ""


@dataclass(frozen=True)
class BranchTaken:
    """One side of an `if` that a stage stands in."""

    test: str
    is_else: bool = False

    def __str__(self) -> str:
        return f"{'unless' if self.is_else else 'if'} {self.test}"


@dataclass(frozen=True)
class PrintedStep:
    """One tf.data call of a rewritten pipeline."""

    name: str
    arguments: str = ""
    # The branches that it stands in and other steps do not.
    conditions: tuple[BranchTaken, ...] = ()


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
    listed_changes: tuple[Change, ...] = ()
    change_set: int | None = None
    # For a fault: the other places that play a part, and what to do about it.
    related: tuple[Note, ...] = ()
    help: str = ""
    # The fault is likely, and not certain. It fails no run.
    is_warning: bool = False
    # Whether `fix --vectorize` batches ahead of this pipeline's per-example code.
    vectorizable: bool = False
    # What takes the place of the stages.
    steps: tuple[PrintedStep, ...] = ()
    # What the rewrite leaves to the owner, though it changes no behaviour.
    leftovers: tuple[Note, ...] = ()

    @property
    def changes(self) -> tuple[str, ...]:
        return tuple(change.text for change in self.listed_changes)

    @property
    def is_pipeline(self) -> bool:
        """Whether it is input code to migrate, and no fault."""
        return self.rule in (QUEUE_PIPELINE, SESSION_ITERATOR)

    @property
    def fixable(self) -> bool:
        return self.change_set is not None


def with_leftovers(findings: Sequence[Finding], notes: Iterable[Note]) -> tuple[Finding, ...]:
    """Return the findings, with each note among the leftovers of the nearest converted pipeline."""
    result = list(findings)
    converted = [number for number, finding in enumerate(findings) if finding.fixable]
    for note in sorted(notes, key=lambda note: note.place.order):
        _, nearest = min((distance(findings[number], note.place), number) for number in converted)
        result[nearest] = replace(result[nearest], leftovers=(*result[nearest].leftovers, note))
    return tuple(result)


def distance(pipeline: Finding, place: Place) -> tuple[bool, int]:
    """Return a sort key for how far the place is from the pipeline's nearest stage."""
    return min(
        (stage.place.path != place.path, abs(stage.place.line - place.line)) for stage in pipeline.stages
    )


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
    # What holds for the whole project, and is said once.
    notices: tuple[Note, ...] = ()
    # How the record datasets of this run read odd files otherwise than the readers did. Each is said once.
    reader_gaps: tuple[Note, ...] = ()
    # The files from which `start_queue_runners` is removed.
    without_runner_start: tuple[Path, ...] = ()
