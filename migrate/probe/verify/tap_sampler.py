"""Samples the pipeline behind each new tap, and writes the result to the journal."""

from __future__ import absolute_import

import threading
import traceback
from functools import partial

import tensorflow.compat.v1 as tf

from .. import fields
from ..graph import graph_summary, live_graph
from ..journal import describe
from ..patching import wrap
from ..pipeline import Pipeline, Unsupported, all_runners, unread_taps
from ..protocol import EventKind
from ..user_frames import own
from . import cache_size
from .eager.returned_batches import ReturnTracker
from .export import export, keep_function_graphs
from .feed_replay import GeneratorRecorder, QueueRecorder
from .passes import PassRunner
from .session_state import RunPlan, SessionState, read_tensor
from .sharding import WorkerSampler
from .step_budget import MOST_PIPELINES
from .synthetic.globs import made_up_matches
from .synthetic.synthetic_files import SyntheticFiles

MYPY = False
if MYPY:
    from typing import Any, Callable

    from ..fields import Field
    from ..journal import Journal
    from ..protocol import Job
    from .eager.returned_datasets import TakenDataset
    from .session_state import Source
    from .step_budget import StepBudget

# How many later uses of one pipeline are sampled.
MOST_USES = 4


class Read(object):
    """A run that reads pipelines, with the state of its session. The session may be None."""

    def __init__(self, session, state, run, reached):
        # type: (Any, SessionState, RunPlan, str) -> None
        """`reached` is "run" if the script does this run, and "returned" or "built" if the probe does."""
        self.session = session
        self.state = state
        self.run = run
        self.reached = reached
        self.sources = state.sources_of(session, run.taps)
        # The program's own dataset, if the run reads a copy of one.
        self.taken = None  # type: TakenDataset | None


