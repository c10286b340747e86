"""Whether a value is a tensor, a list, a tuple or a dictionary. Queues took them alike; tf.data does not."""

import ast
import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto

from migrate.analysis.tf import legacy_calls
from migrate.analysis.tf.value_info.definitions import agreed, memoized
from migrate.model.legacy import APIS, Kind, Trait
from migrate.semantic import arguments, destinations, scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.values import AMONG, Instance, Mutation, Part, Value


class Structure(Enum):
    """The kind of Python object that a value is."""

    TENSOR = auto()
    LIST = auto()
    TUPLE = auto()
    NAMED_TUPLE = auto()
    DICT = auto()
    ARRAY = auto()
    INTEGER = auto()
    FLOAT = auto()
    NONE = auto()
    OTHER = auto()  # A string, an object, a shape.
    UNKNOWN = auto()


SEQUENCES = {Structure.LIST, Structure.TUPLE}
_CALLS = {
    r"tf\.(.*\.)?(decode_csv|split|unstack|unpack|identity_n|tuple|dynamic_partition"
    r"|meshgrid|shape_n|Glob|glob|ListDirectory|listdir|get_data_files)": Structure.LIST,
    r"tf\.(.*\.)?(parse_single_example|parse_example)": Structure.DICT,
    r"tf\.(.*\.)?(parse_single_sequence_example|parse_sequence_example"
    r"|unique|top_k|moments)": Structure.TUPLE,
    r"tf\.(.*\.)?(FLAGS|flags|gfile|datasets)\..*": Structure.UNKNOWN,
    r"tf\..*": Structure.TENSOR,
    r"builtins\.(list|sorted|x?range|map|filter|zip)|glob\.glob|os\.listdir|random\.sample": Structure.LIST,
    r"builtins\.tuple": Structure.TUPLE,
    r"builtins\.dict|collections\.(OrderedDict|defaultdict)": Structure.DICT,
    r"builtins\.(int|len|long)": Structure.INTEGER,
    r"builtins\.float|(math|numpy)\.(ceil|floor)": Structure.FLOAT,
    r"builtins\.str|os\.path\..*": Structure.OTHER,
    r"numpy\..*": Structure.ARRAY,
}
_METHODS = {
    **dict.fromkeys(("split", "splitlines", "readlines", "tolist", "values", "keys"), Structure.LIST),
    **dict.fromkeys(("as_list", "get_shape", "format", "join"), Structure.OTHER),
    "lookup": Structure.TENSOR,
}
_DTYPES = {"string", "bool", "uint8", "int32", "int64", "float32", "float64"}
_CONSTANTS = {
    int: Structure.INTEGER,
    bool: Structure.INTEGER,
    float: Structure.FLOAT,
    type(None): Structure.NONE,
}


def structures_of(origins: Origins, node: ast.expr) -> frozenset[Structure]:
    """Return the kinds of object that the expression may be, such as tensor, list or dictionary."""

    def find() -> Iterator[Structure]:
        for value in origins.with_mutations(node):
            yield from _structures(origins, value)

    return origins.memo(("structures", node), find) or frozenset([Structure.UNKNOWN])


def structures_among(origins: Origins, values: Iterable[Value]) -> set[Structure]:
    """Return the kinds of object that the values may be."""
    return {structure for value in values for structure in _structures(origins, value)}


