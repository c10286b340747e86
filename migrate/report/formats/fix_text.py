"""What `fix` prints once it has written: a line for each pipeline, the files, and the next command."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from rich.console import Console
from rich.text import Text

from migrate.model.findings import ChangeKind, Finding, Migration, Note
from migrate.report.formats import findings_text
from migrate.report.messages import count, legacy_calls
from migrate.report.paths import repository_of, shown, shown_line
from migrate.report.safe import for_terminal

_MOST_PLACES = 6


def print_summary(migration: Migration, console: Console) -> None:
    """Print the converted pipelines with their changes, then what is left, then the count."""
    converted = [finding for finding in migration.findings if finding.fixable]
    by_change_set: dict[int | None, list[Finding]] = defaultdict(list)
    for finding in converted:
        by_change_set[finding.change_set].append(finding)
    for findings in by_change_set.values():
        for finding in findings:
            stages = for_terminal(f" {shown_line(finding.place)}: {' -> '.join(legacy_calls(finding))}")
            console.print(Text.assemble(("converted", "bold green"), stages))
        for change in findings[0].listed_changes:
            if change.kind is not ChangeKind.VERSION:  # That is said at the end.
                console.print(Text.assemble(("  change: ", "bold"), for_terminal(change.text)))
    _print_leftovers([note for finding in converted for note in finding.leftovers], console)
    if converted:
        console.print()
    findings_text.print_findings(migration, console, written=True, vectorize=False, hidden=converted)


def _print_leftovers(notes: Iterable[Note], console: Console) -> None:
    """Print each thing that is left to the owner once, with all its places."""
    places: dict[str, list[str]] = defaultdict(list)
    for note in notes:
        places[note.text].append(shown_line(note.place))
    for text, lines in places.items():
        console.print(Text.assemble(("left to you", "bold"), for_terminal(f" {_some(lines)}: {text}")))


def _some(places: list[str]) -> str:
    """Return the first few places, and how many more there are."""
    more = f" and {len(places) - _MOST_PLACES} more" if len(places) > _MOST_PLACES else ""
    return ", ".join(places[:_MOST_PLACES]) + more


def print_next(migration: Migration, root: Path, console: Console) -> None:
    """Print the files that were written, and the command that checks them."""
    if not migration.files:
        return
    files = ", ".join(shown(file.path) for file in migration.files)
    console.print(
        Text.assemble((f"Wrote {count(len(migration.files), 'file')}: ", "bold"), for_terminal(files))
    )
    if any(finding.fixable and finding.is_pipeline for finding in migration.findings):
        before = "HEAD" if (repository_of(root) / ".git").exists() else "COPY_OF_THE_OLD_CODE"
        console.print(Text("Next, compare the old batches with the new:", "bold"))
        console.print(Text(f"  tfdata-migrate verify --synthetic --before {before} --python tf1.15", "cyan"))
