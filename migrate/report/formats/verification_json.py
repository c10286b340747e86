"""The result of `verify` as JSON."""

from dataclasses import asdict
from typing import Any

from migrate.harness.results import GraphDifference, PipelineResult, Verification
from migrate.report import messages, protection, synthetic_setup
from migrate.report.paths import shown


def as_json(verification: Verification) -> dict[str, Any]:
    """Return the JSON fields of a verification."""
    return {
        "verdict": verification.verdict,
        "detail": verification.detail,
        "pipelines": [_pipeline_json(pipeline) for pipeline in verification.pipelines],
        "not_reached": [
            {"path": shown(gap.path), **_cell(gap.cell), "line": gap.line} for gap in verification.not_reached
        ],
        "devices": verification.devices,
        "device_notes": verification.device_notes,
        "tensorflow": verification.tensorflow,
        "new_tensorflow": verification.new_tensorflow,
        "interpreter": verification.interpreter,
        "through_compat": list(verification.through_compat),
        "reproduce": verification.reproduce,
        "protection": protection.as_json(verification.protection),
    }


def _cell(cell: int | None) -> dict[str, int]:
    """Return the field "cell" for a place in a notebook, and no field otherwise."""
    return {} if cell is None else {"cell": cell}


def _pipeline_json(pipeline: PipelineResult) -> dict[str, Any]:
    speeds = {"old": pipeline.old_speed, "new": pipeline.new_speed}
    return {
        "path": shown(pipeline.path),
        **_cell(pipeline.cell),
        "line": pipeline.line,
        "verdict": pipeline.verdict,
        "detail": pipeline.detail,
        "evidence": messages.evidence(pipeline),
        "same_graph": pipeline.same_graph,
        "graph_difference": _graph_json(pipeline.graph_difference) if pipeline.graph_difference else None,
        "batches": pipeline.batches,
        "made_up": synthetic_setup.as_json(pipeline.setup),
        "notes": list(pipeline.notes),
        "difference": asdict(pipeline.difference) if pipeline.difference else None,
        "speed": {side: asdict(speed) if speed else None for side, speed in speeds.items()},
    }


def _graph_json(difference: GraphDifference) -> dict[str, Any]:
    """Return the JSON for the first place where the old and the new graph differ."""
    sides = {
        side: {
            "what": part.what,
            "path": part.place and shown(part.place[0]),
            **_cell(part.cell),
            "line": part.place and part.place[1],
        }
        for side, part in (("old", difference.old), ("new", difference.new))
    }
    return {**sides, "remark": difference.remark}
