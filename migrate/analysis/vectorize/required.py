"""The facts about constants that a proof relies on. Each function raises NotProven if its fact is unknown."""

import ast
import re

from migrate.analysis.tf.value_info import definitions, shapes
from migrate.analysis.vectorize.abstract_values import NotProven, require
from migrate.semantic import arguments
from migrate.semantic.origins import Origins, key_of


def rank(origins: Origins, node: ast.expr) -> int:
    """Return the most axes that a constant expression may have."""
    found = shapes.max_rank(origins, node)
    if found is None:
        raise NotProven
    return found


def key(origins: Origins, node: ast.expr | None) -> object:
    """Return the value of the literal that a dictionary's key always is."""
    found = definitions.constant(origins, node)
    if not isinstance(found, ast.Constant):
        raise NotProven
    return found.value


def items(origins: Origins, node: ast.expr | None) -> list[ast.expr]:
    """Return the items of the literal list or tuple that the expression always is."""
    found = definitions.listed_items(origins, node)
    if found is None or any(isinstance(item, ast.Starred) for item in found):
        raise NotProven
    return found


def integer(node: ast.expr) -> int:
    """Return the value of an integer literal. Only a literal can be edited into another number."""
    value = key_of(node)
    if type(value) is not int:
        raise NotProven
    return value


def feature_ranks(origins: Origins, features: ast.expr | None) -> dict[object, int]:
    """Return the rank of each feature in a spec for parsing, by key.

    All must be `FixedLenFeature`: sparse and padded features come out in another form from a batch.
    """
    spec = definitions.sole_definition(origins, features)
    found: dict[object, int] = {}
    if not isinstance(spec, ast.Dict):
        raise NotProven
    for name, feature in zip(spec.keys, spec.values, strict=True):
        if not isinstance(made := definitions.sole_definition(origins, feature), ast.Call):
            raise NotProven
        require(re.fullmatch(r"tf\.(io\.)?FixedLenFeature", origins.external(made.func)))
        found[key(origins, name)] = len(items(origins, arguments.argument(made, 0, "shape")))
    return found
