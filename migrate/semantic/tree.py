"""Navigation in syntax trees: a node's parents, block, scope, file and text."""

import ast
from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator
from typing import Any, cast

from migrate.model.findings import Note
from migrate.source.text import Source

Function = ast.FunctionDef | ast.AsyncFunctionDef
ScopeNode = ast.Module | ast.ClassDef | Function
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Loop = ast.For | ast.AsyncFor | ast.While
Located = ast.expr | ast.stmt | ast.arg
_JUMPS = (ast.Return, ast.Raise)
_DEFINITIONS = {ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef}
_STATEMENTS = set(ast.stmt.__subclasses__())
# Contexts and operators are shared between trees, and say nothing by themselves.
_SHARED = {
    kind
    for base in (ast.expr_context, ast.operator, ast.unaryop, ast.cmpop, ast.boolop)
    for kind in base.__subclasses__()
}


class Index:
    """A module's nodes by name. Building it also links every node to its parent and statement."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.names: dict[str, list[ast.Name]] = defaultdict(list)
        self.attributes: dict[str, list[ast.Attribute]] = defaultdict(list)
        self.definitions: dict[str, list[Function | ast.ClassDef]] = defaultdict(list)
        self.imports: list[ast.Import | ast.ImportFrom] = []
        self.declarations: list[ast.Global | ast.Nonlocal] = []
        # What has been worked out from this file alone. It outlasts the edits of other files.
        self.known: dict[Hashable, Any] = {}
        self._link(source.tree)

    def _link(self, module: Any) -> None:
        """Index the tree, and give each node the attributes that `parent`, `scope_of` and their kin read."""
        module.index, module.statement, module.holder = self, module, module
        pending = [module]
        while pending:
            node = pending.pop()
            kind, statement = type(node), node.statement
            if kind is ast.Name:
                self.names[node.id].append(node)
                node.last_first = ()
                continue
            if kind is ast.Attribute:
                self.attributes[node.attr].append(node)
            elif node is statement:
                self._add(node)
            node.last_first = _last_first(node)
            pending += node.last_first
            for child in node.last_first:
                child.parent, child.statement = node, statement
                if type(child) in _STATEMENTS:
                    child.index, child.statement = self, child
                    child.holder = node if kind in _DEFINITIONS else statement.holder

    def spellings(self, name: str) -> list[ast.Name | ast.Attribute]:
        """Return the nodes that may mean the name: by itself, under an import's alias, or as an attribute."""
        aliases = {
            alias.asname
            for statement in self.imports
            for alias in statement.names
            if alias.name == name and alias.asname
        }
        names = [node for word in {name, *aliases} for node in self.names.get(word, ())]
        return [*names, *self.attributes.get(name, ())]

    def _add(self, node: ast.AST) -> None:
        """Index a statement if it is a definition, an import or a `global` or `nonlocal` declaration."""
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            self.definitions[node.name].append(node)
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            self.imports.append(node)
        elif isinstance(node, (ast.Global, ast.Nonlocal)):
            self.declarations.append(node)


def _last_first(node: ast.AST) -> tuple[Any, ...]:
    """Return the node's children in reverse order, ready to be pushed on a stack."""
    found: list[ast.AST] = []
    for name in node._fields:
        value = getattr(node, name, None)
        if type(value) is list:
            found += [item for item in value if isinstance(item, ast.AST) and type(item) not in _SHARED]
        elif isinstance(value, ast.AST) and type(value) not in _SHARED:
            found.append(value)
    return tuple(found[::-1])


# The functions that read what the index wrote on a node run millions of times, so they do nothing else.
def parent(node: ast.AST) -> ast.AST:
    """Return the node that directly contains the node."""
    return node.parent  # type: ignore[attr-defined, no-any-return]


def index_of(node: ast.AST) -> Index:
    """Return the Index of the node's module."""
    return node.statement.index  # type: ignore[attr-defined, no-any-return]


def statement_of(node: ast.AST) -> ast.stmt:
    """Return the innermost statement that contains the node, which may be the node itself."""
    return node.statement  # type: ignore[attr-defined, no-any-return]


def scope_of(node: ast.AST) -> ScopeNode:
    """Return the function, class or module whose body runs the node.

    Lambdas and comprehensions do not count.
    """
    return node.statement.holder  # type: ignore[attr-defined, no-any-return]


def lineage(node: ast.AST) -> Iterator[ast.AST]:
    """Yield the node and all its ancestors, up to the module."""
    while type(node) is not ast.Module:
        yield node
        node = node.parent  # type: ignore[attr-defined]
    yield node


def is_from_source(node: ast.AST) -> bool:
    """Whether the node was parsed from a file. A node that the analysis made up has no parent or text."""
    return "parent" in vars(node)


