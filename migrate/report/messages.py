"""The phrases that several formats share. Backticks mark code."""

import shlex
from collections import Counter
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

from migrate.harness.results import Cause, Difference, GraphDifference, PipelineResult, Speed, Verification
from migrate.model.findings import Finding, Place
from migrate.report import synthetic_setup
from migrate.report.model import PipelineTrial, Report, ReportItem, State, TargetRun
from migrate.report.paths import shown, shown_line

LABELS: dict[State, str] = {
    "different": "Different",
    "fault": "Fault",
    "undecided": "Undecided",
    "declined": "Declined",
    "fixable": "Fixable",
    "verified": "Verified",
    "migrated": "Migrated",
}
MEANINGS: dict[State, str] = {
    "migrated": "converted, or gone since the start",
    "verified": "`fix` converts it, and the batches agree",
    "fixable": "`fix` converts it; not verified in full",
    "declined": "needs work by hand",
    "undecided": "`verify` could not decide",
    "different": "the batches differ",
    "fault": "a bug that the code has today",
}
VECTORIZABLE = "`fix --vectorize` would batch ahead of the per-example code"
VECTORIZED = "The rewrite batches ahead of the per-example code, as `--vectorize` asks"


def count(number: int, noun: str) -> str:
    """Return a number with its noun, as in "1 batch" and "1,024 batches"."""
    return f"{number:,} {noun}{'es' if noun.endswith('ch') else 's'}" if number != 1 else f"1 {noun}"


def evidence(result: PipelineResult) -> str:
    """Return the kind of comparison behind a result, and whether its data was synthetic."""
    return result.evidence + (", on synthetic data" if result.synthetic else "")


def speed(speed: Speed) -> str:
    """Return a measured speed in words."""
    rate = f"{speed.examples_per_second:,.0f} examples/s, " if speed.examples_per_second else ""
    return f"{rate}first batch after {speed.seconds_to_first_batch:.2f} s"


def difference(found: Difference) -> str:
    """Return the batch, the field and both values of the first difference, in words."""
    return f"batch {found.batch}, {found.field}: old {found.old}, new {found.new}"


def graph_difference(found: GraphDifference) -> str:
    """Return what the old and the new graph have where they first differ, in words."""
    old, new = (
        part.what + (f" at {shown_line(Place(*part.place, cell=part.cell))}" if part.place else "")
        for part in (found.old, found.new)
    )
    return f"the old one has {old}, and the new one {new}" + (f": {found.remark}" if found.remark else "")


def basis_of_pass(result: PipelineResult) -> str:
    """Return whether a pass rests on the same graph or on samples, in words. Return "" for no pass."""
    if result.verdict != "equivalent":
        return ""
    if not result.same_graph:
        return "checked on samples"
    return "proven by the same graph" if result.batches else "proven by the same graph; no batch was compared"


def devices(verification: Verification) -> str:
    """Return each device with its status and its note, in one line."""
    notes = verification.device_notes
    return ", ".join(
        f"{name} {status}" + (f" ({notes[name]})" if name in notes else "")
        for name, status in verification.devices.items()
    )


def evidence_line(trial: PipelineTrial) -> str:
    """Return a trial's evidence in one line: the comparison, the batches, the data and the version."""
    result = trial.result
    if result.evidence == "none":
        return basis_of_pass(result) or "none"
    data = "synthetic" if result.synthetic else "real"
    version = trial.run.verification.versions
    # "Exact" alone would read like a pass.
    how = f"differs in the {result.evidence} comparison" if result.verdict == "different" else result.evidence
    how = "; ".join(filter(None, [basis_of_pass(result), how]))
    return f"{how}, {count(result.batches, 'batch')}, {data} data, TensorFlow {version}"


def decisive_trial(item: ReportItem) -> PipelineTrial:
    """Return the trial that gave an item its state."""
    return max(item.trials, key=lambda trial: (not trial.is_left, item.state in _verdicts(trial)))


def _verdicts(trial: PipelineTrial) -> list[str]:
    """Return the trial's verdict, and that of its run if something went wrong with the whole."""
    verification = trial.run.verification
    return [trial.result.verdict, *([verification.verdict] if verification.detail else [])]


def verdict(report: Report, run: TargetRun) -> str:
    """Return a target's verdict in words, or why it has none."""
    if report.has_nothing_to_compare(run):
        return "nothing to compare"
    return report.verdict_of(run) or ("not migrated yet" if run.before else "only declined pipelines")


def where(item: ReportItem) -> str:
    """Return an item's file and line, and the old revision if the place is in that."""
    return shown_line(item.place) + (f" in {item.since.before}" if item.since else "")


def legacy_calls(finding: Finding) -> list[str]:
    """Return the distinct names of a pipeline's legacy calls, in order. A fault has none."""
    return list(dict.fromkeys(stage.text for stage in finding.stages))


def summary_of(item: ReportItem) -> str:
    """Return an item in one line: a pipeline's legacy calls, a fault's message, or a verdict's detail."""
    if item.finding:
        return " -> ".join(legacy_calls(item.finding)) or item.finding.message
    return outcome_of(decisive_trial(item)) if item.trials else "its queues are gone; no target reached it"


def outcome_of(trial: PipelineTrial) -> str:
    """Return what went wrong with the trial's run as a whole, or else the trial's own detail."""
    return trial.run.verification.detail or trial.result.detail


def graphs(result: PipelineResult) -> str:
    """Return whether the graphs are the same, and if not, where they first differ."""
    if result.graph_difference:
        return f"not the same: {graph_difference(result.graph_difference)}"
    return {True: "the same", False: "not the same", None: "could not be compared"}[result.same_graph]


