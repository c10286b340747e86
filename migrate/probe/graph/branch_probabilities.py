"""Reads from a graph how likely its random choices are. A sample would miss that a rare one got rarer."""

from __future__ import absolute_import, division

import math

import numpy as np

MYPY = False
if MYPY:
    from .graphdef import Graph, Node

COMPARISONS = ("Less", "LessEqual", "Greater", "GreaterEqual", "Equal", "NotEqual")
SOURCES = ("RandomUniform", "RandomUniformInt", "RandomStandardNormal")


def of(graph):
    # type: (Graph) -> list[float]
    """Return, sorted, the chance of the rarer outcome of each random choice.

    Code may spell either outcome first.
    """
    found = []
    for node in graph.of_kind(*COMPARISONS):
        for side in (0, 1):
            chance = _chance(node, side)
            found += [] if chance is None else [min(chance, 1 - chance)]
    for node in graph.of_kind("Multinomial"):
        source = node.inputs[0]
        logits = node.value(0)
        weights = (
            source.value(0) if source and source.op == "Log" else None if logits is None else np.exp(logits)
        )
        found += [] if weights is None else [float(np.min(weights) / np.sum(weights))]
    return sorted(found)


def _scalar(node, index):
    # type: (Node, int) -> float | None
    """Return a node's input if it is one constant number, and else None."""
    value = node.value(index)
    is_number = value is not None and np.size(value) == 1 and np.asarray(value).dtype.kind in "fiu"
    return float(np.ravel(value)[0]) if is_number else None


def _chance(comparison, side):
    # type: (Node, int) -> float | None
    """Return the chance of one outcome of comparing the draw at input `side` with a constant.

    None if it is no such test.
    """
    node, limit = comparison.inputs[side], _scalar(comparison, 1 - side)
    while node and limit is not None and node.op not in SOURCES:
        node, limit = _step_back(node, limit)
    if not node or limit is None:
        return None
    if node.op == "RandomUniformInt":
        return _of_integers(node, comparison.op, side, limit)
    if comparison.op in ("Equal", "NotEqual"):
        return None
    return min(max(limit, 0), 1) if node.op == "RandomUniform" else (1 + math.erf(limit / math.sqrt(2))) / 2


def _step_back(node, limit):
    # type: (Node, float) -> tuple[Node | None, float]
    """Return the input of a node that shifts, scales or reshapes a draw, and the threshold that applies
    there.

    The input is None for any other node.
    """
    if node.op in ("Identity", "Reshape", "Squeeze", "StridedSlice"):
        return node.inputs[0], limit
    for at in (0, 1) if node.kind in ("Add", "Mul") else ():
        value = _scalar(node, at)
        if value is not None and (value or node.kind == "Add"):
            return node.inputs[1 - at], limit - value if node.kind == "Add" else limit / value
    return None, limit


def _of_integers(draw, comparison, side, limit):
    # type: (Node, str, int, float) -> float | None
    """Return the chance of one outcome of comparing a uniform integer with the limit."""
    low, high = _scalar(draw, 1), _scalar(draw, 2)
    if low is None or high is None or high <= low:
        return None
    if comparison in ("Equal", "NotEqual"):
        return 1 / (high - low) if low <= limit < high else 0.0
    includes_limit = (comparison in ("LessEqual", "Greater")) == (side == 0)
    end = limit + 1 if includes_limit else limit
    return min(max((end - low) / (high - low), 0), 1)
