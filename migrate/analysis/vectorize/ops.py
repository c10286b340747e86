"""The ops that can take a batch, and what each needs for that. Any other op keeps its code per example.

A longer tensor takes other machine instructions. So sums, `sqrt` and `exp` are left out, since their last
digit can differ, and so are negation and `sign`, which then treat zero and tiny numbers differently.
The ops on images are the exception: what they gain is worth the last digit of a mean.
"""

import ast
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from migrate.analysis.tf.value_info.shapes import is_size
from migrate.analysis.vectorize import required
from migrate.analysis.vectorize.abstract_values import (
    PLAIN,
    Columns,
    NotProven,
    Plain,
    Rows,
    Value,
    computed,
    require,
    rows,
    tensors_of,
)
from migrate.model.pipeline import AxisEdit, AxisEditKind
from migrate.semantic.origins import Origins

_IMAGE_RANK = 3
# These are faster on a batch only where the images are small.
ON_IMAGES = re.compile(r"random_|per_image_|crop_or_pad")
_WIDE = ("float16", "float32", "float64", "int32", "int64", "bool")


@dataclass
class Site:
    """One call of an op."""

    origins: Origins
    call: ast.Call
    nodes: Mapping[str, ast.expr]
    values: Mapping[str, Value]
    # A variable from which the graph can tell the size of the batch, if there is one.
    batch: str
    edits: list[AxisEdit] = field(default_factory=list)

    def data(self) -> Value:
        """Return the op's first argument.

        Raise NotProven unless all others are the same for every example.
        """
        first, *others = self.values.values()
        require(all(other is PLAIN for other in others))
        return first

    def node(self, parameter: str) -> ast.expr:
        """Return the argument for the parameter, or raise NotProven if the call passes none."""
        require(parameter in self.nodes)
        return self.nodes[parameter]

    def lead(self, parameter: str, entry: str) -> list[ast.expr]:
        """Record an edit that gives a list argument a first entry for the batch axis.

        Return its old entries.
        """
        require(entry)
        self.edits.append(AxisEdit(self.node(parameter), AxisEditKind.LEAD, entry))
        return required.items(self.origins, self.node(parameter))

    def shift(self, node: ast.expr, rank: int) -> None:
        """Record an edit that adds one to an axis, unless that counts from the end."""
        axis = required.integer(node)
        require(-rank <= axis < rank)
        if axis >= 0:
            self.edits.append(AxisEdit(node, AxisEditKind.REPLACE, str(axis + 1)))

    def shift_axis(self, rank: int, is_first_by_default: bool = False) -> None:
        """Record an edit that shifts the op's `axis` past the batch axis, or adds `axis=1` for a default."""
        if "axis" not in self.nodes and is_first_by_default:
            self.edits.append(AxisEdit(self.call, AxisEditKind.ARGUMENT, "axis=1"))
        else:
            self.shift(self.node("axis"), rank)


def elementwise(origins: Origins, operands: Sequence[tuple[ast.expr, Value]]) -> Rows:
    """Return the result of an op that broadcasts its operands, or raise NotProven.

    Broadcasting aligns the last axes. So that it never meets the new one, no operand may have more axes than
    an example, and the examples' tensors must all have as many.
    """
    parts = [rows(value) for _, value in operands if not isinstance(value, Plain)]
    require(len({part.rank for part in parts}) == 1)
    ranks = [required.rank(origins, node) for node, value in operands if isinstance(value, Plain)]
    require(all(rank <= parts[0].rank for rank in ranks))
    result = computed(parts[0].rank, *parts)
    return replace(result, whole=parts[0].whole) if len(parts) == 1 and not any(ranks) else result


def _broadcast(site: Site) -> Value:
    """Return the result of an op that broadcasts all its arguments."""
    return elementwise(
        site.origins,
        [(site.nodes[parameter], value) for parameter, value in site.values.items() if parameter != "name"],
    )


def _same_shape(site: Site) -> Value:
    """Return the result of an op that keeps the shape of its one tensor."""
    return replace(rows(site.data()), is_fixed=False)


def is_wide(origins: Origins, dtype: ast.expr) -> bool:
    """Whether a cast to the dtype gives the same values on a batch as on one example.

    A float that overflows a narrow integer wraps in a short tensor, and is clipped in a long one.
    """
    return origins.external(dtype).rpartition(".")[2] in _WIDE


def _cast(site: Site) -> Value:
    """Return the result of a cast, which must be to a wide dtype."""
    require(is_wide(site.origins, site.node("dtype")))
    return _same_shape(site)


