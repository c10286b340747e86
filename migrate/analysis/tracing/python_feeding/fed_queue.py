"""A queue that Python fills, with the checks that apply with or without a thread."""

import ast

from migrate.analysis.messages import advice
from migrate.analysis.tf import effects
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tracing.inventory import Inventory
from migrate.model.declined import Declined
from migrate.model.legacy import LegacyCall
from migrate.model.pipeline import Feeder
from migrate.semantic import scopes, tree
from migrate.semantic.scopes import BindingKind
from migrate.semantic.tree import Function


class FedQueue:
    """A queue that Python fills: its uses, and the code that is found to go away with it."""

    def __init__(self, inventory: Inventory, maker: LegacyCall) -> None:
        self.inventory, self.origins, self.maker = inventory, inventory.origins, maker
        self.uses = inventory.trails[maker].uses
        self.enqueues = self.calls_of("enqueue", "enqueue_many")
        # The statements that the rewrite removes.
        self.gone: list[ast.stmt] = []
        # The calls of `run` that go.
        self.runs: list[ast.Call] = []

    def calls_of(self, *methods: str) -> list[ast.Call]:
        """Return the calls of the named methods on the queue."""
        return [found[1] for use in self.uses if (found := tree.method_call_on(use)) and found[0] in methods]

    def refusal_at(self, node: ast.expr | ast.stmt, why: str) -> Declined:
        """Return a refusal of this queue, with advice on how to convert it by hand."""
        next_step = advice.for_queue_without_runner(self.origins, self.maker, self.enqueues)
        return Declined(node, f"this queue is filled from Python, and {why}", next_step)

    def check_can_yield(self, bodies: list[ast.stmt]) -> None:
        """Decline if the code cannot become a generator, or runs the session for other things."""
        for node in (part for body in bodies for part in tree.walk_scope(body)):
            is_result = isinstance(node, ast.Return) and (node.value or not isinstance(bodies[0], Function))
            catches_all = (
                isinstance(node, ast.ExceptHandler)
                and tree.last_name(node.type or node) in ("", "BaseException")
                and not isinstance(node.type, ast.Tuple)
            )
            if (
                is_result
                or catches_all
                or isinstance(node, ast.Yield | ast.YieldFrom)
                or getattr(node, "decorator_list", None)
            ):
                raise self.refusal_at(
                    tree.statement_of(node), "this keeps the code that fills it from being a generator"
                )
        for node in effects.scan(self.origins, bodies).effects.get(Effect.SESSION, ()):
            if node not in self.runs:
                raise self.refusal_at(node, "the code that fills it also runs the session for something else")

    def is_removed(self, use: ast.AST, feeder: Feeder) -> bool:
        """Whether the use lies in code that the rewrite removes."""
        is_yielded = tree.within(use, [value for feed in feeder.feeds for value in feed.values])
        return not is_yielded and tree.within(
            use, [*self.gone, *feeder.emptied, *(feed.statement for feed in feeder.feeds)]
        )


def is_endless(function: Function) -> bool:
    """Whether the function has a loop that goes on until it is told to stop."""
    loops = [
        node
        for node in tree.walk_scope(function)
        if isinstance(node, ast.While) and not tree.loops_around(node)
    ]
    return any(
        not any(isinstance(part, ast.Compare) for part in ast.walk(loop.test))
        and not any(
            isinstance(node, ast.Break | ast.Return) and not _obeys_coordinator(node)
            for node in tree.walk_scope(loop)
        )
        for loop in loops
    )


def _obeys_coordinator(jump: ast.AST) -> bool:
    """Whether a `break` or `return` stands directly under a test of `should_stop`."""
    outer = tree.parent(jump)
    return isinstance(outer, ast.If) and "should_stop" in tree.text_of(outer.test)


def changes_objects(code: ast.stmt) -> bool:
    """Whether the code assigns an attribute, or changes a variable that is not its own."""
    own = (
        scopes.scope(code).local
        if isinstance(code, Function)
        else {
            binding.name
            for binding in scopes.scope_at(code).made_in(code)
            if binding.kind is BindingKind.ASSIGNED
        }
    )
    for node in tree.walk_scope(code):
        is_stored = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        is_changed = (
            isinstance(node, scopes.Variable)
            and scopes.changes_contents(node)
            and scopes.name_of(node) not in own
        )
        if is_stored or is_changed or isinstance(node, ast.Global | ast.Nonlocal):
            return True
    return False
