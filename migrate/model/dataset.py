"""A dataset that is to be written, as a value. Only `rewrite/printer.py` makes text of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

# An expression that a plan does not look into: the user's own, or a size or shape computed from it.
Code = str


@dataclass(frozen=True)
class Element:
    """The structure of one element, and what the old code had in its place."""

    # `map` spreads a tuple over parameters, and passes anything else whole.
    is_tuple: bool = False
    size: int | None = None
    # The old code had a list here.
    was_list: bool = False
    # The old code had the bare tensor in place of a list of one.
    unwraps: bool = False
    # A tuple or a dictionary: only the running program knows.
    is_unknown: bool = False
    # The old code had a plain dictionary with sorted keys here, whatever went into the queue.
    sorts_keys: bool = False


SINGLE = Element()


@dataclass(frozen=True)
class Variable:
    """A name or a dotted name that holds a dataset, or a list of them."""

    name: str


@dataclass(frozen=True)
class FunctionRef:
    """A function or class that a step is given by name."""

    name: str


@dataclass(frozen=True)
class Lambda:
    parameters: tuple[str, ...]
    body: "Code | DatasetPlan"
    # What to call it, should a `def` read better.
    names: tuple[str, ...] = field(default=(), compare=False)


@dataclass(frozen=True)
class ShapesSoFar:
    """The shapes of the dataset that the step is applied to, which therefore needs a variable."""

    # How the module spells `tf.compat.v1`.
    v1: str


class Option(Enum):
    """A setting of `tf.data.Options`, which takes statements to make: the reason, and the assignment."""

    ONE_THREAD_PER_OP = (
        "The map keeps all cores busy, so each op is fastest on one thread.",
        "experimental_threading.max_intra_op_parallelism = 1",
    )
    OWN_THREADS = (
        "A generator that waits must not hold a thread of the session.",
        "experimental_threading.private_threadpool_size = 16",
    )
    NO_OPTIMIZER = (
        "TensorFlow 1.15 cannot optimize a dataset whose while_loop grows a tensor.",
        "experimental_optimization.apply_default_optimizations = False",
    )


@dataclass(frozen=True)
class Datasets:
    """A tuple or a list of datasets."""

    items: "tuple[Source, ...]"
    is_list: bool = False


@dataclass(frozen=True)
class Keyword:
    name: str
    value: Code


@dataclass(frozen=True)
class Call:
    """A call of a function that makes or transforms a dataset, by its dotted name."""

    function: str
    arguments: "tuple[Argument, ...]"


Source = Variable | Call | Code
Argument = Source | FunctionRef | Lambda | ShapesSoFar | Option | Datasets | Keyword


@dataclass(frozen=True)
class Condition:
    test: Code
    # The step stands in the `else` of the steps before it, which have the same test.
    is_else: bool = False


@dataclass(frozen=True)
class Step:
    """One method call on a dataset."""

    method: str
    arguments: tuple[Argument, ...] = ()
    condition: Condition | None = None
    # The owner's comments, to stand above it.
    comments: tuple[str, ...] = field(default=(), compare=False)
    # Ours, to stand at the end of its line.
    remark: str = field(default="", compare=False)
    # It is the map that reads each whole file.
    reads_files: bool = field(default=False, compare=False)
    # It is a shuffle without a seed whose buffer holds every element.
    mixes_all: bool = field(default=False, compare=False)

    @property
    def needs_variable(self) -> bool:
        return any(isinstance(argument, ShapesSoFar) for argument in self.arguments)


@dataclass(frozen=True)
class Assignment:
    name: str
    value: Code


@dataclass(frozen=True)
class Definition:
    """A new function. Its body is lines of code."""

    name: str
    parameters: tuple[str, ...]
    body: tuple[str, ...]
    # Why AutoGraph is to leave it alone, if it is.
    unconverted: str = ""


@dataclass(frozen=True)
class DatasetPlan:
    """A stretch of a pipeline that stands in one place. The next stretch has its variable as the source."""

    source: Source
    steps: tuple[Step, ...] = ()
    element: Element = SINGLE
    # The statements that it needs first.
    setup: tuple[Assignment | Definition, ...] = ()
    # The owner's comments on the source.
    comments: tuple[str, ...] = ()

    def commented(self, lines: Sequence[str], last: int | None = None) -> "DatasetPlan":
        """Return the plan with comments above its `last` steps, or above it all."""
        if not last:
            return replace(self, comments=(*self.comments, *lines))
        steps = list(self.steps)
        steps[-last] = replace(steps[-last], comments=(*lines, *steps[-last].comments))
        return replace(self, steps=tuple(steps))

    def then(self, *steps: Step) -> "DatasetPlan":
        """Return the plan with further steps."""
        return replace(self, steps=(*self.steps, *steps))


def step(method: str, *arguments: Argument, **keywords: Code | None) -> Step:
    """Make a step. Keywords without a value are left out."""
    return Step(method, (*arguments, *(Keyword(name, value) for name, value in keywords.items() if value)))


def quoted(code: Code) -> Source:
    """Wrap the user's own expression for a dataset as the source of a plan."""
    return Variable(code) if code.replace(".", "_").isidentifier() else code
