"""Side effects: what code does besides computing tensors, in the functions that it calls too."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from migrate.analysis.tf import legacy_calls, library
from migrate.analysis.tf.library import Effect
from migrate.analysis.tf.value_info.definitions import is_call_of
from migrate.model.legacy import APIS, Kind, Trait
from migrate.semantic import arguments, implicit_calls, scopes, tree
from migrate.semantic.graphs import reachable
from migrate.semantic.origins import Origins, spelled_as_tf
from migrate.semantic.tree import Function
from migrate.semantic.values import UNKNOWN, External, Instance, Method, Part, Value

__all__ = ["Effect", "Scan", "effects_of_call", "is_print", "may_be_function", "scan", "unseeded_draws"]

# An effect and where it is or, without an effect, a function that runs.
_Fact = tuple[Effect | None, ast.expr | ast.stmt]
_TAKES_FUNCTIONS = re.compile(r".*\.(\w*cond|\w*case|while_loop|\w*map\w*|scan|fold[lr]|reduce|partial)")
# Where the seed stands, for the ops that people give one by position.
_SEED_AT = {
    **dict.fromkeys(("flip", "shuffle"), 1),
    **dict.fromkeys(("crop", "brightness", "hue", "multinomial", "bounding_box"), 2),
    **dict.fromkeys(("contrast", "saturation", "jpeg_quality", "dropout", "categorical"), 3),
}


_GIVE_EXAMPLES = (Kind.BATCHER, Kind.SOURCE, Kind.INPUT_FUNCTION, Kind.LIBRARY, Kind.UNSUPPORTED)


def effects_of_call(origins: Origins, call: ast.Call) -> set[Effect]:
    """Return the side effects of the call itself, without those of the project's functions behind it."""
    key = "effects", call
    known = origins.memo.answers.get(key)
    return set(origins.memo(key, partial(_effects_of_call, origins, call)) if known is None else known)


def _effects_of_call(origins: Origins, call: ast.Call) -> set[Effect]:
    """Look up the side effects of the call itself. `effects_of_call` caches them."""
    names = origins.externals(call.func)
    if name := legacy_calls.api_name(origins, call.func):
        gives_examples = APIS[name].kind in _GIVE_EXAMPLES
        return {Effect.STREAM} if gives_examples and not APIS[name].traits & Trait.RUNS else set()
    found = {effect for name in names for effect in library.effects_of(name)}
    if not names and not origins.calls.callees(call):
        found = _effects_of_unresolved(origins, call)
    elif UNKNOWN in origins.of(call.func) and not isinstance(call.func, ast.Attribute):
        found.add(Effect.UNKNOWN)
    if Effect.RANDOM in found and True in _seeds(origins, call):
        found.add(Effect.SEEDED)
    if "tf.device" in names and call.args and "cpu" not in tree.text_of(call.args[0]).lower():
        found.add(Effect.GPU)
    return found


def _effects_of_unresolved(origins: Origins, call: ast.Call) -> set[Effect]:
    """Return the effects of a call whose callee is neither a library name nor project code.

    That is a method of a library's object, or a function that another call returned.
    """
    values, method = origins.of(call.func), call.func.attr if isinstance(call.func, ast.Attribute) else ""
    if method in library.METHOD_EFFECTS:
        return {library.METHOD_EFFECTS[method]}
    if method in ("read", "read_up_to") and legacy_calls.is_reader(origins, tree.receiver(call)):
        return {Effect.STREAM}
    if method in library.READING_METHODS or method in scopes.MUTATORS:
        # The name tells nothing of an object such as a StagingArea, whose `get` has state.
        makers = [value for value in origins.of(tree.receiver(call)) if isinstance(value, ast.Call)]
        names = [
            origins.external(maker.func) for maker in makers if not legacy_calls.api_name(origins, maker.func)
        ]
        is_foreign = any(
            name.startswith("tf.") and Effect.UNKNOWN in library.effects_of(name) for name in names
        )
        return {Effect.UNKNOWN} if is_foreign and method in ("get", "pop", "clear", "update") else set()
    return {effect for value in values for effect in _effects_of_calling(origins, value)}


