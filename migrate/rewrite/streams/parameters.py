"""The start of a stream: its dataset, and the parameters through which a map gets the examples."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field

from migrate.analysis.tf.reads import bindings_at
from migrate.analysis.tf.value_info.structures import SEQUENCES, Structure, structures_among
from migrate.editing.draft import Lines
from migrate.editing.fresh_names import claim
from migrate.model.dataset import (
    SINGLE,
    Call,
    DatasetPlan,
    Datasets,
    Element,
    Source,
    Step,
    Variable,
    quoted,
)
from migrate.model.declined import Declined
from migrate.model.legacy import Trait
from migrate.model.pipeline import EntryKind, Exit, ExitKind, NamedEntry, Stream
from migrate.rewrite import chains, elements, printer, suggested_names
from migrate.rewrite.context import Context
from migrate.rewrite.streams.entries import Entries
from migrate.semantic import scopes, tree
from migrate.semantic.scopes import BindingKind
from migrate.semantic.tree import Function
from migrate.semantic.values import Value

_VAGUE = ("key", "value", "record", "line", "contents", "serialized_example")


@dataclass
class MapInput:
    """The dataset that a map is applied to, and how the function gets at its examples."""

    dataset: Source
    parameters: list[str] = field(default_factory=list)
    # What the function does first, to give the examples their old names and structure.
    prologue: Lines = field(default_factory=list)
    is_tuple: bool = False
    # If `dataset` names a list of datasets, this is the plan of each.
    per_source: DatasetPlan | None = None
    # The variable may be assigned the later stages.
    is_ours: bool = True
    renamed: dict[str, str] = field(default_factory=dict)
    # Statements that only gave a name to what is now a parameter.
    absorbed: set[ast.stmt] = field(default_factory=set)

    @property
    def star(self) -> str:
        """What spreads an element over the function's parameters in a call."""
        return "*" if self.is_tuple else ""

    @property
    def variable(self) -> str:
        """The name of the dataset."""
        assert isinstance(self.dataset, Variable)
        return self.dataset.name


