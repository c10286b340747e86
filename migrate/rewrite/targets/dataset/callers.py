"""Rewrites the callers of a function that gives a dataset now.

They make the iterator, and go on as before.
"""

import ast

from migrate.editing.draft import Lines
from migrate.model.handover import Caller, Contract, Restored
from migrate.rewrite import suggested_names
from migrate.rewrite.file_style import Drafting
from migrate.semantic import tree


class CallerWriter:
    """Rewrites one call."""

    def __init__(self, drafting: Drafting, caller: Caller, contract: Contract) -> None:
        self._drafting, self._contract, self._owner = drafting, contract, caller.owner
        self._call, self._statement = caller.call, tree.statement_of(caller.call)
        self._draft = drafting.draft(caller.call)

    def write(self) -> None:
        """Take the next batch from the call's dataset, in the structure that the call gave before."""
        call, contract, draft, target = self._call, self._contract, self._draft, tree.assigned_to(self._call)
        if contract.attributes:
            targets = ", ".join(f"{self._owner}.{attribute}" for attribute in contract.attributes)
            draft.after(self._statement, self._assignment(targets, f"{self._owner}.{contract.holder}", True))
        elif contract.also_stored:
            self._write_stored(target)
        elif isinstance(tree.parent(call), ast.Expr):
            return
        elif target and (not contract.plain or _unpacks(target, contract.count)):
            self._write_assigned(target)
        elif contract.plain:
            self._write_taken_apart()
        elif contract.needs_lines:
            dataset = self._dataset_name()
            lines, code = self._next(*self._iterator(dataset), unpacks=False)
            draft.before(self._statement, [f"{dataset} = {self._drafting.text(call)}", *lines])
            draft.replace(call, code)
        else:
            draft.replace(call, self._next(*self._iterator(draft.text(call)), unpacks=False)[1])

    def _write_stored(self, target: ast.expr | None) -> None:
        """Give the next batch to the attributes that the method set, and to the call's own target."""
        draft, source, dataset = self._draft, self._draft.source, self._dataset_name()
        attributes = ", ".join(f"{self._owner}.{attribute}" for attribute in self._contract.also_stored)
        targets = f"{draft.text(target)} = {attributes}" if target else attributes
        draft.after(self._statement, self._assignment(targets, dataset, unpacks=True))
        start, end = source.start(self._statement), source.end(self._statement)
        draft.replace_span(start, end, f"{dataset} = {draft.text(self._call)}", self._statement)

    def _write_assigned(self, target: ast.expr) -> None:
        """Assign the dataset and the Python values in the old statement, and the batch in a new one."""
        draft, source, dataset = self._draft, self._draft.source, self._dataset_name()
        targets, plain, positions = draft.text(target), [], self._contract.plain
        if positions and isinstance(target, ast.Tuple | ast.List):
            plain = [draft.text(target.elts[n]) for n in positions]
            targets = ", ".join(draft.text(item) for n, item in enumerate(target.elts) if n not in positions)
        draft.after(
            self._statement, self._assignment(targets, dataset, isinstance(target, ast.Tuple | ast.List))
        )
        results = ", ".join([dataset, *plain])
        if source.skeleton[source.end(self._call) : source.end(self._statement)].strip():
            draft.replace(target, results)  # The call stands in brackets.
        else:
            draft.replace_span(
                source.start(self._statement), source.start(self._call), f"{results} = ", self._statement
            )

    def _write_taken_apart(self) -> None:
        """Give each result a variable first, for a call whose tuple is used as a whole."""
        drafting, call, dataset = self._drafting, self._call, self._dataset_name()
        names = [
            drafting.names.fresh(call, name or "result", f"input_{name or 'value'}")
            for name in self._contract.names
        ]
        plain = [names[n] for n in self._contract.plain]
        lines = self._assignment(", ".join(name for name in names if name not in plain), dataset, True)
        self._draft.before(
            self._statement, [f"{', '.join([dataset, *plain])} = {drafting.text(call)}", *lines]
        )
        whole = ", ".join(names)
        self._draft.replace(call, whole if isinstance(tree.parent(call), ast.Return) else f"({whole})")

    def _dataset_name(self) -> str:
        role = suggested_names.role([self._statement], has_siblings=False)
        return self._drafting.names.fresh(self._call, *suggested_names.for_dataset([self._statement], role))

    def _iterator_name(self) -> str:
        roles = [suggested_names.role([self._statement], has_siblings) for has_siblings in (False, True)]
        own, other = ([f"{role}_iterator"] if role else [] for role in roles)
        return self._drafting.names.fresh(
            self._call, *own, "iterator", *other, "input_iterator", "batch_iterator"
        )

    def _assignment(self, targets: str, dataset: str, unpacks: bool) -> Lines:
        """Return statements that assign the next batch. A long one gives the iterator a line of its own."""
        setup, iterator = self._iterator(dataset)
        lines, code = self._next(setup, iterator, unpacks)
        is_long = len(f"{targets} = {code}") > self._drafting.room(self._call)
        if is_long and not lines and self._contract.restored is not Restored.SORTED:
            name = self._iterator_name()
            lines, code = self._next(self._drafting.line(f"{name} = {iterator}", self._call), name, unpacks)
        return [*lines, f"{targets} = {code}"]

    def _iterator(self, dataset: str) -> tuple[Lines, str]:
        """Return the lines that set an iterator up, and the expression that then has it."""
        drafting, call, v1 = self._drafting, self._call, self._drafting.spelling(self._call).v1
        if not (key := self._contract.collection):
            return [], f"{v1}.data.make_one_shot_iterator({dataset})"
        name, key = (
            self._iterator_name(),
            f"{v1}.GraphKeys.{key}" if key.isupper() else drafting.string(key, call),
        )
        lines = drafting.line(f"{name} = {v1}.data.make_initializable_iterator({dataset})", call)
        return lines + drafting.line(f"{v1}.add_to_collection({key}, {name}.initializer)", call), name

    def _next(self, lines: Lines, iterator: str, unpacks: bool) -> tuple[Lines, str]:
        """Return the lines, with any that restore the structure, and the expression for the batch."""
        drafting, call, restored = self._drafting, self._call, self._contract.restored
        code = f"{iterator}.get_next()"
        if restored is Restored.SORTED:
            return (
                lines,
                f"{drafting.builtin('dict', call)}({drafting.builtin('sorted', call)}({code}.items()))",
            )
        if unpacks or restored not in (Restored.LIST, Restored.LIST_OR_ONLY_ITEM):
            return lines, code
        if restored is Restored.LIST:
            return lines, drafting.as_list(code, call)
        name = drafting.names.fresh(call, "batch", "tensors", "next_batch")
        choice = drafting.as_list_or_only(name, call)
        is_whole_value = tree.assigned_to(call) or isinstance(tree.parent(call), ast.Return)
        return [*lines, f"{name} = {code}"], choice if is_whole_value else f"({choice})"


def _unpacks(target: ast.expr, count: int) -> bool:
    items = target.elts if isinstance(target, ast.Tuple | ast.List) else []
    return len(items) == count and not any(isinstance(item, ast.Starred) for item in items)
