"""Finds a declined batcher that only batches other batches again, and can stay a queue by itself.

It takes the tensors of `get_next()` as it took those of a queue, so it need not hold the others back.
"""

import ast
from collections.abc import Iterator
from dataclasses import replace

from migrate.analysis.tf.captures import captures
from migrate.analysis.tf.legacy_calls import api_name
from migrate.model.declined import Declined
from migrate.model.legacy import APIS, Kind, LegacyCall
from migrate.model.pipeline import Cluster, Pipeline
from migrate.semantic import tree
from migrate.semantic.origins import Origins


def later_stages(origins: Origins, cluster: Cluster, declined: Declined) -> Iterator[Cluster]:
    """Yield a declined cluster for each such last stage of the cluster."""
    batchers = [call for call in cluster.calls.values() if call.kind is Kind.BATCHER]
    for pipeline in cluster.pipelines:
        own = [call for call in batchers if _ends(call, pipeline) and _takes_batches(origins, call)]
        if not own:
            continue
        alone = Pipeline(pipeline.node, tuple((call.node, call.name) for call in own))
        reasons = [reason for reason in (declined, *declined.others) if _is_near(reason, pipeline)]
        calls: dict[ast.AST, LegacyCall] = {call.node: call for call in own}
        yield replace(cluster, pipelines=(alone,), declined=[*reasons, declined][0], calls=calls)


def _ends(batcher: LegacyCall, pipeline: Pipeline) -> bool:
    """Whether the batcher is the pipeline's last stage, or takes its place in another branch."""
    return batcher.node is pipeline.node or tree.exclusive(batcher.node, pipeline.node)


def _takes_batches(origins: Origins, batcher: LegacyCall) -> bool:
    """Whether what the batcher is given comes from another batcher."""
    tensors = batcher.get("tensors") or batcher.get("tensors_list")
    makers = {capture.maker for capture in captures(origins, tensors)} if tensors else set()
    names = filter(None, (api_name(origins, maker.func) for maker in makers))
    return any(APIS[name].kind is Kind.BATCHER for name in names)


def _is_near(reason: Declined, pipeline: Pipeline) -> bool:
    return tree.scope_of(reason.node) is tree.scope_of(pipeline.node)
