"""How `--vectorize` divides a stream's code where only some of it can run on batches."""

import ast
from dataclasses import dataclass


@dataclass(frozen=True)
class Split:
    """What is in neither the head nor the tail stays per example."""

    # Runs on batches of records, which are then taken apart again; and the variables that it hands on.
    head: tuple[ast.stmt, ...] = ()
    passed: tuple[str, ...] = ()
    # Runs on the finished batches, as do the batcher's own expressions, if there are variables for it.
    tail: tuple[ast.stmt, ...] = ()
    returned: tuple[str, ...] = ()
