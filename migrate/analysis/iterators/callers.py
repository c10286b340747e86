"""Finds the callers of a function that is to give a dataset, and checks that each can make an iterator."""

import ast
import re
from collections.abc import Callable
from pathlib import Path

from migrate.analysis import shared_code
from migrate.model.handover import Caller, Contract, KeepsIterator
from migrate.semantic import arguments, destinations, scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.values import External

_TAKES_AN_INPUT_FN = ("train", "evaluate", "predict", "TrainSpec", "EvalSpec")


def find(
    origins: Origins, function: tree.Function, contract: Contract, may_edit: Callable[[Path], bool]
) -> tuple[Caller, ...]:
    """Return the calls that have to change. An Estimator takes the dataset as it is."""
    _check_definition(origins, function)
    callers = origins.calls.callers(function)
    if guessed := [call for call, callee in callers if callee.guessed]:
        raise KeepsIterator(f"the call in {tree.source_of(guessed[0]).path.name} may be of something else")
    _check_handed_on(origins, function, contract, [call for call, _ in callers])
    calls = [call for call, _ in callers if not isinstance(tree.parent(call), ast.Lambda)]
    if outside := sorted({path.name for call in calls if not may_edit(path := tree.source_of(call).path)}):
        raise KeepsIterator(f"its callers in {', '.join(outside)} are left out of this run")
    for call in calls:
        _check_call(call, function, contract)
    return tuple(Caller(call, _owner(call, function, contract)) for call in calls)


def _check_handed_on(
    origins: Origins, function: tree.Function, contract: Contract, calls: list[ast.Call]
) -> None:
    """Keep the iterator if the function, or a lambda that calls it, goes to other code than an Estimator."""
    owner = tree.scope_of(function)
    named = owner if function.name == "__init__" and isinstance(owner, ast.ClassDef) else function
    mentions = origins.calls.references(named)
    handed = [node for node in mentions if not tree.call_of(node) and not _only_names_class(node, named)]
    handed += [outer for call in calls if isinstance(outer := tree.parent(call), ast.Lambda)]
    for value in handed:
        trail = destinations.follow(origins, value)
        is_lambda = isinstance(value, ast.Lambda)
        ends = [end for end in (*trail.uses, *trail.escapes) if is_lambda or tree.call_of(end) not in calls]
        if any(contract.plain or not _goes_to_an_estimator(origins, end, function) for end in ends):
            raise KeepsIterator(
                f"{tree.source_of(value).path.name} hands it on to code that cannot be followed"
            )


def _check_definition(origins: Origins, function: tree.Function) -> None:
    """Keep the iterator if code that cannot be seen may call the function."""
    is_special = (
        function.name.startswith("__") and function.name.endswith("__") and function.name != "__init__"
    )
    plain = ("staticmethod", "classmethod")
    is_generator = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in tree.walk_scope(function))
    if is_special or is_generator or any(tree.last_name(e) not in plain for e in function.decorator_list):
        raise KeepsIterator("it is not run by plain calls")
    owner = tree.scope_of(function)
    family = [owner, *origins.classes.ancestry(owner)] if isinstance(owner, ast.ClassDef) else []
    bases = [value for cls in family for base in cls.bases for value in origins.of(base)]
    known = (External("builtins.object"), External("abc.ABC"))
    if function.name != "__init__" and any(not isinstance(e, ast.ClassDef) and e not in known for e in bases):
        raise KeepsIterator("a base class from outside the project may call it")
    if hidden := next(origins.program.may_hide_callers(function), None):
        raise KeepsIterator(f"{hidden.name} cannot be read, and may call it")
    if shared_code.call_by_computed_name(origins, function):
        raise KeepsIterator("it may be called by a computed name")


def _only_names_class(node: ast.expr, named: ast.AST) -> bool:
    call = arguments.call_given(node)
    is_asked = bool(call and tree.last_name(call.func) in ("super", "isinstance"))
    return isinstance(named, ast.ClassDef) and (
        is_asked or isinstance(tree.parent(node), ast.ClassDef | ast.Attribute)
    )


def _goes_to_an_estimator(origins: Origins, node: ast.expr, function: tree.Function) -> bool:
    """Whether the function is given to an Estimator as its `input_fn`.

    Those of `contrib.learn` take no dataset.
    """
    if any(origins.program.mentioning(r"contrib(\.| import )learn", near=node, is_pattern=True)):
        return False
    if not (call := arguments.call_given(node)):
        return isinstance(tree.parent(node), ast.Return) and "input_fn" in function.name
    if origins.external(call.func) == "functools.partial" and node is call.args[0]:
        trail = destinations.follow(origins, call)
        return all(_goes_to_an_estimator(origins, end, function) for end in (*trail.uses, *trail.escapes))
    is_first = node is arguments.argument(call, 0, "input_fn") and not origins.calls.callees(call)
    has_one = any(origins.program.mentioning("estimator", near=node))
    return is_first and has_one and tree.last_name(call.func) in _TAKES_AN_INPUT_FN


def _check_call(call: ast.Call, function: tree.Function, contract: Contract) -> None:
    """Keep the iterator if the call stands where none can be made."""
    sets_attributes = contract.attributes or contract.also_stored
    needs_lines = contract.plain or contract.needs_lines or sets_attributes
    is_in_lambda = any(isinstance(outer, ast.Lambda) for outer in tree.lineage(call))
    is_inner = any(
        isinstance(node, ast.Call) and tree.end(node) < tree.start(call)
        for node in ast.walk(tree.statement_of(call))
    )
    has_no_place = needs_lines and (is_inner or not tree.runs_with_statement(call))
    if is_in_lambda or has_no_place or (sets_attributes and not _owner(call, function, contract)):
        raise KeepsIterator(f"no iterator can be made at its call in {tree.source_of(call).path.name}")


def _owner(call: ast.Call, function: tree.Function, contract: Contract) -> str:
    """Return how the caller spells the object that the call leaves its batches on, or ""."""
    is_statement, target = isinstance(tree.parent(call), ast.Expr), tree.assigned_to(call)
    if contract.also_stored:
        is_method_call = isinstance(call.func, ast.Attribute) and not isinstance(
            tree.receiver(call), ast.Call
        )
        is_through_class = bool(call.args) and scopes.name_of(call.args[0]) == scopes.self_name(call)
        is_plain = is_method_call and (is_statement or target) and not is_through_class
        found = tree.text_of(tree.receiver(call)) if is_plain else ""
    elif not contract.attributes:
        found = ""
    elif tree.last_name(call.func) != function.name:
        found = tree.text_of(target) if target else ""
    elif function.name == "__init__" or tree.text_of(call).startswith("super("):
        found = (scopes.self_name(call) or "") if is_statement else ""
    else:
        is_through_class = bool(call.args) and scopes.name_of(call.args[0]) == scopes.self_name(call)
        found = tree.text_of(tree.receiver(call)) if is_statement and not is_through_class else ""
    return found if re.fullmatch(r"[\w.]+", found) else ""
