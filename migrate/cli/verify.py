"""`tfdata-migrate verify`. The harness is imported late, so that other commands start without numpy."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from time import monotonic

import click
from rich.console import Console
from rich.text import Text

from migrate.cli import common
from migrate.harness.request import DEFAULT_TIMEOUT, DEVICES, Claim, Request, Span, Target
from migrate.harness.results import Verification
from migrate.model.findings import QUEUE_PIPELINE, Migration, Place
from migrate.report.verification import as_json, print_text

EXIT_STATUS = {"equivalent": 0, "different": 1, "undecided": 2}
# In a log, a line this often shows that a long run is alive.
LOG_SECONDS = 10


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
@click.option("--format", "output", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.pass_context
def verify(
    context: click.Context,
    target: str,
    arguments: tuple[str, ...],
    before: str | None,
    python: str | None,
    batches: int | None,
    timeout: float,
    device: str,
    synthetic: bool,
    vectorize: bool,
    output: str,
) -> None:
    """Check that the migrated code delivers the same batches.

    TARGET is script.py or module:function(arguments). The old code is the files as they stand, and the new
    code is what `fix` would write. With --before, the new code is the files as they stand.

    This runs your program, which may write files as it always does. No source file is edited.

    Exit status: 0 equivalent, 1 different, 2 undecided.
    """
    if before and vectorize:
        raise click.UsageError("--vectorize does not go with --before, which judges the files as they stand")
    request = replace(
        request_for(target, arguments, before, python, vectorize),
        batches=batches,
        timeout=timeout,
        device=device,
        synthetic=synthetic,
    )
    verification = _run(request)
    if output == "json":
        click.echo(json.dumps(as_json(verification), indent=2))
    else:
        print_text(verification, Console(soft_wrap=True))
    context.exit(EXIT_STATUS[verification.verdict])


def verify_migration(
    migration: Migration, target: str, arguments: Sequence[str], python: str | None
) -> Verification:
    """Judges a migration that has not been written yet."""
    return _run(_with_migration(_bare_request(target, arguments, python), migration))


def request_for(
    target: str, arguments: Sequence[str], before: str | None, python: str | None, vectorize: bool = False
) -> Request:
    from migrate.harness.revisions import old_code
    from migrate.project import Project

    request = _bare_request(target, arguments, python)
    if before is None:
        project = Project.around(request.cwd)
        settings = replace(project.settings, vectorize=project.settings.vectorize or vectorize)
        return _with_migration(request, replace(project, settings=settings).migrate())
    return replace(request, before=before, old=old_code(before, request.target, request.root, request.cwd))


def _bare_request(target: str, arguments: Sequence[str], python: str | None) -> Request:
    from migrate.project import Project

    cwd = Path.cwd().resolve()
    root = Project.around(cwd).root
    return Request(Target.parse(target), root, cwd, arguments=tuple(arguments), python=python)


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


def _run(request: Request) -> Verification:
    from migrate.harness import verification

    with common.interruptible(), _progress() as progress:
        return verification.verify(request, progress)


@contextmanager
def _progress() -> Iterator[Callable[[str], None]]:
    console = Console(stderr=True, soft_wrap=True)
    if console.is_terminal:
        with console.status("") as status:
            yield lambda message: status.update(Text(message))
        return
    last = monotonic()

    def log(message: str) -> None:
        nonlocal last
        if monotonic() - last >= LOG_SECONDS:
            last = monotonic()
            console.print(Text(message))

    yield log
