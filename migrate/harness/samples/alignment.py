"""Lines up the samples of an old and a new pipeline, field by field."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat

import numpy as np

from migrate.harness.results import Different, Undecided
from migrate.harness.samples import identity
from migrate.harness.samples.observations import Batches, Field, GraphSummary, Tap, indices_with_role
from migrate.probe.protocol import Pass


@dataclass(frozen=True)
class Sample:
    """One side of a pipeline: its graph summary, its fields, and the batches of each pass."""

    summary: GraphSummary
    fields: list[Field]
    later_ops: list[str]
    passes: dict[str, list[Batches]]

    @property
    def frozen(self) -> Batches:
        """The pass with no shuffle and frozen random ops, or the seeded one if that is lacking."""
        return self.passes[Pass.FROZEN if Pass.FROZEN in self.passes else Pass.SEEDED][0]

    @property
    def seeded(self) -> Batches:
        """The pass with no shuffle and seeded random ops, or the frozen one if that is lacking."""
        return self.passes[Pass.SEEDED if Pass.SEEDED in self.passes else Pass.FROZEN][0]

    @property
    def all_frozen(self) -> list[Batches]:
        """Every pass in which an example has the values that it has in `frozen`."""
        return [
            batches
            for name in (Pass.FROZEN, Pass.BRANCH_BY_BRANCH, Pass.SHUFFLED)
            for batches in self.passes.get(name, [])
        ]

    def select(self, indices: Sequence[int]) -> "Sample":
        """Return the sample with only the fields at these positions."""
        passes = {name: [batches.select(indices) for batches in found] for name, found in self.passes.items()}
        return replace(self, fields=[self.fields[index] for index in indices], passes=passes)


@dataclass(frozen=True)
class Pair:
    """Both sides, with the same fields in the same order."""

    old: Sample
    new: Sample

    def select(self, indices: Sequence[int]) -> "Pair":
        """Return both sides with only the fields at these positions."""
        return Pair(self.old.select(indices), self.new.select(indices))

    @property
    def covered(self) -> bool:
        """Whether the samples hold all of the data."""
        return self.old.frozen.covered and self.new.frozen.covered

    @cached_property
    def repeatable(self) -> "Pair":
        """The pair with only the fields that come out the same in a second frozen pass of the original."""
        indices = list(range(len(self.old.fields)))
        if Pass.FROZEN_AGAIN not in self.old.passes or self.old.summary.merges_batches:
            return self
        first, again = identity.field_ids([self.old.frozen, self.old.passes[Pass.FROZEN_AGAIN][0]])
        rows = min(len(first), len(again))
        return self.select(
            [index for index in indices if np.array_equal(first[:rows, index], again[:rows, index])]
        )

    @cached_property
    def by_example(self) -> "Pair":
        """The pair with only the repeatable fields that depend on one example, and not on its batch."""
        old, new = self.repeatable.old, self.repeatable.new
        indices = [at for at in range(len(old.fields)) if old.frozen.by_row[at] and new.frozen.by_row[at]]
        raw = [at for at in indices if old.fields[at].role == "raw"]
        tables = identity.field_ids(old.all_frozen)
        joined = np.concatenate(tables)
        if raw:
            # A used field must follow from the raw ones. Showing that takes a second order of the examples.
            def count(columns: list[int]) -> int:
                return len(np.unique(joined[:, columns], axis=0))

            used = [
                at for at in indices if at not in raw and len(tables) > 1 and count([*raw, at]) == count(raw)
            ]
            return self.repeatable.select(raw + used)
        return self.repeatable.select(
            [at for at in indices if np.isin(joined[:, at], tables[0][:, at]).mean() >= 0.9]
        )

    @cached_property
    def examples(self) -> int | None:
        """How many different examples the data holds, if all were seen."""
        if not self.old.frozen.covered or not self.by_example.old.fields:
            return None
        return len(np.unique(identity.example_ids([self.by_example.old.frozen])[0]))


def load(taps: list[Tap]) -> Sample:
    """Return the sample of one tap, or of several that one run reads, side by side."""
    samples = []
    for tap in taps:
        assert tap.summary
        samples.append(Sample(tap.summary, tap.fields, tap.later_ops, tap.passes))
    return samples[0] if len(samples) == 1 else _zipped(samples)


def _zipped(samples: list[Sample]) -> Sample:
    """Return the samples of several pipelines side by side, as if they were one pipeline's."""
    passes = {}
    for name in {name for sample in samples for name in sample.passes}:
        # A pipeline lacks a pass that would have changed nothing in it.
        lists = [sample.passes.get(name) or repeat(sample.frozen) for sample in samples]
        passes[name] = [_zip_batches(parts) for parts in zip(*lists, strict=False)]
    fields = [field for sample in samples for field in sample.fields]
    return Sample(
        _merged([sample.summary for sample in samples]),
        fields,
        sorted(op for sample in samples for op in sample.later_ops),
        passes,
    )


