"""Where a record dataset reads a file otherwise than its reader did, and tf.data has no faithful form."""

from collections.abc import Iterable, Iterator

from migrate.model.findings import Note
from migrate.model.legacy import APIS
from migrate.model.pipeline import Cluster
from migrate.semantic import tree

_GAPS = {
    "TextLineDataset": "TextLineDataset removes a carriage return from inside a line, which the reader kept.",
    "FixedLengthRecordDataset": (
        "FixedLengthRecordDataset rejects a file that ends in a partial record, which the reader dropped."
    ),
}
_ADVICE = "`verify` with a target looks for that in your files."


def notices(converted: Iterable[Cluster]) -> Iterator[Note]:
    """Yield a notice at each converted reader whose record dataset reads some files differently."""
    for cluster in converted:
        for node, name in (stage for pipeline in cluster.pipelines for stage in pipeline.stages):
            if name in APIS and (gap := _GAPS.get(APIS[name].dataset)):
                yield tree.note(node, f"{gap} {_ADVICE}")
