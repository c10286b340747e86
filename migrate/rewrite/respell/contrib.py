"""`tf.contrib` is gone, so a module that only names it cannot be imported."""

import ast
import re

from migrate.rewrite.file_style import Drafting
from migrate.semantic import tree
from migrate.source.text import Source

_IMPORT = re.compile(r"(import|from) tensorflow\.contrib\b|from tensorflow import contrib\b")


def imports_in(source: Source) -> list[ast.stmt]:
    """Return the file's imports of `tf.contrib`."""
    return [
        statement
        for statement in tree.index_of(source.tree).imports
        if _IMPORT.match(tree.text_of(statement))
    ]


def drop_unused(drafting: Drafting, source: Source) -> list[ast.stmt]:
    """Drop the imports and aliases of `tf.contrib` that no code uses, here or in an importer, and return
    them.
    """
    program, found = drafting.origins.program, []
    for statement in source.tree.body:
        names = _names(drafting, statement)
        pattern = rf"\b(?:{'|'.join(names)})\b"
        rest = source.skeleton[: source.start(statement)] + source.skeleton[source.end(statement) :]
        if names and not re.search(pattern, rest):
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
