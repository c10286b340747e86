"""Whether code that the analysis does not rewrite may add a queue runner."""

import ast
import re
from collections.abc import Iterator
from functools import lru_cache

from migrate.analysis.tf import library
from migrate.semantic import scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.values import UNKNOWN, External
from migrate.source import lexer

# Of TensorFlow's own, all that adds runners is a legacy call, or matches this.
_WORDS = re.compile(
    r"import_meta_graph|saved_model\.loader|QUEUE_RUNNERS|QueueRunner\b|(numpy|pandas|generator)_input_fn|parallel_reader\.(?!get_data_files)"
    r"|contrib\.(training|learn|timeseries)|weighted_resample|((string|slice|range)_input|train\.input)_producer\b|sg_producer|_batch_examples|add_queue_runner"
    r"|SyncReplicas|(Model|Elastic)AverageOptimizer|skip_gram_sample|import_module|__import__|load_source|execfile"
    r"|\b(tensorlayer|sugartensor|tflearn|tensorpack|object_detection|seq2seq\.data|lmbspecialops)\b"
)
# These build graphs, and no queue but through the words above.
_TENSORFLOW = (
    "tensorflow",
    "tf_slim",
    "keras",
    "tensorboard",
    "sonnet",
    "prettytensor",
    "warpctc_tensorflow",
)


@lru_cache(maxsize=256)  # An editor asks about the same files at each edit.
def word_for_runner(code: str) -> str:
    """Return a word of the code, outside comments and strings, that names a possible source of runners."""
    found = _WORDS.search(code) and _WORDS.search(lexer.skeleton(code))
    return found[0] if found else ""


def unknown_library(origins: Origins, module: tree.Index) -> str:
    """Return the name of a library that the module calls and that may add queue runners, or ""."""
    return min(origins.memo(("libraries", module), lambda: _unknown_calls(origins, module)), default="")


def _unknown_calls(origins: Origins, module: tree.Index) -> Iterator[str]:
    """Yield the libraries that may build a graph, and that the module calls or imports all names from."""
    imports, path = origins.program.imports, module.source.path
    for statement in module.imports:
        # What the project's own modules call is judged in their files.
        if isinstance(statement, ast.ImportFrom) and any(
            map(imports.file_at, imports.locate(path, statement.module or "", statement.level))
        ):
            continue
        for alias in statement.names:
            name = alias.asname or alias.name.partition(".")[0]
            values = origins.bound(scopes.Binding(name, alias, scopes.BindingKind.ASSIGNED))
            is_used = name == "*" or any(map(_is_called, module.names.get(name, ())))
            if is_used and any(map(_is_unknown, values)):
                yield getattr(statement, "module", None) or alias.name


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
