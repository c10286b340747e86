"""Producers become `from_tensor_slices(...).shuffle(...).repeat(...)`."""

import ast
import re
from dataclasses import dataclass, field

from migrate.analysis.facts import structures
from migrate.analysis.facts.captures import captures
from migrate.analysis.facts.effects import Effect
from migrate.analysis.facts.structures import Form
from migrate.editing.draft import Lines
from migrate.model.legacy import LegacyCall
from migrate.rewrite.context import Step, Writer, needs_statements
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


def write_file_list(writer: Writer, call: LegacyCall) -> None:
    writer.draft(call.node).replace(call.node.func, f"{writer.say(call.node).tf}.io.matching_files")


def write_producer(writer: Writer, call: LegacyCall) -> None:
    """The queue's variable now holds the dataset."""
    node, draft, statement = call.node, writer.draft(call.node), tree.statement_of(call.node)
    if _write_as_loop(writer, call):
        return
    dataset, target = source(writer, call), tree.assigned_to(node)
    if not tree.runs_with_statement(node):
        draft.replace(node, writer.expression(dataset.head, dataset.steps, node))
        return
    name = writer.text(target) if target and scopes.is_plain_assignment(node) else ""
    mentioned = any(
        re.search(rf"(?<![\w.]){re.escape(name)}\b", s.call + " " + s.condition) for s in dataset.steps
    )
    if name and not mentioned:
        draft.drop(statement)
    else:
        is_files = call.name == "string_input_producer"
        name = writer.names.fresh(node, *(("files", "file_dataset") if is_files else ("indices", "source")))
        draft.replace(node, name)
    draft.before(statement, dataset.setup + writer.assign(name, dataset.head, dataset.steps, node))


def _write_as_loop(writer: Writer, call: LegacyCall) -> bool:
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
    dataset, name = source(writer, call, loop), writer.names.fresh(loop, "files", "file_dataset")
    body = [
        *dataset.setup,
        *writer.assign(name, dataset.head, dataset.steps, loop, depth=1),
        f"{target.id}.append({name})",
    ]
    header = f"for {writer.draft(loop).text(clause.target)} in {writer.text(clause.iter)}:"
    writer.draft(loop).drop(statement)
    writer.draft(loop).before(statement, [f"{target.id} = []", header, *writer.nested(body, loop)])
    return True


def source(writer: Writer, call: LegacyCall, loop: ast.AST | None = None) -> Dataset:
    """`loop` is a comprehension around the call that is being turned into statements."""
    dataset, node = Dataset("", has_room=tree.runs_with_statement(call.node, loop)), call.node
    tf = writer.say(node).tf
    if call.name == "limit_epochs":
        return Dataset(
            f"{tf}.data.Dataset.from_tensors({as_tensor(writer, call.first)})", [repeat(writer, call)]
        )
    if call.name == "DatasetDataProvider":
        return _provider(writer, call)
    if call.name == "range_input_producer":
        limit = _named(writer, call, call.first, dataset, "limit")
        is_tensor = structures.forms(writer.origins, call.first) & {Form.TENSOR}
        # Dataset.range would give int64.
        data, size = f"{tf}.range({limit})", f"{tf}.cast({limit}, {tf}.int64)" if is_tensor else limit
    elif call.name == "slice_input_producer":
        data, size = _slices(writer, call, dataset)
    else:
        name = _named(writer, call, call.first, dataset, "filenames", "paths", "file_list")
        data, size = as_tensor(writer, call.first, name), _size(writer, call.first, name)
    dataset.head = f"{tf}.data.Dataset.from_tensor_slices({data})"
    dataset.steps = [*_shuffle(writer, call, size, dataset.has_room), repeat(writer, call)]
    if shape := call.get("element_shape"):
        dataset.steps.insert(0, Step(f".map(lambda row: {tf}.ensure_shape(row, {writer.text(shape)}))"))
    if any(each.effect is Effect.VARIABLE for each in captures(writer.origins, call.first)):
        writer.changes.append(f"{where(node)} reads its variable once, when the iterator is initialized.")
    return dataset


def _slices(writer: Writer, call: LegacyCall, dataset: Dataset) -> tuple[str, str]:
    given = call.first
    dataset.element = Element(True, structures.length(writer.origins, given), was_list=True)
    if isinstance(given, ast.List | ast.Tuple) and dataset.element.size:
        first = _named(writer, call, given.elts[0], dataset, "values")
        columns = [
            as_tensor(writer, given.elts[0], first),
            *(as_tensor(writer, each) for each in given.elts[1:]),
        ]
        return as_tuple(columns), _size(writer, given.elts[0], first)
    name = _named(writer, call, given, dataset, "columns")
    tf = writer.say(given).tf
    size = f"{tf}.shape({name}[0], out_type={tf}.int64)[0]"
    return each_as_tensor(writer, given, name), size


