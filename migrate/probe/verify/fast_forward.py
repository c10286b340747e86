"""Hurries a script through a long training loop, to reach a pipeline that it builds afterwards."""

from __future__ import absolute_import

import time

import tensorflow.compat.v1 as tf

MYPY = False
if MYPY:
    from typing import Any, Callable

REAL_STEPS = 20
SECONDS = 5


class FastForward(object):
    """Fakes the steps of a training loop after the first few. If the loop still goes on, its input ends."""

    def __init__(self):
        # type: () -> None
        self._results = {}  # type: dict[Any, Any]
        self._steps = 0
        self._since = None  # type: float | None
        # From then on, a failure of the script is our doing.
        self.has_interrupted = False
        self.is_spent = False

    def run(self, step, execute):
        # type: (Any, Callable[[], Any]) -> Any
        """Execute a step, or repeat the result of the last one of its kind, or raise the end of input."""
        self._steps += 1
        if self._steps <= REAL_STEPS or step not in self._results:
            self._results[step] = execute()
            return self._results[step]
        self._since = self._since or time.time()
        self.is_spent = time.time() - self._since > SECONDS + 1
        self.has_interrupted = True
        if time.time() - self._since > SECONDS and not self.is_spent:
            raise tf.errors.OutOfRangeError(None, None, "the input was ended to reach a later pipeline")
        return self._results[step]
