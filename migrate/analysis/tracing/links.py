"""Which parts of the code belong to one pipeline, and which of them cannot be converted."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from migrate.model.declined import Declined, all_of, internal_error
from migrate.semantic.graphs import reachable


class Links:
    """A graph of the nodes that must be converted together, with the refusals met at those nodes."""

    def __init__(self) -> None:
        self._upstream: dict[ast.AST, set[ast.AST]] = defaultdict(set)
        self._neighbours: dict[ast.AST, set[ast.AST]] = defaultdict(set)
        self.declined: dict[ast.AST, Declined] = {}

    def feeds(self, upstream: ast.AST, downstream: ast.AST) -> None:
        """Record that examples flow from one node to another, which also puts both in one cluster."""
        self._upstream[downstream].add(upstream)
        self.tie(upstream, downstream)

    def tie(self, one: ast.AST, other: ast.AST) -> None:
        """Put two nodes in one cluster."""
        self._neighbours[one].add(other)
        self._neighbours[other].add(one)

    @contextmanager
    def guarding(self, node: ast.expr | ast.stmt) -> Iterator[None]:
        """Catch a refusal or an internal error in the block, and record it against the node.

        That declines the node's whole cluster.
        """
        try:
            yield
        except Declined as declined:
            self.declined.setdefault(node, declined)
        except Exception as error:
            self.declined.setdefault(node, internal_error(node, error))

    def upstream_of(self, node: ast.AST) -> set[ast.AST]:
        """Return the node and all nodes that feed it, directly or not."""
        return set(reachable([node], self._upstream.__getitem__))

    def cluster_of(self, node: ast.AST) -> set[ast.AST]:
        """Return all nodes that are linked to the node, itself included."""
        return set(reachable([node], self._neighbours.__getitem__))

    def first_declined(self, nodes: set[ast.AST]) -> Declined | None:
        """Return the first refusal recorded for any of the nodes, with the later ones as its others."""
        return all_of(declined for node, declined in self.declined.items() if node in nodes)
