"""Gives equal numbers to terms that are spelled alike. It leaves identities and seeds out."""

from migrate.harness.graphs.terms import Term


class Digests:
    """A numbering of terms by their spelling."""

    def __init__(self) -> None:
        self._known: dict[tuple[Term, int], int] = {}
        self._numbers: dict[tuple[object, ...], int] = {}

    def of(self, term: Term, turn: int = 0) -> int:
        """Return the number of a term, or of its variant in the given turn."""
        term = term.in_turn(turn)
        if (term, turn) not in self._known:
            # A loop's variable leads back to itself, so only its first value counts.
            inputs = term.inputs[:1] if term.op == "LoopVariable" else term.inputs
            value = None if term.value is None else (str(term.value.dtype), repr(term.value.tolist()))
            spelling = term.op, term.attrs, value, *[self.of(source, turn) for source in inputs]
            self._known[term, turn] = self._numbers.setdefault(spelling, len(self._numbers))
        return self._known[term, turn]
