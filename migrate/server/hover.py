"""What a legacy call becomes, or why it stays."""

import re
import textwrap
from collections.abc import Iterator

from lsprotocol import types

from migrate.model.findings import FileChange, Migration
from migrate.server.buffers import cell_texts, saved_text
from migrate.server.capabilities import Capabilities
from migrate.server.diagnostics import changes_or_reason
from migrate.server.documents import split_lines
from migrate.server.quick_fixes import left_to_do, other_effects
from migrate.server.view import FileView
from migrate.source import line_diff

# A span of code, which is left as it is, or a character that Markdown would act on.
_MARKUP = re.compile(r"((?<!`)`[^`]+`(?!`))|[\\`*\[\]<>&~$]|(?<![^\W_])_|_(?![^\W_])")


def hover(view: FileView, params: types.HoverParams, capabilities: Capabilities) -> types.Hover | None:
    """Return the pop-up for the legacy call under the cursor: its diff, or why it is declined."""
    calls = [
        (finding, span)
        for finding, span in view.ranges_in(params.text_document.uri)
        if finding.is_pipeline and span.start <= params.position < span.end
    ]
    if not calls:
        return None
    pipeline, span = max(calls, key=lambda call: call[1].start)  # The innermost.
    # VS Code puts the diagnostic, which has the reason, in the same pop-up.
    is_underlined = span == view.buffer.locate(view.places(pipeline)[0])[1]
    if pipeline.refusal and is_underlined and capabilities.asks_in_dialog:
        return None
    markdown = capabilities.markdown
    prose, code = (_escaped, _fenced) if markdown else (str, str)
    migration = view.overlay.migrate(view.path, pipeline.place) if pipeline.fixable else Migration((), ())

    def diffs(shown: Migration, lead: str) -> Iterator[str]:
        for change in sorted(shown.files, key=lambda change: change.path != view.path):
            for cell, diff in _diffs(change):
                yield from (prose(f"{lead}, in {view.name(change.path, cell)}:"), code(diff))

    parts = [*diffs(migration, "With tf.data")]
    parts += map(prose, [*other_effects(view, migration), *changes_or_reason(view, pipeline)])
    for_tf2 = view.overlay.migrate(view.path, pipeline.place, tf2=True) if pipeline.fixable else migration
    if for_tf2.files != migration.files:
        parts += [*diffs(for_tf2, "For TensorFlow 2"), *map(prose, left_to_do(view, for_tf2))]
    kind = types.MarkupKind.Markdown if markdown else types.MarkupKind.PlainText
    return types.Hover(types.MarkupContent(kind, "\n\n".join(parts)), span)


def _diffs(change: FileChange) -> Iterator[tuple[int | None, str]]:
    """Yield the diff of a changed file, or the number and the diff of each changed cell of a notebook."""
    if change.path.suffix != ".ipynb":
        yield None, _diff(saved_text(change.before), saved_text(change.after))
        return
    for cell, (old, new) in enumerate(zip(*map(cell_texts, (change.before, change.after)), strict=True), 1):
        if old != new:
            yield cell, _diff(old, new)


def _diff(before: str, after: str) -> str:
    """Return the changed lines of a text as a compact diff, dedented and without context."""
    old, new = ([line.rstrip() for line in split_lines(text)] for text in (before, after))
    shown = []
    for start, end, lines in line_diff.replacements(old, new, coarse=True):
        signs = "-" * (end - start) + "+" * len(lines)
        dedented = textwrap.dedent("\n".join([*old[start:end], *lines])).split("\n")
        shown += [f"@@ line {start + 1} @@", *map("".join, zip(signs, dedented, strict=True))]
    return "\n".join(shown)


def _escaped(text: str) -> str:
    """Return a text on one line, with Markdown's special characters escaped outside code spans."""
    return _MARKUP.sub(lambda found: found[1] or "\\" + found[0], " ".join(text.split()))


def _fenced(diff: str) -> str:
    """Return a diff as a Markdown code block that nothing in the diff can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", diff))])
    return f"{fence}diff\n{diff}\n{fence}"
