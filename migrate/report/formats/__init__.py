"""The formats by name. Each is imported only when it is asked for, so that `check` starts quickly."""

import io
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from migrate.report.model import Report

_RENDERERS = {
    "json": ("json", "render"),
    "sarif": ("sarif", "render"),
    "github": ("github", "render"),
    "gitlab": ("gitlab", "render"),
    "junit": ("junit", "render"),
    "markdown": ("markdown", "render"),
    "comment": ("markdown", "render_comment"),
    "html": ("html.page", "render"),
}
FORMATS = ("text", *_RENDERERS)


def render(name: str, report: "Report") -> str:
    """Return a report in the named format."""
    if name == "text":
        from rich.console import Console

        from migrate.report.formats.text import print_report

        text = io.StringIO()
        print_report(report, Console(file=text, soft_wrap=True, highlight=False, color_system=None))
        return text.getvalue()
    module, function = _RENDERERS[name]
    return str(getattr(import_module(f"migrate.report.formats.{module}"), function)(report))
