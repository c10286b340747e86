"""Decides how long a script may go on, in the hope that it builds another pipeline."""

from __future__ import absolute_import

import time

from .fast_forward import FastForward

MYPY = False
if MYPY:
    from typing import Any, Callable

    from ..protocol import Job

MOST_PIPELINES = 32
# After its latest new pipeline, the script may take this many steps to reach another.
MOST_STEPS = 2000


class StepBudget(object):
    """Counts the script's pipelines and steps. A step is a run that reads a pipeline."""

    def __init__(self, job):
        # type: (Job) -> None
        self._job = job
        self.steps = 0
        self.pipelines = 0
        self._latest_step, self._latest_time = 0, time.time()
        self._fast_forward = FastForward() if job.fast_forwards else None

    def note_pipeline(self):
        # type: () -> None
        """Count a new pipeline, and grant the script fresh time and steps."""
        self.pipelines += 1
        self._latest_step, self._latest_time = self.steps, time.time()
        self._fast_forward = self._fast_forward and FastForward()

    def run_step(self, kind, execute):
        # type: (Any, Callable[[], Any]) -> Any
        """Execute a step. When fast-forwarding, repeat the result of the last step of its kind instead."""
        return self._fast_forward.run(kind, execute) if self._fast_forward else execute()

    def is_spent(self):
        # type: () -> bool
        """Whether the script is to be stopped after the step that it has just taken."""
        if self.pipelines >= MOST_PIPELINES:
            return True
        if self._fast_forward:
            return self._fast_forward.is_spent
        if self._job.most_steps and self.steps >= self._job.most_steps:
            return True
        is_late = time.time() - self._latest_time > self._job.script_seconds
        return is_late or self.steps - self._latest_step >= MOST_STEPS

    def is_long_overdue(self):
        # type: () -> bool
        """Whether the script has had several times its allowance since its latest pipeline."""
        return self.pipelines > 0 and time.time() - self._latest_time > 4 * self._job.script_seconds

    def has_interrupted(self):
        # type: () -> bool
        """Whether a step was faked, so that a later failure of the script is the probe's doing."""
        return bool(self._fast_forward and self._fast_forward.has_interrupted)
