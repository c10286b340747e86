"""The callers of a function that gives a dataset now. They make the iterator, and go on as before."""

import ast
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from migrate.analysis import shared_code
from migrate.editing.draft import Lines
from migrate.model.edits import MadeIterator
from migrate.rewrite import suggested_names
from migrate.rewrite.file_style import Drafting
from migrate.rewrite.tf2.results import Contract
from migrate.rewrite.tf2.sites import Restored, Stays
from migrate.semantic import arguments, destinations, scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.values import External

_TAKES_AN_INPUT_FN = ("train", "evaluate", "predict", "TrainSpec", "EvalSpec")


def find(
    origins: Origins, function: tree.Function, contract: Contract, may_edit: Callable[[Path], bool]
) -> list[ast.Call]:
    """Those that have to change. An Estimator takes the dataset as it is."""
    _check_definition(origins, function)
    callers = origins.calls.callers(function)
    calls = [call for call, _ in callers]
    if guessed := [call for call, callee in callers if callee.guessed]:
        raise Stays(f"the call in {tree.source_of(guessed[0]).path.name} may be of something else")
    owner = tree.scope_of(function)
    named = owner if function.name == "__init__" and isinstance(owner, ast.ClassDef) else function
    handed = [
        e for e in origins.calls.references(named) if not tree.call_of(e) and not _only_names_class(e, named)
    ]
    handed += [each for call in calls if isinstance(each := tree.parent(call), ast.Lambda)]
    for each in handed:
        trail = destinations.follow(origins, each)
        ends = [
            end
            for end in (*trail.uses, *trail.escapes)
            if isinstance(each, ast.Lambda) or tree.call_of(end) not in calls
        ]
        if ends and (
            contract.plain or not all(_goes_to_an_estimator(origins, end, function) for end in ends)
        ):
            raise Stays(f"{tree.source_of(each).path.name} hands it on to code that cannot be followed")
    calls = [each for each in calls if not isinstance(tree.parent(each), ast.Lambda)]
    if outside := sorted({path.name for each in calls if not may_edit(path := tree.source_of(each).path)}):
        raise Stays(f"its callers in {', '.join(outside)} are left out of this run")
    for each in calls:
        _check_call(each, function, contract)
    return calls


def _check_definition(origins: Origins, function: tree.Function) -> None:
    is_special = (
        function.name.startswith("__") and function.name.endswith("__") and function.name != "__init__"
    )
    plain = ("staticmethod", "classmethod")
    is_generator = any(isinstance(each, ast.Yield | ast.YieldFrom) for each in tree.walk_scope(function))
    if is_special or is_generator or any(tree.last_name(e) not in plain for e in function.decorator_list):
        raise Stays("it is not run by plain calls")
    owner = tree.scope_of(function)
    family = [owner, *origins.classes.ancestry(owner)] if isinstance(owner, ast.ClassDef) else []
    bases = [value for cls in family for base in cls.bases for value in origins.of(base)]
    known = (External("builtins.object"), External("abc.ABC"))
    if function.name != "__init__" and any(not isinstance(e, ast.ClassDef) and e not in known for e in bases):
        raise Stays("a base class from outside the project may call it")
    if hidden := next(origins.program.may_hide_callers(function), None):
        raise Stays(f"{hidden.name} cannot be read, and may call it")
    if shared_code.call_by_computed_name(origins, function):
        raise Stays("it may be called by a computed name")


def _only_names_class(node: ast.expr, named: ast.AST) -> bool:
    call = arguments.call_given(node)
    is_asked = bool(call and tree.last_name(call.func) in ("super", "isinstance"))
    return isinstance(named, ast.ClassDef) and (
        is_asked or isinstance(tree.parent(node), ast.ClassDef | ast.Attribute)
    )


