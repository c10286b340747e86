"""The time that all the pipelines of a project may take together."""

import math
import time

# The default is the larger of the least, and so much for each pipeline that a core has to do.
LEAST_SECONDS = 120
SECONDS_FOR_A_PIPELINE = 30


class OutOfTime(Exception):
    """The budget was spent before or during a run."""


class Budget:
    """A deadline that several threads can check, and one can cancel."""

    def __init__(self, seconds: float = math.inf, whole: "Budget | None" = None) -> None:
        """A budget may be a part of a `whole`, and then ends with that at the latest."""
        self._whole = whole
        self._end = time.monotonic() + seconds

    @property
    def left(self) -> float:
        """The seconds that remain."""
        return min(self._end - time.monotonic(), self._whole.left if self._whole else math.inf)

    def is_spent(self) -> bool:
        """Whether no time remains."""
        return self.left <= 0

    def cancel(self) -> None:
        """End every run at once, in whatever thread."""
        self._end = -math.inf


def default_seconds(pipelines: int, cores: int) -> float:
    """Return the time that a project gets if the user sets no budget."""
    return max(LEAST_SECONDS, SECONDS_FOR_A_PIPELINE * math.ceil(pipelines / cores))
