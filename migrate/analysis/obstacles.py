"""What keeps a cluster from being converted, whatever its code: an ignore comment, its cell, or eager
mode.
"""

import ast
import re
from collections.abc import Iterable

from migrate.analysis.tf import sessions
from migrate.model.declined import Declined
from migrate.model.findings import QUEUE_PIPELINE
from migrate.model.pipeline import Cluster
from migrate.semantic import tree
from migrate.semantic.origins import Origins
from migrate.source import lexer

_IGNORE = re.compile(r"#\s*tfdata-migrate:\s*ignore(?:\[([^\]]*)\])?")


def is_ignored(rule: str, node: ast.expr) -> bool:
    """Whether a comment on any line of the node's statement turns the rule off."""
    statement = tree.statement_of(node)
    last = (node if hasattr(statement, "body") else statement).end_lineno
    text = "\n".join(tree.source_of(node).lines[statement.lineno - 1 : last])
    found = filter(None, (_IGNORE.search(comment[0]) for comment in lexer.comments(text)))
    return any(match[1] is None or rule in re.split(r"[\s,]+", match[1]) for match in found)


def _line(node: ast.AST | None) -> object:
    """Return where a stage stands in the user's code, which a refactoring leaves as it is."""
    return tree.source_of(node).place(node).start_line if isinstance(node, ast.expr) else None


def _fails_loudly(origins: Origins, stage: ast.expr) -> bool:
    """Whether the program is session code that nothing switches to eager mode, as for TensorFlow 1.15.

    Should it be run on TensorFlow 2 as it is, its session raises an error, before and after the rewrite.
    """
    is_switched = any(origins.program.mentioning("enable_eager|enable_v2", near=stage, is_pattern=True))
    return not is_switched and bool(sessions.calls_near(origins, stage, "Session", "MonitoredSession"))


def first(
    origins: Origins, cluster: Cluster, built_eagerly: Iterable[tuple[ast.AST | None, ast.expr]]
) -> Declined | None:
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
        if _line(stage) in map(_line, cluster.calls) and not _fails_loudly(origins, node):
            reason = "eager execution is on, so the rewrite would give the same batch for ever"
            return Declined(
                node, reason, "Call tf.compat.v1.disable_eager_execution() first, then run fix again."
            )
    return None
