"""Stubs for a missing value, module or command line."""

from __future__ import absolute_import

import argparse
import importlib
import sys
import types

import numpy as np
import tensorflow.compat.v1 as tf
from absl import flags

from ...journal import marked
from ...patching import wrap
from ...protocol import StubCause
from ...user_frames import is_the_programs

MYPY = False
if MYPY:
    from typing import Any

# Even, for code that pairs its files, and no multiple of a usual batch size.
EXAMPLES = 38


class MadeUpValues(object):
    """Hands out the values that the parent chose, by name, and notes which were asked for."""

    def __init__(self, expressions, forced):
        # type: (dict[str, str], list[str]) -> None
        """The `forced` names overrule a flag's default."""
        self._forced = forced
        self.flags = []  # type: list[str]
        self._expressions = expressions
        self.used = []  # type: list[str]
        self.vocabulary = {
            "anything": lambda: Anything(self),
            "labels": lambda: [7 * number % 10 for number in range(EXAMPLES)],
            "module": importlib.import_module,
            "np": np,
            "numbers": lambda *shape: np.random.RandomState(0).rand(EXAMPLES, *shape).astype(np.float32),
            "paths": lambda pattern: [pattern.replace("*", str(number + 10)) for number in range(EXAMPLES)],
            "tf": tf,
            "value": self.get,
            "unchanged": lambda value, *arguments, **options: value,
        }  # type: dict[str, Any]

    def get(self, name):
        # type: (str) -> Any
        """Return a fresh made-up value for a name, and note that it was asked for."""
        if name not in self.used:
            self.used.append(name)
        return eval(self._expressions.get(name, "anything()"), dict(self.vocabulary))

    def for_flag(self, name, value):
        # type: (str, Any) -> Any
        """Return a flag's own value, or a made-up one if the flag is empty or overruled."""
        if name in self._forced or value is None or (isinstance(value, str) and not value):
            return self.get(name)
        if name not in self.flags:
            self.flags.append(name)
        return value


class Anything(object):
    """An object, such as a configuration, whose attributes and items are made up by their names."""

    def __init__(self, values):
        # type: (MadeUpValues) -> None
        self.__dict__["_values"] = values
        marked(Anything.__name__, StubCause.MADE_UP_OBJECT_AS_VALUE)

    def __getattr__(self, name):
        # type: (str) -> Any
        if name.startswith("_"):
            raise AttributeError(name)
        return self.__dict__.setdefault(name, self._values.get(name))

    def __getitem__(self, key):
        # type: (Any) -> Any
        if not isinstance(key, (str, type(b"".decode()))):
            raise TypeError(
                marked("a made-up object is used as a sequence", StubCause.MADE_UP_OBJECT_AS_VALUE)
            )
        return getattr(self, key)

    def __setitem__(self, key, value):
        # type: (str, Any) -> None
        self.__dict__[key] = value

    def __contains__(self, key):
        # type: (str) -> bool
        return key in self.__dict__

    def get(self, *keys):
        # type: (Any) -> Any
        """Return the item under the first key, as a dictionary's `get` would. The default is never needed."""
        return self[keys[0]]

    def __repr__(self):
        # type: () -> str
        return marked("made-up", StubCause.MADE_UP_OBJECT_AS_TEXT)


class MissingModule(object):
    """A stub for a module that cannot be imported.

    It can be named and derived from, and fails when called.
    """

    def __init__(self, name, cause):
        # type: (str, dict[str, Any] | None) -> None
        self.__dict__.update(_name=name, _cause=cause)
        marked(MissingModule.__name__, StubCause.MISSING_MODULE_AS_VALUE)

    def __getattr__(self, name):
        # type: (str) -> Any
        if name.startswith("__"):
            raise AttributeError(name)
        if name[0].isupper() and not name.isupper():
            return type(name, (object,), {"__init__": lambda this, *given, **named: self._construct(this)})
        return MissingModule(self._name + "." + name, self._cause)

    def _construct(self, instance):
        # type: (Any) -> None
        """Fail if one of the module's classes is instantiated itself, and not as a base class."""
        if type(instance).__bases__ == (object,):
            self()

    def __call__(self, *arguments, **options):
        # type: (Any, Any) -> Any
        is_needed = marked("is needed here", StubCause.MISSING_MODULE_CALLED)
        raise ImportError("%s %s: %s" % (self._name, is_needed, (self._cause or {}).get("message", "")))


class EasyDict(dict):  # type: ignore[type-arg]
    """A dictionary whose items are attributes too, as in the package `easydict`."""

    def __init__(self, *given, **named):
        # type: (Any, Any) -> None
        self.__dict__ = self
        for key, value in dict(*given, **named).items():
            self[key] = EasyDict(value) if isinstance(value, dict) else value


def stand_in_for_easydict():
    # type: () -> None
    """Supply `easydict` if it is missing, so that settings which are kept in it need not be made up."""
    try:
        importlib.import_module("easydict")
    except ImportError:
        module = sys.modules["easydict"] = types.ModuleType("easydict")
        vars(module)["EasyDict"] = EasyDict


def answer_command_lines(values):
    # type: (MadeUpValues) -> None
    """Let `argparse` and `absl` flags keep their defaults, and make up a value for each that has none."""

    class Arguments(argparse.Namespace):
        def __getattribute__(self, name):
            # type: (str) -> Any
            value = object.__getattribute__(self, name)
            return value if name.startswith("_") else values.for_flag(name, value)

    def parse(original, parser, *arguments, **options):
        # type: (Any, Any, Any, Any) -> Any
        for action in parser._actions:
            action.required = False
        for group in parser._mutually_exclusive_groups:
            group.required = False
        found, rest = original(parser, *arguments, **options)
        return Arguments(**vars(found)), rest

    def read_flag(original, registry, name):
        # type: (Any, Any, str) -> Any
        caller = sys._getframe(2)  # type: Any
        while caller.f_code.co_name in ("__getattr__", "__getattribute__"):
            caller = caller.f_back
        if name.startswith("_") or not is_the_programs(caller):
            return original(registry, name)
        value = registry[name].value if name in registry else None
        return values.for_flag(name, value)

    wrap(argparse.ArgumentParser, "parse_known_args", parse)
    wrap(flags.FlagValues, "__getattr__", read_flag)
    wrap(flags.FlagValues, "_assert_validators", lambda original, *arguments: None)
