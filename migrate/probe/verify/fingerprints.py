"""Makes a digest of what a Python function computes with: its code, and the values that the code names."""

from __future__ import absolute_import

import argparse
import dis
import functools
import hashlib
import inspect
import random
import re
import sys
import types

import numpy as np

from ..user_frames import is_from_autograph, is_the_programs_file, own
from .entry.stubs import Anything, MissingModule

MYPY = False
if MYPY:
    from typing import Any

PLAIN = (
    type(None),
    bool,
    int,
    type(2**64),
    float,
    complex,
    bytes,
    type(b"".decode()),
    slice,
    np.generic,
    np.dtype,
)
# The same name is a global in one place, and a variable of an outer function in another.
OUTER_READS = ("LOAD_GLOBAL", "LOAD_DEREF")
MOST_VALUES = 200000


class Unreadable(Exception):
    """The function uses a value whose content cannot be told."""


def fingerprint(function):
    # type: (Any) -> str | None
    """Return a digest of a function's code and values, or None if it uses something unreadable."""
    try:
        return hashlib.sha256(repr(_Describer().of(function)).encode("utf-8")).hexdigest()
    except (Unreadable, RuntimeError, ValueError):
        return None


class _Describer(object):
    """Turns values into nested tuples that are equal in two processes if the values are."""

    def __init__(self):
        # type: () -> None
        # Each object met so far, with its number. Sharing and cycles show as repeated numbers.
        self._seen = {}  # type: dict[int, tuple[int, Any]]
        # The attribute names in the code met so far. Only those of an object can matter.
        self._words = set()  # type: set[str]
        self._objects = []  # type: list[tuple[Any, dict[str, Any]]]

    def of(self, function):
        # type: (Any) -> Any
        """Describe a function, and every attribute that its code may read from the objects that it names."""
        described = self._value(function)
        # An attribute may be a method whose code names further attributes.
        while True:
            pending = [
                (owner, attributes, word)
                for owner, attributes in self._objects
                for word in sorted(self._words)
                if word not in attributes and _has(owner, word)
            ]
            if not pending:
                return described, [sorted(attributes.items()) for _, attributes in self._objects]
            for owner, attributes, word in pending:
                attributes[word] = self._value(_attribute(owner, word))

    def _value(self, value):
        # type: (Any) -> Any
        """Describe any value, or raise `Unreadable`."""
        if isinstance(value, PLAIN):
            return type(value).__name__, repr(value)
        if isinstance(value, tuple):
            return type(value).__name__, [self._value(item) for item in value]
        if id(value) in self._seen:
            return "again", self._seen[id(value)][0]
        if len(self._seen) > MOST_VALUES:
            raise Unreadable
        self._seen[id(value)] = len(self._seen), value
        if isinstance(value, np.ndarray) and value.dtype != object:
            return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
        if isinstance(value, (list, np.ndarray)):
            return "list", [self._value(item) for item in value]
        if isinstance(value, dict):
            return type(value).__name__, [(self._value(key), self._value(value[key])) for key in value]
        if isinstance(value, (set, frozenset)):
            return "set", sorted(repr(self._value(item)) for item in value)
        return self._callable_or_object(value)

    def _callable_or_object(self, value):
        # type: (Any) -> Any
        """Describe a value that is neither plain nor a container."""
        if isinstance(value, MissingModule):
            # A missing library is the same for both sides. A module that is only broken may be the project's.
            if "No module named" not in (value._cause or {}).get("message", ""):
                raise Unreadable
            return "missing", value._name
        if type(value).__name__ in ("FlagValues", "_FlagValuesWrapper"):
            return "flags", self._value(sorted(value.flag_values_dict().items()))
        if isinstance(value, functools.partial):
            return "partial", self._value((value.func, value.args, value.keywords or {}))
        if isinstance(value, types.MethodType):
            return "method", self._value((value.__self__, value.__func__))
        if isinstance(value, (staticmethod, classmethod, property)):
            return type(value).__name__, self._value(getattr(value, "fget", None) or value.__func__)  # type: ignore[union-attr]
        if isinstance(value, types.FunctionType):
            is_library = not is_the_programs_file(value.__code__.co_filename) and not value.__closure__
            return (value.__module__, value.__name__) if is_library else self._function(value)
        return self._object(value)

    def _object(self, value):
        # type: (Any) -> Any
        """Describe a library's object by its state or name. List one of the project's, for its attributes."""
        if isinstance(value, (random.Random, np.random.RandomState)):
            return self._value(value.getstate() if isinstance(value, random.Random) else value.get_state())
        if isinstance(value, type(re.compile(""))):
            return value.pattern, value.flags
        if isinstance(value, (types.BuiltinFunctionType, np.ufunc)):
            owner = getattr(value, "__self__", None)
            return value.__name__, None if inspect.ismodule(owner) else self._value(owner)
        if inspect.ismodule(value) or inspect.isclass(value):
            if not _is_own(_file_of(value)):
                return getattr(value, "__module__", ""), value.__name__
        elif not _is_own(_file_of(value.__class__)) and not isinstance(value, (argparse.Namespace, Anything)):
            raise Unreadable
        self._objects.append((value, {}))
        self._words.update(name for name in dir(value) if name[:2] == "__" and _is_own_method(value, name))
        return "object", len(self._objects)

    def _function(self, function):
        # type: (Any) -> Any
        """Describe a function by its code, the outer values that it names, and its defaults."""
        code = function.__code__
        if is_from_autograph(code.co_filename):
            raise Unreadable
        cells = dict(zip(code.co_freevars, function.__closure__ or ()))
        outer = []
        described, names = self._code(code)
        for name in sorted(names):
            if name in cells:
                outer.append((name, self._value(cells[name].cell_contents)))
            elif name in function.__globals__:
                outer.append((name, self._value(function.__globals__[name])))
            elif name in ("getattr", "eval", "vars", "globals"):
                raise Unreadable
        defaults = function.__defaults__, getattr(function, "__kwdefaults__", None)
        return described, outer, self._value(defaults)

    def _code(self, code):
        # type: (types.CodeType) -> tuple[Any, set[str]]
        """Return the instructions without their lines, and the names that they may look up outside."""
        names = set(code.co_names + code.co_freevars)
        self._words.update(code.co_names)
        constants = []
        for constant in code.co_consts:
            if isinstance(constant, types.CodeType):
                constant, inner_names = self._code(constant)
                names |= inner_names
            # Where a nested function stands is part of its qualified name.
            constants.append("name" if "<locals>" in repr(constant)[:200] else repr(constant))
        arguments = code.co_varnames[: code.co_argcount], code.co_flags & 0x2C
        if sys.version_info[0] < 3:
            return (code.co_code, code.co_names, code.co_freevars, constants, arguments), names
        steps = [
            ("LOAD_OUTER" if step.opname in OUTER_READS else step.opname, _operand(step, constants))
            for step in dis.get_instructions(code)
        ]
        return (steps, arguments, getattr(code, "co_exceptiontable", None)), names