def _structures(origins: Origins, value: Value) -> set[Structure] | frozenset[Structure]:
    """Return the kinds of object that one value may be."""
    match value:
        case ast.List() | ast.ListComp():
            return {Structure.LIST}
        case ast.Tuple():
            return {Structure.TUPLE}
        case ast.Dict() | ast.DictComp():
            return {Structure.DICT}
        case ast.Constant():
            return {_CONSTANTS.get(type(value.value), Structure.OTHER)}
        case ast.Subscript(value=whole) | ast.UnaryOp(operand=whole):
            return structures_of(origins, whole)
        case ast.BinOp():
            return _combined(value, structures_of(origins, value.left) | structures_of(origins, value.right))
        case ast.Compare():
            return {
                Structure.TENSOR
                if Structure.TENSOR in structures_of(origins, value.left)
                else Structure.INTEGER
            }
        case Mutation(node=ast.AugAssign(value=added)):
            return structures_of(origins, added) & {Structure.TENSOR}
        case Mutation():
            return set()
        case ast.Call():
            return _result(origins, value)
        case Part() if AMONG in value.steps:
            return {Structure.UNKNOWN, *structures_of(origins, value.of) & {Structure.TENSOR}}
        case Part():
            return {_part(origins, value)}
        case Instance() | ast.JoinedStr():
            return {Structure.OTHER}
    return {Structure.UNKNOWN}


def _combined(node: ast.BinOp, operands: frozenset[Structure]) -> set[Structure] | frozenset[Structure]:
    """Return the kinds of object that an operator gives for operands of the given kinds."""
    for strongest in (
        Structure.TENSOR,
        Structure.ARRAY,
        Structure.LIST,
        Structure.TUPLE,
        Structure.OTHER,
        Structure.FLOAT,
    ):
        if strongest in operands:
            return {strongest}
    source = tree.source_of(node)
    is_true_division = isinstance(node.op, ast.Div) and (
        not source.is_python2 or "import division" in source.text
    )
    return {Structure.FLOAT} if is_true_division else operands


def _result(origins: Origins, call: ast.Call) -> set[Structure] | frozenset[Structure]:
    """Return the kinds of object that a call outside the project's functions may give."""
    if names := origins.externals(call.func):
        return {structure for name in names for structure in _library_result(origins, call, name)}
    if taken := _dequeued(origins, call) or _next_element(origins, call):
        return taken
    makers = [value.func for value in origins.of(call.func) if isinstance(value, ast.Call)]
    if any(origins.external(maker) == "collections.namedtuple" for maker in makers):
        return {Structure.NAMED_TUPLE}
    if method := _METHODS.get(tree.last_name(call.func)):
        return {method}
    if isinstance(call.func, ast.Attribute) and structures_of(origins, call.func.value) == {Structure.ARRAY}:
        return {Structure.ARRAY}
    return {Structure.UNKNOWN}


def _library_result(origins: Origins, call: ast.Call, name: str) -> set[Structure]:
    """Return the kinds of object that a call of the named library function may give."""
    if re.fullmatch(r"tf\.(.*\.)?(py_func|py_function|numpy_function)", name):
        types = arguments.argument(call, 2, "Tout")
        return {Structure.LIST if types and structures_of(origins, types) & SEQUENCES else Structure.TENSOR}
    if (api := legacy_calls.api_name(origins, call.func)) and APIS[api].kind is Kind.BATCHER:
        if APIS[api].traits & (Trait.BUCKETS | Trait.STRATIFIES):
            return {Structure.TUPLE}
        if APIS[api].traits & Trait.REJECTS:
            return {Structure.LIST}
        return _of_components(origins, legacy_calls.bind(call, api).get("tensors"))
    if api and APIS[api].kind is Kind.LIBRARY:
        return {Structure.DICT}
    if name.startswith("tf.") and legacy_calls.has_trait(name, Trait.COLUMNS):
        return {Structure.LIST}
    if legacy_calls.has_trait(name, Trait.READS_FILES):
        return {Structure.TUPLE}
    if name == "tf.cond" and (branch := arguments.argument(call, 1, "true_fn")):
        return _branch_result(origins, branch)
    if re.fullmatch(r"builtins\.(min|max|round|abs)", name):
        return {structure for argument in call.args for structure in structures_of(origins, argument)}
    return {
        next((structure for key, structure in _CALLS.items() if re.fullmatch(key, name)), Structure.UNKNOWN)
    }


