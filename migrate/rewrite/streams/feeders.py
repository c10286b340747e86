"""A queue that Python fills becomes `from_generator`, over the code that filled it."""

import ast
import re

from migrate.analysis.messages.changes import gauge_lost, new_signature, no_longer_set
from migrate.analysis.tf.value_info.structures import SEQUENCES, structures_of
from migrate.editing.draft import Lines
from migrate.model.dataset import Call, DatasetPlan, Element, FunctionRef, Lambda, Step, step
from migrate.model.declined import Declined
from migrate.model.findings import ChangeKind
from migrate.model.legacy import Trait
from migrate.model.pipeline import Feed, Feeder
from migrate.rewrite import printer
from migrate.rewrite.printer import as_tuple
from migrate.rewrite.stages import batchers, producers
from migrate.rewrite.streams.shared_iterator import TowerWriter
from migrate.rewrite.tidy import comments
from migrate.semantic import scopes, tree
from migrate.semantic.tree import Function, where


class FeederWriter:
    """Rewrites one queue that Python fills."""

    def __init__(self, towers: TowerWriter, feeder: Feeder) -> None:
        self.towers, self.context, self.feeder, self.maker = towers, towers.context, feeder, feeder.maker

    def write(self) -> None:
        """Turn the feeds into `yield`, replace the queue by a dataset, and remove the thread."""
        context, feeder = self.context, self.feeder
        context.begin(self.maker)
        for feed in feeder.feeds:
            self._replace(feed.statement, f"yield {self._yielded(feed)}")
        self.write_delegations()
        self.write_dataset(self._from_generator(self._generator()))
        self.remove()

    def write_delegations(self) -> None:
        """Have each call of a helper that feeds yield what that helper yields."""
        context = self.context
        for delegation in self.feeder.delegations:
            item = context.names.fresh(delegation, "example", "item")
            context.draft(delegation).before(
                delegation,
                [
                    f"for {item} in {context.text(delegation.value)}:",
                    *context.nested([f"yield {item}"], delegation),
                ],
            )
            context.draft(delegation).drop(delegation)

    def _replace(self, statement: ast.stmt, code: str) -> None:
        draft = self.context.draft(statement)
        lines = "\n".join(self.context.line(code, statement))
        draft.replace_span(draft.source.start(statement), draft.source.end(statement), lines, statement)

    def _yielded(self, feed: Feed) -> str:
        """Return code for the values that a feed put in."""
        context, [first, *_] = self.context, feed.values
        if not feed.is_row or isinstance(first, ast.Tuple | ast.List):
            return ", ".join(map(context.text, getattr(first, "elts", ()) if feed.is_row else feed.values))
        row = f"{context.builtin('tuple', first)}({context.text(first)})"
        return row if self.feeder.size > 1 else f"{row}[0]"

    def _generator(self) -> FunctionRef | Lambda:
        """Return the callable for `from_generator`.

        A lambda looks its names up late, so they may be assigned later.
        """
        context, feeder, body = self.context, self.feeder, self.feeder.body
        if not isinstance(body, Function):
            name, draft = context.names.fresh(body, "examples", "fed_examples"), context.draft(body)
            draft.before(
                body, [f"def {name}():", *context.nested(_without_leading_blanks(draft.take(body)), body), ""]
            )
            context.list_change(
                ChangeKind.START_UP,
                body,
                f"{where(body)} is now a generator, and runs when its examples are needed.",
            )
            return Lambda((), f"{name}()")
        text = (
            "is now a generator, and runs when examples are needed. No thread runs it, and nothing closes it."
        )
        context.changes.append(new_signature(body, text))
        if not feeder.target:
            return FunctionRef(f"{scopes.self_name(self.maker.node)}.{self._rename_run(body)}")
        if feeder.dropped_parameters:
            self.towers.signatures.change(
                body, {parameter.arg: () for parameter in feeder.dropped_parameters}
            )
        is_defined = isinstance(feeder.target, ast.Attribute) or tree.end(body) < tree.start(self.maker.node)
        if is_defined and not feeder.arguments:
            return FunctionRef(context.text(feeder.target))
        return Lambda((), f"{context.text(feeder.target)}({', '.join(map(context.text, feeder.arguments))})")

    def _rename_run(self, method: Function) -> str:
        """Rename the `run` method of a thread's class, and return the new name."""
        draft, name = (
            self.context.draft(method),
            self.towers.signatures.attribute(method, "examples", "generate"),
        )
        header = re.compile(r"\bdef\s+(run)\b").search(draft.source.skeleton, draft.source.start(method))
        assert header
        draft.replace_span(*header.span(1), name, method)
        return name

    def write_dataset(self, source: DatasetPlan) -> None:
        """Put the source, with the queue's own steps, in the place of the queue."""
        context, maker, statement = self.context, self.maker, tree.statement_of(self.maker.node)
        plan, draft, target = (
            source.then(*self._queue_steps()),
            context.draft(statement),
            tree.assigned_to(maker.node),
        )
        if maker.node in context.cluster.iterated:
            lines, code = self.towers.shared(maker, plan, statement)
        elif target and scopes.name_of(target):
            lines, code = printer.assign(context, context.text(target), plan, statement), ""
            draft.drop(statement)
        else:
            code = context.names.fresh(statement, "dataset", "examples")
            lines = printer.assign(context, code, plan, statement)
        draft.before(statement, lines)
        if code:
            draft.replace(maker.node, code)

    def types_and_shapes(self) -> list[str]:
        """Return the arguments of `from_generator` that follow the generator."""
        shapes = None if self.feeder.many else self.maker.get("shapes")
        types = self._for_each_component(self.maker.arguments["dtypes"], is_shapes=False)
        return [types, self._for_each_component(shapes, is_shapes=True)] if shapes else [types]

    def _queue_steps(self) -> list[Step]:
        """Return the steps for what the queue did itself: take blocks apart, give shapes and shuffle."""
        context, maker, size, shapes = self.context, self.maker, self.feeder.size, self.maker.get("shapes")
        steps = [step("unbatch")] if self.feeder.many else []
        if shapes and self.feeder.many:
            steps.append(batchers.shape_step(context, shapes, Element(size != 1, size or None)))
        if maker.has(Trait.SHUFFLES):
            steps.append(
                step("shuffle", producers.buffer_size(context, maker), seed=producers.seed_of(context, maker))
            )
        return steps

    def _from_generator(self, generator: FunctionRef | Lambda) -> DatasetPlan:
        """Plan `from_generator`, once for each thread."""
        context = self.context
        datasets = f"{context.spelling(self.maker.node).tf}.data.Dataset"
        source = Call(f"{datasets}.from_generator", (generator, *self.types_and_shapes()))
        if not (threads := self.feeder.threads):
            return DatasetPlan(source)
        count = str(threads) if isinstance(threads, int) else context.text(threads)
        one_thread = Lambda(("_",), DatasetPlan(source), ("thread_examples", "one_feeder"))
        feeding = step("interleave", one_thread, cycle_length=count, num_parallel_calls=count)
        return DatasetPlan(Call(f"{datasets}.range", (count,)), (feeding,))

    def _for_each_component(self, node: ast.expr, is_shapes: bool) -> str:
        """Return code for the queue's types or shapes: a tuple, or the only one by itself."""
        context, size = self.context, self.feeder.size
        [spelled, *others] = context.origins.with_mutations(node)
        if size != 1 and spelled is not node and structures_of(context.origins, node) <= SEQUENCES:
            return f"{context.builtin('tuple', node)}({context.text(node)})"
        if size != 1 and isinstance(node, ast.BinOp | ast.ListComp):
            return f"{context.builtin('tuple', node)}({context.text(node)})"
        if others or not isinstance(spelled, ast.List | ast.Tuple):
            if is_shapes or size != 1 or not context.origins.external(node).startswith("tf."):
                reason = f"{tree.brief(node)} cannot be matched to the components of the queue"
                raise Declined(node, reason, "Spell the list out in the call, then run fix again.")
            return context.text(node)
        if is_shapes and size == 1 and batchers.is_one_shape(context, node):
            return context.text(node)
        if spelled is not node:
            return (
                f"{context.operand(node)}[0]"
                if size == 1
                else f"{context.builtin('tuple', node)}({context.text(node)})"
            )
        return context.text(spelled.elts[0]) if size == 1 else as_tuple([*map(context.text, spelled.elts)])

    def remove(self) -> None:
        """Drop what only served the thread or the queue."""
        context, feeder = self.context, self.feeder
        for threads in feeder.emptied:
            context.draft(threads).replace(threads, "[]")
        for thread in feeder.nulled:
            context.draft(thread).replace(thread, "None")
        for statement in (*feeder.gone, *feeder.gauges):
            comments.revise(context.draft(statement), statement, is_gone=True)
            context.draft(statement).drop(statement)
            targets = statement.targets if isinstance(statement, ast.Assign) else []
            context.changes += [
                no_longer_set(target) for target in targets if "." in (scopes.name_of(target) or "")
            ]
        context.changes += map(gauge_lost, feeder.gauges)


def _without_leading_blanks(lines: Lines) -> Lines:
    return lines[next(n for n, line in enumerate(lines) if line) :]
