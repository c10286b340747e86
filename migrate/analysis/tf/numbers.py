"""What can be known of sizes and counts before the program runs."""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterator

from migrate.analysis.tf.captures import computation, operands
from migrate.analysis.tf.effects import Effect, effects_of_call
from migrate.analysis.tf.library import LOADS_ARRAYS
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.graphs import reachable
from migrate.semantic.origins import Origins
from migrate.semantic.values import UNKNOWN, Value

_OPERATORS: dict[type, Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: math.pow,
}
_WHOLE = re.compile(r"builtins\.(int|long|len)|numpy\.u?int\d*|tf\..*")
_LOOSE = re.compile(
    r"builtins\.(float|eval)|(json|yaml|toml\w*|c?[pP]ickle|ast|math|scipy|pandas)\..*"
    r"|time\..*|random\.(random|uniform)|numpy\.(?!prod|sum|m(in|ax)).*"
)
_MAKES_ARRAYS = re.compile(r"zeros|ones|empty|full|arange|rand\w*|uniform|normal|standard_normal")
_GIVES_NO_DATA = re.compile(r"builtins\.len|os\..*|glob\..*|tf\.(io\.)?gfile\.[Gg]lob")
_READS_DATA = re.compile(
    r"builtins\.open|(c?[pP]ickle|json|gzip|joblib|scipy|pandas|sklearn|skimage|h5py|PIL|cv2|librosa)\..*"
)
_MANY = 1_000_000


def value_of(origins: Origins, node: ast.expr, depth: int = 0) -> float | None:
    """Return the number that the expression always is, or None."""
    found = origins.with_mutations(node)
    match next(iter(found)) if len(found) == 1 and depth < 10 else None:
        case ast.Constant(value=int() | float() as number):
            return number
        case ast.UnaryOp(ast.USub(), operand):
            inner = value_of(origins, operand, depth + 1)
            return inner and -inner
        case ast.BinOp(left, kind, right) if type(kind) in _OPERATORS:
            one, other = value_of(origins, left, depth + 1), value_of(origins, right, depth + 1)
            try:
                return None if one is None or other is None else _OPERATORS[type(kind)](one, other)
            except (ArithmeticError, ValueError):
                return None
        case ast.Call(func=function, args=[inner]) if origins.external(function) == "builtins.int":
            whole = value_of(origins, inner, depth + 1)
            return whole and whole // 1
    return None


def terms_of(origins: Origins, node: ast.expr) -> dict[str, float]:
    """Return a size as a sum: each unknown, by its text, with its factor. The constant has the text ""."""
    if (number := value_of(origins, node)) is not None:
        return {"": number}
    if isinstance(node, ast.Name) and (defined := scopes.definition(node)) and not tree.loops_around(node):
        return terms_of(origins, defined[0])
    if isinstance(node, ast.Call) and origins.external(node.func) == "builtins.int" and len(node.args) == 1:
        return terms_of(origins, node.args[0])
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult):
        left, right = terms_of(origins, node.left), terms_of(origins, node.right)
        products = [("*".join(sorted(filter(None, (a, b)))), left[a] * right[b]) for a in left for b in right]
        terms: dict[str, float] = {}
        for term, factor in [*left.items(), *right.items()] if isinstance(node.op, ast.Add) else products:
            terms[term] = terms.get(term, 0) + factor
        return terms
    return {ast.unparse(node): 1}


def least_value(origins: Origins, node: ast.expr) -> float | None:
    """Return a lower bound for a size, or None. An unknown operand of a sum or a product counts as 1."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Mult):
        one, other = (least_value(origins, operand) or 1 for operand in (node.left, node.right))
        return _OPERATORS[type(node.op)](one, other)
    return value_of(origins, node)


def flag_defaults(origins: Origins, node: ast.expr) -> list[float]:
    """Return the default values of the integer command-line flags that have the attribute's name."""
    if not isinstance(node, ast.Attribute):
        return []
    word = re.escape(node.attr).replace("_", "[-_]")
    pattern = rf"""(?:DEFINE_integer\(\s*['"]{word}['"],|['"]--{word}['"][^()]*?default\s*=)\s*(\d+)"""
    modules = origins.program.mentioning(pattern, near=node, is_pattern=True)
    return [int(default) for module in modules for default in re.findall(pattern, module.source.text)]


def comes_from_a_file(origins: Origins, node: ast.expr) -> bool:
    """Whether the value is loaded unchanged from a file of settings, such as JSON or YAML."""
    makers = [computation(value) for value in origins.of(node)]
    names = [origins.external(maker.func) for maker in makers if isinstance(maker, ast.Call)]
    return any(re.match(r"(json|yaml|toml\w*|c?[pP]ickle|[cC]onfig[pP]arser)\.", name) for name in names)


def _ingredients(origins: Origins, node: ast.expr, ends: re.Pattern[str]) -> list[ast.AST]:
    """The computations that lead to the value, but not through the calls that `ends` matches."""

    def made_by(read: ast.expr) -> list[ast.AST]:
        return [found for value in origins.with_mutations(read) if (found := computation(value))]

    def inputs(made: ast.AST) -> Iterator[ast.AST]:
        if not (isinstance(made, ast.Call) and ends.fullmatch(origins.external(made.func))):
            yield from (found for operand in operands(origins, made) for found in made_by(operand))

    return reachable(made_by(node), inputs)


