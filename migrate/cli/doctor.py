"""`tfdata-migrate doctor`."""

from pathlib import Path

import click

from migrate.cli import common, outputs
from migrate.cli.progress import progress_line
from migrate.launch.target import Target
from migrate.model.findings import Migration
from migrate.report.formats import FORMATS


@click.command()
@click.argument("target")
@click.argument("arguments", nargs=-1, metavar="[-- ARGS]")
@click.option("--python", metavar="EXE", help=common.PYTHON_HELP)
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="Stop the target after this long.",
)
@common.allow_write_option
@outputs.options([name for name in FORMATS if name != "html"])
@common.interruptible()
def doctor(
    target: str,
    arguments: tuple[str, ...],
    python: str | None,
    timeout: float,
    allow_write: tuple[str, ...],
    output: str,
    files: outputs.Files,
) -> None:
    """Run a program, and name why its input hangs or dies.

    TARGET is script.py or module:function(arguments). It may use queues or tf.data.

    This runs your code, and stops it at the first fault. What it writes or deletes is discarded.

    Exit status: 0 healthy, 1 faults, 2 could not decide.
    """
    from migrate.doctor.examination import examine
    from migrate.report.model import Report
    from migrate.source.files import project_root

    cwd, parsed = Path.cwd().resolve(), Target.parse(target)
    with progress_line("running the program") as progress:
        diagnosis = examine(
            parsed,
            arguments,
            python or common.configured_python(),
            timeout,
            common.allowed_writes(allow_write),
            progress,
        )
    migration = Migration(diagnosis.findings, ())
    report = Report("doctor", project_root(cwd), migration, diagnosis=diagnosis, target_file=parsed.file(cwd))
    outputs.deliver(report, output, files)
