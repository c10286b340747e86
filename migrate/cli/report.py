"""`tfdata-migrate report`"""

import contextlib
import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from migrate.cli import common, outputs, verify
from migrate.cli.survey import baseline_options, survey
from migrate.harness.request import DEFAULT_TIMEOUT
from migrate.model.findings import UserError
from migrate.source.settings import VerifyTarget

if TYPE_CHECKING:
    from migrate.report.model import Report, TargetRun


@click.command()
@outputs.options()
@common.selection_options
@baseline_options
@click.option("--python", metavar="EXE", help="The interpreter for targets that name none.")
@click.option("--before", metavar="REV_OR_DIR", help="The old code for targets that name none.")
@click.option("--no-verify", is_flag=True, help="Leave the targets out, and so run none of your code.")
@click.option("--synthetic", is_flag=True, help="Also verify every pipeline on made-up data, with no target.")
@common.samples_option
@common.allow_write_option
@common.interruptible()
def report(
    output: str,
    files: outputs.Files,
    baseline: Path | None,
    no_baseline: bool,
    python: str | None,
    before: str | None,
    no_verify: bool,
    synthetic: bool,
    samples: bool,
    allow_write: tuple[str, ...],
    **chosen: Any,
) -> None:
    """Check the whole project and verify its targets, for CI.

    The targets are the [[tool.tfdata-migrate.verify]] tables of pyproject.toml. Verifying runs your
    programs. What they write or delete is discarded, and no source file is edited.

    Exit status: 0 clean, 1 findings or a difference, 2 something could not be read or decided. With a
    baseline, only new findings count.
    """
    selection = common.Selection(**chosen)
    project = selection.project()
    found = survey(project, replace(selection, paths=(project.root,)), baseline, no_baseline)
    targets = project.settings.verify
    if (synthetic or project.settings.synthetic) and (
        before or any(finding.stages for finding in found.findings)
    ):
        targets += (VerifyTarget("", synthetic=True),)
    # Targets run in the root, but paths on the command line are from the current folder.
    if Path.cwd().resolve() != project.root:
        python = os.path.abspath(python) if python and os.sep in python else python
        before = os.path.abspath(before) if before and os.path.isdir(before) else before
        allow_write = tuple(
            place if "://" in place or not place else os.path.abspath(place) for place in allow_write
        )
    with contextlib.chdir(project.root):
        runs = tuple(
            _run(
                replace(target, python=target.python or python, before=target.before or before),
                found,
                selection,
                allow_write,
                samples,
            )
            for target in (() if no_verify else targets)
        )
    runs = tuple(_for_this_folder(run, project.root) for run in runs)
    found = replace(
        found, command="report", runs=runs, skipped_targets=len(targets) - len(runs), python=python
    )
    outputs.deliver(found, output, files)


def _for_this_folder(run: "TargetRun", root: Path) -> "TargetRun":
    """Return the run with a command to reproduce it that works in the current folder."""
    from migrate.report.paths import from_folder

    command = run.verification.reproduce
    return replace(
        run, verification=replace(run.verification, reproduce=command and from_folder(root, command))
    )


def _run(
    target: VerifyTarget,
    found: "Report",
    selection: common.Selection,
    allow_write: tuple[str, ...],
    samples: bool,
) -> "TargetRun":
    """Verify one configured target. If it cannot be started, return an undecided run with the reason."""
    from migrate.cli.old_code import pipelines_in
    from migrate.harness.results import Verification
    from migrate.report.model import TargetRun

    try:
        request = verify.request_for(
            target.target or None,
            target.arguments,
            target.before,
            target.python,
            found.migration,
            allow_write,
            target.synthetic,
        )
        project = selection.project()
        run = verify.run(
            replace(
                request,
                batches=target.batches,
                timeout=target.timeout or DEFAULT_TIMEOUT,
                device=target.device,
                workers=target.workers,
                samples=samples,
                vectorize=project.settings.vectorize and not target.before,
                tf2=project.settings.tf2 and not target.before,
                distribute=project.settings.distribute and not target.before,
            )
        )
        return replace(run, former=pipelines_in(project, run.old)) if run.before else run
    except UserError as error:
        # The other targets still run, and the report is still written.
        verification = Verification("undecided", str(error))
        return TargetRun(
            target.target or "--synthetic",
            target.arguments,
            verification,
            found.root / "pyproject.toml",
            target.before,
        )
