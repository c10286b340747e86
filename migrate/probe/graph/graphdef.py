"""A GraphDef and its functions as one linked graph, to read and to edit."""

from __future__ import absolute_import

import numpy as np
import tensorflow.compat.v1 as tf

from .live_graph import closure, op_definition

MYPY = False
if MYPY:
    from typing import Any, Callable, Iterable, Iterator

DRAWS = (
    "RandomUniform", "RandomUniformInt", "RandomStandardNormal", "TruncatedNormal",
    "ParameterizedTruncatedNormal", "RandomShuffle", "Multinomial", "RandomGamma", "RandomPoisson",
    "RandomPoissonV2", "RandomCrop", "SampleDistortedBoundingBox", "SampleDistortedBoundingBoxV2",
)  # type: tuple[str, ...]  # fmt: skip
PYTHON_CALLS = ("PyFunc", "PyFuncStateless", "EagerPyFunc")  # type: tuple[str, ...]
SHUFFLES = ("ShuffleDataset", "ShuffleAndRepeatDataset")
REPEATS = ("RepeatDataset", "ShuffleAndRepeatDataset")
RECORD_DATASETS = ("TFRecordDataset", "TextLineDataset", "FixedLengthRecordDataset", "CSVDataset")
BATCHERS = (
    "QueueDequeueMany", "QueueDequeueUpTo", "ReaderReadUpTo", "BatchDataset", "PaddedBatchDataset",
    "MapAndBatchDataset", "ParallelBatchDataset", "DenseToSparseBatchDataset",
)  # fmt: skip
INTERLEAVES = ("InterleaveDataset", "ParallelInterleaveDataset", "LegacyParallelInterleaveDataset")
# Inside a function, a reference names the output argument. These are the ops that `add` is used for.
OUTPUT_NAMES = {"Cast": "y", "Add": "z", "Sub": "z", "Mul": "z"}
ARITHMETIC = {
    "Add": np.add, "AddV2": np.add, "Sub": np.subtract, "Mul": np.multiply, "Maximum": np.maximum,
    "Minimum": np.minimum, "Equal": np.equal, "LogicalAnd": np.logical_and, "Select": np.where,
    "SelectV2": np.where, "Size": np.size, "Shape": np.shape, "Range": np.arange, "FloorDiv": np.floor_divide,
}  # type: dict[str, Any]  # fmt: skip


def function_names(proto):
    # type: (Any) -> list[str]
    """Return the names of the functions in a node's attributes, with a `then_branch` first."""
    names = []
    for key in sorted(proto.attr, key=lambda key: (key != "then_branch", key)):
        attr = proto.attr[key]
        names += [attr.func.name] if attr.HasField("func") else [func.name for func in attr.list.func]
    return names


