"""Names that say what a thing is for, taken from the names that the old code had."""

import ast
import re
from collections.abc import Iterable, Sequence

from migrate.semantic import tree

_SPLITS = re.compile(r"train(ing)?|test(ing)?|val(id(ation)?)?|eval|dev")
# These say what kind of thing it is, and nothing of which one.
_COMMON = re.compile(
    r"(batch|image|img|im|label|lab|lbl|file|filename|fname|fn|name|path|input|example|record|tensor|feature"
    r"|(de|en)?queue|provider|index|data|dataset|value|key|serialized|content|raw|list|op|string|line|self|next|the|my)(e?s)?|.{1,2}"
)
# What per-example code does, by what it calls. The first match names its function.
_JOBS = (
    (r"parse_\w*example", "parse", "record"),
    ("decode_csv", "parse", "line"),
    (r"read_file|decode_(?!raw|csv)", "load", "example"),
    (r"decoder|provider", "decode", "record"),
    ("decode_raw", "parse", "record"),
    ("", "prepare", "example"),
)
_QUEUE = re.compile(r"(?i)queue|(?<![a-z])q(?=s?(?![a-z]))|producer")


def says_queue(name: str) -> bool:
    """Whether the name calls its value a queue or a producer."""
    return bool(_QUEUE.search(name)) and not re.search("(?i)(de|en)queue", name)


def in_place_of_queue(name: str, word: str = "dataset") -> str:
    """Return the name with the word for "queue": `filename_queue` gives `filename_dataset`."""

    def alike(found: re.Match[str]) -> str:
        return word.upper() if name.isupper() else word.title() if found[0][0].isupper() else word

    return re.sub("^data_(?=dataset)", "", _QUEUE.sub(alike, name, count=1))


def stored_in(statement: ast.stmt) -> list[str]:
    """Return the names that a plain assignment gives."""
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    stores = [e for t in targets for e in ast.walk(t) if isinstance(getattr(e, "ctx", None), ast.Store)]
    return [name for store in sorted(stores, key=tree.start) if (name := tree.last_name(store).strip("_"))]


def _words(names: Iterable[str]) -> list[str]:
    return [word.lower() for name in names for word in re.findall(r"[A-Z]?[a-z]+\d*|[A-Z]+\d*", name)]


def role(statements: Iterable[ast.stmt], has_siblings: bool) -> str:
    """Return the word that tells this pipeline from others: "train" for `train_x, train_y = ...`.

    May be "".
    """
    names = [name for statement in statements for name in stored_in(statement)]
    splits = [word for word in _words(names) if _SPLITS.fullmatch(word)]
    return next(iter(splits + telling(names) if has_siblings else splits), "")


def telling(names: Iterable[str]) -> list[str]:
    """Return the words of these names that say which thing it is, and not only what kind."""
    return [word for word in _words(names) if not _COMMON.fullmatch(word) and word not in ("read", "reader")]


def for_dataset(statements: Sequence[ast.stmt], own_role: str = "") -> list[str]:
    """Return names for the dataset that these statements make, the best first."""
    first = [f"{own_role}_dataset"] if own_role else []
    split, field = (
        [f"{word}_dataset"] if word else [] for word in (role(statements, False), role(statements, True))
    )
    return [*first, "dataset", *split, "input_dataset", *field, "examples", "example_dataset"]


def for_function(code: str, own_role: str, other_role: str, is_pair: bool) -> list[str]:
    """Return names for a function that runs this code on each example, or on two, the best first."""
    kinds = [(verb, "pair" if is_pair else noun) for pattern, verb, noun in _JOBS if re.search(pattern, code)]
    verb, noun = kinds[0]
    own, other = ([f"{verb}_{word}_{noun}"] if word else [] for word in (own_role, other_role))
    return [
        *own,
        f"{verb}_{noun}",
        *other,
        *(f"{a}_{b}" for a, b in kinds),
        "preprocess",
        "transform_example",
    ]


def prefix(statement: ast.stmt | None) -> str:
    """Return "left_" for a statement that reads `left_image`, to tell its parameter from its twin's."""
    if not statement:
        return ""
    read = [tree.last_name(node) for node in ast.walk(statement) if says_queue(tree.last_name(node))]
    stored = stored_in(statement)
    words = [
        *telling(stored),
        *telling(read),
        *(word for word in _words(stored + read) if not says_queue(word)),
    ]
    return f"{words[0]}_" if words else ""


def singular(name: str) -> str:
    """Return the name of one item: `image_list` and `images` give `image`."""
    stem = re.sub(r"(?i)^(all|list_of)_|_?(list|tensor|array|arr)s?$", "", name.strip("_"))
    stem = re.sub(r"(?<=[a-z]{2})(?<![sui])s$", "", re.sub(r"(?<=ind)ices$", "ex", stem)).lower()
    return stem if stem.isidentifier() else ""
