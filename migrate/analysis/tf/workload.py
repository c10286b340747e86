"""How much work an example takes. This only chooses between forms that give the same batches."""

import ast
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

from migrate.analysis.tf.value_info.shapes import listed_shape
from migrate.semantic import arguments
from migrate.semantic.origins import Origins

# Beside these calls, the cost of starting an op is too small to measure.
_COSTLY = re.compile(r"tf\..*(decode_(jpeg|png|gif|bmp|image|wav)|read_file|py_func(tion)?|numpy_function)")
_PARSES = re.compile(r"tf\.(.*\.)?(parse_single_example|decode_csv|decode_raw)")
_ON_IMAGES = re.compile(r"tf\.((.*\.)?image\..*|random_crop|.*decode_(jpeg|png|gif|bmp|image))")
# Above this many values in an example, copying it in and out of a batch costs more than is saved.
_MOST_VALUES = 8192
_IMAGE_RANK = 3


@dataclass(frozen=True)
class Workload:
    """An estimate of the work that one example takes."""

    parses_records: bool
    has_images: bool
    # The examples are known to be small, and cheap to make.
    is_light: bool


def workload(origins: Origins, calls: Sequence[ast.Call]) -> Workload:
    """Estimate how costly and how large the examples are that these calls make."""
    names = {name for call in calls for name in origins.externals(call.func)}
    shapes = [_shape(origins, call) for call in calls if origins.external(call.func) == "tf.reshape"]
    sizes = [math.prod(filter(None, shape)) for shape in shapes if shape is not None and None not in shape]
    is_large = max(sizes, default=0) > _MOST_VALUES
    is_costly = any(map(_COSTLY.fullmatch, names))
    may_be_large = any(name.endswith("decode_raw") for name in names) and not 0 < len(sizes) == len(shapes)
    may_be_image = may_be_large and any(
        len(shape) >= _IMAGE_RANK for shape in shapes if shape and None in shape
    )
    return Workload(
        parses_records=any(map(_PARSES.fullmatch, names)),
        has_images=is_large or may_be_image or any(map(_ON_IMAGES.fullmatch, names)),
        is_light=not (is_costly or is_large or may_be_large),
    )


def _shape(origins: Origins, reshape: ast.Call) -> list[float | None] | None:
    """Return the target shape of a `tf.reshape`, with None for an open length. None if it is unknown."""
    lengths = listed_shape(origins, arguments.argument(reshape, 1, "shape"))
    return None if lengths is None else [length if length and length > 0 else None for length in lengths]
