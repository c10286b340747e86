"""The last lines of `fix --verify`: what was written, what was proven, and what is left."""

from rich.console import Console
from rich.text import Text

from migrate.model.findings import Finding, Migration
from migrate.report.limits import first_few
from migrate.report.messages import count
from migrate.report.model import Report, ReportItem
from migrate.report.paths import shown, shown_line
from migrate.report.safe import for_terminal

MOST_NAMED = 8


def print_outcome(written: Migration, verified: Report, console: Console) -> None:
    """Print the lines "Written", "Proven" and "Left".

    `verified` holds the pipelines as they were planned, with their trials.
    """
    pipelines = [finding for finding in written.findings if finding.is_pipeline]
    left = [shown_line(finding.place) for finding in pipelines if not finding.fixable]
    lines = {
        "Written": _listed([shown(file.path) for file in written.files]) or "nothing",
        "Proven": _evidence([finding for finding in pipelines if finding.fixable], verified),
        "Left": f"{count(len(left), 'pipeline')}, with next steps above: {_listed(left)}"
        if left
        else "nothing",
    }
    for label, text in lines.items():
        console.print(Text.assemble((f"{label}: ", "bold"), for_terminal(text)))


def _evidence(converted: list[Finding], verified: Report) -> str:
    """Return how many converted pipelines have the same graph, and which were only checked on samples."""
    proven = {
        item.place
        for item in verified.items
        if item.trials and all(trial.result.same_graph for trial in item.trials)
    }
    sampled = [shown_line(finding.place) for finding in converted if finding.place not in proven]
    if not converted:
        return "nothing"
    text = (
        f"{len(converted) - len(sampled)} of {count(len(converted), 'converted pipeline')}, by the same graph"
    )
    if undrawn := [
        shown_line(item.place) for item in verified.items if item.place in proven and _no_batch(item)
    ]:
        text += f"; no batch was compared for {_listed(undrawn)}"
    return f"{text}; only checked on samples: {_listed(sampled)}" if sampled else text


def _no_batch(item: ReportItem) -> bool:
    return not any(trial.result.batches for trial in item.trials)


def _listed(names: list[str]) -> str:
    return first_few(names, MOST_NAMED, ", ", ", and {} more")
