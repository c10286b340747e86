"""What becomes of a stream's dataset at each kind of exit."""

import ast
from dataclasses import dataclass, field, replace
from itertools import dropwhile

from migrate.analysis.tf.value_info.structures import Structure, structures_of
from migrate.editing import comment_sentences
from migrate.editing.draft import Lines
from migrate.model.dataset import (
    Call,
    DatasetPlan,
    Datasets,
    Step,
    Variable,
    step,
)
from migrate.model.declined import Declined
from migrate.model.findings import ChangeKind
from migrate.model.legacy import LegacyCall, Trait
from migrate.model.pipeline import EntryKind, Exit, ExitKind, TowersKind
from migrate.rewrite import chains, printer, suggested_names
from migrate.rewrite.context import needs_statements
from migrate.rewrite.elements import has_sorted_keys, with_sorted_keys
from migrate.rewrite.printer import as_tuple
from migrate.rewrite.stages import batchers, choices, parallel, producers, queues, shuffling
from migrate.rewrite.stages.batchers import MapOutput
from migrate.rewrite.stages.producers import as_int64
from migrate.rewrite.streams.parameters import MapInputs
from migrate.rewrite.targets.graph import GraphTarget
from migrate.rewrite.tidy import comments
from migrate.semantic import scopes, tree
from migrate.semantic.tree import Function, where


@dataclass
class DatasetAtExit:
    """A stream's plan as it reaches one exit."""

    exit: Exit
    # The variable for the dataset, if there is one to go on using.
    name: str
    plan: DatasetPlan
    # Lines that build the per-example code again, after the map.
    rebuild: Lines = field(default_factory=list)
    # The plan's steps come after the batcher's.
    maps_batches: bool = False
    # Further steps that do.
    last: list[Step] = field(default_factory=list)
    # How many maps the batcher's shuffle may precede.
    shuffles_ahead_of: int = 0
    # The statements that went into the map, if nothing but this exit takes the dataset from before it.
    moved: tuple[ast.stmt, ...] | None = None


