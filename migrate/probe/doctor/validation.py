"""Finds training that stops because the input of its periodic evaluation has run out."""

from __future__ import absolute_import

import collections

from ..user_frames import own
from .faults import Fault, made_at
from .messages import count

MYPY = False
if MYPY:
    from typing import Any

    from ..user_frames import Frame
    from .observed import ActiveRun


class ValidationWatch(object):
    """Follows the training steps, and the reads of other inputs between them."""

    def __init__(self):
        # type: () -> None
        # It stands unless training goes on after all.
        self.fault = None  # type: Fault | None
        self._steps = 0
        self._trained_on = set()  # type: set[Any]
        # For each input and each place that reads it without training: the numbers of steps before the reads.
        self._reads = collections.defaultdict(set)  # type: dict[tuple[Any, tuple[Frame, ...]], set[int]]

    def record_batch(self, run):
        # type: (ActiveRun) -> None
        """Record a run of the program that got its batches."""
        if run.plan.trains:
            self._steps += 1
            self._trained_on.update(run.plan.sources)
            self.fault = None
            return
        for source in run.plan.sources:
            self._reads[source, tuple(own(run.stack))].add(self._steps)

    def record_end(self, run, source, ended):
        # type: (ActiveRun, Any, dict[Any, Any]) -> None
        """Keep a fault if the source that has run out was read here between steps that could go on."""
        frames = own(run.stack)
        is_periodic = len(self._reads[source, tuple(frames)] | {self._steps}) > 1
        if not is_periodic or source in self._trained_on or self._trained_on.intersection(ended):
            return
        message = "training stops after %s because '%s', which it does not train on, has no epoch left"
        advice = (
            "let this input repeat for ever, with no `num_epochs`, or catch its end apart from training's"
        )
        fault = Fault(
            "closed-queue-reused", frames, message % (count(self._steps, "step"), source.name), advice
        )
        self.fault = fault.note("it is made here", made_at(source))