def as_tuple(items: list[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def each_as_tensor(writer: Writer, node: ast.expr, code: str) -> str:
    """A tuple of tensors from a list whose items are not spelled out here."""
    rows = structures.items(writer.origins, node)
    if rows and not any(_may_be_tuple(writer, item) for row in rows for item in row):
        return f"{writer.builtin('tuple', node)}({code})"
    return (
        f"{writer.builtin('tuple', node)}({writer.say(node).tf}.convert_to_tensor(each) for each in {code})"
    )


def _may_be_tuple(writer: Writer, node: ast.expr) -> bool:
    return bool(structures.forms(writer.origins, node) & {Form.TUPLE, Form.UNKNOWN})


def as_tensor(writer: Writer, node: ast.expr, code: str = "") -> str:
    """A queue took a tuple as one tensor; a dataset would take it as a structure."""
    code = code or writer.text(node)
    if isinstance(node, ast.Tuple) and code.startswith("("):
        return f"[{', '.join(map(writer.text, node.elts))}]"
    if not _may_be_tuple(writer, node):
        return code
    if structures.forms(writer.origins, node) <= structures.SEQUENCES:
        return writer.as_list(code, node)
    return f"{writer.say(node).tf}.convert_to_tensor({code})"


def _shuffles(call: LegacyCall) -> bool:
    flag = call.get("shuffle")
    return (
        "shuffle" not in call.given
        if flag is None
        else not isinstance(flag, ast.Constant) or bool(flag.value)
    )


def _named(writer: Writer, call: LegacyCall, node: ast.expr, dataset: Dataset, *wishes: str) -> str:
    """Shuffling needs the data's size too, so the data must not be computed twice."""
    is_cheap = not any(isinstance(each, ast.Call | tree.Comprehension) for each in ast.walk(node))
    is_counted = isinstance(node, ast.List | ast.Tuple) and structures.length(writer.origins, node)
    if is_cheap or is_counted or not _shuffles(call):
        return writer.text(node)
    if not dataset.has_room:
        raise needs_statements(node)
    name = writer.names.fresh(node, *wishes)
    dataset.setup += writer.line(f"{name} = {writer.text(node)}", node)
    return name


def _size(writer: Writer, node: ast.expr, code: str) -> str:
    if isinstance(node, ast.List | ast.Tuple) and (count := structures.length(writer.origins, node)):
        return str(count)
    tf = writer.say(node).tf
    if not structures.forms(writer.origins, node) & {Form.TENSOR, Form.UNKNOWN} and writer.has_builtin(
        "len", node
    ):
        return f"len({code})"
    return f"{tf}.shape({code}, out_type={tf}.int64)[0]"


def seeded(writer: Writer, call: LegacyCall) -> str:
    return f", seed={writer.text(seed)}" if (seed := call.get("seed")) else ""


def _shuffle(writer: Writer, call: LegacyCall, size: str, has_room: bool = True) -> list[Step]:
    flag, seed = call.get("shuffle"), seeded(writer, call)
    if not _shuffles(call) or size == "1":
        return []
    if flag is None or isinstance(flag, ast.Constant):
        return [Step(f".shuffle({size}{seed})")]
    if has_room:
        return [Step(f".shuffle({size}{seed})", writer.condition(flag))]
    # A buffer of one keeps the order.
    return [Step(f".shuffle({size} if {writer.condition(flag)} else 1{seed})")]


def as_int64(writer: Writer, node: ast.expr) -> str:
    """Sizes and counts: queues took an int32 tensor, and some took a float."""
    found, code = structures.forms(writer.origins, node), writer.text(node)
    if Form.TENSOR in found and not found & {Form.NONE}:
        return f"{writer.say(node).tf}.cast({code}, {writer.say(node).tf}.int64)"
    return (
        f"{writer.builtin('int', node)}({code})" if Form.FLOAT in found and Form.NONE not in found else code
    )


def repeat(writer: Writer, call: LegacyCall) -> Step:
    epochs = call.get("num_epochs")
    return Step(
        "" if tree.is_constant(epochs, 1) else f".repeat({as_int64(writer, epochs) if epochs else ''})"
    )


def _provider(writer: Writer, call: LegacyCall) -> Dataset:
    node, given = call.node, writer.text(call.first)
    tf, files = writer.say(node).tf, writer.names.fresh(node, "filenames", "data_files")
    setup = writer.line(
        f"{files} = {_parallel_reader(writer, call)}.get_data_files({given}.data_sources)", node
    )
    readers, capacity = call.get("num_readers"), call.get("common_queue_capacity")
    reading = f".flat_map({given}.reader)"
    if readers and not tree.is_constant(readers, 1):
        reading = f".interleave({given}.reader, cycle_length={writer.text(readers)})"
    steps = [
        *_shuffle(writer, call, f"{writer.builtin('len', node)}({files})"),
        repeat(writer, call),
        Step(reading),
    ]
    steps += _shuffle(writer, call, as_int64(writer, capacity) if capacity else "256")
    return Dataset(f"{tf}.data.Dataset.from_tensor_slices({files})", steps, setup=setup)


def _parallel_reader(writer: Writer, call: LegacyCall) -> str:
    """slim's own way to list the files keeps their order."""
    slim, found, _ = writer.text(call.node.func).rpartition(".dataset_data_provider.")
    if found:
        return f"{slim}.parallel_reader"
    is_standalone = writer.origins.external(call.node.func).startswith("tf_slim")
    package = "tf_slim.data" if is_standalone else "tensorflow.contrib.slim.python.slim.data"
    if "parallel_reader" not in scopes.scope(tree.source_of(call.node).tree).bindings:
        writer.add_import(call.node, f"from {package} import parallel_reader")
    return "parallel_reader"
