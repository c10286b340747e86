"""Moved code runs at `map`, after the statements that stay. Neither may change what the other uses."""

import ast
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from migrate.analysis.slicing.consequences import is_built_twice
from migrate.analysis.slicing.mapped_code import MappedCode
from migrate.analysis.slicing.region import limit_of
from migrate.analysis.tf import effects, library
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tf.value_info.structures import Structure, structures_of
from migrate.model.declined import Declined
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.graphs import reachable
from migrate.semantic.scopes import BindingKind
from migrate.semantic.values import Instance, Package, Part, Value

_REFLECTION = ("globals", "vars", "exec", "execfile", "reload", "FLAGS", "parse_args")
_CHANGES_ARGUMENT = re.compile(
    r"builtins\.(setattr|delattr|next)|numpy\.(copyto|put\w*|place|fill_diagonal|\w+\.at)|.*\.shuffle"
    r"|(heapq|bisect|operator|itertools|json|c?[pP]ickle|csv)\..*"
)
_IMMUTABLE = {Structure.TENSOR, Structure.INTEGER, Structure.FLOAT, Structure.TUPLE, Structure.NONE}


@dataclass(frozen=True)
class VariableName:
    """Any variable of this name."""

    name: str


@dataclass(frozen=True)
class AttributeName:
    """The attribute of this name, on any object."""

    name: str


class ProcessState(Enum):
    """State that belongs to no one name or object."""

    ANY_VARIABLE = auto()
    RANDOM = auto()
    SYSTEM = auto()
    UNKNOWN_CODE = auto()


# What code can read and write. A mutable object is known by the expression that makes it, or by its class.
State = VariableName | AttributeName | ProcessState | ast.expr | Instance

_DESCRIPTIONS = {
    ProcessState.ANY_VARIABLE: "variables that it does not name",
    ProcessState.RANDOM: "the state of Python's random numbers",
    ProcessState.SYSTEM: "files or the environment",
    ProcessState.UNKNOWN_CODE: "the state of unknown code",
}


def _describe(state: State) -> str:
    """Return the words for the state in a message."""
    match state:
        case VariableName(name):
            return f"`{name}`"
        case AttributeName(name):
            return f"the attribute `{name}`"
        case ProcessState():
            return _DESCRIPTIONS[state]
    return "a container or iterator"


def check(mapped: MappedCode) -> None:
    """Decline if delaying the mapped code, or building it twice, changes what Python code sees."""
    for unit, shared in conflicts(mapped):
        reason = f"this changes {min(map(_describe, shared))}, after per-example code has read it"
        raise Declined(
            unit, reason, "Move this statement above the read or below the batcher, then run fix again."
        )
    shared_body = mapped.stream.shared_body
    if shared_body and shared_body.outside and not shared_body.outside_from:
        _check_can_be_built_twice(mapped, [*shared_body.body.statements], Effect.PYTHON_RANDOM)
    elif is_built_twice(mapped):
        _check_can_be_built_twice(mapped, mapped.code)


def _check_can_be_built_twice(mapped: MappedCode, code: list[ast.AST], *more: Effect) -> None:
    """Decline if code that is built twice counts, draws random numbers or reads on in a file."""
    for counter in _counters(mapped, code):
        reason = "this would count twice, since the code is built for the batches and again outside them"
        raise Declined(counter, reason, "Count above the read, then run fix again.")
    for node in _with_callees(mapped, code):
        found = effects.effects_of_call(mapped.origins, node) if isinstance(node, ast.Call) else set()
        is_drawn = found.intersection(more) or ProcessState.RANDOM in _process_state(mapped, node)
        if isinstance(node, ast.expr) and (is_drawn or _advances(mapped, node, code)):
            reason = "this Python random value would be drawn twice: for the batches and outside them"
            raise Declined(node, reason, "Draw it above the read, then run fix again.")


def _counters(mapped: MappedCode, code: list[ast.AST]) -> Iterator[ast.Attribute]:
    """Yield the attributes that the code's callees update from their own old value, as counters do."""
    for node in _with_callees(mapped, code):
        if (
            isinstance(node, ast.Attribute)
            and isinstance(node.ctx, ast.Store)
            and not tree.within(node, code)
        ):
            statement = tree.statement_of(node)
            reads = [
                part
                for part in ast.walk(statement)
                if isinstance(part, ast.Attribute) and scopes.is_read(part)
            ]
            if any(
                read.attr == node.attr and Structure.TENSOR not in structures_of(mapped.origins, read)
                for read in reads
            ):
                yield node


