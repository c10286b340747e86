"""`tfdata-migrate fix`"""

import sys
from typing import Any

import click

from migrate.cli import common
from migrate.model.findings import Migration
from migrate.report import findings_text
from migrate.report.patch import patch
from migrate.source.writing import write


@click.command()
@common.selection_options
@click.option("--diff", is_flag=True, help="Print a patch for `git apply` and write nothing.")
def fix(output: str, diff: bool, **selection: Any) -> None:
    """Rewrite the queue pipelines under PATHS to tf.data.

    A pipeline is rewritten whole, or left as it is with the reason. Exits 0 if none is left, 1 if some are,
    and 2 if a file cannot be read. With --diff it exits as `check` does.
    """
    migration = common.plan(**selection)
    if diff:
        _show_patch(migration, output)
        sys.exit(common.status(migration, is_left=bool(migration.findings)))
    write(migration.files)
    common.show(migration, output, written=True)
    sys.exit(common.status(migration, is_left=not all(each.fixable for each in migration.findings)))


def _show_patch(migration: Migration, output: str) -> None:
    if output == "json":
        common.show(
            migration, output, written=False, more={"diff": patch(migration.files).decode(errors="replace")}
        )
        return
    click.echo(patch(migration.files), nl=False)
    # Only the patch goes to standard output.
    findings_text.print_findings(migration, common.console(stderr=True), written=False)
    findings_text.print_unreadable(migration, common.console(stderr=True))
