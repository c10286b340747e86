"""What other modules do to a module's globals, as in `inputs.MEAN = mean`."""

import ast
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from migrate.semantic import scopes, tree
from migrate.semantic.tree import Index
from migrate.semantic.values import UNKNOWN, Mutation, Package, Value

if TYPE_CHECKING:
    from migrate.semantic.origins import Origins


class ModuleSettings:
    """Finds the assignments and mutations of a module's globals in the modules that import it."""

    def __init__(self, origins: "Origins") -> None:
        self.origins = origins

    def of(self, module: Index, name: str) -> Iterator[Value]:
        """Yield the values that other modules assign to the global, and their mutations of it."""
        origins = self.origins
        for spelled, node in origins.memo(("settings", module), lambda: self._changes(module)):
            statement = tree.statement_of(node)
            if spelled not in (name, None):
                continue
            if isinstance(node, ast.Call):
                yield from origins.with_mutations(node.args[2]) if spelled else [UNKNOWN]
            elif change := scopes.mutation_of(node):
                yield Mutation(change)
            else:
                yield from (
                    [statement.value] if isinstance(statement, ast.AugAssign) else origins.assigned(node)
                )

    def _changes(self, module: Index) -> Iterator[tuple[str | None, ast.expr]]:
        """Yield each place where an importer changes a global, after the global's name if known."""
        program, path = self.origins.program, module.source.path
        stem = re.escape(path.parent.name if path.stem == "__init__" else path.stem)
        pattern = rf"{stem}(\.\w+\s*([,.\[]|[-+*/]?=[^=])|\s+(as|import)\s|,)"
        for other in filter(
            None, map(program.module, program.matching(pattern, program.imports.importers_of(path)))
        ):
            for alias in (alias for statement in other.imports for alias in statement.names):
                yield from self._through(alias, other, module)

    def _through(
        self, alias: ast.alias, other: Index, module: Index
    ) -> Iterator[tuple[str | None, ast.expr]]:
        """Yield the changes that the module `other` makes to `module` through one imported name."""
        program, statement = self.origins.program, tree.parent(alias)
        uses = other.names.get(alias.asname or alias.name.partition(".")[0], ())
        if isinstance(statement, ast.ImportFrom):
            places = program.imports.locate(other.source.path, statement.module or "", statement.level)
            if module.source.path in map(program.imports.file_at, places):
                yield from ((alias.name, use) for use in uses if scopes.changes_contents(use))
                return
        for use in uses:
            owner: ast.expr = use
            for _ in range(0 if alias.asname else alias.name.count(".")):
                owner = outer if isinstance(outer := tree.parent(owner), ast.Attribute) else owner
            if (found := _change_of_member(owner)) and self._is_module(owner, module):
                yield found

    def _is_module(self, node: ast.expr, module: Index) -> bool:
        """Whether the expression may be the given module."""
        packages = [value for value in self.origins.of(node) if isinstance(value, Package)]
        return any(
            self.origins.program.imports.file_at(package.location) == module.source.path
            for package in packages
        )


def _change_of_member(owner: ast.expr) -> tuple[str | None, ast.expr] | None:
    """Return the name and node of the attribute of `owner` that is assigned or mutated here.

    The name is None for a `setattr` with a computed name.
    """
    match outer := tree.parent(owner):
        case ast.Attribute() if isinstance(outer.ctx, ast.Store) or scopes.changes_contents(outer):
            return outer.attr, outer
        case ast.Call(func=ast.Name(id="setattr"), args=[first, name, _]) if first is owner:
            return str(name.value) if isinstance(name, ast.Constant) else None, outer
    return None
