"""Batchers become `.filter`, `.unbatch`, `.shuffle` and `.batch`, after a map that returns their tensors."""

import ast
from dataclasses import dataclass, replace

from migrate.analysis.tf.value_info import structures
from migrate.analysis.tf.value_info.sparse import Sparse, is_made_dense_at_once, sparse
from migrate.analysis.tf.value_info.structures import SEQUENCES, Structure, structures_of
from migrate.editing.fresh_names import claim
from migrate.model.dataset import (
    SINGLE,
    Call,
    Code,
    Condition,
    Datasets,
    Element,
    Keyword,
    Lambda,
    ShapesSoFar,
    Source,
    Step,
    step,
)
from migrate.model.declined import Declined
from migrate.model.legacy import LegacyCall, Trait
from migrate.rewrite.context import Context
from migrate.rewrite.elements import has_sorted_keys
from migrate.rewrite.printer import as_tuple
from migrate.rewrite.stages import sampling
from migrate.rewrite.stages.producers import as_int64, buffer_size, seed_of
from migrate.semantic import tree


@dataclass(frozen=True)
class MapOutput:
    """What a mapped function returns: the items of a tuple, or one expression."""

    items: tuple[str, ...]
    element: Element

    @property
    def code(self) -> str:
        return ", ".join(self.items)

    @property
    def whole(self) -> str:
        return as_tuple(self.items) if len(self.items) > 1 else self.items[0]


def components(context: Context, tensors: ast.expr, shapes: ast.expr | None = None) -> MapOutput:
    """Return the tensors of a batcher or queue as an element.

    Each item became one tensor, whatever it was.
    """
    origins = context.origins
    if isinstance(tensors, ast.List | ast.Tuple) and (size := structures.length(origins, tensors)):
        items = [_one_tensor(context, item, alone=size == 1) for item in tensors.elts]
        if shapes and isinstance(shapes, ast.List | ast.Tuple):
            tf, pairs = context.spelling(tensors).tf, zip(items, shapes.elts, strict=True)
            items = [f"{tf}.ensure_shape({item}, {context.text(shape)})" for item, shape in pairs]
        return MapOutput(tuple(items), SINGLE if size == 1 else Element(True, size, was_list=True))
    return _computed_components(context, tensors)


def _computed_components(context: Context, tensors: ast.expr) -> MapOutput:
    """Return the element for tensors that are not spelled out as a list in the call."""
    origins = context.origins
    found, code = structures_of(origins, tensors), context.text(tensors)
    for value in origins.of(tensors):
        if isinstance(value, ast.Dict) and any(
            Structure.TUPLE in structures_of(origins, field) for field in value.values
        ):
            reason = "a value of this dictionary is a tuple, which a dataset would not stack"
            raise Declined(value, reason, "Make it a list, then run fix again.")
        if isinstance(value, ast.Call) and origins.external(value.func) == "collections.defaultdict":
            # TensorFlow 1.15 cannot rebuild one.
            code = f"{context.builtin('dict', tensors)}({context.text(tensors)})"
    if found <= {Structure.DICT, Structure.TENSOR}:
        return MapOutput(
            (code,), Element(sorts_keys=Structure.DICT in found and not has_sorted_keys(context, tensors))
        )
    if any(
        Structure.TUPLE in structures_of(origins, item)
        for row in structures.items(origins, tensors) or []
        for item in row
    ):
        code = f"[{context.spelling(tensors).tf}.convert_to_tensor(each) for each in {code}]"
    elif Structure.NAMED_TUPLE in found:
        code = f"{context.builtin('tuple', tensors)}({code})"
    is_unknown = not found <= SEQUENCES | {Structure.NAMED_TUPLE}
    size = structures.length(origins, tensors)
    unwraps = bool(size) or not structures.has_several(origins, tensors)
    return MapOutput((code,), Element(True, size, True, unwraps=unwraps, is_unknown=is_unknown))


