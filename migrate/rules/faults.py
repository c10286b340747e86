"""Runs the rules over each script that can reach a pipeline."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from migrate.model.findings import Finding, Refusal
from migrate.model.pipeline import Cluster
from migrate.rules import eager, inputs, local_variables, loops, runners, split_fetch, variables
from migrate.rules.script import Fault, Script
from migrate.rules.timeline import Timelines
from migrate.semantic import tree
from migrate.semantic.origins import Origins

_ON_SCRIPTS = (eager, runners, local_variables, variables, loops, split_fetch)


def faults(origins: Origins, clusters: Sequence[Cluster]) -> list[Fault]:
    calls = [call for cluster in clusters for call in cluster.calls.values()]
    found = [each for call in calls for each in inputs.check(origins, call)]
    timelines = Timelines(origins)
    for path in _scripts(origins, {tree.source_of(call.node).path for call in calls}):
        script = Script(origins, timelines.of(path), origins.program.imports.loaded_by(path), clusters)
        found += [each for rule in _ON_SCRIPTS for each in rule.check(script)]
    return list({(each.rule, each.node): each for each in reversed(found)}.values())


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