def facts_of(finding: Finding, advises_fix: bool = True) -> list[tuple[str, str]]:
    """Return a label and a text for each thing to say about a finding beyond its message.

    Without `advises_fix`, a fixable pipeline gets no advice to run `fix`.
    """

    def at(place: Place) -> str:
        return "" if place == finding.place else f" (`{shown_line(place)}`)"

    refusal = finding.refusal
    if not finding.stages:
        notes = [("Note", note.text + at(note.place)) for note in finding.related]
        return [*notes, ("Help", finding.help), ("Fix", refusal.reason.text if refusal else "cures this")]
    if refusal:
        return [
            ("Declined", refusal.reason.text + at(refusal.reason.place)),
            ("Next step", refusal.next_step),
            *(
                ("Also", f"{other.reason.text}{at(other.reason.place)}. {other.next_step}")
                for other in refusal.others
            ),
        ]
    changes = [("Change", change) for change in finding.changes]
    left = [("Left to you", note.text + at(note.place)) for note in finding.leftovers]
    advice = [("Next step", "Run `tfdata-migrate fix`, which converts it.")] if advises_fix else []
    return [*advice, *changes, *left]


def facts_of_trial(trial: PipelineTrial) -> list[tuple[str, str]]:
    """Return a label and a text for each thing to say about a trial: target, verdict, evidence and so on."""
    result, verification = trial.result, trial.run.verification
    target = f"`{trial.run.name}`"
    # One target may build several of a pipeline's branches.
    if any(finding.place.line != result.line for finding in trial.findings):
        target += f", at `{shown(result.path)}:{result.line}`"
    facts = [("Target", target), (result.verdict.capitalize(), result.detail)]
    if result.difference and not result.reason.has(Cause.VALUE_DIFFERS):
        facts.append(("First difference", difference(result.difference)))
    facts.append(("Graphs", graphs(result)))
    if verification.detail and verification.detail != result.detail:
        facts.append(("But", verification.detail))
    whole = ", for the target as a whole" if result.verdict != verification.verdict else ""
    facts += [("Evidence", evidence_line(trial)), (f"Devices{whole}", devices(verification))]
    speeds = ("Old speed", result.old_speed), ("New speed", result.new_speed)
    facts += [(label, speed(measured)) for label, measured in speeds if measured]
    facts += [(label, f"`{text}`") for label, text in synthetic_setup.facts(result.setup)]
    facts += [("Note", note) for note in result.notes]
    if result.verdict == "different" and verification.reproduce:
        facts.append(("Reproduce", f"`{verification.reproduce}`"))
    return facts


def count_states(report: Report) -> Counter[State]:
    """Count the report's items by state. "migrated" includes pipelines that have gone from the baseline."""
    counts = Counter(item.state for item in report.items)
    counts["migrated"] += report.migrated_earlier
    return +counts


def headline(report: Report) -> str:
    """Return the one sentence that sums a report up."""
    if report.command == "verify":
        return f"The verdict on `{report.runs[0].name}` is {report.runs[0].verification.verdict}."
    if diagnosis := report.diagnosis:
        return {
            "faulty": f"{count(len(diagnosis.findings), 'fault')}.",
            "healthy": f"No fault found: {diagnosis.detail}.",
            "undecided": f"Undecided: {diagnosis.detail}.",
        }[diagnosis.verdict]
    counts = count_states(report)
    pipelines = [finding for finding in report.findings if finding.stages]
    total, fixable = counts.total() - counts["fault"], sum(finding.fixable for finding in pipelines)
    if not total:
        scope = " in the files that could be read" if report.migration.unreadable else ""
        return f"No queue pipeline found{scope}."
    progress = [f"{counts['migrated']:,} of {total:,} migrated"]
    if different := counts["different"]:
        progress.append(f"{different:,} {'differs' if different == 1 else 'differ'}")
    if counts["undecided"]:
        progress.append(f"{counts['undecided']:,} undecided")
    left = (
        f" {count(len(pipelines), 'queue pipeline')} left: `fix` converts {fixable:,} "
        f"({counts['verified']:,} verified), and declines {len(pipelines) - fixable:,}."
    )
    return f"{', '.join(progress)}.{left if pipelines else ''}"


def outcome(report: Report) -> str:
    """Return "Passed", "Failed" or "Incomplete", with the counts that are the reason."""
    verdicts = Counter(report.verdict_of(run) for run in report.runs)
    new = "new finding" if report.baseline else "finding"
    causes = [
        (verdicts["different"], "different target"),
        (verdicts["undecided"], "undecided target"),
        (len(report.migration.unreadable), "unreadable file"),
        (len(report.failing_findings), new),
    ]
    said = ", ".join(count(*cause) for cause in causes if cause[0])
    word = ("Passed", "Failed", "Incomplete")[report.status]
    if said:
        return f"{word}: {said}"
    return f"{word}: no new finding" if report.baseline else word


def fix_command(report: Report, paths: Iterable[Path], *options: str) -> str:
    """Return the shell command that runs `fix` on these paths with the report's options."""
    names = [name if not name.startswith("-") else f"./{name}" for name in map(shown, sorted(paths))]
    return shlex.join(["tfdata-migrate", "fix", *report.fix_options, *names, *options])


def rule_page(rule: str) -> str:
    """Return the Markdown page that explains a rule."""
    return (files("migrate.rules") / "pages" / f"{rule}.md").read_text("utf-8")