def _one_tensor(context: Context, node: ast.expr, alone: bool) -> str:
    """Return code for an item that a dataset takes as one tensor, and not as a structure."""
    found = structures_of(context.origins, node)
    if (
        isinstance(node, ast.Tuple)
        and not alone
        and not any(isinstance(item, ast.Tuple) for item in node.elts)
    ):
        return f"[{', '.join(map(context.text, node.elts))}]"
    if Structure.TUPLE in found or (alone and Structure.LIST in found):
        return f"{context.spelling(node).tf}.convert_to_tensor({context.text(node)})"
    return context.text(node)


def spells_shapes(context: Context, call: LegacyCall, tensors: ast.expr) -> bool:
    """Whether `shapes=` can be applied to each tensor where it is returned."""
    shapes, literal = call.get("shapes"), ast.List | ast.Tuple
    is_many = call.may_set("enqueue_many")
    if is_many or not isinstance(shapes, literal) or not isinstance(tensors, literal):
        return False
    branches = (branch for stream in context.cluster.streams for branch in stream.branches)
    if any(len(branch.exits) > 1 and call.node in [e.node for e in branch.exits] for branch in branches):
        return False  # The function also serves another batcher, which may have other shapes.
    is_nested = not any(isinstance(shape, ast.Constant | ast.Starred) for shape in shapes.elts)
    return is_nested and len(shapes.elts) == len(tensors.elts)


def result_of(context: Context, call: LegacyCall, tensors: ast.expr) -> MapOutput:
    """Return what the map gives for the batcher: its tensors, with the length, labels or keep flag beside
    them.
    """
    result = components(
        context, tensors, call.get("shapes") if spells_shapes(context, call, tensors) else None
    )
    if length := call.get("input_length"):
        if result.element.is_unknown or call.get("shapes"):
            reason = "bucketing is translated only for a plain list or dictionary, without shapes"
            raise Declined(call.node, reason, "Use tf.data.experimental.bucket_by_sequence_length by hand.")
        tf, is_list = context.spelling(length).tf, isinstance(tensors, ast.List | ast.Tuple)
        inner = as_tuple(result.items) if is_list else _kept_whole(context, tensors, result)
        pair = (f"{tf}.cast({context.text(length)}, {tf}.int32)", inner)
        if keep := _keep_input(call):
            return MapOutput((as_tuple(pair), context.text(keep)), Element(True, 2))
        return MapOutput(pair, Element(True, 2))
    if call.has(Trait.REJECTS):  # It gives a list even of one.
        if result.element.is_tuple:
            return replace(result, element=replace(result.element, unwraps=False))
        if isinstance(tensors, ast.List | ast.Tuple):
            return MapOutput((as_tuple(result.items),), Element(True, 1, was_list=True))
    if labels := call.get("labels"):
        inner = (
            as_tuple(result.items)
            if isinstance(tensors, ast.List | ast.Tuple)
            else _kept_whole(context, tensors, result)
        )
        return MapOutput((inner, context.text(labels)), Element(True, 2))
    if keep := call.get("keep_input"):
        whole = result.whole if len(result.items) > 1 else _kept_whole(context, tensors, result)
        return replace(result, items=(whole, context.text(keep)))
    return result


def _keep_input(call: LegacyCall) -> ast.expr | None:
    """Return the batcher's `keep_input`, unless it is bucketing's default of True."""
    keep = call.get("keep_input")
    return None if call.has(Trait.BUCKETS) and tree.is_constant(keep, True) else keep


def _kept_whole(context: Context, tensors: ast.expr, result: MapOutput) -> str:
    """Return the tensors as one field of a tuple. A list there would be stacked, so it becomes a tuple."""
    if result.element.is_unknown:
        reason = f"{tree.brief(tensors)} may be a list or a dictionary, and this batcher needs to know which"
        raise Declined(tensors, reason, "Spell the list out in the call, then run fix again.")
    return f"{context.builtin('tuple', tensors)}({result.code})" if result.element.is_tuple else result.code


def _flag(call: LegacyCall, name: str, default: bool = False) -> bool | ast.expr:
    """Return a flag's value if it is a literal or left out, and otherwise its expression."""
    node = call.get(name)
    return default if node is None else bool(node.value) if isinstance(node, ast.Constant) else node


