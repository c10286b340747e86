"""Producers become `from_tensor_slices(...).shuffle(...).repeat(...)`."""

import ast
import re
from dataclasses import dataclass, replace

from migrate.analysis.tf.captures import captures
from migrate.analysis.tf.datasets import element_of
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tf.reads import reader_settings
from migrate.analysis.tf.value_info import array_sizes, numbers, structures
from migrate.analysis.tf.value_info.structures import Structure, structures_of
from migrate.analysis.tf.variables import is_computed_each_epoch
from migrate.model.dataset import (
    SINGLE,
    Argument,
    Assignment,
    Call,
    Code,
    Condition,
    DatasetPlan,
    Element,
    FunctionRef,
    Keyword,
    Lambda,
    Step,
    quoted,
    step,
)
from migrate.model.findings import ChangeKind
from migrate.model.legacy import LegacyCall, Trait
from migrate.rewrite import chains, printer
from migrate.rewrite.context import Context, needs_statements
from migrate.rewrite.printer import as_tuple
from migrate.semantic import arguments, destinations, scopes, tree
from migrate.semantic.tree import where

# A capacity above the first is taken as "no limit", and gives way to the second, plus the queue's minimum.
_ROOMY, _ENOUGH = 200_000, 10_000

# TensorFlow's guide advises a capacity of the minimum and a few batches.
_FEW = 4


def write_file_list(context: Context, call: LegacyCall) -> None:
    """Replace `match_filenames_once` by `matching_files`, which needs no variable."""
    context.draft(call.node).replace(call.node.func, f"{context.spelling(call.node).tf}.io.matching_files")


def write_producer(context: Context, call: LegacyCall) -> None:
    """Replace a producer by its dataset, which the queue's variable then holds."""
    node, draft, statement = call.node, context.draft(call.node), tree.statement_of(call.node)
    if node in context.cluster.iterated or _write_as_loop(context, call):
        return
    plan, target = source(context, call), tree.assigned_to(node)
    if not tree.runs_with_statement(node):
        draft.replace(node, printer.expression(context, plan, node))
        return
    name = context.text(target) if target and scopes.is_plain_assignment(node) else ""
    if name and not printer.steps_mention(plan, name):
        draft.drop(statement)
        has_one_taker = target is not None and _is_read_once(context, target)
    else:
        is_files = call.has(Trait.FILE_NAMES)
        name = context.names.fresh(node, *(("files", "file_dataset") if is_files else ("indices", "source")))
        draft.replace(node, name)
        has_one_taker = not target
    if has_one_taker:
        pending = chains.hold(context, name, plan, statement)
        pending.attribute = target if isinstance(target, ast.Attribute) else None
    else:
        draft.before(statement, printer.assign(context, name, plan, node))


def _is_read_once(context: Context, target: ast.expr) -> bool:
    reads = destinations.all_reads(context.origins, scopes.binding_at(target))
    if isinstance(tree.scope_of(target), ast.ClassDef) or len(reads) != 1:
        return False
    [read] = reads
    is_near = isinstance(read, ast.Name) or tree.scope_of(read) is tree.scope_of(target)
    return (
        isinstance(read, scopes.Variable)
        and type(read) is type(target)
        and is_near
        and len(scopes.bindings_of(read)) == 1
    )


def _write_as_loop(context: Context, call: LegacyCall) -> bool:
    """Turn a comprehension of producers into a loop, if each takes more than a short expression."""
    loop = tree.parent(call.node)
    target = tree.assigned_to(loop) if isinstance(loop, ast.ListComp) and loop.elt is call.node else None
    if not isinstance(loop, ast.ListComp) or not isinstance(target, ast.Name):
        return False
    is_short = not _shuffles(call) or (isinstance(call.first, ast.List) and len(call.first.elts) == 1)
    if is_short or not _can_be_loop(loop, target.id):
        return False
    [clause], statement, draft = loop.generators, tree.statement_of(loop), context.draft(loop)
    plan, name = source(context, call, loop), context.names.fresh(loop, "files", "file_dataset")
    body = [
        *printer.setup(context, plan, loop),
        *printer.assign(context, name, replace(plan, setup=()), loop, depth=1),
        f"{context.text(target)}.append({name})",
    ]
    header = f"for {draft.text(clause.target)} in {context.text(clause.iter)}:"
    draft.drop(statement)
    draft.before(statement, [f"{context.text(target)} = []", header, *context.nested(body, loop)])
    return True


