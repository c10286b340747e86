"""The code around the pipelines: what opens sessions, starts runners and merges summaries."""

import ast
import re
from collections.abc import Iterator
from functools import partial
from itertools import combinations

from migrate.semantic import arguments, call_counts, scopes, tree
from migrate.semantic.graphs import reachable
from migrate.semantic.origins import Origins
from migrate.semantic.tree import Index

_MANAGED = (
    *("Supervisor", "MonitoredTrainingSession", "MonitoredSession", "SingularMonitoredSession"),
    *("Estimator", "train_and_evaluate", "evaluate_once", "evaluation_loop", "evaluate_repeatedly"),
)


def calls_near(origins: Origins, node: ast.AST, *names: str) -> list[ast.Call]:
    """Return the calls of the named TensorFlow functions that can run in one program with the node."""

    def find() -> list[ast.Call]:
        modules = origins.program.mentioning("|".join(names), near=node, is_pattern=True)
        return [call for module in modules for call in calls_in(origins, module, *names)]

    return [*origins.per_program(node, names, find)]


def calls_in(origins: Origins, module: Index, *names: str) -> Iterator[ast.Call]:
    """Yield the calls of the named TensorFlow functions in the module."""
    aliases = [
        alias.asname
        for statement in module.imports
        for alias in statement.names
        if alias.name in names and alias.asname
    ]
    nodes: list[ast.expr] = [
        variable for name in (*names, *aliases) for variable in module.names.get(name, ())
    ]
    nodes += [attribute for name in names for attribute in module.attributes.get(name, ())]
    for node in sorted(nodes, key=tree.start):
        is_tensorflow = any(name.startswith(("tf.", "tf_slim.")) for name in origins.externals(node))
        if is_tensorflow and (call := tree.call_of(node)):
            yield call


def runner_starts(origins: Origins, node: ast.AST) -> list[ast.Call]:
    """Return the calls that start queue runners and can run in one program with the node."""
    return calls_near(origins, node, "start_queue_runners", "QueueRunners")


def managed_sessions(origins: Origins, node: ast.AST) -> list[ast.Call]:
    """Return the calls near the node that run the initializers and start the runners themselves.

    These are supervisors, monitored sessions, estimators and slim's loops.
    """
    found = calls_near(origins, node, *_MANAGED)
    modules = origins.program.mentioning(r"(learning|training)\.train", near=node, is_pattern=True)
    loops = [call for module in modules for call in calls_in(origins, module, "train")]
    return found + [
        call for call in loops if re.search(r"(learning|training)\.train$", origins.external(call.func))
    ]


def are_all_local(origins: Origins, node: ast.AST) -> bool:
    """Whether the node's program is seen to open sessions, and none of them on a server."""
    opened = calls_near(origins, node, "Session", "InteractiveSession", *_MANAGED)
    has_target = any(
        call.args or any(keyword.arg in ("target", None) for keyword in call.keywords) for call in opened
    )
    words = r"\b(master|Server|ClusterSpec|grpc|replica_device_setter)"
    modules = origins.program.mentioning(words, near=node, is_pattern=True)
    is_distributed = any(re.search(rf"{words}\b", module.source.skeleton) for module in modules)
    return bool(opened) and not has_target and not is_distributed


def sets_graph_seed(origins: Origins, node: ast.AST) -> bool:
    """Whether the node's program may set a graph-level random seed."""
    pattern = r"set_random_seed|set_seed|tf_random_seed|\.seed(?=\s*=[^=])"
    modules = origins.program.mentioning(pattern, near=node, is_pattern=True)
    return any(origins.memo(("seeds", module), partial(_graph_seeds, origins, module)) for module in modules)