def joined(context: Context, datasets: Datasets | Source, node: ast.AST) -> Call:
    """Return the dataset that mixes the sources of a join."""
    return Call(f"{context.spelling(node).tf}.data.experimental.sample_from_datasets", (datasets,))


def is_one_shape(context: Context, shapes: ast.expr) -> bool:
    """Whether the `shapes` of a single tensor is its shape, rather than a list that holds that."""
    answer = structures.is_one_shape(context.origins, shapes)
    if answer is None:
        reason = f"{tree.brief(shapes)} may be one shape or a list of shapes"
        raise Declined(shapes, reason, "Spell it out as a list that holds one shape, then run fix again.")
    return answer


def _holds_only_numbers(context: Context, shapes: ast.expr) -> bool:
    sizes = [size for row in structures.items(context.origins, shapes) or () for size in row]
    return bool(sizes) and all(structures_of(context.origins, size) == {Structure.INTEGER} for size in sizes)


def shape_step(context: Context, shapes: ast.expr, element: Element) -> Step:
    """Return a map that gives each tensor its shape from `shapes=`."""
    tf, code = context.spelling(shapes).tf, context.operand(shapes)
    if element.is_unknown or structures_of(context.origins, shapes) & {Structure.NONE, Structure.DICT}:
        reason = "`shapes` cannot be matched to the tensors here"
        raise Declined(shapes, reason, "Call set_shape on each tensor instead, then run fix again.")
    if not element.is_tuple:
        if not is_one_shape(context, shapes):
            spelled = shapes.elts[0] if isinstance(shapes, ast.List | ast.Tuple) else None
            code = context.text(spelled) if spelled else f"{code}[0]"
        return step("map", Lambda(("tensor",), f"{tf}.ensure_shape(tensor, {code})"))
    if element.size in (None, 1) and _holds_only_numbers(context, shapes):
        code = f"[{code}]"
    pairs = f"{context.builtin('zip', shapes)}(tensors, {code})"
    return step("map", Lambda(("*tensors",), f"[{tf}.ensure_shape(*pair) for pair in {pairs}]"))


def steps_of(
    context: Context, call: LegacyCall, tensors: ast.expr, element: Element, is_sliced: bool = False
) -> list[Step]:
    """Return the batcher's steps that follow the map.

    `is_sliced` says that the source has done `enqueue_many`.
    """
    steps = _enqueued(context, call, is_sliced) + sampling.steps_of(context, call, element)
    if (shapes := call.get("shapes")) and not spells_shapes(context, call, tensors):
        if Structure.DICT in structures_of(context.origins, tensors):
            raise Declined(
                shapes, "`shapes` is given for a dictionary", "Call set_shape on each tensor instead."
            )
        steps.append(shape_step(context, shapes, element))
    if call.has(Trait.SHUFFLES):
        # The queue is full whenever training is slower than reading, so its capacity is what mixes.
        steps.append(step("shuffle", buffer_size(context, call), seed=seed_of(context, call)))
    return steps + _batching(context, call, tensors)


def _enqueued(context: Context, call: LegacyCall, is_sliced: bool) -> list[Step]:
    """Return the steps from what the map gives to the examples that went into the queue."""
    many = _flag(call, "enqueue_many")
    if _keep_input(call):
        if many:
            reason = "keep_input with enqueue_many may be one flag or one for each row"
            raise Declined(call.node, reason, "Apply tf.boolean_mask to the rows and use a plain batcher.")
        pair = ("example", "keep")
        return [step("filter", Lambda(pair, "keep")), step("map", Lambda(pair, "example"))]
    if not many or is_sliced:
        return []
    return [Step("unbatch", condition=None if many is True else Condition(context.condition(many)))]


