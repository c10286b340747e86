"""The code around the pipelines: what opens sessions, starts runners and merges summaries."""

import ast
import re
from collections.abc import Iterator

from migrate.semantic import arguments, tree
from migrate.semantic.origins import Origins
from migrate.semantic.tree import Index

_MANAGED = (
    *("Supervisor", "MonitoredTrainingSession", "MonitoredSession", "SingularMonitoredSession"),
    *("Estimator", "train_and_evaluate", "evaluate_once", "evaluation_loop", "evaluate_repeatedly"),
)


def calls_near(origins: Origins, node: ast.AST, *names: str) -> list[ast.Call]:
    """The calls of these TensorFlow functions that can run in one program with the node."""
    modules = origins.program.mentioning("|".join(names), near=node, is_pattern=True)
    return [call for module in modules for call in calls_in(origins, module, *names)]


def calls_in(origins: Origins, module: Index, *names: str) -> Iterator[ast.Call]:
    aliases = [a.asname for each in module.imports for a in each.names if a.name in names and a.asname]
    nodes: list[ast.expr] = [each for name in (*names, *aliases) for each in module.names.get(name, ())]
    nodes += [each for name in names for each in module.attributes.get(name, ())]
    for each in sorted(nodes, key=tree.start):
        is_tensorflow = any(name.startswith(("tf.", "tf_slim.")) for name in origins.externals(each))
        if is_tensorflow and (call := tree.call_of(each)):
            yield call


def runner_starts(origins: Origins, node: ast.AST) -> list[ast.Call]:
    return calls_near(origins, node, "start_queue_runners", "QueueRunners")


def managed_sessions(origins: Origins, node: ast.AST) -> list[ast.Call]:
    """These run the table initializers and start the runners themselves."""
    found = calls_near(origins, node, *_MANAGED)
    modules = origins.program.mentioning(r"(learning|training)\.train", near=node, is_pattern=True)
    loops = [call for module in modules for call in calls_in(origins, module, "train")]
    return found + [
        call for call in loops if re.search(r"(learning|training)\.train$", origins.external(call.func))
    ]


def sets_graph_seed(origins: Origins, node: ast.AST) -> bool:
    pattern = r"set_random_seed|random\.set_seed|tf_random_seed|graph\w*(\(\))?\.seed"
    return any(origins.program.mentioning(pattern, near=node, is_pattern=True))


def collections_read(origins: Origins, node: ast.AST) -> list[ast.expr]:
    """The keys that `get_collection` is asked for, on the default graph or another."""
    names = ("get_collection", "get_collection_ref")
    modules = origins.program.mentioning("|".join(names), near=node, is_pattern=True)
    calls = [tree.call_of(each) for m in modules for name in names for each in m.attributes.get(name, ())]
    return [key for call in calls if call and (key := arguments.argument(call, 0, "key"))]
