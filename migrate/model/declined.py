"""How analysis and rewriting give up on a pipeline."""

import ast


class Declined(Exception):
    def __init__(self, node: ast.expr | ast.stmt | ast.arg, reason: str, next_step: str) -> None:
        super().__init__(reason)
        self.node = node
        self.reason = reason
        self.next_step = next_step


REPORT_IT = "This is a fault of tfdata-migrate: please report it, with this code."


def fault(node: ast.expr | ast.stmt, error: Exception) -> Declined:
    return Declined(node, f"an internal error stopped the rewrite ({error!r})", REPORT_IT)
