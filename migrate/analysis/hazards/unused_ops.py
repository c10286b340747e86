"""A session ran only the ops that a batch needs. A map runs every op that has an effect."""

import ast
from collections.abc import Iterator, Sequence
from functools import cache, partial

from migrate.analysis.slicing.mapped_code import MappedCode
from migrate.analysis.tf import effects
from migrate.analysis.tf.changes import change
from migrate.analysis.tf.effects import Effect
from migrate.model.declined import Declined
from migrate.model.findings import Change, ChangeKind
from migrate.model.pipeline import Exit, ExitKind
from migrate.semantic import arguments, destinations, scopes, tree
from migrate.semantic.graphs import reachable
from migrate.semantic.scopes import BindingKind

_ABOUT_THE_TENSOR = ("set_shape", "get_shape", "shape", "dtype", "name")


def check(mapped: MappedCode) -> None:
    """One that is a statement by itself is listed as a change instead."""
    found = mapped.scan.effects
    for node in (
        *found.get(Effect.PY_FUNC, ()),
        *found.get(Effect.ASSERT, ()),
        *found.get(Effect.OUTPUT, ()),
    ):
        if not isinstance(node, ast.Call) or isinstance(tree.parent(node), ast.Expr) or _only_prints(node):
            continue
        for exit_ in mapped.region.exits:
            if _is_built_for(mapped, node, exit_) and not _is_needed(mapped, node, exit_):
                reason = "the batch leaves this op unused, so it never ran, and inside a map it would"
                raise Declined(node, reason, "Build it only where its result is used, then run fix again.")


def changes(mapped: MappedCode) -> Iterator[Change]:
    """For ops that print, or check their input with assertions of their own, and may never have run."""
    found = mapped.scan.effects
    prints = [
        each
        for each in found.get(Effect.OUTPUT, ())
        if _only_prints(each) and not isinstance(tree.parent(each), ast.Expr)
    ]
    for node in (*found.get(Effect.CHECKS, ()), *prints):
        assert isinstance(node, ast.Call)
        does = "prints for each example" if node in prints else "checks the size of each image"
        built_for = [each for each in mapped.region.exits if _is_built_for(mapped, node, each)]
        if not all(_is_needed(mapped, node, each) for each in built_for):
            text = f"{tree.where(node)} now {does}, even if the batch leaves it unused."
            yield change(ChangeKind.NOW_RUNS, node, text)


