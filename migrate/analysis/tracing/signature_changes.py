"""Works back from the batchers to find each function whose signature has to change."""

import ast
from collections import defaultdict
from collections.abc import Iterator

from migrate.analysis.tf.captures import captures
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tracing.examples import ExampleFlow, ForeignRead, Root
from migrate.analysis.tracing.record_helpers import RecordHelpers
from migrate.analysis.tracing.replicas import picked, replicas_of
from migrate.model.declined import Declined
from migrate.model.legacy import Kind, LegacyCall, Trait
from migrate.model.pipeline import Entry, EntryKind, Exit, ExitKind, RecordHelper, Replicas, Runner
from migrate.semantic import arguments, call_counts, destinations, scopes, tree
from migrate.semantic.tree import Function
from migrate.semantic.values import UNKNOWN, Instance

_TOGETHER = "Put the read and the batcher in one function, then run fix again."


class SignatureChanges:
    """Finds all exits with their entries, and how each function between them has to change.

    A function may take a record, return a dataset, take a dataset or store one. Each such change can add
    exits in other functions, so the search repeats until nothing is added.
    """

    def __init__(self, flow: ExampleFlow, runners: list[Runner]) -> None:
        self.flow, self.origins, self.links = flow, flow.origins, flow.inventory.links
        self.helpers = RecordHelpers(flow)
        self.record_helpers: dict[Function, RecordHelper] = {}
        # The functions that are to return a dataset, each with the positions of the plain values beside it.
        self.returns_dataset: dict[Function, tuple[int, ...]] = {}
        self.parameters: dict[Function, set[ast.arg]] = defaultdict(set)
        self.stored: dict[Function, set[str]] = defaultdict(set)
        # For each ATTRIBUTE entry, the function that stores the attributes and all reads of them.
        self.attribute_reads: dict[Entry, tuple[Function, set[ast.Attribute]]] = {}
        self.entries: dict[Exit, set[Entry]] = {}
        self._stages = [runner.exit for runner in runners]
        for call in flow.inventory.of_kind(Kind.BATCHER, Kind.PREFETCH):
            self._stages += self._stage_exits(call)
        for helper in filter(None, map(self.helpers.without_caller, flow.inventory.queue_reads.values())):
            self._take_record(helper)
        known = -1
        while known < (known := self._size()):
            self.entries = {exit_: self._follow(exit_) for exit_ in (*self._stages, *self._signature_exits())}

    def _size(self) -> int:
        """Count the changes found so far."""
        grown = sum(map(len, self.parameters.values())) + sum(map(len, self.stored.values()))
        return len(self.record_helpers) + len(self.returns_dataset) + grown

    def _stage_exits(self, call: LegacyCall) -> list[Exit]:
        """Return the exits at a batcher or prefetch queue: one, or one for each input of a join."""
        node, statement = call.node, tree.statement_of(call.node)
        kind = ExitKind.BATCH if call.kind is Kind.BATCHER else ExitKind.PREFETCH
        tensors = call.get("tensors") or call.get("tensors_list")
        if not tensors or node in self.links.declined:
            return [Exit(kind, node, statement, tuple(arguments.every_argument(node)))]
        extra = tuple(given for name in ("keep_input", "input_length", "labels") if (given := call.get(name)))
        if replicas := replicas_of(tensors) if call.has(Trait.JOINS) else self._picked(tensors):
            return [Exit(kind, node, statement, (replicas.item, *extra), replicas=replicas)]
        if call.has(Trait.JOINS) and isinstance(tensors, ast.List | ast.Tuple) and not extra:
            for part in tensors.elts:
                self.links.feeds(part, node)
            return [Exit(ExitKind.PART, part, statement, (part,)) for part in tensors.elts]
        if call.has(Trait.JOINS):
            self.links.declined.setdefault(node, _not_one_loop(tensors))
        return [Exit(kind, node, statement, (tensors, *extra))]

    def _picked(self, tensors: ast.expr) -> Replicas | None:
        """Return the replicas behind `examples[0]`, if examples appear inside their comprehension."""
        replicas = picked(tensors)
        roots = self.flow.roots(replicas.item) if replicas else ()
        inside = (
            replicas
            and replicas.loop
            and any(isinstance(root, Entry) and tree.contains(replicas.loop, root.node) for root in roots)
        )
        return replicas if inside else None

    def _signature_exits(self) -> Iterator[Exit]:
        """Yield the exits that the changed signatures add: returns, calls and stores."""
        for function, plain in list(self.returns_dataset.items()):
            for statement in tree.returns_of(function):
                self.links.feeds(statement, function)
                value = statement.value
                values = [*filter(None, [value])]
                if plain and isinstance(value, ast.Tuple):
                    values = [item for n, item in enumerate(value.elts) if n not in plain]
                yield Exit(ExitKind.RETURN, statement, statement, tuple(values))
        for function, parameters in list(self.parameters.items()):
            for call, callee in self.origins.calls.callers(function):
                self.links.feeds(call, function)
                given = [callee.argument(call, parameter) for parameter in sorted(parameters, key=tree.start)]
                if not all(given):
                    reason = f"this call does not spell out the examples that {function.name}() batches"
                    self.links.declined.setdefault(
                        call, Declined(call, reason, "Pass them as plain arguments.")
                    )
                passed = tuple(filter(None, given) if all(given) else arguments.every_argument(call))
                replicas = replicas_of(passed[0]) if len(passed) == 1 and self.loop_over(function) else None
                if self.loop_over(function) and not (replicas and replicas.loop):
                    self.links.declined.setdefault(call, _not_one_loop(call))
                yield Exit(
                    ExitKind.CALL,
                    call,
                    tree.statement_of(call),
                    (replicas.item,) if replicas else passed,
                    replicas=replicas,
                )
        for function, names in list(self.stored.items()):
            yield self._store_exit(function, names)

    def loop_over(self, function: Function) -> Replicas | None:
        """Return the join's loop, if it iterates over the function's one parameter with examples."""
        [parameter, *others] = self.parameters[function]
        [use, *more] = scopes.uses_of(scopes.binding_at(parameter))
        for replicas in (
            stage.replicas for stage in self._stages if stage.replicas and not others and not more
        ):
            if replicas.loop and replicas.clause.iter is use:
                return replicas
        return None

    def _store_exit(self, function: Function, names: set[str]) -> Exit:
        """Return the exit after the function's last statement that stores examples on `self`."""
        attributes = scopes.scope(function).attribute_bindings()
        own = {
            root for binding in attributes if binding.name in names for root in self.flow.of_binding(binding)
        }
        stores = sorted(
            (binding for binding in attributes if own & self.flow.of_binding(binding)),
            key=lambda binding: tree.start(binding.node),
        )
        first = tree.enclosing(stores[0].node)
        last = next(
            (statement for statement in tree.enclosing(stores[-1].node) if statement not in first[:-1]),
            first[-1],
        )
        last = next((statement for statement in first if isinstance(statement, ast.If)), last)
        ordered = dict.fromkeys(store.name for store in stores if store.name in names)
        self.links.feeds(last, function)
        return Exit(ExitKind.STORE, last, last, names=tuple(ordered))

    def _follow(self, exit_: Exit) -> set[Entry]:
        """Return the entries of the exit's examples, and link them to the exit."""
        found = set()
        for root in sorted(self.flow.of_exit(exit_), key=_order):
            with self.links.guarding(exit_.node):
                entry = self.entry_for(root)
                self.links.feeds(entry.node, exit_.node)
                found.add(entry)
        # A source that cannot be reached from here still has to stay with its batcher.
        for capture in (
            capture for value in exit_.values if not found for capture in captures(self.origins, value)
        ):
            if capture.effect is Effect.STREAM:
                self.links.feeds(capture.maker, exit_.node)
        return found

    def entry_for(self, root: Root) -> Entry:
        """Return the entry for a root, and record the change of signature that this takes."""
        if isinstance(root, ForeignRead):
            return self._attribute_entry(root)
        if isinstance(root, ast.arg):
            function = tree.parent(tree.parent(root))
            assert isinstance(function, Function)
            self.parameters[function].add(root)
            return Entry(EntryKind.PARAMETER, function)
        if root.kind is not EntryKind.DATASET_CALL or not isinstance(root.node, ast.Call):
            return root
        if helper := self.helpers.called_by(root.node):
            self._take_record(helper)
            return Entry(EntryKind.RECORD, root.node)
        for function in self.flow.functions(root.node):
            self._return_dataset(function)
        return root

    def _take_record(self, helper: RecordHelper) -> None:
        """Record that the helper, and any helper below it, is to take a record for its queue."""
        self.record_helpers[helper.function] = helper
        self.links.feeds(helper.inner, helper.function)
        for call in helper.reader_arguments:
            if call not in helper.kept:
                self._link_call(helper.function, call)
        if helper.inner is not helper.queue_read.call and (deeper := self.helpers.called_by(helper.inner)):
            self._take_record(deeper)

    def _return_dataset(self, function: Function) -> None:
        """Record that the function, and any that shares a call with it, is to return a dataset."""
        if function not in self.returns_dataset and tree.returns_of(function):
            self.returns_dataset[function] = self.flow.plain_positions(function)
            for call in self.origins.calls.call_sites(function):
                self._link_call(function, call)
                for other in self.flow.functions(call):  # Methods that override each other change together.
                    self._return_dataset(other)

    def _link_call(self, function: Function, call: ast.Call) -> None:
        """Link a call to its changed function, and to the queues that it passes."""
        self.links.feeds(function, call)
        for argument in arguments.every_argument(call):
            for maker in self.flow.inventory.made_by(argument, Kind.PRODUCER, Kind.QUEUE):
                self.links.feeds(maker.node, call)

    def _attribute_entry(self, root: ForeignRead) -> Entry:
        """Return the entry for examples that are read from an object's attribute.

        All reads from one object in one function share an entry. Examples in a global or a closure are
        declined.
        """
        read, function = root.read, scopes.owner_of(root.store)
        if (
            not root.store.is_attribute
            or not isinstance(function, Function)
            or not isinstance(read, ast.Attribute)
        ):
            for source in self.flow.of_binding(root.store):
                self.links.tie(read, source.node if isinstance(source, Entry) else read)
            self.links.declined.setdefault(read, Declined(read, _shared_variable(read), _TOGETHER))
            return Entry(EntryKind.ATTRIBUTE, read)
        self.stored[function].add(root.store.name)
        for entry, (known, reads) in self.attribute_reads.items():
            first = next(iter(reads))
            same_object = tree.scope_of(first) is tree.scope_of(read) and ast.dump(first.value) == ast.dump(
                read.value
            )
            if same_object:
                reads.add(read)
                self.links.feeds(function, entry.node)
                if known is not function:
                    raise Declined(read, "these attributes get their examples in several methods", _TOGETHER)
                return entry
        self.links.feeds(function, read)
        self.attribute_reads[Entry(EntryKind.ATTRIBUTE, read)] = function, {read}
        return Entry(EntryKind.ATTRIBUTE, read)

    def check_signatures(self) -> None:
        """Decline each change of a function or object whose users are not all known."""
        for function in dict.fromkeys((*self.record_helpers, *self.returns_dataset, *self.parameters)):
            with self.links.guarding(function):
                self._check_callers(function)
        for entry, (function, reads) in self.attribute_reads.items():
            with self.links.guarding(entry.node):
                self._check_object(entry, function, min(reads, key=tree.start))

    def _check_callers(self, function: Function) -> None:
        """Decline unless all calls of the function are known and can change with it."""
        _check_is_plain(function)
        self._check_references(function)
        for call, callee in self.origins.calls.callers(function):
            self._check_call(function, call, callee.guessed)
        for path in self.origins.program.may_hide_callers(function):
            reason = f"{function.name}() has to change, and {path.name}, which may call it, cannot be read"
            raise Declined(function, reason, f"Mend {path.name}, then run fix again.")

    def _check_references(self, function: Function) -> None:
        """Decline if a reference to the function ends anywhere but in a known call."""
        known = set(self.origins.calls.call_sites(function))
        for reference in self.origins.calls.references(function):
            trail = destinations.follow(self.origins, reference)
            is_lost = trail.escapes or any(tree.call_of(use) not in known for use in trail.uses)
            if is_lost and self.origins.calls.refers_to(reference, function):
                reason = f"{function.name}() has to change, but here it is handed on as a value"
                raise Declined(reference, reason, "Call it directly or from a `def`, then run fix again.")

    def _check_call(self, function: Function, call: ast.Call, is_guessed: bool) -> None:
        """Decline if the call may also run another function, whose signature stays."""
        if is_guessed and not self._is_in_a_pipeline(call):
            reason = f"{function.name}() has to change, and this may or may not be a call of it"
            raise Declined(call, reason, _by_hand(function))
        is_mixed = bool(self.origins.externals(call.func))
        if is_mixed or (function in self.parameters and len(self.origins.calls.callees(call)) > 1):
            reason = f"{function.name}() has to change, and this call may also run another function"
            raise Declined(call, reason, _by_hand(function))

    def _is_in_a_pipeline(self, call: ast.Call) -> bool:
        """Whether the call is given a queue, or gives a stage its examples."""
        if any(
            self.flow.inventory.made_by(argument, Kind.PRODUCER)
            for argument in arguments.every_argument(call)
        ):
            return True
        return any(entry.node is call for found in self.entries.values() for entry in found)

    def _may_be_of(self, owner: ast.expr, method: Function) -> bool:
        """Whether the object may be an instance of the method's class."""
        classes = self.origins.classes
        found = self.origins.of(owner)
        families = [classes.ancestry(value.of) for value in found if isinstance(value, Instance)]
        return UNKNOWN in found or any(tree.scope_of(method) in family for family in families)

    def _check_object(self, entry: Entry, function: Function, read: ast.Attribute) -> None:
        """Decline if the object cannot keep a dataset in place of its examples.

        Two batchers on one object split its examples, for instance; two datasets would each get all.
        """
        if self._is_batched_again(entry, function, read):
            reason = (
                f"{tree.brief(read)} is batched more than once, and the batchers split the examples by timing"
            )
            raise Declined(read, reason, "Batch once and split the batch, then run fix again.")
        if "__slots__" in scopes.scope(tree.scope_of(function)).bindings:
            reason = "the object has to keep a dataset, and its class has `__slots__`"
            raise Declined(read, reason, "Remove `__slots__`, then run fix again.")
        for name in sorted({attribute.attr for attribute in self.attribute_reads[entry][1]}):
            for store in self._foreign_stores(name, function, near=read):
                raise Declined(store, f"`{name}` is replaced from outside its object here", _TOGETHER)
        if tree.scope_of(read) is function or any(
            isinstance(node, ast.Call) for node in ast.walk(read.value)
        ):
            raise Declined(read, f"{tree.brief(read)} may hold examples from an earlier call", _TOGETHER)

    def _is_batched_again(self, entry: Entry, function: Function, read: ast.Attribute) -> bool:
        """Whether the object's examples may be batched twice.

        A method that is called once for each tower does not count.
        """
        here, is_own = tree.scope_of(read), bool(scopes.name_of(read))
        if (
            not is_own
            and isinstance(here, Function)
            and call_counts.is_given_twice(self.origins, here, read.value)
        ):
            return True
        rivals = [
            other.node
            for other, (store_method, _) in self.attribute_reads.items()
            if store_method is function and other != entry
        ]
        return any(
            (is_own or scopes.name_of(rival))
            if tree.scope_of(rival) is not here
            else not tree.exclusive(rival, read) and self._may_be_one(rival, read)
            for rival in rivals
        )

    def _may_be_one(self, one: ast.AST, other: ast.Attribute) -> bool:
        """Whether two attributes are read from local variables that may hold the same object."""
        assert isinstance(one, ast.Attribute)
        owners = [attribute.value for attribute in (one, other)]
        # Two attributes or parameters are taken to hold two objects.
        are_local = all(isinstance(owner, ast.Name) and scopes.definition(owner) for owner in owners)
        return are_local and call_counts.may_be_one_object(self.origins, *owners)

    def _foreign_stores(self, name: str, method: Function, near: ast.AST) -> Iterator[ast.Attribute]:
        """Yield the outside assignments to that attribute of an object that may have the method."""
        for module in self.origins.program.mentioning(f".{name}", near=near):
            for attribute in module.attributes.get(name, ()):
                is_foreign = isinstance(attribute.ctx, ast.Store) and not scopes.name_of(attribute)
                if is_foreign and self._may_be_of(attribute.value, method):
                    yield attribute


