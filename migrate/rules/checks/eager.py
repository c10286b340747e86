"""eager-mode: queues are built while eager execution is on."""

import ast
import re
from collections.abc import Iterator

from migrate.model.legacy import Kind
from migrate.rules.script import Fault, Script
from migrate.rules.timeline import Event, EventKind
from migrate.semantic import tree
from migrate.semantic.values import External

_ONLY_IN_TF1 = ("contrib", "Session", "placeholder", "app", "flags", "logging", "gfile", "get_variable")


def check_script(script: Script) -> Iterator[Fault]:
    for build in script.doing(EventKind.BUILD):
        call = script.legacy_call(build)
        if (
            call.kind not in (Kind.PRODUCER, Kind.SOURCE, Kind.BATCHER)
            or build.is_callback
            or _is_in_a_graph(build)
        ):
            continue
        switches = [
            each
            for each in script.doing(EventKind.GRAPH_MODE, EventKind.EAGER_MODE)
            if script.precedes(each, build)
        ]
        is_eager = (
            switches[-1].kind is EventKind.EAGER_MODE if switches else _is_for_tensorflow_2(script, build)
        )
        if is_eager:
            yield Fault(
                "eager-mode",
                build.call,
                f"{call.name} raises RuntimeError: queues need a graph, and eager execution is on",
                "Call tf.compat.v1.disable_eager_execution() first.",
                build.call,
                tuple((each.call, "it is turned on here") for each in switches[-1:]),
                outlives="the session that runs the batches needs a graph too",
            )
        return  # The first one raises.


def _is_in_a_graph(build: Event) -> bool:
    """Any `with` but a plain scope may set a default graph, as may a decorator or a bare `as_default()`."""
    for block in build.around():
        for item in block.items if isinstance(block, ast.With) else ():
            if not re.search(r"_scope\(|device\(|open\(", tree.text_of(item.context_expr)):
                return True
    return any(getattr(tree.scope_of(each), "decorator_list", None) for each in build.path)


def _is_for_tensorflow_2(script: Script, build: Event) -> bool:
    """`compat.v1` also exists in 1.15, so code that uses what only 1.x has is not meant."""
    origins = script.origins
    if not all(isinstance(v, External) and "compat.v1" in v.name for v in origins.of(build.call.func)):
        return False
    if script.mentions(r"as_default\(\)\.__enter__|disable_(eager|v2)") and not script.doing(
        EventKind.GRAPH_MODE
    ):
        return False
    modules = filter(None, map(origins.program.module, script.files))
    used = [node for each in modules for name in _ONLY_IN_TF1 for node in each.attributes.get(name, ())]
    return not any(External(f"tensorflow.{node.attr}") in origins.of(node) for node in used)
