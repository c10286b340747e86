"""For `fix --verify`: which rewrites a verification vouches for."""

from dataclasses import replace

from migrate.model.findings import Finding, Note, Refusal
from migrate.report.model import Entry, Report
from migrate.report.paths import shown, shown_line

ON_REAL_DATA = "Run `fix --verify SCRIPT`, with a script that builds it on your data."
WITHOUT_PROOF = "Or run `fix` without --verify, and check this one yourself."


def held_back(report: Report) -> list[Finding]:
    """The pipelines of each change set that is not wholly verified, declined with the reason."""
    entries = [
        each for each in replace(report, command="report").entries if each.finding and each.finding.stages
    ]
    doubts = {
        each.finding.change_set: each for each in entries[::-1] if each.finding and each.state != "verified"
    }
    return [
        replace(
            each.finding,
            change_set=None,
            listed_changes=(),
            refusal=_refusal(each, doubts[each.finding.change_set]),
        )
        for each in entries
        if each.finding and each.finding.fixable and each.finding.change_set in doubts
    ]


def _refusal(entry: Entry, doubt: Entry) -> Refusal:
    if entry.state == "verified":
        cause = f"it is rewritten together with {shown_line(doubt.place)}, which is not verified"
        return Refusal(Note(entry.place, cause), f"Verify that one. {WITHOUT_PROOF}")
    for result in (each.result for each in entry.trials if each.result.verdict != "equivalent"):
        needs = result.staging and result.staging.needs
        step = f"Set `{needs}` in [tool.tfdata-migrate]." if needs else ON_REAL_DATA
        step = (
            "Report this: the rewrite should not differ."
            if result.verdict == "different"
            else f"{step} {WITHOUT_PROOF}"
        )
        return Refusal(
            Note(entry.place, f"its rewrite is not verified ({result.verdict}): {result.detail}"), step
        )
    missed = "".join(f" at {shown(each.path)}:{each.line}" for each in entry.unreached[:1])
    cause = f"its rewrite is not verified: the run did not build it{missed}"
    return Refusal(Note(entry.place, cause), f"Verify a script that builds it. {WITHOUT_PROOF}")
