"""Turns the events of the doctor's probe into findings and a verdict."""

import linecache
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from migrate.launch.process import Event, Transcript
from migrate.model.findings import Finding, Note, Place, Refusal
from migrate.sandbox.protection import Protection

Verdict = Literal["healthy", "faulty", "undecided"]

SAME_DATA = "does not cure this: a dataset would meet the same data"
IF_CONVERTED = "cures this if it converts the pipeline; `check` says whether it does"
OUTLOOKS = {
    "runners-never-started": IF_CONVERTED,
    "runners-started-too-early": IF_CONVERTED,
    "locals-not-initialized": IF_CONVERTED,
    "variable-from-queue": IF_CONVERTED,
    "placeholder-upstream": "does not cure this: nothing would feed a dataset either",
    "eager-mode": "does not cure this: the code that it writes needs a graph too",
    "no-files": "does not cure this: a dataset would look for the same files",
    "too-few-examples": "does not cure this: a dataset would drop the short batch too",
    "input-error": "does not cure this: a dataset would meet the same error",
    "closed-queue-reused": "does not cure this: a one-shot iterator ends for good too",
    "batch-outside-cond": "does not cure this: each get_next() would stand outside it too",
    "dataset-result-unused": "does not cure this: it leaves tf.data code alone",
    "empty-queue": "does not cure this: a dataset would have nothing to deliver either",
}


@dataclass(frozen=True)
class Diagnosis:
    """The result of `doctor`: a verdict, with the faults or with how the run went."""

    verdict: Verdict
    findings: tuple[Finding, ...] = ()
    # How the run went, if it showed no fault.
    detail: str = ""
    protection: Protection | None = None


def read_diagnosis(transcript: Transcript, entry: Path, timeout: float) -> Diagnosis:
    """Return the diagnosis that a probe's events amount to.

    `entry` is the file to point at when no line of the user's code is known.
    """
    findings = tuple(_finding(event, entry) for event in transcript.events if event["event"] == "fault")
    if findings:
        return Diagnosis("faulty", findings)
    for event in transcript.events:
        if event["event"] == "end":
            return _without_fault(event, timeout)
    if transcript.timed_out:
        return Diagnosis("undecided", detail=f"the program does not respond after {timeout:g} s")
    return Diagnosis("undecided", detail=f"the process ended abruptly: {transcript.death or 'exit status 0'}")


def _without_fault(end: Event, timeout: float) -> Diagnosis:
    """Return the diagnosis of a run that reported no fault, from its last event."""
    where = "".join(f" at {os.path.relpath(path)}:{line}" for path, line in end["frames"][-1:])
    read = "1 batch" if end["batches"] == 1 else f"{end['batches']} batches"
    match end["outcome"]:
        case "ended" if not end["batches"]:
            return Diagnosis("healthy", detail="the program ran to its end, but no session read a batch")
        case "ended":
            return Diagnosis("healthy", detail=f"the program read {read} and ran to its end")
        case "exhausted":
            detail = f"the input ran out after {read}, and the `OutOfRangeError`{where} ended the program"
            return Diagnosis("healthy", detail=detail)
        case "stopped":
            return Diagnosis(
                "healthy", detail=f"the program read {read}, and was stopped after {timeout:g} s"
            )
        case "late":
            detail = f"after {timeout:g} s and {read} the program is still running{where}: {end['detail']}"
            return Diagnosis("undecided", detail=f"{detail}; try a longer --timeout")
        case "crashed":
            detail = f"the program fails{where}, with no input fault to explain it: {end['detail']}"
            return Diagnosis("undecided", detail=detail)
    return Diagnosis("undecided", detail=end["detail"])


def _finding(event: Event, entry: Path) -> Finding:
    """Return a "fault" event as a finding, with whether `fix` would cure it."""
    *callers, frame = event["frames"] or [(entry, 1)]
    main = _note(event["message"], frame)
    related = [_note(text, other) for text, other in event["related"]]
    related += [_note("called from here", caller) for caller in callers[-1:]]
    refusal = Refusal(Note(main.place, OUTLOOKS.get(event["rule"], SAME_DATA)), next_step=event["help"])
    return Finding(
        event["rule"],
        main.place,
        main.text,
        main.source_line,
        refusal=refusal,
        related=tuple(related),
        help=event["help"],
    )


def _note(text: str, frame: Any) -> Note:
    """Return a note at a frame's file and line, with that line's source."""
    path, number = frame
    linecache.checkcache(str(path))
    line = linecache.getline(str(path), number).rstrip()
    return Note(Place(Path(path), number, len(line) - len(line.lstrip()) + 1), text, line)