def _check_is_plain(function: Function) -> None:
    """Decline a function that is a generator or has a decorator, other than a static or class method's."""
    for decorator in function.decorator_list:
        if tree.last_name(decorator) not in ("staticmethod", "classmethod"):
            reason = f"{function.name}() has to change, and its decorator may rely on it as it is"
            raise Declined(decorator, reason, _by_hand(function))
    if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in tree.walk_scope(function)):
        raise Declined(function, f"{function.name}() is a generator", _by_hand(function))


def _by_hand(function: Function) -> str:
    """Return the advice to change the function by hand."""
    return f"Change {function.name}() and its callers to use a dataset by hand."


def _not_one_loop(node: ast.expr) -> Declined:
    """Return the refusal for a join whose inputs are not built by one loop."""
    reason = "the list of a join's inputs is not built by one loop, so its items cannot be matched up"
    return Declined(node, reason, "Build one dataset for each input and join them with sample_from_datasets.")


def _shared_variable(read: scopes.Variable) -> str:
    """Return the reason for declining examples that are read from a global or a closure."""
    return f"the examples in {tree.brief(read)} are made at the top of a module or in another function"


def _order(root: Root) -> tuple[object, ...]:
    """Return a sort key for a root, by its place in the source."""
    if isinstance(root, ForeignRead):
        return tree.order(root.read), tree.order(root.store.node)
    return (tree.order(root if isinstance(root, ast.arg) else root.node),)