def _advances(mapped: MappedCode, node: ast.expr, code: list[ast.AST]) -> bool:
    """Whether the node's method call advances a random generator or an open file from outside the code."""
    if (
        not isinstance(node, scopes.Variable)
        or not tree.method_call_on(node)
        or not _may_change(mapped, node)
    ):
        return False
    makers = [
        made for made in _objects(mapped, node) if isinstance(made, ast.Call) and not tree.within(made, code)
    ]
    return any(
        effects.effects_of_call(mapped.origins, maker) & {Effect.PYTHON_RANDOM, Effect.SYSTEM}
        for maker in makers
    )


def conflicts(mapped: MappedCode) -> Iterator[tuple[ast.stmt, set[State]]]:
    """Yield each staying statement that the moved code cannot be delayed past, with the state that they
    share.
    """
    early = mapped.stream.mapped_after
    limit = tree.end(early) if early else max(map(limit_of, mapped.region.exits))
    for unit in _outside_the_map(mapped):
        delayed = [node for node in mapped.code if tree.start(node) < tree.start(unit)]
        is_overtaking = delayed and tree.start(tree.statement_of(unit)) <= limit
        if is_overtaking and (shared := conflicting_state(mapped, [unit], delayed)):
            yield tree.statement_of(unit), shared


def _outside_the_map(mapped: MappedCode) -> Iterator[ast.expr | ast.stmt]:
    """Yield the statements that stay, and the batcher's other arguments."""
    region = mapped.region
    yield from (unit for unit in region.staying(set(mapped.units)) if not isinstance(unit, tree.Function))
    for call in (exit_.node for exit_ in region.exits if not mapped.stream.mapped_after):
        for given in arguments.every_argument(call) if isinstance(call, ast.Call) else ():
            if not any(tree.contains(given, value) or tree.contains(value, given) for value in region.values):
                yield given


def conflicting_state(mapped: MappedCode, staying: Sequence[ast.AST], delayed: list[ast.AST]) -> set[State]:
    """Return the state that the staying code writes and the delayed code reads, or the other way round."""

    def union_over(ask: Callable[..., Iterable[State]], pieces: Sequence[ast.AST]) -> set[State]:
        """Return the union of a query's answers for the pieces, cached since each staying statement asks
        again.
        """
        answers = (mapped.memo((ask, piece), partial(ask, mapped, [piece])) for piece in pieces)
        return set().union(*answers)

    written = union_over(_writes, staying)
    found = written & union_over(_reads, delayed) if written else set()
    changed = union_over(_mutations, delayed)
    return found | changed.intersection(union_over(_reads, staying)) if changed else found


def _mutations(mapped: MappedCode, code: list[ast.AST]) -> Iterator[State]:
    """Yield the objects that the code may mutate, and the counters that it updates."""
    yield from (state for state in _writes(mapped, code) if isinstance(state, ast.expr | Instance))
    yield from (AttributeName(counter.attr) for counter in _counters(mapped, code))


def _with_callees(mapped: MappedCode, code: list[ast.AST]) -> Iterator[ast.AST]:
    """Yield the nodes of the code and of its callees, but not what a constructor stores on its new object."""
    found = effects.scan(mapped.origins, code, mapped.sources)
    fresh = {
        binding.node
        for function in found.functions
        if function.name == "__init__"
        for binding in scopes.scope(function).attribute_bindings()
    }
    roots = (*code, *found.functions, *found.lambdas)
    return (node for root in roots for node in tree.walk_scope(root, mapped.sources | fresh))


def _writes(mapped: MappedCode, code: list[ast.AST]) -> Iterator[State]:
    """Yield all state that the code or its callees may write."""
    for node in _with_callees(mapped, [node for node in code if not isinstance(node, ast.ClassDef)]):
        yield from _names_assigned(mapped, node)
        if isinstance(node, scopes.Variable) and _may_change(mapped, node):
            yield from _objects(mapped, node)
        yield from _process_state(mapped, node)


def _names_assigned(mapped: MappedCode, node: ast.AST) -> Iterator[State]:
    """Yield the variables and attributes that the node assigns, where other code can see them."""
    if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
        yield AttributeName(node.attr)
        if any(isinstance(owner, Package) for owner in mapped.origins.of(node.value)):
            yield VariableName(node.attr)
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        scope = scopes.scope_at(node)
        if scope is mapped.region.scope or node.id in scope.declared:
            yield VariableName(node.id)
    elif isinstance(node, ast.Call) and tree.last_name(node.func) == "setattr" and node.args[1:]:
        names = [value.value for value in mapped.origins.of(node.args[1]) if isinstance(value, ast.Constant)]
        for name in map(str, names):
            yield AttributeName(name)
            yield VariableName(name)
    elif isinstance(node, ast.Call) and _called(mapped, node) in _REFLECTION:
        yield ProcessState.ANY_VARIABLE