def _branch_result(origins: Origins, branch: ast.expr) -> set[Structure]:
    """Return the kinds of object that `tf.cond` gives, judged by one of its branches."""
    results = [value.body for value in origins.of(branch) if isinstance(value, ast.Lambda)]
    sequences = {structure for result in results for structure in structures_of(origins, result) & SEQUENCES}
    return sequences or {Structure.TENSOR}


def _dequeued(origins: Origins, call: ast.Call) -> set[Structure] | frozenset[Structure]:
    """Return the kinds of object that a read, dequeue or `get` of a legacy object gives.

    Empty for other calls.
    """
    method = tree.last_name(call.func)
    if not isinstance(call.func, ast.Attribute) or not method.startswith(("get", "read", "dequeue")):
        return set()
    found: set[Structure] = set()
    for maker in legacy_calls.queues_behind(origins, call.func.value):
        if maker.kind is Kind.READER:
            found.add(Structure.TUPLE)
        elif maker.kind is Kind.PRODUCER:
            found.add(Structure.TENSOR)
        elif maker.has(Trait.PROVIDES):
            found.add(Structure.LIST)
        elif maker.get("names"):
            found.add(Structure.DICT)
        elif maker.kind in (Kind.QUEUE, Kind.PREFETCH):
            found |= _of_components(origins, maker.get("dtypes") or maker.get("tensors"))
    return found


def _next_element(origins: Origins, call: ast.Call) -> set[Structure]:
    """Return the kinds of object that an iterator's `get_next()` gives. Empty if that cannot be seen."""
    # The form of a dataset's elements rests on this module in turn.
    from migrate.analysis.tf.datasets import element_of, iterated_dataset

    dataset = iterated_dataset(origins, call)
    is_tuple = element_of(origins, dataset).is_tuple if dataset else None
    if is_tuple is None:
        return set()
    return {Structure.TUPLE} if is_tuple else {Structure.TENSOR, Structure.DICT}


def _of_components(origins: Origins, components: ast.expr | None) -> set[Structure]:
    """Return the kinds of object that a queue or batcher gives for these components.

    It gives the bare tensor in place of a list of one.
    """
    given = structures_of(origins, components) if components else {Structure.UNKNOWN}
    if not components or given <= {Structure.DICT}:
        return set(given)
    is_one = length(origins, components) == 1 or tree.last_name(components) in _DTYPES
    return {Structure.TENSOR} if is_one else {Structure.LIST} if given <= SEQUENCES else {Structure.UNKNOWN}


def _part(origins: Origins, part: Part) -> Structure:
    """Return the kind of object that an item or attribute of a computed value is."""
    name = origins.external(part.of.func) if isinstance(part.of, ast.Call) else ""
    if {"shape", "dtype", "name"} & set(part.steps):
        return Structure.OTHER
    if part.steps == ("[]",) and name == "builtins.zip":
        return Structure.TUPLE
    if part.steps == ("[]",) and name.endswith("sequence_example"):
        return Structure.DICT
    whole = structures_of(origins, part.of)
    if Structure.TENSOR in whole or (
        name.startswith("tf.") and not re.search("gfile|flags|FLAGS|datasets", name)
    ):
        return Structure.TENSOR
    if isinstance(part.of, ast.Call) and _dequeued(origins, part.of):
        return Structure.TENSOR
    return Structure.ARRAY if whole == {Structure.ARRAY} else Structure.UNKNOWN


def items(origins: Origins, node: ast.expr) -> list[list[ast.expr]] | None:
    """Return the items of each literal list or tuple that the node may be, or None if it may be anything
    else.
    """
    found = []
    for value in origins.with_mutations(node):
        if isinstance(value, Mutation) and _keeps_length(value.node):
            continue
        if not isinstance(value, ast.List | ast.Tuple) or any(
            isinstance(item, ast.Starred) for item in value.elts
        ):
            return None
        if is_changed_in_place(origins, value):
            return None
        found.append(value.elts)
    return sorted(found, key=lambda row: [tree.order(item) for item in row]) or None


