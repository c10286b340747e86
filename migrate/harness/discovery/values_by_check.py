"""Takes legal values from a project's own checks: what it asserts, and what makes it raise."""

import ast
import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from migrate.harness.sides.outline import Scope, name_of

# A check is evaluated only if it is made of these, so none of the project's code runs here.
_INERT = (
    ast.Constant, ast.Tuple, ast.List, ast.Set, ast.Dict, ast.Load, ast.Compare, ast.cmpop, ast.BoolOp,
    ast.boolop, ast.UnaryOp, ast.unaryop, ast.BinOp, ast.Mod, ast.Add, ast.Sub,
)  # fmt: skip


class LegalValues:
    """The checks at the top level of some functions, by the names that they test."""

    def __init__(self, scopes: Iterable[Scope], known: Callable[[str], ast.expr | None]) -> None:
        """`known` gives the constant that the project binds to a name."""
        self._known = known
        self._checks: dict[str, list[ast.expr]] = defaultdict(list)
        for scope in dict.fromkeys(scopes):
            for check in filter(None, map(_demand, scope.node.body)):
                for part in _conjuncts(check):
                    for name in set(filter(None, map(name_of, ast.walk(part)))):
                        self._checks[name].append(part)

    def filter(self, names: list[str], candidates: list[str]) -> list[str]:
        """Return the candidates that no check of these names rejects.

        If the first is rejected, values that are known to pass take its place, if there are any.
        """
        checks = [(name, check) for name in names for check in self._checks.get(name, ())]

        def verdicts(text: str) -> list[bool | None]:
            return [self._holds(check, name, text) for name, check in checks]

        kept = [text for text in candidates if False not in verdicts(text)]
        is_first_kept = kept[:1] == candidates[:1]
        if is_first_kept and kept[:1] != ["anything()"]:
            return kept
        shown = [text for name, check in checks for text in _suggestions(self._filled(check, name, None))]
        legal = [
            text
            for text in (shown if is_first_kept else kept + shown)
            if True in verdicts(text) and False not in verdicts(text)
        ]
        return list(dict.fromkeys([*legal, *kept])) if legal else candidates

    def _holds(self, check: ast.expr, name: str, text: str) -> bool | None:
        """Whether a check passes if the name has this value.

        None if it depends on more than that and constants.
        """
        filled = self._filled(check, name, ast.parse(text, mode="eval").body)
        nodes = list(ast.walk(filled))
        # `%` on a text formats it, to any length.
        formats = (isinstance(node, ast.BinOp) and _holds_text(node.left) for node in nodes)
        if not all(isinstance(node, _INERT) for node in nodes) or any(formats):
            return None
        code = compile(ast.fix_missing_locations(ast.Expression(filled)), "<check>", "eval")
        try:
            return bool(eval(code, {"__builtins__": {}}))
        except (TypeError, ArithmeticError):
            return False

    def _filled(self, check: ast.expr, name: str, value: ast.expr | None) -> ast.expr:
        """Return the check with the value in place of the name, and the project's constants filled in."""
        known = self._known

        class Fill(ast.NodeTransformer):
            def visit(self, node: ast.AST) -> Any:
                match node:
                    case ast.Call(func=ast.Attribute(value=table, attr="keys"), args=[]):
                        return self.visit(table)
                    case ast.Is() | ast.IsNot():  # Python warns of these beside a literal.
                        return ast.Eq() if isinstance(node, ast.Is) else ast.NotEq()
                if not (spelled := name_of(node)):
                    return self.generic_visit(node)
                constant = value if spelled == name else known(spelled)
                if isinstance(constant, ast.Dict):
                    return ast.List([key for key in constant.keys if key], ast.Load())
                return constant or node

        filled: ast.expr = Fill().visit(copy.deepcopy(check))
        return filled


def _demand(statement: ast.stmt) -> ast.expr | None:
    """Return what must hold for the program to get past a statement, if that is a check."""
    match statement:
        case ast.Assert(test=test):
            return test
        case ast.Raise():
            return ast.Constant(False)
        case ast.If(test=test, body=[*_, ast.Raise()]):
            return ast.UnaryOp(ast.Not(), test)
        case ast.If(test=test, orelse=[*_, last]):
            otherwise = _demand(last)
            return otherwise and ast.BoolOp(ast.Or(), [test, otherwise])
    return None


def _conjuncts(check: ast.expr) -> list[ast.expr]:
    """Split a check into the parts that must all hold."""
    match check:
        case ast.BoolOp(op=ast.And(), values=parts):
            return [conjunct for part in parts for conjunct in _conjuncts(part)]
        case ast.UnaryOp(op=ast.Not(), operand=ast.BoolOp(op=ast.Or(), values=parts)):
            return [ast.UnaryOp(ast.Not(), part) for part in parts]
    return [check]


def _holds_text(node: ast.expr) -> bool:
    """Whether an expression has a string literal in it."""
    return any(isinstance(getattr(part, "value", None), str | bytes) for part in ast.walk(node))


def _suggestions(check: ast.expr) -> Iterator[str]:
    """Yield the constants of a check, and the neighbours of its integers."""
    constants = [node.value for node in ast.walk(check) if isinstance(node, ast.Constant)]
    yield from (ascii(constant) for constant in constants if isinstance(constant, str | float))
    integers = [constant for constant in constants if type(constant) is int]
    # A size of 0 passes most checks, and is of no use.
    numbers = [number + step for step in (0, 1, -1) for number in integers]
    yield from map(str, sorted(numbers, key=lambda number: number <= 0))
