"""Answers questions about the target's graph, on TensorFlow's own op and tensor objects."""

from __future__ import absolute_import

import sys

import tensorflow.compat.v1 as tf

from ..user_frames import own

MYPY = False
if MYPY:
    from typing import Any, Callable, Iterable

QUEUE_READS = ("QueueDequeue", "ReaderRead")
ITERATOR_READS = ("IteratorGetNext", "IteratorGetNextSync")
# Ops that hand their first input on.
FORWARDING = ("Identity", "Switch", "RefSwitch", "Enter", "RefEnter")
_additions = {}  # type: dict[str, set[tuple[str, int]]]


def is_tap(op):
    # type: (Any) -> bool
    """Whether an op takes the next batch or example out of a pipeline."""
    return bool(op.type.startswith(QUEUE_READS) or op.type in ITERATOR_READS)


def is_summary(op):
    # type: (Any) -> bool
    """Whether an op makes a summary for TensorBoard."""
    return bool(op.type.endswith(("Summary", "SummaryV2")))


def origin(tensor):
    # type: (Any) -> Any
    """Return the op that makes a tensor, looking through ops that only hand it on."""
    while tensor.op.type in FORWARDING:
        tensor = tensor.op.inputs[0]
    return tensor.op


def source_of(tap):
    # type: (Any) -> Any
    """Return the queue or iterator that a tap takes from."""
    return origin(tap.inputs[1 if tap.type.startswith("ReaderRead") else 0])


def closure(roots, neighbours):
    # type: (Iterable[Any], Callable[[Any], Iterable[Any]]) -> set[Any]
    """Return the roots, and all that can be reached from them through `neighbours`."""
    seen = set(roots)
    pending = list(seen)
    while pending:
        for other in neighbours(pending.pop()):
            if other not in seen:
                seen.add(other)
                pending.append(other)
    return seen


def ancestors(roots, stop=None, fed=()):
    # type: (Iterable[Any], Callable[[Any], bool] | None, Any) -> list[Any]
    """Return the ops that running `roots` needs, oldest first.

    An op that meets `stop` is included, but its inputs are not. `fed` names tensors that need not be
    computed.
    """

    def earlier(op):
        # type: (Any) -> list[Any]
        inputs = [tensor.op for tensor in op.inputs if tensor.name not in fed]
        return [] if stop and stop(op) else inputs + list(op.control_inputs)

    return sorted(closure(roots, earlier), key=lambda op: op._id)


def op_of(element):
    # type: (Any) -> Any
    """Return an op itself, or the op that makes a tensor."""
    return element if isinstance(element, tf.Operation) else element.op


def elements(graph, fetches):
    # type: (Any, Any) -> list[Any]
    """Return the tensors and ops in a fetch structure, in an order that is the same in every process."""
    if isinstance(fetches, dict):
        named = sorted(fetches, key=lambda key: repr(key) if _is_plain(key) else "~" + type(key).__name__)
        fetches = [fetches[key] for key in named]
    elif isinstance(fetches, tf.SparseTensor):
        fetches = [fetches.indices, fetches.values, fetches.dense_shape]
    elif isinstance(fetches, tf.IndexedSlices):
        fetches = [fetches.indices, fetches.values]
    elif isinstance(fetches, tf.RaggedTensor):
        fetches = [fetches.flat_values, fetches.nested_row_splits]
    if isinstance(fetches, (list, tuple)):
        return [element for item in fetches for element in elements(graph, item)]
    try:
        return [graph.as_graph_element(fetches)]
    except (TypeError, ValueError, KeyError):
        # The session itself will object, if this was meant as a fetch.
        return []


def keys_of(structure, tap):
    # type: (Any, Any) -> list[str]
    """Return the dictionary keys under which a structure holds tensors that come from a tap."""
    if isinstance(structure, (list, tuple)):
        return [key for item in structure[:100] for key in keys_of(item, tap)]
    found = []
    for key in filter(_is_plain, structure if isinstance(structure, dict) else ()):
        value = structure[key]
        if isinstance(value, tf.Tensor) and tap in ancestors([value.op], is_tap):
            found.append("%s" % (key,))
        found += keys_of(value, tap)
    return found


def _is_plain(key):
    # type: (Any) -> bool
    """Whether a key is a string or an integer, and so reads the same in every process."""
    return type(key).__name__ in ("str", "unicode", "bytes", "int")


def distinct(items):
    # type: (Iterable[Any]) -> list[Any]
    """Return the items without repeats, in order.

    Items are compared by identity, since tensors overload `==`.
    """
    seen = {}  # type: dict[int, tuple[int, Any]]
    for item in items:
        seen.setdefault(id(item), (len(seen), item))
    return [item for _, item in sorted(seen.values(), key=lambda entry: entry[0])]


def frames(op):
    # type: (Any) -> list[list[Any]]
    """Return the file and line of each call that made an op, outermost first."""
    if tf.__version__.startswith("1.15"):
        # There, `traceback` asks the file system about each frame.
        return [[frame.filename, frame.lineno] for frame in op._traceback]
    return [[frame[0], frame[1]] for frame in op.traceback or ()]


def note_additions():
    # type: () -> None
    """Record from now on which lines add to each collection, for `inventory`."""
    add = tf.Graph.add_to_collection

    def noted_add(graph, name, value):
        # type: (Any, Any, Any) -> None
        frame = sys._getframe(1)  # type: Any
        while frame and "tensorflow" in frame.f_globals.get("__name__", "").split(".")[0]:
            frame = frame.f_back
        if frame and _is_plain(name):
            _additions.setdefault(str(name), set()).add((frame.f_code.co_filename, frame.f_lineno))
        add(graph, name, value)

    tf.Graph.add_to_collection = noted_add


def inventory(graph):
    # type: (Any) -> dict[str, Any]
    """Return the summaries, collections and variables that a migration can lose, without the queues' own."""
    tags = []
    for summary in graph.get_collection(tf.GraphKeys.SUMMARIES):
        op = op_of(summary)
        if not any(other.type.startswith("QueueSize") for other in ancestors([op], is_tap)):
            tags.append([op.name, own(frames(op))])
    machinery = (
        "queue_runners", "summaries", "summary_op", "local_variables", "table_initializer", "iterators",
        "cond_context", "while_context", "saveable_objects", "init_op", "local_init_op", "ready_op",
        "ready_for_local_init_op", "savers",
    )  # fmt: skip
    names = [key for key in graph.get_all_collection_keys() if _is_plain(key) and key not in machinery]
    sizes = [
        [str(key), len(graph.get_collection(key)), own(sorted(_additions.get(str(key), ())))] for key in names
    ]
    variables = [variable.op.name for variable in graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)]
    return {"summaries": tags, "collections": sizes, "variables": variables}


def op_definition(op_type):
    # type: (str) -> Any
    """Return the `OpDef` of a type of op."""
    graph = tf.get_default_graph()
    # TensorFlow 2 renamed the method.
    return (graph.op_def_for_type if hasattr(graph, "op_def_for_type") else graph._get_op_def)(op_type)
