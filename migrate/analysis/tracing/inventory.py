"""Lists the legacy calls, and accounts for every use of each queue and reader."""

import ast
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from migrate.analysis.tf import legacy_calls
from migrate.analysis.tf.reads import key_and_value
from migrate.analysis.tracing.iterator_sources import sources_behind
from migrate.analysis.tracing.links import Links
from migrate.model.declined import Declined
from migrate.model.findings import Line
from migrate.model.legacy import APIS, Kind, LegacyCall, Trait
from migrate.model.pipeline import QueueRead
from migrate.semantic import arguments, destinations, invariance, scopes, tree
from migrate.semantic.destinations import Trail
from migrate.semantic.origins import ANY, Origins

QUEUES = (Kind.PRODUCER, Kind.QUEUE, Kind.PREFETCH)
_READS = ("read", "read_up_to")
_DEQUEUES = ("dequeue", "dequeue_many", "dequeue_up_to")


class Inventory:
    """The legacy calls in some files, the reads of their queues, and where each queue and reader goes."""

    def __init__(
        self, origins: Origins, links: Links, paths: Iterable[Path], left_out: Collection[Line]
    ) -> None:
        self.origins = origins
        self.links = links
        self.calls: dict[ast.AST, LegacyCall] = {}
        self.queue_reads: dict[ast.AST, QueueRead] = {}
        self.trails: dict[LegacyCall, Trail] = {}
        # Statements that only served a queue's shapes or types, and go with it.
        self.idle: set[ast.stmt] = set()
        # Legacy calls that are named without being called: the class of a slim reader, or a declined one.
        self.values: dict[ast.expr, str] = {}
        for module in filter(None, map(origins.program.module, paths)):
            for node, name in legacy_calls.mentions(origins, module):
                if not left_out or tree.source_of(node).place(node).start_line not in left_out:
                    with links.guarding(node):
                        self._add(node, name)
        for call in [call for call in self.of_kind(Kind.UNSUPPORTED) if self._serves_a_known_queue(call)]:
            del self.calls[call.node]
        for call in self.of_kind(*Kind):
            with links.guarding(call.node):
                legacy_calls.check(call)
        for call in self.of_kind(Kind.READER, Kind.FILES, *QUEUES):
            self.trails[call] = destinations.follow(origins, call.node)
            for use in self.trails[call].uses:
                self._add_queue_read(use)
        self._add_iterator_sources()
        for call in [call for call in self.of_kind(Kind.CHOOSER) if call.node not in links.declined]:
            with links.guarding(call.node):
                self._add_chosen_read(call)
        for queue_read in self.queue_reads.values():
            self.queue_reads[queue_read.call] = replace(queue_read, owns_reader=self._owns_reader(queue_read))

    def of_kind(self, *kinds: Kind) -> list[LegacyCall]:
        """Return the legacy calls of the given kinds."""
        return [call for call in self.calls.values() if call.kind in kinds]

    def made_by(self, node: ast.expr, *kinds: Kind) -> tuple[LegacyCall, ...]:
        """Return the legacy calls of the given kinds whose result the node may be."""
        found = (self.calls.get(value) for value in self.origins.of(node) if isinstance(value, ast.Call))
        return tuple(
            sorted(
                (call for call in found if call and call.kind in kinds),
                key=lambda call: tree.order(call.node),
            )
        )

    def shared_queue(self, loop: ast.AST, call: ast.Call) -> ast.expr | None:
        """Return the queue that the call reads or is passed, if the loop always has the same one."""
        given = [self.queue_reads[call].queue] if call in self.queue_reads else arguments.every_argument(call)
        queues = (argument for argument in given if self.made_by(argument, *QUEUES))
        return next((queue for queue in queues if invariance.is_loop_invariant(loop, queue)), None)

    def _serves_a_known_queue(self, call: LegacyCall) -> bool:
        """Whether the call makes or adds a runner for a queue that a legacy call made."""
        given = arguments.every_argument(call.node)
        return call.has(Trait.RUNS) and any(
            legacy_calls.made_by(self.origins, argument) for argument in given
        )

    def _add(self, node: ast.expr, name: str) -> None:
        """Record the calls that one mention of a legacy name leads to. Decline if it is used as a value."""
        trail = Trail([node]) if tree.call_of(node) else destinations.follow(self.origins, node)
        for use in (*trail.uses, *trail.escapes):
            call = tree.call_of(use)
            if call and self.origins.external(use):
                self.calls[call] = legacy_calls.bind(call, name)
                continue
            if use is node and self._is_reader_of_library(node):
                continue
            self.values[node] = name
            if call:  # It may be a batcher: its pipeline has to stay with it.
                self.calls[call] = legacy_calls.bind(call, name)
                self.links.tie(node, call)
            if APIS[name].kind is not Kind.READER or not self._is_slim_reader(use):
                reason = f"{name} is handed around as a value, so its call cannot be rewritten"
                raise Declined(
                    call or use, reason, f"Call {name} directly, in an `if` where needed, then run fix again."
                )

    def _is_reader_of_library(self, node: ast.expr) -> bool:
        """Whether the node is the `reader` of a call that is converted as a whole."""
        call = arguments.call_given(node)
        name = legacy_calls.api_name(self.origins, call.func) if call else None
        return bool(call and name and legacy_calls.bind(call, name).get("reader") is node)

    def _add_iterator_sources(self) -> None:
        """Record each `get_next()` that feeds a batcher or a hand-made queue as a source."""
        given = [
            (call, call.get("tensors") or call.get("tensors_list")) for call in self.of_kind(Kind.BATCHER)
        ]
        given += [(queue, values) for queue in self.of_kind(Kind.QUEUE) for values in self.enqueued(queue)]
        for stage, examples in given:
            for source in sources_behind(self.origins, examples) if examples else ():
                self.calls[source.node] = source
                self.links.feeds(source.node, stage.node)

    def enqueued(self, queue: LegacyCall) -> list[ast.expr]:
        """Return the values of each enqueue op of the queue."""
        calls = [tree.method_call_on(use) for use in self.trails[queue].uses]
        enqueues = [found[1] for found in calls if found and found[0] in ("enqueue", "enqueue_many")]
        return [values for call in enqueues if (values := arguments.argument(call, 0, "vals"))]

    def _is_slim_reader(self, use: ast.expr) -> bool:
        """Whether the use passes a reader class to slim's `Dataset` or `parallel_read`."""
        call = next((outer for outer in tree.lineage(tree.parent(use)) if isinstance(outer, ast.Call)), None)
        if call and legacy_calls.has_trait(self.origins.external(call.func), Trait.READS_FILES):
            return arguments.argument(call, 1, "reader_class") is use
        return bool(
            call and is_slim_dataset(self.origins, call) and arguments.argument(call, 1, "reader") is use
        )

    def _add_queue_read(self, use: ast.expr) -> None:
        """Record the read or dequeue that this use of a queue or reader takes part in, if any."""
        if not (call := queue_read_at(use)) or call in self.queue_reads:
            return
        method, owner = tree.last_name(call.func), tree.receiver(call)
        if method in _DEQUEUES:
            count = arguments.argument(call, 0, "n") if method != "dequeue" else None
            self.queue_reads[call] = QueueRead(call, method, owner, count, self.made_by(owner, *QUEUES), ())
        elif queue := arguments.argument(call, 0, "queue"):
            count = arguments.argument(call, 1, "num_records") if method != "read" else None
            makers, readers = self.made_by(queue, *QUEUES), self.made_by(owner, Kind.READER)
            self.queue_reads[call] = QueueRead(
                call, method, queue, count, makers, readers, self.uses_key(call)
            )

    def _add_chosen_read(self, chooser: LegacyCall) -> None:
        """Record the one dequeue from `QueueBase.from_list(index, queues)`, or decline."""
        listed = chooser.arguments["queues"]
        items = self.origins.item(self.origins.with_mutations(listed), ANY)
        makers = sorted(
            (self.calls[item] for item in items if item in self.calls),
            key=lambda maker: tree.order(maker.node),
        )
        for queue in makers:
            self.links.feeds(queue.node, chooser.node)
        trail = destinations.follow(self.origins, chooser.node)
        found = [tree.method_call_on(use) for use in trail.uses]
        method, call = (found[0] if len(found) == 1 and not trail.escapes else None) or ("", None)
        are_queues = (
            len(makers) == len(items) and len({maker.kind for maker in makers} - {Kind.PREFETCH}) == 1
        )
        if (
            not call
            or method not in _DEQUEUES
            or not are_queues
            or makers[0].kind not in QUEUES
            or not _runs_as_often(call, chooser.node)
        ):
            reason = "the chosen queue is used for more than one dequeue, or the queues cannot all be seen"
            raise Declined(
                chooser.node, reason, "Dequeue from it once, right after from_list; then run fix again."
            )
        count = arguments.argument(call, 0, "n") if method != "dequeue" else None
        self.queue_reads[call] = QueueRead(
            call, method, tree.receiver(call), count, tuple(makers), (), chosen_by=chooser.node
        )
        self.links.feeds(chooser.node, call)

    def uses_key(self, call: ast.Call) -> bool:
        """Whether the program may use the key that a read returns beside the record."""
        outer = tree.parent(call)
        if isinstance(outer, ast.Subscript):
            return not tree.is_constant(outer.slice, 1)
        if not (pair := key_and_value(call)):
            return True
        key = pair[0]
        if isinstance(key, ast.Name):
            return bool(destinations.all_reads(self.origins, scopes.binding_at(key)))
        return not isinstance(key, ast.Attribute) or bool(self.key_reads(key))

    def key_reads(self, key: ast.Attribute) -> list[ast.Attribute]:
        """Return the reads of the attribute that a key is stored in, on objects that may be the same."""
        owners = self.origins.of(key.value)
        if scopes.name_of(key):
            reads = destinations.all_reads(self.origins, scopes.binding_at(key))
            return [read for read in reads if isinstance(read, ast.Attribute)]
        modules = self.origins.program.mentioning(f".{key.attr}", near=key)
        named = [
            attribute
            for module in modules
            for attribute in module.attributes.get(key.attr, ())
            if scopes.is_read(attribute)
        ]
        return [attribute for attribute in named if self.origins.of(attribute.value) & owners]

    def _owns_reader(self, queue_read: QueueRead) -> bool:
        """Whether the read has one reader of its own, whose arguments mean the same at the read."""
        if len(queue_read.readers) != 1:
            return False
        [reader], owner = queue_read.readers, tree.receiver(queue_read.call)
        if owner is reader.node:
            return True
        holders = self.trails[reader].holders
        if (
            not scopes.is_plain_assignment(reader.node)
            or len(holders) != 1
            or len(self.origins.of(owner)) != 1
        ):
            return False
        if any(len(self.origins.of(use)) != 1 for use in self.trails[reader].uses):
            return False
        reads = [read for argument in reader.arguments.values() for read in scopes.reads_in(argument)]
        if tree.scope_of(reader.node) is not tree.scope_of(queue_read.call):
            return not reads
        names = [scopes.name_of(read) or "" for read in reads]
        return not any(scopes.rebound_between(name, reader.node, queue_read.call) for name in names)


def _runs_as_often(read: ast.Call, chooser: ast.Call) -> bool:
    """Whether the read runs as often as the `from_list` call, and that call's variables are unchanged."""
    names = [scopes.name_of(read) or "" for read in scopes.reads_in(chooser)]
    is_near = tree.scope_of(read) is tree.scope_of(chooser) and tree.loops_around(read) == tree.loops_around(
        chooser
    )
    return (
        is_near
        and tree.runs_with_statement(read)
        and not any(scopes.rebound_between(name, chooser, read) for name in names)
    )


def is_slim_dataset(origins: Origins, call: ast.Call) -> bool:
    """Whether the call makes a slim `Dataset`."""
    name = origins.external(call.func)
    return "slim" in name and name.endswith(".Dataset")


def queue_read_at(use: ast.expr) -> ast.Call | None:
    """Return the read or dequeue in which this use of a queue or reader takes part, or None."""
    if (found := tree.method_call_on(use)) and found[0] in (*_READS, *_DEQUEUES):
        return found[1]
    call = arguments.call_given(use)
    if call and isinstance(call.func, ast.Attribute) and call.func.attr in _READS:
        return call if arguments.argument(call, 0, "queue") is use else None
    return None
