"""Runs per-example code on what is known of its tensors. Whatever it does not know ends the proof."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from migrate.analysis.tf.structures import Structure, structures_of
from migrate.analysis.vectorize import constants, ops
from migrate.analysis.vectorize.abstract_values import (
    PLAIN,
    Columns,
    NotProven,
    Rows,
    Value,
    computed,
    require,
    rows,
)
from migrate.model.pipeline import AxisEdit, AxisEditKind
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.tree import Function

_OPERATORS = (ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.BitAnd, ast.BitOr)
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
# The variables that hold something of the example.
Names = dict[str, Value]


class Proof:
    def __init__(self, origins: Origins, given: Mapping[ast.AST, Value], reading: Iterable[ast.AST]) -> None:
        """`given` is what the read gives. `reading` are the read and the calls that lead to it."""
        self.origins, self._given = origins, given
        self._reading = {each for node in reading for each in tree.lineage(node)}
        self.edits: list[AxisEdit] = []
        self.op_count = 0
        # The project's functions that get a batch, and the edits that each call of them needs.
        self.calls: dict[Function, dict[ast.Call, frozenset[AxisEdit]]] = defaultdict(dict)
        self._open: list[Function] = []

    def run(self, statements: Sequence[ast.stmt], names: Names) -> None:
        for each in statements:
            if not self._touches(each, names):
                _pass_over(each)
                continue
            match each:
                case ast.Assign(targets=[target], value=value):
                    self._assign(target, self.value(value, names), names)
                case ast.AugAssign(target=ast.Name() as target, op=operator, value=value):
                    require(isinstance(operator, _OPERATORS) and target.id in names)
                    names[target.id] = self._elementwise([target, value], names)
                case ast.Expr(ast.Call(ast.Attribute(ast.Name() as target, "set_shape")) as call):
                    names[target.id] = self._op(ops.OPS["tf.ensure_shape"], call, [target, *call.args], names)
                case ast.With(items=items, body=body):
                    require(not any(self._touches(item, names) for item in items))
                    self.run(body, names)
                case ast.If(test=test, body=body, orelse=orelse):
                    require(not self._touches(test, names))
                    other = dict(names)
                    self.run(body, names)
                    self.run(orelse, other)
                    require(names == other)
                case _:
                    raise NotProven

    def _touches(self, node: ast.AST, names: Names) -> bool:
        return node in self._reading or any(isinstance(e, ast.Name) and e.id in names for e in ast.walk(node))

    def _assign(self, target: ast.expr, value: Value, names: Names) -> None:
        if isinstance(target, ast.Name):
            names[target.id] = value
            if value is PLAIN:
                del names[target.id]
            return
        if not isinstance(target, ast.Tuple | ast.List):
            raise NotProven
        items = [value.item] * len(target.elts) if isinstance(value, Columns) else value
        if not isinstance(items, list | tuple) or len(items) != len(target.elts):
            raise NotProven
        for each, item in zip(target.elts, items, strict=True):
            self._assign(each, item, names)

    def value(self, node: ast.expr, names: Names) -> Value:
        if node in self._given:
            return self._given[node]
        if not self._touches(node, names):
            return PLAIN
        match node:
            case ast.Name():
                return names[node.id]
            case ast.Tuple(elts=items) | ast.List(elts=items):
                require(not any(isinstance(each, ast.Starred) for each in items))
                return tuple(self.value(each, names) for each in items)
            case ast.Dict(keys=keys, values=values):
                pairs = zip(keys, values, strict=True)
                return {constants.key(self.origins, k): self.value(v, names) for k, v in pairs}
            case ast.BinOp(left, operator, right) if isinstance(operator, _OPERATORS):
                return self._elementwise([left, right], names)
            case ast.Compare(left, [operator], [right]) if isinstance(operator, _ORDERINGS):
                return self._elementwise([left, right], names)
            case ast.UnaryOp(ast.Invert(), operand):
                return self._elementwise([operand], names)
            case ast.Subscript():
                require(not self._touches(node.slice, names))
                return self._item(node, self.value(node.value, names))
            case ast.Call() if not arguments.unpacks(node) and not self._touches(node.func, names):
                op = ops.OPS.get(self.origins.external(node.func))
                return self._op(op, node, node.args, names) if op else self._call(node, names)
        raise NotProven

    def _elementwise(self, nodes: Sequence[ast.expr], names: Names) -> Rows:
        self.op_count += 1
        return ops.elementwise(self.origins, [(each, self.value(each, names)) for each in nodes])

    def _item(self, node: ast.Subscript, whole: Value) -> Value:
        index = node.slice
        if isinstance(whole, Columns):
            return whole if isinstance(index, ast.Slice) else whole.item
        if isinstance(whole, Mapping):
            key = constants.key(self.origins, index)
            require(key in whole)
            return whole[key]
        if isinstance(whole, tuple):
            require(-len(whole) <= constants.integer(index) < len(whole))
            return whole[constants.integer(index)]
        tensor, parts = rows(whole), index.elts if isinstance(index, ast.Tuple) else [index]
        picks = [each for each in parts if not isinstance(each, ast.Slice)]
        require(len(parts) <= tensor.rank)
        require(not isinstance(index, ast.Tuple) or not tree.text_of(index).startswith("("))
        require(all(structures_of(self.origins, each) == {Structure.INTEGER} for each in picks))
        self.edits.append(AxisEdit(node, AxisEditKind.INDEX))
        return computed(tensor.rank - len(picks), tensor)

    def _op(self, op: ops.Op, call: ast.Call, positional: Sequence[ast.expr], names: Names) -> Value:
        nodes = ops.bind(op, positional, call.keywords)
        values = {name: self.value(node, names) for name, node in nodes.items()}
        ranks = {name: each.rank for name, each in names.items() if isinstance(each, Rows) and each.is_static}
        site = ops.Site(self.origins, call, nodes, values, min(ranks, key=ranks.__getitem__, default=""))
        result = op.result(site)
        self.edits += site.edits
        self.op_count += 1
        return result

    def _call(self, call: ast.Call, names: Names) -> Value:
        callees = self.origins.calls.callees(call)
        require(len(callees) == 1 == len(self.origins.of(call.func)))
        [callee], function = callees, callees[0].function
        if not isinstance(function, ast.FunctionDef) or callee.guessed or function in self._open:
            raise NotProven
        require(not function.decorator_list and not _sees(function, names))
        inner: Names = {}
        for each in arguments.every_argument(call):
            if (value := self.value(each, names)) is not PLAIN:
                if not (parameter := callee.parameter(call, each)):
                    raise NotProven
                inner[parameter.arg] = value
        *body, last = function.body
        if not isinstance(last, ast.Return) or not last.value:
            raise NotProven
        self._open.append(function)
        first = len(self.edits)
        self.run(body, inner)
        result = self.value(last.value, inner)
        self._open.pop()
        self.calls[function][call] = frozenset(self.edits[first:])
        return result


def _pass_over(statement: ast.stmt) -> None:
    """A function that is defined here could see the examples later, and a `return` skips the rest."""
    require(not any(isinstance(each, ast.Return | ast.Lambda | Function) for each in ast.walk(statement)))


def _sees(function: Function, names: Names) -> bool:
    """Whether it may read the caller's examples without being given them."""
    spelled = {each.id for each in ast.walk(function) if isinstance(each, ast.Name)}
    return bool((spelled - scopes.scope(function).local) & names.keys())
