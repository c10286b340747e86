"""Gives the verdict on one pipeline, from the samples of both sides."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from migrate.harness import galleries
from migrate.harness.checks import content, devices, graph_match, mixing, structure, values
from migrate.harness.graphs.compare import Comparison
from migrate.harness.request import Depth
from migrate.harness.results import (
    CheckFailure,
    Different,
    DifferentEnd,
    Evidence,
    Gallery,
    NeedsSample,
    Speed,
    Undecided,
    Verdict,
)
from migrate.harness.samples import alignment, dataset_pairing, identity
from migrate.harness.samples.alignment import Pair, Sample
from migrate.harness.samples.observations import Stream, Tap
from migrate.harness.samples.pairing import Match

# A loss of speed by this factor gets a note. Smaller ones are within the noise of a short sample.
MUCH_SLOWER = 4

NOT_READ = "The script built this pipeline but was not seen to read it, so its set-up is unchecked."


class FailsAlike(Undecided):
    """Both pipelines refuse their input with the same kind of error, before any batch."""


class _Stalls(Undecided):
    """A pipeline gave no batch in the time allowed."""


@dataclass
class Judgement:
    objections: list[CheckFailure] = field(default_factory=list)
    device_objection: CheckFailure | None = None
    device_checked: bool = False
    evidence: Evidence = "none"
    shown: str = ""
    batches: int = 0
    notes: list[str] = field(default_factory=list)
    speeds: tuple[Speed | None, Speed | None] = (None, None)
    galleries: tuple[Gallery, ...] = ()
    pair: Pair | None = None
    graphs: Comparison | None = None

    @property
    def verdict(self) -> Verdict:
        return self.objection.verdict if self.objection else "equivalent"

    @property
    def objection(self) -> CheckFailure | None:
        """The weightiest: a difference before a doubt, and one with values before one without."""
        found = [*self.objections, *filter(None, [self.device_objection])]
        return min(found, key=lambda each: not isinstance(each, Different), default=None)

    def attempt(self, check: Callable[..., object], *arguments: object) -> None:
        """Run a check, and keep its objection."""
        try:
            check(*arguments)
        except CheckFailure as objection:
            self.objections.append(objection)


def judge(match: Match, depth: Depth, device: str | None) -> Judgement:
    graphs = graph_match.compare_match(match)
    judgement = Judgement(graphs=graphs)
    _note_wiring(match, judgement)
    for check in (_check_wiring, _check_keys, _check_odd_files):
        judgement.attempt(check, match)
    before = len(judgement.objections)
    if depth != "short":
        _judge_samples(match, judgement, depth == "deep", device)
        judgement.attempt(graph_match.check_flow, graphs)
    elif graphs.is_same:
        judgement.attempt(_judge_short_sample, match, judgement, device)
    else:
        judgement.objections.append(NeedsSample("the graphs do not settle it"))
    if graphs.is_same:
        _let_graphs_stand(judgement, before)
    return judgement


def _let_graphs_stand(judgement: Judgement, first: int) -> None:
    """Turn the samples' doubts, from the `first` objection on, into notes. What a sample shows stays."""
    kept = Different, NeedsSample, _Stalls
    doubts = [objection for objection in judgement.objections[first:] if not isinstance(objection, kept)]
    judgement.objections = [objection for objection in judgement.objections if objection not in doubts]
    if doubts and not judgement.pair:
        judgement.notes.append(f"No batch was compared: {doubts[0]}.")
    elif doubts:
        judgement.evidence, judgement.shown = "none", ""
        judgement.notes.append(f"The samples alone would not settle it: {doubts[0]}.")
    judgement.shown = "; ".join(filter(None, ["the same graph", judgement.shown]))


def _judge_short_sample(match: Match, judgement: Judgement, device: str | None) -> None:
    """Compare a few batches of two pipelines whose graphs are the same."""
    try:
        pair = judgement.pair = _line_up(match)
    except Different as objection:
        raise NeedsSample(str(objection)) from None
    old, new = pair.steady.old, pair.steady.new
    if found := values.in_order(old.ordered, new.ordered, old.fields) or values.same_end(
        old.ordered, new.ordered
    ):
        if not (old.facts.joined or old.facts.interleaved):
            raise NeedsSample(str(found))
        judgement.notes.append("The original leaves the order open, so a few batches could not be compared.")
    else:
        judgement.evidence, judgement.shown = "exact", "the same values in a short sample"
        judgement.batches = min(len(old.ordered.sizes), len(new.ordered.sizes))
        judgement.galleries = galleries.of(pair, is_different=False)
    _note_costs(pair, judgement)
    _check_device(match, pair, judgement, device)