def may_be_float(origins: Origins, node: ast.expr) -> bool:
    """Whether the value is computed from a float, a file of settings or a flag for floats."""
    found = _ingredients(origins, node, _WHOLE)
    called = [made.func for made in found if isinstance(made, ast.Call)]
    if any(
        _LOOSE.fullmatch(origins.external(function)) or tree.last_name(function) == "getfloat"
        for function in called
    ):
        return True
    if any(isinstance(made, ast.Constant) and isinstance(made.value, float) for made in found):
        return True
    sums = [node, *(made for made in found if isinstance(made, ast.BinOp))]
    names = {part.attr for whole in sums for part in ast.walk(whole) if isinstance(part, ast.Attribute)}
    names |= {name.rpartition(".")[2] for name in origins.externals(node)}
    return any(_is_float_flag(origins, name, node) for name in names)


def _is_float_flag(origins: Origins, name: str, near: ast.AST) -> bool:
    """Whether the program defines a command-line flag of that name that takes a float."""
    word = re.escape(name).replace("_", "[-_]")
    is_float = r"type\s*=\s*float|default\s*=\s*\d+(\.\d*|e\d+)"
    pattern = rf"""DEFINE_float\(\s*['"]{word}|['"]--{word}['"][^()]*({is_float})"""
    return any(origins.program.mentioning(pattern, near=near, is_pattern=True))


def is_seen_large(origins: Origins, node: ast.expr) -> bool:
    """Whether the data may come from an array that is loaded from a file or has a million elements."""
    return any(
        LOADS_ARRAYS.fullmatch(origins.external(call.func)) or (_elements(origins, call) or 0) >= _MANY
        for call in _calls_behind(origins, node)
    )


def is_seen_small(origins: Origins, node: ast.expr) -> bool:
    """Whether the code shows all that the data is made from, and no part has a million elements."""
    ingredients = _ingredients(origins, node, _GIVES_NO_DATA)
    reads = [node, *(operand for made in ingredients for operand in operands(origins, made))]
    if any(UNKNOWN in origins.of(read) and not tree.call_of(read) for read in reads):
        return False
    for call in _calls_behind(origins, node):
        name, elements = origins.external(call.func), _elements(origins, call)
        is_unseen = Effect.UNKNOWN in effects_of_call(origins, call)
        if is_unseen or _READS_DATA.fullmatch(name) or elements is None or elements >= _MANY:
            return False
    return not is_seen_large(origins, node)


def _calls_behind(origins: Origins, node: ast.expr) -> list[ast.Call]:
    return [made for made in _ingredients(origins, node, _GIVES_NO_DATA) if isinstance(made, ast.Call)]


def _elements(origins: Origins, call: ast.Call) -> float | None:
    """Return the size of the array that the call makes: 0 for any other call, and None if it is not shown."""
    name = tree.last_name(call.func)
    if not _MAKES_ARRAYS.fullmatch(name):
        return 0
    given = arguments.every_argument(call)
    shapes = [
        value.elts
        for argument in given
        for value in origins.of(argument)
        if isinstance(value, ast.List | ast.Tuple)
    ]
    spread = call.args[:1] if name in ("zeros", "ones", "empty") else call.args
    shapes = shapes or [
        spread if name in ("rand", "randn", "arange", "zeros", "ones", "empty") else given[2:]
    ]
    lengths = [[value_of(origins, length) for length in shape] for shape in shapes]
    least = max(math.prod(length or 1 for length in shape) for shape in lengths)
    return None if least < _MANY and any(None in shape for shape in lengths) else least


def row_count(origins: Origins, node: ast.expr) -> float | None:
    """Return the length that the list or array always has, or None."""
    counts = {_row_count(origins, value) for value in origins.with_mutations(node)}
    return counts.pop() if len(counts) == 1 else None


def _row_count(origins: Origins, value: Value) -> float | None:
    match value:
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return None if any(isinstance(item, ast.Starred) for item in items) else len(items)
        case ast.Call(func=function, args=[first, *rest]):
            name = origins.external(function).rpartition(".")[2]
            if name in ("arange", "range", "xrange") and not rest:
                return value_of(origins, first)
            if name in ("array", "asarray", "constant", "convert_to_tensor", "list"):
                return row_count(origins, first)
            if name in ("zeros", "ones", "empty", "full"):
                return value_of(
                    origins,
                    first.elts[0] if isinstance(first, ast.List | ast.Tuple) and first.elts else first,
                )
    return None


def may_be_longer(origins: Origins, column: ast.expr, first: ast.expr) -> bool:
    """Whether the code shows that `column` may have more rows than `first`.

    Either both lengths are known, or only `first` is sliced.
    """
    own, wanted = row_count(origins, column), row_count(origins, first)
    if own is not None and wanted is not None:
        return own > wanted

    def cuts(node: ast.expr) -> set[str]:
        return {ast.dump(value.slice) for value in origins.of(node) if isinstance(value, ast.Subscript)}

    return bool(cuts(first) and not cuts(column))
