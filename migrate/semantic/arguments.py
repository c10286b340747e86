"""Matches the arguments of a call to parameters."""

import ast
from dataclasses import dataclass

from migrate.semantic import tree
from migrate.semantic.tree import Function


@dataclass(frozen=True)
class Callee:
    function: Function | ast.Lambda
    # The call does not pass the first parameter.
    bound: bool = False
    # Only its name says that this is the function.
    guessed: bool = False

    @property
    def positional(self) -> list[ast.arg]:
        arguments = self.function.args
        return [*arguments.posonlyargs, *arguments.args][self.bound :]

    def argument(self, call: ast.Call, parameter: ast.arg) -> ast.expr | None:
        """What the call spells out for the parameter."""
        for keyword in call.keywords:
            if keyword.arg == parameter.arg:
                return keyword.value
        for each, argument in zip(self.positional, call.args, strict=False):
            if isinstance(argument, ast.Starred):
                break
            if each is parameter:
                return argument
        return None

    def parameter(self, call: ast.Call, argument: ast.expr) -> ast.arg | None:
        named = [*self.positional, *self.function.args.kwonlyargs]
        return next((each for each in named if self.argument(call, each) is argument), None)

    def surplus(self, call: ast.Call) -> list[ast.expr]:
        """The arguments that go into `*args` and `**kwargs`."""
        return [each for each in every_argument(call) if not self.parameter(call, each)]

    def default(self, parameter: ast.arg) -> ast.expr | None:
        arguments = self.function.args
        pairs = [
            *zip(
                reversed([*arguments.posonlyargs, *arguments.args]),
                reversed(arguments.defaults),
                strict=False,
            ),
            *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
        ]
        return next((default for each, default in pairs if each is parameter), None)

    def accepts(self, call: ast.Call) -> bool:
        if unpacks(call):
            return True
        arguments = self.function.args
        names = {each.arg for each in (*self.positional, *arguments.kwonlyargs)}
        return (
            bool(arguments.vararg or len(call.args) <= len(self.positional))
            and bool(arguments.kwarg or all(keyword.arg in names for keyword in call.keywords))
            and all(self.argument(call, each) or self.default(each) for each in self.positional)
        )


def unpacks(call: ast.Call) -> bool:
    """Whether the call has `*args` or `**kwargs`."""
    return any(isinstance(each, ast.Starred) for each in call.args) or any(not k.arg for k in call.keywords)


def argument(call: ast.Call, position: int, name: str) -> ast.expr | None:
    by_name = (keyword.value for keyword in call.keywords if keyword.arg == name)
    return next(by_name, call.args[position] if position < len(call.args) else None)


def every_argument(call: ast.Call) -> list[ast.expr]:
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def call_given(node: ast.AST) -> ast.Call | None:
    """The call that has the node as an argument."""
    outer = tree.parent(node)
    call = tree.parent(outer) if isinstance(outer, ast.keyword) else outer
    return call if isinstance(call, ast.Call) and call.func is not node else None
