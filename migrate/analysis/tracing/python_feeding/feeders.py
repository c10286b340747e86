"""A queue that Python fills, from a thread or from a loop. The code that fills it becomes a generator."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from migrate.analysis.tf import advice, effects, numbers, structures
from migrate.analysis.tf.captures import captures
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tf.structures import Structure, structures_of
from migrate.analysis.tracing.inventory import Inventory
from migrate.analysis.tracing.python_feeding import enqueues, threads
from migrate.analysis.tracing.runners import is_gauge
from migrate.model.declined import Declined
from migrate.model.legacy import LegacyCall
from migrate.model.pipeline import Feed, Feeder
from migrate.semantic import arguments, destinations, scopes, tree
from migrate.semantic.scopes import Binding, BindingKind
from migrate.semantic.tree import Function

_MOST_HELPERS = 3
# Calls that wait for another thread, where they have no arguments but these.
_WAITS, _WAIT_OPTIONS = ("get", "wait", "acquire", "recv"), {"block", "timeout", "blocking"}
# What a session raises at an enqueue once the queue or the session is closed.
_CLOSING_ERRORS = {"CancelledError", "OutOfRangeError", "AbortedError", "KeyboardInterrupt"}
_SIGNALS = ("set", "notify", "notify_all", "notifyAll", "task_done")


def feeder_of(inventory: Inventory, maker: LegacyCall) -> tuple[Feeder, set[ast.expr]]:
    """Return the code that fills the queue, and the uses of the queue that go away with it, or decline."""
    return _Examiner(inventory, maker).feeder()


class _Examiner:
    def __init__(self, inventory: Inventory, maker: LegacyCall) -> None:
        self.inventory, self.origins, self.maker = inventory, inventory.origins, maker
        self.uses = inventory.trails[maker].uses
        self.enqueues = self._calls("enqueue", "enqueue_many")
        self.gone: list[ast.stmt] = []
        # The calls of `run` that go.
        self.runs: list[ast.Call] = []

    def _calls(self, *methods: str) -> list[ast.Call]:
        """Return the calls of the named methods on the queue."""
        return [found[1] for use in self.uses if (found := tree.method_call_on(use)) and found[0] in methods]

    def _declined(self, node: ast.expr | ast.stmt, why: str) -> Declined:
        """Return a refusal of this queue, with advice on how to convert it by hand."""
        next_step = advice.for_queue_without_runner(self.origins, self.maker, self.enqueues)
        return Declined(node, f"this queue is filled from Python, and {why}", next_step)

    def feeder(self) -> tuple[Feeder, set[ast.expr]]:
        """Return the code that fills the queue, and the uses of the queue that go away with it."""
        origins, closes = self.origins, self._calls("close")
        values = arguments.argument(self.enqueues[0], 0, "vals") if len(self.enqueues) == 1 else None
        is_whole = all(len(origins.of(use)) == 1 for use in self.uses) and tree.runs_with_statement(
            self.maker.node
        )
        if not values or not is_whole:
            raise self._declined(self.maker.node, "not by one enqueue op that can be seen")
        if any(map(self._is_read_in_a_helper, self.uses)):
            raise self._declined(self.maker.node, "a helper reads files from it")
        found = tuple(self._feeds(self.enqueues[0], values))
        for close in closes:
            self.gone += map(tree.statement_of, self._runs_of(close))
        gauges = {use: tree.statement_of(use) for use in self.uses if is_gauge(self.inventory, use)}
        many = tree.last_name(self.enqueues[0].func) == "enqueue_many"
        feeder = Feeder(
            self.maker,
            many,
            self._size(values, found[0]),
            found,
            found[0].statement,
            gauges=tuple(dict.fromkeys(gauges.values())),
        )
        is_in_main = all(tree.scope_of(feed.statement) is tree.scope_of(self.maker.node) for feed in found)
        feeder = self._in_main_thread(feeder) if is_in_main else self._in_a_thread(feeder)
        self._check_errors_are_not_caught(feeder)
        if not closes:
            self._check_no_timeout_ends_it(feeder)
        self._drop_placeholders(feeder, values)
        allowed = {*gauges, *(tree.receiver(call) for call in (*self.enqueues, *closes))}
        return replace(feeder, gone=tuple(dict.fromkeys(self.gone))), allowed

    def _is_read_in_a_helper(self, use: ast.expr) -> bool:
        """Whether a reader takes file names from the queue in another function.

        Such a helper is split for its other callers, and this queue keeps the old half.
        """
        call = arguments.call_given(use)
        is_read = call is not None and tree.last_name(call.func) in ("read", "read_up_to")
        return is_read and tree.scope_of(use) is not tree.scope_of(self.maker.node)

    def _size(self, values: ast.expr, feed: Feed) -> int:
        """Return the number of the queue's components. Decline unless its dtypes are as many."""
        size, types = (
            len(enqueues.components(self.origins, values)) if feed.is_row else len(feed.values),
            self.maker.get("dtypes"),
        )
        if not types or structures.length(self.origins, types) not in (size, None if size == 1 else size):
            raise self._declined(self.maker.node, "its types cannot be matched to what is enqueued")
        return size

    def _runs_of(self, op: ast.Call) -> list[ast.Call]:
        """Return the `run` calls of an op, and mark them and the op's own statement for removal."""
        runs, statement = enqueues.runs_of(self.origins, op), tree.statement_of(op)
        if runs is None or not (
            scopes.is_plain_assignment(op) or any(tree.contains(run, op) for run in runs)
        ):
            raise self._declined(op, f"{tree.brief(op)} is not only run, by statements of its own")
        self.gone += [statement] * scopes.is_plain_assignment(op)
        self.runs += runs
        return runs

    def _feeds(self, enqueue: ast.Call, values: ast.expr) -> Iterator[Feed]:
        """Yield the Python values that each run of the enqueue op puts in, or decline."""
        origins, runs = self.origins, self._runs_of(enqueue)
        for run in runs or [enqueue]:
            if found := enqueues.feed_of(origins, run, values) if runs else None:
                feed = found[0]
                self.gone += found[1]
            elif runs and tree.contains(run, enqueue) and self._is_python_data(values):
                feed = Feed(tree.statement_of(run), self._by_component(values))
            else:
                raise self._declined(run, "what is fed cannot be matched to its components")
            for value in feed.values:
                self._check_is_not_reused(value)
            yield feed

    def _by_component(self, values: ast.expr) -> tuple[ast.expr, ...]:
        """Return the items of a literal list or tuple, or else the value alone."""
        return tuple(values.elts) if isinstance(values, ast.List | ast.Tuple) else (values,)

    def _is_python_data(self, values: ast.expr) -> bool:
        """Whether the enqueued values are Python or NumPy data, and no tensors."""
        plain = {Structure.INTEGER, Structure.FLOAT, Structure.ARRAY, Structure.OTHER}
        kinds = [structures_of(self.origins, component) for component in self._by_component(values)]
        is_spelled = isinstance(values, ast.List | ast.Tuple)
        is_clear = not any(Structure.TENSOR in kind for kind in kinds) if is_spelled else kinds[0] <= plain
        return is_clear and not captures(self.origins, values)

    def _check_is_not_reused(self, value: ast.expr) -> None:
        """Decline if a fed array is filled again in place for the next feed.

        A dataset may hold on to the array's memory while the next one is being made.
        """
        seen = (
            scopes.bindings_of(value) if isinstance(value, scopes.Variable) and scopes.name_of(value) else ()
        )
        is_filled = any(binding.kind is BindingKind.MUTATED for binding in seen)
        loops = tree.loops_around(value) or [tree.scope_of(value)]
        if is_filled and not scopes.is_assigned_first(scopes.name_of(value) or "", value, loops[0]):
            raise Declined(
                value,
                f"{tree.brief(value)} is filled again after it was fed",
                "Feed a copy of it, then run fix again.",
            )

    def _in_main_thread(self, feeder: Feeder) -> Feeder:
        """Return the feeder with the statement that fills the queue as its body, or decline.

        That statement now runs when its examples are needed, so it may do nothing but compute them.
        """
        first = feeder.feeds[0].statement
        body = [*(block for block in tree.enclosing(first) if isinstance(block, tree.Loop)), first][0]
        if not all(tree.contains(body, feed.statement) for feed in feeder.feeds) or tree.start(
            body
        ) < tree.start(self.maker.node):
            raise self._declined(first, "in several places")
        self._check_can_yield([body])
        values = [value for feed in feeder.feeds for value in feed.values]
        found = effects.scan(self.origins, [body, *values], frozenset(self.runs))
        has_effects = set(found.effects) - {Effect.SYSTEM} or any(
            map(_changes_objects, (body, *found.functions))
        )
        if has_effects or self._shares_variables(body, feeder) or self._is_overtaken(body):
            raise self._declined(body, "the code that fills it would not do the same if it ran later")
        return replace(feeder, body=body)

    def _is_overtaken(self, body: ast.stmt) -> bool:
        """Whether the feeding code may not run at all, or later code may change or close its input."""
        blocks = [block for block in tree.enclosing(body)[:-1] if not tree.contains(block, self.maker.node)]
        items = [item.context_expr for block in blocks for item in getattr(block, "items", ())]
        are_sessions = all(isinstance(block, ast.With) for block in blocks) and all(
            re.search("Session|as_default|device|_scope", tree.text_of(item)) for item in items
        )
        later = [
            following
            for outer in tree.enclosing(body)
            for following in tree.block_of(outer)
            if tree.start(following) > tree.start(body)
        ]
        code = [statement for statement in later if not isinstance(statement, Function)]
        closes = any(self._closes_a_file(node) for statement in code for node in ast.walk(statement))
        return (
            not are_sessions
            or closes
            or any(map(_changes_objects, (*code, *effects.scan(self.origins, code).functions)))
        )

    def _closes_a_file(self, node: ast.AST) -> bool:
        """Whether the node is the `close` method of something that may not be TensorFlow's."""
        if not isinstance(node, ast.Attribute) or node.attr != "close":
            return False
        makers = [value for value in self.origins.of(node.value) if isinstance(value, ast.Call)]
        return not makers or not all(self.origins.external(maker.func).startswith("tf.") for maker in makers)

    def _shares_variables(self, body: ast.stmt, feeder: Feeder) -> bool:
        """Whether other code uses what the feeding code assigns, or later changes what it reads."""
        scope = scopes.scope_at(body)
        made = scope.made_in(body)
        if isinstance(scope.node, ast.ClassDef) or any(
            not tree.contains(body, use) for binding in made for use in scopes.uses_of(binding)
        ):
            return True
        names = {scopes.name_of(read) or "" for read in scopes.reads_in(body) if not self._goes(read, feeder)}
        outer = [binding for name in names for binding in scope.bindings.get(name, ()) if binding not in made]
        assigned = {binding.name for binding in made}
        reads_own = any(
            binding not in made and binding.kind is not BindingKind.OUTSIDE
            for read in scopes.reads_in(body)
            if scopes.name_of(read) in assigned
            for binding in scopes.bindings_of(read)
        )
        return reads_own or any(
            tree.start(binding.node) > tree.start(body) and binding.name not in assigned for binding in outer
        )

    def _in_a_thread(self, feeder: Feeder) -> Feeder:
        """Return the feeder with the thread's function as its body, and with that thread's details."""
        origins = self.origins
        functions, delegations = self._generators(feeder)
        self._check_can_yield([*functions])
        top = functions[-1]
        call = threads.call_that_runs(origins, top)
        remains = threads.of_call(origins, call) if call else threads.of_subclass(origins, top)
        if not remains:
            raise self._declined(call or top, "the program watches or keeps the thread that fills it")
        count = self._thread_count(call) if call else None
        self._check_never_blocks(top)
        self._check_nothing_waits(top, remains)
        self.gone += remains.gone
        feeder = replace(
            feeder, body=top, threads=count, delegations=delegations, emptied=tuple(remains.emptied)
        )
        if call:
            return self._with_arguments(feeder, top, call)
        if tree.scope_of(tree.scope_of(self.maker.node)) is not tree.scope_of(top):
            raise self._declined(top, "the thread that fills it is not the object that makes it")
        return feeder

    def _generators(self, feeder: Feeder) -> tuple[list[Function], tuple[ast.Expr, ...]]:
        """Return the functions that become generators, and the calls between them.

        They are ordered from the function that feeds up to the function that the thread runs.
        """
        origins = self.origins
        functions: list[Function] = []
        delegations: list[ast.Expr] = []
        homes = {tree.scope_of(feed.statement) for feed in feeder.feeds}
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
        raise self._declined(feeder.feeds[0].statement, "not by one thread, or by one loop next to it")

    def _check_can_yield(self, bodies: list[ast.stmt]) -> None:
        """Decline if the code cannot become a generator, or runs the session for other things."""
        for node in (part for body in bodies for part in tree.walk_scope(body)):
            is_result = isinstance(node, ast.Return) and (node.value or not isinstance(bodies[0], Function))
            catches_all = (
                isinstance(node, ast.ExceptHandler)
                and tree.last_name(node.type or node) in ("", "BaseException")
                and not isinstance(node.type, ast.Tuple)
            )
            if (
                is_result
                or catches_all
                or isinstance(node, ast.Yield | ast.YieldFrom)
                or getattr(node, "decorator_list", None)
            ):
                raise self._declined(
                    tree.statement_of(node), "this keeps the code that fills it from being a generator"
                )
        for node in effects.scan(self.origins, bodies).effects.get(Effect.SESSION, ()):
            if node not in self.runs:
                raise self._declined(node, "the code that fills it also runs the session for something else")

    def _thread_count(self, call: ast.Call) -> ast.expr | int | None:
        """Return how many threads run the feeder, as a number or as an expression that the queue can see."""
        here, loops = tree.scope_of(call), tree.loops_around(call)
        is_started_again = (
            isinstance(here, Function)
            and here is not tree.scope_of(self.maker.node)
            and destinations.runs_repeatedly(self.origins, here)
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
        raise self._declined(call, "by threads whose number cannot be seen where the queue is made")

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
                    raise self._declined(
                        call, "its thread waits here, which would keep the session from closing"
                    )

    def _polls(self, call: ast.Call) -> bool:
        """Whether the call is a sleep in a loop that can go round without feeding."""
        if self.origins.external(call.func) != "time.sleep" or not tree.loops_around(call):
            return False
        block = tree.block_of(tree.statement_of(call))
        return not any(tree.statement_of(run) in block for run in self.runs)

    def _check_errors_are_not_caught(self, feeder: Feeder) -> None:
        """Decline if the feeder may catch the error that a bad value raises.

        From a generator, that error is raised where the batch is read.
        """
        for statement in (*(feed.statement for feed in feeder.feeds), *feeder.delegations):
            for block in tree.enclosing(statement):
                if (
                    isinstance(block, ast.Try)
                    and tree.contains(feeder.body, block)
                    and tree.within(statement, block.body)
                ):
                    for handler in block.handlers:
                        caught = getattr(handler.type, "elts", [handler.type or handler])
                        if not {tree.last_name(error) for error in caught} <= _CLOSING_ERRORS:
                            raise self._declined(
                                statement, "the feeder catches the error of a value that does not fit"
                            )

    def _check_no_timeout_ends_it(self, feeder: Feeder) -> None:
        """Decline if the program may take a timeout for the end of the data.

        A queue that nobody closes waits for ever. A dataset ends with its generator.
        """
        if isinstance(feeder.body, Function) and _is_endless(feeder.body):
            return
        for module in self.origins.program.mentioning(
            r"timeout_in_ms|DeadlineExceededError", self.maker.node, True
        ):
            why = (
                f"nothing closes it, so {module.source.path.name} may take a timeout for the end of the data"
            )
            raise self._declined(self.maker.node, why)

    def _check_nothing_waits(self, function: Function, remains: threads.Remains) -> None:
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
        is_awaited = remains.is_joined and not _is_endless(function) and any(map(_changes_objects, bodies))
        if signals or is_awaited:
            raise self._declined([*signals, function][0], "the program may wait for what its thread does")

    def _with_arguments(self, feeder: Feeder, function: Function, call: ast.Call) -> Feeder:
        """Return the feeder with the thread's target and the arguments that it still needs."""
        target, given = arguments.argument(call, 1, "target"), threads.passed(function, call)
        assert target
        dropped = [
            parameter
            for parameter in given
            if all(self._goes(use, feeder) for use in scopes.uses_of(scopes.binding_at(parameter)))
        ]
        kept = [value for parameter, value in given.items() if parameter not in dropped]
        for argument in (target, *kept):
            if not self._means_the_same_at_the_queue(argument):
                raise self._declined(
                    argument,
                    f"its thread is given {tree.brief(argument)}, which is not at hand where it is made",
                )
        return replace(feeder, target=target, arguments=tuple(kept), dropped_parameters=tuple(dropped))

    def _goes(self, use: ast.AST, feeder: Feeder) -> bool:
        """Whether the use lies in code that the rewrite removes."""
        is_yielded = tree.within(use, [value for feed in feeder.feeds for value in feed.values])
        return not is_yielded and tree.within(
            use, [*self.gone, *feeder.emptied, *(feed.statement for feed in feeder.feeds)]
        )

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
        [home, *others] = {scopes.home_of(binding) for binding in seen}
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

    def _drop_placeholders(self, feeder: Feeder, values: ast.expr) -> None:
        """Mark for removal the placeholders that nothing else reads, and the list of them."""
        slots = [
            enqueues.placeholder_of(self.origins, component)
            for component in enqueues.components(self.origins, values)
        ]
        lists = [value for value in self.origins.of(values) if isinstance(value, ast.List | ast.Tuple)]
        for made in (*lists, *filter(None, slots)):
            target = tree.assigned_to(made)
            if target and scopes.name_of(target) and all(slots):
                reads = destinations.all_reads(self.origins, scopes.binding_at(target))
                self.gone += [tree.statement_of(made)] * all(self._goes(read, feeder) for read in reads)


def _is_endless(function: Function) -> bool:
    """Whether the function has a loop that goes on until it is told to stop."""
    loops = [
        node
        for node in tree.walk_scope(function)
        if isinstance(node, ast.While) and not tree.loops_around(node)
    ]
    return any(
        not any(isinstance(part, ast.Compare) for part in ast.walk(loop.test))
        and not any(
            isinstance(node, ast.Break | ast.Return) and not _obeys_coordinator(node)
            for node in tree.walk_scope(loop)
        )
        for loop in loops
    )


def _obeys_coordinator(jump: ast.AST) -> bool:
    """Whether a `break` or `return` stands directly under a test of `should_stop`."""
    outer = tree.parent(jump)
    return isinstance(outer, ast.If) and "should_stop" in tree.text_of(outer.test)


def _changes_objects(code: ast.stmt) -> bool:
    """Whether the code assigns an attribute, or changes a variable that is not its own."""
    own = (
        scopes.scope(code).local
        if isinstance(code, Function)
        else {
            binding.name
            for binding in scopes.scope_at(code).made_in(code)
            if binding.kind is BindingKind.ASSIGNED
        }
    )
    for node in tree.walk_scope(code):
        is_stored = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        is_changed = (
            isinstance(node, scopes.Variable)
            and scopes.changes_contents(node)
            and scopes.name_of(node) not in own
        )
        if is_stored or is_changed or isinstance(node, ast.Global | ast.Nonlocal):
            return True
    return False
