"""Writes a feeder whose generators are handed to the dataset where their threads were started.

The variable that held the enqueue op holds its tensors and the list of generators, and goes the op's way.
"""

import ast

from migrate.analysis.messages.changes import new_signature
from migrate.analysis.tf.captures import captures, unseen_makers
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tf.value_info.structures import SEQUENCES, structures_of
from migrate.editing.draft import Lines
from migrate.model.dataset import (
    Call,
    DatasetPlan,
    Definition,
    FunctionRef,
    Option,
    step,
)
from migrate.model.findings import ChangeKind
from migrate.model.pipeline import Feeder
from migrate.rewrite import printer
from migrate.rewrite.printer import as_tuple
from migrate.rewrite.streams.feeders import FeederWriter
from migrate.rewrite.streams.shared_iterator import TowerWriter
from migrate.semantic import arguments, tree
from migrate.semantic.tree import where

_IN_ANY_SESSION = {Effect.PLACEHOLDER, Effect.RANDOM, Effect.PY_FUNC, Effect.ASSERT, Effect.CONTROL_FLOW}


class LateBoundWriter(FeederWriter):
    """Rewrites one queue that threads fill."""

    def __init__(self, towers: TowerWriter, feeder: Feeder) -> None:
        super().__init__(towers, feeder)
        assert feeder.late and isinstance(feeder.body, tree.Function)
        self.late, self.function = feeder.late, feeder.body
        self._generators = self.context.names.fresh(self.maker.node, "generators", "feeders")
        origins, values = self.context.origins, self.late.values
        # Closing a session waits for its generators, and so hangs if one of them is about to run it.
        needs = {capture.effect for capture in captures(origins, values)}
        self._has_own_session = needs <= _IN_ANY_SESSION and not unseen_makers(origins, values)

    def write(self) -> None:
        """Turn the feeds into `yield`, replace the queue by a dataset, and hand over the generators."""
        context = self.context
        context.begin(self.maker)
        self.write_dataset(self._source())
        self._write_holder()
        # The queues that branches choose between have one feeder.
        if self.feeder is next(other for other in context.cluster.feeders if other.body is self.function):
            for feed, fetch in zip(self.feeder.feeds, self.late.fetches, strict=True):
                self._write_yield(feed.statement, fetch)
            self.write_delegations()
            self._write_start()
        self.remove()
        text = (
            "is now a generator, and runs when examples are needed. No thread runs it, and nothing closes it."
        )
        context.changes.append(new_signature(self.function, text))
        text = (
            f"What held the enqueue op ({where(self.late.enqueue)}) now holds its tensors and the generators."
            f" A batch that is fetched before {where(self.late.thread)} has run now fails, and does not wait."
        )
        context.list_change(ChangeKind.START_UP, self.late.enqueue, text)
        if not self._has_own_session:
            text = (
                f"{self.function.name}() needs the program's session, which may hang if it closes in a feed."
            )
            context.list_change(ChangeKind.ERRORS, self.late.enqueue, text)

    def _key(self, name: str, near: ast.AST) -> str:
        return self.context.string(name, near)

    def _write_yield(self, statement: ast.stmt, fetch: ast.expr) -> None:
        """Have the `run` of the op fetch the op's tensors, and yield them."""
        context, draft = self.context, self.context.draft(statement)
        assert isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
        fetches = arguments.argument(statement.value, 0, "fetches")
        assert fetches
        holder, run = context.text(fetch), statement.value.func
        draft.replace(fetches, f"{holder}[{self._key('tensors', fetch)}]")
        own = f"{holder}[{self._key('session', fetch)}].run"
        draft.replace(run, f"yield {own if self._has_own_session else context.text(run)}")

    def _source(self) -> DatasetPlan:
        """Plan the dataset of the one generator, or one that takes from all as they are ready."""
        context, node, generators = self.context, self.maker.node, self._generators
        tf = context.spelling(node).tf
        from_generator = f"{tf}.data.Dataset.from_generator"
        one = Call(from_generator, (FunctionRef(f"{generators}.pop"), *self.types_and_shapes()))
        steps = (
            [step("with_options", Option.OWN_THREADS)] if self.late.runs_ops or self.late.is_several else []
        )
        if not self.late.is_several:
            return DatasetPlan(one, tuple(steps))
        name = context.names.fresh(node, "side_by_side", "all_feeders")
        settings = "cycle_length=count, sloppy=True, prefetch_input_elements=0"
        interleave = f"{tf}.data.experimental.parallel_interleave(lambda _: examples, {settings})"
        body: Lines = [
            *context.line(f"examples = {printer.code(one)}", node, depth=1),
            *context.line(f"interleave = {interleave}", node, depth=1),
            f"return {tf}.data.Dataset.range(count).apply(interleave)",
        ]
        # In a loop, the lambda would see the list of the last turn.
        bound = f" {generators}={generators}" if tree.loops_around(node) else ""
        count = f"lambda{bound}: [{context.builtin('len', node)}({generators})]"
        counted = Call(from_generator, (count, f"{tf}.int64", "[]"))
        side_by_side = Definition(name, ("count",), tuple(body), unconverted="It builds a dataset.")
        return DatasetPlan(counted, (step("flat_map", FunctionRef(name)), *steps), setup=(side_by_side,))

    def write_dataset(self, source: DatasetPlan) -> None:
        """Write the list of generators, and the dataset that takes from it."""
        statement = tree.statement_of(self.maker.node)
        why = f"# {self.function.name}() is added here once there is a session to run it in."
        self.context.draft(statement).before(statement, [why, f"{self._generators} = []"])
        super().write_dataset(source)

    def _write_holder(self) -> None:
        """Put the tensors and the generators in the place of the enqueue op."""
        context, enqueue, generators = self.context, self.late.enqueue, self._generators
        if not self._is_beside_queue():
            statement, target = tree.statement_of(self.maker.node), tree.assigned_to(self.maker.node)
            assert target
            context.draft(statement).after(statement, [f"{context.text(target)}.generators = {generators}"])
            generators = f"{context.operand(tree.receiver(enqueue))}.generators"
        items = [
            f"{self._key('tensors', enqueue)}: {self._tensors()}",
            f"{self._key('generators', enqueue)}: {generators}",
        ]
        if self._has_own_session:
            items.append(f"{self._key('graph', enqueue)}: {context.spelling(enqueue).v1}.get_default_graph()")
        code = f"{{{', '.join(items)}}}"
        if enqueue.col_offset + len(code) > context.draft(enqueue).width:
            code = "\n".join(["{", *(f"{context.draft(enqueue).hang}{item}," for item in items), "}"])
        context.draft(enqueue).replace(enqueue, code)

    def _is_beside_queue(self) -> bool:
        """Whether the op is made in the queue's own block, where the list of generators is at hand."""
        return tree.within(self.late.enqueue, tree.block_of(tree.statement_of(self.maker.node))) and (
            tree.scope_of(self.late.enqueue) is tree.scope_of(self.maker.node)
        )

    def _tensors(self) -> str:
        """Return code for the enqueued tensors, in the structure of the dataset's elements."""
        context, values = self.context, self.late.values
        is_single = self.feeder.size == 1
        if isinstance(values, ast.List | ast.Tuple) and self.feeder.size == len(values.elts):
            items = [context.text(item) for item in values.elts]
            return items[0] if is_single else as_tuple(items)
        if not is_single:
            return f"{context.builtin('tuple', values)}({context.text(values)})"
        is_list = structures_of(context.origins, values) <= SEQUENCES
        return f"{context.operand(values)}[0]" if is_list else context.text(values)

    def _own_session(self) -> Lines:
        """Return the lines that open the generators' session. It takes no GPU from the program's."""
        context, at, holder = self.context, self.late.thread, self.late.holder
        v1, config = context.spelling(at).v1, context.names.fresh(at, "on_cpu", "cpu_config")
        session, graph = (f"{holder}[{self._key(name, at)}]" for name in ("session", "graph"))
        settings = f"device_count={{{self._key('GPU', at)}: 0}}, allow_soft_placement=True"
        return [
            "# A session may hang as it closes if its own generator runs it, so they get another.",
            *context.line(f"{config} = {v1}.ConfigProto({settings})", at),
            *context.line(f"{session} = {v1}.Session(graph={graph}, config={config})", at),
        ]

    def _write_start(self) -> None:
        """Add a generator to the list for each thread that was started."""
        context, thread = self.context, self.late.thread
        target, outer = arguments.argument(thread, 1, "target"), tree.parent(thread)
        assert target
        given = ", ".join(map(context.text, getattr(arguments.argument(thread, 3, "args"), "elts", ())))
        call = (
            context.text(target.body)
            if isinstance(target, ast.Lambda)
            else f"{context.operand(target)}({given})"
        )
        if self._has_own_session:
            context.draft(thread).before(tree.statement_of(thread), self._own_session())
        generators = f"{self.late.holder}[{self._key('generators', thread)}]"
        code = f"{generators}.append({call})"
        if isinstance(outer, ast.ListComp):
            source, statement = tree.source_of(outer), tree.statement_of(outer)
            clauses = context.draft(outer).span(source.end(thread), source.end(outer) - 1, statement)
            code = f"{generators}.extend([{call} {clauses.strip()}])"
        context.draft(thread).before(tree.statement_of(thread), context.line(code, thread))
