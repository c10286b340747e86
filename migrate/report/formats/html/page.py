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
from migrate.report.model import Report, ReportItem, State
from migrate.report.paths import relative, shown, shown_line


def render(report: Report) -> str:
    """Return the report as one self-contained HTML page."""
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
        "folder": lambda item: _folder(report, item),
    }
    script = _asset("report.js")
    return environment.get_template("report.html").render(
        report=report,
        messages=messages,
        synthetic_setup=synthetic_setup,
        protection=protection,
        counts=messages.count_states(report),
        listed=Counter(item.state for item in report.items),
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
    """Return the text of a file in `templates/`."""
    return (files(__package__) / "templates" / name).read_text("utf-8")


def _printable(value: Any) -> Any:
    """Return a template's value with unsafe characters replaced, if it is a plain string."""
    return safe.line(value) if type(value) is str else value


def _spans(text: str) -> list[str]:
    """Split a text at its backticks, into prose and code in turns."""
    return re.split(r"`([^`]+)`", text)


def _folder(report: Report, item: ReportItem) -> str:
    """Return the top-level folder of the project that holds an item, such as "models/" or "./"."""
    top, slash, _ = relative(item.place.path, report.root).partition("/")
    return f"{top}/" if slash else "./"


def _folders(report: Report) -> list[tuple[str, Counter[State]]]:
    """Return each top-level folder with its count of items by state, the fullest first."""
    counts = defaultdict[str, Counter[State]](Counter)
    for item in report.items:
        counts[_folder(report, item)][item.state] += 1
    return sorted(counts.items(), key=lambda pair: (-pair[1].total(), pair[0]))
