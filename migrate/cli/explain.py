"""`tfdata-migrate explain`"""

from importlib.resources import files

import click

from migrate.cli import common
from migrate.model.findings import RULES

TOPICS = {
    "changes": "the changes of behaviour that `fix` lists",
    "declined": "why a pipeline is declined, and what to do",
    "forms": "unusual lines in a rewrite",
    "tf2": "what `--tf2` writes",
    "last-mile": "from sessions to training on TensorFlow 2",
    "vectorize": "what `--vectorize` runs on batches",
    "cache": "what `--cache` keeps",
    "graphs": "how `verify` compares graphs",
    "checks": "how `verify` compares batches",
    "synthetic": "how `--synthetic` reaches a pipeline",
    "versions": "how `verify` compares across versions",
    "protection": "the limits of the protection of your files",
    "doctor": "how `doctor` decides",
    "json": "the fields of the JSON",
}
# A paragraph that starts with \b keeps its line breaks in click's help.
_NAMES = "\b\nTopics:\n" + "\n".join(f"  {name:12}{about}" for name, about in TOPICS.items())
_NAMES += f"\n\nRules: {', '.join(RULES)}"


def page(name: str) -> str:
    """Return the Markdown page that explains a rule or a topic."""
    folder = "topics" if name in TOPICS else "pages"
    return (files("migrate.rules") / folder / f"{name}.md").read_text("utf-8")


@click.command(epilog=_NAMES)
@click.argument("name", type=click.Choice([*RULES, *TOPICS]), metavar="NAME")
def explain(name: str) -> None:
    """Print what a rule finds, with an example before and after, or the page on a topic."""
    console = common.console()
    if console.is_terminal:
        from rich.markdown import Markdown  # Slow to import.

        console.print(Markdown(page(name)), soft_wrap=False)
    else:
        click.echo(page(name), nl=False)
