"""How analysis and rewriting give up on a pipeline."""

import ast


class Declined(Exception):
    def __init__(self, node: ast.expr | ast.stmt | ast.arg, reason: str, next_step: str) -> None:
        super().__init__(reason)
        self.node = node
        self.reason = reason
        self.next_step = next_step
