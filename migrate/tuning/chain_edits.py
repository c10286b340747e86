"""Takes steps out of a dataset's chains, and adds others, in the layout that the printer gives them."""

import ast

from migrate.analysis.tf.datasets import STEPS
from migrate.rewrite.file_style import Drafting
from migrate.semantic import scopes, tree
from migrate.tuning.cache_place import Step


class ChainEditor:
    """Edits the steps up to `last`, after which the new rows go."""

    def __init__(self, drafting: Drafting, last: ast.Call) -> None:
        self._drafting, self._draft, self._last = drafting, drafting.draft(last), last

    def edit(self, removed: list[Step], rows: list[str]) -> None:
        """Take the steps out of their statements, and add the rows after the last step."""
        draft, source, last = self._draft, self._draft.source, self._last
        gone = [step.call for step in removed]
        for statement in dict.fromkeys(map(tree.statement_of, [*gone, last])):
            value = statement.value if isinstance(statement, ast.Assign | ast.Return) else None
            start, calls = _links(value)
            kept = [call for call in calls if call not in gone]
            conditions = [step.condition for step in removed if tree.statement_of(step.call) is statement]
            if calls and not kept and last not in calls and _assigns_to(statement, start):
                draft.drop(conditions[0] or statement)
                continue
            own = [call for call in dict.fromkeys([*gone, last]) if tree.statement_of(call) is statement]
            if value and start and {*own} <= {*calls} and not draft.comments_on(statement):
                links = [draft.text(start)]
                for call in calls:
                    dot = source.skeleton.index(".", source.end(tree.receiver(call)))
                    links += [draft.span(dot, source.end(call), statement)] if call in kept else []
                    links += rows if call is last else []
                if not any("\n" in link for link in links):
                    self._lay_out(statement, links, is_named=isinstance(start, ast.Name))
                    continue
            for call in own:
                self._edit_in_place(call, call in gone, rows if call is last else [])

    def _lay_out(self, statement: ast.stmt, links: list[str], is_named: bool) -> None:
        """Give the statement a chain as its value: on its line if that fits, or else in brackets."""
        draft, source = self._draft, self._draft.source
        lead = f"{draft.text(statement.targets[0])} = " if isinstance(statement, ast.Assign) else "return "
        code = lead + "".join(links)
        if len(code) > self._drafting.room(statement):
            rows = ["".join(links[:2]), *links[2:]] if is_named else links
            code = "\n".join([f"{lead}(", *(draft.hang + row for row in rows), ")"])
        draft.replace_span(source.start(statement), source.end(statement), code, statement)

    def _edit_in_place(self, call: ast.Call, is_gone: bool, rows: list[str]) -> None:
        """Add the rows after the step, or in its place if it is gone."""
        draft, source, statement = self._draft, self._draft.source, tree.statement_of(call)
        end = source.end(call)
        start, kept = (source.end(tree.receiver(call)), "") if is_gone else (end - 1, ")")
        is_in_rows = "\n" in source.text[source.start(statement) : source.start(call)]
        gap = (
            f"\n{draft.hang}"
            if is_in_rows and getattr(statement, "value", None) in _outer_links(call)
            else ""
        )
        rest_of_line = source.text[end:].partition("\n")[0]
        if gap and not is_gone and rest_of_line.lstrip().startswith("#"):  # The remark stays with its step.
            start, end, kept = end + len(rest_of_line), end + len(rest_of_line), ""
        draft.replace_span(start, end, kept + "".join(gap + row for row in rows), statement)


def _links(chain: ast.expr | None) -> tuple[ast.expr | None, list[ast.Call]]:
    """Return the start of a chain of a dataset's steps, and those steps in order."""
    calls: list[ast.Call] = []
    while isinstance(chain, ast.Call) and isinstance(chain.func, ast.Attribute) and chain.func.attr in STEPS:
        calls.insert(0, chain)
        chain = chain.func.value
    return chain, calls


def _outer_links(call: ast.Call) -> list[ast.Call]:
    """Return the step and those that are chained to it."""
    found = [call]
    while following := tree.method_call_on(found[-1]):
        found.append(following[1])
    return found


def _assigns_to(statement: ast.stmt, read: ast.expr | None) -> bool:
    """Whether the statement assigns the variable that is read."""
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    return isinstance(read, ast.Name) and [scopes.name_of(target) for target in targets] == [read.id]
