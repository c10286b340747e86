"""Reduces conditions, loops and tensor arrays. Each has one form outside a map, and another inside."""

from collections.abc import Iterator

from migrate.harness.graphs import folding
from migrate.harness.graphs.digests import Digests
from migrate.harness.graphs.evaluation import Guard, Scope
from migrate.harness.graphs.exported import Function, Node, Output
from migrate.harness.graphs.rules import Rule
from migrate.harness.graphs.terms import NoRule, Term, derived, opaque

_DECODERS = ["DecodeBmp", "DecodeGif", "DecodeJpeg", "DecodePng"]


def control_flow(scope: Scope, node: Node) -> list[Term] | None:
    """Return the output terms of an op of a condition or a loop, or None for any other op."""
    handler = _HANDLERS.get(node.op.removeprefix("Stateless").removeprefix("Ref"))
    return handler(scope, node) if handler else None


def _switch(scope: Scope, node: Node) -> list[Term]:
    """Return a `Switch`'s value for both outputs, and record the test under which each output's users run."""
    value, test = scope.inputs(node)
    guard = scope.guard_of(node)
    scope.set_guard((node.name, -1), guard)
    if test.op == "LoopTest":
        scope.set_guard((node.name, 1), (*guard, (test, None)))
    else:
        scope.set_guard((node.name, 0), (*guard, (test, False)))
        scope.set_guard((node.name, 1), (*guard, (test, True)))
    return [value, value]


def _merge(scope: Scope, node: Node) -> list[Term]:
    """Return the outputs of a `Merge`: the choice among a condition's branches, or a loop's variable."""
    if any(scope.nodes[name].op.endswith("NextIteration") for name, _ in node.inputs if name in scope.nodes):
        return _loop_variable(scope, node)
    values = scope.inputs(node)
    guards = [scope.guard_at(output) for output in node.inputs]
    common = tuple(test for test in guards[0] if all(test in guard for guard in guards))
    scope.set_guard((node.name, -1), common)
    own = [tuple(test for test in guard if test not in common) for guard in guards]
    return [
        _choice(scope, list(zip(own, values, strict=True)), node),
        opaque("the index of a Merge", node.place),
    ]


def _choice(scope: Scope, branches: list[tuple[Guard, Term]], node: Node) -> Term:
    """Return the value of the one branch whose tests hold."""
    scope.used.add(Rule.CHOICE)
    taken = [value for tests, value in branches if all(test.number == holds for test, holds in tests)]
    if len(taken) == 1 and all(test.number is not None for tests, _ in branches for test, _ in tests):
        return taken[0]
    outcomes = tuple(tuple(holds for _, holds in tests) for tests, _ in branches)
    inputs = [term for tests, value in branches for term in (*(test for test, _ in tests), value)]
    choice = derived("Choice", *inputs, place=node.place, when=outcomes)
    if decoded := _as_one_decoder(choice):
        scope.used.add(Rule.DECODE_IMAGE)
    return decoded or choice


def _as_one_decoder(choice: Term) -> Term | None:
    """Return `DecodeImage` for a choice among the four decoders of images, on the same bytes."""
    decoders = {term.op: term for term in _outcomes(choice)}
    if sorted(term.op for term in _outcomes(choice)) != _DECODERS:
        return None
    jpeg, png = decoders["DecodeJpeg"], decoders["DecodePng"]
    is_plain = jpeg.attrs == png.attrs and {name for name, _ in png.attrs} <= {"channels"}
    if not is_plain or len({Digests().of(term.inputs[0]) for term in decoders.values()}) > 1:
        return None
    return derived("DecodeImage", png.inputs[0], place=choice.place, **dict(png.attrs))


def _outcomes(term: Term) -> Iterator[Term]:
    """Yield each value that a choice with one test for each branch may give, through inner choices."""
    if term.op != "Choice" or any(len(tests) != 1 for tests in term.attr("when")):
        yield term
        return
    for value in term.inputs[1::2]:
        yield from _outcomes(value)


def _if(scope: Scope, node: Node) -> list[Term]:
    """Return, for each result of an `If`, the choice between its two branches."""
    test, *arguments = scope.inputs(node)
    if test.op == "Squeeze" and not test.attr("squeeze_dims"):  # This form squeezes a test of unknown shape.
        test = test.inputs[0]
    no, yes = (
        scope.call(node.attrs[branch], arguments, scope.under(test, holds))
        for branch, holds in (("else_branch", False), ("then_branch", True))
    )
    return [
        _choice(scope, [(((test, False),), one), (((test, True),), other)], node)
        for one, other in zip(no, yes, strict=True)
    ]


def _case(scope: Scope, node: Node) -> list[Term]:
    """Return the results of the branch whose turn it is, for a `switch_case` on the example's number."""
    index, *arguments = scope.inputs(node)
    index, branches = folding.without_casts(index), node.attrs["branches"]
    if index.op != "FloorMod" or index.inputs[0].op != "Count" or index.inputs[1].number != len(branches):
        raise NoRule("switch_case", node.place)
    scope.turns.add(len(branches))
    return scope.call(branches[scope.setting.turn or 0], arguments)