def _judge_samples(match: Match, judgement: Judgement, deep: bool, device: str | None) -> None:
    attempt = judgement.attempt
    try:
        pair = judgement.pair = _line_up(match)
    except CheckFailure as objection:
        judgement.objections.append(objection)
        return

    def check_content() -> None:
        judgement.evidence, judgement.shown = content.check(pair, deep)

    attempt(structure.check_fields, pair)
    attempt(check_content)
    for check in (
        structure.check_length,
        structure.check_sieves,
        partial(structure.check_shuffles, is_made_up=bool(set(match.old[0].synthetic) - {"image", "whole"})),
        mixing.check,
        structure.check_threads,
        structure.check_chances,
        _check_live,
        _check_file_ends,
    ):
        attempt(check, pair)
    attempt(_check_restarts, match, pair)
    attempt(_check_uses, match, pair)
    _explain(pair, judgement)
    if pair.old.facts.fed:
        _weigh_feeders(pair, judgement)
    judgement.galleries = galleries.of(pair, is_different=isinstance(judgement.objection, Different))
    _check_device(match, pair, judgement, device)
    if any(isinstance(each, _Restarted) for each in judgement.objections):
        # One pass of the dataset is then only a part of the input, and its end says nothing.
        judgement.objections = [each for each in judgement.objections if not isinstance(each, DifferentEnd)]


def _check_device(match: Match, pair: Pair, judgement: Judgement, device: str | None) -> None:
    if device and any(tap.hides_device for tap in match.old + match.new):
        judgement.notes.append(f"The script's own choice of cards leaves it no {device}, so none was tried.")
    elif device:
        judgement.device_checked = True
        try:
            judgement.notes += devices.check(pair, device)
        except CheckFailure as objection:
            judgement.device_objection = objection


def unfit(tap: Tap) -> str | None:
    """Why made-up values and data show nothing about an old pipeline."""
    try:
        sample = _line_up(Match([tap], [tap])).old
    except CheckFailure as objection:
        return str(objection).removesuffix("; without data, try --synthetic")
    if any(
        each.end == "ended" or not identity.is_one_batch(each) for each in (sample.ordered, sample.pinned)
    ):
        return None
    return "every batch is the same, so a comparison would show nothing"


def _line_up(match: Match) -> Pair:
    for name, taps in (("old", match.old), ("new", match.new)):
        for tap in taps:
            if tap.problem:
                raise Undecided(f"the {name} pipeline cannot be sampled: {tap.problem}")
    old, new = alignment.load(match.old), alignment.load(match.new)
    ours, theirs = _trouble(old), _trouble(new)
    if ours:
        alike = theirs and ours.error and theirs.error and ours.error.type == theirs.error.type
        missing = ours.error and ours.error.type == "NotFoundError"
        kind = (
            FailsAlike if alike and not missing and not ours.sizes else Undecided if ours.error else _Stalls
        )
        hint = "; without data, try --synthetic" if missing else ""
        raise kind(f"the old pipeline {_how_it_fails(ours)}{hint}")
    if theirs:
        raise (Different if theirs.error else _Stalls)(f"the new pipeline {_how_it_fails(theirs)}")
    if not old.pinned.sizes:
        if new.pinned.sizes:
            raise Different("the old pipeline ends before its first batch; the new one delivers")
        raise Undecided("both pipelines end before their first batch, so there is nothing to compare")
    if end := not new.pinned.sizes and values.same_end(old.pinned, new.pinned):
        raise end
    if match.new[0].reader is not None:
        return dataset_pairing.line_up(old, new, dataset_pairing.input_function(match.old[0], match.new[0]))
    return alignment.line_up(old, new, zipped=len(match.old) != len(match.new))


def _trouble(sample: Sample) -> Stream | None:
    """A pass that failed for a reason of the pipeline's own. Frozen random ops are the probe's doing."""
    names = ("pinned", "live", "varied") if sample.facts.random else ("ordered", "shuffled", "live")
    streams = [stream for name in names for stream in sample.streams.get(name, [])]
    if sample.facts.random and "ordered" in sample.streams and sample.ordered.rows > sample.pinned.rows:
        streams += [sample.ordered] if sample.ordered.error else []
    return next((stream for stream in streams if stream.end in ("error", "stalled")), None)


