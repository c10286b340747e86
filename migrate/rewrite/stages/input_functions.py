"""`numpy_input_fn` and `pandas_input_fn` become a function that builds the dataset."""

import ast
from dataclasses import replace

from migrate.analysis.tf.value_info.numbers import value_of
from migrate.analysis.tf.value_info.structures import Structure, structures_of
from migrate.editing.fresh_names import claim
from migrate.model.dataset import Call, Condition, DatasetPlan, Definition, Lambda, Step, step
from migrate.model.declined import Declined
from migrate.model.legacy import LegacyCall, Trait
from migrate.rewrite import printer
from migrate.rewrite.context import Context, needs_statements
from migrate.rewrite.elements import has_sorted_keys, with_sorted_keys
from migrate.rewrite.stages import producers
from migrate.semantic import destinations, scopes, tree
from migrate.semantic.values import Part


def write(context: Context, call: LegacyCall) -> None:
    """Replace the call by a function that builds the dataset and returns its next batch."""
    node, statement, target = call.node, tree.statement_of(call.node), tree.assigned_to(call.node)
    if not tree.runs_with_statement(node) or isinstance(tree.scope_of(node), ast.ClassDef):
        raise needs_statements(node)
    _check_settings(context, call)
    _check_threads(context, call)
    is_named = isinstance(target, ast.Name)
    name = (
        context.text(target)
        if target and is_named
        else context.names.fresh(node, "input_fn", "arrays_input_fn")
    )
    taken, draft = set(context.names.in_use(tree.scope_of(node))), context.draft(node)
    arrays = claim(taken, "arrays", "fed_arrays")
    # A default is evaluated here, as the old call's arguments were.
    function = Definition(
        name, (f"{arrays}={_arrays(context, call)}",), tuple(_body(context, call, arrays, taken))
    )
    draft.before(statement, printer.definition(context, function, node))
    if is_named:
        draft.drop(statement)
    else:
        draft.replace(node, name)


def _check_settings(context: Context, call: LegacyCall) -> None:
    """Decline a setting that may have changed when the new function is called and reads it."""
    settings = [value for name, value in call.arguments.items() if name not in ("x", "y")]
    is_kept = bool(destinations.follow(context.origins, call.node).escapes)
    for setting in settings:
        names = [scopes.name_of(read) or "" for read in scopes.reads_in(setting)]
        bindings = [b for name in names for b in scopes.scope_at(setting).bindings.get(name, ())]
        is_later = any(
            tree.start(b.node) > tree.start(setting)
            or (is_kept and (tree.loops_around(b.node) or isinstance(tree.parent(b.node), ast.For)))
            for b in bindings
        )
        if is_later or any(
            isinstance(e, ast.Call) and tree.last_name(e.func) not in ("len", "int")
            for e in ast.walk(setting)
        ):
            reason = (
                f"{tree.brief(setting)} may have another value by the time that the input function is called"
            )
            raise Declined(setting, reason, "Assign it to a variable of its own first, then run fix again.")


def _check_threads(context: Context, call: LegacyCall) -> None:
    """Decline several threads unless the stream is endless and shuffled. Each counted its own epochs."""
    threads = call.get("num_threads")
    is_endless = "num_epochs" in call.given and not call.get("num_epochs")
    is_mixed = is_endless and tree.is_constant(call.get("shuffle"), True)
    if threads and value_of(context.origins, threads) != 1 and not is_mixed:
        reason = "with several threads, each one delivers all the rows of each epoch"
        raise Declined(
            threads, reason, "Remove num_threads, and multiply num_epochs by it if that was meant."
        )


def _arrays(context: Context, call: LegacyCall) -> str:
    """Return code for the features, and the labels if there are any, as arrays."""
    x, y = call.first, call.get("y")
    if y and Structure.NONE in structures_of(context.origins, y):
        reason = f"{tree.brief(y)} may be None, and then the function gives no labels"
        raise Declined(y, reason, "Make one call with labels and one without, then run fix again.")
    if not call.has(Trait.FRAMES):
        return f"({_sorted(context, x)}, {_sorted(context, y)})" if y else _sorted(context, x)
    columns = f"{{name: column.values for name, column in {context.operand(x)}.items()}}"
    if y and not all(map(_is_one_column, context.origins.of(y))):
        reason = f"{tree.brief(y)} may be a table, whose columns would come as a dictionary"
        raise Declined(y, reason, "Wrap it in pd.Series if it is one column, then run fix again.")
    return f"({columns}, {context.operand(y)}.values)" if y else columns


def _sorted(context: Context, node: ast.expr) -> str:
    """Return code for the value, with a dictionary's keys sorted as the queue gave them."""
    is_unsorted = structures_of(context.origins, node) == {Structure.DICT} and not has_sorted_keys(
        context, node
    )
    return with_sorted_keys(context, context.operand(node), node) if is_unsorted else context.text(node)


def _is_one_column(value: object) -> bool:
    """Whether the value is seen to be a pandas Series."""
    if isinstance(value, Part):
        return isinstance(value.key, str)
    is_derived = isinstance(value, ast.Call) and tree.last_name(value.func) in ("apply", "astype", "map")
    if (
        is_derived
        and isinstance(value, ast.Call)
        and isinstance(owner := tree.receiver(value), ast.Subscript)
    ):
        return isinstance(owner.slice, ast.Constant)
    return isinstance(value, ast.Call) and tree.last_name(value.func) in ("Series", "pop")


def _body(context: Context, call: LegacyCall, arrays: str, taken: set[str]) -> list[str]:
    node, spelling = call.node, context.spelling(call.node)
    types, shapes, name = (
        claim(taken, *wishes) for wishes in (("types", "dtypes"), ("shapes", "sizes"), ("dataset", "batches"))
    )
    lines = ["# A generator keeps the arrays out of the graph."]
    for variable, part in ((types, "dtype"), (shapes, "shape")):
        lines += context.line(
            f"{variable} = {spelling.tf}.nest.map_structure(lambda array: array.{part}, {arrays})", node, 1
        )
    source = Call(f"{spelling.tf}.data.Dataset.from_generator", (Lambda((), f"[{arrays}]"), types, shapes))
    lines += printer.assign(
        context, name, DatasetPlan(source, (step("unbatch"), *_steps(context, call))), node, depth=1
    )
    context.record_step("make_one_shot_iterator", name, node)
    return [*lines, f"return {spelling.v1}.data.make_one_shot_iterator({name}).get_next()"]


def _steps(context: Context, call: LegacyCall) -> list[Step]:
    flag, epochs, size, capacity = map(call.get, ("shuffle", "num_epochs", "batch_size", "queue_capacity"))
    steps = [step("shuffle", producers.as_int(context, capacity) if capacity else "1000")]
    if flag and not tree.is_constant(flag, True):
        steps = (
            []
            if isinstance(flag, ast.Constant)
            else [replace(steps[0], condition=Condition(context.condition(flag)))]
        )
    is_endless = "num_epochs" in call.given and not epochs
    steps += producers.repeat(context, call) if epochs or is_endless else []
    drops = "True" if is_endless else None
    if epochs and not isinstance(epochs, ast.Constant):
        drops = f"{context.operand(epochs)} is None"
    return [
        *steps,
        step("batch", producers.as_int(context, size) if size else "128", drop_remainder=drops),
        step("prefetch", "1"),
    ]