def _can_be_loop(loop: ast.ListComp, name: str) -> bool:
    """Whether the comprehension means the same as a loop, whose variable outlives it."""
    [clause, *more] = loop.generators
    variables = [node.id for node in ast.walk(clause.target) if isinstance(node, ast.Name)]
    spelled = [name for variable in variables for name in tree.index_of(loop).names[variable]]
    clashes = any(tree.contains(tree.scope_of(loop), e) and not tree.contains(loop, e) for e in spelled)
    reads_list = any(scopes.name_of(read) == name for read in scopes.reads_in(loop))
    return not (more or clause.ifs or clashes or reads_list)


def source(context: Context, call: LegacyCall, loop: ast.AST | None = None) -> DatasetPlan:
    """Return the plan for a producer.

    `loop` is a comprehension around it that is being turned into statements.
    """
    node, tf = call.node, context.spelling(call.node).tf
    if call.has(Trait.ITERATES):
        return _iterated(context, call)
    if is_computed_each_epoch(context.origins, call):
        epochs = DatasetPlan(Call(f"{tf}.data.Dataset.range", ("1",))).then(*repeat(context, call))
        return epochs.then(step("map", Lambda(("_",), context.text(call.first), ("read_epoch", "one_epoch"))))
    if call.has(Trait.UNQUEUED):
        whole = Call(f"{tf}.data.Dataset.from_tensors", (as_tensor(context, call.first),))
        return DatasetPlan(whole).then(*repeat(context, call))
    if call.has(Trait.PROVIDES | Trait.READS_FILES):
        return _slim_files(context, call)
    has_room = tree.runs_with_statement(node, loop)
    sliced = _range if call.has(Trait.RANGE) else _columns if call.has(Trait.COLUMNS) else _rows
    data = sliced(context, call, has_room)
    steps = [
        *_refusal_of_no_files(context, call, data.tensors),
        *_shuffle(context, call, data.size, has_room),
        *repeat(context, call),
    ]
    if shape := call.get("element_shape"):
        steps.insert(0, step("map", Lambda(("row",), f"{tf}.ensure_shape(row, {context.text(shape)})")))
    if context.needs_initializer and any(
        capture.effect is Effect.VARIABLE for capture in captures(context.origins, call.first)
    ):
        text = f"{where(node)} reads its variable once, when the iterator is initialized."
        context.list_change(ChangeKind.RUNS_ONCE, node, text)
    slices = Call(f"{tf}.data.Dataset.from_tensor_slices", (data.tensors,))
    return DatasetPlan(slices, tuple(steps), data.element, data.setup)


def _iterated(context: Context, call: LegacyCall) -> DatasetPlan:
    """Return the dataset that a `get_next()` took from, and remove its iterator."""
    iterator, form = tree.receiver(call.node), element_of(context.origins, call.first)
    for binding in scopes.bindings_of(iterator) if isinstance(iterator, ast.Name) else ():
        for mention in (binding.node, *scopes.uses_of(binding)):
            if mention is not iterator:
                context.draft(mention).drop(tree.statement_of(mention))
    return DatasetPlan(
        quoted(context.operand(call.first)), element=Element(bool(form.is_tuple), form.field_count)
    )


def _refusal_of_no_files(context: Context, call: LegacyCall, names: Code) -> list[Step]:
    """Return a step that raises for a tensor with no names, as the producer did.

    Only a shuffle does that. An empty Python list needs no step: it gives floats, which no reader takes.
    """
    is_tensor = Structure.TENSOR in structures_of(context.origins, call.first)
    always_shuffles = _shuffles(call) and isinstance(call.get("shuffle") or ast.Constant(True), ast.Constant)
    if not call.has(Trait.FILE_NAMES) or not is_tensor or always_shuffles:
        return []
    if array_sizes.row_count(context.origins, call.first) or _is_float_if_empty(context, call.first):
        return []
    tf = context.spelling(call.node).tf
    one_at_most = f"{tf}.minimum({tf}.size({names}, out_type={tf}.int64), 1)"
    return [replace(step("shuffle", one_at_most), remark="keeps the order; fails if there is no file")]


