"""A pipeline's graph as the probe exports it. See `probe/verify/export.py`."""

import base64
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# A node's name, and the number of one of its outputs.
Output = tuple[str, int]
# A static shape. None stands for an unknown rank, or an unknown size.
Shape = tuple[int | None, ...] | None
Place = tuple[Path, int]


@dataclass(frozen=True, eq=False)
class Node:
    """An op of the graph or of one of its functions."""

    name: str
    op: str
    inputs: list[Output]
    controls: list[str]
    attrs: dict[str, Any]
    # The attributes that have their default values.
    defaulted: list[str]
    outputs: int
    # For each output. Empty if they are not known.
    shapes: list[Shape]
    is_stateful: bool
    # Whether the op comes from a library of the project's own.
    is_custom: bool
    # The line of the user's code that made it.
    place: Place | None
    # For a `py_func`, a digest of its Python, if that could be read.
    python: str | None

    @property
    def kind(self) -> str:
        """The op without its version: "ShuffleDatasetV3" is a "ShuffleDataset"."""
        has_version = self.op[-2:-1] == "V" and self.op[-1].isdigit()
        return (self.op[:-2] if has_version else self.op).removeprefix("Experimental")

    def shape(self, output: int = 0) -> Shape:
        """Return the static shape of an output, or None if it is unknown."""
        return self.shapes[output] if self.shapes else None


@dataclass(frozen=True)
class Function:
    """A function of the graph's library, such as the body of a map."""

    parameters: list[str]
    nodes: dict[str, Node]
    results: list[Output]
    # The nodes that run whether or not a result needs them.
    effects: list[str]


@dataclass(frozen=True)
class Graph:
    """The ops that feed one tap, with their functions."""

    nodes: dict[str, Node]
    functions: dict[str, Function]
    tap: str
    # For each field of the tap, its tensor, or the three parts of a sparse one.
    fields: list[list[Output]]
    # For each queue the ops that its runners run, and for each iterator its initializer.
    feeders: dict[str, list[str]]
    # How many threads run each of those ops.
    threads: dict[str, int]

    def users(self, name: str) -> list[Node]:
        """Return the top-level nodes that take an output of the named one."""
        return [node for node in self.nodes.values() if any(source == name for source, _ in node.inputs)]


def load(path: str) -> Graph:
    """Read the graph that the probe has saved at a path."""
    data = json.loads(Path(path).read_text())
    functions = {
        name: Function(
            found["parameters"], _nodes(found["nodes"]), _outputs(found["results"]), found["effects"]
        )
        for name, found in data["functions"].items()
    }
    fields = [_outputs(parts) for parts in data["fields"]]
    return Graph(_nodes(data["nodes"]), functions, data["tap"], fields, data["feeders"], data["threads"])


def _nodes(listed: list[dict[str, Any]]) -> dict[str, Node]:
    nodes = {}
    for node in listed:
        node["inputs"] = _outputs(node["inputs"])
        node["shapes"] = [as_shape(shape) for shape in node["shapes"]]
        node["place"] = node["place"] and (Path(node["place"][0]), node["place"][1])
        nodes[node["name"]] = Node(**node)
    return nodes


def _outputs(listed: list[list[Any]]) -> list[Output]:
    return [(name, number) for name, number in listed]


def as_shape(listed: list[int | None] | None) -> Shape:
    """Return a shape from JSON as a tuple."""
    return None if listed is None else tuple(listed)


def array_of(tensor: dict[str, Any]) -> Array | None:
    """Return the value of a tensor attribute, or None if only its digest was sent."""
    if "texts" in tensor:
        return np.array([text.encode("latin-1") for text in tensor["texts"]], object).reshape(tensor["shape"])
    if "data" in tensor:
        return np.frombuffer(base64.b64decode(tensor["data"]), tensor["dtype"]).reshape(tensor["shape"])
    return None
