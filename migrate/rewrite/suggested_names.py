"""Names that say what a thing is for, taken from the names that the old code had."""

import ast
import re
from collections.abc import Iterable, Sequence

from migrate.semantic import tree

_SPLITS = re.compile(r"train(ing)?|test(ing)?|val(id(ation)?)?|eval|dev")
# These say what kind of thing it is, and nothing of which one.
_COMMON = re.compile(
    r"(batch|image|img|im|label|lab|lbl|file|filename|fname|fn|name|path|input|example|record|tensor|feature"
    r"|(de|en)?queue|data|dataset|value|key|serialized|content|raw|list|op|string|line|self|next|the|my)(e?s)?|.{1,2}"
)
_QUEUE = re.compile(r"(?i)queue|(?<![a-z])q(?=s?(?![a-z]))|producer")


def says_queue(name: str) -> bool:
    return bool(_QUEUE.search(name)) and not re.search("(?i)(de|en)queue", name)


def in_place_of_queue(name: str, word: str = "dataset") -> str:
    """`filename_queue` gives `filename_dataset`."""

    def alike(found: re.Match[str]) -> str:
        return word.upper() if name.isupper() else word.title() if found[0][0].isupper() else word

    return _QUEUE.sub(alike, name, count=1)


def stored_in(statement: ast.stmt) -> list[str]:
    """The names that a plain assignment gives."""
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    stores = [e for t in targets for e in ast.walk(t) if isinstance(getattr(e, "ctx", None), ast.Store)]
    return [name for each in sorted(stores, key=tree.start) if (name := tree.last_name(each).strip("_"))]


def _words(names: Iterable[str]) -> list[str]:
    return [each.lower() for name in names for each in re.findall(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*", name)]


def role(statements: Iterable[ast.stmt], has_siblings: bool) -> str:
    """What tells this pipeline from others: "train" for `train_x, train_y = ...`. Empty if nothing has to."""
    names = [name for each in statements for name in stored_in(each)]
    splits = [each for each in _words(names) if _SPLITS.fullmatch(each)]
    return next(iter(splits + telling(names) * has_siblings), "")


def telling(names: Iterable[str]) -> list[str]:
    """The words of these names that say which thing it is."""
    return [each for each in _words(names) if not _COMMON.fullmatch(each) and each not in ("read", "reader")]


def for_dataset(statements: Sequence[ast.stmt], own_role: str = "") -> list[str]:
    named = [name for each in statements for name in stored_in(each) if not _QUEUE.search(name)]
    fallback = [f"{each}_dataset" for each in (role(statements, True), *named[:1]) if each]
    first = [f"{own_role}_dataset"] * bool(own_role)
    return [*first, "dataset", *fallback, "examples", "input_dataset", "example_dataset"]


def for_function(code: str, own_role: str, other_role: str) -> list[str]:
    """For a function that runs this code on each example."""
    kinds = [
        *[("parse", "record")] * bool(re.search(r"parse_\w*example", code)),
        *[("parse", "line")] * ("decode_csv" in code),
        *[("load", "example")] * bool(re.search(r"read_file|decode_(?!raw|csv)", code)),
        *[("parse", "record")] * ("decode_raw" in code),
        ("prepare", "example"),
    ]
    verb, noun = kinds[0]
    own, other = ([f"{verb}_{each}_{noun}"] * bool(each) for each in (own_role, other_role))
    return [
        *own,
        f"{verb}_{noun}",
        *other,
        *(f"{a}_{b}" for a, b in kinds),
        "preprocess",
        "transform_example",
    ]


def singular(name: str) -> str:
    """`image_list` and `images` give `image`."""
    stem = re.sub(r"(?i)^(all|list_of)_|_?(list|tensor|array|arr)s?$", "", name.strip("_"))
    stem = re.sub(r"(?<=[a-z]{2})(?<![sui])s$", "", re.sub(r"(?<=ind)ices$", "ex", stem)).lower()
    return stem if stem.isidentifier() else ""
