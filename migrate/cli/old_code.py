"""The pipelines that `check` finds in the old code of `--before`."""

import tempfile
from dataclasses import replace
from pathlib import Path

from migrate.model.findings import Finding, Migration, Place
from migrate.project import Project
from migrate.report.identity import Identity, identify
from migrate.sandbox.mirror import Overlay
from migrate.source.files import gather


def pipelines_in(project: Project, old: Overlay) -> dict[Finding, Identity]:
    """Return the pipelines of a temporary copy of the old code, at the project's paths."""
    with tempfile.TemporaryDirectory(prefix="tfdata-migrate-") as folder:
        copy = Path(folder).resolve()
        current = {path: path.read_bytes() for path in gather(project.root, []).files if path.is_file()}
        for path, raw in {**current, **old}.items():
            if raw is not None and path.is_relative_to(project.root):
                (goal := copy / path.relative_to(project.root)).parent.mkdir(parents=True, exist_ok=True)
                goal.write_bytes(raw)
        migration: Migration = replace(project, root=copy).migrate()
        found = [finding for finding in migration.findings if finding.is_pipeline]
        identities = identify(found, copy)
    moved = (_moved(finding, copy, project.root) for finding in found)
    return dict(zip(moved, identities, strict=True))


def _moved(finding: Finding, copy: Path, root: Path) -> Finding:
    """Return the finding at the project's paths, with no refusal: it may have been migrated by hand."""

    def at_home(place: Place) -> Place:
        return replace(place, path=root / place.path.relative_to(copy))

    return replace(
        finding,
        place=at_home(finding.place),
        stages=tuple(replace(stage, place=at_home(stage.place)) for stage in finding.stages),
        listed_changes=tuple(
            replace(change, place=at_home(change.place)) for change in finding.listed_changes
        ),
        refusal=None,
    )
