"""What to do next, most pressing first."""

import os
import shlex
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from migrate.report import messages
from migrate.report.limits import first_few
from migrate.report.messages import count
from migrate.report.model import Report, State, TargetRun
from migrate.report.paths import from_folder, shown

_BASELINE = "tfdata-baseline.json"


@dataclass(frozen=True)
class NextStep:
    """One line of "What to do next", with a command to copy if there is one."""

    text: str
    command: str = ""
    # The state of the report items that it is about.
    state: State | None = None


def next_steps(report: Report) -> list[NextStep]:
    """Return what the user should do next, most pressing first. A report of `doctor` has no steps."""
    if report.diagnosis:
        return []
    return [*_failures(report), *_work(report), *_pointless_targets(report), *_baseline_steps(report)]


def _failures(report: Report) -> list[NextStep]:
    """Return the steps for different and undecided targets, unreadable files, and new findings."""
    steps = []
    for run in report.runs:
        if report.verdict_of(run) == "different":
            where = _places(report, run, "different")
            text = (
                f"Old and new code differ for `{run.name}`{where}. Look into that before you migrate further."
            )
            steps.append(NextStep(text, run.verification.reproduce or "", "different" if where else None))
    for run in report.runs:
        if report.verdict_of(run) == "undecided":
            open_trials = (
                trial for trial in report.trials if trial.run is run and trial.result.verdict == "undecided"
            )
            causes = [trial.result.detail for trial in sorted(open_trials, key=lambda trial: trial.is_left)]
            where = _places(report, run, "undecided")
            text = f"`{run.name}` could not be verified{where}: {run.verification.detail or causes[0]}"
            steps.append(NextStep(text, state="undecided" if where else None))
    if unreadable := report.migration.unreadable:
        steps.append(NextStep(f"Mend or exclude {count(len(unreadable), 'file')} that could not be read."))
    if report.baseline and report.failing_findings:
        new = count(len(report.failing_findings), "new finding")
        steps.append(NextStep(f"Remove the {new}. If that has to wait, update the baseline."))
    return steps


def _places(report: Report, run: TargetRun, state: State) -> str:
    """Return " at" and the first few pipelines that the run has left in the state, or "" if there is none."""
    items = [
        item
        for item in report.items
        if item.state == state and any(trial.run is run for trial in item.trials)
    ]
    places = first_few([f"`{messages.where(item)}`" for item in items], 3, ", ", " and {} more")
    return f" at {places}" if items else ""


def _work(report: Report) -> list[NextStep]:
    """Return a step for each kind of open item: faults, and verified, fixable and declined pipelines."""
    counts = Counter(item.state for item in report.items)
    steps = []
    if uncured := [finding for finding in report.findings if not finding.stages and not finding.fixable]:
        text = f"Mend {count(len(uncured), 'fault')} that `fix` does not cure."
        steps.append(NextStep(text, state="fault"))
    if cured := counts["fault"] - len(uncured):
        text = f"Look at {count(cured, 'fault')} that the code has today, and that `fix` cures."
        steps.append(NextStep(text, state="fault"))
    if counts["verified"]:
        steps.append(_converting(report, count(counts["verified"], "verified pipeline")))
    if counts["fixable"]:
        steps.append(_verifying(report, count(counts["fixable"], "fixable pipeline")))
    if counts["declined"]:
        text = f"Rework {count(counts['declined'], 'declined pipeline')} by hand. Each has its next step."
        steps.append(NextStep(text, state="declined"))
    return steps


def _converting(report: Report, pipelines: str) -> NextStep:
    """Return the step that converts the verified pipelines, with a command if it would convert no others."""
    verified = [item for item in report.items if item.state == "verified"]
    files = {path for item in verified for path in report.files_of(item)}
    # Equal batches say nothing of these, such as a changed signature or a lost summary.
    changes = {change for item in verified if item.finding for change in item.finding.changes}
    first = f" First read {count(len(changes), 'listed change')} of behaviour." if changes else ""
    if report.states_in(files) != {"verified"}:
        text = f"Convert {pipelines}, but mind that `fix` also converts unverified ones in the same files."
        return NextStep(text + first, state="verified")
    is_all = report.states_in({file.path for file in report.migration.files}) == {"verified"}
    # These only lose their `start_queue_runners`, which `fix` leaves in a file that is not named.
    tidied = {file.path for file in report.migration.files if not report.states_in({file.path})}
    command = messages.fix_command(report, _whole(report) if is_all else files | tidied)
    own = {stage.place.path for item in verified if item.finding for stage in item.finding.stages}
    if others := [] if is_all else sorted((files | tidied) - own):
        names = ", ".join(f"`{shown(path)}`" for path in others)
        first += (
            f" The command also names {names}, where it only adapts calls and removes the runners' start."
        )
    return NextStep(f"Convert {pipelines}.{first}", command, "verified")


def _verifying(report: Report, pipelines: str) -> NextStep:
    """Return the step that verifies the fixable pipelines. `pipelines` is their count in words."""
    python = ("--python", report.python) if report.python else ()
    if report.skipped_targets:
        command = shlex.join(["tfdata-migrate", "report", *report.fix_options, *python])
        return NextStep(f"Verify {pipelines}: this run left the targets out.", command, "fixable")
    return NextStep(
        f"Verify {pipelines} on made-up data, and convert those that pass.",
        messages.fix_command(report, _whole(report), *python, "--verify"),
        "fixable",
    )


def _whole(report: Report) -> list[Path]:
    """Return the paths that make `fix` take the whole project from the current folder."""
    return [] if Path.cwd().resolve() == report.root else [report.root]


def _pointless_targets(report: Report) -> list[NextStep]:
    """Return a step for each target that has nothing to compare.

    Once its rewrite is merged, a target passes whatever that rewrite did.
    """
    return [
        NextStep(
            f"`{run.name}` reached no pipeline that `fix` converts, so it shows nothing. "
            "Give it a `before` from the time of the queues, or drop it."
        )
        for run in report.runs
        if report.has_nothing_to_compare(run)
    ]


def _baseline_steps(report: Report) -> list[NextStep]:
    """Return the step that updates a stale baseline, or that writes a first one."""
    command = "tfdata-migrate check --update-baseline"
    if report.baseline_file:
        command += f" --baseline {shlex.quote(os.path.relpath(report.baseline_file, report.root))}"
    if report.baseline and report.baseline.stale:
        gone = count(report.baseline.stale, "finding")
        return [
            NextStep(
                f"Drop {gone} from the baseline, so that what has gone cannot come back.",
                from_folder(report.root, command),
            )
        ]
    if not report.baseline and report.findings:
        text = (
            f'To fail only on new findings, write a baseline, and set `baseline = "{_BASELINE}"` under '
            "`[tool.tfdata-migrate]` in pyproject.toml."
        )
        return [NextStep(text, from_folder(report.root, f"{command} --baseline {_BASELINE}"))]
    return []
