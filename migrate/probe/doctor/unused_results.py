"""`dataset-result-unused`: a line like `dataset.map(f)`, whose new dataset is thrown away."""

from __future__ import absolute_import

from . import input_lines
from .faults import Fault

MYPY = False
if MYPY:
    from typing import Any

    from .observed import ObservedState


def find(observed, running=()):
    # type: (ObservedState, Any) -> list[Fault]
    """Return a fault for each line that makes a dataset and drops it.

    Such lines raise nothing, but explain a failure further down. The `running` lines have no result yet.
    """
    message = "the result of `%s` is not used. It is a new dataset, and the old one stays as it was"
    steps = [(input_lines.dropped_step(frames[-1]), frames) for frames in observed.dataset_lines.values()]
    return [
        Fault(
            "dataset-result-unused", frames, message % step, "assign it: `dataset = dataset.%s(...)`" % step
        )
        for step, frames in sorted(steps, key=lambda dropped: dropped[1])
        if step and frames[-1] not in running
    ]
