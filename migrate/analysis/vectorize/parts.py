"""Where some code has to stay per example: what can run on batches before it, and what after it."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from migrate.analysis.tf import effects
from migrate.analysis.tf.value_info.sparse import sparse
from migrate.analysis.tf.value_info.structures import Structure, structures_of
from migrate.analysis.vectorize import ops, required
from migrate.analysis.vectorize.abstract_values import NotProven, require
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.origins import Origins

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div)
_CASTS = re.compile(r"tf\.(.*\.)?(cast|convert_image_dtype|to_(float|double|int32|int64))")
_BY_VALUE = re.compile(r"tf\.(math\.)?(add|subtract|multiply|divide|truediv|maximum|minimum|clip_by_value)")


def calls_in(origins: Origins, code: Sequence[ast.AST]) -> list[tuple[str, ast.Call]]:
    """Return the calls in the code and in its callees, each after its library name."""
    roots = [*code, *effects.scan(origins, code).functions]
    calls = (node for root in roots for node in tree.walk_scope(root) if isinstance(node, ast.Call))
    return [(origins.external(call.func), call) for call in calls]


def widens_a_buffer(origins: Origins, middle: Sequence[ast.AST], tail: Sequence[ast.AST]) -> bool:
    """Whether the tail casts decoded bytes, so that without it a shuffle holds a quarter as much."""
    before = [name for name, _ in calls_in(origins, middle)]
    has_floats = any(
        re.search(r"resize_(?!.*crop_or_pad)|standardiz|convert_image|to_float", name) for name in before
    )
    # With names of files, the shuffle comes first anyway.
    return (
        not has_floats
        and not any(name.endswith("read_file") for name in before)
        and any(_CASTS.fullmatch(name) for name, _ in calls_in(origins, tail))
    )


def spelled(node: ast.AST) -> set[str]:
    """Return all names that occur under the node."""
    return {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}


def written(node: ast.AST) -> set[str]:
    """Return the names that the node binds or mutates."""
    names = [part for part in ast.walk(node) if isinstance(part, ast.Name)]
    found = {name.id for name in names if not isinstance(name.ctx, ast.Load) or scopes.changes_contents(name)}
    defined = [part for part in ast.walk(node) if isinstance(part, tree.Function | ast.ClassDef | ast.alias)]
    return found | {
        getattr(definition, "asname", None) or definition.name.partition(".")[0] for definition in defined
    }


def _can_move_past(statement: ast.AST, others: Sequence[ast.AST]) -> bool:
    """Whether neither the statement nor any of the others writes a name that the other side uses."""
    return not any(
        written(other) & spelled(statement) or written(statement) & spelled(other) for other in others
    )


def leading(
    origins: Origins, statements: Sequence[ast.stmt], is_proven: Callable[[list[ast.stmt]], bool]
) -> list[ast.stmt]:
    """Return the statements that can run on a batch, and can come before all the others."""
    head: list[ast.stmt] = []
    rest: list[ast.stmt] = []
    for statement in statements:
        is_free = _can_move_past(statement, rest)
        (head if is_free and is_proven([*head, statement]) else rest).append(statement)
        if statement in rest and not _is_tensor_code(origins, statement):
            break
    return head


def _is_tensor_code(origins: Origins, statement: ast.stmt) -> bool:
    """Whether the statement calls nothing but TensorFlow.

    Other code may change what a statement reads without naming it, so nothing moves past that.
    """
    calls = [node.func for node in ast.walk(statement) if isinstance(node, ast.Call)]
    return all(
        origins.external(function).startswith("tf.") or tree.last_name(function) == "set_shape"
        for function in calls
    )


def taken_from(earlier: Sequence[ast.AST], later: Sequence[ast.AST]) -> list[str]:
    """Return the variables that the later code reads from the earlier, in order of assignment."""
    found: dict[str, tuple[int, int]] = {}
    for node in (part for root in later for part in ast.walk(root) if isinstance(part, ast.Name)):
        if not isinstance(node.ctx, ast.Store) or isinstance(tree.parent(node), ast.AugAssign):
            for binding in scopes.bindings_of(node):
                if binding.kind is not scopes.BindingKind.OUTSIDE and tree.within(binding.node, earlier):
                    found[node.id] = min(
                        found.get(node.id, tree.start(binding.node)), tree.start(binding.node)
                    )
    return sorted(found, key=found.__getitem__)


class Tail:
    """Finds the elementwise code at a stream's end, which needs to know nothing of its tensors' shapes."""

    def __init__(self, origins: Origins, own: Sequence[ast.AST]) -> None:
        """Take `own`, which is all the code of the stream."""
        self._origins, self._own = origins, own

    def last(self, statements: Sequence[ast.stmt], result: ast.expr) -> list[ast.stmt]:
        """Return the elementwise statements that can wait until after all the others."""
        tail: list[ast.stmt] = []
        rest: list[ast.stmt] = []
        for statement in reversed(statements):
            is_free = _can_move_past(statement, rest)
            # What the result does not need may be of any size, and so cannot be batched.
            is_needed = taken_from([statement], [*tail, result])
            (tail if is_free and is_needed and self._statement(statement) else rest).insert(0, statement)
            if statement in rest and not _is_tensor_code(self._origins, statement):
                break
        return tail

    def _statement(self, statement: ast.stmt) -> int:
        """Count the ops of an elementwise assignment. Return 0 for any other statement."""
        match statement:
            case ast.Assign(targets=[ast.Name()], value=value):
                return self.op_count(value) or 0
            case ast.AugAssign(target=ast.Name() as target, op=operator, value=value):
                return self.op_count(ast.BinOp(target, operator, value)) or 0
        return 0

    def total(self, statements: Sequence[ast.stmt], values: Sequence[ast.expr]) -> int:
        """Count the ops in the statements and values. Raise NotProven if a value is not elementwise."""
        counts = [self.op_count(value) for value in values]
        require(None not in counts)
        return sum(map(self._statement, statements)) + sum(filter(None, counts))

    def op_count(self, node: ast.expr) -> int | None:
        """Count the ops of an elementwise expression on one tensor of the example. None for any other."""
        if isinstance(node, ast.Name):
            return 0 if self._is_tensor(node) else None
        with suppress(NotProven):
            operands, others = self._parts(node)
            counts = [self.op_count(operand) for operand in operands]
            plain = [operand for operand, found in zip(operands, counts, strict=True) if found is None]
            require(len(plain) == len(operands) - 1 and all(map(self._is_from_outside, [*plain, *others])))
            require(not any(required.rank(self._origins, operand) for operand in plain))
            return sum(filter(None, counts)) + 1
        return None

    def _parts(self, node: ast.expr) -> tuple[list[ast.expr], list[ast.expr]]:
        """Return the operands of an elementwise op and its other arguments, or raise NotProven."""
        if isinstance(node, ast.BinOp) and isinstance(node.op, _ARITHMETIC):
            return [node.left, node.right], []
        if not isinstance(node, ast.Call) or arguments.unpacks(node):
            raise NotProven
        name = self._origins.external(node.func)
        require(name in ops.OPS)
        given = ops.bind(ops.OPS[name], node.args, node.keywords)
        if _BY_VALUE.fullmatch(name):
            return [argument for key, argument in given.items() if key != "name"], [*_at(given, "name")]
        require(_CASTS.fullmatch(name) or (name == "tf.one_hot" and "axis" not in given))
        require(
            name == "tf.one_hot" or all(ops.is_wide(self._origins, dtype) for dtype in _at(given, "dtype"))
        )
        first, *others = given.values()
        return [first], others

    def _is_tensor(self, node: ast.Name) -> bool:
        """Whether the name holds a dense tensor that the stream's code has made."""
        origins, bindings = self._origins, scopes.bindings_of(node)
        is_own = all(tree.within(binding.node, self._own) for binding in bindings)
        return is_own and structures_of(origins, node) == {Structure.TENSOR} and not sparse(origins, node)

    def _is_from_outside(self, node: ast.expr) -> bool:
        """Whether the expression uses nothing of the stream, and calls nothing but makers of constants.

        Other calls may draw or count.
        """
        calls = [part for part in ast.walk(node) if isinstance(part, ast.Call)]
        is_constant = all(
            self._origins.external(function.func) in ("tf.constant", "builtins.float") for function in calls
        )
        return is_constant and not taken_from(self._own, [node])


def _at(given: dict[str, ast.expr], key: str) -> Iterator[ast.expr]:
    """Yield the argument for the key, if there is one."""
    yield from [given[key]] if key in given else []
