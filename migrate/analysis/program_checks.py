"""Checks on a whole cluster and the program around it: sessions, seeds, devices and local variables."""

import ast
from collections.abc import Iterator, Sequence
from itertools import islice

from migrate.analysis.tf import effects, graph_names, legacy_calls, sessions
from migrate.analysis.tf.changes import change
from migrate.model.declined import Declined
from migrate.model.findings import Change, ChangeKind
from migrate.model.legacy import Kind, LegacyCall, Trait
from migrate.model.pipeline import Cluster, Stream
from migrate.semantic import arguments, destinations, tree
from migrate.semantic.origins import Origins

_DATASET_NAMES = {
    *("count", "batch_size", "buffer_size", "seed", "drop_remainder", "num_parallel_calls", "cycle_length"),
    *("block_length", "padding_value", "optimizations"),
}


def check(origins: Origins, cluster: Cluster) -> None:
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
    name = call.get("shared_name")
    return None if tree.is_constant(name, "") else name


def _check_is_not_shared(origins: Origins, call: LegacyCall) -> None:
    """A name is shared with another call that gives it, or with another session of the same server."""
    if not (name := _shared_name(call)):
        return
    function = tree.scope_of(call.node)
    is_repeated = tree.loops_around(call.node) or (
        isinstance(function, tree.Function) and destinations.runs_repeatedly(origins, function, False)
    )
    rivals = [
        each
        for each in _shared_names(origins, call.node)
        if each is not name and not tree.exclusive(each, name)
    ]
    texts = graph_names.texts(origins, name)
    is_unique = all(
        (theirs := graph_names.texts(origins, each)) and texts and set(texts).isdisjoint(theirs)
        for each in rivals
    )
    if is_repeated or not is_unique or not sessions.are_all_local(origins, call.node):
        reason = "shared_name may let several sessions or calls take from one queue, which no dataset allows"
        next_step = (
            "If nothing shares it, remove shared_name and run fix again. Otherwise give each a Dataset.shard."
        )
        raise Declined(name, reason, next_step)


def _shared_names(origins: Origins, near: ast.AST) -> Iterator[ast.expr]:
    for module in origins.program.mentioning(
        "_producer|Queue|batch|batch_join|prefetch_queue", near=near, is_pattern=True
    ):
        for node, name in legacy_calls.mentions(origins, module):
            if (call := tree.call_of(node)) and (given := _shared_name(legacy_calls.bind(call, name))):
                yield given


def _counts_epochs(origins: Origins, call: LegacyCall) -> bool:
    epochs = call.get("num_epochs")
    return bool(
        epochs and not all(isinstance(v, ast.Constant) and v.value is None for v in origins.of(epochs))
    )


def _check_control_dependencies(origins: Origins, cluster: Cluster) -> None:
    """They ran for each example that a queue took in. A dataset would run them for each batch."""
    stages = [each.node for each in cluster.calls.values() if each.kind not in (Kind.READER, Kind.FILES)]
    entries = [each.entry.node for stream in cluster.streams for each in stream.named_entries]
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
    """A read went into the graph of its queue. An iterator goes into the default one."""
    for read in cluster.queue_reads.values():
        for maker in (
            each.node for each in read.makers if tree.scope_of(each.node) is tree.scope_of(read.call)
        ):
            blocks = sessions.blocks_around(origins, maker, "as_default")
            if blocks and not sessions.blocks_around(origins, read.call, "as_default"):
                reason = "the queue is made in a graph that is no longer the default here"
                raise Declined(read.call, reason, "Move this into the graph's block, then run fix again.")


def _check_names_of_reads(origins: Origins, cluster: Cluster) -> None:
    given = [
        each.value
        for call in cluster.queue_reads
        if isinstance(call, ast.Call)
        for each in call.keywords
        if each.arg == "name"
    ]
    names = {text for each in given for text in graph_names.texts(origins, each)}
    looks = graph_names.looked_up(origins, given[0]) if names else ()
    for node in sorted((node for node, parts in looks if parts[-1] in names), key=tree.order):
        reason = f"{tree.brief(node)} relies on the name of a read in the graph, which would change"
        raise Declined(node, reason, "Give the name to a tf.identity of its result, then run fix again.")