def _merged(summaries: list[GraphSummary]) -> GraphSummary:
    """Return one graph summary for several pipelines that are read together."""
    seeds = {str([shuffle.seed or id(summary) for shuffle in summary.shuffles]) for summary in summaries}
    return replace(
        summaries[0],
        shuffles=max((summary.shuffles for summary in summaries), key=len),
        orders=max(len(seeds), *(summary.orders for summary in summaries)),
        draws=[draw for summary in summaries for draw in summary.draws],
        branch_probabilities=sorted(
            chance for summary in summaries for chance in summary.branch_probabilities
        ),
        python=any(summary.python for summary in summaries),
        files={name: count for summary in summaries for name, count in summary.files.items()},
        tables=sorted({table for summary in summaries for table in summary.tables}),
    )


def _zip_batches(parts: Sequence[Batches]) -> Batches:
    """Return one pass with the fields of several, as long as the shortest of them."""
    shortest = min(parts, key=lambda part: len(part.sizes))
    if any(part.sizes[: len(shortest.sizes)] != shortest.sizes for part in parts):
        raise Undecided(
            "one side reads several pipelines, with batches of different sizes, where the other has one"
        )
    batches = zip(*(part.values for part in parts), strict=False)
    return replace(
        shortest,
        remainder=None,
        values=[[field for batch in side_by_side for field in batch] for side_by_side in batches],
        by_row=[flag for part in parts for flag in part.by_row],
        keys=[keys[: shortest.rows] for part in parts for keys in part.keys],
        sketches=[sketch[: shortest.rows] for part in parts for sketch in part.sketches],
    )


def line_up(old: Sample, new: Sample, zipped: bool = False) -> Pair:
    """Return both samples with the fields to compare, in the same order. Raise if the fields cannot be
    paired.

    If the same ops follow the tap on both sides, its outputs are compared, and so is their use. If not, work
    has moved across the tap, and only what the script makes of the outputs can be compared.
    """
    raw = _match_raw(old, new)
    used = match_fields(
        old,
        new,
        indices_with_role(old.fields, "used"),
        indices_with_role(new.fields, "used"),
        by_values=zipped,
    )
    if raw and used is None:
        # An unknown dimension makes the model ask for shapes at run time, which is why the uses differ.
        for first, second in raw:
            _check_known_dimensions(old.fields[first], new.fields[second])
    if old.later_ops == new.later_ops and raw:
        if used is None and not zipped:
            raise Undecided(f"the script uses other parts of the batch: {_versus(old, new, 'used')}")
        chosen = raw + (used or [])
    elif used:
        chosen = [pair for pair in raw or [] if _is_unmoved(old.fields[pair[0]], new.fields[pair[1]])] + used
        # Those few no longer make up the whole example, which is what "raw" promises.
        old, new = (
            replace(side, fields=[replace(field, role="used") for field in side.fields])
            for side in (old, new)
        )
    elif raw and used is not None:
        chosen = raw
    else:
        raise Undecided(f"the fields cannot be paired: {_versus(old, new, 'used' if raw else 'raw')}")
    return Pair(old.select([at for at, _ in chosen]), new.select([at for _, at in chosen]))