def _is_float_if_empty(context: Context, names: ast.expr) -> bool:
    """Whether the tensor is made of a Python list, and takes its type from the items."""
    return all(
        isinstance(value, ast.Call)
        and re.fullmatch(r"tf\.(.*\.)?(constant|convert_to_tensor)", context.origins.external(value.func))
        and len(arguments.every_argument(value)) == len(value.args) == 1
        and structures_of(context.origins, value.args[0]) <= structures.SEQUENCES
        for value in context.origins.of(names)
    )


@dataclass(frozen=True)
class _Data:
    """What is cut into slices, and how many those are."""

    tensors: Code
    size: Code
    setup: tuple[Assignment, ...]
    element: Element = SINGLE


def _rows(context: Context, call: LegacyCall, has_room: bool) -> _Data:
    """Return the data of a producer that gives the rows of one tensor."""
    if converted := _converted_once(context, call, call.first, has_room):
        return converted
    setup, name = _named(context, call, call.first, has_room, "filenames", "paths", "file_list")
    return _Data(as_tensor(context, call.first, name), _size(context, call, call.first, name), setup)


def _range(context: Context, call: LegacyCall, has_room: bool) -> _Data:
    """Return the data of `range_input_producer`."""
    tf, (setup, limit) = context.spelling(call.node).tf, _named(context, call, call.first, has_room, "limit")
    is_tensor = Structure.TENSOR in structures_of(context.origins, call.first)
    # Dataset.range would give int64.
    return _Data(f"{tf}.range({limit})", f"{tf}.cast({limit}, {tf}.int64)" if is_tensor else limit, setup)


def _columns(context: Context, call: LegacyCall, has_room: bool) -> _Data:
    """Return the data of `slice_input_producer`."""
    given = call.first
    element = Element(True, structures.length(context.origins, given), was_list=True)
    if isinstance(given, ast.List | ast.Tuple) and element.size:
        first, *rest = given.elts
        if converted := _converted_once(context, call, first, has_room):
            setup, code, size = converted.setup, converted.tensors, converted.size
        else:
            setup, name = _named(context, call, first, has_room, "values")
            code, size = as_tensor(context, first, name), _size(context, call, first, name)
        is_size_a_tensor = bool(converted) or not _python_size(context, first, code)
        # The first column decided how many rows there are.
        cuts = [
            f"[:{size}]" if array_sizes.may_be_longer(context.origins, column, first) else ""
            for column in rest
        ]
        columns = [
            f"{_sliceable(context, e, is_size_a_tensor)}{cut}" if cut else as_tensor(context, e)
            for e, cut in zip(rest, cuts, strict=True)
        ]
        return _Data(as_tuple([code, *columns]), size, setup, element)
    tf = context.spelling(given).tf
    if not _shuffles(call):
        return _Data(each_as_tensor(context, given, context.text(given)), "", (), element)
    if not has_room:
        raise needs_statements(given)
    # Each conversion puts a copy in the graph, so the size is taken from the converted column.
    name = context.names.fresh(given, "columns", "tensors")
    converted_columns = (
        f"{context.builtin('tuple', given)}({tf}.convert_to_tensor(each) for each in {context.text(given)})"
    )
    size = f"{tf}.cast({tf}.shape({name}[0])[0], {tf}.int64)"
    return _Data(name, size, (Assignment(name, converted_columns),), element)


def _converted_once(context: Context, call: LegacyCall, node: ast.expr, has_room: bool) -> _Data | None:
    """Name the tensor of a possible array whose size is needed too. Each conversion makes a copy."""
    kinds = structures_of(context.origins, node)
    may_be_array = kinds != {Structure.TENSOR} and not _is_python_data(context, node)
    if not may_be_array or not _shuffles(call) or call.has(Trait.FILE_NAMES):
        return None
    if not has_room:
        raise needs_statements(node)
    tf, word = context.spelling(node).tf, tree.last_name(node) if scopes.name_of(node) else ""
    name = context.names.fresh(node, *([f"{word.lower()}_tensor"] if word else []), "values")
    setup = Assignment(name, f"{tf}.convert_to_tensor({context.text(node)})")
    return _Data(name, f"{tf}.cast({tf}.shape({name})[0], {tf}.int64)", (setup,))