def _check_threads(origins: Origins, cluster: Cluster) -> None:
    for start in sessions.runner_starts(origins, cluster.pipelines[0].node):
        for use in destinations.follow(origins, start).uses:
            asks = "alive" in ast.dump(tree.parent(tree.parent(use))).lower() and not isinstance(
                tree.parent(use), ast.For
            )
            if asks or isinstance(tree.parent(use), ast.Subscript):
                reason = "the program watches the runners' threads, and there would be none"
                raise Declined(use, reason, "End the loop on OutOfRangeError instead, then run fix again.")


def _check_new_names(origins: Origins, cluster: Cluster) -> None:
    """A dataset's constants take names in the graph, and what has one of them later gets a number."""
    node = cluster.pipelines[0].node
    relied_on: list[ast.expr] = [
        text for text, parts in graph_names.looked_up(origins, node) if parts[-1] in _DATASET_NAMES
    ]
    for call in sessions.calls_near(origins, node, "Variable", "get_variable"):
        name = arguments.argument(call, 0 if tree.last_name(call.func) == "get_variable" else 5, "name")
        relied_on += [call] if name and _DATASET_NAMES.intersection(graph_names.texts(origins, name)) else []
    if relied_on and not all(graph_names.is_in_a_scope(origins, each.node) for each in cluster.pipelines):
        for each in (
            each for each in sorted(relied_on, key=tree.order) if not _is_named_first(origins, each, node)
        ):
            reason = f"{tree.brief(each)} relies on a name in the graph that tf.data would take first"
            raise Declined(each, reason, 'Build the input under tf.name_scope("input"), then run fix again.')


def _is_named_first(origins: Origins, relying: ast.expr, stage: ast.expr) -> bool:
    """Whether what it relies on is seen to be made above the stage, or in a scope."""
    makers = [relying]
    if isinstance(relying, ast.Constant):
        name = str(relying.value).partition(":")[0]
        made = sessions.calls_near(
            origins, stage, "placeholder", "placeholder_with_default", "constant", "identity"
        )
        makers = [each for each in made if name in graph_names.claimed_by(origins, each)]
    return all(
        graph_names.is_in_a_scope(origins, each)
        or (tree.scope_of(each) is tree.scope_of(stage) and tree.start(each) < tree.start(stage))
        for each in makers
    )


def reseeded(origins: Origins, cluster: Cluster, streams: Sequence[Stream]) -> Iterator[Stream]:
    """Under a graph seed each map numbers its random ops afresh, so two maps in one graph would draw alike.

    These need a seed of their own. `streams` are those of all clusters.
    """
    drawing = [each for each in streams if each.draw_under_graph_seed]
    for stream in cluster.streams:
        rivals = [
            each for each in drawing if not (stream.seeded and _are_alternatives(origins, stream, each))
        ]
        if (draw := stream.draw_under_graph_seed) and _has_rival(origins, stream, rivals):
            if stream.seeded:  # Those draws follow the graph's seed, and may be paired with another map's.
                reason = (
                    "under a graph seed several maps draw alike, and only some of the ops have their own seed"
                )
                raise Declined(draw, reason, "Give every random op a seed, or none; then run fix again.")
            yield stream


def _are_alternatives(origins: Origins, one: Stream, other: Stream) -> bool:
    """Whether their functions are called from the same one place, as methods that override each other are."""
    functions = [tree.scope_of(each.branches[0].exits[0].node) for each in (one, other)]
    calls = [
        {call for call, _ in origins.calls.callers(each)}
        for each in functions
        if isinstance(each, tree.Function)
    ]
    return (
        functions[0] is not functions[1] and len(calls) == 2 and len(calls[0]) == 1 and calls[0] == calls[1]
    )


