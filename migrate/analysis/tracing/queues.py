"""Links queues and readers to their reads, and declines those that are used in any other way."""

import ast

from migrate.analysis.messages import advice
from migrate.analysis.tracing.inventory import Inventory, queue_read_at
from migrate.model.declined import Declined
from migrate.model.legacy import Kind, LegacyCall
from migrate.model.pipeline import QueueRead
from migrate.semantic import arguments, scopes, tree
from migrate.semantic.scopes import BindingKind
from migrate.semantic.values import UNKNOWN, Value


def check_uses(inventory: Inventory, call: LegacyCall, allowed: set[ast.expr]) -> None:
    """Decline if a queue or reader is used for anything but reads, or cannot be followed.

    `allowed` are the uses that a queue runner or a feeder accounts for.
    """
    trail, what = inventory.trails[call], "reader" if call.kind is Kind.READER else "queue"
    for node in (escape for escape in trail.escapes if not _is_harmless_list(inventory, escape)):
        if isinstance(tree.parent(node), ast.Return):
            reason = f"the {what} is returned to callers that are not in this project"
            raise Declined(node, reason, advice.for_unseen_input(inventory.origins, node, f"the {what}"))
        reason = f"the {what} goes into {tree.brief(tree.statement_of(node))}, where it cannot be followed"
        raise Declined(
            node,
            reason,
            f"Read the {what} through a variable of its own, and not through this; then run fix again.",
        )
    for node in trail.uses:
        # The value may arrive at a read that does not know it as its own, as through a call that was guessed.
        if (read := inventory.queue_reads.get(queue_read_at(node) or node)) and call not in (
            *read.makers,
            *read.readers,
        ):
            inventory.links.tie(call.node, read.call)
        if node not in allowed and queue_read_at(node) not in inventory.queue_reads:
            outer = tree.parent(node)
            use = outer if isinstance(outer, ast.expr) else node
            reason = f"a dataset has no counterpart for {tree.brief(use)}"
            raise Declined(
                node, reason, f"Remove this use of the {what} and run fix again, or migrate by hand."
            )


def _is_harmless_list(inventory: Inventory, values: ast.expr) -> bool:
    """Whether a list of queues goes only to `from_list` or to a scope, which would ignore a dataset.

    An example is `tf.name_scope(name, "default", [queue])`.
    """
    call = arguments.call_given(values)
    if call in inventory.calls and inventory.calls[call].kind is Kind.CHOOSER:
        return True
    name = inventory.origins.external(call.func) if call else ""
    return name in ("tf.name_scope", "tf.variable_scope", "tf.op_scope") and isinstance(values, ast.List)


def link_queue_read(
    inventory: Inventory, queue_read: QueueRead, ignored: set[ast.AST], is_uncalled: bool
) -> None:
    """Link a read to its queues and readers. Decline if one is unknown, or the read has no translation.

    `ignored` made the queues of callers that keep the old helper. `is_uncalled` says that the read is in
    a helper which will take the record, and that no caller gives it a queue.
    """
    call, queue, links = queue_read.call, queue_read.queue, inventory.links
    # A queue that is passed in feeds only the call that passes it.
    passed = isinstance(queue, ast.Name) and any(
        binding.kind is BindingKind.PARAMETER for binding in scopes.bindings_of(queue)
    )
    for maker in (*queue_read.makers, *queue_read.readers):
        if maker.node not in ignored:
            (links.tie if passed and maker in queue_read.makers else links.feeds)(maker.node, call)
    is_nested = passed and isinstance(tree.scope_of(tree.scope_of(call)), tree.Function)
    if not queue_read.chosen_by and not is_uncalled:
        _check_made_here(inventory, queue, queue_read.makers, "queue", is_nested)
    if queue_read.method.startswith("read"):
        _check_made_here(inventory, tree.receiver(call), queue_read.readers, "reader", is_nested)
    _check_form_of_read(queue_read)


def _check_made_here(
    inventory: Inventory, node: ast.expr, makers: tuple[LegacyCall, ...], what: str, is_nested: bool
) -> None:
    """Decline unless every value of the node comes from one of the makers."""
    strangers = {value for value in inventory.origins.of(node) if not isinstance(value, ast.Constant)}
    strangers -= {maker.node for maker in makers}
    if is_nested and makers:  # Code outside the project cannot call a nested function by name.
        strangers -= {UNKNOWN}
    if what == "reader" and makers and _are_guessed_results(inventory, strangers):
        return
    if strangers and not makers:
        reason = f"nothing in this project shows where the {what} {tree.brief(node)} comes from"
        raise Declined(node, reason, advice.for_unseen_input(inventory.origins, node, f"the {what}"))
    if strangers:
        reason = f"{tree.brief(node)} is not always a {what} that this project makes"
        raise Declined(node, reason, "Give the other callers a function of their own, then run fix again.")


def _are_guessed_results(inventory: Inventory, values: set[Value]) -> bool:
    """Whether the values only come from a method of an unknown object, for which the project has namesakes.

    Should that give a reader of the old kind after all, building the dataset raises an error.
    """
    calls = values - {UNKNOWN}
    return bool(calls) and all(
        isinstance(call, ast.Call) and inventory.origins.calls.callees(call) for call in calls
    )


def _check_form_of_read(queue_read: QueueRead) -> None:
    """Decline any read of a prefetch queue but `dequeue()`, and a key from a reader made elsewhere."""
    prefetched = {maker.kind is Kind.PREFETCH for maker in queue_read.makers}
    if True in prefetched and (False in prefetched or queue_read.method != "dequeue"):
        given = tree.brief(queue_read.call)
        reason = f"only plain dequeue() is translated for a prefetch queue, and this is {given}"
        raise Declined(queue_read.call, reason, "Replace the prefetch queue with Dataset.prefetch by hand.")
    if queue_read.uses_key and not queue_read.owns_reader:
        reason = "the key is used, and its form depends on a reader that is made elsewhere"
        raise Declined(queue_read.call, reason, "Make the reader next to this read, then run fix again.")


def check_file_list(inventory: Inventory, call: LegacyCall) -> None:
    """Decline if the result of `match_filenames_once` is used as a variable, since it becomes a tensor."""
    trail = inventory.trails[call]
    for use in (*trail.uses, *trail.escapes):
        outer = tree.parent(use)
        if tree.last_name(outer) in (
            "initializer",
            "assign",
            "initialized_value",
            "value",
            "read_value",
            "load",
        ):
            reason = f"the list of files is used as a variable, in {tree.brief(tree.statement_of(use))}"
            raise Declined(
                use, reason, "Replace match_filenames_once with tf.io.matching_files, then run fix again."
            )
