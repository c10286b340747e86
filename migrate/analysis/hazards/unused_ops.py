"""A session ran only the ops that a batch needs. A map runs every op that has an effect."""

import ast
from collections.abc import Iterator, Sequence
from functools import cache, partial

from migrate.analysis.messages.changes import change
from migrate.analysis.slicing.mapped_code import MappedCode
from migrate.analysis.tf import effects
from migrate.analysis.tf.effects import Effect
from migrate.model.declined import Declined
from migrate.model.findings import Change, ChangeKind
from migrate.model.pipeline import Exit, ExitKind
from migrate.semantic import arguments, destinations, scopes, tree
from migrate.semantic.graphs import reachable
from migrate.semantic.scopes import BindingKind

_ABOUT_THE_TENSOR = ("set_shape", "get_shape", "shape", "dtype", "name")


def check(mapped: MappedCode) -> None:
    """Decline if an unused py_func, assertion or write would start to run inside `map`.

    An op that is a statement by itself is listed as a change instead.
    """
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
    """Yield a change for each op that prints or checks sizes, and that the batch may have left unused."""
    found = mapped.scan.effects
    prints = [
        op
        for op in found.get(Effect.OUTPUT, ())
        if _only_prints(op) and not isinstance(tree.parent(op), ast.Expr)
    ]
    for node in (*found.get(Effect.CHECKS, ()), *prints):
        assert isinstance(node, ast.Call)
        does = "prints for each example" if node in prints else "checks the size of each image"
        built_for = [exit_ for exit_ in mapped.region.exits if _is_built_for(mapped, node, exit_)]
        if not all(_is_needed(mapped, node, exit_) for exit_ in built_for):
            text = f"{tree.where(node)} now {does}, even if the batch leaves it unused."
            yield change(ChangeKind.NOW_RUNS, node, text)


def _only_prints(node: ast.AST) -> bool:
    """Whether the node is a call of a function named `print` or `Print`."""
    return isinstance(node, ast.Call) and tree.last_name(node.func).lower() == "print"


def _is_built_for(mapped: MappedCode, node: ast.Call, exit_: Exit) -> bool:
    """Whether the op is built on the way to the exit. An op in a helper may belong to another branch."""
    if exit_.names:
        return False
    if len(mapped.region.exits) == 1 or tree.within(node, mapped.code):
        return not tree.exclusive(node, exit_.node)
    own = [piece for piece in mapped.code if not tree.exclusive(piece, exit_.node)]
    return tree.scope_of(node) in effects.scan(mapped.origins, own, mapped.sources).functions


def _is_needed(mapped: MappedCode, node: ast.Call, exit_: Exit) -> bool:
    """Whether the op's result surely flows into the exit's values."""
    inside = [*mapped.code, *mapped.scan.functions, *mapped.scan.lambdas]
    starts: list[ast.expr] = [node]
    # The items of a join reach it in the list that collects them.
    joined = (
        arguments.every_argument(exit_.node) if exit_.replicas and isinstance(exit_.node, ast.Call) else []
    )
    batched = [*exit_.values, *joined[:1]]

    follow = cache(partial(destinations.follow, mapped.origins))

    @cache
    def is_kept(value: ast.expr) -> bool:
        """Whether no path may drop the value."""
        trail = follow(value)
        is_optional = any(
            reads and all(_is_in_one_arm(read, reads) for read in reads) for reads in trail.holders.values()
        )
        return not (is_optional or _may_be_dropped(value) or any(map(_takes_items_out, trail.escapes)))

    @cache
    def ends(value: ast.expr) -> list[ast.expr]:
        """Return the uses of the value that are no mere copies, or none if some path may drop the value."""
        found = (*follow(value).uses, *follow(value).escapes) if is_kept(value) else ()
        return [end for end in found if tree.within(end, inside) or end in batched]

    def computed_from(value: ast.expr) -> list[ast.expr]:
        return [consumer for use in ends(value) for consumer in _consumers(use, inside)]

    def arrives(value: ast.expr) -> bool:
        """Whether the value reaches the exit directly, or is returned to a library that uses it."""
        reads = (
            follow(value).passed if is_kept(value) and (follow(value).uses or follow(value).escapes) else ()
        )
        # A function that is to return a dataset, or to take one, hands its examples on.
        is_handed_on = exit_.kind is not ExitKind.BATCH and any(
            tree.within(part, exit_.values) for part in (value, *reads)
        )
        return is_handed_on or any(
            tree.within(end, batched) or _goes_to_a_library(mapped, end) for end in ends(value)
        )

    return any(map(arrives, reachable(starts, computed_from)))