def is_changed_in_place(origins: Origins, container: ast.expr) -> bool:
    """Whether items may be added to the container or removed from it, under any of its names."""

    def changes() -> Iterator[ast.AST]:
        for use in destinations.follow(origins, container).uses:
            outer = tree.parent(use)
            change = (
                outer if isinstance(outer, ast.AugAssign) and outer.target is use else scopes.mutation_of(use)
            )
            if change and (isinstance(container, ast.Dict) or not _keeps_length(change)):
                yield change

    is_named = isinstance(tree.parent(container), ast.Assign) and not isinstance(container, ast.Tuple)
    return is_named and bool(origins.memo(("changed", container), changes))


def _keeps_length(change: ast.AST) -> bool:
    """Whether a mutation leaves the length of its list as it is."""
    if isinstance(change, ast.Subscript):
        return isinstance(change.ctx, ast.Store) and not isinstance(change.slice, ast.Slice)
    return isinstance(change, ast.Call) and tree.last_name(change.func) in (
        "set_shape",
        "sort",
        "reverse",
        "shuffle",
    )


@memoized
def length(origins: Origins, node: ast.expr) -> int | None:
    """Return the number of items that the list or tuple always has, or None."""
    return agreed(_lengths(origins, node))


def has_several(origins: Origins, node: ast.expr) -> bool:
    """Whether the list or tuple always has more than one item."""
    lengths = _lengths(origins, node)
    return bool(lengths) and all(count and count > 1 for count in lengths)


def _lengths(origins: Origins, node: ast.expr) -> set[int | None]:
    """Return each number of items that the list or tuple may have. None is one that cannot be told."""
    lengths: set[int | None] = set()
    for value in origins.with_mutations(node):
        if isinstance(value, ast.List | ast.Tuple):
            is_open = any(isinstance(item, ast.Starred) for item in value.elts)
            lengths.add(None if is_open or is_changed_in_place(origins, value) else len(value.elts))
        elif isinstance(value, ast.ListComp) and (source := _source_of(value)):
            lengths.add(None if is_changed_in_place(origins, value) else length(origins, source))
        elif isinstance(value, ast.Call) and (counted := _counted_by(origins, value)):
            lengths.add(length(origins, counted))
        elif not (isinstance(value, Mutation) and _keeps_length(value.node)):
            return {None}
    return lengths


def _source_of(loop: ast.ListComp) -> ast.expr | None:
    """Return the iterable of a comprehension that makes exactly one item for each of its items."""
    [clause, *more] = loop.generators
    return None if more or clause.ifs else clause.iter


def _counted_by(origins: Origins, call: ast.Call) -> ast.expr | None:
    """Return the argument that has as many items as the call's result, or None."""
    name = origins.external(call.func)
    if name.rpartition(".")[2] == "decode_csv":
        return arguments.argument(call, 1, "record_defaults")
    if name.rpartition(".")[2] in ("py_func", "py_function", "numpy_function"):
        return arguments.argument(call, 2, "Tout")
    return arguments.argument(call, 0, "tensor_list") if legacy_calls.has_trait(name, Trait.COLUMNS) else None


def is_one_shape(origins: Origins, shapes: ast.expr) -> bool | None:
    """Whether the `shapes` of a queue with one component is that shape itself, rather than a list of it.

    Returns None if the code does not show which.
    """
    answers: set[bool | None] = set()
    for row in items(origins, shapes) or ():
        kinds = structures_of(origins, row[0]) if len(row) == 1 else {Structure.INTEGER}
        if kinds <= {Structure.INTEGER, Structure.NONE}:
            answers.add(True)
        else:
            answers.add(False if kinds <= {*SEQUENCES, Structure.OTHER, Structure.TENSOR} else None)
    return agreed(answers)
