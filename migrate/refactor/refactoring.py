"""What a refactoring is given, and what it writes into."""

import ast

from migrate.analysis.messages.changes import change
from migrate.editing.fresh_names import Names
from migrate.model.declined import Declined
from migrate.model.findings import Change, ChangeKind
from migrate.model.legacy import Kind, LegacyCall
from migrate.model.pipeline import Cluster
from migrate.rewrite.file_style import Drafting
from migrate.rewrite.spelling import uses_compat
from migrate.semantic import tree
from migrate.semantic.origins import Origins


class Refactoring(Drafting):
    """The edits of one try at a declined cluster. They keep the queues, and what the program does."""

    def __init__(self, origins: Origins, names: Names, cluster: Cluster, declined: Declined) -> None:
        super().__init__(
            origins, names, uses_compat(origins, [call.node.func for call in cluster.calls.values()])
        )
        self.cluster, self.declined = cluster, declined
        # The node and the statement at which the cluster was declined.
        self.node, self.statement = declined.node, tree.statement_of(declined.node)
        self.changes: list[Change] = []

    def calls(self, *kinds: Kind) -> list[LegacyCall]:
        """Return the cluster's legacy calls of the given kinds."""
        return [call for call in self.cluster.calls.values() if call.kind in kinds]

    def list_change(self, kind: ChangeKind, node: tree.Located, text: str) -> None:
        """List a way in which the program will behave differently."""
        self.changes.append(change(kind, node, text))

    def replace(self, node: ast.expr | ast.arg | ast.keyword, code: str) -> None:
        """Put the code in the node's place."""
        self.draft(node).replace(node, code)

    def drop(self, statement: ast.stmt) -> None:
        """Remove the statement."""
        self.draft(statement).drop(statement)

    def rewrite_call(self, call: ast.Call, function: str, given: list[str]) -> None:
        """Replace the call by one of `function` with these arguments, broken into lines if it is long."""
        draft, code = self.draft(call), f"{function}({', '.join(given)})"
        if call.col_offset + len(code) > draft.width:
            code = "\n".join(self.line(" " * call.col_offset + code, tree.source_of(call).tree.body[0]))
        draft.replace(call, code.lstrip())
