"""The project's code that runs with no call in sight: properties, operators and decorators."""

import ast
import re
from collections.abc import Iterator

from migrate.semantic import scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.tree import Function
from migrate.semantic.values import UNKNOWN, Instance

_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "truediv div",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.MatMult: "matmul",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitOr: "or",
    ast.BitXor: "xor",
    ast.BitAnd: "and",
}
_ITERATION = "iter next getitem"


def implicit_callees(origins: Origins, node: ast.AST) -> Iterator[Function]:
    """The methods that evaluating the node itself may run."""
    if isinstance(node, ast.Attribute):
        yield from _properties(origins, node)
    for operand, words in _operands(node):
        for owner in origins.of(operand):
            if isinstance(owner, Instance):
                for word in words.split():
                    yield from _methods(origins, owner, f"__{word}__")


def _operands(node: ast.AST) -> list[tuple[ast.expr, str]]:
    """Each with the special methods that it may be asked for."""
    match node:
        case ast.BinOp(left, operator, right) | ast.AugAssign(left, operator, right):
            words = " ".join(f"{w} r{w} i{w}" for w in _OPERATORS[type(operator)].split())
            return [(left, words), (right, words)]
        case ast.Subscript():
            return [(node.value, "getitem" if isinstance(node.ctx, ast.Load) else "setitem")]
        case ast.UnaryOp():
            return [(node.operand, "neg pos invert bool")]
        case ast.Compare():
            return [(each, "lt le gt ge eq ne contains") for each in (node.left, *node.comparators)]
        case ast.For(iter=source) | ast.comprehension(iter=source) | ast.Starred(value=source):
            return [(source, _ITERATION)]
        case ast.Assign(targets=[ast.Tuple() | ast.List()]):
            return [(node.value, _ITERATION)]
        case ast.withitem():
            return [(node.context_expr, "enter exit")]
        case ast.Call(func=ast.Name(id="len" | "abs" | "int" | "float" | "str" as name), args=[first]):
            return [(first, name)]
        case ast.Call(func=ast.Name(id="next" | "list" | "tuple" | "zip" | "enumerate" | "iter")):
            return [(each, _ITERATION) for each in node.args]
    return []


def _methods(origins: Origins, owner: Instance, name: str) -> list[Function]:
    family = {
        base for each in origins.classes.possible_classes(owner) for base in origins.classes.ancestry(each)
    }
    bindings = [each for cls in family for each in scopes.scope(cls).bindings.get(name, ())]
    return [each.node for each in bindings if isinstance(each.node, Function)]


def _properties(origins: Origins, node: ast.Attribute) -> Iterator[Function]:
    for owner in origins.of(node.value):
        if isinstance(owner, Instance):
            yield from filter(is_property, _methods(origins, owner, node.attr))
            for made in origins.attribute(frozenset([owner]), node.attr):
                if isinstance(made, ast.Call) and tree.last_name(made.func) == "property":
                    yield from (e for each in made.args for e in origins.of(each) if isinstance(e, Function))
            if UNKNOWN in origins.classes.field(owner, node.attr):
                yield from _methods(origins, owner, "__getattr__")


def is_property(function: Function) -> bool:
    return any(tree.last_name(each).endswith(("property", "setter")) for each in function.decorator_list)


def decorator_name(decorator: ast.expr) -> ast.expr:
    """The `cache` of `@cache` and of `@cache(8)`."""
    return decorator.func if isinstance(decorator, ast.Call) else decorator


def is_cache(decorator: ast.expr) -> bool:
    return bool(re.search(r"(?i)cache|memo|lazy", tree.last_name(decorator_name(decorator))))


def wrappers(origins: Origins, decorator: ast.expr) -> list[Function]:
    """The project's functions that the decorator may put in a function's place."""
    found = [
        each for each in origins.of(decorator_name(decorator)) if isinstance(each, Function | ast.ClassDef)
    ]
    return [each for outer in found for each in ast.walk(outer) if isinstance(each, Function)]
