"""Chooses made-up data that may bring out a difference of the graphs.

`probe/verify/synthetic/record_writer.py` writes it.
"""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from migrate.harness.graphs.matching import Mismatch
from migrate.harness.graphs.terms import Term, subterms

Aim = dict[str, Any]
_MOST_NUMBERS = 12
_MOST_FILES = 200
# One image is smaller than usual sizes in one direction and larger in the other. The other is the reverse.
_IMAGES = [11, 45, 1], [45, 11, 4]


def aims_at(mismatches: Sequence[Mismatch]) -> list[Aim]:
    """Return sets of choices to try in turn. The old pipeline may refuse some, so each is kept apart."""
    parts = [part for mismatch in mismatches for part in (mismatch.old, mismatch.new, *mismatch.path)]
    near = [part for part in parts if isinstance(part, Term)]
    around = list(subterms(*near))
    numbers = _numbers([*(term for part in near for term in (part, *part.inputs)), *around])
    aims: list[Aim] = []
    if numbers:
        aims.append({"numbers": [number + step for number in numbers for step in (-1, -0.25, 0, 0.25, 1)]})
    aims += _missing_values(near)
    if numbers and any(term.op == "MatchingFiles" for term in around):
        aims.append({"files": int(min(max(numbers) + 2, _MOST_FILES))})
    if any(map(_may_give_an_image, around)):
        aims += [{"image": image, "any_channels": True} for image in _IMAGES]
    return [json.loads(text) for text in dict.fromkeys(map(json.dumps, aims))]


def _missing_values(terms: Sequence[Term]) -> list[Aim]:
    """Return choices that leave out the optional features and cells which these terms parse."""
    absent = [term.attr("key") for term in terms if term.op == "Feature" and len(term.inputs) > 1]
    aims: list[Aim] = [{"absent": absent}] if absent else []
    return aims + [
        {"cells": cells} for table in terms if table.op == "DecodeCSV" for cells in _odd_cells(table)
    ]


def _may_give_an_image(term: Term) -> bool:
    return (term.op.startswith("Decode") and term.op != "DecodeCSV") or term.op == "Feature"


def _numbers(terms: Sequence[Term]) -> list[float]:
    """Return the first few different scalar constants among the terms."""
    values = [term.value for term in terms if term.value is not None and term.value.dtype.kind in "iuf"]
    numbers = [float(value.item()) for value in values if value.size == 1 and np.abs(value) < 2**31 - 2]
    return list(dict.fromkeys(numbers))[:_MOST_NUMBERS]


def _odd_cells(table: Term) -> list[list[tuple[int, str]]]:
    """Return the columns with texts to put there: nothing, the text for "missing", and the cell in quotes."""
    defaults = table.inputs[1:]
    columns = json.loads(table.attr("select_cols") or "[]") or range(len(defaults))
    optional = [at for at, default in zip(columns, defaults, strict=True) if default.shape != (0,)]
    missing = [[(at, text) for at in optional] for text in ("", table.attr("na_value")) if text is not None]
    return [*missing, [(at, '"{}"') for at in columns]]