def _batching(context: Context, call: LegacyCall, tensors: ast.expr) -> list[Step]:
    """Return the steps that make batches: plain, padded or by bucket."""
    size, pads = as_int64(context, call.arguments["batch_size"]), _flag(call, "dynamic_pad")
    allows_smaller = _flag(call, "allow_smaller_final_batch")
    drops = None if allows_smaller is True else context.negation(call.get("allow_smaller_final_batch"))
    packing = _sparse_packing(context, call, tensors) if pads or call.get("input_length") else []
    if call.get("input_length"):
        return _buckets(context, call, size, allows_smaller)
    if pads:  # Without dynamic_pad all shapes are full, so padding would change nothing.
        shapes = ShapesSoFar(context.spelling(call.node).v1)
        return [*packing[:1], step("padded_batch", size, shapes, drop_remainder=drops), *packing[1:]]
    return [step("batch", size, drop_remainder=drops)]


def _sparse_packing(context: Context, call: LegacyCall, tensors: ast.expr) -> list[Step]:
    """Return maps that pack sparse tensors before `padded_batch`, which takes none, and unpack them after."""
    tf, rows = context.spelling(tensors).tf, structures.items(context.origins, tensors) or []
    if not (found := _sparse_fields(context, tensors, rows)):
        return []
    is_known = len(rows) == 1 and all(kind.dtype and kind.rank for kind in found.values())
    if not is_known or call.get("input_length") or call.get("enqueue_many"):
        first = next(iter(found))
        reason = f"{tree.brief(first)} is sparse, and padded_batch takes only dense tensors"
        raise Declined(first, reason, "Make it dense with tf.sparse.to_dense, then run fix again.")
    taken = {tf}
    names = tuple(claim(taken, tree.last_name(item) or "field") for item in rows[0])
    packed, unpacked = list(names), list(names)
    for n, (name, item) in enumerate(zip(names, rows[0], strict=True)):
        if kind := found.get(item):
            packed[n] = f"{tf}.io.serialize_sparse({name})"
            unpacked[n] = f"{tf}.io.deserialize_many_sparse({name}, {tf}.{kind.dtype}, rank={kind.rank + 1})"
    return [
        step("map", Lambda(names, MapOutput(tuple(fields), SINGLE).whole)) for fields in (packed, unpacked)
    ]


def _sparse_fields(context: Context, tensors: ast.expr, rows: list[list[ast.expr]]) -> dict[ast.expr, Sparse]:
    origins = context.origins
    given = [tensors, *(item for row in rows for item in row)]
    given += [item for value in origins.of(tensors) if isinstance(value, ast.Dict) for item in value.values]
    return {
        item: kind
        for item in given
        if (kind := sparse(origins, item)) and not is_made_dense_at_once(origins, item)
    }


def _buckets(context: Context, call: LegacyCall, size: Code, allows_smaller: bool | ast.expr) -> list[Step]:
    """Return the steps for `bucket_by_sequence_length`."""
    node, boundaries = call.node, call.arguments["bucket_boundaries"]
    has_several_sizes = structures_of(context.origins, call.arguments["batch_size"]) & SEQUENCES
    if has_several_sizes:
        reason = "the size of the batches varies with the bucket"
        raise Declined(node, reason, "Use tf.data.experimental.bucket_by_sequence_length by hand.")
    limits = context.text(boundaries)
    if not isinstance(boundaries, ast.Name):
        limits = context.names.fresh(node, "boundaries", "bucket_boundaries")
        line = context.line(f"{limits} = {context.text(boundaries)}", node)
        context.draft(node).before(tree.statement_of(node), line)
    drops = context.negation(call.get("allow_smaller_final_batch"))
    sizes = f"[{size}] * ({context.builtin('len', node)}({limits}) + 1)"
    bucketing = Call(
        f"{context.spelling(node).tf}.data.experimental.bucket_by_sequence_length",
        (
            Lambda(("length", "tensors"), "length"),
            limits,
            sizes,
            Keyword("drop_remainder", drops),
        ),
    )
    apart = Step(
        "unbatch", comments=("# Batching again restores the static batch size, which bucketing loses.",)
    )
    again = [] if allows_smaller is True else [apart, step("batch", size, drop_remainder="True")]
    if not isinstance(allows_smaller, bool):
        again = [replace(restoring, condition=Condition(drops)) for restoring in again]
    return [step("apply", bucketing), *again]