class MapInputs:
    """Works out, for each stream, the dataset that its map takes and the function's parameters."""

    def __init__(self, entries: Entries) -> None:
        self.entries, self.context, self.signatures = entries, entries.context, entries.signatures
        # The datasets of batchers that feed further stages, and the variable that each `if` leaves one in.
        self.batched: dict[ast.AST, DatasetPlan] = {}
        choices = [
            i.entry.node
            for s in self.context.cluster.streams
            for i in s.named_entries
            if i.entry.kind is EntryKind.MERGE
        ]
        self.merged: dict[ast.AST, str] = {
            choice: self.context.names.fresh(choice, "dataset", "examples") for choice in choices
        }

    def start(self, stream: Stream, name: str) -> MapInput:
        """Return the input of the stream's map, zipping several entries.

        `name` is for the dataset, or "" for any.
        """
        context, at = self.context, stream.branches[0].exits[0].statement
        taken = set(context.names.in_use(tree.scope_of(at)))
        if len(stream.named_entries) == 1:
            return self._start(stream.named_entries[0], name, taken, alone=True)
        parts: list[MapInput] = []
        for named_entry in stream.named_entries:
            parts.append(self._start(named_entry, "", taken, alone=False))
            if any(part.parameters == parts[-1].parameters for part in parts[:-1]):
                self._rename(stream, named_entry, parts[-1], taken)
        datasets = Datasets(tuple(part.dataset for part in parts))
        zipped = Call(f"{context.spelling(at).tf}.data.Dataset.zip", (datasets,))
        parameters = [part.parameters[0] for part in parts]
        renamed = {old: new for part in parts for old, new in part.renamed.items()}
        prologue = [line for part in parts for line in part.prologue]
        return MapInput(zipped, parameters, prologue, is_tuple=True, is_ours=False, renamed=renamed)

    def _rename(self, stream: Stream, named_entry: NamedEntry, start: MapInput, taken: set[str]) -> None:
        """Give a source's examples another name, since an earlier source of the zip has taken theirs."""
        uses = (
            scopes.uses_of(scopes.binding_at(named_entry.target))
            if isinstance(named_entry.target, ast.Name)
            else []
        )
        is_clear = all(isinstance(use.ctx, ast.Load) and len(scopes.bindings_of(use)) == 1 for use in uses)
        if (
            not uses
            or not is_clear
            or start.prologue
            or (stream.shared_body and start.parameters[0] in stream.shared_body.outputs)
        ):
            reason = "two sources of this pipeline give their examples the same name"
            raise Declined(named_entry.entry.node, reason, "Rename one of them, then run fix again.")
        name = start.parameters[0]
        start.parameters = [claim(taken, f"{suggested_names.prefix(named_entry.statement)}{name}", name)]
        for use in uses:
            self.context.draft(use).replace(use, start.parameters[0])

    def _start(self, named: NamedEntry, name: str, taken: set[str], alone: bool) -> MapInput:
        """Return the map's input for one entry, and remove the entry from the code."""
        entry = named.entry
        if entry.kind in (EntryKind.PARAMETER, EntryKind.ATTRIBUTE, EntryKind.MERGE, EntryKind.BRANCH):
            return self._given(named, taken, alone)
        assert isinstance(entry.node, ast.Call)
        assert named.statement
        if entry.kind is EntryKind.BATCH:
            plan = self.batched[entry.node]
        else:
            plan = self.entries.plan(
                entry, named.replicas if named.shared_queue else None, named.shared_queue
            )
        examples, plain = (
            self.entries.plain_targets(entry.node) if entry.kind is EntryKind.DATASET_CALL else ([], [])
        )
        start = self._held(named, plan, name, plain, alone)
        start.is_tuple = plan.element.is_tuple
        if named.target:
            self.context.draft(entry.node).drop(named.statement)
            self._name(start, named, examples if plain else _leaves(named.target), plan.element, taken, alone)
        else:
            self._substitute(start, named, plan.element, taken, alone)
        return start

    def _held(
        self, named: NamedEntry, plan: DatasetPlan, name: str, plain: list[ast.expr], alone: bool
    ) -> MapInput:
        """Give the dataset a variable, unless it has one. `plain` are assigned along with it."""
        context, node, replicas = self.context, named.entry.node, named.replicas
        if replicas and not named.shared_queue:
            return MapInput(
                Variable(context.names.fresh(node, "datasets", "sources")), per_source=plan, is_ours=False
            )
        is_batched = named.entry.kind is EntryKind.BATCH
        if is_batched or (not plan.steps and not name and _lasts(context, plan.source, named)):
            return MapInput(plan.source, is_ours=is_batched)
        name = (
            name or chains.free_name(context, plan) or context.names.fresh(node, *self._wishes(named, alone))
        )
        place = replicas.loop if replicas and isinstance(replicas.loop, ast.For) else named.statement
        place = named.hoisted_above or place
        assert place
        targets = ", ".join([name, *map(context.text, plain)])
        if plain or place not in (named.statement, named.hoisted_above):
            context.draft(node).before(place, printer.assign(context, targets, plan, place))
        else:
            chains.hold(context, name, plan, place, joins=True)
        return MapInput(Variable(name))

    def _wishes(self, named: NamedEntry, alone: bool) -> list[str]:
        assert named.statement
        if alone:
            return suggested_names.for_dataset([named.statement], self.context.role)
        given = [tree.last_name(part) for part in ast.walk(named.entry.node)]
        queues = [
            suggested_names.in_place_of_queue(word) for word in given if suggested_names.says_queue(word)
        ]
        stored = [word for word in suggested_names.stored_in(named.statement) if word not in _VAGUE]
        own = [
            suggested_names.in_place_of_queue(word) if suggested_names.says_queue(word) else f"{word}_dataset"
            for word in stored
        ]
        roles = [f"{word}_dataset" for word in suggested_names.telling(given)]
        return [*own[:1], *roles[:1], *queues, *suggested_names.for_dataset([]), "other_dataset"]

    def write_list(self, start: MapInput, named: NamedEntry, mapping: Sequence[Step]) -> None:
        """Make a loop that built one source in each turn collect datasets."""
        context, draft, plan = self.context, self.context.draft(named.entry.node), start.per_source
        assert named.statement
        assert named.replicas
        assert plan
        loop, name = named.replicas.loop, start.variable
        if isinstance(loop, ast.ListComp):
            plan = printer.without_long_lambdas(context, plan, loop, name)
            code, clause = printer.expression(context, plan.then(*mapping), loop), named.replicas.clause
            turns = f"for {draft.text(clause.target)} in {context.condition(clause.iter)}"
            fits = len(f"{name} = [{code} {turns}]") <= context.room(loop)
            gap = " " if fits else "\n" + " " * len(f"{name} = [")
            setup = printer.setup(context, plan, named.statement)
            draft.before(named.statement, [*setup, f"{name} = [{code}{gap}{turns}]"])
            return
        one = context.names.fresh(named.entry.node, "source", "one_source")
        first, last = named.replicas.collecting[:2]
        draft.before(first, [f"{name} = []"])
        draft.before(named.statement, printer.assign(context, one, plan, named.statement))
        mapped = printer.expression(context, DatasetPlan(Variable(one)).then(*mapping), last)
        draft.before(last, [f"{name}.append({mapped})"])

    def _given(self, named_entry: NamedEntry, taken: set[str], alone: bool) -> MapInput:
        """Return the map's input where the dataset is already there: in a parameter, on an object, or after
        an `if`.
        """
        context, node, names = self.context, named_entry.entry.node, list(named_entry.names)
        unpacked = len(names) > 1
        if named_entry.entry.kind in (EntryKind.MERGE, EntryKind.BRANCH):
            return self._at_choice(named_entry, taken, alone)
        if named_entry.store:
            function = tree.scope_of(named_entry.store.statement)
            assert isinstance(function, Function)
            owner = context.text(named_entry.reads[0].value)
            start = MapInput(quoted(f"{owner}.{self.signatures.dataset_attribute(function)}"), is_ours=False)
            element = self.of_names(named_entry.store)
            local = {
                name: claim(taken, name) for _, _, name in (attribute.partition(".") for attribute in names)
            }
            names = list(local.values())
            for read in named_entry.reads:
                context.draft(read).replace(read, local[read.attr])
        else:
            assert isinstance(node, Function)
            start = MapInput(Variable(self.signatures.dataset_parameter(node)))
            calls = [call for call, _ in context.origins.calls.callers(node)]
            exits = [
                e
                for s in context.cluster.streams
                for b in s.branches
                for e in b.exits
                if e.kind is ExitKind.CALL
            ]
            element = elements.common(
                (self.entries.of_values([*e.values]) for e in exits if e.node in calls), node
            )
            if named_entry.target:
                names = [context.text(leaf) for leaf in _leaves(named_entry.target)]
                unpacked = not isinstance(named_entry.target, ast.Name)
        start.is_tuple = element.is_tuple
        self._bind(start, names, element, node, taken, alone, unpacked)
        return start

    def _at_choice(self, named: NamedEntry, taken: set[str], alone: bool) -> MapInput:
        """Return the map's input at an `if`: for a branch what the `if` was given, and after it what the
        branches left.
        """
        node, given = named.entry.node, named.store if named.entry.kind is EntryKind.BRANCH else None
        given = given or Exit(ExitKind.MERGE, node, tree.statement_of(node), names=named.names)
        start, element = MapInput(Variable(self.merged[given.statement])), self.of_names(given)
        start.is_tuple = element.is_tuple
        self._bind(start, [*named.names], element, node, taken, alone, unpacked=len(named.names) > 1)
        lists = [variable for variable in self._lists(given) if not self._is_only_indexed(given, variable)]
        start.prologue += [f"{variable} = {self.context.as_list(variable, node)}" for variable in lists]
        return start

    def _values(self, exit_: Exit, name: str) -> list[Value]:
        bound = [binding for binding in bindings_at(exit_, name) if binding.kind is not BindingKind.OUTSIDE]
        return [value for binding in bound for value in self.context.origins.bound(binding)]

    def _lists(self, exit_: Exit) -> list[str]:
        """Return those of the exit's several variables that hold the list which a slice producer or a queue
        gave.
        """
        origins, cluster = self.context.origins, self.context.cluster
        found = {name: self._values(exit_, name) for name in exit_.names if exit_.kind is not ExitKind.STORE}
        return [
            name
            for name, values in found.items()
            if len(found) > 1
            and structures_among(origins, values) == {Structure.LIST}
            and all(value in cluster.calls or value in cluster.queue_reads for value in values)
        ]

    def _is_only_indexed(self, exit_: Exit, name: str) -> bool:
        return all(
            self._only_indexed(use) for binding in bindings_at(exit_, name) for use in scopes.uses_of(binding)
        )

    def fields_of(self, exit_: Exit) -> tuple[str, ...]:
        """Return code for each variable of the exit.

        An empty tuple stands in for one that is not assigned.
        """
        lists, node = self._lists(exit_), exit_.node
        return tuple(
            "()"
            if variable in exit_.absent
            else f"{self.context.builtin('tuple', node)}({variable})"
            if variable in lists
            else variable
            for variable in exit_.names
        )

    def of_names(self, exit_: Exit) -> Element:
        """Return the element that carries the exit's variables."""
        names, lists = exit_.names, self._lists(exit_)
        found = [
            structures_among(self.context.origins, self._values(exit_, variable))
            for variable in names
            if variable not in lists
        ]
        if len(names) == 1 and found[0] <= SEQUENCES:
            return Element(True, was_list=Structure.LIST in found[0])
        for kinds in found:
            is_spread = len(names) == 1 and Structure.TUPLE in kinds
            elements.check_field(
                kinds - {Structure.TUPLE} | ({Structure.LIST} if is_spread else set()), exit_.statement
            )
        return Element(True, len(names)) if len(names) > 1 else SINGLE

    def _name(
        self,
        start: MapInput,
        named_entry: NamedEntry,
        leaves: list[ast.expr],
        element: Element,
        taken: set[str],
        alone: bool,
    ) -> None:
        """Make parameters of the names that the entry's statement assigned."""
        context, node = self.context, named_entry.entry.node
        assert isinstance(node, ast.Call)
        for read in named_entry.reads:
            if context.text(read) not in start.renamed:
                start.renamed[context.text(read)] = claim(taken, read.attr, f"{read.attr}_value")
        names = [start.renamed.get(context.text(leaf), context.text(leaf)) for leaf in leaves]
        for read in named_entry.reads:
            context.draft(read).replace(read, start.renamed[tree.text_of(read)])
        call = context.cluster.calls.get(node)
        if call and call.has(Trait.PROVIDES):
            start.renamed[names[0]] = self.entries.decode_in_place_of_get(node, claim(taken, "record"))
            names = [start.renamed[names[0]]]
        unpacked = len(leaves) > 1 or (
            leaves[0] is not named_entry.target and not self._has_plain_results(named_entry)
        )
        uses = [u for leaf in leaves if scopes.name_of(leaf) for u in scopes.uses_of(scopes.binding_at(leaf))]
        if (
            not unpacked
            and element.was_list
            and not element.unwraps
            and all(self._only_indexed(u) for u in uses)
        ):
            element = Element(True, element.size)
        self._bind(start, names, element, node, taken, alone, unpacked)

    def _has_plain_results(self, named_entry: NamedEntry) -> bool:
        """Whether the entry is a call that returns Python values beside its dataset."""
        node = named_entry.entry.node
        return (
            named_entry.entry.kind is EntryKind.DATASET_CALL
            and isinstance(node, ast.Call)
            and bool(self.entries.plain_targets(node)[1])
        )

    def _bind(
        self,
        start: MapInput,
        names: list[str],
        element: Element,
        node: ast.expr | ast.stmt,
        taken: set[str],
        alone: bool,
        unpacked: bool,
    ) -> None:
        """Make the names parameters where they can be, and assign them in the prologue where not."""
        are_plain = all(variable.isidentifier() for variable in names) and len(set(names)) == len(names)
        if alone and are_plain and unpacked and element.is_tuple:
            start.parameters = names
            return
        is_direct = are_plain and not unpacked
        wish = "_and_".join(names) if are_plain and len(names) == 2 and "_" not in names else "fields"
        name = names[0] if is_direct else claim(taken, wish if unpacked else "example")
        taken.add(name)
        start.parameters = [f"*{name}" if alone and element.is_tuple else name]
        value = name if unpacked else self._restored(name, element, node)
        if value != names[0] or unpacked:
            start.prologue.append(
                f"{', '.join(names)}{',' if unpacked and len(names) == 1 else ''} = {value}"
            )

    def _restored(self, name: str, element: Element, node: ast.expr | ast.stmt) -> str:
        """Return code that gives a parameter the structure that the old code had."""
        if element.is_unknown:
            reason = "these batches go into a further stage, and may be a list or a dictionary"
            raise Declined(node, reason, "Spell the list out in the call, then run fix again.")
        if element.sorts_keys:
            return elements.with_sorted_keys(self.context, name, node)
        if _may_be_bare(element):
            return self.context.as_list_or_only(name, node, element.was_list)
        return self.context.as_list(name, node) if element.was_list else name

    def _only_indexed(self, use: ast.expr, depth: int = 0) -> bool:
        """Whether a tuple does as well as a list at this use."""
        outer, origins = tree.parent(use), self.context.origins
        call = tree.parent(outer) if isinstance(outer, ast.keyword) else outer
        if isinstance(outer, ast.Subscript):
            return isinstance(outer.ctx, ast.Load) and not isinstance(outer.slice, ast.Slice)
        if isinstance(call, ast.Call) and call not in self.context.cluster.calls:
            parameters = [callee.parameter(call, use) for callee in origins.calls.callees(call)]
            uses = [use for p in parameters if p for use in scopes.uses_of(scopes.binding_at(p))]
            return (
                bool(parameters)
                and all(parameters)
                and depth < 3
                and all(self._only_indexed(e, depth + 1) for e in uses)
            )
        is_unpacked = isinstance(outer, ast.Assign) and all(
            isinstance(t, ast.Tuple | ast.List) for t in outer.targets
        )
        return is_unpacked or isinstance(call, ast.Call)

    def _substitute(
        self, start: MapInput, named_entry: NamedEntry, element: Element, taken: set[str], alone: bool
    ) -> None:
        """Put a parameter in the place of an entry that stands in the midst of a statement."""
        context, node = self.context, named_entry.entry.node
        assert isinstance(node, ast.Call)
        assert named_entry.value
        lead = "" if alone else suggested_names.prefix(named_entry.statement)
        if named_entry.entry.kind is EntryKind.RECORD:
            helper = self.entries.helper_of(node)
            *key, record = self.signatures.record_parameters(helper)
            record = f"{lead}{record}"
            names = [*(claim(taken, name, "record_key") for name in key), claim(taken, record, "record")]
            self.signatures.pass_record(helper, node, names)
            self._bind(start, names, element, node, taken, alone, unpacked=len(names) > 1)
            return
        single = "record" if named_entry.entry.kind is EntryKind.READ else "example"
        name = claim(taken, lead + ("fields" if element.is_tuple else single))
        if alone and element.was_list and element.size == 1 and not element.unwraps:
            picked = tree.parent(named_entry.value)
            if isinstance(picked, ast.Subscript) and tree.is_constant(picked.slice, 0):
                start.parameters = [claim(taken, "row")]
                context.draft(node).replace(picked, start.parameters[0])
                return
        start.parameters = [f"*{name}" if alone and element.is_tuple else name]
        restored = self._restored(name, element, node)
        context.draft(node).replace(named_entry.value, f"({restored})" if _may_be_bare(element) else restored)


def _may_be_bare(element: Element) -> bool:
    """Whether the old code may have had one tensor here, and not a list."""
    return element.unwraps and element.size in (None, 1)


def _lasts(context: Context, source: Source, named: NamedEntry) -> bool:
    """Whether the source is a variable that keeps its value for as long as the stream needs it."""
    if not isinstance(source, Variable):
        return False
    bindings = scopes.scope_at(named.entry.node).bindings.get(
        context.old_names.get(source.name, source.name), ()
    )
    return all(
        tree.start(binding.node) < tree.start(named.statement or named.entry.node) for binding in bindings
    )


def _leaves(target: ast.expr) -> list[ast.expr]:
    return list(target.elts) if isinstance(target, ast.Tuple | ast.List) else [target]
