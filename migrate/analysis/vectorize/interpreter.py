"""Runs per-example code on what is known of its tensors. Whatever it does not know ends the proof."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from migrate.analysis.tf.value_info.structures import Structure, structures_of
from migrate.analysis.vectorize import ops, required
from migrate.analysis.vectorize.abstract_values import (
    PLAIN,
    Columns,
    NotProven,
    Record,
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
_ASSIGNED = scopes.BindingKind.ASSIGNED
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
# The variables that hold something of the example.
Names = dict[str, Value]


class Proof:
    """An abstract interpreter that proves that code can run on batches, and collects the edits for that."""

    def __init__(self, origins: Origins, given: Mapping[ast.AST, Value], reading: Iterable[ast.AST]) -> None:
        """Start a proof.

        `given` is what the read gives. `reading` are the read and the calls that lead to it.
        """
        self.origins, self._given = origins, given
        self._reading = {outer for node in reading for outer in tree.lineage(node)}
        self.edits: list[AxisEdit] = []
        self.op_count = 0
        # The project's functions that get a batch, and the edits that each call of them needs.
        self.calls: dict[Function, dict[ast.Call, frozenset[AxisEdit]]] = defaultdict(dict)
        self._open: list[Function] = []

    def run(self, statements: Sequence[ast.stmt], names: Names) -> None:
        """Interpret the statements and update `names`, or raise NotProven."""
        for statement in statements:
            if not self._touches(statement, names):
                _require_skippable(statement)
                continue
            match statement:
                case ast.Assign(targets=[target], value=value):
                    self._assign(target, self.value(value, names), names)
                case ast.AugAssign(target=ast.Name() as target, op=operator, value=value):
                    require(isinstance(operator, _OPERATORS) and target.id in names)
                    names[target.id] = self._elementwise([target, value], names)
                case ast.Expr(ast.Call(ast.Attribute(ast.Name() as target, "set_shape")) as call):
                    names[target.id] = self._op(ops.OPS["tf.ensure_shape"], call, [target, *call.args], names)
                case ast.Expr(ast.Call(ast.Attribute(ast.Attribute() as field, "set_shape")) as call):
                    self._op(ops.OPS["tf.ensure_shape"], call, [field, *call.args], names)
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
        """Whether the node contains the read, or names a variable that holds part of the example."""
        return node in self._reading or any(
            isinstance(part, ast.Name) and part.id in names and not _is_plain_field(part, names)
            for part in ast.walk(node)
        )

    def _assign(self, target: ast.expr, value: Value, names: Names) -> None:
        """Bind the abstract value to the names in an assignment target."""
        if isinstance(target, ast.Name):
            names[target.id] = value
            if value is PLAIN:
                del names[target.id]
            return
        if isinstance(target, ast.Attribute) and isinstance(owner := target.value, ast.Name):
            require(_is_own_record(self.origins, owner))
            record = names.get(owner.id)
            fields = dict(record.fields) if isinstance(record, Record) else {}
            fields.pop(target.attr, None)
            names[owner.id] = Record(fields if value is PLAIN else {**fields, target.attr: rows(value)})
            return
        if not isinstance(target, ast.Tuple | ast.List):
            raise NotProven
        items = [value.item] * len(target.elts) if isinstance(value, Columns) else value
        if not isinstance(items, list | tuple) or len(items) != len(target.elts):
            raise NotProven
        for element, item in zip(target.elts, items, strict=True):
            self._assign(element, item, names)

    def value(self, node: ast.expr, names: Names) -> Value:
        """Return the abstract value of an expression, or raise NotProven."""
        if node in self._given:
            return self._given[node]
        if not self._touches(node, names):
            return PLAIN
        match node:
            case ast.Name():
                return names[node.id]
            case ast.Attribute(ast.Name(owner), field) if isinstance(record := names[owner], Record):
                return record.fields[field]
            case ast.Tuple(elts=items) | ast.List(elts=items):
                require(not any(isinstance(item, ast.Starred) for item in items))
                return tuple(self.value(item, names) for item in items)
            case ast.Dict(keys=keys, values=values):
                pairs = zip(keys, values, strict=True)
                return {
                    required.key(self.origins, spelled): self.value(value, names) for spelled, value in pairs
                }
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
        """Return the result of an operator that broadcasts its operands."""
        self.op_count += 1
        return ops.elementwise(self.origins, [(node, self.value(node, names)) for node in nodes])

    def _item(self, node: ast.Subscript, whole: Value) -> Value:
        """Return the result of a subscript. On a tensor, record an edit that skips the batch axis."""
        index = node.slice
        if isinstance(whole, Columns):
            return whole if isinstance(index, ast.Slice) else whole.item
        if isinstance(whole, Mapping):
            key = required.key(self.origins, index)
            require(key in whole)
            return whole[key]
        if isinstance(whole, tuple):
            require(-len(whole) <= required.integer(index) < len(whole))
            return whole[required.integer(index)]
        tensor, parts = rows(whole), index.elts if isinstance(index, ast.Tuple) else [index]
        picks = [part for part in parts if not isinstance(part, ast.Slice)]
        require(len(parts) <= tensor.rank)
        require(not isinstance(index, ast.Tuple) or not tree.text_of(index).startswith("("))
        require(all(structures_of(self.origins, pick) == {Structure.INTEGER} for pick in picks))
        self.edits.append(AxisEdit(node, AxisEditKind.INDEX))
        return computed(tensor.rank - len(picks), tensor)

    def _op(self, op: ops.Op, call: ast.Call, positional: Sequence[ast.expr], names: Names) -> Value:
        """Return the result of a TensorFlow op by its rule, and record the edits that the op needs."""
        nodes = ops.bind(op, positional, call.keywords)
        values = {name: self.value(node, names) for name, node in nodes.items()}
        ranks = {
            name: value.rank for name, value in names.items() if isinstance(value, Rows) and value.is_static
        }
        site = ops.Site(self.origins, call, nodes, values, min(ranks, key=ranks.__getitem__, default=""))
        result = op.result(site)
        self.edits += site.edits
        self.op_count += 1
        return result

    def _call(self, call: ast.Call, names: Names) -> Value:
        """Interpret the one project function that the call runs, and return its result."""
        callees = self.origins.calls.callees(call)
        require(len(callees) == 1 == len(self.origins.of(call.func)))
        [callee], function = callees, callees[0].function
        if not isinstance(function, ast.FunctionDef) or callee.guessed or function in self._open:
            raise NotProven
        require(not function.decorator_list and not _captures_examples(function, names))
        inner: Names = {}
        for argument in arguments.every_argument(call):
            if (value := self.value(argument, names)) is not PLAIN:
                if not (parameter := callee.parameter(call, argument)):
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


def _is_plain_field(owner: ast.Name, names: Names) -> bool:
    """Whether the name is a record of which an attribute is taken that holds nothing of the example."""
    record, field = names[owner.id], tree.parent(owner)
    return isinstance(record, Record) and isinstance(field, ast.Attribute) and field.attr not in record.fields


def _is_own_record(origins: Origins, owner: ast.Name) -> bool:
    """Whether the name holds a new object of a class without code, which its function only fills and returns.

    No other name can then see what is stored on it.
    """
    made = [
        binding for binding in scopes.scope_at(owner).bindings.get(owner.id, ()) if binding.kind is _ASSIGNED
    ]
    statement = tree.parent(made[0].node) if len(made) == 1 else None
    if not isinstance(statement, ast.Assign) or not isinstance(statement.value, ast.Call):
        return False
    classes = origins.of(statement.value.func)
    is_bare = all(
        isinstance(cls, ast.ClassDef)
        and all(scopes.name_of(base) == "object" for base in cls.bases)
        and all(isinstance(line, ast.Pass | ast.Expr) for line in cls.body)
        for cls in classes
    )
    uses = [node for node in ast.walk(tree.scope_of(owner)) if getattr(node, "id", "") == owner.id]
    return (
        is_bare
        and len(statement.targets) == 1
        and all(
            node is made[0].node or isinstance(tree.parent(node), ast.Attribute | ast.Return) for node in uses
        )
    )


def _require_skippable(statement: ast.stmt) -> None:
    """Raise NotProven if a statement without examples defines a function or returns.

    A function that is defined here could see the examples later, and a `return` skips the rest.
    """
    require(not any(isinstance(node, ast.Return | ast.Lambda | Function) for node in ast.walk(statement)))


def _captures_examples(function: Function, names: Names) -> bool:
    """Whether the function may read the caller's examples without being given them."""
    spelled = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
    return bool((spelled - scopes.scope(function).local) & names.keys())
