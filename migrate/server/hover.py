"""What a legacy call becomes, or why it stays."""

import re
import textwrap
from collections.abc import Iterator

from lsprotocol import types

from migrate.model.findings import QUEUE_PIPELINE, FileChange
from migrate.server.buffers import cell_texts, saved_text
from migrate.server.capabilities import Abilities
from migrate.server.diagnostics import outlook
from migrate.server.documents import split_lines
from migrate.server.edits import hunks
from migrate.server.quick_fixes import reach
from migrate.server.view import View

# A span of code, which is left as it is, or a character that Markdown would act on.
_MARKUP = re.compile(r"((?<!`)`[^`]+`(?!`))|[\\`*\[\]<>&~$]|(?<![^\W_])_|_(?![^\W_])")


def hover(view: View, params: types.HoverParams, abilities: Abilities) -> types.Hover | None:
    calls = [
        (finding, span)
        for finding, span in view.ranges_in(params.text_document.uri)
        if finding.rule == QUEUE_PIPELINE and span.start <= params.position < span.end
    ]
    if not calls:
        return None
    pipeline, span = max(calls, key=lambda each: each[1].start)  # The innermost.
    # VS Code puts the diagnostic, which has the reason, in the same pop-up.
    is_underlined = span == view.buffer.locate(view.places(pipeline)[0])[1]
    if pipeline.refusal and is_underlined and abilities.asks_in_dialog:
        return None
    markdown = abilities.markdown
    prose, code = (_escaped, _fenced) if markdown else (str, str)
    changes = view.overlay.migrate(view.path, pipeline.place).files if pipeline.fixable else ()
    parts = []
    for change in sorted(changes, key=lambda each: each.path != view.path):
        for cell, diff in _diffs(change):
            parts += [prose(f"With tf.data, in {view.name(change.path, cell)}:"), code(diff)]
    parts += map(prose, [*reach(view, changes), *outlook(view, pipeline)])
    kind = types.MarkupKind.Markdown if markdown else types.MarkupKind.PlainText
    return types.Hover(types.MarkupContent(kind, "\n\n".join(parts)), span)


def _diffs(change: FileChange) -> Iterator[tuple[int | None, str]]:
    """For the file, or for each changed cell."""
    if change.path.suffix != ".ipynb":
        yield None, _diff(saved_text(change.before), saved_text(change.after))
        return
    for cell, (old, new) in enumerate(zip(*map(cell_texts, (change.before, change.after)), strict=True), 1):
        if old != new:
            yield cell, _diff(old, new)


def _diff(before: str, after: str) -> str:
    old, new = ([line.rstrip() for line in split_lines(each)] for each in (before, after))
    shown = []
    for start, end, lines in hunks(old, new):
        signs = "-" * (end - start) + "+" * len(lines)
        dedented = textwrap.dedent("\n".join([*old[start:end], *lines])).split("\n")
        shown += [f"@@ line {start + 1} @@", *map("".join, zip(signs, dedented, strict=True))]
    return "\n".join(shown)


def _escaped(text: str) -> str:
    return _MARKUP.sub(lambda found: found[1] or "\\" + found[0], " ".join(text.split()))


def _fenced(diff: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", diff))])
    return f"{fence}diff\n{diff}\n{fence}"
