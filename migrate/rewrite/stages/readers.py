"""Readers become record datasets, and a read becomes a step over the dataset of file names."""

import ast
from collections.abc import Mapping
from dataclasses import replace

from migrate.analysis.messages.changes import no_longer_set
from migrate.analysis.tf.reads import dataset_arguments
from migrate.analysis.tf.value_info.structures import Structure, structures_of
from migrate.editing.fresh_names import first_free
from migrate.model.dataset import (
    SINGLE,
    Argument,
    Call,
    Code,
    DatasetPlan,
    Definition,
    Element,
    FunctionRef,
    Keyword,
    Lambda,
    ShapesSoFar,
    Source,
    Step,
    Variable,
    step,
)
from migrate.model.declined import Declined
from migrate.model.findings import ChangeKind
from migrate.model.legacy import APIS, LegacyCall, Trait
from migrate.model.pipeline import QueueRead
from migrate.rewrite import printer
from migrate.rewrite.context import Context
from migrate.rewrite.printer import as_tuple
from migrate.rewrite.stages.producers import as_int, as_int64, reading
from migrate.semantic import destinations, scopes, tree
from migrate.semantic.tree import where

Arguments = Mapping[str, ast.expr]
# From a file's name to the dataset of its records, after the definition that it may need.
PerFile = tuple[tuple[Definition, ...], FunctionRef | Lambda]


def write_reader(context: Context, reader: LegacyCall) -> None:
    """Remove the reader, or leave in its place a function from a file's name to its records."""
    node, draft = reader.node, context.draft(reader.node)
    queue_reads = [read for read in context.cluster.queue_reads.values() if reader in read.readers]
    if all(read.owns_reader for read in queue_reads):
        if (target := tree.assigned_to(node)) and scopes.name_of(target):
            draft.drop(tree.statement_of(node))
            if isinstance(target, ast.Attribute):
                context.changes.append(no_longer_set(target))
            return
        if queue_reads:
            return
    for read in (read for argument in reader.arguments.values() for read in scopes.reads_in(argument)):
        later = scopes.scope_at(node).bindings.get(scopes.name_of(read) or "", ())
        if any(tree.start(binding.node) > tree.start(node) for binding in later):
            reason = f"the reader is used elsewhere, and {tree.brief(read)} changes in the meantime"
            raise Declined(read, reason, "Make the reader next to its read, then run fix again.")
    _, function = _per_file(context, reader, dataset_arguments(context.origins, reader), node, False)
    if queue_reads:
        context.list_change(
            ChangeKind.READER,
            node,
            f"The reader at {where(node)} is now a function from a file's name to its records.",
        )
    is_operand = isinstance(tree.parent(node), ast.IfExp | ast.BoolOp)
    code = printer.code(function)
    draft.replace(node, f"({code})" if is_operand and isinstance(function, Lambda) else code)


def write_result_fields(context: Context, read: QueueRead) -> None:
    """Replace `.key` and `.value` of a read's result by indices. A dataset gives a plain tuple."""
    for use in destinations.follow(context.origins, read.call).uses if read.readers else ():
        if isinstance(outer := tree.parent(use), ast.Attribute) and outer.attr in ("key", "value"):
            draft = context.draft(outer)
            end = draft.source.end(outer)
            dot = draft.source.skeleton.rindex(".", 0, end)
            draft.replace_span(dot, end, f"[{int(outer.attr == 'value')}]", tree.statement_of(outer))


def write_reader_class(context: Context, node: ast.expr, name: str) -> None:
    """Replace a reader class that slim is given by the record dataset's class."""
    context.draft(node).replace(node, f"{context.spelling(node).tf}.data.{APIS[name].dataset}")
    if any(call.get("reader_class") is node for call in context.cluster.calls.values()):
        return
    context.list_change(
        ChangeKind.READER, node, f"The slim data set's `reader` ({where(node)}) is now a tf.data class."
    )


