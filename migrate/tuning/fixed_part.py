"""Which part of a mapped function gives the same for an example in every epoch."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from migrate.analysis.tf import captures, datasets, effects, library
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tf.value_info.structures import Structure, structures_among, structures_of
from migrate.analysis.vectorize.parts import spelled, taken_from, written
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.origins import Origins, spelled_as_tf
from migrate.semantic.values import External, Instance, Mutation, Part, Value, unbound

# With only these, code gives the same tensors each time that it runs.
_STEADY = {
    *(Effect.ASSERT, Effect.CHECKS, Effect.CHOICE, Effect.CONTROL_FLOW),
    *(Effect.PRINT, Effect.SYSTEM, Effect.SUMMARY, Effect.COLLECTION),
}
_STATE = (Effect.VARIABLE, Effect.PLACEHOLDER, Effect.TABLE)
_STEADY_STEPS = {*datasets.STEPS} - {"shuffle", "repeat", "apply"}
_READS_RECORDS = re.compile(r"tf\.data\.((TFRecord|TextLine|FixedLengthRecord)Dataset|Dataset\.from_tensors)")
_REFLECTION = {"locals", "vars", "eval", "exec"}


class NotCached(Exception):
    """Raised with the reason why a pipeline gets no cache."""


@dataclass(frozen=True)
class FunctionSplit:
    """A mapped function whose first statements stay, and whose others go into a function behind the cache."""

    function: ast.FunctionDef
    fixed: tuple[ast.stmt, ...]
    rest: tuple[ast.stmt, ...]
    # The variables, or attributes of a variable, that the rest takes: each with its reads there.
    passed: dict[str, list[ast.expr]]
    # Where the function is also called outside the map.
    calls: tuple[ast.Call, ...] = ()
    # The call by which the mapped function hands its example on, and those arguments that the rest needs.
    through: ast.Call | None = None
    settings: Mapping[str, ast.expr] = field(default_factory=dict)


def check_is_fixed(origins: Origins, step: ast.Call) -> None:
    """Raise `NotCached` unless the step's function gives the same in every epoch."""
    for value in map(unbound, origins.of(step.args[0])):
        if isinstance(value, tree.Function | ast.Lambda):
            _check_code(origins, [value])
            continue
        name = spelled_as_tf(value.name) if isinstance(value, External) else ""
        if not _READS_RECORDS.fullmatch(name) and not (name and library.effects_of(name) <= _STEADY):
            raise NotCached(f"{tree.brief(step.args[0])} could not be followed")


def split_of(origins: Origins, step: ast.Call) -> FunctionSplit | None:
    """Return how to divide the map's function, or None if all of it is fixed. Raise `NotCached`."""
    try:
        check_is_fixed(origins, step)
        return None
    except NotCached as refusal:
        function, *others = origins.of(step.args[0])
        if others or not isinstance(function, ast.FunctionDef):
            raise
        if not _can_divide(origins, function, step.args[0]):
            raise
        calls = tuple(origins.calls.call_sites(function))
        given = function.args.args[: len(function.args.args) - len(function.args.defaults)]
        if split := _latest_split(origins, function, {parameter.arg for parameter in given}, {}):
            return replace(split, calls=calls)
        if not calls and (split := _split_of_helper(origins, function)):
            return split
        raise NotCached(f"{refusal}, and the code above that could not be set apart") from None


def _split_of_helper(origins: Origins, wrapper: ast.FunctionDef) -> FunctionSplit | None:
    """Return how to divide the helper, if the mapped function only calls that and is its only caller."""
    match wrapper.body:
        case [ast.Return(ast.Call(ast.Name() as name) as call)] if not arguments.unpacks(call):
            callees = origins.calls.callees(call)
        case _:
            return None
    helper = callees[0].function if len(callees) == 1 == len(origins.of(name)) else None
    if not isinstance(helper, ast.FunctionDef) or not _can_divide(origins, helper, name):
        return None
    if len(origins.calls.references(helper)) != 1 or wrapper.args.defaults:
        return None
    own, examples, settings = set(scopes.scope(wrapper).parameters), set(), {}
    for parameter in helper.args.args:
        default = callees[0].default(parameter)
        given = callees[0].argument(call, parameter) or (
            default if isinstance(default, ast.Constant) else None
        )
        if given and own & spelled(given):
            examples.add(parameter.arg)
        elif given and not any(isinstance(node, ast.Call) for node in ast.walk(given)):
            settings[parameter.arg] = given
    try:
        _check_code(origins, arguments.every_argument(call))
    except NotCached:
        return None
    split = _latest_split(origins, helper, examples, settings)
    return split and replace(split, through=call)


