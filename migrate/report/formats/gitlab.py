"""GitLab's Code Quality report. GitLab compares it with the target branch's by the fingerprints."""

from migrate.report import safe
from migrate.report.model import Report
from migrate.report.problems import Problem, problems


def render(report: Report) -> str:
    """Return the report's problems as Code Quality JSON."""
    return safe.dumps(
        [
            {
                "description": problem.text.replace("\n", " | "),
                "check_name": problem.rule,
                "fingerprint": problem.fingerprint,
                "severity": _severity(problem),
                "location": {"path": safe.line(problem.path), "lines": {"begin": problem.place.line}},
            }
            for problem in problems(report)
        ]
    )


def _severity(problem: Problem) -> str:
    if problem.rule == "verify-different":
        return "critical"
    return "info" if problem.is_known else {"error": "major", "warning": "minor"}[problem.level]
