"""`tfdata-migrate verify`. The harness is imported late, so that other commands start without numpy."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from migrate.cli import common, outputs
from migrate.cli.progress import progress_line
from migrate.harness.request import DEFAULT_TIMEOUT, DEVICES, MOST_WORKERS, ExpectedPipeline, Request, Span
from migrate.launch.target import Target
from migrate.model.findings import Finding, Migration, Place

if TYPE_CHECKING:
    from migrate.report.model import TargetRun


@click.command()
@click.argument("target", required=False)
@click.argument("arguments", nargs=-1, metavar="[-- ARGS]")
@click.option(
    "--before",
    metavar="REV_OR_DIR",
    help="Judge a migration done by hand: this git revision or folder holds the old code.",
)
@click.option("--python", metavar="EXE", help=common.PYTHON_HELP)
@click.option(
    "--batches",
    type=click.IntRange(min=1),
    help="Compare this many batches of each pipeline.  [default: all of the data, up to 10,000 examples]",
)
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    default=DEFAULT_TIMEOUT,
    show_default=True,
    metavar="SECONDS",
    help="Give up on a run of the target after this long.",
)
@common.budget_option
@click.option(
    "--device",
    type=click.Choice(DEVICES),
    default="all",
    show_default=True,
    help="`all` means all that exist.",
)
@click.option("--synthetic", is_flag=True, help="Make up the data, and whatever else is missing.")
@click.option("--vectorize", is_flag=True, help="The new code is what `fix --vectorize` would write.")
@click.option("--cache", is_flag=True, help="The new code is what `fix --cache` would write.")
@click.option("--cache-folder", metavar="FOLDER", help="The same for `fix --cache-folder`.")
@click.option("--tf2", is_flag=True, help="The new code returns datasets, as after `fix --tf2`.")
@click.option("--distribute", is_flag=True, help="The new code is what `fix --distribute` would write.")
@click.option("--new-python", metavar="EXE", help="The interpreter for the new code.  [default: --python]")
@click.option(
    "--workers",
    type=click.IntRange(2, MOST_WORKERS),
    metavar="N",
    help="Also split each new dataset among N local workers, and count an epoch.",
)
@common.samples_option
@common.allow_write_option
@outputs.options()
@common.interruptible()
def verify(
    target: str | None,
    arguments: tuple[str, ...],
    before: str | None,
    python: str | None,
    batches: int | None,
    timeout: float,
    budget: float | None,
    device: str,
    synthetic: bool,
    vectorize: bool,
    cache: bool,
    cache_folder: str | None,
    tf2: bool,
    distribute: bool,
    new_python: str | None,
    workers: int | None,
    samples: bool,
    allow_write: tuple[str, ...],
    output: str,
    files: outputs.Files,
) -> None:
    """Check that the migrated code delivers the same batches.

    TARGET is script.py, a notebook or module:function(arguments). The old code is the files as they stand,
    and the new code is what `fix` would write. With --before, the new code is the files as they stand.

    With --synthetic and no TARGET, every pipeline of the project is verified, with no network.

    This runs your program. What it writes or deletes is discarded, and no source file is edited.

    Exit status: 0 equivalent, 1 different, 2 undecided.
    """
    if before and (vectorize or cache or cache_folder):
        given = "--vectorize" if vectorize else "--cache"
        raise click.UsageError(f"{given} does not go with --before, which judges the files as they stand")
    if target is None and not synthetic:
        raise click.UsageError("name a TARGET, or give --synthetic to verify every pipeline on made-up data")
    from migrate.report.model import Report

    if target is not None:
        Target.parse(target)  # A mistake here should not wait for the analysis.
    tf2 = tf2 or distribute or (not before and common.Selection().project().settings.tf2)
    selection = common.Selection(
        vectorize=vectorize, cache=cache, cache_folder=cache_folder, tf2=tf2, distribute=distribute
    )
    migration = Migration((), ()) if before else _planned(selection)
    request = request_for(target, arguments, before, python, migration, allow_write, synthetic)
    request = replace(
        request,
        budget=budget or request.budget,
        batches=batches,
        timeout=timeout,
        device=device,
        vectorize=vectorize,
        cache=cache,
        cache_folder=cache_folder,
        tf2=tf2,
        distribute=distribute,
        new_python=new_python or common.configured_python(is_for_new_code=True),
        workers=workers,
        samples=samples,
    )
    # Another file that cannot be read is not this verdict's business.
    migration = replace(migration, unreadable=())
    options = () if before else selection.fix_options
    report = Report(
        "verify", request.root, migration, (run(request),), vectorize=vectorize, fix_options=options
    )
    outputs.deliver(report, output, files)


def request_for(
    target: str | None,
    arguments: Sequence[str],
    before: str | None,
    python: str | None,
    migration: Migration | None = None,
    allow_write: Sequence[str] = (),
    synthetic: bool = False,
) -> Request:
    """Return the harness's request for a target, completed from the project's settings.

    Without `before`, the new code is the migration: by default, all that `fix` would write.
    """
    from migrate.cli.old_code import pipelines_in
    from migrate.harness.sides.revisions import old_code

    project = common.Selection().project()
    request = Request(
        None if target is None else Target.parse(target),
        project.root,
        Path.cwd().resolve(),
        arguments=tuple(arguments),
        python=python or common.configured_python(),
        new_python=common.configured_python(is_for_new_code=True),
        synthetic=synthetic,
        allow_write=common.allowed_writes(allow_write),
        values=dict(project.settings.values),
        budget=project.settings.budget,
    )
    if before is None:
        migration = migration or _planned(common.Selection())
        expected = _expected_pipelines(migration.findings)
        new = {file.path: file.after for file in migration.files}
        return replace(request, new=new, claims=expected, pipelines=expected)
    old = old_code(before, request.target, request.root, request.cwd)
    pipelines = _expected_pipelines(pipelines_in(project, old)) if synthetic else ()
    return replace(request, before=before, old=old, pipelines=pipelines)


def _planned(selection: common.Selection) -> Migration:
    """Return what `fix` would do to the whole project with these options."""
    project = selection.project()
    return common.Selection(paths=(project.root,)).plan(project)


def _expected_pipelines(findings: Iterable[Finding]) -> tuple[ExpectedPipeline, ...]:
    """Return each pipeline among the findings, for the harness."""

    def span(place: Place) -> Span:
        return Span(place.path, place.line, max(place.line, place.end_line), place.cell)

    return tuple(
        ExpectedPipeline(
            span(finding.place),
            tuple(span(stage.place) for stage in finding.stages),
            finding.listed_changes,
            finding.refusal.reason.text if finding.refusal else None,
        )
        for finding in findings
        if finding.is_pipeline
    )


def run(request: Request) -> "TargetRun":
    """Verify a request, showing progress, and return the result for a report."""
    from migrate.harness import verification
    from migrate.report.model import TargetRun

    target = request.target
    with progress_line("importing TensorFlow", in_logs=True) as progress:
        result = verification.verify(request, progress)
    if target is None:
        return TargetRun(
            "--synthetic", (), result, request.root / "pyproject.toml", request.before, request.old
        )
    return TargetRun(
        target.text, request.arguments, result, target.file(request.cwd), request.before, request.old
    )