def _how_it_fails(stream: Stream) -> str:
    when = f"after {len(stream.sizes)} batches" if stream.sizes else "before its first batch"
    return f"fails {when}: {stream.error}" if stream.error else f"stalls {when}"


def _note_wiring(match: Match, judgement: Judgement) -> None:
    """What the script itself did with the pipeline. The samples come from a copy, which the probe sets up."""
    old_failed = any(tap.failed for tap in match.old)
    if any(tap.unstarted for tap in match.old):
        judgement.notes.append(
            "The old program never starts these queue runners and would hang; they were started for it."
        )
    if match.new[0].reader is None and any(tap.reached == "built" for tap in match.old + match.new):
        judgement.notes.append(NOT_READ)
    if old_failed and not any(tap.failed for tap in match.new):
        judgement.notes.append(
            "The old program fails when it first reads this pipeline; the new one does not."
        )


def _check_keys(match: Match) -> None:
    ours, theirs = (sorted({key for tap in taps for key in tap.keys}) for taps in (match.old, match.new))
    if ours and theirs and ours != theirs and not match.new[0].reader:
        raise Different(
            f"the batch has the keys {', '.join(ours)} in the old code, and {', '.join(theirs)} in the new"
        )


def _check_odd_files(match: Match) -> None:
    """The whole of each file was searched, so this holds beyond the sample."""
    if not any(tap.facts and tap.facts.queues for tap in match.new):
        for tap in match.old:
            if tap.facts and tap.facts.odd_file and not tap.synthetic:
                raise Different(tap.facts.odd_file)


def _check_wiring(match: Match) -> None:
    old_failed = any(tap.failed for tap in match.old)
    for tap in match.new:
        if tap.unstarted and not any(old.unstarted for old in match.old):
            raise Different("the new program reads a queue whose runners it has not started, and would hang")
        if tap.unstarted:
            raise Undecided("neither program starts the queue runners")
        if tap.failed and not old_failed:
            raise Different(f"the new program fails when it first reads the pipeline: {tap.failed}")
    if len(match.old) != len(match.new) and len({tap.source for tap in match.new}) < len(match.new):
        raise Different(
            "the new program takes the fields of one batch from separate get_next() calls, so they part"
        )


class _Restarted(Undecided):
    pass


def _check_restarts(match: Match, pair: Pair) -> None:
    rewound = next((tap.rewinds[0] for tap in match.new if tap.rewinds), None)
    if not rewound or any(tap.rewinds[:1] == [rewound] for tap in match.old):
        return
    steps, after_end = rewound
    if after_end:
        raise _Restarted(
            "the new program restarts its iterator when the input ends, so its epochs cannot be counted"
        )
    epoch = identity.period(identity.example_ids([pair.by_example.old.ordered])[0])
    if not epoch or steps * pair.old.ordered.sizes[0] % epoch:
        raise Different(
            f"the new program initializes its iterator again after {steps} batches, which rewinds the input"
        )


def _check_live(pair: Pair) -> None:
    """With its parallel stages as written, a pipeline without chance must give the pinned batches."""
    old, new = pair.steady.old, pair.steady.new
    settled = not (old.facts.shuffles or old.facts.draws or old.facts.joined or old.facts.threads > 1)
    if (
        not settled
        or new.facts.shuffles
        or new.facts.draws
        or "live" not in new.streams
        or "live" not in old.streams
    ):
        return
    if not values.in_order(old.ordered, old.streams["live"][0], old.fields) and (
        found := values.in_order(new.ordered, new.streams["live"][0], old.fields)
    ):
        raise Different(
            f"with its parallel stages at work, the new pipeline gives other batches: {found}",
            found.difference,
        )


def _check_file_ends(pair: Pair) -> None:
    """A sample of long files never sees what happens where one ends and the next begins."""
    old, new = pair.steady.old, pair.steady.new
    if "heads" not in old.streams or "heads" not in new.streams or old.facts.joined:
        return
    ours, theirs = old.streams["heads"][0], new.streams["heads"][0]
    is_comparable = not ours.error and not values.in_order(old.ordered, new.ordered, old.fields)
    if is_comparable and (theirs.error or (found := values.in_order(ours, theirs, old.fields))):
        cause = f"the new pipeline fails: {theirs.error}" if theirs.error else found
        raise Different(f"where one file ends and the next begins (each was cut short to show that), {cause}")


