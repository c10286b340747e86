"""Gets the new code past what its TensorFlow lacks, since only the input code has been converted."""

from __future__ import absolute_import

import collections
import sys
import traceback

import tensorflow
import tensorflow.compat.v1 as tf
from tensorflow.python.framework import ops

from ...journal import describe
from ...user_frames import own
from ..entry.skip_policy import OtherPipeline, Skipped, SkipPolicy
from ..entry.stubs import MissingModule
from .returned_batches import running_functions

MYPY = False
if MYPY:
    from typing import Any, Callable

    from ...protocol import EntryPlan
    from ..entry.instrument import Statement
    from ..entry.stubs import MadeUpValues

# A statement that fails this often is in a loop, which is then passed over whole.
MOST_FAILURES = 20


class PortingPolicy(SkipPolicy):
    """A skip policy that also skips, and reports, what fails only on the new side.

    Nothing is made up for such a statement, so a pipeline that needs it is not built.
    """

    def __init__(self, plan, mirror, statements, values, stop):
        # type: (EntryPlan, str, list[Statement], MadeUpValues, Callable[[], None]) -> None
        SkipPolicy.__init__(self, plan, mirror, statements, values, stop)
        self._failed_on_old_side = plan.may_fail or []
        self._failures = collections.Counter()  # type: Any
        self._causes = {}  # type: dict[int, dict[str, Any]]
        self._supplied = set()  # type: set[Any]
        # What failed or was taken from `compat.v1`, and within which functions.
        self.gaps = []  # type: list[dict[str, Any]]

    def supply_moved_names(self):
        # type: () -> None
        """Let the program find from now on a name that has moved to `compat.v1`, as after `tf_upgrade_v2`."""
        if not tf.__version__.startswith("1."):
            for module, old in ((tensorflow, tf), (tensorflow.train, tf.train)):
                vars(module).setdefault("__getattr__", self._fallback_getattr(module, old))

    def _fallback_getattr(self, module, old):
        # type: (Any, Any) -> Callable[[str], Any]
        """Return a `__getattr__` for `module` that takes missing names from `old`, and reports each."""

        def find(name):
            # type: (str) -> Any
            frame = sys._getframe(1)
            place = own([(frame.f_code.co_filename, frame.f_lineno)])
            if not place or ops.inside_function() or name.startswith("_") or not hasattr(old, name):
                prefix = "tensorflow" if module is tensorflow else "tensorflow.train"
                raise AttributeError("module '%s' has no attribute '%s'" % (prefix, name))
            if (name, place[0]) not in self._supplied:
                self._supplied.add((name, place[0]))
                message = "'%s' is only in tf.compat.v1" % name
                self._note_gap({"type": "AttributeError", "message": message}, place, "moved")
            return getattr(old, name)

        return find

    def _note_gap(self, error, frames, kind):
        # type: (dict[str, Any], list[tuple[str, int]], str) -> None
        """Record a place where the new code does not run as it stands."""
        within = [name for name, _ in running_functions(sys._getframe())]
        self.gaps.append({"error": dict(error, frames=frames), "within": within, "kind": kind})

    def begin(self, number):
        # type: (int) -> bool
        """Note the start of a statement. An import that failed on the old side is made to fail here too."""
        statement = self._statements[number]
        if statement.imports and statement.key in self._failed_on_old_side:
            raise ImportError("the old interpreter lacks it")
        return SkipPolicy.begin(self, number)

    def may_skip(self, number):
        # type: (int) -> bool
        """Whether to skip a statement that has just raised.

        A failure that the old side lacked is recorded.
        """
        statement, (_, error, trace) = self._statements[number], sys.exc_info()
        self._causes.pop(number, None)
        is_usual = statement.key in self._failed_on_old_side or isinstance(error, (Skipped, OtherPipeline))
        if is_usual or not self.active:
            return SkipPolicy.may_skip(self, number)
        self._failures[number] += 1
        if (
            not isinstance(error, Exception)
            or ops.inside_function()
            or self._failures[number] > MOST_FAILURES
        ):
            return False
        self._causes[number] = describe(error)
        if self._failures[number] == 1:
            kind = "import" if statement.imports else "failed"
            self._note_gap(self._causes[number], own(traceback.extract_tb(trace)), kind)
        return True

    def substitute(self, number, name):
        # type: (int, str) -> Any
        """Return the value for a name that a skipped statement left unbound: a stub, if only this side
        failed.
        """
        if number in self._causes and sys.exc_info()[1] is not None:
            return MissingModule(name, self._causes[number])
        return SkipPolicy.substitute(self, number, name)
