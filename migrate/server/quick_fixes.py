"""What can be done about the findings at a place."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lsprotocol import types

from migrate.model.findings import FileChange, Finding, Migration
from migrate.server.diagnostics import underline
from migrate.server.edits import Edits, text_edits
from migrate.server.encodings import obstacle_to, obstacle_to_comment
from migrate.server.ignoring import ignore_edit
from migrate.server.view import FileView

QUICK_FIX = types.CodeActionKind.QuickFix.value
# Under `source.fixAll`, with a name by which users can leave it out of what runs on saving.
FIX_ALL = "source.fixAll.tfdata-migrate"
FIX_COMMAND = "tfdata-migrate fix"


@dataclass(frozen=True)
class Fix:
    """Something that the user can choose to do about a finding: a rewrite, or an ignore comment."""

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
    other_effects: Sequence[str] = ()
    # The changed files, those of them that are not open, and the command that makes the same edits.
    files: Sequence[FileChange] = ()
    closed: Sequence[FileChange] = ()
    command: str = FIX_COMMAND

    @property
    def confirmation(self) -> Sequence[str]:
        """Return the lines to show when the user is asked.

        Without warnings there are none, and nobody is asked.
        """
        return [*self.warnings, *self.other_effects] if self.warnings else []


def fixes_at(view: FileView, uri: str, span: types.Range) -> Iterator[Fix]:
    """Yield the fixes for the findings on a range's lines, and then the fix for the whole file.

    The cursor may be anywhere on a line of any of a pipeline's calls.
    """
    touched = (
        finding
        for finding, extent in view.ranges_in(uri)
        if extent.start.line <= span.end.line and span.start.line <= extent.end.line
    )
    findings = list(dict.fromkeys(touched))
    numbers = dict.fromkeys(finding.change_set for finding in findings if finding.fixable)
    for number in numbers:
        yield from _rewrites(view, number, findings, is_alone=len(numbers) == 1)
    for finding in findings:
        document, diagnostic = underline(view, finding)
        edit = ignore_edit(document, diagnostic.range.start.line, finding.rule)
        title = f"Ignore {finding.rule} on line {diagnostic.range.start.line + 1}"
        yield Fix(
            title,
            QUICK_FIX,
            [(document, [edit])],
            diagnostics=[diagnostic],
            obstacle=obstacle_to_comment(view),
        )
    if view.migration.files:
        yield _fix_for(view, "Migrate all pipelines in this file to tf.data", FIX_ALL, view.migration)


def _rewrites(
    view: FileView, number: int | None, touched: Sequence[Finding], is_alone: bool
) -> Iterator[Fix]:
    """Yield a change set's fixes: in its plain form, for TensorFlow 2, and vectorized, where those differ."""
    pipelines = [
        finding for finding in view.migration.findings if finding.change_set == number and finding.is_pipeline
    ]
    cured = [underline(view, finding)[1] for finding in touched if finding.change_set == number]
    subject = "this pipeline" if is_alone else f"the pipeline on line {cured[0].range.start.line + 1}"
    if not any(finding in touched for finding in pipelines):  # A fault, which several pipelines may feed.
        last = pipelines[0].place
        subject = f"the pipeline at {view.name(last.path, last.cell)}:{last.line}"
    linked = f" and {len(pipelines) - 1} linked to it" if len(pipelines) > 1 else ""
    title, place = f"Migrate {subject}{linked} to tf.data", pipelines[0].place
    plain = view.overlay.migrate(view.path, place)
    if plain.files:
        yield _fix_for(view, title, QUICK_FIX, plain, cured, is_preferred=True)
    for_tf2 = (
        view.overlay.migrate(view.path, place, tf2=True) if not view.overlay.project.settings.tf2 else plain
    )
    if for_tf2.files and for_tf2.files != plain.files:
        yield _fix_for(view, f"{title}, for TensorFlow 2", QUICK_FIX, for_tf2, cured, option="--tf2")
    if any(pipeline.vectorizable for pipeline in pipelines):
        vectorized = view.overlay.migrate(view.path, place, vectorize=True)
        if vectorized.files and vectorized.files != plain.files:
            yield _fix_for(view, f"{title}, vectorized", QUICK_FIX, vectorized, cured, option="--vectorize")


def _fix_for(
    view: FileView,
    title: str,
    kind: str,
    migration: Migration,
    cured: Sequence[types.Diagnostic] = (),
    is_preferred: bool = False,
    option: str = "",
) -> Fix:
    """Return the fix that applies a migration, with its listed changes as warnings."""
    warnings = list(dict.fromkeys(change for finding in migration.findings for change in finding.changes))
    if option == "--tf2" or view.overlay.project.settings.tf2:
        warnings += left_to_do(view, migration)
    files, command = migration.files, f"{FIX_COMMAND} {option}".strip()
    return Fix(
        title,
        kind,
        text_edits(view, files),
        warnings,
        cured,
        is_preferred,
        obstacle_to(view, files, command),
        other_effects(view, migration),
        files,
        [file for file in files if file.path not in view.overlay.buffers],
        command,
    )


def left_to_do(view: FileView, migration: Migration) -> list[str]:
    """Return a sentence for each kind of thing that the rewrite leaves to the owner, at its first place."""
    notes = [note for finding in migration.findings for note in finding.leftovers]
    first = {note.text: note.place for note in reversed(notes)}
    return [
        f"Left to do at {view.name(at.path, at.cell)}:{at.line}: {text}"
        for text, at in reversed(first.items())
    ]


def other_effects(view: FileView, migration: Migration) -> list[str]:
    """Return sentences on the other files that a fix edits, and where it removes the runners' start."""
    others = [view.name(change.path) for change in migration.files if change.path != view.path]
    tidied = [view.name(path) for path in migration.without_runner_start]
    said = [(others, "Also edits {}."), (tidied, "Removes `start_queue_runners` from {}.")]
    return [sentence.format(", ".join(names)) for names, sentence in said if names]