def _goes_to_an_estimator(origins: Origins, node: ast.expr, function: tree.Function) -> bool:
    """Those of `contrib.learn` take no dataset."""
    if any(origins.program.mentioning(r"contrib(\.| import )learn", near=node, is_pattern=True)):
        return False
    if not (call := arguments.call_given(node)):
        return isinstance(tree.parent(node), ast.Return) and "input_fn" in function.name
    if origins.external(call.func) == "functools.partial" and node is call.args[0]:
        trail = destinations.follow(origins, call)
        return all(_goes_to_an_estimator(origins, each, function) for each in (*trail.uses, *trail.escapes))
    is_first = node is arguments.argument(call, 0, "input_fn") and not origins.calls.callees(call)
    has_one = any(origins.program.mentioning("estimator", near=node))
    return is_first and has_one and tree.last_name(call.func) in _TAKES_AN_INPUT_FN


def _check_call(call: ast.Call, function: tree.Function, contract: Contract) -> None:
    needs_lines = contract.plain or contract.needs_lines or contract.attributes
    is_in_lambda = any(isinstance(each, ast.Lambda) for each in tree.lineage(call))
    is_inner = any(
        isinstance(each, ast.Call) and tree.end(each) < tree.start(call)
        for each in ast.walk(tree.statement_of(call))
    )
    has_no_place = needs_lines and (is_inner or not tree.runs_with_statement(call))
    if is_in_lambda or has_no_place or (contract.attributes and not _owner(call, function)):
        raise Stays(f"no iterator can be made at its call in {tree.source_of(call).path.name}")


def _owner(call: ast.Call, function: tree.Function) -> str:
    """How the caller spells the object that the call leaves its batches on."""
    is_statement, target = isinstance(tree.parent(call), ast.Expr), tree.assigned_to(call)
    if tree.last_name(call.func) != function.name:
        found = tree.text_of(target) if target else ""
    elif function.name == "__init__" or tree.text_of(call).startswith("super("):
        found = (scopes.self_name(call) or "") * is_statement
    else:
        is_through_class = bool(call.args) and scopes.name_of(call.args[0]) == scopes.self_name(call)
        found = tree.text_of(tree.receiver(call)) * (is_statement and not is_through_class)
    return found if re.fullmatch(r"[\w.]+", found) else ""


