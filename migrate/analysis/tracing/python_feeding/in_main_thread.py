"""A queue that is filled by a statement beside it, with no thread. That statement becomes a generator."""

import ast
import re
from dataclasses import replace

from migrate.analysis.tf import effects
from migrate.analysis.tf.effects import Effect
from migrate.analysis.tracing.python_feeding.fed_queue import FedQueue, changes_objects
from migrate.model.pipeline import Feeder
from migrate.semantic import scopes, tree
from migrate.semantic.scopes import BindingKind
from migrate.semantic.tree import Function


class MainThreadFeeder:
    """Checks that the statement which fills a queue can run later, as a generator."""

    def __init__(self, queue: FedQueue) -> None:
        self.queue, self.origins, self.maker = queue, queue.origins, queue.maker

    def complete(self, feeder: Feeder) -> Feeder:
        """Return the feeder with the statement that fills the queue as its body, or decline.

        That statement now runs when its examples are needed, so it may do nothing but compute them.
        """
        first = feeder.feeds[0].statement
        body = [*(block for block in tree.enclosing(first) if isinstance(block, tree.Loop)), first][0]
        if not all(tree.contains(body, feed.statement) for feed in feeder.feeds) or tree.start(
            body
        ) < tree.start(self.maker.node):
            raise self.queue.refusal_at(first, "in several places")
        self.queue.check_can_yield([body])
        values = [value for feed in feeder.feeds for value in feed.values]
        found = effects.scan(self.origins, [body, *values], frozenset(self.queue.runs))
        has_effects = set(found.effects) - {Effect.SYSTEM} or any(
            map(changes_objects, (body, *found.functions))
        )
        if has_effects or self._shares_variables(body, feeder) or self._is_overtaken(body):
            raise self.queue.refusal_at(body, "the code that fills it would not do the same if it ran later")
        return replace(feeder, body=body)

    def _is_overtaken(self, body: ast.stmt) -> bool:
        """Whether the feeding code may not run at all, or later code may change or close its input."""
        blocks = [block for block in tree.enclosing(body)[:-1] if not tree.contains(block, self.maker.node)]
        items = [item.context_expr for block in blocks for item in getattr(block, "items", ())]
        are_sessions = all(isinstance(block, ast.With) for block in blocks) and all(
            re.search("Session|as_default|device|_scope", tree.text_of(item)) for item in items
        )
        later = [
            following
            for outer in tree.enclosing(body)
            for following in tree.block_of(outer)
            if tree.start(following) > tree.start(body)
        ]
        code = [statement for statement in later if not isinstance(statement, Function)]
        closes = any(self._closes_a_file(node) for statement in code for node in ast.walk(statement))
        return (
            not are_sessions
            or closes
            or any(map(changes_objects, (*code, *effects.scan(self.origins, code).functions)))
        )

    def _closes_a_file(self, node: ast.AST) -> bool:
        """Whether the node is the `close` method of something that may not be TensorFlow's."""
        if not isinstance(node, ast.Attribute) or node.attr != "close":
            return False
        makers = [value for value in self.origins.of(node.value) if isinstance(value, ast.Call)]
        return not makers or not all(self.origins.external(maker.func).startswith("tf.") for maker in makers)

    def _shares_variables(self, body: ast.stmt, feeder: Feeder) -> bool:
        """Whether other code uses what the feeding code assigns, or later changes what it reads."""
        scope = scopes.scope_at(body)
        made = scope.made_in(body)
        if isinstance(scope.node, ast.ClassDef) or any(
            not tree.contains(body, use) for binding in made for use in scopes.uses_of(binding)
        ):
            return True
        names = {
            scopes.name_of(read) or ""
            for read in scopes.reads_in(body)
            if not self.queue.is_removed(read, feeder)
        }
        outer = [binding for name in names for binding in scope.bindings.get(name, ()) if binding not in made]
        assigned = {binding.name for binding in made}
        reads_own = any(
            binding not in made and binding.kind is not BindingKind.OUTSIDE
            for read in scopes.reads_in(body)
            if scopes.name_of(read) in assigned
            for binding in scopes.bindings_of(read)
        )
        return reads_own or any(
            tree.start(binding.node) > tree.start(body) and binding.name not in assigned for binding in outer
        )
