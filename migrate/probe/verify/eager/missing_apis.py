"""Gets the new code past what another TensorFlow lacks. The model is not ours to convert."""

from __future__ import absolute_import

import collections
import sys
import traceback

import tensorflow
import tensorflow.compat.v1 as tf
from tensorflow.python.framework import ops

from ...journal import describe
from ...user_frames import own
from ..entry.skip_policy import Leniency, OtherPipeline, Skipped
from ..entry.stubs import Absent
from .returned_batches import calls

MYPY = False
if MYPY:
    from typing import Any, Callable

    from ..entry.instrument import Statement
    from ..entry.stubs import Values

# A statement that fails this often is in a loop, which is then passed over whole.
MOST_FAILURES = 20


class Porting(Leniency):
    """Nothing is made up for a statement that fails only here, so a pipeline that needs it is not built."""

    def __init__(self, plan, statements, values, stop):
        # type: (dict[str, Any], list[Statement], Values, Callable[[], None]) -> None
        Leniency.__init__(self, plan, statements, values, stop)
        self._failures = collections.Counter()  # type: Any
        self._causes = {}  # type: dict[int, dict[str, str]]
        self._lent = set()  # type: set[Any]
        # What failed or was lent, and within which functions. The parent weighs that.
        self.lacks = []  # type: list[dict[str, Any]]

    def lend_names(self):
        # type: () -> None
        """From now on, a name that has moved to `compat.v1` is found there, as after `tf_upgrade_v2`."""
        if not tf.__version__.startswith("1."):
            for module, old in ((tensorflow, tf), (tensorflow.train, tf.train)):
                vars(module).setdefault("__getattr__", self._lender(module, old))

    def _lender(self, module, old):
        # type: (Any, Any) -> Callable[[str], Any]
        def find(name):
            # type: (str) -> Any
            frame = sys._getframe(1)
            place = own([(frame.f_code.co_filename, frame.f_lineno)])
            if not place or ops.inside_function() or name.startswith("_") or not hasattr(old, name):
                prefix = "tensorflow" + ".train" * (module is not tensorflow)
                raise AttributeError("module '%s' has no attribute '%s'" % (prefix, name))
            if (name, place[0]) not in self._lent:
                self._lent.add((name, place[0]))
                message = "'%s' is only in tf.compat.v1" % name
                self._note({"type": "AttributeError", "message": message}, place, "lent")
            return getattr(old, name)

        return find

    def _note(self, error, frames, kind):
        # type: (dict[str, str], list[tuple[str, int]], str) -> None
        within = [name for name, _ in calls(sys._getframe())]
        self.lacks.append({"error": dict(error, frames=frames), "calls": within, "kind": kind})

    def starts(self, number):
        # type: (int) -> bool
        statement = self._statements[number]
        if statement.imports and statement.key in self._plan["forgiven"]:
            raise ImportError("the old interpreter lacks it")
        return Leniency.starts(self, number)

    def forgives(self, number):
        # type: (int) -> bool
        statement, (_, error, trace) = self._statements[number], sys.exc_info()
        self._causes.pop(number, None)
        is_usual = statement.key in self._plan["forgiven"] or isinstance(error, (Skipped, OtherPipeline))
        if is_usual or not self.active:
            return Leniency.forgives(self, number)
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
            self._note(self._causes[number], own(traceback.extract_tb(trace)), kind)
        return True

    def value(self, number, name):
        # type: (int, str) -> Any
        if number in self._causes and sys.exc_info()[1] is not None:
            return Absent(name, self._causes[number])
        return Leniency.value(self, number, name)
