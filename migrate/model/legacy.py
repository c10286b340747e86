"""The legacy API: one entry for each call."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, Flag, auto


class Kind(Enum):
    PRODUCER = auto()  # Makes a queue.
    SOURCE = auto()  # Makes examples directly.
    FILES = auto()
    READER = auto()
    BATCHER = auto()
    QUEUE = auto()
    PREFETCH = auto()
    INPUT_FUNCTION = auto()  # Makes a function that batches arrays for an estimator.
    LIBRARY = auto()  # A whole pipeline, from file names to parsed batches.
    CHOOSER = auto()  # Picks one of several queues while the program runs.
    UNSUPPORTED = auto()


class Trait(Flag):
    """How a call differs from the others of its kind. Code asks for these, and never for a call's name."""

    NONE = 0
    # Producers and sources. With none of these, the call gives the rows of one tensor.
    FILE_NAMES = auto()
    RANGE = auto()
    COLUMNS = auto()  # A list with a row of each of its tensors.
    UNQUEUED = auto()  # Its whole tensor, again and again, through no queue.
    PROVIDES = auto()  # Reads a slim data set, and decodes items on request.
    READS_FILES = auto()  # Makes its own readers from a class, and gives a key and a record.
    ITERATES = auto()  # The next element of a dataset, in code that is half migrated.
    # Readers. Without a key of either kind, records are counted from 0.
    FIXED_LENGTH = auto()
    OPENS_FILE = auto()  # For a reader with no record dataset: the value is the file's content, not its name.
    KEY_IS_OFFSET = auto()
    KEY_IS_LINE = auto()
    # Batchers and queues.
    SHUFFLES = auto()
    JOINS = auto()
    BUCKETS = auto()
    PADS = auto()
    STRATIFIES = auto()  # Drops examples so that each class has a given share, and returns the labels apart.
    REJECTS = auto()  # Keeps each example with the chance that a function gives it.
    # Input functions.
    FRAMES = auto()  # The data is a pandas table.
    # Unsupported calls.
    RUNS = auto()  # Makes or registers a runner. Where its queue is a legacy call, it is part of that one.


@dataclass(frozen=True)
class Api:
    """One row of the table: a legacy call's kind, parameters and traits."""

    kind: Kind
    # In order.
    parameters: str = ""
    traits: Trait = Trait.NONE
    # For a reader that cuts a file into records, the class in `tf.data` that does the same.
    dataset: str = ""
    # Part of the dotted name, for calls whose last name is not the legacy API's alone.
    home: str = ""
    # For an unsupported call, the next step.
    by_hand: str = ""


_EPOCHS = "num_epochs shuffle seed capacity shared_name"
_REST = "allow_smaller_final_batch shared_name name"
_PLAIN = f"capacity enqueue_many shapes dynamic_pad {_REST}"
_MIXING = "batch_size capacity min_after_dequeue"
_MIXED = f"seed enqueue_many shapes {_REST}"
_ARRAYS = "x y batch_size num_epochs shuffle queue_capacity num_threads"
_RECORDS = "Read the files with tf.data.TFRecordDataset, then shuffle, repeat, batch and parse them."

# The rows that other code has to spell.
FILE_PRODUCER, RECORD_READER = "string_input_producer", "TFRecordReader"
NEXT_ELEMENT = "Iterator.get_next"