def source_of(node: ast.AST) -> Source:
    """Return the source file that the node is in."""
    return index_of(node).source


def contains(outer: ast.AST, node: ast.AST) -> bool:
    """Whether the node is `outer` itself or lies under it."""
    while node is not outer and type(node) is not ast.Module:
        node = node.parent  # type: ignore[attr-defined]
    return node is outer


def within(node: ast.AST, outers: Iterable[ast.AST]) -> bool:
    """Whether the node is one of `outers` or lies under one."""
    return bool(outers) and not set(lineage(node)).isdisjoint(outers)


def block_of(statement: ast.stmt) -> list[ast.stmt]:
    """Return the list of statements that the statement belongs to."""
    blocks = (getattr(parent(statement), field, []) for field in ("body", "orelse", "finalbody"))
    return next(block for block in blocks if statement in block)


def enclosing(node: ast.AST) -> list[ast.stmt]:
    """Return the statements around the node in its own scope, outermost first, ending with its own."""
    scope, statement, found = scope_of(node), statement_of(node), []
    while statement is not scope:
        found.append(statement)
        statement = statement_of(parent(statement))
    return found[::-1]


def start(node: ast.AST) -> tuple[int, int]:
    """Return the line and column at which the node starts, or zeros for a node without a position."""
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def end(node: ast.AST) -> tuple[int, int]:
    """Return the line and column at which the node ends, or zeros for a node without a position."""
    return getattr(node, "end_lineno", 0), getattr(node, "end_col_offset", 0)


def order(node: ast.AST) -> tuple[str, tuple[int, int], tuple[int, int]]:
    """Return a sort key by file and position, so that results never depend on the order of a set."""
    return str(source_of(node).path), start(node), end(node)


def jumps(block: list[ast.stmt]) -> bool:
    """Whether the block always ends in `return` or `raise`."""
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return jumps(last.body) and jumps(last.orelse)
    return jumps(last.body) if isinstance(last, ast.With) else isinstance(last, _JUMPS)


def exclusive(one: ast.AST, other: ast.AST) -> bool:
    """Whether the two nodes are in one scope, and one run of that scope cannot reach both."""
    if scope_of(one) is not scope_of(other):
        return False
    one, other = sorted((one, other), key=start)
    around_other = set(lineage(other))
    inner = one
    for outer in lineage(parent(one)):
        if outer in around_other:
            if isinstance(outer, ast.IfExp):
                return inner is outer.body and contains(outer.orelse, other)
            return isinstance(outer, ast.If) and inner in outer.body and within(other, outer.orelse)
        if isinstance(inner, ast.stmt) and not isinstance(outer, ast.Try) and jumps(block_of(inner)):
            return True
        inner = outer
    return False


def loops_around(node: ast.AST) -> list[ast.AST]:
    """Return the loops and comprehensions of the node's scope that may repeat it, innermost first."""
    scope = scope_of(node)
    found: list[ast.AST] = []
    for outer in lineage(node):
        if outer is scope:
            break
        once = outer.generators[0].iter if isinstance(outer, Comprehension) else getattr(outer, "iter", None)
        if (
            outer is not node
            and isinstance(outer, Loop | Comprehension)
            and not (once and contains(once, node))
        ):
            found.append(outer)
    return found


def children(node: ast.AST) -> tuple[ast.AST, ...]:
    """Return the children like `ast.iter_child_nodes`, but faster and without contexts and operators."""
    try:
        return node.last_first[::-1]  # type: ignore[attr-defined, no-any-return]
    except AttributeError:  # A tree that has no index.
        return _last_first(node)[::-1]


def walk(node: ast.AST) -> list[ast.AST]:
    """Return the node and its descendants like `ast.walk`, but faster and without contexts and operators."""
    found = [node]
    for current in found:
        found += children(current)
    return found


def walk_scope(node: ast.AST, skip: Container[ast.AST] = ()) -> list[ast.AST]:
    """Return the node and its descendants in order, without the bodies of nested functions and classes.

    The nodes in `skip` are left out, with all under them.
    """
    if skip or type(node) not in _DEFINITIONS:
        return _walk_scope(node, skip)
    if "own_nodes" not in vars(node):
        vars(node)["own_nodes"] = _walk_scope(node, ())
    return [*vars(node)["own_nodes"]]


def _walk_scope(node: ast.AST, skip: Container[ast.AST]) -> list[ast.AST]:
    found: list[ast.AST] = []
    pending: list[Any] = [node]
    while pending:
        current = pending.pop()
        if current not in skip:
            found.append(current)
            if type(current) not in _DEFINITIONS or current is node:
                try:
                    pending += current.last_first
                except AttributeError:  # A tree that has no index.
                    pending += _last_first(current)
    return found


