"""The normal form that queues and datasets are both reduced to.

A *term* says how a value is computed. A *stream* holds the terms of one element, and the *flow* that says
which elements come in which order. A map leaves no trace in the flow: it only builds larger terms. So it does
not matter where a map stands among the stages, unless a stage changes what one element is. Those stages wrap
the terms: in `Batch`, in `Row` or in `Record`.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from migrate.harness.graphs.exported import Array, Place, Shape

# The terms whose value is that of one of their inputs, for each element anew.
TAKE_TURNS = ("Variants", "Mixed")
# The attribute that counts the conditions around an op with state. A draw without a seed has none.
TESTS_AROUND = "tests around it"


class NoRule(Exception):
    """The graph holds something for which there is no rule. The message names it."""

    def __init__(self, what: str, place: Place | None = None) -> None:
        super().__init__(what)
        self.place = place


@dataclass(eq=False)
class Position:
    """Where in a stream some code runs. It is filled in once the code's inputs are known."""

    # How many shuffles and filters come before it.
    reorderings: int = 0
    # Whether it runs for several elements at once.
    is_parallel: bool = False


@dataclass(eq=False)
class Term:
    """An op on other terms. The terms of a loop form a cycle."""

    op: str
    attrs: tuple[tuple[str, Any], ...] = ()
    inputs: tuple["Term", ...] = ()
    # Two draws, or the items of two sources, are two values even if they are spelled alike.
    identity: Hashable | None = None
    # The value of a constant.
    value: Array | None = None
    # For an op with a seed, or whose calls may not cross: its seed, and where it runs.
    seed: Hashable | None = None
    position: Position | None = None
    # Whether the order of its calls shows, as that of Python and of output may.
    is_ordered: bool = False
    # The rest is known of the term, and is not compared.
    shape: Shape = None
    place: Place | None = None
    # Whether it may have another value for each element.
    varies: bool = False
    # For a dataset: makes its stream. Each use of a dataset reads it from the start.
    open: Callable[[], "Stream"] | None = None

    def attr(self, name: str) -> Any:
        """Return the value of an attribute, or None if the term lacks it."""
        return dict(self.attrs).get(name)

    def in_turn(self, turn: int) -> "Term":
        """Return the variant or the source whose turn it is, or the term itself if it has none."""
        return self.inputs[turn % len(self.inputs)].in_turn(turn) if self.op in TAKE_TURNS else self

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @property
    def number(self) -> int | None:
        """The value, if it is one whole number."""
        is_whole = self.value is not None and self.value.size == 1 and self.value.dtype.kind in "iub"
        return int(self.value.item()) if is_whole and self.value is not None else None


def constant(value: Any, place: Place | None = None) -> Term:
    """Return the term of a constant."""
    array = np.array(value, object) if isinstance(value, bytes) else np.asarray(value)
    return Term("Const", value=array, shape=array.shape, place=place)


def derived(op: str, *inputs: Term, shape: Shape = None, place: Place | None = None, **attrs: Any) -> Term:
    """Return the term of an op without state."""
    varies = any(term.varies for term in inputs)
    return Term(op, tuple(sorted(attrs.items())), inputs, shape=shape, place=place, varies=varies)


def outputs_of(whole: Term, count: int) -> list[Term]:
    """Return a term for each output of an op that has `count` of them."""
    if count == 1:
        return [whole]
    return [derived("Output", whole, place=whole.place, at=at) for at in range(count)]


def opaque(what: str, place: Place | None = None, shape: Shape = None) -> Term:
    """Return a value for which there is no rule. It matters only if the program uses it."""
    return Term("Opaque", (("what", what),), shape=shape, place=place, varies=True)


def subterms(*roots: Term) -> Iterator[Term]:
    """Yield the roots and all that they are computed from, each once, depth first."""
    seen: set[Term] = set()
    pending = list(reversed(roots))
    while pending:
        if (term := pending.pop()) not in seen:
            seen.add(term)
            yield term
            pending += reversed(term.inputs)


@dataclass(frozen=True, eq=False)
class Slices:
    """A source that counts from 0 up to `count`. Its items are gathered by that index."""

    count: Term
    place: Place | None


@dataclass(frozen=True, eq=False)
class Several:
    """Flows that advance together ("zip"), or of which any may give the next element ("mix")."""

    how: str
    flows: tuple["Flow", ...]
    place: Place | None


@dataclass(frozen=True, eq=False)
class Stage:
    """A step that changes which elements come in which order, or what one element is."""

    # "shuffle all", "shuffle", "repeat", "read", "filter", "batch", "unbatch" or "buckets".
    kind: str
    settings: tuple[Any, ...] = ()
    # What it computes from each element, or a size that is no constant.
    terms: tuple[Term, ...] = ()
    # Of a shuffle: its seed, and how many elements it chooses from, at the least.
    seed: Hashable | None = None
    pool: int | None = None
    place: Place | None = None
    # The same as that of the terms that it makes: records, batches or rows.
    identity: Hashable = field(default_factory=object)


@dataclass(frozen=True, eq=False)
class Flow:
    """Which elements come in which order: a source, and the stages after it."""

    # None is a source of a single element.
    source: Slices | Several | None = None
    stages: tuple[Stage, ...] = ()

    def then(self, stage: Stage) -> "Flow":
        """Return the flow with one more stage at its end."""
        return replace(self, stages=(*self.stages, stage))

    @property
    def reorderings(self) -> int:
        """How many of the stages shuffle or filter."""
        return sum(stage.kind in ("shuffle all", "shuffle", "filter") for stage in self.stages)

    @property
    def is_endless(self) -> bool:
        """Whether the flow repeats for ever."""
        if any(stage.kind == "repeat" and stage.settings == (-1,) for stage in self.stages):
            return True
        if not isinstance(self.source, Several):
            return False
        return (all if self.source.how == "zip" else any)(flow.is_endless for flow in self.source.flows)


@dataclass(frozen=True)
class Stream:
    """The normal form of a pipeline: its flow, and the terms of one element."""

    flow: Flow
    fields: tuple[Term, ...]
    # The assertions, prints and Python calls that run for each element, needed or not.
    effects: tuple[Term, ...] = ()
    # The producers or iterators that keep its place in the data. Streams with one in common split it.
    cursors: frozenset[str] = field(default_factory=frozenset)