def _check_uses(match: Match, pair: Pair) -> None:
    """Later runs of the script may take other tensors from the pipeline."""
    if len(match.old) != 1 or len(match.new) != 1 or pair.old.facts.merges_batches:
        return
    if values.in_order(pair.old.ordered, pair.new.ordered, pair.old.fields):
        return
    later: dict[int, Tap] = {use.step: use for use in match.new[0].uses if not use.problem}
    for use in match.old[0].uses:
        if use.step in later and not use.problem:
            old, new = alignment.load([use]), alignment.load([later[use.step]])
            if old.ordered.sizes and new.ordered.sizes and not old.facts.python:
                lined_up = alignment.line_up(old, new)
                structure.check_fields(lined_up)
                if found := values.in_order(lined_up.old.ordered, lined_up.new.ordered, lined_up.old.fields):
                    raise found


def _explain(pair: Pair, judgement: Judgement) -> None:
    old, new = pair.old, pair.new
    judgement.batches = max(
        min(len(ours.sizes), len(theirs.sizes))
        for ours, theirs in ((old.ordered, new.ordered), (old.pinned, new.pinned))
    )
    _note_costs(pair, judgement)
    phrases = [judgement.shown]
    if pair.covered and all("shuffled" in side.streams for side in (old, new)):
        phrases.append("whole examples, mixed as well")
        judgement.evidence = "statistical" if judgement.evidence == "exact" else judgement.evidence
    elif old.facts.shuffles:
        phrases.append("shuffles as large, by the graph")
    phrases.append("both endless" if old.facts.endless and old.ordered.end != "ended" else "the same end")
    judgement.shown = "; ".join(phrases)
    if not pair.covered:
        judgement.notes.append(
            f"The sample holds the first {min(old.ordered.rows, new.ordered.rows)} examples. "
            "File lists, epochs and shuffles beyond it were compared in the graph."
        )
    if old.tail != new.tail:
        judgement.notes.append(
            "Work has moved across the batch, so the tensors that the script consumes were compared."
        )
    seeded = [
        bool(side.facts.shuffles) and all(each.seed for each in side.facts.shuffles) for side in (old, new)
    ]
    if seeded == [True, False]:
        judgement.notes.append("The old shuffles are seeded; the new ones are not.")


def _note_costs(pair: Pair, judgement: Judgement) -> None:
    """Note races in the original, and a large loss of speed or of memory."""
    judgement.speeds = old, new = _speed(pair.old), _speed(pair.new)
    judgement.notes += structure.races(pair.old.facts) + structure.memory(pair.old.facts, pair.new.facts)
    was, now = old and old.examples_per_second, new and new.examples_per_second
    if was and now and was > MUCH_SLOWER * now:
        judgement.notes.append(
            f"In the sample, the old pipeline was {was / now:.0f} times as fast as the new one."
        )


def _weigh_feeders(pair: Pair, judgement: Judgement) -> None:
    """What Python feeds is recorded once on each side, and only its beginning."""
    fed = pair.old.facts.fed
    is_closed = all(end == "closed" for end, _ in fed)
    if cut := [length for end, length in fed if end == "cut"]:
        judgement.shown = judgement.shown.removesuffix("; the same end")
        judgement.notes.append(
            f"The sample holds the first {min(cut)} things that Python fed, and not the end."
        )

    def weighed(objection: CheckFailure) -> CheckFailure:
        if isinstance(objection, DifferentEnd) and not is_closed:
            return Undecided(f"the old feeder was not seen to close its queue, and {objection}")
        if isinstance(objection, Different) and objection.difference and pair.new.facts.feeder_draws:
            return Undecided(f"the feeder draws random numbers, maybe in another order; {objection}")
        return objection

    judgement.objections = [*map(weighed, judgement.objections)]


def _speed(sample: Sample) -> Speed | None:
    live = next(iter(sample.streams.get("timed") or sample.streams.get("live", [])), None)
    if not live or not live.sizes:
        return None
    rate = sum(live.sizes[1:]) / live.later_seconds if live.later_seconds else None
    return Speed(rate, live.first_seconds)
