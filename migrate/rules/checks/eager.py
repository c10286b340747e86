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
    """Yield a fault at the first queue that is built while eager execution is on."""
    for build in script.events_of(EventKind.BUILD):
        call = script.legacy_call(build)
        if (
            call.kind not in (Kind.PRODUCER, Kind.SOURCE, Kind.BATCHER)
            or build.is_callback
            or _is_in_a_graph(build)
        ):
            continue
        switches = [
            switch
            for switch in script.events_of(EventKind.GRAPH_MODE, EventKind.EAGER_MODE)
            if script.precedes(switch, build)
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
                tuple((switch.call, "it is turned on here") for switch in switches[-1:]),
                outlives="the session that runs the batches needs a graph too",
            )
        return  # The first one raises.


def _is_in_a_graph(build: Event) -> bool:
    """Whether the queue may be built under an explicit graph.

    Any `with` but a plain scope may set a default graph, and so may a decorator.
    """
    for block in build.around():
        for item in block.items if isinstance(block, ast.With) else ():
            if not re.search(r"_scope\(|device\(|open\(", tree.text_of(item.context_expr)):
                return True
    return any(getattr(tree.scope_of(node), "decorator_list", None) for node in build.path)


def _is_for_tensorflow_2(script: Script, build: Event) -> bool:
    """Whether the script uses `compat.v1` on TensorFlow 2, where eager execution is the default.

    `compat.v1` also exists in 1.15, so code that uses what only 1.x has is not meant.
    """
    origins = script.origins
    if not all(
        isinstance(value, External) and "compat.v1" in value.name for value in origins.of(build.call.func)
    ):
        return False
    if script.mentions(r"as_default\(\)\.__enter__|disable_(eager|v2)") and not script.events_of(
        EventKind.GRAPH_MODE
    ):
        return False
    modules = filter(None, map(origins.program.module, script.files))
    used = [node for module in modules for name in _ONLY_IN_TF1 for node in module.attributes.get(name, ())]
    return not any(External(f"tensorflow.{node.attr}") in origins.of(node) for node in used)
