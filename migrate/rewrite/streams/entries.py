"""The dataset behind each entry, and `get_next()` for entries that no stage follows."""

import ast

from migrate.analysis.messages.changes import no_longer_set
from migrate.analysis.tf.captures import captures
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tf.reads import key_and_value, queue_argument, reader_arguments
from migrate.analysis.tf.value_info import numbers, structures
from migrate.analysis.tf.value_info.structures import Structure, structures_of
from migrate.editing.draft import Lines
from migrate.model.dataset import (
    Call,
    Code,
    DatasetPlan,
    Definition,
    Element,
    FunctionRef,
    Variable,
    quoted,
    step,
)
from migrate.model.declined import Declined
from migrate.model.findings import ChangeKind
from migrate.model.legacy import Kind, Trait
from migrate.model.pipeline import Entry, EntryKind, QueueRead, RecordHelper, Replicas
from migrate.rewrite import chains, elements, printer, suggested_names
from migrate.rewrite.context import Context, needs_statements
from migrate.rewrite.stages import parallel, producers, readers
from migrate.rewrite.streams.shared_iterator import TowerWriter
from migrate.rewrite.streams.signatures import Signatures
from migrate.rewrite.targets.graph import GraphTarget
from migrate.semantic import invariance, scopes, tree
from migrate.semantic.arguments import every_argument
from migrate.semantic.tree import Function, where

_LONGEST_LEAD = 100


