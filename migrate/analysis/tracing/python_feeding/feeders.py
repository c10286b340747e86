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
    """The queue's feeder, and the uses of the queue that go away with it."""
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
        return [found[1] for use in self.uses if (found := tree.method_call_on(use)) and found[0] in methods]

    def _declined(self, node: ast.expr | ast.stmt, why: str) -> Declined:
        next_step = advice.for_queue_without_runner(self.origins, self.maker, self.enqueues)
        return Declined(node, f"this queue is filled from Python, and {why}", next_step)

    def feeder(self) -> tuple[Feeder, set[ast.expr]]:
        origins, closes = self.origins, self._calls("close")
        values = arguments.argument(self.enqueues[0], 0, "vals") if len(self.enqueues) == 1 else None
        is_whole = all(len(origins.of(each)) == 1 for each in self.uses) and tree.runs_with_statement(
            self.maker.node
        )
        if not values or not is_whole:
            raise self._declined(self.maker.node, "not by one enqueue op that can be seen")
        if any(map(self._is_read_in_a_helper, self.uses)):
            raise self._declined(self.maker.node, "a helper reads files from it")
        found = tuple(self._feeds(self.enqueues[0], values))
        for each in closes:
            self.gone += map(tree.statement_of, self._runs_of(each))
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
        is_in_main = all(tree.scope_of(each.statement) is tree.scope_of(self.maker.node) for each in found)
        feeder = self._in_main_thread(feeder) if is_in_main else self._in_a_thread(feeder)
        self._check_errors_are_not_caught(feeder)
        if not closes:
            self._check_no_timeout_ends_it(feeder)
        self._drop_placeholders(feeder, values)
        allowed = {*gauges, *(tree.receiver(each) for each in (*self.enqueues, *closes))}
        return replace(feeder, gone=tuple(dict.fromkeys(self.gone))), allowed

    def _is_read_in_a_helper(self, use: ast.expr) -> bool:
        """Such a helper is split for its other callers, and this queue keeps the old half."""
        call = arguments.call_given(use)
        is_read = call is not None and tree.last_name(call.func) in ("read", "read_up_to")
        return is_read and tree.scope_of(use) is not tree.scope_of(self.maker.node)

    def _size(self, values: ast.expr, feed: Feed) -> int:
        size, types = (
            len(enqueues.components(self.origins, values)) if feed.is_row else len(feed.values),
            self.maker.get("dtypes"),
        )
        if not types or structures.length(self.origins, types) not in (size, None if size == 1 else size):
            raise self._declined(self.maker.node, "its types cannot be matched to what is enqueued")
        return size

    def _runs_of(self, op: ast.Call) -> list[ast.Call]:
        """The op's own statement goes with them."""
        runs, statement = enqueues.runs_of(self.origins, op), tree.statement_of(op)
        if runs is None or not (
            scopes.is_plain_assignment(op) or any(tree.contains(each, op) for each in runs)
        ):
            raise self._declined(op, f"{tree.brief(op)} is not only run, by statements of its own")
        self.gone += [statement] * scopes.is_plain_assignment(op)
        self.runs += runs
        return runs

    def _feeds(self, enqueue: ast.Call, values: ast.expr) -> Iterator[Feed]:
        origins, runs = self.origins, self._runs_of(enqueue)
        for run in runs or [enqueue]:
            if found := enqueues.feed_of(origins, run, values) if runs else None:
                feed = found[0]
                self.gone += found[1]
            elif runs and tree.contains(run, enqueue) and self._is_python_data(values):
                feed = Feed(tree.statement_of(run), self._by_component(values))
            else:
                raise self._declined(run, "what is fed cannot be matched to its components")
            for each in feed.values:
                self._check_is_not_reused(each)
            yield feed

    def _by_component(self, values: ast.expr) -> tuple[ast.expr, ...]:
        """A list or a tuple has one item for each component."""
        return tuple(values.elts) if isinstance(values, ast.List | ast.Tuple) else (values,)

    def _is_python_data(self, values: ast.expr) -> bool:
        plain = {Structure.INTEGER, Structure.FLOAT, Structure.ARRAY, Structure.OTHER}
        kinds = [structures_of(self.origins, each) for each in self._by_component(values)]
        is_spelled = isinstance(values, ast.List | ast.Tuple)
        is_clear = not any(Structure.TENSOR in each for each in kinds) if is_spelled else kinds[0] <= plain
        return is_clear and not captures(self.origins, values)

    def _check_is_not_reused(self, value: ast.expr) -> None:
        """A dataset may hold on to the array's memory while the next one is being made."""
        seen = (
            scopes.bindings_of(value) if isinstance(value, scopes.Variable) and scopes.name_of(value) else ()
        )
        is_filled = any(each.kind is BindingKind.MUTATED for each in seen)
        loops = tree.loops_around(value) or [tree.scope_of(value)]
        if is_filled and not scopes.is_assigned_first(scopes.name_of(value) or "", value, loops[0]):
            raise Declined(
                value,
                f"{tree.brief(value)} is filled again after it was fed",
                "Feed a copy of it, then run fix again.",
            )

    def _in_main_thread(self, feeder: Feeder) -> Feeder:
        """The loop now runs when its examples are needed, so it may only work them out."""
        first = feeder.feeds[0].statement
        body = [*(each for each in tree.enclosing(first) if isinstance(each, tree.Loop)), first][0]
        if not all(tree.contains(body, each.statement) for each in feeder.feeds) or tree.start(
            body
        ) < tree.start(self.maker.node):
            raise self._declined(first, "in several places")
        self._check_can_yield([body])
        values = [each for feed in feeder.feeds for each in feed.values]
        found = effects.scan(self.origins, [body, *values], frozenset(self.runs))
        has_effects = set(found.effects) - {Effect.SYSTEM} or any(
            map(_changes_objects, (body, *found.functions))
        )
        if has_effects or self._shares_variables(body, feeder) or self._is_overtaken(body):
            raise self._declined(body, "the code that fills it would not do the same if it ran later")
        return replace(feeder, body=body)

    def _is_overtaken(self, body: ast.stmt) -> bool:
        """Whether it may not run at all, or what follows may change or close what it reads."""
        blocks = [each for each in tree.enclosing(body)[:-1] if not tree.contains(each, self.maker.node)]
        items = [item.context_expr for each in blocks for item in getattr(each, "items", ())]
        are_sessions = all(isinstance(each, ast.With) for each in blocks) and all(
            re.search("Session|as_default|device|_scope", tree.text_of(each)) for each in items
        )
        later = [
            e
            for each in tree.enclosing(body)
            for e in tree.block_of(each)
            if tree.start(e) > tree.start(body)
        ]
        code = [each for each in later if not isinstance(each, Function)]
        closes = any(self._closes_a_file(node) for each in code for node in ast.walk(each))
        return (
            not are_sessions
            or closes
            or any(map(_changes_objects, (*code, *effects.scan(self.origins, code).functions)))
        )

    def _closes_a_file(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Attribute) or node.attr != "close":
            return False
        makers = [each for each in self.origins.of(node.value) if isinstance(each, ast.Call)]
        return not makers or not all(self.origins.external(each.func).startswith("tf.") for each in makers)

    def _shares_variables(self, body: ast.stmt, feeder: Feeder) -> bool:
        """Whether later code reads what it assigns, or changes what it reads."""
        scope = scopes.scope_at(body)
        made = scope.made_in(body)
        if isinstance(scope.node, ast.ClassDef) or any(
            not tree.contains(body, use) for each in made for use in scopes.uses_of(each)
        ):
            return True
        names = {scopes.name_of(each) or "" for each in scopes.reads_in(body) if not self._goes(each, feeder)}
        outer = [b for name in names for b in scope.bindings.get(name, ()) if b not in made]
        assigned = {each.name for each in made}
        reads_own = any(
            b not in made and b.kind is not BindingKind.OUTSIDE
            for each in scopes.reads_in(body)
            if scopes.name_of(each) in assigned
            for b in scopes.bindings_of(each)
        )
        return reads_own or any(
            tree.start(each.node) > tree.start(body) and each.name not in assigned for each in outer
        )

    def _in_a_thread(self, feeder: Feeder) -> Feeder:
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
        """From the function that feeds up to the one that the thread runs, and the calls between them."""
        origins = self.origins
        functions: list[Function] = []
        delegations: list[ast.Expr] = []
        homes = {tree.scope_of(each.statement) for each in feeder.feeds}
        while (
            len(homes) == 1 and isinstance(home := homes.pop(), Function) and len(functions) <= _MOST_HELPERS
        ):
            functions.append(home)
            if threads.call_that_runs(origins, home) or threads.is_run_method(origins, home):
                return functions, tuple(delegations)
            calls = [tree.call_of(each) for each in origins.calls.references(home)]
            statements = [s for each in calls if each and isinstance(s := tree.parent(each), ast.Expr)]
            is_plain = len(statements) == len(calls) and all(
                c and len(origins.calls.callees(c)) == 1 for c in calls
            )
            delegations += statements
            homes = set(map(tree.scope_of, statements)) if is_plain else set()
        raise self._declined(feeder.feeds[0].statement, "not by one thread, or by one loop next to it")

    def _check_can_yield(self, bodies: list[ast.stmt]) -> None:
        for node in (each for body in bodies for each in tree.walk_scope(body)):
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
        """A session cannot close while its generator waits, and it could while a thread did."""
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
        """Whether it is a sleep in a loop that can go round without feeding."""
        if self.origins.external(call.func) != "time.sleep" or not tree.loops_around(call):
            return False
        block = tree.block_of(tree.statement_of(call))
        return not any(tree.statement_of(run) in block for run in self.runs)

    def _check_errors_are_not_caught(self, feeder: Feeder) -> None:
        """A bad value raised in the feeder. From a generator, it raises where the batch is read."""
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
        """A queue that nobody closes waits for ever. A dataset ends with its generator."""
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
        """A generator runs only when examples are needed, so the program must not wait for what it does."""
        bodies = [function, *effects.scan(self.origins, [function]).functions]
        calls = [each for body in bodies for each in tree.walk_scope(body) if isinstance(each, ast.Call)]
        signals = [
            each
            for each in calls
            if isinstance(each.func, ast.Attribute) and each.func.attr in _SIGNALS and not each.args
        ]
        is_awaited = remains.is_joined and not _is_endless(function) and any(map(_changes_objects, bodies))
        if signals or is_awaited:
            raise self._declined([*signals, function][0], "the program may wait for what its thread does")

    def _with_arguments(self, feeder: Feeder, function: Function, call: ast.Call) -> Feeder:
        target, given = arguments.argument(call, 1, "target"), threads.passed(function, call)
        assert target
        dropped = [
            each
            for each in given
            if all(self._goes(use, feeder) for use in scopes.uses_of(scopes.binding_at(each)))
        ]
        kept = [value for each, value in given.items() if each not in dropped]
        for each in (target, *kept):
            if not self._means_the_same_at_the_queue(each):
                raise self._declined(
                    each, f"its thread is given {tree.brief(each)}, which is not at hand where it is made"
                )
        return replace(feeder, target=target, arguments=tuple(kept), dropped_parameters=tuple(dropped))

    def _goes(self, use: ast.AST, feeder: Feeder) -> bool:
        is_yielded = tree.within(use, [value for each in feeder.feeds for value in each.values])
        return not is_yielded and tree.within(
            use, [*self.gone, *feeder.emptied, *(each.statement for each in feeder.feeds)]
        )

    def _means_the_same_at_the_queue(self, node: ast.expr) -> bool:
        """It is evaluated there, when the first example is needed."""
        here, there = tree.scope_of(self.maker.node), tree.scope_of(node)
        if tree.index_of(node) is not tree.index_of(here) or any(
            isinstance(each, ast.Call) for each in ast.walk(node)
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
        [home, *others] = {scopes.home_of(each) for each in seen}
        here = scopes.scope_at(self.maker.node)
        if others or (home is not here.node and (not isinstance(home, ast.Module) or name in here.local)):
            return False
        assert isinstance(home, tree.ScopeNode)
        assigned = [
            each for each in scopes.scope(home).bindings.get(name, ()) if each.kind is BindingKind.ASSIGNED
        ]
        return len(assigned) + (name in scopes.scope(home).parameters) <= 1 and not any(
            tree.loops_around(e.node) for e in assigned
        )

    def _drop_placeholders(self, feeder: Feeder, values: ast.expr) -> None:
        """Those that nothing else reads, and the list that held them."""
        slots = [
            enqueues.placeholder_of(self.origins, each) for each in enqueues.components(self.origins, values)
        ]
        lists = [each for each in self.origins.of(values) if isinstance(each, ast.List | ast.Tuple)]
        for made in (*lists, *filter(None, slots)):
            target = tree.assigned_to(made)
            if target and scopes.name_of(target) and all(slots):
                reads = destinations.all_reads(self.origins, scopes.binding_at(target))
                self.gone += [tree.statement_of(made)] * all(self._goes(each, feeder) for each in reads)


def _is_endless(function: Function) -> bool:
    """Whether it goes on until it is told to stop."""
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
    outer = tree.parent(jump)
    return isinstance(outer, ast.If) and "should_stop" in tree.text_of(outer.test)


def _changes_objects(code: ast.stmt) -> bool:
    """Or variables that are not its own."""
    own = (
        scopes.scope(code).local
        if isinstance(code, Function)
        else {b.name for b in scopes.scope_at(code).made_in(code) if b.kind is BindingKind.ASSIGNED}
    )
    for each in tree.walk_scope(code):
        is_stored = isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Store)
        is_changed = (
            isinstance(each, scopes.Variable)
            and scopes.changes_contents(each)
            and scopes.name_of(each) not in own
        )
        if is_stored or is_changed or isinstance(each, ast.Global | ast.Nonlocal):
            return True
    return False
