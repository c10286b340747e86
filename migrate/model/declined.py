"""How analysis and rewriting give up on a pipeline."""

import ast

# Next steps that several refusals share.
OWN_FUNCTION = "Put the per-example code in a function of its own, then run fix again."
ON_THE_BATCH = "Apply it to the batch, after the batcher, then run fix again."
ZIP_BY_HAND = "Combine the datasets with Dataset.zip by hand."
REPORT_IT = "This is a fault of tfdata-migrate: please report it, with this code."


class Declined(Exception):
    def __init__(self, node: ast.expr | ast.stmt | ast.arg, reason: str, next_step: str) -> None:
        super().__init__(reason)
        self.node = node
        self.reason = reason
        self.next_step = next_step


def internal_error(node: ast.expr | ast.stmt, error: Exception) -> Declined:
    return Declined(node, f"an internal error stopped the rewrite ({error!r})", REPORT_IT)
