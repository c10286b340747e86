"""`tfdata-migrate check`"""

from pathlib import Path
from typing import Any

import click

from migrate.cli import common, outputs
from migrate.cli.survey import baseline_options, survey


@click.command()
@common.paths_argument
@outputs.options()
@common.selection_options
@baseline_options
@click.option("--update-baseline", is_flag=True, help="Write today's findings to the baseline.")
@common.interruptible()
def check(
    output: str,
    files: outputs.Files,
    baseline: Path | None,
    no_baseline: bool,
    update_baseline: bool,
    **chosen: Any,
) -> None:
    """List the queue pipelines under PATHS, and whether `fix` converts each.

    Changes no source and runs none of your code. Exits 0 with no findings, 1 with some, and 2 if a file
    cannot be read. With a baseline, only new findings count.
    """
    selection = common.Selection(**chosen)
    report = survey(selection.project(), selection, baseline, no_baseline, update_baseline)
    outputs.deliver(report, output, files)
