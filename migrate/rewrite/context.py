"""What all parts of one change set's rewrite share: drafts, names, and ways to say things."""

import ast
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, zip_longest

from migrate.analysis.facts import sessions
from migrate.analysis.facts.changes import change
from migrate.editing import syntax
from migrate.editing.draft import Draft, Lines
from migrate.editing.names import Names, first_free
from migrate.model.declined import Declined
from migrate.model.edits import ChangeSet
from migrate.model.findings import Change, ChangeKind
from migrate.model.pipeline import Cluster, Vectorized
from migrate.rewrite.spelling import Spelling, spelling_at, uses_compat
from migrate.semantic import scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.scopes import BindingKind
from migrate.source import lexer
from migrate.source.text import Source

_ATOMS = (ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.Constant, ast.List, ast.Dict, ast.ListComp)


@dataclass(frozen=True)
class Step:
    """One method call on a dataset, such as ".repeat()"; SO_FAR in it stands for the dataset so far."""

    call: str
    condition: str = ""

    def on(self, dataset: str) -> str:
        return dataset + self.call.replace(SO_FAR, dataset)


SO_FAR = "\ue002"


class Context:
    def __init__(self, origins: Origins, cluster: Cluster, names: Names, vectorized: Vectorized) -> None:
        self.origins, self.cluster, self.names = origins, cluster, names
        self.vectorized = vectorized
        self.changes: list[Change] = []
        self.uses_initializer = False
        # The sources whose assertions still run.
        self.guarded: set[ast.AST] = set()
        self._drafts: dict[tuple[Source, bool], Draft] = {}
        self._compat = uses_compat(origins, [call.node.func for call in cluster.calls.values()])

    @cached_property
    def has_managed_session(self) -> bool:
        return bool(sessions.managed_sessions(self.origins, self.cluster.pipelines[0].node))

    def draft(self, node: ast.AST, shared: bool = False) -> Draft:
        """Edits that several change sets may need are kept apart, so that they come out the same in each."""
        source = tree.source_of(node)
        if (source, shared) not in self._drafts:
            self._drafts[source, shared] = Draft(source)
        return self._drafts[source, shared]

    def change_set(self) -> ChangeSet:
        edits = [edit for draft in self._drafts.values() for edit in draft.edits()]
        return ChangeSet(tuple(edits), tuple({each.text: each for each in self.changes}.values()))

    def list_change(self, kind: ChangeKind, node: tree.Located, text: str) -> None:
        self.changes.append(change(kind, node, text))

    def text(self, node: ast.expr) -> str:
        """The expression, fit to stand as an argument or a value anywhere."""
        if not tree.is_from_source(node):
            return ast.unparse(node)
        code = self.draft(node).text(node)
        if "\n" in code and not any(lexer.comments(code)) and len(short := syntax.on_one_line(code)) <= 70:
            code = short
        is_bare_tuple = isinstance(node, ast.Tuple) and not code.startswith("(")
        return f"({code})" if is_bare_tuple or syntax.is_broken(code) else code

    def operand(self, node: ast.expr) -> str:
        code = self.text(node)
        return code if isinstance(node, (*_ATOMS, ast.Tuple)) else f"({code})"

    def condition(self, node: ast.expr) -> str:
        return self.operand(node) if isinstance(node, ast.IfExp | ast.Lambda) else self.text(node)

    def negation(self, node: ast.expr | None) -> str:
        if node is None or isinstance(node, ast.Constant):
            return str(not (node and node.value))
        return f"not {self.operand(node)}"

    def spelling(self, node: ast.AST) -> Spelling:
        if found := spelling_at(self.origins, node, self._compat):
            return found
        index = tree.index_of(node)
        name = first_free(self.names.in_use(index.source.tree), "tf", "tf1")
        self.add_import(node, f"import tensorflow{'.compat.v1' * self._compat} as {name}")
        return Spelling(name, name)

    def add_import(self, node: ast.AST, line: str, beside: ast.stmt | None = None) -> None:
        body = tree.source_of(node).tree.body
        imports = [each for each in body if isinstance(each, ast.Import | ast.ImportFrom)]
        imports = [each for each in imports if tree.start(each) < tree.start(node)]
        draft = self.draft(node, shared=True)
        if line not in draft.added_imports:
            draft.added_imports.add(line)
            if first := beside or next(
                (each for each in imports if "tensorflow" in tree.text_of(each)), None
            ):
                draft.before(first, [line])
            elif imports:
                draft.after(imports[-1], [line])
            else:
                draft.before(body[bool(ast.get_docstring(tree.source_of(node).tree))], [line, ""])

    def has_builtin(self, name: str, node: ast.AST) -> bool:
        return all(each.kind is BindingKind.OUTSIDE for each in scopes.visible(name, node))

    def builtin(self, name: str, node: ast.expr | ast.stmt) -> str:
        if not self.has_builtin(name, node):
            reason = f"the rewrite needs the builtin `{name}`, which this code has rebound"
            raise Declined(node, reason, f"Rename the variable `{name}`, then run fix again.")
        return name

    def as_list(self, code: str, node: ast.AST) -> str:
        if self.has_builtin("list", node):
            return f"list({code})"
        item = first_free(self.names.in_use(tree.scope_of(node)), "tensor", "each")
        return f"[{item} for {item} in {code}]"

    def room(self, node: ast.AST, depth: int = 0) -> int:
        draft = self.draft(node)
        indent = draft.source.indent(tree.statement_of(node)) + draft.unit * depth
        return draft.width - len(indent.expandtabs(4))

    def nested(self, lines: Iterable[str], node: ast.AST) -> Lines:
        unit = self.draft(node).unit
        return [unit + line if line else "" for each in lines for line in each.split("\n")]

    def line(self, code: str, node: ast.AST, depth: int = 0) -> Lines:
        return syntax.wrapped(code, self.room(node, depth))

    def assign(self, name: str, head: str, steps: Sequence[Step], node: ast.AST, depth: int = 0) -> Lines:
        """Statements that leave `head`, after the steps, in the variable."""
        lines: Lines = []
        value = head

        def flush() -> None:
            nonlocal value
            lines.extend(self.line(f"{name} = {value}", node, depth) if value != name else [])
            value = name

        previous = ""
        for condition, grouped in groupby(
            (each for each in steps if each.call), key=lambda step: step.condition
        ):
            group = list(grouped)
            if condition:
                flush()
                is_else = previous and condition == f"not {previous}"
                inner = [
                    each for step in group for each in self.line(f"{name} = {step.on(name)}", node, depth + 1)
                ]
                lines += ["else:" if is_else else f"if {condition}:", *self.nested(inner, node)]
            plain = [] if condition else group
            for step, following in zip_longest(plain, plain[1:]):
                is_name = re.fullmatch(r"[\w.]+(\[\w+\])?", value)
                # A short last step is not left alone on a line.
                tail = (
                    following.call
                    if following and following.call.startswith((".prefetch", ".repeat"))
                    else ""
                )
                too_long = len(f"{name} = {step.on(value)}{tail}") > self.room(node, depth) or "\n" in value
                if not is_name and (too_long or SO_FAR in step.call or _stands_alone(value, step)):
                    flush()
                value = step.on(value)
            previous = condition
        flush()
        return lines

    def expression(self, head: str, steps: Sequence[Step], node: ast.expr | ast.stmt) -> str:
        """The same, where no statement can stand."""
        if any(step.condition or SO_FAR in step.call for step in steps):
            raise needs_statements(node)
        return head + "".join(step.call for step in steps)


def _stands_alone(value: str, step: Step) -> bool:
    """A stage that runs a function gets a line to itself; AutoGraph also needs that for lambdas."""
    return any(re.search(r"\.(map|flat_map|interleave|filter|apply)\(", each) for each in (value, step.call))


def needs_statements(node: ast.expr | ast.stmt) -> Declined:
    reason = "this stands in a comprehension, lambda or condition, and its rewrite needs statements"
    return Declined(node, reason, "Make it a statement of its own, then run fix again.")