APIS = {
    "string_input_producer": Api(Kind.PRODUCER, f"string_tensor {_EPOCHS} name cancel_op", Trait.FILE_NAMES),
    "input_producer": Api(Kind.PRODUCER, f"input_tensor element_shape {_EPOCHS} summary_name name cancel_op"),
    "range_input_producer": Api(Kind.PRODUCER, f"limit {_EPOCHS} name", Trait.RANGE),
    "slice_input_producer": Api(Kind.SOURCE, f"tensor_list {_EPOCHS} name", Trait.COLUMNS),
    "limit_epochs": Api(Kind.SOURCE, "tensor num_epochs name", Trait.UNQUEUED),
    "DatasetDataProvider": Api(
        Kind.SOURCE,
        "dataset num_readers reader_kwargs shuffle num_epochs common_queue_capacity common_queue_min"
        " record_key seed scope",
        Trait.PROVIDES,
    ),
    "parallel_read": Api(
        Kind.SOURCE,
        "data_sources reader_class num_epochs num_readers reader_kwargs shuffle dtypes capacity"
        " min_after_dequeue seed scope",
        Trait.READS_FILES,
    ),
    "match_filenames_once": Api(Kind.FILES, "pattern name"),
    "TFRecordReader": Api(Kind.READER, "name options", Trait.KEY_IS_OFFSET, "TFRecordDataset"),
    "TextLineReader": Api(Kind.READER, "skip_header_lines name", Trait.KEY_IS_LINE, "TextLineDataset"),
    "FixedLengthRecordReader": Api(
        Kind.READER,
        "record_bytes header_bytes footer_bytes hop_bytes name encoding",
        Trait.FIXED_LENGTH,
        "FixedLengthRecordDataset",
    ),
    "WholeFileReader": Api(Kind.READER, "name", Trait.OPENS_FILE),
    "IdentityReader": Api(Kind.READER, "name"),
    "batch": Api(Kind.BATCHER, f"tensors batch_size num_threads {_PLAIN}", home=".train"),
    "batch_join": Api(Kind.BATCHER, f"tensors_list batch_size {_PLAIN}", Trait.JOINS),
    "shuffle_batch": Api(Kind.BATCHER, f"tensors {_MIXING} num_threads {_MIXED}", Trait.SHUFFLES),
    "shuffle_batch_join": Api(Kind.BATCHER, f"tensors_list {_MIXING} {_MIXED}", Trait.SHUFFLES | Trait.JOINS),
    "maybe_batch": Api(Kind.BATCHER, f"tensors keep_input batch_size num_threads {_PLAIN}"),
    "maybe_batch_join": Api(Kind.BATCHER, f"tensors_list keep_input batch_size {_PLAIN}", Trait.JOINS),
    "maybe_shuffle_batch": Api(
        Kind.BATCHER, f"tensors {_MIXING} keep_input num_threads {_MIXED}", Trait.SHUFFLES
    ),
    "maybe_shuffle_batch_join": Api(
        Kind.BATCHER, f"tensors_list {_MIXING} keep_input {_MIXED}", Trait.SHUFFLES | Trait.JOINS
    ),
    "bucket_by_sequence_length": Api(
        Kind.BATCHER,
        "input_length tensors batch_size bucket_boundaries num_threads capacity bucket_capacities shapes"
        " dynamic_pad allow_smaller_final_batch keep_input shared_name name",
        Trait.BUCKETS,
        home=".training",
    ),
    "stratified_sample": Api(
        Kind.BATCHER,
        "tensors labels target_probs batch_size init_probs enqueue_many queue_capacity"
        " threads_per_queue name",
        Trait.STRATIFIES,
    ),
    "rejection_sample": Api(
        Kind.BATCHER,
        "tensors accept_prob_fn batch_size queue_threads enqueue_many prebatch_capacity prebatch_threads"
        " runtime_checks name",
        Trait.REJECTS,
    ),
    "FIFOQueue": Api(Kind.QUEUE, "capacity dtypes shapes names shared_name name"),
    "PaddingFIFOQueue": Api(Kind.QUEUE, "capacity dtypes shapes names shared_name name", Trait.PADS),
    "RandomShuffleQueue": Api(
        Kind.QUEUE, "capacity min_after_dequeue dtypes shapes names seed shared_name name", Trait.SHUFFLES
    ),
    "prefetch_queue": Api(Kind.PREFETCH, "tensors capacity num_threads dynamic_pad shared_name name"),
    "numpy_input_fn": Api(Kind.INPUT_FUNCTION, _ARRAYS),
    "pandas_input_fn": Api(Kind.INPUT_FUNCTION, f"{_ARRAYS} target_column", Trait.FRAMES),
    "read_batch_features": Api(
        Kind.LIBRARY,
        "file_pattern batch_size features reader randomize_input num_epochs queue_capacity"
        " feature_queue_capacity reader_num_threads num_enqueue_threads parse_fn name read_batch_size",
        home=".learn",
    ),
    "read_batch_record_features": Api(
        Kind.LIBRARY,
        "file_pattern batch_size features randomize_input num_epochs queue_capacity reader_num_threads name",
    ),
    NEXT_ELEMENT: Api(Kind.SOURCE, "dataset", Trait.ITERATES),
    "from_list": Api(Kind.CHOOSER, "index queues", home="Queue"),
    "LMDBReader": Api(Kind.UNSUPPORTED, by_hand="Convert the database to TFRecord files first."),
    "PriorityQueue": Api(
        Kind.UNSUPPORTED, by_hand="Sort the examples in Python and use Dataset.from_generator."
    ),
    "bucket": Api(Kind.UNSUPPORTED, home=".training", by_hand="Use tf.data.experimental.group_by_window."),
    "batch_sequences_with_states": Api(Kind.UNSUPPORTED, by_hand="Cut the sequences with Dataset.window."),
    "ParallelReader": Api(Kind.UNSUPPORTED, by_hand=_RECORDS),
    "read_batch_examples": Api(Kind.UNSUPPORTED, by_hand=_RECORDS),
    "read_keyed_batch_examples": Api(Kind.UNSUPPORTED, by_hand=_RECORDS),
    "read_keyed_batch_features": Api(Kind.UNSUPPORTED, by_hand=_RECORDS),
    **dict.fromkeys(
        (
            *("read_keyed_batch_examples_shared_queue", "read_keyed_batch_features_shared_queue"),
            *("single_pass_read", "RecordInput"),
        ),
        Api(Kind.UNSUPPORTED, by_hand=_RECORDS),
    ),
    **dict.fromkeys(
        ("enqueue_data", "_enqueue_data"),
        Api(Kind.UNSUPPORTED, by_hand="Use Dataset.from_tensor_slices, then shuffle, repeat and batch."),
    ),
    **dict.fromkeys(
        ("RandomWindowInputFn", "NumpyReader", "CSVReader", "TFExampleReader"),
        Api(Kind.UNSUPPORTED, home=".timeseries", by_hand="Cut the series with Dataset.window."),
    ),
    "generator_input_fn": Api(Kind.UNSUPPORTED, by_hand="Use Dataset.from_generator."),
    "queue_parsed_features": Api(Kind.UNSUPPORTED, by_hand="Use Dataset.prefetch."),
    "SequenceQueueingStateSaver": Api(Kind.UNSUPPORTED, by_hand="Cut the sequences with Dataset.window."),
    "BigQueryReader": Api(Kind.UNSUPPORTED, by_hand="Use the BigQuery dataset of tensorflow-io."),
    "QueueBase": Api(
        Kind.UNSUPPORTED, by_hand="Build a dataset for each queue, and choose among the datasets."
    ),
    **dict.fromkeys(
        ("QueueRunner", "FeedingQueueRunner", "add_queue_runner"),
        Api(
            Kind.UNSUPPORTED,
            traits=Trait.RUNS,
            by_hand="If it feeds examples, use a dataset. If not, mark it with `# tfdata-migrate: ignore`.",
        ),
    ),
}


@dataclass(frozen=True, eq=False)
class LegacyCall:
    """One call of the queue API in the project, with its arguments by name."""

    node: ast.Call
    name: str
    # By parameter, however they were passed. A literal None counts as left out.
    arguments: Mapping[str, ast.expr]
    # The parameters that the call passes, None included.
    given: frozenset[str]

    @property
    def api(self) -> Api:
        return APIS[self.name]

    @property
    def kind(self) -> Kind:
        return self.api.kind

    @property
    def first(self) -> ast.expr:
        """The call's first argument."""
        return self.arguments[self.api.parameters.split()[0]]

    @property
    def default_name(self) -> str:
        """The call's name in the graph, unless it is given one."""
        return "input_producer" if self.has(Trait.FILE_NAMES | Trait.RANGE | Trait.COLUMNS) else self.name

    def has(self, traits: Trait) -> bool:
        """Whether the call has any of the traits."""
        return bool(self.api.traits & traits)

    def get(self, parameter: str) -> ast.expr | None:
        return self.arguments.get(parameter)

    def may_set(self, parameter: str) -> bool:
        """Whether the call passes anything but a literal False."""
        given = self.get(parameter)
        return given is not None and not (isinstance(given, ast.Constant) and given.value == 0)
