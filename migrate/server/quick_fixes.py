"""What can be done about the findings at a place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lsprotocol import types

from migrate.model.findings import QUEUE_PIPELINE, FileChange, Finding, Migration
from migrate.server.diagnostics import underline
from migrate.server.edits import Edits, text_edits
from migrate.server.encodings import obstacle_to, obstacle_to_comment
from migrate.server.ignoring import ignore_edit
from migrate.server.view import View

QUICK_FIX = types.CodeActionKind.QuickFix.value
# Under `source.fixAll`, with a name by which users can leave it out of what runs on saving.
FIX_ALL = "source.fixAll.tfdata-migrate"


@dataclass(frozen=True)
class Offer:
    title: str
    kind: str
    edits: Edits
    # What the user has to know before it is applied.
    warnings: Sequence[str] = ()
    diagnostics: Sequence[types.Diagnostic] = ()
    is_preferred: bool = False
    # Why the editor must not make the edits, and what to do instead.
    obstacle: str = ""
    # What the edits do out of sight.
    reach: Sequence[str] = ()

    @property
    def briefing(self) -> Sequence[str]:
        """What to show when the user is asked. Only warnings are a reason to ask."""
        return [*self.warnings, *self.reach] if self.warnings else []


def offers(view: View, uri: str, span: types.Range) -> Iterator[Offer]:
    """The cursor may be anywhere on a line of any of a pipeline's calls."""
    touched = (
        finding
        for finding, each in view.ranges_in(uri)
        if each.start.line <= span.end.line and span.start.line <= each.end.line
    )
    findings = list(dict.fromkeys(touched))
    numbers = dict.fromkeys(each.change_set for each in findings if each.fixable)
    for number in numbers:
        yield from _rewrites(view, number, findings, is_alone=len(numbers) == 1)
    for finding in findings:
        document, diagnostic = underline(view, finding)
        edit = ignore_edit(document, diagnostic.range.start.line, finding.rule)
        title = f"Ignore {finding.rule} on line {diagnostic.range.start.line + 1}"
        yield Offer(
            title,
            QUICK_FIX,
            [(document, [edit])],
            diagnostics=[diagnostic],
            obstacle=obstacle_to_comment(view),
        )
    if view.migration.files:
        yield _offer(view, "Migrate all pipelines in this file to tf.data", FIX_ALL, view.migration)


def _rewrites(view: View, number: int | None, touched: Sequence[Finding], is_alone: bool) -> Iterator[Offer]:
    """A change set in its plain form, for TensorFlow 2, and vectorized if it can be."""
    pipelines = [f for f in view.migration.findings if f.change_set == number and f.rule == QUEUE_PIPELINE]
    cured = [underline(view, each)[1] for each in touched if each.change_set == number]
    subject = "this pipeline" if is_alone else f"the pipeline on line {cured[0].range.start.line + 1}"
    if not any(each in touched for each in pipelines):  # A fault, which several pipelines may feed.
        last = pipelines[0].place
        subject = f"the pipeline at {view.name(last.path, last.cell)}:{last.line}"
    linked = f" and {len(pipelines) - 1} linked to it" if len(pipelines) > 1 else ""
    title, place = f"Migrate {subject}{linked} to tf.data", pipelines[0].place
    plain = view.overlay.migrate(view.path, place)
    if plain.files:
        yield _offer(view, title, QUICK_FIX, plain, cured, is_preferred=True)
    for_tf2 = (
        view.overlay.migrate(view.path, place, tf2=True) if not view.overlay.project.settings.tf2 else plain
    )
    if for_tf2.files and for_tf2.files != plain.files:
        yield _offer(view, f"{title}, for TensorFlow 2", QUICK_FIX, for_tf2, cured)
    if any(each.vectorizable for each in pipelines):
        vectorized = view.overlay.migrate(view.path, place, vectorize=True)
        if vectorized.files and vectorized.files != plain.files:
            yield _offer(view, f"{title}, vectorized", QUICK_FIX, vectorized, cured)


def _offer(
    view: View,
    title: str,
    kind: str,
    migration: Migration,
    cured: Sequence[types.Diagnostic] = (),
    is_preferred: bool = False,
) -> Offer:
    warnings = list(dict.fromkeys(each for finding in migration.findings for each in finding.changes))
    edits, obstacle = text_edits(view, migration.files), obstacle_to(view, migration.files)
    return Offer(title, kind, edits, warnings, cured, is_preferred, obstacle, reach(view, migration.files))


def reach(view: View, changes: Sequence[FileChange]) -> list[str]:
    others = [view.name(each.path) for each in changes if each.path != view.path]
    start = b"start_queue_runners"
    tidied = [view.name(each.path) for each in changes if each.after.count(start) < each.before.count(start)]
    said = [(others, "Also edits {}."), (tidied, "Removes `start_queue_runners` from {}.")]
    return [sentence.format(", ".join(names)) for names, sentence in said if names]
