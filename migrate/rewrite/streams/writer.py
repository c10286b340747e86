"""Writes one stream: its dataset, its mapped functions, and what follows at each exit."""

import ast
import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace

from migrate.analysis.tf import effects
from migrate.editing.draft import Lines
from migrate.editing.fresh_names import first_free
from migrate.model.dataset import (
    SINGLE,
    DatasetPlan,
    Definition,
    FunctionRef,
    Lambda,
    Option,
    Source,
    Step,
    Variable,
    step,
)
from migrate.model.legacy import APIS, Kind
from migrate.model.pipeline import Body, Branch, EntryKind, Exit, ExitKind, RebuildReason, SharedBody, Stream
from migrate.rewrite import printer, suggested_names
from migrate.rewrite.stages import batchers, choices, parallel, shuffling
from migrate.rewrite.stages.batchers import MapOutput
from migrate.rewrite.streams import fields
from migrate.rewrite.streams.exits import DatasetAtExit, Exits
from migrate.rewrite.streams.functions import MappedFunction, Seeding
from migrate.rewrite.streams.parameters import MapInput, MapInputs
from migrate.semantic import scopes, tree

_BATCHERS = [name for name, api in APIS.items() if api.kind is Kind.BATCHER]
# How many records are parsed at once, where the examples are then taken apart again.
_CHUNK = 64


