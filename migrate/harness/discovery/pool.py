"""Shares the pipelines of a project among the cores, within one budget of time."""

import math
import os
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import psutil

from migrate.harness.discovery.entry_search import SEARCH_SECONDS, EntrySearch, Trial, combine, undecided_row
from migrate.harness.request import DEFAULT_TIMEOUT, ExpectedPipeline, Request
from migrate.harness.results import Verification
from migrate.harness.sides.budget import Budget, OutOfTime, default_seconds
from migrate.harness.sides.runs import Runs

# What an interpreter with TensorFlow and its fork may take.
BYTES_FOR_A_CORE = 2 << 30
# Most pipelines need far less than an equal share of the time, so one may take this many shares.
SHARES_FOR_ONE = 2
BAR_WIDTH = 20


def cores_for(request: Request) -> int:
    """Return how many interpreters are worth starting."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    pipelines = sum(not pipeline.declined for pipeline in request.pipelines)
    most = min(usable, pipelines, psutil.virtual_memory().available // BYTES_FOR_A_CORE)
    return 1 if request.target else max(1, most)


def verify_all(request: Request, runs: Runs, others: Sequence[Runs]) -> Verification:
    """Give a verdict on every pipeline. The `others` work beside `runs`, in interpreters of their own."""
    pending = deque(pipeline for pipeline in request.pipelines if not pipeline.declined)
    total, cores = len(pending), 1 + len(others)
    # Whoever allows one run a long time means the project to have that too.
    least = 2 * request.timeout if request.timeout != DEFAULT_TIMEOUT else 0
    usual = default_seconds(total, cores)
    seconds = request.budget or max(usual, least)
    budget = Budget(seconds)
    trials: dict[ExpectedPipeline, Trial] = {}
    # The pipelines that ran out of their share, with that share. They are tried again after the others.
    cut_off: dict[ExpectedPipeline, float] = {}

    def work(own: Runs) -> None:
        """Verify pending pipelines on one interpreter, until none is left."""
        search = EntrySearch(request, request.pipelines, own)
        own.headline = lambda: _bar(len(trials), total)
        while pipeline := _take(pending):
            fair_share = budget.left / math.ceil((len(pending) + 1) / cores)
            share = min(budget.left, SHARES_FOR_ONE * fair_share)
            own.budget = Budget(share if share > cut_off.get(pipeline, 0) else 0, budget)
            try:
                trials[pipeline] = search.verify_pipeline(
                    pipeline, search_seconds=min(share / 2, SEARCH_SECONDS * seconds / usual)
                )
            except OutOfTime:
                detail = f"its share of the project's {seconds:g} s ran out; give more with --budget SECONDS"
                trials[pipeline] = Trial(
                    replace(undecided_row(pipeline), detail=detail), ran_out_of_time=True
                )
                if pipeline not in cut_off:
                    cut_off[pipeline] = share
                    pending.append(pipeline)

    def work_beside(own: Runs) -> None:
        """Wait for a further interpreter to start, and then let it work too."""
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
    return combine(
        request.pipelines,
        [trials.get(pipeline) or Trial(undecided_row(pipeline)) for pipeline in request.pipelines],
    )


def _take(pending: deque[ExpectedPipeline]) -> ExpectedPipeline | None:
    """Remove and return the next pipeline, or None if there is none. Several threads may call this."""
    try:
        return pending.popleft()
    except IndexError:
        return None


def _bar(done: int, total: int) -> str:
    """Return the progress bar that stands before each message."""
    filled = "#" * (BAR_WIDTH * done // total)
    return f"[{filled:-<{BAR_WIDTH}}] {done} of {total} pipelines done. "
