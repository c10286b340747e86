"""Where the dataset that several towers share is built, and what sharing it changes."""

from dataclasses import replace

from migrate.analysis.messages.changes import change
from migrate.model.findings import ChangeKind
from migrate.model.pipeline import Body, Stream, Towers, TowersKind
from migrate.semantic import tree


def place_towers(stream: Stream) -> Stream:
    """Return the stream with the change that sharing it makes, and with a loop's dataset moved above that
    loop.
    """
    first = stream.branches[0].exits[0]
    if stream.forks:
        text = f"The batchers of {tree.where(first.node)} split one endless stream. Each now reads all of it."
        return replace(stream, changes=(*stream.changes, change(ChangeKind.OWN_ITERATOR, first.node, text)))
    if not first.towers:
        return stream
    text = (
        f"The consumers of {tree.where(first.node)} now split the batches of one iterator, not the examples."
    )
    stream = replace(stream, changes=(*stream.changes, change(ChangeKind.ORDER, first.node, text)))
    return _above_loop(stream, first.towers) if first.has_towers(TowersKind.LOOP) else stream


def _above_loop(stream: Stream, towers: Towers) -> Stream:
    """Return the stream with its entries, its function and its exit placed above the loop of towers."""
    loop, [branch] = towers.home, stream.branches
    body: Body = branch.body
    if body.after and tree.contains(loop, body.after):
        body = replace(body, after=None)
    named = tuple(
        replace(named, hoisted_above=loop)
        if named.statement and tree.contains(loop, named.statement)
        else named
        for named in stream.named_entries
    )
    exits = (replace(branch.exits[0], statement=loop),)
    return replace(stream, named_entries=named, branches=(replace(branch, exits=exits, body=body),))
