"""Tries values until the old code builds its pipeline and that delivers."""

import ast
import re
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from migrate.harness import judge_pipeline
from migrate.harness.discovery.candidate_values import Choices, Guesses
from migrate.harness.discovery.entries import Entry, by_file
from migrate.harness.request import ExpectedPipeline
from migrate.harness.samples.observations import Side, Tap
from migrate.harness.sides.outline import Outline, name_of
from migrate.harness.sides.runs import Runs

MOST_TRIES = 16
MOST_IN_VAIN = 7
MOST_SLOW = 3
GOOD_ODDS = 4
# If a short sample takes longer, the graphs are first compared without one.
SAMPLE_SECONDS = 12
# A run gets this long to reach the pipeline, even at the end of the search.
LEAST_SECONDS = 5
_SIGNS = {"anything()": r"Anything|made-up(?!/)", "lambda": "'function'", "unchanged": "'function'"}
# No other value will help with these.
_HOPELESS = re.compile(
    "SyntaxError|TabError|IndentationError|is needed here|unexpected keyword|cannot be sampled"
    r"|only in TensorFlow 1|eager execution|(module '?tensorflow\S*|'module' object) has no attribute"
)


@dataclass(frozen=True)
class Attempt:
    choices: Choices
    # What the probe is told, on either side.
    plan: dict[str, Any]
    side: Side
    # Why the pipeline cannot be judged this way.
    problem: str | None

    @property
    def progress(self) -> tuple[bool, int]:
        return bool(self.side.taps), self.side.visit.get("started", 0)

    @property
    def skips_sample(self) -> bool:
        return bool(self.plan["sample_seconds"] == 0)

    @property
    def is_hopeless(self) -> bool:
        return bool(_HOPELESS.search(self.problem or ""))


