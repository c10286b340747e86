"""Which parts of the code belong to one pipeline, and which of them cannot be converted."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from migrate.model.declined import Declined, internal_error
from migrate.semantic.graphs import reachable


class Links:
    def __init__(self) -> None:
        self._upstream: dict[ast.AST, set[ast.AST]] = defaultdict(set)
        self._neighbours: dict[ast.AST, set[ast.AST]] = defaultdict(set)
        self.declined: dict[ast.AST, Declined] = {}

    def feeds(self, upstream: ast.AST, downstream: ast.AST) -> None:
        self._upstream[downstream].add(upstream)
        self.tie(upstream, downstream)

    def tie(self, one: ast.AST, other: ast.AST) -> None:
        self._neighbours[one].add(other)
        self._neighbours[other].add(one)

    @contextmanager
    def guarding(self, node: ast.expr | ast.stmt) -> Iterator[None]:
        """Giving up inside declines the node, and with it all that is linked to it."""
        try:
            yield
        except Declined as declined:
            self.declined.setdefault(node, declined)
        except Exception as error:
            self.declined.setdefault(node, internal_error(node, error))

    def upstream_of(self, node: ast.AST) -> set[ast.AST]:
        return set(reachable([node], self._upstream.__getitem__))

    def cluster_of(self, node: ast.AST) -> set[ast.AST]:
        return set(reachable([node], self._neighbours.__getitem__))

    def first_declined(self, nodes: set[ast.AST]) -> Declined | None:
        """The first one found, since later ones are often its consequences."""
        return next((declined for node, declined in self.declined.items() if node in nodes), None)
