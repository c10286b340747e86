"""Pipelines in a class body. Its variables are attributes, and a nested function cannot see them."""

import ast

from migrate.analysis.slicing.mapped_code import MappedCode
from migrate.model.declined import Declined
from migrate.model.legacy import Kind
from migrate.model.pipeline import ExitKind
from migrate.semantic import scopes, tree
from migrate.semantic.scopes import BindingKind

INTO_A_FUNCTION = "Move the pipeline into a function or a method, then run fix again."


def check(mapped: MappedCode) -> None:
    """Decline a pipeline in a class body, unless it is one plain chain in a plain class."""
    cls, exits = mapped.region.scope.node, mapped.region.exits
    if not isinstance(cls, ast.ClassDef):
        return
    if cls.decorator_list or cls.keywords or any(tree.last_name(base) != "object" for base in cls.bases):
        reason = "the rewrite adds attributes to this class, which a base class or a decorator may act on"
        raise Declined(exits[0].node, reason, INTO_A_FUNCTION)
    if mapped.stream.shared_body or any(
        exit_.replicas or exit_.kind is not ExitKind.BATCH for exit_ in exits
    ):
        reason = "the pipeline is built in a class body, and is more than one chain to a batcher"
        raise Declined(exits[0].node, reason, INTO_A_FUNCTION)
    _check_attributes(mapped, cls)


def _check_attributes(mapped: MappedCode, cls: ast.ClassDef) -> None:
    """Decline if other code uses a class attribute that changes, or a new function would need one."""
    for name in sorted(_changing(mapped)):
        for module in mapped.origins.program.mentioning(name, near=cls):
            for use in module.attributes.get(name, ()):
                if not mapped.origins.externals(use):
                    reason = f"this may be the class attribute `{name}`, which the rewrite changes or removes"
                    raise Declined(use, reason, INTO_A_FUNCTION)
    for read in (read for node in mapped.code for read in scopes.reads_in(node)):
        if isinstance(read, ast.Name) and read.id in mapped.region.scope.local and _skips_the_class(read):
            reason = f"`{read.id}` is a class attribute too, and in a function this would read that one"
            raise Declined(read, reason, INTO_A_FUNCTION)
    for read in _read_by_new_lambdas(mapped):
        reason = f"the class attribute `{read.id}` would go into a function, which cannot see it"
        raise Declined(read, reason, INTO_A_FUNCTION)


def _read_by_new_lambdas(mapped: MappedCode) -> list[ast.Name]:
    """Return the reads of class attributes in readers' settings and in shapes, which go into lambdas."""
    scope, inventory = mapped.region.scope, mapped.signatures.flow.inventory
    upstream = mapped.signatures.links.upstream_of(mapped.region.exits[0].node)
    calls = [
        call
        for node, call in inventory.calls.items()
        if node in upstream and tree.scope_of(node) is scope.node
    ]
    given = [
        value
        for call in calls
        for name, value in call.arguments.items()
        if name in ("shapes", "element_shape") or (call.kind is Kind.READER and name != "name")
    ]
    return [
        read
        for argument in given
        for read in scopes.reads_in(argument)
        if isinstance(read, ast.Name) and read.id in scope.local
    ]


def _changing(mapped: MappedCode) -> set[str]:
    """Return the names of the class attributes that hold a queue, a reader or a single example."""
    region = mapped.region
    calls = [
        call for call in mapped.signatures.flow.inventory.calls if tree.scope_of(call) is region.scope.node
    ]
    statements = {*map(tree.statement_of, calls), *region.naming} - {
        exit_.statement for exit_ in region.exits
    }
    bindings = [*mapped.bindings, *(binding for unit in statements for binding in region.scope.made_in(unit))]
    return {binding.name for binding in bindings}


def _skips_the_class(read: ast.Name) -> bool:
    """Whether the name may be looked up in the module, although the class has it."""
    inner = (tree.Comprehension, ast.Lambda, tree.Function)
    around = [outer for outer in tree.lineage(read) if isinstance(outer, (*inner, ast.ClassDef))]
    if not isinstance(around[0], ast.ClassDef):
        return True
    return BindingKind.OUTSIDE in {
        binding.kind for binding in scopes.scope_at(read).reaching(read.id, tree.statement_of(read))
    }
