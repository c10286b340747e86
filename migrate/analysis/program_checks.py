"""Checks on a whole cluster and the program around it: sessions, seeds, devices and local variables."""

import ast
from collections.abc import Iterator, Sequence
from itertools import islice

from migrate.analysis.messages.changes import change
from migrate.analysis.tf import effects, graph_names, legacy_calls, sessions
from migrate.analysis.tf.value_info import numbers
from migrate.model.declined import Declined
from migrate.model.findings import Change, ChangeKind
from migrate.model.legacy import Kind, LegacyCall, Trait
from migrate.model.pipeline import Cluster, Stream
from migrate.semantic import arguments, call_counts, destinations, tree
from migrate.semantic.origins import Origins

_DATASET_NAMES = {
    *("count", "batch_size", "buffer_size", "seed", "drop_remainder", "num_parallel_calls", "cycle_length"),
    *("block_length", "padding_value", "optimizations"),
}


def check(origins: Origins, cluster: Cluster) -> None:
    """Decline the cluster if the program around it relies on something that a dataset would change."""
    _check_control_dependencies(origins, cluster)
    _check_threads(origins, cluster)
    _check_graphs(origins, cluster)
    _check_names_of_reads(origins, cluster)
    _check_new_names(origins, cluster)
    for call in cluster.calls.values():
        _check_local_variables(origins, call)
        _check_is_not_shared(origins, call)
        if call.has(Trait.STRATIFIES | Trait.REJECTS) and sessions.sets_graph_seed(origins, call.node):
            reason = "under a graph seed, the filter that samples would draw the same numbers as a map"
            raise Declined(call.node, reason, "Use Dataset.filter with a draw that has a seed of its own.")
        if _counts_epochs(origins, call):
            _check_one_pass(origins, call)


def _shared_name(call: LegacyCall) -> ast.expr | None:
    """Return the call's `shared_name` argument, unless it is missing or empty."""
    name = call.get("shared_name")
    return None if tree.is_constant(name, "") else name


def _check_is_not_shared(origins: Origins, call: LegacyCall) -> None:
    """Decline if the call's `shared_name` may be shared with another call or another session."""
    if not (name := _shared_name(call)):
        return
    function = tree.scope_of(call.node)
    is_repeated = tree.loops_around(call.node) or (
        isinstance(function, tree.Function) and call_counts.runs_repeatedly(origins, function, False)
    )
    rivals = [
        other
        for other in _shared_names(origins, call.node)
        if other is not name and not tree.exclusive(other, name)
    ]
    texts = graph_names.texts(origins, name)
    is_unique = all(
        (rival_texts := graph_names.texts(origins, rival)) and texts and set(texts).isdisjoint(rival_texts)
        for rival in rivals
    )
    if is_repeated or not is_unique or not sessions.are_all_local(origins, call.node):
        reason = "shared_name may let several sessions or calls take from one queue, which no dataset allows"
        next_step = (
            "If nothing shares it, remove shared_name and run fix again. Otherwise give each a Dataset.shard."
        )
        raise Declined(name, reason, next_step)


def _shared_names(origins: Origins, near: ast.AST) -> Iterator[ast.expr]:
    """Yield the `shared_name` arguments of all legacy calls in the node's program."""
    for module in origins.program.mentioning(
        "_producer|Queue|batch|batch_join|prefetch_queue", near=near, is_pattern=True
    ):
        for node, name in legacy_calls.mentions(origins, module):
            if (call := tree.call_of(node)) and (given := _shared_name(legacy_calls.bind(call, name))):
                yield given


def _counts_epochs(origins: Origins, call: LegacyCall) -> bool:
    """Whether the call has a `num_epochs` that may be other than None."""
    epochs = call.get("num_epochs")
    return bool(
        epochs
        and not all(isinstance(value, ast.Constant) and value.value is None for value in origins.of(epochs))
    )


