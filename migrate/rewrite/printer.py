"""Turns the plan of a dataset into code, and picks its line breaks. Nothing else spells out a step."""

import ast
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, zip_longest

from migrate.editing.draft import Lines
from migrate.model.dataset import (
    Argument,
    Assignment,
    Call,
    Code,
    Condition,
    DatasetPlan,
    Datasets,
    Definition,
    FunctionRef,
    Keyword,
    Lambda,
    ShapesSoFar,
    Source,
    Step,
    Variable,
    quoted,
)
from migrate.rewrite.context import Context, needs_statements
from migrate.semantic import tree

_RUN_FUNCTIONS = ("map", "flat_map", "interleave", "filter", "apply")
_RUNS_FUNCTION = re.compile(rf"\.({'|'.join(_RUN_FUNCTIONS)})\(")
_SHORT_ENDINGS = ("prefetch", "repeat")


def code(value: Argument | DatasetPlan, so_far: str = "") -> str:
    """As one expression. `so_far` is the dataset to whose step the value is given."""
    match value:
        case str():
            return value
        case Variable() | FunctionRef():
            return value.name
        case Lambda():
            return f"lambda {', '.join(value.parameters)}: {code(value.body)}"
        case ShapesSoFar():
            return f"{value.v1}.data.get_output_shapes({so_far})"
        case Datasets():
            items = [code(each) for each in value.items]
            return f"[{', '.join(items)}]" if value.is_list else as_tuple(items)
        case Keyword():
            return f"{value.name}={value.value}"
        case Call():
            return _call(value)
        case DatasetPlan():
            return code(value.source) + "".join(map(_method, value.steps))


def as_tuple(items: Sequence[str]) -> str:
    return f"({', '.join(items)}{',' * (len(items) == 1)})"


def _listed(arguments: Sequence[Argument], so_far: str = "") -> str:
    return ", ".join(code(each, so_far) for each in arguments)


def _call(call: Call) -> str:
    """Arguments that begin with a lambda are long, so they hang, two to a line."""
    if not isinstance(call.arguments[0], Lambda):
        return f"{call.function}({_listed(call.arguments)})"
    rows = [f"\n    {_listed(call.arguments[n : n + 2])}" for n in range(0, len(call.arguments), 2)]
    return f"{call.function}({','.join(rows)})"


def _method(step: Step, so_far: str = "") -> str:
    return f".{step.method}({_listed(step.arguments, so_far)})"


def expression(context: Context, plan: DatasetPlan, at: ast.expr | ast.stmt) -> str:
    """For where no statement can stand."""
    if any(each.condition or each.needs_variable for each in plan.steps):
        raise needs_statements(at)
    _record(context, plan, at)
    return code(plan)


def fits_inline(context: Context, plan: DatasetPlan, at: ast.AST, beside: int) -> bool:
    """`beside` is how much else stands on the line."""
    is_expression = not any(each.condition or each.needs_variable for each in plan.steps)
    return is_expression and beside + len(code(plan)) <= context.room(at)


def assign(context: Context, name: str, plan: DatasetPlan, at: ast.AST, depth: int = 0) -> Lines:
    """The plan's setup, and then statements that leave the dataset in the variable."""
    chain, previous = _Chain(context, name, plan.source, at, depth), None
    for condition, group in groupby(plan.steps, key=lambda each: each.condition):
        if condition:
            chain.add_branch(condition, list(group), previous)
        else:
            chain.add_steps(list(group))
        previous = condition
    chain.end_statement()
    _record(context, plan, at, name)
    return [*setup(context, plan, at), *chain.lines]