class Node(object):
    """An op of the graph or of a function, linked to its inputs, its users and its functions."""

    def __init__(self, proto, body):
        # type: (Any, Body) -> None
        self.proto = proto
        self.body = body
        self.name = proto.name  # type: str
        self.op = proto.op  # type: str
        # The kind of op, whatever its version: "ShuffleDatasetV3" is a "ShuffleDataset".
        self.kind = self.op[:-2] if self.op[-2:-1] == "V" and self.op[-1].isdigit() else self.op
        self.kind = self.kind.replace("Experimental", "")
        self.references = [ref for ref in proto.input if not ref.startswith("^")]
        # None stands for an argument of the function.
        self.inputs = []  # type: list[Node | None]
        self.users = []  # type: list[Node]
        self.controls = []  # type: list[Node]
        self.bodies = []  # type: list[Body]
        # What fills this queue, or initializes this iterator.
        self.feeders = []  # type: list[Node]

    def value(self, index):
        # type: (int) -> Any
        """Return the value of an input if it follows from constants, and else None."""
        source = self.inputs[index]
        return source.constant() if source else None

    def number(self, index):
        # type: (int) -> int | None
        """Return an input if it is one constant number, as an integer, and else None."""
        value = self.value(index)
        return None if value is None or np.size(value) != 1 else int(np.ravel(value)[0])

    def constant(self):
        # type: () -> Any
        """Return the node's output if it follows from constants and file patterns, and else None."""
        if self.op == "Const":
            return tf.make_ndarray(self.proto.attr["value"].tensor)
        if self.op in ("Identity", "Cast", "RandomShuffle", "StopGradient", "ReadVariableOp"):
            return self.value(0)
        if self.op in ("VariableV2", "VarHandleOp"):
            # Its initializer is in the graph only if the copy runs it, as for `match_filenames_once`.
            assigns = [user for user in self.users if user.op in ("Assign", "AssignVariableOp")]
            return assigns[0].value(1) if assigns else None
        if self.op not in ARITHMETIC and self.op not in ("MatchingFiles", "StridedSlice"):
            return None
        values = [self.value(index) for index in range(len(self.inputs))]
        if any(value is None for value in values):
            return None
        if self.op == "MatchingFiles":
            return self.body.match(values[0])
        if self.op == "StridedSlice":
            picks_one = self.proto.attr["shrink_axis_mask"].i == 1 and np.size(values[1]) == 1
            return values[0][values[1][0]] if picks_one else None
        return np.asarray(ARITHMETIC[self.op](*values))

    def local_ancestors(self):
        # type: () -> set[Node]
        """Return the node and all that it needs within one run of its graph or function."""
        return closure([self], lambda node: [source for source in node.inputs if source] + node.controls)

    def upstream(self):
        # type: () -> set[Node]
        """Return every node that data passes on its way to this node, through queues and functions."""
        return closure([self], _earlier) - {self}

    def contents(self):
        # type: () -> set[Node]
        """Return the nodes of this node's functions, at any depth."""
        return closure([self], lambda node: [inner for body in node.bodies for inner in body.live]) - {self}

    def output_index(self, reference):
        # type: (str) -> int
        """Return the number of this node's output that a reference means."""
        return output_index(reference, lambda name: (op_definition(self.op), self.proto))

    def set_input(self, index, reference):
        # type: (int, str) -> None
        """Replace a data input in the proto.

        A negative index counts from the end. The links stay as they were.
        """
        self.proto.input[index % len(self.references)] = reference

    def become(self, op, inputs, **attrs):
        # type: (str, list[str], Any) -> None
        """Turn the node into another op under the same name, keeping its control inputs."""
        controls = [ref for ref in self.proto.input if ref.startswith("^")]
        self.proto.ClearField("attr")
        self.proto.ClearField("input")
        _fill(self.proto, op, inputs + controls, attrs)

    def add(self, op, inputs, **attrs):
        # type: (str, list[str], Any) -> str
        """Add an op beside this node, and return a reference to its output."""
        proto = self.body.protos.add(name="%s_probe_%d" % (self.name, len(self.body.protos)))
        if not inputs and self.references and not self.body.function:
            # An op without inputs would run outside the loop or branch that this node is in.
            inputs = ["^" + self.references[0].split(":")[0]]
        _fill(proto, op, inputs, attrs)
        return str(
            "%s:%s:0" % (proto.name, OUTPUT_NAMES.get(op, "output")) if self.body.function else proto.name
        )

    def rename_outputs(self, names):
        # type: (list[str]) -> None
        """After `become`, point the references to the old op's named outputs at the new op's outputs."""
        renamed = {
            "%s:%s:0" % (self.name, name): "%s:output:%d" % (self.name, at) for at, name in enumerate(names)
        }
        for proto in self.body.protos:
            proto.input[:] = [renamed.get(reference, reference) for reference in proto.input]
        results = self.body.function.ret if self.body.function else {}
        for key in list(results):
            results[key] = renamed.get(results[key], results[key])

    def add_constant(self, value, dtype):
        # type: (Any, Any) -> str
        """Add a constant beside this node, and return a reference to it."""
        return self.add("Const", [], dtype=dtype, value=tf.make_tensor_proto(value, dtype))

    def type_attr(self, name):
        # type: (str) -> Any
        """Return the dtype that an attribute holds."""
        return tf.as_dtype(self.proto.attr[name].type)


class Body(object):
    """The top-level graph, or one function."""

    def __init__(self, protos, match, function=None, caller=None):
        # type: (Any, Callable[[Any], Any], Any, Node | None) -> None
        self.match = match
        self.protos = protos
        self.function = function
        self.caller = caller
        self.nodes = [Node(proto, self) for proto in protos]
        self.by_name = {node.name: node for node in self.nodes}
        for node in self.nodes:
            node.inputs = [self.find(ref) for ref in node.references]
            controls = [self.find(ref[1:]) for ref in node.proto.input if ref.startswith("^")]
            node.controls = [control for control in controls if control]
            for source in node.inputs:
                if source:
                    source.users.append(node)
        self.results = []  # type: list[Node]
        self.live = self.nodes
        if function is not None:
            self.results = [result for result in map(self.find, function.ret.values()) if result]
            # Only data counts here: TensorFlow 2 ties every stateful op to the result, used or not.
            reached = closure(self.results, lambda node: [source for source in node.inputs if source])
            self.live = [node for node in self.nodes if node in reached]
        # Such code runs once for each iterator, not once for each element.
        self.runs_once = caller is None or caller.op == "OneShotIterator"

    def find(self, reference):
        # type: (str) -> Node | None
        """Return the node that a reference means, or None for an argument of the function."""
        return self.by_name.get(reference.split(":")[0])


