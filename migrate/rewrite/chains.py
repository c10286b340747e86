"""Lets a plan wait for the next one of its pipeline, so that both are printed as one chain."""

import ast
import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from migrate.analysis.messages.changes import no_longer_set
from migrate.editing import comment_sentences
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
    """Put a plan aside for the one later step that takes it. If that cannot, it is assigned here."""
    until = statement if joins and any(pending.until is statement for pending in context.waiting) else None
    whole, draft = joined_in_order(context, plan, statement) if joins else plan, context.draft(statement)
    slot, own = draft.reserve(statement), len(plan.steps) if whole is not plan else None
    pending = PendingPlan(name, whole, statement, slot, context.steps, len(context.steps), own, until)
    context.waiting.append(pending)
    return pending


def free_name(context: Context, plan: DatasetPlan) -> str:
    """Return the variable that the waiting plan before this one had, and can pass on."""
    return next(
        (pending.free for pending in reversed(context.waiting) if plan.source == Variable(pending.name)), ""
    )


def joined(
    context: Context, plan: DatasetPlan, at: ast.stmt, moved: Collection[ast.stmt] = ()
) -> DatasetPlan:
    """Return the plan, with the one that waits for it in front. `moved` have gone into a mapped function."""
    near = [pending for pending in context.waiting if tree.scope_of(pending.statement) is tree.scope_of(at)]
    named = [e for e in near if plan.source == Variable(e.name) and tree.start(e.statement) <= tree.start(at)]
    pending = max(reversed(named), key=lambda pending: tree.start(pending.statement), default=None)
    if not pending or not _can_wait(context, pending, at, moved):
        return plan
    context.waiting.remove(pending)
    first, draft = pending.plan, context.draft(at)
    if draft.is_dropped(pending.statement) and pending.statement is not at:
        lines = [*_comments_of_reader(context, pending.statement), *draft.take_comments(pending.statement)]
        has_code = any(map(comment_sentences.is_code, lines))
        first = first.commented(lines, None if has_code else pending.own_steps)
    if pending.attribute:
        context.changes.append(no_longer_set(pending.attribute))
    return replace(first, element=plan.element, setup=(*first.setup, *plan.setup)).then(*plan.steps)


def joined_in_order(context: Context, plan: DatasetPlan, at: ast.stmt) -> DatasetPlan:
    """Join the plan as `joined` does, with the statement's comments after those of the earlier plan."""
    whole = joined(context, plan, at)
    if whole is plan or not whole.comments:
        return whole
    return whole.commented([*_comments_of_reader(context, at), *context.draft(at).take_comments(at, ())])


def _comments_of_reader(context: Context, read: ast.stmt) -> list[str]:
    """Take the comments of a dropped reader that stood right above its read."""
    block, draft = tree.block_of(read), context.draft(read)
    above = block[: block.index(read)][-1:]
    readers = [
        e for e in context.cluster.calls.values() if e.kind is Kind.READER and tree.parent(e.node) in above
    ]
    return draft.take_comments(above[0]) if readers and draft.is_dropped(above[0]) else []


def finish(context: Context) -> None:
    """Print each plan that still waits, at the statement where it began."""
    for pending in reversed(context.waiting):
        context.steps = []
        pending.slot += printer.assign(context, pending.name, pending.plan, pending.statement)
        pending.record[pending.position : pending.position] = context.steps
    context.waiting.clear()


def _can_wait(context: Context, pending: PendingPlan, at: ast.stmt, moved: Collection[ast.stmt]) -> bool:
    """Whether the waiting plan's code means the same at the later statement."""
    first = pending.statement
    if first is at or pending.until:
        return at in (first, pending.until)
    here, there = tree.enclosing(first), tree.enclosing(at)
    down, up = (
        [outer for outer in here if outer not in there],
        [outer for outer in there if outer not in here],
    )
    if not down or not up or up[0] not in (block := tree.block_of(down[0])):
        return False
    crossed, code = [*down[:-1], *up[:-1]], printer.code_in(pending.plan)
    words = set(re.findall(r"\w+", code))
    # The owner's own calls, which may read or change anything.
    calls = re.findall(r"([\w.]+|[\])])\(", code)
    runs_code = any(not _OURS.fullmatch(call) for call in calls)
    if not all(_only_names_ops(context, outer) for outer in crossed) or (crossed and runs_code):
        return False
    statements = block[block.index(down[0]) : block.index(up[0]) + 1]
    between = [
        node
        for statement in statements
        for node in tree.walk_scope(statement, {first, at, *moved})
        if tree.start(first) < tree.start(node) < tree.start(at)
    ]
    return not _interferes(context, between, first, words, runs_code)


def _interferes(
    context: Context, between: list[ast.AST], first: ast.stmt, words: set[str], runs_code: bool
) -> bool:
    """Whether code that a plan would pass may change what it reads, or notice that it runs later."""
    # A comment may number the steps of a script, so it does not pass what that prints.
    is_explained = bool(context.draft(first).comments_above(first))
    is_local = isinstance(tree.scope_of(first), tree.Function) and not scopes.scope_at(first).declared
    return any(
        _runs_code(context, node)
        or _stores(node, words, any_name=runs_code and not is_local)
        or ((runs_code or is_explained) and isinstance(node, _NOTICEABLE))
        for node in _without_definitions(between)
    )


def _without_definitions(nodes: list[ast.AST]) -> Iterator[ast.AST]:
    """Leave out the bodies of functions, which do not run where they are defined."""
    inner = [node for node in nodes if isinstance(node, tree.Function)]
    return (node for node in nodes if not any(tree.within(node, function.body) for function in inner))


def _only_names_ops(context: Context, statement: ast.stmt) -> bool:
    """Whether the statement is a `with` that only opens name scopes."""
    items = statement.items if isinstance(statement, ast.With) else []
    return bool(items) and all(
        isinstance(call := item.context_expr, ast.Call)
        and context.origins.external(call.func) == "tf.name_scope"
        and not item.optional_vars
        for item in items
    )


def _runs_code(context: Context, node: ast.AST) -> bool:
    """Whether the node may run code that changes a value of the program."""
    if not isinstance(node, ast.Call):
        return isinstance(node, ast.ClassDef | ast.Import | ast.ImportFrom)
    is_text = isinstance(node.func, ast.Attribute) and isinstance(node.func.value, ast.Constant)
    return not is_text and not _HARMLESS.fullmatch(context.origins.external(node.func))


def _stores(node: ast.AST, words: set[str], any_name: bool) -> bool:
    """Whether the node may change what code made of these words reads. An alias may hide behind any name."""
    if isinstance(node, tree.Function):
        return node.name in words
    if isinstance(node, ast.AugAssign):
        return True
    if not isinstance(getattr(node, "ctx", None), ast.Store | ast.Del) or isinstance(
        node, ast.Tuple | ast.List
    ):
        return False
    return isinstance(node, ast.Subscript) or any_name or tree.last_name(node) in words
