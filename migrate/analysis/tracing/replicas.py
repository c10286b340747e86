"""Lists with one item for each reader or thread, as joins and queue runners take them."""

import ast
from dataclasses import replace

from migrate.model.declined import Declined
from migrate.model.pipeline import Fan
from migrate.semantic import scopes, tree
from migrate.semantic.scopes import How


def fan_of(node: ast.expr) -> Fan | None:
    match node:
        case ast.List(elts=[item]) | ast.Tuple(elts=[item]) if not isinstance(item, ast.Starred):
            return Fan(None, item)
        case ast.BinOp(left=ast.List(elts=[item]), op=ast.Mult(), right=count):
            return Fan(None, item, count=count)
        case ast.ListComp(generators=[clause]) if not clause.ifs:
            return Fan(node, node.elt, count=_turns(clause.iter))
        case ast.Name():
            return _named(node)
    return None


def picked(node: ast.expr) -> Fan | None:
    """`examples[0]`, where a comprehension made the list."""
    if isinstance(node, ast.Subscript) and not isinstance(node.slice, ast.Slice):
        fan = fan_of(node.value)
        if fan and isinstance(fan.loop, ast.ListComp):
            return replace(fan, pick=node.slice)
    return None


def _named(name: ast.Name) -> Fan | None:
    if found := scopes.definition(name):
        fan = fan_of(found[0])
        return fan and replace(fan, scaffolding=(*fan.scaffolding, found[1]))
    bindings = sorted(scopes.bindings_of(name), key=lambda each: tree.start(each.node))
    if [each.how for each in bindings] != [How.ASSIGNED, How.MUTATED]:
        return None
    first, last = (tree.statement_of(each.node) for each in bindings)
    loop = tree.parent(last)
    match first, last:
        case (
            ast.Assign(targets=[ast.Name()], value=ast.List(elts=[])),
            ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(), attr="append"), args=[item])),
        ) if isinstance(loop, ast.For) and loop.body[-1] is last and not loop.orelse:
            if not any(isinstance(each, ast.Break | ast.Continue) for each in ast.walk(loop)):
                return Fan(loop, item, (first, last), _turns(loop.iter))
    return None


def _turns(source: ast.expr) -> ast.expr | None:
    is_range = isinstance(source, ast.Call) and tree.last_name(source.func) in ("range", "xrange")
    return source.args[0] if is_range and isinstance(source, ast.Call) and len(source.args) == 1 else None


def variable_reads(fan: Fan) -> list[scopes.Variable]:
    names = [each for each in ast.walk(fan.clause.target) if isinstance(each, ast.Name)]
    return [use for name in names for use in scopes.uses_of(scopes.binding_at(name))]


def shares_queue(loop: ast.ListComp | ast.For, queue: ast.expr) -> bool:
    """Whether every turn of the loop reads the same queue."""
    if any(isinstance(each, ast.Call) for each in ast.walk(queue)):
        return False
    bindings = [binding for each in scopes.reads_in(queue) for binding in scopes.bindings_of(each)]
    return not any(tree.contains(loop, binding.node) for binding in bindings)


def readers_differ(read: ast.expr) -> Declined:
    reason = f"the readers of one source each treat their examples differently, by {tree.brief(read)}"
    return Declined(
        read,
        reason,
        "Make the choice at random inside Dataset.map, with tf.switch_case, in place of the loop.",
    )
