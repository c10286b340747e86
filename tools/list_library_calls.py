"""Prints `migrate/analysis/tf/library_calls.txt`. `make library-calls` runs this on TensorFlow 1.15.

For each public function and class, it follows the Python code down to the ops that it can build. A call is
listed with the effects of those ops. One that reaches any other op with state, or code that is neither an op
builder nor a known helper, is left out, so that the analysis takes it for unknown.
"""

from __future__ import annotations

import dis
import functools
import importlib
import inspect
import re
import textwrap
import types
from collections.abc import Iterator
from typing import Any

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

UNKNOWN = "UNKNOWN"
# How users spell each package that is listed, and how many levels of it are.
PACKAGES = {
    "tf": 3,
    "tf.compat.v2": 2,
    "tf.keras.backend": 1,
    **{
        f"tf.contrib.{name}": 1
        for name in ("ffmpeg", "framework", "image", "layers", "lookup", "signal", "slim")
    },
    "tf.contrib.slim.tfexample_decoder": 1,
}
INNER_MODULES = {
    "ops": "array_ops check_ops clip_ops control_flow_ops gen_array_ops gen_image_ops gen_math_ops "
    "gen_parsing_ops image_ops image_ops_impl io_ops linalg_ops math_ops nn nn_ops parsing_ops random_ops "
    "sparse_ops string_ops",
    "framework": "constant_op dtypes ops sparse_tensor tensor_shape tensor_util",
}
LEFT_OUT = re.compile(
    r"compat|contrib|data|distribute|estimator|keras|raw_ops|saved_model|train|tpu|user_ops|v[12]"
)
# The code of these modules is followed. All else that it calls is plumbing.
BUILDS_OPS = re.compile(r"tensorflow(_core)?\.(python\.(ops|layers|keras|training|summary)|contrib)\b")
# The plumbing that users call themselves. It adds no op with state.
HELPERS = re.compile(
    r"name_scope|op_scope|device|colocate_with|control_dependencies|constant(_value)?|convert_to_\w+|as_dtype"
    r"|Dimension|TensorShape|TensorSpec|as_shape|dimension_\w+|SparseTensor(Value)?|IndexedSlices|is_tensor"
    r"|get_static_value|executing_eagerly|get_default_graph|get_seed|set_(random_)?seed|make_\w*(proto|ndarray)"
    r"|as_(bytes|str|str_any|text)|flatten|map_structure|pack_sequence_as|is_nested|assert_same_structure"
    r"|TFRecordOptions|TFRecordCompressionType|get_compression_type_string"
)
# These only set names and defaults, though their code can also make variables.
SCOPES = re.compile(r"variable_scope|get_variable_scope|arg_scope|add_arg_scope|name_scope")
# Internal steps whose collections and variables are TensorFlow's own bookkeeping.
BOOKKEEPING = re.compile(
    r"collect_named_outputs|append_tensor_alias|cond|while_loop|cond_v2|smart_cond|case|map_fn"
)
OP_EFFECTS = {
    r"Random\w+|\w*TruncatedNormal|Multinomial|SampleDistorted\w+|\w+CandidateSampler": "RANDOM",
    r"\w*PyFunc\w*": "PY_FUNC",
    r"\w*Variable\w*|VarHandleOp|Assign\w*|(Resource)?Scatter\w+|CountUpTo": "VARIABLE",
    r"Placeholder\w*": "PLACEHOLDER",
    r"Print\w*|WriteFile|Timestamp": "OUTPUT",
    r"\w+Summary\w*": "SUMMARY",
    r"\w*HashTable\w*|InitializeTable\w*|LookupTable\w+": "TABLE",
    # Checks of arguments, reads of files, and the steps of a loop leave nothing behind.
    r"Assert|CheckNumerics|ReadFile|MatchingFiles|TensorArray\w*"
    r"|Ref(Switch|Merge|Identity|Enter|Exit|Next\w+)": "",
}
NAME_EFFECTS = {
    "get_variable": "VARIABLE",
    "add_to_collection": "COLLECTION",
    "add_to_collections": "COLLECTION",
    "get_collection": "GRAPH",
    "get_collection_ref": "GRAPH",
}
OPS = op_def_registry.get_registered_ops()


def unwrapped(value: Any) -> Any:
    """Return the function within any `functools.partial` and TensorFlow decorators."""
    while isinstance(value, functools.partial) or hasattr(value, "_tf_decorator"):
        value = value.func if isinstance(value, functools.partial) else value._tf_decorator.decorated_target
    return value


def code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yield a code object, and those of the functions nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_objects(constant)


def named_in(function: types.FunctionType) -> Iterator[Any]:
    """Yield the functions and classes that a function's code names, directly or through modules."""
    for code in code_objects(function.__code__):
        value, steps = None, list(dis.get_instructions(code))
        for position, step in enumerate(steps):
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and isinstance(value, types.ModuleType):
                value = getattr(value, step.argval, None)
            else:
                value = function.__globals__.get(step.argval) if step.opname == "LOAD_GLOBAL" else None
            if callable(value) and not is_type_test(steps, position):
                yield unwrapped(value)


