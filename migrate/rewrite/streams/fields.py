"""Gives each column of a slice producer a parameter of its own, in place of one list of them all."""

import ast
import keyword

from migrate.editing.fresh_names import claim
from migrate.model.legacy import Trait
from migrate.model.pipeline import NamedEntry, Stream
from migrate.rewrite import suggested_names
from migrate.rewrite.context import Context
from migrate.rewrite.stages import shuffling
from migrate.rewrite.streams.parameters import MapInput
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.origins import key_of


def spread(context: Context, stream: Stream, start: MapInput) -> None:
    """Give each column of a slice producer a parameter, if the mapped code only picks from their list."""
    named, columns = stream.named_entries[0], _columns(context, stream, start)
    moved = [statement for branch in stream.branches for statement in branch.body.statements]
    if not columns or not moved or not (uses := _uses(stream, named, moved)):
        return
    picks = {use: n for use in uses if (n := _index(use, len(columns))) is not None}
    whole = [use for use in uses if use not in picks]
    if whole and (len(uses) > 1 or tree.loops_around(whole[0]) != tree.loops_around(named.entry.node)):
        return  # The list may be changed in place, and has to stay one list.
    names = _assigned(context, stream, start, uses, picks, len(columns))
    taken = {*_needed_names(stream, uses), *keyword.kwlist, *names.values(), context.spelling(uses[0]).tf}
    opens_files = shuffling.opens_files(context, stream, stream.branches[0])
    for n, column in enumerate(columns):
        if n not in names:
            names[n] = claim(taken, *_wishes(context, column, _picking(picks, n), opens_files))
    start.parameters, start.prologue = [names[n] for n in range(len(columns))], []
    for use in uses:
        item = tree.parent(use) if use in picks else use
        assert isinstance(item, ast.expr)
        code = names[picks[use]] if use in picks else f"[{', '.join(start.parameters)}]"
        context.draft(use).replace(item, code)


def _needed_names(stream: Stream, uses: list[scopes.Variable]) -> set[str]:
    """Return the names that a parameter would hide, or that are assigned while it is still needed."""
    last = max(map(tree.statement_of, uses), key=tree.end)
    is_straight = not any(tree.within(loop, stream.code) for use in uses for loop in tree.loops_around(use))

    def comes_later(name: ast.Name) -> bool:
        if isinstance(name.ctx, ast.Store):
            return tree.start(name) >= tree.start(last) and not hasattr(last, "body")
        made = [binding.node for binding in scopes.bindings_of(name)]
        return tree.start(name) > tree.end(last) and all(tree.within(node, stream.code) for node in made)

    nodes = [node for root in stream.code for node in tree.walk(root)]
    hidden = {
        node.id for node in nodes if isinstance(node, ast.Name) and not (is_straight and comes_later(node))
    }
    defined = {node.name for node in nodes if isinstance(node, tree.Function | ast.ClassDef | ast.alias)}
    scoped = {
        tree.last_name(node)
        for root in stream.code
        for block in tree.enclosing(root)
        for item in getattr(block, "items", ())
        for node in ast.walk(item)
    }
    return hidden | defined | scoped | {"list", "tuple", "dict", "zip", "len", "sorted"}


def _columns(context: Context, stream: Stream, start: MapInput) -> list[ast.expr]:
    """Return the spelled-out columns of the slice producer, if the function takes them as one list."""
    call = context.cluster.calls.get(stream.named_entries[0].entry.node)
    is_starred = len(start.parameters) == 1 and start.parameters[0].startswith("*")
    if not is_starred or stream.shared_body or not call or not call.has(Trait.COLUMNS):
        return []
    columns = call.first.elts if isinstance(call.first, ast.List | ast.Tuple) else []
    return [] if any(isinstance(column, ast.Starred) for column in columns) else columns


def _uses(stream: Stream, named: NamedEntry, moved: list[ast.stmt]) -> list[scopes.Variable]:
    """Return the uses of the list of columns; none unless all are plain reads in the mapped code."""
    if not named.target or not (name := scopes.name_of(named.target)):
        return []
    exits = [exit_ for branch in stream.branches for exit_ in branch.exits]
    uses = scopes.uses_of(scopes.binding_at(named.target))
    inside = [*moved, *(value for exit_ in exits for value in exit_.values)]
    are_clear = all(
        tree.within(use, inside)
        and len(scopes.bindings_of(use)) == 1
        and isinstance(use.ctx, ast.Load)
        and not scopes.changes_contents(use)
        and not any(isinstance(outer, ast.Lambda) for outer in tree.lineage(use))
        and tree.scope_of(use) is tree.scope_of(named.target)
        for use in uses
    )
    is_result = any(name in exit_.names or not set(uses).isdisjoint(exit_.values) for exit_ in exits)
    return uses if are_clear and not is_result else []


def _picking(picks: dict[scopes.Variable, int], column: int) -> list[ast.AST]:
    return [tree.parent(use) for use, picked in picks.items() if picked == column]


def _index(use: ast.expr, size: int) -> int | None:
    """Return the column that `fields[n]` picks, if the use is that."""
    outer = tree.parent(use)
    key = key_of(outer.slice) if isinstance(outer, ast.Subscript) and outer.value is use else None
    return key % size if type(key) is int and -size <= key < size else None


def _assigned(
    context: Context,
    stream: Stream,
    start: MapInput,
    uses: list[scopes.Variable],
    picks: dict[scopes.Variable, int],
    size: int,
) -> dict[int, str]:
    """Drop statements such as `label = fields[1]`, and return the names that they gave, by column."""
    body = stream.branches[0].body
    names: dict[int, str] = {}
    for use in uses if len(stream.branches) == 1 else ():
        statement, value = tree.statement_of(use), tree.parent(use) if use in picks else use
        target, draft = tree.assigned_to(value) if isinstance(value, ast.expr) else None, context.draft(use)
        if not target or statement not in body.statements:
            continue
        given = {picks[use]: target} if use in picks else dict(enumerate(getattr(target, "elts", ())))
        is_only_use = list(picks.values()).count(picks[use]) == 1 if use in picks else len(given) == size
        words = {n: name.id for n, name in given.items() if isinstance(name, ast.Name)}
        earlier = body.statements[: body.statements.index(statement)]
        spelled = {tree.last_name(e) for previous in earlier for e in ast.walk(previous)} | {*body.inherited}
        are_free = len({*words.values()} - spelled - {*names.values()}) == len(given)
        if is_only_use and are_free and not draft.comments_above(statement) + draft.comments_on(statement):
            names |= words
            start.absorbed.add(statement)
            draft.drop(statement)
    return names


def _wishes(context: Context, column: ast.expr, uses: list[ast.AST], opens_files: bool) -> list[str]:
    """Return names for one value of the column, the best first."""
    while isinstance(column, ast.Call) and column.args:
        column = column.args[0]
    stem = suggested_names.singular(tree.last_name(column)) or "field"
    calls = [call for use in uses if (call := arguments.call_given(use))]
    made = [tree.text_of(value) for value in context.origins.of(column) if isinstance(value, ast.Call)]
    is_path = any(tree.last_name(call.func) == "read_file" for call in calls)
    if any(word in stem for word in ("path", "file", "name")):
        return [stem, "path", f"one_{stem}"]
    is_text = any(".string" in code for code in made)
    if is_path or (opens_files and (is_text or stem in ("image", "img"))):
        return [f"{stem}_path", "path", f"{stem}_file"]
    return [stem, *([f"{stem}_name"] if is_text else []), f"raw_{stem}", f"{stem}_value"]
