"""Links slim's `DatasetDataProvider` and `parallel_read` to the reader classes that they are given."""

import ast
from pathlib import Path

from migrate.analysis.tf import legacy_calls, sessions
from migrate.analysis.tf.reads import key_and_value, reader_settings
from migrate.analysis.tracing.inventory import Inventory, is_slim_dataset
from migrate.model.declined import Declined
from migrate.model.legacy import Kind, LegacyCall, Trait
from migrate.semantic import arguments, destinations, scopes, tree

_DECODE = "Read dataset.data_sources with a record dataset, and map dataset.decoder.decode over it."


def link_and_check_provider(inventory: Inventory, provider: LegacyCall) -> None:
    """Link slim's `DatasetDataProvider` to the reader classes near it, or decline.

    The provider makes its reader from a class that the data set names, so the class changes too.
    """
    related = inventory.origins.program.imports.related(tree.source_of(provider.node).path)
    paths = {node: tree.source_of(node).path for node in inventory.values}
    # A data set that no script imports today has to keep fitting the provider, like the others in its folder.
    folders = {path.parent for path in paths.values() if path in related}
    for node, path in paths.items():
        if path in related or (path.parent in folders and not _has_a_provider(inventory, path)):
            inventory.links.feeds(node, provider.node)
    if not _has_plain_readers(inventory, provider):
        raise Declined(provider.node, "the reader of this data set is not known to be a plain one", _DECODE)
    _check_reader_settings(inventory, provider)
    _check_provider_uses(provider)


def _has_a_provider(inventory: Inventory, path: Path) -> bool:
    """Whether some script loads the file together with one that has a source of examples."""
    related = inventory.origins.program.imports.related(path)
    return any(tree.source_of(call.node).path in related for call in inventory.of_kind(Kind.SOURCE))


def link_parallel_read(inventory: Inventory, call: LegacyCall) -> None:
    """Link slim's `parallel_read` to its reader class. Decline an unknown reader or a key in use."""
    origins, reader = inventory.origins, call.arguments["reader_class"]
    for node in (
        mention for mention in inventory.values if origins.externals(mention) & origins.externals(reader)
    ):
        if reader in destinations.follow(origins, node).uses:
            inventory.links.feeds(node, call.node)
    values = origins.of(reader)
    if len(values) != len(origins.externals(reader)) or not all(
        map(_is_plain_reader, origins.externals(reader))
    ):
        reason = f"{tree.brief(reader)} is not known to be TFRecordReader or TextLineReader"
        raise Declined(reader, reason, "Pass one of those two, then run fix again.")
    _check_reader_settings(inventory, call)
    if inventory.uses_key(call.node) or not key_and_value(call.node):
        reason = f"the key that {call.name} gives may be used"
        raise Declined(call.node, reason, "Write `_, record = ...` if it is not, then run fix again.")


def _is_plain_reader(dotted: str) -> bool:
    """Whether the name is a reader whose record dataset needs nothing but a file's name."""
    api = legacy_calls.api_called(dotted)
    return bool(api and api.dataset and not api.traits & Trait.FIXED_LENGTH)


def _check_reader_settings(inventory: Inventory, call: LegacyCall) -> None:
    """Decline unless the call's `reader_kwargs` are known constants."""
    if reader_settings(inventory.origins, call) is None:
        reason = "the values of the reader's options cannot be seen"
        next_step = "Spell them out as constants, in a dictionary, then run fix again."
        raise Declined(call.arguments["reader_kwargs"], reason, next_step)


def _has_plain_readers(inventory: Inventory, provider: LegacyCall) -> bool:
    """Whether all slim data sets near the provider have plain readers. It may be given any of them."""
    origins = inventory.origins
    calls = sessions.calls_near(origins, provider.node, "Dataset")
    readers = [arguments.argument(call, 1, "reader") for call in calls if is_slim_dataset(origins, call)]
    known = [origins.externals(reader) if reader else set() for reader in readers]
    return bool(known) and all(names and all(map(_is_plain_reader, names)) for names in known)


def _check_provider_uses(provider: LegacyCall) -> None:
    """Decline unless the provider is used only for `get`, where its data set is still in scope.

    Each `provider.get(...)` becomes a call on the data set's decoder.
    """
    target, data_set = tree.assigned_to(provider.node), scopes.name_of(provider.first)
    if not isinstance(target, ast.Name):
        raise Declined(provider.node, "the provider is not held in a plain variable", _DECODE)
    for use in scopes.uses_of(scopes.binding_at(target)):
        method, call = tree.method_call_on(use) or ("", None)
        is_local = tree.scope_of(use) is tree.scope_of(target) and len(scopes.bindings_of(use)) == 1
        if not call or method != "get" or not is_local or "record_key" in tree.text_of(call):
            reason = "the provider is used for more than get(), or is asked for its record key"
            raise Declined(use, reason, _DECODE)
        if data_set and scopes.rebound_between(data_set, provider.node, use):
            reason = f"{tree.brief(provider.first)} no longer names the provider's data set here"
            raise Declined(use, reason, _DECODE)
