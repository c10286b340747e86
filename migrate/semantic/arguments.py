"""Matches the arguments of a call to parameters."""

import ast
from dataclasses import dataclass

from migrate.semantic import tree
from migrate.semantic.tree import Function


@dataclass(frozen=True)
class Callee:
    """A function that a call may run."""

    function: Function | ast.Lambda
    # The call does not pass the first parameter.
    bound: bool = False
    # Only its name says that this is the function.
    guessed: bool = False

    @property
    def positional(self) -> list[ast.arg]:
        """Return the parameters that a call can fill by position."""
        arguments = self.function.args
        parameters = [*arguments.posonlyargs, *arguments.args]
        return parameters[1:] if self.bound else parameters

    def argument(self, call: ast.Call, parameter: ast.arg) -> ast.expr | None:
        """Return the argument that the call passes for the parameter, or None if it spells none out."""
        for keyword in call.keywords:
            if keyword.arg == parameter.arg:
                return keyword.value
        for candidate, argument in zip(self.positional, call.args, strict=False):
            if isinstance(argument, ast.Starred):
                break
            if candidate is parameter:
                return argument
        return None

    def parameter(self, call: ast.Call, argument: ast.expr) -> ast.arg | None:
        """Return the named parameter that receives the argument, or None."""
        named = [*self.positional, *self.function.args.kwonlyargs]
        return next((parameter for parameter in named if self.argument(call, parameter) is argument), None)

    def surplus(self, call: ast.Call) -> list[ast.expr]:
        """Return the arguments that go into `*args` and `**kwargs`."""
        return [argument for argument in every_argument(call) if not self.parameter(call, argument)]

    def default(self, parameter: ast.arg) -> ast.expr | None:
        """Return the parameter's default value, or None if it has none."""
        arguments = self.function.args
        pairs = [
            *zip(
                reversed([*arguments.posonlyargs, *arguments.args]),
                reversed(arguments.defaults),
                strict=False,
            ),
            *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
        ]
        return next((default for candidate, default in pairs if candidate is parameter), None)

    def accepts(self, call: ast.Call) -> bool:
        """Whether the call's arguments may fit the function's signature."""
        if unpacks(call):
            return True
        arguments = self.function.args
        names = {parameter.arg for parameter in (*self.positional, *arguments.kwonlyargs)}
        return (
            bool(arguments.vararg or len(call.args) <= len(self.positional))
            and bool(arguments.kwarg or all(keyword.arg in names for keyword in call.keywords))
            and all(
                self.argument(call, parameter) or self.default(parameter) for parameter in self.positional
            )
        )


def unpacks(call: ast.Call) -> bool:
    """Whether the call has `*args` or `**kwargs`."""
    return any(isinstance(given, ast.Starred) for given in call.args) or any(
        not keyword.arg for keyword in call.keywords
    )


def argument(call: ast.Call, position: int, name: str) -> ast.expr | None:
    """Return the argument that the call passes under the name or at the position, or None."""
    by_name = (keyword.value for keyword in call.keywords if keyword.arg == name)
    return next(by_name, call.args[position] if position < len(call.args) else None)


def every_argument(call: ast.Call) -> list[ast.expr]:
    """Return the call's positional arguments, followed by the values of its keywords."""
    return [*call.args, *(keyword.value for keyword in call.keywords)]


def call_given(node: ast.AST) -> ast.Call | None:
    """Return the call that has the node as an argument, or None."""
    outer = tree.parent(node)
    call = tree.parent(outer) if isinstance(outer, ast.keyword) else outer
    return call if isinstance(call, ast.Call) and call.func is not node else None
