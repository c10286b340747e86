"""Runs one entry as far as its pipeline, and has the watch sample that."""

from __future__ import absolute_import

import importlib
import os
import sys
import threading
import traceback
import types

import tensorflow.compat.v1 as tf
from tensorflow.python.client import session as session_module

from ...graph import live_graph
from ...journal import describe
from ...patching import wrap
from ...pipeline import all_runners
from ...protocol import EntryReport
from ...user_frames import own
from ..eager.missing_apis import PortingPolicy
from . import disk, importing, stubs
from .instrument import GuardingCompiler, lines_run
from .skip_policy import OtherPipeline, SkipPolicy, tensors_in
from .statement_timer import StatementTimer

MYPY = False
if MYPY:
    from typing import Any

    from ...protocol import EntryPlan
    from ..watch import Watch


class EntryRun(object):
    """One run of a function or a script of the project, with made-up values for what it lacks."""

    def __init__(self, plan, mirror, watch):
        # type: (EntryPlan, str, Watch) -> None
        self._plan = plan
        self._mirror = mirror
        self._watch = watch
        self._compiler = GuardingCompiler(plan.guarded_functions)
        self._values = stubs.MadeUpValues(plan.values, plan.forced_names)
        kind = PortingPolicy if watch.datasets else SkipPolicy
        self._policy = kind(plan, mirror, self._compiler.statements, self._values, watch.stop)
        self._timer = StatementTimer(plan, mirror, self._compiler.statements, self._policy)
        self._main = threading.current_thread()
        # The frames whose variables may hold the batch, once the run is over.
        self._frames = []  # type: list[Any]
        # What the function returned, or the script's module.
        self.result = None  # type: Any
        self._ops_from_import = set()  # type: set[Any]
        self._report = EntryReport()

    def run(self):
        # type: () -> None
        """Call the function or run the script. The process ends here."""
        self._install()
        try:
            if self._plan.call:
                self._call(self._plan.call)
            else:
                self._execute_as("__main__")
        except BaseException as error:
            traceback.print_exc()
            trace = sys.exc_info()[2]  # type: Any
            frames = own(traceback.extract_tb(trace))
            while trace:
                self._frames.append(trace.tb_frame)
                trace = trace.tb_next
            self._finish_with(dict(describe(error), frames=frames), error)
        self._watch.finish("ended")

    def _install(self):
        # type: () -> None
        """Install the hooks that skip statements and make up values, and start the timer."""
        self._policy.install()
        sys.path[:1] = [self._mirror + root for root in self._plan.roots]
        importing.install(self._compile)
        stubs.answer_command_lines(self._values)
        stubs.stand_in_for_easydict()
        disk.fake_missing_files(self._values, lambda: self._policy.active)
        wrap(session_module.BaseSession, "__init__", self._open_session)
        self._watch.follow(self)
        if isinstance(self._policy, PortingPolicy):
            self._policy.supply_moved_names()
            self._watch.porting_gaps = self._policy.gaps
        if self._watch.datasets:
            self._watch.datasets.is_wanted = lambda: not self._policy.importing
        timer = threading.Thread(target=self._abandon_if_slow)
        timer.daemon = True
        timer.start()

    def _compile(self, path):
        # type: (str) -> Any
        """Return the guarded code of one of the project's files."""
        return self._compiler.compile(path, os.path.abspath(path)[len(self._mirror) :])

    def _call(self, call):
        # type: (str) -> None
        """Import the entry's module, and evaluate the call in it."""
        self._policy.importing = True
        path = self._plan.path
        is_importable = path.endswith(".py") and os.path.basename(path).count(".") == 1
        module = importlib.import_module(self._plan.module) if is_importable else self._execute_as("entry")
        self._policy.importing = False
        self._timer.note_call()
        self._ops_from_import = {op for graph in self._watch.graphs for op in graph.get_operations()}
        # Where the project spells a name of our vocabulary itself, only the callee must be the project's.
        names = dict(self._values.vocabulary)
        callee = call.partition("(")[0].partition(".")[0]
        names[callee] = getattr(module, callee)
        if self._watch.datasets:
            self._watch.datasets.take_result(eval(call, names))
            return
        graph = tf.Graph() if tf.executing_eagerly() else tf.get_default_graph()
        with graph.as_default():
            self.result = eval(call, names)

    def _execute_as(self, name):
        # type: (str) -> Any
        """Execute the entry's file as a module of this name, and return the module."""
        path = self._mirror + self._plan.path
        package = self._plan.module.rpartition(".")[0] if os.path.basename(path).count(".") == 1 else ""
        if package:
            importlib.import_module(package)
        self._frames = [sys.modules.get(name)]  # Python 2 clears a module that nothing holds.
        module = self.result = sys.modules[name] = types.ModuleType(name)
        vars(module).update(__file__=path, __package__=package or None)
        exec(self._compile(path), vars(module))
        return module

    def _finish_with(self, failure, error):
        # type: (dict[str, Any], BaseException) -> None
        """End the run for an error. It is no crash if it comes after the pipeline, alike on both sides."""
        statement = self._policy.failed
        self._report.final_failure = [statement.key if statement else None, failure["type"]]
        self._report.failed_reads = statement.reads if statement else []
        if isinstance(error, SystemExit) and not error.code:
            self._watch.finish("ended")
        if self._plan.pipeline_spans:
            is_after = self.has_built_pipeline() and not (statement and self._policy.is_essential(statement))
        else:
            is_after = self._report.final_failure == self._plan.final_failure
        self._watch.finish("stopped" if is_after else "crashed", failure)

    def _abandon_if_slow(self):
        # type: () -> None
        """End the run if a statement or the whole takes too long. The next run leaves that statement out."""
        self._timer.watch(
            lambda statement, is_after: self._watch.abandon(
                "stopped",
                self.report().replace(slow_statement=statement.key, is_slow_after_pipeline=is_after),
            ),
            lambda: self._watch.abandon("hung", self.report()),
        )

    def _open_session(self, original, session, *arguments, **options):
        # type: (Any, Any, Any, Any) -> None
        """Open a session, or raise if the entry's module is still being imported."""
        if self._policy.importing:
            session._session = None  # Its destructor reads this.
            raise RuntimeError("no session runs while the module is imported")
        original(session, *arguments, **options)

    # The rest is for the watch.

    def has_built_pipeline(self):
        # type: () -> bool
        """Whether the pipeline that the run is for is built. The new side is not told where that is."""
        if not self._plan.pipeline_spans:
            return True
        ops = [op for graph in self._watch.graphs for op in graph.get_operations()]
        ops = [op for op in ops if op not in self._ops_from_import]
        places = {place for op in ops if op.op_def.is_stateful for place in own(live_graph.frames(op))}
        is_built = any(
            name == self._mirror + path and first <= line <= last
            for path, first, last in self._plan.pipeline_spans
            for name, line in places
        )
        return is_built and any(map(live_graph.is_tap, ops))

    def before_read(self):
        # type: () -> None
        """End the run because the program is about to read a batch, or raise if that read comes too soon."""
        if self._report.early_reads < self._plan.early_reads or not self.has_built_pipeline():
            self._report.early_reads += 1
            raise OtherPipeline
        self.end()

    def end(self):
        # type: () -> None
        """Stop skipping statements and making up files, and keep the frames that are running."""
        self._policy.active = False
        frame = sys._current_frames().get(self._main.ident or 0)
        while frame:
            self._frames.append(frame)
            frame = frame.f_back

    def choose_taps(self, taps, wants_all):
        # type: (list[Any], bool) -> list[tuple[Any, list[Any]]]
        """Return the taps worth sampling, each with the tensors of its batch that the entry returned.

        If the entry returned none, the tensors in the program's variables are taken.
        """
        taps = [tap for tap in taps if tap not in self._ops_from_import]
        runners = [runner for graph in {tap.graph for tap in taps} for runner in all_runners(graph)]
        inner = {tap for runner in runners for tap in runner.taps}
        sources = _with_taps(self.result, inner)
        found = [(tap, _made_from(tap, sources)) for tap in taps]
        if wants_all:
            return found
        if not any(tensors for _, tensors in found):
            self._add_named_tensors(found, inner)
        return [(tap, tensors) for tap, tensors in found if tensors] or found

    def _add_named_tensors(self, found, inner):
        # type: (list[tuple[Any, list[Any]]], set[Any]) -> None
        """Add to each tap's list the tensors of its batch that variables hold, and report those variables."""
        wanted, variables = self._plan.tensor_names, self._variables()
        for name in sorted(variables if wanted is None else set(variables).intersection(wanted)):
            sources = _with_taps(variables[name], inner)
            for tap, tensors in found:
                made = _made_from(tap, sources)
                if made:
                    tensors += made
                    self._report.tensor_names.append(name)

    def _variables(self):
        # type: () -> dict[str, Any]
        """Return by name the public variables of the program's frames, and the attributes of its objects."""
        found = {}  # type: dict[str, Any]
        frames = [frame for frame in self._frames if isinstance(frame, types.FrameType)]
        scopes = [frame.f_locals for frame in frames if own([(frame.f_code.co_filename, 0)])]
        for owner in [self.result] + [scope.get("self") for scope in scopes]:
            found.update(getattr(owner, "__dict__", {}))
        for scope in scopes:
            found.update(scope)
        return {name: value for name, value in found.items() if not name.startswith("_")}

    def report(self):
        # type: () -> EntryReport
        """Return what has happened so far, for the harness."""
        started = set(self._policy.started)
        return self._report.replace(
            made_up_names=self._values.used,
            flags=self._values.flags,
            skipped=self._policy.skipped,
            statements_started=len(started),
            lines_run=[] if self._plan.pipeline_spans else lines_run(self._compiler.statements, started),
        )


def _with_taps(value, inner):
    # type: (Any, set[Any]) -> list[tuple[Any, set[Any]]]
    """Return the tensors in a value that come from no `inner` tap, each with the taps that it comes from."""
    sources = [
        (tensor, set(filter(live_graph.is_tap, live_graph.ancestors([tensor.op], live_graph.is_tap))))
        for tensor in tensors_in(value)
    ]
    return [(tensor, taps) for tensor, taps in sources if not taps & inner]


def _made_from(tap, sources):
    # type: (Any, list[tuple[Any, set[Any]]]) -> list[Any]
    """Return all the tensors of `sources` that are in the tap's graph, if any of them comes from the tap."""
    if not any(tap in taps for _, taps in sources):
        return []
    return [tensor for tensor, _ in sources if tensor.graph is tap.graph]