def _parse(site: Site) -> Value:
    """Return the features of `parse_single_example`, and rename the call to `parse_example`."""
    record = rows(site.data())
    require(record.rank == 0 and isinstance(site.call.func, ast.Attribute))
    site.edits.append(AxisEdit(site.call.func, AxisEditKind.RENAME, "parse_example"))
    ranks = required.feature_ranks(site.origins, site.node("features"))
    return {key: computed(rank, record) for key, rank in ranks.items()}


def _decode_csv(site: Site) -> Value:
    """Return the scalar columns that `decode_csv` gives for a line."""
    line = rows(site.data())
    require(line.rank == 0)
    return Columns(computed(0, line))


def _decode_raw(site: Site) -> Value:
    """Return the result of `decode_raw`, noting the call unless all records are known to be equally long."""
    text = rows(site.data())
    own = frozenset([] if text.is_fixed else [site.call])
    return replace(computed(text.rank + 1, text), is_static=False, decoded=text.decoded | own, whole=own)


def _reshape(site: Site) -> Value:
    """Return the result of `reshape`, and put the batch's size in front of the shape.

    That is not -1: a record of the wrong length would then make extra rows, not an error.
    """
    return _in_shape(
        site, rows(site.data()), site.lead("shape", site.batch and f"{{tf}}.shape({site.batch})[0]")
    )


def _ensure_shape(site: Site) -> Value:
    """Return the result of `ensure_shape` or `set_shape`, and put None in front of the shape."""
    tensor, shape = rows(site.data()), site.lead("shape", "None")
    require(len(shape) == tensor.rank)
    return _in_shape(site, tensor, shape)


def _in_shape(site: Site, tensor: Rows, shape: list[ast.expr]) -> Rows:
    """Return the tensor as it is once it has the given shape."""
    tensor = replace(tensor, rank=len(shape), is_fixed=False)
    return tensor.with_size_known() if all(is_size(site.origins, size) for size in shape) else tensor


def _joined(site: Site, new_axes: int) -> Value:
    """Return the result of `stack` or `concat`, and shift the axis."""
    require(not isinstance(site.data(), Mapping))
    parts = tensors_of(site.data())
    require(len({part.rank for part in parts}) == 1)
    site.shift_axis(parts[0].rank + new_axes, is_first_by_default=bool(new_axes))
    return computed(parts[0].rank + new_axes, *parts)


def _unstack(site: Site) -> Value:
    """Return the tensors that `unstack` gives, and shift the axis."""
    tensor = rows(site.data())
    require(tensor.rank)
    site.shift_axis(tensor.rank, is_first_by_default=True)
    return Columns(computed(tensor.rank - 1, tensor))


def _split(site: Site) -> Value:
    """Return the tensors that `split` gives, and shift the axis."""
    tensor = rows(site.data())
    require(tensor.rank)
    site.shift_axis(tensor.rank, is_first_by_default=True)
    return Columns(computed(tensor.rank, tensor))


def _expand_dims(site: Site) -> Value:
    """Return the result of `expand_dims`, and shift the axis."""
    tensor = rows(site.data())
    site.shift_axis(tensor.rank + 1)
    return replace(tensor, rank=tensor.rank + 1, is_fixed=False)


def _squeeze(site: Site) -> Value:
    """Return the result of `squeeze`, and shift its axes.

    Without an axis, it would also squeeze a batch of one.
    """
    tensor, given = rows(site.data()), site.node("axis")
    axes = given.elts if isinstance(given, ast.List | ast.Tuple) else [given]
    for axis in axes:
        site.shift(axis, tensor.rank)
    removed = {required.integer(axis) % tensor.rank for axis in axes}
    require(removed)
    return replace(tensor, rank=tensor.rank - len(removed))


def _transpose(site: Site) -> Value:
    """Return the result of `transpose`, and keep the batch axis first in the permutation."""
    tensor, order = rows(site.data()), site.lead("perm", "0")
    require(isinstance(site.node("perm"), ast.List | ast.Tuple) and len(order) == tensor.rank)
    for axis in order:
        site.shift(axis, tensor.rank)
    return tensor


def _slice(site: Site) -> Value:
    """Return the result of `slice`, and make the slice span the whole batch axis."""
    tensor = rows(site.data())
    require(len(site.lead("begin", "0")) == len(site.lead("size", "-1")) == tensor.rank)
    return computed(tensor.rank, tensor)


def _one_hot(site: Site) -> Value:
    """Return the result of `one_hot`, and shift the axis if one is given."""
    indices = rows(site.data())
    if "axis" in site.nodes:
        site.shift_axis(indices.rank + 1)
    return computed(indices.rank + 1, indices)


def _strided_slice(site: Site) -> Value:
    """Return the result of `strided_slice` with no strides, and make it span the whole batch axis."""
    tensor, end = rows(site.data()), site.lead("end", site.batch and f"{{tf}}.shape({site.batch})[0]")
    require(len(site.lead("begin", "0")) == len(end) == tensor.rank)
    return computed(tensor.rank, tensor)


