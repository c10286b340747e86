"""Picks names that clash with nothing, in any change set."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path

from migrate.semantic import tree
from migrate.semantic.program import Program


class Names:
    """Hands out the new names of one run."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._words: dict[ast.AST, set[str]] = {}
        self._given: dict[ast.AST, list[tuple[str, ast.AST]]] = defaultdict(list)

    def fresh(self, at: ast.AST, *wishes: str, scope: ast.AST | None = None) -> str:
        """Return the first wish that is free at the node.

        Branches that exclude each other may share a name.
        """
        scope = scope or tree.scope_of(at)
        taken = self.in_use(scope) | {
            name for name, node in self._given[scope] if not tree.exclusive(node, at)
        }
        name = first_free(taken, *wishes)
        self._given[scope].append((name, at))
        return name

    def shared(self, at: ast.AST, *wishes: str) -> str:
        """Return a name for a variable that is set right before each use, the same in the whole function."""
        scope = tree.scope_of(at)
        first = scope.body[0]  # No branch excludes it.
        given = (name for name, node in self._given[scope] if node is first and name in wishes)
        return next(given, "") or self.fresh(first, *wishes)

    def in_use(self, scope: ast.AST) -> set[str]:
        """Return every variable that is spelled under the node."""
        if scope not in self._words:
            source = tree.source_of(scope)
            span = (
                slice(source.start(scope), source.end(scope)) if isinstance(scope, ast.stmt) else slice(None)
            )
            self._words[scope] = set(re.findall(r"(?<![\w.])\w+", source.skeleton[span]))
            if isinstance(scope, ast.Module):
                self._words[scope] |= self._of_star_imports(source.path)
        return self._words[scope]

    def _of_star_imports(self, path: Path) -> set[str]:
        """Return the names that `import *` brings into the file, or could carry from it to another."""
        program = self._program
        importers = program.matching(r"import\s*\*", program.imports.loaders_of(path) - {path})
        words = {w for importer in importers for w in re.findall(rb"\w+", program.code[importer])}
        for module in program.imports.loaded_by(path) if program.matching(r"import\s*\*", [path]) else ():
            words.update(re.findall(rb"(?m)^(?:def |class )?(\w+)", program.code[module]))
        return {word.decode() for word in words}

    @contextmanager
    def undone_on_error(self) -> Iterator[None]:
        """Give back the names that the block took, if it raises."""
        before = {scope: len(given) for scope, given in self._given.items()}
        try:
            yield
        except Exception:
            for scope, given in self._given.items():
                del given[before.get(scope, 0) :]
            raise


def first_free(taken: set[str], *wishes: str) -> str:
    """Return the first wish that is not taken, or else the first with a number."""
    numbered = (f"{wishes[0]}_{n}" for n in count(2))
    return next(name for name in chain(wishes, numbered) if name not in taken)


def claim(taken: set[str], *wishes: str) -> str:
    """Return the first free wish, and add it to `taken`."""
    name = first_free(taken, *wishes)
    taken.add(name)
    return name
