"""Functions whose contract changes: they take a record or a dataset, or return a dataset."""

import ast
import re
from collections.abc import Mapping, Sequence

from migrate.analysis.messages.changes import new_signature, no_longer_set
from migrate.analysis.tf.reads import key_and_value, key_target, queue_argument
from migrate.editing import syntax
from migrate.editing.fresh_names import first_free
from migrate.model.declined import Declined
from migrate.model.legacy import Trait
from migrate.model.pipeline import RecordHelper
from migrate.rewrite.context import Context
from migrate.rewrite.stages import readers
from migrate.rewrite.tidy import docstrings
from migrate.semantic import scopes, tree
from migrate.semantic.arguments import every_argument
from migrate.semantic.tree import Function, where


class Signatures:
    """Changes the parameters of the cluster's functions, and the calls of them."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self._record: dict[Function, list[str]] = {}
        self._dataset: dict[Function, str] = {}
        self._attribute: dict[tuple[ast.AST, str], str] = {}
        self._split: dict[Function, str] = {}

    def write(self) -> None:
        """Give each record helper its record and each batch helper its dataset, and list the new
        signatures.
        """
        context, cluster = self.context, self.context.cluster
        for helper in cluster.record_helpers.values():
            self._write_helper(helper)
        for function, parameters in cluster.dataset_parameters.items():
            name = self._dataset[function] = context.names.fresh(function.body[0], "dataset", "examples")
            self.change(
                function, {parameter.arg: () for parameter in parameters} | {parameters[0].arg: (name,)}
            )
            fields = ", ".join(parameter.arg for parameter in parameters)
            described = {name: f"A tf.data.Dataset of single examples: {fields}."}
            for parameter in parameters:
                own = described if parameter is parameters[0] else {}
                docstrings.replace_entry(context.draft(function), function, parameter.arg, own)
            old = ", ".join(f"`{parameter.arg}`" for parameter in parameters)
            self._list(function, f"now takes a dataset in place of {old}.")
        for function in cluster.returns_dataset:
            advice = " Its docstring may need to say so." if ast.get_docstring(function) else ""
            self._list(function, f"now returns a dataset of its examples.{advice}")

    def _list(self, function: Function, change: str) -> None:
        self.context.changes.append(new_signature(function, change))

    def dataset_parameter(self, function: Function) -> str:
        return self._dataset[function]

    def dataset_attribute(self, function: Function) -> str:
        """Return the attribute in which the method's object keeps its dataset."""
        return self.attribute(function, "dataset", "example_dataset")

    def attribute(self, method: ast.AST, *wishes: str) -> str:
        """Return a new attribute name for the method's object. The same first wish gives the same name."""
        if (method, wishes[0]) not in self._attribute:
            modules = self.context.origins.program.mentioning("|".join(wishes), near=method, is_pattern=True)
            cls = tree.scope_of(method)
            if isinstance(cls, ast.ClassDef):
                nodes = [
                    *self.context.origins.classes.ancestry(cls),
                    *self.context.origins.calls.references(cls),
                ]
                modules = map(tree.index_of, nodes)
            taken = {name for module in modules for name in (*module.attributes, *module.definitions)}
            self._attribute[method, wishes[0]] = first_free(taken | set(self._attribute.values()), *wishes)
        return self._attribute[method, wishes[0]]

    def record_parameters(self, helper: RecordHelper) -> list[str]:
        """Return the helper's new parameters: the names that its read assigned, where those are free."""
        if helper.function not in self._record:
            function, taken = helper.function, set(self.context.names.in_use(helper.function))
            names: list[str] = []
            for target, wish in zip(
                self._targets(helper), ("key", "record")[not helper.queue_read.uses_key :], strict=True
            ):
                is_free = isinstance(target, ast.Name) and _is_first_mention(
                    target, function, helper.parameter
                )
                names.append(
                    tree.last_name(target) if target and is_free else first_free(taken | set(names), wish)
                )
            self._record[function] = names
        return self._record[helper.function]

    def _targets(self, helper: RecordHelper) -> list[ast.expr | None]:
        """Return where the helper's read put its key and its record, as far as they are used."""
        queue_read = helper.queue_read
        if helper.inner is queue_read.call and (
            pair := key_and_value(queue_read.call) if queue_read.readers else None
        ):
            return [*pair[not queue_read.uses_key :]]
        if helper.inner is queue_read.call and not queue_read.uses_key:
            return [tree.assigned_to(_value_of(helper))]
        return [None] * (1 + queue_read.uses_key)

    def _write_helper(self, helper: RecordHelper) -> None:
        """Make a helper take the record in place of its queue."""
        context, function, names = self.context, helper.function, self.record_parameters(helper)
        draft, targets = context.draft(function), self._targets(helper)
        self.change(function, {helper.parameter.arg: names})
        described = ["The record's key, as the reader gave it."] * (len(names) - 1) + [
            _record_in_words(helper)
        ]
        docstrings.replace_entry(
            draft, function, helper.parameter.arg, dict(zip(names, described, strict=True))
        )
        if helper.inner is not helper.queue_read.call:
            deeper = next(
                other
                for other in context.cluster.record_helpers.values()
                if helper.inner in other.reader_arguments
            )
            self.pass_record(deeper, helper.inner, names)
        elif all(targets):
            statement, pairs = tree.statement_of(helper.inner), zip(filter(None, targets), names, strict=True)
            draft.drop(statement)
            draft.before(
                statement, [f"{context.text(t)} = {name}" for t, name in pairs if context.text(t) != name]
            )
        else:
            draft.replace(_value_of(helper), names[0] if len(names) == 1 else f"({', '.join(names)})")
        if helper.inner is helper.queue_read.call and helper.queue_read.readers:
            readers.drop_unused_inputs(context, helper.queue_read.readers[0])
            key = key_target(helper.inner)
            if isinstance(key, ast.Attribute) and not helper.queue_read.uses_key and not helper.kept:
                context.changes.append(no_longer_set(key))
        if helper.kept:
            self._keep_for_queues(helper, names)
        else:
            what = f"`{'` and `'.join(names)}` in place of the queue `{helper.parameter.arg}`"
            self._list(function, f"now takes {what}.")

    def pass_record(self, helper: RecordHelper, call: ast.Call, values: Sequence[str]) -> None:
        """Put the values in the place of the call's queue."""
        draft = self.context.draft(call)
        queue = queue_argument(self.context.origins, call, helper)
        if isinstance(keyword := tree.parent(queue), ast.keyword):
            pairs = zip(self.record_parameters(helper), values, strict=True)
            draft.replace(keyword, ", ".join(f"{name}={value}" for name, value in pairs))
        else:
            draft.replace(queue, ", ".join(values))
        if helper.kept:
            if isinstance(call.func, ast.Name) and tree.index_of(call) is not tree.index_of(helper.function):
                self._import_split(helper, call.func)
            end = draft.source.end(call.func)
            draft.replace_span(
                end - len(tree.last_name(call.func)), end, self._split_name(helper), tree.statement_of(call)
            )

    def _import_split(self, helper: RecordHelper, name: ast.Name) -> None:
        [binding, *others] = scopes.bindings_of(name)
        statement = tree.parent(binding.node) if isinstance(binding.node, ast.alias) else None
        new = self._split_name(helper)
        if (
            others
            or not isinstance(statement, ast.ImportFrom)
            or new in self.context.names.in_use(tree.source_of(name).tree)
        ):
            raise _cannot_split(helper)
        self.context.add_import(
            name, f"from {'.' * statement.level}{statement.module or ''} import {new}", statement
        )

    def _split_name(self, helper: RecordHelper) -> str:
        if (function := helper.function) not in self._split:
            stem = re.sub(r"^(_*)(read|load|get)_(and_)?", r"\1parse_", function.name)
            self._split[function] = self.context.names.fresh(function, stem, f"{function.name}_record")
        return self._split[function]

    def _keep_for_queues(self, helper: RecordHelper, names: list[str]) -> None:
        """Move the helper's body to a new name, and keep the old name for callers that still have a queue."""
        context, function, queue_read = self.context, helper.function, helper.queue_read
        draft, new = context.draft(function), self._split_name(helper)
        spelled = helper.reader_arguments[helper.kept[0]]
        parameters = scopes.parameters_of(function)
        is_constant = not any(
            isinstance(node, ast.Name) for value in spelled.values() for node in ast.walk(value)
        )
        if (
            not is_constant
            or parameters != function.args.args
            or not isinstance(tree.parent(function), ast.Module)
        ):
            raise _cannot_split(helper)
        if {"key", "reader", "result"} & {parameter.arg for parameter in parameters}:
            raise _cannot_split(helper)
        if queue_read.method not in ("read", "dequeue") or {"options", "encoding"} & set(spelled):
            raise _cannot_split(helper)
        start, end = _parameter_span(function)
        at = draft.source.text.rindex(function.name, 0, start)
        draft.replace_span(at, at + len(function.name), new, function)
        if queue_read.readers:
            options = ", ".join(f"{name}={context.text(value)}" for name, value in spelled.items())
            reading = [f"reader = {tree.text_of(queue_read.readers[0].node.func)}({options})"]
            reading.append(f"{', '.join(['key', *names][-2:])} = reader.read({helper.parameter.arg})")
        else:
            reading = [f"{names[0]} = {helper.parameter.arg}.dequeue()"]
        passed = [
            name
            for parameter in parameters
            for name in (names if parameter is helper.parameter else [parameter.arg])
        ]
        parsing, key = f"{new}({', '.join(passed)})", key_target(queue_read.call)
        ending = [f"return {parsing}"]
        if isinstance(key, ast.Attribute) and not queue_read.uses_key:
            ending = [f"result = {parsing}", f"result.{key.attr} = key", "return result"]
        body = ['"""For callers that still have a queue."""', *reading, *ending]
        header = f"def {function.name}({draft.source.text[start:end]}):"
        draft.after(function, ["", "", header, *context.nested(body, function)])
        text = f"is split: {new}() takes the record, and the old name still reads a queue"
        context.changes.append(new_signature(function, f"{text}, for {where(helper.kept[0])}."))

    def change(self, function: Function, changes: Mapping[str, Sequence[str]]) -> None:
        """Replace each of these parameters by the given names, or by none."""
        draft, (start, end) = self.context.draft(function), _parameter_span(function)
        draft.replace_span(
            start, end, syntax.change_parameters(draft.span(start, end, function), changes), function
        )

    def pass_dataset(self, call: ast.Call, dataset: str) -> None:
        """Put the dataset in the place of the call's examples."""
        [callee] = self.context.origins.calls.callees(call)
        function = callee.function
        assert isinstance(function, Function)
        given = [
            callee.argument(call, parameter)
            for parameter in self.context.cluster.dataset_parameters[function]
        ]
        spelled = sorted(every_argument(call), key=tree.start)
        positions = [spelled.index(argument) for argument in given if argument]
        draft = self.context.draft(call)
        draft.replace(
            call, syntax.merge_arguments(draft.text(call), positions, dataset, self._dataset[function])
        )