def _image(site: Site) -> Rows:
    """Return the result of an op that treats each image of a batch by itself."""
    image = rows(site.data())
    require(image.rank == _IMAGE_RANK and image.is_static)
    return computed(image.rank, image)


def _whitening(site: Site) -> Value:
    """Return the result of `per_image_whitening`, and give it the name under which it takes a batch."""
    require(isinstance(site.call.func, ast.Attribute))
    site.edits.append(AxisEdit(site.call.func, AxisEditKind.RENAME, "per_image_standardization"))
    return _image(site)


def _drawing(helper: str, site: Site) -> Value:
    """Return the result of a random op on an image, and have the helper draw for each image of a batch."""
    require(site.call.args and site.node(next(iter(site.nodes))) is site.call.args[0])
    site.edits.append(AxisEdit(site.call.func, AxisEditKind.HELPER, helper))
    return _image(site)


def _random_crop(site: Site) -> Value:
    """Return the result of `random_crop`, if its size is three known numbers."""
    size = required.items(site.origins, site.node("size"))
    require(len(size) == _IMAGE_RANK and all(is_size(site.origins, length) for length in size))
    return _drawing("random_crop_batch", site)


@dataclass(frozen=True)
class Op:
    """An op's parameters, and the rule that gives its result and records its edits."""

    # In order. A call that passes any other is not followed.
    parameters: str
    result: Callable[[Site], Value]


_UNARY = "to_float to_double to_int32 to_int64 abs square floor ceil round logical_not"
_BINARY = (
    "add subtract multiply divide div truediv floordiv mod maximum minimum squared_difference"
    " equal not_equal less less_equal greater greater_equal logical_and logical_or"
)
_TABLE = {
    "parse_single_example io.parse_single_example": Op("serialized features", _parse),
    "decode_csv io.decode_csv": Op(
        "records record_defaults field_delim use_quote_delim name na_value select_cols", _decode_csv
    ),
    "decode_raw io.decode_raw": Op("input_bytes out_type little_endian", _decode_raw),
    "string_to_number": Op("string_tensor out_type", _same_shape),
    "strings.to_number": Op("input out_type", _same_shape),
    "cast dtypes.cast": Op("x dtype name", _cast),
    "image.convert_image_dtype": Op("image dtype saturate name", _cast),
    "identity": Op("input name", _same_shape),
    " ".join(f"{name} math.{name}" for name in _UNARY.split()): Op("x name", _same_shape),
    " ".join(f"{name} math.{name}" for name in _BINARY.split()): Op("x y name", _broadcast),
    "clip_by_value": Op("t clip_value_min clip_value_max name", _broadcast),
    "reshape": Op("tensor shape name", _reshape),
    "ensure_shape": Op("x shape name", _ensure_shape),
    "stack": Op("values axis name", lambda site: _joined(site, 1)),
    "concat": Op("values axis name", lambda site: _joined(site, 0)),
    "unstack": Op("value num axis name", _unstack),
    "split": Op("value num_or_size_splits axis num name", _split),
    "expand_dims": Op("input axis name", _expand_dims),
    "squeeze": Op("input axis name", _squeeze),
    "transpose": Op("a perm name", _transpose),
    "slice": Op("input_ begin size name", _slice),
    "strided_slice": Op("input_ begin end", _strided_slice),
    "random_crop image.random_crop": Op("value size", _random_crop),
    "image.random_flip_left_right": Op("image", partial(_drawing, "random_flip_batch")),
    "image.random_brightness": Op("image max_delta", partial(_drawing, "random_brightness_batch")),
    "image.random_contrast": Op("image lower upper", partial(_drawing, "random_contrast_batch")),
    "image.per_image_standardization": Op("image", _image),
    "image.per_image_whitening": Op("image", _whitening),
    "image.resize_image_with_crop_or_pad image.resize_with_crop_or_pad": Op(
        "image target_height target_width", _image
    ),
    "one_hot": Op("indices depth on_value off_value axis dtype name", _one_hot),
}
OPS = {f"tf.{name}": op for names, op in _TABLE.items() for name in names.split()}


def bind(op: Op, positional: Sequence[ast.expr], keywords: Sequence[ast.keyword]) -> dict[str, ast.expr]:
    """Match a call's arguments to the op's parameters, or raise NotProven."""
    names = op.parameters.split()
    given = dict(zip(names, positional, strict=False)) | {
        keyword.arg or "": keyword.value for keyword in keywords
    }
    if len(given) != len(positional) + len(keywords) or given.keys() - names or names[0] not in given:
        raise NotProven
    return {name: given[name] for name in names if name in given}
