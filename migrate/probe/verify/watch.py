"""Sets up the parts that watch a script, and ends the process when they have seen enough."""

from __future__ import absolute_import

import os
import sys
import threading
import time

from ..graph import live_graph
from ..journal import describe_run
from ..protocol import FILES_FOR_A_PATTERN, EventKind
from ..user_frames import own, stack
from .eager.returned_datasets import DatasetInterceptor
from .feed_replay import QUIET_SECONDS
from .interceptor import Interceptor
from .step_budget import StepBudget
from .synthetic import globs
from .tap_sampler import TapSampler

MYPY = False
if MYPY:
    from typing import Any

    from ..journal import Journal
    from ..protocol import EntryReport, Job
    from .eager.returned_datasets import TakenDataset
    from .entry.entry_run import EntryRun


class Watch(object):
    """One run of a target: its interceptor, its sampler and its budget."""

    def __init__(self, job, journal):
        # type: (Job, Journal) -> None
        self._job = job
        self._journal = journal
        # Held while a pipeline is sampled, and while the process ends.
        self._lock = threading.RLock()
        self._main = threading.current_thread()
        self._budget = StepBudget(job)
        self._sampler = TapSampler(job, journal, self._budget, self._give_up_sample)
        self._interceptor = Interceptor(job, journal, self._lock, self._sampler, self._budget, self.stop)
        self._entry = None  # type: EntryRun | None
        # The script's graphs, in order of creation.
        self.graphs = self._sampler.graphs
        # For new code that returns datasets: what takes those, and where the code does not run as it stands.
        self.datasets = (
            DatasetInterceptor(self._sample_dataset, job.expected_datasets) if job.expected_datasets else None
        )
        self.porting_gaps = []  # type: list[dict[str, Any]]

    def install(self):
        # type: () -> None
        """Install every hook that the job needs, and start the watchdog."""
        self._interceptor.install()
        self._sampler.install()
        if self._job.synthetic_folder:
            globs.make_patterns_match(self._job.aim.get("files", FILES_FOR_A_PATTERN))
            globs.answer_globs()
            globs.answer_eager_matches()
        if self.datasets:
            self.datasets.install()
        watchdog = threading.Thread(target=self._end_when_stuck)
        watchdog.daemon = True
        watchdog.start()

    def follow(self, entry):
        # type: (EntryRun) -> None
        """Let an entry run decide which reads may happen, and which pipelines are sampled."""
        self._entry = entry
        self._interceptor.before_read = entry.before_read

    def returned(self, graph, result):
        # type: (Any, Any) -> None
        """Sample the pipelines behind what a function target returned."""
        with self._lock:
            self._sampler.sample_result(graph, result)

    def _sample_dataset(self, taken):
        # type: (TakenDataset) -> None
        """Sample a dataset of the new code, and stop if it is the last that is expected."""
        with self._lock:
            self._sampler.sample_result(taken.graph, taken.batch, taken)
        if self._sampler.count >= len(self._job.expected_datasets or ()):
            self.stop()

    def _end_when_stuck(self):
        # type: () -> None
        """End a script that waits for a dead runner, or sleeps, as an evaluation loop does for good."""
        while True:
            time.sleep(0.5)
            # The script may read a queue in a way that the interceptor does not see.
            self._sampler.queues.release(quiet=2 * QUIET_SECONDS)
            with self._lock:
                failure = self._interceptor.blocking_failure()
                if failure:
                    error = describe_run(failure)
                    message = "a queue runner died of %(type)s: %(message)s" % error
                    self.finish("crashed", dict(error, type="it hangs", message=message))
                if self._budget.is_long_overdue() and not self._interceptor.is_in_run():
                    self.stop()

    def _give_up_sample(self):
        # type: () -> None
        """End the process, and report that the short sample takes too long."""
        assert self._entry
        self.abandon("stopped", self._entry.report().replace(is_sample_too_slow=True))

    def abandon(self, outcome, report):
        # type: (str, EntryReport) -> None
        """End the process at once, from any thread, with nothing more sampled."""
        self._journal.tell(
            EventKind.END, outcome=outcome, error=None, steps=0, graphs=[], escaped=[], entry=report.as_dict()
        )
        os._exit(0)

    def stop(self):
        # type: () -> None
        """Finish because the probe has seen enough."""
        self.finish("stopped")

    def finish(self, outcome, error=None):
        # type: (str, dict[str, Any] | None) -> None
        """Sample the pipelines that were built but not read, write the last event, and end the process.

        The script's threads may never stop by themselves.
        """
        with self._lock:
            if self._entry:
                self._entry.end()
            if self._budget.has_interrupted():
                outcome, error = "stopped", None
            if outcome != "crashed" and not self.datasets:
                self._sample_unread()
            graphs = [] if self.datasets else self._sampler.sampled_graphs
            self._journal.tell(
                EventKind.END,
                outcome=outcome,
                error=error,
                steps=self._budget.steps,
                graphs=[live_graph.inventory(graph) for graph in graphs],
                porting_gaps=self.porting_gaps,
                stack=own(stack(sys._current_frames()[self._main.ident or 0])),
                entry=self._entry and self._entry.report().as_dict(),
                escaped=_imported_among(self._job.replaced),
            )
            for stream in (sys.__stdout__, sys.__stderr__):
                if stream and not stream.closed:
                    stream.flush()
            os._exit(0)

    def _sample_unread(self):
        # type: () -> None
        """Sample the pipelines that were built but not read before the script ended or was stopped."""
        if not self._entry:
            self._sampler.sample_unread([(tap, []) for tap in self._sampler.unread_taps()], None)
        elif self._entry.has_built_pipeline():
            taps = self._entry.choose_taps(self._sampler.unread_taps(), self._job.tracks_returns)
            self._sampler.sample_unread(taps, self._entry.result)


def _imported_among(paths):
    # type: (list[str]) -> list[str]
    """Return the paths from which a module has been imported."""
    files = [getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values())]
    sources = [os.path.splitext(file)[0] + ".py" for file in files if isinstance(file, str)]
    names = set(map(os.path.basename, paths))
    return sorted(
        {os.path.realpath(path) for path in sources if os.path.basename(path) in names} & set(paths)
    )