def _check_control_dependencies(origins: Origins, cluster: Cluster) -> None:
    """Decline a stage that is built under `tf.control_dependencies`.

    The dependencies ran for each example that a queue took in. A dataset would run them for each batch.
    """
    stages = [call.node for call in cluster.calls.values() if call.kind not in (Kind.READER, Kind.FILES)]
    entries = [named.entry.node for stream in cluster.streams for named in stream.named_entries]
    for node in (*stages, *entries):
        for block in sessions.blocks_around(origins, node, "control_dependencies"):
            if not (block.args and tree.is_constant(block.args[0], None)):
                reason = (
                    "these control dependencies ran for each example, and a dataset would not run them so"
                )
                raise Declined(
                    block, reason, "Put them around the per-example code only, then run fix again."
                )


def _check_graphs(origins: Origins, cluster: Cluster) -> None:
    """Decline a read outside the `as_default` block in which its queue was made.

    A read went into the graph of its queue. An iterator goes into the default one.
    """
    for read in cluster.queue_reads.values():
        for maker in (
            queue.node for queue in read.makers if tree.scope_of(queue.node) is tree.scope_of(read.call)
        ):
            blocks = sessions.blocks_around(origins, maker, "as_default")
            if blocks and not sessions.blocks_around(origins, read.call, "as_default"):
                reason = "the queue is made in a graph that is no longer the default here"
                raise Declined(read.call, reason, "Move this into the graph's block, then run fix again.")


def _check_names_of_reads(origins: Origins, cluster: Cluster) -> None:
    """Decline if the program looks up a read in the graph by its name."""
    given = [
        keyword.value
        for call in cluster.queue_reads
        if isinstance(call, ast.Call)
        for keyword in call.keywords
        if keyword.arg == "name"
    ]
    names = {text for argument in given for text in graph_names.texts(origins, argument)}
    looks = graph_names.looked_up(origins, given[0]) if names else ()
    for node in sorted((node for node, parts in looks if parts[-1] in names), key=tree.order):
        reason = f"{tree.brief(node)} relies on the name of a read in the graph, which would change"
        raise Declined(node, reason, "Give the name to a tf.identity of its result, then run fix again.")


def _check_threads(origins: Origins, cluster: Cluster) -> None:
    """Decline if the program watches or indexes the threads that `start_queue_runners` returns."""
    node = cluster.pipelines[0].node
    if use := origins.per_program(node, _watch_of_threads, lambda: _watch_of_threads(origins, node)):
        reason = "the program watches the runners' threads, and there would be none"
        raise Declined(use, reason, "End the loop on OutOfRangeError instead, then run fix again.")


def _watch_of_threads(origins: Origins, near: ast.AST) -> ast.expr | None:
    """Return the first place in the node's program that indexes the threads, or asks whether they live."""
    for start in sessions.runner_starts(origins, near):
        for use in destinations.follow(origins, start).uses:
            outer = tree.parent(use)
            asks = not isinstance(outer, ast.For) and "alive" in ast.dump(tree.parent(outer)).lower()
            if asks or isinstance(outer, ast.Subscript):
                return use
    return None


def _check_new_names(origins: Origins, cluster: Cluster) -> None:
    """Decline if the program relies on a graph name that a dataset's constants would take first."""
    node = cluster.pipelines[0].node
    relied_on: list[ast.expr] = [
        text for text, parts in graph_names.looked_up(origins, node) if parts[-1] in _DATASET_NAMES
    ]
    for call in sessions.calls_near(origins, node, "Variable", "get_variable"):
        name = arguments.argument(call, 0 if tree.last_name(call.func) == "get_variable" else 5, "name")
        relied_on += [call] if name and _DATASET_NAMES.intersection(graph_names.texts(origins, name)) else []
    if relied_on and not all(
        graph_names.is_in_a_scope(origins, pipeline.node) for pipeline in cluster.pipelines
    ):
        for relying in (
            candidate
            for candidate in sorted(relied_on, key=tree.order)
            if not _is_named_first(origins, candidate, node)
        ):
            reason = f"{tree.brief(relying)} relies on a name in the graph that tf.data would take first"
            raise Declined(
                relying, reason, 'Build the input under tf.name_scope("input"), then run fix again.'
            )


