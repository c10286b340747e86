"""What the analysis knows about the pipelines of a project.

Example values that advance together are one stream, and a stream becomes one dataset. Within a function,
a stream has entries, where examples appear, and exits, where they leave. What lies between moves into `map`.
"""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto

from migrate.model.batching import Split
from migrate.model.declined import Declined
from migrate.model.findings import Change
from migrate.model.legacy import LegacyCall

Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class QueueRead:
    """`reader.read(queue)`, `queue.dequeue()` and their kin."""

    call: ast.Call
    method: str
    queue: ast.expr
    count: ast.expr | None
    # What can have made the queue, and the reader if there is one.
    makers: tuple[LegacyCall, ...]
    readers: tuple[LegacyCall, ...]
    uses_key: bool = False
    # The reader is made only for this, so the record dataset can be spelled in its place.
    owns_reader: bool = False
    # The `QueueBase.from_list` call that chooses among the makers.
    chosen_by: ast.Call | None = None


@dataclass(frozen=True)
class RecordHelper:
    """A function that reads its queue once, and is to take the record instead."""

    function: Function
    parameter: ast.arg
    # The read, or the call that hands the queue to the next such helper.
    inner: ast.Call
    queue_read: QueueRead
    # For each call, the reader's arguments as that caller would spell them.
    reader_arguments: Mapping[ast.Call, Mapping[str, ast.expr]]
    # Calls that go on passing a queue.
    kept: tuple[ast.Call, ...] = ()


class EntryKind(Enum):
    READ = auto()
    SOURCE = auto()  # slice_input_producer and its kin.
    BATCH = auto()  # A batcher whose batches feed a further stage.
    RECORD = auto()  # A call of a record helper.
    DATASET_CALL = auto()  # A call of a function that is to return the dataset.
    PARAMETER = auto()  # The function is to take the dataset.
    ATTRIBUTE = auto()  # The object is to keep the dataset.
    MERGE = auto()  # An `if` whose branches each start the stream.
    BRANCH = auto()  # A branch that goes on with the examples from above its `if`.


@dataclass(frozen=True)
class Entry:
    kind: EntryKind
    # PARAMETER: the function. ATTRIBUTE: the first read. BRANCH: its first statement.
    node: ast.expr | ast.stmt


class ExitKind(Enum):
    BATCH = auto()
    RUNNER = auto()
    PREFETCH = auto()
    PART = auto()  # One of the listed inputs of a join.
    RETURN = auto()
    CALL = auto()
    STORE = auto()
    MERGE = auto()
    CHOICE = auto()  # An `if` that adds a source or a stage to the examples from above it.


@dataclass(frozen=True)
class Replicas:
    """A loop that builds the same example once for each reader or thread."""

    loop: ast.ListComp | ast.For | None
    item: ast.expr
    # The statements that only collect the items.
    collecting: tuple[ast.stmt, ...] = ()
    count: ast.expr | None = None
    # The exit takes only this one of the items.
    pick: ast.expr | None = None

    @property
    def clause(self) -> ast.For | ast.comprehension:
        """The `for` of the loop."""
        assert self.loop
        return self.loop if isinstance(self.loop, ast.For) else self.loop.generators[0]


class TowersKind(Enum):
    LOOP = auto()  # The iterator is made above the loop.
    TWINS = auto()  # Where the first of several equal batchers stands.
    FIRST_TURN = auto()  # At the end of the branch that makes the source.
    METHOD = auto()  # At the first call of the method, and kept on the object.


@dataclass(frozen=True)
class Towers:
    """Consumers that split the examples of one stream. They take their batches from one iterator."""

    kind: TowersKind
    # The statement that the dataset is built next to.
    home: ast.stmt
    twins: tuple[ast.Call, ...] = ()


@dataclass(frozen=True)
class Exit:
    kind: ExitKind
    node: ast.expr | ast.stmt
    statement: ast.stmt
    # What the mapped function has to compute: expressions or, for STORE and MERGE, variables.
    values: tuple[ast.expr, ...] = ()
    names: tuple[str, ...] = ()
    replicas: Replicas | None = None
    towers: Towers | None = None
    # MERGE: the variables that only other branches assign.
    absent: tuple[str, ...] = ()

    @property
    def follows_statement(self) -> bool:
        return self.kind in (ExitKind.STORE, ExitKind.MERGE) or self.has_towers(TowersKind.FIRST_TURN)

    def has_towers(self, kind: TowersKind) -> bool:
        return self.towers is not None and self.towers.kind is kind


@dataclass(frozen=True)
class NamedEntry:
    """An entry, and how its examples get their names."""

    entry: Entry
    statement: ast.stmt | None
    # The expression that gives the examples, where there is one.
    value: ast.expr | None = None
    # The statement only names the examples, so these names become parameters.
    target: ast.expr | None = None
    # PARAMETER, MERGE and ATTRIBUTE: the variables, in the order of the element.
    names: tuple[str, ...] = ()
    # ATTRIBUTE: the exit that stores them. BRANCH, and a MERGE of such: the exit at the `if`.
    store: Exit | None = None
    # Attributes that become parameters, wherever they are spelled.
    reads: tuple[ast.Attribute, ...] = ()
    # The loop that it stands in, and the queue if all turns of that loop read the same one.
    replicas: Replicas | None = None
    shared_queue: ast.expr | None = None
    # The loop of towers that it stands in. Its dataset is built above that.
    hoisted_above: ast.stmt | None = None