def _sliceable(context: Context, node: ast.expr, is_size_a_tensor: bool) -> str:
    """Return code for the column that can be cut at the size. Only a tensor can be cut at a tensor."""
    tf = context.spelling(node).tf
    if not is_size_a_tensor or structures_of(context.origins, node) == {Structure.TENSOR}:
        return context.operand(node)
    return f"{tf}.convert_to_tensor({context.text(node)})"


def each_as_tensor(context: Context, node: ast.expr, code: str) -> str:
    """Return code for a tuple of tensors, from a list whose items are not spelled out here."""
    rows = structures.items(context.origins, node)
    if rows and not any(_may_be_tuple(context, item) for row in rows for item in row):
        return f"{context.builtin('tuple', node)}({code})"
    builtin, tf = context.builtin("tuple", node), context.spelling(node).tf
    return f"{builtin}({tf}.convert_to_tensor(each) for each in {code})"


def _may_be_tuple(context: Context, node: ast.expr) -> bool:
    return bool(structures_of(context.origins, node) & {Structure.TUPLE, Structure.UNKNOWN})


def as_tensor(context: Context, node: ast.expr, code: str = "") -> str:
    """Return code that a dataset takes as one tensor. It would take a tuple as a structure."""
    code = code or context.text(node)
    if isinstance(node, ast.Tuple) and code.startswith("("):
        return f"[{', '.join(map(context.text, node.elts))}]"
    if not _may_be_tuple(context, node):
        return code
    if structures_of(context.origins, node) <= structures.SEQUENCES:
        return context.as_list(code, node)
    return f"{context.spelling(node).tf}.convert_to_tensor({code})"


def _shuffles(call: LegacyCall) -> bool:
    flag = call.get("shuffle")
    return (
        "shuffle" not in call.given
        if flag is None
        else not isinstance(flag, ast.Constant) or bool(flag.value)
    )


def _named(
    context: Context, call: LegacyCall, node: ast.expr, has_room: bool, *wishes: str
) -> tuple[tuple[Assignment, ...], Code]:
    """Give computed data a variable if its size is needed too.

    Return the assignment, and the code for the data.
    """
    is_cheap = not any(isinstance(part, ast.Call | tree.Comprehension) for part in ast.walk(node))
    is_counted = isinstance(node, ast.List | ast.Tuple) and structures.length(context.origins, node)
    if is_cheap or is_counted or not (_shuffles(call) or _refusal_of_no_files(context, call, "")):
        return (), context.text(node)
    if not has_room:
        raise needs_statements(node)
    name = context.names.fresh(node, *wishes)
    return (Assignment(name, context.text(node)),), name


def _python_size(context: Context, node: ast.expr, code: str) -> str:
    """Return code for the number of rows as a Python number, or "" if only the graph can tell."""
    if isinstance(node, ast.List | ast.Tuple) and (count := structures.length(context.origins, node)):
        return str(count)
    if _is_python_data(context, node) and context.has_builtin("len", node):
        return f"len({code})"
    return f"{code}.shape[0]" if _is_constant_tensor(context, node) else ""


def _size(context: Context, call: LegacyCall, node: ast.expr, code: str) -> str:
    """Return code for the number of rows."""
    tf = context.spelling(node).tf
    if size := _python_size(context, node, code):
        return size
    if call.has(Trait.FILE_NAMES):
        return f"{tf}.size({code}, out_type={tf}.int64)"
    return f"{tf}.cast({tf}.shape({code})[0], {tf}.int64)"


def _is_python_data(context: Context, node: ast.expr) -> bool:
    return not structures_of(context.origins, node) & {Structure.TENSOR, Structure.UNKNOWN}


def _is_constant_tensor(context: Context, node: ast.expr, depth: int = 0) -> bool:
    """Whether the tensor is made of Python's data, so that the graph knows its length."""

    def is_constant(value: object) -> bool:
        if not isinstance(value, ast.Call) or not (data := arguments.argument(value, 0, "value")):
            return False
        maker = context.origins.external(value.func)
        converts = maker == "tf.cast" or (maker.startswith("tf.") and maker.endswith(".convert_to_tensor"))
        is_known = converts and (
            _is_python_data(context, data) or _is_constant_tensor(context, data, depth + 1)
        )
        return maker == "tf.constant" or is_known

    return depth < 5 and all(map(is_constant, context.origins.of(node)))


