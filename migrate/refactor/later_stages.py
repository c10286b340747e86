"""Finds a declined batcher that only batches other batches again, and can stay a queue by itself.

It takes the tensors of `get_next()` as it took those of a queue, so it need not hold the others back.
"""

import ast
from collections.abc import Iterator
from dataclasses import replace

from migrate.model.declined import Declined
from migrate.model.legacy import Kind
from migrate.model.pipeline import Cluster, Pipeline
from migrate.semantic import tree


def later_stages(cluster: Cluster, declined: Declined) -> Iterator[Cluster]:
    """Yield a declined cluster of one stage for each such batcher, if the cluster has other pipelines too."""
    batchers = {call.node: call for call in cluster.calls.values() if call.kind is Kind.BATCHER}
    later = [pipeline for pipeline in cluster.pipelines if _follows_a_batcher(pipeline, cluster)]
    if len(later) == len(cluster.pipelines):
        return
    for pipeline in later:
        own = [node for node, _ in pipeline.stages if node in batchers and _is_beside(node, pipeline)]
        alone = Pipeline(
            pipeline.node, tuple((node, batchers[node].name) for node in own if isinstance(node, ast.Call))
        )
        yield replace(
            cluster, pipelines=(alone,), declined=declined, calls={node: cluster.calls[node] for node in own}
        )


def _is_beside(node: ast.expr, pipeline: Pipeline) -> bool:
    """Whether the node is the pipeline's last stage, or takes its place in another branch."""
    return node is pipeline.node or tree.exclusive(node, pipeline.node)


def _follows_a_batcher(pipeline: Pipeline, cluster: Cluster) -> bool:
    """Whether the pipeline's last stage is a batcher with another batcher before it."""
    calls = [cluster.calls[node] for node, _ in pipeline.stages if node in cluster.calls]
    beside = {_is_beside(call.node, pipeline) for call in calls if call.kind is Kind.BATCHER}
    return beside == {True, False}
