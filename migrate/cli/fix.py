"""`tfdata-migrate fix`"""

import sys
from dataclasses import replace
from typing import Any

import click

from migrate.cli import common
from migrate.cli.verify import EXIT_STATUS, verify_migration
from migrate.model.findings import QUEUE_PIPELINE, Migration
from migrate.report import findings_text, verification
from migrate.report.patch import patch
from migrate.source.writing import write


@click.command()
@common.selection_options
@click.option("--diff", is_flag=True, help="Print a patch for `git apply` and write nothing.")
@click.option(
    "--verify", "target", metavar="TARGET", help="Run TARGET as `verify` does; write only if equivalent."
)
@click.option("--python", metavar="EXE", help="The project's interpreter, for --verify.")
def fix(output: str, diff: bool, target: str | None, python: str | None, **selection: Any) -> None:
    """Rewrite the queue pipelines under PATHS to tf.data.

    A pipeline is rewritten whole, or left as it is with the reason. Exits 0 if none is left, 1 if some are,
    and 2 if a file cannot be read. With --diff it exits as `check` does.
    """
    if (diff and target) or (python and not target):
        raise click.UsageError("--verify does not go with --diff, and --python needs --verify")
    migration = common.plan(**selection)
    if diff:
        _show_patch(migration, output)
        sys.exit(common.status(migration, is_left=bool(migration.findings)))
    more = _verified(migration, target, python, output) if target and migration.files else None
    write(migration.files)
    pipelines = [each for each in migration.findings if each.rule == QUEUE_PIPELINE]
    left = tuple(each for each in migration.findings if each in pipelines or not each.fixable)
    common.show(replace(migration, findings=left), output, written=True, more=more)
    sys.exit(common.status(migration, is_left=not all(each.fixable for each in pipelines)))


def _verified(migration: Migration, target: str, python: str | None, output: str) -> dict[str, Any]:
    """Exits unless the batches are the same. Returns what the JSON output gains."""
    result = verify_migration(migration, target, (), python)
    more = {"verification": verification.as_json(result)}
    if output == "text":
        verification.print_text(result, common.console())
    if result.verdict != "equivalent":
        if output == "json":
            common.show(replace(migration, files=()), output, written=False, more=more)
        click.echo(f"The verdict is {result.verdict}, so nothing was written.", err=True)
        sys.exit(EXIT_STATUS[result.verdict])
    return more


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
