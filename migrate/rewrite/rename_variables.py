"""New names for the variables that held a queue, and for helpers that no longer read."""

import ast
import re
from collections import defaultdict

from migrate.model.legacy import Kind, LegacyCall, Trait
from migrate.model.pipeline import Cluster, RecordHelper
from migrate.rewrite import suggested_names
from migrate.rewrite.context import Context
from migrate.rewrite.tidy import docstrings
from migrate.semantic import destinations, scopes, tree
from migrate.semantic.scopes import Binding, BindingKind

_PREFIXES = {"dataset": "source", "iterator": "batch", "row": "input"}
_DESCRIPTIONS = {
    "dataset": "A tf.data.Dataset.",
    "iterator": "A tf.data.Iterator.",
    "row": "One example, with an item of each sliced tensor.",
}
_BY_ITS_TEXT = re.compile(r"(?<!\.)\b(locals|globals|vars|eval|exec|__all__)\b")


def write(context: Context) -> None:
    """Rename the variables that say "queue" and now hold a dataset, and the helpers that no longer read."""
    cluster = context.cluster
    if any(helper.kept for helper in cluster.record_helpers.values()):
        return  # The helper's old form is copied from the text.
    variables: dict[tuple[ast.AST, str, str], set[Binding]] = defaultdict(set)
    for call in cluster.calls.values():
        if word := _what_it_gives(cluster, call):
            for holder in destinations.follow(context.origins, call.node).holders:
                is_free = word != "row" or _holds_only_this_row(context, call, holder)
                if suggested_names.says_queue(holder.name) and not holder.is_attribute and is_free:
                    variables[scopes.owner_of(holder), holder.name, word].add(holder)
    for (home, name, word), bindings in variables.items():
        if isinstance(home, ast.Module | tree.Function) and (places := _places(context, home, bindings)):
            new = suggested_names.in_place_of_queue(name, word)
            wishes = [f"{_PREFIXES[word]}_{new}"] if new.rstrip("s") == word else []
            new = context.names.fresh(home.body[0], *wishes, new, f"input_{new}")
            _rename(context, places, name, new)
            if isinstance(home, tree.Function):
                described = {new: _DESCRIPTIONS[word]}
                docstrings.replace_entry(context.draft(home), home, name, described)
    for helper in cluster.record_helpers.values():
        _rename_helper(context, helper)


def _what_it_gives(cluster: Cluster, call: LegacyCall) -> str:
    """Return the word for what stands in the place of a producer or a queue, or "" for another call."""
    if call.has(Trait.COLUMNS):
        return "row" if call.kind in (Kind.PRODUCER, Kind.SOURCE) else ""
    if call.kind not in (Kind.PRODUCER, Kind.QUEUE, Kind.PREFETCH):
        return ""
    return "iterator" if call.kind is Kind.PREFETCH or call.node in cluster.iterated else "dataset"


def _holds_only_this_row(context: Context, producer: LegacyCall, holder: Binding) -> bool:
    """Whether the variable outlasts the rewrite, and gets the rows of no other pipeline."""
    home = scopes.owner_of(holder)
    if isinstance(holder.node, ast.arg) and isinstance(home, tree.Function):
        return len(context.origins.calls.callers(home)) == 1
    return any(entry.node is producer.node for entry in context.cluster.fetched)


def _rename(context: Context, places: list[ast.AST], old: str, new: str) -> None:
    context.old_names[new] = old
    for place in places:
        assert isinstance(place, ast.Name | ast.arg | ast.keyword)
        draft = context.draft(place)
        start = draft.source.start(place)
        draft.replace_span(start, start + len(old), new, tree.statement_of(place))


def _places(context: Context, home: ast.Module | tree.Function, bindings: set[Binding]) -> list[ast.AST]:
    """Return where the variable is spelled; nothing if that cannot be known, or it holds other things too."""
    uses = [use for binding in bindings for use in scopes.uses_of(binding)]
    seen = {
        binding
        for use in uses
        for binding in scopes.bindings_of(use)
        if binding.kind is not BindingKind.OUTSIDE
    }
    every = {binding for binding in seen | bindings if binding.kind is not BindingKind.MUTATED}
    # A list of queues is made empty and filled later, so the statement that makes it holds none.
    empty = {binding for binding in every - bindings if _is_empty_list(binding)}
    if every - bindings - empty or not _is_private(context, home, every, uses):
        return []
    places: list[ast.AST] = [*uses, *(binding.node for binding in every)]
    for parameter in (binding.node for binding in every if isinstance(binding.node, ast.arg)):
        if (keywords := _keywords(context, home, parameter)) is None:
            return []
        places += keywords
    return sorted(set(places), key=tree.order)


def _is_private(
    context: Context, home: ast.Module | tree.Function, bindings: set[Binding], uses: list[scopes.Variable]
) -> bool:
    """Whether only plain names in its own scope reach the variable: no import, `global` or `locals()`."""
    source, declarations = tree.source_of(home), tree.index_of(home).declarations
    span = slice(source.start(home), source.end(home)) if isinstance(home, ast.stmt) else slice(None)
    return (
        all({*destinations.foreign_reads(context.origins, binding)} <= {*uses} for binding in bindings)
        and not _BY_ITS_TEXT.search(source.skeleton[span])
        and not any(binding.name in declared.names for binding in bindings for declared in declarations)
        and not any(isinstance(outer, ast.JoinedStr) for use in uses for outer in tree.lineage(use))
        and all(isinstance(binding.node, ast.Name | ast.arg) for binding in bindings)
    )


def _is_empty_list(binding: Binding) -> bool:
    statement = tree.parent(binding.node)
    return (
        isinstance(statement, ast.Assign)
        and isinstance(statement.value, ast.List)
        and not statement.value.elts
    )


def _keywords(context: Context, function: ast.AST, parameter: ast.arg) -> list[ast.keyword] | None:
    """Return the keywords by which callers name the parameter. None if it cannot be renamed here."""
    cluster, calls = context.cluster, context.origins.calls
    if not isinstance(function, tree.Function) or function in (
        *cluster.record_helpers,
        *cluster.dataset_parameters,
    ):
        return None
    callers = [call for call, _ in calls.callers(function)]
    is_plain = all(len(calls.callees(call)) == 1 and all(k.arg for k in call.keywords) for call in callers)
    if not is_plain or not all(map(tree.call_of, calls.references(function))):
        # Calls that cannot be matched up do no harm if none can name the parameter.
        pattern = rf"[(,]\s*{parameter.arg}(?=\s*=[^=])|[\"']{parameter.arg}"
        return (
            None if any(context.origins.program.mentioning(pattern, near=function, is_pattern=True)) else []
        )
    return [keyword for call in callers for keyword in call.keywords if keyword.arg == parameter.arg]


def _rename_helper(context: Context, helper: RecordHelper) -> None:
    """Rename a private `_read_example` to `_parse_example`. A public function keeps its name."""
    function = helper.function
    is_private = function.name.startswith("_") or isinstance(tree.scope_of(function), tree.Function)
    stem = re.sub(
        r"^(_?)read_(and_(?=decode|parse))?", lambda m: m[1] if m[2] else f"{m[1]}parse_", function.name
    )
    mentions = context.origins.calls.references(function)
    source = tree.source_of(function)
    is_local = all(
        isinstance(mention, ast.Name) and tree.source_of(mention) is source for mention in mentions
    )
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
