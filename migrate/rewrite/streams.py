"""Writes one stream: its dataset, its mapped functions, and what follows at each exit."""

import ast
import textwrap
from dataclasses import replace

from migrate.analysis import effects, tree
from migrate.analysis.tree import where
from migrate.model.pipeline import Branch, Exit, In, Out, Stream, Trunk
from migrate.rewrite import elements
from migrate.rewrite.batchers import Result
from migrate.rewrite.draft import Lines
from migrate.rewrite.exits import Ending, Exits
from migrate.rewrite.functions import Mapped
from migrate.rewrite.inlets import Inlets, Start
from migrate.rewrite.writer import Step


class StreamWriter:
    def __init__(self, inlets: Inlets, exits: Exits, stream: Stream) -> None:
        self.writer, self.inlets, self.exits, self.stream = inlets.writer, inlets, exits, stream
        self.first = stream.branches[0].exits[0]

    def write(self) -> None:
        writer, stream, first = self.writer, self.stream, self.first
        if not stream.inlets:
            self.exits.write_arrays(stream, first)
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
        inlets = [
            each
            for stream in self.writer.cluster.streams
            for each in stream.inlets
            if each.entry.way is In.MERGE
        ]
        around = [
            each.entry.node for each in inlets if self.first.statement in tree.walk_scope(each.entry.node)
        ]
        statement = max((each for each in around if each is not self.first.statement), key=tree.start)
        if statement not in self.inlets.merged:
            self.inlets.merged[statement] = self.writer.names.fresh(statement, "dataset", "examples")
        return self.inlets.merged[statement]

    def _function_name(self, at: ast.stmt, code: list[ast.AST]) -> str:
        functions = effects.scan(self.writer.origins, code).functions
        text = " ".join(
            tree.text_of(each) for each in (*code, *functions) if isinstance(each, ast.expr | ast.stmt)
        )
        wishes = (
            ["parse_record", "parse_example"]
            if "parse_" in text or "decode_raw" in text or "decode_csv" in text
            else []
        )
        wishes += ["load_example"] if "decode_" in text or "read_file" in text else []
        return self.writer.names.fresh(at, *wishes, "preprocess", "prepare_example")

    def _write_trunk(self, trunk: Trunk, start: Start) -> Lines:
        """Returns the line with which each branch's function begins."""
        writer, body = self.writer, trunk.body
        at, outputs = (
            body.after or self.first.statement,
            [start.renamed.get(each, each) for each in trunk.outputs],
        )
        targets = f"{', '.join(outputs)} = " if outputs else ""
        if body.statements or start.prologue:
            name = self._function_name(at, [*body.statements])
            prologue = start.prologue + [f"{each} = None" for each in trunk.maybe_unbound]
            mapped = Mapped(writer, body, at, start.parameters, prologue)
            mapped.define(
                name, Result(tuple(outputs), elements.SINGLE), [], keeps_stores=True, is_mapped=False
            )
            calling = writer.line(f"{targets}{name}({', '.join(start.parameters)})", at, depth=1)
        else:
            name, calling = "", []
        if trunk.outside:
            place = trunk.outside_from or at
            if name:
                lines = self._call_outside(start, name, place, targets)
            else:
                lines, code = elements.next_element(
                    writer, start.dataset, place, self.stream.needs_initializer, 30
                )
                is_single = start.is_tuple and len(start.parameters) == 1 and "*" not in start.parameters[0]
                names = ", ".join(each.lstrip("*") for each in start.parameters) + "," * is_single
                lines.append(f"{names} = {code}")
            draft = writer.draft(place)
            draft.above(place, lines) if trunk.outside_from or not body.after else draft.after(
                place, [*lines, ""]
            )
        return calling

    def _call_outside(self, start: Start, function: str, at: ast.stmt, targets: str = "") -> Lines:
        writer = self.writer
        beside = len(targets + function) + 3
        lines, code = elements.next_element(
            writer, self._source(start, self.first), at, self.stream.needs_initializer, beside
        )
        return [*lines, *writer.line(f"{targets}{function}({'*' * start.is_tuple}{code})", at)]

    def _source(self, start: Start, exit_: Exit) -> str:
        if not start.each:
            return start.dataset
        if exit_.fan and exit_.fan.pick:
            return f"{start.dataset}[{self.writer.text(exit_.fan.pick)}]"
        return f"{self.writer.say(exit_.node).tf}.data.experimental.sample_from_datasets({start.dataset})"

    def _write_branch(self, branch: Branch, start: Start, prologue: Lines, name: str) -> None:
        writer, stream, first = self.writer, self.stream, branch.exits[0]
        result = self.exits.result(first)
        result = replace(result, items=tuple(start.renamed.get(each, each) for each in result.items))
        at = next(
            each
            for each in reversed(tree.enclosing(first.statement))
            if _holds_all(each, branch) or _is_top(each, branch)
        )
        if stream.maps_each_source and first.fan:
            is_loop = isinstance(first.fan.loop, ast.For)
            at = first.fan.scaffolding[1] if is_loop else tree.statement_of(stream.inlets[0].entry.node)
        mapped = Mapped(writer, branch.body, at, [*stream.loop_variables, *start.parameters], prologue)
        trunk = [*stream.trunk.body.statements] if stream.trunk else []
        code: list[ast.AST] = [*trunk, *branch.body.statements, *first.values]
        function = ""
        if not mapped.is_identity(result, start.is_tuple) or stream.rebuilt_for or stream.maps_each_source:
            function = (
                "" if stream.rebuilt_for or stream.loop_variables else mapped.short_form(result, first.values)
            )
            if not function:
                function = self._function_name(at, code[len(trunk) :])
                mapped.define(function, result, code, keeps_stores=stream.rebuilt_for == "attributes")
        if stream.maps_each_source:
            if stream.loop_variables:
                passed = ", ".join([*stream.loop_variables, *start.parameters])
                function = f"lambda {', '.join(start.parameters)}: {function}({passed})"
            # Prefetching gives each source a thread, as it had.
            self.inlets.write_list(start, stream.inlets[0], [Step(f".map({function})"), Step(".prefetch(1)")])
            function = ""
        endings = []
        for exit_ in branch.exits:
            steps = [Step(f".map({function}{self._parallel(exit_, function)})")] if function else []
            ending = Ending(
                exit_, name, self._source(start, exit_), steps, result.element, stream.needs_initializer
            )
            if stream.rebuilt_for:
                comment = f"# What map() builds stays inside it, so build the {stream.rebuilt_for} here too."
                ending.rebuild = [
                    *_comment(comment, writer.room(exit_.node)),
                    *self._call_outside(start, function, exit_.statement),
                ]
            endings.append(ending)
        self.exits.write(endings)

    def _parallel(self, exit_: Exit, function: str) -> str:
        """Seeded ops stay paired and repeatable only in order; a py_func runs in parallel only if it did."""
        stream, call = self.stream, self.writer.cluster.calls.get(exit_.node)
        if function.startswith("lambda") or (exit_.fan and exit_.fan.pick):
            return ""
        threads = (call.get("num_threads") if call else None) or (exit_.fan.count if exit_.fan else None)
        if tree.is_constant(threads, 1):
            return ""
        if threads and stream.seeded:
            change = "prepares one example at a time, whatever its threads, so that seeded ops stay in step"
            self.writer.changes.append(f"{where(exit_.node)} now {change}.")
        elif threads:
            return f", num_parallel_calls={self.writer.text(threads)}"
        had_one_thread = call and not (exit_.fan and exit_.fan.loop)
        if stream.seeded or stream.needs_order or had_one_thread or not self.exits.has_threads:
            return ""
        return f", num_parallel_calls={self.writer.say(exit_.node).tf}.data.experimental.AUTOTUNE"


def _holds_all(statement: ast.stmt, branch: Branch) -> bool:
    return all(tree.contains(statement, each.statement) for each in branch.exits)


def _is_top(statement: ast.stmt, branch: Branch) -> bool:
    """The first exit's statement, in the block that has them all."""
    return all(tree.within(each.statement, tree.block_of(statement)) for each in branch.exits)


def _comment(text: str, room: int) -> Lines:
    return textwrap.wrap(text, max(room, 50), subsequent_indent="# ")
