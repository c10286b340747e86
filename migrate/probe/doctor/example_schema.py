"""`schema-mismatch` in `Example` records: what the parser asks for, beside what the record holds."""

from __future__ import absolute_import

import difflib
import re

import numpy as np
import tensorflow.compat.v1 as tf
from google.protobuf.message import DecodeError

from ..graph import file_format, live_graph
from ..graph.graphdef import Body, matching_files
from .faults import Fault, made_at
from .messages import cause, count, listed, quoted, text

MYPY = False
if MYPY:
    from typing import Any

    from .bad_record import BadRecord

TYPES = {"bytes_list": "string", "int64_list": "int64", "float_list": "float32"}
MOST_FEATURES = 60
HELP = "make the feature spec agree with the records"


class Feature(object):
    """The name, type and length of one feature, as the parser asks for it or as a record holds it."""

    def __init__(self, name, dtype, length, is_list):
        # type: (str, str | None, int | None, bool) -> None
        """`length` is None if any will do. For a feature list, it is the length of a step."""
        self.name = name
        self.dtype = dtype
        self.length = length
        self.is_list = is_list
        self.is_required = False

    def __str__(self):
        # type: () -> str
        length = "any length" if self.length is None else count(self.length, "value")
        if self.is_list:
            return "feature list of %s, %s a step" % (self.dtype or "no type", length)
        return "%s, %s" % (self.dtype or "no type", length)


def mismatch(parser, error, culprit):
    # type: (Any, BaseException, BadRecord | None) -> Fault
    """Return the fault for a record that does not fit the feature spec, naming each feature that differs."""
    frames = made_at(parser)
    content = np.ravel(np.array(culprit.operand, object))[0] if culprit else None
    if content is None:
        return Fault(
            "schema-mismatch", frames, "a record does not fit the feature spec: " + cause(error), HELP
        )
    held = _stored_features(content)
    if held is None:
        message = "%s is not a serialized Example: it starts with %s" % (culprit, quoted(content, 40))
        return Fault("schema-mismatch", frames, message, "use the reader and the parser that fit the file")
    problems = [_problem(asked, held) for asked in _requested_features(parser, cause(error))]
    found = [problem for problem in problems if problem] or [(cause(error), HELP)]
    holds = listed(["%s (%s)" % (feature.name, feature) for feature in held], MOST_FEATURES) or "no features"
    message = "in %s, %s. The record holds: %s" % (culprit, "; ".join(said for said, _ in found), holds)
    return Fault("schema-mismatch", frames, message, found[0][1])


def _problem(asked, held):
    # type: (Feature, list[Feature]) -> tuple[str, str] | None
    """Return what is wrong with one requested feature and what to do, or None if the record fits."""
    named = [feature for feature in held if feature.name == asked.name]
    found = next((feature for feature in named if feature.is_list == asked.is_list), None)
    if found is None and not asked.is_required:
        return None
    if not named:
        near = difflib.get_close_matches(asked.name, [feature.name for feature in held], cutoff=0.5)
        advice = "ask for a key that the records have%s, or give the feature a `default_value`"
        similar = " (the nearest: %s)" % listed(near) if near else ""
        return "the feature '%s' (%s) is missing" % (asked.name, asked), advice % similar
    said = "the feature '%s' is asked for as (%s) but stored as (%s)" % (asked.name, asked, found or named[0])
    if found is None:
        return said, "`parse_single_sequence_example` takes feature lists as `sequence_features`"
    if found.dtype not in (None, asked.dtype):
        return said, "parse it as `tf.%s`, and convert it afterwards" % found.dtype
    if asked.length not in (None, found.length):
        said += ", and only `VarLenFeature` takes any length"
        return said, "give it the shape [%s], or use `VarLenFeature` if the length varies" % found.length
    return None


def _requested_features(parser, complaint):
    # type: (Any, str) -> list[Feature]
    """Return the features that the parser op asks for. `complaint` is the error's text."""
    protos = [op.node_def for op in live_graph.ancestors([parser], live_graph.is_tap)]
    asked = []
    # The defaults of the dense features are the parser's last inputs, but for a debug name.
    inputs = list(parser.inputs)[: -1 if parser.type == "ParseSingleSequenceExample" else None]
    for place, names, types, shapes, _ in file_format.feature_groups(
        Body(protos, matching_files).by_name[parser.name]
    ):
        for at, (name, dtype) in enumerate(zip(names, types)):
            dims = [dim.size for dim in shapes[at].dim] if shapes else [-1]
            length = None if -1 in dims else int(np.prod(dims))
            feature = Feature(text(name), tf.as_dtype(dtype).name, length, place == "list")
            if feature.is_list:
                feature.is_required = bool(re.search(r"[ ']%s[ ']" % re.escape(feature.name), complaint))
            elif length:
                feature.is_required = inputs[at - len(names)].shape.num_elements() == 0
            asked.append(feature)
    return asked


def _stored_features(content):
    # type: (bytes) -> list[Feature] | None
    """Return the features that a record holds, or None if it is not a serialized `Example`."""
    try:
        # An `Example` is a `SequenceExample` that has only a context.
        example = tf.train.SequenceExample.FromString(content)
    except DecodeError:
        return None
    held = [
        _stored_feature(name, feature, False) for name, feature in sorted(example.context.feature.items())
    ]
    for name, steps in sorted(example.feature_lists.feature_list.items()):
        held.append(_stored_feature(name, steps.feature[0] if steps.feature else tf.train.Feature(), True))
    return held


def _stored_feature(name, feature, is_list):
    # type: (str, Any, bool) -> Feature
    field = feature.WhichOneof("kind")
    return Feature(text(name), TYPES.get(field), len(getattr(feature, field).value) if field else 0, is_list)
