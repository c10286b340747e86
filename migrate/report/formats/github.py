"""Workflow commands, which GitHub Actions turns into annotations."""

from migrate.report import limits, messages, safe
from migrate.report.model import Report
from migrate.report.problems import Problem, problems

# For each level, in one step.
MOST_ANNOTATIONS = 10
LONGEST_MESSAGE = 4_096


def render(report: Report) -> str:
    """Return an annotation for each new problem, up to GitHub's limit, and a summary notice."""
    found = [problem for problem in problems(report) if not problem.is_known]
    shown = [
        problem
        for level in ("error", "warning")
        for problem in [candidate for candidate in found if candidate.level == level][:MOST_ANNOTATIONS]
    ]
    summary = [messages.headline(report), f"{messages.outcome(report)}."]
    if len(shown) < len(found):
        summary.insert(
            0,
            f"Cut to {len(shown)} of {len(found):,} annotations, since GitHub shows {MOST_ANNOTATIONS} of "
            "each level. The JSON and HTML reports have them all.",
        )
    notice = _command("notice", {"title": "tfdata-migrate"}, "\n".join(map(safe.line, summary)))
    return "".join([*map(_annotation, shown), notice])


def _annotation(problem: Problem) -> str:
    place = problem.place
    properties = {
        "file": safe.line(problem.path),
        "line": place.line,
        "endLine": place.end_line or place.line,
    }
    # GitHub takes columns only within one line.
    if place.end_line == place.line:
        properties |= {"col": place.column, "endColumn": place.end_column}
    return _command(problem.level, {"title": f"tfdata-migrate ({problem.rule})", **properties}, problem.text)


def _command(name: str, properties: dict[str, object], message: str) -> str:
    """Return one escaped workflow command, such as `::error file=a.py::text`."""
    pairs = (
        f"{key}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for key, value in properties.items()
    )
    return f"::{name} {','.join(pairs)}::{_escaped(limits.clipped(message, LONGEST_MESSAGE))}\n"


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\n", "%0A")
