"""`read_batch_features` and its kin become `make_batched_features_dataset`, which is their successor."""

from migrate.model.dataset import Call, DatasetPlan, Keyword
from migrate.model.findings import ChangeKind
from migrate.model.legacy import LegacyCall
from migrate.rewrite import printer
from migrate.rewrite.context import Context, needs_statements
from migrate.rewrite.targets.graph import GraphTarget
from migrate.semantic import tree

# The successor's name for each setting. Their defaults are the same.
_SETTINGS = {
    "num_epochs": "num_epochs",
    "randomize_input": "shuffle",
    "queue_capacity": "shuffle_buffer_size",
    "reader_num_threads": "reader_num_threads",
}


def write(context: Context, target: GraphTarget, call: LegacyCall) -> None:
    """Replace the call by the next batch of the dataset that reads, batches and parses the same files."""
    node, statement = call.node, tree.statement_of(call.node)
    if not tree.runs_with_statement(node):
        raise needs_statements(node)
    given = [context.text(call.arguments[name]) for name in ("file_pattern", "batch_size", "features")]
    settings = [
        Keyword(new, context.text(value)) for old, new in _SETTINGS.items() if (value := call.get(old))
    ]
    maker = f"{context.spelling(node).tf}.data.experimental.make_batched_features_dataset"
    plan = DatasetPlan(Call(maker, (*given, *settings)))
    name = context.names.fresh(node, "dataset", "examples")
    lines = printer.assign(context, name, plan, statement)
    more, code = target.deliver(node, name, plan.element)
    context.draft(node).before(statement, lines + more)
    context.draft(node).replace(node, code)
    text = f"A pattern that matches no file now fails when {tree.where(node)} is run, not when it is built."
    context.list_change(ChangeKind.ERRORS, node, text)
