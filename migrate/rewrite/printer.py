"""Turns the plan of a dataset into code, and picks its line breaks. Nothing else spells out a step."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from migrate.editing import syntax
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
    Option,
    ShapesSoFar,
    Source,
    Step,
    Variable,
    quoted,
)
from migrate.rewrite.context import Context, needs_statements
from migrate.rewrite.file_style import Drafting
from migrate.rewrite.sharding import for_workers
from migrate.rewrite.simplify import simplified
from migrate.source import lexer

READER_NAMES = ("read_records", "file_records", "records_in")


def code(value: Argument | DatasetPlan, so_far: str = "") -> str:
    """Return the value as one expression. `so_far` is the dataset to whose step it is given."""
    match value:
        case str():
            return value
        case Variable() | FunctionRef():
            return value.name
        case Lambda():
            return f"{' '.join(['lambda', ', '.join(value.parameters)]).rstrip()}: {code(value.body)}"
        case ShapesSoFar():
            return f"{value.v1}.data.get_output_shapes({so_far})"
        case Option():
            return "options"
        case Datasets():
            items = [code(item) for item in value.items]
            return f"[{', '.join(items)}]" if value.is_list else as_tuple(items)
        case Keyword():
            return f"{value.name}={value.value}"
        case Call():
            return _call(value)
        case DatasetPlan():
            return code(value.source) + "".join(map(_method, value.steps))


def as_tuple(items: Sequence[str]) -> str:
    return f"({items[0]},)" if len(items) == 1 else f"({', '.join(items)})"


def _listed(arguments: Sequence[Argument], so_far: str = "") -> str:
    return ", ".join(code(argument, so_far) for argument in arguments)


def _call(call: Call) -> str:
    """Print a call. Arguments that begin with a lambda are long, so they hang, two to a line."""
    if not (isinstance(call.arguments[0], Lambda) and call.arguments[0].parameters):
        return f"{call.function}({_listed(call.arguments)})"
    rows = [f"\n    {_listed(call.arguments[n : n + 2])}" for n in range(0, len(call.arguments), 2)]
    return f"{call.function}({','.join(rows)})"


def _method(step: Step, so_far: str = "") -> str:
    return f".{step.method}({_listed(step.arguments, so_far)})"


def expression(context: Context, plan: DatasetPlan, at: ast.expr | ast.stmt) -> str:
    """Print the plan as one expression, for a place where no statement can stand."""
    if any(step.condition or step.needs_variable for step in plan.steps):
        raise needs_statements(at)
    plan = for_workers(context, simplified(plan))
    _record(context, plan, at)
    return code(plan)


def assign(
    context: Context, name: str, plan: DatasetPlan, at: ast.AST, depth: int = 0, returns: bool = False
) -> Lines:
    """Print the plan's setup, and statements that leave the dataset in the variable, or return it."""
    plan = without_long_lambdas(context, for_workers(context, simplified(plan)), at, name)
    plan, options = _with_named_options(context, plan, at)
    chain, previous = _Chain(context, name, plan.source, at, depth), None
    for condition, group in groupby(plan.steps, key=lambda step: step.condition):
        if condition:
            chain.add_branch(condition, list(group), previous)
        else:
            chain.add_steps(group)
        previous = condition
    chain.end("return " if returns else "")
    _record(context, plan, at, name)
    definitions = tuple(first for first in plan.setup if isinstance(first, Definition))
    if definitions == plan.setup:
        return [*setup(context, plan, at), *options, *plan.comments, *chain.lines]
    return [*options, *plan.comments, *setup(context, plan, at), *chain.lines]


def _with_named_options(context: Context, plan: DatasetPlan, at: ast.AST) -> tuple[DatasetPlan, Lines]:
    """Give the plan's options one variable and one step. Return the plan, and the lines that set them."""
    setting = [step for step in plan.steps if step.arguments and isinstance(step.arguments[0], Option)]
    if not setting:
        return plan, []
    name = context.names.shared(at, "options", "data_options", "dataset_options")
    steps = [
        replace(step, arguments=(Variable(name),)) if step is setting[-1] else step
        for step in plan.steps
        if step is setting[-1] or step not in setting
    ]
    options = [option.value for option in Option if any(step.arguments == (option,) for step in setting)]
    return replace(plan, steps=tuple(steps)), [
        *(f"# {reason}" for reason, _ in options),
        f"{name} = {context.spelling(at).tf}.data.Options()",
        *(f"{name}.{assignment}" for _, assignment in options),
    ]


