"""Turns the nodes of a graph or of one call of a function into terms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from migrate.harness.graphs.exported import Graph, Node, Output
from migrate.harness.graphs.rules import Rule
from migrate.harness.graphs.terms import Position, Stream, Term

# The tests that must hold for a node to run: each term, with its value. None marks a loop's body.
Guard = tuple[tuple[Term, bool | None], ...]
# It returns the outputs of a node, or None to leave the node to the next handler.
Handler = Callable[["Scope", Node], list[Term] | None]


@dataclass
class Reduction:
    """The state of reducing one tap's graph to its normal form."""

    graph: Graph
    handlers: Sequence[Handler]
    # Whether ops on whole batches are taken row by row. That is tried only if the plain forms differ.
    is_rowwise: bool
    used: set[Rule] = field(default_factory=set)
    # The stream in each queue that has been opened.
    queues: dict[str, Stream] = field(default_factory=dict)


@dataclass(frozen=True)
class Setting:
    """How the code of a scope is run."""

    position: Position = field(default_factory=Position)
    # Once for an iterator, rather than once for each element.
    is_once: bool = False
    # The tests and loops around the function.
    guard: Guard = ()
    # Where examples take variants in turn: the one whose turn it is.
    turn: int | None = None


class Scope:
    """Evaluates the nodes of one run of the graph, or of one call of a function, to terms.

    Each node runs once.
    """

    def __init__(
        self,
        reduction: Reduction,
        setting: Setting,
        nodes: Mapping[str, Node] | None = None,
        arguments: Mapping[str, Term] | None = None,
    ) -> None:
        """Without `nodes`, it is one run of the top-level graph."""
        self.reduction, self.graph, self.used, self.setting = (
            reduction,
            reduction.graph,
            reduction.used,
            setting,
        )
        self.nodes = reduction.graph.nodes if nodes is None else nodes
        self._outputs = {name: [term] for name, term in (arguments or {}).items()}
        self._guards: dict[Output, Guard] = {}
        self.effects: list[Term] = []
        # What each read of a queue or an iterator has taken.
        self.taken: list[tuple[Node, Stream]] = []
        # The steps of loops, which lead back to their own variables and so are evaluated last.
        self.deferred: list[Callable[[], None]] = []
        # How many variants the examples take in turn, if the code asks for the example's number.
        self.turns: set[int] = set()

    def value(self, output: Output) -> Term:
        """Return the term of one output."""
        return self.run(output[0])[output[1]]

    def inputs(self, node: Node) -> list[Term]:
        """Return the terms of a node's inputs."""
        return [self.value(output) for output in node.inputs]

    def run(self, name: str) -> list[Term]:
        """Return the output terms of the named node, from the first handler that takes it."""
        if name not in self._outputs:
            node = self.nodes[name]
            for control in node.controls:
                self.run(control)
            for handler in self.reduction.handlers:
                if (outputs := handler(self, node)) is not None:
                    self._outputs[name] = outputs
                    break
            for at, term in enumerate(self._outputs[name]):
                _learn_shape(term, node, at)
        return self._outputs[name]

    def batches(self) -> list[Term]:
        """Return the batches among the values that the scope has been given or has computed."""
        return [term for terms in self._outputs.values() for term in terms if term.op == "Batch"]

    def finish(self) -> None:
        """Evaluate the steps of loops, which were put off."""
        while self.deferred:
            self.deferred.pop()()

    def guard_of(self, node: Node) -> Guard:
        """Return the tests under which the node runs. Its inputs must have been evaluated."""
        sources = [*node.inputs, *((name, -1) for name in node.controls)]
        tests = (test for output in sources for test in self.guard_at(output))
        return tuple(dict.fromkeys((*self.setting.guard, *tests)))

    def guard_at(self, output: Output) -> Guard:
        """Return the tests that must hold for an output to have a value."""
        if output not in self._guards:
            name = output[0]
            whole = self._guards.get((name, -1))
            if whole is None:
                whole = self.guard_of(self.nodes[name]) if name in self.nodes else self.setting.guard
            self._guards[output] = self._guards[name, -1] = whole
        return self._guards[output]

    def set_guard(self, output: Output, guard: Guard) -> None:
        """Record the tests under which an output has a value.

        The number -1 stands for the node as a whole.
        """
        self._guards[output] = guard

    def call(self, name: str, arguments: Sequence[Term], setting: Setting | None = None) -> list[Term]:
        """Return the results of a function. Its effects become this scope's."""
        function = self.graph.functions[name]
        given = dict(zip(function.parameters, arguments, strict=True))
        inner = Scope(self.reduction, setting or self.setting, function.nodes, given)
        results = [inner.value(result) for result in function.results]
        for effect in function.effects:
            inner.run(effect)
        inner.finish()
        self.effects += inner.effects
        self.taken += inner.taken
        self.turns |= inner.turns
        return results

    def under(self, test: Term, holds: bool | None) -> Setting:
        """Return this scope's setting with one more test around it."""
        return replace(self.setting, guard=(*self.setting.guard, (test, holds)))


def _learn_shape(term: Term, node: Node, output: int) -> None:
    """Keep the most that any node has said of the term's static shape."""
    shape = node.shape(output) if output < len(node.shapes) else None
    # A loop's variable may have a wider shape than its first value, and a handle has none of its own.
    if shape is None or term.value is not None or term.op == "Sparse":
        return
    if term.shape is None:
        term.shape = shape
    elif len(shape) == len(term.shape):
        term.shape = tuple(new if old is None else old for old, new in zip(term.shape, shape, strict=True))
