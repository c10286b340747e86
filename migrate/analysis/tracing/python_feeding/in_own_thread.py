"""A queue that is filled by a thread. The function that the thread runs becomes a generator."""

import ast
from dataclasses import replace

from migrate.analysis.tf import effects
from migrate.analysis.tf.value_info import numbers
from migrate.analysis.tracing.python_feeding import threads
from migrate.analysis.tracing.python_feeding.fed_queue import FedQueue, changes_objects, is_endless
from migrate.model.pipeline import Feed, Feeder
from migrate.semantic import arguments, call_counts, scopes, tree
from migrate.semantic.scopes import Binding, BindingKind
from migrate.semantic.tree import Function

_MOST_HELPERS = 3
_SIGNALS = ("set", "notify", "notify_all", "notifyAll", "task_done")
# Calls that wait for another thread, where they have no arguments but these.
_WAITS, _WAIT_OPTIONS = ("get", "wait", "acquire", "recv"), {"block", "timeout", "blocking"}


class ThreadFeeder:
    """Checks that a generator can replace the thread which fills a queue."""

    def __init__(self, queue: FedQueue) -> None:
        self.queue, self.origins, self.maker = queue, queue.origins, queue.maker

    def complete(self, feeder: Feeder) -> Feeder:
        """Return the feeder with the thread's function as its body, and with that thread's details."""
        functions, delegations = self.generators(feeder.feeds)
        top = functions[-1]
        call = threads.call_that_runs(self.origins, top)
        cleanup = self.checked_cleanup(functions, call)
        feeder = replace(
            feeder,
            body=top,
            threads=self._thread_count(call) if call else None,
            delegations=delegations,
            emptied=tuple(cleanup.emptied),
            nulled=tuple(cleanup.nulled),
        )
        if call:
            return self._with_arguments(feeder, top, call)
        if tree.scope_of(tree.scope_of(self.maker.node)) is not tree.scope_of(top):
            raise self.queue.refusal_at(top, "the thread that fills it is not the object that makes it")
        return feeder

    def checked_cleanup(self, functions: list[Function], call: ast.Call | None) -> threads.Cleanup:
        """Return the code that goes with the thread.

        Decline if a generator cannot take the thread's place.
        """
        origins, top = self.origins, functions[-1]
        self.queue.check_can_yield([*functions])
        cleanup = (
            threads.cleanup_for_call(origins, call) if call else threads.cleanup_for_subclass(origins, top)
        )
        if not cleanup:
            raise self.queue.refusal_at(call or top, "the program watches or keeps the thread that fills it")
        self._check_never_blocks(top)
        self._check_nothing_waits(top, cleanup)
        self.queue.gone += cleanup.gone
        return cleanup

    def generators(self, feeds: tuple[Feed, ...]) -> tuple[list[Function], tuple[ast.Expr, ...]]:
        """Return the functions that become generators, and the calls between them.

        They are ordered from the function that feeds up to the function that the thread runs.
        """
        origins = self.origins
        functions: list[Function] = []
        delegations: list[ast.Expr] = []
        homes = {tree.scope_of(feed.statement) for feed in feeds}
        while (
            len(homes) == 1 and isinstance(home := homes.pop(), Function) and len(functions) <= _MOST_HELPERS
        ):
            functions.append(home)
            if threads.call_that_runs(origins, home) or threads.is_run_method(origins, home):
                return functions, tuple(delegations)
            calls = [tree.call_of(reference) for reference in origins.calls.references(home)]
            statements = [s for call in calls if call and isinstance(s := tree.parent(call), ast.Expr)]
            is_plain = len(statements) == len(calls) and all(
                call and len(origins.calls.callees(call)) == 1 for call in calls
            )
            delegations += statements
            homes = set(map(tree.scope_of, statements)) if is_plain else set()
        raise self.queue.refusal_at(feeds[0].statement, "not by one thread, or by one loop next to it")

    def _thread_count(self, call: ast.Call) -> ast.expr | int | None:
        """Return how many threads run the feeder, as a number or as an expression that the queue can see."""
        here, loops = tree.scope_of(call), tree.loops_around(call)
        is_started_again = (
            isinstance(here, Function)
            and here is not tree.scope_of(self.maker.node)
            and call_counts.runs_repeatedly(self.origins, here)
        )
        loops = [loop for loop in loops if not tree.contains(loop, self.maker.node)]
        if not loops and not is_started_again:
            return None
        clauses = [clause for loop in loops for clause in getattr(loop, "generators", [loop])]
        match clauses:
            case [ast.For(iter=ast.Call(ast.Name("range" | "xrange"), [count])) | ast.comprehension(
                iter=ast.Call(ast.Name("range" | "xrange"), [count]), ifs=[]
            )] if not is_started_again:  # fmt: skip
                if self._means_the_same_at_the_queue(count) and not isinstance(count, ast.Constant):
                    return count
                if number := numbers.value_of(self.origins, count):
                    return None if number == 1 else int(number)
        raise self.queue.refusal_at(call, "by threads whose number cannot be seen where the queue is made")

    def _check_never_blocks(self, function: Function) -> None:
        """Decline if the thread waits for another thread, or polls.

        A session cannot close while its generator waits, and it could while a thread did.
        """
        for body in (function, *effects.scan(self.origins, [function]).functions):
            for call in (node for node in tree.walk_scope(body) if isinstance(node, ast.Call)):
                are_options = all(
                    isinstance(given, ast.Constant) and not isinstance(given.value, str)
                    for given in call.args
                )
                is_wait = (
                    isinstance(call.func, ast.Attribute)
                    and call.func.attr in _WAITS
                    and are_options
                    and {keyword.arg for keyword in call.keywords} <= _WAIT_OPTIONS
                    and not self.origins.calls.callees(call)
                )
                if is_wait or self._polls(call):
                    raise self.queue.refusal_at(
                        call, "its thread waits here, which would keep the session from closing"
                    )

    def _polls(self, call: ast.Call) -> bool:
        """Whether the call is a sleep in a loop that can go round without feeding."""
        if self.origins.external(call.func) != "time.sleep" or not tree.loops_around(call):
            return False
        block = tree.block_of(tree.statement_of(call))
        return not any(tree.statement_of(run) in block for run in self.queue.runs)

    def _check_nothing_waits(self, function: Function, cleanup: threads.Cleanup) -> None:
        """Decline if the program may wait for a signal or a result of the thread.

        A generator runs only when examples are needed.
        """
        bodies = [function, *effects.scan(self.origins, [function]).functions]
        calls = [node for body in bodies for node in tree.walk_scope(body) if isinstance(node, ast.Call)]
        signals = [
            call
            for call in calls
            if isinstance(call.func, ast.Attribute) and call.func.attr in _SIGNALS and not call.args
        ]
        is_awaited = cleanup.is_joined and not is_endless(function) and any(map(changes_objects, bodies))
        if signals or is_awaited:
            raise self.queue.refusal_at(
                [*signals, function][0], "the program may wait for what its thread does"
            )

    def _with_arguments(self, feeder: Feeder, function: Function, call: ast.Call) -> Feeder:
        """Return the feeder with the thread's target and the arguments that it still needs."""
        target, given = arguments.argument(call, 1, "target"), threads.thread_arguments(function, call)
        assert target
        dropped = [
            parameter
            for parameter in given
            if all(self.queue.is_removed(use, feeder) for use in scopes.uses_of(scopes.binding_at(parameter)))
        ]
        kept = [value for parameter, value in given.items() if parameter not in dropped]
        for argument in (target, *kept):
            if not self._means_the_same_at_the_queue(argument):
                raise self.queue.refusal_at(
                    argument,
                    f"its thread is given {tree.brief(argument)}, which is not at hand where it is made",
                )
        return replace(feeder, target=target, arguments=tuple(kept), dropped_parameters=tuple(dropped))

    def _means_the_same_at_the_queue(self, node: ast.expr) -> bool:
        """Whether the expression would have the same value where the queue is made.

        It will be evaluated there, when the first example is needed.
        """
        here, there = tree.scope_of(self.maker.node), tree.scope_of(node)
        if tree.index_of(node) is not tree.index_of(here) or any(
            isinstance(part, ast.Call) for part in ast.walk(node)
        ):
            return False
        for read in scopes.reads_in(node):
            name = scopes.name_of(read) or ""
            if name.partition(".")[0] == scopes.self_name(read):
                if scopes.self_name(here) != scopes.self_name(read) or tree.scope_of(
                    here
                ) is not tree.scope_of(there):
                    return False
            elif not self._is_shared_variable(name, scopes.bindings_of(read)):
                return False
        return True

    def _is_shared_variable(self, name: str, seen: frozenset[Binding]) -> bool:
        """Whether the variable is assigned only once, and is visible where the queue is made."""
        [home, *others] = {scopes.owner_of(binding) for binding in seen}
        here = scopes.scope_at(self.maker.node)
        if others or (home is not here.node and (not isinstance(home, ast.Module) or name in here.local)):
            return False
        assert isinstance(home, tree.ScopeNode)
        assigned = [
            binding
            for binding in scopes.scope(home).bindings.get(name, ())
            if binding.kind is BindingKind.ASSIGNED
        ]
        return len(assigned) + (name in scopes.scope(home).parameters) <= 1 and not any(
            tree.loops_around(assignment.node) for assignment in assigned
        )
