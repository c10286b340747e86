"""Gives each feeder a random state of its own, so that its draws do not depend on what else draws, or when.

A feeder is a thread that the program starts, or the generator that takes its place. All start from one seed.
"""

from __future__ import absolute_import

import contextlib
import random
import sys
import threading
from functools import partial

import numpy as np

from ..patching import wrap
from ..user_frames import is_the_programs

MYPY = False
if MYPY:
    from typing import Any, Iterator

_current = threading.local()
_redirected = []  # type: list[Any]


class FeederRandomState(object):
    """One feeder's own generators, in place of those of `random` and `numpy.random`."""

    def __init__(self):
        # type: () -> None
        self.generators = {random: random.Random(1), np.random: np.random.RandomState(1)}  # type: Any
        self.has_drawn = False


@contextlib.contextmanager
def drawing_from(state):
    # type: (FeederRandomState | None) -> Iterator[None]
    """Within this context, take the current thread's draws from `state`. None is the program's own."""
    if state and not _redirected:
        _redirect()
    earlier, _current.state = getattr(_current, "state", None), state
    try:
        yield
    finally:
        _current.state = earlier


def items_of(generator, state):
    # type: (Any, FeederRandomState) -> Iterator[Any]
    """Yield what a generator function yields, whichever thread asks for the next."""
    with drawing_from(state):
        items = iter(generator())
    while True:
        with drawing_from(state):
            item = next(items, state)
        if item is state:
            return
        yield item


def install():
    # type: () -> None
    """Give each thread that the program starts from now on a random state of its own."""

    def start(original, thread):
        # type: (Any, Any) -> None
        if is_the_programs(sys._getframe(2)):
            thread.run = partial(_run_with_own_state, thread.run)
        original(thread)

    wrap(threading.Thread, "start", start)


def _run_with_own_state(body):
    # type: (Any) -> None
    """Run a thread's body with a fresh random state."""
    with drawing_from(FeederRandomState()):
        body()


def _redirect():
    # type: () -> None
    """Wrap the functions of `random` and `numpy.random` that are methods of one hidden generator."""
    _redirected.append(True)
    for module, kind in ((random, random.Random), (np.random, np.random.RandomState)):
        for name in dir(kind):
            if not name.startswith("_") and callable(getattr(module, name, None)):
                wrap(module, name, partial(_draw, module, name))


def _draw(_module, _name, _original, *arguments, **options):
    # type: (Any, str, Any, Any, Any) -> Any
    """Call a function of `random` or `numpy.random` on the current thread's own state, if it has one."""
    state = getattr(_current, "state", None)
    if state is None:
        return _original(*arguments, **options)
    state.has_drawn = True
    return getattr(state.generators[_module], _name)(*arguments, **options)
