"""The options and the output that `check` and `fix` share."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
from rich.console import Console

from migrate.model.findings import Migration
from migrate.project import Project
from migrate.report import findings_json, findings_text

Command = Callable[..., None]


def selection_options(command: Command) -> Command:
    for option in reversed(
        [
            click.argument("paths", nargs=-1, type=click.Path(path_type=Path)),
            click.option(
                "--format",
                "output",
                type=click.Choice(["text", "json"]),
                default="text",
                help="How to print.",
            ),
            click.option("--select", multiple=True, metavar="RULE", help="Report only these rules."),
            click.option("--ignore", multiple=True, metavar="RULE", help="Leave these rules out."),
            click.option(
                "--exclude", multiple=True, metavar="PATTERN", help="Leave out files, as .gitignore would."
            ),
            click.option("--strict", is_flag=True, help="Decline pipelines whose rewrite lists a change."),
            click.option("--vectorize", is_flag=True, help="Batch first, where that gives the same batches."),
        ]
    ):
        command = option(command)
    return command


def plan(
    paths: tuple[Path, ...],
    select: tuple[str, ...],
    ignore: tuple[str, ...],
    exclude: tuple[str, ...],
    strict: bool,
    vectorize: bool,
) -> Migration:
    project = Project.around(Path.cwd())
    settings = replace(
        project.settings,
        select=_rules(select) or project.settings.select,
        ignore=project.settings.ignore + _rules(ignore),
        exclude=project.settings.exclude + exclude,
        strict=project.settings.strict or strict,
        vectorize=project.settings.vectorize or vectorize,
    )
    return replace(project, settings=settings).migrate(paths or [Path()])


def _rules(given: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(rule.strip() for each in given for rule in each.split(","))


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, soft_wrap=True, highlight=False)


@contextmanager
def interruptible() -> Iterator[None]:
    """On Ctrl-C, click would exit 1, which is a verdict."""
    try:
        yield
    except KeyboardInterrupt:
        click.echo("interrupted", err=True)
        raise click.exceptions.Exit(130) from None


def show(migration: Migration, output: str, written: bool, more: dict[str, Any] | None = None) -> None:
    if output == "json":
        click.echo(json.dumps(findings_json.as_json(migration) | (more or {}), indent=2))
    else:
        findings_text.print_findings(migration, console(), written)
    findings_text.print_unreadable(migration, console(stderr=True))


def status(migration: Migration, is_left: bool) -> int:
    return 2 if migration.unreadable else int(is_left)
