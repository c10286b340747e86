"""Runs the rules over each script that can reach a pipeline."""

import pkgutil
from collections.abc import Callable, Collection, Iterator, Sequence
from importlib import import_module
from pathlib import Path

from migrate.model.findings import Finding, Refusal
from migrate.model.legacy import LegacyCall
from migrate.model.pipeline import Cluster
from migrate.rules import checks
from migrate.rules.script import Fault, Script
from migrate.rules.timeline import Timelines
from migrate.semantic import tree
from migrate.semantic.origins import Origins
from migrate.semantic.tree import Index

_MODULES = [import_module(f"{checks.__name__}.{each.name}") for each in pkgutil.iter_modules(checks.__path__)]
_ON_CALLS: list[Callable[[Origins, LegacyCall], Iterator[Fault]]] = [
    each.check_call for each in _MODULES if hasattr(each, "check_call")
]
_ON_SCRIPTS: list[Callable[[Script], Iterator[Fault]]] = [
    each.check_script for each in _MODULES if hasattr(each, "check_script")
]
_ON_MODULES: list[tuple[str, Callable[[Origins, Index], Iterator[Fault]]]] = [
    (each.WORDS, each.check_module) for each in _MODULES if hasattr(each, "check_module")
]


def faults(origins: Origins, clusters: Sequence[Cluster]) -> list[Fault]:
    calls = [call for cluster in clusters for call in cluster.calls.values()]
    found = [each for call in calls for check in _ON_CALLS for each in check(origins, call)]
    timelines = Timelines(origins)
    for path in _scripts(origins, {tree.source_of(call.node).path for call in calls}):
        script = Script(origins, timelines.of(path), origins.program.imports.loaded_by(path), clusters)
        found += [each for check in _ON_SCRIPTS for each in check(script)]
    return list({(each.rule, each.node): each for each in reversed(found)}.values())


def faults_in_files(origins: Origins, paths: Collection[Path]) -> list[Fault]:
    """Those that need no legacy call, and so can outlast a migration."""
    program = origins.program
    return [
        each
        for words, check in _ON_MODULES
        for module in filter(None, map(program.module, program.matching(words, paths)))
        for each in check(origins, module)
    ]


def _scripts(origins: Origins, legacy: set[Path]) -> Iterator[Path]:
    """A module that others import is judged as a part of those, unless it also has a main block."""
    program = origins.program
    for path in sorted({each for file in legacy for each in program.imports.loaders_of(file)}):
        if program.matching("__main__", [path]) or not program.imports.importers_of(path):
            yield path


def finding(fault: Fault, pipelines: Sequence[Finding]) -> Finding:
    """`pipelines` say whether the rewrite happens."""
    note, stage = tree.note(fault.node, fault.message), tree.note(fault.stage, "").place
    change_set = next(
        (p.change_set for p in pipelines if any(each.place == stage for each in p.stages)), None
    )
    outlives = fault.outlives or ("" if change_set else "the pipeline is not converted")
    return Finding(
        fault.rule,
        note.place,
        fault.message,
        note.source_line,
        refusal=Refusal(tree.note(fault.node, f"does not cure this: {outlives}"), fault.help)
        if outlives
        else None,
        change_set=None if outlives else change_set,
        related=tuple(tree.note(node, text) for node, text in fault.related),
        help=fault.help,
    )
