"""Spells TensorFlow's names so that they mean on 1.15 and on 2.x what they meant on 1.15."""

import ast
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from migrate.analysis.tf import datasets
from migrate.analysis.tf.value_info import numbers, structures
from migrate.rewrite.file_style import Drafting
from migrate.rewrite.respell import contrib, operators
from migrate.rewrite.respell.table import Rebuilt, prefix_in, table
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.graphs import reachable
from migrate.semantic.origins import Origins
from migrate.semantic.values import External, Part

# Of datasets. TensorFlow 2 has them only as functions of `tf.compat.v1.data`.
_GONE_ATTRIBUTES = ("make_one_shot_iterator", "make_initializable_iterator", "output_shapes", "output_types")


def dotted(origins: Origins, node: ast.AST) -> tuple[ast.Name, str] | None:
    """Split a whole name below plain `tensorflow` into the module as it is spelled, and the rest."""
    if not isinstance(node, ast.Attribute) or isinstance(tree.parent(node), ast.Attribute):
        return None
    parts, base = [node.attr], node.value
    while isinstance(base, ast.Attribute):
        parts, base = [base.attr, *parts], base.value
    is_plain = isinstance(base, ast.Name) and origins.of(base) == {External("tensorflow")}
    return (base, ".".join(parts)) if is_plain and isinstance(base, ast.Name) else None


def is_current(name: str) -> bool:
    """Whether the name means on TensorFlow 2 what it meant on 1.15."""
    names = table()
    is_exception = prefix_in(names.gone, name) or prefix_in(names.unlike, name)
    return not is_exception and bool(prefix_in(names.same, name) or prefix_in(names.alike, name))


@dataclass
class Respelled:
    """What the owner should know of the input code."""

    # The names that TensorFlow 2 does not have at all.
    gone: list[ast.expr] = field(default_factory=list)
    # The names that it has only with Keras 2, and those that mean another thing there.
    of_keras_2: list[ast.expr] = field(default_factory=list)
    changed: list[ast.expr] = field(default_factory=list)
    # The comparisons that now keep the result that they had on 1.15.
    comparisons: list[ast.Compare] = field(default_factory=list)


def respell(drafting: Drafting, nodes: Collection[ast.AST], is_upgraded: bool) -> Respelled:
    """Rewrite the names and operators among the nodes.

    Code that `is_upgraded` runs on TensorFlow 2 already, so a name or an operator means what it does there.
    """
    result, origins = Respelled(), drafting.origins
    for node in _inside_out(nodes):
        if isinstance(node, ast.Compare):
            if not is_upgraded and operators.keep_comparison(drafting, node):
                result.comparisons.append(node)
        elif isinstance(node, ast.BinOp):
            if not is_upgraded:
                _keep_dimensions(drafting, node)
        elif found := dotted(origins, node):
            if not contrib.is_guarded(node):
                _respell(drafting, node, *found, is_upgraded, result)
        elif node.attr == "value" and _is_dimension(origins, node.value):
            code = f"{drafting.spelling(node).tf}.compat.dimension_value({drafting.text(node.value)})"
            drafting.draft(node).replace(node, code)
        elif node.attr in _GONE_ATTRIBUTES and not origins.externals(node):
            _respell_dataset_attribute(drafting, node, result)
    return result


def _respell_dataset_attribute(drafting: Drafting, node: ast.Attribute, result: Respelled) -> None:
    """Write `tf.compat.v1.data.make_one_shot_iterator(dataset)` for the dataset's method, and the like."""
    call, v1 = tree.call_of(node), drafting.spelling(node).v1
    if call and node.attr.startswith("make_"):
        given = [drafting.text(node.value), *map(drafting.text, arguments.every_argument(call))]
        drafting.draft(node).replace(call, f"{v1}.data.{node.attr}({', '.join(given)})")
    elif datasets.steps_behind(drafting.origins, node.value) and isinstance(node.ctx, ast.Load):
        drafting.draft(node).replace(node, f"{v1}.data.get_{node.attr}({drafting.text(node.value)})")
    else:
        result.gone.append(node)


def _keep_dimensions(drafting: Drafting, node: ast.BinOp) -> None:
    """Keep an unknown size a Dimension, which can be computed with. In TensorFlow 2 it is None."""
    if not isinstance(node.op, ast.Add | ast.Sub | ast.Mult | ast.FloorDiv):
        return
    for operand in (node.left, node.right):
        if _is_dimension(drafting.origins, operand) and _fills_a_static_shape(node):
            code = f"{drafting.spelling(node).tf}.compat.v1.Dimension({drafting.text(operand)})"
            drafting.draft(node).replace(operand, code)