def _called(mapped: MappedCode, call: ast.Call) -> str:
    """Return the last name of the called function, with an import's alias resolved."""
    return mapped.origins.external(call.func).rpartition(".")[2] or tree.last_name(call.func)


def _may_change(mapped: MappedCode, node: scopes.Variable) -> bool:
    """Whether this use of the variable may mutate its object. A use that is not understood may."""
    origins, outer = mapped.origins, tree.parent(node)
    if scopes.changes_contents(node):
        return not isinstance(scopes.mutation_of(node), ast.Attribute)
    if isinstance(outer, ast.AugAssign) and outer.target is node:
        return not structures_of(origins, node) <= _IMMUTABLE
    if method := tree.method_call_on(node):
        is_followed = origins.calls.callees(method[1]) or origins.externals(method[1].func)
        is_known = is_followed or method[0] in library.READING_METHODS
        return not is_known and structures_of(origins, node) != {Structure.TENSOR}
    if isinstance(outer, ast.For | ast.comprehension) and outer.iter is node:
        return not structures_of(origins, node) - {Structure.UNKNOWN}
    call = arguments.call_given(node)
    if not call or structures_of(origins, node) <= _IMMUTABLE:
        return False
    is_output = isinstance(outer, ast.keyword) and outer.arg == "out"
    is_changer = is_output or bool(_CHANGES_ARGUMENT.fullmatch(origins.external(call.func)))
    return is_changer or Effect.UNKNOWN in effects.effects_of_call(origins, call)


def _reads(mapped: MappedCode, code: list[ast.AST]) -> Iterator[State]:
    """Yield all state that the code or its callees may read."""
    yield ProcessState.ANY_VARIABLE
    for node in _with_callees(mapped, code):
        if isinstance(node, ast.Attribute) and not tree.call_of(node):
            yield AttributeName(node.attr)
        if isinstance(node, ast.Name):
            seen = [
                binding
                for binding in scopes.bindings_of(node)
                if binding.kind is not BindingKind.OUTSIDE and binding not in mapped.bindings
            ]
            if any(
                scopes.owner_of(binding) is not tree.scope_of(node) or tree.within(node, code)
                for binding in seen
            ):
                yield VariableName(node.id)
        if isinstance(node, ast.Subscript) or (isinstance(node, scopes.Variable) and scopes.is_read(node)):
            yield from (made for made in _objects(mapped, node) if not _is_made_in(mapped, made))
        if isinstance(node, ast.Attribute) and node.attr == "environ":
            yield ProcessState.SYSTEM
        yield from _process_state(mapped, node)


def _is_made_in(mapped: MappedCode, made: ast.expr | Instance) -> bool:
    """Whether the object is made by the mapped code or its callees."""
    return isinstance(made, ast.expr) and tree.within(made, [*mapped.code, *mapped.scan.functions])


def _objects(mapped: MappedCode, node: ast.expr) -> Iterable[ast.expr | Instance]:
    """Yield what makes the node's object. A slice or a reshaped array shares its memory with the whole."""

    def wholes(value: Value) -> Iterable[Value]:
        return mapped.origins.of(whole) if (whole := _viewed(value)) else ()

    for value in reachable(mapped.origins.of(node), wholes):
        if isinstance(value, Instance):
            yield Instance(value.of)
        elif isinstance(value, ast.expr) and not isinstance(value, ast.Constant):
            yield value


def _viewed(value: Value) -> ast.expr | None:
    """Return the array or container whose memory the value may share, or None."""
    match value:
        case ast.Subscript(value=whole) | ast.Call(func=ast.Attribute(whole, "ravel" | "view" | "reshape")):
            return whole
        case ast.Call(func=ast.Attribute(attr="asarray"), args=[whole, *_]) | Part(of=whole):
            return whole
    return None


def _process_state(mapped: MappedCode, node: ast.AST) -> Iterator[State]:
    """Yield the process-wide state that the node uses, such as files or the random generator."""
    if isinstance(node, ast.Subscript) and tree.last_name(node.value) == "environ":
        yield ProcessState.SYSTEM
    if not isinstance(node, ast.Call):
        return
    found = effects.effects_of_call(mapped.origins, node)
    if Effect.SYSTEM in found:
        yield ProcessState.SYSTEM
    if Effect.UNKNOWN in found:
        yield ProcessState.UNKNOWN_CODE
    # The order of draws matters only if they are meant to repeat.
    seeds = r"(?<!\w)seed(?=\()"
    if Effect.PYTHON_RANDOM in found and any(mapped.origins.program.mentioning(seeds, node, is_pattern=True)):
        yield ProcessState.RANDOM
