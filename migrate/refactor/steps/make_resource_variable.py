"""Makes a variable that the input reads a resource variable, which is the only kind that a map follows."""

import ast

from migrate.analysis.tf.variables import is_resource_variable, is_setting_variable
from migrate.model.findings import ChangeKind
from migrate.refactor.refactoring import Refactoring
from migrate.semantic import destinations, tree

# These need a variable's reference, which a resource variable does not have.
_NEED_A_REFERENCE = {"count_up_to", "_ref", "ref", "scatter_nd_mul"}


def apply(work: Refactoring) -> bool:
    """Add `use_resource=True` to the variable that the cluster was declined for."""
    variable = work.declined.variable
    if not variable or not is_setting_variable(work.origins, variable):
        return False
    if is_resource_variable(variable) or any(keyword.arg == "use_resource" for keyword in variable.keywords):
        return False
    if any(map(_needs_a_reference, destinations.follow(work.origins, variable).uses)):
        return False
    draft, last = work.draft(variable), variable.keywords[-1]
    end = draft.source.end(variable) - 1
    has_comma = draft.source.skeleton[draft.source.end(last) : end].strip().endswith(",")
    draft.replace_span(end, end, f"{'' if has_comma else ','} use_resource=True", tree.statement_of(variable))
    text = (
        f"{tree.where(variable)} is now a resource variable, which the input follows. Checkpoints still load."
    )
    work.list_change(ChangeKind.START_UP, variable, text)
    return True


def _needs_a_reference(use: ast.expr) -> bool:
    """Whether the variable is fed here, or goes into an op that only takes the old kind."""
    outer = tree.parent(use)
    is_fed = isinstance(outer, ast.Dict) or (isinstance(outer, ast.Subscript) and outer.slice is use)
    return is_fed or tree.last_name(getattr(outer, "func", outer)) in _NEED_A_REFERENCE
