"""`tfdata-migrate explain`"""

from importlib.resources import files

import click

from migrate.cli import common
from migrate.model.findings import RULES


def page(rule: str) -> str:
    """Return the Markdown page that explains a rule."""
    return (files("migrate.rules") / "pages" / f"{rule}.md").read_text("utf-8")


def manual() -> str:
    """Return the text of docs/rules.md."""
    opening = "# Rules\n\n`tfdata-migrate explain RULE` prints one of these sections.\n"
    return "\n".join([opening, *map(page, RULES)])


@click.command()
@click.argument("rule", type=click.Choice(RULES), metavar="RULE")
def explain(rule: str) -> None:
    """Print what a rule finds, why it matters, and an example before and after."""
    console = common.console()
    if console.is_terminal:
        from rich.markdown import Markdown  # Slow to import.

        console.print(Markdown(page(rule)), soft_wrap=False)
    else:
        click.echo(page(rule), nl=False)
