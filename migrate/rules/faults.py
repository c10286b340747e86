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

_MODULES = [
    import_module(f"{checks.__name__}.{module.name}") for module in pkgutil.iter_modules(checks.__path__)
]
_ON_CALLS: list[Callable[[Origins, LegacyCall], Iterator[Fault]]] = [
    module.check_call for module in _MODULES if hasattr(module, "check_call")
]
_ON_SCRIPTS: list[Callable[[Script], Iterator[Fault]]] = [
    module.check_script for module in _MODULES if hasattr(module, "check_script")
]
_ON_MODULES: list[tuple[str, Callable[[Origins, Index], Iterator[Fault]]]] = [
    (module.WORDS, module.check_module) for module in _MODULES if hasattr(module, "check_module")
]


def faults(origins: Origins, clusters: Sequence[Cluster]) -> list[Fault]:
    """Run the rules on the clusters' legacy calls and on the scripts that reach them.

    Return each fault once.
    """
    calls = [call for cluster in clusters for call in cluster.calls.values()]
    found = [fault for call in calls for check in _ON_CALLS for fault in check(origins, call)]
    timelines = Timelines(origins)
    for path in _scripts(origins, {tree.source_of(call.node).path for call in calls}):
        script = Script(origins, timelines.of(path), origins.program.imports.loaded_by(path), clusters)
        found += [fault for check in _ON_SCRIPTS for fault in check(script)]
    return list({(fault.rule, fault.node): fault for fault in reversed(found)}.values())


def faults_in_files(origins: Origins, paths: Collection[Path]) -> list[Fault]:
    """Return the faults in the files that need no legacy call, and so can outlast a migration."""
    program = origins.program
    return [
        fault
        for words, check in _ON_MODULES
        for module in filter(None, map(program.module, program.matching(words, paths)))
        for fault in check(origins, module)
    ]


def _scripts(origins: Origins, legacy: set[Path]) -> Iterator[Path]:
    """Yield the scripts that load one of the legacy files.

    A module that others import is judged as a part of those, unless it also has a main block.
    """
    program = origins.program
    for path in sorted({loader for file in legacy for loader in program.imports.loaders_of(file)}):
        if program.matching("__main__", [path]) or not program.imports.importers_of(path):
            yield path


def finding(fault: Fault, pipelines: Sequence[Finding]) -> Finding:
    """Return the finding for a fault, with the change set of its pipeline if the rewrite cures it."""
    note, stage = tree.note(fault.node, fault.message), tree.note(fault.stage, "").place
    change_set = next(
        (
            pipeline.change_set
            for pipeline in pipelines
            if any(note.place == stage for note in pipeline.stages)
        ),
        None,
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
        is_warning=fault.is_warning,
    )
