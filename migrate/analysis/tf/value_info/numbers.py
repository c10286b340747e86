"""The numbers that sizes and counts are, as far as the code shows."""

import ast
import math
import operator
import re
from collections.abc import Callable

from migrate.analysis.tf.value_info.definitions import (
    computation,
    computations_behind,
    memoized,
    sole_definition,
)
from migrate.semantic import scopes, tree
from migrate.semantic.origins import Origins

_OPERATORS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: math.pow,
}
# A number under more nested operators than these is unknown.
_MOST_OPERATORS = 10
_GIVES_NO_FLOAT = re.compile(r"builtins\.(int|long|len)|numpy\.u?int\d*|tf\..*")
_MAY_GIVE_FLOAT = re.compile(
    r"builtins\.(float|eval)|(json|yaml|toml\w*|c?[pP]ickle|ast|math|scipy|pandas)\..*"
    r"|time\..*|random\.(random|uniform)|numpy\.(?!prod|sum|m(in|ax)).*"
)


@memoized
def value_of(origins: Origins, node: ast.expr, depth: int = 0) -> float | None:
    """Return the number that the expression always is, or None."""
    value = sole_definition(origins, node)
    match value if depth < _MOST_OPERATORS else None:
        case ast.Constant(value=int() | float() as number):
            return number
        case ast.UnaryOp(ast.USub(), operand):
            inner = value_of(origins, operand, depth + 1)
            return inner and -inner
        case ast.BinOp(left, kind, right) if type(kind) in _OPERATORS:
            one, other = value_of(origins, left, depth + 1), value_of(origins, right, depth + 1)
            try:
                return None if one is None or other is None else _OPERATORS[type(kind)](one, other)
            except (ArithmeticError, ValueError):
                return None
        case ast.Call(func=function, args=[inner]) if origins.external(function) == "builtins.int":
            whole = value_of(origins, inner, depth + 1)
            return whole and whole // 1
    return None


def terms_of(origins: Origins, node: ast.expr) -> dict[str, float]:
    """Return a size as a sum: each unknown, by its text, with its factor. The constant has the text ""."""
    if (number := value_of(origins, node)) is not None:
        return {"": number}
    if isinstance(node, ast.Name) and (defined := scopes.definition(node)) and not tree.loops_around(node):
        return terms_of(origins, defined[0])
    if isinstance(node, ast.Call) and origins.external(node.func) == "builtins.int" and len(node.args) == 1:
        return terms_of(origins, node.args[0])
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult):
        left, right = terms_of(origins, node.left), terms_of(origins, node.right)
        products = [("*".join(sorted(filter(None, (a, b)))), left[a] * right[b]) for a in left for b in right]
        terms: dict[str, float] = {}
        for term, factor in [*left.items(), *right.items()] if isinstance(node.op, ast.Add) else products:
            terms[term] = terms.get(term, 0) + factor
        return terms
    return {ast.unparse(node): 1}


def least_value(origins: Origins, node: ast.expr) -> float | None:
    """Return a lower bound for a size, or None. An unknown operand of a sum or a product counts as 1."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult):
        one, other = (least_value(origins, operand) or 1 for operand in (node.left, node.right))
        return _OPERATORS[type(node.op)](one, other)
    return value_of(origins, node)


def flag_defaults(origins: Origins, node: ast.expr) -> list[float]:
    """Return the default values of the integer command-line flags that have the attribute's name."""
    if not isinstance(node, ast.Attribute):
        return []
    word = re.escape(node.attr).replace("_", "[-_]")
    pattern = rf"""(?:DEFINE_integer\(\s*['"]{word}['"],|['"]--{word}['"][^()]*?default\s*=)\s*(\d+)"""
    modules = origins.program.mentioning(pattern, near=node, is_pattern=True)
    return [int(default) for module in modules for default in re.findall(pattern, module.source.text)]


def comes_from_a_file(origins: Origins, node: ast.expr) -> bool:
    """Whether the value is loaded unchanged from a file of settings, such as JSON or YAML."""
    makers = [computation(value) for value in origins.of(node)]
    names = [origins.external(maker.func) for maker in makers if isinstance(maker, ast.Call)]
    return any(re.match(r"(json|yaml|toml\w*|c?[pP]ickle|[cC]onfig[pP]arser)\.", name) for name in names)


def may_be_float(origins: Origins, node: ast.expr) -> bool:
    """Whether the value is computed from a float, a file of settings or a flag for floats."""
    found = computations_behind(
        origins, node, lambda call: bool(_GIVES_NO_FLOAT.fullmatch(origins.external(call.func)))
    )
    called = [made.func for made in found if isinstance(made, ast.Call)]
    if any(
        _MAY_GIVE_FLOAT.fullmatch(origins.external(function)) or tree.last_name(function) == "getfloat"
        for function in called
    ):
        return True
    if any(isinstance(made, ast.Constant) and isinstance(made.value, float) for made in found):
        return True
    sums = [node, *(made for made in found if isinstance(made, ast.BinOp))]
    names = {part.attr for whole in sums for part in ast.walk(whole) if isinstance(part, ast.Attribute)}
    names |= {name.rpartition(".")[2] for name in origins.externals(node)}
    return any(_is_float_flag(origins, name, node) for name in names)


def _is_float_flag(origins: Origins, name: str, near: ast.AST) -> bool:
    """Whether the program defines a command-line flag of that name that takes a float."""
    word = re.escape(name).replace("_", "[-_]")
    is_float = r"type\s*=\s*float|default\s*=\s*\d+(\.\d*|e\d+)"
    pattern = rf"""DEFINE_float\(\s*['"]{word}|['"]--{word}['"][^()]*({is_float})"""
    return any(origins.program.mentioning(pattern, near=near, is_pattern=True))
