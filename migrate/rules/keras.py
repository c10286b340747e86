"""Keras runs a session of its own, in which it starts no queue runner."""

import ast
import re
from collections.abc import Iterator

from migrate.semantic import arguments, tree
from migrate.semantic.origins import Origins
from migrate.semantic.values import Values

RUNS = re.compile(r"(fit|evaluate|predict)(_generator)?|(train|test|predict)_on_batch")
_MODEL = re.compile(r"(tf\.(\w+\.)*)?keras\.(\w+\.)*(Model|Sequential)")


def runs_a_model(origins: Origins, call: ast.Call) -> bool:
    """Whether the call is `fit`, `evaluate`, `predict` or a variant, on what is surely a Keras model."""
    if not isinstance(call.func, ast.Attribute) or not RUNS.fullmatch(call.func.attr):
        return False
    return all(
        isinstance(model, ast.Call) and _MODEL.fullmatch(origins.external(model.func))
        for model in model_of(origins, call)
    )


def model_of(origins: Origins, run: ast.Call) -> Values:
    """Return the values of the model whose method is called."""
    return origins.of(tree.receiver(run))


def inputs_of(origins: Origins, run: ast.Call) -> Iterator[ast.expr]:
    """Yield what may tie a model's run to a queue: its arguments, the model, and the targets of `compile`."""
    yield from run.args[:2]
    yield from (keyword.value for keyword in run.keywords if keyword.arg in ("x", "y"))
    yield tree.receiver(run)
    model = model_of(origins, run)
    for module in (
        origins.program.mentioning("target_tensors", run) if "predict" not in tree.last_name(run.func) else ()
    ):
        for call in filter(None, map(tree.call_of, module.attributes.get("compile", ()))):
            targets = arguments.argument(call, 6, "target_tensors")
            if targets and model_of(origins, call) == model:
                yield targets
