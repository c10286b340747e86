"""What the harness and verify's probe say to each other: the job, and the names of passes and events.

This is the only module of the probe that the harness imports. It needs nothing but the standard library.
"""

from __future__ import absolute_import

import copy

MYPY = False
if MYPY:
    from typing import Any, Self

# The probe samples no more tensors than this that the script makes of a batch.
MOST_USED_FIELDS = 32
# On synthetic data, a pattern matches this many files.
FILES_FOR_A_PATTERN = 3


class Task(object):
    """What a job is for."""

    # Do nothing. The reply shows that TensorFlow is imported.
    IMPORT = "import"
    # Report TensorFlow's version and devices.
    SURVEY = "survey"
    # Run the target, and sample its pipelines.
    WATCH = "watch"


class Pass(object):
    """The ways to sample a copy of a pipeline. Each takes out some kinds of chance."""

    # No shuffle, one thread, and random ops seeded by their order of creation.
    SEEDED = "seeded"
    # Like SEEDED, with other seeds on each side.
    RESEEDED = "reseeded"
    # No shuffle, one thread, and each random op frozen at the middle of its range.
    FROZEN = "frozen"
    # FROZEN once more, to find the fields that change from run to run.
    FROZEN_AGAIN = "frozen again"
    # Like FROZEN, at other points of the ranges.
    FROZEN_AT_POINTS = "frozen at points"
    # Like the first of FROZEN_AT_POINTS, with one op at the opposite end of its range.
    ONE_OP_FLIPPED = "one op flipped"
    # Like FROZEN, but a join drains one branch after another.
    BRANCH_BY_BRANCH = "branch by branch"
    # Like FROZEN, on the first lines of each text file.
    FILE_BOUNDARIES = "file boundaries"
    # Like FROZEN, with the program's device scopes and a consumer on the accelerator.
    ON_DEVICE = "on device"
    # Random ops frozen, and shuffles at work.
    SHUFFLED = "shuffled"
    # As written.
    LIVE = "live"
    # As written, with the accelerator in use.
    LIVE_ON_DEVICE = "live on device"


class EventKind(object):
    """The events that the probe writes to its journal."""

    # The answer to Task.SURVEY.
    RUNTIME = "runtime"
    # How many batches the current pass has taken.
    PROGRESS = "progress"
    # A pipeline was sampled.
    TAP = "tap"
    # A later run takes other tensors from a pipeline, and those were sampled.
    LATER_USE = "later use"
    # The script's own first read of a pipeline raised.
    READ_FAILED = "read failed"
    # The script reads a queue whose runners it has not started.
    RUNNERS_NOT_STARTED = "runners not started"
    # The script reads from an iterator that it has initialized again.
    REWOUND = "rewound"
    # The script has read a pipeline to its end.
    EXHAUSTED = "exhausted"
    # The run is over.
    END = "end"


class StubCause(object):
    """The ways in which an error of the program can come from something that the probe made up."""

    MISSING_MODULE_CALLED = "missing module called"
    MISSING_MODULE_AS_VALUE = "missing module as value"
    MADE_UP_OBJECT_AS_VALUE = "made-up object as value"
    MADE_UP_OBJECT_AS_TEXT = "made-up object as text"
    # The program uses a part of `tf.contrib` that has no successor in TensorFlow 2.
    ONLY_IN_TF1 = "only in TensorFlow 1"


class Record(object):
    """A dataclass for Python 2.7. The attributes of a subclass are its fields, with their defaults."""

    def __init__(self, **fields):
        # type: (Any) -> None
        for name in self._field_names():
            setattr(self, name, fields.pop(name, copy.copy(getattr(self, name))))
        if fields:
            raise TypeError("%s has no field %s" % (type(self).__name__, min(fields)))

    @classmethod
    def _field_names(cls):
        # type: () -> list[str]
        return [name for name in vars(cls) if not name.startswith("_") and not hasattr(Record, name)]

    @classmethod
    def from_dict(cls, fields):
        # type: (dict[str, Any]) -> Self
        """Build the record from decoded JSON. Keys that are no fields are left out."""
        return cls(**{name: fields[name] for name in cls._field_names() if name in fields})

    def as_dict(self):
        # type: () -> dict[str, Any]
        """Return the fields in a form that JSON can encode."""
        return {
            name: value.as_dict() if isinstance(value, Record) else value
            for name, value in vars(self).items()
        }

    def replace(self, **changes):
        # type: (Any) -> Self
        """Return a copy of the record with some fields changed."""
        return type(self)(**dict(vars(self), **changes))


