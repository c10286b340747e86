"""Writes the functions that hold the per-example code."""

import ast
import re
from collections.abc import Sequence
from enum import Enum, auto
from itertools import groupby

from migrate.analysis.tf.value_info.structures import SEQUENCES, structures_of
from migrate.editing import comment_sentences, positions, syntax
from migrate.editing.draft import Lines, has_multiline_string
from migrate.model.dataset import (
    Definition,
    FunctionRef,
    Lambda,
)
from migrate.model.declined import Declined
from migrate.model.pipeline import Body
from migrate.rewrite import printer
from migrate.rewrite.autograph import why_unconverted
from migrate.rewrite.context import Context
from migrate.rewrite.stages.batchers import MapOutput
from migrate.semantic import tree
from migrate.semantic.arguments import every_argument

_OF_A_STAGE = re.compile(r"(?i)batch|queue|thread|reader|capacity|return\b")


class Seeding(Enum):
    """Which seed the random ops of a map follow."""

    GRAPH = auto()
    OWN = auto()
    NONE = auto()


def _without_graph_seed(context: Context, at: ast.stmt, also_runs_outside: bool) -> Lines:
    """Return the lines that clear the seed of the map's graph. The program's own graph keeps its seed."""
    v1, why = context.spelling(at).v1, "# Under a graph seed, the branches of a map would draw alike."
    clear = [f"{v1}.set_random_seed(None)"]
    if also_runs_outside:
        return [why, f"if {v1}.get_default_graph().building_function:", *context.nested(clear, at)]
    return [why, *clear]