def seed_of(context: Context, call: LegacyCall) -> Code | None:
    return as_int(context, seed, may_be_none=True) if (seed := call.get("seed")) else None


def _shuffle(context: Context, call: LegacyCall, size: Code, has_room: bool = True) -> list[Step]:
    """Return the producer's shuffle, under its flag if that is no literal."""
    flag, seed = call.get("shuffle"), seed_of(context, call)
    if not _shuffles(call) or size == "1":
        return []
    if flag is None or isinstance(flag, ast.Constant):
        return [replace(step("shuffle", size, seed=seed), mixes_all=not seed)]
    if has_room:
        return [replace(step("shuffle", size, seed=seed), condition=Condition(context.condition(flag)))]
    # A buffer of one keeps the order.
    return [step("shuffle", f"{size} if {context.condition(flag)} else 1", seed=seed)]


def as_int64(context: Context, node: ast.expr) -> str:
    """Return code for a size or count. Queues took an int32 tensor, and some took a float."""
    found, code = structures_of(context.origins, node), context.text(node)
    if Structure.TENSOR in found and not found & {Structure.NONE}:
        return f"{context.spelling(node).tf}.cast({code}, {context.spelling(node).tf}.int64)"
    return as_int(context, node)


def as_int(context: Context, node: ast.expr, may_be_none: bool = False) -> str:
    """Return code for a whole number, where the old op's attribute took any number."""
    found, code = structures_of(context.origins, node), context.text(node)
    is_open = bool(found & {Structure.UNKNOWN, Structure.ARRAY})
    if Structure.FLOAT not in found and not (is_open and numbers.may_be_float(context.origins, node)):
        return code
    whole = f"{context.builtin('int', node)}({code})"
    # A caller that cannot be seen may leave a parameter None.
    is_optional = may_be_none and (is_open or scopes.name_of(node) is not None)
    return f"{context.operand(node)} and {whole}" if Structure.NONE in found or is_optional else whole


def buffer_size(context: Context, call: LegacyCall) -> str:
    """Return the size of the shuffle that stands for a queue, and list the change if it starts later."""
    origins, capacity, least = context.origins, call.arguments["capacity"], call.get("min_after_dequeue")
    kept = numbers.value_of(origins, least) if least else 0
    sizes = [
        numbers.least_value(origins, value) for value in origins.of(capacity) if isinstance(value, ast.expr)
    ]
    sizes += numbers.flag_defaults(origins, capacity)
    roomy = [size for size in sizes if size is not None and not 0 <= size <= max(_ROOMY, 10 * (kept or 0))]
    if not roomy:
        if not _fills_as_soon(context, call):
            _list_later_start(context, call)
        if not numbers.comes_from_a_file(origins, capacity):
            return as_int64(context, capacity)

    more = _ENOUGH if roomy else _ROOMY
    code = f"{as_int64(context, least)} + {more}" if least and kept is None else str(int(kept or 0) + more)
    # A capacity from a file may be roomy, and one that callers pass may be so for some of them only.
    if not roomy or (numbers.value_of(origins, capacity) is None and min(roomy) > 0):
        code = f"{context.builtin('min', capacity)}({as_int64(context, capacity)}, {code})"
    if roomy:
        text = f"{where(call.node)} now mixes {code} examples, since a shuffle waits for its whole buffer."
        context.list_change(ChangeKind.MEMORY, call.node, text)
    return code


def _list_later_start(context: Context, call: LegacyCall) -> None:
    capacity, least = context.text(call.arguments["capacity"]), call.get("min_after_dequeue")
    text = (
        f"{where(call.node)} now fills its whole buffer of {capacity} examples before the first batch. "
        f"The queue waited for {context.text(least) if least else '0'}, so a short run needs more memory."
    )
    context.list_change(ChangeKind.MEMORY, call.node, " ".join(text.split()))


