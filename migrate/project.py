"""The one entry through which commands reach the codemod."""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pathspec import GitIgnoreSpec

from migrate.analysis import tree
from migrate.analysis.clusters import analyse
from migrate.analysis.legacy import LEGACY_WORDS
from migrate.analysis.origins import Origins
from migrate.analysis.program import Program
from migrate.model.findings import QUEUE_PIPELINE, Migration, Note, Place, UserError
from migrate.model.pipeline import Cluster
from migrate.source import files, lexer
from migrate.source.settings import Settings, read_settings

_IGNORE = re.compile(r"#\s*tfdata-migrate:\s*ignore(?:\[([^\]]*)\])?")


@dataclass(frozen=True)
class Project:
    root: Path
    settings: Settings

    @classmethod
    def around(cls, folder: Path) -> "Project":
        root = files.project_root(folder.resolve())
        return cls(root, read_settings(root))

    def migrate(self, paths: Sequence[Path] = ()) -> Migration:
        """What `fix` would do under the paths. Callers are looked for in the whole project."""
        chosen = [self._checked(each) for each in paths] or [self.root]
        excluded = GitIgnoreSpec.from_lines(self.settings.exclude)

        def is_chosen(path: Path) -> bool:
            return any(map(path.is_relative_to, chosen)) and not excluded.match_file(
                path.relative_to(self.root)
            )

        contents, unreadable = self._read(chosen)
        program = Program(self.root, contents)
        legacy = program.paths_matching(LEGACY_WORDS) if self.settings.reports(QUEUE_PIPELINE) else []
        near = {each for path in legacy if is_chosen(path) for each in program.related(path)}
        migration = Migration((), ())
        if near:
            migration = self._plan(Origins(program), [path for path in legacy if path in near], is_chosen)
        notes = [each for each in unreadable if is_chosen(each.place.path)]
        return replace(migration, unreadable=(*notes, *migration.unreadable))

    def _checked(self, path: Path) -> Path:
        if not path.exists():
            raise UserError(f"{path} does not exist")
        if not path.resolve().is_relative_to(self.root):
            raise UserError(
                f"{path} is outside the project at {self.root}; run this command from its own folder"
            )
        if path.is_file() and path.suffix not in files.SUFFIXES:
            raise UserError(f"{path} is neither a Python file nor a notebook")
        return path.resolve()

    def _read(self, chosen: list[Path]) -> tuple[dict[Path, bytes], list[Note]]:
        """A path that is named is read even if git ignores it."""
        named = [
            each
            for path in chosen
            if path != self.root
            for each in (files.source_files(path) if path.is_dir() else [path])
        ]
        contents, unreadable = {}, []
        for path in dict.fromkeys([*files.source_files(self.root), *named]):
            try:
                contents[path] = path.read_bytes()
            except OSError as error:
                unreadable.append(Note(Place(path, 1), f"cannot be read: {error.strerror}"))
        return contents, unreadable

    def _plan(self, origins: Origins, legacy: list[Path], is_chosen: Callable[[Path], bool]) -> Migration:
        from migrate.rewrite.plan import Plan  # libcst is slow to import, and most runs have no use for it.

        # Following a value through a long chain of assignments recurses once for each.
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 20_000))
        plan = Plan(origins, is_chosen, self.settings.strict)
        for cluster in analyse(origins, legacy):
            paths = [tree.source_of(node).path for each in cluster.pipelines for node, _ in each.stages]
            if any(map(is_chosen, paths)) and not _is_ignored(cluster):
                plan.add(cluster)
            else:
                plan.leave(cluster)
        return plan.migration()


def _is_ignored(cluster: Cluster) -> bool:
    """A comment on any line of one of its legacy statements leaves a pipeline alone."""
    for node in (node for each in cluster.pipelines for node, _ in each.stages):
        statement, source = tree.statement_of(node), tree.source_of(node)
        last = (node if hasattr(statement, "body") else statement).end_lineno
        for comment in lexer.comments("\n".join(source.lines[statement.lineno - 1 : last])):
            if (found := _IGNORE.search(comment[0])) and (
                found[1] is None or QUEUE_PIPELINE in re.split(r"[\s,]+", found[1])
            ):
                return True
    return False
