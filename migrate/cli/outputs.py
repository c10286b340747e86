"""Where a report goes: one format to standard output, and any others to files."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from migrate.cli import common
from migrate.model.findings import Migration, UserError
from migrate.report import formats
from migrate.report.paths import shown_place
from migrate.report.safe import for_terminal

if TYPE_CHECKING:
    from migrate.report.model import Report

Files = dict[Path, str]


def options(names: Sequence[str] = formats.FORMATS) -> common.Decorator:
    """Return a decorator that adds `--format` and `--output`, for these formats."""

    def parse(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> Files:
        files: Files = {}
        for option in given:
            name, _, file = option.partition("=")
            if name not in names or not file:
                raise UserError(f"--output {option}: expected FORMAT=FILE, with one of {', '.join(names)}")
            # Now, so that a long run is not lost at its end.
            path = _writable(Path(file).expanduser().absolute())
            if files.setdefault(path, name) != name:
                raise UserError(f"--output names {file} twice; give each format a file of its own")
        return files

    return common.together(
        click.option("--format", "output", type=click.Choice(names), default="text", help="What to print."),
        click.option(
            "--output",
            "-o",
            "files",
            multiple=True,
            metavar="FORMAT=FILE",
            callback=parse,
            help="Also write this format to this file. Repeat it for more.",
        ),
    )


def _writable(path: Path) -> Path:
    """Return the path, or raise `UserError` if no file can be written there."""
    nearest = next(place for place in (path, *path.parents) if os.path.exists(place))
    if path.is_dir():
        raise UserError(f"--output: {path} is a folder; name a file")
    if not os.access(nearest, os.W_OK) or not (nearest == path or nearest.is_dir()):
        raise UserError(f"--output: cannot write {path}; name another place")
    return path


def deliver(report: "Report", output: str, files: Files) -> NoReturn:
    """Write the report to each file, print it in the format `output`, and exit with its status."""
    for path, name in files.items():
        write(path, formats.render(name, report))
    if output == "text":
        from migrate.report.formats.text import print_report

        print_report(report, common.console())
    else:
        # As bytes, since XML and HTML declare UTF-8, whatever the locale is.
        click.echo(formats.render(output, report).encode(), nl=False)
    print_unreadable(report.migration)
    sys.exit(report.status)


def write(path: Path, text: str) -> None:
    """Write a text file as UTF-8, creating its folders. Raise `UserError` on failure."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None


def print_unreadable(migration: Migration) -> None:
    """Print an error on standard error for each file that could not be read."""
    for note in migration.unreadable:
        label = click.style("error: ", "red", bold=True)
        click.echo(label + for_terminal(f"{shown_place(note.place)} {note.text}"), err=True)
