"""Finds the iterators of a module, and the place where session code takes its batches from each."""

import ast
from collections.abc import Collection

from migrate.analysis.tf import datasets
from migrate.model.handover import NEEDS_A_GRAPH, DatasetIterator, KeepsIterator, Restored, Site
from migrate.semantic import arguments, destinations, scopes, tree
from migrate.semantic.origins import Origins

# The attributes in which a method leaves its dataset.
HOLDERS = ("batches", "batch_dataset")
_ONLY_LOOK_AT_IT = (*datasets.ITERATOR_MAKERS, "get_output_shapes", "get_output_types")


def iterators_in(
    origins: Origins, module: tree.Index, handed_over: Collection[ast.AST]
) -> list[DatasetIterator]:
    """Return the module's iterators. `handed_over` are the functions that give a dataset by now."""
    makers = [maker for name in datasets.ITERATOR_MAKERS for maker in module.attributes.get(name, ())]
    found = []
    for call in sorted(filter(None, map(tree.call_of, makers)), key=tree.start):
        dataset = arguments.argument(call, 0, "dataset") if origins.external(call.func) else None
        dataset = dataset or tree.receiver(call)
        steps = datasets.steps_behind(origins, dataset)
        last_steps = [step for step in steps if step in origins.of(dataset)]
        is_own = any(tree.scope_of(step) is tree.scope_of(call) for step in last_steps)
        is_callers = not is_own and any(_is_handed_over(origins, step, handed_over) for step in last_steps)
        found.append(DatasetIterator(call, dataset, tuple(steps), _goes_on(origins, dataset), is_callers))
    return found


def _is_handed_over(origins: Origins, step: ast.Call, handed_over: Collection[ast.AST]) -> bool:
    """Whether the function with this step gives the dataset to its callers."""
    function = tree.scope_of(step)
    if not isinstance(function, tree.Function):
        return False
    values = [end.value for end in tree.returns_of(function) if end.value]
    results = [item for value in values for item in getattr(value, "elts", [value])]
    holders = [node for node in tree.walk_scope(function) if tree.last_name(node) in HOLDERS]
    assigned = [statement.value for node in holders if isinstance(statement := tree.parent(node), ast.Assign)]
    kept = assigned if any(isinstance(node, ast.Attribute) for node in holders) else []
    return function in handed_over or any(step in origins.of(result) for result in (*results, *kept))


def _goes_on(origins: Origins, dataset: ast.expr) -> bool:
    """Whether the variable that holds the dataset also serves something else than iterators."""
    if isinstance(dataset, ast.Call):
        is_mix = tree.last_name(dataset.func) == "sample_from_datasets"
        return is_mix and _goes_on(origins, dataset.args[0])
    variable = dataset.value if isinstance(dataset, ast.Subscript) else dataset
    if not isinstance(variable, scopes.Variable) or not scopes.name_of(variable):
        return False
    bindings = [
        binding for binding in scopes.bindings_of(variable) if binding.kind is not scopes.BindingKind.OUTSIDE
    ]
    reads = [read for binding in bindings for read in destinations.all_reads(origins, binding)]
    return not all(read is variable or scopes.mutation_of(read) or _is_only_looked_at(read) for read in reads)


def _is_only_looked_at(read: ast.AST) -> bool:
    call = arguments.call_given(read)
    method, _ = tree.method_call_on(read) or ("", None)
    return method in _ONLY_LOOK_AT_IT or bool(call and tree.last_name(call.func) in _ONLY_LOOK_AT_IT)


def site_of(origins: Origins, iterator: DatasetIterator) -> Site:
    """Return the one place that takes batches from the iterator."""
    call, setup, collection = _only_next_call(iterator.call)
    if call.keywords:
        raise KeepsIterator("the program relies on the batch's name in the graph")
    if not tree.runs_with_statement(call) or tree.loops_around(call):
        raise KeepsIterator("it takes the batches in a loop or a condition")
    form = datasets.element_of(origins, iterator.dataset)
    next_call, value, restored = _restoring(call, form)
    if tree.statement_of(value) is not tree.statement_of(call):
        setup.append(tree.statement_of(call))
    setup += _eager_guard(tree.statement_of(iterator.call))
    is_unpacked = isinstance(tree.assigned_to(next_call), ast.Tuple | ast.List)
    is_tuple = form.is_tuple
    if is_tuple is None and (is_unpacked or restored is not Restored.AS_IT_IS):
        is_tuple = restored is not Restored.SORTED
    statement = tree.statement_of(value)
    return Site(
        iterator,
        is_tuple,
        form.field_count,
        next_call,
        value,
        restored,
        statement,
        _targets(value),
        _guard(statement),
        tuple(setup),
        collection,
    )


