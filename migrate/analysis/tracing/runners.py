"""A hand-made queue and its QueueRunner: a batcher in parts."""

import ast
from dataclasses import replace

from migrate.analysis.tf.effects import Effect, effects_of_call
from migrate.analysis.tf.legacy_calls import has_trait
from migrate.analysis.tracing import queue_specs
from migrate.analysis.tracing.inventory import Inventory, queue_read_at
from migrate.analysis.tracing.replicas import replicas_of
from migrate.model.declined import Declined
from migrate.model.legacy import Kind, LegacyCall, Trait
from migrate.model.pipeline import Exit, ExitKind, Runner
from migrate.semantic import arguments, call_counts, scopes, tree

_BY_HAND = "Build the examples in Dataset.map, and put shuffle and batch in place of the queue."


def has_runner(inventory: Inventory, maker: LegacyCall) -> bool:
    """Whether the queue is passed to a QueueRunner."""
    return any(_runner_call(inventory, use) for use in inventory.trails[maker].uses)


def runner_of(inventory: Inventory, maker: LegacyCall) -> tuple[Runner, set[ast.expr]]:
    """Return the queue's runner, and the uses of the queue that go away with it, or decline."""
    uses = inventory.trails[maker].uses
    calls = [call for use in uses if (call := _runner_call(inventory, use))]
    call = calls[0]
    queue, operations = arguments.argument(call, 0, "queue"), arguments.argument(call, 1, "enqueue_ops")
    replicas = replicas_of(operations) if operations else None
    if len(calls) > 1 or not replicas or not queue or len(arguments.every_argument(call)) > 2:
        raise Declined(call, "the queue is filled by several different operations", _BY_HAND)
    enqueue = replicas.item
    if found := scopes.definition(enqueue):
        enqueue, replicas = found[0], replace(replicas, collecting=(*replicas.collecting, found[1]))
    method = tree.last_name(enqueue.func) if isinstance(enqueue, ast.Call) else ""
    values = arguments.argument(enqueue, 0, "vals") if isinstance(enqueue, ast.Call) else None
    if method not in ("enqueue", "enqueue_many") or not values or not isinstance(enqueue, ast.Call):
        raise Declined(enqueue, "the runner does more than enqueue examples", _BY_HAND)
    makers = inventory.made_by(queue, Kind.QUEUE)
    _check_places(call, queue, makers, [use for use in uses if queue_read_at(use)])
    replicas = replace(
        replicas, item=values, collecting=(*replicas.collecting, *_registration(inventory, call))
    )
    gauges = {use: tree.statement_of(use) for use in uses if is_gauge(inventory, use)}
    exit_ = Exit(ExitKind.RUNNER, call, tree.statement_of(call), (values,), replicas=replicas)
    runner = Runner(
        call, queue, makers, method == "enqueue_many", exit_, tuple(dict.fromkeys(gauges.values()))
    )
    return _with_idle_code(inventory, runner, uses), {queue, tree.receiver(enqueue), *gauges}


def _with_idle_code(inventory: Inventory, runner: Runner, uses: list[ast.expr]) -> Runner:
    """Return the runner with the statements that only pass shapes and types along, which can go."""
    [values] = runner.exit.values
    copies = not runner.many and all(
        queue_specs.are_copied(maker.get("shapes"), values) for maker in runner.makers
    )
    idle = [statement for maker in runner.makers for statement in queue_specs.spec_statements(maker, copies)]
    for maker in (maker for maker in runner.makers if maker.get("names")):
        if maker.get("shapes") and not copies:
            reason = "the shapes of a queue with named components cannot be matched to its tensors"
            raise Declined(maker.node, reason, "Call set_shape on each tensor instead, then run fix again.")
        idle.append(tree.statement_of(maker.node))
    if not runner.many:
        idle += [
            statement
            for use in uses
            for statement in queue_specs.shape_restorations(queue_read_at(use), values)
        ]
    inventory.idle.update(idle)
    return replace(runner, copies_shapes=copies, idle=tuple(idle))


def _check_places(
    call: ast.Call, queue: ast.expr, makers: tuple[LegacyCall, ...], reads: list[ast.expr]
) -> None:
    """Decline unless the queue and its runner are made together, before the queue is read.

    The dataset is assigned to the queue's variable, where the runner stood.
    """
    here = tree.scope_of(call)
    for maker in makers:
        target = tree.assigned_to(maker.node)
        same = (
            target
            and scopes.is_plain_assignment(maker.node)
            and scopes.name_of(target) == scopes.name_of(queue)
        )
        if not same or tree.scope_of(maker.node) is not here:
            reason = "the queue and its runner are made in different places"
            raise Declined(call, reason, "Make the runner right after the queue, then run fix again.")
        if call_counts.repeats_without(call, [maker.node]):
            raise Declined(call, "the queue gets a runner on each turn of this loop", _BY_HAND)
    # A queue that has its runner in its own branch has it wherever it is read below.
    is_beside = all(
        tree.statement_of(call) in tree.block_of(tree.statement_of(maker.node)) for maker in makers
    )
    for read in reads:
        if (
            tree.scope_of(read) is here
            and not is_beside
            and not tree.is_before(tree.statement_of(call), read)
        ):
            raise Declined(read, "the queue does not always have a runner when it is read here", _BY_HAND)
        if tree.scope_of(read) is here and tree.start(read) < tree.start(call):
            reason = "the queue is read before its runner is made"
            raise Declined(read, reason, "Move this below the runner, then run fix again.")


def is_gauge(inventory: Inventory, use: ast.expr) -> bool:
    """Whether this use of a queue is in a summary of how full the queue is."""
    statement = tree.statement_of(use)
    is_summary = (
        isinstance(statement, ast.Expr)
        and isinstance(statement.value, ast.Call)
        and Effect.SUMMARY in effects_of_call(inventory.origins, statement.value)
    )
    return is_summary and tree.last_name(tree.parent(use)) in ("size", "name")


def _runner_call(inventory: Inventory, use: ast.expr) -> ast.Call | None:
    """Return the `QueueRunner` call that has the use as an argument, or None."""
    call = arguments.call_given(use)
    return call if call and inventory.origins.external(call.func).endswith(".QueueRunner") else None


def _registers(inventory: Inventory, call: ast.Call) -> bool:
    """Whether the call adds a runner to the collection that `start_queue_runners` starts."""
    name, given = inventory.origins.external(call.func), arguments.every_argument(call)
    if name == "tf.add_to_collection":
        return any(tree.last_name(argument) == "QUEUE_RUNNERS" for argument in given)
    return has_trait(name, Trait.RUNS) and len(given) == 1


def _registration(inventory: Inventory, call: ast.Call) -> list[ast.stmt]:
    """Return the `add_queue_runner` statement, unless that is the runner's own. Decline if there is none."""
    target = tree.assigned_to(call)
    uses = scopes.uses_of(scopes.binding_at(target)) if isinstance(target, ast.Name) else [call]
    adder = arguments.call_given(uses[0]) if len(uses) == 1 else None
    if adder and _registers(inventory, adder) and isinstance(statement := tree.parent(adder), ast.Expr):
        return [statement] if target else []
    reason = "the program starts this runner's threads itself"
    raise Declined(call, reason, "Register it with tf.train.add_queue_runner, then run fix again.")
