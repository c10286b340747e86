"""Infers what a name must hold from the way in which the code uses it."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator

from migrate.harness.discovery import values_by_name
from migrate.harness.sides.outline import Scope, name_of, named_arguments

# Placeholders, to be replaced by what the name suggests.
COLUMN, CALLED = "<column>", "<called>"
_OF_TEXT = {"endswith", "startswith", "format", "lower", "upper", "replace", "split", "strip", "rstrip"}
_OF_LISTS = {"append", "extend", "sort", "index", "items", "keys", "values"}
_OF_ARRAYS = {"shape", "astype", "reshape", "dtype", "size", "tolist"}
_TAKES_PATH = {
    "open",
    "join",
    "listdir",
    "walk",
    "exists",
    "Exists",
    "isdir",
    "Glob",
    "glob",
    "match_filenames_once",
}
_PASSES_ON = {"cast", "convert_to_tensor", "constant", "array", "asarray", "list", "sorted", "int", "int32"}


class NameUses:
    """For each name in some scopes: what its uses demand, and to and from which names its value flows."""

    def __init__(self, scopes: Iterable[Scope]) -> None:
        """Read the scopes. What the earlier ones demand counts first."""
        self._scopes = list(dict.fromkeys(scopes))
        self._functions = {scope.called_as: scope for scope in reversed(self._scopes)}
        self._demands: dict[str, list[str]] = defaultdict(list)
        # The names that a value goes on under, and those that it is computed from.
        self._aliases: dict[str, list[str]] = defaultdict(list)
        self.sources: dict[str, list[str]] = defaultdict(list)
        self.methods: dict[str, set[str]] = defaultdict(set)
        for node in (node for scope in self._scopes for node in scope.nodes):
            for value, demand in _demands(node):
                if not _is_of_library(value):
                    self._demands[name_of(value) or ""].append(demand)
            self._note_flow(node)

    def aliases(self, name: str) -> list[str]:
        """Return a name, and the first few others that its value is passed on under."""
        names = [name]
        for known in names:
            names += [alias for alias in self._aliases.get(known, ()) if alias not in names][: 6 - len(names)]
        return names

    def of(self, name: str) -> list[str]:
        """Return the values, or placeholders for them, that the uses of a name and of its aliases demand."""
        demands = dict.fromkeys(
            demand for alias in self.aliases(name) for demand in self._demands.get(alias, ())
        )
        # A size may be text on the command line, and is a pair by the time that it is unpacked.
        return sorted(demands, key=lambda demand: not demand.startswith("("))

    def _note_flow(self, node: ast.AST) -> None:
        """Record from which names a statement or a call computes others, and which it only passes on."""
        match node:
            case ast.Assign(targets=targets, value=value):
                self._note_sources(targets, value)
                while isinstance(value, ast.Call) and name_of(value.func) in _PASSES_ON and value.args:
                    value = value.args[0]
                self._alias(value, name_of(targets[0]))
            case ast.For(target=target, iter=items):
                self._note_sources([target], items)
            case ast.If(test=test):
                # Whether a name is bound at all may hang on a condition.
                for inner in ast.walk(node):
                    for bound in inner.targets if isinstance(inner, ast.Assign) else ():
                        self.sources[name_of(bound) or ""] += _names_in(test)
            case ast.Call():
                self._note_call(node)

    def _note_sources(self, targets: list[ast.expr], value: ast.expr) -> None:
        """Record that each name in the targets is computed from each name in the value."""
        for name in (name for target in targets for name in _names_in(target)):
            self.sources[name] += _names_in(value)

    def _note_call(self, call: ast.Call) -> None:
        """Record which names a call passes to which parameters, and on which name it calls a method."""
        for parameter, value in named_arguments(call, self._functions.get(name_of(call.func) or "?")):
            self._alias(value, parameter)
            self.sources[parameter] += _names_in(value)
        if isinstance(call.func, ast.Attribute):
            self.methods[name_of(call.func.value) or ""].add(call.func.attr)

    def _alias(self, value: ast.expr, other: str | None) -> None:
        """Record that a value which is a plain name is passed on under another name."""
        if (name := name_of(value)) and other:
            self._aliases[name].append(other)


def _names_in(node: ast.AST) -> list[str]:
    return list(filter(None, map(name_of, ast.walk(node))))


def _is_of_library(node: ast.expr) -> bool:
    """Whether an expression is an attribute of a well-known module, such as `tf`."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return name_of(node) in ("tf", "np", "os", "slim", "random", "math")


