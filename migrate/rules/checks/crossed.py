"""crossed-sources: the parts of an example travel apart, and nothing keeps them in step."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from itertools import combinations, product

from migrate.analysis.tf import legacy_calls
from migrate.analysis.tf.value_info import definitions, structures
from migrate.model.legacy import APIS, Kind, LegacyCall, Trait
from migrate.rules.dependence import Dependence
from migrate.rules.script import Fault
from migrate.rules.sites import Site, Sites, as_passed
from migrate.semantic import arguments, tree
from migrate.semantic.origins import Origins

# Independent sources may be meant, as for unpaired images. A label always belongs to one example.
_LABEL = re.compile(r"(?i)label|mask|annot|ground_?truth|(?<![a-z])(gt|lbl)s?(?![a-z])")
_ONE_PRODUCER = "Give both lists to one slice_input_producer, and read the files with tf.read_file."


class _Order(Enum):
    """The order in which a producer without a seed gives its items."""

    LISTED = auto()
    RANDOM = auto()
    UNKNOWN = auto()


@dataclass(frozen=True)
class _SeededOrder:
    """The order of a producer that shuffles with a seed, which is given by its value or its code."""

    seed: str


def check_call(origins: Origins, call: LegacyCall) -> Iterator[Fault]:
    """Yield a fault if the batcher pairs up fields that do not stay in step."""
    if call.kind is Kind.BATCHER and not arguments.unpacks(call.node):
        batcher = _Batcher(origins, call)
        yield from batcher.crossed_within() or batcher.crossed_with_another()


class _Batcher:
    """Looks for crossed fields at one batcher."""

    def __init__(self, origins: Origins, call: LegacyCall) -> None:
        self.origins, self.call, self.dependence = origins, call, Dependence(origins)
        self._stages = Sites(self.dependence, self.dependence.is_stage)
        self.fields, self.is_threaded = self._fields(call), self._is_threaded(call)

    def crossed_within(self) -> list[Fault]:
        """Return a fault if two fields of the batcher come from producers that get out of step."""
        sources = [(field, self._producers(field)) for field in self.fields] if self.fields[1:] else []
        for (one, firsts), (other, seconds) in combinations(sources, 2):
            for first, second in product(firsts, seconds):
                if first in seconds or second in firsts or first.excludes(second):
                    continue
                names = f"{tree.brief(one)} and {tree.brief(other)} come from two producers"
                related = tuple(
                    (site.path[0], "this queue is read independently") for site in (first, second)
                )
                orders = {self._order(first), self._order(second)}
                if len(orders) == 1 and orders.isdisjoint([_Order.RANDOM, _Order.UNKNOWN]):
                    if self.is_threaded:
                        threads = "the threads of the join" if self.call.has(Trait.JOINS) else "its threads"
                        why = f"{names}, and with num_threads above 1 {threads} cross the pairs"
                        return [self._fault(why, f"{_ONE_PRODUCER} Or use one thread.", related, "")]
                elif _Order.UNKNOWN not in orders and _is_label(one) != _is_label(other):
                    if _has_own_example(sources, first if _is_label(one) else second):
                        continue
                    why = f"{names} that shuffle apart, so the pairs are crossed whatever num_threads is"
                    return [self._fault(why, _ONE_PRODUCER, related, "two datasets would shuffle apart too")]
        return []

    def crossed_with_another(self) -> list[Fault]:
        """Return a fault if the batcher has only labels, and another has their examples."""
        if not self.fields or not all(map(_is_label, self.fields)):
            return []
        taken = {site for field in self.fields for site in self._stages.of(field)}
        for other in self._neighbours():
            fields = self._fields(other)
            if not taken or not fields or any(map(_is_label, fields)):
                continue
            if taken.intersection(site for field in fields for site in self._stages.of(field)):
                cause = "each batcher takes examples of its own from their source, whatever num_threads is"
            elif self.is_threaded or self._is_threaded(other):
                cause = "with num_threads above 1 each batcher has an order of its own"
            else:
                continue
            why = f"{tree.brief(self.fields[0])} and {tree.brief(fields[0])} are batched apart, and {cause}"
            related = ((other.node, "the other batcher"),)
            return [self._fault(why, "Pass both to one batcher.", related, "they would be batched apart too")]
        return []

    def _fault(self, why: str, help: str, related: tuple[tuple[ast.Call, str], ...], outlives: str) -> Fault:
        """Return a crossed-sources fault at the batcher."""
        return Fault("crossed-sources", self.call.node, why, help, self.call.node, related, outlives)

    def _neighbours(self) -> Iterator[LegacyCall]:
        """Yield the batchers in the same block as this batcher, itself included."""
        for statement in tree.block_of(tree.statement_of(self.call.node)):
            for node in tree.walk_scope(statement) if isinstance(statement, ast.Assign | ast.Return) else ():
                if isinstance(node, ast.Call) and self._kind(node) is Kind.BATCHER:
                    yield self._bound(node)

    def _fields(self, call: LegacyCall) -> list[ast.expr]:
        """Return the expressions in one example of a batcher, or none if they are not spelled out."""
        data = call.get("tensors") or next(iter(self._joined(call)), None)
        if isinstance(data, ast.Dict):
            return data.values
        rows = structures.items(self.origins, data) if data else None
        return rows[0] if rows and len(rows) == 1 else []

    def _joined(self, call: LegacyCall) -> list[ast.expr]:
        """Return the examples in a join's list. A comprehension or a repeated list counts as two."""
        given = call.get("tensors_list")
        for value in self.origins.of(given) if given else ():
            if isinstance(value, ast.ListComp):
                return [value.elt] * 2
            if isinstance(value, ast.BinOp) and isinstance(value.left, ast.List):
                return value.left.elts * 2
        return []

    def _is_threaded(self, call: LegacyCall) -> bool:
        """Whether several threads of the batcher take from the same producers."""
        if call.has(Trait.JOINS):
            # Producers that each turn of a comprehension makes for itself are read by one thread.
            made = [site for field in self._fields(call) for site in self._producers(field)]
            return not any(tree.within(site.path[0], self._joined(call)) for site in made)
        threads = call.get("num_threads")
        return bool(threads) and any(map(self._is_several, self.origins.of(threads) if threads else ()))

    def _is_several(self, value: object) -> bool:
        """Whether a value of `num_threads` is seen to be above 1."""
        if isinstance(value, ast.Call):
            return tree.last_name(value.func) == "cpu_count"
        if isinstance(value, ast.Constant):
            return isinstance(value.value, int) and value.value > 1
        return any(default > 1 for default in self._flag_defaults())

    def _flag_defaults(self) -> Iterator[int]:
        """Yield the defaults of the command-line flags that are named like the `num_threads` argument."""
        threads = self.call.get("num_threads")
        name, program = tree.last_name(threads) if threads else "", self.origins.program
        pattern = rf"""["'](?:--)?{name}["']\s*,(?:[^()]*?default\s*=)?\s*(\d+)""".encode()
        for path in program.imports.related(tree.source_of(self.call.node).path) if name else ():
            yield from map(int, re.findall(pattern, program.code[path]))

    def _producers(self, field: ast.expr) -> list[Site]:
        """Return the producers and sources that a field is read from."""
        queues = Sites(self.dependence, lambda call: self._kind(call) is Kind.PRODUCER)
        found = []
        for site in self._stages.of(field):
            if self._kind(site.call) is Kind.SOURCE:
                found.append(site)
            elif not self._kind(site.call) and isinstance(site.call.func, ast.Attribute):
                is_read = "read" in site.call.func.attr
                queue = arguments.argument(site.call, 0, "queue") if is_read else site.call.func.value
                found += queues.of(queue, site.chain) if queue else []
        return found

    def _order(self, producer: Site) -> _Order | _SeededOrder:
        """Return a value that is equal for producers that give their items in the same order."""
        call = self._bound(producer.call)
        given = {name: as_passed(node, producer.chain) for name, node in call.arguments.items()}
        if arguments.unpacks(call.node) or call.has(Trait.PROVIDES):
            return _Order.UNKNOWN
        shuffle = self._literal(given["shuffle"]) if "shuffle" in given else True
        is_single = call.has(Trait.FILE_NAMES) and structures.length(self.origins, call.first) == 1
        if is_single or (not shuffle and shuffle is not None):
            return _Order.LISTED
        if "seed" in given and not tree.is_constant(given["seed"], None):
            return _SeededOrder(str(self._literal(given["seed"]) or tree.text_of(given["seed"])))
        return _Order.RANDOM if shuffle else _Order.UNKNOWN

    def _literal(self, node: ast.expr) -> object:
        """Return the value of the literal that the expression always is, or None."""
        return getattr(definitions.constant(self.origins, node), "value", None)

    def _kind(self, call: ast.Call) -> Kind | None:
        """Return the kind of a legacy call, or None for any other call."""
        name = legacy_calls.api_name(self.origins, call.func)
        return APIS[name].kind if name else None

    def _bound(self, call: ast.Call) -> LegacyCall:
        """Return a legacy call with its arguments matched to its parameters."""
        return legacy_calls.bind(call, legacy_calls.api_name(self.origins, call.func) or "")


def _has_own_example(sources: list[tuple[ast.expr, list[Site]]], of_labels: Site) -> bool:
    """Whether the producer of some labels also gives another field, which is then their example."""
    return any(of_labels in producers and not _is_label(field) for field, producers in sources)


def _is_label(node: ast.expr) -> bool:
    """Whether the expression's text suggests labels, masks or annotations."""
    return bool(_LABEL.search(tree.text_of(node)))
