"""Fills the template."""

import base64
import hashlib
import re
from collections import Counter, defaultdict
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from migrate.report import advice, messages, protection, safe, synthetic_setup
from migrate.report.diffs import Diffs
from migrate.report.formats.html import png
from migrate.report.formats.html.highlight import highlighted
from migrate.report.formats.html.stages import Stages
from migrate.report.model import Entry, Report, State
from migrate.report.paths import relative, shown, shown_line


def render(report: Report) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )
    environment.filters |= {
        "shown": shown,
        "shown_line": shown_line,
        "spans": _spans,
        "data_uri": png.data_uri,
        "highlighted": cache(lambda diff: list(highlighted(diff))),
        "folder": lambda entry: _folder(report, entry),
    }
    script = _asset("report.js")
    return environment.get_template("report.html").render(
        report=report,
        words=messages,
        staging=synthetic_setup,
        protection=protection,
        counts=messages.tally(report),
        listed=Counter(each.state for each in report.entries),
        steps=advice.next_steps(report),
        folders=_folders(report),
        diffs=Diffs(report),
        stages=Stages(),
        version=version("tfdata-migrate"),
        style=Markup(_asset("report.css")),
        script=Markup(script),
        # The page's policy lets only this script run.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _asset(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text("utf-8")


def _printable(value: Any) -> Any:
    return safe.line(value) if type(value) is str else value


def _spans(text: str) -> list[str]:
    """Words and code in turns."""
    return re.split(r"`([^`]+)`", text)


def _folder(report: Report, entry: Entry) -> str:
    top, slash, _ = relative(entry.place.path, report.root).partition("/")
    return f"{top}/" if slash else "./"


def _folders(report: Report) -> list[tuple[str, Counter[State]]]:
    """Those with the most to do come first."""
    counts = defaultdict[str, Counter[State]](Counter)
    for entry in report.entries:
        counts[_folder(report, entry)][entry.state] += 1
    return sorted(counts.items(), key=lambda each: (-each[1].total(), each[0]))
