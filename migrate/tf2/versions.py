"""Which TensorFlow the code was written for. A name such as `tf.image.resize` differs between them."""

from collections.abc import Sequence
from typing import NamedTuple

from migrate.model.handover import DatasetIterator
from migrate.rewrite.spelling import uses_compat
from migrate.semantic.origins import Origins

_SWITCHES = "disable_v2_behavior|disable_eager_execution"


class WrittenFor(NamedTuple):
    is_version_2: bool
    is_certain: bool


def written_for(origins: Origins, iterators: Sequence[DatasetIterator], is_ported: bool) -> WrittenFor:
    """Judge by the spelling of the iterators. Code for 1.15 may spell `compat.v1` too.

    `is_ported` says that one of them already stands in the caller of a function that gives a dataset.
    """
    if not iterators or not all(uses_compat(origins, [iterator.call.func]) for iterator in iterators):
        return WrittenFor(is_version_2=False, is_certain=True)
    has_switch = any(origins.program.mentioning(_SWITCHES, iterators[0].call, is_pattern=True))
    return WrittenFor(is_version_2=has_switch or is_ported, is_certain=has_switch)
