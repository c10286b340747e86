"""`per_image_standardization` has no spelling that treats integers alike on 1.15 and on 2.x."""

import ast
import re
from collections.abc import Iterable

from migrate.semantic import arguments, scopes, tree
from migrate.semantic.origins import Origins

NOTICE = (
    "If this image has an integer type, per_image_standardization gives integers on TensorFlow 1.14 and"
    " 1.15, and floats on other versions. Cast it to float first."
)
_CASTS = re.compile(r"tf\.(dtypes\.)?cast|tf\.image\.convert_image_dtype")
_KEEPS_THE_TYPE = re.compile(
    r"tf\.(reshape|transpose|pad|(image\.)?random_crop"
    r"|image\.((random_)?flip_\w+|(random|adjust)_(brightness|contrast|hue|saturation)|\w+_crop_or_pad))"
)


def in_doubt(origins: Origins, nodes: Iterable[ast.AST]) -> list[ast.Call]:
    """Return the calls of `per_image_standardization` whose image is not seen to be float."""
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    found = [e for e in calls if origins.external(e.func) == "tf.image.per_image_standardization"]
    return sorted((e for e in found if not _is_float(origins, _image(e), frozenset())), key=tree.start)


def _image(call: ast.Call) -> ast.expr | None:
    return arguments.argument(call, 0, "image")


def _is_float(origins: Origins, node: ast.expr | None, seen: frozenset[ast.AST]) -> bool:
    if node is None or node in seen:
        return False
    if isinstance(node, ast.Name):
        values = [_assigned(binding.node) for binding in scopes.bindings_of(node)]
        return bool(values) and all(_is_float(origins, value, seen | {node}) for value in values)
    if not isinstance(node, ast.Call):
        return False
    name = origins.external(node.func)
    if _CASTS.fullmatch(name):
        dtype = arguments.argument(node, 1, "dtype")
        return bool(dtype and origins.external(dtype).startswith("tf.float"))
    return name == "tf.to_float" or bool(
        _KEEPS_THE_TYPE.fullmatch(name) and _is_float(origins, _image(node), seen)
    )


def _assigned(target: ast.AST) -> ast.expr | None:
    statement = tree.parent(target)
    return statement.value if isinstance(statement, ast.Assign) else None
