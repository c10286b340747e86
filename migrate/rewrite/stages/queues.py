"""A hand-made queue and its runner become stages of the dataset."""

import ast

from migrate.analysis.facts import structures
from migrate.analysis.facts.structures import Form
from migrate.model.declined import Declined
from migrate.model.pipeline import Runner
from migrate.rewrite.context import Step, Writer
from migrate.rewrite.elements import Element
from migrate.rewrite.stages import batchers, producers
from migrate.rewrite.stages.batchers import Result
from migrate.rewrite.stages.producers import as_int64
from migrate.semantic import scopes, tree
from migrate.semantic.tree import where


def enqueued(writer: Writer, runner: Runner) -> Result:
    [values], maker = runner.exit.values, runner.makers[0]
    result = batchers.components(
        writer, values, maker.get("shapes") if _spells_shapes(writer, runner) else None
    )
    constants = [
        e
        for row in structures.items(writer.origins, values) or []
        for e in row
        if not structures.forms(writer.origins, e) & {Form.TENSOR, Form.UNKNOWN}
    ]
    if result.element.is_unknown or (result.element.unwraps and not result.element.size) or constants:
        reason = "what is enqueued is not a spelled-out list of tensors"
        raise Declined(values, reason, "Enqueue a plain list of tensors, then run fix again.")
    return result


def _spells_shapes(writer: Writer, runner: Runner) -> bool:
    return (
        not runner.many
        and len(runner.makers) == 1
        and batchers.spells_shapes(writer, runner.makers[0], runner.exit.values[0])
    )


def steps_of(writer: Writer, runner: Runner, element: Element) -> list[Step]:
    steps, shapes = [Step(".unbatch()")] * runner.many, [each.get("shapes") for each in runner.makers]
    if len({each and ast.dump(each) for each in shapes}) > 1:
        reason = "the queues of these branches have different shapes"
        raise Declined(runner.call, reason, "Give them the same `shapes`, then run fix again.")
    if shapes[0] and not _spells_shapes(writer, runner):
        steps.append(batchers.shape_step(writer, shapes[0], element))
    return steps + _mixing(writer, runner)


def remove(writer: Writer, runner: Runner) -> None:
    makers = [tree.statement_of(each.node) for each in runner.makers]
    for statement in (runner.exit.statement, *runner.gauges, *makers):
        writer.draft(statement).drop(statement)
    writer.changes += [
        f"The summary of how full the queue is ({where(each)}) is gone." for each in runner.gauges
    ]


def _mixing(writer: Writer, runner: Runner) -> list[Step]:
    mixing = [each for each in runner.makers if each.name == "RandomShuffleQueue"]
    if not mixing:
        return []
    seeds = {producers.seeded(writer, each) for each in mixing}
    if len(seeds) > 1:
        raise Declined(
            runner.call, "the queues of these branches have different seeds", "Give them one seed."
        )
    names = [scopes.name_of(each) or "" for each in scopes.reads_in(mixing[0].first)]
    if len(runner.makers) == 1 and not any(
        scopes.rebound_between(n, mixing[0].node, runner.call) for n in names
    ):
        return [Step(f".shuffle({as_int64(writer, mixing[0].first)}{seeds.pop()})")]
    name = writer.names.fresh(runner.call, "shuffle_buffer", "buffer_size")
    for maker in runner.makers:
        size = as_int64(writer, maker.first) if maker in mixing else "1  # Keeps the order."
        writer.draft(maker.node).before(tree.statement_of(maker.node), [f"{name} = {size}"])
    return [Step(f".shuffle({name}{seeds.pop()})")]
