"""Finds the legacy calls of a project, under any import spelling."""

import ast
from collections.abc import Iterator

from migrate.model.declined import Declined
from migrate.model.legacy import APIS, RECORD_READER, Api, Kind, LegacyCall, Trait
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.origins import ANY, Origins
from migrate.semantic.tree import Index

# Most files hold the words "batch" and "bucket", so those two count only where they look like TensorFlow's.
_TELLING = [
    name
    for name, api in APIS.items()
    if name not in ("batch", "bucket") and api.kind is not Kind.CHOOSER and not api.traits & Trait.ITERATES
]
LEGACY_WORDS = "|".join(
    [
        # A name that holds another is found by that one, and each choice slows the search.
        *(name for name in _TELLING if not any(other in name for other in _TELLING if other != name)),
        r"\.[\s\\]*(?:batch|bucket)\s*\(",
        r"train\w*[\s\\]*\.[\s\\]*batch\b",
        r"from\s+tensorflow[\w.]*train",
    ]
)
_REQUIRED = {"record_bytes", "batch_size", "keep_input", "tensors", "bucket_boundaries"}
_REQUIRED |= {"reader_class", "labels", "target_probs", "accept_prob_fn", "queues", "features", "reader"}


def api_name(origins: Origins, node: ast.expr) -> str | None:
    """Return the name of the legacy call that the expression may stand for, or None."""
    for dotted in sorted(origins.externals(node)):
        name = dotted.rpartition(".")[2]
        if dotted.startswith(("tf.", "tf_slim.")) and name in APIS and APIS[name].home in dotted:
            return name
    return None


def api_called(dotted: str) -> Api | None:
    """Return the row of the legacy table for the last part of a dotted name, or None."""
    return APIS.get(dotted.rpartition(".")[2])


def has_trait(dotted: str, trait: Trait) -> bool:
    """Whether the dotted name is a legacy call with the trait."""
    return bool((api := api_called(dotted)) and api.traits & trait)


def made_by(origins: Origins, node: ast.expr) -> list[LegacyCall]:
    """Return the legacy calls whose result the node may be."""
    calls = sorted((value for value in origins.of(node) if isinstance(value, ast.Call)), key=tree.order)
    return [bind(call, name) for call in calls if (name := api_name(origins, call.func))]


def queues_behind(origins: Origins, node: ast.expr) -> Iterator[LegacyCall]:
    """Yield the legacy calls whose result the node may be, with `from_list` replaced by its queues."""
    for call in made_by(origins, node):
        if call.kind is not Kind.CHOOSER or not (listed := call.get("queues")):
            yield call
            continue
        for item in origins.item(origins.with_mutations(listed), ANY):
            yield from made_by(origins, item) if isinstance(item, ast.Call) else ()


def is_reader(origins: Origins, node: ast.expr) -> bool:
    """Whether the node may be a reader, such as a `TFRecordReader`."""
    return any(call.kind is Kind.READER for call in made_by(origins, node))


def mentions(origins: Origins, module: Index) -> Iterator[tuple[ast.expr, str]]:
    """Yield each node of the module that names a legacy call, with that call's name."""
    nodes: list[ast.expr] = [attribute for name in APIS for attribute in module.attributes.get(name, ())]
    for alias in (alias for statement in module.imports for alias in statement.names):
        names = APIS if alias.name == "*" else [alias.asname or alias.name] if alias.name in APIS else []
        nodes += [variable for name in names for variable in module.names.get(name, ())]
    for node in sorted(set(nodes), key=tree.start):
        outer = tree.parent(node)  # As in slim.prefetch_queue.prefetch_queue.
        is_module = isinstance(outer, ast.Attribute)
        if not is_module and _is_load(node) and (name := api_name(origins, node)):
            yield node, name


def _is_load(node: ast.expr) -> bool:
    return isinstance(node, scopes.Variable) and isinstance(node.ctx, ast.Load)


def bind(call: ast.Call, name: str) -> LegacyCall:
    """Match the call's arguments to the parameters of the named legacy call."""
    parameters = APIS[name].parameters.split()
    found = {
        parameter: arguments.argument(call, position, parameter)
        for position, parameter in enumerate(parameters)
    }
    values = {
        parameter: value for parameter, value in found.items() if value and not tree.is_constant(value, None)
    }
    return LegacyCall(call, name, values, frozenset(parameter for parameter, value in found.items() if value))


def check(call: LegacyCall) -> None:
    """Decline a call that tf.data has no counterpart for, or whose arguments are invalid or hidden."""
    node, api = call.node, call.api
    if api.kind is Kind.UNSUPPORTED:
        raise Declined(
            node, f"{call.name} has no translation that is sure to behave the same", _by_hand(call)
        )
    if arguments.unpacks(node):
        reason = f"the arguments of {call.name} arrive through * or **, so their values cannot be seen"
        raise Declined(node, reason, "Spell the arguments out, then run fix again.")
    parameters = api.parameters.split()
    unknown = [keyword.arg for keyword in node.keywords if keyword.arg not in parameters] or node.args[
        len(parameters) :
    ]
    if unknown or _required_parameters(call) - set(call.arguments):
        reason = f"these arguments do not fit {call.name}, so the call fails as it stands"
        raise Declined(node, reason, "Correct the call, then run fix again.")
    if call.has(Trait.STRATIFIES) and not call.get("init_probs"):
        reason = "without init_probs the classes' shares are estimated while the program runs"
        raise Declined(node, reason, "Pass the shares that the data has as init_probs, then run fix again.")
    if (reader := call.get("reader")) and tree.last_name(reader) != RECORD_READER:
        reason = f"{tree.brief(reader)} is not known to read plain TFRecord files"
        raise Declined(reader, reason, "Give make_batched_features_dataset a `reader` for them, by hand.")
    for name, reason, next_step in _NO_COUNTERPART:
        if (argument := call.get(name)) and not tree.is_constant(argument, 0, ""):
            raise Declined(argument, reason, next_step)


def _required_parameters(call: LegacyCall) -> set[str]:
    """Return the parameters without which TensorFlow rejects the call."""
    parameters = call.api.parameters.split()
    required = _REQUIRED.intersection(parameters)
    if call.has(Trait.BUCKETS):
        required.discard("keep_input")
    if call.has(Trait.SHUFFLES):
        required.add("capacity")
    if call.kind is Kind.INPUT_FUNCTION:
        required.discard("batch_size")
    if call.kind is not Kind.READER:
        required.add(parameters[0])
    return required


def _by_hand(call: LegacyCall) -> str:
    """Return the advice for an unsupported call, adapted if the call is given a text reader."""
    is_text = any(tree.last_name(node).startswith("TextLine") for node in ast.walk(call.node))
    return call.api.by_hand.replace("TFRecordDataset", "TextLineDataset") if is_text else call.api.by_hand


_NO_COUNTERPART = [
    ("cancel_op", "a dataset has nothing like cancel_op", "Remove cancel_op, then run fix again."),
    (
        "hop_bytes",
        "FixedLengthRecordDataset cannot read overlapping records",
        "Read whole files with tf.io.read_file and cut them with tf.signal.frame.",
    ),
    (
        "parse_fn",
        "the successor of this call takes no parse_fn",
        "Batch the records, and map parse_fn by hand.",
    ),
]