class Graph(object):
    """A GraphDef as linked nodes, with those of the functions that it uses."""

    def __init__(self, graph_def, feeders, static_shapes, match):
        # type: (Any, dict[str, list[str]], dict[str, list[Any]], Callable[[Any], Any]) -> None
        """`feeders` names the ops that fill each queue or iterator.

        `match` gives the files for an array of patterns.
        """
        self.graph_def = graph_def
        # Of each top-level node's first output. A GraphDef does not keep what `set_shape` declared.
        self.static_shapes = static_shapes
        self.top = Body(graph_def.node, match)
        self._functions = {function.signature.name: function for function in graph_def.library.function}
        self._bodies = {}  # type: dict[str, Body]
        # In order of creation, with a function's nodes where it is first used.
        self.nodes = list(self._expand(self.top))
        for name, names in feeders.items():
            self.top.by_name[name].feeders = [self.top.by_name[feeder] for feeder in names]

    def _expand(self, body):
        # type: (Body) -> Iterator[Node]
        """Yield a body's nodes, and before each those of the functions that it is the first to use."""
        for node in body.live:
            for name in function_names(node.proto) + [node.op]:
                if name in self._functions and name not in self._bodies:
                    function = self._functions[name]
                    self._bodies[name] = Body(function.node_def, body.match, function, node)
                    for inner in self._expand(self._bodies[name]):
                        yield inner
                if name in self._bodies:
                    node.bodies.append(self._bodies[name])
            yield node

    def of_kind(self, *kinds):
        # type: (str) -> list[Node]
        """Return the nodes of any of these kinds, in order of creation."""
        return [node for node in self.nodes if node.kind in kinds]


def matching_files(patterns):
    # type: (Any) -> Any
    """Return the real files that match an array of patterns, as `MatchingFiles` would."""
    found = [sorted(tf.io.gfile.glob(tf.compat.as_str(pattern))) for pattern in np.ravel(patterns)]
    return np.array([tf.compat.as_bytes(name) for names in found for name in names], object)


def output_lengths(definition, proto):
    # type: (Any, Any) -> list[int]
    """Return how many tensors each output of an op's definition stands for in the node `proto`."""
    lengths = []
    for output in definition.output_arg:
        if output.type_list_attr:
            lengths.append(len(proto.attr[output.type_list_attr].list.type))
        else:
            lengths.append(int(proto.attr[output.number_attr].i) if output.number_attr else 1)
    return lengths


def output_index(reference, look_up):
    # type: (str, Callable[[str], tuple[Any, Any]]) -> int
    """Return the number of the output that a reference such as "node:1" or "node:values:0" means.

    For the second form, which functions use, `look_up` must give the named node's definition and its proto.
    """
    parts = reference.split(":")
    if len(parts) < 3:
        return int(parts[1]) if parts[1:] else 0
    definition, proto = look_up(parts[0])
    position = [output.name for output in definition.output_arg].index(parts[1])
    return sum(output_lengths(definition, proto)[:position]) + int(parts[2])


def _earlier(node):
    # type: (Node) -> list[Node]
    """Return the nodes from which data reaches a node in one step."""
    found = [source for source in node.inputs if source] + node.controls + node.feeders
    found += [result for body in node.bodies for result in body.results]
    body = node.body
    # An argument comes from the inputs of the op that calls the function.
    while None in node.inputs and body.caller:
        found += [source for source in body.caller.inputs if source]
        node, body = body.caller, body.caller.body
    return found


def _fill(proto, op, inputs, attrs):
    # type: (Any, str, list[str], dict[str, Any]) -> None
    """Set a proto's op, and add inputs and attributes to it."""
    proto.op = op
    proto.input.extend(inputs)
    for name, value in attrs.items():
        attr = proto.attr[name]
        if isinstance(value, tf.DType):
            attr.type = value.as_datatype_enum
        elif isinstance(value, list):
            attr.list.type.extend(dtype.as_datatype_enum for dtype in value)
        elif isinstance(value, bytes):
            attr.s = value
        else:
            attr.tensor.CopyFrom(value)
