"""Whether a batcher is given a SparseTensor."""

import ast
import re

from migrate.analysis import fans, forms, tree
from migrate.analysis.origins import Origins, key_of
from migrate.analysis.values import Part

_MAKERS = re.compile(r"tf\.(.*\.)?(SparseTensor|string_split|strings\.split|sparse[._](?!.*(dense|indicator|reduce))\w+)")


def sparse_among(origins: Origins, tensors: ast.expr) -> ast.expr | None:
    given = [item for row in forms.items(origins, tensors) or [] for item in row]
    given += [item for each in origins.of(tensors) if isinstance(each, ast.Dict) for item in each.values]
    if _is_sparse_feature(origins, tensors, whole=True):
        return tensors
    return next((each for each in given if _is_sparse(origins, each)), None)


def _is_sparse(origins: Origins, node: ast.expr, depth: int = 0) -> bool:
    for value in origins.of(node) if depth < 5 else ():
        name = origins.external(value.func) if isinstance(value, ast.Call) else ""
        is_cast = re.fullmatch(r"tf\.(cast|to_int32|to_int64|to_float)", name)
        if _MAKERS.fullmatch(name):
            return True
        if is_cast and isinstance(value, ast.Call) and value.args and _is_sparse(origins, value.args[0], depth + 1):
            return True
    return _is_sparse_feature(origins, node, whole=False)


def _is_sparse_feature(origins: Origins, node: ast.expr, whole: bool) -> bool:
    """A parsed feature, or with `whole` any of a parsed dictionary, whose spec is a VarLenFeature."""
    while found := fans.definition(node):
        node = found[0]
    key = key_of(node.slice) if isinstance(node, ast.Subscript) else None
    for value in origins.of(node):
        call = value if whole else value.of if isinstance(value, Part) and value.steps[-1] == "[]" else None
        if isinstance(call, ast.Call) and re.search(r"parse_\w*example$", origins.external(call.func)):
            specs = [origins.with_mutations(each) for each in (*call.args[1:], *(k.value for k in call.keywords))]
            features = [each for spec in specs for each in origins.item(spec, key if isinstance(key, str) else key_of(call))]
            if any(isinstance(each, ast.Call) and tree.last_name(each.func) == "VarLenFeature" for each in features):
                return True
    return False
