"""Runs one entry as far as its pipeline, and has the watch sample that."""

from __future__ import absolute_import

import importlib
import os
import sys
import threading
import time
import traceback
import types

import tensorflow.compat.v1 as tf
from tensorflow.python.client import session as session_module

from ...graph import live_graph
from ...journal import describe
from ...patching import wrap
from ...pipeline import all_runners
from ...user_frames import own
from ..eager.missing_apis import Porting
from . import disk, importing, stubs
from .instrument import Compiler, lines_run
from .skip_policy import Leniency, OtherPipeline, shapes_examples, tensors_in

MYPY = False
if MYPY:
    from typing import Any

    from ..watch import Watch
    from .instrument import Statement

# A statement on the way to the pipeline may take this long, and one after it this long.
SECONDS_BEFORE, SECONDS_AFTER = 5.0, 0.75


class Visit(object):
    def __init__(self, job, watch):
        # type: (dict[str, Any], Watch) -> None
        self._plan = plan = dict(job["entry"], mirror=job["mirror"])
        self._watch = watch
        self._compiler = Compiler(plan["route"])
        self._values = stubs.Values(plan["values"], plan["forced"])
        kind = Porting if watch.handover else Leniency
        self._leniency = kind(plan, self._compiler.statements, self._values, self._stopped)
        self._main = threading.current_thread()
        self._frames = []  # type: list[Any]
        self.result = None  # type: Any
        self._earlier = set()  # type: set[Any]
        self._entered_at = 0.0
        self._report = {"other_reads": 0, "names": []}  # type: dict[str, Any]

    def run(self):
        # type: () -> None
        """The process ends here."""
        self._install()
        try:
            if self._plan["call"]:
                self._call()
            else:
                self._execute("__main__")
        except BaseException as error:
            traceback.print_exc()
            trace = sys.exc_info()[2]  # type: Any
            frames = own(traceback.extract_tb(trace))
            while trace:
                self._frames.append(trace.tb_frame)
                trace = trace.tb_next
            self._failed(dict(describe(error), frames=frames), error)
        self._watch.finish("ended")

    def _install(self):
        # type: () -> None
        self._leniency.install()
        mirror = self._plan["mirror"]
        sys.path[:1] = [mirror + root for root in self._plan["roots"]]
        importing.install(self._compile)
        stubs.answer_command_lines(self._values)
        disk.make_up(self._values, lambda: self._leniency.active)
        wrap(session_module.BaseSession, "__init__", self._open_session)
        self._watch.visit = self
        if isinstance(self._leniency, Porting):
            self._leniency.lend_names()
            self._watch.lacks = self._leniency.lacks
        if self._watch.handover:
            self._watch.handover.is_wanted = lambda: not self._leniency.importing
        timer = threading.Thread(target=self._time)
        timer.daemon = True
        timer.start()

    def _compile(self, path):
        # type: (str) -> Any
        return self._compiler.compile(path, os.path.abspath(path)[len(self._plan["mirror"]) :])

    def _call(self):
        # type: () -> None
        self._leniency.importing = True
        is_importable = (
            self._plan["path"].endswith(".py") and os.path.basename(self._plan["path"]).count(".") == 1
        )
        module = importlib.import_module(self._plan["module"]) if is_importable else self._execute("entry")
        self._leniency.importing = False
        self._entered_at = time.time()
        self._earlier = {op for graph in self._watch.graphs for op in graph.get_operations()}
        # Where the project spells a name of our vocabulary itself, only the callee must be the project's.
        names = dict(self._values.vocabulary)
        callee = self._plan["call"].partition("(")[0].partition(".")[0]
        names[callee] = getattr(module, callee)
        if self._watch.handover:
            self._watch.handover.returned(eval(self._plan["call"], names))
            return
        graph = tf.Graph() if tf.executing_eagerly() else tf.get_default_graph()
        with graph.as_default():
            self.result = eval(self._plan["call"], names)

    def _execute(self, name):
        # type: (str) -> Any
        path = self._plan["mirror"] + self._plan["path"]
        package = self._plan["module"].rpartition(".")[0] if os.path.basename(path).count(".") == 1 else ""
        if package:
            importlib.import_module(package)
        self._frames = [sys.modules.get(name)]  # Python 2 clears a module that nothing holds.
        module = self.result = sys.modules[name] = types.ModuleType(name)
        vars(module).update(__file__=path, __package__=package or None)
        exec(self._compile(path), vars(module))
        return module

    def _failed(self, failure, error):
        # type: (dict[str, Any], BaseException) -> None
        """What comes after the pipeline may fail, as long as it does so alike on both sides."""
        statement = self._leniency.failed
        self._report["halt"] = [statement.key if statement else None, failure["type"]]
        self._report["reads"] = statement.reads if statement else []
        if isinstance(error, SystemExit) and not error.code:
            self._watch.finish("ended")
        if self._plan["wanted"]:
            is_after = self.has_arrived() and not (statement and self._leniency.is_fixed(statement))
        else:
            is_after = self._report["halt"] == self._plan["halt"]
        self._watch.finish("stopped" if is_after else "crashed", failure)

    def _stopped(self):
        # type: () -> None
        self._watch.finish("stopped")

    def _time(self):
        # type: () -> None
        """Names a statement that takes too long. The parent then runs both sides without it."""
        deadline = time.time() + self._plan["seconds"]
        while self._leniency.active:
            built_at = self._built_at() if self._plan["wanted"] else None
            for statement, frame in self._running() if self._plan["wanted"] else ():
                if self._is_slow(statement, built_at) and (built_at or not shapes_examples(statement, frame)):
                    report = dict(self.report(), slow=statement.key, is_after=bool(built_at))
                    self._watch.abandon("stopped", report)
            if time.time() > deadline:
                self._watch.abandon("hung", self.report())
            time.sleep(0.25)

    def _is_slow(self, statement, built_at):
        # type: (Statement, float | None) -> bool
        if statement.imports or self._leniency.is_fixed(statement):
            return False
        if built_at:
            return statement.since > built_at and time.time() - statement.since > SECONDS_AFTER
        return time.time() - statement.since > SECONDS_BEFORE and not self._leniency.leads_on(statement)

    def _open_session(self, original, session, *arguments, **options):
        # type: (Any, Any, Any, Any) -> None
        if self._leniency.importing:
            session._session = None  # Its destructor reads this.
            raise RuntimeError("no session runs while the module is imported")
        original(session, *arguments, **options)

    def _running(self):
        # type: () -> list[tuple[Statement, Any]]
        """Each with its frame, innermost first."""
        frame, found = sys._current_frames().get(self._main.ident or 0), []  # type: Any, list[Any]
        started = [each for each in list(self._leniency.started) if not each.is_definition]
        while frame:
            path = os.path.abspath(frame.f_code.co_filename)[len(self._plan["mirror"]) :]
            here = [
                each for each in started if each.path == path and each.first <= frame.f_lineno <= each.last
            ]
            found += [(each, frame) for each in sorted(here, key=lambda each: each.last - each.first)]
            frame = frame.f_back
        return found

    def _built_at(self):
        # type: () -> float | None
        """When the statement that ends the pipeline began, if it has."""
        for path, first, _ in self._plan["wanted"]:
            statements = [each for each in self._compiler.statements if each.path == path]
            around = [each for each in statements if each.first <= first <= each.last]
            innermost = min(around, key=lambda each: each.last - each.first) if around else None
            if innermost and innermost.since > self._entered_at:
                return innermost.since
        return None

    # The rest is for the watch.

    def has_arrived(self):
        # type: () -> bool
        """Whether the pipeline that we came for is built. Only the old side is told where that is."""
        if not self._plan["wanted"]:
            return True
        ops = [op for graph in self._watch.graphs for op in graph.get_operations() if self.is_ours(op)]
        places = {place for op in ops if op.op_def.is_stateful for place in own(live_graph.frames(op))}
        is_built = any(
            name == self._plan["mirror"] + path and first <= line <= last
            for path, first, last in self._plan["wanted"]
            for name, line in places
        )
        return is_built and any(map(live_graph.is_tap, ops))

    def is_ours(self, op):
        # type: (Any) -> bool
        """False for what a module built while it was imported."""
        return op not in self._earlier

    def before_read(self):
        # type: () -> None
        """The program is about to read a batch, which ends the visit unless it comes too soon."""
        if self._report["other_reads"] < self._plan["other_reads"] or not self.has_arrived():
            self._report["other_reads"] += 1
            raise OtherPipeline
        self.end()

    def end(self):
        # type: () -> None
        self._leniency.active = False
        frame = sys._current_frames().get(self._main.ident or 0)
        while frame:
            self._frames.append(frame)
            frame = frame.f_back

    def held(self, taps, wants_all):
        # type: (list[Any], bool) -> list[tuple[Any, list[Any]]]
        """The taps worth sampling, each with what the entry returned of its batch, or else has a name for."""
        taps = list(filter(self.is_ours, taps))
        runners = [runner for graph in {tap.graph for tap in taps} for runner in all_runners(graph)]
        inner = {tap for runner in runners for tap in runner.taps}
        sources = _with_taps(self.result, inner)
        found = [(tap, _made_from(tap, sources)) for tap in taps]
        if wants_all:
            return found
        if not any(tensors for _, tensors in found):
            wanted, named = self._plan["names"], self._names()
            for name in sorted(named if wanted is None else set(named).intersection(wanted)):
                sources = _with_taps(named[name], inner)
                for tap, tensors in found:
                    made = _made_from(tap, sources)
                    tensors += made
                    self._report["names"] += [name] * bool(made)
        return [each for each in found if each[1]] or found

    def _names(self):
        # type: () -> dict[str, Any]
        found = {}  # type: dict[str, Any]
        frames = [each for each in self._frames if isinstance(each, types.FrameType)]
        scopes = [each.f_locals for each in frames if own([(each.f_code.co_filename, 0)])]
        for owner in [self.result] + [scope.get("self") for scope in scopes]:
            found.update(getattr(owner, "__dict__", {}))
        for scope in scopes:
            found.update(scope)
        return {name: value for name, value in found.items() if not name.startswith("_")}

    def report(self):
        # type: () -> dict[str, Any]
        started = set(self._leniency.started)
        return dict(
            self._report,
            used=self._values.used,
            flags=self._values.flags,
            forgiven=self._leniency.forgiven,
            started=len(started),
            ran=[] if self._plan["wanted"] else lines_run(self._compiler.statements, started),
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
    """Return all of those tensors that are in the tap's graph, if any of them comes from it."""
    if not any(tap in taps for _, taps in sources):
        return []
    return [tensor for tensor, _ in sources if tensor.graph is tap.graph]
