"""Makes the changes of behaviour that a finding lists."""

import ast

from migrate.semantic import tree
from migrate.semantic.tree import where


def no_longer_set(attribute: ast.expr) -> str:
    return f"{tree.brief(attribute)} ({where(attribute)}) is no longer set. Nothing in the project reads it."