class _Chain:
    """Puts as many steps in a statement as read well."""

    def __init__(self, context: Context, name: str, source: Source, at: ast.AST, depth: int) -> None:
        self.context, self.name, self.at, self.depth = context, name, at, depth
        self.lines: Lines = []
        # The statement in the making.
        self._open = DatasetPlan(source)
        self._text = code(source)

    def add_steps(self, steps: list[Step]) -> None:
        for step, following in zip_longest(steps, steps[1:]):
            if not _is_name(self._open) and not self._has_room(step, following):
                self.end_statement()
            self._open, self._text = self._open.then(step), self._text + _method(step, self._text)

    def _has_room(self, step: Step, following: Step | None) -> bool:
        if step.needs_variable or "\n" in self._text or _runs_function(self._open.then(step)):
            return False
        # A short last step is not left alone on a line.
        tail = _method(following) if following and following.method in _SHORT_ENDINGS else ""
        line = f"{self.name} = {self._text}{_method(step)}{tail}"
        return len(line) <= self.context.room(self.at, self.depth)

    def add_branch(self, condition: Condition, steps: list[Step], previous: Condition | None) -> None:
        context, name = self.context, self.name
        assert not condition.is_else or previous == Condition(condition.test)
        self.end_statement()
        statements = [f"{name} = {name}{_method(each, name)}" for each in steps]
        inner = [line for each in statements for line in context.line(each, self.at, self.depth + 1)]
        header = "else:" if condition.is_else else f"if {condition.test}:"
        self.lines += [header, *context.nested(inner, self.at)]

    def end_statement(self) -> None:
        if self._text != self.name:
            self.lines += self.context.line(f"{self.name} = {self._text}", self.at, self.depth)
        self._open, self._text = DatasetPlan(quoted(self.name)), self.name


def _is_name(plan: DatasetPlan) -> bool:
    """A variable, or an item of one. A statement for that alone would say nothing."""
    is_item = isinstance(plan.source, str) and re.fullmatch(r"[\w.]+\[\w+\]", plan.source)
    return not plan.steps and (isinstance(plan.source, Variable) or bool(is_item))


def _runs_function(plan: DatasetPlan) -> bool:
    """Such a step gets a line to itself; AutoGraph also needs that for lambdas."""
    is_ours = any(each.method in _RUN_FUNCTIONS for each in plan.steps)
    return is_ours or any(map(_RUNS_FUNCTION.search, _quotes(plan)))


def steps_mention(plan: DatasetPlan, name: str) -> bool:
    pattern = re.compile(rf"(?<![\w.]){re.escape(name)}\b")
    return any(pattern.search(each) for step in plan.steps for each in _quotes(step))


def _quotes(value: Argument | Step | DatasetPlan) -> Iterator[Code]:
    """All the code in it that a plan does not look into."""
    parts: Sequence[Argument | Step | DatasetPlan] = ()
    match value:
        case str():
            yield value
        case Keyword():
            parts = [value.value]
        case Lambda():
            parts = [value.body]
        case Datasets():
            parts = value.items
        case Call():
            parts = value.arguments
        case Step():
            parts = [*value.arguments, *([value.condition.test] if value.condition else [])]
        case DatasetPlan():
            parts = [value.source, *value.steps]
    for each in parts:
        yield from _quotes(each)


def setup(context: Context, plan: DatasetPlan, at: ast.AST) -> Lines:
    lines: Lines = []
    for each in plan.setup:
        if isinstance(each, Assignment):
            lines += context.line(f"{each.name} = {each.value}", at)
        else:
            lines += definition(context, each, at)
    return lines


def definition(context: Context, function: Definition, at: ast.AST) -> Lines:
    """With a blank line on each side."""
    header = [f"def {function.name}({', '.join(function.parameters)}):"]
    if function.is_plain_python:
        header.insert(0, f"@{context.spelling(at).tf}.autograph.experimental.do_not_convert()")
    return ["", *header, *context.nested(function.body, at), ""]


def without_long_lambda(context: Context, plan: DatasetPlan, at: ast.expr, *wishes: str) -> DatasetPlan:
    """For a plan of one step. If its lambda would not fit on the line, a `def` takes its place."""
    [step] = plan.steps
    function, *rest = step.arguments
    is_short = fits_inline(context, plan, at, len("dataset = "))
    if is_short or not isinstance(function, Lambda) or not tree.runs_with_statement(at):
        return plan
    name, body = context.names.fresh(at, *wishes), context.line(f"return {code(function.body)}", at, 1)
    return replace(
        plan,
        steps=(replace(step, arguments=(FunctionRef(name), *rest)),),
        setup=(*plan.setup, Definition(name, function.parameters, tuple(body))),
    )


def _record(context: Context, plan: DatasetPlan, at: ast.AST, name: str = "") -> None:
    """Keeps what was printed, for the report to draw."""
    if isinstance(plan.source, Call):
        context.record_step(plan.source.function.rpartition(".")[2], _listed(plan.source.arguments), at)
    for each in plan.steps:
        context.record_step(each.method, _listed(each.arguments, name), at, each.condition)
