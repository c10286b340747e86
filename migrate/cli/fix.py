"""`tfdata-migrate fix`"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from migrate.cli import common, outputs, verify
from migrate.model.findings import QUEUE_PIPELINE, Migration
from migrate.report.formats.patch import patch
from migrate.source.locking import exclusive
from migrate.source.writing import Unfinished, recover, write

if TYPE_CHECKING:
    from migrate.harness.request import Request
    from migrate.project import Project
    from migrate.report.model import Report


@click.command()
@common.paths_argument
@click.option("--format", "output", type=click.Choice(["text", "json"]), default="text", help="How to print.")
@common.selection_options
@click.option("--diff", is_flag=True, help="Print a patch for `git apply` and write nothing.")
@click.option(
    "--verify",
    "target",
    is_flag=False,
    flag_value="",
    metavar="[TARGET]",
    help="Write only what `verify TARGET` passes, or with no TARGET, `verify --synthetic`.",
)
@click.option("--python", metavar="EXE", help="The project's interpreter or tf1.15, for --verify.")
@click.option("--new-python", metavar="EXE", help="Another interpreter for the new code, for --verify.")
@common.budget_option
@common.allow_write_option
@common.interruptible()
def fix(
    output: str,
    diff: bool,
    target: str | None,
    python: str | None,
    new_python: str | None,
    budget: float | None,
    allow_write: tuple[str, ...],
    **chosen: Any,
) -> None:
    """Rewrite the queue pipelines under PATHS to tf.data.

    A pipeline is rewritten whole, or left as it is with the reason. Exits 0 if none is left, 1 if some are,
    and 2 if a file cannot be read. With --diff it exits as `check` does.
    """
    if target and Path(target).is_dir():  # As in `fix --verify .`
        chosen["paths"], target = (Path(target), *chosen["paths"]), ""
    verifies = target is not None
    if (diff and verifies) or ((python or new_python or budget or allow_write) and not verifies):
        raise click.UsageError(
            "--verify does not go with --diff, "
            "and --python, --new-python, --budget and --allow-write need --verify"
        )
    selection = common.Selection(**chosen)
    project = selection.project()
    if diff:
        migration = selection.plan(project)
        _show_patch(migration, output, project.settings.vectorize)
        sys.exit(_status(migration, is_left=bool(migration.findings)))
    verified = None
    # A journal that is found under the lock belongs to a run that is dead.
    with exclusive(project.root):
        migration = _plan_afresh(selection, project)
        if verifies and migration.files:
            request = verify.request_for(target or None, (), None, python, migration, allow_write, not target)
            request = replace(
                request, new_python=new_python or request.new_python, budget=budget or request.budget
            )
            migration, verified = _proven(migration, request, output, selection)
        write(migration.files)
    pipelines = [each for each in migration.findings if each.rule == QUEUE_PIPELINE]
    left = tuple(each for each in migration.findings if each in pipelines or not each.fixable)
    if output == "json":
        _print_json(replace(migration, findings=left), _verification_json(verified))
    else:
        _print_text(replace(migration, findings=left), True, project.settings.vectorize)
        if verified:
            from migrate.report.formats.outcome_text import print_outcome

            print_outcome(migration, verified, common.console())
    sys.exit(_status(migration, is_left=not all(each.fixable for each in pipelines)))


def _plan_afresh(selection: common.Selection, project: "Project") -> Migration:
    """First undoes what a killed `fix` has left."""
    while True:
        try:
            return selection.plan(project)
        except Unfinished as unfinished:
            recover(unfinished.journal)


def _status(migration: Migration, is_left: bool) -> int:
    return 2 if migration.unreadable else int(is_left)


def _proven(
    migration: Migration, request: "Request", output: str, selection: common.Selection
) -> tuple[Migration, "Report"]:
    """Return what may be written, and the report that it rests on. Exits unless a target is equivalent."""
    from migrate.cli.proven import held_back
    from migrate.report.formats.verification_text import print_text
    from migrate.report.model import Report

    project = selection.project()
    run = verify.run(replace(request, vectorize=project.settings.vectorize, tf2=project.settings.tf2))
    result, verified = run.verification, Report("verify", project.root, migration, (run,))
    if output == "text":
        print_text(result, common.console())
    if request.target and result.verdict != "equivalent":
        if output == "json":
            _print_json(replace(migration, files=()), _verification_json(verified))
        click.echo(f"The verdict is {result.verdict}, so nothing was written.", err=True)
        sys.exit(1 if result.verdict == "different" else 2)
    if held := held_back(verified):
        rest = selection.plan(replace(project, held_back=frozenset(each.place for each in held)))
        findings = sorted((*rest.findings, *held), key=lambda each: each.place.order)
        migration = replace(rest, findings=tuple(findings))
    return migration, verified


def _verification_json(verified: "Report | None") -> dict[str, Any]:
    if verified is None:
        return {}
    from migrate.report.formats.verification_json import as_json

    return {"verification": as_json(verified.runs[0].verification)}


def _show_patch(migration: Migration, output: str, vectorize: bool) -> None:
    if output == "json":
        _print_json(migration, {"diff": patch(migration.files).decode(errors="replace")})
    else:
        click.echo(patch(migration.files), nl=False)
        _print_text(migration, False, vectorize)


def _print_json(migration: Migration, more: dict[str, Any]) -> None:
    from migrate.report.formats import findings_json
    from migrate.report.formats.json import document

    click.echo(document("fix", findings_json.as_json(migration) | more), nl=False)
    outputs.print_unreadable(migration)


def _print_text(migration: Migration, written: bool, vectorize: bool) -> None:
    from migrate.report.formats.findings_text import print_findings

    # If nothing was written, standard output holds the patch alone.
    print_findings(migration, common.console(stderr=not written), written, vectorize)
    outputs.print_unreadable(migration)