@dataclass(frozen=True)
class Body:
    """Statements that move into one new function."""

    statements: tuple[ast.stmt, ...]
    # Variables from outside that it could not see: it assigns them too, or they are a class body's.
    inherited: tuple[str, ...] = ()
    # The function's definition follows this statement. Without one, it precedes the exit.
    after: ast.stmt | None = None


@dataclass(frozen=True)
class Branch:
    """Exits that need the same code; at most one of them is reached in a run."""

    exits: tuple[Exit, ...]
    body: Body


@dataclass(frozen=True)
class SharedBody:
    """Code that several branches share, or that is also needed outside the dataset."""

    body: Body
    outputs: tuple[str, ...]
    maybe_unbound: tuple[str, ...]
    # Code outside the dataset needs examples of its own: right away, or only from this statement on.
    outside: bool
    outside_from: ast.stmt | None


class RebuildReason(StrEnum):
    """What a map would hide from the program, so that its code has to be built outside it too."""

    ATTRIBUTES = "attributes"
    SUMMARIES = "summaries"
    COLLECTIONS = "collections"
    NAMES = "names that number later variables"


@dataclass(frozen=True)
class Stream:
    named_entries: tuple[NamedEntry, ...]
    shared_body: SharedBody | None
    branches: tuple[Branch, ...]
    needs_initializer: bool = False
    # Why the code has to be built once more outside the map, if it has to.
    rebuilt_for: RebuildReason | None = None
    # Each source of a join gets a map of its own.
    maps_each_source: bool = False
    # The join's loop variables that the function takes: for each source or, with one source, in turn.
    loop_variables: tuple[str, ...] = ()
    # Random ops have seeds of their own, which may be what keeps two of them in step.
    seeded: bool = False
    # It runs a py_func, or draws under a graph seed: only the original's own threads are safe.
    needs_order: bool = False
    # All that it calls is known, and none of it keeps state.
    is_orderless: bool = False
    # It calls code that could not be followed, which may keep state.
    has_unknown_code: bool = False
    # It parses records, its examples are small and cheap, and it has ops that take several threads each.
    parses_records: bool = False
    is_light: bool = False
    has_images: bool = False
    has_while_loop: bool = False
    # One of its random ops without a seed, if a graph seed is set.
    draw_under_graph_seed: ast.expr | ast.stmt | None = None
    # Its map draws without the graph seed, under which the ops in its branches would draw alike.
    drops_graph_seed: bool = False
    # The map follows this statement, since its code cannot wait for the exit.
    mapped_after: ast.stmt | None = None
    # Several of its exits are reached in one run, and each reads the source for itself.
    forks: bool = False
    # Reads of constant tensors whose values decide shapes, and choices whose branches give a list of one.
    constants_in_shapes: tuple[ast.expr, ...] = ()
    lists_of_one: tuple[ast.Call, ...] = ()
    changes: tuple[Change, ...] = ()

    @property
    def code(self) -> list[ast.expr | ast.stmt]:
        """The statements that move into `map`, and the expressions that they lead to."""
        bodies = [part.body for part in (self.shared_body, *self.branches) if part]
        values = [value for branch in self.branches for exit_ in branch.exits for value in exit_.values]
        return [*(statement for body in bodies for statement in body.statements), *values]


class AxisEditKind(Enum):
    REPLACE = auto()
    RENAME = auto()  # The last part of a dotted name.
    LEAD = auto()  # A new first entry of a list.
    INDEX = auto()  # A new first `:` of a subscript.
    ARGUMENT = auto()  # A new last argument of a call.
    HELPER = auto()  # A function of `batch_helpers.toml` in the place of a random op.


@dataclass(frozen=True)
class AxisEdit:
    """An edit that makes room for the axis of the batch. In the text, "{tf}" stands for TensorFlow."""

    node: ast.expr
    kind: AxisEditKind
    text: str = ""


@dataclass(frozen=True)
class Vectorized:
    """The streams whose code can run on whole batches, and what that takes."""

    streams: frozenset[Stream] = frozenset()
    edits: tuple[AxisEdit, ...] = ()
    helpers: tuple[Function, ...] = ()
    # The streams whose code runs on batches only in part.
    splits: Mapping[Stream, Split] = field(default_factory=dict)
    # The helpers of which a copy would let further streams batch first, with the calls that would take it.
    shared_helpers: Mapping[Function, tuple[ast.Call, ...]] = field(default_factory=dict)

    def serves(self, pipeline: "Pipeline") -> bool:
        """Whether one of the streams ends in a stage of the pipeline, or in a function that has one."""
        exits = [exit_ for stream in self.streams for exit_ in stream.branches[0].exits]
        stages = {node for node, _ in pipeline.stages}
        return any(exit_.node in stages or exit_.kind is ExitKind.CALL for exit_ in exits)


