"""JUnit XML: a suite for the findings, and one for each target."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal
from xml.etree import ElementTree

from migrate.report import limits, messages, safe
from migrate.report.model import Report, TargetRun
from migrate.report.paths import shown
from migrate.report.problems import lines, of_findings

# GitLab takes files under 30 MB, and its parser no text of 10 MB.
MOST_BYTES = 30_000_000 - 1
LONGEST_TEXT = 100_000

Outcome = Literal["failure", "error", "skipped", "passed"]
_OUTCOMES: dict[str, Outcome] = {"different": "failure", "undecided": "error", "equivalent": "passed"}


@dataclass(frozen=True)
class _Case:
    suite: str
    file: str
    name: str
    outcome: Outcome
    text: str


def render(report: Report) -> str:
    """Return the report as JUnit XML, with failures first, cut to GitLab's size limit."""
    cases = [case for run in report.runs for case in _of_run(report, run)]
    if report.command != "verify":
        cases += _of_findings(report)
    cases.sort(key=lambda case: case.outcome not in ("failure", "error"))

    def document(count: int) -> str:
        cut = f"Cut to {count:,} of {len(cases):,} cases. The JSON and HTML reports have them all."
        notes = [_Case("tfdata-migrate", "", "output cut", "skipped", cut)] if count < len(cases) else []
        return _xml([*cases[:count], *notes])

    return limits.fitted(document, len(cases), lambda text: len(text.encode()) <= MOST_BYTES)


def _of_findings(report: Report) -> Iterator[_Case]:
    """Yield a test case for each finding and unreadable file, or one overall case if nothing is new."""
    suite = "doctor" if report.diagnosis else "check"
    for problem in of_findings(report):
        # No line in the name, so that hosts can follow a case from run to run.
        name = f"{problem.rule} {problem.key}".strip()
        text = f"{problem.text}\nLine: {problem.place.line}"
        if problem.is_known:
            yield _Case(suite, shown(problem.place.path), name, "skipped", f"in the baseline: {text}")
        elif problem.finding and problem.finding.is_warning:
            yield _Case(suite, shown(problem.place.path), name, "skipped", f"only likely: {text}")
        else:
            yield _Case(suite, shown(problem.place.path), name, "failure", text)
    for note in report.migration.unreadable:
        yield _Case(suite, shown(note.place.path), "unreadable-file", "error", safe.line(note.text))
    if report.diagnosis and not report.findings:
        outcome: Outcome = "error" if report.status else "passed"
        yield _Case(suite, "", "healthy input", outcome, safe.line(messages.headline(report)))
    elif not report.new_findings and not report.migration.unreadable:
        yield _Case(suite, "", "no new findings", "passed", messages.headline(report))


def _of_run(report: Report, run: TargetRun) -> Iterator[_Case]:
    """Yield a test case for each of a target's pipelines, unreached calls and device notes."""
    suite, verification = f"verify {run.name}", run.verification
    if verification.detail:
        yield _Case(suite, "", "the program", _OUTCOMES[verification.verdict], safe.line(verification.detail))
    for trial in report.trials:
        if trial.run is run:
            result = trial.result
            is_left = trial.is_left and report.command != "verify"
            outcome = "skipped" if is_left else _OUTCOMES[result.verdict]
            text = lines(result.detail, messages.facts_of_trial(trial))
            yield _Case(suite, shown(result.path), f"pipeline at line {result.line}", outcome, text)
    for gap in report.not_reached(run):
        yield _Case(suite, shown(gap.path), f"call at line {gap.line}", "skipped", "not reached")
    for device, note in verification.device_notes.items():
        yield _Case(suite, "", device, "skipped", safe.line(note))


def _xml(cases: list[_Case]) -> str:
    """Return the XML document for the cases, grouped by suite."""
    root = ElementTree.Element("testsuites", _totals("tfdata-migrate", cases))
    for name in dict.fromkeys(case.suite for case in cases):
        own = [case for case in cases if case.suite == name]
        suite = ElementTree.SubElement(root, "testsuite", _totals(name, own))
        seen = Counter[tuple[str, str]]()
        for case in own:
            # GitLab drops all but the first case of a name.
            seen[case.file, case.name] += 1
            number = seen[case.file, case.name]
            _add(suite, case, f"{case.name} ({number})" if number > 1 else case.name)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _add(suite: ElementTree.Element, case: _Case, name: str) -> None:
    """Add a `testcase` element to a suite."""
    attributes = {"classname": f"{case.suite} {case.file}".strip(), "name": name, "file": case.file}
    element = ElementTree.SubElement(suite, "testcase", {k: safe.line(v) for k, v in attributes.items() if v})
    text = limits.clipped(case.text, LONGEST_TEXT)
    if case.outcome == "passed":
        ElementTree.SubElement(element, "system-out").text = text
    else:
        ElementTree.SubElement(element, case.outcome, message=text.partition("\n")[0]).text = text


def _totals(name: str, cases: list[_Case]) -> dict[str, str]:
    """Return a suite's attributes: its name, and its counts of cases by outcome."""
    counts = Counter(case.outcome for case in cases)
    totals = {
        "tests": len(cases),
        "failures": counts["failure"],
        "errors": counts["error"],
        "skipped": counts["skipped"],
    }
    return {"name": safe.line(name)} | {key: str(value) for key, value in totals.items()}
