"""Finds a statement that takes too long on the way to a pipeline, or after it."""

from __future__ import absolute_import

import os
import sys
import threading
import time

from .skip_policy import shapes_examples

MYPY = False
if MYPY:
    from typing import Any, Callable

    from ...protocol import EntryPlan
    from .instrument import Statement
    from .skip_policy import SkipPolicy

# A statement on the way to the pipeline may take this long, and one after it this long.
SECONDS_BEFORE, SECONDS_AFTER = 5.0, 0.75


class StatementTimer(object):
    """Watches, from another thread, which statements the thread that made it is in."""

    def __init__(self, plan, mirror, statements, policy):
        # type: (EntryPlan, str, list[Statement], SkipPolicy) -> None
        self._plan = plan
        self._mirror = mirror
        self._statements = statements
        self._policy = policy
        self._main = threading.current_thread()
        self._called_at = 0.0

    def note_call(self):
        # type: () -> None
        """Record that the entry is called now. A pipeline that its import has built does not count."""
        self._called_at = time.time()

    def watch(self, on_slow_statement, on_timeout):
        # type: (Callable[[Statement, bool], None], Callable[[], None]) -> None
        """Check the clock for as long as the policy is active. Only the old side has its statements timed.

        `on_slow_statement` gets the statement, and whether the pipeline is built already.
        """
        deadline = time.time() + self._plan.seconds
        while self._policy.active:
            built_at = self._built_at()
            for statement, frame in self._running() if self._plan.pipeline_spans else ():
                if self._is_slow(statement, built_at) and (built_at or not shapes_examples(statement, frame)):
                    on_slow_statement(statement, bool(built_at))
            if time.time() > deadline:
                on_timeout()
            time.sleep(0.25)

    def _is_slow(self, statement, built_at):
        # type: (Statement, float | None) -> bool
        """Whether a statement that may be left out has run for too long."""
        if statement.imports or self._policy.is_essential(statement):
            return False
        seconds = time.time() - statement.started_at
        if built_at:
            return statement.started_at > built_at and seconds > SECONDS_AFTER
        return seconds > SECONDS_BEFORE and not self._policy.leads_to_pipeline(statement)

    def _running(self):
        # type: () -> list[tuple[Statement, Any]]
        """Return the statements that the program is in, innermost first, each with its frame."""
        frame, found = sys._current_frames().get(self._main.ident or 0), []  # type: Any, list[Any]
        started = [statement for statement in list(self._policy.started) if not statement.is_definition]
        while frame:
            path = os.path.abspath(frame.f_code.co_filename)[len(self._mirror) :]
            found += [(statement, frame) for statement in _around(started, path, frame.f_lineno)]
            frame = frame.f_back
        return found

    def _built_at(self):
        # type: () -> float | None
        """Return the time at which the statement that ends the pipeline began, if it has."""
        for path, first, _ in self._plan.pipeline_spans or ():
            around = _around(self._statements, path, first)
            if around and around[0].started_at > self._called_at:
                return around[0].started_at
        return None


def _around(statements, path, line):
    # type: (list[Statement], str, int) -> list[Statement]
    """Return the statements that hold a line, innermost first."""
    found = [statement for statement in statements if statement.path == path]
    found = [statement for statement in found if statement.first <= line <= statement.last]
    return sorted(found, key=lambda statement: statement.last - statement.first)