def _fills_a_static_shape(node: ast.expr) -> bool:
    """Whether the value reaches `set_shape`, `ensure_shape` or `TensorShape`, which take None as a size."""

    def onward(value: ast.AST) -> list[ast.AST]:
        outer = tree.parent(value)
        if isinstance(outer, ast.Assign) and isinstance(outer.targets[0], ast.Name):
            return [*scopes.uses_of(scopes.binding_at(outer.targets[0]))]
        return [outer] if isinstance(outer, ast.BinOp | ast.List | ast.Tuple) else []

    start: list[ast.AST] = [node]
    calls = filter(None, map(arguments.call_given, reachable(start, onward)))
    return any(tree.last_name(call.func) in ("set_shape", "ensure_shape", "TensorShape") for call in calls)


def respell_imports(drafting: Drafting, module: tree.Index) -> None:
    """Take names such as `flags` from `tensorflow.compat.v1` where `from tensorflow import` no longer has
    them.
    """
    for statement in module.imports:
        if isinstance(statement, ast.ImportFrom) and statement.module == "tensorflow" and not statement.level:
            names = [alias.name for alias in statement.names]
            if not all(map(is_current, names)) and not any(prefix_in(table().gone, name) for name in names):
                start = module.source.text.index("tensorflow", module.source.start(statement))
                drafting.draft(statement).replace_span(
                    start, start + len("tensorflow"), "tensorflow.compat.v1", statement
                )


def _inside_out(nodes: Iterable[ast.AST]) -> list[ast.Attribute | ast.Compare | ast.BinOp]:
    """Return the names and operators, inner ones first, since a call that is written anew quotes its
    arguments.
    """
    found = [node for node in nodes if isinstance(node, ast.Attribute | ast.Compare | ast.BinOp)]
    return sorted(
        found, key=lambda node: (tree.end(tree.call_of(node) or node), -node.lineno, -node.col_offset)
    )


def _respell(
    drafting: Drafting, node: ast.Attribute, base: ast.Name, name: str, is_upgraded: bool, result: Respelled
) -> None:
    """Rewrite one name, and note in `result` what the owner should know of it."""
    names, draft, call = table(), drafting.draft(node), tree.call_of(node)
    if is_current(name) or (call and _is_plain_scope(name, call)):
        return
    renamed = {**names.moved, **names.from_contrib}
    if old := prefix_in(renamed, name):
        draft.replace(node, f"{base.id}.{renamed[old]}{name.removeprefix(old)}")
    elif call and (_as_twin(drafting, call, base, name) or _rebuilt(drafting, call, base, name)):
        return
    elif prefix_in(names.gone, name):
        result.gone.append(node)
    elif not (is_upgraded and prefix_in(names.changed, name)):
        draft.replace(base, f"{base.id}.compat.v1")
    if prefix_in(names.of_keras_2, name):
        result.of_keras_2.append(node)
    if prefix_in(names.changed, name):
        result.changed.append(node)
    if call and name == "device" and _takes_a_function(drafting.origins, call):
        result.gone.append(node)


def _takes_a_function(origins: Origins, call: ast.Call) -> bool:
    """Whether a function chooses the device, which eager execution does not allow."""
    values = [value for given in arguments.every_argument(call) for value in origins.of(given)]
    setters = [
        value for value in values if isinstance(value, ast.Call) and "setter" in tree.last_name(value.func)
    ]
    return bool(setters) or any(isinstance(value, ast.Lambda | tree.Function) for value in values)


def _is_plain_scope(name: str, call: ast.Call) -> bool:
    """Whether a scope is given just a text. TensorFlow 2 takes no None, and no function, here."""
    if name not in ("name_scope", "device") or len(call.args) != 1 or call.keywords:
        return False
    given = call.args[0]
    template = given.left if isinstance(given, ast.BinOp) else given
    return isinstance(template, ast.Constant) and isinstance(template.value, str)


def _as_twin(drafting: Drafting, call: ast.Call, base: ast.Name, name: str) -> bool:
    """Give the call its twin's name and keywords, and say whether its arguments allowed that."""
    twin, draft = table().twins.get(name), drafting.draft(call)
    if (
        not twin
        or arguments.unpacks(call)
        or any(keyword.arg not in twin.keywords for keyword in call.keywords)
    ):
        return False
    first = twin.first.split()
    given = [*first[: len(call.args)], *(twin.keywords[keyword.arg or ""] for keyword in call.keywords)]
    if len(call.args) > len(first) or len(set(given)) < len(given):
        return False
    if name == "constant":
        _fill_up_constant(drafting, call)
    if twin.new != name:
        draft.replace(call.func, f"{base.id}.{twin.new}")
    for keyword in call.keywords:
        if keyword.arg and (new := twin.keywords[keyword.arg]) != keyword.arg:
            start = draft.source.start(keyword)
            draft.replace_span(start, start + len(keyword.arg), new, tree.statement_of(call))
    return True


