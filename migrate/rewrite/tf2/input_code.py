"""Which code has to run before a dataset is there: what builds it, and what runs when that is imported."""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from migrate.analysis.tf import effects
from migrate.analysis.tf.captures import computation
from migrate.analysis.tf.effects import Effect
from migrate.semantic import scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.values import Method

_OF_A_MODEL = (Effect.SESSION, Effect.VARIABLE, Effect.PLACEHOLDER)
_MODELS = re.compile(r"tf\.(contrib\.(rnn|learn|\w*seq2seq)|train|keras|estimator)\.")
_BUILDS = re.compile(r"Dataset\b|\.(map|flat_map|batch|padded_batch)\(")
_SETS_UP = re.compile(r"tf\.((app\.)?flags|logging|gfile)\b.*")


def find(origins: Origins, datasets: Iterable[ast.expr], functions: Iterable[tree.Function]) -> set[ast.AST]:
    """All the nodes of that code. `functions` are known to be input code from end to end."""
    search, roots = _Search(origins), [*datasets, *functions]
    search.add(roots, upwards=True)
    imports = origins.program.imports
    paths = {tree.source_of(each).path for each in roots} | search.paths
    for path in sorted({loaded for each in paths for loaded in (each, *imports.loaded_by(each))}):
        if module := origins.program.module(path):
            search.add(_at_import(origins, module.source.tree), upwards=False)
    return search.found


def is_of_a_model(origins: Origins, code: Iterable[ast.AST]) -> bool:
    found = effects.scan(origins, code)
    unknown = [each.func for each in found.effects.get(Effect.UNKNOWN, ()) if isinstance(each, ast.Call)]
    return found.has(*_OF_A_MODEL) or any(_MODELS.match(origins.external(each)) for each in unknown)


def _at_import(origins: Origins, module: ast.Module) -> Iterator[ast.AST]:
    """Of a script that also builds its model there, only what sets up flags and logs."""
    run = [*_run_at_import(module.body)]
    is_script = is_of_a_model(origins, run)
    for each in run:
        names = [e for e in tree.walk_scope(each) if isinstance(e, ast.Attribute)] if is_script else []
        yield from [e for e in names if _SETS_UP.fullmatch(origins.external(e))] if is_script else [each]


def _run_at_import(block: list[ast.stmt]) -> Iterator[ast.AST]:
    for each in block:
        if isinstance(each, tree.Function):
            yield from (*each.decorator_list, *each.args.defaults, *filter(None, each.args.kw_defaults))
        elif isinstance(each, ast.ClassDef):
            yield from (*each.decorator_list, *each.bases, *_run_at_import(each.body))
        elif not (isinstance(each, ast.If) and "__main__" in tree.text_of(each.test)):
            yield each


class _Search:
    """Parameters lead to the callers only `upwards` from a dataset: a helper may serve the model too."""

    def __init__(self, origins: Origins) -> None:
        self.origins = origins
        self.found: set[ast.AST] = set()
        # The files with helpers, settings or datasets. A caller that only passes an argument is none.
        self.paths: set[Path] = set()
        self._seen: set[tuple[ast.AST, bool]] = set()

    def add(self, roots: Iterable[ast.AST], upwards: bool) -> None:
        pending = [(each, upwards) for each in roots]
        for root, up in pending:
            if (root, up) in self._seen:
                continue
            self._seen.add((root, up))
            builds = (
                bool(_BUILDS.search(tree.text_of(root))) if isinstance(root, ast.expr | ast.stmt) else False
            )
            if isinstance(root, tree.Function) and not (builds or up) and is_of_a_model(self.origins, [root]):
                continue
            if builds or not up:
                self.paths.add(tree.source_of(root).path)
            pending += [(each, up) for each in self._around(root, builds)]
            for node in ast.walk(root):
                if isinstance(node, ast.expr):
                    self.found.add(node)
                if isinstance(node, scopes.Variable) and scopes.is_read(node):
                    pending += self._sources(node, up)
                elif isinstance(node, ast.Call):
                    pending += [
                        (each.function, False)
                        for each in self.origins.calls.callees(node)
                        if not each.guessed
                    ]

    def _around(self, node: ast.AST, builds: bool) -> Iterator[ast.AST]:
        """The blocks around it. Where it `builds` a dataset, the whole function, unless that is a model's."""
        if isinstance(node, tree.Function):
            cls = tree.scope_of(node)
            makers = [
                e for e in getattr(cls, "body", ()) if isinstance(e, tree.Function) and e.name == "__init__"
            ]
            yield from (each for each in makers if not is_of_a_model(self.origins, [each]))
            return
        scope = tree.scope_of(node)
        if builds and isinstance(scope, tree.Function) and not is_of_a_model(self.origins, [scope]):
            yield scope
            return
        for each in tree.enclosing(node)[:-1]:
            yield from _header(each)

    def _sources(self, read: scopes.Variable, up: bool) -> Iterator[tuple[ast.AST, bool]]:
        bindings = scopes.bindings_of(read) if scopes.name_of(read) else frozenset()
        is_from_elsewhere = not bindings
        for binding in bindings:
            if binding.kind is scopes.BindingKind.PARAMETER:
                yield from ((each, True) for each in self._passed(binding.node) if up)
            elif binding.kind is scopes.BindingKind.OUTSIDE or isinstance(binding.node, ast.alias):
                is_from_elsewhere = True
            elif not isinstance(statement := tree.statement_of(binding.node), ast.ClassDef):
                parts: list[ast.AST] = [*_header(statement)] or [statement]
                yield from ((each, up and not isinstance(each, tree.Function)) for each in parts)
        for value in self.origins.with_mutations(read) if is_from_elsewhere else ():
            node = value.function if isinstance(value, Method) else computation(value) or value
            if isinstance(node, ast.expr | tree.Function) and tree.is_from_source(node):
                yield node, False

    def _passed(self, parameter: ast.AST) -> Iterator[ast.expr]:
        function = tree.parent(tree.parent(parameter))
        if isinstance(function, tree.Function) and isinstance(parameter, ast.arg):
            for call, callee in self.origins.calls.callers(function):
                yield from filter(None, [None if callee.guessed else callee.argument(call, parameter)])


def _header(statement: ast.stmt) -> Iterator[ast.expr]:
    if isinstance(statement, ast.With):
        yield from (each.context_expr for each in statement.items)
    elif isinstance(statement, ast.If | ast.While):
        yield statement.test
    elif isinstance(statement, ast.For):
        yield statement.iter