def _record_in_words(helper: RecordHelper) -> str:
    """Return what a docstring says of the record that the helper now takes."""
    readers = helper.queue_read.readers
    if not readers:
        return "One element of the dataset."
    if helper.queue_read.count:
        return "A string tensor with several records."
    if readers[0].has(Trait.OPENS_FILE):
        return "A string tensor with the contents of one file."
    return f"A string tensor with one {'line' if readers[0].has(Trait.KEY_IS_LINE) else 'record'}."


def _value_of(helper: RecordHelper) -> ast.expr:
    """Return the helper's read, with its `[1]` if it has one."""
    outer = tree.parent(helper.inner)
    is_picked = (
        isinstance(outer, ast.Subscript) and helper.queue_read.readers and not helper.queue_read.uses_key
    )
    return outer if is_picked and isinstance(outer, ast.expr) else helper.inner


def _is_first_mention(target: ast.Name, function: Function, queue: ast.arg) -> bool:
    earlier = [
        mention for mention in tree.index_of(target).names[target.id] if tree.contains(function, mention)
    ]
    is_parameter = any(
        parameter.arg == target.id and parameter is not queue for parameter in scopes.parameters_of(function)
    )
    return (
        target.id != "_"
        and not is_parameter
        and all(tree.start(mention) >= tree.start(target) for mention in earlier)
    )


def _parameter_span(function: Function) -> tuple[int, int]:
    source = tree.source_of(function)
    header = re.compile(rf"\bdef\s+{function.name}\s*\(").search(source.skeleton, source.start(function))
    assert header
    depth, end = 1, header.end()
    while depth := depth + (source.skeleton[end] == "(") - (source.skeleton[end] == ")"):
        end += 1
    return header.end(), end


def _cannot_split(helper: RecordHelper) -> Declined:
    reason = (
        f"{helper.function.name}() has to change, and this call gives it a queue that cannot be converted"
    )
    return Declined(helper.kept[0], reason, "Give this caller a copy of the function, then run fix again.")
