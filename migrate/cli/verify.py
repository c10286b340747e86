"""`tfdata-migrate verify`. The harness is imported late, so that other commands start without numpy."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from migrate.cli import common, outputs
from migrate.cli.progress import progress_line
from migrate.harness.request import DEFAULT_TIMEOUT, DEVICES, Claim, Request, Span
from migrate.launch.target import Target
from migrate.model.findings import QUEUE_PIPELINE, Migration, Place

if TYPE_CHECKING:
    from migrate.report.model import Run


@click.command()
@click.argument("target")
@click.argument("arguments", nargs=-1, metavar="[-- ARGS]")
@click.option(
    "--before",
    metavar="REV_OR_DIR",
    help="Judge a migration done by hand: this git revision or folder holds the old code.",
)
@click.option("--python", metavar="EXE", help="The project's interpreter.  [default: this tool's]")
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
@click.option(
    "--device",
    type=click.Choice(DEVICES),
    default="all",
    show_default=True,
    help="`all` means all that exist.",
)
@click.option(
    "--synthetic", is_flag=True, help="Read made-up files that fit the old graph, not the real data."
)
@click.option("--vectorize", is_flag=True, help="The new code is what `fix --vectorize` would write.")
@common.allow_write_option
@outputs.options()
@common.interruptible()
def verify(
    target: str,
    arguments: tuple[str, ...],
    before: str | None,
    python: str | None,
    batches: int | None,
    timeout: float,
    device: str,
    synthetic: bool,
    vectorize: bool,
    allow_write: tuple[str, ...],
    output: str,
    files: outputs.Files,
) -> None:
    """Check that the migrated code delivers the same batches.

    TARGET is script.py or module:function(arguments). The old code is the files as they stand, and the new
    code is what `fix` would write. With --before, the new code is the files as they stand.

    This runs your program. What it writes or deletes is discarded, and no source file is edited.

    Exit status: 0 equivalent, 1 different, 2 undecided.
    """
    if before and vectorize:
        raise click.UsageError("--vectorize does not go with --before, which judges the files as they stand")
    from migrate.report.model import Report

    Target.parse(target)  # A slip here should not wait for the analysis.
    migration = Migration((), ()) if before else _planned(vectorize)
    request = replace(
        request_for(target, arguments, before, python, migration, allow_write),
        batches=batches,
        timeout=timeout,
        device=device,
        synthetic=synthetic,
        vectorize=vectorize,
    )
    # Another file that cannot be read is not this verdict's business.
    migration = replace(migration, unreadable=())
    options = ("--vectorize",) * vectorize
    report = Report(
        "verify", request.root, migration, (run(request),), vectorize=vectorize, fix_options=options
    )
    outputs.deliver(report, output, files)


def request_for(
    target: str,
    arguments: Sequence[str],
    before: str | None,
    python: str | None,
    migration: Migration | None = None,
    allow_write: Sequence[str] = (),
) -> Request:
    """Without `before`, the new code is the migration: by default, all that `fix` would write."""
    from migrate.harness.sides.revisions import old_code

    cwd, root = Path.cwd().resolve(), common.Selection().project().root
    request = Request(Target.parse(target), root, cwd, arguments=tuple(arguments), python=python)
    request = replace(request, allow_write=common.allowed_writes(allow_write))
    if before is None:
        return _with_migration(request, migration or _planned(vectorize=False))
    return replace(request, before=before, old=old_code(before, request.target, root, cwd))


def _planned(vectorize: bool) -> Migration:
    project = common.Selection(vectorize=vectorize).project()
    return common.Selection(paths=(project.root,)).plan(project)


def _with_migration(request: Request, migration: Migration) -> Request:
    def span(place: Place) -> Span:
        return Span(place.path, place.line, max(place.line, place.end_line))

    claims = tuple(
        Claim(
            span(finding.place),
            tuple(span(stage.place) for stage in finding.stages),
            finding.changes,
            finding.refusal.reason.text if finding.refusal else None,
        )
        for finding in migration.findings
        if finding.rule == QUEUE_PIPELINE
    )
    return replace(request, new={file.path: file.after for file in migration.files}, claims=claims)


def run(request: Request) -> "Run":
    from migrate.harness import verification
    from migrate.report.model import Run

    target = request.target
    with progress_line("importing TensorFlow", in_logs=True) as progress:
        result = verification.verify(request, progress)
    return Run(target.text, request.arguments, result, target.file(request.cwd), request.before, request.old)