@dataclass(frozen=True)
class Runner:
    """A QueueRunner and the hand-made queue that it fills."""

    call: ast.Call
    queue: ast.expr
    makers: tuple[LegacyCall, ...]
    many: bool
    exit: Exit
    # Summaries of how full the queue is.
    gauges: tuple[ast.stmt, ...]
    # The queue's shapes are those of the tensors, and the statements that only pass shapes and types along.
    copies_shapes: bool = False
    idle: tuple[ast.stmt, ...] = ()


@dataclass(frozen=True)
class Feed:
    """A statement that puts Python's values into a queue, and is to yield them."""

    statement: ast.stmt
    # One for each component or, if `is_row`, one sequence of them all.
    values: tuple[ast.expr, ...]
    is_row: bool = False


@dataclass(frozen=True)
class LateBinding:
    """How a feeder's generators get to the dataset from the place where their threads were started."""

    enqueue: ast.Call
    values: ast.expr
    # The op, as each feed names it.
    fetches: tuple[ast.expr, ...]
    thread: ast.Call
    # Code for the variable that holds the op, in the names of the thread's starter.
    holder: str
    is_several: bool
    # The enqueued tensors are computed from the placeholders, so the generator needs the session's threads.
    runs_ops: bool


@dataclass(frozen=True)
class Feeder:
    """The Python code that fills a queue. It becomes a generator."""

    maker: LegacyCall
    many: bool
    # The number of components, or 0 if it cannot be seen.
    size: int
    feeds: tuple[Feed, ...]
    # The function that a thread ran, or the statement of the main thread that did all the feeding.
    body: ast.stmt
    # How many threads ran it, if several did.
    threads: ast.expr | int | None = None
    # How a `Thread` call named the function, and the arguments that it still needs.
    target: ast.expr | None = None
    arguments: tuple[ast.expr, ...] = ()
    dropped_parameters: tuple[ast.arg, ...] = ()
    # Calls of helpers that feed, and so yield too.
    delegations: tuple[ast.Expr, ...] = ()
    # What only served the thread or the queue: statements, and lists of threads that are now empty.
    gone: tuple[ast.stmt, ...] = ()
    emptied: tuple[ast.expr, ...] = ()
    gauges: tuple[ast.stmt, ...] = ()
    # Threads that a function returns. None takes their place.
    nulled: tuple[ast.expr, ...] = ()
    late: LateBinding | None = None


@dataclass(frozen=True)
class Pipeline:
    """What is reported as one finding: a last stage and the legacy calls that feed it."""

    node: ast.expr
    stages: tuple[tuple[ast.expr, str], ...]


@dataclass(frozen=True, eq=False)
class Cluster:
    """Pipelines that share code, and so are converted together or not at all."""

    pipelines: tuple[Pipeline, ...]
    declined: Declined | None
    calls: Mapping[ast.AST, LegacyCall]
    queue_reads: Mapping[ast.AST, QueueRead]
    runners: Mapping[ast.AST, Runner]
    record_helpers: Mapping[Function, RecordHelper]
    # For each function that is to return a dataset, the positions of the plain values returned with it.
    returns_dataset: Mapping[Function, tuple[int, ...]]
    # The parameters that make way for a dataset, and the attributes that an object's dataset holds.
    dataset_parameters: Mapping[Function, tuple[ast.arg, ...]]
    stored: Mapping[Function, tuple[str, ...]]
    streams: tuple[Stream, ...]
    # Entries that no stage follows: `get_next()` takes their place.
    fetched: tuple[Entry, ...]
    # Reader classes that are handed to a slim Dataset.
    reader_classes: tuple[tuple[ast.expr, str], ...]
    # A dataset holds a variable or a table, which a one-shot iterator cannot.
    needs_initializer: bool
    feeders: tuple[Feeder, ...] = ()
    # Reads of variables whose initial values are sliced in their place.
    initial_values: tuple[ast.expr, ...] = ()
    # The queues whose variables are to hold an iterator, since several reads take from each.
    iterated: frozenset[ast.AST] = frozenset()
    # What `--vectorize` may do here.
    vectorized: Vectorized = field(default_factory=Vectorized)
    # The streams whose maps need a seed of their own.
    reseeded: frozenset[Stream] = frozenset()
    # Changes of behaviour that come from seeds, devices and initializers around the pipelines.
    changes: tuple[Change, ...] = ()
    # Its code was edited in memory first, to clear the way.
    is_refactored: bool = False

    def threads_of(self, exit_: Exit) -> ast.expr | None:
        """Return how many threads ran the code before the exit, where the old code spells that."""
        call = self.calls.get(exit_.node)
        given = call.get("num_threads") if call else None
        return given or (exit_.replicas.count if exit_.replicas else None)

    @property
    def stages(self) -> list[ast.expr]:
        """The legacy calls and reads of all its pipelines."""
        return [node for pipeline in self.pipelines for node, _ in pipeline.stages]
