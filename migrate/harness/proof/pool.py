"""Shares the pipelines of a project among the cores, within one budget of time."""

import math
import os
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import psutil

from migrate.harness.proof.proving import Prover, Trial, together, unproven
from migrate.harness.request import DEFAULT_TIMEOUT, Claim, Request
from migrate.harness.results import Verification
from migrate.harness.sides.budget import Budget, default_seconds
from migrate.harness.sides.runs import Runs

# What an interpreter with TensorFlow and its fork may take.
BYTES_FOR_A_CORE = 2 << 30
BAR_WIDTH = 20


def cores_for(request: Request) -> int:
    """Return how many interpreters are worth starting."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    pipelines = sum(not claim.declined for claim in request.pipelines)
    most = min(usable, pipelines, psutil.virtual_memory().available // BYTES_FOR_A_CORE)
    return 1 if request.target else max(1, most)


def prove_all(request: Request, runs: Runs, others: Sequence[Runs]) -> Verification:
    """Give a verdict on every pipeline. The `others` work beside `runs`, in interpreters of their own."""
    pending = deque(claim for claim in request.pipelines if not claim.declined)
    total, cores = len(pending), 1 + len(others)
    # Whoever allows one run a long time means the project to have that too.
    least = 2 * request.timeout if request.timeout != DEFAULT_TIMEOUT else 0
    budget = runs.budget = Budget(request.budget or max(default_seconds(total, cores), least))
    trials: dict[Claim, Trial] = {}

    def work(own: Runs) -> None:
        prover = Prover(request, request.pipelines, own)
        own.headline = lambda: _bar(len(trials), total)
        while claim := _take(pending):
            # The search for values gets half of this pipeline's share, so that the later ones have theirs.
            share = budget.left / math.ceil((len(pending) + 1) / cores)
            trials[claim] = prover.prove(claim, search_seconds=share / 2)

    def work_beside(own: Runs) -> None:
        own.follow(runs)
        # While this interpreter starts, the others may finish the work.
        if own.wait_until_ready(lambda: not pending or budget.is_spent()):
            work(own)

    with ThreadPoolExecutor(cores) as threads:
        try:
            helpers = [threads.submit(work_beside, own) for own in others]
            work(runs)
            for helper in helpers:
                helper.result()
        finally:
            budget.cancel()
    for own in others:
        if own.protection:
            runs.note_protection(own.protection)
    return together(
        request.pipelines, [trials.get(claim) or Trial(unproven(claim)) for claim in request.pipelines]
    )


def _take(pending: deque[Claim]) -> Claim | None:
    try:
        return pending.popleft()
    except IndexError:
        return None


def _bar(done: int, total: int) -> str:
    filled = "#" * (BAR_WIDTH * done // total)
    return f"[{filled:-<{BAR_WIDTH}}] {done} of {total} pipelines done. "
