"""What the graph knew while it was built outside a map, and does not know inside one.

A map cannot see the value of a constant from outside, so shapes that came from one would be lost. And its
control flow keeps a list of one, where the old one gave the bare tensor.
"""

import ast
import re
from collections.abc import Iterator

from migrate.analysis.facts import sessions, structures
from migrate.analysis.facts.captures import computation
from migrate.analysis.facts.effects import Effect
from migrate.analysis.facts.structures import SEQUENCES, Structure, structures_among, structures_of
from migrate.analysis.slicing.mapped_code import MappedCode
from migrate.model.declined import Declined
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.graphs import reachable
from migrate.semantic.origins import ANY, Origins
from migrate.semantic.scopes import BindingKind
from migrate.semantic.tree import Function
from migrate.semantic.values import External, Method, Part

# The result of these has the same shape whatever the values of the arguments are.
_SHAPE_IS_FIXED = re.compile(
    r".*\.(add|subtract|multiply|divide|div|truediv|floordiv|mod|floormod|pow|maximum|minimum|clip_by_value"
    r"|(not_)?equal|(less|greater)(_equal)?|where|cond|case|cast|matmul|py_func|py_function|numpy_function"
    r"|Print|print|Assert|assert_\w+|decode_csv|adjust_\w+|random_(brightness|contrast|hue|saturation)|gather\w*)"
)
_FIRST_IS_SHAPE = re.compile(r".*\.(fill|zeros|ones|eye|range|(random_|truncated_)?(uniform|normal))")
_INTEGER_OPS = re.compile(
    r"stack|pack|concat|cast|to_int32|to_int64|identity|list|tuple|add|subtract|multiply|div"
    r"|floordiv|maximum|minimum"
)
# `tf.shape` is left out: ops read a shape from it inside a map too.
_OF_SHAPES = re.compile(r"size|rank")
_CONSTANTS = ("tf.constant", "tf.convert_to_tensor")


def constants_in_shapes(mapped: MappedCode) -> tuple[ast.expr, ...]:
    """The reads of constant tensors from outside the map that may decide a shape."""
    origins, inside = mapped.origins, [*mapped.code, *mapped.scan.functions]
    calls = [e for root in inside for e in tree.walk_scope(root, mapped.sources) if isinstance(e, ast.Call)]
    sizes = [each for call in calls for each in _sizes(origins, call)]
    cuts = [e for root in inside for e in tree.walk_scope(root, mapped.sources) if isinstance(e, ast.Slice)]
    sizes += [each for cut in cuts for each in (cut.lower, cut.upper, cut.step) if each]
    found = []
    for read in reachable(sizes, lambda each: _ingredients(mapped, each, inside)):
        if isinstance(read, scopes.Variable | ast.Subscript) and _is_outer_tensor(mapped, read, inside):
            makers = [each for each in origins.of(read) if isinstance(each, ast.Call)]
            is_default = isinstance(tree.parent(read), ast.arguments)  # That is evaluated outside the map.
            if not is_default and all(_is_constant(origins, each) for each in origins.of(read)):
                found += [read] * (not all(_is_no_size(each) for each in makers))
            else:
                reason = (
                    f"{tree.brief(read)} may give the examples their shape, and a map cannot see its value"
                )
                raise Declined(
                    read, reason, "Make it a Python value or a plain tf.constant, then run fix again."
                )
    return tuple(sorted(found, key=tree.order))


def _sizes(origins: Origins, call: ast.Call) -> list[ast.expr]:
    name = origins.external(call.func)
    if not name.startswith("tf.") or _SHAPE_IS_FIXED.fullmatch(name):
        return []
    given = arguments.every_argument(call)
    if _FIRST_IS_SHAPE.fullmatch(name):
        return given if name.endswith("range") else [*filter(None, [arguments.argument(call, 0, "shape")])]
    return given[1:]


def _ingredients(mapped: MappedCode, node: ast.expr, inside: list[ast.AST]) -> Iterator[ast.expr]:
    """What the value is computed from, within the map."""
    origins = mapped.origins
    if isinstance(node, ast.Name):
        for binding in scopes.bindings_of(node):
            home, statement = scopes.home_of(binding), tree.statement_of(binding.node)
            if isinstance(binding.node, ast.arg) and isinstance(home, Function) and home in inside:
                for call, callee in origins.calls.callers(home):
                    given = callee.argument(call, binding.node) if tree.within(call, inside) else None
                    yield from filter(None, [given or callee.default(binding.node)])
            elif isinstance(statement, ast.Assign) and tree.within(statement, inside):
                yield statement.value
    elif isinstance(node, ast.Call):
        if _INTEGER_OPS.fullmatch(tree.last_name(node.func)):
            yield from node.args
        for callee in origins.calls.callees(node):
            yield from _results(callee.function)
    elif isinstance(node, ast.List | ast.Tuple | ast.BinOp | ast.UnaryOp | ast.Subscript | ast.IfExp):
        yield from (each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr))


