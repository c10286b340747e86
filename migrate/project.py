"""The one entry through which commands reach the codemod."""

import ast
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
        excluded = GitIgnoreSpec.from_lines(self.settings.exclude)

        def is_chosen(path: Path) -> bool:
            return any(map(path.is_relative_to, chosen)) and not excluded.match_file(
                path.relative_to(self.root)
            )

        contents, unreadable = self._read(chosen)
        program = Program(self.root, contents)
        legacy = program.paths_matching(LEGACY_WORDS)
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
        from migrate.rewrite.plan import Plan  # libcst is slow to import, and many runs have no use for it.

        # Following a value through a long chain of assignments recurses once for each.
        sys.setrecursionlimit(max(sys.getrecursionlimit(), 20_000))

        def is_wanted(rule: str, nodes: Sequence[ast.expr]) -> bool:
            is_ours = self.settings.reports(rule) and any(
                is_chosen(tree.source_of(each).path) for each in nodes
            )
            return is_ours and not any(_is_ignored(rule, each) for each in nodes)

        plan, clusters = Plan(origins, is_chosen, self.settings.strict), analyse(origins, legacy)
        for cluster in clusters:
            if is_wanted(QUEUE_PIPELINE, [node for each in cluster.pipelines for node, _ in each.stages]):
                plan.add(cluster)
            else:
                plan.leave(cluster)
        migration = plan.migration()
        found = faults(origins, clusters) if any(map(self.settings.reports, CHECK_RULES[1:])) else []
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
