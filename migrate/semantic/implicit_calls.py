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
    """Yield the properties and special methods that evaluating the node itself may run."""
    if isinstance(node, ast.Attribute):
        yield from _properties(origins, node)
    for operand, words in _operands(node):
        for owner in origins.of(operand):
            if isinstance(owner, Instance):
                for word in words.split():
                    yield from _methods(origins, owner, f"__{word}__")


def _operands(node: ast.AST) -> list[tuple[ast.expr, str]]:
    """Return the node's operands, each with the names of the special methods that it may be asked for."""
    match node:
        case ast.BinOp(left, operator, right) | ast.AugAssign(left, operator, right):
            words = " ".join(f"{word} r{word} i{word}" for word in _OPERATORS[type(operator)].split())
            return [(left, words), (right, words)]
        case ast.Subscript():
            return [(node.value, "getitem" if isinstance(node.ctx, ast.Load) else "setitem")]
        case ast.UnaryOp():
            return [(node.operand, "neg pos invert bool")]
        case ast.Compare():
            return [(operand, "lt le gt ge eq ne contains") for operand in (node.left, *node.comparators)]
        case ast.For(iter=source) | ast.comprehension(iter=source) | ast.Starred(value=source):
            return [(source, _ITERATION)]
        case ast.Assign(targets=[ast.Tuple() | ast.List()]):
            return [(node.value, _ITERATION)]
        case ast.withitem():
            return [(node.context_expr, "enter exit")]
        case ast.Call(func=ast.Name(id="len" | "abs" | "int" | "float" | "str" as name), args=[first]):
            return [(first, name)]
        case ast.Call(func=ast.Name(id="next" | "list" | "tuple" | "zip" | "enumerate" | "iter")):
            return [(argument, _ITERATION) for argument in node.args]
    return []


def _methods(origins: Origins, owner: Instance, name: str) -> list[Function]:
    """Return the methods of that name in all classes that the instance may have or inherit from."""
    family = origins.classes.family(owner)
    bindings = [binding for cls in family for binding in scopes.scope(cls).bindings.get(name, ())]
    return [binding.node for binding in bindings if isinstance(binding.node, Function)]


def _properties(origins: Origins, node: ast.Attribute) -> Iterator[Function]:
    """Yield the property accessors, or the `__getattr__`, that the attribute access may run."""
    for owner in origins.of(node.value):
        if isinstance(owner, Instance):
            yield from filter(is_property, _methods(origins, owner, node.attr))
            for made in origins.attribute(frozenset([owner]), node.attr):
                if isinstance(made, ast.Call) and tree.last_name(made.func) == "property":
                    accessors = (value for argument in made.args for value in origins.of(argument))
                    yield from (accessor for accessor in accessors if isinstance(accessor, Function))
            if UNKNOWN in origins.classes.field(owner, node.attr):
                yield from _methods(origins, owner, "__getattr__")


def is_property(function: Function) -> bool:
    """Whether a decorator makes the function a property's getter or setter."""
    return any(
        tree.last_name(decorator).endswith(("property", "setter")) for decorator in function.decorator_list
    )


def decorator_name(decorator: ast.expr) -> ast.expr:
    """Return the decorator without its arguments: the `cache` of `@cache` and of `@cache(8)`."""
    return decorator.func if isinstance(decorator, ast.Call) else decorator


def is_cache(decorator: ast.expr) -> bool:
    """Whether the decorator's name says that it caches results."""
    return bool(re.search(r"(?i)cache|memo|lazy", tree.last_name(decorator_name(decorator))))


def wrappers(origins: Origins, decorator: ast.expr) -> list[Function]:
    """Return the project's functions that the decorator may put in a function's place."""
    found = [
        value for value in origins.of(decorator_name(decorator)) if isinstance(value, Function | ast.ClassDef)
    ]
    return [node for outer in found for node in ast.walk(outer) if isinstance(node, Function)]
