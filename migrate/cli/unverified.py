"""For `fix --verify`: declines the rewrites that a verification does not cover."""

from dataclasses import replace

from migrate.model.findings import Finding, Note, Refusal
from migrate.report.model import Report, ReportItem
from migrate.report.paths import shown, shown_line

ON_REAL_DATA = "Run `fix --verify SCRIPT`, with a script that builds it on your data."
WITHOUT_VERIFY = "Or run `fix` without --verify, and check this one yourself."


def held_back(report: Report) -> list[Finding]:
    """Return the pipelines of each change set that is not wholly verified, declined with the reason."""
    items = [item for item in replace(report, command="report").items if item.finding and item.finding.stages]
    unverified = {
        item.finding.change_set: item for item in items[::-1] if item.finding and item.state != "verified"
    }
    return [
        replace(
            item.finding,
            change_set=None,
            listed_changes=(),
            refusal=_refusal(item, unverified[item.finding.change_set]),
        )
        for item in items
        if item.finding and item.finding.fixable and item.finding.change_set in unverified
    ]


def _refusal(item: ReportItem, blocker: ReportItem) -> Refusal:
    """Return why a pipeline is not written. `blocker` is an unverified pipeline of its change set."""
    if item.state == "verified":
        cause = f"it is rewritten together with {shown_line(blocker.place)}, which is not verified"
        return Refusal(Note(item.place, cause), f"Verify that one. {WITHOUT_VERIFY}")
    for result in (trial.result for trial in item.trials if trial.result.verdict != "equivalent"):
        needs = result.setup and result.setup.needs
        step = f"Set `{needs}` in [tool.tfdata-migrate]." if needs else ON_REAL_DATA
        step = (
            "Report this: the rewrite should not differ."
            if result.verdict == "different"
            else f"{step} {WITHOUT_VERIFY}"
        )
        return Refusal(
            Note(item.place, f"its rewrite is not verified ({result.verdict}): {result.detail}"), step
        )
    missed = "".join(f" at {shown(gap.path)}:{gap.line}" for gap in item.unreached[:1])
    cause = f"its rewrite is not verified: the run did not build it{missed}"
    return Refusal(Note(item.place, cause), f"Verify a script that builds it. {WITHOUT_VERIFY}")
