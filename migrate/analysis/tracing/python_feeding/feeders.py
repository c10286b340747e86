"""A queue that Python fills, from a thread or from a loop. The code that fills it becomes a generator."""

import ast
from collections.abc import Iterator
from dataclasses import replace

from migrate.analysis.tf.captures import captures
from migrate.analysis.tf.value_info import structures
from migrate.analysis.tf.value_info.structures import Structure, structures_of
from migrate.analysis.tracing.inventory import Inventory
from migrate.analysis.tracing.python_feeding import enqueues, threads
from migrate.analysis.tracing.python_feeding.bound_late import LateBoundFeeder
from migrate.analysis.tracing.python_feeding.fed_queue import FedQueue, is_endless
from migrate.analysis.tracing.python_feeding.in_main_thread import MainThreadFeeder
from migrate.analysis.tracing.python_feeding.in_own_thread import ThreadFeeder
from migrate.analysis.tracing.runners import is_gauge
from migrate.model.declined import Declined
from migrate.model.legacy import LegacyCall
from migrate.model.pipeline import Feed, Feeder
from migrate.semantic import arguments, destinations, scopes, tree
from migrate.semantic.scopes import BindingKind
from migrate.semantic.tree import Function

# What a session raises at an enqueue once the queue or the session is closed.
_CLOSING_ERRORS = {"CancelledError", "OutOfRangeError", "AbortedError", "KeyboardInterrupt"}


def feeder_of(inventory: Inventory, maker: LegacyCall) -> tuple[Feeder, set[ast.expr]]:
    """Return the code that fills the queue, and the uses of the queue that go away with it, or decline."""
    try:
        return _Examiner(FedQueue(inventory, maker)).feeder(is_bound_late=False)
    except Declined:
        queue = FedQueue(inventory, maker)
        if not _may_be_bound_late(queue):
            raise
    return _Examiner(queue).feeder(is_bound_late=True)


def _may_be_bound_late(queue: FedQueue) -> bool:
    """Whether the queue has one enqueue op, which is kept in a variable, and a `Thread` call may run that."""
    if len(queue.enqueues) != 1 or not tree.assigned_to(queue.enqueues[0]):
        return False
    return bool(threads.thread_calls(queue.origins, queue.maker.node))


