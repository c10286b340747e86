"""Keeps a function as it is while a declined pipeline may call it in a way that cannot be followed."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from migrate.analysis.tf import effects
from migrate.model.declined import Declined
from migrate.model.legacy import Kind
from migrate.model.pipeline import Cluster
from migrate.semantic import destinations, tree
from migrate.semantic.origins import Origins
from migrate.semantic.text_patterns import pattern_of
from migrate.semantic.tree import Function
from migrate.semantic.values import UNKNOWN, Instance, Package

_MAKES_OBJECT = (Kind.READER, Kind.PRODUCER, Kind.QUEUE, Kind.PREFETCH)


def with_shared_code_kept(origins: Origins, clusters: Sequence[Cluster]) -> list[Cluster]:
    """Decline each cluster that would change how a function is called, if declined code may call that."""
    result = list(clusters)
    pending = [cluster for cluster in clusters if cluster.declined]
    changing = {
        cluster: _changed_functions(origins, cluster)
        for cluster in clusters
        if pending and not cluster.declined
    }
    for declined in pending:
        for call in _unresolved_calls(origins, declined) if any(changing.values()) else ():
            for cluster, functions in list(changing.items()):
                if reached := [function for function in functions if _may_call(origins, call, function)]:
                    kept = replace(cluster, declined=_kept_for(call, reached[0]))
                    result[result.index(cluster)] = kept
                    pending.append(kept)
                    del changing[cluster]
    return result


def _kept_for(call: ast.Call, function: Function) -> Declined:
    """Return the refusal for a function that must stay as it is, because the call may run it."""
    reason = f"{function.name}() would have to change, and a pipeline that stays on queues may call it here"
    return Declined(call, reason, "Call the function by its name there, then run fix again.")


def _changed_functions(origins: Origins, cluster: Cluster) -> list[Function]:
    """Return the functions that will take or give something else: a record, a dataset or a reader."""
    found = {*cluster.record_helpers, *cluster.returns_dataset, *cluster.dataset_parameters, *cluster.stored}
    for call in cluster.calls.values():
        home = tree.scope_of(call.node)
        if call.kind in _MAKES_OBJECT and isinstance(home, Function):
            trail = destinations.follow(origins, call.node)
            if not all(tree.contains(home, use) for use in (*trail.uses, *trail.escapes)):
                found.add(home)
    return sorted(found, key=tree.order)


def _unresolved_calls(origins: Origins, cluster: Cluster) -> list[ast.Call]:
    """Return the calls with an unknown callee in the code that builds the cluster's pipelines."""
    homes = {tree.scope_of(node) for pipeline in cluster.pipelines for node, _ in pipeline.stages}
    helpers = effects.scan(origins, [home for home in homes if isinstance(home, Function)]).functions
    calls = {
        node for root in (*homes, *helpers) for node in tree.walk_scope(root) if isinstance(node, ast.Call)
    }
    return sorted((call for call in calls if UNKNOWN in origins.of(call.func)), key=tree.order)


def call_by_computed_name(origins: Origins, function: Function) -> ast.Call | None:
    """Return a call that looks its callee up by a computed name, which may be the function's."""
    for module in origins.program.mentioning("globals|locals|vars|getattr|eval", function, is_pattern=True):
        for call in ast.walk(module.source.tree):
            if not isinstance(call, ast.Call) or isinstance(call.func, ast.Attribute):
                continue
            if UNKNOWN in origins.of(call.func) and _may_call(origins, call, function):
                return call
    return None


def _may_call(origins: Origins, call: ast.Call, function: Function) -> bool:
    """Whether a call with an unknown callee may run the function, judged by its name."""
    if isinstance(call.func, ast.Attribute):
        is_near = tree.source_of(function).path in origins.program.imports.related(tree.source_of(call).path)
        return is_near and call.func.attr == function.name
    return any(
        re.fullmatch(pattern_of(origins, name), function.name) and _may_hold(origins, owner, call, function)
        for owner, name in _look_ups(origins, call.func)
    )


def _look_ups(origins: Origins, callee: ast.expr) -> Iterator[tuple[ast.expr | None, ast.expr]]:
    """Yield each look-up by name that may give the callee: its object, or None for globals, and the name."""
    match callee:
        case ast.Subscript(ast.Call(ast.Name("globals" | "locals" | "vars"), []), name):
            yield None, name
    for value in origins.of(callee):
        if (
            isinstance(value, ast.Call)
            and origins.external(value.func) == "builtins.getattr"
            and value.args[1:]
        ):
            yield value.args[0], value.args[1]
        elif isinstance(value, ast.Call) and origins.external(value.func) == "builtins.eval" and value.args:
            yield None, value.args[0]


def _may_hold(origins: Origins, owner: ast.expr | None, call: ast.Call, function: Function) -> bool:
    """Whether the object, or the globals if `owner` is None, may have the function as a member."""
    home, path = tree.scope_of(function), tree.source_of(function).path
    imports = origins.program.imports
    if owner is None:
        return path in imports.loaded_by(tree.source_of(call).path)
    for value in origins.of(owner):
        if isinstance(value, Package):
            file = imports.file_at(value.location)
            if file and isinstance(home, ast.Module) and path in imports.loaded_by(file):
                return True
        elif isinstance(value, Instance | ast.ClassDef):
            if isinstance(home, ast.ClassDef):
                return True
        elif path in imports.related(tree.source_of(call).path):
            return True
    return False
