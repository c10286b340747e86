"""The one entry through which commands reach the codemod. Most of that is imported only for legacy code."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from pathspec import GitIgnoreSpec

from migrate.analysis.tf.legacy_calls import LEGACY_WORDS
from migrate.model.findings import Migration, Note, Place, UserError
from migrate.semantic.program import Program
from migrate.source import files
from migrate.source.settings import Settings, read_settings

# Some rules are about tf.data, for the slips of a migration by hand. PyTorch has datasets too.
_DATASET_WORDS = r"\.data(?<!utils\.data)(?:\.\w*Dataset|\.experimental|\s+import\b.*Dataset)"
_INPUT_WORDS = rf"{LEGACY_WORDS}|{_DATASET_WORDS}|make_\w+_iterator"


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings
    # The places of pipelines that `migrate` leaves alone.
    held_back: frozenset[Place] = frozenset()

    @classmethod
    def around(cls, folder: Path) -> "Project":
        """Return the project that holds the folder, with its settings."""
        root = files.project_root(folder.resolve())
        return cls(root, read_settings(root))

    def migrate(
        self, paths: Sequence[Path] = (), progress: Callable[[str], None] = lambda _: None
    ) -> Migration:
        """Return what `fix` would do under the paths. Callers are looked for in the whole project."""
        named = [self._checked(path) for path in paths] or [self.root]
        program = Program(self.root, files.gather(self.root, named))
        tops = {path.parts for path in named}
        chosen = {
            path
            for path in (*program.code, *program.unopened)
            if any(path.parts[: n + 1] in tops for n in range(len(path.parts))) and self.includes(path)
        }
        migration = Migration((), ())
        if legacy := program.matching(_INPUT_WORDS, chosen - program.unopened.keys()):
            from migrate import job, workers

            groups = program.imports.groups(legacy)
            sizes = {group & chosen: sum(len(program.code[path]) for path in group) for group in groups}
            may_edit = partial(_may_edit, (chosen - program.borrowed).__contains__)
            migration = workers.run(
                job.Job(program, self.settings, may_edit, held_back=self.held_back), sizes, progress
            )
        unopened = [note for path, note in program.unopened.items() if path in chosen]
        return replace(migration, unreadable=(*unopened, *migration.unreadable))

    def migrate_each_file(self) -> Iterator[tuple[Path, Migration]]:
        """Yield each Python file that may be legacy code, with what `fix` would do if given only that."""
        from migrate import job, workers

        program = Program(self.root, files.gather(self.root, []))
        modules = [
            path
            for path in program.code
            if path.suffix == ".py" and self.includes(path) and path not in program.borrowed
        ]
        legacy = program.matching(LEGACY_WORDS, modules)
        for group in program.imports.groups(legacy):
            program.forget()
            for path in sorted(group.intersection(legacy)):
                alone = job.Job(program, self.settings, partial(_may_edit, {path}.__contains__))
                yield path, workers.merged([alone.run([path])])

    def open(self) -> "Workspace":
        """Read the project into memory, for an editor."""
        return Workspace(self, Program(self.root, files.gather(self.root, [])))

    def includes(self, path: Path) -> bool:
        """Whether the settings let the file be checked and changed."""
        return not (self.settings.exclude and self._excluded.match_file(path.relative_to(self.root)))

    @cached_property
    def _excluded(self) -> GitIgnoreSpec:
        return GitIgnoreSpec.from_lines(self.settings.exclude)

    def _checked(self, path: Path) -> Path:
        """Return the resolved path. Refuse one that is no file or folder of the project."""
        if not path.exists():
            raise UserError(f"{path} does not exist; name a file or folder of the project")
        if not path.resolve().is_relative_to(self.root):
            raise UserError(
                f"{path} is outside the project at {self.root}; run this command from its own folder"
            )
        if not path.is_dir() and not (path.is_file() and path.suffix in files.SUFFIXES):
            raise UserError(f"{path} is neither a Python file nor a notebook")
        return path.resolve()


@dataclass(frozen=True)
class Workspace:
    """A project held in memory for an editor, with unsaved buffers laid over its files."""

    project: Project
    _program: Program

    def put(self, path: Path, raw: bytes | Note | None) -> None:
        """Give a file these bytes, whatever the disk holds.

        None removes it, and a note makes it unreadable.
        """
        self._program.update(path, None if isinstance(raw, Note) else raw)
        if isinstance(raw, Note):
            self._program.unopened[path] = raw

    def migrate(
        self, path: Path, only: Place | None = None, vectorize: bool | None = None, tf2: bool = False
    ) -> Migration:
        """Convert the pipelines that have a stage in the file, in whatever files that takes.

        With `only`, the place of a finding, just that finding's change set is converted.
        """
        project, program = self.project, self._program
        if (
            path not in program.code
            or not project.includes(path)
            or not program.matching(_INPUT_WORDS, [path])
        ):
            return Migration((), ())
        from migrate import job, workers

        settings = project.settings if vectorize is None else replace(project.settings, vectorize=vectorize)
        settings = replace(settings, tf2=settings.tf2 or tf2)
        with workers.without_collector():
            may_edit = partial(
                _may_edit, lambda path: project.includes(path) and path not in program.borrowed
            )
            result = job.Job(program, settings, may_edit, only).run([path])
        return workers.merged([result])


def may_be_legacy(text: str) -> bool:
    """Whether the text may hold a legacy call or make a dataset. It is a quick search that misses none."""
    return bool(re.search(_INPUT_WORDS, text))


def _may_edit(is_chosen: Callable[[Path], bool], path: Path) -> bool:
    """Whether the file is chosen and is no link, which would lead out of the project."""
    return is_chosen(path) and not path.is_symlink()
