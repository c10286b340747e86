"""Readers become record datasets, and a read becomes a step over the dataset of file names."""

import ast
from collections.abc import Mapping

from migrate.analysis.facts.changes import no_longer_set
from migrate.analysis.facts.reads import dataset_arguments
from migrate.analysis.facts.structures import Structure, structures_of
from migrate.editing.draft import Lines
from migrate.editing.names import first_free
from migrate.model.declined import Declined
from migrate.model.findings import ChangeKind
from migrate.model.legacy import APIS, LegacyCall, Trait
from migrate.model.pipeline import QueueRead
from migrate.rewrite.context import SO_FAR, Context, Step
from migrate.rewrite.elements import SINGLE, Element
from migrate.rewrite.stages.producers import Dataset, as_int64
from migrate.semantic import scopes, tree
from migrate.semantic.tree import where

Arguments = Mapping[str, ast.expr]


def write_reader(context: Context, reader: LegacyCall) -> None:
    """Removes the reader, or leaves in its place a function from a file's name to its records."""
    node, draft = reader.node, context.draft(reader.node)
    queue_reads = [each for each in context.cluster.queue_reads.values() if reader in each.readers]
    if all(each.owns_reader for each in queue_reads):
        if (target := tree.assigned_to(node)) and scopes.name_of(target):
            draft.drop(tree.statement_of(node))
            if isinstance(target, ast.Attribute):
                context.changes.append(no_longer_set(target))
            return
        if queue_reads:
            return
    for read in (each for argument in reader.arguments.values() for each in scopes.reads_in(argument)):
        later = scopes.scope_at(node).bindings.get(scopes.name_of(read) or "", ())
        if any(tree.start(each.node) > tree.start(node) for each in later):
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
    draft.replace(node, f"({function})" if is_operand and function.startswith("lambda") else function)


def write_reader_class(context: Context, node: ast.expr, name: str) -> None:
    context.draft(node).replace(node, f"{context.spelling(node).tf}.data.{APIS[name].dataset}")
    context.list_change(
        ChangeKind.READER, node, f"The slim data set's `reader` ({where(node)}) is now a tf.data class."
    )


def drop_unused_inputs(context: Context, reader: LegacyCall) -> None:
    """Assignments that only served a reader whose arguments are now spelled elsewhere."""
    gone: list[ast.AST] = [reader.node]
    for read in (each for node in gone for each in scopes.reads_in(node)):
        if (found := scopes.definition(read)) and found[1] not in gone:
            uses = [use for each in scopes.bindings_of(read) for use in scopes.uses_of(each)]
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


def taken(
    context: Context, queue_read: QueueRead, queue: str, at: ast.expr, arguments: Arguments, readers: str = ""
) -> Dataset:
    """What the read or dequeue gives. `readers` is how many readers share the queue."""
    if not queue_read.readers:
        return _dequeued(context, queue_read, queue, at, arguments)
    element = Element(True, 2) if queue_read.uses_key else SINGLE
    tf, reader = context.spelling(at).tf, queue_read.readers[0]
    if queue_read.owns_reader and not reader.api.dataset and not queue_read.count:
        value = f"{tf}.io.read_file(path)" if reader.has(Trait.OPENS_FILE) else "path"
        function = f"lambda path: (path, {value})" if queue_read.uses_key else value.removesuffix("(path)")
        return Dataset(queue, [] if function == "path" else [Step(f".map({function})")], element)
    if queue_read.owns_reader:
        setup, function = _per_file(context, queue_read.readers[0], arguments, at, queue_read.uses_key)
    else:
        setup, function = [], context.operand(tree.receiver(queue_read.call))
        if queue_read.count:
            function = f"lambda filename: {function}(filename).batch({as_int64(context, queue_read.count)})"
    is_shared = readers not in ("", "1")
    step = f".interleave({function}, cycle_length={readers})" if is_shared else f".flat_map({function})"
    if (
        function.startswith("lambda")
        and len(f"dataset = {queue}{step}") > context.room(at)
        and tree.runs_with_statement(at)
    ):
        parameter, _, body = function.removeprefix("lambda ").partition(": ")
        setup, named = _define(context, at, parameter, context.line(f"return {body}", at, 1))
        step = step.replace(function, named)
    return Dataset(queue, [Step(step)], element, setup)


