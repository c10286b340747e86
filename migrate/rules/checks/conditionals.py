"""batch-outside-cond: a conditional chooses between batches that are both taken before it."""

import ast
from collections.abc import Iterator
from itertools import combinations

from migrate.rules.dependence import Dependence
from migrate.rules.script import Fault
from migrate.rules.sites import Site, Sites
from migrate.semantic import arguments, tree
from migrate.semantic.arguments import Callee
from migrate.semantic.origins import Origins
from migrate.semantic.tree import Function, Index
from migrate.semantic.values import unbound

_LAZY = ("cond", "smart_cond", "case", "switch_case")
# These take tensors, and may as well be meant to mix two batches.
_EAGER = ("where", "select", "switch")
WORDS = r"cond\s*\(|case\s*\(|where\s*\(|select\s*\(|switch\s*\("


def check_module(origins: Origins, module: Index) -> Iterator[Fault]:
    """Yield a fault for each conditional whose branches use different batches that are made outside it."""
    dependence = Dependence(origins)
    for node in (spelling for name in (*_LAZY, *_EAGER) for spelling in module.spellings(name)):
        call = tree.call_of(node)
        if not call or not origins.external(node).startswith(("tf.", "keras.")):
            continue
        is_lazy = origins.external(node).endswith(_LAZY)
        branches = _taken_for_functions(dependence, call) if is_lazy else _taken_for_tensors(dependence, call)
        for one, other in combinations(branches, 2):
            first, second = (
                [site for site in one if site not in other],
                [site for site in other if site not in one],
            )
            if first and second and not first[0].excludes(second[0]):
                yield Fault(
                    "batch-outside-cond",
                    call,
                    f"the batches of these branches are made outside the {tree.last_name(node)}, so every run"
                    " takes one from each, and the batch that is not chosen is lost",
                    "Dequeue inside the branches of a tf.cond, or feed the handle of a tf.data iterator.",
                    first[0].call,
                    tuple((sites[0].path[0], "this is taken on every run") for sites in (first, second)),
                    outlives="each get_next() would stand outside it too",
                )
                break


def _taken_for_functions(dependence: Dependence, call: ast.Call) -> list[list[Site]]:
    """Return, for each branch function of the call, the batches that it uses and does not take itself."""
    given = [part for argument in arguments.every_argument(call) for part in _parts(argument)]
    values = [value for node in given for value in dependence.origins.of(node)]
    functions = [unbound(value) for value in values]
    branches = sorted(
        {function for function in functions if isinstance(function, Function | ast.Lambda)}, key=tree.order
    )
    sites, found = Sites(dependence, dependence.is_stage), []
    for branch in branches:
        entered = ((call, Callee(branch)),)
        taken = [site for result in tree.results_of(branch) for site in sites.of(result, entered)]
        found.append([site for site in taken if site.chain[:1] != entered])
    return found


def _taken_for_tensors(dependence: Dependence, call: ast.Call) -> list[list[Site]]:
    """Return the batches behind each of two tensors, if a placeholder chooses between them.

    An example is `tf.where(is_training, one, other)`.
    """
    origins = dependence.origins
    is_fed = len(call.args) == 3 and all(
        isinstance(value, ast.Call) and origins.external(value.func).startswith("tf.placeholder")
        for value in origins.of(call.args[0])
    )
    return [Sites(dependence, dependence.is_stage).of(tensor) for tensor in call.args[1:]] if is_fed else []


def _parts(node: ast.expr) -> Iterator[ast.expr]:
    """Yield what may be a function in an argument. `case` takes its functions in pairs or in a dictionary."""
    if isinstance(node, ast.List | ast.Tuple | ast.Dict):
        for item in node.values if isinstance(node, ast.Dict) else node.elts:
            yield from _parts(item)
    elif isinstance(node, ast.Lambda | ast.Name | ast.Attribute):
        yield node
