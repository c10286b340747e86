"""Under `--vectorize`, decodes in parallel ahead of a map whose seeded ops have to run in order."""

import ast
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from migrate.analysis.tf import effects
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tf.workload import workload
from migrate.analysis.vectorize.parts import calls_in
from migrate.editing.revision import Revision
from migrate.model.declined import Declined
from migrate.model.findings import Change, ChangeKind, Note
from migrate.rewrite.file_style import Drafting
from migrate.semantic import tree
from migrate.tuning import fixed_part
from migrate.tuning.chain_edits import ChainEditor
from migrate.tuning.division import changed_signature, divide
from migrate.tuning.fixed_part import FunctionSplit, NotCached

_EXAMPLES_AT_ONCE = 16


class ParallelDecoding:
    """One run of this pass. The random ops still get the examples one at a time, in the old order."""

    def __init__(self, revision: Revision, strict: bool) -> None:
        self._revision, self._strict = revision, strict
        # By change set.
        self.changes: dict[int, list[Change]] = defaultdict(list)
        self.leftovers: list[Note] = []

    def run(self) -> "ParallelDecoding":
        """Divide the maps one at a time, the last first, since each division adds a map behind its own."""
        for path in self._revision.changed:
            for position in reversed(range(len(self._maps(path)))):
                step = self._maps(path)[position]
                with suppress(NotCached, Declined):
                    if split := self._split_of(step):
                        self._write(step, split)
        return self

    def _maps(self, path: Path) -> list[ast.Call]:
        methods = tree.index_of(self._revision.source(path).tree).attributes.get("map", ())
        return sorted(filter(None, map(tree.call_of, methods)), key=tree.end)

    def _split_of(self, step: ast.Call) -> FunctionSplit | None:
        """Return the split of a map of ours that runs in order, if it decodes first and then draws."""
        origins = self._revision.origins
        if not self._revision.author_of(step) or step.keywords or len(step.args) != 1:
            return None
        functions = [value for value in origins.of(step.args[0]) if isinstance(value, tree.Function)]
        if not effects.scan(origins, functions).has(Effect.RANDOM):
            return None
        split = fixed_part.split_of(origins, step)
        is_costly = (
            split and not workload(origins, [call for _, call in calls_in(origins, split.fixed)]).is_light
        )
        return split if is_costly else None

    def _write(self, step: ast.Call, split: FunctionSplit) -> None:
        revision = self._revision
        text, change_set = changed_signature(revision, split), revision.author_of(step) or 0
        drafting = Drafting(revision.origins, revision.names, compat=False)
        rows = [f".map({divide(drafting, split)})"]
        function = drafting.text(step.args[0])
        drafting.draft(step).replace(step.args[0], f"{function}, num_parallel_calls={_EXAMPLES_AT_ONCE}")
        ChainEditor(drafting, step).edit([], rows)
        if (text and self._strict) or revision.flaw(edits := drafting.edits()):
            return
        if text:
            at = revision.note(step, "").place
            listed = f"The pipeline ({at.path.name}:{at.line}) {text}."
            self.changes[change_set].append(Change(ChangeKind.SIGNATURE, at, listed))
        revision.apply(edits, dict.fromkeys(edits, change_set))
