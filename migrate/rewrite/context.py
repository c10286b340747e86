"""What all parts of one change set's rewrite share: its cluster, and what has been written so far."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from migrate.analysis.messages.changes import change
from migrate.analysis.tf import sessions
from migrate.editing.draft import Lines
from migrate.editing.fresh_names import Names
from migrate.model.dataset import Condition, DatasetPlan
from migrate.model.declined import Declined
from migrate.model.findings import BranchTaken, Change, ChangeKind, PrintedStep
from migrate.model.legacy import LegacyCall
from migrate.model.pipeline import Cluster, Entry, Stream, Vectorized
from migrate.rewrite.file_style import Drafting
from migrate.rewrite.spelling import uses_compat
from migrate.semantic import tree
from migrate.semantic.origins import Origins
from migrate.source.settings import Settings

# What is written in one go: a producer, a stream, or an entry that no stage follows.
Part = LegacyCall | Stream | Entry


@dataclass(eq=False)
class PendingPlan:
    """A plan that is not printed yet, since the next one may take it along."""

    name: str
    plan: DatasetPlan
    statement: ast.stmt
    # Where its lines go otherwise, and where its steps go on record.
    slot: Lines
    record: list[PrintedStep]
    position: int
    # How many of its steps the statement added to an earlier plan.
    own_steps: int | None
    # A plan with a map of the owner's code waits for this statement only, as that code may read anything.
    until: ast.stmt | None = None
    # A variable of its earlier steps, which the whole chain may be assigned to.
    free: str = ""
    # The attribute that it is assigned to, which is no longer set if the next plan takes it along.
    attribute: ast.Attribute | None = None


class Context(Drafting):
    """The cluster, the settings, and the changes and steps that its rewrite has produced so far."""

    def __init__(
        self,
        origins: Origins,
        cluster: Cluster,
        names: Names,
        vectorized: Vectorized,
        settings: Settings,
        stores_arrays_once: bool,
    ) -> None:
        self.uses_compat = uses_compat(origins, [call.node.func for call in cluster.calls.values()])
        super().__init__(origins, names, self.uses_compat)
        self.cluster, self.tf2, self.distributes = cluster, settings.tf2, settings.distribute
        self.vectorized, self.is_tuned = vectorized, settings.vectorize
        # A one-shot iterator would put a second copy of large arrays in the graph.
        self.stores_arrays_once = stores_arrays_once
        self.changes: list[Change] = []
        self.printed: dict[Part, list[PrintedStep]] = {}
        self.steps: list[PrintedStep] = []
        # How many shuffles have been given a seed.
        self.seeds = 0
        self.waiting: list[PendingPlan] = []
        # The old name of each variable that has a new one.
        self.old_names: dict[str, str] = {}
        # What tells the pipeline that is being written from those beside it, such as "train".
        self.role = ""
        # The sources whose assertions still run.
        self.guarded: set[ast.AST] = set()

    @property
    def needs_initializer(self) -> bool:
        return self.cluster.needs_initializer or self.stores_arrays_once

    @cached_property
    def managed_sessions(self) -> list[ast.Call]:
        return sessions.managed_sessions(self.origins, self.cluster.pipelines[0].node)

    def begin(self, part: Part) -> None:
        """Attribute the steps that are printed from now on to this part of the cluster."""
        self.steps, self.role = self.printed.setdefault(part, []), ""

    def record_step(self, name: str, arguments: str, at: ast.AST, condition: Condition | None = None) -> None:
        """Note a printed step, with the branches around it, for the report."""
        branches = [*self._branches_around(at), *filter(None, [condition])]
        taken = tuple(BranchTaken(" ".join(branch.test.split()), branch.is_else) for branch in branches)
        self.steps.append(PrintedStep(name, " ".join(arguments.split()), taken))

    def _branches_around(self, node: ast.AST) -> Iterator[Condition]:
        for outer, inner in pairwise(tree.enclosing(node)):
            if isinstance(outer, ast.If) and not self.draft(outer).is_removed(outer):
                yield Condition(tree.text_of(outer.test), is_else=inner in outer.orelse)

    def list_change(self, kind: ChangeKind, node: tree.Located, text: str) -> None:
        """Record a change of behaviour for the finding."""
        self.changes.append(change(kind, node, text))


def needs_statements(node: ast.expr | ast.stmt) -> Declined:
    """Return the refusal for a call that stands where no statement can be inserted."""
    reason = "this stands in a comprehension, lambda or condition, and its rewrite needs statements"
    return Declined(node, reason, "Make it a statement of its own, then run fix again.")