def _effects_of_calling(origins: Origins, value: Value) -> set[Effect]:
    """Return the effects of calling the value or a method of it, judged by what made the value."""
    maker = value.of if isinstance(value, Part) else value
    if isinstance(maker, ast.ClassDef | ast.Constant | ast.List | ast.Dict | ast.Set):
        return set()
    name = origins.external(maker.func) if isinstance(maker, ast.Call) else ""
    if name == "functools.partial" and isinstance(maker, ast.Call):
        return {Effect.SEEDED} if any(keyword.arg == "seed" for keyword in maker.keywords) else set()
    if (
        name
        and library.builds_no_graph(name)
        and not name.startswith(("functools.", "operator.", "builtins.getattr"))
    ):
        return set(library.effects_of(name) & {Effect.SYSTEM})
    if re.fullmatch(r"tf\..*(random|normal|uniform).*", name):  # An initializer.
        return {Effect.UNKNOWN, Effect.RANDOM}
    return {Effect.UNKNOWN, *library.effects_of(name) & {Effect.RANDOM, Effect.VARIABLE}}


def _seeds(origins: Origins, call: ast.Call) -> set[bool]:
    """Return {True} if the random op is always seeded, {False} if never, and both if that varies."""
    position = next((at for word, at in _SEED_AT.items() if word in tree.last_name(call.func)), 4)
    seed = arguments.argument(call, position, "seed")
    values = origins.of(seed) if seed else [ast.Constant(None)]
    return {not (isinstance(value, ast.Constant) and value.value is None) for value in values}


def unseeded_draws(origins: Origins, found: "Scan") -> list[ast.expr | ast.stmt]:
    """Return the random ops in a scan that may have no seed of their own."""
    draws = found.effects.get(Effect.RANDOM, ())
    return [draw for draw in draws if not isinstance(draw, ast.Call) or False in _seeds(origins, draw)]


def is_print(node: ast.AST) -> bool:
    """Whether the node is a Python 2 print statement."""
    is_statement = isinstance(node, ast.Expr) and not isinstance(node.value, ast.Call)
    return isinstance(node, ast.Expr) and is_statement and bool(re.match(r"print\b", tree.text_of(node)))


@dataclass(frozen=True)
class Scan:
    """The side effects of some code, each with its places, and the functions that the code runs."""

    effects: dict[Effect, list[ast.expr | ast.stmt]]
    # The project's functions that the code may run while it builds the graph.
    functions: list[Function]
    # The same for lambdas that stand elsewhere.
    lambdas: list[ast.Lambda]

    def has(self, *effects: Effect) -> bool:
        """Whether the code has any of the effects."""
        return any(effect in self.effects for effect in effects)


def scan(origins: Origins, nodes: Iterable[ast.AST], skip: frozenset[ast.AST] = frozenset()) -> Scan:
    """Collect the side effects of the nodes and of all functions that they call, leaving out `skip`."""
    found = Scan({}, [], [])
    pending = list(nodes)
    for root in pending:
        facts = origins.memo(("facts", root, skip), partial(_facts, origins, root, skip))
        for effect, node in sorted(facts, key=lambda fact: (tree.order(fact[1]), str(fact[0]))):
            if effect:
                found.effects.setdefault(effect, []).append(node)
            elif isinstance(node, Function) and node not in pending:
                found.functions.append(node)
                pending.append(node)
            elif isinstance(node, ast.Lambda) and not tree.within(node, pending):
                found.lambdas.append(node)
                pending.append(node)
    return found


def _facts(origins: Origins, root: ast.AST, skip: frozenset[ast.AST]) -> Iterator[_Fact]:
    """Yield the effects directly under the node, and the functions that it calls directly."""
    decorators = root.decorator_list if isinstance(root, Function) else []
    for decorator in decorators:
        yield from _of_decorator(origins, decorator)
    for node in tree.walk_scope(root, skip.union(decorators)):
        yield from ((None, method) for method in implicit_calls.implicit_callees(origins, node))
        if isinstance(node, ast.Expr) and is_print(node):
            yield Effect.PRINT, node
        elif isinstance(node, ast.Call):
            yield from _of_call(origins, node)
        elif isinstance(node, ast.If | ast.Try) and _fills_attribute_once(node):
            yield Effect.CACHE, node


