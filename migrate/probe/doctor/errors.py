"""Names the fault behind an error that a run of the input pipeline raised."""

from __future__ import absolute_import

import re

import tensorflow.compat.v1 as tf

from ..graph import live_graph
from ..graph.file_format import IMAGE_DECODERS, PARSERS
from ..pipeline import VARIABLES
from . import bad_record, corrupt_data, csv_schema, example_schema, no_files, shape_mismatch
from .faults import Fault, made_at
from .messages import cause, described, whole_message
from .upstream import kind

MYPY = False
if MYPY:
    from typing import Any

    from .upstream import Upstream

NODE = re.compile(r"\[\[(?:\{\{node |node )?([\w./>-]+)")
# An error from inside a dataset may not name its op, but each kind of op has its own complaints.
COMPLAINTS = (
    (r"is required but could not|Data types don't match|Can't parse serialized|Could not parse example"
     r"|Feature list|Number of \w+ values", PARSERS),
    (r"in record \d|[Qq]uoted field|Unquoted fields|Quote inside a string", ("DecodeCSV", "CSVDataset")),
    (r"could not correctly convert string", ("StringToNumber",)),
    (r"image file format|Invalid (JPEG|PNG|GIF)|jpeg::|Input is empty|Expected image|decode (BMP|bytes as)",
     IMAGE_DECODERS),
    (r"Input to reshape", ("Reshape",)),
    (r"Cannot batch|Cannot add tensor to the batch", ("BatchDataset", "MapAndBatchDataset")),
    (r"No such file", ("ReadFile", "TFRecordDataset", "TextLineDataset", "FixedLengthRecordDataset")),
)  # fmt: skip
MISSING_FILE = re.compile(r"([^\n]*?[\r\n]*); (No such file or directory|Is a directory)")


def failing_op(error, upstream):
    # type: (Any, Upstream) -> Any
    """Return the op that most likely raised the error, by the node names and the wording of its message."""
    names = NODE.findall(whole_message(error)) + ([error.op.name] if error.op is not None else [])
    iterators = [op for op in upstream.ops if "Iterator" in op.type and op.name in names]
    ops = _suspects(upstream, iterators)
    kinds = _kinds_that_raise(error)
    named = [op for name in names for op in ops if op.name == name]
    likely = [op for op in named if op.name == named[0].name] or [op for op in ops if kind(op) in kinds]
    confirmed = (op for op in likely if likely[1:] and bad_record.find_by_error(op, error, upstream))
    return next(confirmed, None) or (likely or iterators or [None])[0]


def _suspects(upstream, iterators):
    # type: (Upstream, list[Any]) -> list[Any]
    """Return the ops, other than iterators, that may have raised the error, the likeliest first."""
    # Names are unique only within one function, and the model may use the same ones.
    ops = [op for op in upstream.ops if "Iterator" not in op.type]
    if iterators:
        ops = [op for op in upstream.of(iterators[0]).ops if "Iterator" not in op.type]
    elif upstream.find(*live_graph.ITERATOR_READS):
        ops.sort(key=lambda op: bool(op.graph.building_function))
    return ops


def _kinds_that_raise(error):
    # type: (Any) -> tuple[str, ...]
    """Return the kinds of op whose errors are worded like this error."""
    return next((kinds for words, kinds in COMPLAINTS if re.search(words, cause(error))), ())


def is_input(op, error):
    # type: (Any, Any) -> bool
    """Whether an op of one of the script's own runs handles input, as opposed to being part of the model."""
    if op is None:
        return False
    if op.graph.building_function or re.search("Dataset|Iterator|MatchingFiles", op.type):
        return True
    if live_graph.is_tap(op) or op.type.startswith("QueueEnqueue"):
        return True
    before = live_graph.ancestors([op], live_graph.is_tap)
    if op.type == "Assert":
        decodes = _kinds_that_raise(error) == IMAGE_DECODERS and any(map(live_graph.is_tap, before))
        return decodes or any(earlier.type == "MatchingFiles" for earlier in before)
    reading = bad_record.DECODERS + ("ReadFile",)
    shaping = kind(op) in ("Reshape", "EnsureShape") and any(kind(earlier) in reading for earlier in before)
    if shaping and any(earlier.type in VARIABLES for earlier in before):
        return False
    return (shaping or kind(op) in reading) and any(map(live_graph.is_tap, before))