def _loop_variable(scope: Scope, node: Node) -> list[Term]:
    """Return the variable that a loop's `Merge` stands for. Its step and its test are filled in later."""
    scope.used.add(Rule.LOOP)
    entering, returning = node.inputs
    start = scope.value(entering)
    scope.set_guard((node.name, -1), scope.guard_at(entering))
    frame = scope, scope.nodes[entering[0]].attrs["frame_name"]
    variable = Term("LoopVariable", inputs=(start,), identity=frame, place=node.place, varies=True)

    def close_cycle() -> None:
        uses = (
            user
            for user in scope.nodes.values()
            if user.op.endswith("Switch") and user.inputs[0][0] == node.name
        )
        variable.inputs = start, scope.value(returning), scope.value(next(uses).inputs[1]).inputs[0]

    scope.deferred.append(close_cycle)
    return [variable, opaque("the index of a Merge", node.place)]


def _while(scope: Scope, node: Node) -> list[Term]:
    """Return the final value of each variable of a `While`."""
    scope.used.add(Rule.LOOP)
    starts, body, loop = scope.inputs(node), scope.graph.functions[node.attrs["body"]], object()
    # What the loop only reads is passed around as a variable too.
    variables = [
        start
        if _source_of(body, result) == parameter
        else Term("LoopVariable", identity=loop, place=node.place, varies=True)
        for start, parameter, result in zip(starts, body.parameters, body.results, strict=True)
    ]
    [test] = scope.call(node.attrs["cond"], variables)
    steps = scope.call(node.attrs["body"], variables, scope.under(test, None))
    for variable, start, step in zip(variables, starts, steps, strict=True):
        if variable is not start:
            variable.inputs = start, step, test
    return [
        start if variable is start else derived("LoopResult", variable, place=node.place)
        for variable, start in zip(variables, starts, strict=True)
    ]


def _source_of(function: Function, output: Output) -> str:
    """Return the node or parameter that a function's output comes from, looking through `Identity`."""
    name = output[0]
    while name in function.nodes and function.nodes[name].op == "Identity":
        name = function.nodes[name].inputs[0][0]
    return name


def _passed_on(scope: Scope, node: Node) -> list[Term]:
    """Return the inputs of an op that only hands them on."""
    return scope.inputs(node)


def _exit(scope: Scope, node: Node) -> list[Term]:
    """Return the final value of the loop variable that an `Exit` hands out."""
    return [derived("LoopResult", *scope.inputs(node), place=node.place)]


def _loop_test(scope: Scope, node: Node) -> list[Term]:
    """Return a `LoopCond`'s test, marked so that `_switch` can tell a loop from a condition."""
    return [derived("LoopTest", *scope.inputs(node))]


_HANDLERS = {
    "Switch": _switch,
    "Merge": _merge,
    "If": _if,
    "Case": _case,
    "While": _while,
    "Enter": _passed_on,
    "NextIteration": _passed_on,
    "Exit": _exit,
    "LoopCond": _loop_test,
}


def tensor_list(scope: Scope, node: Node) -> list[Term] | None:
    """Return the output terms of an op on a TensorArray, in either form, or None for any other op.

    In the old form, the "flow" scalar stands for the array's content.
    """
    if not node.op.startswith(("TensorArray", "TensorList")):
        return None
    scope.used.add(Rule.TENSOR_LIST)
    place = node.place
    match node.kind, scope.inputs(node):
        case "TensorArray", [size] if not node.attrs["dynamic_size"]:
            return [derived("ListHandle"), derived("EmptyList", size, place=place)]
        case "TensorListReserve", [_, size]:
            return [derived("EmptyList", size, place=place)]
        case "TensorArrayScatter", [_, indices, rows, Term(op="EmptyList")] if folding.is_count(indices):
            return [derived("ListOfRows", rows, place=place)]
        case "TensorListFromTensor", [rows, _]:
            return [derived("ListOfRows", rows, place=place)]
        case ("TensorArrayRead", [_, index, content]) | ("TensorListGetItem", [content, index, _]):
            return [derived("ListItem", content, index, place=place)]
        case ("TensorArrayWrite", [_, index, item, content]) | ("TensorListSetItem", [content, index, item]):
            return [derived("ListWith", content, index, item, place=place)]
        case ("TensorArraySize", [_, content]) | ("TensorListLength", [content]):
            return [derived("ListLength", content, place=place)]
        case "TensorArrayGather", [_, indices, content] if folding.is_count(indices) and _takes_all(
            indices, content
        ):
            return [derived("ListStacked", content, place=place)]
        case "TensorListStack", [content, _]:
            return [derived("ListStacked", content, place=place)]
    raise NoRule(node.op, place)


def _takes_all(indices: Term, content: Term) -> bool:
    """Whether indices that count from 0 cover the whole of a tensor list."""
    if indices.value is None:
        return indices.inputs[1].op == "ListLength"
    while content.op in ("LoopResult", "LoopVariable", "ListWith"):
        content = content.inputs[0]
    return content.op == "EmptyList" and content.inputs[0].number == indices.value.size
