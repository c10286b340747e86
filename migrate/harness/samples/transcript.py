"""Reads the events of the probe's journal into the records of `observations.py`."""

from migrate.harness.samples.observations import (
    Field,
    GraphSummary,
    PortingGap,
    ProgramError,
    Runtime,
    Shuffle,
    Side,
    Tap,
    as_frames,
)
from migrate.launch.process import Event, Transcript
from migrate.probe.protocol import EntryReport, EventKind

# The keys of an event that become fields of a `Tap` as they are.
_PLAIN_KEYS = (
    "later_ops", "step", "group", "rank", "source", "graph", "reached", "problem", "synthetic", "keys",
    "created", "built_within", "taken_within", "worker_epochs", "hides_device", "exported", "pass_files",
    "cache_size",
)  # fmt: skip


def read_runtime(event: Event) -> Runtime:
    """Return what a survey found out about an interpreter."""
    return Runtime(**{name: value for name, value in event.items() if name != "event"})


def read_side(transcript: Transcript) -> Side:
    """Return what one run of a target showed: its pipelines, and how it ended."""
    taps: dict[int, Tap] = {}
    for event in transcript.events:
        match event["event"]:
            case EventKind.TAP:
                taps[event["pipeline"]] = _read_tap(event)
            case EventKind.LATER_USE:
                taps[event["pipeline"]].uses.append(_read_tap(event))
            case EventKind.READ_FAILED:
                taps[event["pipeline"]].failed = ProgramError.from_dict(event["error"])
            case EventKind.RUNNERS_NOT_STARTED:
                taps[event["pipeline"]].unstarted = True
            case EventKind.REWOUND:
                taps[event["pipeline"]].rewinds.append((event["steps"], event["ended"]))
            case EventKind.EXHAUSTED:
                taps[event["pipeline"]].ends += 1
            case EventKind.END:
                return _read_end(event, [*taps.values()])
    if transcript.timed_out:
        return Side("hung", [*taps.values()])
    if transcript.death:
        return Side("died", [*taps.values()], ProgramError(transcript.death, ""))
    # The script left through os._exit(0).
    return Side("ended", [*taps.values()])


def _read_end(event: Event, taps: list[Tap]) -> Side:
    for tap in taps:
        tap.is_final = event["outcome"] == "ended"
    gaps = event.get("porting_gaps", ())
    return Side(
        event["outcome"],
        taps,
        event["error"] and ProgramError.from_dict(event["error"]),
        event["steps"],
        event["graphs"],
        event["escaped"],
        as_frames(event.get("stack", [])),
        EntryReport.from_dict(event["entry"] or {}),
        tuple(PortingGap(gap["kind"], ProgramError.from_dict(gap["error"]), gap["within"]) for gap in gaps),
    )


def _read_tap(event: Event) -> Tap:
    return Tap(
        number=event["pipeline"],
        frames=as_frames(event["frames"]),
        fields=[Field(**described) for described in event["fields"]],
        stages=frozenset(as_frames(event.get("stages", []))),
        summary=_read_summary(event["summary"]) if "summary" in event else None,
        error=ProgramError.from_dict(event["error"]) if "error" in event else None,
        **{name: event[name] for name in _PLAIN_KEYS if name in event},
    )


def _read_summary(summary: Event) -> GraphSummary:
    shuffles = [Shuffle(**described) for described in summary["shuffles"]]
    tables = [tuple(table) for table in summary["tables"]]
    return GraphSummary(
        **{**summary, "shuffles": shuffles, "files": dict(summary["files"]), "tables": tables}
    )