def statements(module: ast.Module) -> list[ast.AST]:
    """Return the module and its statements at every depth, with their `except` and `case` clauses.

    This is much quicker than a walk through the expressions too.
    """
    found: list[ast.AST] = [module]
    for current in found:
        for block in ("body", "handlers", "orelse", "finalbody", "cases"):
            found += getattr(current, block, ())
    return found


def returns_of(function: Function) -> list[ast.Return]:
    """Return the function's own `return` statements."""
    return [node for node in walk_scope(function) if isinstance(node, ast.Return)]


def results_of(function: Function | ast.Lambda) -> list[ast.expr]:
    """Return the expressions that the function or lambda returns."""
    if isinstance(function, ast.Lambda):
        return [function.body]
    return [statement.value for statement in returns_of(function) if statement.value]


def subscript_on(node: ast.AST) -> ast.expr | None:
    """Return the `key` if the node is the `x` of `x[key]`, or None."""
    outer = parent(node)
    return outer.slice if isinstance(outer, ast.Subscript) and outer.value is node else None


def call_of(node: ast.AST) -> ast.Call | None:
    """Return the call that has the node as its function, or None."""
    outer = parent(node)
    return outer if isinstance(outer, ast.Call) and outer.func is node else None


def method_call_on(node: ast.AST) -> tuple[str, ast.Call] | None:
    """Return the method's name and the call if the node is the `x` of `x.name(...)`, or None."""
    outer = parent(node)
    if isinstance(outer, ast.Attribute) and (call := call_of(outer)):
        return outer.attr, call
    return None


def receiver(call: ast.Call) -> ast.expr:
    """Return the `x` of `x.name(...)`."""
    return cast(ast.Attribute, call.func).value


def last_name(node: ast.AST) -> str:
    """Return the `c` of `a.b.c` or of `c`, or an empty string for any other node."""
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def is_constant(node: ast.AST | None, *values: object) -> bool:
    """Whether the node is a literal that equals one of the values."""
    return isinstance(node, ast.Constant) and node.value in values


def text_of(node: Located) -> str:
    """Return the node's source text."""
    source = source_of(node)
    return source.text[source.start(node) : source.end(node)]


def excerpt(node: Located) -> str:
    """Return the node's text on one line, cut to at most 50 characters."""
    text = " ".join(text_of(node).split())
    return text if len(text) <= 50 else f"{text[:47]}..."


def brief(node: Located) -> str:
    """Return the node's text in backticks, shortened for a message."""
    return f"`{excerpt(node)}`"


def note(node: Located, text: str) -> Note:
    """Return a Note with the text, placed at the node."""
    source = source_of(node)
    return Note(source.place(node), text, source.line_at(node))


def line_of(node: Located) -> int:
    """Return the node's line in the user's own code."""
    return source_of(node).place(node).line


def where(node: Located) -> str:
    """Return the node's file name and line for a message, with the cell if it is in a notebook."""
    place = source_of(node).place(node)
    cell = f":cell {place.cell}" if place.cell else ""
    return f"{place.path.name}{cell}:{place.line}"


def is_elif(statement: ast.stmt) -> bool:
    """Whether the statement is an `if` that is written as `elif`."""
    return isinstance(statement, ast.If) and text_of(statement).startswith("elif")


def assigned_to(value: ast.expr) -> ast.expr | None:
    """Return the target if the expression is the whole value of an assignment with one target, or None."""
    outer = parent(value)
    return outer.targets[0] if isinstance(outer, ast.Assign) and len(outer.targets) == 1 else None


def runs_with_statement(node: ast.AST, loop: ast.AST | None = None) -> bool:
    """Whether the node is evaluated exactly once each time that its statement runs.

    `loop` is a comprehension or conditional expression around the node that is not to count against that.
    """
    for outer in lineage(node):
        if isinstance(outer, ast.stmt):
            return not isinstance(outer, ast.While)
        if outer is not loop and isinstance(outer, ast.Lambda | Comprehension | ast.IfExp | ast.BoolOp):
            break
    return False


def branches_of(statement: ast.If) -> Iterator[list[ast.stmt]]:
    """Yield the blocks of an `if`, of each of its `elif` clauses, and of its `else`."""
    yield statement.body
    rest = statement.orelse
    if len(rest) == 1 and isinstance(rest[0], ast.If):
        yield from branches_of(rest[0])
    elif rest:
        yield rest


def is_before(unit: ast.stmt, node: ast.AST, loop: ast.AST | None = None) -> bool:
    """Whether every path to the node passes the statement `unit`, given that `unit` comes first in the text.

    The body of `loop` counts as if it always ran.
    """
    steps = [statement for statement in enclosing(unit) if not isinstance(parent(statement), ast.With)]
    steps = [statement for statement in steps if parent(statement) is not loop]
    return within(node, block_of(steps[-1]))