class Writer:
    def __init__(self, drafting: Drafting) -> None:
        self.drafting = drafting
        self.made: list[MadeIterator] = []

    def write(self, call: ast.Call, function: tree.Function, contract: Contract, like: MadeIterator) -> None:
        """`like` is an iterator that the function had."""
        drafting, statement, target = self.drafting, tree.statement_of(call), tree.assigned_to(call)
        draft = drafting.draft(call)
        if contract.attributes:
            owner = _owner(call, function)
            lines, code = self._next(call, f"{owner}.{contract.holder}", contract, like, unpacks=True)
            targets = ", ".join(f"{owner}.{each}" for each in contract.attributes)
            draft.after(statement, [*lines, *self._assignment(call, targets, code)])
        elif isinstance(tree.parent(call), ast.Expr):
            return
        elif target and (not contract.plain or _unpacks(target, contract.count)):
            self._assigned(call, target, contract, like)
        elif contract.plain:
            self._taken_apart(call, contract, like)
        elif contract.needs_lines:
            dataset = self._dataset_name(call)
            lines, code = self._next(call, dataset, contract, like)
            draft.before(statement, [f"{dataset} = {drafting.text(call)}", *lines])
            draft.replace(call, code)
        else:
            draft.replace(call, self._next(call, draft.text(call), contract, like)[1])

    def _assigned(self, call: ast.Call, target: ast.expr, contract: Contract, like: MadeIterator) -> None:
        draft, dataset, statement = (
            self.drafting.draft(call),
            self._dataset_name(call),
            tree.statement_of(call),
        )
        targets, plain = draft.text(target), []
        if contract.plain and isinstance(target, ast.Tuple | ast.List):
            plain = [draft.text(target.elts[n]) for n in contract.plain]
            targets = ", ".join(draft.text(e) for n, e in enumerate(target.elts) if n not in contract.plain)
        lines, code = self._next(call, dataset, contract, like, isinstance(target, ast.Tuple | ast.List))
        lead = f"{', '.join([dataset, *plain])} = "
        if draft.source.skeleton[draft.source.end(call) : draft.source.end(statement)].strip():
            draft.replace(target, lead.removesuffix(" = "))  # The call stands in brackets.
        else:
            draft.replace_span(draft.source.start(statement), draft.source.start(call), lead, statement)
        draft.after(statement, [*lines, *self._assignment(call, targets, code)])

    def _taken_apart(self, call: ast.Call, contract: Contract, like: MadeIterator) -> None:
        drafting, dataset = self.drafting, self._dataset_name(call)
        names = [
            drafting.names.fresh(call, each or "result", f"input_{each or 'value'}")
            for each in contract.names
        ]
        plain = [names[n] for n in contract.plain]
        lines, code = self._next(call, dataset, contract, like, unpacks=True)
        lines += self._assignment(call, ", ".join(each for each in names if each not in plain), code)
        draft, whole = drafting.draft(call), ", ".join(names)
        draft.before(
            tree.statement_of(call), [f"{', '.join([dataset, *plain])} = {drafting.text(call)}", *lines]
        )
        draft.replace(call, whole if isinstance(tree.parent(call), ast.Return) else f"({whole})")

    def _dataset_name(self, call: ast.Call) -> str:
        statement = tree.statement_of(call)
        wishes = suggested_names.for_dataset(
            [statement], suggested_names.role([statement], has_siblings=False)
        )
        return self.drafting.names.fresh(call, *wishes)

    def _assignment(self, call: ast.Call, targets: str, code: str) -> Lines:
        """A long one gives the iterator a line of its own."""
        drafting = self.drafting
        inline = re.fullmatch(r"(list\()?([\w.]+_iterator\([\w.]+\))(\.get_next.*)", code)
        if not inline or len(f"{targets} = {code}") <= drafting.room(call):
            return [f"{targets} = {code}"]
        name = self._iterator_name(call)
        return [
            *drafting.line(f"{name} = {inline[2]}", call),
            f"{targets} = {inline[1] or ''}{name}{inline[3]}",
        ]

    def _iterator_name(self, call: ast.Call) -> str:
        statement = tree.statement_of(call)
        roles = [suggested_names.role([statement], has_siblings) for has_siblings in (False, True)]
        own, other = ([f"{each}_iterator"] * bool(each) for each in roles)
        return self.drafting.names.fresh(call, *own, "iterator", *other, "input_iterator", "batch_iterator")

    def _next(
        self, call: ast.Call, dataset: str, contract: Contract, like: MadeIterator, unpacks: bool = False
    ) -> tuple[Lines, str]:
        drafting, v1, lines = self.drafting, self.drafting.spelling(call).v1, []
        place = {"path": tree.source_of(call).path, "position": tree.start(call), "dataset": dataset}
        self.made.append(replace(like, **place, is_tuple=contract.is_tuple, is_callers=True))  # type: ignore[arg-type]
        iterator = f"{v1}.data.make_one_shot_iterator({dataset})"
        if key := contract.collection:
            iterator = self._iterator_name(call)
            key = f"{v1}.GraphKeys.{key}" if key.isupper() else drafting.string(key, call)
            lines += drafting.line(f"{iterator} = {v1}.data.make_initializable_iterator({dataset})", call)
            lines += drafting.line(f"{v1}.add_to_collection({key}, {iterator}.initializer)", call)
        code = f"{iterator}.get_next()"
        if contract.restored is Restored.LIST_OR_ONLY_ITEM and not unpacks:
            name = drafting.names.fresh(call, "batch", "tensors", "next_batch")
            choice = drafting.as_list_or_only(name, call)
            is_whole_value = tree.assigned_to(call) or isinstance(tree.parent(call), ast.Return)
            return [*lines, f"{name} = {code}"], choice if is_whole_value else f"({choice})"
        if contract.restored is Restored.SORTED:
            return (
                lines,
                f"{drafting.builtin('dict', call)}({drafting.builtin('sorted', call)}({code}.items()))",
            )
        return lines, drafting.as_list(
            code, call
        ) if contract.restored is Restored.LIST and not unpacks else code


def _unpacks(target: ast.expr, count: int) -> bool:
    items = target.elts if isinstance(target, ast.Tuple | ast.List) else []
    return len(items) == count and not any(isinstance(each, ast.Starred) for each in items)
