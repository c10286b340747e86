"""The dataset behind each entry, and `get_next()` for entries that no stage follows."""

import ast

from migrate.analysis.facts import effects, structures
from migrate.analysis.facts.captures import captures
from migrate.analysis.facts.changes import no_longer_set
from migrate.analysis.facts.effects import Effect
from migrate.analysis.facts.reads import key_and_value, queue_argument, reader_arguments
from migrate.editing.draft import Lines
from migrate.model.declined import Declined
from migrate.model.legacy import Kind
from migrate.model.pipeline import Entry, Fan, In, RecordHelper, Take
from migrate.rewrite import elements
from migrate.rewrite.context import Step, Writer, needs_statements
from migrate.rewrite.elements import Element
from migrate.rewrite.stages import producers, readers
from migrate.rewrite.stages.producers import Dataset
from migrate.rewrite.streams.signatures import Signatures
from migrate.rewrite.targets import iterators
from migrate.semantic import scopes, tree
from migrate.semantic.arguments import every_argument
from migrate.semantic.tree import Function, where


class Entries:
    def __init__(self, writer: Writer, signatures: Signatures) -> None:
        self.writer, self.signatures, self.cluster = writer, signatures, writer.cluster

    def helper_of(self, call: ast.AST) -> RecordHelper:
        return next(each for each in self.cluster.record_helpers.values() if call in each.reader_arguments)

    def dataset(self, entry: Entry, shared_by: Fan | None = None, shared: ast.expr | None = None) -> Dataset:
        """For an entry that is a call. `shared_by` is a loop whose turns all read the queue `shared`."""
        writer, node = self.writer, entry.node
        assert isinstance(node, ast.Call)
        count = self._turns(shared_by) if shared_by else ""
        if entry.way is In.SOURCE:
            return producers.source(writer, self.cluster.calls[node])
        if entry.way is In.LIFTED:
            return self._lifted(node, count, shared)
        if entry.way is In.RECORD:
            helper = self.helper_of(node)
            queue = writer.operand(queue_argument(writer.origins, node, helper))
            return readers.taken(writer, helper.take, queue, node, helper.reader_arguments[node], count)
        take = self.cluster.takes[node]
        if any(each.kind is Kind.PREFETCH for each in take.makers):
            reason = "batches from a prefetch queue go into a further stage"
            raise Declined(node, reason, "Remove the prefetch queue, then run fix again.")
        one_each = (
            shared_by and shared_by.loop and all(tree.contains(shared_by.loop, r.node) for r in take.readers)
        )
        arguments = reader_arguments(writer.origins, take)
        return readers.taken(
            writer, take, writer.operand(take.queue), node, arguments, count if one_each else ""
        )

    def _turns(self, fan: Fan) -> str:
        assert fan.loop
        source = fan.clause.iter
        return self.writer.text(fan.count) if fan.count else f"len(list({self.writer.text(source)}))"

    def lifted_functions(self, call: ast.Call) -> list[Function]:
        found = [each.function for each in self.writer.origins.calls.callees(call)]
        return [each for each in found if isinstance(each, Function) and each in self.cluster.lifted]

    def _lifted(self, call: ast.Call, readers_count: str, queue: ast.expr | None) -> Dataset:
        writer, functions = self.writer, self.lifted_functions(call)
        element = elements.same((self.returned(r) for each in functions for r in tree.returns_of(each)), call)
        if readers_count in ("", "1") or not queue:
            return Dataset(writer.text(call), element=element)
        streams = [s for s in self.cluster.streams if tree.scope_of(s.branches[0].exits[0].node) in functions]
        is_plain = not any(each.rebuilt_for or each.trunk for each in streams)
        reads_files = any(take.readers for take in self.cluster.takes.values())
        if not is_plain or not reads_files or effects.scan(writer.origins, functions).has(Effect.RANDOM):
            writer.changes.append(
                f"{where(call)} now reads one file at a time, not {readers_count}, and mixes less."
            )
            return Dataset(writer.text(call), element=element)
        # Each file goes through the helper by itself, so that several are open at once, as before.
        files, name = writer.operand(queue), writer.names.fresh(call, "read_file", "read_one_file")
        parameter = writer.names.fresh(call, "filename", "path")
        writer.draft(call).replace(queue, f"{writer.say(call).tf}.data.Dataset.from_tensors({parameter})")
        body = writer.nested(writer.line(f"return {writer.text(call)}", call, 1), call)
        setup = [
            "",
            f"@{writer.say(call).tf}.autograph.experimental.do_not_convert()",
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
            return elements.carried(self.writer, value)
        return self.of_values([item for n, item in enumerate(value.elts) if n not in plain])

    def of_values(self, values: list[ast.expr]) -> Element:
        if len(values) == 1:
            return elements.carried(self.writer, values[0])
        for value in values:
            elements.check_field(structures.forms(self.writer.origins, value), value)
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
        writer, node = self.writer, entry.node
        assert isinstance(node, ast.Call)
        draft, statement, take = writer.draft(node), tree.statement_of(node), self.cluster.takes.get(node)
        if take and any(each.kind is Kind.PREFETCH for each in take.makers):
            self._write_prefetched(take)
            return
        dataset = self.dataset(entry)
        if take and any(each.kind is Kind.QUEUE for each in take.makers):
            dataset.steps.append(Step(".prefetch(1)"))
        examples, plain = self.plain_targets(node) if entry.way is In.LIFTED else ([], [])
        lines, name = self._spell(dataset, node, plain)
        value: ast.expr = node
        if take and take.readers and not take.uses_key:
            value = self._without_key(take)
        if plain:
            more, code = iterators.next_element(writer, name, node, beside=40)
            draft.drop(statement)
            draft.before(statement, [*lines, *more, f"{', '.join(map(writer.text, examples))} = {code}"])
            return
        if entry.way is In.RECORD:
            more = self._fetch_record(node, name)
        else:
            more, code = iterators.fetch(writer, value, name, dataset.element)
            draft.replace(value, code)
            if guard := self._guard(entry, statement):
                more += [guard, *writer.nested([draft.text(statement)], node)]
                draft.drop(statement)
        draft.before(statement, lines + more)
        if entry.way is In.SOURCE and self.cluster.calls[node].name == "DatasetDataProvider":
            target = tree.assigned_to(node)
            assert target
            draft.replace(target, self.decode_in_place_of_get(node, writer.names.fresh(node, "record")))

    def _spell(self, dataset: Dataset, node: ast.Call, plain: list[ast.expr]) -> tuple[Lines, str]:
        writer = self.writer
        if not tree.runs_with_statement(node):
            # A lambda may be a branch of tf.cond, which is no place for an iterator.
            if dataset.setup or any(isinstance(each, ast.Lambda) for each in tree.lineage(node)):
                raise needs_statements(node)
            return [], writer.expression(dataset.head, dataset.steps, node)
        if not dataset.steps and dataset.head.replace(".", "").isidentifier():
            return dataset.setup, dataset.head
        name = writer.names.fresh(node, "dataset", "examples")
        if plain:
            return writer.line(f"{', '.join([name, *map(writer.text, plain)])} = {dataset.head}", node), name
        return dataset.setup + writer.assign(name, dataset.head, dataset.steps, node), name

    def _without_key(self, take: Take) -> ast.expr:
        target, pair = tree.assigned_to(take.call), key_and_value(take.call)
        if not (target and pair):
            outer = tree.parent(take.call)
            assert isinstance(outer, ast.Subscript)
            return outer
        self.writer.draft(target).replace(target, self.writer.text(pair[1]))
        if isinstance(pair[0], ast.Attribute):
            self.writer.changes.append(no_longer_set(pair[0]))
        return take.call

    def _fetch_record(self, call: ast.Call, dataset: str) -> Lines:
        writer, helper = self.writer, self.helper_of(call)
        lines, code = iterators.next_element(writer, dataset, call, beside=writer.room(call))
        names = [code]
        if helper.take.uses_key:
            names = [writer.names.fresh(call, "key"), writer.names.fresh(call, "record")]
            lines.append(f"{', '.join(names)} = {code}")
        self.signatures.pass_record(helper, call, names)
        return lines

    def _write_prefetched(self, take: Take) -> None:
        found = structures.forms(self.writer.origins, take.call)
        code = f"{self.writer.operand(take.queue)}.get_next()"
        tensors = take.makers[0].first
        is_list = bool(found & {structures.Form.LIST, structures.Form.UNKNOWN})
        element = Element(
            is_list,
            structures.length(self.writer.origins, tensors),
            is_list,
            True,
            structures.Form.UNKNOWN in found,
        )
        lines, code = iterators.as_before(self.writer, take.call, code, element)
        self.writer.draft(take.call).before(tree.statement_of(take.call), lines)
        self.writer.draft(take.call).replace(take.call, code)

    def _guard(self, entry: Entry, statement: ast.stmt) -> str:
        """A one-shot iterator drops the assertions that guard its inputs, so `get_next()` waits for them."""
        writer, take = self.writer, self.cluster.takes.get(entry.node)
        for maker in (
            take.makers if take else [self.cluster.calls[entry.node]] if entry.way is In.SOURCE else []
        ):
            guarded = any(each.effect is Effect.ASSERT for each in captures(writer.origins, maker.first))
            if guarded and isinstance(maker.first, ast.Name) and tree.statement_of(maker.node) is statement:
                self.writer.guarded.add(maker.node)
                return f"with {writer.say(statement).tf}.control_dependencies([{maker.first.id}]):"
        return ""

    def decode_in_place_of_get(self, provider: ast.Call, record: str) -> str:
        """`provider.get(items)` becomes `dataset.decoder.decode(record, items)`."""
        writer, target = self.writer, tree.assigned_to(provider)
        assert target
        for use in scopes.uses_of(scopes.binding_at(target)):
            call = tree.parent(tree.parent(use))
            assert isinstance(call, ast.Call)
            decoder, wanted = (
                writer.text(self.cluster.calls[provider].first),
                writer.text(every_argument(call)[0]),
            )
            code = f"{decoder}.decoder.decode({record}, {wanted})"
            too_long = call.col_offset + len(code) > writer.draft(call).width
            writer.draft(call).replace(
                call, code.replace(f"({record}, ", f"(\n    {record}, ") if too_long else code
            )
        return record
