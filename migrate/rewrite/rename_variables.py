"""New names for the variables that held a queue, and for helpers that no longer read."""

import ast
import re
from collections import defaultdict

from migrate.model.legacy import Kind, Trait
from migrate.model.pipeline import RecordHelper
from migrate.rewrite import suggested_names
from migrate.rewrite.context import Context
from migrate.semantic import destinations, scopes, tree
from migrate.semantic.scopes import Binding, BindingKind

_BY_ITS_TEXT = re.compile(r"\b(locals|globals|vars|eval|exec|__all__)\b")


def write(context: Context) -> None:
    cluster = context.cluster
    if any(each.kept for each in cluster.record_helpers.values()):
        return  # The helper's old form is copied from the text.
    variables: dict[tuple[ast.AST, str, str], set[Binding]] = defaultdict(set)
    for call in cluster.calls.values():
        if call.kind in (Kind.PRODUCER, Kind.QUEUE, Kind.PREFETCH) and not call.has(Trait.COLUMNS):
            word = "iterator" if call.kind is Kind.PREFETCH or call.node in cluster.iterated else "dataset"
            for each in destinations.follow(context.origins, call.node).holders:
                if suggested_names.says_queue(each.name) and not each.is_attribute:
                    variables[scopes.home_of(each), each.name, word].add(each)
    for (home, name, word), bindings in variables.items():
        if isinstance(home, ast.Module | tree.Function) and (places := _places(context, home, bindings)):
            new = suggested_names.in_place_of_queue(name, word)
            wishes = [f"{'batch' if word == 'iterator' else 'source'}_{new}"] * (new.rstrip("s") == word)
            _rename(context, places, name, context.names.fresh(home.body[0], *wishes, new, f"input_{new}"))
    for helper in cluster.record_helpers.values():
        _rename_helper(context, helper)


def _rename(context: Context, places: list[ast.AST], old: str, new: str) -> None:
    context.old_names[new] = old
    for each in places:
        assert isinstance(each, ast.Name | ast.arg | ast.keyword)
        draft = context.draft(each)
        start = draft.source.start(each)
        draft.replace_span(start, start + len(old), new, tree.statement_of(each))


def _places(context: Context, home: ast.Module | tree.Function, bindings: set[Binding]) -> list[ast.AST]:
    """Wherever the variable is spelled; nothing if that cannot be known, or it also holds other things."""
    origins, source = context.origins, tree.source_of(home)
    span = slice(source.start(home), source.end(home)) if isinstance(home, ast.stmt) else slice(None)
    uses = [use for each in bindings for use in scopes.uses_of(each)]
    seen = {each for use in uses for each in scopes.bindings_of(use) if each.kind is not BindingKind.OUTSIDE}
    every = {each for each in seen | bindings if each.kind is not BindingKind.MUTATED}
    # A list of queues is made empty and filled later, so the statement that makes it holds none.
    empty = {each for each in every - bindings if _is_empty_list(each)}
    is_shared = any(any(destinations.foreign_reads(origins, each)) for each in every)
    if every - bindings - empty or is_shared or _BY_ITS_TEXT.search(source.skeleton[span]):
        return []
    if any(each.name in declared.names for each in every for declared in tree.index_of(home).declarations):
        return []
    if any(isinstance(outer, ast.JoinedStr) for use in uses for outer in tree.lineage(use)):
        return []
    if not all(isinstance(each.node, ast.Name | ast.arg) for each in every):
        return []
    places: list[ast.AST] = [*uses, *(each.node for each in every)]
    for parameter in (each.node for each in every if isinstance(each.node, ast.arg)):
        if (keywords := _keywords(context, home, parameter)) is None:
            return []
        places += keywords
    return sorted(set(places), key=tree.order)


def _is_empty_list(binding: Binding) -> bool:
    statement = tree.parent(binding.node)
    return (
        isinstance(statement, ast.Assign)
        and isinstance(statement.value, ast.List)
        and not statement.value.elts
    )


def _keywords(context: Context, function: ast.AST, parameter: ast.arg) -> list[ast.keyword] | None:
    """Where callers name the parameter. None if it has to keep its name, or gets another one anyway."""
    cluster, calls = context.cluster, context.origins.calls
    if not isinstance(function, tree.Function) or function in (
        *cluster.record_helpers,
        *cluster.dataset_parameters,
    ):
        return None
    callers = [call for call, _ in calls.callers(function)]
    is_plain = all(len(calls.callees(each)) == 1 and all(k.arg for k in each.keywords) for each in callers)
    if not is_plain or not all(map(tree.call_of, calls.references(function))):
        # Calls that cannot be matched up do no harm if none can name the parameter.
        pattern = rf"[(,]\s*{parameter.arg}(?=\s*=[^=])|[\"']{parameter.arg}"
        return (
            None if any(context.origins.program.mentioning(pattern, near=function, is_pattern=True)) else []
        )
    return [each for call in callers for each in call.keywords if each.arg == parameter.arg]


def _rename_helper(context: Context, helper: RecordHelper) -> None:
    """`_read_example` no longer reads. A public function keeps its name."""
    function = helper.function
    is_private = function.name.startswith("_") or isinstance(tree.scope_of(function), tree.Function)
    stem = re.sub(
        r"^(_?)read_(and_(?=decode|parse))?", lambda m: m[1] if m[2] else f"{m[1]}parse_", function.name
    )
    mentions = context.origins.calls.references(function)
    source = tree.source_of(function)
    is_local = all(isinstance(each, ast.Name) and tree.source_of(each) is source for each in mentions)
    is_told = len(re.findall(rf"\b{function.name}\b", source.text)) == len(mentions) + 1
    is_alone = len([*context.origins.program.mentioning(function.name, near=function)]) == 1
    if not (is_private and stem != function.name and is_local and is_told and is_alone):
        return
    if stem not in context.names.in_use(source.tree):
        new, start = (
            context.names.fresh(function, stem),
            source.text.index(function.name, source.start(function)),
        )
        context.draft(function).replace_span(start, start + len(function.name), new, function)
        _rename(context, [*mentions], function.name, new)
