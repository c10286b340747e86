"""The project as it reads after some rounds of edits, and which of its iterators those edits made."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from pathlib import Path

from migrate.editing.fresh_names import Names
from migrate.model.edits import Edit, MadeIterator
from migrate.model.findings import FileChange, Note, Place
from migrate.semantic import tree
from migrate.semantic.origins import Origins
from migrate.semantic.program import Program
from migrate.source.text import Source

_MAKER = re.compile(r"make_(?:one_shot|initializable)_iterator\((?:\s*([\w.]+)\s*\))?")


class _Copy(Program):
    """Shares the trees of the files that stay. No edit here changes who imports whom."""

    def __init__(self, program: Program) -> None:
        own = {name: value.copy() for name, value in vars(program).items() if isinstance(value, dict)}
        vars(self).update(vars(program) | own)


class Revision:
    def __init__(self, program: Program) -> None:
        self._old, self.program = program, _Copy(program)
        self.origins, self.names = Origins(self.program), Names(self.program)
        # For each call of an iterator's maker in a changed file, what is known if it is ours.
        self._made: dict[Path, list[MadeIterator | None]] = {}

    def source(self, path: Path, old: bool = False) -> Source:
        module = (self._old if old else self.program).module(path)
        assert module
        return module.source

    def apply(self, edits: Sequence[Edit], made: Mapping[Edit, Sequence[MadeIterator]]) -> None:
        """`made` holds the iterators in the text of each edit, as `in_edits` gives them."""
        for path in sorted({each.path for each in edits}):
            source, own = self.source(path), [each for each in dict.fromkeys(edits) if each.path == path]
            starts = [each.start() for each in _MAKER.finditer(source.text)]
            known = zip(starts, self._made.get(path, [None] * len(starts)), strict=True)
            found = [
                ((at, at + 1), each) for at, each in known if not any(e.start <= at < e.end for e in own)
            ]
            for edit in own:
                new: Sequence[MadeIterator | None] = made.get(edit) or [
                    None for _ in _MAKER.finditer(edit.text)
                ]
                found += [((edit.start, edit.end), each) for each in new]
            self._made[path] = [each for _, each in sorted(found, key=lambda pair: pair[0])]
            self.program.update(path, source.apply(own))
        self.origins, self.names = Origins(self.program), Names(self.program)

    def iterators(self) -> Iterator[tuple[ast.Call, MadeIterator]]:
        for path, made in sorted(self._made.items()):
            source = self.source(path)
            spelled = tree.index_of(source.tree).attributes
            makers = [e for name in spelled if _MAKER.match(f"{name}(") for e in spelled[name]]
            calls = {source.end(each) - len(each.attr): tree.call_of(each) for each in makers}
            for found, each in zip(_MAKER.finditer(source.text), made, strict=True):
                if each and (call := calls.get(found.start())):
                    yield call, each

    def files(self) -> tuple[FileChange, ...]:
        found = [
            FileChange(each, self.source(each, old=True).raw, self.source(each).raw) for each in self._made
        ]
        return tuple(sorted((each for each in found if each.before != each.after), key=lambda e: e.path))

    def note(self, node: ast.expr | ast.stmt, text: str) -> Note:
        """At the line of the old code from which the node's line came."""
        new = tree.source_of(node)
        old, line = self.source(new.path, old=True), node.lineno - 1
        before, after = ([each.strip() for each in source.lines] for source in (old, new))
        matcher = SequenceMatcher(None, before, after, autojunk=False)
        first, last, start = next((a, b, c) for _, a, b, c, d in matcher.get_opcodes() if c <= line < d)
        line = min(first + line - start, max(last - 1, first), len(old.lines) - 1)
        place: Place = old.place(
            ast.Pass(lineno=line + 1, col_offset=0, end_lineno=line + 1, end_col_offset=0)
        )
        return Note(place, text, old.lines[line])


def in_edits(edits: Sequence[Edit], made: Sequence[MadeIterator]) -> dict[Edit, list[MadeIterator]]:
    """Finds each iterator in the text. Those of one dataset are in the order of the code they replace."""
    waiting: dict[tuple[Path, str], list[MadeIterator]] = defaultdict(list)
    for each in sorted(made, key=lambda each: each.position):
        waiting[each.path, each.dataset if re.fullmatch(r"[\w.]+", each.dataset) else ""].append(each)
    spelled = [(edit, name) for edit in sorted(set(edits)) for name in _MAKER.findall(edit.text)]
    keys = [(edit.path, name) for edit, name in spelled]
    if any(keys.count(each) != len(waiting[each]) for each in keys):
        return {}
    found: dict[Edit, list[MadeIterator]] = defaultdict(list)
    for edit, name in spelled:
        found[edit].append(waiting[edit.path, name].pop(0))
    return found