def _has_rival(origins: Origins, stream: Stream, drawing: list[Stream]) -> bool:
    end = stream.branches[0].exits[0].node
    near, function = origins.program.imports.related(tree.source_of(end).path), tree.scope_of(end)
    others = [each.branches[0].exits[0].node for each in drawing if each is not stream]
    return (
        any(tree.source_of(each).path in near and _may_share_a_run(origins, end, each) for each in others)
        or (isinstance(function, tree.Function) and destinations.runs_twice_in_a_process(origins, function))
        or any(origins.program.mentioning(r"\.data\.\w*Dataset", near=end, is_pattern=True))
        or any(each is not _loop_of(stream) for each in tree.loops_around(end))
    )


def _loop_of(stream: Stream) -> ast.AST | None:
    replicas = stream.branches[0].exits[0].replicas
    return replicas.loop if replicas else None


def _may_share_a_run(origins: Origins, one: ast.AST, other: ast.AST) -> bool:
    def places(node: ast.AST) -> list[ast.AST]:
        function = tree.scope_of(node)
        calls = origins.calls.callers(function) if isinstance(function, tree.Function) else []
        return [call for call, _ in calls] or [node]

    apart = all(tree.exclusive(a, b) for a in places(one) for b in places(other))
    return not tree.exclusive(one, other) and not apart


def _local_variable_uses(origins: Origins, call: LegacyCall) -> Iterator[ast.expr]:
    """The count of epochs and the list of files were local variables. Initializing those is left out."""
    has_variable = _counts_epochs(origins, call) or call.kind is Kind.FILES
    for asked in sessions.local_variable_lists(origins, call.node) if has_variable else ():
        trail = destinations.follow(origins, asked)
        yield from (
            e for e in (*trail.uses, *trail.escapes) if "initializ" not in tree.text_of(tree.statement_of(e))
        )


def _check_local_variables(origins: Origins, call: LegacyCall) -> None:
    for use in _local_variable_uses(origins, call):
        if isinstance(tree.parent(use), ast.Subscript) or "Saver" in tree.text_of(tree.statement_of(use)):
            reason = f"this saves or picks local variables, and that of {call.name} would be gone"
            raise Declined(use, reason, "Name the variables that are meant, then run fix again.")


def _check_one_pass(origins: Origins, call: LegacyCall) -> None:
    starts = sessions.runner_starts(origins, call.node)
    for start in starts:
        if sessions.is_restarted(origins, start, starts) and not _is_built_anew(origins, call, start, starts):
            reason = "the input is started again in one session, and a second pass would find no examples"
            raise Declined(
                start, reason, "Use make_initializable_iterator by hand, and initialize it for each pass."
            )


def _is_built_anew(origins: Origins, call: LegacyCall, start: ast.Call, starts: list[ast.Call]) -> bool:
    """Whether the start may be for a pipeline that was built since the one before."""
    earlier = [
        e for e in starts if tree.scope_of(e) is tree.scope_of(start) and tree.start(e) < tree.start(start)
    ]
    around = [*tree.loops_around(start), tree.scope_of(start)][0]
    if not tree.loops_around(start) and sessions.may_start_again(start, starts):
        if not earlier:
            return True
        first, last = tree.start(earlier[-1]), tree.start(start)
        since = [
            e for e in tree.walk_scope(around) if isinstance(e, ast.Call) and first < tree.start(e) < last
        ]
        return any(e in since for e in sessions.calls_near(origins, start, call.name)) or (
            tree.scope_of(call.node) in effects.scan(origins, since).functions
        )
    return tree.within(call.node, [around, *effects.scan(origins, [around]).functions])


def changes(origins: Origins, cluster: Cluster) -> Iterator[Change]:
    for stream in (each for each in cluster.streams if each.seeded):
        if (draw := stream.draw_under_graph_seed) and any(
            _are_alternatives(origins, stream, e) for e in cluster.streams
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
            for start in [each for each in starts if not arguments.argument(each, 1, "coord")][:1]:
                text = f"A bad record now raises an error. With no coordinator ({tree.where(start)})"
                yield change(ChangeKind.ERRORS, start, f"{text} it ended one thread, and the others went on.")


def _has_threads(call: LegacyCall) -> bool:
    threads = call.get("num_threads")
    return call.has(Trait.JOINS) or bool(threads and not tree.is_constant(threads, 1))
