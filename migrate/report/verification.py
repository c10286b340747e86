"""The result of `verify`, as text and as JSON."""

from dataclasses import asdict
from typing import Any

from rich.console import Console
from rich.text import Text

from migrate.harness.results import PipelineResult, Speed, Verification
from migrate.report.paths import shown

STYLES = {"equivalent": "bold green", "different": "bold red", "undecided": "bold yellow"}


def as_json(verification: Verification) -> dict[str, Any]:
    return {
        "verdict": verification.verdict,
        "detail": verification.detail,
        "pipelines": [_pipeline_json(pipeline) for pipeline in verification.pipelines],
        "not_reached": [{"path": shown(each.path), "line": each.line} for each in verification.not_reached],
        "devices": verification.devices,
        "device_notes": verification.device_notes,
        "tensorflow": verification.tensorflow,
        "reproduce": verification.reproduce,
    }


def _pipeline_json(pipeline: PipelineResult) -> dict[str, Any]:
    speeds = {"old": pipeline.old_speed, "new": pipeline.new_speed}
    return {
        "path": shown(pipeline.path),
        "line": pipeline.line,
        "verdict": pipeline.verdict,
        "detail": pipeline.detail,
        "evidence": _evidence(pipeline),
        "batches": pipeline.batches,
        "notes": list(pipeline.notes),
        "difference": asdict(pipeline.difference) if pipeline.difference else None,
        "speed": {side: asdict(speed) if speed else None for side, speed in speeds.items()},
    }


def _evidence(pipeline: PipelineResult) -> str:
    return pipeline.evidence + (", on synthetic data" if pipeline.synthetic else "")


def print_text(verification: Verification, console: Console) -> None:
    for line in lines(verification):
        console.print(line)


def lines(verification: Verification) -> list[Text]:
    found = [line for pipeline in verification.pipelines for line in (*_pipeline_lines(pipeline), Text())]
    found += [Text(f"not reached: {shown(each.path)}:{each.line}") for each in verification.not_reached]
    notes = verification.device_notes
    devices = [
        f"{name} {status}" + (f" ({notes[name]})" if name in notes else "")
        for name, status in verification.devices.items()
    ]
    found.append(Text(f"TensorFlow {verification.tensorflow}: {', '.join(devices)}"))
    if verification.detail:
        found.append(Text(verification.detail))
    if verification.reproduce:
        found.append(Text(f"reproduce: {verification.reproduce}"))
    return [*found, Text.assemble("verdict: ", (verification.verdict, STYLES[verification.verdict]))]


def _pipeline_lines(pipeline: PipelineResult) -> list[Text]:
    place = f"{shown(pipeline.path)}:{pipeline.line}"
    found = [
        Text.assemble((place, "bold"), ": ", (pipeline.verdict, STYLES[pipeline.verdict])),
        Text(f"  {pipeline.detail}"),
    ]
    difference = pipeline.difference
    if difference and difference.old not in pipeline.detail:
        where = f"batch {difference.batch}, {difference.field}"
        found.append(Text(f"  first at {where}: old {difference.old}, new {difference.new}"))
    if pipeline.evidence != "none":
        found.append(Text(f"  evidence: {_evidence(pipeline)}; {pipeline.batches} batches"))
    for side, speed in (("old", pipeline.old_speed), ("new", pipeline.new_speed)):
        if speed:
            found.append(Text(f"  {side}: {_speed(speed)}", "dim"))
    return found + [Text(f"  note: {note}") for note in pipeline.notes]


def _speed(speed: Speed) -> str:
    rate = f"{speed.examples_per_second:,.0f} examples/s, " if speed.examples_per_second else ""
    return f"{rate}first batch after {speed.seconds_to_first_batch:.2f} s"
