"""The one entry through which commands reach the codemod."""

import ast
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pathspec import GitIgnoreSpec

from migrate.analysis import tree
from migrate.analysis.clusters import analyse
from migrate.analysis.legacy import LEGACY_WORDS
from migrate.analysis.origins import Origins
from migrate.analysis.program import Program
from migrate.model.findings import CHECK_RULES, QUEUE_PIPELINE, Migration, Note, Place, UserError
from migrate.rules.faults import faults, finding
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

        def is_chosen(path: Path) -> bool:
            return any(map(path.is_relative_to, chosen)) and self.includes(path)

        contents, unreadable = self._read(chosen)
        migration = _migrate(Program(self.root, contents), self.settings, is_chosen, is_chosen)
        notes = [each for each in unreadable if is_chosen(each.place.path)]
        return replace(migration, unreadable=(*notes, *migration.unreadable))

    def open(self) -> "Workspace":
        return Workspace(self, Program(self.root, self._read([])[0]))

    def includes(self, path: Path) -> bool:
        return not self._excluded.match_file(path.relative_to(self.root))

    @cached_property
    def _excluded(self) -> GitIgnoreSpec:
        return GitIgnoreSpec.from_lines(self.settings.exclude)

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


@dataclass(frozen=True)
class Workspace:
    """A project held in memory for an editor, with unsaved buffers laid over its files."""

    project: Project
    _program: Program

    def put(self, path: Path, raw: bytes | None) -> None:
        """Gives a file these bytes, whatever the disk holds. None removes it."""
        self._program.update(path, raw)

    def related(self, path: Path) -> set[Path]:
        """The files whose findings a change to this one may alter."""
        return self._program.related(path)

    def migrate(self, path: Path, only: Place | None = None, vectorize: bool | None = None) -> Migration:
        """Converts the pipelines that have a stage in the file, in whatever files that takes.

        With `only`, the place of a finding, just that finding's change set is converted.
        """
        project, settings = self.project, self.project.settings
        if vectorize is not None:
            settings = replace(settings, vectorize=vectorize)
        return _migrate(
            self._program,
            settings,
            lambda each: each == path and project.includes(path),
            project.includes,
            only,
        )


def _migrate(
    program: Program,
    settings: Settings,
    is_chosen: Callable[[Path], bool],
    may_edit: Callable[[Path], bool],
    only: Place | None = None,
) -> Migration:
    legacy = program.paths_matching(LEGACY_WORDS)
    near = {each for path in legacy if is_chosen(path) for each in program.related(path)}
    if not near:
        return Migration((), ())
    from migrate.rewrite.plan import Plan  # libcst is slow to import, and many runs have no use for it.

    # Following a value through a long chain of assignments recurses once for each.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 20_000))

    def is_wanted(rule: str, nodes: Sequence[ast.expr]) -> bool:
        is_ours = settings.reports(rule) and any(is_chosen(tree.source_of(each).path) for each in nodes)
        return is_ours and not any(_is_ignored(rule, each) for each in nodes)

    origins = Origins(program)
    plan = Plan(origins, may_edit, settings.strict)
    clusters = analyse(origins, [path for path in legacy if path in near])
    for cluster in clusters:
        places = [tree.note(each.node, "").place for each in cluster.pipelines]
        stages = [node for each in cluster.pipelines for node, _ in each.stages]
        if only in (None, *places) and is_wanted(QUEUE_PIPELINE, stages):
            plan.add(cluster)
        else:
            plan.leave(cluster)
    migration = plan.migration()
    found = faults(origins, clusters) if any(map(settings.reports, CHECK_RULES[1:])) else []
    more = [finding(each, migration.findings) for each in found if is_wanted(each.rule, [each.node])]
    findings = sorted([*migration.findings, *more], key=lambda each: (*each.place.order, each.rule))
    return replace(migration, findings=tuple(findings))


def _is_ignored(rule: str, node: ast.expr) -> bool:
    """The comment may be on any line of the node's statement."""
    statement = tree.statement_of(node)
    last = (node if hasattr(statement, "body") else statement).end_lineno
    text = "\n".join(tree.source_of(node).lines[statement.lineno - 1 : last])
    found = filter(None, (_IGNORE.search(each[0]) for each in lexer.comments(text)))
    return any(each[1] is None or rule in re.split(r"[\s,]+", each[1]) for each in found)
