"""Searches for made-up data that a pipeline accepts, guided by its errors and its constants.

A choice is one of: `image`, a height, width and channels; `scale`, a factor on the length of raw bytes;
`length`, how many values a feature or line of varying length holds; `classes`, the bound of integers;
`records`, how many more each file holds.
"""

from __future__ import absolute_import, division

import re
import time

import numpy as np
import tensorflow.compat.v1 as tf

from ...graph.file_format import IMAGE_DECODERS

MYPY = False
if MYPY:
    from typing import Any, Callable, Iterator

    from ...graph.graphdef import Graph

MOST_TRIALS = 14
SECONDS = 10
LARGEST_SIDE = 3072
LONGEST = 5000
LARGEST_BATCH = 600
TOO_FEW = "the input ends before its second batch"


def search(graph, failure):
    # type: (Graph, Callable[[dict[str, Any]], str | None]) -> None
    """`failure` tries some choices. The last ones that it is given stay."""
    choices = {}  # type: dict[str, Any]
    error = first = failure(choices)
    tried = [choices]
    deadline = time.time() + SECONDS
    while error and len(tried) < MOST_TRIALS and time.time() < deadline:
        fresh = (dict(choices, **each) for each in _remedies(error, choices, graph))
        trial = next((each for each in fresh if each not in tried), None)
        if trial is None:
            break
        tried.append(trial)
        outcome = failure(trial)
        if not outcome or _place(outcome) != _place(error):
            choices, error = trial, outcome
    if first and error and tried[-1] != choices:
        failure(choices)


def _place(error):
    # type: (str) -> str
    return re.sub(r"[-\d, ]+", "", error)


def _remedies(error, choices, graph):
    # type: (str, dict[str, Any], Graph) -> Iterator[dict[str, Any]]
    if error == TOO_FEW:
        sizes = [node.number(1) or 0 for node in graph.of_kind("QueueDequeueMany", "QueueDequeueUpTo")]
        for size in [each for each in sorted(sizes)[-1:] if 4 < each <= LARGEST_BATCH]:
            yield {"records": 2 * size + 1}
        return
    shapes = [[int(each) for each in text.split(",")] for text in re.findall(r"\[(\d+(?:, ?\d+)*)\]", error)]
    counts = [int("".join(each)) for each in re.findall(r"(\d+) values|(?:has|of|requires) (\d+)", error)]
    has_images = bool(graph.of_kind(*IMAGE_DECODERS))
    for scale in _scales(error, shapes, counts) if graph.of_kind("DecodeRaw") else ():
        yield {"scale": choices.get("scale", 1) * scale}
    # Where the images fit, a vector's length is still open.
    for length in [each[0] for each in shapes[:1] if len(each) == 1 and 0 < each[0] < LONGEST]:
        yield {"length": length}
    if re.search("out of|outside|not in|label|ndices", error):
        yield {"classes": 2}
    if not has_images or re.search("index|Key", error):
        for length in counts[1:] + [each[-1] for each in shapes] + [24, 1, 2, 4]:
            yield {"length": length if 0 < length < LONGEST else 24}
    for image in _images(_grown(error, graph) + shapes + _sizes(graph)) if has_images else ():
        yield {"image": image}
    yield {"length": 24}
    yield {"classes": 2}


def _scales(error, shapes, counts):
    # type: (str, list[list[int]], list[int]) -> list[float]
    """A reshape's error says how many values it got and wanted. A queue's names the wanted shape first."""
    sizes = counts if len(counts) == 2 else [int(np.prod(each)) for each in shapes[1::-1]]
    if len(sizes) != 2 or not all(sizes):
        return [64]
    return [sizes[1] / sizes[0], sizes[1] if "multiple" in error else 64]


def _images(shapes):
    # type: (list[list[int]]) -> list[list[int]]
    images = [each[-3:] if len(each) > 2 and each[-1] <= 4 else each[-2:] + [3] for each in shapes]
    images = [each for each in images if len(each) == 3]
    return [each for each in images if min(each[:2]) > 4 and max(each) <= LARGEST_SIDE]


def _grown(error, graph):
    # type: (str, Graph) -> list[list[int]]
    """Sizes with room for a slice that fell outside the image, as where frames lie side by side."""
    found = re.search(r"Expected (?:begin|size)\[([01])\] in \[0, (\d+)\], but got (\d+)", error)
    if not found:
        return []
    axis, had, wanted = map(int, found.groups())
    others = sorted({side for size in _sizes(graph) for side in size})[:3]
    lengths = [wanted + had, 2 * wanted + had]
    return [[length, other][:: 1 - 2 * axis] for length in lengths for other in others]


def _sizes(graph):
    # type: (Graph) -> list[list[int]]
    """Sizes that an image might have, from the graph's small integer constants."""
    constants = [node for node in graph.of_kind("Const") if node.type_attr("dtype") == tf.int32]
    values = [np.ravel(node.constant()).tolist() for node in constants]
    vectors = [[each for each in value if 8 <= each <= LARGEST_SIDE] for value in values if len(value) <= 4]
    sides = sorted({each for vector in vectors for each in vector}) or [248]
    pairs = [vector[-2:] for vector in vectors if len(vector) >= 2]
    roomy = [[sides[-1] + 32] * 2, [2 * sides[-1] + 32] * 2]
    return roomy[:1] + pairs[:4] + [[sides[0], times * sides[-1]] for times in (1, 2, 3)] + roomy[1:]
