"""A hand-made queue and its runner become stages of the dataset."""

import ast
from dataclasses import replace

from migrate.analysis.messages.changes import gauge_lost
from migrate.analysis.tf.value_info import structures
from migrate.analysis.tf.value_info.structures import Structure, structures_of
from migrate.model.dataset import (
    SINGLE,
    Condition,
    Element,
    Lambda,
    Step,
    step,
)
from migrate.model.declined import Declined
from migrate.model.legacy import Trait
from migrate.model.pipeline import Runner
from migrate.rewrite.context import Context
from migrate.rewrite.stages import batchers, producers
from migrate.rewrite.stages.batchers import MapOutput
from migrate.rewrite.stages.producers import buffer_size
from migrate.semantic import destinations, scopes, tree


def enqueued(context: Context, runner: Runner) -> MapOutput:
    """Return what the map gives for a runner: the tensors that it enqueued."""
    [values], maker = runner.exit.values, runner.makers[0]
    if maker.get("names"):
        return _named_components(context, runner, values)
    result = batchers.components(
        context, values, maker.get("shapes") if _spells_shapes(context, runner) else None
    )
    constants = [
        e
        for row in structures.items(context.origins, values) or []
        for e in row
        if not _may_be_tensor(context, e)
    ]
    if result.element.is_unknown or (result.element.unwraps and not result.element.size) or constants:
        reason = "what is enqueued is not a spelled-out list of tensors"
        raise Declined(values, reason, "Enqueue a plain list of tensors, then run fix again.")
    return result


def _named_components(context: Context, runner: Runner, values: ast.expr) -> MapOutput:
    """Return the dictionary that went into a queue with names, which made a tensor of each value."""
    fields = [field for made in context.origins.of(values) for field in getattr(made, "values", ())]
    if all(
        structures_of(context.origins, field) <= {Structure.TENSOR, Structure.UNKNOWN} for field in fields
    ):
        return MapOutput((context.text(values),), SINGLE)
    specs = [[maker.get("names"), maker.get("dtypes")] for maker in runner.makers]
    if not all(spec and _come_together(spec, values) for row in specs for spec in row):
        reason = "a value of this dictionary is no tensor, and gets its dtype from the queue"
        raise Declined(values, reason, "Convert it with tf.convert_to_tensor, then run fix again.")
    tf, pairs = context.spelling(values).tf, ", ".join(context.text(spec) for spec in specs[0] if spec)
    converted = f"{tf}.convert_to_tensor({context.text(values)}[name], dtype)"
    return MapOutput(
        (f"{{name: {converted} for name, dtype in {context.builtin('zip', values)}({pairs})}}",), SINGLE
    )


def _come_together(one: ast.expr, other: ast.expr) -> bool:
    """Whether one statement assigns both variables, so that either is at hand wherever the other is."""
    if not isinstance(one, ast.Name) or not isinstance(other, ast.Name) or other.id in ("name", "dtype"):
        return False
    return (
        len({tree.statement_of(made.node) for name in (one, other) for made in scopes.bindings_of(name)}) == 1
    )


def _may_be_tensor(context: Context, node: ast.expr) -> bool:
    """Whether the node may be a tensor. The queue gave any other value its own dtype, and a map would not."""
    return not structures_of(context.origins, node).isdisjoint({Structure.TENSOR, Structure.UNKNOWN})


def _spells_shapes(context: Context, runner: Runner) -> bool:
    """Whether the queue's `shapes` can be applied to each tensor where the map returns it."""
    branches = (branch for stream in context.cluster.streams for branch in stream.branches)
    if any(len(branch.exits) > 1 and runner.call in [e.node for e in branch.exits] for branch in branches):
        return False  # The function also serves another queue, which may have other shapes.
    return (
        not runner.many
        and not runner.copies_shapes
        and len(runner.makers) == 1
        and batchers.spells_shapes(context, runner.makers[0], runner.exit.values[0])
    )


def steps_of(context: Context, runner: Runner, element: Element) -> list[Step]:
    """Return the queue's steps that follow the map: unbatching, shapes and shuffling."""
    steps, shapes = [step("unbatch")] if runner.many else [], [maker.get("shapes") for maker in runner.makers]
    if len({shape and ast.dump(shape) for shape in shapes}) > 1:
        reason = "the queues of these branches have different shapes"
        raise Declined(runner.call, reason, "Give them the same `shapes`, then run fix again.")
    if shapes[0] and not runner.copies_shapes and not _spells_shapes(context, runner):
        steps.append(batchers.shape_step(context, shapes[0], element))
    if element.is_tuple and element.size == 1:  # A queue of one component gives the bare tensor.
        steps.append(step("map", Lambda(("tensor",), "tensor")))
    return steps + _mixing(context, runner)