def _only_prints(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and tree.last_name(node.func).lower() == "print"


def _is_built_for(mapped: MappedCode, node: ast.Call, exit_: Exit) -> bool:
    """With several exits, an op in a helper may belong to another branch."""
    if exit_.names:
        return False
    if len(mapped.region.exits) == 1 or tree.within(node, mapped.code):
        return not tree.exclusive(node, exit_.node)
    own = [each for each in mapped.code if not tree.exclusive(each, exit_.node)]
    return tree.scope_of(node) in effects.scan(mapped.origins, own, mapped.sources).functions


def _is_needed(mapped: MappedCode, node: ast.Call, exit_: Exit) -> bool:
    inside = [*mapped.code, *mapped.scan.functions, *mapped.scan.lambdas]
    starts: list[ast.expr] = [node]
    # The items of a join reach it in the list that collects them.
    joined = (
        arguments.every_argument(exit_.node) if exit_.replicas and isinstance(exit_.node, ast.Call) else []
    )
    batched = [*exit_.values, *joined[:1]]

    follow = cache(partial(destinations.follow, mapped.origins))

    @cache
    def ends(value: ast.expr) -> list[ast.expr]:
        """Where it is used in a way that is no mere copy."""
        trail = follow(value)
        is_optional = any(
            reads and all(_is_chosen(e, reads) for e in reads) for reads in trail.holders.values()
        )
        if is_optional or _may_be_dropped(value) or any(map(_takes_items_out, trail.escapes)):
            return []
        return [e for e in (*trail.uses, *trail.escapes) if tree.within(e, inside) or e in batched]

    def computed_from(value: ast.expr) -> list[ast.expr]:
        return [each for use in ends(value) for each in _consumers(use, inside)]

    def arrives(value: ast.expr) -> bool:
        reads = follow(value).leads_to if ends(value) else ()
        # A function that is to return a dataset, or to take one, hands its examples on.
        is_handed_on = exit_.kind is not ExitKind.BATCH and any(
            tree.within(e, exit_.values) for e in (value, *reads)
        )
        return is_handed_on or any(
            tree.within(e, batched) or _goes_to_a_library(mapped, e) for e in ends(value)
        )

    return any(map(arrives, reachable(starts, computed_from)))


def _takes_items_out(container: ast.expr) -> bool:
    is_cut = isinstance(container, ast.Subscript) and isinstance(container.slice, ast.Slice)
    return is_cut or tree.last_name(tree.parent(container)) in ("pop", "remove", "clear")


def _is_chosen(use: ast.expr, uses: Sequence[ast.expr]) -> bool:
    """Whether it stands in one arm of a conditional expression, and nothing like it in the other."""
    choices = [each for each in tree.lineage(use) if isinstance(each, ast.IfExp)]
    return any(
        not any(tree.contains(arm, e) for e in uses) for each in choices for arm in (each.body, each.orelse)
    )


def _consumers(use: ast.expr, inside: list[ast.AST]) -> list[ast.expr]:
    outer, statement = tree.parent(use), tree.statement_of(use)
    outer = tree.parent(outer) if isinstance(outer, ast.keyword | ast.comprehension) else outer
    is_stored = isinstance(getattr(use, "ctx", None), ast.Store)
    if isinstance(outer, ast.withitem) and isinstance(statement, ast.With):  # Control dependencies.
        return _ops_in(statement.body)
    if isinstance(use, ast.Attribute) and is_stored:
        return _reads_of_attribute(use.attr, inside)
    if is_stored or isinstance(statement, ast.AugAssign | ast.For | ast.Expr):
        uses = [e for each in scopes.scope_at(statement).made_in(statement) for e in scopes.uses_of(each)]
        return [outer, *uses] if isinstance(outer, ast.Call) else [*uses]
    return [outer] if isinstance(outer, ast.expr) and tree.last_name(outer) not in _ABOUT_THE_TENSOR else []


def _ops_in(block: list[ast.stmt]) -> list[ast.expr]:
    nodes = (each for statement in block for each in tree.walk(statement))
    return [each for each in nodes if isinstance(each, ast.Call | ast.BinOp | ast.Subscript)]


def _reads_of_attribute(name: str, inside: list[ast.AST]) -> list[ast.expr]:
    nodes = (each for root in inside for each in tree.walk(root) if isinstance(each, ast.Attribute))
    return [each for each in nodes if each.attr == name and scopes.is_read(each)]


def _goes_to_a_library(mapped: MappedCode, use: ast.expr) -> bool:
    """As the result of a function that is handed to `tf.cond`, or that a decorator puts in place."""
    function = tree.scope_of(use)
    is_returned = isinstance(tree.parent(use), ast.Return | ast.Yield)
    return is_returned and isinstance(function, tree.Function) and not mapped.origins.calls.callers(function)


def _may_be_dropped(value: ast.expr) -> bool:
    """Whether it is assigned to a variable that some way through the function does not use."""
    target, statement = tree.assigned_to(value), tree.statement_of(value)
    if not isinstance(target, ast.Name):
        return False
    uses = [
        e
        for e in scopes.uses_of(scopes.binding_at(target))
        if tree.last_name(tree.parent(e)) not in _ABOUT_THE_TENSOR
    ]
    uses = [each for each in uses if not _is_chosen(each, uses)]
    if tree.loops_around(statement):
        return not uses
    around = reversed(tree.enclosing(statement))
    later = [e for each in around for block in [tree.block_of(each)] for e in block[block.index(each) + 1 :]]
    return not _surely_uses(later, target.id, uses)


def _surely_uses(block: list[ast.stmt], name: str, uses: Sequence[ast.expr]) -> bool:
    for position, each in enumerate(block):
        rest = block[position + 1 :]
        mentions = any(isinstance(e, ast.Return) or getattr(e, "id", "") == name for e in tree.walk(each))
        if isinstance(each, ast.If) and mentions and not any(tree.contains(each.test, use) for use in uses):
            return all(_surely_uses([*branch, *rest], name, uses) for branch in (each.body, each.orelse))
        if isinstance(each, ast.Raise) or any(tree.contains(each, use) for use in uses):
            return True
        made = scopes.scope_at(each).made_in(each)
        if isinstance(each, ast.Return) or any(
            b.name == name and b.kind is BindingKind.ASSIGNED for b in made
        ):
            return False
    return False
