"""What the way in which a name is used says about its value."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator

from migrate.harness.discovery import values_by_name
from migrate.harness.sides.outline import Scope, name_of

# Stand-ins, to be replaced by what the name suggests.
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


class Uses:
    def __init__(self, scopes: Iterable[Scope]) -> None:
        """What the earlier scopes demand counts first."""
        self._scopes = list(dict.fromkeys(scopes))
        self._functions = {each.called_as: each for each in reversed(self._scopes)}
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
        """Return a name, and the first few that its value goes on under."""
        names = [name]
        for known in names:
            names += [alias for alias in self._aliases.get(known, ()) if alias not in names][: 6 - len(names)]
        return names

    def of(self, name: str) -> list[str]:
        demands = dict.fromkeys(
            demand for alias in self.aliases(name) for demand in self._demands.get(alias, ())
        )
        # A size may be text on the command line, and is a pair by the time that it is unpacked.
        return sorted(demands, key=lambda each: not each.startswith("("))

    def _note_flow(self, node: ast.AST) -> None:
        if isinstance(node, ast.Assign | ast.For):
            targets, value = (
                (node.targets, node.value) if isinstance(node, ast.Assign) else ([node.target], node.iter)
            )
            for target in filter(None, (name_of(part) for each in targets for part in ast.walk(each))):
                self.sources[target] += filter(None, map(name_of, ast.walk(value)))
            while isinstance(value, ast.Call) and name_of(value.func) in _PASSES_ON and value.args:
                value = value.args[0]
            if isinstance(node, ast.Assign):
                self._alias(value, name_of(targets[0]))
        elif isinstance(node, ast.If):
            # Whether a name is bound at all may hang on a condition.
            tested = list(filter(None, map(name_of, ast.walk(node.test))))
            for each in ast.walk(node):
                for bound in each.targets if isinstance(each, ast.Assign) else ():
                    self.sources[name_of(bound) or ""] += tested
        elif isinstance(node, ast.Call):
            callee = self._functions.get(name_of(node.func) or "?")
            pairs = [*zip(callee.parameters if callee else (), node.args, strict=False)]
            for parameter, value in pairs + [(each.arg or "", each.value) for each in node.keywords]:
                self._alias(value, parameter)
                self.sources[parameter] += filter(None, map(name_of, ast.walk(value)))
            if isinstance(node.func, ast.Attribute):
                self.methods[name_of(node.func.value) or ""].add(node.func.attr)

    def _alias(self, value: ast.expr, other: str | None) -> None:
        if (name := name_of(value)) and other:
            self._aliases[name].append(other)


def _is_of_library(node: ast.expr) -> bool:
    while isinstance(node, ast.Attribute):
        node = node.value
    return name_of(node) in ("tf", "np", "os", "slim", "random", "math")


def _demands(node: ast.AST) -> Iterator[tuple[ast.expr, str]]:
    match node:
        case ast.Call():
            yield from _of_call(node)
        case ast.Compare(left=ast.Constant(value=str(part)), ops=[ast.In()], comparators=[text]) if (
            _uncased(text) is not text
        ):
            yield _uncased(text), repr(part)
        case ast.Compare(
            left=left, ops=[ast.Eq() | ast.NotEq() | ast.In() | ast.NotIn()], comparators=[right]
        ):
            for each in getattr(right, "elts", [right]):
                if isinstance(each, ast.Constant) and isinstance(each.value, str):
                    yield _uncased(left), repr(each.value)
        case ast.Assign(targets=[ast.Tuple(elts=parts) | ast.List(elts=parts)], value=value) if len(
            parts
        ) in (2, 3):
            if any("32" in values_by_name.by_name(name_of(each) or "") for each in parts):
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
    match node:
        case ast.Call(func=ast.Attribute(value=text, attr="lower" | "upper" | "strip")):
            return text
    return node


def _of_call(call: ast.Call) -> Iterator[tuple[ast.expr, str]]:
    callee = name_of(call.func) or ""
    yield call.func, CALLED
    first = call.args[0] if call.args else next((each.value for each in call.keywords), None)
    if first is None:
        return
    listed = getattr(first, "elts", None)
    if callee == "string_input_producer":
        yield from (
            ((each, values_by_name.PATH) for each in listed) if listed else [(first, values_by_name.PATHS)]
        )
    elif callee in ("slice_input_producer", "input_producer"):
        yield from ((each, COLUMN) for each in listed or [first])
    elif callee in _PASSES_ON and any(name_of(each) == "string" for each in ast.walk(call)):
        yield first, values_by_name.PATHS
    elif callee in _TAKES_PATH and not isinstance(getattr(call.func, "value", None), ast.Constant):
        yield getattr(first, "left", first), "<path>"
    elif callee in ("batch", "shuffle_batch", "batch_join", "shuffle_batch_join"):
        yield from zip(
            call.args[1:],
            (values_by_name.SMALL_BATCH, "64", "16")[: 3 if "shuffle" in callee else 1],
            strict=False,
        )
    for each in call.keywords:
        if each.arg in (
            "batch_size",
            "capacity",
            "min_after_dequeue",
            "num_threads",
            "num_epochs",
            "shuffle",
            "seed",
        ):
            yield each.value, values_by_name.by_name(each.arg)[0]
