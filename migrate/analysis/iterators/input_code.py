"""Which code has to run before a dataset is there: what builds it, and what runs when that is imported."""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from migrate.analysis.tf.model_code import is_of_a_model
from migrate.analysis.tf.value_info.definitions import computation
from migrate.semantic import scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.values import Method

_BUILDING_STEPS = ("map", "flat_map", "batch", "padded_batch")
_SETS_UP = re.compile(r"tf\.((app\.)?flags|logging|gfile)\b.*")


def find(origins: Origins, datasets: Iterable[ast.expr], functions: Iterable[tree.Function]) -> set[ast.AST]:
    """Return all the nodes of the input code. `functions` are known to be input code from end to end."""
    search, roots = _Search(origins), [*datasets, *functions]
    search.add(roots, upwards=True)
    imports = origins.program.imports
    paths = {tree.source_of(root).path for root in roots} | search.paths
    for path in sorted({loaded for home in paths for loaded in (home, *imports.loaded_by(home))}):
        if module := origins.program.module(path):
            search.add(_at_import(origins, module.source.tree), upwards=False)
    return search.found


def _at_import(origins: Origins, module: ast.Module) -> Iterator[ast.AST]:
    """Yield what a module runs on import; of a script that builds its model there, only flags and logs."""
    run = [*_run_at_import(module.body)]
    is_script = is_of_a_model(origins, run)
    for statement in run:
        names = [e for e in tree.walk_scope(statement) if isinstance(e, ast.Attribute)] if is_script else []
        yield from [e for e in names if _SETS_UP.fullmatch(origins.external(e))] if is_script else [statement]


def _run_at_import(block: list[ast.stmt]) -> Iterator[ast.AST]:
    for statement in block:
        if isinstance(statement, tree.Function):
            yield from (
                *statement.decorator_list,
                *statement.args.defaults,
                *filter(None, statement.args.kw_defaults),
            )
        elif isinstance(statement, ast.ClassDef):
            yield from (*statement.decorator_list, *statement.bases, *_run_at_import(statement.body))
        elif not (isinstance(statement, ast.If) and "__main__" in tree.text_of(statement.test)):
            yield statement


class _Search:
    """Collects input code.

    Only `upwards` from a dataset do parameters lead to callers: a helper may serve the model too.
    """

    def __init__(self, origins: Origins) -> None:
        self.origins = origins
        self.found: set[ast.AST] = set()
        # The files with helpers, settings or datasets. A caller that only passes an argument is none.
        self.paths: set[Path] = set()
        self._seen: set[tuple[ast.AST, bool]] = set()

    def add(self, roots: Iterable[ast.AST], upwards: bool) -> None:
        """Add the nodes, and all the code that their values come from."""
        pending = [(root, upwards) for root in roots]
        for root, up in pending:
            if (root, up) in self._seen:
                continue
            self._seen.add((root, up))
            builds = _builds_a_dataset(root)
            if isinstance(root, tree.Function) and not (builds or up) and is_of_a_model(self.origins, [root]):
                continue
            if builds or not up:
                self.paths.add(tree.source_of(root).path)
            pending += [(node, up) for node in self._around(root, builds)]
            for node in ast.walk(root):
                if isinstance(node, ast.expr):
                    self.found.add(node)
                if isinstance(node, scopes.Variable) and scopes.is_read(node):
                    pending += self._sources(node, up)
                    pending += [(getter, False) for getter in _properties(node)]
                elif isinstance(node, ast.Call):
                    pending += [
                        (callee.function, False)
                        for callee in self.origins.calls.callees(node)
                        if not callee.guessed
                    ]

    def _around(self, node: ast.AST, builds: bool) -> Iterator[ast.AST]:
        """Yield the headers of the blocks around the node; the whole function if it `builds` a dataset and no
        model.
        """
        if isinstance(node, tree.Function):
            cls = tree.scope_of(node)
            makers = [
                e for e in getattr(cls, "body", ()) if isinstance(e, tree.Function) and e.name == "__init__"
            ]
            yield from (maker for maker in makers if not is_of_a_model(self.origins, [maker]))
            return
        scope = tree.scope_of(node)
        if builds and isinstance(scope, tree.Function) and not is_of_a_model(self.origins, [scope]):
            yield scope
            return
        for outer in tree.enclosing(node)[:-1]:
            yield from _header(outer)

    def _sources(self, read: scopes.Variable, up: bool) -> Iterator[tuple[ast.AST, bool]]:
        """Yield the code that gives the variable its value, each with whether to go on to callers."""
        bindings = scopes.bindings_of(read) if scopes.name_of(read) else frozenset()
        is_from_elsewhere = not bindings
        for binding in bindings:
            if binding.kind is scopes.BindingKind.PARAMETER:
                yield from ((argument, True) for argument in self._passed(binding.node) if up)
            elif binding.kind is scopes.BindingKind.OUTSIDE or isinstance(binding.node, ast.alias):
                is_from_elsewhere = True
            elif not isinstance(statement := tree.statement_of(binding.node), ast.ClassDef):
                parts: list[ast.AST] = [*_header(statement)] or [statement]
                yield from ((part, up and not isinstance(part, tree.Function)) for part in parts)
        for value in self.origins.with_mutations(read) if is_from_elsewhere else ():
            node = value.function if isinstance(value, Method) else computation(value) or value
            if isinstance(node, ast.expr | tree.Function) and tree.is_from_source(node):
                yield node, False

    def _passed(self, parameter: ast.AST) -> Iterator[ast.expr]:
        """Yield the arguments that callers give for the parameter."""
        function = tree.parent(tree.parent(parameter))
        if isinstance(function, tree.Function) and isinstance(parameter, ast.arg):
            for call, callee in self.origins.calls.callers(function):
                yield from filter(None, [None if callee.guessed else callee.argument(call, parameter)])


def _properties(read: scopes.Variable) -> list[ast.AST]:
    """Return the file's properties that a read such as `self.filenames` may run."""
    named = tree.index_of(read).definitions.get(read.attr, ()) if isinstance(read, ast.Attribute) else ()
    return [function for function in named if "property" in map(tree.last_name, function.decorator_list)]


def _builds_a_dataset(root: ast.AST) -> bool:
    names = (node for node in tree.walk(root) if isinstance(node, ast.Name | ast.Attribute))
    return any(
        tree.last_name(node).endswith("Dataset")
        or (isinstance(node, ast.Attribute) and node.attr in _BUILDING_STEPS and tree.call_of(node))
        for node in names
    )


def _header(statement: ast.stmt) -> Iterator[ast.expr]:
    if isinstance(statement, ast.With):
        yield from (item.context_expr for item in statement.items)
    elif isinstance(statement, ast.If | ast.While):
        yield statement.test
    elif isinstance(statement, ast.For):
        yield statement.iter
