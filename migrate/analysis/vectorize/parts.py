"""Where some code has to stay per example: what can run on batches before it, and what after it."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from migrate.analysis.tf import effects
from migrate.analysis.tf.sparse import sparse
from migrate.analysis.tf.structures import Structure, structures_of
from migrate.analysis.vectorize import constants, ops
from migrate.analysis.vectorize.abstract_values import NotProven, require
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.origins import Origins

_ARITHMETIC = (ast.Add, ast.Sub, ast.Mult, ast.Div)
_CASTS = re.compile(r"tf\.(.*\.)?(cast|convert_image_dtype|to_(float|double|int32|int64))")
_BY_VALUE = re.compile(r"tf\.(math\.)?(add|subtract|multiply|divide|truediv|maximum|minimum|clip_by_value)")


def calls_in(origins: Origins, code: Sequence[ast.AST]) -> list[tuple[str, ast.Call]]:
    roots = [*code, *effects.scan(origins, code).functions]
    calls = (each for root in roots for each in tree.walk_scope(root) if isinstance(each, ast.Call))
    return [(origins.external(each.func), each) for each in calls]


def widens_a_buffer(origins: Origins, middle: Sequence[ast.AST], tail: Sequence[ast.AST]) -> bool:
    """Whether the tail casts decoded bytes, so that without it a shuffle holds a quarter as much."""
    before = [name for name, _ in calls_in(origins, middle)]
    has_floats = any(
        re.search(r"resize_(?!.*crop_or_pad)|standardiz|convert_image|to_float", e) for e in before
    )
    # With names of files, the shuffle comes first anyway.
    return (
        not has_floats
        and not any(each.endswith("read_file") for each in before)
        and any(_CASTS.fullmatch(name) for name, _ in calls_in(origins, tail))
    )


def _spelled(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _written(node: ast.AST) -> set[str]:
    """With what it may change in place, as by `set_shape`."""
    names = [each for each in ast.walk(node) if isinstance(each, ast.Name)]
    found = {e.id for e in names if not isinstance(e.ctx, ast.Load) or scopes.changes_contents(e)}
    defined = [each for each in ast.walk(node) if isinstance(each, tree.Function | ast.ClassDef | ast.alias)]
    return found | {getattr(each, "asname", None) or each.name.partition(".")[0] for each in defined}


def leading(
    origins: Origins, statements: Sequence[ast.stmt], is_proven: Callable[[list[ast.stmt]], bool]
) -> list[ast.stmt]:
    """The statements that can run on a batch, and can come before all the others."""
    head: list[ast.stmt] = []
    rest: list[ast.stmt] = []
    for each in statements:
        is_free = not any(_written(e) & _spelled(each) or _written(each) & _spelled(e) for e in rest)
        (head if is_free and is_proven([*head, each]) else rest).append(each)
        if each in rest and not _is_tensor_code(origins, each):
            break
    return head


def _is_tensor_code(origins: Origins, statement: ast.stmt) -> bool:
    """Other code may change what a statement reads without naming it, so nothing moves past that."""
    calls = [each.func for each in ast.walk(statement) if isinstance(each, ast.Call)]
    return all(origins.external(e).startswith("tf.") or tree.last_name(e) == "set_shape" for e in calls)


def taken_from(earlier: Sequence[ast.AST], later: Sequence[ast.AST]) -> list[str]:
    """The variables that the later code reads from the earlier, in the order in which they were set."""
    found: dict[str, tuple[int, int]] = {}
    for node in (each for root in later for each in ast.walk(root) if isinstance(each, ast.Name)):
        if not isinstance(node.ctx, ast.Store) or isinstance(tree.parent(node), ast.AugAssign):
            for binding in scopes.bindings_of(node):
                if binding.kind is not scopes.BindingKind.OUTSIDE and tree.within(binding.node, earlier):
                    found[node.id] = min(
                        found.get(node.id, tree.start(binding.node)), tree.start(binding.node)
                    )
    return sorted(found, key=found.__getitem__)


class Tail:
    """Code that treats each value of a tensor by itself, and so needs to know nothing of its shape."""

    def __init__(self, origins: Origins, own: Sequence[ast.AST]) -> None:
        """`own` is all the code of the stream."""
        self._origins, self._own = origins, own

    def last(self, statements: Sequence[ast.stmt], result: ast.expr) -> list[ast.stmt]:
        """The statements that can wait until after all the others."""
        tail: list[ast.stmt] = []
        rest: list[ast.stmt] = []
        for each in reversed(statements):
            is_free = not any(_written(e) & _spelled(each) or _written(each) & _spelled(e) for e in rest)
            # What the result does not need may be of any size, and so cannot be batched.
            is_needed = taken_from([each], [*tail, result])
            (tail if is_free and is_needed and self._statement(each) else rest).insert(0, each)
            if each in rest and not _is_tensor_code(self._origins, each):
                break
        return tail

    def _statement(self, statement: ast.stmt) -> int:
        match statement:
            case ast.Assign(targets=[ast.Name()], value=value):
                return self.op_count(value) or 0
            case ast.AugAssign(target=ast.Name() as target, op=operator, value=value):
                return self.op_count(ast.BinOp(target, operator, value)) or 0
        return 0

    def total(self, statements: Sequence[ast.stmt], values: Sequence[ast.expr]) -> int:
        """The number of ops in all of these, each of which has to qualify."""
        counts = [self.op_count(each) for each in values]
        require(None not in counts)
        return sum(map(self._statement, statements)) + sum(filter(None, counts))

    def op_count(self, node: ast.expr) -> int | None:
        """None unless it is such code, on one tensor of the example."""
        if isinstance(node, ast.Name):
            return 0 if self._is_tensor(node) else None
        with suppress(NotProven):
            operands, others = self._parts(node)
            counts = [self.op_count(each) for each in operands]
            plain = [each for each, found in zip(operands, counts, strict=True) if found is None]
            require(len(plain) == len(operands) - 1 and all(map(self._is_from_outside, [*plain, *others])))
            require(not any(constants.rank(self._origins, each) for each in plain))
            return sum(filter(None, counts)) + 1
        return None

    def _parts(self, node: ast.expr) -> tuple[list[ast.expr], list[ast.expr]]:
        """The operands, and the op's other arguments."""
        if isinstance(node, ast.BinOp) and isinstance(node.op, _ARITHMETIC):
            return [node.left, node.right], []
        if not isinstance(node, ast.Call) or arguments.unpacks(node):
            raise NotProven
        name = self._origins.external(node.func)
        require(name in ops.OPS)
        given = ops.bind(ops.OPS[name], node.args, node.keywords)
        if _BY_VALUE.fullmatch(name):
            return [each for key, each in given.items() if key != "name"], [*_at(given, "name")]
        require(_CASTS.fullmatch(name) or (name == "tf.one_hot" and "axis" not in given))
        require(name == "tf.one_hot" or all(ops.is_wide(self._origins, each) for each in _at(given, "dtype")))
        first, *others = given.values()
        return [first], others

    def _is_tensor(self, node: ast.Name) -> bool:
        """A dense one, that the stream's code has made."""
        origins, bindings = self._origins, scopes.bindings_of(node)
        is_own = all(tree.within(each.node, self._own) for each in bindings)
        return is_own and structures_of(origins, node) == {Structure.TENSOR} and not sparse(origins, node)

    def _is_from_outside(self, node: ast.expr) -> bool:
        """And free of calls, which may draw or count, but for those that make a constant."""
        calls = [each for each in ast.walk(node) if isinstance(each, ast.Call)]
        is_constant = all(self._origins.external(e.func) in ("tf.constant", "builtins.float") for e in calls)
        return is_constant and not taken_from(self._own, [node])


def _at(given: dict[str, ast.expr], key: str) -> Iterator[ast.expr]:
    yield from [given[key]] if key in given else []
