"""Producers become `from_tensor_slices(...).shuffle(...).repeat(...)`."""

import ast
import re
from dataclasses import dataclass, field

from migrate.analysis.facts import structures
from migrate.analysis.facts.captures import captures
from migrate.analysis.facts.effects import Effect
from migrate.analysis.facts.structures import Structure, structures_of
from migrate.editing.draft import Lines
from migrate.model.findings import ChangeKind
from migrate.model.legacy import LegacyCall, Trait
from migrate.rewrite.context import Context, Step, needs_statements
from migrate.rewrite.elements import SINGLE, Element
from migrate.semantic import scopes, tree
from migrate.semantic.tree import where


@dataclass
class Dataset:
    """A dataset to be spelled out: the statements that it needs first, a start, and steps."""

    head: str
    steps: list[Step] = field(default_factory=list)
    element: Element = SINGLE
    setup: Lines = field(default_factory=list)
    # Statements can stand where it is made.
    has_room: bool = True


def write_file_list(context: Context, call: LegacyCall) -> None:
    context.draft(call.node).replace(call.node.func, f"{context.spelling(call.node).tf}.io.matching_files")


def write_producer(context: Context, call: LegacyCall) -> None:
    """The queue's variable now holds the dataset."""
    node, draft, statement = call.node, context.draft(call.node), tree.statement_of(call.node)
    if _write_as_loop(context, call):
        return
    dataset, target = source(context, call), tree.assigned_to(node)
    if not tree.runs_with_statement(node):
        draft.replace(node, context.expression(dataset.head, dataset.steps, node))
        return
    name = context.text(target) if target and scopes.is_plain_assignment(node) else ""
    mentioned = any(
        re.search(rf"(?<![\w.]){re.escape(name)}\b", s.call + " " + s.condition) for s in dataset.steps
    )
    if name and not mentioned:
        draft.drop(statement)
    else:
        is_files = call.has(Trait.FILE_NAMES)
        name = context.names.fresh(node, *(("files", "file_dataset") if is_files else ("indices", "source")))
        draft.replace(node, name)
    draft.before(statement, dataset.setup + context.assign(name, dataset.head, dataset.steps, node))


def _write_as_loop(context: Context, call: LegacyCall) -> bool:
    """A comprehension of producers becomes a loop when each takes more than a short expression."""
    loop = tree.parent(call.node)
    target = tree.assigned_to(loop) if isinstance(loop, ast.ListComp) and loop.elt is call.node else None
    if not isinstance(loop, ast.ListComp) or not isinstance(target, ast.Name) or len(loop.generators) > 1:
        return False
    [clause], statement = loop.generators, tree.statement_of(loop)
    # In a loop, the variable outlives it and the list's name is assigned first.
    own = [
        each
        for name in ast.walk(clause.target)
        if isinstance(name, ast.Name)
        for each in tree.index_of(loop).names[name.id]
    ]
    clashes = any(tree.contains(tree.scope_of(loop), each) and not tree.contains(loop, each) for each in own)
    if clause.ifs or clashes or any(scopes.name_of(each) == target.id for each in scopes.reads_in(loop)):
        return False
    if not _shuffles(call) or (isinstance(call.first, ast.List) and len(call.first.elts) == 1):
        return False
    dataset, name = source(context, call, loop), context.names.fresh(loop, "files", "file_dataset")
    body = [
        *dataset.setup,
        *context.assign(name, dataset.head, dataset.steps, loop, depth=1),
        f"{target.id}.append({name})",
    ]
    header = f"for {context.draft(loop).text(clause.target)} in {context.text(clause.iter)}:"
    context.draft(loop).drop(statement)
    context.draft(loop).before(statement, [f"{target.id} = []", header, *context.nested(body, loop)])
    return True


def source(context: Context, call: LegacyCall, loop: ast.AST | None = None) -> Dataset:
    """`loop` is a comprehension around the call that is being turned into statements."""
    dataset, node = Dataset("", has_room=tree.runs_with_statement(call.node, loop)), call.node
    tf = context.spelling(node).tf
    if call.has(Trait.UNQUEUED):
        return Dataset(
            f"{tf}.data.Dataset.from_tensors({as_tensor(context, call.first)})", [repeat(context, call)]
        )
    if call.has(Trait.PROVIDES):
        return _provider(context, call)
    if call.has(Trait.RANGE):
        limit = _named(context, call, call.first, dataset, "limit")
        is_tensor = structures_of(context.origins, call.first) & {Structure.TENSOR}
        # Dataset.range would give int64.
        data, size = f"{tf}.range({limit})", f"{tf}.cast({limit}, {tf}.int64)" if is_tensor else limit
    elif call.has(Trait.COLUMNS):
        data, size = _slices(context, call, dataset)
    else:
        name = _named(context, call, call.first, dataset, "filenames", "paths", "file_list")
        data, size = as_tensor(context, call.first, name), _size(context, call.first, name)
    dataset.head = f"{tf}.data.Dataset.from_tensor_slices({data})"
    dataset.steps = [*_shuffle(context, call, size, dataset.has_room), repeat(context, call)]
    if shape := call.get("element_shape"):
        dataset.steps.insert(0, Step(f".map(lambda row: {tf}.ensure_shape(row, {context.text(shape)}))"))
    if any(each.effect is Effect.VARIABLE for each in captures(context.origins, call.first)):
        context.list_change(
            ChangeKind.RUNS_ONCE,
            node,
            f"{where(node)} reads its variable once, when the iterator is initialized.",
        )
    return dataset


