"""What the analysis knows about an iterator over a dataset, and about giving the dataset in its place."""

import ast
from dataclasses import dataclass, field
from enum import Enum, auto

from migrate.model.pipeline import Function

# What session code raises under eager execution, above its iterator.
NEEDS_A_GRAPH = "This needs a graph. In eager mode, loop over the dataset."


class KeepsIterator(Exception):
    """Raised where a function cannot hand over its dataset. The text continues "..., since"."""


@dataclass(frozen=True)
class DatasetIterator:
    """A call that makes an iterator."""

    call: ast.Call
    dataset: ast.expr
    # The calls that build the dataset, the last step first.
    steps: tuple[ast.Call, ...]
    # It serves code beside the pipeline: further steps take the same dataset.
    is_aside: bool
    # It stands in a caller of a function that has handed over its dataset.
    is_callers: bool


class Restored(Enum):
    """What the session code does to an element, so that it has the structure of the old batch."""

    AS_IT_IS = auto()
    LIST = auto()
    ONLY_ITEM = auto()
    SORTED = auto()
    # A list, or the bare tensor for a list of one: only the running program knows.
    LIST_OR_ONLY_ITEM = auto()


@dataclass(frozen=True)
class Site:
    """The one place where session code takes its batches from an iterator."""

    iterator: DatasetIterator
    # Whether an element is a tuple, which `map` spreads over parameters. None if that cannot be seen.
    is_tuple: bool | None
    field_count: int | None
    # The `get_next()`, or the one use of a variable that only holds its result.
    next_call: ast.expr
    # The same with what restores the structure, and the statement that holds that.
    value: ast.expr
    restored: Restored
    statement: ast.stmt
    # The variables to which the statement does nothing but assign the batch.
    targets: tuple[ast.expr, ...]
    # The block in which `get_next()` waits for the assertions on the dataset's source.
    guard: ast.With | None
    # The statements that only make the iterator, and the collection that holds its initializer, if any.
    setup: tuple[ast.stmt, ...]
    collection: str


@dataclass(frozen=True)
class PostBatch:
    """What a function does to a batch before it hands that on. It becomes a last `map`."""

    # One, or one for each branch.
    sites: tuple[Site, ...]
    # The `return` that it leads to. None where the batches stay on `self`.
    end: ast.Return | None
    statements: tuple[ast.stmt, ...]
    summaries: tuple[ast.stmt, ...]
    # The variables that hold the batch, or what is made of it.
    names: frozenset[str]
    # The parts of the `return` that make the element, and whether that is just the batch as it came.
    results: tuple[ast.expr, ...] = ()
    is_whole_batch: bool = False
    # The results that are lists of tensors. A dataset carries them as tuples.
    lists: tuple[ast.expr, ...] = ()

    @property
    def code(self) -> list[ast.stmt]:
        """All the statements that go into the map, or go away."""
        return [*(site.statement for site in self.sites), *self.statements, *self.summaries]


@dataclass(frozen=True)
class Contract:
    """What a function's callers have to do, now that it gives a dataset."""

    restored: Restored
    is_tuple: bool
    collection: str
    # Where Python values stood among the results, and how many results there were then.
    plain: tuple[int, ...] = ()
    count: int = 0
    # The attributes that had the batches, and the one that has the dataset.
    attributes: tuple[str, ...] = ()
    holder: str = ""
    # The attributes that the function gave its results too, before it returned them.
    also_stored: tuple[str, ...] = ()
    # What the function called its results.
    names: tuple[str, ...] = field(default=(), compare=False)

    @property
    def needs_lines(self) -> bool:
        """Whether a caller needs more than one expression to take a batch."""
        return bool(self.collection) or self.restored is Restored.LIST_OR_ONLY_ITEM


@dataclass(frozen=True)
class Caller:
    """A call that has to make the iterator from now on."""

    call: ast.Call
    # How the caller spells the object that the call leaves its batches on, if it does that.
    owner: str = ""


@dataclass(frozen=True)
class Handover:
    """A function that is to give its dataset in place of batches."""

    function: Function
    contract: Contract
    # One for each way out of the function.
    ways: tuple[PostBatch, ...]
    callers: tuple[Caller, ...] = ()

    @property
    def sites(self) -> list[Site]:
        return [site for way in self.ways for site in way.sites]

    @property
    def summaries(self) -> list[ast.stmt]:
        return [summary for way in self.ways for summary in way.summaries]