def drop_unused_inputs(context: Context, reader: LegacyCall) -> None:
    """Drop the assignments that only served a reader whose arguments are now spelled elsewhere."""
    gone: list[ast.AST] = [reader.node]
    for read in (read for node in gone for read in scopes.reads_in(node)):
        if (found := scopes.definition(read)) and found[1] not in gone:
            uses = [use for binding in scopes.bindings_of(read) for use in scopes.uses_of(binding)]
            is_pure = not any(
                isinstance(e, ast.Call) and not context.origins.external(e.func).startswith("tf.")
                for e in ast.walk(found[0])
            )
            if (
                is_pure
                and isinstance(tree.scope_of(read), tree.Function)
                and all(tree.within(u, gone) for u in uses)
            ):
                context.draft(read).drop(found[1])
                gone.append(found[1])


def plan_read(
    context: Context, read: QueueRead, queue: Source, at: ast.expr, arguments: Arguments, readers: Code = ""
) -> DatasetPlan:
    """Return the plan for what a read or dequeue gives. `readers` is how many readers share the queue."""
    if not read.readers:
        return _dequeued(context, read, queue, at, arguments)
    plan, reader = DatasetPlan(queue, element=Element(True, 2) if read.uses_key else SINGLE), read.readers[0]
    threads = readers if readers != "1" else ""
    if read.owns_reader and not reader.api.dataset and not read.count:
        return plan.then(*_one_for_each_file(context, reader, at, read.uses_key, threads))
    if read.owns_reader:
        setup, function = _per_file(context, reader, arguments, at, read.uses_key)
    else:
        setup, function = (), _reader_made_elsewhere(context, read)
    return replace(plan, setup=setup).then(reading(function, readers))


def _one_for_each_file(
    context: Context, reader: LegacyCall, at: ast.expr, keyed: bool, threads: Code
) -> list[Step]:
    """Return the map for a reader that gives one value for each file: its content, or its name."""
    read_file, opens = f"{context.spelling(at).tf}.io.read_file", reader.has(Trait.OPENS_FILE)
    names = ("read_with_path", "path_and_contents") if opens else ()
    pair = Lambda(("path",), as_tuple(["path", f"{read_file}(path)" if opens else "path"]), names)
    mapping = step(
        "map", pair if keyed else FunctionRef(read_file), num_parallel_calls=threads if opens else ""
    )
    return [replace(mapping, reads_files=opens)] if keyed or opens else []


def _reader_made_elsewhere(context: Context, read: QueueRead) -> FunctionRef | Lambda:
    """Return the function that `write_reader` has left in the reader's place."""
    function = context.operand(tree.receiver(read.call))
    if not read.count:
        return FunctionRef(function)
    records = DatasetPlan(Call(function, ("filename",)))
    return Lambda(("filename",), records.then(step("batch", as_int64(context, read.count))))


def _dequeued(
    context: Context, read: QueueRead, queue: Source, at: ast.expr, arguments: Arguments
) -> DatasetPlan:
    """Return the plan for a dequeue, with a batch step if it takes several items."""
    found = structures_of(context.origins, read.call)
    if Structure.UNKNOWN in found or len(found) > 1:
        reason = "the number of components of this queue cannot be seen"
        raise Declined(read.call, reason, "Spell out its list of dtypes, then run fix again.")
    plan = DatasetPlan(queue, element=Element(True, was_list=True) if Structure.LIST in found else SINGLE)
    if "count" not in arguments:
        return plan
    size, drops = _number(context, arguments["count"]), "True" if read.method == "dequeue_many" else None
    if any(maker.has(Trait.PADS) for maker in read.makers):
        return plan.then(
            step("padded_batch", size, ShapesSoFar(context.spelling(at).v1), drop_remainder=drops)
        )
    return plan.then(step("batch", size, drop_remainder=drops))


def _number(context: Context, node: ast.expr) -> str:
    return as_int64(context, node) if tree.is_from_source(node) else context.text(node)


def _argument(context: Context, name: str, node: ast.expr) -> str:
    """Return code for a reader's argument. A count of bytes or lines becomes a whole number."""
    if not name.endswith(("_bytes", "_lines")):
        return context.text(node)
    if tree.is_from_source(node):
        return as_int(context, node)
    # Spelled in a caller's words, out of parts that come from the source.
    parts = [part for part in ast.walk(node) if isinstance(part, ast.expr) and tree.is_from_source(part)]
    is_float = any(isinstance(part, ast.Div) for part in ast.walk(node)) or any(
        Structure.FLOAT in structures_of(context.origins, part) for part in parts
    )
    return f"int({context.text(node)})" if is_float else context.text(node)


