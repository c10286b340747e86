"""Tells whether samples that agree have put a difference of the graphs to the test."""

from collections.abc import Iterator, Sequence

from migrate.harness.graphs.digests import Digests
from migrate.harness.graphs.matching import Mismatch, Part
from migrate.harness.graphs.terms import Stage, Term, subterms
from migrate.model.findings import Change, ChangeKind

# Any value exercises these: they have no threshold, no special case and no rounding to whole numbers.
_SMOOTH = frozenset(
    """Const Add Sub Mul RealDiv Neg Reciprocal Reshape ExpandDims Squeeze Transpose Pack Unpack Output
    ConcatV2 StridedSlice Slice Tile Shape Length Sum Mean Batch Row""".split()  # noqa: SIM905
)
# These hide no change of a value that passes through them. A branch, a bound or a rounding may.
_TRANSPARENT = _SMOOTH | {
    "ResizeBilinear",
    "ResizeBicubic",
    "ResizeArea",
    "ReverseV2",
    "Pad",
    "MatMul",
    "Exp",
}
# The checks of order, of mixing and of the end look at what these stages do.
_SAMPLED_STAGES = ("shuffle all", "shuffle", "repeat", "batch", "unbatch", "cache", "buckets")
# The changes that `fix` lists for each aspect in which graphs can differ.
_LISTED = {
    "effect": (ChangeKind.ASSERTION_LOST, ChangeKind.NOW_RUNS),
    "seed": (ChangeKind.RANDOM_VALUES,),
    "order": (ChangeKind.RANDOM_VALUES, ChangeKind.ORDER),
    "stage": (ChangeKind.ORDER,),
    "source": (ChangeKind.ORDER,),
}


def is_listed(mismatch: Mismatch, changes: Sequence[Change]) -> bool:
    """Whether `fix` lists a change of the kind that explains the difference."""
    kinds = {change.kind for change in changes}
    old = mismatch.old
    reads_variable = isinstance(old, Term) and any(term.op == "ValueOf" for term in subterms(old))
    if reads_variable and ChangeKind.RUNS_ONCE in kinds:
        return True
    return not kinds.isdisjoint(_LISTED.get(mismatch.aspect, ()))


def is_exercised(mismatch: Mismatch, is_all_data: bool) -> bool:
    """Whether agreeing samples have surely put this difference of the graphs to the test.

    `is_all_data` says that the samples hold every real record.
    """
    old, new = mismatch.old, mismatch.new
    parts = [part for part in (old, new) if part]
    if mismatch.aspect == "unknown":
        return True
    if mismatch.aspect == "effect":
        return all(_is_assertion_that_ran(part, is_all_data) for part in parts)
    if _shuffles_far_less(mismatch):
        return is_all_data
    if mismatch.aspect in ("stage", "source") or (mismatch.aspect == "seed" and isinstance(old, Stage)):
        return is_all_data or all(isinstance(part, Stage) and part.kind in _SAMPLED_STAGES for part in parts)
    if mismatch.aspect != "value" or not (isinstance(old, Term) and isinstance(new, Term)):
        return False
    return (is_all_data and _follows_from_the_data(mismatch)) or _is_smooth(old, new, mismatch)


def _is_assertion_that_ran(part: Part, is_all_data: bool) -> bool:
    """Whether an effect is an assertion on the file list, or on each record where the samples hold all."""
    return isinstance(part, Term) and part.op == "Assert" and (is_all_data or not part.varies)


def _shuffles_far_less(mismatch: Mismatch) -> bool:
    """Whether the new shuffle holds under half as much as the old one, or the old one's size is unknown."""
    old, new = mismatch.old, mismatch.new
    if not (isinstance(old, Stage) and isinstance(new, Stage) and new.kind == "shuffle"):
        return False
    return old.pool is None or 2 * (new.pool or 0) < old.pool


def _follows_from_the_data(mismatch: Mismatch) -> bool:
    """Whether no draw and no variable decides what the differing ops are given, or whether they count."""
    roots = [part for part in (mismatch.old, mismatch.new) if isinstance(part, Term)]
    roots += [step for step in mismatch.path if isinstance(step, Term) and not _is_transparent(step)]
    return not any(
        term.op == "ValueOf" or (term.position and not term.is_ordered) for term in subterms(*roots)
    )


def _is_smooth(old: Term, new: Term, mismatch: Mismatch) -> bool:
    """Whether both terms compute from the same one value by smooth ops, and nothing hides the result."""
    if not all(isinstance(step, Term) and _is_transparent(step) for step in mismatch.path):
        return False
    digests = Digests()
    leaves = [list(_leaves(root)) for root in (old, new)]
    # The passes for random ops measure noise that is drawn in another shape.
    draws = [{leaf.op for leaf in side if _is_plain_draw(leaf)} for side in leaves]
    old_leaves, new_leaves = (
        {digests.of(leaf) for leaf in side if not _is_plain_draw(leaf)} for side in leaves
    )
    is_fixed = not any(term.op == "ValueOf" for term in subterms(old, new))
    return old_leaves == new_leaves and len(old_leaves) <= 1 and draws[0] == draws[1] and is_fixed


def _is_plain_draw(term: Term) -> bool:
    """Whether a term is an unseeded uniform or normal draw."""
    return term.op in ("RandomUniform", "RandomStandardNormal") and not term.seed


def _leaves(root: Term) -> Iterator[Term]:
    """Yield the values that smooth ops compute the root from."""
    pending, seen = [root], {root}
    while pending:
        term = pending.pop()
        if term.op in _SMOOTH or _widens(term):
            pending += [source for source in term.inputs if source not in seen]
            seen.update(term.inputs)
        else:
            yield term


def _is_transparent(term: Term) -> bool:
    """Whether any change of the op's input shows in its result."""
    return term.op in _TRANSPARENT or _widens(term)


def _widens(term: Term) -> bool:
    """Whether a term is a cast to a float of 32 bits or more."""
    return term.op == "Cast" and term.attr("DstT") in ("float32", "float64")