class Exits:
    """Writes what follows a stream's map at each exit."""

    def __init__(self, inputs: MapInputs, target: GraphTarget) -> None:
        self.inputs, self.context, self.signatures = inputs, inputs.context, inputs.signatures
        self.cluster, self.target = self.context.cluster, target
        self.towers = inputs.entries.towers
        self._parts: dict[ast.AST, list[DatasetAtExit]] = {}

    def _call_of(self, exit_: Exit) -> LegacyCall:
        """Return the legacy call that the exit is, or is an input of."""
        return self.cluster.calls[
            next(
                outer
                for outer in tree.lineage(exit_.node)
                if outer in self.cluster.calls
                and (exit_.kind is not ExitKind.PART or outer is not exit_.node)
            )
        ]

    def result(self, exit_: Exit) -> MapOutput:
        """Return what the map has to give for the exit."""
        context, values = self.context, exit_.values
        if exit_.kind in (ExitKind.BATCH, ExitKind.PART):
            return batchers.result_of(context, self._call_of(exit_), values[0])
        if exit_.kind is ExitKind.PREFETCH:
            return batchers.components(context, values[0])
        if exit_.kind is ExitKind.RUNNER:
            return queues.enqueued(context, self.cluster.runners[exit_.node])
        if exit_.names:
            return MapOutput(self.inputs.fields_of(exit_), self.inputs.of_names(exit_))
        element = self.inputs.entries.of_values(list(values))
        is_spelled = (
            len(values) == 1 and isinstance(values[0], ast.Tuple | ast.List) and (element.size or 0) > 1
        )
        items = values[0].elts if is_spelled and isinstance(values[0], ast.Tuple | ast.List) else values
        return MapOutput(tuple(map(context.text, items)), element)

    def write(self, endings: list[DatasetAtExit]) -> None:
        """Write the exits of one branch. At most one of them is reached in a run."""
        for ending in endings:
            if ending.exit.kind is ExitKind.BATCH:
                ending.plan = self._batched(ending)
        if endings[0].exit.towers:
            for ending in endings:
                ending.moved = (
                    ending.moved
                    if len(endings) == 1 and not ending.exit.has_towers(TowersKind.METHOD)
                    else None
                )
                lines = self._assign(ending)
                self.towers.write_batchers(ending.exit, ending.name, lines, ending.plan.element)
            return
        if len(endings) == 2 and self._write_as_one(*endings):
            return
        if not tree.runs_with_statement(endings[0].exit.node):
            raise needs_statements(endings[0].exit.node)
        writers = {
            ExitKind.BATCH: self._batch,
            ExitKind.PART: self._part,
            ExitKind.RUNNER: self._runner,
            ExitKind.PREFETCH: self._prefetch,
            ExitKind.RETURN: self._return,
            ExitKind.CALL: self._call,
            ExitKind.STORE: self._store,
            ExitKind.MERGE: self._merge,
            ExitKind.CHOICE: self._choice,
        }
        for ending in endings:
            ending.moved = ending.moved if len(endings) == 1 else None
            writers[ending.exit.kind](ending)

    def _feeds_stage(self, node: ast.AST) -> bool:
        """Whether the batcher's batches go into a further stage."""
        return any(
            i.entry.kind is EntryKind.BATCH and i.entry.node is node
            for s in self.cluster.streams
            for i in s.named_entries
        )

    def _batched(self, ending: DatasetAtExit, is_sliced: bool = False) -> DatasetPlan:
        """Return the ending's plan, with the steps of its batcher."""
        call, plan = self._call_of(ending.exit), ending.plan
        own = batchers.steps_of(self.context, call, ending.exit.values[0], plan.element, is_sliced)
        plan = (
            replace(plan, steps=(*own, *plan.steps)) if ending.maps_batches else plan.then(*own, *ending.last)
        )
        if ending.maps_batches or not call.has(Trait.SHUFFLES):
            ending.shuffles_ahead_of = 0
        options = [] if ending.maps_batches else parallel.options(self.context)
        if self._feeds_stage(call.node):
            if ending.exit.towers:
                reason = "several consumers split these batches, and they go into a further stage"
                raise Declined(
                    call.node, reason, "Build both stages once, above the towers, then run fix again."
                )
            return plan.then(*options)
        return plan.then(step("prefetch", "1"), *options)

    def _assign(self, ending: DatasetAtExit, returns: bool = False) -> Lines:
        """Print the ending's whole plan into its variable, which gets a name if it has none."""
        at, context = ending.exit.statement, self.context
        ending.name = ending.name or context.names.fresh(at, *suggested_names.for_dataset([at], context.role))
        plan = self._whole(ending, ending.plan, at)
        return printer.assign(context, ending.name, plan, at, returns=returns) + ending.rebuild

    def _whole(self, ending: DatasetAtExit, plan: DatasetPlan, at: ast.stmt) -> DatasetPlan:
        """Return the plan with those that wait for it. Its shuffle is as early as it can be, or gone."""
        whole = self._joined(ending, plan, at)
        if ending.exit.kind is not ExitKind.BATCH:
            return whole
        lean = shuffling.without_idle_shuffle(self.context, whole, self._call_of(ending.exit))
        return shuffling.earlier(whole, ending.shuffles_ahead_of) if lean is whole else lean

    def _joined(self, ending: DatasetAtExit, plan: DatasetPlan, at: ast.stmt) -> DatasetPlan:
        """Return the plan with those that wait for it, and with each comment at the step that it is about."""
        context, node = self.context, ending.exit.node
        whole = plan if ending.moved is None else chains.joined(context, plan, at, ending.moved)
        if (
            ending.exit.kind is not ExitKind.BATCH
            or tree.is_elif(at)
            or not tree.contains(at, node)
            or hasattr(at, "iter")
        ):
            return whole
        assert isinstance(node, ast.Call)
        own = len([*dropwhile(lambda step: step.method == "map", plan.steps)])
        inner = comments.between_arguments(context, node) if at is ending.exit.statement else []
        has_code = any(
            comment_sentences.is_code(line.text) for line in (*context.draft(at).comments_above(at), *inner)
        )
        is_inside = whole is not plan and not has_code
        return whole.commented(context.draft(at).take_comments(at, inner), own if is_inside else None)

    def _batch(self, ending: DatasetAtExit) -> None:
        """Replace a batcher by its dataset's next batch, or keep the dataset for a further stage."""
        node = self._call_of(ending.exit).node
        draft, lines = self.context.draft(node), self._assign(ending)
        if self._feeds_stage(node):
            self.inputs.batched[node] = DatasetPlan(Variable(ending.name), element=ending.plan.element)
            draft.before(ending.exit.statement, lines)
            return
        more, code = self._fetch(ending, node)
        draft.before(ending.exit.statement, lines + more)
        self._put(node, code)

    def _put(self, node: ast.Call, code: str) -> None:
        """Put the code in the call's place. A backslash that only made room for the old call goes."""
        draft, statement, target = self.context.draft(node), tree.statement_of(node), tree.assigned_to(node)
        line = f"{self.context.text(target) if target else ''} = {code}"
        if (
            target
            and node.lineno > statement.lineno
            and "\n" not in line
            and len(line) <= self.context.room(node)
        ):
            draft.replace_span(draft.source.end(target), draft.source.end(statement), f" = {code}", statement)
        else:
            draft.replace(node, code)

    def _fetch(self, ending: DatasetAtExit, node: ast.Call) -> tuple[Lines, str]:
        """Return the lines and the expression that give the batcher's old results."""
        context, call = self.context, self.cluster.calls[node]
        lines, code = self.target.deliver(node, ending.name, ending.plan.element)
        target = tree.assigned_to(node)
        if call.get("labels") and not (
            isinstance(target, ast.Tuple) and isinstance(target.elts[0], ast.Tuple | ast.List)
        ):
            tensors, labels = (
                context.names.fresh(node, "tensors"),
                context.names.fresh(node, "labels", "classes"),
            )
            return [*lines, f"{tensors}, {labels} = {code}"], f"({context.as_list(tensors, node)}, {labels})"
        is_unpacked = isinstance(target, ast.Tuple | ast.List) and isinstance(
            target.elts[-1], ast.Tuple | ast.List
        )
        if not call.get("input_length") or is_unpacked or has_sorted_keys(context, call.arguments["tensors"]):
            return lines, code
        lengths, tensors = context.names.fresh(node, "lengths"), context.names.fresh(node, "tensors")
        is_dict = Structure.DICT in structures_of(context.origins, call.arguments["tensors"])
        inner = with_sorted_keys(context, tensors, node) if is_dict else context.as_list(tensors, node)
        return [*lines, f"{lengths}, {tensors} = {code}"], f"({lengths}, {inner})"

    def _write_as_one(self, first: DatasetAtExit, second: DatasetAtExit) -> bool:
        """Write two batchers that a condition chooses as one chain. Return False if they differ too much."""
        context, node = self.context, first.exit.node
        choice = choices.between(first.exit, second.exit)
        one, other = first.plan, second.plan
        is_simple = one.source == other.source and not any(step.condition for step in one.steps + other.steps)
        if not choice or not is_simple or first.rebuild or self._feeds_stage(node):
            return False
        assert isinstance(node, ast.Call)
        draft, steps = context.draft(choice), choices.merged(context, choice.test, one.steps, other.steps)
        at = tree.statement_of(choice)
        first.shuffles_ahead_of = first.shuffles_ahead_of or second.shuffles_ahead_of
        if isinstance(choice, ast.If):
            steps = choices.commented(draft, choice, steps)
        first.name = first.name or context.names.fresh(
            choice, *suggested_names.for_dataset([at], context.role)
        )
        lines = printer.assign(context, first.name, self._whole(first, replace(one, steps=steps), at), choice)
        if isinstance(choice, ast.IfExp):
            more, code = self.target.deliver(choice, first.name, one.element)
            draft.before(first.exit.statement, lines + more)
            draft.replace(choice, code)
            return True
        draft.drop(choice)
        more, code = self._fetch(first, node)
        target = tree.assigned_to(node)
        draft.before(
            choice, [*lines, *more, f"{draft.text(target)} = {code}" if target else f"return {code}"]
        )
        return True

    def write_arrays(self, exit_: Exit) -> None:
        """Replace a batcher that is given whole arrays, which it enqueued over and over."""
        context, call, [tensors] = self.context, self._call_of(exit_), exit_.values
        result = self.result(exit_)
        is_sliced = tree.is_constant(call.get("enqueue_many"), True)
        data = result.whole
        if isinstance(tensors, ast.List | ast.Tuple) and not call.get("shapes"):
            columns = [producers.as_tensor(context, column) for column in tensors.elts]
            data = as_tuple(columns) if len(columns) > 1 else columns[0]
        elif result.element.is_unknown:
            raise Declined(
                tensors, "this may be a list or a dictionary", "Spell it out in the call, then run fix again."
            )
        elif result.element.was_list and not isinstance(tensors, ast.List | ast.Tuple):
            data = producers.each_as_tensor(context, tensors, context.text(tensors))
        maker = "from_tensor_slices" if is_sliced else "from_tensors"
        source = Call(f"{context.spelling(tensors).tf}.data.Dataset.{maker}", (data,))
        ending = DatasetAtExit(exit_, "", DatasetPlan(source, (step("repeat"),), result.element))
        ending.plan = self._batched(ending, is_sliced)
        self._batch(ending)

    def _part(self, ending: DatasetAtExit) -> None:
        """Write one listed input of a join, and after the last of them the join."""
        context, call = self.context, self._call_of(ending.exit)
        context.draft(call.node).before(ending.exit.statement, self._assign(ending))
        parts = self._parts.setdefault(call.node, [])
        parts.append(ending)
        if isinstance(call.first, ast.List | ast.Tuple) and len(parts) == len(call.first.elts):
            listed = Datasets(tuple(Variable(part.name) for part in parts), is_list=True)
            joined = batchers.joined(context, listed, call.node)
            whole = DatasetAtExit(ending.exit, "", DatasetPlan(joined, element=ending.plan.element))
            whole.plan = self._batched(whole)
            self._batch(whole)

    def _runner(self, ending: DatasetAtExit) -> None:
        """Replace a queue and its runner. The queue's variable then holds the dataset."""
        context, runner = self.context, self.cluster.runners[ending.exit.node]
        ending.plan = ending.plan.then(*queues.steps_of(context, runner, ending.plan.element))
        free, ending.name = ending.name, context.text(runner.queue)
        if (taker := queues.only_taker(context, runner)) and not ending.rebuild:
            at = ending.exit.statement
            stretch = chains.hold(context, ending.name, self._whole(ending, ending.plan, at), at)
            stretch.until, stretch.free = tree.statement_of(taker), free
            lines: Lines = []
        elif runner.makers[0].node in self.cluster.iterated:
            whole = self._whole(ending, ending.plan, ending.exit.statement)
            lines, iterator = self.towers.shared(runner.makers[0], whole, ending.exit.statement)
            lines += [*context.line(f"{ending.name} = {iterator}", runner.call), *ending.rebuild]
        else:
            lines = self._assign(ending)
        context.draft(runner.call).before(ending.exit.statement, lines)
        queues.remove(context, runner)

    def _prefetch(self, ending: DatasetAtExit) -> None:
        """Replace a prefetch queue. Its variable then holds an iterator."""
        context, call = self.context, self._call_of(ending.exit)
        capacity = call.get("capacity")
        ending.plan = ending.plan.then(step("prefetch", as_int64(context, capacity) if capacity else "8"))
        lines = self._assign(ending)
        more, iterator = self.target.iterator(ending.name, call.node)
        context.draft(call.node).before(ending.exit.statement, lines + more)
        self._put(call.node, iterator)

    def _return(self, ending: DatasetAtExit) -> None:
        """Return the dataset in place of the examples."""
        statement, function = ending.exit.statement, tree.scope_of(ending.exit.statement)
        assert isinstance(statement, ast.Return)
        assert isinstance(function, Function)
        assert statement.value
        value = statement.value
        plain = (
            [self.context.text(value.elts[n]) for n in self.cluster.returns_dataset[function]]
            if isinstance(value, ast.Tuple)
            else []
        )
        draft = self.context.draft(statement)
        if not plain and not ending.rebuild:
            draft.before(statement, self._assign(ending, returns=True))
            draft.drop(statement)
            return
        draft.before(statement, self._assign(ending))
        code = ", ".join([ending.name, *plain])
        draft.replace_span(
            draft.source.start(statement), draft.source.end(statement), f"return {code}", statement
        )

    def _call(self, ending: DatasetAtExit) -> None:
        """Pass the dataset in place of the examples."""
        assert isinstance(ending.exit.node, ast.Call)
        self.context.draft(ending.exit.node).before(ending.exit.statement, self._assign(ending))
        self.signatures.pass_dataset(ending.exit.node, ending.name)

    def _store(self, ending: DatasetAtExit) -> None:
        """Keep the dataset on the object, and give the old attributes an iterator of their own."""
        context, exit_, function = self.context, ending.exit, tree.scope_of(ending.exit.statement)
        assert isinstance(function, Function)
        ending.name = f"{scopes.self_name(function)}.{self.signatures.dataset_attribute(function)}"
        lines, names = self._assign(ending), ", ".join(exit_.names)
        if not ending.rebuild:
            more, code = self.target.next_aside(ending.name, exit_.statement, len(names) + 3)
            code = context.as_list(code, exit_.statement) if ending.plan.element.was_list else code
            lines += [*more, f"{names} = {code}"]
            context.list_change(
                ChangeKind.OWN_ITERATOR,
                exit_.statement,
                f"{names} ({where(exit_.statement)}) now come from an iterator of their own: fetching"
                " them no longer takes examples away from the batches.",
            )
        self._follow(exit_, lines + self.towers.resets(exit_))

    def _merge(self, ending: DatasetAtExit) -> None:
        self._follow(ending.exit, self._assign(ending))

    def _choice(self, ending: DatasetAtExit) -> None:
        self.context.draft(ending.exit.statement).before(ending.exit.statement, self._assign(ending))

    def _follow(self, exit_: Exit, lines: Lines) -> None:
        self.context.draft(exit_.statement).after(exit_.statement, lines)