def _latest_split(
    origins: Origins, function: ast.FunctionDef, examples: set[str], settings: Mapping[str, ast.expr]
) -> FunctionSplit | None:
    """Return the split that leaves the least behind the cache.

    `examples` are the parameters that hold the example, and `settings` those that can be passed again.
    """
    counts = range(_steady_count(origins, function, examples), 0, -1)
    return next(filter(None, (_split_at(origins, function, n, examples, settings) for n in counts)), None)


def _check_code(origins: Origins, code: Sequence[ast.AST]) -> None:
    """Raise `NotCached` if the code, or what it calls, draws or reads anything that may change."""
    found = effects.scan(origins, code)
    for effect in sorted(found.effects.keys() - _STEADY, key=lambda effect: effect.value):
        for node in found.effects[effect]:
            if effect is not Effect.UNKNOWN or not _builds_a_dataset(origins, node):
                does = "draws at random" if effect is Effect.RANDOM else "may differ between epochs"
                raise NotCached(f"{tree.brief(getattr(node, 'func', node))} {does}")
    inside = [*code, *found.functions, *found.lambdas]
    reads = [read for root in inside for read in tree.walk(root) if isinstance(read, scopes.Variable)]
    outer = [read for read in reads if scopes.is_read(read) and _is_from_outside(origins, read, inside)]
    values = [value for read in outer for value in origins.with_mutations(read)]
    for capture in captures.captures_of(origins, values, inside):
        if capture.effect in _STATE:
            raise NotCached(f"it uses {tree.brief(capture.maker)}, which may differ between epochs")


def _is_from_outside(origins: Origins, read: scopes.Variable, inside: Sequence[ast.AST]) -> bool:
    """Whether the read is of a free variable or its attribute, or of a field of the project's objects."""
    if isinstance(read, ast.Name):
        return not all(tree.within(binding.node, inside) for binding in scopes.bindings_of(read))
    if isinstance(read.value, scopes.Variable) and _is_from_outside(origins, read.value, inside):
        return True
    return any(isinstance(owner, Instance) for owner in origins.of(read.value))


def _builds_a_dataset(origins: Origins, call: ast.AST) -> bool:
    """Whether the call opens a file of records, or is a step on those that keeps their order."""
    if not isinstance(call, ast.Call):
        return False
    steps = datasets.steps_behind(origins, call)
    return (
        bool(steps)
        and all(
            _READS_RECORDS.fullmatch(name) if (name := origins.external(step.func)) else _is_steady_step(step)
            for step in steps
        )
        and any(origins.external(step.func) for step in steps)
    )


def _is_steady_step(step: ast.Call) -> bool:
    """Whether the step keeps the order, and any function that it takes is one that `scan` follows."""
    takes_function = tree.last_name(step.func) in ("map", "flat_map", "interleave", "filter")
    is_seen = all(isinstance(given, ast.Lambda) or effects.may_be_function(given) for given in step.args[:1])
    return tree.last_name(step.func) in _STEADY_STEPS and (is_seen or not takes_function)


def _can_divide(origins: Origins, function: ast.FunctionDef, use: ast.expr) -> bool:
    """Whether a second function can stand beside this one, and all of its users can be given that."""
    home = tree.scope_of(function)
    others = [node for node in origins.calls.references(function) if node is not use]
    is_at_hand = all(
        isinstance(node, ast.Name) and tree.source_of(node) is tree.source_of(function)
        for node in (use, *others)
    )
    names = [tree.last_name(getattr(decorator, "func", decorator)) for decorator in function.decorator_list]
    return (
        is_at_hand
        and all(tree.call_of(node) and not tree.contains(function, node) for node in others)
        and not isinstance(home, ast.ClassDef)
        and {*names} <= {"do_not_convert"}
        and not scopes.scope(function).declared
        and _REFLECTION.isdisjoint(spelled(function))
    )