def _operand(step, constants):
    # type: (Any, list[str]) -> Any
    """Return what an instruction works on: a described constant, a name or a number."""
    return constants[step.arg] if step.opcode in dis.hasconst else step.argval


def _is_own(path):
    # type: (str | None) -> bool
    """Whether a path is a file of the user's code."""
    return bool(path and own([(path, 0)]))


def _file_of(value):
    # type: (Any) -> str | None
    """Return the file of a module, or of the module that defines a class."""
    module = value if inspect.ismodule(value) else sys.modules.get(value.__module__)
    return getattr(module, "__file__", None)


def _holders(owner):
    # type: (Any) -> list[Any]
    """Return the object and its classes, in the order in which an attribute is looked up."""
    if inspect.ismodule(owner):
        return [owner]
    if isinstance(owner, (argparse.Namespace, Anything)):
        return [owner]
    classes = list(inspect.getmro(owner if inspect.isclass(owner) else owner.__class__))
    return ([] if inspect.isclass(owner) else [owner]) + [cls for cls in classes if cls is not object]


def _has(owner, name):
    # type: (Any, str) -> bool
    """Whether an object or one of its classes stores an attribute."""
    return any(name in getattr(holder, "__dict__", ()) for holder in _holders(owner))


def _attribute(owner, name):
    # type: (Any, str) -> Any
    """Return the attribute as it is stored, so that no property runs."""
    return next(vars(holder)[name] for holder in _holders(owner) if name in getattr(holder, "__dict__", ()))


def _is_own_method(owner, name):
    # type: (Any, str) -> bool
    """Whether a name is a special method that an operator may run.

    An object's constructor has run already.
    """
    if isinstance(owner, (argparse.Namespace, Anything)):
        return False
    is_built = name == "__init__" and not inspect.isclass(owner)
    return not is_built and _has(owner, name) and isinstance(_attribute(owner, name), types.FunctionType)