class EntryPlan(Record):
    """How to reach one pipeline with no target. A statement is named by its key: see `instrument.py`."""

    path = ""
    # The name under which the file is imported, and the folders in which imports are looked for.
    module = ""
    roots = []  # type: list[str]
    # The call to evaluate in the module. None runs the file as a script.
    call = None  # type: str | None
    # By file, the functions in which a failing statement may be skipped.
    guarded_functions = {}  # type: dict[str, list[str]]
    # The names of the functions and classes whose calls lead to the pipeline.
    leading_calls = []  # type: list[str]
    # By name, the value to make up, as Python text.
    values = {}  # type: dict[str, str]
    # The names whose made-up value overrules a flag's default.
    forced_names = []  # type: list[str]
    # The names that get their made-up value if the program leaves an empty list in them.
    list_names = []  # type: list[str]
    # Statements that take too long, and are not run.
    slow_statements = []  # type: list[str]
    # A slow statement after the pipeline, at which the run stops.
    stop_at = None  # type: str | None
    # The variables whose tensors are sampled if the entry returns no batch. None is all of them.
    tensor_names = None  # type: list[str] | None
    # The limit for reaching the pipeline.
    seconds = 0.0
    # The limit for the short sample. 0 asks for the graph alone, and None sets no limit.
    sample_seconds = None  # type: float | None

    # For the old side: the file, first line and last line of each call that may end the pipeline.
    pipeline_spans = None  # type: list[tuple[str, int, int]] | None
    # By file, the lines that build a pipeline or differ between the sides. They are never skipped.
    essential_lines = {}  # type: dict[str, list[int]]

    # For the new side, from the old side's report: the only statements that may be skipped,
    may_fail = None  # type: list[str] | None
    # how many reads of other pipelines come first,
    early_reads = 0
    # and the failure that ended the run.
    final_failure = None  # type: list[str | None] | None


class EntryReport(Record):
    """What happened on the way from an entry to its pipeline."""

    # The names whose made-up values were asked for, and the flags that kept their defaults.
    made_up_names = []  # type: list[str]
    flags = []  # type: list[str]
    # By key, the statements that failed and were skipped: the file, the line and the error.
    skipped = {}  # type: dict[str, tuple[str, int, dict[str, Any]]]
    statements_started = 0
    # How often the program tried to read another pipeline before it had built this one.
    early_reads = 0
    # The variables whose tensors were sampled.
    tensor_names = []  # type: list[str]
    # If a failure ended the run: the key of its statement, and the type of its error.
    final_failure = None  # type: list[str | None] | None
    # The names that the statement of that failure reads.
    failed_reads = []  # type: list[str]
    # If the run was given up for a slow statement: its key, and whether the pipeline was built by then.
    slow_statement = None  # type: str | None
    is_slow_after_pipeline = False
    # Whether the run was given up because its short sample took too long.
    is_sample_too_slow = False
    # For the new side: each file and line that ran.
    lines_run = []  # type: list[tuple[str, int]]


class Job(Record):
    """One run of verify's probe."""

    task = Task.IMPORT
    hides_gpus = False

    # For Task.SURVEY: the names that the old code takes from `tensorflow`, and whether to try out JPEG.
    tensorflow_names = []  # type: list[str]
    tries_jpeg = False

    # For Task.WATCH: "old" or "new", and the target, which is a script or a call in a module.
    side = "old"
    script = None  # type: str | None
    module = None  # type: str | None
    call = None  # type: str | None
    arguments = []  # type: list[str]
    # With no target, the way to one pipeline.
    entry = None  # type: EntryPlan | None
    # Modules that the fork server imports once, for this job and all later ones.
    preload = []  # type: list[str]
    # Whether `compat.v1` takes the place of `tensorflow`.
    through_compat = False

    # "short", "full" or "deep": see `Depth` in `harness/request.py`.
    depth = "short"
    # How many batches the user asked for, if any.
    batches = None  # type: int | None
    seed = 0
    # The kind of accelerator to sample on too, such as "GPU".
    device = None  # type: str | None
    # How many seconds a pass waits for a batch.
    patience = 0.0
    # Where made-up files go. None uses the real data.
    synthetic_folder = None  # type: str | None
    # Choices for the made-up data: see `harness/checks/targeted_data.py`.
    aim = {}  # type: dict[str, Any]

    # How long the script may run after its latest new pipeline, and how many steps it may take in all.
    script_seconds = 0.0
    most_steps = None  # type: int | None
    # Whether training loops are hurried through, to reach later pipelines.
    fast_forwards = False
    # Whether the probe starts the queue runners that the script does not.
    starts_runners = False
    # Whether to record what generators yield, because the old side had a queue that Python fills.
    records_generators = False

    # Where the new code returns datasets. The old side notes what each function returns of a batch.
    tracks_returns = False
    # The new side takes one dataset for each of these, which says whether the old pipeline gives batches.
    expected_datasets = None  # type: list[bool] | None
    # For a run as one of several workers: their number, and the index of this one.
    workers = 0
    worker_index = None  # type: int | None

    # `launch/process.py` adds these: the folder of the journal, and the one for temporary files,
    folder = ""
    temporary = ""
    # what stands before the real path of each file, and the files of which the mirror has another version,
    mirror = ""
    replaced = []  # type: list[str]
    # and what the sandbox does about the network.
    confines_ports = False
    offline = False

    @classmethod
    def from_dict(cls, fields):
        # type: (dict[str, Any]) -> Self
        """Build the job and its entry plan from decoded JSON."""
        entry = fields.get("entry")
        return super(Job, cls).from_dict(dict(fields, entry=entry and EntryPlan.from_dict(entry)))
