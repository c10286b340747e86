"""Whether code that the analysis does not rewrite may add a queue runner."""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from migrate.analysis.tf import library
from migrate.semantic import scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.values import UNKNOWN, External
from migrate.source import lexer

# Of TensorFlow's own, all that adds runners is a legacy call, or matches this.
_WORDS = re.compile(
    r"import_meta_graph|saved_model\.loader|QUEUE_RUNNERS|QueueRunner\b|_input_fn\b|parallel_reader\.(?!get_data_files)"
    r"|contrib\.(training|learn|timeseries)|weighted_resample|_producer\b|_batch_examples|add_queue_runner"
    r"|SyncReplicas|(Model|Elastic)AverageOptimizer|skip_gram_sample|import_module|__import__|load_source|execfile"
    r"|\b(tensorlayer|sugartensor|tflearn|tensorpack|prettytensor|object_detection|seq2seq\.data|lmbspecialops)\b"
)
_TENSORFLOW = ("tensorflow", "tf_slim", "keras", "tensorboard")


@lru_cache(maxsize=256)  # An editor asks about the same files at each edit.
def may_add_runner(code: str) -> bool:
    """Whether the code, outside comments and strings, names something that may add a queue runner."""
    return bool(_WORDS.search(code) and _WORDS.search(lexer.skeleton(code)))


def calls_unknown_library(origins: Origins, path: Path) -> bool:
    """Whether the file cannot be read, or calls a library that may add queue runners."""
    module = origins.program.module(path)
    return not module or bool(origins.memo(("libraries", module), lambda: _unknown_calls(origins, module)))


def _unknown_calls(origins: Origins, module: tree.Index) -> Iterator[ast.AST]:
    """Yield the module's calls into, and star imports from, libraries that may build a graph."""
    for statement in module.imports:
        for alias in statement.names:
            name = alias.asname or alias.name.partition(".")[0]
            values = origins.bound(scopes.Binding(name, alias, scopes.BindingKind.ASSIGNED))
            if any(map(_is_unknown, values)):
                uses = module.names.get(name, ())
                yield from [alias] if name == "*" else filter(_is_called, uses)


def _is_unknown(value: object) -> bool:
    """Whether an imported value is unresolved, or from a library other than TensorFlow that may build ops."""
    if isinstance(value, External):
        return not library.builds_no_graph(value.name) and not value.name.startswith(_TENSORFLOW)
    return value is UNKNOWN


def _is_called(node: ast.AST) -> bool:
    """Whether the name or an attribute of it is called, or is a base class, whose constructor runs."""
    while isinstance(outer := tree.parent(node), ast.Attribute):
        node = outer
    return bool(tree.call_of(node)) or isinstance(outer, ast.ClassDef)


def is_given_a_graph(origins: Origins, start: ast.Call) -> bool:
    """Whether the call stands in a function that takes arguments and has no caller in the project.

    Its callers outside the project may have built queues.
    """
    function = tree.scope_of(start)
    if not isinstance(function, tree.Function) or origins.calls.references(function):
        return False
    given = [
        parameter
        for parameter in function.args.args
        if parameter.arg not in ("self", "_", "argv", "args", "unused_argv")
    ]
    return len(given) > len(function.args.defaults)
