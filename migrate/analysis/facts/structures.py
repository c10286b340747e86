"""Whether a value is a tensor, a list, a tuple or a dictionary. Queues took them alike; tf.data does not."""

import ast
import re
from collections.abc import Iterable, Iterator
from enum import Enum, auto

from migrate.analysis.facts import legacy_calls
from migrate.model.legacy import APIS, Kind
from migrate.semantic import arguments, tree
from migrate.semantic.origins import Origins
from migrate.semantic.values import External, Instance, Mutation, Part, Value


class Form(Enum):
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


SEQUENCES = {Form.LIST, Form.TUPLE}
_CALLS = {
    r"tf\.(.*\.)?(decode_csv|split|unstack|unpack|slice_input_producer|identity_n|tuple|dynamic_partition"
    r"|meshgrid|shape_n|Glob|glob|ListDirectory|listdir|get_data_files)": Form.LIST,
    r"tf\.(.*\.)?(parse_single_example|parse_example)": Form.DICT,
    r"tf\.(.*\.)?(parse_single_sequence_example|parse_sequence_example|unique|top_k|moments)": Form.TUPLE,
    r"tf\.(.*\.)?(FLAGS|flags|gfile|datasets)\..*": Form.UNKNOWN,
    r"tf\..*": Form.TENSOR,
    r"builtins\.(list|sorted|x?range|map|filter|zip)|glob\.glob|os\.listdir|random\.sample": Form.LIST,
    r"builtins\.tuple": Form.TUPLE,
    r"builtins\.dict|collections\.(OrderedDict|defaultdict)": Form.DICT,
    r"builtins\.(int|len|long)": Form.INTEGER,
    r"builtins\.float|(math|numpy)\.(ceil|floor)": Form.FLOAT,
    r"builtins\.str|os\.path\..*": Form.OTHER,
    r"numpy\..*": Form.ARRAY,
}
_METHODS = {
    **dict.fromkeys(("split", "splitlines", "readlines", "tolist", "values", "keys"), Form.LIST),
    **dict.fromkeys(("as_list", "get_shape", "format", "join"), Form.OTHER),
    "lookup": Form.TENSOR,
}
_DTYPES = {"string", "bool", "uint8", "int32", "int64", "float32", "float64"}
_CONSTANTS = {int: Form.INTEGER, bool: Form.INTEGER, float: Form.FLOAT, type(None): Form.NONE}


def forms(origins: Origins, node: ast.expr) -> frozenset[Form]:
    def find() -> Iterator[Form]:
        for value in origins.with_mutations(node):
            yield from _forms(origins, value)

    return origins.once(("forms", node), find) or frozenset([Form.UNKNOWN])


def forms_of(origins: Origins, values: Iterable[Value]) -> set[Form]:
    return {form for value in values for form in _forms(origins, value)}


def _forms(origins: Origins, value: Value) -> set[Form] | frozenset[Form]:
    match value:
        case ast.List() | ast.ListComp():
            return {Form.LIST}
        case ast.Tuple():
            return {Form.TUPLE}
        case ast.Dict() | ast.DictComp():
            return {Form.DICT}
        case ast.Constant():
            return {_CONSTANTS.get(type(value.value), Form.OTHER)}
        case ast.Subscript(value=whole) | ast.UnaryOp(operand=whole):
            return forms(origins, whole)
        case ast.BinOp():
            return _combined(value, forms(origins, value.left) | forms(origins, value.right))
        case ast.Compare():
            return {Form.TENSOR if Form.TENSOR in forms(origins, value.left) else Form.INTEGER}
        case Mutation(node=ast.AugAssign(value=added)):
            return forms(origins, added) & {Form.TENSOR}
        case Mutation():
            return set()
        case ast.Call():
            return _result(origins, value)
        case Part():
            return {_part(origins, value)}
        case Instance() | ast.JoinedStr():
            return {Form.OTHER}
    return {Form.UNKNOWN}


def _combined(node: ast.BinOp, operands: frozenset[Form]) -> set[Form] | frozenset[Form]:
    for strongest in (Form.TENSOR, Form.ARRAY, Form.LIST, Form.TUPLE, Form.OTHER, Form.FLOAT):
        if strongest in operands:
            return {strongest}
    source = tree.source_of(node)
    is_true_division = isinstance(node.op, ast.Div) and (
        not source.is_python2 or "import division" in source.text
    )
    return {Form.FLOAT} if is_true_division else operands