class Entries:
    """Plans the dataset behind each entry of a cluster."""

    def __init__(self, context: Context, signatures: Signatures, target: GraphTarget) -> None:
        self.context, self.signatures, self.cluster = context, signatures, context.cluster
        self.target, self.towers = target, TowerWriter(context, signatures, target)

    def helper_of(self, call: ast.AST) -> RecordHelper:
        """Return the record helper that the call runs."""
        return next(
            helper for helper in self.cluster.record_helpers.values() if call in helper.reader_arguments
        )

    def plan(
        self, entry: Entry, shared_by: Replicas | None = None, shared: ast.expr | None = None
    ) -> DatasetPlan:
        """Return the plan for an entry that is a call.

        `shared_by` is a loop whose turns all read the queue `shared`.
        """
        context, node = self.context, entry.node
        assert isinstance(node, ast.Call)
        count = self._turns(shared_by) if shared_by else ""
        if entry.kind is EntryKind.SOURCE:
            return producers.source(context, self.cluster.calls[node])
        if entry.kind is EntryKind.DATASET_CALL:
            return self._dataset_call(node, count, shared)
        if entry.kind is EntryKind.RECORD:
            helper = self.helper_of(node)
            queue = quoted(context.operand(queue_argument(context.origins, node, helper)))
            return readers.plan_read(
                context, helper.queue_read, queue, node, helper.reader_arguments[node], count
            )
        read = self.cluster.queue_reads[node]
        if any(maker.kind is Kind.PREFETCH for maker in read.makers):
            reason = "batches from a prefetch queue go into a further stage"
            raise Declined(node, reason, "Remove the prefetch queue, then run fix again.")
        if read.chosen_by:
            reason = (
                "what the chosen queue gives goes into a further stage, which would not see the index change"
            )
            raise Declined(node, reason, "Batch each queue's examples before choosing, then run fix again.")
        loop = shared_by.loop if shared_by else None
        one_each = loop and all(tree.contains(loop, reader.node) for reader in read.readers)
        if loop and read.readers and not read.owns_reader:
            reader = tree.receiver(node)
            if isinstance(reader, ast.Name | ast.Attribute) and invariance.is_assigned_in(loop, reader):
                reason = f"{tree.brief(reader)} is assigned in each turn of the loop, which goes"
                raise Declined(reader, reason, "Make the reader in the read itself, then run fix again.")
            one_each = one_each or isinstance(reader, ast.Call)
        queue, arguments = quoted(context.operand(read.queue)), reader_arguments(context.origins, read)
        return readers.plan_read(context, read, queue, node, arguments, count if one_each else "")

    def _turns(self, replicas: Replicas) -> str:
        """Return code for the number of turns of a join's loop."""
        assert replicas.loop
        context, source = self.context, replicas.clause.iter
        if replicas.count:
            return context.text(replicas.count)
        return f"{context.builtin('len', source)}({context.as_list(context.text(source), source)})"

    def dataset_functions(self, call: ast.Call) -> list[Function]:
        """Return the functions that the call may run and that now return a dataset."""
        found = [callee.function for callee in self.context.origins.calls.callees(call)]
        return [
            function
            for function in found
            if isinstance(function, Function) and function in self.cluster.returns_dataset
        ]

    def _dataset_call(self, call: ast.Call, count: Code, queue: ast.expr | None) -> DatasetPlan:
        """Return the plan for a call that now gives a dataset. `count` readers shared the queue."""
        context, functions = self.context, self.dataset_functions(call)
        element = elements.common(
            (self.returned(r) for function in functions for r in tree.returns_of(function)), call
        )
        if count in ("", "1") or not queue:
            return DatasetPlan(context.text(call), element=element)
        if not parallel.runs_for_each_file(context, functions):
            text = f"{where(call)} now reads one file at a time, not {count}, and mixes less."
            context.list_change(ChangeKind.ORDER, call, text)
            return DatasetPlan(context.text(call), element=element)
        # Each file goes through the helper by itself, so that several are open at once, as before.
        files, name = quoted(context.operand(queue)), context.names.fresh(call, "read_file", "read_one_file")
        parameter = context.names.fresh(call, "filename", "path")
        one_file = Call(f"{context.spelling(call).tf}.data.Dataset.from_tensors", (parameter,))
        context.draft(call).replace(queue, printer.code(one_file))
        body = context.line(f"return {context.text(call)}", call, 1)
        function = Definition(name, (parameter,), tuple(body), unconverted="It builds a dataset.")
        return DatasetPlan(files, (producers.reading(FunctionRef(name), count),), element, (function,))

    def returned(self, statement: ast.Return) -> Element:
        """Return the element that carries what a `return` gave, without the Python values beside it."""
        function, value = tree.scope_of(statement), statement.value
        assert isinstance(function, Function)
        assert value
        plain = self.cluster.returns_dataset[function]
        if not plain or not isinstance(value, ast.Tuple):
            return elements.carried(self.context, value)
        return self.of_values([item for n, item in enumerate(value.elts) if n not in plain])

    def of_values(self, values: list[ast.expr]) -> Element:
        """Return the element that carries these values."""
        if len(values) == 1:
            return elements.carried(self.context, values[0])
        for value in values:
            elements.check_field(structures_of(self.context.origins, value), value)
        return Element(True, len(values))

    def plain_targets(self, call: ast.Call) -> tuple[list[ast.expr], list[ast.expr]]:
        """Split the targets of a helper's result into those of examples and those of Python values."""
        positions = {self.cluster.returns_dataset[function] for function in self.dataset_functions(call)}
        target = tree.assigned_to(call)
        if positions == {()}:
            return [], []
        if len(positions) > 1 or not isinstance(target, ast.Tuple | ast.List):
            reason = (
                "this function returns Python values beside its examples, and the result is not unpacked here"
            )
            raise Declined(call, reason, "Unpack the result into variables, then run fix again.")
        plain = [target.elts[n] for n in positions.pop()]
        return [item for item in target.elts if item not in plain], plain

    def _lead(self, read: QueueRead | None) -> str:
        """Return how many elements are made ahead: as many as a short queue of Python's batches held."""
        if not read or read.count or len(read.makers) != 1 or not self.cluster.feeders:
            return "1"
        [queue] = read.makers
        capacity = numbers.value_of(self.context.origins, queue.first) or 0
        return str(int(capacity)) if 1 < capacity <= _LONGEST_LEAD and not queue.has(Trait.SHUFFLES) else "1"

    def write_fetched(self, entry: Entry) -> None:
        """Replace an entry that no stage follows by `get_next()` on its dataset."""
        context, node = self.context, entry.node
        assert isinstance(node, ast.Call)
        draft, statement, read = (
            context.draft(node),
            tree.statement_of(node),
            self.cluster.queue_reads.get(node),
        )
        queues = {maker.kind for maker in read.makers} if read else set()
        if read and Kind.PREFETCH in queues:
            self._write_prefetched(read)
            return
        if read and (read.chosen_by or (read.makers and read.makers[0].node in self.cluster.iterated)):
            (self.towers.write_chosen if read.chosen_by else self.towers.write_dequeue)(read)
            return
        plan = self.plan(entry)
        if Kind.QUEUE in queues:
            plan = plan.then(step("prefetch", self._lead(read)))
        examples, plain = self.plain_targets(node) if entry.kind is EntryKind.DATASET_CALL else ([], [])
        lines, name = self._spell(plan, node, plain)
        if plain:
            more, code = self.target.next_element(name, node, beside=40)
            more.append(f"{', '.join(map(context.text, examples))} = {code}")
            draft.drop(statement)
        elif entry.kind is EntryKind.RECORD:
            more = self._fetch_record(node, name)
        else:
            more = self._fetch_in_place(entry, node, name, plan.element)
        draft.before(statement, lines + more)

    def _fetch_in_place(self, entry: Entry, node: ast.Call, dataset: str, element: Element) -> Lines:
        """Put `get_next()` where the entry stood. Return the lines that have to come first."""
        context, statement, read = self.context, tree.statement_of(node), self.cluster.queue_reads.get(node)
        draft = context.draft(node)
        source = self.cluster.calls.get(node)
        has_idle_key = (read and read.readers and not read.uses_key) or (
            source and source.has(Trait.READS_FILES)
        )
        value = self._without_key(node) if has_idle_key else node
        lines, code = self.target.deliver(value, dataset, element)
        draft.replace(value, code)
        if guard := self._guard(entry, statement):
            lines += [guard, *context.nested([draft.text(statement)], node)]
            draft.drop(statement)
        if entry.kind is EntryKind.SOURCE and self.cluster.calls[node].has(Trait.PROVIDES):
            target = tree.assigned_to(node)
            assert target
            draft.replace(target, self.decode_in_place_of_get(node, context.names.fresh(node, "record")))
        return lines

    def _spell(self, plan: DatasetPlan, node: ast.Call, plain: list[ast.expr]) -> tuple[Lines, str]:
        """Return the statements that make the dataset, and the expression that then has it."""
        context = self.context
        if not tree.runs_with_statement(node):
            # A lambda may be a branch of tf.cond, which is no place for an iterator.
            if plan.setup or any(isinstance(outer, ast.Lambda) for outer in tree.lineage(node)):
                raise needs_statements(node)
            return [], printer.expression(context, plan, node)
        if not plan.steps and isinstance(plan.source, Variable):
            return [], plan.source.name
        statement = tree.statement_of(node)
        context.role = suggested_names.role([statement], has_siblings=False)
        name = chains.free_name(context, plan)
        name = name or context.names.fresh(node, *suggested_names.for_dataset([statement], context.role))
        plan = chains.joined_in_order(context, plan, statement)
        return printer.assign(context, ", ".join([name, *map(context.text, plain)]), plan, node), name

    def _without_key(self, read: ast.Call) -> ast.expr:
        """Drop the unused key of a read. Return the expression that stands for the record."""
        target, pair = tree.assigned_to(read), key_and_value(read)
        if not (target and pair):
            outer = tree.parent(read)
            assert isinstance(outer, ast.Subscript)
            return outer
        self.context.draft(target).replace(target, self.context.text(pair[1]))
        if isinstance(pair[0], ast.Attribute):
            self.context.changes.append(no_longer_set(pair[0]))
        return read

    def _fetch_record(self, call: ast.Call, dataset: str) -> Lines:
        """Pass the dataset's next record to a record helper. Return the lines that have to come first."""
        context, helper = self.context, self.helper_of(call)
        lines, code = self.target.next_element(dataset, call, beside=context.room(call))
        names = [code]
        if helper.queue_read.uses_key:
            names = [context.names.fresh(call, "key"), context.names.fresh(call, "record")]
            lines.append(f"{', '.join(names)} = {code}")
        self.signatures.pass_record(helper, call, names)
        return lines

    def _write_prefetched(self, queue_read: QueueRead) -> None:
        """Replace a prefetch queue's `dequeue()` by `get_next()`."""
        found = structures_of(self.context.origins, queue_read.call)
        iterator = self.context.operand(queue_read.queue)
        tensors = queue_read.makers[0].first
        is_list = bool(found & {Structure.LIST, Structure.UNKNOWN})
        element = Element(
            is_list,
            structures.length(self.context.origins, tensors),
            is_list,
            True,
            Structure.UNKNOWN in found,
            Structure.DICT in found and not elements.has_sorted_keys(self.context, tensors),
        )
        lines, code = self.target.deliver_from(queue_read.call, iterator, element)
        self.context.draft(queue_read.call).before(tree.statement_of(queue_read.call), lines)
        self.context.draft(queue_read.call).replace(queue_read.call, code)

    def _guard(self, entry: Entry, statement: ast.stmt) -> str:
        """Return a `with` header that makes `get_next()` wait for its source's assertions, or ""."""
        context, queue_read = self.context, self.cluster.queue_reads.get(entry.node)
        for maker in (
            queue_read.makers
            if queue_read
            else [self.cluster.calls[entry.node]]
            if entry.kind is EntryKind.SOURCE
            else []
        ):
            guarded = any(
                capture.effect is Effect.ASSERT for capture in captures(context.origins, maker.first)
            )
            if guarded and isinstance(maker.first, ast.Name) and tree.statement_of(maker.node) is statement:
                self.context.guarded.add(maker.node)
                return f"with {context.spelling(statement).tf}.control_dependencies([{maker.first.id}]):"
        return ""

    def decode_in_place_of_get(self, provider: ast.Call, record: str) -> str:
        """Replace each `provider.get(items)` by `dataset.decoder.decode(record, items)`. Return `record`."""
        context, target = self.context, tree.assigned_to(provider)
        assert target
        decode = f"{context.text(self.cluster.calls[provider].first)}.decoder.decode"
        for use in scopes.uses_of(scopes.binding_at(target)):
            call, draft = tree.parent(tree.parent(use)), context.draft(use)
            assert isinstance(call, ast.Call)
            given = f"{record}, {context.text(every_argument(call)[0])}"
            gap = "\n    " if call.col_offset + len(f"{decode}({given})") > draft.width else ""
            draft.replace(call, f"{decode}({gap}{given})")
        return record