def _of_decorator(origins: Origins, decorator: ast.expr) -> Iterator[_Fact]:
    """Yield the effects of a decorator, or the wrappers that it runs."""
    name = implicit_calls.decorator_name(decorator)
    if implicit_calls.is_cache(decorator):
        yield Effect.CACHE, decorator
    elif wrappers := implicit_calls.wrappers(origins, decorator):
        yield from ((None, wrapper) for wrapper in wrappers)
    elif Effect.STREAM in library.effects_of(origins.external(name)):
        yield Effect.STREAM, decorator
    elif not library.PLAIN_DECORATORS.fullmatch(origins.external(name)) and tree.last_name(name) != "setter":
        yield Effect.UNKNOWN, decorator


def _fills_attribute_once(statement: ast.If | ast.Try) -> bool:
    """Whether the statement caches a value, as `if self.mean is None: self.mean = f()` does.

    The same can be written with `try`.
    """
    if isinstance(statement, ast.Try):
        question: ast.AST = statement.body[0]
        block = [statement for handler in statement.handlers for statement in handler.body]
    elif isinstance(statement.test, ast.Compare | ast.UnaryOp):
        question, block = statement.test, statement.body
    else:
        return False
    asked = {
        getattr(node, "attr", None) or getattr(node, "value", None)
        for node in ast.walk(question)
        if isinstance(node, ast.Attribute | ast.Constant)
    }
    stores = [
        statement
        for statement in block
        if isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Call)
    ]
    return any(
        isinstance(target, ast.Attribute) and target.attr in asked
        for store in stores
        for target in store.targets
    )


def _of_call(origins: Origins, call: ast.Call) -> Iterator[_Fact]:
    """Yield the effects of a call, its callees, and the functions that are passed to it."""
    effects = effects_of_call(origins, call)
    yield from ((effect, call) for effect in effects)
    yield from ((None, callee.function) for callee in origins.calls.callees(call))
    if Effect.PY_FUNC in effects:  # Its function runs later, on arrays.
        return
    given = arguments.every_argument(call)
    if _TAKES_FUNCTIONS.fullmatch(origins.external(call.func)):
        handed = [function for argument in given for function in _possible_functions(argument)]
    else:
        handed = [argument for argument in given if may_be_function(argument)]
    for function in handed:
        yield from _of_function(origins, function, call)
    if any(_is_partial(origins, value) for value in origins.of(call.func)):
        yield from _of_function(origins, call.func, call)


def _possible_functions(node: ast.expr) -> Iterator[ast.expr]:
    """Yield the node or, if it is a literal container, its items at any depth."""
    if isinstance(node, ast.List | ast.Tuple | ast.Dict):
        for item in node.values if isinstance(node, ast.Dict) else node.elts:
            yield from _possible_functions(item)
    else:
        yield node


def _is_partial(origins: Origins, value: Value) -> bool:
    return is_call_of(origins, value, "functools.partial")


def _of_function(origins: Origins, node: ast.expr, call: ast.Call) -> Iterator[_Fact]:
    """Yield the effects and functions of a value that the call may run, or of those that it holds."""
    is_run = bool(_TAKES_FUNCTIONS.fullmatch(origins.external(call.func)))
    for value in reachable(origins.of(node), partial(_functions_within, origins)):
        if isinstance(value, External):
            name = spelled_as_tf(value.name)
            effects = library.effects_of(name)
            if name.startswith("tf."):
                yield from ((effect, call) for effect in effects - {Effect.UNKNOWN})
            if is_run and Effect.UNKNOWN in effects and not library.TF_CONSTANTS.fullmatch(name):
                yield Effect.UNKNOWN, call
        elif isinstance(value, Function | ast.Lambda | Method):
            yield None, value.function if isinstance(value, Method) else value


def _functions_within(origins: Origins, value: Value) -> Iterator[Value]:
    """Yield what an object's `__call__` is, what a `partial` wraps, or what a container holds."""
    if isinstance(value, Instance):
        yield from origins.calls.special_methods(value)
    elif isinstance(value, ast.Call) and _is_partial(origins, value) and value.args:
        yield from origins.of(value.args[0])
    elif isinstance(value, ast.List | ast.Tuple | ast.Dict):
        yield from (found for item in _possible_functions(value) for found in origins.of(item))


def may_be_function(node: ast.expr) -> bool:
    """Whether the node is an attribute, or a name that a `def` or an import binds.

    Parameters are left out: a function passed in was seen where it was passed.
    """
    if isinstance(node, ast.Name):
        return any(isinstance(binding.node, Function | ast.alias) for binding in scopes.bindings_of(node))
    return isinstance(node, ast.Attribute)
