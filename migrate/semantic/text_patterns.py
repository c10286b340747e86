"""What is known of a string that the program puts together."""

import ast
import re

from migrate.semantic.origins import Origins

_ANY_TEXT = ".*"


def pattern_of(origins: Origins, node: ast.expr) -> str:
    """Return a regular expression that matches every value of the expression."""
    match node:
        case ast.BinOp(left, ast.Add(), right):
            return pattern_of(origins, left) + pattern_of(origins, right)
        case ast.BinOp(ast.Constant(str(template)), ast.Mod()):
            return _ANY_TEXT.join(map(re.escape, re.split(r"%[^a-z]*[a-z]", template)))
        case ast.Call(ast.Attribute(ast.Constant(str(template)), "format")):
            return _ANY_TEXT.join(map(re.escape, re.split(r"\{[^}]*\}", template)))
        case ast.JoinedStr(parts):
            return "".join(pattern_of(origins, part) for part in parts)
        case ast.Constant(str(text)):
            return re.escape(text)
    values = origins.with_mutations(node)
    texts = [
        value.value for value in values if isinstance(value, ast.Constant) and isinstance(value.value, str)
    ]
    return f"(?:{'|'.join(map(re.escape, texts))})" if texts and len(texts) == len(values) else _ANY_TEXT