class StreamWriter:
    """Rewrites one stream."""

    def __init__(self, inputs: MapInputs, exits: Exits, stream: Stream) -> None:
        self.context, self.inputs, self.exits, self.stream = inputs.context, inputs, exits, stream
        self.first = stream.branches[0].exits[0]
        self._split = self.context.vectorized.splits.get(stream)
        self.is_vectorized = stream in self.context.vectorized.streams and not self._split
        self._seeding = Seeding.OWN if stream in self.context.cluster.reseeded else Seeding.GRAPH
        if stream.drops_graph_seed:
            self._seeding = Seeding.NONE
        self._also_runs_outside = bool(
            stream.rebuilt_for or (stream.shared_body and stream.shared_body.outside)
        )
        # The branches for which the shared function does all that is needed.
        self._served: dict[Branch, FunctionRef] = {}

    def write(self) -> None:
        """Write the stream's dataset, its shared function if it has one, and each branch."""
        context, stream, first = self.context, self.stream, self.first
        if not stream.named_entries:
            self.exits.write_arrays(first)
            return
        context.role = self._role(self._has_siblings())
        final = self._merged_name() if first.kind in (ExitKind.MERGE, ExitKind.CHOICE) else ""
        # Code that is built a second time needs the dataset from before the map.
        source = context.names.fresh(first.node, "records", "raw_dataset") if stream.rebuilt_for else final
        start = self.inputs.start(stream, source)
        fields.spread(context, stream, start)
        is_free = start.is_ours and not stream.rebuilt_for and not stream.forks
        name = final or (start.variable if is_free else "")
        prologue = (
            self._write_shared_body(stream.shared_body, start) if stream.shared_body else start.prologue
        )
        if start.per_source and not stream.maps_each_source:
            self.inputs.write_list(start, stream.named_entries[0], [])
        for branch in stream.branches:
            self._write_branch(branch, start, prologue, name)
        for replicas in (
            exit_.replicas for branch in stream.branches for exit_ in branch.exits if exit_.replicas
        ):
            for statement in replicas.collecting:
                context.draft(statement).drop(statement)
        context.changes += stream.changes

    def _role(self, has_siblings: bool) -> str:
        """Return the word that tells this stream from others, such as "train"."""
        exits = [exit_.statement for branch in self.stream.branches for exit_ in branch.exits[:1]]
        entries = [named.statement for named in self.stream.named_entries if named.statement]
        return suggested_names.role([*exits, *entries] if len(exits) == 1 else entries, has_siblings)

    def _has_siblings(self) -> bool:
        """Whether its function makes other batches in the same run."""
        node = self.first.node
        if self.first.kind is not ExitKind.BATCH:
            return False
        named = (tree.index_of(node).attributes.get(name, ()) for name in _BATCHERS)
        own = [exit_.node for branch in self.stream.branches for exit_ in branch.exits]
        others = [e for found in named for e in found if (call := tree.call_of(e)) and call not in own]
        return any(tree.scope_of(e) is tree.scope_of(node) and not tree.exclusive(e, node) for e in others)

    def _merged_name(self) -> str:
        """Return the variable in which the `if` around this stream leaves its dataset."""
        around = reversed(
            tree.enclosing(self.first.statement)[: None if self.first.kind is ExitKind.CHOICE else -1]
        )
        return next(self.inputs.merged[outer] for outer in around if outer in self.inputs.merged)

    def _function_name(self, at: ast.stmt, code: Sequence[ast.expr | ast.stmt]) -> str:
        if self.is_vectorized:
            return self.context.names.fresh(at, "parse_batch", "prepare_batch")
        if _only_repacks(self.stream.code) and not self.stream.shared_body:
            return self.context.names.fresh(at, "arrange_fields", "regroup")
        text = " ".join(map(tree.text_of, [*code, *effects.scan(self.context.origins, code).functions]))
        is_pair = len(self.stream.named_entries) == 2
        wishes = suggested_names.for_function(text, self.context.role, self._role(True), is_pair)
        return self.context.names.fresh(at, *wishes)

    def _result(self, branch: Branch, start: MapInput) -> MapOutput:
        result = self.exits.result(branch.exits[0])
        return replace(result, items=tuple(start.renamed.get(item, item) for item in result.items))

    def _write_shared_body(self, shared_body: SharedBody, start: MapInput) -> Lines:
        """Define the function that the branches share. Return the line with which each of theirs begins."""
        context, body = self.context, shared_body.body
        at = body.after or self.first.statement
        outputs = tuple(start.renamed.get(output, output) for output in shared_body.outputs)
        targets, name = f"{', '.join(outputs)} = " if outputs else "", ""
        if body.statements or start.prologue:
            name = self._function_name(at, body.statements)
            bare = [
                branch
                for branch in self.stream.branches
                if not branch.body.statements and not self.stream.rebuilt_for
            ]
            self._served = {
                branch: FunctionRef(name) for branch in bare if self._result(branch, start).items == outputs
            }
            prologue = start.prologue + [f"{variable} = None" for variable in shared_body.maybe_unbound]
            mapped = MappedFunction(
                context, body, at, start.parameters, prologue, self._seeding, self._also_runs_outside
            )
            mapped.define(
                name, MapOutput(outputs, SINGLE), [], keeps_stores=True, is_mapped=bool(self._served)
            )
        if shared_body.outside:
            place = shared_body.outside_from or at
            lines = (
                self._call_outside(start, name, place, targets) if name else self._fetch_outside(start, place)
            )
            lines = self._where_examples_exist(lines, place, shared_body.outputs)
            if shared_body.outside_from or not body.after:
                context.draft(place).above(place, lines)
            else:
                context.draft(place).after(place, [*lines, ""])
        return context.line(f"{targets}{name}({', '.join(start.parameters)})", at, depth=1) if name else []

    def _where_examples_exist(self, lines: Lines, place: ast.stmt, names: Sequence[str]) -> Lines:
        """Guard the lines if an `if` may have made no dataset, unless `place` needs one anyway."""
        reads = [read for read in scopes.reads_in(place) if scopes.name_of(read) in names]
        if any(tree.statement_of(read) is place and tree.runs_with_statement(read) for read in reads):
            return lines
        for entry in self.stream.named_entries:
            choice = entry.entry.node
            if entry.entry.kind is not EntryKind.MERGE or not isinstance(choice, ast.If) or entry.store:
                continue
            if test := choices.test_for_any_branch(self.context, choice, place):
                lines = [f"if {test}:", *self.context.nested(lines, place)]
        return lines

    def _next(self, start: MapInput, at: ast.stmt, beside: str) -> tuple[Lines, str]:
        """Return the next example for code outside the dataset, after the lines that it needs."""
        source = printer.code(self._source(start, self.first))
        return self.exits.target.next_aside(source, at, len(beside) + 3)

    def _fetch_outside(self, start: MapInput, at: ast.stmt) -> Lines:
        """Return lines that give code outside the dataset examples under their old names."""
        is_single = start.is_tuple and len(start.parameters) == 1 and "*" not in start.parameters[0]
        names = ", ".join(parameter.lstrip("*") for parameter in start.parameters) + (
            "," if is_single else ""
        )
        lines, code = self._next(start, at, names)
        return [*lines, f"{names} = {code}"]

    def _call_outside(self, start: MapInput, function: str, at: ast.stmt, targets: str = "") -> Lines:
        """Return lines that run the per-example function once more, outside the map."""
        lines, code = self._next(start, at, targets + function)
        return [*lines, *self.context.line(f"{targets}{function}({start.star}{code})", at)]

    def _source(self, start: MapInput, exit_: Exit) -> Source:
        """Return the dataset that the map is applied to. The sources of a join are mixed first."""
        if not start.per_source:
            return start.dataset
        if exit_.replicas and exit_.replicas.pick:
            return f"{start.variable}[{self.context.text(exit_.replicas.pick)}]"
        return batchers.joined(self.context, start.dataset, exit_.node)

    def _write_branch(self, branch: Branch, start: MapInput, prologue: Lines, name: str) -> None:
        """Write one branch's function, and its exits."""
        stream, result, moved = self.stream, self._result(branch, start), branch.body.statements
        if start.absorbed:
            rest = tuple(statement for statement in moved if statement not in start.absorbed)
            branch = replace(branch, body=replace(branch.body, statements=rest))
        before, function, last = self._functions(branch, start, prologue, result)
        if stream.maps_each_source:
            assert function
            self._map_each_source(start, function)
        endings = []
        for exit_ in branch.exits:
            steps = [] if stream.maps_each_source or not function else self._mapping(exit_, start, function)
            if stream.has_while_loop:
                steps.append(step("with_options", Option.NO_OPTIMIZER))
            plan = DatasetPlan(self._source(start, exit_), (*before, *steps), result.element)
            if after := stream.mapped_after:
                name = name or self.context.names.fresh(after, "dataset", "examples")
                self.context.draft(after).after(after, printer.assign(self.context, name, plan, after))
                plan = DatasetPlan(Variable(name), element=plan.element)
            ending = DatasetAtExit(exit_, name, plan)
            ending.maps_batches, ending.last = self.is_vectorized and exit_.kind is ExitKind.BATCH, last
            ending.shuffles_ahead_of = 0 if before else shuffling.maps_to_pass(self.context, stream, branch)
            is_alone = len(stream.branches) == 1 and not (stream.shared_body or stream.rebuilt_for or after)
            ending.moved = moved if is_alone and not exit_.follows_statement else None
            if stream.rebuilt_for:
                ending.rebuild = self._rebuild(exit_, start, _name_of(function))
            endings.append(ending)
        self.exits.write(endings)

    def _functions(
        self, branch: Branch, start: MapInput, prologue: Lines, result: MapOutput
    ) -> tuple[list[Step], FunctionRef | Lambda | None, list[Step]]:
        """Return what to map over examples, with the steps on batches before and after that."""
        context, split = self.context, self._split
        if not split:
            return [], self._served.get(branch) or self._function(branch, start, prologue, result), []
        around = reversed(tree.enclosing(self.first.statement))
        at = next(outer for outer in around if _holds_all(outer, branch) or _is_top(outer, branch))

        def define(
            statements: Sequence[ast.stmt], takes: Sequence[str], gives: MapOutput, *names: str
        ) -> FunctionRef | Lambda:
            is_first = takes is start.parameters
            mapped = MappedFunction(
                context,
                Body(tuple(statements), after=branch.body.after),
                at,
                takes,
                prologue if is_first else [],
                Seeding.GRAPH,
            )
            values = self.first.values if gives is result else ()
            if short := mapped.short_form(gives, values):
                return short
            code: list[ast.expr | ast.stmt] = [*statements, *values]
            name = context.names.fresh(at, *names) if names else self._function_name(at, code)
            mapped.define(name, gives, code, keeps_stores=False)
            return FunctionRef(name)

        before, last = [], []
        if split.head:
            parse = define(
                split.head, start.parameters, MapOutput(split.passed, SINGLE), "parse_batch", "parse_chunk"
            )
            chunks = replace(step("batch", str(_CHUNK)), remark="parsing is faster in bulk")
            before = [chunks, parallel.on_batches(parse), step("unbatch")]
        middle = [
            statement for statement in branch.body.statements if statement not in (*split.head, *split.tail)
        ]
        gives = MapOutput(split.returned, SINGLE) if split.returned else result
        function = define(middle, split.passed or start.parameters, gives)
        if split.returned:
            last = [
                parallel.on_batches(
                    define(split.tail, split.returned, result, "finish_batch", "convert_batch")
                )
            ]
        return before, function, last

    def _function(
        self, branch: Branch, start: MapInput, prologue: Lines, result: MapOutput
    ) -> FunctionRef | Lambda | None:
        """Return what to map, after defining it if need be; None if the examples are ready as they are."""
        stream, first = self.stream, branch.exits[0]
        around = reversed(tree.enclosing(first.statement))
        at = next(outer for outer in around if _holds_all(outer, branch) or _is_top(outer, branch))
        if stream.maps_each_source and first.replicas:
            is_loop = isinstance(first.replicas.loop, ast.For)
            at = (
                first.replicas.collecting[1]
                if is_loop
                else tree.statement_of(stream.named_entries[0].entry.node)
            )
        mapped = MappedFunction(
            self.context,
            branch.body,
            at,
            [*stream.loop_variables, *start.parameters],
            prologue,
            self._seeding,
            self._also_runs_outside,
        )
        if not stream.rebuilt_for and not stream.loop_variables:
            is_passed_on = first.kind is ExitKind.PREFETCH and self._only_unwraps(branch, start, result)
            if (is_passed_on or mapped.is_identity(result, start.is_tuple)) and not stream.maps_each_source:
                return None
            if short := mapped.short_form(result, first.values):
                return short
        own: list[ast.expr | ast.stmt] = [*branch.body.statements, *first.values]
        function = self._function_name(at, own)
        shared = stream.shared_body.body.statements if stream.shared_body else ()
        mapped.define(
            function, result, [*shared, *own], keeps_stores=stream.rebuilt_for is RebuildReason.ATTRIBUTES
        )
        return FunctionRef(function)

    def _only_unwraps(self, branch: Branch, start: MapInput, result: MapOutput) -> bool:
        """Whether the function would only take a tensor out of a list of one, which a prefetch queue
        refused.
        """
        name = start.parameters[0].lstrip("*")
        restored = f"{name} = {self.context.as_list_or_only(name, self.first.node, True)}"
        is_bare = not branch.body.statements and not self.stream.shared_body and not self._seeding
        return is_bare and start.prologue == [restored] and result.items == (name,)

    def _map_each_source(self, start: MapInput, function: FunctionRef | Lambda) -> None:
        """Give each source of a join a map of its own."""
        if self.stream.loop_variables:
            passed = ", ".join([*self.stream.loop_variables, *start.parameters])
            function = Lambda(tuple(start.parameters), f"{_name_of(function)}({passed})")
        # Prefetching gives each source a thread, as it had. A join may ask one source several times in a row.
        mapping = [step("map", function), step("prefetch", "4")]
        self.inputs.write_list(start, self.stream.named_entries[0], mapping)

    def _mapping(self, exit_: Exit, start: MapInput, function: FunctionRef | Lambda) -> list[Step]:
        if self.is_vectorized and exit_.kind is not ExitKind.BATCH:
            chunks = replace(step("batch", str(_CHUNK)), remark="these steps are faster in bulk")
            return [chunks, self._map(exit_, function), step("unbatch")]
        if not self.stream.loop_variables:
            return [self._map(exit_, function)]
        return [step("enumerate"), self._map(exit_, self._in_turn(exit_, start, _name_of(function)))]

    def _in_turn(self, exit_: Exit, start: MapInput, function: str) -> FunctionRef:
        """Define a function that gives each numbered example the variant of one thread."""
        context, at, [variable] = self.context, exit_.statement, self.stream.loop_variables
        tf, name = context.spelling(at).tf, context.names.fresh(at, f"{function}_in_turn")
        count, header = self._turns(exit_)
        taken = {variable, function, *re.findall(r"\w+", header)}
        index, example, variants = (first_free(taken, wish) for wish in ("index", "example", "variants"))
        passed = f"{variable}, {start.star}{example}"
        body = [
            "# Each thread had a variant of its own. The examples now take them in turn.",
            f"{variants} = [lambda {variable}={variable}: {function}({passed})",
            f"{' ' * (len(variants) + 4)}{header}]",
            f"return {tf}.switch_case({tf}.cast({index} % {count}, {tf}.int32), {variants})",
        ]
        definition = Definition(name, (index, example), tuple(body), unconverted="Its lambdas share a line.")
        context.draft(at).before(at, printer.definition(context, definition, at))
        return FunctionRef(name)

    def _turns(self, exit_: Exit) -> tuple[str, str]:
        """Return code for the number of threads, and a `for` clause over them."""
        assert exit_.replicas
        assert exit_.replicas.count
        count, builtin = self.context.operand(exit_.replicas.count), self.context.builtin("range", exit_.node)
        return (
            count,
            f"for {self.stream.loop_variables[0]} in {builtin}({self.context.text(exit_.replicas.count)})",
        )

    def _rebuild(self, exit_: Exit, start: MapInput, function: str) -> Lines:
        """Return lines that build the per-example code again outside the map, for its summaries or
        attributes.
        """
        context, at = self.context, exit_.statement
        text = f"# What map() builds stays inside it, so build the {self.stream.rebuilt_for} here too."
        comment = textwrap.wrap(text, max(context.room(at), 50), subsequent_indent="# ")
        if not self.stream.loop_variables:
            return [*comment, *self._call_outside(start, function, at)]
        lines, code = self._next(start, at, " " * context.room(at))
        call = f"{function}({self.stream.loop_variables[0]}, {start.star}{code})"
        return [*comment, *lines, f"{self._turns(exit_)[1]}:", *context.nested([call], at)]

    def _map(self, exit_: Exit, function: FunctionRef | Lambda) -> Step:
        if self.is_vectorized:
            return parallel.on_batches(function)
        if isinstance(function, Lambda) or _only_repacks(self.stream.code):
            return step("map", function)
        return parallel.mapping(self.context, self.stream, exit_, function)


def _only_repacks(code: Sequence[ast.AST]) -> bool:
    """Whether the code builds no op, and only puts its fields in another structure."""
    computes = ast.Call | ast.BinOp | ast.UnaryOp | ast.Compare | ast.AugAssign | ast.Slice
    return not any(isinstance(node, computes) for root in code for node in tree.walk(root))


def _name_of(function: FunctionRef | Lambda | None) -> str:
    """Return the function's name. One that is also called outside `map` is never a lambda."""
    assert isinstance(function, FunctionRef)
    return function.name


def _holds_all(statement: ast.stmt, branch: Branch) -> bool:
    return all(tree.contains(statement, exit_.statement) for exit_ in branch.exits)


def _is_top(statement: ast.stmt, branch: Branch) -> bool:
    """Whether the statement's block holds all the branch's exits."""
    return all(tree.within(exit_.statement, tree.block_of(statement)) for exit_ in branch.exits)