class _Chain:
    """Prints steps as statements, with as many steps in one as can share it."""

    def __init__(self, context: Context, name: str, source: Source, at: ast.AST, depth: int) -> None:
        self.context, self.name, self.at, self.depth = context, name, at, depth
        self.lines: Lines = []
        # The statement in the making.
        self._open = DatasetPlan(source)

    def add_steps(self, steps: Iterable[Step]) -> None:
        """Add the steps to the open statement, and end that where a step needs one of its own."""
        for step in steps:
            # AutoGraph reads a lambda from its line, which therefore has to be a whole statement.
            is_alone = _has_lambda(step)
            if (is_alone or step.needs_variable) and not _is_name(self._open):
                self.end()
            self._open = self._open.then(step)
            if is_alone or self._is_wrapped():
                self.end()

    def _is_wrapped(self) -> bool:
        """Whether the open statement is a variable and one step that needs several lines."""
        plan, room = self._open, self.context.room(self.at, self.depth)
        if len(plan.steps) != 1 or not plan.steps[0].needs_variable:
            return False
        source = code(plan.source)
        return len(source + _method(plan.steps[0], source)) > room - 4

    def add_branch(self, condition: Condition, steps: list[Step], previous: Condition | None) -> None:
        """Print the steps under their `if` or `else`."""
        context, name = self.context, self.name
        assert not condition.is_else or previous == Condition(condition.test)
        self.end()
        inner = _Chain(context, name, quoted(name), self.at, self.depth + 1)
        inner.add_steps(replace(step, comments=()) for step in steps)
        inner.end()
        header = "else:" if condition.is_else else f"if {condition.test}:"
        comments = [line for step in steps for line in step.comments]
        if condition.is_else:
            self.lines += [header, *context.nested(comments + inner.lines, self.at)]
        else:
            self.lines += [*comments, header, *context.nested(inner.lines, self.at)]

    def end(self, lead: str = "") -> None:
        """Print the open statement. `lead` takes the place of the assignment."""
        plan, self._open = self._open, DatasetPlan(quoted(self.name))
        if lead or code(plan.source) != self.name or plan.steps:
            self.lines += self._statement(lead or f"{self.name} = ", plan)

    def _statement(self, lead: str, plan: DatasetPlan) -> Lines:
        """Print the plan on one line if it fits, or else as a chain in brackets."""
        context, source, steps = self.context, code(plan.source), plan.steps
        rows = [source, *(_method(step, source) for step in steps)]
        above: Lines = []
        if steps and _is_name(DatasetPlan(plan.source)):  # A line for the variable alone would say nothing.
            rows, above = [source + rows[1], *rows[2:]], list(steps[0].comments)
        else:
            steps = (Step(""), *steps)
        line, room = lead + "".join(rows), context.room(self.at, self.depth)
        if len(rows) == 1:
            return [*above, *_remarked(context.line(line, self.at, self.depth), steps[0].remark, room)]
        is_bare = not any(step.comments for step in steps[1:]) and not any(step.remark for step in steps)
        if is_bare and len(line) <= room and "\n" not in line:
            return [*above, line]
        hang, body = context.draft(self.at).hang, []
        for n, (row, step) in enumerate(zip(rows, steps, strict=True)):
            body += [
                *(step.comments if n else ()),
                *_remarked(_row(row, room - 4, hang), step.remark, room - 4),
            ]
        return [*above, f"{lead}(", *(hang + line for row in body for line in row.split("\n")), ")"]


def _row(row: str, room: int, hang: str) -> Lines:
    """Print one link of a chain, with its arguments on hanging lines if it is long."""
    pair = re.fullmatch(r"(\.\w+\()([\w.]+,) (\w+=[\w.]+\))", row)
    if pair and len(pair[1] + pair[3]) <= room < len(row) and hang != "\t":
        return [pair[1] + pair[2], " " * len(pair[1]) + pair[3]]
    stub = "_" if row.startswith(".") else ""
    first, *rest = syntax.wrapped(stub + row, room + len(stub), hang)
    return [first.removeprefix(stub), *rest]


