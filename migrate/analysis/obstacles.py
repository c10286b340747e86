"""What keeps a cluster from being converted, whatever its code: an ignore comment, its cell, or eager
mode.
"""

import ast
import re
from collections.abc import Iterable

from migrate.model.declined import Declined
from migrate.model.findings import QUEUE_PIPELINE
from migrate.model.pipeline import Cluster
from migrate.semantic import tree
from migrate.source import lexer

_IGNORE = re.compile(r"#\s*tfdata-migrate:\s*ignore(?:\[([^\]]*)\])?")


def is_ignored(rule: str, node: ast.expr) -> bool:
    """Whether a comment on any line of the node's statement turns the rule off."""
    statement = tree.statement_of(node)
    last = (node if hasattr(statement, "body") else statement).end_lineno
    text = "\n".join(tree.source_of(node).lines[statement.lineno - 1 : last])
    found = filter(None, (_IGNORE.search(comment[0]) for comment in lexer.comments(text)))
    return any(match[1] is None or rule in re.split(r"[\s,]+", match[1]) for match in found)


def first(cluster: Cluster, built_eagerly: Iterable[tuple[ast.AST | None, ast.expr]]) -> Declined | None:
    """Return the first obstacle. `built_eagerly` pairs each stage that runs in eager mode with its place."""
    if ignored := [node for node in cluster.stages if is_ignored(QUEUE_PIPELINE, node)]:
        reason = "it shares code with this pipeline, which a comment tells fix to ignore"
        next_step = "Remove the comment to convert them together, or give each its own copy of that code."
        return Declined(ignored[0], reason, next_step)
    for node in cluster.stages:
        source = tree.source_of(node)
        if any(source.start(node) in span for span in source.frozen):
            reason = "the cell has pasted prompts, or is indented as a whole"
            return Declined(node, reason, "Remove the prompts or the indentation, then run fix again.")
    for stage, node in built_eagerly:
        if stage in cluster.calls:
            reason = "eager execution is on, so the rewrite would give the same batch for ever"
            return Declined(
                node, reason, "Call tf.compat.v1.disable_eager_execution() first, then run fix again."
            )
    return None