def _eager_guard(statement: ast.stmt) -> list[ast.stmt]:
    """Return the test above the iterator that only raises under eager execution, if there is one."""
    block = tree.block_of(statement)
    above = block[: block.index(statement)][-1:]
    return [guard for guard in above if isinstance(guard, ast.If) and NEEDS_A_GRAPH in tree.text_of(guard)]


def _only_next_call(maker: ast.Call) -> tuple[ast.Call, list[ast.stmt], str]:
    """Return the iterator's `get_next()`, the statements that set it up, and its initializer's collection."""
    target = tree.assigned_to(maker)
    uses: list[ast.expr] = (
        [*scopes.uses_of(scopes.binding_at(target))] if isinstance(target, ast.Name) else [maker]
    )
    setup, collection, calls = [tree.statement_of(maker)] if target else [], "", []
    for use in uses:
        method, call = tree.method_call_on(use) or ("", None)
        adding = (
            arguments.call_given(tree.parent(use))
            if tree.last_name(tree.parent(use)) == "initializer"
            else None
        )
        if adding and tree.last_name(adding.func) == "add_to_collection":
            setup.append(tree.statement_of(adding))
            key = adding.args[0]
            collection = str(key.value) if isinstance(key, ast.Constant) else tree.last_name(key)
        else:
            calls.append(call if method == "get_next" else None)
    if len(calls) != 1 or not (call := calls[0]) or tree.scope_of(call) is not tree.scope_of(maker):
        raise KeepsIterator("several places take from its iterator")
    return call, setup, collection


def _restoring(call: ast.Call, form: datasets.ElementForm) -> tuple[ast.expr, ast.expr, Restored]:
    """Return the bare element, the expression that gives it its old structure, and how that does it."""
    name = tree.assigned_to(call)
    uses = scopes.uses_of(scopes.binding_at(name)) if isinstance(name, ast.Name) else []
    if len(uses) == 1 and tree.runs_with_statement(uses[0]) and (whole := _with_sorted_keys(uses[0])):
        return uses[0], whole, Restored.SORTED
    if choice := _choice_by_length(uses):
        return call, choice, Restored.LIST_OR_ONLY_ITEM
    if whole := _with_sorted_keys(call):
        return call, whole, Restored.SORTED
    match outer := tree.parent(call):
        case ast.Call(func=ast.Name("list")) if form.is_tuple is not False:
            return call, outer, Restored.LIST
        case ast.Subscript(slice=ast.Constant(0)) if form == (True, 1):
            return call, outer, Restored.ONLY_ITEM
    return call, call, Restored.AS_IT_IS


def _with_sorted_keys(element: ast.expr) -> ast.expr | None:
    """Return the `dict(sorted(element.items()))` around the element."""
    method, items = tree.method_call_on(element) or ("", None)
    pairs = arguments.call_given(items) if items and method == "items" else None
    whole = arguments.call_given(pairs) if pairs and scopes.name_of(pairs.func) == "sorted" else None
    return whole if whole and scopes.name_of(whole.func) == "dict" else None


def _choice_by_length(uses: list[scopes.Variable]) -> ast.IfExp | None:
    """Return the `list(batch) if len(batch) > 1 else batch[0]` that has all the uses of `batch`."""
    choice = tree.parent(tree.parent(min(uses, key=tree.start))) if len(uses) == 3 else None
    match choice:
        case ast.IfExp(
            body=ast.Call(func=ast.Name("list"), args=[whole]),
            test=ast.Compare(ast.Call(func=ast.Name("len"), args=[counted]), [ast.Gt()], [ast.Constant(1)]),
            orelse=ast.Subscript(value=indexed, slice=ast.Constant(0)),
        ) if {whole, counted, indexed} == {*uses}:
            return choice
    return None


def _targets(value: ast.expr) -> tuple[ast.expr, ...]:
    target = tree.assigned_to(value)
    found = [*target.elts] if isinstance(target, ast.Tuple | ast.List) else [target] if target else []
    names = [scopes.name_of(variable) for variable in found]
    return tuple(found) if all(names) and len(set(names)) == len(names) else ()


def _guard(statement: ast.stmt) -> ast.With | None:
    match outer := tree.parent(statement):
        case ast.With(items=[ast.withitem(ast.Call(func=opened)), *_], body=[_]):
            return outer if tree.last_name(opened) == "control_dependencies" else None
    return None
