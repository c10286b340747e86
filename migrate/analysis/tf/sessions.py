"""The code around the pipelines: what opens sessions, starts runners and merges summaries."""

import ast
import re
from collections.abc import Iterator
from functools import partial
from itertools import combinations

from migrate.semantic import arguments, scopes, tree
from migrate.semantic.graphs import reachable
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


def are_all_local(origins: Origins, node: ast.AST) -> bool:
    """Whether sessions are seen to be opened, and none of them on a server."""
    opened = calls_near(origins, node, "Session", "InteractiveSession", *_MANAGED)
    has_target = any(each.args or any(k.arg in ("target", None) for k in each.keywords) for each in opened)
    words = r"\b(master|Server|ClusterSpec|grpc|replica_device_setter)"
    modules = origins.program.mentioning(words, near=node, is_pattern=True)
    is_distributed = any(re.search(rf"{words}\b", each.source.skeleton) for each in modules)
    return bool(opened) and not has_target and not is_distributed


def sets_graph_seed(origins: Origins, node: ast.AST) -> bool:
    pattern = r"set_random_seed|set_seed|tf_random_seed|\.seed(?=\s*=[^=])"
    modules = origins.program.mentioning(pattern, near=node, is_pattern=True)
    return any(origins.once(("seeds", each), partial(_graph_seeds, origins, each)) for each in modules)


def _graph_seeds(origins: Origins, module: Index) -> Iterator[ast.AST]:
    yield from calls_in(origins, module, "set_random_seed", "set_seed")
    for store in (each for each in module.attributes.get("seed", ()) if isinstance(each.ctx, ast.Store)):
        makers = [tree.last_name(each.func) for each in origins.of(store.value) if isinstance(each, ast.Call)]
        if re.search(r"(?i)graph|as_default", " ".join([tree.text_of(store.value), *makers])):
            yield store
    if "tf_random_seed" in module.source.skeleton:
        yield module.source.tree


def blocks_around(origins: Origins, node: ast.AST, name: str) -> list[ast.Call]:
    """The calls of this name that open a `with` around the node, or around a call that leads to it."""

    def callers(inner: ast.AST) -> list[ast.AST]:
        function = tree.scope_of(inner)
        found = origins.calls.callers(function) if isinstance(function, tree.Function) else []
        return [call for call, callee in found if not callee.guessed]

    if not any(origins.program.mentioning(name, near=node)):
        return []
    blocks = [each for place in reachable([node], callers) for each in tree.enclosing(place)[:-1]]
    opened = [item.context_expr for each in blocks if isinstance(each, ast.With) for item in each.items]
    return [each for each in opened if isinstance(each, ast.Call) and tree.last_name(each.func) == name]


def may_start_again(start: ast.Call, starts: list[ast.Call]) -> bool:
    """Whether the runners of one session may be started here a second time."""
    session = arguments.argument(start, 0, "sess")
    names = [each for each in ast.walk(session or start) if isinstance(each, ast.Name)]
    made = [binding.node for each in names for binding in scopes.bindings_of(each)]
    if any(not any(tree.contains(loop, each) for each in made) for loop in tree.loops_around(start)):
        return True
    own = scopes.bindings_of(session) if isinstance(session, ast.Name) else frozenset()
    rivals = [each for each in starts if each is not start and not tree.exclusive(each, start)]
    others = [arguments.argument(each, 0, "sess") for each in rivals]
    return any(isinstance(each, ast.Name) and own & scopes.bindings_of(each) for each in others)


def is_restarted(origins: Origins, start: ast.Call, starts: list[ast.Call]) -> bool:
    """The same, also through a function that is given the session and runs more than once."""
    function, session = tree.scope_of(start), arguments.argument(start, 0, "sess")
    if may_start_again(start, starts):
        return True
    if not session or not isinstance(function, tree.Function):
        return False
    makers = [each for each in origins.of(session) if isinstance(each, ast.Call)]
    calls = [call for call, _ in origins.calls.callers(function)]
    for maker in (each for each in makers if not tree.contains(function, each)):
        beside = [each for each in calls if tree.scope_of(each) is tree.scope_of(maker)]
        if any(not tree.contains(loop, maker) for each in beside for loop in tree.loops_around(each)):
            return True
        if len(makers) == 1 and any(not tree.exclusive(*pair) for pair in combinations(beside, 2)):
            return True
    return False


def local_variable_lists(origins: Origins, node: ast.AST) -> list[ast.Call]:
    asked = [
        arguments.call_given(key)
        for key in collections_read(origins, node)
        if tree.last_name(key) == "LOCAL_VARIABLES"
    ]
    return [*calls_near(origins, node, "local_variables", "get_local_variables"), *filter(None, asked)]


def collections_read(origins: Origins, node: ast.AST) -> list[ast.expr]:
    """The keys that `get_collection` is asked for, on the default graph or another."""
    names = ("get_collection", "get_collection_ref")
    modules = origins.program.mentioning("|".join(names), near=node, is_pattern=True)
    calls = [tree.call_of(each) for m in modules for name in names for each in m.attributes.get(name, ())]
    return [key for call in calls if call and (key := arguments.argument(call, 0, "key"))]
