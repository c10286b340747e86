"""Tells the code of a model from input code."""

import ast
import re
from collections.abc import Iterable

from migrate.analysis.tf import effects
from migrate.analysis.tf.effects import Effect
from migrate.semantic.origins import Origins

_OF_A_MODEL = (Effect.SESSION, Effect.VARIABLE, Effect.PLACEHOLDER)
_MODEL_LIBRARIES = re.compile(r"tf\.(contrib\.(rnn|learn|\w*seq2seq)|train|keras|estimator)\.")


def is_of_a_model(origins: Origins, code: Iterable[ast.AST]) -> bool:
    """Whether the code, or what it calls, has a session, a variable, a placeholder or a library of models."""
    found = effects.scan(origins, code)
    unknown = [call.func for call in found.effects.get(Effect.UNKNOWN, ()) if isinstance(call, ast.Call)]
    return found.has(*_OF_A_MODEL) or any(_MODEL_LIBRARIES.match(origins.external(name)) for name in unknown)
