"""The phrases that several formats share. Backticks mark code."""

import shlex
from collections import Counter
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path

from migrate.harness.results import Difference, GraphDifference, PipelineResult, Speed, Verification
from migrate.model.findings import Finding, Place
from migrate.report import synthetic_setup
from migrate.report.model import Entry, Report, Run, State, Trial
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
    return f"{number:,} {noun}{'es' if noun.endswith('ch') else 's'}" if number != 1 else f"1 {noun}"


def evidence(result: PipelineResult) -> str:
    return result.evidence + (", on synthetic data" if result.synthetic else "")


def speed(speed: Speed) -> str:
    rate = f"{speed.examples_per_second:,.0f} examples/s, " if speed.examples_per_second else ""
    return f"{rate}first batch after {speed.seconds_to_first_batch:.2f} s"


def difference(found: Difference) -> str:
    return f"batch {found.batch}, {found.field}: old {found.old}, new {found.new}"


def graph_difference(found: GraphDifference) -> str:
    old, new = (
        part.what + (f" at {shown_line(Place(*part.place, cell=part.cell))}" if part.place else "")
        for part in (found.old, found.new)
    )
    return f"the old one has {old}, and the new one {new}" + (f": {found.remark}" if found.remark else "")


def standing(result: PipelineResult) -> str:
    """Say what a pass rests on. Only the same graph is a proof."""
    if result.verdict != "equivalent":
        return ""
    if not result.same_graph:
        return "checked on samples"
    return "proven by the same graph" if result.batches else "proven by the same graph; no batch was compared"


def devices(verification: Verification) -> str:
    notes = verification.device_notes
    return ", ".join(
        f"{name} {status}" + (f" ({notes[name]})" if name in notes else "")
        for name, status in verification.devices.items()
    )


def proof(trial: Trial) -> str:
    """The evidence in one line."""
    result = trial.result
    if result.evidence == "none":
        return standing(result) or "none"
    data = "synthetic" if result.synthetic else "real"
    version = trial.run.verification.versions
    # "Exact" alone would read like a pass.
    how = f"differs in the {result.evidence} comparison" if result.verdict == "different" else result.evidence
    how = "; ".join(filter(None, [standing(result), how]))
    return f"{how}, {count(result.batches, 'batch')}, {data} data, TensorFlow {version}"


def telling(entry: Entry) -> Trial:
    """The trial that gave the entry its state."""
    return max(entry.trials, key=lambda each: each.result.verdict == entry.state)


def verdict(report: Report, run: Run) -> str:
    if report.is_spent(run):
        return "nothing to compare"
    return report.verdict_of(run) or "only declined pipelines"


def where(entry: Entry) -> str:
    before = entry.trials[0].run.before if entry.trials else None
    return shown_line(entry.place) + (f" in {before}" if before else "")


def summary_of(entry: Entry) -> str:
    if entry.finding:
        return entry.finding.message.removeprefix("queue pipeline: ")
    return telling(entry).result.detail


def facts_of(finding: Finding) -> list[tuple[str, str]]:
    """What there is to say beyond the message, with a label for each line."""

    def at(place: Place) -> str:
        return "" if place == finding.place else f" (`{shown_line(place)}`)"

    refusal = finding.refusal
    if not finding.stages:
        notes = [("Note", each.text + at(each.place)) for each in finding.related]
        return [*notes, ("Help", finding.help), ("Fix", refusal.reason.text if refusal else "cures this")]
    if refusal:
        return [
            ("Declined", refusal.reason.text + at(refusal.reason.place)),
            ("Next step", refusal.next_step),
        ]
    changes = [("Change", each) for each in finding.changes]
    left = [("Left to you", each.text + at(each.place)) for each in finding.leftovers]
    return [("Next step", "Run `tfdata-migrate fix`, which converts it."), *changes, *left]


def facts_of_trial(trial: Trial) -> list[tuple[str, str]]:
    result, verification = trial.result, trial.run.verification
    # One target may build several of a pipeline's branches.
    is_branch = any(each.place.line != result.line for each in trial.findings)
    target = f"`{trial.run.name}`" + f", at `{shown(result.path)}:{result.line}`" * is_branch
    facts = [("Target", target), (result.verdict.capitalize(), result.detail)]
    if result.difference and difference(result.difference) not in result.detail:
        facts.append(("First difference", difference(result.difference)))
    if result.graph_difference:
        facts.append(("Graphs", graph_difference(result.graph_difference)))
    if verification.detail and verification.detail != result.detail:
        facts.append(("But", verification.detail))
    whole = ", for the target as a whole" * (result.verdict != verification.verdict)
    facts += [("Evidence", proof(trial)), (f"Devices{whole}", devices(verification))]
    speeds = ("Old speed", result.old_speed), ("New speed", result.new_speed)
    facts += [(label, speed(each)) for label, each in speeds if each]
    facts += [(label, f"`{text}`") for label, text in synthetic_setup.facts(result.staging)]
    facts += [("Note", each) for each in result.notes]
    if result.verdict == "different" and verification.reproduce:
        facts.append(("Reproduce", f"`{verification.reproduce}`"))
    return facts


def tally(report: Report) -> Counter[State]:
    counts = Counter(each.state for each in report.entries)
    if report.standing and report.standing.migrated:
        # Those that a run compared with old code have gone from the baseline's count too.
        failed = [each for each in report.entries if not each.finding and each.state != "migrated"]
        gone = sum(
            any(trial.run.before and trial.result.migrates for trial in each.trials) for each in failed
        )
        counts["migrated"] = max(counts["migrated"], report.standing.migrated - gone)
    return counts


def headline(report: Report) -> str:
    if report.command == "verify":
        return f"The verdict on `{report.runs[0].name}` is {report.runs[0].verification.verdict}."
    if diagnosis := report.diagnosis:
        return {
            "faulty": f"{count(len(diagnosis.findings), 'fault')}.",
            "healthy": f"No fault found: {diagnosis.detail}.",
            "undecided": f"Undecided: {diagnosis.detail}.",
        }[diagnosis.verdict]
    counts = tally(report)
    pipelines = [each for each in report.findings if each.stages]
    if not pipelines:
        return (
            "No queue pipeline found"
            + " in the files that could be read" * bool(report.migration.unreadable)
            + "."
        )
    fixable = sum(each.fixable for each in pipelines)
    return (
        f"{count(len(pipelines), 'queue pipeline')} left: `fix` converts {fixable:,} "
        f"({counts['verified']:,} verified), and declines {len(pipelines) - fixable:,}."
    )


def outcome(report: Report) -> str:
    """Why the run passes or fails."""
    verdicts = Counter(report.verdict_of(each) for each in report.runs)
    new = "new finding" if report.standing else "finding"
    causes = [
        (verdicts["different"], "different target"),
        (verdicts["undecided"], "undecided target"),
        (len(report.migration.unreadable), "unreadable file"),
        (len(report.new_findings), new),
    ]
    said = ", ".join(count(*each) for each in causes if each[0])
    word = ("Passed", "Failed", "Incomplete")[report.status]
    return f"{word}: {said}" if said else word + ": no new finding" * bool(report.standing)


def fix_command(report: Report, paths: Iterable[Path]) -> str:
    names = [name if not name.startswith("-") else f"./{name}" for name in map(shown, sorted(paths))]
    return shlex.join(["tfdata-migrate", "fix", *report.fix_options, *names])


def rule_page(rule: str) -> str:
    return (files("migrate.rules") / "pages" / f"{rule}.md").read_text("utf-8")