def _graph_seeds(origins: Origins, module: Index) -> Iterator[ast.AST]:
    """Yield the places where the module sets a graph-level random seed."""
    yield from calls_in(origins, module, "set_random_seed", "set_seed")
    for store in (
        attribute for attribute in module.attributes.get("seed", ()) if isinstance(attribute.ctx, ast.Store)
    ):
        makers = [
            tree.last_name(value.func) for value in origins.of(store.value) if isinstance(value, ast.Call)
        ]
        if re.search(r"(?i)graph|as_default", " ".join([tree.text_of(store.value), *makers])):
            yield store
    if "tf_random_seed" in module.source.skeleton:
        yield module.source.tree


def blocks_around(origins: Origins, node: ast.AST, name: str) -> list[ast.Call]:
    """Return the calls of that name that open a `with` around the node, or around a call that leads to it."""

    def callers(inner: ast.AST) -> list[ast.AST]:
        function = tree.scope_of(inner)
        found = origins.calls.callers(function) if isinstance(function, tree.Function) else []
        return [call for call, callee in found if not callee.guessed]

    if not any(origins.program.mentioning(name, near=node)):
        return []
    blocks = [block for place in reachable([node], callers) for block in tree.enclosing(place)[:-1]]
    opened = [item.context_expr for block in blocks if isinstance(block, ast.With) for item in block.items]
    return [
        manager
        for manager in opened
        if isinstance(manager, ast.Call) and tree.last_name(manager.func) == name
    ]


def may_start_again(start: ast.Call, starts: list[ast.Call]) -> bool:
    """Whether a loop, or another of the `starts`, starts runners in the same session as `start`."""
    session = arguments.argument(start, 0, "sess")
    names = [node for node in ast.walk(session or start) if isinstance(node, ast.Name)]
    made = [binding.node for name in names for binding in scopes.bindings_of(name)]
    if call_counts.repeats_without(start, made):
        return True
    own = scopes.bindings_of(session) if isinstance(session, ast.Name) else frozenset()
    near = [other for other in starts if tree.index_of(other) is tree.index_of(start)]
    rivals = [other for other in near if other is not start and not tree.exclusive(other, start)]
    others = [arguments.argument(rival, 0, "sess") for rival in rivals]
    return any(isinstance(other, ast.Name) and own & scopes.bindings_of(other) for other in others)


def is_restarted(origins: Origins, start: ast.Call, starts: list[ast.Call]) -> bool:
    """Whether runners may be started twice in the session of `start`.

    Beyond `may_start_again`, this covers a function that is given the session and is called more than once.
    """
    function, session = tree.scope_of(start), arguments.argument(start, 0, "sess")
    if may_start_again(start, starts):
        return True
    if not session or not isinstance(function, tree.Function):
        return False
    makers = [value for value in origins.of(session) if isinstance(value, ast.Call)]
    calls = origins.calls.call_sites(function)
    for maker in (value for value in makers if not tree.contains(function, value)):
        beside = [call for call in calls if tree.scope_of(call) is tree.scope_of(maker)]
        if any(call_counts.repeats_without(call, [maker]) for call in beside):
            return True
        if len(makers) == 1 and any(not tree.exclusive(*pair) for pair in combinations(beside, 2)):
            return True
    return False


def local_variable_lists(origins: Origins, node: ast.AST) -> list[ast.Call]:
    """Return the calls in the node's program that ask the graph for its local variables."""
    asked = [
        arguments.call_given(key)
        for key in collections_read(origins, node)
        if tree.last_name(key) == "LOCAL_VARIABLES"
    ]
    return [*calls_near(origins, node, "local_variables", "get_local_variables"), *filter(None, asked)]


def collections_read(origins: Origins, node: ast.AST) -> list[ast.expr]:
    """Return the keys that the node's program passes to `get_collection`, on any graph."""
    names = ("get_collection", "get_collection_ref")
    modules = origins.program.mentioning("|".join(names), near=node, is_pattern=True)
    calls = [
        tree.call_of(attribute)
        for module in modules
        for name in names
        for attribute in module.attributes.get(name, ())
    ]
    return [key for call in calls if call and (key := arguments.argument(call, 0, "key"))]
