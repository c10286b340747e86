"""The dataset behind each entry, and `get_next()` for entries that no stage follows."""

import ast

from migrate.analysis.facts import effects, structures
from migrate.analysis.facts.captures import captures
from migrate.analysis.facts.changes import no_longer_set
from migrate.analysis.facts.effects import Effect
from migrate.analysis.facts.reads import key_and_value, queue_argument, reader_arguments
from migrate.analysis.facts.structures import Structure, structures_of
from migrate.editing.draft import Lines
from migrate.model.declined import Declined
from migrate.model.findings import ChangeKind
from migrate.model.legacy import Kind, Trait
from migrate.model.pipeline import Entry, EntryKind, QueueRead, RecordHelper, Replicas
from migrate.rewrite import elements
from migrate.rewrite.context import Context, Step, needs_statements
from migrate.rewrite.elements import Element
from migrate.rewrite.stages import producers, readers
from migrate.rewrite.stages.producers import Dataset
from migrate.rewrite.streams.signatures import Signatures
from migrate.rewrite.targets import iterators
from migrate.semantic import scopes, tree
from migrate.semantic.arguments import every_argument
from migrate.semantic.tree import Function, where


class Entries:
    def __init__(self, context: Context, signatures: Signatures) -> None:
        self.context, self.signatures, self.cluster = context, signatures, context.cluster

    def helper_of(self, call: ast.AST) -> RecordHelper:
        return next(each for each in self.cluster.record_helpers.values() if call in each.reader_arguments)

    def dataset(
        self, entry: Entry, shared_by: Replicas | None = None, shared: ast.expr | None = None
    ) -> Dataset:
        """For an entry that is a call. `shared_by` is a loop whose turns all read the queue `shared`."""
        context, node = self.context, entry.node
        assert isinstance(node, ast.Call)
        count = self._turns(shared_by) if shared_by else ""
        if entry.kind is EntryKind.SOURCE:
            return producers.source(context, self.cluster.calls[node])
        if entry.kind is EntryKind.LIFTED:
            return self._lifted(node, count, shared)
        if entry.kind is EntryKind.RECORD:
            helper = self.helper_of(node)
            queue = context.operand(queue_argument(context.origins, node, helper))
            return readers.taken(
                context, helper.queue_read, queue, node, helper.reader_arguments[node], count
            )
        queue_read = self.cluster.queue_reads[node]
        if any(each.kind is Kind.PREFETCH for each in queue_read.makers):
            reason = "batches from a prefetch queue go into a further stage"
            raise Declined(node, reason, "Remove the prefetch queue, then run fix again.")
        one_each = (
            shared_by
            and shared_by.loop
            and all(tree.contains(shared_by.loop, r.node) for r in queue_read.readers)
        )
        arguments = reader_arguments(context.origins, queue_read)
        return readers.taken(
            context, queue_read, context.operand(queue_read.queue), node, arguments, count if one_each else ""
        )

    def _turns(self, replicas: Replicas) -> str:
        assert replicas.loop
        source = replicas.clause.iter
        return (
            self.context.text(replicas.count) if replicas.count else f"len(list({self.context.text(source)}))"
        )

    def lifted_functions(self, call: ast.Call) -> list[Function]:
        found = [each.function for each in self.context.origins.calls.callees(call)]
        return [each for each in found if isinstance(each, Function) and each in self.cluster.lifted]

    def _lifted(self, call: ast.Call, readers_count: str, queue: ast.expr | None) -> Dataset:
        context, functions = self.context, self.lifted_functions(call)
        element = elements.same((self.returned(r) for each in functions for r in tree.returns_of(each)), call)
        if readers_count in ("", "1") or not queue:
            return Dataset(context.text(call), element=element)
        streams = [s for s in self.cluster.streams if tree.scope_of(s.branches[0].exits[0].node) in functions]
        is_plain = not any(each.rebuilt_for or each.shared_body for each in streams)
        reads_files = any(queue_read.readers for queue_read in self.cluster.queue_reads.values())
        if not is_plain or not reads_files or effects.scan(context.origins, functions).has(Effect.RANDOM):
            context.list_change(
                ChangeKind.ORDER,
                call,
                f"{where(call)} now reads one file at a time, not {readers_count}, and mixes less.",
            )
            return Dataset(context.text(call), element=element)
        # Each file goes through the helper by itself, so that several are open at once, as before.
        files, name = context.operand(queue), context.names.fresh(call, "read_file", "read_one_file")
        parameter = context.names.fresh(call, "filename", "path")
        context.draft(call).replace(
            queue, f"{context.spelling(call).tf}.data.Dataset.from_tensors({parameter})"
        )
        body = context.nested(context.line(f"return {context.text(call)}", call, 1), call)
        setup = [
            "",
            f"@{context.spelling(call).tf}.autograph.experimental.do_not_convert()",
            f"def {name}({parameter}):",
            *body,
            "",
        ]
        return Dataset(files, [Step(f".interleave({name}, cycle_length={readers_count})")], element, setup)

    def returned(self, statement: ast.Return) -> Element:
        function, value = tree.scope_of(statement), statement.value
        assert isinstance(function, Function)
        assert value
        plain = self.cluster.lifted[function]
        if not plain or not isinstance(value, ast.Tuple):
            return elements.carried(self.context, value)
        return self.of_values([item for n, item in enumerate(value.elts) if n not in plain])

    def of_values(self, values: list[ast.expr]) -> Element:
        if len(values) == 1:
            return elements.carried(self.context, values[0])
        for value in values:
            elements.check_field(structures_of(self.context.origins, value), value)
        return Element(True, len(values))

    def plain_targets(self, call: ast.Call) -> tuple[list[ast.expr], list[ast.expr]]:
        """For a helper that returns Python values beside its examples: the targets of each kind."""
        positions = {self.cluster.lifted[each] for each in self.lifted_functions(call)}
        target = tree.assigned_to(call)
        if positions == {()}:
            return [], []
        if len(positions) > 1 or not isinstance(target, ast.Tuple | ast.List):
            reason = (
                "this function returns Python values beside its examples, and the result is not unpacked here"
            )
            raise Declined(call, reason, "Unpack the result into variables, then run fix again.")
        plain = [target.elts[n] for n in positions.pop()]
        return [each for each in target.elts if each not in plain], plain

    def write_fetched(self, entry: Entry) -> None:
        context, node = self.context, entry.node
        assert isinstance(node, ast.Call)
        draft, statement, queue_read = (
            context.draft(node),
            tree.statement_of(node),
            self.cluster.queue_reads.get(node),
        )
        if queue_read and any(each.kind is Kind.PREFETCH for each in queue_read.makers):
            self._write_prefetched(queue_read)
            return
        dataset = self.dataset(entry)
        if queue_read and any(each.kind is Kind.QUEUE for each in queue_read.makers):
            dataset.steps.append(Step(".prefetch(1)"))
        examples, plain = self.plain_targets(node) if entry.kind is EntryKind.LIFTED else ([], [])
        lines, name = self._spell(dataset, node, plain)
        value: ast.expr = node
        if queue_read and queue_read.readers and not queue_read.uses_key:
            value = self._without_key(queue_read)
        if plain:
            more, code = iterators.next_element(context, name, node, beside=40)
            draft.drop(statement)
            draft.before(statement, [*lines, *more, f"{', '.join(map(context.text, examples))} = {code}"])
            return
        if entry.kind is EntryKind.RECORD:
            more = self._fetch_record(node, name)
        else:
            more, code = iterators.fetch(context, value, name, dataset.element)
            draft.replace(value, code)
            if guard := self._guard(entry, statement):
                more += [guard, *context.nested([draft.text(statement)], node)]
                draft.drop(statement)
        draft.before(statement, lines + more)
        if entry.kind is EntryKind.SOURCE and self.cluster.calls[node].has(Trait.PROVIDES):
            target = tree.assigned_to(node)
            assert target
            draft.replace(target, self.decode_in_place_of_get(node, context.names.fresh(node, "record")))

    def _spell(self, dataset: Dataset, node: ast.Call, plain: list[ast.expr]) -> tuple[Lines, str]:
        context = self.context
        if not tree.runs_with_statement(node):
            # A lambda may be a branch of tf.cond, which is no place for an iterator.
            if dataset.setup or any(isinstance(each, ast.Lambda) for each in tree.lineage(node)):
                raise needs_statements(node)
            return [], context.expression(dataset.head, dataset.steps, node)
        if not dataset.steps and dataset.head.replace(".", "").isidentifier():
            return dataset.setup, dataset.head
        name = context.names.fresh(node, "dataset", "examples")
        if plain:
            return context.line(
                f"{', '.join([name, *map(context.text, plain)])} = {dataset.head}", node
            ), name
        return dataset.setup + context.assign(name, dataset.head, dataset.steps, node), name

    def _without_key(self, queue_read: QueueRead) -> ast.expr:
        target, pair = tree.assigned_to(queue_read.call), key_and_value(queue_read.call)
        if not (target and pair):
            outer = tree.parent(queue_read.call)
            assert isinstance(outer, ast.Subscript)
            return outer
        self.context.draft(target).replace(target, self.context.text(pair[1]))
        if isinstance(pair[0], ast.Attribute):
            self.context.changes.append(no_longer_set(pair[0]))
        return queue_read.call

    def _fetch_record(self, call: ast.Call, dataset: str) -> Lines:
        context, helper = self.context, self.helper_of(call)
        lines, code = iterators.next_element(context, dataset, call, beside=context.room(call))
        names = [code]
        if helper.queue_read.uses_key:
            names = [context.names.fresh(call, "key"), context.names.fresh(call, "record")]
            lines.append(f"{', '.join(names)} = {code}")
        self.signatures.pass_record(helper, call, names)
        return lines

    def _write_prefetched(self, queue_read: QueueRead) -> None:
        found = structures_of(self.context.origins, queue_read.call)
        code = f"{self.context.operand(queue_read.queue)}.get_next()"
        tensors = queue_read.makers[0].first
        is_list = bool(found & {Structure.LIST, Structure.UNKNOWN})
        element = Element(
            is_list,
            structures.length(self.context.origins, tensors),
            is_list,
            True,
            Structure.UNKNOWN in found,
        )
        lines, code = iterators.as_before(self.context, queue_read.call, code, element)
        self.context.draft(queue_read.call).before(tree.statement_of(queue_read.call), lines)
        self.context.draft(queue_read.call).replace(queue_read.call, code)

    def _guard(self, entry: Entry, statement: ast.stmt) -> str:
        """A one-shot iterator drops the assertions that guard its inputs, so `get_next()` waits for them."""
        context, queue_read = self.context, self.cluster.queue_reads.get(entry.node)
        for maker in (
            queue_read.makers
            if queue_read
            else [self.cluster.calls[entry.node]]
            if entry.kind is EntryKind.SOURCE
            else []
        ):
            guarded = any(each.effect is Effect.ASSERT for each in captures(context.origins, maker.first))
            if guarded and isinstance(maker.first, ast.Name) and tree.statement_of(maker.node) is statement:
                self.context.guarded.add(maker.node)
                return f"with {context.spelling(statement).tf}.control_dependencies([{maker.first.id}]):"
        return ""

    def decode_in_place_of_get(self, provider: ast.Call, record: str) -> str:
        """`provider.get(items)` becomes `dataset.decoder.decode(record, items)`."""
        context, target = self.context, tree.assigned_to(provider)
        assert target
        for use in scopes.uses_of(scopes.binding_at(target)):
            call = tree.parent(tree.parent(use))
            assert isinstance(call, ast.Call)
            decoder, wanted = (
                context.text(self.cluster.calls[provider].first),
                context.text(every_argument(call)[0]),
            )
            code = f"{decoder}.decoder.decode({record}, {wanted})"
            too_long = call.col_offset + len(code) > context.draft(call).width
            context.draft(call).replace(
                call, code.replace(f"({record}, ", f"(\n    {record}, ") if too_long else code
            )
        return record
