"""`tf.contrib` is gone, so a module that only names it cannot be imported."""

import ast
import re

from migrate.rewrite.file_style import Drafting
from migrate.semantic import tree
from migrate.source.text import Source

_IMPORT = re.compile(r"(import|from) tensorflow\.contrib\b|from tensorflow import contrib\b")


def imports_in(source: Source) -> list[ast.stmt]:
    return [each for each in tree.index_of(source.tree).imports if _IMPORT.match(tree.text_of(each))]


def drop_unused(drafting: Drafting, source: Source) -> list[ast.stmt]:
    """The imports and aliases whose names no code spells, here or in a module that imports this one."""
    program, found = drafting.origins.program, []
    for each in source.tree.body:
        names = _names(drafting, each)
        pattern = rf"\b(?:{'|'.join(names)})\b"
        rest = source.skeleton[: source.start(each)] + source.skeleton[source.end(each) :]
        if names and not re.search(pattern, rest):
            taken = rf"{re.escape(source.path.stem)}(\.{pattern}|\s+import\s+(\*|\(|.*{pattern})|\s+as\b)"
            if not program.matching(taken, program.imports.importers_of(source.path)):
                drafting.draft(each).drop(each)
                found.append(each)
    return found


def _names(drafting: Drafting, statement: ast.stmt) -> list[str]:
    match statement:
        case ast.Import(names=aliases) | ast.ImportFrom(names=aliases) if _IMPORT.match(
            tree.text_of(statement)
        ):
            names = [each.asname or each.name for each in aliases]
            is_alone = isinstance(statement, ast.ImportFrom) or len(names) == 1
            return names if is_alone and all(map(str.isidentifier, names)) else []
        case ast.Assign(targets=[ast.Name(name)], value=ast.Attribute() as value):
            return [name] * drafting.origins.external(value).startswith("tf.contrib")
    return []
