"""`tfdata-migrate fix`"""

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from migrate.cli import common, outputs, verify
from migrate.model.findings import Migration, UserError
from migrate.report.formats.patch import patch
from migrate.source.locking import exclusive
from migrate.source.writing import Unfinished, recover, write

if TYPE_CHECKING:
    from migrate.harness.request import Request
    from migrate.project import Project
    from migrate.report.model import Report

NO_TENSORFLOW_2 = (
    "the new code could not be checked on TensorFlow 2, so nothing was written. "
    "Name an interpreter that has it with --new-python, or install this tool with its extra [tensorflow]"
)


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
    _check_usage(diff, verifies, has_verify_options=any((python, new_python, budget, allow_write)))
    selection = common.Selection(**chosen)
    project = selection.project()
    if diff:
        migration = selection.plan(project)
        _show_patch(migration, output, project.settings.vectorize)
        sys.exit(_status(migration, is_left=any(not finding.is_warning for finding in migration.findings)))
    verified = None
    # A journal that is found under the lock belongs to a run that is dead.
    with exclusive(project.root):
        migration = _plan_afresh(selection, project)
        if verifies and migration.files:
            request = verify.request_for(target or None, (), None, python, migration, allow_write, not target)
            request = replace(
                request, new_python=new_python or request.new_python, budget=budget or request.budget
            )
            if project.settings.tf2:
                request = replace(request, new_python=_tensorflow_2(request))
            migration, verified = _verified_part(migration, request, output, selection)
        write(migration.files)
    _print_result(migration, verified, output, project.root)
    is_left = any(finding.is_pipeline and not finding.fixable for finding in migration.findings)
    sys.exit(_status(migration, is_left))


def _check_usage(diff: bool, verifies: bool, has_verify_options: bool) -> None:
    """Raise `UsageError` for --verify with --diff, and for the options of --verify without it."""
    if (diff and verifies) or (has_verify_options and not verifies):
        raise click.UsageError(
            "--verify does not go with --diff, "
            "and --python, --new-python, --budget and --allow-write need --verify"
        )


def _tensorflow_2(request: "Request") -> str:
    """Return the interpreter that checks the result of `--tf2`. Raise `UserError` if there is none."""
    from migrate.launch.interpreters import with_tensorflow_2

    if found := request.new_python or with_tensorflow_2(request.python, request.root):
        return found
    raise UserError(NO_TENSORFLOW_2)


def _print_result(migration: Migration, verified: "Report | None", output: str, root: Path) -> None:
    """Print every pipeline, the faults that `fix` has not cured, and the verification if there was one."""
    shown = tuple(finding for finding in migration.findings if finding.is_pipeline or not finding.fixable)
    if output == "json":
        _print_json(replace(migration, findings=shown), _verification_json(verified))
        return
    from migrate.report.formats import fix_text

    fix_text.print_summary(replace(migration, findings=shown), common.console())
    outputs.print_unreadable(migration)
    if verified:
        from migrate.report.formats.outcome_text import print_outcome

        print_outcome(migration, verified, common.console())
    else:
        fix_text.print_next(migration, root, common.console())


def _plan_afresh(selection: common.Selection, project: "Project") -> Migration:
    """Return the planned migration, after undoing what a killed `fix` has left."""
    while True:
        try:
            return selection.plan(project)
        except Unfinished as unfinished:
            recover(unfinished.journal)


def _status(migration: Migration, is_left: bool) -> int:
    """Return the exit status: 2 if a file is unreadable, else 1 if work is left, else 0."""
    return 2 if migration.unreadable else int(is_left)


def _verified_part(
    migration: Migration, request: "Request", output: str, selection: common.Selection
) -> tuple[Migration, "Report"]:
    """Verify the migration. Return the part that may be written, and the report that this rests on.

    With a target, exit instead unless the verdict is "equivalent".
    """
    from migrate.cli.unverified import held_back
    from migrate.report.formats.verification_text import print_text
    from migrate.report.model import Report

    project = selection.project()
    settings = project.settings
    request = replace(request, cache=settings.cache, cache_folder=settings.cache_folder)
    run = verify.run(replace(request, vectorize=settings.vectorize, tf2=settings.tf2))
    result, verified = run.verification, Report("verify", project.root, migration, (run,))
    if project.settings.tf2 and (result.new_tensorflow or "").startswith("1."):
        raise UserError(NO_TENSORFLOW_2)
    if output == "text":
        print_text(result, common.console())
    if request.target and result.verdict != "equivalent":
        if output == "json":
            _print_json(replace(migration, files=()), _verification_json(verified))
        click.echo(f"The verdict is {result.verdict}, so nothing was written.", err=True)
        sys.exit(1 if result.verdict == "different" else 2)
    if held := held_back(verified):
        rest = selection.plan(replace(project, held_back=frozenset(finding.place for finding in held)))
        findings = sorted((*rest.findings, *held), key=lambda finding: finding.place.order)
        migration = replace(rest, findings=tuple(findings))
    return migration, verified


def _verification_json(verified: "Report | None") -> dict[str, Any]:
    """Return the JSON field "verification", or no field if nothing was verified."""
    if verified is None:
        return {}
    from migrate.report.formats.verification_json import as_json

    return {"verification": as_json(verified.runs[0].verification)}


def _show_patch(migration: Migration, output: str, vectorize: bool) -> None:
    """Print the output of `--diff`: the patch and the findings."""
    if output == "json":
        _print_json(migration, {"diff": patch(migration.files).decode(errors="replace")})
    else:
        click.echo(patch(migration.files), nl=False)
        _print_text(migration, vectorize)


def _print_json(migration: Migration, more: dict[str, Any]) -> None:
    """Print the migration as JSON with `more` fields, and name unreadable files on standard error."""
    from migrate.report.formats import findings_json
    from migrate.report.formats.json import document

    click.echo(document("fix", findings_json.as_json(migration) | more), nl=False)
    outputs.print_unreadable(migration)


def _print_text(migration: Migration, vectorize: bool) -> None:
    """Print the findings as text, and name unreadable files on standard error."""
    from migrate.report.formats.findings_text import print_findings

    # Standard output holds the patch alone.
    print_findings(migration, common.console(stderr=True), written=False, vectorize=vectorize)
    outputs.print_unreadable(migration)