def is_type_test(steps: list[dis.Instruction], position: int) -> bool:
    """Whether the step stands among the arguments of `isinstance`."""
    for step in reversed(steps[:position]):
        if step.opname.startswith("CALL"):
            return False
        if step.argval == "isinstance":
            return True
    return False


def op_effects(function: types.FunctionType) -> set[str]:
    """Return the effects of the op that a generated function builds."""
    effects = set()
    for name in (constant for constant in function.__code__.co_consts if isinstance(constant, str)):
        if name in OPS:
            has_state = OPS[name].is_stateful or any(argument.is_ref for argument in OPS[name].input_arg)
            known = (effect for pattern, effect in OP_EFFECTS.items() if re.fullmatch(pattern, name))
            is_special = has_state or name.startswith(("Placeholder", "PyFunc")) or "Summary" in name
            effects.add(next(known, UNKNOWN) if is_special else "")
    return effects - {""}


@functools.lru_cache(maxsize=None)
def own_effects_and_callees(value: Any) -> tuple[set[str], list[Any]]:
    """Return the effects that a function or class has by itself, and the callees to follow from it."""
    name, module = getattr(value, "__name__", ""), getattr(value, "__module__", None) or ""
    if name in NAME_EFFECTS:
        return {NAME_EFFECTS[name]}, []
    if not BUILDS_OPS.match(module) or SCOPES.fullmatch(name) or BOOKKEEPING.fullmatch(name):
        return set(), []
    if inspect.isclass(value):
        if issubclass(value, tf.Variable):
            return {"VARIABLE"}, []
        methods = [method for base in value.__mro__ for method in vars(base).values()]
        if issubclass(value, tf.keras.layers.Layer):
            own = [unwrapped(getattr(value, name)) for name in ("build", "call")]
            adds = any(re.match("add_(weight|variable)", word) for word in own[0].__code__.co_names)
            return {"VARIABLE"} if adds else set(), own[1:]
        return set(), [unwrapped(method) for method in methods if inspect.isfunction(method)]
    if not inspect.isfunction(value):
        return set(), []
    if ".gen_" in module or "_gen_" in module:
        return op_effects(value), []
    return set(), list(named_in(value))


def effects_of(value: Any) -> set[str]:
    """Return the effects of a function or class, and of all that it can call."""
    name, module = getattr(value, "__name__", ""), getattr(value, "__module__", None) or ""
    name = re.sub(r"_v[12]$", "", name)
    if not BUILDS_OPS.match(module) and name not in NAME_EFFECTS:
        return set() if HELPERS.fullmatch(name) else {UNKNOWN}
    effects, pending, seen = set(), [value], {id(value)}
    for current in pending:
        own, callees = own_effects_and_callees(current)
        effects |= own
        fresh = {id(callee): callee for callee in callees if id(callee) not in seen}
        seen.update(fresh)
        pending += fresh.values()
    return effects


def members(prefix: str, module: Any, levels: int) -> Iterator[tuple[str, Any]]:
    """Yield the dotted name and value of a module's public functions and classes, `levels` deep."""
    for name in dir(module):
        is_internal = name.startswith("_") or name.endswith("_eager_fallback")
        value = None if is_internal else getattr(module, name, None)
        if isinstance(value, types.ModuleType):
            if levels > 1 and not LEFT_OUT.fullmatch(name) and "_api" in getattr(value, "__file__", ""):
                yield from members(f"{prefix}.{name}", value, levels - 1)
        elif inspect.isfunction(value) or inspect.isclass(value) or hasattr(value, "_tf_decorator"):
            yield f"{prefix}.{name}", unwrapped(value)


def public_calls() -> Iterator[tuple[str, Any]]:
    """Yield each name as the analysis spells it, with its function or class."""
    for prefix, levels in PACKAGES.items():
        module = functools.reduce(getattr, prefix.split(".")[1:], tf)
        yield from members(prefix.replace(".compat.v2", ""), module, levels)
    yield from members("tf.compat", tf.compat, 1)
    for package, names in INNER_MODULES.items():
        for name in names.split():
            module = importlib.import_module(f"tensorflow.python.{package}.{name}")
            for dotted, value in members(f"tf.python.{package}.{name}", module, 1):
                # What has an op's own name is its form for `tf.raw_ops`.
                if dotted.rpartition(".")[2] not in OPS:
                    yield dotted, value


def main() -> None:
    """Print the calls whose effects are all known, grouped by package and effects."""
    calls: dict[str, set[str]] = {}
    for name, value in public_calls():
        calls.setdefault(name, set()).update(effects_of(value))
    groups: dict[str, list[str]] = {}
    for name, effects in sorted(calls.items()):
        if UNKNOWN not in effects:
            package, _, last = name.rpartition(".")
            groups.setdefault(" ".join([package, *sorted(effects)]), []).append(last)
    print("# TensorFlow's calls that are understood. Made by `make library-calls`.")
    print("# A heading has a package and the effects of the names below it. With none, they only compute.")
    for heading, names in sorted(groups.items()):
        print(f"\n[{heading}]", *textwrap.wrap(" ".join(names), 120), sep="\n")


if __name__ == "__main__":
    main()