def diagnose(op, error, whole):
    # type: (Any, Any, Upstream) -> Fault
    """Return the fault behind an error of an input op. `whole` is everything upstream of the failed run."""
    # An op in a dataset function needs the whole pipeline around it, to tell which lines are skipped.
    upstream = whole if op is None or op.graph.building_function or "Dataset" in op.type else whole.of(op)
    fault = (
        _missing_setup(op, error, upstream)
        or _missing_input(op, error, upstream)
        or _bad_data(op, error, upstream)
    )
    if fault:
        return fault
    found = bad_record.find_by_error(op, error, upstream)
    message = "the input pipeline fails%s with %s" % (" on %s" % found if found else "", described(error))
    return Fault(
        "input-error", made_at(op), message, "mend what this error names; it is what stops the input"
    )


def _missing_setup(op, error, upstream):
    # type: (Any, Any, Upstream) -> Fault | None
    """Return a fault if a placeholder is not fed, or a variable, table or iterator is not initialized."""
    if kind(op) == "Placeholder" and "must feed" in cause(error):
        message = "a queue runner needs the placeholder '%s', and a runner's thread feeds nothing" % op.name
        advice = (
            "build the pipeline from constants or variables, or run its enqueue op yourself with the feed"
        )
        return Fault("placeholder-upstream", made_at(op), message, advice)
    if not isinstance(error, (tf.errors.FailedPreconditionError, tf.errors.NotFoundError)):
        return None
    said = whole_message(error)
    for variable in upstream.ops[0].graph.get_collection("local_variables") if upstream.ops else []:
        if re.search(r"(value|variable|localhost/) ?%s(?![\w/])" % re.escape(variable.op.name), said):
            maker = "num_epochs" if "epochs" in variable.op.name else "match_filenames_once"
            what = (
                "`%s` makes" % maker
                if re.search("epochs|matching", variable.op.name)
                else "the pipeline uses"
            )
            message = (
                "%s the local variable '%s', and `local_variables_initializer` has not run when it is read"
            )
            advice = "run `tf.local_variables_initializer()` before the queue runners start"
            fault = Fault(
                "locals-not-initialized", made_at(variable.op), message % (what, variable.op.name), advice
            )
            for frames, _ in upstream.history.starts[-1:]:
                fault.note("the runners start here", frames)
            return fault
    for words, advice in (
        ("Table not initialized", "run `tf.tables_initializer()` before the input starts"),
        ("iterator has not been initialized", "run the iterator's initializer before the first batch"),
        ("uninitialized", "initialize the variables before the input starts"),
    ):
        if words in said:
            return Fault(
                "input-error", made_at(op), "the input pipeline fails with " + described(error), advice
            )
    return None


def _missing_input(op, error, upstream):
    # type: (Any, Any, Upstream) -> Fault | None
    """Return a fault if the error comes from a missing file, or from an empty list or pattern."""
    if "non-null input tensor" in cause(error):
        return no_files.empty_input(upstream) or no_files.empty_list(made_at(op), upstream.observed)
    absent = MISSING_FILE.match(whole_message(error)[whole_message(error).find(cause(error)) :])
    if absent and kind(op) not in ("PyFunc", "EagerPyFunc"):
        found = bad_record.find_by_error(op, error, upstream) if kind(op) == "ReadFile" else None
        path = re.sub(r"^NewRandomAccessFile failed to Create/Open: ", "", absent.group(1))
        named_by = found.record if found and found.record.source else None
        return no_files.empty_input(upstream) or no_files.missing_file(path, op, named_by, upstream)
    # These ops fail on an empty list. Any other has had data, whatever other lists there are.
    takes_list = re.search("Assert|Dataset|Iterator|MatchingFiles", kind(op)) or op is None
    return no_files.empty_input(upstream) if takes_list else None


def _bad_data(op, error, upstream):
    # type: (Any, Any, Upstream) -> Fault | None
    """Return a fault if the error comes from the files' compression, damage, schema or shapes."""
    sources = upstream.sources()
    fault = corrupt_data.wrong_compression(sources)
    if fault:
        return fault
    if isinstance(error, tf.errors.DataLossError) and not shape_mismatch.COMPLAINTS.search(cause(error)):
        return corrupt_data.damaged_file(op, error, sources)
    if "multiple of the record length" in cause(error):
        return corrupt_data.partial_record(sources)
    # The op may be out of sight in a conditional, or be an assertion within `decode_image`.
    is_hidden = op is None or op.type == "Assert" or "Iterator" in op.type
    suspects = _kinds_that_raise(error) if is_hidden else (kind(op),)
    for kinds, explain in (
        (PARSERS, example_schema.mismatch),
        (("DecodeCSV", "CSVDataset", "StringToNumber"), csv_schema.bad_row),
        (IMAGE_DECODERS, corrupt_data.bad_image),
    ):
        if set(suspects) & set(kinds):
            return explain(op, error, bad_record.find_by_error(op, error, upstream))
    return (
        shape_mismatch.mismatch(op, error, upstream)
        if shape_mismatch.COMPLAINTS.search(cause(error))
        else None
    )
