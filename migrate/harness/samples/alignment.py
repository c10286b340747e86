"""Lines up the samples of an old and a new pipeline, field by field."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat

import numpy as np

from migrate.harness.samples import identity
from migrate.harness.samples.observations import Facts
from migrate.harness.samples.observations import Field
from migrate.harness.samples.observations import Stream
from migrate.harness.samples.observations import Tap
from migrate.harness.results import Different
from migrate.harness.results import Undecided


@dataclass(frozen=True)
class Sample:
    """One side of a pipeline."""

    facts: Facts
    fields: list[Field]
    tail: list[str]
    streams: dict[str, list[Stream]]

    @property
    def ordered(self) -> Stream:
        """No shuffle, and random ops frozen."""
        return self.streams["ordered" if "ordered" in self.streams else "pinned"][0]

    @property
    def pinned(self) -> Stream:
        """No shuffle, and random ops seeded."""
        return self.streams["pinned" if "pinned" in self.streams else "ordered"][0]

    @property
    def frozen(self) -> list[Stream]:
        """Every stream in which an example has the values that it has in `ordered`."""
        return [each for name in ("ordered", "serial", "shuffled") for each in self.streams.get(name, [])]

    def select(self, indices: Sequence[int]) -> "Sample":
        streams = {name: [each.select(indices) for each in found] for name, found in self.streams.items()}
        return replace(self, fields=[self.fields[index] for index in indices], streams=streams)


@dataclass(frozen=True)
class Pair:
    """Both sides, with the same fields in the same order."""

    old: Sample
    new: Sample

    def select(self, indices: Sequence[int]) -> "Pair":
        return Pair(self.old.select(indices), self.new.select(indices))

    @property
    def covered(self) -> bool:
        """Whether the samples hold all of the data."""
        return self.old.ordered.covered and self.new.ordered.covered

    @cached_property
    def steady(self) -> "Pair":
        """Only the fields that come out the same when the original runs again with random ops frozen."""
        indices = list(range(len(self.old.fields)))
        if "again" not in self.old.streams or self.old.facts.merges_batches:
            return self
        first, again = identity.field_ids([self.old.ordered, self.old.streams["again"][0]])
        rows = min(len(first), len(again))
        return self.select(
            [index for index in indices if np.array_equal(first[:rows, index], again[:rows, index])]
        )

    @cached_property
    def by_example(self) -> "Pair":
        """Of the steady fields, those that belong to one example, whatever else is in its batch."""
        old, new = self.steady.old, self.steady.new
        indices = [at for at in range(len(old.fields)) if old.ordered.by_row[at] and new.ordered.by_row[at]]
        raw = [at for at in indices if old.fields[at].role == "raw"]
        tables = identity.field_ids(old.frozen)
        joined = np.concatenate(tables)
        if raw:
            # A used field must follow from the raw ones. Showing that takes a second order of the examples.
            def count(columns: list[int]) -> int:
                return len(np.unique(joined[:, columns], axis=0))

            used = [
                at for at in indices if at not in raw and len(tables) > 1 and count([*raw, at]) == count(raw)
            ]
            return self.steady.select(raw + used)
        return self.steady.select(
            [at for at in indices if np.isin(joined[:, at], tables[0][:, at]).mean() >= 0.9]
        )

    @cached_property
    def examples(self) -> int | None:
        """How many different examples the data holds, if all were seen."""
        if not self.old.ordered.covered or not self.by_example.old.fields:
            return None
        return len(np.unique(identity.example_ids([self.by_example.old.ordered])[0]))


def load(taps: list[Tap]) -> Sample:
    samples = []
    for tap in taps:
        assert tap.facts
        samples.append(Sample(tap.facts, tap.fields, tap.tail, tap.streams))
    return samples[0] if len(samples) == 1 else _zipped(samples)


def _zipped(samples: list[Sample]) -> Sample:
    """Pipelines that one run reads, side by side as if they were one."""
    streams = {}
    for name in {name for sample in samples for name in sample.streams}:
        # A pipeline lacks a pass that would have changed nothing in it.
        lists = [sample.streams.get(name) or repeat(sample.ordered) for sample in samples]
        streams[name] = [_zip_streams(parts) for parts in zip(*lists, strict=False)]
    fields = [field for sample in samples for field in sample.fields]
    return Sample(_merged([each.facts for each in samples]), fields, sorted(op for sample in samples for op in sample.tail), streams)


def _merged(facts: list[Facts]) -> Facts:
    seeds = {str([each.seed or id(fact) for each in fact.shuffles]) for fact in facts}
    return replace(
        facts[0],
        shuffles=max((fact.shuffles for fact in facts), key=len),
        orders=max(len(seeds), *(fact.orders for fact in facts)),
        draws=[draw for fact in facts for draw in fact.draws],
        chances=sorted(each for fact in facts for each in fact.chances),
        python=any(fact.python for fact in facts),
        files={name: count for fact in facts for name, count in fact.files.items()},
        tables=sorted({table for fact in facts for table in fact.tables}),
    )


def _zip_streams(parts: Sequence[Stream]) -> Stream:
    shortest = min(parts, key=lambda part: len(part.sizes))
    if any(part.sizes[: len(shortest.sizes)] != shortest.sizes for part in parts):
        raise Undecided(
            "one side reads several pipelines, with batches of different sizes, where the other has one"
        )
    batches = zip(*(part.values for part in parts), strict=False)
    return replace(
        shortest,
        remainder=None,
        values=[[field for batch in each for field in batch] for each in batches],
        by_row=[flag for part in parts for flag in part.by_row],
        keys=[keys[: shortest.rows] for part in parts for keys in part.keys],
        sketches=[sketch[: shortest.rows] for part in parts for sketch in part.sketches],
    )


def line_up(old: Sample, new: Sample, zipped: bool = False) -> Pair:
    """Chooses the fields to compare.

    If the same ops follow the tap on both sides, its outputs are compared, and so is their use. If not, work
    has moved across the tap, and only what the script makes of the outputs can be compared.
    """
    raw = _match_raw(old, new)
    used = match_fields(old, new, _indices(old, "used"), _indices(new, "used"), by_values=zipped)
    if raw and used is None:
        # An unknown dimension makes the model ask for shapes at run time, which is why the uses differ.
        for first, second in raw:
            _check_known_dimensions(old.fields[first], new.fields[second])
    if old.tail == new.tail and raw:
        if used is None and not zipped:
            raise Undecided(f"the script uses other parts of the batch: {_versus(old, new, 'used')}")
        chosen = raw + (used or [])
    elif used:
        chosen = [each for each in raw or [] if _is_unmoved(old.fields[each[0]], new.fields[each[1]])] + used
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
    if old.dtype != new.dtype or not old.shape or not new.shape or len(old.shape) != len(new.shape):
        return
    if any(was is not None and now is None for was, now in zip(old.shape, new.shape, strict=True)):
        raise Different(
            f"{old.label} has static shape {old.shape} in the old code and {new.shape} in the new"
        )


def as_definite(new: list[int | None] | None, old: list[int | None] | None) -> bool:
    if old is None or new is None:
        return old is None
    return len(old) == len(new) and all(was in (None, now) for was, now in zip(old, new, strict=True))


def _is_unmoved(old: Field, new: Field) -> bool:
    """Without a tail, a field is among the used ones already."""
    return bool(old.tail) and (old.tail, old.dtype) == (new.tail, new.dtype)


def _indices(sample: Sample, role: str) -> list[int]:
    return [at for at, field in enumerate(sample.fields) if field.role == role]


def _match_raw(old: Sample, new: Sample) -> list[tuple[int, int]] | None:
    olds, news = _indices(old, "raw"), _indices(new, "raw")
    # A field that nothing uses, such as a reader's key, may be dropped.
    needed = [at for at in olds if old.fields[at].needed], [at for at in news if new.fields[at].needed]
    matched = match_fields(old, new, olds, news, by_values=True) or match_fields(old, new, *needed, by_values=True)
    if matched is None and old.tail == new.tail and needed[0] and not needed[1]:
        raise Different("the script no longer uses the batch")
    return matched


def match_fields(
    old: Sample, new: Sample, olds: list[int], news: list[int], by_values: bool, spare: int = 0
) -> list[tuple[int, int]] | None:
    """Fields of one type and shape pair up in order, or by what they hold. The rest pair up as they can.

    So many old fields may be left over as are `spare`.
    """
    if len(olds) != len(news) + spare:
        return None

    def likeness(first: int, second: int) -> tuple[bool, bool, bool, float]:
        one, other = old.fields[first], new.fields[second]
        same_type = (one.dtype, one.sparse) == (other.dtype, other.sparse)
        # A queue without `shapes` gives tensors of unknown rank, which are no scalars.
        is_open = one.shape is None or other.shape is None
        same_rank = is_open or len(one.shape or []) == len(other.shape or [])
        shared = _overlap(old.ordered, first, new.ordered, second) if by_values and same_type else 0.0
        return same_type and same_rank, same_rank, is_open or as_definite(other.shape, one.shape), shared

    # A table may have hundreds of columns. Those that agree where they stand need no search.
    chosen = {a: b for a, b in zip(olds, news, strict=False) if likeness(a, b) == (True, True, True, 3.0)}
    pairs = [(a, b) for a in olds if a not in chosen for b in news if b not in chosen.values()]
    # The sort is stable, so ties keep the order of the fields.
    candidates = sorted(pairs, key=lambda each: likeness(*each), reverse=True)
    for first, second in candidates:
        if first not in chosen and second not in chosen.values():
            chosen[first] = second
    return sorted(chosen.items())


def _overlap(old: Stream, first: int, new: Stream, second: int) -> float:
    """Grows with the values that two fields share, and with the rows in which they agree."""
    rows = min(old.rows, new.rows)
    if not rows:
        return 0.0
    ours, theirs = identity.value_ids([(old, first), (new, second)])
    return float(
        np.isin(ours, theirs).mean() + np.isin(theirs, ours).mean() + np.mean(ours[:rows] == theirs[:rows])
    )


def _versus(old: Sample, new: Sample, role: str) -> str:
    def listed(sample: Sample) -> str:
        return (
            ", ".join(f"{field.dtype} {field.shape}" for field in sample.fields if field.role == role)
            or "none"
        )

    return f"old {listed(old)}; new {listed(new)}"
