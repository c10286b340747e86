"""The first half of `check` and `report`: the findings, and how they stand against the baseline."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from migrate.cli import common, outputs
from migrate.model.findings import UserError

if TYPE_CHECKING:
    from migrate.project import Project
    from migrate.report.model import Report

baseline_options = common.together(
    click.option(
        "--baseline",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Fail only on findings that this file does not list.",
    ),
    click.option("--no-baseline", is_flag=True, help="Disregard the baseline of the settings."),
)


def survey(
    project: "Project", selection: common.Selection, given: Path | None, disregard: bool, update: bool = False
) -> "Report":
    """Analyse the project, and return a report of its findings against the baseline.

    `given` is the value of `--baseline`, and `disregard` that of `--no-baseline`. With `update`, the baseline
    file is rewritten first.
    """
    from migrate.report import baseline
    from migrate.report.messages import count
    from migrate.report.model import Report

    root, settings = project.root, project.settings
    if disregard and (given or update):
        raise click.UsageError("--no-baseline does not go with --baseline or --update-baseline")
    file = given or (root / settings.baseline if settings.baseline and not disregard else None)
    is_whole = selection.is_whole(root)
    if update and not file:
        raise UserError('name the file with --baseline, or set baseline = "FILE" in [tool.tfdata-migrate]')
    if update and not is_whole:
        raise UserError(
            f"--update-baseline takes the whole project: run it in {root}, "
            "without PATHS, --select, --ignore or --exclude"
        )
    stored = baseline.read(file) if file and (file.exists() or not update) else baseline.Baseline()
    migration = selection.plan(project)
    if file and update:
        stored = baseline.updated(stored, migration, root)
        outputs.write(file, baseline.dumps(stored))
        click.echo(f"Wrote {count(len(stored.findings), 'finding')} to {file}.", err=True)
    return Report(
        "check",
        root,
        migration,
        baseline=baseline.compare(stored, migration, root, is_whole) if file else None,
        baseline_file=given and given.absolute(),
        vectorize=settings.vectorize,
        fix_options=selection.fix_options,
    )
