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
    """Try choices until `failure` returns no error for them.

    The last choices that it is given are the best.
    """
    choices = {}  # type: dict[str, Any]
    error = first = failure(choices)
    tried = [choices]
    deadline = time.time() + SECONDS
    while error and len(tried) < MOST_TRIALS and time.time() < deadline:
        fresh = (dict(choices, **remedy) for remedy in _remedies(error, choices, graph))
        trial = next((candidate for candidate in fresh if candidate not in tried), None)
        if trial is None:
            break
        tried.append(trial)
        outcome = failure(trial)
        if not outcome or _without_numbers(outcome) != _without_numbers(error):
            choices, error = trial, outcome
    if first and error and tried[-1] != choices:
        failure(choices)


def _without_numbers(error):
    # type: (str) -> str
    """Return an error's text without its numbers, so that errors of one op compare equal."""
    return re.sub(r"[-\d, ]+", "", error)


def _remedies(error, choices, graph):
    # type: (str, dict[str, Any], Graph) -> Iterator[dict[str, Any]]
    """Yield changes of the choices that may get rid of an error, the likeliest first."""
    if error == TOO_FEW:
        sizes = [node.number(1) or 0 for node in graph.of_kind("QueueDequeueMany", "QueueDequeueUpTo")]
        if sizes and 4 < max(sizes) <= LARGEST_BATCH:
            yield {"records": 2 * max(sizes) + 1}
        return
    shapes, counts = _numbers_in(error)
    has_images = bool(graph.of_kind(*IMAGE_DECODERS))
    for scale in _scales(error, shapes, counts) if graph.of_kind("DecodeRaw") else ():
        yield {"scale": choices.get("scale", 1) * scale}
    # Where the images fit, a vector's length is still open.
    if shapes and len(shapes[0]) == 1 and 0 < shapes[0][0] < LONGEST:
        yield {"length": shapes[0][0]}
    if re.search("out of|outside|not in|label|ndices", error):
        yield {"classes": 2}
    if not has_images or re.search("index|Key", error):
        for length in counts[1:] + [shape[-1] for shape in shapes] + [24, 1, 2, 4]:
            yield {"length": length if 0 < length < LONGEST else 24}
    for image in _images(_grown(error, graph) + shapes + _sizes(graph)) if has_images else ():
        yield {"image": image}
    yield {"length": 24}
    yield {"classes": 2}


def _numbers_in(error):
    # type: (str) -> tuple[list[list[int]], list[int]]
    """Return the shapes and the counts of values that TensorFlow's error names."""
    shapes = [[int(size) for size in text.split(",")] for text in re.findall(r"\[(\d+(?:, ?\d+)*)\]", error)]
    counts = [int("".join(groups)) for groups in re.findall(r"(\d+) values|(?:has|of|requires) (\d+)", error)]
    return shapes, counts


def _scales(error, shapes, counts):
    # type: (str, list[list[int]], list[int]) -> list[float]
    """Return factors on the length of raw bytes that may fit.

    A reshape's error says how many values it got and wanted. A queue's names the wanted shape first.
    """
    sizes = counts if len(counts) == 2 else [int(np.prod(shape)) for shape in shapes[1::-1]]
    if len(sizes) != 2 or not all(sizes):
        return [64]
    return [sizes[1] / sizes[0], sizes[1] if "multiple" in error else 64]


def _images(shapes):
    # type: (list[list[int]]) -> list[list[int]]
    """Return the shapes that could be those of an image, as height, width and channels."""
    images = [shape[-3:] if len(shape) > 2 and shape[-1] <= 4 else shape[-2:] + [3] for shape in shapes]
    images = [image for image in images if len(image) == 3]
    return [image for image in images if min(image[:2]) > 4 and max(image) <= LARGEST_SIDE]


def _grown(error, graph):
    # type: (str, Graph) -> list[list[int]]
    """Return sizes with room for a slice that fell outside the image, as where frames lie side by side."""
    found = re.search(r"Expected (?:begin|size)\[([01])\] in \[0, (\d+)\], but got (\d+)", error)
    if not found:
        return []
    axis, had, wanted = map(int, found.groups())
    others = sorted({side for size in _sizes(graph) for side in size})[:3]
    lengths = [wanted + had, 2 * wanted + had]
    return [[other, length] if axis else [length, other] for length in lengths for other in others]


def _sizes(graph):
    # type: (Graph) -> list[list[int]]
    """Return sizes that an image might have, from the graph's small integer constants."""
    constants = [node for node in graph.of_kind("Const") if node.type_attr("dtype") == tf.int32]
    values = [np.ravel(node.constant()).tolist() for node in constants]
    vectors = [[side for side in value if 8 <= side <= LARGEST_SIDE] for value in values if len(value) <= 4]
    sides = sorted({side for vector in vectors for side in vector}) or [248]
    pairs = [vector[-2:] for vector in vectors if len(vector) >= 2]
    roomy = [[sides[-1] + 32] * 2, [2 * sides[-1] + 32] * 2]
    return roomy[:1] + pairs[:4] + [[sides[0], times * sides[-1]] for times in (1, 2, 3)] + roomy[1:]
