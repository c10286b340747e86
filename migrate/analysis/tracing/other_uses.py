"""Tells the queues that are no input pipeline: signals between workers, and scratch space of the graph."""

from migrate.analysis.tf import sessions
from migrate.analysis.tf.captures import captures
from migrate.analysis.tracing.inventory import Inventory
from migrate.model.declined import Declined, Obstacle
from migrate.model.legacy import LegacyCall

_KEEP_IT = "TensorFlow 2 still has such queues, in tf.queue: mark it with `# tfdata-migrate: ignore`."


def check_is_input(inventory: Inventory, queue: LegacyCall) -> None:
    """Decline a queue without a runner that joins processes, or is filled from its own dequeue."""
    if queue.get("shared_name") and not sessions.are_all_local(inventory.origins, queue.node):
        reason = "this queue is no input pipeline: its shared_name makes it a signal between workers"
        raise Declined(queue.node, reason, _KEEP_IT, Obstacle.NO_INPUT)
    dequeues = {read.call for read in inventory.queue_reads.values() if queue in read.makers}
    for values in inventory.enqueued(queue):
        if any(capture.maker in dequeues for capture in captures(inventory.origins, values)):
            reason = "this queue is no input pipeline: it is scratch space, and gets back what it has given"
            raise Declined(queue.node, reason, _KEEP_IT, Obstacle.NO_INPUT)