@dataclass
class Search:
    claim: ExpectedPipeline
    entry: Entry
    guesses: Guesses
    runs: Runs
    outline: Outline
    # By file, the lines of the old code whose failure is never passed over.
    fixed: Mapping[str, list[int]]
    deadline: float
    _skipped: list[str] = field(default_factory=list)
    _stop: str | None = None
    _is_heavy: bool = False
    _has_arrived: bool = False

    def run(self, best: Attempt, needs_data: bool) -> Attempt:
        """Go on from an attempt. Return the one that worked, and so was the last, or else the furthest.

        Without `needs_data`, an attempt works once it builds the pipeline.
        """
        tried, vain = [best.choices], 0
        while (
            best.problem
            and (needs_data or not self.has_built(best))
            and len(tried) < MOST_TRIES
            and vain < MOST_IN_VAIN
            and self._seconds_left > 0
        ):
            trial = next((each for each in self._variations(best) if each not in tried), None)
            if trial is None or best.is_hopeless:
                break
            tried.append(trial)
            attempt = self.attempt(trial)
            # Where the made-up data is at fault, more tries cost much and seldom help.
            vain += 3 if attempt.side.taps and attempt.problem == best.problem else 1
            if not attempt.problem or attempt.progress > best.progress or self._is_first(attempt, best):
                best, vain = attempt, 0
        return best

    def _is_first(self, attempt: Attempt, best: Attempt) -> bool:
        """Whether it is the first to build the pipeline."""
        return self.has_built(attempt) and not self.has_built(best)

    def has_built(self, attempt: Attempt) -> bool:
        return any(is_of(self.claim, tap) and tap.exported for tap in attempt.side.taps)

    def attempt(self, choices: Choices) -> Attempt:
        for _ in range(MOST_SLOW + 1):
            plan = self._plan(choices)
            side = self.runs.enter(plan)
            if side.visit.get("is_heavy"):
                self._is_heavy = self._has_arrived = True
                plan = self._plan(choices)
                side = self.runs.enter(plan)
            self._has_arrived = self._has_arrived or bool(side.taps or side.visit.get("is_after"))
            if not (slow := side.visit.get("slow")) or (self._seconds_left < 0 and not self._has_arrived):
                break
            if side.visit["is_after"]:
                self._stop = slow
            else:
                self._skipped.append(slow)
        return Attempt(choices, plan, side, self._problem(side))

    @property
    def _seconds_left(self) -> float:
        return self.deadline - time.monotonic()

    def _plan(self, choices: Choices) -> dict[str, Any]:
        entry, guesses, ends = self.entry, self.guesses, (self.claim.place, *self.claim.branches)
        values = {name: guesses.value(name, choices) for name in guesses.names}
        return {
            "path": str(entry.scope.path),
            "module": entry.module(entry.scope.path),
            "roots": list(map(str, entry.roots)),
            "call": guesses.call(choices),
            "route": by_file((*entry.route, *guesses.helpers)),
            "leads": [each.called_as for each in entry.route],
            "values": {name: text for name, text in values.items() if text != "anything()"},
            "forced": [*guesses.given, *choices],
            "lists": [name for name, text in values.items() if text.startswith(("paths(", "labels("))],
            "skipped": list(self._skipped),
            "stop": self._stop,
            "fixed": self.fixed,
            "wanted": [[str(each.path), each.first_line, each.last_line] for each in ends],
            "names": None,
            # Once the pipeline has been reached, only the limits of the run hold.
            "seconds": self.runs.timeout if self._has_arrived else max(self._seconds_left, LEAST_SECONDS),
            "sample_seconds": 0 if self._is_heavy else SAMPLE_SECONDS,
        }

    def _problem(self, side: Side) -> str | None:
        if taps := [tap for tap in side.taps if is_of(self.claim, tap)]:
            return next(filter(None, map(judge_pipeline.unfit, taps)), None)
        if side.ran_out_of_time:
            return "the old code does not reach the pipeline in time; give more with --budget SECONDS"
        if side.error:
            return f"the old code fails{side.error.where(self.entry.root)}: {side.error}"
        causes = [
            error for _, _, error in side.visit.get("forgiven", {}).values() if "Syntax" in error["type"]
        ]
        return "the old code does not build the pipeline" + "".join(
            f": {e['type']}: {e['message']}" for e in causes[:1]
        )

    def made_up(self, attempt: Attempt) -> list[str]:
        """The names that got a value, in order."""
        passed = [name for each in self.entry.calls for name in self.guesses.passed(each, attempt.choices)]
        used = [each for each in attempt.side.visit.get("used", ()) if self.guesses.matters(each)]
        return list(dict.fromkeys([*passed, *used]))

    def suspects(self, attempt: Attempt) -> list[str]:
        """The names that may be to blame, the likeliest first."""
        # A default or a flag can be at fault too.
        defaults = [name for callee in self.entry.calls for name in callee.parameters]
        open_names = [*self.made_up(attempt)[::-1], *defaults]
        flags = attempt.side.visit.get("flags", ())
        blamed = [name for name in self.blamed(attempt) if name in open_names or name in flags]
        return list(dict.fromkeys([*blamed, *open_names]))

    def blamed(self, attempt: Attempt) -> list[str]:
        """Return the names on the lines that failed, and then those that they are computed from."""
        error = attempt.side.error if not attempt.side.taps else None
        frames = error.frames[::-1] if error else [(each.path, each.first_line) for each in self.claim.stages]
        lines = " ".join(self._line(path, number) for path, number in frames[:3])
        names = [each.split(".")[-1] for each in attempt.side.visit.get("reads", ()) if error]
        # A statement that was passed over may have been needed.
        lines += "".join(
            self._line(Path(path), at) for path, at, _ in attempt.side.visit.get("forgiven", {}).values()
        )
        is_bypassed = not error and not attempt.side.taps
        names = list(dict.fromkeys(self._guards() * is_bypassed + re.findall(r"\w+", lines) + names))
        for name in names:
            names += [
                each for each in dict.fromkeys(self.guesses.uses.sources.get(name, ())) if each not in names
            ]
        return names

    def _line(self, path: Path, number: int) -> str:
        lines = self.outline.code.get(path, b"").splitlines()
        return b"".join(lines[number - 1 : number]).decode(errors="replace") + "\n"

    def _guards(self) -> list[str]:
        """The names in the conditions around the pipeline, and around the calls that lead to it."""
        onward, place = {each.called_as for each in self.entry.route}, self.claim.place
        found = []
        for node in (node for scope in self.entry.route for node in scope.nodes if isinstance(node, ast.If)):
            inside = list(ast.walk(node))
            if node.lineno <= place.first_line <= (node.end_lineno or 0) or onward.intersection(
                map(name_of, inside)
            ):
                found += [name for each in ast.walk(node.test) if (name := name_of(each))]
        return found

    def _variations(self, attempt: Attempt) -> Iterator[dict[str, int]]:
        """Deeper into the candidates of likely names than into those of others."""
        steps = [
            ((rank + 1.5 * index) / self._odds(attempt, name, value), name, index)
            for rank, name in enumerate(self.suspects(attempt))
            for index, value in enumerate(self.guesses.candidates(name))
            if index != attempt.choices.get(name, 0)
        ]
        return ({**attempt.choices, name: index} for _, name, index in sorted(steps))

    def _odds(self, attempt: Attempt, name: str, value: str) -> float:
        """How much likelier than another guess this one is to help."""
        now = self.guesses.value(name, attempt.choices)
        if value == "None" and now == "anything()":
            return 1 / GOOD_ODDS
        # An error that quotes the type of a stand-in says that a number or a text belongs there.
        is_blamed = any(
            now.startswith(start) and not value.startswith(start) and re.search(sign, attempt.problem or "")
            for start, sign in _SIGNS.items()
        )
        return GOOD_ODDS if is_blamed or value in self.guesses.rivals(name) else 1

    def switches(self, attempt: Attempt) -> dict[str, int]:
        """For each switch that the route tests, its other setting."""
        names = [*(name for each in self.entry.calls for name in each.parameters), *self.made_up(attempt)]
        found: dict[str, int] = {}
        for name in dict.fromkeys([*names, *attempt.side.visit.get("flags", ())]):
            now = self.guesses.value(name, attempt.choices)
            texts = [each for each in self.guesses.uses.of(name) if each.startswith("'") and "{" not in each]
            others = {"True": ["False"], "False": ["True"]}.get(now, [each for each in texts if each != now])
            options = self.guesses.candidates(name)
            if others and others[0] in options:
                found[name] = options.index(others[0])
        return found

    def with_names(self, attempt: Attempt, names: list[str]) -> Attempt:
        """Again, comparing only those of the program's tensors that both sides have a name for."""
        # A sample that was in time once is not given up now.
        plan = attempt.plan | {
            "names": names,
            "sample_seconds": 0 if attempt.skips_sample else None,
            "seconds": self.runs.timeout,
        }
        return replace(attempt, plan=plan, side=self.runs.enter(plan))


def is_of(claim: ExpectedPipeline, tap: Tap) -> bool:
    return claim.ends_at([*tap.frames, *tap.stages])
