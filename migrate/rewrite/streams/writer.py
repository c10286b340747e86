"""Writes one stream: its dataset, its mapped functions, and what follows at each exit."""

import ast
import re
import textwrap
from collections.abc import Sequence
from dataclasses import replace

from migrate.analysis.facts import effects
from migrate.editing.draft import Lines
from migrate.editing.names import first_free
from migrate.model.pipeline import Branch, Exit, Out, Stream, Trunk
from migrate.rewrite import elements
from migrate.rewrite.context import Step
from migrate.rewrite.stages import parallel
from migrate.rewrite.stages.batchers import Result
from migrate.rewrite.streams.exits import Ending, Exits
from migrate.rewrite.streams.functions import Mapped
from migrate.rewrite.streams.parameters import Inlets, Start
from migrate.rewrite.targets import iterators
from migrate.semantic import tree


class StreamWriter:
    def __init__(self, inlets: Inlets, exits: Exits, stream: Stream) -> None:
        self.writer, self.inlets, self.exits, self.stream = inlets.writer, inlets, exits, stream
        self.first = stream.branches[0].exits[0]
        self.is_vectorized = stream in self.writer.vectorized.streams
        # The branches for which the trunk's function does all that is needed.
        self._served: dict[Branch, str] = {}

    def write(self) -> None:
        writer, stream, first = self.writer, self.stream, self.first
        if not stream.inlets:
            self.exits.write_arrays(first)
            return
        final = self._merged_name() if first.way is Out.MERGE else ""
        # Code that is built a second time needs the dataset from before the map.
        source = writer.names.fresh(first.node, "records", "raw_dataset") if stream.rebuilt_for else final
        start = self.inlets.start(stream, source)
        is_free = start.is_ours and not stream.rebuilt_for
        name = final or (start.dataset if is_free else "")
        prologue = self._write_trunk(stream.trunk, start) if stream.trunk else start.prologue
        if start.each and not stream.maps_each_source:
            self.inlets.write_list(start, stream.inlets[0], [])
        for branch in stream.branches:
            self._write_branch(branch, start, prologue, name)
        for fan in (each.fan for branch in stream.branches for each in branch.exits if each.fan):
            for statement in fan.scaffolding:
                writer.draft(statement).drop(statement)
        writer.changes += stream.changes

    def _merged_name(self) -> str:
        """The variable in which the `if` around this stream leaves its dataset."""
        around = reversed(tree.enclosing(self.first.statement)[:-1])
        return next(self.inlets.merged[each] for each in around if each in self.inlets.merged)

    def _function_name(self, at: ast.stmt, code: Sequence[ast.expr | ast.stmt]) -> str:
        if self.is_vectorized:
            return self.writer.names.fresh(at, "parse_batch", "prepare_batch")
        text = " ".join(map(tree.text_of, [*code, *effects.scan(self.writer.origins, code).functions]))
        wishes = ["parse_record", "parse_example"] if re.search("parse_|decode_raw|decode_csv", text) else []
        wishes += ["load_example"] if re.search("decode_|read_file", text) else []
        return self.writer.names.fresh(at, *wishes, "preprocess", "prepare_example")

    def _result(self, branch: Branch, start: Start) -> Result:
        result = self.exits.result(branch.exits[0])
        return replace(result, items=tuple(start.renamed.get(each, each) for each in result.items))

    def _write_trunk(self, trunk: Trunk, start: Start) -> Lines:
        """Returns the line with which each branch's function begins."""
        writer, body = self.writer, trunk.body
        at = body.after or self.first.statement
        outputs = tuple(start.renamed.get(each, each) for each in trunk.outputs)
        targets, name = f"{', '.join(outputs)} = " if outputs else "", ""
        if body.statements or start.prologue:
            name = self._function_name(at, body.statements)
            bare = [
                each
                for each in self.stream.branches
                if not each.body.statements and not self.stream.rebuilt_for
            ]
            self._served = {each: name for each in bare if self._result(each, start).items == outputs}
            prologue = start.prologue + [f"{each} = None" for each in trunk.maybe_unbound]
            mapped = Mapped(writer, body, at, start.parameters, prologue)
            mapped.define(
                name, Result(outputs, elements.SINGLE), [], keeps_stores=True, is_mapped=bool(self._served)
            )
        if trunk.outside:
            place = trunk.outside_from or at
            lines = (
                self._call_outside(start, name, place, targets) if name else self._fetch_outside(start, place)
            )
            if trunk.outside_from or not body.after:
                writer.draft(place).above(place, lines)
            else:
                writer.draft(place).after(place, [*lines, ""])
        return writer.line(f"{targets}{name}({', '.join(start.parameters)})", at, depth=1) if name else []

    def _next(self, start: Start, at: ast.stmt, beside: str) -> tuple[Lines, str]:
        source = self._source(start, self.first)
        return iterators.next_element(self.writer, source, at, len(beside) + 3)

    def _fetch_outside(self, start: Start, at: ast.stmt) -> Lines:
        is_single = start.is_tuple and len(start.parameters) == 1 and "*" not in start.parameters[0]
        names = ", ".join(each.lstrip("*") for each in start.parameters) + "," * is_single
        lines, code = self._next(start, at, names)
        return [*lines, f"{names} = {code}"]

    def _call_outside(self, start: Start, function: str, at: ast.stmt, targets: str = "") -> Lines:
        lines, code = self._next(start, at, targets + function)
        return [*lines, *self.writer.line(f"{targets}{function}({'*' * start.is_tuple}{code})", at)]

    def _source(self, start: Start, exit_: Exit) -> str:
        if not start.each:
            return start.dataset
        if exit_.fan and exit_.fan.pick:
            return f"{start.dataset}[{self.writer.text(exit_.fan.pick)}]"
        return f"{self.writer.say(exit_.node).tf}.data.experimental.sample_from_datasets({start.dataset})"

    def _write_branch(self, branch: Branch, start: Start, prologue: Lines, name: str) -> None:
        stream, result = self.stream, self._result(branch, start)
        function = self._served.get(branch) or self._function(branch, start, prologue, result)
        if stream.maps_each_source:
            self._map_each_source(start, function)
        endings = []
        for exit_ in branch.exits:
            steps = [] if stream.maps_each_source or not function else self._mapping(exit_, start, function)
            ending = Ending(exit_, name, self._source(start, exit_), steps, result.element)
            ending.maps_batches = self.is_vectorized
            ending.rebuild = self._rebuild(exit_, start, function) if stream.rebuilt_for else []
            endings.append(ending)
        self.exits.write(endings)

    def _function(self, branch: Branch, start: Start, prologue: Lines, result: Result) -> str:
        """What to map, after defining it if need be; nothing if the examples are ready as they are."""
        stream, first = self.stream, branch.exits[0]
        around = reversed(tree.enclosing(first.statement))
        at = next(each for each in around if _holds_all(each, branch) or _is_top(each, branch))
        if stream.maps_each_source and first.fan:
            is_loop = isinstance(first.fan.loop, ast.For)
            at = first.fan.scaffolding[1] if is_loop else tree.statement_of(stream.inlets[0].entry.node)
        mapped = Mapped(self.writer, branch.body, at, [*stream.loop_variables, *start.parameters], prologue)
        if not stream.rebuilt_for and not stream.loop_variables:
            if mapped.is_identity(result, start.is_tuple) and not stream.maps_each_source:
                return ""
            if function := mapped.short_form(result, first.values):
                return function
        own: list[ast.expr | ast.stmt] = [*branch.body.statements, *first.values]
        function = self._function_name(at, own)
        shared = stream.trunk.body.statements if stream.trunk else ()
        mapped.define(function, result, [*shared, *own], keeps_stores=stream.rebuilt_for == "attributes")
        return function

    def _map_each_source(self, start: Start, function: str) -> None:
        if self.stream.loop_variables:
            passed = ", ".join([*self.stream.loop_variables, *start.parameters])
            function = f"lambda {', '.join(start.parameters)}: {function}({passed})"
        # Prefetching gives each source a thread, as it had.
        self.inlets.write_list(
            start, self.stream.inlets[0], [Step(f".map({function})"), Step(".prefetch(1)")]
        )

    def _mapping(self, exit_: Exit, start: Start, function: str) -> list[Step]:
        if not self.stream.loop_variables:
            return [self._map(exit_, function)]
        writer, at, [variable] = self.writer, exit_.statement, self.stream.loop_variables
        tf, name = writer.say(at).tf, writer.names.fresh(at, f"{function}_in_turn")
        count, header = self._turns(exit_)
        taken = {variable, function, *re.findall(r"\w+", header)}
        index, example, variants = (first_free(taken, each) for each in ("index", "example", "variants"))
        passed = f"{variable}, {'*' * start.is_tuple}{example}"
        body = [
            "# Each thread had a variant of its own. The examples now take them in turn.",
            f"{variants} = [lambda {variable}={variable}: {function}({passed})",
            f"{' ' * (len(variants) + 4)}{header}]",
            f"return {tf}.switch_case({tf}.cast({index} % {count}, {tf}.int32), {variants})",
        ]
        decorator = f"@{tf}.autograph.experimental.do_not_convert()"
        writer.draft(at).before(
            at, ["", decorator, f"def {name}({index}, {example}):", *writer.nested(body, at), ""]
        )
        return [Step(".enumerate()"), self._map(exit_, name)]

    def _turns(self, exit_: Exit) -> tuple[str, str]:
        """The number of threads, and a `for` over them."""
        assert exit_.fan
        assert exit_.fan.count
        count = self.writer.operand(exit_.fan.count)
        return count, f"for {self.stream.loop_variables[0]} in range({self.writer.text(exit_.fan.count)})"

    def _rebuild(self, exit_: Exit, start: Start, function: str) -> Lines:
        writer, at = self.writer, exit_.statement
        text = f"# What map() builds stays inside it, so build the {self.stream.rebuilt_for} here too."
        comment = textwrap.wrap(text, max(writer.room(at), 50), subsequent_indent="# ")
        if not self.stream.loop_variables:
            return [*comment, *self._call_outside(start, function, at)]
        lines, code = self._next(start, at, " " * writer.room(at))
        call = f"{function}({self.stream.loop_variables[0]}, {'*' * start.is_tuple}{code})"
        return [*comment, *lines, f"{self._turns(exit_)[1]}:", *writer.nested([call], at)]

    def _map(self, exit_: Exit, function: str) -> Step:
        if self.is_vectorized:
            calls = parallel.autotune(self.writer, exit_.node)
        else:
            calls = "" if function.startswith("lambda") else parallel.calls(self.writer, self.stream, exit_)
        return Step(f".map({function}{f', num_parallel_calls={calls}' * bool(calls)})")


def _holds_all(statement: ast.stmt, branch: Branch) -> bool:
    return all(tree.contains(statement, each.statement) for each in branch.exits)


def _is_top(statement: ast.stmt, branch: Branch) -> bool:
    """The first exit's statement, in the block that has them all."""
    return all(tree.within(each.statement, tree.block_of(statement)) for each in branch.exits)
