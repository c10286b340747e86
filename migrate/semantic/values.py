"""What an expression can turn out to be, once copies of it are followed back."""

import ast
from dataclasses import dataclass
from pathlib import Path

from migrate.semantic.tree import Function


@dataclass(frozen=True)
class External:
    """A name from outside the project, as imported: "tensorflow.compat.v1.train.batch", "builtins.len"."""

    name: str


@dataclass(frozen=True)
class Package:
    """A module or package of the project."""

    location: Path


@dataclass(frozen=True)
class Instance:
    """An object of one of the project's classes."""

    of: ast.ClassDef
    # `self` may also be an instance of any subclass.
    or_subclass: bool = False


@dataclass(frozen=True)
class Method:
    """A function whose first parameter is already bound."""

    function: Function


@dataclass(frozen=True)
class Part:
    """An item or attribute of what an expression computes."""

    of: ast.expr
    # The last two steps taken: an attribute's name, or "[]".
    steps: tuple[str, ...]
    # The constant index of the last step, if it has one.
    key: object = None


@dataclass(frozen=True)
class Mutation:
    """A store or call that changed a container on the way."""

    node: ast.AST


@dataclass(frozen=True)
class Unknown:
    """Anything at all, the project's own objects included."""


UNKNOWN = Unknown()
# An expression stands for itself where it makes a new value: a literal, an operator, a call of a library.
Value = (
    ast.expr | Function | ast.ClassDef | External | Package | Instance | Method | Part | Mutation | Unknown
)
Values = frozenset[Value]
# The step of a Part that is somewhere among the items of a generator, of `*args` or of `**kwargs`.
AMONG = "*"


def unbound(value: Value) -> Value:
    """Return a bound method's function, and any other value as it is."""
    return value.function if isinstance(value, Method) else value