def _is_named_first(origins: Origins, relying: ast.expr, stage: ast.expr) -> bool:
    """Whether the op or variable that the node relies on is made above the stage, or in a scope."""
    makers = [relying]
    if isinstance(relying, ast.Constant):
        name = str(relying.value).partition(":")[0]
        made = sessions.calls_near(
            origins, stage, "placeholder", "placeholder_with_default", "constant", "identity"
        )
        makers = [call for call in made if name in graph_names.claimed_by(origins, call)]
    return all(
        graph_names.is_in_a_scope(origins, maker)
        or (tree.scope_of(maker) is tree.scope_of(stage) and tree.start(maker) < tree.start(stage))
        for maker in makers
    )


def streams_to_reseed(origins: Origins, cluster: Cluster, streams: Sequence[Stream]) -> Iterator[Stream]:
    """Yield the cluster's streams whose maps need a seed of their own, or decline.

    Under a graph seed each map numbers its random ops afresh, so two maps in one graph would draw alike.
    `streams` are those of all clusters.
    """
    drawing = [stream for stream in streams if stream.draw_under_graph_seed]
    for stream in cluster.streams:
        rivals = [
            other for other in drawing if not (stream.seeded and _are_alternatives(origins, stream, other))
        ]
        if (draw := stream.draw_under_graph_seed) and _has_rival(origins, stream, rivals):
            # Seeded draws follow the graph's seed. With one thread they may be in step with another map's.
            if stream.seeded and not _had_several_threads(origins, cluster, stream):
                reason = (
                    "under a graph seed several maps draw alike, and only some of the ops have their own seed"
                )
                raise Declined(draw, reason, "Give every random op a seed, or none; then run fix again.")
            yield stream


def _had_several_threads(origins: Origins, cluster: Cluster, stream: Stream) -> bool:
    """Whether several threads surely ran the stream's ops, in an order that was left to chance."""
    count = cluster.threads_of(stream.branches[0].exits[0])
    return bool(count and (numbers.value_of(origins, count) or 0) > 1)


def _are_alternatives(origins: Origins, one: Stream, other: Stream) -> bool:
    """Whether the streams' functions share their only call site, as overriding methods do."""
    functions = [tree.scope_of(stream.branches[0].exits[0].node) for stream in (one, other)]
    calls = [
        set(origins.calls.call_sites(function))
        for function in functions
        if isinstance(function, tree.Function)
    ]
    return (
        functions[0] is not functions[1] and len(calls) == 2 and len(calls[0]) == 1 and calls[0] == calls[1]
    )


def _has_rival(origins: Origins, stream: Stream, drawing: list[Stream]) -> bool:
    """Whether the stream's graph may hold a second map with random ops, or the same map twice."""
    end = stream.branches[0].exits[0].node
    near, function = origins.program.imports.related(tree.source_of(end).path), tree.scope_of(end)
    others = [other.branches[0].exits[0].node for other in drawing if other is not stream]
    return (
        any(
            tree.source_of(other).path in near and call_counts.may_share_a_run(origins, end, other)
            for other in others
        )
        or (isinstance(function, tree.Function) and call_counts.runs_twice_in_a_process(origins, function))
        or any(origins.program.mentioning(r"\.data\.\w*Dataset", near=end, is_pattern=True))
        or any(loop is not _loop_of(stream) for loop in tree.loops_around(end))
    )


def _loop_of(stream: Stream) -> ast.AST | None:
    """Return the loop that builds the replicas of the stream's join, or None."""
    replicas = stream.branches[0].exits[0].replicas
    return replicas.loop if replicas else None


def _local_variable_uses(origins: Origins, call: LegacyCall) -> Iterator[ast.expr]:
    """Yield the uses of the list of local variables, other than to initialize, if the call made one.

    The count of epochs and the list of files were local variables.
    """
    has_variable = _counts_epochs(origins, call) or call.kind is Kind.FILES
    for asked in sessions.local_variable_lists(origins, call.node) if has_variable else ():
        trail = destinations.follow(origins, asked)
        yield from (
            end
            for end in (*trail.uses, *trail.escapes)
            if "initializ" not in tree.text_of(tree.statement_of(end))
        )