def _demands(node: ast.AST) -> Iterator[tuple[ast.expr, str]]:
    """Yield each operand of a node whose use says what it must hold, with such a value."""
    match node:
        case ast.Call():
            yield from _demands_of_call(node)
        case ast.Compare(left=ast.Constant(value=str(part)), ops=[ast.In()], comparators=[text]) if (
            _uncased(text) is not text
        ):
            yield _uncased(text), repr(part)
        case ast.Compare(
            left=left, ops=[ast.Eq() | ast.NotEq() | ast.In() | ast.NotIn()], comparators=[right]
        ):
            for element in getattr(right, "elts", [right]):
                if isinstance(element, ast.Constant) and isinstance(element.value, str):
                    yield _uncased(left), repr(element.value)
        case ast.Assign(targets=[ast.Tuple(elts=parts) | ast.List(elts=parts)], value=value) if len(
            parts
        ) in (2, 3):
            if any("32" in values_by_name.by_name(name_of(part) or "") for part in parts):
                yield value, repr((32, 32, 3)[: len(parts)])
        case ast.Attribute(value=value, attr=attribute) if attribute not in _OF_LISTS:
            yield (
                value,
                values_by_name.PATH
                if attribute in _OF_TEXT
                else "numbers(6)"
                if attribute in _OF_ARRAYS
                else "anything()",
            )
        case ast.BoolOp(op=ast.Or(), values=[first, *_]):
            yield first, "None"
        case ast.Subscript(value=value, slice=ast.Constant(value=str())):
            yield value, "anything()"


def _uncased(node: ast.expr) -> ast.expr:
    """Return the text on which `lower`, `upper` or `strip` is called, or else the node itself."""
    match node:
        case ast.Call(func=ast.Attribute(value=text, attr="lower" | "upper" | "strip")):
            return text
    return node


def _demands_of_call(call: ast.Call) -> Iterator[tuple[ast.expr, str]]:
    """Yield the callee and each argument of a call whose role says what it must hold, with such a value."""
    callee = name_of(call.func) or ""
    yield call.func, CALLED
    first = call.args[0] if call.args else next((keyword.value for keyword in call.keywords), None)
    if first is None:
        return
    listed = getattr(first, "elts", None)
    if callee == "string_input_producer":
        yield from (
            ((element, values_by_name.PATH) for element in listed)
            if listed
            else [(first, values_by_name.PATHS)]
        )
    elif callee in ("slice_input_producer", "input_producer"):
        yield from ((element, COLUMN) for element in listed or [first])
    elif callee in _PASSES_ON and any(name_of(part) == "string" for part in ast.walk(call)):
        yield first, values_by_name.PATHS
    elif callee in _TAKES_PATH and not isinstance(getattr(call.func, "value", None), ast.Constant):
        yield getattr(first, "left", first), "<path>"
    elif callee in ("batch", "shuffle_batch", "batch_join", "shuffle_batch_join"):
        yield from zip(
            call.args[1:],
            (values_by_name.SMALL_BATCH, "64", "16")[: 3 if "shuffle" in callee else 1],
            strict=False,
        )
    for keyword in call.keywords:
        if keyword.arg in (
            "batch_size",
            "capacity",
            "min_after_dequeue",
            "num_threads",
            "num_epochs",
            "shuffle",
            "seed",
        ):
            yield keyword.value, values_by_name.by_name(keyword.arg)[0]