def _is_outer_tensor(mapped: MappedCode, read: ast.expr, inside: list[ast.AST]) -> bool:
    """One that is made of constants alone, so that the graph knew its value. Or a list that holds one."""
    origins = mapped.origins
    if isinstance(read, ast.Subscript) and not all(_is_constant(origins, each) for each in origins.of(read)):
        return False
    seen = (
        scopes.bindings_of(read)
        if isinstance(read, scopes.Variable) and scopes.name_of(read)
        else frozenset()
    )
    own = [b for b in seen if b.kind is not BindingKind.OUTSIDE and tree.within(b.node, inside)]
    if own or seen & mapped.region.entering:
        return False
    lists = [each for each in origins.of(read) if isinstance(each, ast.List | ast.Tuple)]
    values = origins.of(read) | origins.item(frozenset(lists), ANY)
    tensors = [each for each in values if Structure.TENSOR in structures_among(origins, [each])]
    return any(
        (made := computation(e)) and not tree.within(made, inside) and _is_folded(origins, e) for e in tensors
    )


def _is_folded(origins: Origins, value: object, depth: int = 0) -> bool:
    if _is_constant(origins, value) or isinstance(value, ast.Constant):
        return True
    parts = [value.of] if isinstance(value, Part) else []
    if isinstance(value, ast.Call) and _OF_SHAPES.fullmatch(tree.last_name(value.func)):
        return True
    if isinstance(value, ast.Call) and _INTEGER_OPS.fullmatch(tree.last_name(value.func)):
        parts = value.args[:1]
    elif isinstance(value, ast.BinOp | ast.List | ast.Tuple):
        parts = [each for each in ast.iter_child_nodes(value) if isinstance(each, ast.expr)]
    inner = [each for part in parts for each in origins.of(part)]
    return bool(inner) and depth < 5 and all(_is_folded(origins, each, depth + 1) for each in inner)


def _is_constant(origins: Origins, value: object) -> bool:
    if not isinstance(value, ast.Call) or origins.external(value.func) not in _CONSTANTS:
        return False
    return Structure.TENSOR not in structures_of(origins, arguments.every_argument(value)[0])


def _is_no_size(constant: ast.Call) -> bool:
    spelled = [
        each.value
        for each in ast.walk(constant.args[0] if constant.args else constant)
        if isinstance(each, ast.Constant)
    ]
    return any(isinstance(each, float | str | bytes) for each in spelled) or "float" in tree.text_of(constant)


def lists_of_one(mapped: MappedCode) -> tuple[ast.Call, ...]:
    """The calls of `tf.cond` and its kin whose result has to be unwrapped."""
    origins, found = mapped.origins, []
    for call in mapped.scan.effects.get(Effect.CHOICE, ()):
        assert isinstance(call, ast.Call)
        results = [each for branch in _branches(origins, call) for each in _results(branch)]
        are_single = [structures.length(origins, each) == 1 for each in results]
        may_be_single = [
            structures.length(origins, each) in (None, 1) and structures_of(origins, each) & SEQUENCES
            for each in results
        ]
        if not any(may_be_single) or any(each.arg == "strict" for each in call.keywords):
            continue
        is_plain = origins.external(call.func) in ("tf.cond", "tf.case")
        if not (is_plain and all(are_single) and _has_old_control_flow(origins, call)):
            reason = f"per-example code has a tf.{tree.last_name(call.func)} that may return a list of one"
            raise Declined(call, reason, "Return the bare tensor, then run fix again.")
        found.append(call)
    return tuple(found)


def _branches(origins: Origins, call: ast.Call) -> list[Function | ast.Lambda]:
    def parts(node: ast.expr) -> Iterator[ast.expr]:
        for value in origins.of(node):
            if isinstance(value, ast.List | ast.Tuple | ast.Dict | ast.ListComp):
                yield from (each for each in ast.iter_child_nodes(value) if isinstance(each, ast.expr))

    given = arguments.every_argument(call)
    values = [value for each in reachable(given, parts) for value in origins.of(each)]
    functions = [each.function if isinstance(each, Method) else each for each in values]
    return [each for each in functions if isinstance(each, Function | ast.Lambda)]


def _results(function: Function | ast.Lambda) -> list[ast.expr]:
    if isinstance(function, ast.Lambda):
        return [function.body]
    return [each.value for each in tree.returns_of(function) if each.value]


def _has_old_control_flow(origins: Origins, call: ast.Call) -> bool:
    """TensorFlow 2 keeps the list outside a map too, unless it is told to behave as 1 did."""
    is_compat = any(isinstance(each, External) and "compat" in each.name for each in origins.of(call.func))
    return not is_compat or bool(
        sessions.calls_near(origins, call, "disable_v2_behavior", "disable_control_flow_v2")
    )