def _check_local_variables(origins: Origins, call: LegacyCall) -> None:
    """Decline if the program saves or indexes the local variables, one of which would be gone."""
    for use in _local_variable_uses(origins, call):
        if isinstance(tree.parent(use), ast.Subscript) or "Saver" in tree.text_of(tree.statement_of(use)):
            reason = f"this saves or picks local variables, and that of {call.name} would be gone"
            raise Declined(use, reason, "Name the variables that are meant, then run fix again.")


def _check_one_pass(origins: Origins, call: LegacyCall) -> None:
    """Decline if an input with `num_epochs` is started again in the same session."""
    starts = sessions.runner_starts(origins, call.node)

    def restarted() -> list[ast.Call]:
        return [start for start in starts if sessions.is_restarted(origins, start, starts)]

    for start in origins.per_program(call.node, "restarted", restarted):
        if not _is_built_anew(origins, call, start, starts):
            reason = "the input is started again in one session, and a second pass would find no examples"
            raise Declined(
                start, reason, "Use make_initializable_iterator by hand, and initialize it for each pass."
            )


def _is_built_anew(origins: Origins, call: LegacyCall, start: ast.Call, starts: list[ast.Call]) -> bool:
    """Whether the start may be for a pipeline that was built since the previous start."""
    earlier = [
        other
        for other in starts
        if tree.scope_of(other) is tree.scope_of(start) and tree.start(other) < tree.start(start)
    ]
    around = [*tree.loops_around(start), tree.scope_of(start)][0]
    if not tree.loops_around(start) and sessions.may_start_again(start, starts):
        if not earlier:
            return True
        first, last = tree.start(earlier[-1]), tree.start(start)
        since = [
            node
            for node in tree.walk_scope(around)
            if isinstance(node, ast.Call) and first < tree.start(node) < last
        ]
        return any(built in since for built in sessions.calls_near(origins, start, call.name)) or (
            tree.scope_of(call.node) in effects.scan(origins, since).functions
        )
    return tree.within(call.node, [around, *effects.scan(origins, [around]).functions])


def changes(origins: Origins, cluster: Cluster) -> Iterator[Change]:
    """Yield the changes of behaviour that come from seeds, shared names, local variables and coordinators."""
    for stream in (stream for stream in cluster.streams if stream.seeded):
        if (draw := stream.draw_under_graph_seed) and any(
            _are_alternatives(origins, stream, other) for other in cluster.streams
        ):
            text = (
                f"If this input is built twice in one graph, {tree.where(draw)} now draws the same in both."
            )
            yield change(ChangeKind.RANDOM_VALUES, draw, text)
    for call in cluster.calls.values():
        here = tree.where(call.node)
        if name := _shared_name(call):
            text = f"Nothing can share the queue of {here} by name any more. The project is not seen to."
            yield change(ChangeKind.WORKERS, name, text)
        for use in islice(_local_variable_uses(origins, call), 1):
            text = f"The local variables that {tree.where(use)} goes through no longer hold the input's."
            yield change(ChangeKind.START_UP, use, text)
        if _counts_epochs(origins, call) and sessions.calls_near(origins, call.node, "replica_device_setter"):
            text = f"Workers under replica_device_setter shared the epochs of {here}. Each worker now runs"
            yield change(ChangeKind.WORKERS, call.node, f"{text} them all; divide them with Dataset.shard.")
        if call.kind is Kind.BATCHER and _has_threads(call) and cluster.queue_reads:
            starts = sessions.runner_starts(origins, call.node)
            for start in [start for start in starts if not arguments.argument(start, 1, "coord")][:1]:
                text = f"A bad record now raises an error. With no coordinator ({tree.where(start)})"
                yield change(ChangeKind.ERRORS, start, f"{text} it ended one thread, and the others went on.")


def _has_threads(call: LegacyCall) -> bool:
    """Whether the batcher may have more than one thread."""
    threads = call.get("num_threads")
    return call.has(Trait.JOINS) or bool(threads and not tree.is_constant(threads, 1))
