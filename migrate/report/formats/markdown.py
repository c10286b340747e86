"""Markdown, for a step summary or a comment on a pull request."""

import re
from collections.abc import Iterable

from migrate.report import advice, limits, messages, protection, safe
from migrate.report.diffs import Diff, Diffs
from migrate.report.model import Report, ReportItem
from migrate.report.paths import shown, shown_line

# GitHub's limits. Counting bytes is safe however a comment's characters are counted.
SUMMARY_BYTES = 1 << 20
COMMENT_BYTES = 65_536
LONGEST_TEXT = 2_000
MOST_DIFF_LINES = 200

# A word with other characters could be markup, a link, a mention or an emoji.
_OUR_WORDS = r"pyproject\.toml|tf\.data|examples/s"
_PLAIN_WORD = re.compile(rf"""["'(]*(?:[^\W_]+(?:[-'][^\W\d_]+)*|\d[\d.,]*%?|{_OUR_WORDS})?["').,;:?]*""")
_PIECE = re.compile(r"(?P<opening>\(?)`(?P<code>[^`]+)`(?P<closing>[).,;:]*)(?!\S)|\S+")


def render(report: Report) -> str:
    """Return the report as Markdown that fits a GitHub step summary."""
    return _within(report, SUMMARY_BYTES)


def render_comment(report: Report) -> str:
    """Return the report as Markdown that fits a comment on a pull request."""
    return _within(report, COMMENT_BYTES)


def _within(report: Report, most: int) -> str:
    """Return as much of the report as fits in `most` bytes."""
    items, diffs = report.items, Diffs(report)
    blocks = [
        *_progress(report),
        *_steps(report),
        *_table(
            "Pipelines and faults",
            ["Where", "State", "What", "Evidence"],
            (_row(report, item) for item in items),
        ),
        *_table("Targets", ["Target", "Verdict", "TensorFlow", "Devices"], _targets(report)),
        *_table("Unreadable files", ["Where", "Cause"], _unreadable(report)),
        *(_details(report, item, diffs) for item in items),
    ]
    said = f"**{messages.outcome(report)}.** {prose(messages.headline(report))}"
    head = f"## tfdata-migrate {report.command}\n\n{said}\n"
    cut = "\n> Cut to fit the size limit. The HTML report has every row and detail.\n"
    return limits.fitted(
        lambda count: "".join([head, cut if count < len(blocks) else "", *blocks[:count]]),
        len(blocks),
        lambda text: len(text.encode()) <= most,
    )


def code(text: str) -> str:
    """Return a text as an inline code span that nothing in the text can close."""
    text = safe.line(limits.clipped(text, LONGEST_TEXT))
    ticks = _fence(text, 1)
    padding = " " if text[:1] in "` " or text[-1:] in "` " else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def prose(text: str) -> str:
    """Return a text as Markdown in which nothing acts as markup, a link or a mention.

    Hosts find mentions and links even after a backslash, so what is not a plain word is set as code.
    """

    def piece(match: re.Match[str]) -> str:
        if match["code"]:
            return match["opening"] + code(match["code"]) + match["closing"]
        if match[0] == "->":
            return "→"
        if _PLAIN_WORD.fullmatch(match[0]):
            return match[0]
        word = match[0].rstrip(".,;")
        return code(word) + match[0][len(word) :]

    return _PIECE.sub(piece, safe.line(limits.clipped(text, LONGEST_TEXT)))


def _fence(text: str, fewest: int) -> str:
    """Return a run of at least `fewest` backticks that is longer than any in the text."""
    return "`" * max([fewest, *(len(run) + 1 for run in re.findall("`+", text))])


def _table(title: str, heads: list[str], rows: Iterable[list[str]]) -> list[str]:
    """Return a table as one block for each row. The first block also holds the title and the heads."""

    def line(cells: list[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"

    lines = list(map(line, rows))
    if lines:
        lines[0] = f"\n### {title}\n\n{line(heads)}{line(['---'] * len(heads))}{lines[0]}"
    return lines


def _progress(report: Report) -> list[str]:
    """Return the blocks of the table that counts the items by state."""
    counts = messages.count_states(report)
    rows = [
        [messages.LABELS[state], f"{counts[state]:,}", meaning]
        for state, meaning in messages.MEANINGS.items()
        if counts[state]
    ]
    return _table("Progress", ["State", "Count", "Meaning"], () if report.diagnosis else rows)


def _steps(report: Report) -> list[str]:
    """Return the blocks of the list "What to do next"."""
    return [
        ("\n### What to do next\n\n" if number == 1 else "")
        + f"{number}. {prose(step.text)} {step.command and code(step.command)}".rstrip()
        + "\n"
        for number, step in enumerate(advice.next_steps(report), 1)
    ]


def _row(report: Report, item: ReportItem) -> list[str]:
    """Return the cells of an item's row: where, state, what and evidence."""
    state = messages.LABELS[item.state] + (", **new**" if report.is_new(item.finding) else "")
    evidence = "; ".join(dict.fromkeys(map(messages.evidence_line, item.trials))) or "none"
    calls = messages.legacy_calls(item.finding) if item.finding else []
    return [
        code(messages.where(item)),
        state,
        " → ".join(map(code, calls)) if calls else prose(messages.summary_of(item)),
        prose(evidence) if item.state != "fault" else "",
    ]


def _targets(report: Report) -> Iterable[list[str]]:
    """Yield the cells of each target's row."""
    for run in report.runs:
        verification = run.verification
        verdict = messages.verdict(report, run) + (f": {verification.detail}" if verification.detail else "")
        verdict = "; ".join([verdict, *protection.sentences(verification.protection)])
        yield [
            code(run.name),
            *map(prose, [verdict, verification.versions, messages.devices(verification)]),
        ]


def _unreadable(report: Report) -> Iterable[list[str]]:
    """Return the cells of each unreadable file's row."""
    return ([code(shown_line(note.place)), prose(note.text)] for note in report.migration.unreadable)


def _details(report: Report, item: ReportItem, diffs: Diffs) -> str:
    """Return an item's collapsible section, with its facts and diffs."""
    has_failed = item.state in ("different", "undecided")
    facts = messages.facts_of(item.finding, advises_fix=not has_failed) if item.finding else []
    facts += [fact for trial in item.trials for fact in messages.facts_of_trial(trial)]
    facts += [("Not reached", f"`{shown(gap.path)}:{gap.line}`") for gap in item.unreached]
    bullets = "".join(f"- **{label}:** {prose(text)}\n" for label, text in facts)
    patches = "".join(map(_diff, diffs.of(item))) if item.state != "fault" else ""
    summary = f"{messages.LABELS[item.state]}: {code(messages.where(item))}"
    # The blank lines let Markdown go on inside the tags.
    return f"\n<details><summary>\n\n{summary}\n\n</summary>\n\n{bullets}{patches}\n</details>\n"


def _diff(diff: Diff) -> str:
    """Return a file's diff as a fenced block, cut to `MOST_DIFF_LINES`."""
    lines = [
        text
        for hunk in diff.hunks
        for text in ("@@", *(safe.line(limits.clipped(line.sign + line.text, LONGEST_TEXT)) for line in hunk))
    ][1:]
    text = "\n".join(lines[:MOST_DIFF_LINES])
    cut = f", cut to {MOST_DIFF_LINES} of {len(lines):,} lines" if len(lines) > MOST_DIFF_LINES else ""
    fence = _fence(text, 3)
    return f"\nIn {code(shown(diff.path))}{cut}:\n\n{fence}diff\n{text}\n{fence}\n"
