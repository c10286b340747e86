"""`tf.contrib` is gone, so a module that only names it cannot be imported."""

import ast
import re
from itertools import pairwise

from migrate.rewrite.file_style import Drafting
from migrate.semantic import tree
from migrate.source.text import Source

_IMPORT = re.compile(r"(import|from) tensorflow\.contrib\b|from tensorflow import contrib\b")
_HAS_IT = re.compile(r"""hasattr\(\w+, ["']contrib["']\)""")


def imports_in(source: Source) -> list[ast.stmt]:
    """Return the file's imports of `tf.contrib`."""
    return [
        statement
        for statement in tree.index_of(source.tree).imports
        if _IMPORT.match(tree.text_of(statement)) and not is_guarded(statement)
    ]


def is_guarded(node: ast.AST) -> bool:
    """Whether the node stands in a `try` for a missing name, or in a test that `tf.contrib` is there."""
    for outer, inner in pairwise(tree.enclosing(node)):
        if isinstance(outer, ast.If) and inner in outer.body and _HAS_IT.fullmatch(tree.text_of(outer.test)):
            return True
        if isinstance(outer, ast.Try) and inner in outer.body:
            caught = {tree.last_name(handler.type) for handler in outer.handlers if handler.type}
            if caught & {"ImportError", "AttributeError"}:
                return True
    return False


def drop_unused(drafting: Drafting, source: Source, kept: str) -> list[ast.stmt]:
    """Drop the imports and aliases of `tf.contrib` that no code uses, here or in an importer, and return
    them. The name `kept` is about to get a use.
    """
    program, found = drafting.origins.program, []
    for statement in source.tree.body:
        names = _names(drafting, statement)
        pattern = rf"\b(?:{'|'.join(names)})\b"
        rest = source.skeleton[: source.start(statement)] + source.skeleton[source.end(statement) :]
        if names and kept not in names and not re.search(pattern, rest):
            taken = rf"{re.escape(source.path.stem)}(\.{pattern}|\s+import\s+(\*|\(|.*{pattern})|\s+as\b)"
            if not program.matching(taken, program.imports.importers_of(source.path)):
                drafting.draft(statement).drop(statement)
                found.append(statement)
    return found


def _names(drafting: Drafting, statement: ast.stmt) -> list[str]:
    """Return the names that the statement binds to parts of `tf.contrib`, if it does nothing else."""
    match statement:
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases) if _IMPORT.match(
            tree.text_of(statement)
        ):
            names = [alias.asname or alias.name for alias in aliases]
            is_alone = isinstance(statement, ast.ImportFrom) or len(names) == 1
            return names if is_alone and all(map(str.isidentifier, names)) else []
        case ast.Assign(targets=[ast.Name(name)], value=ast.Attribute() as value):
            return [name] if drafting.origins.external(value).startswith("tf.contrib") else []
    return []