def _steady_count(origins: Origins, function: ast.FunctionDef, given: set[str]) -> int:
    """Return how many of the function's first statements do the same to an example in every epoch."""
    examples = {*given}
    for count, statement in enumerate(function.body):
        if any(isinstance(node, ast.Return) for node in tree.walk_scope(statement)):
            return count
        if examples & spelled(statement):
            examples |= written(statement)
            try:
                _check_code(origins, [statement])
            except NotCached:
                return count
    return 0


def _split_at(
    origins: Origins, function: ast.FunctionDef, count: int, given: set[str], settings: Mapping[str, ast.expr]
) -> FunctionSplit | None:
    """Return the split after so many statements, if all that crosses it can pass through a dataset."""
    fixed, examples = _needed(given, function.body[:count])
    rest = [statement for statement in function.body if statement not in fixed]
    overtaken = [statement for statement in rest if statement in function.body[:count]]
    if not any(isinstance(node, ast.Call) for statement in fixed for node in tree.walk(statement)):
        return None
    if any(spelled(statement) & written(other) for statement in overtaken for other in fixed):
        return None
    try:
        _check_code(origins, fixed)
    except NotCached:
        return None
    passed: dict[str, list[ast.expr]] = {}
    again: dict[str, ast.expr] = {}
    for name in taken_from([function.args, *fixed], rest):
        if name in settings and not any(name in written(statement) for statement in fixed):
            again[name] = settings[name]
            continue
        is_set = name in scopes.scope(function).parameters or scopes.scope(function).assigns(name, fixed)
        fields = _fields(origins, name, [function.args, *fixed], rest)
        if name not in examples or not is_set or not fields:
            return None
        passed |= fields
    return FunctionSplit(function, tuple(fixed), tuple(rest), passed, settings=again) if passed else None


def _needed(given: set[str], statements: list[ast.stmt]) -> tuple[list[ast.stmt], set[str]]:
    """Return the statements that work on the example or that those need, and the variables that hold it."""
    examples, found = {*given}, set[ast.stmt]()
    for statement in statements:
        if examples & spelled(statement):
            examples |= written(statement)
            found.add(statement)
    wanted: set[str] = set()
    for statement in reversed(statements):
        if statement in found or wanted & written(statement) or _is_docstring(statement):
            found.add(statement)
            wanted |= spelled(statement)
    return [statement for statement in statements if statement in found], examples


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)


def _fields(
    origins: Origins, name: str, before: Sequence[ast.AST], rest: Sequence[ast.stmt]
) -> dict[str, list[ast.expr]]:
    """Return the variable, or else each attribute that the rest reads of it, if those are tensors."""
    named = [
        node for root in rest for node in tree.walk(root) if isinstance(node, ast.Name) and node.id == name
    ]
    crossing = {
        binding
        for node in named
        for binding in scopes.bindings_of(node)
        if binding.kind is not scopes.BindingKind.OUTSIDE and tree.within(binding.node, before)
    }
    values = [
        value
        for binding in crossing
        if binding.kind is not scopes.BindingKind.PARAMETER
        for value in origins.bound(binding)
    ]
    if all(_can_pass(origins, value) for value in values):
        return {name: []}
    fields: dict[str, list[ast.expr]] = {}
    for node in named:
        field = tree.parent(node)
        if not isinstance(field, ast.Attribute) or not isinstance(field.ctx, ast.Load):
            return {}
        if structures_of(origins, field) != {Structure.TENSOR} or tree.call_of(field):
            return {}
        fields.setdefault(f"{name}.{field.attr}", []).append(field)
    return fields


def _can_pass(origins: Origins, value: Value) -> bool:
    """Whether the value comes out of a dataset as it went in. A shape would no longer be known."""
    maker = value.of if isinstance(value, Part) else value
    name = origins.external(maker.func) if isinstance(maker, ast.Call) else ""
    if name in ("tf.shape", "tf.size", "tf.rank") or (name and Effect.ASSERT in library.effects_of(name)):
        return False
    if isinstance(value, Mutation):
        return (
            isinstance(value.node, ast.AugAssign)
            or tree.last_name(getattr(value.node, "func", value.node)) == "set_shape"
        )
    is_features = maker is value and name.endswith("parse_single_example")
    return is_features or structures_among(origins, [value]) <= {Structure.TENSOR, Structure.NONE}
