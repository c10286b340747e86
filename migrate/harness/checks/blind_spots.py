"""Checks on what the frozen pass cannot show: parallel stages, files beyond it, and later uses of a batch."""

from migrate.harness.checks import structure, values
from migrate.harness.results import Different
from migrate.harness.samples import alignment
from migrate.harness.samples.alignment import Pair
from migrate.harness.samples.observations import Tap
from migrate.harness.samples.pairing import Match
from migrate.probe.protocol import Pass


def check_live(pair: Pair) -> None:
    """Raise if a pipeline without chance gives other batches once its parallel stages work as written."""
    old, new = pair.repeatable.old, pair.repeatable.new
    settled = not (old.summary.shuffles or old.summary.draws or old.summary.joined or old.summary.threads > 1)
    if (
        not settled
        or new.summary.shuffles
        or new.summary.draws
        or Pass.LIVE not in new.passes
        or Pass.LIVE not in old.passes
    ):
        return
    if not values.in_order(old.frozen, old.passes[Pass.LIVE][0], old.fields) and (
        found := values.in_order(new.frozen, new.passes[Pass.LIVE][0], old.fields)
    ):
        raise Different(
            f"with its parallel stages at work, the new pipeline gives other batches: {found}",
            found.difference,
        )


def check_file_ends(pair: Pair) -> None:
    """Raise if the sides differ where one file ends and the next begins, in files that were cut short."""
    old, new = pair.repeatable.old, pair.repeatable.new
    if Pass.FILE_BOUNDARIES not in old.passes or Pass.FILE_BOUNDARIES not in new.passes or old.summary.joined:
        return
    old_heads, new_heads = old.passes[Pass.FILE_BOUNDARIES][0], new.passes[Pass.FILE_BOUNDARIES][0]
    is_comparable = not old_heads.error and not values.in_order(old.frozen, new.frozen, old.fields)
    if is_comparable and (new_heads.error or (found := values.in_order(old_heads, new_heads, old.fields))):
        cause = f"the new pipeline fails: {new_heads.error}" if new_heads.error else found
        raise Different(f"where one file ends and the next begins (each was cut short to show that), {cause}")


def check_odd_files(match: Match) -> None:
    """Raise if the old pipeline reads a real file that a dataset would read otherwise, sampled or not."""
    if not any(tap.summary and tap.summary.queues for tap in match.new):
        for tap in match.old:
            if tap.summary and tap.summary.odd_file and not tap.synthetic:
                raise Different(tap.summary.odd_file)


def check_uses(match: Match, pair: Pair) -> None:
    """Raise if the tensors differ that later runs of the script take from the pipeline."""
    if len(match.old) != 1 or len(match.new) != 1 or pair.old.summary.merges_batches:
        return
    if values.in_order(pair.old.frozen, pair.new.frozen, pair.old.fields):
        return
    later: dict[int, Tap] = {use.step: use for use in match.new[0].uses if not use.problem}
    for use in match.old[0].uses:
        if use.step in later and not use.problem:
            old, new = alignment.load([use]), alignment.load([later[use.step]])
            if old.frozen.sizes and new.frozen.sizes and not old.summary.python:
                lined_up = alignment.line_up(old, new)
                structure.check_fields(lined_up)
                if found := values.in_order(lined_up.old.frozen, lined_up.new.frozen, lined_up.old.fields):
                    raise found