def _check_known_dimensions(old: Field, new: Field) -> None:
    """Raise if a dimension that was static in the old field is unknown in the new one."""
    if old.dtype != new.dtype or not old.shape or not new.shape or len(old.shape) != len(new.shape):
        return
    if any(was is not None and now is None for was, now in zip(old.shape, new.shape, strict=True)):
        raise Different(
            f"{old.label} has static shape {old.shape} in the old code and {new.shape} in the new"
        )


def as_definite(new: list[int | None] | None, old: list[int | None] | None) -> bool:
    """Whether the new static shape has every rank and size that the old one has."""
    if old is None or new is None:
        return old is None
    return len(old) == len(new) and all(was in (None, now) for was, now in zip(old, new, strict=True))


def _is_unmoved(old: Field, new: Field) -> bool:
    """Whether the script applies the same ops to a raw field on both sides.

    A field to which it applies none is among the used ones already.
    """
    return bool(old.later_ops) and (old.later_ops, old.dtype) == (new.later_ops, new.dtype)


def _match_raw(old: Sample, new: Sample) -> list[tuple[int, int]] | None:
    """Pair the taps' own outputs: all of them, or else those that the script needs.

    None if neither pair up.
    """
    olds, news = indices_with_role(old.fields, "raw"), indices_with_role(new.fields, "raw")
    # A field that nothing uses, such as a reader's key, may be dropped.
    needed = [at for at in olds if old.fields[at].needed], [at for at in news if new.fields[at].needed]
    matched = match_fields(old, new, olds, news, by_values=True) or match_fields(
        old, new, *needed, by_values=True
    )
    if matched is None and old.later_ops == new.later_ops and needed[0] and not needed[1]:
        raise Different("the script no longer uses the batch")
    return matched


def match_fields(
    old: Sample, new: Sample, olds: list[int], news: list[int], by_values: bool, spare: int = 0
) -> list[tuple[int, int]] | None:
    """Pair the old and the new fields at these positions, by type, shape and order, or also `by_values`.

    So many old fields are left over as are `spare`. Return None if the numbers do not fit.
    """
    if len(olds) != len(news) + spare:
        return None

    def likeness(first: int, second: int) -> tuple[bool, bool, bool, float]:
        one, other = old.fields[first], new.fields[second]
        same_type = (one.dtype, one.sparse) == (other.dtype, other.sparse)
        # A queue without `shapes` gives tensors of unknown rank, which are no scalars.
        is_open = one.shape is None or other.shape is None
        same_rank = is_open or len(one.shape or []) == len(other.shape or [])
        shared = _overlap(old.frozen, first, new.frozen, second) if by_values and same_type else 0.0
        return same_type and same_rank, same_rank, is_open or as_definite(other.shape, one.shape), shared

    # A table may have hundreds of columns. Those that agree where they stand need no search.
    chosen = {
        old_at: new_at
        for old_at, new_at in zip(olds, news, strict=False)
        if likeness(old_at, new_at) == (True, True, True, 3.0)
    }
    pairs = [
        (old_at, new_at)
        for old_at in olds
        if old_at not in chosen
        for new_at in news
        if new_at not in chosen.values()
    ]
    # The sort is stable, so ties keep the order of the fields.
    candidates = sorted(pairs, key=lambda pair: likeness(*pair), reverse=True)
    for first, second in candidates:
        if first not in chosen and second not in chosen.values():
            chosen[first] = second
    return sorted(chosen.items())


def _overlap(old: Batches, first: int, new: Batches, second: int) -> float:
    """Return a score from 0 to 3 for the values that two fields share, and the rows in which they agree."""
    rows = min(old.rows, new.rows)
    if not rows:
        return 0.0
    old_ids, new_ids = identity.value_ids([(old, first), (new, second)])
    return float(
        np.isin(old_ids, new_ids).mean()
        + np.isin(new_ids, old_ids).mean()
        + np.mean(old_ids[:rows] == new_ids[:rows])
    )


def _versus(old: Sample, new: Sample, role: str) -> str:
    """List the type and shape of each side's fields of one role, for a message."""

    def listed(sample: Sample) -> str:
        return (
            ", ".join(f"{field.dtype} {field.shape}" for field in sample.fields if field.role == role)
            or "none"
        )

    return f"old {listed(old)}; new {listed(new)}"
