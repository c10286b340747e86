"""Lets a lookup on the batch move into the dataset, whose iterator then has to be initialized."""

import ast
from collections.abc import Sequence
from dataclasses import replace

from migrate.analysis.tf import sessions
from migrate.model.handover import Site
from migrate.semantic import tree
from migrate.semantic.origins import Origins

COLLECTION = "TABLE_INITIALIZERS"


def with_initializers(origins: Origins, function: tree.Function, sites: Sequence[Site]) -> list[Site]:
    """Return the sites with the tables' collection for their iterators, if they need one and it is run."""
    looks_up = any(
        isinstance(node, ast.Call)
        and tree.last_name(node.func) == "lookup"
        and tree.start(node) > tree.start(sites[0].value)
        for node in tree.walk_scope(function)
    )
    if not looks_up or not _are_initialized_afterwards(origins, function):
        return [*sites]
    return [replace(site, collection=site.collection or COLLECTION) for site in sites]


def _are_initialized_afterwards(origins: Origins, function: tree.Function) -> bool:
    """Whether sessions initialize all tables, and none is seen to do so before the function is called."""
    initializers = sessions.calls_near(origins, function, "tables_initializer", "initialize_all_tables")
    calls = [call for call, _ in origins.calls.callers(function)]
    is_too_early = any(
        tree.scope_of(initializer) is tree.scope_of(call) and tree.start(initializer) < tree.start(call)
        for initializer in initializers
        for call in calls
    )
    return bool(calls and (initializers or sessions.managed_sessions(origins, function))) and not is_too_early
