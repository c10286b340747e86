"""Lists with one item for each reader or thread, as joins and queue runners take them."""

import ast
from dataclasses import replace

from migrate.model.declined import Declined
from migrate.model.pipeline import Replicas
from migrate.semantic import scopes, tree
from migrate.semantic.scopes import BindingKind


def replicas_of(node: ast.expr) -> Replicas | None:
    """Describe a list that repeats one item, by a loop or by `[item] * n`. Return None for any other."""
    match node:
        case ast.List(elts=[item]) | ast.Tuple(elts=[item]) if not isinstance(item, ast.Starred):
            return Replicas(None, item)
        case ast.BinOp(left=ast.List(elts=[item]), op=ast.Mult(), right=count):
            return Replicas(None, item, count=count)
        case ast.BinOp(left=ast.BinOp(left=ast.List(elts=[item]), op=ast.Mult()), op=ast.Mult()):
            return Replicas(None, item)
        case ast.ListComp(generators=[clause]) if not clause.ifs:
            return Replicas(node, node.elt, count=_iteration_count(clause.iter))
        case ast.Name():
            return _named(node)
    return None


def picked(node: ast.expr) -> Replicas | None:
    """Describe the list behind `examples[0]` if a comprehension made it, or return None."""
    if isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Slice):
        replicas = replicas_of(node.value)
        if replicas and isinstance(replicas.loop, ast.ListComp):
            return replace(replicas, pick=node.slice)
    return None


def _named(name: ast.Name) -> Replicas | None:
    """Describe the list in a variable, which is assigned whole or filled by one `append`."""
    if found := scopes.definition(name):
        replicas = replicas_of(found[0])
        return replicas and replace(replicas, collecting=(*replicas.collecting, found[1]))
    bindings = sorted(scopes.bindings_of(name), key=lambda binding: tree.start(binding.node))
    if [binding.kind for binding in bindings] != [BindingKind.ASSIGNED, BindingKind.MUTATED]:
        return None
    first, last = (tree.statement_of(binding.node) for binding in bindings)
    loop = tree.parent(last)
    match first, last:
        case (
            ast.Assign(targets=[ast.Name()], value=ast.List(elts=[])),
            ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(), attr="append"), args=[item])),
        ):
            if last in tree.block_of(first):
                return Replicas(None, item, (first, last))
            if isinstance(loop, ast.For) and _ends_every_iteration(last, loop):
                return Replicas(loop, item, (first, last), _iteration_count(loop.iter))
    return None


def _ends_every_iteration(statement: ast.stmt, loop: ast.For) -> bool:
    """Whether the statement is the last of the loop, and every iteration reaches it."""
    jumps = any(isinstance(node, ast.Break | ast.Continue) for node in ast.walk(loop))
    return loop.body[-1] is statement and not loop.orelse and not jumps


def _iteration_count(source: ast.expr) -> ast.expr | None:
    """Return the `n` of `range(n)`, or None."""
    is_range = isinstance(source, ast.Call) and tree.last_name(source.func) in ("range", "xrange")
    return source.args[0] if is_range and isinstance(source, ast.Call) and len(source.args) == 1 else None


def variable_reads(replicas: Replicas) -> list[scopes.Variable]:
    """Return the reads of the variables of the loop that builds the replicas."""
    names = [node for node in ast.walk(replicas.clause.target) if isinstance(node, ast.Name)]
    return [use for name in names for use in scopes.uses_of(scopes.binding_at(name))]


def readers_differ(read: ast.expr) -> Declined:
    """Return the refusal for readers of one source that treat their examples differently."""
    reason = f"the readers of one source each treat their examples differently, by {tree.brief(read)}"
    return Declined(
        read,
        reason,
        "Make the choice at random inside Dataset.map, with tf.switch_case, in place of the loop.",
    )