class _Examiner:
    """Matches what Python feeds to the components of a queue, and finds the code that does so."""

    def __init__(self, queue: FedQueue) -> None:
        self.queue, self.origins, self.maker = queue, queue.origins, queue.maker

    def feeder(self, is_bound_late: bool) -> tuple[Feeder, set[ast.expr]]:
        """Return the code that fills the queue, and the uses of the queue that go away with it.

        With `is_bound_late`, the feed is left to the session, and the generator made where the thread was.
        """
        origins, closes = self.origins, self.queue.calls_of("close")
        values = (
            arguments.argument(self.queue.enqueues[0], 0, "vals") if len(self.queue.enqueues) == 1 else None
        )
        # Branches may each make a queue with an op of its own, and share the code that reads and closes it.
        own = map(tree.receiver, self.queue.enqueues) if is_bound_late else self.queue.uses
        is_whole = all(origins.of(use) == {self.maker.node} for use in own)
        if not values or not is_whole or not tree.runs_with_statement(self.maker.node):
            at = self.queue.enqueues[0] if values else self.maker.node
            raise self.queue.refusal_at(at, "not by one enqueue op that can be seen")
        if any(map(self._is_read_in_a_helper, self.queue.uses)):
            raise self.queue.refusal_at(self.maker.node, "a helper reads files from it")
        for close in closes:
            self.queue.gone += map(tree.statement_of, self._runs_of(close))
        gauges = {
            use: tree.statement_of(use) for use in self.queue.uses if is_gauge(self.queue.inventory, use)
        }
        feeder = self._bound_late(values) if is_bound_late else self._with_plain_feeds(values)
        feeder = replace(feeder, gauges=tuple(dict.fromkeys(gauges.values())))
        self._check_errors_are_not_caught(feeder)
        if not closes:
            self._check_no_timeout_ends_it(feeder)
        if not is_bound_late:
            self._drop_placeholders(feeder, values)
        allowed = {*gauges, *(tree.receiver(call) for call in (*self.queue.enqueues, *closes))}
        return replace(feeder, gone=tuple(dict.fromkeys(self.queue.gone))), allowed

    def _with_plain_feeds(self, values: ast.expr) -> Feeder:
        """Return the feeder that yields the Python values themselves, which have to be plain to see."""
        feeds = tuple(self._feeds(self.queue.enqueues[0], values))
        many = tree.last_name(self.queue.enqueues[0].func) == "enqueue_many"
        feeder = Feeder(self.maker, many, self._size(values, feeds[0]), feeds, feeds[0].statement)
        is_in_main = all(tree.scope_of(feed.statement) is tree.scope_of(self.maker.node) for feed in feeds)
        kind = MainThreadFeeder if is_in_main else ThreadFeeder
        return kind(self.queue).complete(feeder)

    def _bound_late(self, values: ast.expr) -> Feeder:
        """Return the feeder that yields what the session makes of its feed."""
        feeder = LateBoundFeeder(self.queue).feeder(values)
        for feed in feeder.feeds:
            reads = [*scopes.reads_in(feed.statement)]
            definitions = filter(None, map(scopes.definition, reads))
            for read in (*reads, *(read for value, _ in definitions for read in scopes.reads_in(value))):
                if self._may_be_an_array(read):
                    self._check_is_not_reused(read)
        return feeder

    def _may_be_an_array(self, read: scopes.Variable) -> bool:
        """Whether the variable may hold an array. An object that only has attributes assigned does not."""
        mutated = [
            binding.node for binding in scopes.bindings_of(read) if binding.kind is BindingKind.MUTATED
        ]
        is_object = all(isinstance(change, ast.Attribute) for change in map(scopes.mutation_of, mutated))
        return not is_object and bool(
            structures_of(self.origins, read) & {Structure.ARRAY, Structure.UNKNOWN}
        )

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
        if (
            not types
            or self.maker.get("names")
            or structures.length(self.origins, types) not in (size, None if size == 1 else size)
        ):
            raise self.queue.refusal_at(self.maker.node, "its types cannot be matched to what is enqueued")
        return size

    def _runs_of(self, op: ast.Call) -> list[ast.Call]:
        """Return the `run` calls of an op, and mark them and the op's own statement for removal."""
        runs, statement = enqueues.runs_of(self.origins, op), tree.statement_of(op)
        if runs is None or not (
            scopes.is_plain_assignment(op) or any(tree.contains(run, op) for run in runs)
        ):
            raise self.queue.refusal_at(op, f"{tree.brief(op)} is not only run, by statements of its own")
        if scopes.is_plain_assignment(op):
            self.queue.gone.append(statement)
        self.queue.runs += runs
        return runs

    def _feeds(self, enqueue: ast.Call, values: ast.expr) -> Iterator[Feed]:
        """Yield the Python values that each run of the enqueue op puts in, or decline."""
        origins, runs = self.origins, self._runs_of(enqueue)
        for run in runs or [enqueue]:
            if found := enqueues.feed_of(origins, run, values) if runs else None:
                feed = found[0]
                self.queue.gone += found[1]
            elif runs and tree.contains(run, enqueue) and self._is_python_data(values):
                feed = Feed(tree.statement_of(run), self._by_component(values))
            else:
                raise self.queue.refusal_at(run, "what is fed cannot be matched to its components")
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
                            raise self.queue.refusal_at(
                                statement, "the feeder catches the error of a value that does not fit"
                            )

    def _check_no_timeout_ends_it(self, feeder: Feeder) -> None:
        """Decline if the program may take a timeout for the end of the data.

        A queue that nobody closes waits for ever. A dataset ends with its generator.
        """
        if isinstance(feeder.body, Function) and is_endless(feeder.body):
            return
        for module in self.origins.program.mentioning(
            r"timeout_in_ms|DeadlineExceededError", self.maker.node, True
        ):
            why = (
                f"nothing closes it, so {module.source.path.name} may take a timeout for the end of the data"
            )
            raise self.queue.refusal_at(self.maker.node, why)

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
                if all(self.queue.is_removed(read, feeder) for read in reads):
                    self.queue.gone.append(tree.statement_of(made))
