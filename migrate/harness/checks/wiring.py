"""Checks how the script itself reads a pipeline. The samples come from a copy, which the probe sets up."""

from migrate.harness.results import Different, Undecided
from migrate.harness.samples import identity
from migrate.harness.samples.alignment import Pair
from migrate.harness.samples.pairing import Match


class Restarted(Undecided):
    """The new program initializes its iterator again whenever the input ends."""


def notes(match: Match, expects_reads: bool) -> list[str]:
    """Return notes on how the two scripts read a pipeline. Only a run with a target `expects_reads`."""
    found = []
    if any(tap.unstarted for tap in match.old):
        found.append(
            "The old program never starts these queue runners and would hang; they were started for it."
        )
    is_unread = match.new[0].taken_within is None and any(
        tap.reached == "built" for tap in match.old + match.new
    )
    if is_unread and expects_reads:
        found.append(
            "The script built this pipeline but was not seen to read it, so its set-up is unchecked."
        )
    if any(tap.failed for tap in match.old) and not any(tap.failed for tap in match.new):
        found.append("The old program fails when it first reads this pipeline; the new one does not.")
    return found


def check_reads(match: Match) -> None:
    """Raise if the new script does not start its runners, fails at its first read, or splits a batch's
    fields.
    """
    old_failed = any(tap.failed for tap in match.old)
    for tap in match.new:
        if tap.unstarted and not any(old.unstarted for old in match.old):
            raise Different("the new program reads a queue whose runners it has not started, and would hang")
        if tap.unstarted:
            raise Undecided("neither program starts the queue runners")
        if tap.failed and not old_failed:
            raise Different(
                f"the new program fails when it first reads the pipeline: {tap.failed}",
                reason=tap.failed.reason.on_side("new"),
            )
    if len(match.old) != len(match.new) and len({tap.source for tap in match.new}) < len(match.new):
        raise Different(
            "the new program takes the fields of one batch from separate get_next() calls, so they part"
        )


def check_keys(match: Match) -> None:
    """Raise if the two scripts take the batch in dictionaries with other keys."""
    old_keys, new_keys = (
        sorted({key for tap in taps for key in tap.keys}) for taps in (match.old, match.new)
    )
    if old_keys and new_keys and old_keys != new_keys and not match.new[0].taken_within:
        raise Different(
            f"the batch has the keys {', '.join(old_keys)} in the old code, "
            f"and {', '.join(new_keys)} in the new"
        )


def check_restarts(match: Match, pair: Pair) -> None:
    """Raise if the new script alone initializes its iterator again, unless it does so after whole epochs."""
    rewound = next((tap.rewinds[0] for tap in match.new if tap.rewinds), None)
    if not rewound or any(tap.rewinds[:1] == [rewound] for tap in match.old):
        return
    steps, after_end = rewound
    if after_end:
        raise Restarted(
            "the new program restarts its iterator when the input ends, so its epochs cannot be counted"
        )
    epoch = identity.period(identity.example_ids([pair.by_example.old.frozen])[0])
    if not epoch or steps * pair.old.frozen.sizes[0] % epoch:
        raise Different(
            f"the new program initializes its iterator again after {steps} batches, which rewinds the input"
        )
