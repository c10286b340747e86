"""The drafts of one change set, and ways to say things in each file's own manner."""

import ast
import re
from collections.abc import Iterable

from migrate.editing import syntax
from migrate.editing.draft import Draft, Lines
from migrate.editing.fresh_names import Names, first_free
from migrate.model.declined import Declined
from migrate.model.edits import Edit
from migrate.rewrite.spelling import Spelling, spelling_at
from migrate.semantic import scopes, tree
from migrate.semantic.origins import Origins
from migrate.semantic.scopes import BindingKind
from migrate.semantic.values import External
from migrate.source import lexer
from migrate.source.text import Source

# The builtins that a star import from a library may replace.
_IN_LIBRARIES = ("max", "min")
_IN_TENSORFLOW = re.compile(r"tensorflow.*\.(tuple|range)")
_ATOMS = (ast.Name, ast.Attribute, ast.Call, ast.Subscript, ast.Constant, ast.List, ast.Dict, ast.ListComp)


class Drafting:
    """Holds a draft for each changed file, and spells code in that file's manner."""

    def __init__(self, origins: Origins, names: Names, compat: bool) -> None:
        self.origins, self.names = origins, names
        # Whether what TensorFlow 2 keeps in `compat.v1` is spelled through that.
        self._compat = compat
        self._drafts: dict[tuple[Source, bool], Draft] = {}

    def draft(self, node: ast.AST, shared: bool = False) -> Draft:
        """Return the draft of the node's file.

        `shared` keeps edits apart that several change sets may need alike.
        """
        source = tree.source_of(node)
        if (source, shared) not in self._drafts:
            self._drafts[source, shared] = Draft(source)
        return self._drafts[source, shared]

    def edits(self) -> tuple[Edit, ...]:
        return tuple(edit for draft in self._drafts.values() for edit in draft.edits())

    def text(self, node: ast.expr) -> str:
        """Return the expression's code, fit to stand as an argument or a value anywhere."""
        if not tree.is_from_source(node):
            return ast.unparse(node)
        code = self.draft(node).text(node)
        if "\n" in code and not any(lexer.comments(code)) and len(short := syntax.on_one_line(code)) <= 70:
            code = short
        is_bare_tuple = isinstance(node, ast.Tuple) and not code.startswith("(")
        return f"({code})" if is_bare_tuple or syntax.is_broken(code) else code

    def operand(self, node: ast.expr) -> str:
        """Return the expression's code, in brackets unless an attribute or operator can follow it as it
        is.
        """
        code = self.text(node)
        return code if isinstance(node, (*_ATOMS, ast.Tuple)) else f"({code})"

    def condition(self, node: ast.expr) -> str:
        """Return the expression's code, fit to follow `if`."""
        return self.operand(node) if isinstance(node, ast.IfExp | ast.Lambda) else self.text(node)

    def negation(self, node: ast.expr | None, is_test: bool = False) -> str:
        """Return code for the opposite of a flag. A missing flag counts as False.

        Unless it `is_test` of an `if`, the code gives a bool.
        """
        if node is None or isinstance(node, ast.Constant):
            return str(not (node and node.value))
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not):
            is_truth = is_test or isinstance(node.operand, ast.Compare)
            return self.text(node.operand) if is_truth else f"bool({self.text(node.operand)})"
        return f"not {self.operand(node)}"

    def spelling(self, node: ast.AST) -> Spelling:
        """Return how the file names TensorFlow at the node, after adding an import if it has none."""
        if found := spelling_at(self.origins, node, self._compat):
            return found
        index = tree.index_of(node)
        name = first_free(self.names.in_use(index.source.tree), "tf", "tf1")
        self.add_import(node, f"import {'tensorflow.compat.v1' if self._compat else 'tensorflow'} as {name}")
        return Spelling(name, name)

    def add_import(self, node: ast.AST, line: str, beside: ast.stmt | None = None) -> None:
        """Add an import line once, beside the given import or TensorFlow's."""
        body = tree.source_of(node).tree.body
        imports = [statement for statement in body if isinstance(statement, ast.Import | ast.ImportFrom)]
        imports = [statement for statement in imports if tree.start(statement) < tree.start(node)]
        draft = self.draft(node, shared=True)
        if line not in draft.added_imports:
            draft.added_imports.add(line)
            if first := beside or next(
                (statement for statement in imports if "tensorflow" in tree.text_of(statement)), None
            ):
                draft.before(first, [line])
            elif imports:
                draft.after(imports[-1], [line])
            else:
                draft.before(body[bool(ast.get_docstring(tree.source_of(node).tree))], [line, ""])

    def has_builtin(self, name: str, node: ast.AST) -> bool:
        """Whether the name still means the builtin at the node."""
        if any(binding.kind is not BindingKind.OUTSIDE for binding in scopes.visible(name, node)):
            return False
        stars = self.origins.star_imported(tree.source_of(node).tree, name)
        return not any(
            not isinstance(value, External) or name in _IN_LIBRARIES or _IN_TENSORFLOW.fullmatch(value.name)
            for value in stars
        )

    def builtin(self, name: str, node: ast.expr | ast.stmt) -> str:
        """Return the builtin's name. Decline if the code has rebound it."""
        if not self.has_builtin(name, node):
            reason = f"the rewrite needs the builtin `{name}`, which this code has rebound"
            raise Declined(node, reason, f"Rename the variable `{name}`, then run fix again.")
        return name

    def as_list(self, code: str, node: ast.AST) -> str:
        """Return code that makes a list of the code's items."""
        if self.has_builtin("list", node):
            return f"list({code})"
        item = first_free(self.names.in_use(tree.scope_of(node)), "tensor", "each")
        return f"[{item} for {item} in {code}]"

    def as_list_or_only(self, name: str, node: ast.expr | ast.stmt, was_list: bool = True) -> str:
        """Return code for a list of the variable's items, or its only item, as a queue gave them."""
        whole = self.as_list(name, node) if was_list else name
        return f"{whole} if {self.builtin('len', node)}({name}) > 1 else {name}[0]"

    def room(self, node: ast.AST, depth: int = 0) -> int:
        """Return how many characters fit on a line at the node, `depth` blocks further in."""
        draft = self.draft(node)
        indent = draft.source.indent(tree.statement_of(node)) + draft.unit * depth
        return draft.width - len(indent.expandtabs(4))

    def nested(self, lines: Iterable[str], node: ast.AST) -> Lines:
        """Indent the lines by one step."""
        unit = self.draft(node).unit
        return [unit + line if line else "" for text in lines for line in text.split("\n")]

    def line(self, code: str, node: ast.AST, depth: int = 0) -> Lines:
        """Return the statement, broken into lines if it is too long at the node."""
        return syntax.wrapped(code, self.room(node, depth), self.draft(node).hang)

    def string(self, text: str, node: ast.AST) -> str:
        """Return a string literal in the quotes that the file prefers."""
        quotes = [token["body"][:3] for token in lexer.strings(tree.source_of(node).text)]
        single = sum(1 if quote[0] == "'" else -1 for quote in quotes if quote != quote[0] * 3)
        return f"'{text}'" if single > 0 else f'"{text}"'
