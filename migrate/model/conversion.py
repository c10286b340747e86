"""The result of rewriting some clusters, before it is applied to any file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from migrate.model.declined import Declined
from migrate.model.edits import ChangeSet, Edit
from migrate.model.findings import Finding, Note
from migrate.model.pipeline import Cluster


@dataclass(frozen=True)
class Conversion:
    """What the rewrite has made of some clusters. A finding counts its change set from 1."""

    findings: tuple[Finding, ...] = ()
    change_sets: tuple[ChangeSet, ...] = ()
    # Those of all change sets, and of the clean-up after them.
    edits: tuple[Edit, ...] = ()
    reader_gaps: tuple[Note, ...] = ()
    # The files from which `start_queue_runners` is removed.
    without_runner_start: tuple[Path, ...] = ()
    converted: tuple[Cluster, ...] = ()
    declined: Mapping[Cluster, Declined] = field(default_factory=dict)
