"""A report as the flat list of problems that code hosts take."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from migrate.model.findings import Finding, Note, Place
from migrate.report import messages, safe
from migrate.report.identity import identify
from migrate.report.model import PipelineTrial, Report, TargetRun
from migrate.report.paths import relative, repository_of

Level = Literal["error", "warning"]

# What is reported beside the rules, which have pages of their own.
OTHER_RULES = {
    "verify-different": "The old and the new code deliver different batches, or the new code fails.",
    "verify-undecided": "The old and the new code could not be compared, so nothing is verified.",
    "doctor-undecided": "The run of the program showed neither a fault nor its absence.",
    "unreadable-file": "A file could not be read or parsed, so its pipelines are unknown.",
}


@dataclass(frozen=True)
class Problem:
    """One annotation for a code host: a finding, a failed verification or an unreadable file."""

    rule: str
    level: Level
    # In the file as the host shows it, so never in a notebook's cell.
    place: Place
    title: str
    facts: tuple[tuple[str, str], ...] = ()
    # What tells it from others of its rule in its file, whatever its line.
    key: str = ""
    finding: Finding | None = None
    is_known: bool = False
    # From the top of the repository.
    path: str = ""
    fingerprint: str = ""

    @property
    def text(self) -> str:
        """Return the title and the facts, one on each line."""
        return lines(self.title, self.facts)


def lines(title: str, facts: Iterable[tuple[str, str]]) -> str:
    """Return a title and labelled facts, one on each line, with unsafe characters replaced."""
    return "\n".join(map(safe.line, [title, *(f"{label}: {text}" for label, text in facts)]))


def problems(report: Report) -> list[Problem]:
    """Return all problems of a report, with paths and fingerprints.

    The most pressing come first, so that a cut loses the least.
    """
    top, seen = repository_of(report.root), Counter[tuple[str, ...]]()
    found = []
    for problem in [*_of_runs(report), *_of_others(report), *of_findings(report)]:
        path = relative(problem.place.path, top)
        name = problem.rule, path, problem.key
        seen[name] += 1
        digest = hashlib.sha256(json.dumps([*name, seen[name]]).encode()).hexdigest()[:32]
        found.append(replace(problem, path=path, fingerprint=digest))
    return sorted(found, key=lambda problem: (problem.is_known, problem.level != "error"))


def of_findings(report: Report) -> Iterator[Problem]:
    """Yield a problem for each finding. Faults and new findings are errors, and the rest are warnings."""
    for finding, identity in zip(report.findings, identify(report.findings, report.root), strict=True):
        is_known = report.is_known(finding)
        is_error = not finding.is_warning and (not finding.stages or report.is_new(finding))
        place = finding.place
        cell = [("Cell", f"{place.cell}, line {place.line}")] if place.cell else []
        yield Problem(
            finding.rule,
            "error" if is_error else "warning",
            in_file(Note(place, "", finding.source_line)),
            finding.message,
            (*cell, *messages.facts_of(finding)),
            " ".join([identity.scope, *identity.calls]).strip(),
            finding,
            is_known,
        )


def in_file(note: Note) -> Place:
    """Return a note's place in its file as a code host shows it.

    A notebook's line is shown where its JSON has it, if that is certain, and otherwise at the top.
    """
    if not note.place.cell:
        return note.place
    spellings = {
        json.dumps(note.source_line, ensure_ascii=is_ascii)[:-1].encode() for is_ascii in (True, False)
    }
    numbered = enumerate(note.place.path.read_bytes().splitlines(), 1)
    numbers = [number for number, line in numbered if any(spelling in line for spelling in spellings)]
    return Place(note.place.path, numbers[0] if len(numbers) == 1 else 1)


def _of_others(report: Report) -> Iterator[Problem]:
    """Yield a problem for each unreadable file, and for a run of `doctor` that is undecided."""
    for note in report.migration.unreadable:
        place = Place(note.place.path, 1) if note.place.path.suffix == ".ipynb" else note.place
        yield Problem("unreadable-file", "error", place, f"the file {note.text}")
    if report.target_file and report.diagnosis and report.diagnosis.verdict == "undecided":
        yield Problem("doctor-undecided", "warning", Place(report.target_file, 1), report.diagnosis.detail)


def _of_runs(report: Report) -> Iterator[Problem]:
    """Yield a problem for each pipeline and each whole target that did not pass."""
    for trial in report.trials:
        if trial.result.verdict != "equivalent" and (report.command == "verify" or not trial.is_left):
            yield _of_trial(trial)
    for run in report.runs:
        verification = run.verification
        if verification.detail and verification.verdict != "equivalent":
            command = [("Reproduce", verification.reproduce)] if verification.reproduce else []
            facts = ("Target", run.name), *command
            yield _of_verdict(verification.verdict, Place(run.file, 1), verification.detail, facts, run)


def _of_trial(trial: PipelineTrial) -> Problem:
    """Return the problem for a pipeline that did not pass."""
    result, run = trial.result, trial.run
    facts = [fact for fact in messages.facts_of_trial(trial) if fact[1] != result.detail]
    if run.before:
        facts.insert(0, ("Old code", f"line {result.line} in {run.before}"))
    place = Place(result.path, 1 if run.before else result.line)
    return _of_verdict(result.verdict, place, result.detail, tuple(facts), run)


def _of_verdict(
    verdict: str, place: Place, detail: str, facts: tuple[tuple[str, str], ...], run: TargetRun
) -> Problem:
    """Return a problem under the rule `verify-different` or `verify-undecided`."""
    level: Level = "error" if verdict == "different" else "warning"
    return Problem(f"verify-{verdict}", level, place, f"{verdict}: {detail}", facts, run.name)