def _fills_as_soon(context: Context, call: LegacyCall) -> bool:
    """Whether the capacity is seen to be at most twice the minimum, or that and a few batches."""
    capacity, least, size = call.arguments["capacity"], call.get("min_after_dequeue"), call.get("batch_size")
    if not least:
        return False
    room = numbers.terms_of(context.origins, capacity)
    kept = numbers.terms_of(context.origins, least)
    batch = numbers.terms_of(context.origins, size) if size else {}
    return all(count <= 2 * kept.get(term, 0) + _FEW * batch.get(term, 0) for term, count in room.items())


def repeat(context: Context, call: LegacyCall) -> list[Step]:
    """Return the `repeat` step for the producer's epochs; none for one epoch."""
    if not (epochs := call.get("num_epochs")):
        return [step("repeat")]
    return [] if tree.is_constant(epochs, 1) else [step("repeat", as_int(context, epochs, may_be_none=True))]


def _slim_files(context: Context, call: LegacyCall) -> DatasetPlan:
    """Return the plan for slim's provider or `parallel_read`: files, several readers, and a shuffle of
    records.
    """
    node, tf, setup = call.node, context.spelling(call.node).tf, []
    files = context.names.fresh(node, "filenames", "data_files")
    if call.has(Trait.PROVIDES):
        if not scopes.name_of(call.first):  # Its decoder is needed later.
            setup.append(
                Assignment(context.names.fresh(node, "data_set", "slim_dataset"), context.text(call.first))
            )
            context.draft(node).replace(call.first, setup[0].name)
        patterns, reader = (f"{context.text(call.first)}.{setting}" for setting in ("data_sources", "reader"))
    else:
        patterns, reader = context.text(call.first), context.operand(call.arguments["reader_class"])
    setup.append(Assignment(files, f"{_parallel_reader(context, call)}.get_data_files({patterns})"))
    readers, capacity = call.get("num_readers"), call.get("common_queue_capacity") or call.get("capacity")
    count = context.text(readers) if readers else "1" if call.has(Trait.PROVIDES) else "4"
    function = _with_settings(context, call, reader)
    pool = as_int64(context, capacity) if capacity else "256"
    return DatasetPlan(Call(f"{tf}.data.Dataset.from_tensor_slices", (files,)), setup=tuple(setup)).then(
        *_shuffle(context, call, f"{context.builtin('len', node)}({files})"),
        *repeat(context, call),
        reading(function, count),
        *(replace(mixing, mixes_all=False) for mixing in _shuffle(context, call, pool)),
    )


def _with_settings(context: Context, call: LegacyCall, reader: str) -> FunctionRef | Lambda:
    """Return the function from a file's name to its records, with the reader's `reader_kwargs`."""
    settings = {
        name: ast.literal_eval(setting)
        for name, setting in (reader_settings(context.origins, call) or {}).items()
    }
    if not any(settings.values()):
        return FunctionRef(reader)
    kind, lines = settings.get("encoding"), settings.get("skip_header_lines")
    options = [Keyword("compression_type", context.string(kind, call.node))] if kind else []
    records = DatasetPlan(Call(reader, ("filename", *options)))
    return Lambda(("filename",), records.then(step("skip", str(lines))) if lines else records)


def _parallel_reader(context: Context, call: LegacyCall) -> str:
    """Return code for slim's `parallel_reader` module, whose listing of files keeps their order."""
    module, _, name = context.text(call.node.func).rpartition(".")
    if module and call.has(Trait.READS_FILES):
        return module
    slim, found, _ = f"{module}.{name}".rpartition(".dataset_data_provider.")
    if found:
        return f"{slim}.parallel_reader"
    is_standalone = context.origins.external(call.node.func).startswith("tf_slim")
    package = "tf_slim.data" if is_standalone else "tensorflow.contrib.slim.python.slim.data"
    if "parallel_reader" not in scopes.scope(tree.source_of(call.node).tree).bindings:
        context.add_import(call.node, f"from {package} import parallel_reader")
    return "parallel_reader"


def reading(function: Argument, readers: Code) -> Step:
    """Return the step that reads as many files at once as there were readers, in a fixed order."""
    if readers in ("", "1"):
        return step("flat_map", function)
    return step("interleave", function, cycle_length=readers, num_parallel_calls=readers)
