"""Spells TensorFlow's names so that they mean on 1.15 and on 2.x what they meant on 1.15."""

import ast
from collections.abc import Collection, Iterable, Iterator

from migrate.analysis.facts import numbers
from migrate.rewrite.drafting import Drafting
from migrate.rewrite.tf2.table import Rebuilt, prefix_in, table
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.values import External, Part


def dotted(origins: Origins, node: ast.AST) -> tuple[ast.Name, str] | None:
    """For a whole name below plain `tensorflow`: the module as it is spelled, and the rest."""
    if not isinstance(node, ast.Attribute) or isinstance(tree.parent(node), ast.Attribute):
        return None
    parts, base = [node.attr], node.value
    while isinstance(base, ast.Attribute):
        parts, base = [base.attr, *parts], base.value
    is_plain = isinstance(base, ast.Name) and origins.of(base) == {External("tensorflow")}
    return (base, ".".join(parts)) if is_plain and isinstance(base, ast.Name) else None


def is_current(name: str) -> bool:
    return bool(prefix_in(table().same, name) or prefix_in(table().alike, name))


def respell(drafting: Drafting, nodes: Collection[ast.AST], is_upgraded: bool) -> list[ast.expr]:
    """Returns the names that TensorFlow 2 does not have at all.

    In code that `is_upgraded`, a name that TensorFlow 2 has means what it does there.
    """
    gone: list[ast.expr] = []
    for node in _inside_out(nodes):
        if found := dotted(drafting.origins, node):
            gone += [node] * (not _respell(drafting, node, *found, is_upgraded))
        elif node.attr == "value" and _is_dimension(drafting.origins, node.value):
            code = f"{drafting.spelling(node).tf}.compat.dimension_value({drafting.text(node.value)})"
            drafting.draft(node).replace(node, code)
    return gone


def respell_imports(drafting: Drafting, module: tree.Index) -> None:
    """`from tensorflow import flags`"""
    for each in module.imports:
        if isinstance(each, ast.ImportFrom) and each.module == "tensorflow" and not each.level:
            names = [alias.name for alias in each.names]
            if not all(map(is_current, names)) and not any(prefix_in(table().gone, name) for name in names):
                start = module.source.text.index("tensorflow", module.source.start(each))
                drafting.draft(each).replace_span(
                    start, start + len("tensorflow"), "tensorflow.compat.v1", each
                )


def _inside_out(nodes: Iterable[ast.AST]) -> list[ast.Attribute]:
    """A call that is written anew quotes its arguments as they then read."""
    found = [each for each in nodes if isinstance(each, ast.Attribute)]
    return sorted(found, key=lambda each: (tree.end(tree.call_of(each) or each), -each.col_offset))


def _respell(drafting: Drafting, node: ast.Attribute, base: ast.Name, name: str, is_upgraded: bool) -> bool:
    names, draft, call = table(), drafting.draft(node), tree.call_of(node)
    if is_current(name) or (call and _is_plain_scope(name, call)):
        return True
    if old := prefix_in(names.moved, name):
        draft.replace(node, f"{base.id}.{names.moved[old]}{name.removeprefix(old)}")
    elif call and (_as_twin(drafting, call, base, name) or _rebuilt(drafting, call, base, name)):
        return True
    elif prefix_in(names.gone, name):
        return False
    elif not (is_upgraded and prefix_in(names.changed, name)):
        draft.replace(base, f"{base.id}.compat.v1")
    return True


def _is_plain_scope(name: str, call: ast.Call) -> bool:
    """TensorFlow 2 takes only a name here, and never None."""
    given = arguments.every_argument(call)
    is_text = len(given) == 1 and isinstance(given[0], ast.Constant) and isinstance(given[0].value, str)
    return name == "name_scope" and is_text and bool(call.args)


def _as_twin(drafting: Drafting, call: ast.Call, base: ast.Name, name: str) -> bool:
    twin, draft = table().twins.get(name), drafting.draft(call)
    if not twin or arguments.unpacks(call) or any(each.arg not in twin.keywords for each in call.keywords):
        return False
    first = twin.first.split()
    given = [*first[: len(call.args)], *(twin.keywords[each.arg or ""] for each in call.keywords)]
    if len(call.args) > len(first) or len(set(given)) < len(given):
        return False
    if twin.new != name:
        draft.replace(call.func, f"{base.id}.{twin.new}")
    for each in call.keywords:
        if each.arg and (new := twin.keywords[each.arg]) != each.arg:
            start = draft.source.start(each)
            draft.replace_span(start, start + len(each.arg), new, tree.statement_of(call))
    return True


def _rebuilt(drafting: Drafting, call: ast.Call, base: ast.Name, name: str) -> bool:
    for entry in table().rebuilt:
        if entry.old == name and (given := _bound(drafting.origins, entry, call)):
            texts = {key: drafting.text(value) for key, value in given.items()}
            code = entry.new.format(tf=base.id, **{**entry.defaults, **texts})
            drafting.draft(call).replace(call, code)
            return True
    return False


def _bound(origins: Origins, entry: Rebuilt, call: ast.Call) -> dict[str, ast.expr]:
    """The call's arguments by name; nothing if the entry does not fit them."""
    takes = entry.takes.split()
    given = dict(zip(takes, call.args, strict=False)) | {
        each.arg or "_": each.value for each in call.keywords
    }
    known = set(takes) - {"_"}
    if arguments.unpacks(call) or len(call.args) > len(takes) or {*given, *entry.defaults} != known:
        return {}
    twice = [value for key, value in given.items() if entry.new.count(f"{{{key}}}") > 1]
    if any(isinstance(each, ast.Call) for value in twice for each in ast.walk(value)):
        return {}
    return given if not entry.positive or (numbers.value_of(origins, given[entry.positive]) or 0) > 0 else {}


def _is_dimension(origins: Origins, node: ast.expr) -> bool:
    """An item of a static shape, which in TensorFlow 2 is a plain number."""
    if isinstance(node, ast.Subscript) and _is_shape(node.value):
        return True
    return any(
        isinstance(each, Part) and each.steps[-1] == "[]" and ("shape" in each.steps or _is_shape(each.of))
        for each in origins.of(node)
    ) or any(map(_is_shape, _wholes(node)))


def _is_shape(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return tree.last_name(node.func) in ("get_shape", "with_rank", "with_rank_at_least")
    return isinstance(node, ast.Attribute) and node.attr in ("shape", "dims")


def _wholes(node: ast.expr) -> Iterator[ast.expr]:
    """What a variable, or the variable that it indexes, is assigned or iterates over."""
    name = node.value if isinstance(node, ast.Subscript) else node
    for binding in scopes.bindings_of(name) if isinstance(name, ast.Name) else ():
        outers = [
            each
            for each in tree.lineage(binding.node)
            if isinstance(each, ast.Assign | ast.For | ast.comprehension)
        ]
        for outer in outers[:1]:
            value = outer.value if isinstance(outer, ast.Assign) else outer.iter
            yield value.value if isinstance(value, ast.Subscript) else value
