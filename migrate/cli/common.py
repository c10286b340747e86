"""What the commands share. Slow imports wait until they are needed, so that `--help` needs none."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from migrate.cli.progress import progress_line
from migrate.model.findings import Migration, UserError

if TYPE_CHECKING:
    from rich.console import Console

    from migrate.project import Project

Command = Callable[..., None]
Decorator = Callable[[Command], Command]


def together(*options: Decorator) -> Decorator:
    """Return one decorator that adds all of these click options, in this order."""

    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


PYTHON_HELP = "The project's interpreter, or tf1.15 for one that is built.  [default: one with TensorFlow]"
budget_option = click.option(
    "--budget",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    help="With no target: the time for all pipelines together.  [default: 120, more for many pipelines]",
)
paths_argument = click.argument("paths", nargs=-1, type=click.Path(path_type=Path))
selection_options = together(
    click.option("--select", multiple=True, metavar="RULE", help="Report only these rules."),
    click.option("--ignore", multiple=True, metavar="RULE", help="Leave these rules out."),
    click.option("--exclude", multiple=True, metavar="PATTERN", help="Leave out files, as .gitignore would."),
    click.option("--strict", is_flag=True, help="Decline pipelines whose rewrite lists a change."),
    click.option("--vectorize", is_flag=True, help="Batch first, where that gives the same batches."),
    click.option("--cache", is_flag=True, help="Keep the decoded examples in memory after the first epoch."),
    click.option("--cache-folder", metavar="FOLDER", help="As --cache, but on disk, under this folder."),
    click.option("--tf2", is_flag=True, help="Return datasets, in code that runs on TensorFlow 2 too."),
    click.option("--distribute", is_flag=True, help="As --tf2, with seeds and advice for several workers."),
)
samples_option = click.option(
    "--samples", is_flag=True, help="Put pictures of your data into the HTML report, for all who can read it."
)
allow_write_option = click.option(
    "--allow-write",
    multiple=True,
    metavar="PATH",
    help="Keep what a run on real data writes there, such as a download. All else is discarded.",
)


def configured_python(is_for_new_code: bool = False) -> str | None:
    """Return the setting `python` or `new-python`, with a relative path taken from the project's root."""
    project = Selection().project()
    python = project.settings.new_python if is_for_new_code else project.settings.python
    return str(project.root / os.path.expanduser(python)) if python and os.sep in python else python


def allowed_writes(given: Sequence[str]) -> tuple[str, ...]:
    """Return the `--allow-write` places of the command line and the settings, all from the current folder."""
    if not all(given):
        raise UserError("--allow-write needs a path")
    project = Selection().project()
    configured = [
        place if "://" in place else os.path.relpath(project.root / os.path.expanduser(place))
        for place in project.settings.allow_write
    ]
    return tuple(dict.fromkeys([*given, *configured]))


@dataclass(frozen=True)
class Selection:
    """What the command line asks for, beyond the project's settings."""

    paths: tuple[Path, ...] = ()
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    strict: bool = False
    vectorize: bool = False
    cache: bool = False
    cache_folder: str | None = None
    tf2: bool = False
    distribute: bool = False

    def project(self) -> "Project":
        """Return the project around the current folder, with these options added to its settings."""
        from migrate.project import Project

        project = Project.around(Path.cwd())
        settings = replace(
            project.settings,
            select=_rules(self.select) or project.settings.select,
            ignore=project.settings.ignore + _rules(self.ignore),
            exclude=project.settings.exclude + self.exclude,
            strict=project.settings.strict or self.strict,
            vectorize=project.settings.vectorize or self.vectorize,
            cache=project.settings.cache or self.cache,
            cache_folder=project.settings.cache_folder if self.cache_folder is None else self.cache_folder,
            tf2=project.settings.tf2 or self.tf2,
            distribute=project.settings.distribute or self.distribute,
        )
        return replace(project, settings=settings)

    def plan(self, project: "Project") -> Migration:
        """Analyse the selected paths, showing progress, and return what `fix` would do."""
        with progress_line() as show:
            return project.migrate(self.paths or [Path()], show)

    def is_whole(self, root: Path) -> bool:
        """Whether the command line covers the whole project, with no rule or file left out."""
        has_root = root in [path.resolve() for path in self.paths or [Path()]]
        return has_root and not (self.select or self.ignore or self.exclude)

    @property
    def fix_options(self) -> tuple[str, ...]:
        """Return the options with which `fix` would write what this selection plans."""
        excluded = (word for pattern in self.exclude for word in ("--exclude", pattern))
        flags = {
            "--strict": self.strict,
            "--vectorize": self.vectorize,
            "--cache": self.cache,
            "--tf2": self.tf2 or self.distribute,
            "--distribute": self.distribute,
        }
        folder = ("--cache-folder", self.cache_folder) if self.cache_folder else ()
        return (*(flag for flag, is_set in flags.items() if is_set), *folder, *excluded)


def _rules(given: tuple[str, ...]) -> tuple[str, ...]:
    """Return the rule names in repeated, comma-separated option values."""
    return tuple(rule.strip() for rules in given for rule in rules.split(","))


def console(stderr: bool = False) -> "Console":
    """Return a rich console on standard output or standard error, which neither wraps nor highlights."""
    from rich.console import Console

    return Console(stderr=stderr, soft_wrap=True, highlight=False)


@contextmanager
def interruptible() -> Iterator[None]:
    """Exit with status 130 on Ctrl-C. click would exit 1, which is a verdict."""
    try:
        yield
    except KeyboardInterrupt:
        click.echo("interrupted", err=True)
        raise click.exceptions.Exit(130) from None
