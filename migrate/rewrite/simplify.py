"""Shorter plans that give the same elements."""

import ast
import re
from dataclasses import replace

from migrate.editing import syntax
from migrate.model.dataset import Call, Code, DatasetPlan, FunctionRef, Lambda, Step

_READS_FILES = re.compile(r"[\w.]+\.data\.(TFRecord|TextLine|FixedLengthRecord)Dataset")


def simplified(plan: DatasetPlan) -> DatasetPlan:
    """Return the shortest plan that gives the same elements."""
    return _without_names(plan) or _without_tuple_of_one(plan) or plan


def _without_tuple_of_one(plan: DatasetPlan) -> DatasetPlan | None:
    """Return the plan with `rows` for `(rows,)`, if a map takes them. It gets one argument either way."""
    source = plan.source
    if not isinstance(source, Call) or not source.function.endswith(".from_tensor_slices"):
        return None
    taker = next((step for step in plan.steps if step.method not in ("shuffle", "repeat")), None)
    [data] = source.arguments
    if not taker or taker.method != "map" or taker.condition or not isinstance(data, str):
        return None
    match syntax.parsed(data):
        case ast.Tuple(elts=[item]) if not isinstance(item, ast.Starred | ast.Tuple) and data.endswith(",)"):
            return replace(plan, source=replace(source, arguments=(data[1:-2],)))
    return None


def _without_names(plan: DatasetPlan) -> DatasetPlan | None:
    """Return the plan without its dataset of file names, if it reads listed files in order."""
    source, steps = plan.source, plan.steps
    if not isinstance(source, Call) or not source.function.endswith(".from_tensor_slices"):
        return None
    repeats = steps[:1] if steps and steps[0].method == "repeat" else ()
    reading, *rest = steps[len(repeats) :] or (Step(""),)
    [names] = source.arguments
    if reading.method != "flat_map" or not isinstance(names, str) or not (one_file := _per_file(reading)):
        return None
    maker, each_file = one_file
    only = _only_item(names)
    if each_file and not only:  # Each file has a header of its own.
        return None
    if not _is_listed(names):  # A record dataset would take an empty list, and give nothing.
        return None
    files = only or names
    return replace(
        plan,
        source=replace(maker, arguments=(files, *maker.arguments[1:])),
        steps=(*each_file, *repeats, *rest),
        comments=(*plan.comments, *reading.comments),
    )


def _per_file(reading: Step) -> tuple[Call, tuple[Step, ...]] | None:
    """Return the record dataset that the step makes of each name, and the steps that it applies to that."""
    match reading.arguments[0]:
        case FunctionRef(name) if _READS_FILES.fullmatch(name):
            return Call(name, ()), ()
        case Lambda(body=DatasetPlan(source=Call() as maker, steps=steps)):
            return (maker, steps) if _READS_FILES.fullmatch(maker.function) else None
    return None


def _is_listed(names: Code) -> bool:
    """Whether the code spells out at least one name."""
    listed = syntax.parsed(names)
    return isinstance(listed, ast.List) and any(not isinstance(item, ast.Starred) for item in listed.elts)


def _only_item(names: Code) -> Code:
    """Return the `path` of `[path]`, or ""."""
    match syntax.parsed(names):
        case ast.List(elts=[item]) if not isinstance(item, ast.Starred) and "#" not in names:
            code = names[1:-1].strip().removesuffix(",")
            return "" if syntax.is_broken(code) else code
    return ""