def _slices(context: Context, call: LegacyCall, dataset: Dataset) -> tuple[str, str]:
    given = call.first
    dataset.element = Element(True, structures.length(context.origins, given), was_list=True)
    if isinstance(given, ast.List | ast.Tuple) and dataset.element.size:
        first = _named(context, call, given.elts[0], dataset, "values")
        columns = [
            as_tensor(context, given.elts[0], first),
            *(as_tensor(context, each) for each in given.elts[1:]),
        ]
        return as_tuple(columns), _size(context, given.elts[0], first)
    name = _named(context, call, given, dataset, "columns")
    tf = context.spelling(given).tf
    size = f"{tf}.shape({name}[0], out_type={tf}.int64)[0]"
    return each_as_tensor(context, given, name), size


def as_tuple(items: list[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def each_as_tensor(context: Context, node: ast.expr, code: str) -> str:
    """A tuple of tensors from a list whose items are not spelled out here."""
    rows = structures.items(context.origins, node)
    if rows and not any(_may_be_tuple(context, item) for row in rows for item in row):
        return f"{context.builtin('tuple', node)}({code})"
    builtin, tf = context.builtin("tuple", node), context.spelling(node).tf
    return f"{builtin}({tf}.convert_to_tensor(each) for each in {code})"


def _may_be_tuple(context: Context, node: ast.expr) -> bool:
    return bool(structures_of(context.origins, node) & {Structure.TUPLE, Structure.UNKNOWN})


def as_tensor(context: Context, node: ast.expr, code: str = "") -> str:
    """A queue took a tuple as one tensor; a dataset would take it as a structure."""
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


def _named(context: Context, call: LegacyCall, node: ast.expr, dataset: Dataset, *wishes: str) -> str:
    """Shuffling needs the data's size too, so the data must not be computed twice."""
    is_cheap = not any(isinstance(each, ast.Call | tree.Comprehension) for each in ast.walk(node))
    is_counted = isinstance(node, ast.List | ast.Tuple) and structures.length(context.origins, node)
    if is_cheap or is_counted or not _shuffles(call):
        return context.text(node)
    if not dataset.has_room:
        raise needs_statements(node)
    name = context.names.fresh(node, *wishes)
    dataset.setup += context.line(f"{name} = {context.text(node)}", node)
    return name


def _size(context: Context, node: ast.expr, code: str) -> str:
    if isinstance(node, ast.List | ast.Tuple) and (count := structures.length(context.origins, node)):
        return str(count)
    tf = context.spelling(node).tf
    if not structures_of(context.origins, node) & {
        Structure.TENSOR,
        Structure.UNKNOWN,
    } and context.has_builtin("len", node):
        return f"len({code})"
    return f"{tf}.shape({code}, out_type={tf}.int64)[0]"


def seeded(context: Context, call: LegacyCall) -> str:
    return f", seed={context.text(seed)}" if (seed := call.get("seed")) else ""


def _shuffle(context: Context, call: LegacyCall, size: str, has_room: bool = True) -> list[Step]:
    flag, seed = call.get("shuffle"), seeded(context, call)
    if not _shuffles(call) or size == "1":
        return []
    if flag is None or isinstance(flag, ast.Constant):
        return [Step(f".shuffle({size}{seed})")]
    if has_room:
        return [Step(f".shuffle({size}{seed})", context.condition(flag))]
    # A buffer of one keeps the order.
    return [Step(f".shuffle({size} if {context.condition(flag)} else 1{seed})")]


def as_int64(context: Context, node: ast.expr) -> str:
    """Sizes and counts: queues took an int32 tensor, and some took a float."""
    found, code = structures_of(context.origins, node), context.text(node)
    if Structure.TENSOR in found and not found & {Structure.NONE}:
        return f"{context.spelling(node).tf}.cast({code}, {context.spelling(node).tf}.int64)"
    return (
        f"{context.builtin('int', node)}({code})"
        if Structure.FLOAT in found and Structure.NONE not in found
        else code
    )


def repeat(context: Context, call: LegacyCall) -> Step:
    epochs = call.get("num_epochs")
    return Step(
        "" if tree.is_constant(epochs, 1) else f".repeat({as_int64(context, epochs) if epochs else ''})"
    )


def _provider(context: Context, call: LegacyCall) -> Dataset:
    node, given = call.node, context.text(call.first)
    tf, files = context.spelling(node).tf, context.names.fresh(node, "filenames", "data_files")
    setup = context.line(
        f"{files} = {_parallel_reader(context, call)}.get_data_files({given}.data_sources)", node
    )
    readers, capacity = call.get("num_readers"), call.get("common_queue_capacity")
    reading = f".flat_map({given}.reader)"
    if readers and not tree.is_constant(readers, 1):
        reading = f".interleave({given}.reader, cycle_length={context.text(readers)})"
    steps = [
        *_shuffle(context, call, f"{context.builtin('len', node)}({files})"),
        repeat(context, call),
        Step(reading),
    ]
    steps += _shuffle(context, call, as_int64(context, capacity) if capacity else "256")
    return Dataset(f"{tf}.data.Dataset.from_tensor_slices({files})", steps, setup=setup)


def _parallel_reader(context: Context, call: LegacyCall) -> str:
    """slim's own way to list the files keeps their order."""
    slim, found, _ = context.text(call.node.func).rpartition(".dataset_data_provider.")
    if found:
        return f"{slim}.parallel_reader"
    is_standalone = context.origins.external(call.node.func).startswith("tf_slim")
    package = "tf_slim.data" if is_standalone else "tensorflow.contrib.slim.python.slim.data"
    if "parallel_reader" not in scopes.scope(tree.source_of(call.node).tree).bindings:
        context.add_import(call.node, f"from {package} import parallel_reader")
    return "parallel_reader"
