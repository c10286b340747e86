"""Runs a job on each group of files, on several cores where that pays, and merges the results."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from migrate.job import Job
from migrate.model.findings import Change, ChangeKind, FileChange, Finding, Migration, Note

Group = frozenset[Path]
# With less code than this outside the largest group, starting processes costs more than it saves.
_WORTH_SHARING = 500_000
# Each worker holds one group's trees, at about a hundred bytes for a byte of code, and some garbage.
_CODE_AT_ONCE, _LEAST_HELD = 6_000_000, 1_500_000
# Objects. Freeing them takes time, which a short run can spare itself.
_MOST_GARBAGE = 700_000
_job: Job


@contextmanager
def without_collector() -> Iterator[None]:
    """Turn the garbage collector off. Scanning the trees again and again would double the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def run(job: Job, sizes: dict[Group, int], progress: Callable[[str], None]) -> Migration:
    """Run the job on each group.

    `sizes` maps a group's chosen files to the bytes of code in the whole group.
    """
    groups = sorted(sizes, key=sizes.__getitem__, reverse=True)
    total, done, results = sum(sizes.values()), 0, []
    largest = sizes[groups[0]]
    workers = min(len(groups), _most_workers(largest)) if total - largest > _WORTH_SHARING else 1
    with without_collector(), _results(job, groups, workers) as found:
        for group, result in found:
            done += sizes[group]
            results.append(result)
            progress(f"Following pipelines: {100 * done // total}%")
    return merged(results)


def _most_workers(largest: int) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, max(_CODE_AT_ONCE // max(largest, _LEAST_HELD), 2))


@contextmanager
def _results(job: Job, groups: Sequence[Group], workers: int) -> Iterator[Iterable[tuple[Group, Migration]]]:
    """Yield an iterable of each group with its result, from a pool if there are several workers."""
    if workers == 1:
        yield ((group, _run_one(job, group)) for group in groups)
        return
    pool = ProcessPoolExecutor(workers, initializer=_adopt, initargs=(job,))
    try:
        futures = {pool.submit(_run_adopted, group): group for group in groups}
        yield ((futures[future], future.result()) for future in as_completed(futures))
    finally:
        pool.shutdown(cancel_futures=True)


def _adopt(job: Job) -> None:
    """Set a worker process up for the job."""
    global _job
    _job = job
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # The parent says "interrupted", once.
    threading.Thread(target=_end_with_parent, daemon=True).start()
    gc.disable()
    gc.freeze()  # What the parent made is shared with it, until a collection writes to it.


def _end_with_parent() -> None:
    """End this worker when its parent dies. Nobody else would tell it to stop waiting."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_adopted(group: Group) -> Migration:
    return _run_one(_job, group)


def _run_one(job: Job, group: Group) -> Migration:
    job.program.forget()
    if gc.get_count()[0] > _MOST_GARBAGE:
        gc.collect(0)  # The collector has been off, so all that the groups left is still young.
    return job.run(group)


def merged(results: Sequence[Migration]) -> Migration:
    """Join the results of the groups. Change sets are numbered in the order of their first findings."""
    pairs = sorted(
        ((finding, result) for result in results for finding in result.findings),
        key=lambda pair: (*pair[0].place.order, pair[0].rule),
    )
    numbers: dict[tuple[int, int], int] = {}
    change_sets: list[tuple[FileChange, ...]] = []
    for finding, result in pairs:
        if finding.change_set and finding.stages and (id(result), finding.change_set) not in numbers:
            change_sets.append(result.change_sets[finding.change_set - 1])
            numbers[id(result), finding.change_set] = len(change_sets)

    def renumbered(finding: Finding, result: Migration) -> Finding:
        return (
            replace(finding, change_set=numbers[id(result), finding.change_set])
            if finding.change_set
            else finding
        )

    notices = sorted(
        {notice for result in results for notice in result.notices}, key=lambda n: n.place.order
    )[:1]
    gaps = sorted((gap for result in results for gap in result.reader_gaps), key=lambda gap: gap.place.order)
    first_gaps = {gap.text: gap for gap in reversed(gaps)}
    return Migration(
        _with_notices([renumbered(*pair) for pair in pairs], notices),
        tuple(sorted((file for result in results for file in result.files), key=lambda file: file.path)),
        tuple(
            sorted({note for result in results for note in result.unreadable}, key=lambda n: n.place.order)
        ),
        tuple(change_sets),
        tuple(notices),
        tuple(sorted(first_gaps.values(), key=lambda gap: gap.place.order)),
        tuple(sorted(path for result in results for path in result.without_runner_start)),
    )


def _with_notices(findings: list[Finding], notices: list[Note]) -> tuple[Finding, ...]:
    """List the notices as changes of the first converted pipeline, for formats that know only changes."""
    first = next((finding for finding in findings if finding.fixable and finding.stages), None)
    added = [Change(ChangeKind.VERSION, notice.place, notice.text) for notice in notices]
    return tuple(
        replace(e, listed_changes=(*e.listed_changes, *added)) if e is first else e for e in findings
    )
