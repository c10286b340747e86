"""Gives the verdict on one pipeline, from the graphs and the samples of both sides."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from rich import filesize

from migrate.harness import galleries
from migrate.harness.checks import (
    blind_spots,
    content,
    delivery,
    devices,
    graph_match,
    mixing,
    structure,
    values,
    wiring,
)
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
from migrate.harness.samples.alignment import Pair, Sample
from migrate.harness.samples.pairing import Match
from migrate.probe.protocol import Pass

# A loss of speed by this factor gets a note. Smaller ones are within the noise of a short sample.
MUCH_SLOWER = 4


@dataclass
class Judgement:
    """What the checks have found about one pair of pipelines."""

    failures: list[CheckFailure] = field(default_factory=list)
    device_failure: CheckFailure | None = None
    device_checked: bool = False
    evidence: Evidence = "none"
    # What the comparison has shown, for the detail of a pass.
    shown: str = ""
    batches: int = 0
    notes: list[str] = field(default_factory=list)
    speeds: tuple[Speed | None, Speed | None] = (None, None)
    galleries: tuple[Gallery, ...] = ()
    pair: Pair | None = None
    graphs: Comparison | None = None

    @property
    def verdict(self) -> Verdict:
        """The verdict of the weightiest failed check, or "equivalent" if none failed."""
        return self.failure.verdict if self.failure else "equivalent"

    @property
    def failure(self) -> CheckFailure | None:
        """The weightiest failed check: the first difference, or else the first doubt."""
        found = [*self.failures, *filter(None, [self.device_failure])]
        return min(found, key=lambda failure: not isinstance(failure, Different), default=None)

    def attempt(self, check: Callable[..., object], *arguments: object) -> None:
        """Run a check, and keep its failure."""
        try:
            check(*arguments)
        except CheckFailure as failure:
            self.failures.append(failure)


def judge(match: Match, depth: Depth, device: str | None) -> Judgement:
    """Compare the graphs of a pair of pipelines, and their samples as far as this depth has any."""
    graphs = graph_match.compare_match(match)
    judgement = Judgement(graphs=graphs)
    for check in (wiring.check_reads, wiring.check_keys, blind_spots.check_odd_files):
        judgement.attempt(check, match)
    before = len(judgement.failures)
    if depth != "short":
        _judge_samples(match, judgement, depth == "deep", device)
        judgement.attempt(graph_match.check_flow, graphs)
    elif graphs.is_same:
        judgement.attempt(_judge_short_sample, match, judgement, device)
    else:
        judgement.failures.append(NeedsSample("the graphs do not settle it"))
    if graphs.is_same:
        _let_graphs_stand(judgement, before)
    judgement.notes += [_size_of_cache(**tap.cache_size) for tap in match.new if tap.cache_size]
    return judgement


def _size_of_cache(examples: int, example_bytes: int, is_all: int) -> str:
    """Say how large a cache will be. Unless `is_all`, the count of its examples was cut short."""
    size = filesize.decimal(examples * example_bytes)
    parts = f"{examples:,} examples of about {example_bytes:,} bytes"
    return (
        f"Expect a cache of {size}: {parts}."
        if is_all
        else f"Expect a cache of over {size}: {parts}, and more."
    )


def _let_graphs_stand(judgement: Judgement, first: int) -> None:
    """Turn the samples' doubts, from the `first` failure on, into notes, since the graphs are the same.

    A difference that a sample shows stays.
    """
    kept = Different, NeedsSample, delivery.Stalls
    doubts = [failure for failure in judgement.failures[first:] if not isinstance(failure, kept)]
    judgement.failures = [failure for failure in judgement.failures if failure not in doubts]
    if doubts and not judgement.pair:
        judgement.notes.append(f"No batch was compared: {doubts[0]}.")
    elif doubts:
        judgement.evidence, judgement.shown = "none", ""
        judgement.notes.append(f"The graphs settle it. The samples alone would not: {doubts[0]}.")
    judgement.shown = "; ".join(filter(None, ["the same graph", judgement.shown]))


def _judge_short_sample(match: Match, judgement: Judgement, device: str | None) -> None:
    """Compare a few batches of two pipelines whose graphs are the same."""
    try:
        pair = judgement.pair = delivery.line_up(match)
    except Different as failure:
        raise NeedsSample(str(failure)) from None
    old, new = pair.repeatable.old, pair.repeatable.new
    if found := values.in_order(old.frozen, new.frozen, old.fields) or values.same_end(
        old.frozen, new.frozen
    ):
        if not (old.summary.joined or old.summary.interleaved):
            raise NeedsSample(str(found))
        judgement.notes.append("The original leaves the order open, so a few batches could not be compared.")
    else:
        judgement.evidence, judgement.shown = "exact", "the same values in a short sample"
        judgement.batches = min(len(old.frozen.sizes), len(new.frozen.sizes))
        judgement.galleries = galleries.of(pair, is_different=False)
    _note_costs(pair, judgement)
    _check_device(match, pair, judgement, device)


def _judge_samples(match: Match, judgement: Judgement, deep: bool, device: str | None) -> None:
    """Run every check on the full samples, and record the outcomes in the judgement."""
    attempt = judgement.attempt
    try:
        pair = judgement.pair = delivery.line_up(match)
    except CheckFailure as failure:
        judgement.failures.append(failure)
        return

    def check_content() -> None:
        judgement.evidence, judgement.shown = content.check(pair, deep)

    attempt(structure.check_fields, pair)
    attempt(check_content)
    for check in (
        structure.check_length,
        structure.check_dropping_steps,
        partial(structure.check_shuffles, is_made_up=bool(set(match.old[0].synthetic) - {"image", "whole"})),
        mixing.check,
        structure.check_threads,
        structure.check_branch_probabilities,
        blind_spots.check_live,
        blind_spots.check_file_ends,
    ):
        attempt(check, pair)
    attempt(wiring.check_restarts, match, pair)
    attempt(blind_spots.check_uses, match, pair)
    _explain(pair, judgement)
    if pair.old.summary.fed:
        _allow_for_feeders(pair, judgement)
    judgement.galleries = galleries.of(pair, is_different=isinstance(judgement.failure, Different))
    _check_device(match, pair, judgement, device)
    if any(isinstance(failure, wiring.Restarted) for failure in judgement.failures):
        # One pass of the dataset is then only a part of the input, and its end says nothing.
        judgement.failures = [
            failure for failure in judgement.failures if not isinstance(failure, DifferentEnd)
        ]


def _check_device(match: Match, pair: Pair, judgement: Judgement, device: str | None) -> None:
    """Check the samples on the accelerator, if there is one and the script has not hidden it."""
    if device and any(tap.hides_device for tap in match.old + match.new):
        judgement.notes.append(f"The script's own choice of cards leaves it no {device}, so none was tried.")
    elif device:
        judgement.device_checked = True
        try:
            judgement.notes += devices.check(pair, device)
        except CheckFailure as failure:
            judgement.device_failure = failure


def _explain(pair: Pair, judgement: Judgement) -> None:
    """Record what the samples have shown: the number of batches, the phrases of the evidence, and notes."""
    old, new = pair.old, pair.new
    judgement.batches = max(
        min(len(old_pass.sizes), len(new_pass.sizes))
        for old_pass, new_pass in ((old.frozen, new.frozen), (old.seeded, new.seeded))
    )
    _note_costs(pair, judgement)
    phrases = [judgement.shown]
    if pair.covered and all(Pass.SHUFFLED in side.passes for side in (old, new)):
        phrases.append("no example is split, and they are mixed as well as before")
        judgement.evidence = "statistical" if judgement.evidence == "exact" else judgement.evidence
    elif old.summary.shuffles:
        phrases.append("shuffles as large, by the graph")
    if old.summary.endless and old.frozen.end != "ended":
        phrases.append("both endless")
    elif all(end != "cut" for end, _ in old.summary.fed):
        phrases.append("the same end")
    judgement.shown = "; ".join(phrases)
    if not pair.covered:
        judgement.notes.append(
            f"The sample holds the first {min(old.frozen.rows, new.frozen.rows)} examples. "
            "File lists, epochs and shuffles beyond it were compared in the graph."
        )
    if old.later_ops != new.later_ops:
        judgement.notes.append(
            "Work has moved across the batch, so the tensors that the script consumes were compared."
        )
    seeded = [
        bool(side.summary.shuffles) and all(shuffle.seed for shuffle in side.summary.shuffles)
        for side in (old, new)
    ]
    if seeded == [True, False]:
        judgement.notes.append("The old shuffles are seeded; the new ones are not.")


def _note_costs(pair: Pair, judgement: Judgement) -> None:
    """Note races in the original, and a large loss of speed or of memory."""
    judgement.speeds = old, new = _speed(pair.old), _speed(pair.new)
    judgement.notes += structure.races(pair.old.summary) + structure.memory(
        pair.old.summary, pair.new.summary
    )
    was, now = old and old.examples_per_second, new and new.examples_per_second
    if was and now and was > MUCH_SLOWER * now:
        judgement.notes.append(
            f"In the sample, the old pipeline was {was / now:.0f} times as fast as the new one."
        )


def _allow_for_feeders(pair: Pair, judgement: Judgement) -> None:
    """Turn into doubts the differences that may come from recording only the start of what Python feeds."""
    fed = pair.old.summary.fed
    is_closed = all(end == "closed" for end, _ in fed)
    if cut := [length for end, length in fed if end == "cut"]:
        judgement.notes.append(
            f"The sample holds the first {min(cut)} things that Python fed, and not the end."
        )

    def softened(failure: CheckFailure) -> CheckFailure:
        if isinstance(failure, DifferentEnd) and not is_closed:
            return Undecided(f"the old feeder was not seen to close its queue, and {failure}")
        if isinstance(failure, Different) and failure.difference and pair.new.summary.feeder_draws:
            return Undecided(f"the feeder draws random numbers, maybe in another order; {failure}")
        return failure

    judgement.failures = [*map(softened, judgement.failures)]


def _speed(sample: Sample) -> Speed | None:
    """Return how fast a side's live pass was, or None if it had none."""
    live = next(iter(sample.passes.get(Pass.LIVE_ON_DEVICE) or sample.passes.get(Pass.LIVE, [])), None)
    if not live or not live.sizes:
        return None
    rate = sum(live.sizes[1:]) / live.later_seconds if live.later_seconds else None
    return Speed(rate, live.first_seconds)
