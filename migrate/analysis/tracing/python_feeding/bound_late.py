"""A feeder whose feed is not looked into. Its generator is handed over where its thread was started.

`sess.run(enqueue_op, feed)` put the value of `sess.run(tensors, feed)` in the queue, so that is yielded.
"""

import ast

from migrate.analysis.tf import effects
from migrate.analysis.tf.captures import captures
from migrate.analysis.tf.library import Effect
from migrate.analysis.tf.value_info import structures
from migrate.analysis.tf.value_info.structures import SEQUENCES, Structure, structures_of
from migrate.analysis.tracing.python_feeding import enqueues, threads
from migrate.analysis.tracing.python_feeding.fed_queue import FedQueue
from migrate.analysis.tracing.python_feeding.in_own_thread import ThreadFeeder
from migrate.model.pipeline import Feed, Feeder, LateBinding
from migrate.semantic import arguments, call_counts, destinations, scopes, tree
from migrate.semantic.origins import ANY
from migrate.semantic.tree import Function


class LateBoundFeeder(ThreadFeeder):
    """Checks that generators can replace the threads which fill a queue, whatever they feed."""

    def __init__(self, queue: FedQueue) -> None:
        super().__init__(queue)
        self.enqueue = queue.enqueues[0]

    def feeder(self, values: ast.expr) -> Feeder:
        """Return the feeder of the enqueue op that takes these values, or decline."""
        runs = self._runs()
        feeds = tuple(Feed(tree.statement_of(run), ()) for run in runs)
        many = tree.last_name(self.enqueue.func) == "enqueue_many"
        functions, delegations = self.generators(feeds)
        top = functions[-1]
        thread = threads.call_that_runs(self.origins, top)
        if not thread:
            raise self.queue.refusal_at(
                top, "what its thread class feeds cannot be matched to its components"
            )
        cleanup = self.checked_cleanup(functions, thread)
        fetches = [self._fetch_of(run) for run in runs]
        binding = LateBinding(
            self.enqueue,
            values,
            tuple(fetches),
            thread,
            self._holder_at_start(fetches, top, thread),
            is_several=self._are_several(thread, fetches[0], top),
            runs_ops=self._runs_ops(values),
        )
        return Feeder(
            self.maker,
            many,
            self._size(values),
            feeds,
            top,
            delegations=delegations,
            emptied=tuple(cleanup.emptied),
            nulled=tuple(cleanup.nulled),
            late=binding,
        )

    def _runs(self) -> list[ast.Call]:
        """Return the calls that run the enqueue op. Decline if anything else is done with it."""
        trail = destinations.follow(self.origins, self.enqueue)
        runs = {use: enqueues.run_of(use) for use in (*trail.uses, *trail.escapes)}
        for use, run in runs.items():
            if not run or not trail.holders or tree.method_call_on(use) or not self._is_only_op(run):
                raise self.queue.refusal_at(
                    use, f"{tree.brief(use)} is not only run, by statements of its own"
                )
        found = sorted(set(filter(None, runs.values())), key=tree.order)
        if not found:
            raise self.queue.refusal_at(self.enqueue, "nothing is seen to run its enqueue op")
        self.queue.runs += found
        return found

    def _is_only_op(self, run: ast.Call) -> bool:
        """Whether the call runs nothing but this enqueue op, or that of another branch."""
        values = {
            value for value in self.origins.of(self._fetch_of(run)) if not isinstance(value, ast.Constant)
        }
        return all(
            value is self.enqueue or (isinstance(value, ast.Call) and tree.exclusive(value, self.enqueue))
            for value in values
        )

    def _fetch_of(self, run: ast.Call) -> ast.expr:
        """Return the op that a `run` is given, alone or in a list of one."""
        fetches = arguments.argument(run, 0, "fetches")
        assert fetches
        return fetches.elts[0] if isinstance(fetches, ast.List | ast.Tuple) else fetches

    def _size(self, values: ast.expr) -> int:
        """Return the number of components, or 0 for a list whose length cannot be seen."""
        origins, types = self.origins, self.maker.get("dtypes")
        kinds = structures_of(origins, values)
        size = 1 if kinds == {Structure.TENSOR} else structures.length(origins, values) or 0
        is_one_type = bool(types and origins.external(types).startswith("tf."))
        counted = 1 if is_one_type else (structures.length(origins, types) if types else None) or 0
        is_clear = kinds == {Structure.TENSOR} or kinds <= SEQUENCES
        if not types or not is_clear or self.maker.get("names") or (size and counted and size != counted):
            raise self.queue.refusal_at(self.maker.node, "its types cannot be matched to what is enqueued")
        return size or counted

    def _runs_ops(self, values: ast.expr) -> bool:
        """Whether the enqueued tensors are computed from the placeholders. Decline those from a queue."""
        found = captures(self.origins, values)
        for capture in (capture for capture in found if capture.effect is Effect.STREAM):
            raise self.queue.refusal_at(capture.maker, "what is enqueued comes from another queue")
        items = self.origins.of(values)
        if structures_of(self.origins, values) != {Structure.TENSOR}:
            items = self.origins.item(self.origins.with_mutations(values), ANY)
        calls = [item for item in items if isinstance(item, ast.Call | ast.BinOp | ast.UnaryOp)]
        return any(self.origins.external(getattr(call, "func", call)) != "tf.placeholder" for call in calls)

    def _are_several(self, thread: ast.Call, fetch: ast.expr, function: Function) -> bool:
        """Whether several threads fill one queue at once. Decline if they may come one after another."""
        here = tree.scope_of(thread)
        loops = [loop for loop in tree.loops_around(thread) if not tree.contains(loop, self.maker.node)]
        is_started_again = (
            isinstance(here, Function)
            and here is not tree.scope_of(self.maker.node)
            and call_counts.runs_repeatedly(self.origins, here)
            and call_counts.runs_twice_in_a_process(self.origins, here)
        )
        between = effects.scan(self.origins, loops, frozenset({thread, function}))
        joins = [node for loop in loops for node in tree.walk_scope(loop) if tree.last_name(node) == "join"]
        if is_started_again or between.has(Effect.SESSION) or joins:
            raise self.queue.refusal_at(thread, "it may be filled again, after its first thread has ended")
        if not loops or self._has_a_queue_for_each_turn(loops, fetch, function, thread):
            return False
        for close in self.queue.calls_of("close"):
            if tree.contains(function, close):
                raise self.queue.refusal_at(close, "one of its threads closes it for all")
        return True

    def _has_a_queue_for_each_turn(
        self, loops: list[ast.AST], fetch: ast.expr, function: Function, thread: ast.Call
    ) -> bool:
        """Whether the op is picked from a table by the variable of the one loop that starts the threads."""
        [loop, *others] = loops
        if others or not isinstance(loop, ast.For) or not isinstance(fetch, ast.Subscript):
            return False
        return self._at_start(fetch.slice, function, thread) == scopes.name_of(loop.target)

    def _holder_at_start(self, fetches: list[ast.expr], function: Function, thread: ast.Call) -> str:
        """Return code for the variable that holds the op, as it is spelled where the thread is started."""
        spelled = {self._at_start(fetch, function, thread) for fetch in fetches}
        if len(spelled) > 1:
            raise self.queue.refusal_at(fetches[-1], "its enqueue op goes by several names")
        return spelled.pop()

    def _at_start(self, node: ast.expr, function: Function, thread: ast.Call) -> str:
        """Return an expression of the feeder in the names of the code that starts its thread, or decline."""
        match node:
            case ast.Constant():
                return tree.text_of(node)
            case ast.Attribute(owner, name) if not _is_assigned_in(node, function):
                return f"{self._at_start(owner, function, thread)}.{name}"
            case ast.Subscript(table, key):
                return f"{self._at_start(table, function, thread)}[{self._at_start(key, function, thread)}]"
            case ast.Name() if spelled := self._name_at_start(node, function, thread):
                return spelled
        raise self.queue.refusal_at(node, f"{tree.brief(node)} is not at hand where its thread is started")

    def _name_at_start(self, name: ast.Name, function: Function, thread: ast.Call) -> str:
        """Return the argument for a parameter, or a name that the feeder shares with its starter, or ""."""
        seen, call = scopes.bindings_of(name), threads.bound_call(thread)
        target = call.func if call else arguments.argument(thread, 1, "target")
        if name.id == scopes.self_name(name) and isinstance(tree.scope_of(function), ast.ClassDef):
            is_own = tree.scope_of(tree.scope_of(name)) is tree.scope_of(function)
            return tree.text_of(target.value) if is_own and isinstance(target, ast.Attribute) else ""
        match [binding.node for binding in seen]:
            case [ast.arg() as parameter] if call and parameter in scopes.parameters_of(function):
                given = arguments.Callee(function, bound=_is_method(function)).argument(call, parameter)
                is_plain = given and not any(isinstance(part, ast.Call) for part in tree.walk(given))
                return tree.text_of(given) if given and is_plain else ""
        homes = {scopes.owner_of(binding) for binding in seen}
        there = {scopes.owner_of(binding) for binding in scopes.visible(name.id, thread)}
        return name.id if homes == there and not _is_assigned_in(name, function) else ""


def _is_method(function: Function) -> bool:
    return isinstance(tree.scope_of(function), ast.ClassDef) and bool(scopes.self_name(function))


def _is_assigned_in(node: scopes.Variable, function: Function) -> bool:
    """Whether the function itself assigns the variable."""
    bindings = scopes.scope(function).bindings.get(scopes.name_of(node) or "", ())
    return any(binding.kind is scopes.BindingKind.ASSIGNED for binding in bindings)
