"""How much data a list or array in memory holds, as far as the code shows."""

import ast
import math
import re

from migrate.analysis.tf.effects import Effect, effects_of_call
from migrate.analysis.tf.library import LOADS_ARRAYS
from migrate.analysis.tf.value_info.definitions import (
    agreed,
    computations_behind,
    operands,
)
from migrate.analysis.tf.value_info.numbers import value_of
from migrate.semantic import arguments, tree
from migrate.semantic.origins import Origins
from migrate.semantic.values import UNKNOWN, Mutation, Value

_MAKES_ARRAYS = re.compile(r"zeros|ones|empty|full|arange|rand\w*|uniform|normal|standard_normal")
_GIVES_NO_DATA = re.compile(r"builtins\.len|os\..*|glob\..*|tf\.(io\.)?gfile\.[Gg]lob")
_READS_DATA = re.compile(
    r"builtins\.open|(c?[pP]ickle|json|gzip|joblib|scipy|pandas|sklearn|skimage|h5py|PIL|cv2|librosa)\..*"
)
_MANY, _MANY_TURNS = 1_000_000, 100_000


def is_seen_large(origins: Origins, node: ast.expr) -> bool:
    """Whether the data may come from an array that is loaded from a file or has a million elements."""
    return any(
        LOADS_ARRAYS.fullmatch(origins.external(call.func)) or (_elements(origins, call) or 0) >= _MANY
        for call in _calls_behind(origins, node)
    )


def is_collected_at_length(origins: Origins, node: ast.expr) -> bool:
    """Whether the data is a list that a loop extends, and the loop may have 100,000 turns."""
    reads = [node, *(operand for made in _data_behind(origins, node) for operand in operands(origins, made))]
    changes = [
        value.node for read in reads for value in origins.with_mutations(read) if isinstance(value, Mutation)
    ]
    loops = [loop for change in changes for loop in tree.loops_around(change) if isinstance(loop, ast.For)]
    counts = [
        value for loop in loops for count in getattr(loop.iter, "args", ()) for value in origins.of(count)
    ]
    return any(
        isinstance(count, ast.Constant) and isinstance(count.value, int) and count.value >= _MANY_TURNS
        for count in counts
    )


def is_seen_small(origins: Origins, node: ast.expr) -> bool:
    """Whether the code shows all that the data is made from, and no part has a million elements."""
    ingredients = _data_behind(origins, node)
    reads = [node, *(operand for made in ingredients for operand in operands(origins, made))]
    if any(UNKNOWN in origins.of(read) and not tree.call_of(read) for read in reads):
        return False
    for call in _calls_behind(origins, node):
        name, elements = origins.external(call.func), _elements(origins, call)
        is_unseen = Effect.UNKNOWN in effects_of_call(origins, call)
        if is_unseen or _READS_DATA.fullmatch(name) or elements is None or elements >= _MANY:
            return False
    return not is_seen_large(origins, node)


def _data_behind(origins: Origins, node: ast.expr) -> list[ast.AST]:
    """Return the nodes that the data is computed from, up to calls that give only a length or file names."""
    return computations_behind(
        origins, node, lambda call: bool(_GIVES_NO_DATA.fullmatch(origins.external(call.func)))
    )


def _calls_behind(origins: Origins, node: ast.expr) -> list[ast.Call]:
    """Return the calls that the data is computed from."""
    return [made for made in _data_behind(origins, node) if isinstance(made, ast.Call)]


def _elements(origins: Origins, call: ast.Call) -> float | None:
    """Return the size of the array that the call makes: 0 for any other call, and None if it is not shown."""
    name = tree.last_name(call.func)
    if not _MAKES_ARRAYS.fullmatch(name):
        return 0
    given = arguments.every_argument(call)
    shapes = [
        value.elts
        for argument in given
        for value in origins.of(argument)
        if isinstance(value, ast.List | ast.Tuple)
    ]
    spread = call.args[:1] if name in ("zeros", "ones", "empty") else call.args
    shapes = shapes or [
        spread if name in ("rand", "randn", "arange", "zeros", "ones", "empty") else given[2:]
    ]
    lengths = [[value_of(origins, length) for length in shape] for shape in shapes]
    least = max(math.prod(length or 1 for length in shape) for shape in lengths)
    return None if least < _MANY and any(None in shape for shape in lengths) else least


def row_count(origins: Origins, node: ast.expr) -> float | None:
    """Return the length that the list or array always has, or None."""
    return agreed(_row_count(origins, value) for value in origins.with_mutations(node))


def _row_count(origins: Origins, value: Value) -> float | None:
    """Return the length of one literal list or newly made array, or None."""
    match value:
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return None if any(isinstance(item, ast.Starred) for item in items) else len(items)
        case ast.Call(func=function, args=[first, *rest]):
            name = origins.external(function).rpartition(".")[2]
            if name in ("arange", "range", "xrange") and not rest:
                return value_of(origins, first)
            if name in ("array", "asarray", "constant", "convert_to_tensor", "list"):
                return row_count(origins, first)
            if name in ("zeros", "ones", "empty", "full"):
                return value_of(
                    origins,
                    first.elts[0] if isinstance(first, ast.List | ast.Tuple) and first.elts else first,
                )
    return None


def may_be_longer(origins: Origins, column: ast.expr, first: ast.expr) -> bool:
    """Whether the code shows that `column` may have more rows than `first`.

    Either both lengths are known, or only `first` is sliced.
    """
    own, wanted = row_count(origins, column), row_count(origins, first)
    if own is not None and wanted is not None:
        return own > wanted

    def cuts(node: ast.expr) -> set[str]:
        return {ast.dump(value.slice) for value in origins.of(node) if isinstance(value, ast.Subscript)}

    return bool(cuts(first) and not cuts(column))
