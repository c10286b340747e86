"""What to do next, most pressing first."""

from collections import Counter
from dataclasses import dataclass

from migrate.report import messages
from migrate.report.messages import count
from migrate.report.model import Report, State
from migrate.report.paths import shown

_BASELINE = "tfdata-baseline.json"


@dataclass(frozen=True)
class Step:
    text: str
    command: str = ""
    # The entries that it is about.
    state: State | None = None


def next_steps(report: Report) -> list[Step]:
    if report.diagnosis:
        return []
    return [*_failures(report), *_work(report), *_spent_targets(report), *_upkeep(report)]


def _failures(report: Report) -> list[Step]:
    steps = []
    for run in report.runs:
        if report.verdict_of(run) == "different":
            text = f"Old and new code differ for `{run.name}`. Look into that before you migrate further."
            steps.append(Step(text, run.verification.reproduce or ""))
    for run in report.runs:
        if report.verdict_of(run) == "undecided":
            open_trials = (t for t in report.trials if t.run is run and t.result.verdict == "undecided")
            causes = [each.result.detail for each in sorted(open_trials, key=lambda each: each.is_declined)]
            steps.append(Step(f"`{run.name}` could not be verified: {run.verification.detail or causes[0]}"))
    if unreadable := report.migration.unreadable:
        steps.append(Step(f"Mend or exclude {count(len(unreadable), 'file')} that could not be read."))
    if report.standing and report.new_findings:
        new = count(len(report.new_findings), "new finding")
        steps.append(Step(f"Remove the {new}. If that has to wait, update the baseline."))
    return steps


def _work(report: Report) -> list[Step]:
    counts = Counter(each.state for each in report.entries)
    steps = []
    if outliving := [each for each in report.findings if not each.stages and not each.fixable]:
        text = f"Mend {count(len(outliving), 'fault')} that `fix` does not cure."
        steps.append(Step(text, state="fault"))
    if cured := counts["fault"] - len(outliving):
        text = f"Look at {count(cured, 'fault')} that the code has today, and that `fix` cures."
        steps.append(Step(text, state="fault"))
    if counts["verified"]:
        steps.append(_converting(report, count(counts["verified"], "verified pipeline")))
    if counts["fixable"]:
        steps.append(_verifying(report, count(counts["fixable"], "fixable pipeline")))
    if counts["declined"]:
        text = f"Rework {count(counts['declined'], 'declined pipeline')} by hand. Each has its next step."
        steps.append(Step(text, state="declined"))
    return steps


def _converting(report: Report, pipelines: str) -> Step:
    verified = [each for each in report.entries if each.state == "verified"]
    files = {path for each in verified for path in report.files_of(each)}
    # Equal batches say nothing of these, such as a changed signature or a lost summary.
    changes = {change for each in verified if each.finding for change in each.finding.changes}
    first = f" First read {count(len(changes), 'listed change')} of behaviour." if changes else ""
    if report.states_in(files) != {"verified"}:
        text = f"Convert {pipelines}, but mind that `fix` also converts unverified ones in the same files."
        return Step(text + first, state="verified")
    is_all = report.states_in({each.path for each in report.migration.files}) == {"verified"}
    # These only lose their `start_queue_runners`, which `fix` leaves in a file that is not named.
    tidied = {each.path for each in report.migration.files if not report.states_in({each.path})}
    command = messages.fix_command(report, () if is_all else files | tidied)
    own = {stage.place.path for each in verified if each.finding for stage in each.finding.stages}
    if others := [] if is_all else sorted((files | tidied) - own):
        names = ", ".join(f"`{shown(each)}`" for each in others)
        first += (
            f" The command also names {names}, where it only adapts calls and removes the runners' start."
        )
    return Step(f"Convert {pipelines}.{first}", command, "verified")


def _verifying(report: Report, pipelines: str) -> Step:
    if report.skipped_targets:
        return Step(f"Verify {pipelines}: this run left the targets out.", "tfdata-migrate report", "fixable")
    return Step(
        f"Verify {pipelines} on made-up data, and convert those that pass.",
        "tfdata-migrate fix --verify --python EXE",
        "fixable",
    )


def _spent_targets(report: Report) -> list[Step]:
    """Once its rewrite is merged, a target passes whatever that rewrite did."""
    return [
        Step(
            f"`{run.name}` reached no pipeline that `fix` converts, so it shows nothing. "
            "Give it a `before` from the time of the queues, or drop it."
        )
        for run in report.runs
        if report.is_spent(run)
    ]


def _upkeep(report: Report) -> list[Step]:
    command = "tfdata-migrate check --update-baseline"
    if report.standing and report.standing.stale:
        gone = count(report.standing.stale, "finding")
        return [Step(f"Drop {gone} from the baseline, so that what has gone cannot come back.", command)]
    if not report.standing and report.findings:
        text = (
            f'To fail only on new findings, write a baseline, and set `baseline = "{_BASELINE}"` under '
            "`[tool.tfdata-migrate]` in pyproject.toml."
        )
        return [Step(text, f"{command} --baseline {_BASELINE}")]
    return []
