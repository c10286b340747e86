"""Finds the legacy calls of a project, under any import spelling."""

import ast
from collections.abc import Iterator

from migrate.model.declined import Declined
from migrate.model.legacy import APIS, Api, Kind, LegacyCall, Trait
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.origins import ANY, Origins
from migrate.semantic.tree import Index

# Most files hold the words "batch" and "bucket", so those two count only where they look like TensorFlow's.
_TELLING = [
    name for name, api in APIS.items() if name not in ("batch", "bucket") and api.kind is not Kind.CHOOSER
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
_REQUIRED |= {"reader_class", "labels", "target_probs", "accept_prob_fn", "queues"}


def api_name(origins: Origins, node: ast.expr) -> str | None:
    """The legacy call that the expression may name."""
    for dotted in sorted(origins.externals(node)):
        name = dotted.rpartition(".")[2]
        if dotted.startswith(("tf.", "tf_slim.")) and name in APIS and APIS[name].home in dotted:
            return name
    return None


def api_called(dotted: str) -> Api | None:
    """The entry for the last part of a dotted name."""
    return APIS.get(dotted.rpartition(".")[2])


def has_trait(dotted: str, trait: Trait) -> bool:
    return bool((api := api_called(dotted)) and api.traits & trait)


def made_by(origins: Origins, node: ast.expr) -> list[LegacyCall]:
    """The legacy calls whose result the node may be."""
    calls = sorted((each for each in origins.of(node) if isinstance(each, ast.Call)), key=tree.order)
    return [bind(call, name) for call in calls if (name := api_name(origins, call.func))]


def queues_behind(origins: Origins, node: ast.expr) -> Iterator[LegacyCall]:
    """The same, with the queues that `from_list` chooses among in place of that call."""
    for call in made_by(origins, node):
        if call.kind is not Kind.CHOOSER or not (listed := call.get("queues")):
            yield call
            continue
        for item in origins.item(origins.with_mutations(listed), ANY):
            yield from made_by(origins, item) if isinstance(item, ast.Call) else ()


def is_reader(origins: Origins, node: ast.expr) -> bool:
    return any(call.kind is Kind.READER for call in made_by(origins, node))


def mentions(origins: Origins, module: Index) -> Iterator[tuple[ast.expr, str]]:
    """Where the module names a legacy call by an attribute or an imported name."""
    nodes: list[ast.expr] = [each for name in APIS for each in module.attributes.get(name, ())]
    for alias in (alias for each in module.imports for alias in each.names):
        names = APIS if alias.name == "*" else [alias.asname or alias.name] if alias.name in APIS else []
        nodes += [each for name in names for each in module.names.get(name, ())]
    for node in sorted(set(nodes), key=tree.start):
        outer = tree.parent(node)  # As in slim.prefetch_queue.prefetch_queue.
        is_module = isinstance(outer, ast.Attribute)
        if not is_module and _is_load(node) and (name := api_name(origins, node)):
            yield node, name


def _is_load(node: ast.expr) -> bool:
    return isinstance(node, scopes.Variable) and isinstance(node.ctx, ast.Load)


def bind(call: ast.Call, name: str) -> LegacyCall:
    parameters = APIS[name].parameters.split()
    found = {each: arguments.argument(call, position, each) for position, each in enumerate(parameters)}
    values = {k: v for k, v in found.items() if v and not tree.is_constant(v, None)}
    return LegacyCall(call, name, values, frozenset(k for k, v in found.items() if v))


def check(call: LegacyCall) -> None:
    """Declines the calls and arguments that tf.data has nothing for."""
    node, api = call.node, call.api
    if api.kind is Kind.UNSUPPORTED:
        raise Declined(
            node, f"{call.name} has no translation that is sure to behave the same", _by_hand(call)
        )
    if arguments.unpacks(node):
        reason = f"the arguments of {call.name} arrive through * or **, so their values cannot be seen"
        raise Declined(node, reason, "Spell the arguments out, then run fix again.")
    parameters = api.parameters.split()
    required = _REQUIRED.intersection(parameters) - ({"keep_input"} if call.has(Trait.BUCKETS) else set())
    required |= {"capacity"} if call.has(Trait.SHUFFLES) else set()
    required -= {"batch_size"} if api.kind is Kind.INPUT_FUNCTION else set()
    required |= set() if api.kind is Kind.READER else {parameters[0]}
    unknown = [k.arg for k in node.keywords if k.arg not in parameters] or node.args[len(parameters) :]
    if unknown or required - set(call.arguments):
        reason = f"these arguments do not fit {call.name}, so the call fails as it stands"
        raise Declined(node, reason, "Correct the call, then run fix again.")
    if call.has(Trait.STRATIFIES) and not call.get("init_probs"):
        reason = "without init_probs the classes' shares are estimated while the program runs"
        raise Declined(node, reason, "Pass the shares that the data has as init_probs, then run fix again.")
    for name, reason, next_step in _NO_COUNTERPART:
        if (argument := call.get(name)) and not tree.is_constant(argument, 0, ""):
            raise Declined(argument, reason, next_step)


def _by_hand(call: LegacyCall) -> str:
    """Several such calls take any kind of reader."""
    is_text = any(tree.last_name(each).startswith("TextLine") for each in ast.walk(call.node))
    return call.api.by_hand.replace("TFRecordDataset", "TextLineDataset") if is_text else call.api.by_hand


_NO_COUNTERPART = [
    ("cancel_op", "a dataset has nothing like cancel_op", "Remove cancel_op, then run fix again."),
    (
        "hop_bytes",
        "FixedLengthRecordDataset cannot read overlapping records",
        "Read whole files with tf.io.read_file and cut them with tf.signal.frame.",
    ),
    (
        "names",
        "a queue with named components is not translated",
        "Enqueue a list instead of a dictionary, then run fix again.",
    ),
]