def _result(origins: Origins, call: ast.Call) -> set[Form] | frozenset[Form]:
    names = origins.externals(call.func)
    if not names:
        if taken := _taken(origins, call):
            return taken
        makers = [each.func for each in origins.of(call.func) if isinstance(each, ast.Call)]
        if any(origins.external(each) == "collections.namedtuple" for each in makers):
            return {Form.NAMED_TUPLE}
        if method := _METHODS.get(tree.last_name(call.func)):
            return {method}
        is_on_array = isinstance(call.func, ast.Attribute) and forms(origins, call.func.value) == {Form.ARRAY}
        return {Form.ARRAY if is_on_array else Form.UNKNOWN}
    found: set[Form] = set()
    for name in names:
        if re.fullmatch(r"tf\.(.*\.)?(py_func|py_function|numpy_function)", name):
            types = arguments.argument(call, 2, "Tout")
            found.add(Form.LIST if types and forms(origins, types) & SEQUENCES else Form.TENSOR)
        elif (api := legacy_calls.api_name(origins, call.func)) and APIS[api].kind is Kind.BATCHER:
            found |= (
                {Form.TUPLE}
                if "bucket" in api
                else _unwrapped(origins, legacy_calls.bind(call, api).get("tensors"))
            )
        elif re.fullmatch(r"tf\.cond", name) and (branch := arguments.argument(call, 1, "true_fn")):
            results = [each.body for each in origins.of(branch) if isinstance(each, ast.Lambda)]
            found |= {form for each in results for form in forms(origins, each) & SEQUENCES} or {Form.TENSOR}
        elif re.fullmatch(r"builtins\.(min|max|round|abs)", name):
            found |= {form for each in call.args for form in forms(origins, each)}
        else:
            found.add(next((form for key, form in _CALLS.items() if re.fullmatch(key, name)), Form.UNKNOWN))
    return found


def _taken(origins: Origins, call: ast.Call) -> set[Form] | frozenset[Form]:
    """What a method of a legacy object gives; nothing for any other call."""
    method = tree.last_name(call.func)
    if not isinstance(call.func, ast.Attribute) or not method.startswith(("get", "read", "dequeue")):
        return set()
    found: set[Form] = set()
    for maker in legacy_calls.made_by(origins, call.func.value):
        if maker.kind is Kind.READER:
            found.add(Form.TUPLE)
        elif maker.kind is Kind.PRODUCER:
            found.add(Form.TENSOR)
        elif maker.name == "DatasetDataProvider":
            found.add(Form.LIST)
        elif maker.kind in (Kind.QUEUE, Kind.PREFETCH):
            found |= _unwrapped(origins, maker.get("dtypes") or maker.get("tensors"))
    return found


def _unwrapped(origins: Origins, components: ast.expr | None) -> set[Form]:
    """Queues and batchers give a list, but the bare tensor in place of a list of one."""
    given = forms(origins, components) if components else {Form.UNKNOWN}
    if not components or given <= {Form.DICT}:
        return set(given)
    is_one = length(origins, components) == 1 or tree.last_name(components) in _DTYPES
    return {Form.TENSOR} if is_one else {Form.LIST} if given <= SEQUENCES else {Form.UNKNOWN}


def _part(origins: Origins, part: Part) -> Form:
    name = origins.external(part.of.func) if isinstance(part.of, ast.Call) else ""
    if {"shape", "dtype", "name"} & set(part.steps):
        return Form.OTHER
    if part.steps == ("[]",) and name == "builtins.zip":
        return Form.TUPLE
    if part.steps == ("[]",) and name.endswith("sequence_example"):
        return Form.DICT
    whole = forms(origins, part.of)
    if Form.TENSOR in whole or (name.startswith("tf.") and not re.search("gfile|flags|FLAGS|datasets", name)):
        return Form.TENSOR
    if isinstance(part.of, ast.Call) and _taken(origins, part.of):
        return Form.TENSOR
    return Form.ARRAY if whole == {Form.ARRAY} else Form.UNKNOWN


def items(origins: Origins, node: ast.expr) -> list[list[ast.expr]] | None:
    """The items of each list or tuple that the node may be, if they are all spelled out."""
    found = []
    for value in origins.with_mutations(node):
        if isinstance(value, Mutation) and _keeps_length(value.node):
            continue
        if not isinstance(value, ast.List | ast.Tuple) or any(isinstance(e, ast.Starred) for e in value.elts):
            return None
        found.append(value.elts)
    return sorted(found, key=lambda each: [tree.order(item) for item in each]) or None


def _keeps_length(change: ast.AST) -> bool:
    if isinstance(change, ast.Subscript):
        return isinstance(change.ctx, ast.Store) and not isinstance(change.slice, ast.Slice)
    return isinstance(change, ast.Call) and tree.last_name(change.func) in (
        "set_shape",
        "sort",
        "reverse",
        "shuffle",
    )


def length(origins: Origins, node: ast.expr) -> int | None:
    lengths: set[int | None] = set()
    for value in origins.with_mutations(node):
        if isinstance(value, ast.List | ast.Tuple):
            lengths.add(
                None if any(isinstance(each, ast.Starred) for each in value.elts) else len(value.elts)
            )
        elif isinstance(value, ast.Call) and (counted := _counted_by(origins, value)):
            lengths.add(length(origins, counted))
        elif not (isinstance(value, Mutation) and _keeps_length(value.node)):
            return None
    return lengths.pop() if len(lengths) == 1 else None


def _counted_by(origins: Origins, call: ast.Call) -> ast.expr | None:
    """The argument that has as many items as the call's result."""
    name = origins.external(call.func).rpartition(".")[2]
    if name == "decode_csv":
        return arguments.argument(call, 1, "record_defaults")
    return arguments.argument(call, 0, "tensor_list") if name == "slice_input_producer" else None


def constant(origins: Origins, node: ast.expr) -> ast.Constant | External | None:
    """The one literal or library constant that the node always is."""
    found = origins.with_mutations(node)
    only = next(iter(found), None)
    return only if len(found) == 1 and isinstance(only, ast.Constant | External) else None
