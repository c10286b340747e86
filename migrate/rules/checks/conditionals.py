"""batch-outside-cond: a conditional chooses between batches that are both taken before it."""

import ast
from collections.abc import Iterator
from itertools import combinations

from migrate.rules.dependence import Dependence
from migrate.rules.script import Fault
from migrate.rules.sites import Site, Sites, results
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
    dependence = Dependence(origins)
    for node in (each for name in (*_LAZY, *_EAGER) for each in module.spellings(name)):
        call = tree.call_of(node)
        if not call or not origins.external(node).startswith(("tf.", "keras.")):
            continue
        is_lazy = origins.external(node).endswith(_LAZY)
        branches = _taken_for_functions(dependence, call) if is_lazy else _taken_for_tensors(dependence, call)
        for one, other in combinations(branches, 2):
            first, second = [e for e in one if e not in other], [e for e in other if e not in one]
            if first and second and not first[0].excludes(second[0]):
                yield Fault(
                    "batch-outside-cond",
                    call,
                    f"the batches of these branches are made outside the {tree.last_name(node)}, so every run"
                    " takes one from each, and the batch that is not chosen is lost",
                    "Dequeue inside the branches of a tf.cond, or feed the handle of a tf.data iterator.",
                    first[0].call,
                    tuple((each[0].path[0], "this is taken on every run") for each in (first, second)),
                    outlives="each get_next() would stand outside it too",
                )
                break


def _taken_for_functions(dependence: Dependence, call: ast.Call) -> list[list[Site]]:
    """For each branch, the batches that it uses and does not take itself."""
    given = [each for argument in arguments.every_argument(call) for each in _parts(argument)]
    values = [each for node in given for each in dependence.origins.of(node)]
    functions = [unbound(each) for each in values]
    branches = sorted({each for each in functions if isinstance(each, Function | ast.Lambda)}, key=tree.order)
    sites, found = Sites(dependence, dependence.is_stage), []
    for branch in branches:
        entered = ((call, Callee(branch)),)
        taken = [site for each in results(branch) for site in sites.of(each, entered)]
        found.append([each for each in taken if each.chain[:1] != entered])
    return found


def _taken_for_tensors(dependence: Dependence, call: ast.Call) -> list[list[Site]]:
    """Only where a switch that is fed, such as `is_training`, makes the choice."""
    origins = dependence.origins
    is_fed = len(call.args) == 3 and all(
        isinstance(each, ast.Call) and origins.external(each.func).startswith("tf.placeholder")
        for each in origins.of(call.args[0])
    )
    return [Sites(dependence, dependence.is_stage).of(each) for each in call.args[1:]] if is_fed else []


def _parts(node: ast.expr) -> Iterator[ast.expr]:
    """`case` takes its functions in pairs or in a dictionary."""
    if isinstance(node, ast.List | ast.Tuple | ast.Dict):
        for each in node.values if isinstance(node, ast.Dict) else node.elts:
            yield from _parts(each)
    elif isinstance(node, ast.Lambda | ast.Name | ast.Attribute):
        yield node