class MappedFunction:
    """One function, made of parameters, a prologue, moved statements and a result."""

    def __init__(
        self,
        context: Context,
        body: Body,
        at: ast.stmt,
        parameters: Sequence[str],
        prologue: Lines,
        seeding: Seeding,
        also_runs_outside: bool = False,
    ) -> None:
        self.context, self.body, self.at = context, body, at
        self.parameters, self.prologue = list(parameters), prologue
        # What stands right above the definition.
        self._lead: Lines = []
        if seeding is Seeding.NONE:
            self.prologue = [*_without_graph_seed(context, at, also_runs_outside), *prologue]
        if seeding is Seeding.OWN:
            v1, seeds = context.spelling(at).v1, context.names.fresh(at, "seeds", "map_seeds")
            self._lead = [
                "# Under a graph seed, maps draw alike unless each has its own.",
                f"{seeds} = {v1}.get_seed(None)",
            ]
            total = f"{seeds}[0] + {seeds}[1]"
            # Outside a map, it would replace the seed of the program's own graph.
            in_map = f" and {v1}.get_default_graph().building_function" if also_runs_outside else ""
            self.prologue = [
                f"if {seeds}[0] is not None{in_map}:",
                *context.nested([f"{v1}.set_random_seed({total})"], at),
                *prologue,
            ]

    def is_identity(self, result: MapOutput, takes_tuple: bool) -> bool:
        """Whether the function would give back just what it takes, so that no map is needed."""
        names = [parameter.lstrip("*") for parameter in self.parameters]
        unwraps = takes_tuple and len(names) == 1 and names == self.parameters
        # A map gives a tuple for a list anyway.
        is_bare = self.prologue in ([], [f"{names[0]} = list({names[0]})"])
        is_starred = self.parameters == [f"*{names[0]}"]
        passes_on = [*result.items] == names or (is_starred and result.items == (f"list({names[0]})",))
        only_names = is_starred and len(result.items) > 1 and self.prologue == [f"{result.code} = {names[0]}"]
        return not self.body.statements and ((is_bare and passes_on and not unwraps) or only_names)

    def short_form(self, result: MapOutput, values: Sequence[ast.expr]) -> FunctionRef | Lambda | None:
        """Return an existing function or a small lambda that does the job, and drop the statement it
        replaces.
        """
        context, statements = self.context, self.body.statements
        if self.prologue or self.body.inherited or len(statements) > 1:
            return None
        if not statements and all(item.isidentifier() for item in result.items):
            picking = Lambda(tuple(self.parameters), result.whole)
            return picking if len(printer.code(picking)) < context.room(self.at) - 25 else None
        value = self._returned_directly(result) if statements else self._only_value(result, values)
        if not isinstance(value, ast.Call) or not (function := self._passed_on_to(value)):
            return None
        for statement in statements:
            context.draft(statement).drop(statement)
        return function

    def _only_value(self, result: MapOutput, values: Sequence[ast.expr]) -> ast.expr | None:
        """Return the one expression that is the whole result, if there is one."""
        value = values[0] if len(values) == 1 else None
        if isinstance(value, ast.List | ast.Tuple) and len(value.elts) == 1:
            value = value.elts[0]
        return value if value and self.context.text(value) == result.code else None

    def _passed_on_to(self, call: ast.Call) -> FunctionRef | None:
        """Return the project's function, if the call gives it just the parameters and `map` can run it as it
        is.
        """
        context = self.context
        callees = context.origins.calls.callees(call)
        if not callees or why_unconverted(context, [call]):
            return None
        # The call may have been edited to pass a record, so its text counts, and not its nodes.
        name, _, passed = context.text(call).removesuffix(")").partition("(")
        is_nested = any(isinstance(argument, ast.Call) for argument in every_argument(call))
        if len(callees) == 1:  # Keywords that stand in the order of the parameters say nothing more.
            for parameter, value in zip(callees[0].positional, self.parameters, strict=False):
                is_record = any(
                    helper.parameter is parameter for helper in context.cluster.record_helpers.values()
                )
                keyword = value if is_record else parameter.arg
                passed = re.sub(rf"\b{re.escape(keyword)}\s*=\s*{re.escape(value)}\b", value, passed)
        return FunctionRef(name) if not is_nested and passed == ", ".join(self.parameters) else None

    def _returned_directly(self, result: MapOutput) -> ast.expr | None:
        """Return the value of a last statement that only names what is then returned."""
        last = self.body.statements[-1] if self.body.statements else None
        if not isinstance(last, ast.Assign) or len(last.targets) != 1 or self._scopes_of(last):
            return None
        [target], origins = last.targets, self.context.origins
        is_unpacked = isinstance(target, ast.Tuple | ast.List)
        names = [
            self.context.text(item)
            for item in (target.elts if isinstance(target, ast.Tuple | ast.List) else [target])
        ]
        if names != [*result.items] or (is_unpacked and len(names) < 2):
            return None
        return last.value if not is_unpacked or structures_of(origins, last.value) <= SEQUENCES else None

    def define(
        self,
        name: str,
        result: MapOutput,
        code: Sequence[ast.AST],
        keeps_stores: bool,
        is_mapped: bool = True,
    ) -> None:
        """Move the statements into a new `def`. `code` is further code that runs in it."""
        context, draft, body = self.context, self.context.draft(self.at), self.body
        direct = None if keeps_stores else self._returned_directly(result)
        if direct and "\n" not in draft.text(body.statements[-1]):
            last = body.statements[-1]
            equals = draft.source.skeleton.rindex("=", 0, draft.source.start(direct))
            draft.replace_span(
                draft.source.start(last),
                equals + 1,
                "return" if draft.source.text[equals + 1] == " " else "return ",
                last,
            )
            ending: Lines = []
        elif direct and (line := self._on_one_line(direct)):
            last = body.statements[-1]
            rows = context.line(f"return {line}", self.at, depth=1)
            draft.replace_span(draft.source.start(last), draft.source.end(last), "\n".join(rows), last)
            ending = []
        else:
            ending = context.line(f"return {result.code}", self.at, depth=1) if result.items else []
        moved = self._moved_lines()
        while moved and not moved[0]:
            del moved[0]
        ends_block = ending and body.statements and hasattr(body.statements[-1], "body") and "" in moved
        lines = [*self.prologue, *moved, *([""] if ends_block else []), *ending]
        is_odd = has_multiline_string(lines)
        why = (
            "It would reindent the string." if is_odd else why_unconverted(context, [*body.statements, *code])
        )
        definition = printer.definition(
            context, Definition(name, self._signature(), tuple(lines), why if is_mapped else ""), self.at
        )
        if body.after:
            draft.after(body.after, self._lead + definition)
        else:
            draft.above(self.at, self._lead + definition)

    def _on_one_line(self, call: ast.expr) -> str:
        """Return the call on one line if its lines only hold its arguments, so that it can be broken anew."""
        draft, statement = self.context.draft(call), tree.statement_of(call)
        code = draft.text(call)
        is_flat = isinstance(call, ast.Call) and all(e.lineno == e.end_lineno for e in every_argument(call))
        return (
            syntax.on_one_line(code)
            if is_flat and not draft.comments_on(statement) and "lambda" not in code
            else ""
        )

    def _signature(self) -> tuple[str, ...]:
        """Return the parameters, with a default for each variable that the function both reads and
        assigns.
        """
        inherited = [name for name in self.body.inherited if name not in self.parameters]
        if inherited and self.parameters[-1].startswith("*"):
            reason = f"per-example code gives `{inherited[0]}` a new value, after reading the one from above"
            raise Declined(
                self.body.statements[0], reason, "Give the new value a name of its own, then run fix again."
            )
        return (*self.parameters, *(f"{name}={name}" for name in inherited))

    def _moved_lines(self) -> Lines:
        return self._within(list(self.body.statements), 0)

    def _within(self, statements: list[ast.stmt], depth: int) -> Lines:
        """Take the statements out of their place, and open each `with` that they stood in again around
        them.
        """
        context = self.context
        lines: Lines = []
        for scope, group in groupby(
            statements, key=lambda statement: [*self._scopes_of(statement), None][depth]
        ):
            if scope is None:
                for moved in group:
                    own = [*context.draft(moved).take(moved), *self._code_put_aside_below(moved)]
                    if lines and own[0] and self._begins_paragraph(moved):
                        lines.append("")
                    lines += own
                continue
            inner = self._within(list(group), depth + 1)
            while not inner[0]:
                del inner[0]
            items = ", ".join(_item(context, item) for item in scope.items if not _is_device(item))
            lines += ["", f"with {items}:", *context.nested(inner, scope)]
        return lines

    def _code_put_aside_below(self, statement: ast.stmt) -> Lines:
        """Remove and return the commented-out lines right below a moved statement, whose names they use."""
        draft, block = self.context.draft(statement), tree.block_of(statement)
        following = block[block.index(statement) + 1 :][:1]
        if not following or not positions.stands_alone(statement) or draft.is_removed(following[0]):
            return []
        moves_along = draft.comments_above(following[0]) if following[0] in self.body.statements else []
        line, found = statement.end_lineno, []
        for comment in draft.comments_above(following[0], blanks=True):
            is_own = comment_sentences.is_code(comment.text) and not _OF_A_STAGE.search(comment.text)
            if draft.source.line_of(comment.start) != line or comment in moves_along or not is_own:
                break
            if comment.text.count("(") != comment.text.count(")"):
                break
            draft.reword(comment, "", following[0])
            found.append(comment.text.rstrip())
            line = (line or 0) + 1
        return found

    def _begins_paragraph(self, statement: ast.stmt) -> bool:
        """Whether a blank line lies between the statement and the moved one before it."""
        previous = self.body.statements[self.body.statements.index(statement) - 1]
        between = tree.source_of(statement).lines[previous.end_lineno or 0 : statement.lineno]
        return not all(line.strip() for line in between)

    def _scopes_of(self, statement: ast.stmt) -> list[ast.With]:
        """Return the `with` blocks that the statement leaves when it moves, without those for devices."""
        place = tree.enclosing(self.body.after or self.at)[:-1]
        around = [
            outer
            for outer in tree.enclosing(statement)[:-1]
            if isinstance(outer, ast.With) and outer not in place and not tree.contains(self.at, outer)
        ]
        return [outer for outer in around if not all(map(_is_device, outer.items))]


def _is_device(item: ast.withitem) -> bool:
    """Whether the item is a device scope. A map runs on the CPU whatever device is asked for."""
    return isinstance(item.context_expr, ast.Call) and tree.last_name(item.context_expr.func) == "device"


def _item(context: Context, item: ast.withitem) -> str:
    name = f" as {context.text(item.optional_vars)}" if item.optional_vars else ""
    return context.text(item.context_expr) + name