def _dequeued(
    context: Context, queue_read: QueueRead, queue: str, at: ast.expr, arguments: Arguments
) -> Dataset:
    found = structures_of(context.origins, queue_read.call)
    if Structure.UNKNOWN in found or len(found) > 1:
        reason = "the number of components of this queue cannot be seen"
        raise Declined(queue_read.call, reason, "Spell out its list of dtypes, then run fix again.")
    dataset = Dataset(queue, element=Element(True, was_list=True) if Structure.LIST in found else SINGLE)
    if "count" in arguments:
        rest = ", drop_remainder=True" if queue_read.method == "dequeue_many" else ""
        size = _number(context, arguments["count"])
        if any(each.has(Trait.PADS) for each in queue_read.makers):
            shapes = f"{context.spelling(at).v1}.data.get_output_shapes({SO_FAR})"
            dataset.steps.append(Step(f".padded_batch({size}, {shapes}{rest})"))
        else:
            dataset.steps.append(Step(f".batch({size}{rest})"))
    return dataset


def _number(context: Context, node: ast.expr) -> str:
    return as_int64(context, node) if tree.is_from_source(node) else context.text(node)


def _per_file(
    context: Context, reader: LegacyCall, arguments: Arguments, at: ast.expr, keyed: bool
) -> tuple[Lines, str]:
    """A function from a file's name to the dataset of its records, after the statements that define it."""
    spelling = context.spelling(at)
    tf, texts = spelling.tf, {name: context.text(value) for name, value in arguments.items()}
    file = first_free(set(" ".join(texts.values()).split()), "filename", "path")
    options = [
        texts[each] if each == "record_bytes" else f"{each}={texts[each]}" for each in _SIZES if each in texts
    ]
    if "encoding" in texts:
        options.append(f"compression_type={texts['encoding']}")
    elif "options" in texts:
        options.append(f"{tf}.io.TFRecordOptions.get_compression_type_string({texts['options']})")
    if reader.api.dataset:
        records = f"{tf}.data.{reader.api.dataset}({', '.join([file, *options])})"
    else:
        value = f"{tf}.io.read_file({file})" if reader.has(Trait.OPENS_FILE) else file
        records = f"{tf}.data.Dataset.from_tensors({f'({file}, {value})' if keyed else value})"
    steps = []
    if header := arguments.get("skip_header_lines"):
        may_be_none = not tree.is_from_source(header) or structures_of(context.origins, header) & {
            Structure.NONE,
            Structure.UNKNOWN,
        }
        guard = " or 0" if may_be_none and not isinstance(header, ast.Constant) else ""
        steps.append(f".skip({context.operand(header) if guard else context.text(header)}{guard})")
    batch = [f".batch({_number(context, arguments['count'])})"] if "count" in arguments else []
    if keyed and reader.api.dataset:
        return _with_keys(context, reader, at, file, records, steps, batch)
    if not options and not steps + batch and reader.api.dataset:
        return [], records.removesuffix(f"({file})")
    return [], f"lambda {file}: {records}{''.join(steps + batch)}"


_SIZES = ("record_bytes", "header_bytes", "footer_bytes")


def _with_keys(
    context: Context,
    reader: LegacyCall,
    at: ast.expr,
    file: str,
    records: str,
    skip: list[str],
    batch: list[str],
) -> tuple[Lines, str]:
    """A key is the file's name and the record's line, number or offset."""
    tf = context.spelling(at).tf
    key = f"{tf}.strings.join([{file}, ':', {tf}.strings.as_string(position)])"
    body = [
        "def add_key(position, record):",
        *context.nested([*context.line(f"key = {key}", at, 2), "return key, record"], at),
        "",
    ]
    body += context.line(f"records = {records}", at, 1)
    if reader.has(Trait.KEY_IS_OFFSET):
        size = f"{tf}.cast({tf}.strings.length(record), {tf}.int64)"
        advance = [
            "# Each record has 16 bytes of framing.",
            f"size = {size}",
            "return offset + 16 + size, (offset, record)",
        ]
        body = ["def add_offset(offset, record):", *context.nested(advance, at), "", *body]
        body += [
            f"start = {tf}.constant(0, {tf}.int64)",
            f"records = records.apply({tf}.data.experimental.scan(start, add_offset))",
        ]
        numbering = ""
    else:
        numbering = ".enumerate(1)" if reader.has(Trait.KEY_IS_LINE) else ".enumerate()"
    body.append(f"return records{numbering}{''.join(skip)}.map(add_key){''.join(batch)}")
    return _define(context, at, file, body)


def _define(context: Context, at: ast.expr, parameter: str, body: Lines) -> tuple[Lines, str]:
    name = context.names.fresh(at, "read_records", "file_records")
    return ["", f"def {name}({parameter}):", *context.nested(body, at), ""], name