def _per_file(
    context: Context, reader: LegacyCall, arguments: Arguments, at: ast.expr, keyed: bool
) -> PerFile:
    """Return the function from a file's name to its records, after the definition that it may need."""
    tf, texts = (
        context.spelling(at).tf,
        {name: _argument(context, name, value) for name, value in arguments.items()},
    )
    file = first_free(set(" ".join(texts.values()).split()), "filename", "path")
    steps = _skip_header(context, arguments)
    batch = [step("batch", _number(context, arguments["count"]))] if "count" in arguments else []
    if not reader.api.dataset:
        value = f"{tf}.io.read_file({file})" if reader.has(Trait.OPENS_FILE) else file
        one = Call(f"{tf}.data.Dataset.from_tensors", (as_tuple([file, value]) if keyed else value,))
        return (), Lambda((file,), DatasetPlan(one).then(*steps, *batch))
    options = _dataset_options(tf, texts)
    records = DatasetPlan(Call(dataset := f"{tf}.data.{reader.api.dataset}", (file, *options)))
    if keyed:
        return _with_keys(
            context, reader, at, file, records, [*steps, step("map", FunctionRef("add_key")), *batch]
        )
    return (), Lambda((file,), records.then(*steps, *batch)) if options or steps or batch else FunctionRef(
        dataset
    )


def _dataset_options(tf: str, texts: Mapping[str, Code]) -> list[Argument]:
    options: list[Argument] = [texts["record_bytes"]] if "record_bytes" in texts else []
    options += [Keyword(name, texts[name]) for name in ("header_bytes", "footer_bytes") if name in texts]
    if "encoding" in texts:
        options.append(Keyword("compression_type", texts["encoding"]))
    elif "options" in texts:
        options.append(f"{tf}.io.TFRecordOptions.get_compression_type_string({texts['options']})")
    return options


def _skip_header(context: Context, arguments: Arguments) -> list[Step]:
    """Return the step that skips header lines. The reader took None for no lines, and `skip` does not."""
    if not (lines := arguments.get("skip_header_lines")):
        return []
    is_number = isinstance(lines, ast.Constant) or (
        tree.is_from_source(lines)
        and not structures_of(context.origins, lines) & {Structure.NONE, Structure.UNKNOWN}
    )
    return [
        step(
            "skip",
            _argument(context, "skip_header_lines", lines) if is_number else f"{context.operand(lines)} or 0",
        )
    ]


def _with_keys(
    context: Context, reader: LegacyCall, at: ast.expr, file: str, records: DatasetPlan, steps: list[Step]
) -> PerFile:
    """Define a function that gives a file's records with their keys: its name and a line, number or
    offset.
    """
    tf, keyed = context.spelling(at).tf, DatasetPlan(Variable("records"))
    key = f"{tf}.strings.join([{file}, {context.string(':', at)}, {tf}.strings.as_string(position)])"
    body = [
        "def add_key(position, record):",
        *context.nested([*context.line(f"key = {key}", at, 2), "return key, record"], at),
        "",
        *context.line(f"records = {printer.code(records)}", at, 1),
    ]
    if reader.has(Trait.KEY_IS_OFFSET):
        advance = [
            "# Each record has 16 bytes of framing.",
            f"size = {tf}.cast({tf}.strings.length(record), {tf}.int64)",
            "return offset + 16 + size, (offset, record)",
        ]
        scan = Call(f"{tf}.data.experimental.scan", ("start", FunctionRef("add_offset")))
        body = ["def add_offset(offset, record):", *context.nested(advance, at), "", *body]
        body += [
            f"start = {tf}.constant(0, {tf}.int64)",
            f"records = {printer.code(keyed.then(step('apply', scan)))}",
        ]
    else:
        keyed = keyed.then(step("enumerate", "1") if reader.has(Trait.KEY_IS_LINE) else step("enumerate"))
    body.append(f"return {printer.code(keyed.then(*steps))}")
    name = context.names.fresh(at, *printer.READER_NAMES)
    return (Definition(name, (file,), tuple(body)),), FunctionRef(name)
