"""How analysis and rewriting give up on a pipeline."""

import ast
from collections.abc import Iterable
from enum import Enum, auto

# Next steps that several refusals share.
OWN_FUNCTION = "Put the per-example code in a function of its own, then run fix again."
ON_THE_BATCH = "Apply it to the batch, after the batcher, then run fix again."
ZIP_BY_HAND = "Combine the datasets with Dataset.zip by hand."
REPORT_IT = "This is a fault of tfdata-migrate: please report it, with this code."


class Obstacle(Enum):
    """What is in the way, where later code acts on that and cannot tell it from the place."""

    BRANCHES_DIFFER = auto()  # In the sources that they combine.
    NOT_TENSORS = auto()  # What has to pass through a dataset.
    NO_INPUT = auto()  # The queue is a signal or scratch space.


class Declined(Exception):
    """Raised to leave a pipeline as it is, with the place, the reason and the next step."""

    def __init__(
        self, node: ast.expr | ast.stmt | ast.arg, reason: str, next_step: str, kind: Obstacle | None = None
    ) -> None:
        super().__init__(reason)
        self.node = node
        self.reason = reason
        self.next_step = next_step
        self.kind = kind
        # The call that makes the variable, if the reason is that the node depends on one.
        self.variable: ast.Call | None = None
        # The further reasons that the same pipelines have.
        self.others: list[Declined] = []

    @classmethod
    def for_no_reason(cls, node: ast.expr) -> "Declined":
        """Return what a refactoring is given for a pipeline that converts as it stands."""
        return cls(node, "", "")


def all_of(refusals: Iterable[Declined]) -> Declined | None:
    """Return the first refusal, with the others as its further reasons. Each place counts once."""
    by_node: dict[ast.AST, Declined] = {}
    for declined in refusals:
        for reason in (declined, *declined.others):
            by_node.setdefault(reason.node, reason)
    if not by_node:
        return None
    first, *others = by_node.values()
    first.others = others
    return first


def internal_error(node: ast.expr | ast.stmt, error: Exception) -> Declined:
    """Turn an unexpected exception into a refusal that asks for a report."""
    return Declined(node, f"an internal error stopped the rewrite ({error!r})", REPORT_IT)
