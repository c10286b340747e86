"""A command for libcst's runner: `python -m libcst.tool codemod -x migrate.codemod.QueuesToDatasets .`

The runner writes each file by itself, from several processes, and may skip any. So all is planned before
the first write, and each file gets what `fix FILE` would write: a change that needs other files is declined.
"""

import argparse
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import libcst
from libcst.codemod import CodemodCommand, CodemodContext, SkipFile

from migrate.model.findings import FileChange, Migration, Place, UserError
from migrate.project import Project


@dataclass(frozen=True)
class _Plan:
    """The new text and the warnings of each file. The runner sends it to a worker with every file."""

    root: Path
    changes: Mapping[Path, FileChange]
    warnings: Mapping[Path, tuple[str, ...]]


class QueuesToDatasets(CodemodCommand):
    DESCRIPTION = "Rewrites the TensorFlow 1 queue pipelines that lie in one file with tf.data."

    @staticmethod
    def add_args(arg_parser: argparse.ArgumentParser) -> None:
        """Add the command's options to the runner's."""
        # Converting an argument is the only hook that runs once, and before any file is written.
        arg_parser.add_argument(
            "--project",
            dest="plan",
            metavar="FOLDER",
            type=_plan,
            default=".",
            help="A folder of the project, whose settings apply. The default is the current one.",
        )
        arg_parser.add_argument(
            "--format",
            dest="no_format",
            action="store_false",
            help="Run the configured formatter on changed files. By default their formatting stays.",
        )
        arg_parser.set_defaults(no_format=True)

    def __init__(self, context: CodemodContext, plan: _Plan) -> None:
        super().__init__(context)
        self._plan = plan

    def transform_module_impl(self, tree: libcst.Module) -> libcst.Module:
        """Return the planned rewrite of the file, and warn of what is left or changed."""
        if not self.context.filename:
            # Here the runner prints warnings, but not why it skips.
            self.warn("A pipeline's callers cannot be found from standard input; name a file.")
            raise SkipFile
        path = Path(self.context.filename).resolve()
        if not path.is_relative_to(self._plan.root):
            raise SkipFile(f"it is outside the project at {self._plan.root}; give its folder to --project")
        for warning in self._plan.warnings.get(path, ()):
            self.warn(warning)
        if not (change := self._plan.changes.get(path)):
            return tree
        if path.read_bytes() != change.before:
            raise SkipFile("it has changed since the rewrite was planned; run the command again")
        rewritten = libcst.parse_module(change.after)
        if rewritten.bytes != change.after:
            raise SkipFile("libcst would not write it back byte for byte; run `tfdata-migrate fix`")
        return rewritten


def _plan(folder: str) -> _Plan:
    """Plan the rewrite of each file of the project around the folder."""
    if not Path(folder).is_dir():
        raise argparse.ArgumentTypeError(f"{folder} is not a folder")
    try:
        project = Project.around(Path(folder))
        migrations = dict(project.migrate_each_file())
    except UserError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return _Plan(
        project.root,
        {change.path: change for migration in migrations.values() for change in migration.files},
        {path: tuple(dict.fromkeys(_warnings(migration))) for path, migration in migrations.items()},
    )


def _warnings(migration: Migration) -> Iterator[str]:
    for finding in (finding for finding in migration.findings if finding.is_pipeline):
        if refusal := finding.refusal:
            reason = f"{refusal.reason.text} ({_where(refusal.reason.place)})"
            yield f"The pipeline at {_where(finding.place)} is left as it is: {reason}. {refusal.next_step}"
        yield from (f"Change: {change}" for change in finding.changes)
    yield from (f"{_where(note.place)} {note.text}" for note in migration.unreadable)


def _where(place: Place) -> str:
    return f"{place.path.name}:{place.line}"