def _fill_up_constant(drafting: Drafting, call: ast.Call) -> None:
    """Fill a short list up to the shape with its last value, as TensorFlow 1 did."""
    origins = drafting.origins
    value, shape = arguments.argument(call, 0, "value"), arguments.argument(call, 2, "shape")
    rows = structures.items(origins, value) if value else None
    sides = structures.items(origins, shape) if shape else None
    if not value or not rows or not sides or len(rows) > 1 or len(sides) > 1 or len(rows[0]) < 2:
        return
    if any(structures.structures_of(origins, item) & structures.SEQUENCES for item in rows[0]):
        return
    lengths = [numbers.value_of(origins, side) for side in sides[0]]
    if all(lengths) and math.prod(filter(None, lengths)) <= len(rows[0]):
        return
    listed = drafting.operand(value)
    last = f"[{drafting.text(value.elts[-1])}]" if isinstance(value, ast.List) else f"{listed}[-1:]"
    if all(lengths):
        missing = str(int(math.prod(filter(None, lengths))) - len(rows[0]))
    elif isinstance(shape, ast.List | ast.Tuple):
        missing = f"({' * '.join(map(drafting.operand, shape.elts))} - {len(rows[0])})"
    else:
        return
    drafting.draft(call).replace(value, f"{listed} + {last} * {missing}")


def _rebuilt(drafting: Drafting, call: ast.Call, base: ast.Name, name: str) -> bool:
    """Replace the call by the table's code for it, and say whether an entry fitted."""
    for entry in table().rebuilt:
        if entry.old == name and _is_written_anew(entry, call):
            return True
        if entry.old == name and (given := _bound(drafting.origins, entry, call)):
            texts = {key: drafting.text(value) for key, value in given.items()}
            code = entry.new.format(tf=base.id, **{**entry.defaults, **texts})
            drafting.draft(call).replace(call, code)
            return True
    return False


def _is_written_anew(entry: Rebuilt, call: ast.Call) -> bool:
    """Whether the call is followed by the method that the entry's code appends to it."""
    method, _ = tree.method_call_on(call) or ("", None)
    return bool(method) and f").{method}(" in entry.new


def _bound(origins: Origins, entry: Rebuilt, call: ast.Call) -> dict[str, ast.expr]:
    """Return the call's arguments by name; nothing if the entry does not fit them."""
    takes = entry.takes.split()
    given = dict(zip(takes, call.args, strict=False)) | {
        keyword.arg or "_": keyword.value for keyword in call.keywords
    }
    known = set(takes) - {"_"}
    if arguments.unpacks(call) or len(call.args) > len(takes) or {*given, *entry.defaults} != known:
        return {}
    twice = [value for key, value in given.items() if entry.new.count(f"{{{key}}}") > 1]
    if any(isinstance(node, ast.Call) for value in twice for node in ast.walk(value)):
        return {}
    return given if not entry.positive or (numbers.value_of(origins, given[entry.positive]) or 0) > 0 else {}


def _is_dimension(origins: Origins, node: ast.expr) -> bool:
    """Whether the value is an item of a static shape, which in TensorFlow 2 is a plain number."""
    if isinstance(node, ast.Subscript) and _is_shape(node.value):
        return True
    return any(
        isinstance(value, Part)
        and value.steps[-1] == "[]"
        and ("shape" in value.steps or _is_shape(value.of))
        for value in origins.of(node)
    ) or any(map(_is_shape, _wholes(node)))


def _is_shape(node: ast.AST) -> bool:
    if isinstance(node, ast.Call):
        return tree.last_name(node.func) in ("get_shape", "with_rank", "with_rank_at_least")
    return isinstance(node, ast.Attribute) and node.attr in ("shape", "dims")


def _wholes(node: ast.expr) -> Iterator[ast.expr]:
    """Yield what a variable, or the variable that it indexes, is assigned or iterates over."""
    name = node.value if isinstance(node, ast.Subscript) else node
    for binding in scopes.bindings_of(name) if isinstance(name, ast.Name) else ():
        outers = [
            outer
            for outer in tree.lineage(binding.node)
            if isinstance(outer, ast.Assign | ast.For | ast.comprehension)
        ]
        for outer in outers[:1]:
            value = outer.value if isinstance(outer, ast.Assign) else outer.iter
            yield value.value if isinstance(value, ast.Subscript) else value
