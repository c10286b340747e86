"""Lets a stretch of a pipeline wait for the next one, so that both are printed as one chain."""

import ast
import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from migrate.model.dataset import DatasetPlan, Variable
from migrate.model.legacy import Kind
from migrate.rewrite import printer
from migrate.rewrite.context import Context, PendingPlan
from migrate.semantic import scopes, tree

# Calls that change no value of the program.
_HARMLESS = re.compile(
    r"builtins\.(print|len|int|float|str|min|max|x?range|round)|os\.path\.\w+|math\.\w+|logging\.\w+"
    r"|numpy\.(ceil|floor|prod)|tf\.(?!.*(?:seed|reset_default|disable_|enable_|gfile|[Ss]ession|Variable|_variable)).*"
)
_OURS = re.compile(
    r"(\w+\.)+(data|io)\.[\w.]+|\.\w+|len|int|list|tuple|\w+\.(convert_to_tensor|cast|shape|size|range)"
)
_NOTICEABLE = (ast.Expr, ast.Return, ast.Raise, ast.Break, ast.Continue, ast.Assert, ast.Yield, ast.YieldFrom)


def hold(
    context: Context, name: str, plan: DatasetPlan, statement: ast.stmt, joins: bool = False
) -> PendingPlan:
    """For a dataset that only one later step takes. If that cannot take it along, it is assigned here."""
    until = statement if joins and any(each.until is statement for each in context.waiting) else None
    whole, draft = joined_in_order(context, plan, statement) if joins else plan, context.draft(statement)
    slot, own = draft.reserve(statement), len(plan.steps) if whole is not plan else None
    stretch = PendingPlan(name, whole, statement, slot, context.steps, len(context.steps), own, until)
    context.waiting.append(stretch)
    return stretch


def free_name(context: Context, plan: DatasetPlan) -> str:
    """The variable that the stretch before this plan had, and can pass on."""
    return next((each.free for each in reversed(context.waiting) if plan.source == Variable(each.name)), "")


def joined(
    context: Context, plan: DatasetPlan, at: ast.stmt, moved: Collection[ast.stmt] = ()
) -> DatasetPlan:
    """The plan, beginning with the stretch that waits for it. `moved` have gone into a mapped function."""
    near = [each for each in context.waiting if tree.scope_of(each.statement) is tree.scope_of(at)]
    named = [e for e in near if plan.source == Variable(e.name) and tree.start(e.statement) <= tree.start(at)]
    stretch = max(reversed(named), key=lambda each: tree.start(each.statement), default=None)
    if not stretch or not _can_wait(context, stretch, at, moved):
        return plan
    context.waiting.remove(stretch)
    first, draft = stretch.plan, context.draft(at)
    if draft.is_dropped(stretch.statement) and stretch.statement is not at:
        lines = [*_comments_of_reader(context, stretch.statement), *draft.take_comments(stretch.statement)]
        first = first.commented(lines, stretch.own_steps)
    return replace(first, element=plan.element, setup=(*first.setup, *plan.setup)).then(*plan.steps)


def joined_in_order(context: Context, plan: DatasetPlan, at: ast.stmt) -> DatasetPlan:
    """The same. The statement's comments come after those that the earlier stretch brings along."""
    whole = joined(context, plan, at)
    if whole is plan or not whole.comments:
        return whole
    return whole.commented([*_comments_of_reader(context, at), *context.draft(at).take_comments(at, ())])


def _comments_of_reader(context: Context, read: ast.stmt) -> list[str]:
    """Those of a reader that stood right above its read, and is gone, are about the reading."""
    block, draft = tree.block_of(read), context.draft(read)
    above = block[: block.index(read)][-1:]
    readers = [
        e for e in context.cluster.calls.values() if e.kind is Kind.READER and tree.parent(e.node) in above
    ]
    return draft.take_comments(above[0]) if readers and draft.is_dropped(above[0]) else []


def finish(context: Context) -> None:
    """Prints what has waited in vain, where it began."""
    for each in reversed(context.waiting):
        context.steps = []
        each.slot += printer.assign(context, each.name, each.plan, each.statement)
        each.record[each.position : each.position] = context.steps
    context.waiting.clear()


def _can_wait(context: Context, stretch: PendingPlan, at: ast.stmt, moved: Collection[ast.stmt]) -> bool:
    """Whether the stretch's code means the same at the later statement."""
    first = stretch.statement
    if first is at or stretch.until:
        return at in (first, stretch.until)
    here, there = tree.enclosing(first), tree.enclosing(at)
    down, up = [each for each in here if each not in there], [each for each in there if each not in here]
    if not down or not up or up[0] not in (block := tree.block_of(down[0])):
        return False
    crossed, code = [*down[:-1], *up[:-1]], printer.code_in(stretch.plan)
    words = set(re.findall(r"\w+", code))
    # The owner's own calls, which may read or change anything.
    calls = re.findall(r"([\w.]+|[\])])\(", code)
    runs_code = any(not _OURS.fullmatch(each) for each in calls)
    if not all(_only_names_ops(context, each) for each in crossed) or (crossed and runs_code):
        return False
    between = [
        each
        for statement in block[block.index(down[0]) : block.index(up[0]) + 1]
        for each in tree.walk_scope(statement, {first, at, *moved})
        if tree.start(first) < tree.start(each) < tree.start(at)
    ]
    # A comment may number the steps of a script, so it does not pass what that prints.
    is_explained = bool(context.draft(first).comments_above(first))
    is_local = isinstance(tree.scope_of(at), tree.Function) and not scopes.scope_at(at).declared
    return not any(
        _runs_code(context, each)
        or _stores(each, words, any_name=runs_code and not is_local)
        or ((runs_code or is_explained) and isinstance(each, _NOTICEABLE))
        for each in _without_definitions(between)
    )


def _without_definitions(nodes: list[ast.AST]) -> Iterator[ast.AST]:
    """A definition runs its decorators and defaults, and not its body."""
    inner = [each for each in nodes if isinstance(each, tree.Function)]
    return (each for each in nodes if not any(tree.within(each, function.body) for function in inner))


def _only_names_ops(context: Context, statement: ast.stmt) -> bool:
    items = statement.items if isinstance(statement, ast.With) else []
    return bool(items) and all(
        isinstance(call := each.context_expr, ast.Call)
        and context.origins.external(call.func) == "tf.name_scope"
        and not each.optional_vars
        for each in items
    )


def _runs_code(context: Context, node: ast.AST) -> bool:
    if not isinstance(node, ast.Call):
        return isinstance(node, ast.ClassDef | ast.Import | ast.ImportFrom)
    is_text = isinstance(node.func, ast.Attribute) and isinstance(node.func.value, ast.Constant)
    return not is_text and not _HARMLESS.fullmatch(context.origins.external(node.func))


def _stores(node: ast.AST, words: set[str], any_name: bool) -> bool:
    """Whether it may change what code made of these words reads. An alias may hide behind any name."""
    if isinstance(node, tree.Function):
        return node.name in words
    if isinstance(node, ast.AugAssign):
        return True
    if not isinstance(getattr(node, "ctx", None), ast.Store | ast.Del) or isinstance(
        node, ast.Tuple | ast.List
    ):
        return False
    return isinstance(node, ast.Subscript) or any_name or tree.last_name(node) in words