def _remarked(lines: Lines, remark: str, room: int) -> Lines:
    """Put a remark at the end of the line if it fits, or else above."""
    if not remark:
        return lines
    if len(lines) == 1 and len(f"{lines[0]}  # {remark}") <= room:
        return [f"{lines[0]}  # {remark}"]
    return [f"# {remark}", *lines]


def _is_name(plan: DatasetPlan) -> bool:
    """Whether the plan is just a variable, or an item of one."""
    is_item = isinstance(plan.source, str) and re.fullmatch(r"[\w.]+\[\w+\]", plan.source)
    return not plan.steps and (isinstance(plan.source, Variable) or bool(is_item))


def _has_lambda(step: Step) -> bool:
    return "lambda " in _listed(step.arguments)


def code_in(plan: DatasetPlan) -> str:
    """Return all the code that the plan runs or reads, with its strings blanked."""
    tests = [step.condition.test for step in plan.steps if step.condition]
    first = [e.value if isinstance(e, Assignment) else "\n".join(e.body) for e in plan.setup]
    return lexer.skeleton("\n".join([*first, code(plan), *tests]))


def steps_mention(plan: DatasetPlan, name: str) -> bool:
    """Whether the user's code in the plan's steps has the name."""
    pattern = re.compile(rf"(?<![\w.]){re.escape(name)}\b")
    return any(pattern.search(first) for step in plan.steps for first in _quotes(step))


def _quotes(value: Argument | Step | DatasetPlan) -> Iterator[Code]:
    """Yield the pieces of code that the plan holds as text."""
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
    for code in parts:
        yield from _quotes(code)


def setup(context: Context, plan: DatasetPlan, at: ast.AST) -> Lines:
    """Print the assignments and definitions that the plan needs first."""
    lines: Lines = []
    for part in plan.setup:
        if isinstance(part, Assignment):
            lines += context.line(f"{part.name} = {part.value}", at)
        else:
            lines += definition(context, part, at)
    return lines


def definition(context: Drafting, function: Definition, at: ast.AST) -> Lines:
    """Print a function, with a blank line on each side."""
    header = [f"def {function.name}({', '.join(function.parameters)}):"]
    if why := function.unconverted:
        header.insert(0, f"@{context.spelling(at).tf}.autograph.experimental.do_not_convert()  # {why}")
    return ["", *header, *context.nested(function.body, at), ""]


def without_long_lambdas(context: Context, plan: DatasetPlan, at: ast.AST, name: str) -> DatasetPlan:
    """Replace each lambda that would not fit on its line, or would cut a chain in two, by a `def`."""
    steps, setup = list(plan.steps), list(plan.setup)
    for n, first in enumerate(steps):
        function = first.arguments[0] if first.arguments else None
        if not isinstance(function, Lambda):
            continue
        is_long = len(f"{name} = {name}{_method(first)}") > context.room(at)
        cuts = function.names and 0 < n < len(steps) - 1 and not first.condition
        if cuts or (is_long and first.method in ("flat_map", "interleave")):
            new = context.names.fresh(at, *(function.names or READER_NAMES))
            value = code(function.body)
            is_tuple = isinstance(syntax.parsed(value), ast.Tuple)
            body = context.line(f"return {value[1:-1] if is_tuple else value}", at, 1)
            setup.append(Definition(new, function.parameters, tuple(body)))
            steps[n] = replace(first, arguments=(FunctionRef(new), *first.arguments[1:]))
    return replace(plan, steps=tuple(steps), setup=tuple(setup))


def _record(context: Context, plan: DatasetPlan, at: ast.AST, name: str = "") -> None:
    """Note the printed steps, for the report to draw."""
    if isinstance(plan.source, Call):
        context.record_step(plan.source.function.rpartition(".")[2], _listed(plan.source.arguments), at)
    for step in plan.steps:
        context.record_step(step.method, _listed(step.arguments, name), at, step.condition)
