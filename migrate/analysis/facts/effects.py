"""What code does besides computing tensors, in the functions that it calls too."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import cache, partial

from migrate.analysis.facts import legacy_calls
from migrate.model.legacy import APIS, Kind
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.tree import Function
from migrate.semantic.values import UNKNOWN, Method


class Effect(Enum):
    RANDOM = auto()
    SEEDED = auto()
    PY_FUNC = auto()
    SUMMARY = auto()
    COLLECTION = auto()
    VARIABLE = auto()
    TABLE = auto()
    LOOKUP = auto()  # Uses a table, wherever that was made.
    PLACEHOLDER = auto()
    ASSERT = auto()
    SESSION = auto()
    PRINT = auto()
    PYTHON_RANDOM = auto()
    GPU = auto()
    STREAM = auto()  # Takes the next element of a queue or iterator.
    OPAQUE = auto()  # A call that could not be followed.
    LIST_COND = auto()  # A tf.cond that unwraps a list of one outside a map, but not inside.


_PURE_LAYERS = r"(?!.*\.(flatten|Flatten|one_hot_encoding|arg_scope|softmax|\w*[pP]ool\w*)$)"
_TABLE = {
    r"tf\.(?!.*(set_random_seed|set_seed|stateless_|initializer))"
    r".*(random|truncated_normal|multinomial|dropout"
    r"|sample_distorted_bounding_box|distributions\.).*": Effect.RANDOM,
    r"tf\.(.*\.)?(py_func|py_function|numpy_function)": Effect.PY_FUNC,
    r"tf\.(summary\.(scalar|image|histogram|audio|text|tensor_summary)"
    r"|(.*\.)?(scalar|image|histogram|audio)_summary)": Effect.SUMMARY,
    r"tf\.(add_to_collections?|losses\.\w+)": Effect.COLLECTION,
    r"tf\.(.*\.)?(Variable|get_variable|get_local_variable|model_variable|local_variable|\w*global_step"
    r"|assign|assign_add|assign_sub|scatter_update|count_up_to)": Effect.VARIABLE,
    rf"{_PURE_LAYERS}(tf\.(.*\.)?(layers|metrics)\.\w+|(tf\.contrib\.slim|tf_slim)\."
    r"(conv\w+|fully_connected|batch_norm|separable_conv\w+|variable))": Effect.VARIABLE,
    r"tf\.(.*\.)?(\w*HashTable\w*|\w*VocabularyTable|\w+_table_from_\w+)": Effect.TABLE,
    r"tf\.(.*\.)?(placeholder\w*|sparse_placeholder|learning_phase)": Effect.PLACEHOLDER,
    r"tf\.(.*\.)?(Assert|assert_\w+)": Effect.ASSERT,
    r"tf\.(.*\.)?(\w*Session|Supervisor|start_queue_runners)": Effect.SESSION,
    r"(numpy\.)?random\.(?!seed).*": Effect.PYTHON_RANDOM,
    r"builtins\.print|(tf\.)?logging\.\w+|sys\.std(out|err)\.write": Effect.PRINT,
}
_METHODS = {
    **dict.fromkeys(("run", "eval"), Effect.SESSION),
    **dict.fromkeys(("get_next", "dequeue", "dequeue_many", "dequeue_up_to"), Effect.STREAM),
    **dict.fromkeys(("assign", "assign_add", "assign_sub", "minimize", "apply_gradients"), Effect.VARIABLE),
    "add_to_collection": Effect.COLLECTION,
    "lookup": Effect.LOOKUP,
}
# Where the seed stands, for the ops that people give one by position.
_SEED_AT = {
    **dict.fromkeys(("flip", "shuffle"), 1),
    **dict.fromkeys(("crop", "brightness", "hue", "multinomial", "bounding_box"), 2),
    **dict.fromkeys(("contrast", "saturation", "jpeg_quality", "dropout", "categorical"), 3),
}


@cache
def _effects_of_name(name: str) -> frozenset[Effect]:
    return frozenset(effect for key, effect in _TABLE.items() if re.fullmatch(key, name))


def effects_of_call(origins: Origins, call: ast.Call) -> set[Effect]:
    """What the call itself does, if it goes to a library."""
    names = origins.externals(call.func)
    if not names:
        return set() if origins.calls.callees(call) else _effects_of_unresolved(origins, call)
    found = {effect for name in names for effect in _effects_of_name(name)}
    if (name := legacy_calls.api_name(origins, call.func)) and APIS[name].kind in (Kind.BATCHER, Kind.SOURCE):
        found.add(Effect.STREAM)
    if Effect.RANDOM in found and _is_seeded(origins, call):
        found.add(Effect.SEEDED)
    if "tf.device" in names and call.args and "cpu" not in tree.text_of(call.args[0]).lower():
        found.add(Effect.GPU)
    if "tf.cond" in names and _has_branch_with_list_of_one(call):
        found.add(Effect.LIST_COND)
    return found


def _effects_of_unresolved(origins: Origins, call: ast.Call) -> set[Effect]:
    """A method of an unknown object is judged by its name."""
    if not isinstance(call.func, ast.Attribute):
        return {Effect.OPAQUE} if UNKNOWN in origins.of(call.func) else set()
    if call.func.attr in _METHODS:
        return {_METHODS[call.func.attr]}
    is_read = call.func.attr in ("read", "read_up_to") and legacy_calls.is_reader(origins, call.func.value)
    return {Effect.STREAM} if is_read else set()


def _is_seeded(origins: Origins, call: ast.Call) -> bool:
    position = next((at for word, at in _SEED_AT.items() if word in tree.last_name(call.func)), 4)
    seed = arguments.argument(call, position, "seed")
    return bool(seed and not all(isinstance(v, ast.Constant) and v.value is None for v in origins.of(seed)))


def _has_branch_with_list_of_one(cond: ast.Call) -> bool:
    results = [each.body for each in arguments.every_argument(cond) if isinstance(each, ast.Lambda)]
    return any(isinstance(each, ast.List | ast.Tuple) and len(each.elts) == 1 for each in results)


def is_print(node: ast.AST) -> bool:
    """A Python 2 print statement."""
    is_statement = isinstance(node, ast.Expr) and not isinstance(node.value, ast.Call)
    return isinstance(node, ast.Expr) and is_statement and bool(re.match(r"print\b", tree.text_of(node)))


@dataclass(frozen=True)
class Scan:
    effects: dict[Effect, list[ast.expr | ast.stmt]]
    # The project's functions that the code may run while it builds the graph.
    functions: list[Function]

    def has(self, *effects: Effect) -> bool:
        return any(each in self.effects for each in effects)


def scan(origins: Origins, nodes: Iterable[ast.AST], skip: frozenset[ast.AST] = frozenset()) -> Scan:
    found = Scan({}, [])
    pending = list(nodes)
    for each in pending:
        facts = origins.once(("facts", each, skip), partial(_facts, origins, each, skip))
        for effect, node in sorted(facts, key=lambda fact: (tree.order(fact[1]), str(fact[0]))):
            if effect:
                found.effects.setdefault(effect, []).append(node)
            elif isinstance(node, Function) and node not in pending:
                found.functions.append(node)
                pending.append(node)
    return found


def _facts(
    origins: Origins, root: ast.AST, skip: frozenset[ast.AST]
) -> Iterator[tuple[Effect | None, ast.expr | ast.stmt]]:
    """The effects under the node and, without an effect, each function that it calls or hands on."""
    for node in tree.walk_scope(root, skip):
        if isinstance(node, ast.Expr) and is_print(node):
            yield Effect.PRINT, node
        if not isinstance(node, ast.Call):
            continue
        effects = effects_of_call(origins, node)
        yield from ((effect, node) for effect in effects)
        yield from (
            (None, c.function) for c in origins.calls.callees(node) if isinstance(c.function, Function)
        )
        if Effect.PY_FUNC in effects:  # Its function runs later, on arrays.
            continue
        handed = [each for each in arguments.every_argument(node) if may_be_function(each)]
        for value in (value for each in handed for value in origins.of(each)):
            if isinstance(value, Function | Method):
                yield None, value.function if isinstance(value, Method) else value


def may_be_function(node: ast.expr) -> bool:
    """Parameters are left out: a function passed in was seen where it was passed."""
    if isinstance(node, ast.Name):
        return any(isinstance(each.node, Function | ast.alias) for each in scopes.bindings_of(node))
    return isinstance(node, ast.Attribute)
