"""`tfdata-migrate doctor`."""

import json

import click
from rich.console import Console

from migrate.cli import common
from migrate.harness.request import Target

EXIT_STATUS = {"healthy": 0, "faulty": 1, "undecided": 2}


@click.command()
@click.argument("target")
@click.argument("arguments", nargs=-1, metavar="[-- ARGS]")
@click.option("--python", metavar="EXE", help="The project's interpreter.  [default: this tool's]")
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    default=60,
    show_default=True,
    metavar="SECONDS",
    help="Stop the target after this long.",
)
@click.option("--format", "output", type=click.Choice(["text", "json"]), default="text", show_default=True)
@click.pass_context
def doctor(
    context: click.Context,
    target: str,
    arguments: tuple[str, ...],
    python: str | None,
    timeout: float,
    output: str,
) -> None:
    """Run a program, and name why its input hangs or dies.

    TARGET is script.py or module:function(arguments). It may use queues or tf.data.

    This runs your code, which may write files as it always does. It is stopped at the first fault.

    Exit status: 0 healthy, 1 faults, 2 could not decide.
    """
    from migrate.doctor.examination import examine
    from migrate.report.diagnosis import as_json, print_text

    with common.interruptible(), Console(stderr=True).status("running the program"):
        diagnosis = examine(Target.parse(target), arguments, python, timeout)
    if output == "json":
        click.echo(json.dumps(as_json(diagnosis), indent=2))
    else:
        print_text(diagnosis, common.console())
    context.exit(EXIT_STATUS[diagnosis.verdict])
