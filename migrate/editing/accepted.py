"""The edits that a run has accepted so far, and what the files look like with them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from migrate.editing.draft import Draft
from migrate.editing.safety import Inspector
from migrate.model.edits import Edit
from migrate.semantic.program import Program
from migrate.source.text import Source


class AcceptedEdits:
    """Edits of the original text, by file. None overlaps another."""

    def __init__(self, program: Program) -> None:
        self._program, self._inspector = program, Inspector()
        self.by_file: dict[Path, list[Edit]] = defaultdict(list)

    @property
    def edits(self) -> tuple[Edit, ...]:
        return tuple(edit for edits in self.by_file.values() for edit in edits)

    def source(self, path: Path) -> Source:
        """Return the file as it was before the edits."""
        module = self._program.module(path)
        assert module
        return module.source

    def add(self, edits: Iterable[Edit]) -> None:
        """Accept the edits, with no check."""
        for edit in edits:
            self.by_file[edit.path].append(edit)

    def add_if_sound(self, draft: Draft) -> bool:
        """Accept the draft's edits, unless they overlap others or leave a flaw. Return whether it did."""
        others = self.by_file.get(draft.source.path, [])
        edits = [piece for edit in draft.edits() for piece in edit.around(others)]
        if not edits or self.overlap(edits) or self.flaw(draft.source.path, edits):
            return False
        self.add(edits)
        return True

    def overlap(self, edits: Sequence[Edit]) -> bool:
        """Whether any of the edits overlaps an accepted one, or another of them."""
        return any(edit.overlaps(other) for edit in edits for other in self._with(edits, edit.path))

    def flaw(self, path: Path, more: Sequence[Edit] = ()) -> str:
        """Return what would be wrong with the file after the accepted edits and these, or ""."""
        return self._inspector.flaw(self.source(path), self._with(more, path))

    def newly_unused(self, path: Path) -> tuple[frozenset[str], frozenset[str]]:
        """Return the imports and the local variables of the file that the edits leave without a use."""
        return self._inspector.newly_unused(self.source(path), self.by_file[path])

    def text_after(self, path: Path) -> str:
        """Return the file's code with the edits, for searching. It need not be readable or changed."""
        if path not in self.by_file and path.suffix != ".ipynb":
            return self._program.code[path].decode("latin-1")
        if not self._program.module(path):
            return ""
        return self._inspector.text_after(self.source(path), self.by_file.get(path, ()))

    def _with(self, edits: Sequence[Edit], path: Path) -> list[Edit]:
        return [*self.by_file.get(path, ()), *(edit for edit in edits if edit.path == path)]
