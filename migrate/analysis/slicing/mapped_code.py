"""The code that is to run inside `map`, as the checks on it see it."""

import ast
from collections.abc import Iterator

from migrate.analysis.slicing.region import Region
from migrate.analysis.tf import effects, sessions
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tracing.record_helpers import chain
from migrate.analysis.tracing.signature_changes import SignatureChanges
from migrate.model.pipeline import EntryKind, Stream
from migrate.semantic import tree
from migrate.semantic.memo import Memo


class MappedCode:
    """A stream with the code that moves into its map, and that code's bindings, calls and effects."""

    def __init__(
        self, signatures: SignatureChanges, region: Region, stream: Stream, outside: list[ast.AST]
    ) -> None:
        self.signatures, self.origins, self.region, self.stream = (
            signatures,
            signatures.origins,
            region,
            stream,
        )
        # The uses of moved variables that stay outside the map.
        self.outside = outside
        self.memo = Memo()
        bodies = [
            *([stream.shared_body.body] if stream.shared_body else []),
            *(branch.body for branch in stream.branches),
        ]
        self.units = [unit for body in bodies for unit in body.statements]
        self.code: list[ast.AST] = [*self.units, *region.values]
        self.bindings = region.bound_in(self.units)
        # Within the code, but evaluated outside the map.
        self.sources = region.sources | frozenset(self._helper_reads())
        self.scan = effects.scan(self.origins, self.code, self.sources)
        roots = (*self.code, *self.scan.functions, *self.scan.lambdas)
        nodes = (node for root in roots for node in tree.walk_scope(root, self.sources))
        self.calls = [node for node in nodes if isinstance(node, ast.Call)]
        # Under a graph seed, each map numbers its random ops afresh, so two maps draw the same values.
        self.draws_under_graph_seed = self.scan.has(Effect.RANDOM) and sessions.sets_graph_seed(
            self.origins, region.scope.node
        )

    def _helper_reads(self) -> Iterator[ast.AST]:
        """Yield the queue reads inside the record helpers that the stream calls."""
        helpers = self.signatures.record_helpers
        for named_entry in self.stream.named_entries:
            if named_entry.entry.kind is EntryKind.RECORD and isinstance(named_entry.entry.node, ast.Call):
                helper = helpers[self.signatures.flow.functions(named_entry.entry.node)[0]]
                yield from (inner.queue_read.call for inner in chain(helpers, helper))
