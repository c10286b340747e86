"""Compares the graphs of two taps."""

import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

from migrate.harness.graphs import matching, stages
from migrate.harness.graphs.control_flow import control_flow, tensor_list
from migrate.harness.graphs.datasets import dataset_op
from migrate.harness.graphs.evaluation import Reduction, Scope, Setting
from migrate.harness.graphs.exported import Graph
from migrate.harness.graphs.matching import Mismatch
from migrate.harness.graphs.parsing import features
from migrate.harness.graphs.queues import queue_read
from migrate.harness.graphs.rules import Rule
from migrate.harness.graphs.terms import NoRule, Stream
from migrate.harness.graphs.values import plain_op, resource

_HANDLERS = queue_read, dataset_op, control_flow, tensor_list, resource, features, plain_op
# A chain of ops takes a few Python frames for each op.
_MOST_FRAMES = 20_000


@dataclass(frozen=True)
class Comparison:
    """The result of comparing two graphs."""

    mismatches: Sequence[Mismatch] = ()
    # Why a side has no normal form, if so.
    no_rule: NoRule | None = None
    rules: frozenset[Rule] = frozenset()
    # The normal forms.
    streams: tuple[Stream, Stream] | None = None

    @property
    def is_same(self) -> bool | None:
        """Whether the graphs are the same. None if a rule is lacking and nothing else differs."""
        if any(mismatch.aspect != "unknown" for mismatch in self.mismatches):
            return False
        return None if self.no_rule or self.mismatches else True


def compare(old: Graph, new: Graph, fields: Sequence[tuple[int, int]], passes: int = 1) -> Comparison:
    """Compare how the elements flow, and each of the given fields of `old` with its partner in `new`.

    The program reads the new input `passes` times, by initializing its iterator again. -1 is for ever.
    """
    with _deep_recursion:
        plain = _compared(old, new, fields, passes, is_rowwise=False)
        if not plain.mismatches:
            return plain
        rowwise = _compared(old, new, fields, passes, is_rowwise=True)
    is_closer = not rowwise.no_rule and len(rowwise.mismatches) < len(plain.mismatches)
    return rowwise if is_closer else plain


def _compared(
    old: Graph, new: Graph, fields: Sequence[tuple[int, int]], passes: int, is_rowwise: bool
) -> Comparison:
    """Reduce both graphs to their normal forms, and return how those differ."""
    reductions = Reduction(old, _HANDLERS, is_rowwise), Reduction(new, _HANDLERS, is_rowwise)
    try:
        old_stream, new_stream = (
            _reduced(reduction, [pair[side] for pair in fields]) for side, reduction in enumerate(reductions)
        )
        if passes != 1:
            new_stream = stages.restarted(new_stream, passes, reductions[1].used)
        mismatches = matching.differences(old_stream, new_stream)
    except NoRule as error:
        return Comparison(no_rule=error)
    except (LookupError, TypeError, ValueError) as error:
        # Such as an op with other inputs or attributes than its rule knows, in a later TensorFlow.
        return Comparison(no_rule=NoRule(f"a form of the graph that gives {error!r}"))
    except RecursionError:
        return Comparison(no_rule=NoRule("a chain of thousands of ops"))
    rules = frozenset(reductions[0].used | reductions[1].used)
    return Comparison(mismatches, None, rules, (old_stream, new_stream))


def _reduced(reduction: Reduction, fields: Sequence[int]) -> Stream:
    """Return the stream of the chosen fields, as the program takes them."""
    scope = Scope(reduction, Setting())
    scope.run(reduction.graph.tap)
    terms = tuple(scope.value(part) for at in fields for part in reduction.graph.fields[at])
    scope.finish()
    if len(scope.taken) != 1:
        raise NoRule("a read that waits for another", reduction.graph.nodes[reduction.graph.tap].place)
    [(_, stream)] = scope.taken
    scope.setting.position.reorderings = stream.flow.reorderings
    return replace(stream, fields=terms, effects=(*stream.effects, *scope.effects))


class _DeepRecursion:
    """A context that raises the recursion limit for as long as any thread is inside it.

    The limit belongs to the process, so a thread that leaves must not lower it under another.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._earlier_limit = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._earlier_limit = sys.getrecursionlimit()
                sys.setrecursionlimit(max(self._earlier_limit, _MOST_FRAMES))
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                sys.setrecursionlimit(self._earlier_limit)


_deep_recursion = _DeepRecursion()
