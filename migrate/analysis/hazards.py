"""Checks that the code of a stream behaves inside `map` as it did outside, and lists where it will not."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import replace

from migrate.analysis import arguments, destinations, effects, fans, scopes, sessions, tree
from migrate.analysis.captures import captures_of
from migrate.analysis.demands import Demands
from migrate.analysis.effects import Effect, Scan
from migrate.analysis.helpers import chain
from migrate.analysis.region import Read, Region
from migrate.analysis.scopes import Binding, How
from migrate.analysis.sources import refuse
from migrate.analysis.values import Instance, Package, Value
from migrate.model.declined import Declined
from migrate.model.pipeline import Entry, In, Stream

_ABOVE = "Move it above the read, then run fix again."
_REFUSED = {
    Effect.VARIABLE: (
        "makes or assigns a variable",
        "Apply it to the batch, after the batcher, then run fix again.",
    ),
    Effect.TABLE: (
        "makes a lookup table, which nothing would initialize",
        "Make the table first and pass it in.",
    ),
    Effect.PLACEHOLDER: (
        "makes a placeholder, which could not be fed",
        "Apply it to the batch, after the batcher.",
    ),
    Effect.SESSION: ("runs a session", _ABOVE),
    Effect.GPU: (
        "asks for a device, and a map runs on the CPU",
        "Remove the device scope, then run fix again.",
    ),
    Effect.STREAM: (
        "takes from another queue or iterator",
        "Combine the two datasets with Dataset.zip by hand.",
    ),
    Effect.LIST_COND: (
        "has a tf.cond that returns a list of one",
        "Return the bare tensor, then run fix again.",
    ),
}
_SCOPES = ("name_scope", "variable_scope", "arg_scope", "device")


def examine(demands: Demands, region: Region, stream: Stream, outside: list[ast.AST]) -> Stream:
    return _Examination(demands, region, stream).result(outside)


def unmovable_part(unit: ast.stmt) -> ast.expr | ast.stmt | None:
    """What would mean something else in a nested function."""
    for node in [] if isinstance(unit, tree.Function) else tree.walk_scope(unit):
        if isinstance(node, ast.Return | ast.Yield | ast.YieldFrom | ast.Global | ast.Nonlocal | ast.Await):
            return node
        if isinstance(node, ast.Break | ast.Continue):
            if not any(tree.contains(unit, loop) for loop in tree.loops_around(node)):
                return node
        elif isinstance(node, ast.Call) and tree.last_name(node.func) in (
            "locals",
            "vars",
            "eval",
            "exec",
            "super",
        ):
            if isinstance(node.func, ast.Name) and (not node.args or node.func.id in ("eval", "exec")):
                return node
        elif isinstance(node, ast.stmt) and _is_dynamic(node):
            return node
    return None


def _is_dynamic(node: ast.stmt) -> bool:
    is_star = isinstance(node, ast.ImportFrom) and node.names[0].name == "*"
    return is_star or (isinstance(node, ast.Expr) and tree.text_of(node).startswith(("exec ", "exec(")))


def changed_later(region: Region, read: Read, moved: set[ast.stmt]) -> Binding | None:
    """A statement that stays, and changes the variable between the read and the moment that `map` runs it."""
    for binding in region.scope.bindings.get(scopes.name_of(read) or "", ()):
        if tree.start(binding.node) > tree.start(read) and binding not in region.entering:
            if tree.within(binding.node, [*moved, *region.scaffolding]) or not _reads_outer(
                region, read, moved
            ):
                continue
            for each in region.exits:
                limit = tree.end(each.statement) if each.follows_statement else tree.start(each.statement)
                if tree.start(binding.node) < limit and not tree.exclusive(binding.node, each.node):
                    return binding
    return None


def _reads_outer(region: Region, read: Read, moved: set[ast.stmt]) -> bool:
    seen = (
        []
        if isinstance(read, ast.Call)
        else [b for b in scopes.bindings_of(read) if b.how is not How.OUTSIDE]
    )
    inner = [
        b for b in seen if b in region.entering or (b.how is not How.PARAMETER and tree.within(b.node, moved))
    ]
    return len(inner) < len(seen) or "." in (scopes.name_of(read) or "")


class _Examination:
    def __init__(self, demands: Demands, region: Region, stream: Stream) -> None:
        self.demands, self.origins, self.region, self.stream = demands, demands.origins, region, stream
        bodies = [*([stream.trunk.body] if stream.trunk else []), *(each.body for each in stream.branches)]
        self.moved = [unit for body in bodies for unit in body.statements]
        self.code: list[ast.AST] = [*self.moved, *region.values]
        self.skip = region.sources | frozenset(self._helper_reads())
        self.scan = effects.scan(self.origins, self.code, self.skip)

    def _helper_reads(self) -> Iterator[ast.AST]:
        helpers = self.demands.record_helpers
        for inlet in self.stream.inlets:
            if inlet.entry.way is In.RECORD and isinstance(inlet.entry.node, ast.Call):
                helper = helpers[self.demands.flow.functions(inlet.entry.node)[0]]
                yield from (each.take.call for each in chain(helpers, helper))

    def result(self, outside: list[ast.AST]) -> Stream:
        for effect, (what, next_step) in _REFUSED.items():
            for node in self.scan.effects.get(effect, ()):
                raise Declined(node, f"per-example code {what}", next_step)
        self._check_python()
        self._check_scopes()
        self._check_state()
        self._check_zip()
        graph_seed = sessions.sets_graph_seed(self.origins, self.region.scope.node)
        draws = self.scan.has(Effect.RANDOM)
        if draws and graph_seed:
            self._check_draws_once()
        rebuilt_for = self._rebuilt_for()
        stream = self._for_each_turn(draws and graph_seed, rebuilt_for)
        return replace(
            stream,
            needs_initializer=self._check_captures(),
            rebuilt_for=rebuilt_for,
            seeded=self.scan.has(Effect.SEEDED),
            needs_order=self.scan.has(Effect.PY_FUNC, Effect.OPAQUE) or (draws and graph_seed),
            changes=(*stream.changes, *self._changes(outside, rebuilt_for)),
        )

    def _for_each_turn(self, would_draw_alike: bool, rebuilt_for: str) -> Stream:
        """A join's loop ran the Python code once for each source. One map serves all unless that shows."""
        stream, region, fan = self.stream, self.region, self.region.exits[0].fan
        if not fan or not fan.loop:
            return stream
        loop, inside = fan.loop, [*self.moved, *region.values]
        varying = [
            read
            for node in self.code
            for read, seen in region.reads(node)
            if any(
                b not in region.entering and tree.contains(loop, b.node) and not tree.within(b.node, inside)
                for b in seen
            )
        ]
        visible = [*self.scan.effects.get(Effect.PRINT, ()), *self.scan.effects.get(Effect.PYTHON_RANDOM, ())]
        [inlet, *others], [branch, *more] = stream.inlets, stream.branches
        is_separate = (
            inlet.fan and not inlet.shared_queue and not (others or more or stream.trunk or rebuilt_for)
        )
        if (varying or visible) and is_separate and not would_draw_alike:
            last = (
                branch.body.statements[-1] if branch.body.statements and isinstance(loop, ast.For) else None
            )
            after = (
                next((each for each in loop.body if tree.contains(each, last)), None)
                if last and isinstance(loop, ast.For)
                else None
            )
            names = (
                tuple(dict.fromkeys(scopes.name_of(each) or "" for each in varying))
                if isinstance(loop, ast.ListComp)
                else ()
            )
            branch = replace(branch, body=replace(branch.body, after=after))
            return replace(stream, branches=(branch,), maps_each_source=True, loop_variables=names)
        if varying:
            raise fans.varies(varying[0])
        changes = [f"{_where(each)} now runs once, not once for each reader." for each in visible[:1]]
        return replace(stream, changes=tuple(changes))

    def _check_python(self) -> None:
        region, moved = self.region, set(self.moved)
        for unit in self.moved:
            if node := unmovable_part(unit):
                reason = f"{tree.brief(node)} is among the per-example code, and cannot move into a function"
                raise Declined(
                    node, reason, "Put the per-example code in a function of its own, then run fix again."
                )
        made = region.entering | {each for unit in self.moved for each in region.scope.made_in(unit)}
        for binding in made:
            if binding.name in region.scope.declared and isinstance(binding.node, ast.expr):
                reason = (
                    f"`{binding.name}` is global, and would hold a tensor that is of no use outside the map"
                )
                raise Declined(binding.node, reason, "Make it a local variable, then run fix again.")
        for read, _ in (each for node in self.code for each in region.reads(node)):
            if binding := changed_later(region, read, moved):  # type: ignore[assignment]
                reason = (
                    f"`{binding.name}` changes here, after per-example code on line {read.lineno} has read it"
                )
                raise Declined(
                    tree.statement_of(binding.node), reason, "Give the second value a name of its own."
                )
        for node in tree.walk_scope(region.scope.node) if self.moved else ():
            in_function = not isinstance(region.scope.node, ast.Module)
            if isinstance(node, ast.stmt) and in_function and _is_dynamic(node):
                raise Declined(node, "a function that has this cannot hold a nested function", _ABOVE)
            if isinstance(node, ast.Delete) and not tree.within(node, moved):
                gone = {scopes.name_of(each) for each in node.targets}
                if gone & {scopes.name_of(read) for each in self.code for read in scopes.reads_in(each)} - {
                    None
                }:
                    raise Declined(
                        node,
                        "this deletes a name that per-example code uses",
                        "Remove it, then run fix again.",
                    )

    def _check_scopes(self) -> None:
        """Moved code must not leave or enter a `with` or `try` that does more than name things."""
        for unit in [*self.moved, *self.region.scaffolding]:
            for exit_ in self.region.exits:
                crossed = set(tree.enclosing(unit)[:-1]) ^ set(tree.enclosing(exit_.statement)[:-1])
                for each in sorted(crossed, key=tree.start) if not tree.exclusive(unit, exit_.node) else ():
                    entered = not tree.contains(each, unit)
                    if isinstance(each, ast.Try) or (
                        isinstance(each, ast.With) and not _only_scopes(each, entered)
                    ):
                        reason = (
                            "this block holds only a part of the pipeline, and does more than set a scope"
                        )
                        raise Declined(
                            each,
                            reason,
                            "Put the whole pipeline inside it or outside it, then run fix again.",
                        )

    def _check_state(self) -> None:
        """Python state is changed when `map` traces the function, which is later, and maybe twice."""
        inside = [*self.code, *self.scan.functions]
        for read in (each for node in inside for each in scopes.reads_in(node) if scopes.mutation_of(each)):
            seen = [
                b
                for b in scopes.bindings_of(read)
                if b.how is not How.MUTATED and not isinstance(b.node, ast.alias)
            ]
            own = [b for b in seen if b in self.region.entering or tree.within(b.node, inside)]
            outer = [b for b in seen if b not in own and b.how is not How.OUTSIDE]
            change = scopes.mutation_of(read)
            is_shape = isinstance(change, ast.Call) and tree.last_name(change.func) == "set_shape"
            is_field = isinstance(read, ast.Attribute) and not own
            if (outer or is_field) and not is_shape and not self._is_plain_fill(read, outer):
                reason = f"per-example code changes {tree.brief(read)}, which lives outside it"
                raise Declined(read, reason, "Return the value instead, then run fix again.")
        for function in self.scan.functions:
            for name in scopes.scope(function).declared & scopes.scope(function).local:
                raise Declined(
                    function, f"per-example code assigns the global `{name}`", "Return the value instead."
                )

    def _is_plain_fill(self, read: scopes.Variable, outer: list[Binding]) -> bool:
        """A local container that was begun above, and that nothing outside the map looks at afterwards."""
        region = self.region
        is_local = outer and all(region.is_own(each) and each.how is How.ASSIGNED for each in outer)
        uses = [use for each in outer for use in scopes.uses_of(each) if tree.start(use) > tree.start(read)]
        is_once = not self.stream.trunk and not self.scan.has(Effect.SUMMARY, Effect.COLLECTION)
        return bool(is_local and is_once and all(tree.within(use, self.code) for use in uses))

    def _check_zip(self) -> None:
        """Zipped streams all advance with each example, so each must always be needed."""
        inlets = self.stream.inlets
        for inlet in inlets if len(inlets) > 1 else ():
            if inlet.fan or (
                inlet.entry.way is In.BATCH and any(e.entry.way is not In.BATCH for e in inlets)
            ):
                reason = "this is combined with another source in a way that has no plain tf.data form"
                raise Declined(inlet.entry.node, reason, "Combine the datasets with Dataset.zip by hand.")
            for exit_ in (
                self.region.exits if inlet.entry.way in (In.TAKE, In.SOURCE, In.LIFTED, In.RECORD) else ()
            ):
                if exit_.values and not any(self._surely(each, inlet.entry, set()) for each in exit_.values):
                    reason = "whether this source is read depends on a choice made further down"
                    raise Declined(
                        inlet.entry.node, reason, "Make the source inside that choice, then run fix again."
                    )

    def _surely(self, node: ast.AST, entry: Entry, busy: set[ast.AST]) -> bool:
        if node is entry.node:
            return True
        roots = self.demands.flow.roots(node)
        if node in busy or not any(isinstance(each, Entry) and each.node is entry.node for each in roots):
            return False
        if isinstance(node, ast.IfExp):
            return self._surely(node.body, entry, busy) and self._surely(node.orelse, entry, busy)
        if isinstance(node, scopes.Variable) and scopes.name_of(node):
            seen = [b for b in scopes.bindings_of(node) if b.how is not How.OUTSIDE]
            sure = {b: self._surely(tree.statement_of(b.node), entry, busy | {node}) for b in seen}
            changed = any(is_sure and b.how is How.MUTATED and self._always(b) for b, is_sure in sure.items())
            return changed or all(is_sure for b, is_sure in sure.items() if b.how is not How.MUTATED)
        return any(self._surely(each, entry, busy) for each in ast.iter_child_nodes(node) if each._fields)

    def _always(self, binding: Binding) -> bool:
        return self.region.unit(binding.node) is tree.statement_of(binding.node)

    def _check_draws_once(self) -> None:
        """Under a graph seed, two maps of one stream would draw the same numbers."""
        links = self.demands.links
        upstream = links.upstream_of(self.region.exits[0].node)
        for exit_ in self.demands.entries:
            if (
                exit_.node in upstream
                and exit_ not in self.region.exits
                and exit_.node is not self.region.exits[0].node
            ):
                function = tree.scope_of(exit_.node)
                if function is not self.region.scope.node and effects.scan(self.origins, [function]).has(
                    Effect.RANDOM
                ):
                    reason = "this and an earlier stage both draw random numbers, and under a graph seed two maps draw alike"
                    node = self.scan.effects[Effect.RANDOM][0]
                    raise Declined(node, reason, "Move the random ops into one function, then run fix again.")

    def _check_captures(self) -> bool:
        """Returns whether the map uses a lookup table, which a one-shot iterator cannot hold."""
        here = {*self.code, *self.skip}
        everywhere = here | set(self.scan.functions)
        upstream = self.demands.links.upstream_of(self.region.exits[0].node)
        uses_table = False
        for node, inside in [(each, here) for each in self.code] + [
            (each, everywhere) for each in self.scan.functions
        ]:
            for read, values in self._outer_reads(node, inside):
                for capture in captures_of(self.origins, values, inside):
                    is_own = capture.effect is Effect.STREAM and capture.maker in upstream
                    if capture.effect is Effect.TABLE and capture.direct:
                        uses_table = True
                    elif capture.effect is not Effect.ASSERT and not is_own:
                        raise refuse(read, capture)
        return uses_table

    def _outer_reads(self, node: ast.AST, inside: set[ast.AST]) -> Iterator[tuple[ast.expr, Iterable[Value]]]:
        """The reads of values that were made outside the map, with those values."""
        flow = self.demands.flow
        for each in ast.walk(node):
            if (
                not isinstance(each, scopes.Variable)
                or not scopes.is_read(each)
                or tree.within(each, self.skip)
            ):
                continue
            seen = scopes.bindings_of(each) if scopes.name_of(each) else frozenset()
            outer = [b for b in seen if b not in self.region.entering and not tree.within(b.node, inside)]
            if bound := [b for b in outer if b.how is not How.OUTSIDE]:
                yield each, [value for b in bound for value in self.origins.bound(b)]
            if isinstance(each, ast.Attribute) and (not seen or any(b.how is How.OUTSIDE for b in seen)):
                is_example = any(
                    not isinstance(r, ast.arg) or flow.receives(r) for r in flow.roots(each.value)
                )
                if not is_example and any(
                    isinstance(o, Instance | Package) for o in self.origins.of(each.value)
                ):
                    yield each, self.origins.with_mutations(each)

    def _stored_attributes(self) -> list[Binding]:
        """Attributes that would be left holding tensors from inside the map."""
        private = {each for inlet in self.stream.inlets for each in inlet.reads}
        made = self.region.entering | {
            each for unit in self.moved for each in self.region.scope.made_in(unit)
        }
        restored = {name for each in self.region.exits for name in each.names}
        found = [b for b in made if "." in b.name and b.node not in private and b.name not in restored]
        for function in (each for each in self.scan.functions if each.name != "__init__"):
            stores = [
                b
                for name, bindings in scopes.scope(function).bindings.items()
                if "." in name
                for b in bindings
            ]
            found += [
                b
                for b in stores
                if b.how is How.ASSIGNED and any(destinations.foreign_reads(self.origins, b))
            ]
        return found

    def _rebuilt_for(self) -> str:
        trunk = self.stream.trunk
        scan: Scan = self.scan
        if trunk and trunk.outside and not trunk.outside_from:  # The trunk is built outside anyway.
            scan = effects.scan(
                self.origins, [u for b in self.stream.branches for u in b.body.statements], self.skip
            )
        if self._stored_attributes():
            return "attributes"
        if scan.has(Effect.SUMMARY):
            return "summaries"
        return "collections" if any(map(self._is_collected, scan.effects.get(Effect.COLLECTION, ()))) else ""

    def _is_collected(self, node: ast.expr | ast.stmt) -> bool:
        """Whether anything may read the collection that this adds to."""
        key = arguments.argument(node, 0, "name") if isinstance(node, ast.Call) else None
        if not isinstance(key, ast.Constant) or not isinstance(key.value, str):
            return True
        modules = self.origins.program.mentioning("get_collection(_ref)?", near=node, is_pattern=True)
        calls = [
            tree.call_of(each)
            for m in modules
            for n in ("get_collection", "get_collection_ref")
            for each in m.attributes.get(n, ())
        ]
        asked = [arguments.argument(call, 0, "key") for call in calls if call]
        return any(
            each and (tree.is_constant(each, key.value) or isinstance(each, ast.Name)) for each in asked
        )

    def _changes(self, outside: list[ast.AST], rebuilt_for: str) -> Iterator[str]:
        trunk = self.stream.trunk
        if trunk and trunk.outside and not trunk.outside_from:
            yield (
                f"{_where(tree.statement_of(outside[0]))} uses single examples outside the batcher. They now come from an"
                " iterator of their own, and are no longer taken away from the batches."
            )
        if rebuilt_for:
            yield (
                f"The per-example {rebuilt_for} of {_where(self.region.exits[0].node)} now come from an iterator of"
                " their own, and no longer take examples away from the batches."
            )
        elif not (trunk and trunk.outside):
            for node in self.scan.effects.get(Effect.COLLECTION, ()):
                yield f"{_where(node)} now runs inside the map, so its collection stays empty. Nothing in the project reads it."
        for node in (*self.scan.effects.get(Effect.ASSERT, ()), *self.scan.effects.get(Effect.PY_FUNC, ())):
            if isinstance(tree.parent(node), ast.Expr):
                yield f"{_where(node)} never ran, because nothing depends on it. Inside the map it will."
        gone = [each for inlet in self.stream.inlets if inlet.target for each in inlet.reads]
        for node in (*gone, *self.region.dropped_keys()):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                yield f"The attribute {tree.brief(node)} is no longer set. Nothing else in the project reads it."


def _where(node: ast.expr | ast.stmt) -> str:
    place = tree.source_of(node).place(node)
    return f"{place.path.name}:{place.line}"


def _only_scopes(statement: ast.With, entered: bool) -> bool:
    names = [
        tree.last_name(i.context_expr.func) if isinstance(i.context_expr, ast.Call) else ""
        for i in statement.items
    ]
    # Code may move into a session's block, which only sets a default.
    return all(name in _SCOPES or (entered and name.endswith("Session")) for name in names)
