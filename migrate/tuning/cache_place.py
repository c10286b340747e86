"""Follows a dataset forwards from its source, to the last step that gives the same in every epoch."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from migrate.semantic import arguments, destinations, scopes, tree
from migrate.semantic.origins import Origins
from migrate.tuning import fixed_part
from migrate.tuning.fixed_part import FunctionSplit, NotCached

_SOURCE = re.compile(
    r"tf\.data\.(Dataset\.(from_tensor_slices|range)|(TFRecord|TextLine|FixedLengthRecord)Dataset)"
)
_PURE = re.compile(r"builtins\.(len|int|max|min)|tf\.(size|shape|cast|maximum|minimum)")
_READS = ("flat_map", "interleave")
_FOLLOWED = ("shuffle", "repeat", "map", "skip", *_READS)


@dataclass(frozen=True)
class Step:
    """One method call on the dataset."""

    call: ast.Call
    # The `if` whose only statement it is.
    condition: ast.If | None = None
    # The other reads of the dataset that it is applied to, such as an iterator for summaries.
    beside: tuple[ast.expr, ...] = ()

    @property
    def method(self) -> str:
        return tree.last_name(self.call.func)

    @property
    def is_read(self) -> bool:
        """Whether it makes many elements of one."""
        return self.method in _READS


@dataclass
class CachePlace:
    """The steps from a source up to the cache, which follows the last of them."""

    source: ast.Call
    repeat: Step
    steps: list[Step] = field(default_factory=list)
    # How the function of the last step is divided, if only its start is the same in every epoch.
    split: FunctionSplit | None = None

    @property
    def last(self) -> ast.Call:
        return self.steps[-1].call

    @property
    def early_shuffles(self) -> list[Step]:
        """The shuffles ahead of `repeat`, which give each epoch an order of its own."""
        return [step for step in self.steps[: self.steps.index(self.repeat)] if step.method == "shuffle"]

    @property
    def late_shuffles(self) -> list[Step]:
        return [step for step in self.after(self.repeat) if step.method == "shuffle"]

    @property
    def is_reshuffled(self) -> bool:
        return bool(self.early_shuffles)

    def other_reads(self, after: Step | None = None) -> list[ast.expr]:
        """Return the reads of the dataset by other code, on the whole way or from a step on."""
        return [read for step in (self.after(after) if after else self.steps) for read in step.beside]

    def after(self, step: Step) -> list[Step]:
        """Return the steps between this one and the cache."""
        return self.steps[self.steps.index(step) + 1 :]

    def shuffles_files(self, step: Step) -> bool:
        """Whether the step shuffles things of which each gives many examples."""
        return step.method == "shuffle" and any(later.is_read for later in self.after(step))


def sources_in(origins: Origins, module: tree.Index) -> list[ast.Call]:
    """Return the calls that begin a dataset whose elements are the same in every epoch."""
    calls = [node for node in tree.walk(module.source.tree) if isinstance(node, ast.Call)]
    named = [call for call in calls if re.search("Dataset|slices|range", tree.last_name(call.func))]
    return sorted((call for call in named if _SOURCE.fullmatch(origins.external(call.func))), key=tree.start)


def place_after(origins: Origins, source: ast.Call) -> CachePlace | None:
    """Return where the source's examples can be cached, or None if it does not repeat. Raise `NotCached`."""
    steps = [*_steps_from(origins, source)]
    repeats = [step for step in steps if step.method == "repeat"]
    if not repeats:
        return None
    place, why = (
        CachePlace(source, repeats[0]),
        "no map on single examples follows its `repeat` in this function",
    )
    for step in steps:
        is_repeated = place.repeat in place.steps
        if step in repeats[1:] or (step.method == "skip" and is_repeated):
            break
        try:
            if step.is_read:
                fixed_part.check_is_fixed(origins, step.call)
            elif step.method == "map":
                place.split = fixed_part.split_of(origins, step.call)
        except NotCached as refusal:
            why = str(refusal)
            break
        place.steps.append(step)
        if place.split:
            break
    while place.steps and place.steps[-1].method != "map":
        place.steps.pop()
    if place.repeat not in place.steps:
        raise NotCached(why)
    if place.is_reshuffled and any(step.method == "skip" for step in place.steps):
        raise NotCached("it skips other examples in each epoch")
    if any(map(place.shuffles_files, place.late_shuffles)):
        raise NotCached("it shuffles its files across epochs")
    _check_arguments_can_move(origins, place)
    return place


def _steps_from(origins: Origins, source: ast.Call) -> Iterator[Step]:
    """Yield the steps on the source, for as long as just one line of them goes on."""
    dataset: ast.expr = source
    while True:
        beside: list[ast.expr] = []
        if isinstance(target := tree.assigned_to(dataset), ast.Name):
            binding = scopes.binding_at(target)
            reads, bindings = scopes.uses_of(binding), {binding}
            if any(destinations.foreign_reads(origins, binding)):
                return
            if reads and (optional := _optional_shuffle(first := min(reads, key=tree.start))):
                yield optional
                reads.remove(first)
                bindings.add(scopes.binding_at(tree.assigned_to(optional.call) or target))
            if any(scopes.bindings_of(read) != bindings for read in reads):
                return
            if any(tree.scope_of(read) is not tree.scope_of(source) for read in reads):
                return
            going_on = [read for read in reads if _step_on(read)]
            if len(going_on) != 1:
                return
            dataset, beside = going_on[0], [read for read in reads if read not in going_on]
        if not (call := _step_on(dataset)):
            return
        yield Step(call, beside=tuple(beside))
        dataset = call


def _step_on(dataset: ast.expr) -> ast.Call | None:
    method, call = tree.method_call_on(dataset) or ("", None)
    return call if method in _FOLLOWED else None


def _optional_shuffle(read: ast.expr) -> Step | None:
    """Return the step if the read is the second `dataset` of `if test: dataset = dataset.shuffle(...)`."""
    match outer := tree.parent(tree.statement_of(read)):
        case ast.If(body=[ast.Assign([ast.Name(name)], ast.Call(ast.Attribute(owner, "shuffle")) as call)]):
            is_own = owner is read and name == scopes.name_of(read) and not outer.orelse
            return Step(call, outer) if is_own and not tree.is_elif(outer) else None
    return None


def _check_arguments_can_move(origins: Origins, place: CachePlace) -> None:
    """Raise `NotCached` unless the arguments of the steps mean the same further down."""
    for step in place.steps:
        given = [*arguments.every_argument(step.call), *([step.condition.test] if step.condition else [])]
        later = [place.last, *place.other_reads(after=step)]
        is_evaluated_again = step.method in ("shuffle", "repeat")
        if not is_evaluated_again and tree.statement_of(step.call) is tree.statement_of(place.last):
            continue
        for node in (part for argument in given for part in tree.walk(argument)):
            is_opaque = isinstance(node, ast.Call) and not _PURE.fullmatch(origins.external(node.func))
            name = scopes.name_of(node) if isinstance(node, scopes.Variable) else None
            if (is_opaque and is_evaluated_again) or (
                name and any(scopes.rebound_between(name, node, there) for there in later)
            ):
                assert isinstance(node, ast.expr)
                raise NotCached(
                    f"{tree.brief(node)} may give another value where its `{step.method}` would go"
                )
