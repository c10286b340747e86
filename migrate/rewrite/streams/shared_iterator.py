"""One iterator for several consumers, with a `get_next()` for each."""

import ast

from migrate.editing.draft import Lines
from migrate.model.dataset import DatasetPlan, Element, Variable, step
from migrate.model.declined import Declined
from migrate.model.legacy import Kind, LegacyCall
from migrate.model.pipeline import Exit, QueueRead, TowersKind
from migrate.rewrite import printer
from migrate.rewrite.context import Context
from migrate.rewrite.stages import producers, readers
from migrate.rewrite.streams.signatures import Signatures
from migrate.rewrite.targets.graph import GraphTarget
from migrate.semantic import scopes, tree

_ITERATOR = ("iterator", "input_iterator")


class TowerWriter:
    """Writes the iterators that several batchers or dequeues share."""

    def __init__(self, context: Context, signatures: Signatures, target: GraphTarget) -> None:
        self.context, self.signatures, self.target = context, signatures, target
        self._written: set[LegacyCall] = set()

    def write_batchers(self, exit_: Exit, dataset: str, lines: Lines, element: Element) -> None:
        """Replace the towers' batchers by `get_next()` on one iterator.

        `lines` leave the batches in `dataset`.
        """
        context, node, towers = self.context, exit_.node, exit_.towers
        assert towers
        assert isinstance(node, ast.Call)
        call, draft, name = context.cluster.calls[node], context.draft(node), self._iterator_name(exit_)
        if call.get("input_length") or call.get("labels"):
            raise Declined(
                node,
                f"several consumers split the batches of {call.name}",
                "Call it once, then run fix again.",
            )
        lines = [*lines, *self._iterator(name, dataset, towers.home)]
        if towers.kind is TowersKind.METHOD:
            lines = [
                f"if {name} is None:  # All callers split the batches of one iterator.",
                *context.nested(lines, node),
            ]
        (draft.after if exit_.follows_statement else draft.before)(towers.home, lines)
        for batcher in (node, *towers.twins):
            self._take(batcher, name, element)

    def _iterator_name(self, exit_: Exit) -> str:
        """Return the iterator's variable. One that has to outlast the call is kept on the object."""
        is_kept = exit_.has_towers(TowersKind.FIRST_TURN) and not tree.loops_around(exit_.node)
        if exit_.has_towers(TowersKind.METHOD) or is_kept:
            return f"{scopes.self_name(exit_.node)}.{self._attribute(exit_)}"
        return self.context.names.fresh(exit_.statement, "iterator", "input_iterator", "tower_iterator")

    def _attribute(self, exit_: Exit) -> str:
        streams = (
            s for s in self.context.cluster.streams if any(exit_ in branch.exits for branch in s.branches)
        )
        store = next(streams).named_entries[0].store
        return self.signatures.attribute(tree.scope_of((store or exit_).statement), *_ITERATOR)

    def resets(self, store: Exit) -> Lines:
        """Return the line that starts an object without an iterator, if one of its methods batches for
        towers.
        """
        users = [
            s for s in self.context.cluster.streams if s.named_entries and s.named_entries[0].store == store
        ]
        if not any(user.branches[0].exits[0].has_towers(TowersKind.METHOD) for user in users):
            return []
        method = tree.scope_of(store.statement)
        return [f"{scopes.self_name(method)}.{self.signatures.attribute(method, *_ITERATOR)} = None"]

    def _iterator(self, name: str, dataset: str, at: ast.stmt) -> Lines:
        lines, iterator = self.target.iterator(dataset, at)
        return lines + self.context.line(f"{name} = {iterator}", at)

    def _take(self, node: ast.Call, iterator: str, element: Element) -> None:
        """Replace a batcher or dequeue by the iterator's next element."""
        lines, code = self.target.deliver_from(node, iterator, element)
        draft, statement, target = self.context.draft(node), tree.statement_of(node), tree.assigned_to(node)
        draft.before(statement, lines)
        if target and node.lineno > statement.lineno and "\n" not in self.context.text(target):
            draft.replace_span(draft.source.end(target), draft.source.end(statement), f" = {code}", statement)
        else:
            draft.replace(node, code)

    def _write_producer(self, call: LegacyCall) -> None:
        """Replace a producer by an iterator over its items."""
        context, statement = self.context, tree.statement_of(call.node)
        lines, iterator = self.shared(call, producers.source(context, call), statement)
        context.draft(statement).before(statement, lines)
        context.draft(statement).replace(call.node, iterator)

    def shared(self, maker: LegacyCall, plan: DatasetPlan, at: ast.stmt) -> tuple[Lines, str]:
        """Return an iterator over what each dequeue takes, after the lines that make it.

        `plan` gives the queue's items.
        """
        context = self.context
        read = next(taker for taker in context.cluster.queue_reads.values() if maker in taker.makers)
        name = context.names.fresh(at, "dataset", "examples")
        lines = printer.assign(context, name, plan.then(*self._taken(read, name).steps), at)
        more, iterator = self.target.iterator(name, at)
        return lines + more, iterator

    def _taken(self, read: QueueRead, dataset: str) -> DatasetPlan:
        """Return the plan for what one dequeue takes from the dataset."""
        count = {"count": read.count} if read.count else {}
        plan = readers.plan_read(self.context, read, Variable(dataset), read.call, count)
        is_filled_ahead = read.makers[0].kind is Kind.QUEUE
        return plan.then(step("prefetch", "1")) if is_filled_ahead else plan

    def write_dequeue(self, read: QueueRead) -> None:
        """Replace one of several dequeues of a queue by `get_next()`."""
        [maker] = read.makers
        if maker.kind is Kind.PRODUCER and maker not in self._written:
            self._written.add(maker)
            self._write_producer(maker)
        self._take(read.call, self.context.operand(read.queue), self._taken(read, "").element)

    def write_chosen(self, read: QueueRead) -> None:
        """Replace a dequeue of `from_list` by a switch among iterators. Only the chosen one advances."""
        context, node, chooser = (
            self.context,
            read.call,
            self.context.cluster.calls[read.chosen_by or read.call],
        )
        draft, statement, tf = context.draft(node), tree.statement_of(node), context.spelling(node).tf
        draft.replace(chooser.node, context.text(chooser.arguments["queues"]))
        name, dataset = (
            context.names.fresh(node, "branches", "sources"),
            context.names.fresh(node, "dataset", "each"),
        )
        plan = self._taken(read, dataset)
        body = printer.assign(context, dataset, plan, node, depth=1)
        more, iterator = self.target.iterator(dataset, node)
        body += [*more, *context.line(f"{name}.append({iterator}.get_next)", node, 1)]
        draft.before(
            statement,
            [f"{name} = []", f"for {dataset} in {context.text(read.queue)}:", *context.nested(body, node)],
        )
        code = f"{tf}.switch_case({tf}.cast({context.text(chooser.first)}, {tf}.int32), {name})"
        is_unpacked = isinstance(tree.assigned_to(node), ast.Tuple | ast.List)
        draft.replace(
            node, context.as_list(code, node) if plan.element.was_list and not is_unpacked else code
        )