class TapSampler(object):
    """Numbers the pipelines in the order in which they are met, and samples each once."""

    def __init__(self, job, journal, budget, give_up):
        # type: (Job, Journal, StepBudget, Callable[[], None]) -> None
        """`give_up` ends the process, and is called if a short sample exceeds the entry's limit."""
        self._job = job
        self._journal = journal
        self._budget = budget
        self._give_up = give_up
        self._synthetic = (
            SyntheticFiles(job.synthetic_folder, job.side == "old", bool(job.entry), job.aim)
            if job.synthetic_folder
            else None
        )
        self._generators = GeneratorRecorder()
        self._returns = ReturnTracker() if job.tracks_returns else None
        self._workers = None if job.worker_index is None else WorkerSampler(job)
        self._sampled_taps = set()  # type: set[Any]
        # For each pipeline, the labels of the used fields in each of its samples.
        self._uses = {}  # type: dict[int, list[set[str]]]
        self.queues = QueueRecorder()
        # The script's graphs in order of creation, and those with a pipeline in the order of sampling.
        self.graphs = []  # type: list[Any]
        self.sampled_graphs = []  # type: list[Any]
        # For each source, the number of the first pipeline that reads it.
        self.numbers = {}  # type: dict[Source, int]

    @property
    def count(self):
        # type: () -> int
        """How many pipelines have been met."""
        return len(self._uses)

    def install(self):
        # type: () -> None
        """Install the hooks that note, while the script builds its graphs, what a sample will need."""

        def create(original, graph, *arguments, **options):
            # type: (Any, Any, Any, Any) -> None
            original(graph, *arguments, **options)
            if type(graph) is tf.Graph:
                self.graphs.append(graph)

        self.graphs.append(tf.get_default_graph())
        wrap(tf.Graph, "__init__", create)
        live_graph.note_additions()
        keep_function_graphs()
        if self._job.records_generators:
            self._generators.install()
        if self._returns:
            self._returns.install()

    def note_graph(self, graph):
        # type: (Any) -> None
        """Add a graph to the script's, unless it is known."""
        if graph not in self.graphs:
            self.graphs.append(graph)

    def sample_result(self, graph, result, taken=None):
        # type: (Any, Any, TakenDataset | None) -> None
        """Sample the pipelines behind the tensors that a function target returned, or behind a dataset."""
        self.note_graph(graph)
        run = RunPlan(live_graph.elements(graph, result), frozenset())
        run.structure = result
        read = Read(None, SessionState(), run, "returned")
        read.taken = taken
        self.sample(read)

    def unread_taps(self):
        # type: () -> list[Any]
        """Return one tap for each pipeline that the script has built and not read."""
        return [tap for graph in list(self.graphs) for tap in unread_taps(graph, self._sampled_taps)]

    def sample_unread(self, taps, structure):
        # type: (list[tuple[Any, list[Any]]], Any) -> None
        """Sample taps that the script never read, each as if it fetched the given tensors, or else all."""
        for tap, tensors in taps[: max(0, MOST_PIPELINES - self.count)]:
            ops = tap.graph.get_operations()
            ends = tensors or [op for op in ops if not any(output.consumers() for output in op.outputs)]
            run = RunPlan(ends, frozenset())
            run.taps, run.structure = [tap], structure
            self.sample(Read(None, SessionState(), run, "built"))

    def sample(self, read):
        # type: (Read) -> None
        """Sample each tap of a run whose pipeline is new, or of whose batch the run uses other tensors."""
        known, group = dict(self.numbers), self.count
        for tap, source in zip(read.run.taps, read.sources):
            raw = fields.raw_fields(tap, read.run.needed, read.run.fetched)
            used, later_ops, rank = fields.used_fields(tap, raw, read.run.needed, read.run.fetched)
            if self._returns or self._job.expected_datasets:
                used, later_ops = self._returns.fields(tap, raw) if self._returns else [], []
            self._sampled_taps.add(tap)
            labels = {field.label for field in used}
            record = {
                "step": self._budget.steps,
                "later_ops": later_ops,
                "frames": own(live_graph.frames(tap)),
            }  # type: dict[str, Any]
            if source not in known:
                number = self.count
                self._uses[number] = [labels]
                record.update(self._position(read, tap), pipeline=number, group=group, rank=rank)
                record["source"] = self.numbers.setdefault(source, number)
                self._report(EventKind.TAP, read, tap, raw + used, record)
                self._budget.note_pipeline()
            elif self._is_new_use(known[source], labels):
                self._uses[known[source]].append(labels)
                self._report(EventKind.LATER_USE, read, tap, raw + used, dict(record, pipeline=known[source]))

    def _is_new_use(self, number, labels):
        # type: (int, set[str]) -> bool
        """Whether no sample of the pipeline holds all of these fields, and there is room for another."""
        uses = self._uses[number]
        return len(uses) <= MOST_USES and not any(labels <= earlier for earlier in uses)

    def _position(self, read, tap):
        # type: (Read, Any) -> dict[str, Any]
        """Return where a tap stands in the program, which the harness needs to pair the taps of two sides."""
        if tap.graph not in self.sampled_graphs:
            self.sampled_graphs.append(tap.graph)
        position = {
            "keys": live_graph.keys_of(read.run.structure, tap),
            "reached": read.reached,
            "graph": self.sampled_graphs.index(tap.graph),
            "created": [self.graphs.index(tap.graph), tap._id],
            "built_within": self._returns.function_names(tap) if self._returns else [],
        }  # type: dict[str, Any]
        taken = read.taken
        if taken:
            position.update(created=[0, taken.created], taken_within=taken.taken_within, frames=taken.frames)
        return position

    def _report(self, event, read, tap, chosen, record):
        # type: (str, Read, Any, list[Field], dict[str, Any]) -> None
        """Sample the chosen fields of a tap, and write the event. A failure becomes the tap's `problem`."""
        record["fields"] = [field.describe() for field in chosen]
        self._generators.is_sampling = True
        limit = self._sample_seconds()
        timer = threading.Timer(limit or 0, self._give_up)
        if limit and self._job.side == "old":
            timer.start()
        try:
            if self._generators.has_several():
                raise Unsupported("several generators fill a dataset, in an order that is left to chance")
            pipeline = self._extract(read, tap, chosen, record)
            if limit == 0:
                raise Unsupported("its batches take too long for a short sample")
            self._take_batches(event, read, pipeline, record)
        except Unsupported as error:
            record["problem"] = str(error)
        except Exception as error:
            # The script must not mistake this for an error of its own.
            traceback.print_exc()
            record["error"] = describe(error)
            record["problem"] = "%(type)s: %(message)s" % record["error"]
        timer.cancel()
        self._generators.is_sampling = False
        if "summary" in record:
            record["summary"]["feeder_draws"] = self._generators.have_drawn
        self._journal.tell(event, **record)

    def _sample_seconds(self):
        # type: () -> float | None
        """Return the limit on a short sample. 0 asks for the graph alone, and None sets no limit."""
        return self._job.entry.sample_seconds if self._job.entry and self._job.depth == "short" else None

    def _extract(self, read, tap, chosen, record):
        # type: (Read, Any, list[Field], dict[str, Any]) -> Pipeline
        """Lift a tap's pipeline out of its graph, fit made-up data to it, and add its graph to the record."""
        pipeline = Pipeline(
            tap, chosen, all_runners(tap.graph), read.state.initializers, read.state.feeds,
            partial(read_tensor, read.session), self.queues.recorded_feeds,
        )  # fmt: skip
        stages = [op for op in pipeline.ops if op.op_def.is_stateful or live_graph.is_tap(op)]
        record["stages"] = sorted({tuple(frame) for op in stages for frame in own(live_graph.frames(op))})
        record["exported"] = self._journal.save(export(pipeline, self._job.mirror))
        if self._synthetic:
            pipeline.match = made_up_matches
            record["synthetic"] = self._synthetic.kinds(pipeline.copy())
            if self._sample_seconds() != 0:
                self._synthetic.fit(pipeline)
        elif self._job.side == "new":
            record["cache_size"] = cache_size.estimate(pipeline)
        record["summary"] = graph_summary.summarize(pipeline)
        return pipeline

    def _take_batches(self, event, read, pipeline, record):
        # type: (str, Read, Pipeline, dict[str, Any]) -> None
        """Run the passes that the job asks for, and add their results to the record."""
        if read.taken and read.taken.is_eager:
            pipeline.eager_spec = read.taken.dataset.element_spec
        summary = record["summary"]
        passes = PassRunner(pipeline, summary, record["pipeline"], self._job, self._journal, self._synthetic)
        record["pass_files"] = passes.pass_files
        if self._workers:
            record["worker_epochs"] = self._workers.sample(pipeline, self._synthetic, summary["python"])
        elif event == EventKind.LATER_USE:
            passes.sample_use()
        else:
            default = tf.ConfigProto(allow_soft_placement=read.session is None)
            passes.sample_all(getattr(read.session, "_config", None) or default)
            record["hides_device"] = passes.is_device_hidden