def _takes_items_out(container: ast.expr) -> bool:
    """Whether the container is sliced here, or loses items by `pop`, `remove` or `clear`."""
    is_cut = isinstance(container, ast.Subscript) and isinstance(container.slice, ast.Slice)
    return is_cut or tree.last_name(tree.parent(container)) in ("pop", "remove", "clear")


def _is_in_one_arm(use: ast.expr, uses: Sequence[ast.expr]) -> bool:
    """Whether the use is in a conditional expression that has an arm without any of the uses."""
    choices = [outer for outer in tree.lineage(use) if isinstance(outer, ast.IfExp)]
    return any(
        not any(tree.contains(arm, other) for other in uses)
        for choice in choices
        for arm in (choice.body, choice.orelse)
    )


def _consumers(use: ast.expr, inside: list[ast.AST]) -> list[ast.expr]:
    """Return the expressions that are computed directly from a use."""
    outer, statement = tree.parent(use), tree.statement_of(use)
    outer = tree.parent(outer) if isinstance(outer, ast.keyword | ast.comprehension) else outer
    is_stored = isinstance(getattr(use, "ctx", None), ast.Store)
    if isinstance(outer, ast.withitem) and isinstance(statement, ast.With):  # Control dependencies.
        return _ops_in(statement.body)
    if isinstance(use, ast.Attribute) and is_stored:
        return _reads_of_attribute(use.attr, inside)
    if is_stored or isinstance(statement, ast.AugAssign | ast.For | ast.Expr):
        uses = [
            use
            for binding in scopes.scope_at(statement).made_in(statement)
            for use in scopes.uses_of(binding)
        ]
        return [outer, *uses] if isinstance(outer, ast.Call) else [*uses]
    return [outer] if isinstance(outer, ast.expr) and tree.last_name(outer) not in _ABOUT_THE_TENSOR else []


def _ops_in(block: list[ast.stmt]) -> list[ast.expr]:
    """Return the expressions in the block that may build an op."""
    nodes = (node for statement in block for node in tree.walk(statement))
    return [node for node in nodes if isinstance(node, ast.Call | ast.BinOp | ast.Subscript)]


def _reads_of_attribute(name: str, inside: list[ast.AST]) -> list[ast.expr]:
    nodes = (node for root in inside for node in tree.walk(root) if isinstance(node, ast.Attribute))
    return [node for node in nodes if node.attr == name and scopes.is_read(node)]


def _goes_to_a_library(mapped: MappedCode, use: ast.expr) -> bool:
    """Whether the use is returned by a function that no project code calls directly.

    Such a function is handed to `tf.cond`, or a decorator puts it in place.
    """
    function = tree.scope_of(use)
    is_returned = isinstance(tree.parent(use), ast.Return | ast.Yield)
    return is_returned and isinstance(function, tree.Function) and not mapped.origins.calls.callers(function)


def _may_be_dropped(value: ast.expr) -> bool:
    """Whether the value is assigned to a variable that some path through the function does not use."""
    target, statement = tree.assigned_to(value), tree.statement_of(value)
    if not isinstance(target, ast.Name):
        return False
    uses = [
        use
        for use in scopes.uses_of(scopes.binding_at(target))
        if tree.last_name(tree.parent(use)) not in _ABOUT_THE_TENSOR
    ]
    uses = [use for use in uses if not _is_in_one_arm(use, uses)]
    if tree.loops_around(statement):
        return not uses
    around = reversed(tree.enclosing(statement))
    later = [
        following
        for outer in around
        for block in [tree.block_of(outer)]
        for following in block[block.index(outer) + 1 :]
    ]
    return not _surely_uses(later, target.id, uses)


def _surely_uses(block: list[ast.stmt], name: str, uses: Sequence[ast.expr]) -> bool:
    """Whether every path through the block raises or reaches one of the uses, before the name is rebound."""
    for position, statement in enumerate(block):
        rest = block[position + 1 :]
        mentions = any(
            isinstance(part, ast.Return) or getattr(part, "id", "") == name for part in tree.walk(statement)
        )
        if (
            isinstance(statement, ast.If)
            and mentions
            and not any(tree.contains(statement.test, use) for use in uses)
        ):
            return all(
                _surely_uses([*branch, *rest], name, uses) for branch in (statement.body, statement.orelse)
            )
        if isinstance(statement, ast.Raise) or any(tree.contains(statement, use) for use in uses):
            return True
        made = scopes.scope_at(statement).made_in(statement)
        if isinstance(statement, ast.Return) or any(
            binding.name == name and binding.kind is BindingKind.ASSIGNED for binding in made
        ):
            return False
    return False
