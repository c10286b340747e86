"""How analysis and rewriting give up on a pipeline."""

import ast

# Next steps that several refusals share.
OWN_FUNCTION = "Put the per-example code in a function of its own, then run fix again."
ON_THE_BATCH = "Apply it to the batch, after the batcher, then run fix again."
ZIP_BY_HAND = "Combine the datasets with Dataset.zip by hand."
REPORT_IT = "This is a fault of tfdata-migrate: please report it, with this code."


class Declined(Exception):
    """Raised to leave a pipeline as it is, with the place, the reason and the next step."""

    def __init__(self, node: ast.expr | ast.stmt | ast.arg, reason: str, next_step: str) -> None:
        super().__init__(reason)
        self.node = node
        self.reason = reason
        self.next_step = next_step


def internal_error(node: ast.expr | ast.stmt, error: Exception) -> Declined:
    """Turn an unexpected exception into a refusal that asks for a report."""
    return Declined(node, f"an internal error stopped the rewrite ({error!r})", REPORT_IT)
