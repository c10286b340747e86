"""The legacy API: one entry for each call."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto


class Kind(Enum):
    PRODUCER = auto()  # Makes a queue.
    SOURCE = auto()  # Makes examples directly.
    FILES = auto()
    READER = auto()
    BATCHER = auto()
    QUEUE = auto()
    PREFETCH = auto()
    UNSUPPORTED = auto()


@dataclass(frozen=True)
class Api:
    kind: Kind
    parameters: str = ""
    # Part of the dotted name, for calls whose last name is not the legacy API's alone.
    home: str = ""
    by_hand: str = ""


_EPOCHS = "num_epochs shuffle seed capacity shared_name"
_REST = "allow_smaller_final_batch shared_name name"
_PLAIN = f"capacity enqueue_many shapes dynamic_pad {_REST}"
_MIXING = "batch_size capacity min_after_dequeue"
_MIXED = f"seed enqueue_many shapes {_REST}"
_RECORDS = "Read the files with tf.data.TFRecordDataset, then shuffle, repeat, batch and parse them."

APIS = {
    "string_input_producer": Api(Kind.PRODUCER, f"string_tensor {_EPOCHS} name cancel_op"),
    "input_producer": Api(Kind.PRODUCER, f"input_tensor element_shape {_EPOCHS} summary_name name cancel_op"),
    "range_input_producer": Api(Kind.PRODUCER, f"limit {_EPOCHS} name"),
    "slice_input_producer": Api(Kind.SOURCE, f"tensor_list {_EPOCHS} name"),
    "limit_epochs": Api(Kind.SOURCE, "tensor num_epochs name"),
    "DatasetDataProvider": Api(
        Kind.SOURCE,
        "dataset num_readers reader_kwargs shuffle num_epochs common_queue_capacity common_queue_min"
        " record_key seed scope",
    ),
    "match_filenames_once": Api(Kind.FILES, "pattern name"),
    "TFRecordReader": Api(Kind.READER, "name options"),
    "TextLineReader": Api(Kind.READER, "skip_header_lines name"),
    "FixedLengthRecordReader": Api(
        Kind.READER, "record_bytes header_bytes footer_bytes hop_bytes name encoding"
    ),
    "WholeFileReader": Api(Kind.READER, "name"),
    "IdentityReader": Api(Kind.READER, "name"),
    "batch": Api(Kind.BATCHER, f"tensors batch_size num_threads {_PLAIN}", home=".train"),
    "batch_join": Api(Kind.BATCHER, f"tensors_list batch_size {_PLAIN}"),
    "shuffle_batch": Api(Kind.BATCHER, f"tensors {_MIXING} num_threads {_MIXED}"),
    "shuffle_batch_join": Api(Kind.BATCHER, f"tensors_list {_MIXING} {_MIXED}"),
    "maybe_batch": Api(Kind.BATCHER, f"tensors keep_input batch_size num_threads {_PLAIN}"),
    "maybe_batch_join": Api(Kind.BATCHER, f"tensors_list keep_input batch_size {_PLAIN}"),
    "maybe_shuffle_batch": Api(Kind.BATCHER, f"tensors {_MIXING} keep_input num_threads {_MIXED}"),
    "maybe_shuffle_batch_join": Api(Kind.BATCHER, f"tensors_list {_MIXING} keep_input {_MIXED}"),
    "bucket_by_sequence_length": Api(
        Kind.BATCHER,
        "input_length tensors batch_size bucket_boundaries num_threads capacity bucket_capacities shapes"
        " dynamic_pad allow_smaller_final_batch keep_input shared_name name",
        home=".training",
    ),
    "FIFOQueue": Api(Kind.QUEUE, "capacity dtypes shapes names shared_name name"),
    "PaddingFIFOQueue": Api(Kind.QUEUE, "capacity dtypes shapes names shared_name name"),
    "RandomShuffleQueue": Api(
        Kind.QUEUE, "capacity min_after_dequeue dtypes shapes names seed shared_name name"
    ),
    "prefetch_queue": Api(Kind.PREFETCH, "tensors capacity num_threads dynamic_pad shared_name name"),
    "LMDBReader": Api(Kind.UNSUPPORTED, by_hand="Convert the database to TFRecord files first."),
    "PriorityQueue": Api(
        Kind.UNSUPPORTED, by_hand="Sort the examples in Python and use Dataset.from_generator."
    ),
    "bucket": Api(Kind.UNSUPPORTED, home=".training", by_hand="Use tf.data.experimental.group_by_window."),
    "batch_sequences_with_states": Api(Kind.UNSUPPORTED, by_hand="Cut the sequences with Dataset.window."),
    "stratified_sample": Api(Kind.UNSUPPORTED, by_hand="Use tf.data.experimental.rejection_resample."),
    "parallel_read": Api(Kind.UNSUPPORTED, by_hand=_RECORDS),
    "ParallelReader": Api(Kind.UNSUPPORTED, by_hand=_RECORDS),
    "read_batch_examples": Api(Kind.UNSUPPORTED, by_hand=_RECORDS),
    "read_batch_features": Api(Kind.UNSUPPORTED, home=".learn", by_hand=_RECORDS),
    "read_batch_record_features": Api(Kind.UNSUPPORTED, by_hand=_RECORDS),
    "read_keyed_batch_examples": Api(Kind.UNSUPPORTED, by_hand=_RECORDS),
    "read_keyed_batch_features": Api(Kind.UNSUPPORTED, by_hand=_RECORDS),
}


@dataclass(frozen=True, eq=False)
class LegacyCall:
    node: ast.Call
    name: str
    # By parameter, however they were passed. A literal None counts as left out.
    arguments: Mapping[str, ast.expr]
    # The parameters that the call passes, None included.
    given: frozenset[str]

    @property
    def kind(self) -> Kind:
        return APIS[self.name].kind

    @property
    def first(self) -> ast.expr:
        return self.arguments[APIS[self.name].parameters.split()[0]]

    @property
    def joins(self) -> bool:
        return self.name.endswith("_join")

    def get(self, parameter: str) -> ast.expr | None:
        return self.arguments.get(parameter)

    def may_set(self, parameter: str) -> bool:
        """Whether the call passes anything but a literal False."""
        given = self.get(parameter)
        return given is not None and not (isinstance(given, ast.Constant) and given.value == 0)
