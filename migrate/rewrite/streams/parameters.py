"""The start of a stream: its dataset, and the parameters through which a map gets the examples."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field

from migrate.analysis.facts import structures
from migrate.analysis.facts.structures import SEQUENCES, Form
from migrate.editing.draft import Lines
from migrate.editing.names import claim
from migrate.model.declined import Declined
from migrate.model.pipeline import In, Inlet, Out, Stream
from migrate.rewrite import elements
from migrate.rewrite.context import Step
from migrate.rewrite.elements import SINGLE, Element
from migrate.rewrite.stages.producers import Dataset, as_tuple
from migrate.rewrite.streams.entries import Entries
from migrate.semantic import scopes, tree
from migrate.semantic.tree import Function


@dataclass
class Start:
    dataset: str
    parameters: list[str] = field(default_factory=list)
    # What the function does first, to give the examples their old names and structure.
    prologue: Lines = field(default_factory=list)
    is_tuple: bool = False
    # If `dataset` names a list of datasets, this is each of them.
    each: Dataset | None = None
    # The variable may be assigned the later stages.
    is_ours: bool = True
    renamed: dict[str, str] = field(default_factory=dict)


class Inlets:
    def __init__(self, entries: Entries) -> None:
        self.entries, self.writer, self.signatures = entries, entries.writer, entries.signatures
        # The datasets of batchers that feed further stages, and the variable that each `if` leaves one in.
        self.batched: dict[ast.AST, Dataset] = {}
        choices = [
            i.entry.node for s in self.writer.cluster.streams for i in s.inlets if i.entry.way is In.MERGE
        ]
        self.merged: dict[ast.AST, str] = {
            each: self.writer.names.fresh(each, "dataset", "examples") for each in choices
        }

    def start(self, stream: Stream, name: str) -> Start:
        """`name` is for the dataset, or empty if any will do."""
        writer, at = self.writer, stream.branches[0].exits[0].statement
        taken = set(writer.names.in_use(tree.scope_of(at)))
        if len(stream.inlets) == 1:
            return self._start(stream.inlets[0], name, taken, alone=True)
        parts: list[Start] = []
        for inlet in stream.inlets:
            parts.append(self._start(inlet, "", taken, alone=False))
            if any(each.parameters == parts[-1].parameters for each in parts[:-1]):
                self._rename(stream, inlet, parts[-1], taken)
        zipped = f"{writer.say(at).tf}.data.Dataset.zip({as_tuple([each.dataset for each in parts])})"
        parameters = [each.parameters[0] for each in parts]
        renamed = {old: new for each in parts for old, new in each.renamed.items()}
        prologue = [line for each in parts for line in each.prologue]
        return Start(zipped, parameters, prologue, is_tuple=True, is_ours=False, renamed=renamed)

    def _rename(self, stream: Stream, inlet: Inlet, start: Start, taken: set[str]) -> None:
        """Two sources gave their examples one name, and parameters need two."""
        uses = scopes.uses_of(scopes.binding_at(inlet.target)) if isinstance(inlet.target, ast.Name) else []
        is_clear = all(isinstance(use.ctx, ast.Load) and len(scopes.bindings_of(use)) == 1 for use in uses)
        if (
            not uses
            or not is_clear
            or start.prologue
            or (stream.trunk and start.parameters[0] in stream.trunk.outputs)
        ):
            reason = "two sources of this pipeline give their examples the same name"
            raise Declined(inlet.entry.node, reason, "Rename one of them, then run fix again.")
        start.parameters = [claim(taken, start.parameters[0])]
        for use in uses:
            self.writer.draft(use).replace(use, start.parameters[0])

    def _start(self, inlet: Inlet, name: str, taken: set[str], alone: bool) -> Start:
        entry = inlet.entry
        if entry.way in (In.PARAMETER, In.ATTRIBUTE, In.MERGE):
            return self._given(inlet, taken, alone)
        assert isinstance(entry.node, ast.Call)
        assert inlet.statement
        writer, draft, target = self.writer, self.writer.draft(entry.node), inlet.target
        if entry.way is In.BATCH:
            dataset = self.batched[entry.node]
        else:
            dataset = self.entries.dataset(
                entry, inlet.fan if inlet.shared_queue else None, inlet.shared_queue
            )
        examples, plain = self.entries.plain_targets(entry.node) if entry.way is In.LIFTED else ([], [])
        if inlet.fan and not inlet.shared_queue:
            start = Start(writer.names.fresh(entry.node, "datasets", "sources"), each=dataset, is_ours=False)
        elif entry.way is In.BATCH or (not dataset.steps and not name and self._lasts(dataset.head, inlet)):
            start = Start(dataset.head, is_ours=entry.way is In.BATCH)
        else:
            start = Start(name or writer.names.fresh(entry.node, *_wishes(inlet, alone)))
            head = ", ".join([start.dataset, *map(writer.text, plain)])
            place = inlet.fan.loop if inlet.fan and isinstance(inlet.fan.loop, ast.For) else inlet.statement
            draft.before(place, dataset.setup + writer.assign(head, dataset.head, dataset.steps, place))
        start.is_tuple = dataset.element.is_tuple
        if target:
            draft.drop(inlet.statement)
            self._name(start, inlet, examples if plain else _leaves(target), dataset.element, taken, alone)
        else:
            self._substitute(start, inlet, dataset.element, taken, alone)
        return start

    def _lasts(self, code: str, inlet: Inlet) -> bool:
        """Whether the code is a variable that keeps its value for as long as the stream needs it."""
        later = scopes.scope_at(inlet.entry.node).bindings.get(code, ())
        is_rebound = any(
            tree.start(each.node) >= tree.start(inlet.statement or inlet.entry.node) for each in later
        )
        return code.replace(".", "_").isidentifier() and not is_rebound

    def write_list(self, start: Start, inlet: Inlet, mapping: Sequence[Step]) -> None:
        """Each turn of the loop has a source of its own, so the loop now collects datasets."""
        writer, draft, dataset = self.writer, self.writer.draft(inlet.entry.node), start.each
        assert inlet.statement
        assert inlet.fan
        assert dataset
        loop, name = inlet.fan.loop, start.dataset
        if isinstance(loop, ast.ListComp):
            code = writer.expression(dataset.head, [*dataset.steps, *mapping], loop)
            source = (
                f"for {draft.text(loop.generators[0].target)} in {writer.condition(loop.generators[0].iter)}"
            )
            gap = (
                " "
                if len(f"{name} = [{code} {source}]") <= writer.room(loop)
                else "\n" + " " * (len(name) + 4)
            )
            draft.before(inlet.statement, [*dataset.setup, f"{name} = [{code}{gap}{source}]"])
            return
        one, (first, last) = (
            writer.names.fresh(inlet.entry.node, "source", "one_source"),
            inlet.fan.scaffolding[:2],
        )
        draft.before(first, [f"{name} = []"])
        draft.before(
            inlet.statement, dataset.setup + writer.assign(one, dataset.head, dataset.steps, inlet.statement)
        )
        draft.before(last, [f"{name}.append({writer.expression(one, mapping, last)})"])

    def _given(self, inlet: Inlet, taken: set[str], alone: bool) -> Start:
        """The dataset is already there: in a parameter, on an object, or left by an `if`."""
        writer, node, names = self.writer, inlet.entry.node, list(inlet.names)
        unpacked = len(names) > 1
        if inlet.store:
            function = tree.scope_of(inlet.store.statement)
            assert isinstance(function, Function)
            owner = writer.text(inlet.reads[0].value)
            start = Start(f"{owner}.{self.signatures.dataset_attribute(function)}", is_ours=False)
            element = self.of_names(inlet.names, inlet.store.statement)
            local = {name: claim(taken, name) for _, _, name in (each.partition(".") for each in names)}
            names = list(local.values())
            for read in inlet.reads:
                writer.draft(read).replace(read, local[read.attr])
        elif isinstance(node, ast.If):
            start, element = Start(self.merged[node]), self.of_names(inlet.names, node)
        else:
            assert isinstance(node, Function)
            start = Start(self.signatures.dataset_parameter(node))
            calls = [call for call, _ in writer.origins.calls.callers(node)]
            exits = [
                e for s in writer.cluster.streams for b in s.branches for e in b.exits if e.way is Out.CALL
            ]
            element = elements.same(
                (self.entries.of_values([*e.values]) for e in exits if e.node in calls), node
            )
            if inlet.target:
                names = [writer.text(each) for each in _leaves(inlet.target)]
                unpacked = not isinstance(inlet.target, ast.Name)
        start.is_tuple = element.is_tuple
        self._bind(start, names, element, node, taken, alone, unpacked)
        return start

    def of_names(self, names: tuple[str, ...], statement: ast.stmt) -> Element:
        origins = self.writer.origins
        found = [
            structures.forms_of(
                origins, (v for b in scopes.bindings_after(n, statement) for v in origins.bound(b))
            )
            for n in names
        ]
        if len(names) == 1 and found[0] <= SEQUENCES:
            return Element(True, was_list=Form.LIST in found[0])
        for each in found:
            elements.check_field(
                each - {Form.TUPLE} | ({Form.LIST} if len(names) == 1 and Form.TUPLE in each else set()),
                statement,
            )
        return Element(True, len(names)) if len(names) > 1 else SINGLE

    def _name(
        self,
        start: Start,
        inlet: Inlet,
        leaves: list[ast.expr],
        element: Element,
        taken: set[str],
        alone: bool,
    ) -> None:
        writer, node = self.writer, inlet.entry.node
        assert isinstance(node, ast.Call)
        for read in inlet.reads:
            if writer.text(read) not in start.renamed:
                start.renamed[writer.text(read)] = claim(taken, read.attr, f"{read.attr}_value")
        names = [start.renamed.get(writer.text(each), writer.text(each)) for each in leaves]
        for read in inlet.reads:
            writer.draft(read).replace(read, start.renamed[tree.text_of(read)])
        call = writer.cluster.calls.get(node)
        if call and call.name == "DatasetDataProvider":
            start.renamed[names[0]] = self.entries.decode_in_place_of_get(node, claim(taken, "record"))
            names = [start.renamed[names[0]]]
        unpacked = len(leaves) > 1 or (leaves[0] is not inlet.target and not self.entries_plain(inlet))
        uses = [u for each in leaves if scopes.name_of(each) for u in scopes.uses_of(scopes.binding_at(each))]
        if (
            not unpacked
            and element.was_list
            and not element.unwraps
            and all(self._only_indexed(u) for u in uses)
        ):
            element = Element(True, element.size)
        self._bind(start, names, element, node, taken, alone, unpacked)

    def entries_plain(self, inlet: Inlet) -> bool:
        node = inlet.entry.node
        return (
            inlet.entry.way is In.LIFTED
            and isinstance(node, ast.Call)
            and bool(self.entries.plain_targets(node)[1])
        )

    def _bind(
        self,
        start: Start,
        names: list[str],
        element: Element,
        node: ast.expr | ast.stmt,
        taken: set[str],
        alone: bool,
        unpacked: bool,
    ) -> None:
        """Makes the names parameters where they can be, and assigns them in the prologue where not."""
        are_plain = all(each.isidentifier() for each in names) and len(set(names)) == len(names)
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
            start.prologue.append(f"{', '.join(names)}{',' * (unpacked and len(names) == 1)} = {value}")

    def _restored(self, name: str, element: Element, node: ast.expr | ast.stmt) -> str:
        if element.is_unknown:
            reason = "these batches go into a further stage, and may be a list or a dictionary"
            raise Declined(node, reason, "Spell the list out in the call, then run fix again.")
        listed = self.writer.as_list(name, node) if element.was_list else name
        if element.unwraps and element.size in (None, 1):
            return f"{listed} if {self.writer.builtin('len', node)}({name}) > 1 else {name}[0]"
        return listed

    def _only_indexed(self, use: ast.expr, depth: int = 0) -> bool:
        """Whether a tuple does as well as a list here."""
        outer, origins = tree.parent(use), self.writer.origins
        call = tree.parent(outer) if isinstance(outer, ast.keyword) else outer
        if isinstance(outer, ast.Subscript):
            return isinstance(outer.ctx, ast.Load) and not isinstance(outer.slice, ast.Slice)
        if isinstance(call, ast.Call) and call not in self.writer.cluster.calls:
            parameters = [each.parameter(call, use) for each in origins.calls.callees(call)]
            uses = [each for p in parameters if p for each in scopes.uses_of(scopes.binding_at(p))]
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

    def _substitute(self, start: Start, inlet: Inlet, element: Element, taken: set[str], alone: bool) -> None:
        """The entry stands in the midst of a statement, and a parameter takes its place."""
        writer, node = self.writer, inlet.entry.node
        assert isinstance(node, ast.Call)
        assert inlet.value
        if inlet.entry.way is In.RECORD:
            helper = self.entries.helper_of(node)
            *key, record = self.signatures.record_parameters(helper)
            names = [*(claim(taken, each, "record_key") for each in key), claim(taken, record, "record")]
            self.signatures.pass_record(helper, node, names)
            self._bind(start, names, element, node, taken, alone, unpacked=len(names) > 1)
            return
        name = claim(
            taken, "fields" if element.is_tuple else "record" if inlet.entry.way is In.TAKE else "example"
        )
        start.parameters = [f"*{name}" if alone and element.is_tuple else name]
        restored = self._restored(name, element, node)
        writer.draft(node).replace(inlet.value, f"({restored})" if " if " in restored else restored)


def _leaves(target: ast.expr) -> list[ast.expr]:
    return list(target.elts) if isinstance(target, ast.Tuple | ast.List) else [target]


def _wishes(inlet: Inlet, alone: bool) -> list[str]:
    names = [tree.last_name(each) for each in _leaves(inlet.target)] if inlet.target else []
    own = [f"{name.strip('_')}_dataset" for name in names if name.strip("_")][:1]
    return ["dataset", "examples", *own] if alone else [*own, "dataset"]
