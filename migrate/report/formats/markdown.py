"""Markdown, for a step summary or a comment on a pull request."""

import re
from collections.abc import Iterable

from migrate.report import advice, limits, messages, protection, safe
from migrate.report.diffs import Diff, Diffs
from migrate.report.model import Entry, Report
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
    return _within(report, SUMMARY_BYTES)


def render_comment(report: Report) -> str:
    return _within(report, COMMENT_BYTES)


def _within(report: Report, most: int) -> str:
    entries, diffs = report.entries, Diffs(report)
    blocks = [
        *_progress(report),
        *_steps(report),
        *_table(
            "Pipelines and faults", ["Where", "State", "What", "Evidence"], (_row(report, e) for e in entries)
        ),
        *_table("Targets", ["Target", "Verdict", "TensorFlow", "Devices"], _targets(report)),
        *_table("Unreadable files", ["Where", "Cause"], _unreadable(report)),
        *(_details(report, each, diffs) for each in entries),
    ]
    said = f"**{messages.outcome(report)}.** {prose(messages.headline(report))}"
    head = f"## tfdata-migrate {report.command}\n\n{said}\n"
    cut = "\n> Cut to fit the size limit. The HTML report has every row and detail.\n"
    return limits.fitted(
        lambda count: "".join([head, cut * (count < len(blocks)), *blocks[:count]]),
        len(blocks),
        lambda text: len(text.encode()) <= most,
    )


def code(text: str) -> str:
    text = safe.line(limits.clipped(text, LONGEST_TEXT))
    ticks = _fence(text, 1)
    padding = " " * (text[:1] in "` " or text[-1:] in "` ")
    return f"{ticks}{padding}{text}{padding}{ticks}"


def prose(text: str) -> str:
    """Hosts find mentions and links even after a backslash, so what is not a plain word is set as code."""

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
    return "`" * max([fewest, *(len(each) + 1 for each in re.findall("`+", text))])


def _table(title: str, heads: list[str], rows: Iterable[list[str]]) -> list[str]:
    def line(cells: list[str]) -> str:
        return "| " + " | ".join(each.replace("|", "\\|") for each in cells) + " |\n"

    lines = list(map(line, rows))
    if lines:
        lines[0] = f"\n### {title}\n\n{line(heads)}{line(['---'] * len(heads))}{lines[0]}"
    return lines


def _progress(report: Report) -> list[str]:
    counts = messages.tally(report)
    rows = [
        [messages.LABELS[s], f"{counts[s]:,}", meaning]
        for s, meaning in messages.MEANINGS.items()
        if counts[s]
    ]
    return _table("Progress", ["State", "Count", "Meaning"], () if report.diagnosis else rows)


def _steps(report: Report) -> list[str]:
    return [
        "\n### What to do next\n\n" * (number == 1)
        + f"{number}. {prose(step.text)} {step.command and code(step.command)}".rstrip()
        + "\n"
        for number, step in enumerate(advice.next_steps(report), 1)
    ]


def _row(report: Report, entry: Entry) -> list[str]:
    state = messages.LABELS[entry.state] + ", **new**" * report.is_new(entry.finding)
    evidence = "; ".join(dict.fromkeys(map(messages.proof, entry.trials))) or "none"
    is_pipeline = entry.finding and entry.finding.stages
    what = messages.summary_of(entry)
    return [
        code(messages.where(entry)),
        state,
        " → ".join(map(code, what.split(" -> "))) if is_pipeline else prose(what),
        prose(evidence) if entry.state != "fault" else "",
    ]


def _targets(report: Report) -> Iterable[list[str]]:
    for run in report.runs:
        verification = run.verification
        verdict = messages.verdict(report, run) + (f": {verification.detail}" if verification.detail else "")
        verdict = "; ".join([verdict, *protection.sentences(verification.protection)])
        yield [
            code(run.name),
            *map(prose, [verdict, verification.versions, messages.devices(verification)]),
        ]


def _unreadable(report: Report) -> Iterable[list[str]]:
    return ([code(shown_line(each.place)), prose(each.text)] for each in report.migration.unreadable)


def _details(report: Report, entry: Entry, diffs: Diffs) -> str:
    facts = messages.facts_of(entry.finding) if entry.finding else []
    if entry.state in ("different", "undecided"):
        facts = [each for each in facts if each[0] != "Next step"]
    facts += [fact for trial in entry.trials for fact in messages.facts_of_trial(trial)]
    facts += [("Not reached", f"`{shown(each.path)}:{each.line}`") for each in entry.unreached]
    items = "".join(f"- **{label}:** {prose(text)}\n" for label, text in facts)
    patches = "".join(map(_diff, diffs.of(entry))) if entry.state != "fault" else ""
    # The blank lines let Markdown go on inside the tags.
    return (
        f"\n<details><summary>\n\n{messages.LABELS[entry.state]}: {code(messages.where(entry))}\n\n</summary>\n\n"
        f"{items}{patches}\n</details>\n"
    )


def _diff(diff: Diff) -> str:
    lines = [
        text
        for hunk in diff.hunks
        for text in ("@@", *(safe.line(limits.clipped(each.sign + each.text, LONGEST_TEXT)) for each in hunk))
    ][1:]
    text = "\n".join(lines[:MOST_DIFF_LINES])
    cut = f", cut to {MOST_DIFF_LINES} of {len(lines):,} lines" * (len(lines) > MOST_DIFF_LINES)
    fence = _fence(text, 3)
    return f"\nIn {code(shown(diff.path))}{cut}:\n\n{fence}diff\n{text}\n{fence}\n"
