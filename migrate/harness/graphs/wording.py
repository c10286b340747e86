"""Says in words where two graphs part."""

from migrate.harness.graphs.compare import Comparison
from migrate.harness.graphs.matching import Mismatch, Part
from migrate.harness.graphs.terms import Several, Slices, Stage, Term
from migrate.harness.results import GraphDifference, GraphPart

_MOST_LETTERS = 60
_OTHER_PYTHON = "their code, or a value that it names, is not the same"
_REMARKS = {
    "sharing": "one side uses one draw or source where the other has two",
    "seed": "they are seeded otherwise",
    "order": "their calls run in another order, or in parallel",
}


def first_difference(comparison: Comparison) -> GraphDifference | None:
    """Return in words the first mismatch that is not for lack of a rule, or None."""
    known = [mismatch for mismatch in comparison.mismatches if mismatch.aspect != "unknown"]
    return described(known[0]) if known else None


def described(mismatch: Mismatch) -> GraphDifference:
    """Return a mismatch in words, with the line that makes each side's part."""
    old, new = mismatch.old, mismatch.new
    words = _named(old), _named(new)
    if isinstance(old, Term) and isinstance(new, Term) and old.op == new.op and old.attrs != new.attrs:
        if old.attr("python") != new.attr("python"):
            return GraphDifference(
                GraphPart("a py_func", old.place), GraphPart("a py_func", new.place), _OTHER_PYTHON
            )
        names = [name for name in dict(old.attrs + new.attrs) if old.attr(name) != new.attr(name)]
        words = _with_attrs(old, names), _with_attrs(new, names)
    parts = GraphPart(words[0], old.place if old else None), GraphPart(words[1], new.place if new else None)
    return GraphDifference(*parts, _REMARKS.get(mismatch.aspect, ""))


def why_unknown(comparison: Comparison) -> GraphPart:
    """Return the name and the place of what has no rule."""
    if comparison.no_rule:
        return GraphPart(str(comparison.no_rule), comparison.no_rule.place)
    mismatch = comparison.mismatches[0]
    for part in (mismatch.old, mismatch.new):
        if isinstance(part, Term) and part.op == "Opaque":
            return GraphPart(part.attr("what"), part.place)
    if isinstance(mismatch.new, Term) and mismatch.new.value is not None:
        return GraphPart(
            "a value that eager execution has computed", mismatch.old.place if mismatch.old else None
        )
    return GraphPart(
        "Python that AutoGraph has rewritten, or whose values cannot be read",
        mismatch.old.place if mismatch.old else None,
    )


def _with_attrs(term: Term, names: list[str]) -> str:
    """Name an op with the values of some of its attributes."""
    values = ("the default" if term.attr(name) is None else _cut(term.attr(name)) for name in names)
    return f"{term.op} with " + ", ".join(
        f"{name} = {value}" for name, value in zip(names, values, strict=True)
    )


def _named(part: Part) -> str:
    """Name a term, a stage or a source."""
    match part:
        case Term(value=value) if value is not None:
            return f"the constant {_cut(value.tolist())}" + (
                "" if value.dtype == object else f" ({value.dtype})"
            )
        case Term():
            return part.op
        case Stage(kind="shuffle"):
            return f"a shuffle among {part.pool}"
        case Stage():
            return f"{part.kind}({', '.join(map(repr, part.settings))})" if part.settings else part.kind
        case Slices():
            return "the rows of a tensor"
        case Several():
            return f"a {part.how} of {len(part.flows)} sources"
    return "nothing of the kind"


def _cut(value: object) -> str:
    """Return a value's text, cut short if it is long."""
    text = str(value)
    return text if len(text) <= _MOST_LETTERS else text[: _MOST_LETTERS - 3] + "..."