def _machinery(runner: Runner) -> list[ast.stmt]:
    """Return the statements that only make, fill or measure the queue."""
    makers = [tree.statement_of(maker.node) for maker in runner.makers]
    return [runner.exit.statement, *runner.gauges, *makers, *runner.idle]


def only_taker(context: Context, runner: Runner) -> ast.Call | None:
    """Return the dequeue that comes right after the runner, if nothing else has a use for the queue."""
    assert runner.exit.replicas
    [maker, *others], last = runner.makers, runner.exit.statement
    gone = [*_machinery(runner), *runner.exit.replicas.collecting]
    name, block = tree.assigned_to(maker.node), tree.block_of(last)
    if others or maker.node in context.cluster.iterated or not isinstance(name, ast.Name):
        return None
    following = [statement for statement in block[block.index(last) :] if statement not in gone][:1]
    reads = destinations.all_reads(context.origins, scopes.binding_at(name))
    left = [read for read in reads if not tree.within(read, gone)]
    takers = [read.call for read in context.cluster.queue_reads.values() if [read.queue] == left]
    is_next = takers and [tree.statement_of(takers[0])] == following and tree.runs_with_statement(takers[0])
    return takers[0] if is_next and not isinstance(tree.scope_of(name), ast.ClassDef) else None


def remove(context: Context, runner: Runner) -> None:
    """Drop the queue and its runner, and list the summaries of how full it was."""
    for statement in _machinery(runner):
        context.draft(statement).drop(statement)
    context.changes += map(gauge_lost, runner.gauges)


def _mixing(context: Context, runner: Runner) -> list[Step]:
    """Return the shuffle of a shuffling queue. Queues that branches choose leave its size in a variable."""
    mixing = [maker for maker in runner.makers if maker.has(Trait.SHUFFLES)]
    if not mixing:
        return []
    seeds = {producers.seed_of(context, maker) for maker in mixing}
    if len(seeds) > 1:
        raise Declined(
            runner.call, "the queues of these branches have different seeds", "Give them one seed."
        )
    if len(mixing) == 1 and _means_the_same(mixing[0].first, runner.call):
        shuffle = step("shuffle", buffer_size(context, mixing[0]), seed=producers.seed_of(context, mixing[0]))
        if len(runner.makers) == 1:
            return [shuffle]
        if condition := _when_made(context, runner, mixing[0].node):
            choice = tree.statement_of(tree.parent(tree.statement_of(mixing[0].node)))
            context.draft(choice).drop(choice)
            return [replace(shuffle, condition=condition)]
    name = context.names.fresh(runner.call, "shuffle_buffer", "buffer_size")
    for maker in runner.makers:
        size = buffer_size(context, maker) if maker in mixing else "1  # Keeps the order."
        context.draft(maker.node).before(tree.statement_of(maker.node), [f"{name} = {size}"])
    return [step("shuffle", name, seed=seeds.pop())]


def _means_the_same(value: ast.expr, later: ast.AST) -> bool:
    """Whether no variable of the expression is assigned between its place and a later one."""
    names = [scopes.name_of(read) or "" for read in scopes.reads_in(value)]
    return not any(
        scopes.rebound_between(name, value, later)
        or scopes.visible(name, value) != scopes.visible(name, later)
        for name in names
    )


def _when_made(context: Context, runner: Runner, queue: ast.Call) -> Condition | None:
    """Return the test under which the runner gets this queue, if one `if` on a flag picks one of two."""
    statements = [tree.statement_of(maker.node) for maker in runner.makers]
    choice = tree.parent(statements[0])
    if len(statements) != 2 or not isinstance(choice, ast.If) or tree.is_elif(choice):
        return None
    flag = choice.test
    if {*choice.body, *choice.orelse} != {*statements} or not choice.orelse:
        return None
    if not scopes.name_of(flag) or not _means_the_same(flag, runner.call):
        return None
    return Condition(
        context.condition(flag) if tree.within(queue, choice.body) else context.negation(flag, is_test=True)
    )
