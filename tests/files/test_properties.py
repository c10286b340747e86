"""Seeded property tests of the Python 2 disguise and of notebooks."""

import ast
import json
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from migrate.model.edits import Edit
from migrate.source import files, lexer, python2
from migrate.source.text import Unreadable

seeded = settings(
    derandomize=True, database=None, deadline=None, max_examples=100, suppress_health_check=list(HealthCheck)
)
SCRIPT, NOTEBOOK = Path("old.py"), Path("old.ipynb")

# The tests rename `mark`, which is never inside a string or a comment.
ATOMS = ["mark", "a.async", "await", "017", "0xFL", "10L", "0o7L", "1e-05", ".5e+07", "1.017", "`mark`"]
ATOMS += ["ur'\\d'", "'\\N' u'é#'", "b'é'", '"print `mark_` \\" <>"', "'''\n\tmark_ ' 017\n'''", "'a\\\nb'"]
EXPRESSIONS = ["({} <> {})", "f({}, k={})", "[{},\n\t{}]", "[x for x in {}, {}]", "(lambda (p, q), r={}: {})"]
EXPRESSIONS += ["{} + \\\n {}", "{{{}: {}}}", "({}  # it's `print`\n, {})"]
STATEMENTS = ["print {}, {},", "print >>{}, {}", "print({}), {}", "exec {} in {}", "raise {}, {}"]
STATEMENTS += ["x = {}; print {}", "if {}: print; print {}", "def f((p, (q,\n r)), s={}): return {}"]
STATEMENTS += ["try:\n\t{}\n        pass\nexcept {}, error: raise", "if {}:\n  if 1:\n\tprint {}"]


def filled(templates, parts):
    return st.builds(str.format, st.sampled_from(templates), parts, parts)


expressions = st.recursive(st.sampled_from(ATOMS), lambda inner: filled(EXPRESSIONS, inner), max_leaves=4)
programs = st.lists(filled(STATEMENTS, expressions), min_size=1, max_size=4).map(
    lambda statements: "\n".join(["# coding: utf-8", "print 1", *statements, ""])
)
noise = st.lists(
    st.sampled_from(
        [*"'\"\\#\n\r\t\f ,:()[]`%!?=é\u2028", "'''", "print ", "raise ", "for x in ", "09", "%%"]
    )
).map("".join)


def renaming(source):
    """Return the edits that rename each `mark` in a source to `RENAMED`."""
    marks = [node for node in ast.walk(source.tree) if isinstance(node, ast.Name) and node.id == "mark"]
    return [Edit(source.path, source.start(mark), source.end(mark), "RENAMED") for mark in marks]


@seeded
@given(programs, st.sampled_from(["\n", "\r\n", "\r"]))
@example("print [x for x in [y for y in mark, 017], mark for p, q in mark]\n", "\n")
def test_python_2_names_and_numbers_are_where_the_tree_says(text, ending):
    source = files.parse(SCRIPT, text.replace("\n", ending).encode())
    expected = re.sub(r"\bmark\b", "RENAMED", text)
    assert source.apply(renaming(source)) == expected.replace("\n", ending).encode()
    values = {
        "017": 15,
        "0xFL": 15,
        "10L": 10,
        "0o7L": 7,
        "1e-05": 1e-5,
        ".5e+07": 5e6,
        "1.017": 1.017,
        "1": 1,
    }
    for node in ast.walk(source.tree):
        if isinstance(node, ast.Constant) and not isinstance(node.value, str):
            assert node.value == values[source.text[source.start(node) : source.end(node)]]


def test_generated_programs_are_python_2(interpreter):
    python, texts = interpreter("py2"), []
    seeded(given(programs)(lambda text: texts.append(text)))()
    check = "import json, sys\nfor each in json.load(sys.stdin): compile(each.encode('utf-8'), 'old', 'exec')"
    assert subprocess.run([python, "-c", check], input=json.dumps(texts).encode()).returncode == 0


@seeded
@given(noise)
def test_any_text_is_refused_or_comes_back(text):
    assert len(lexer.skeleton(text)) == len(python2.disguise(text)[0]) == len(text)
    with suppress(Unreadable):
        assert files.parse(SCRIPT, text.encode()).apply([]) == text.encode()


LINES = ["x = mark", "f(mark,\n  'é\u2028')", "y = (mark\n% 2\n!= 1)", "s = '''\n%s\n'''", "", "# it's %d"]
LINES += ["%matplotlib inline", "!echo it's :(", "names = !ls", "f??", "!run \\\n  --flag 'a' \\\n  --more"]
LINES += ["if mark:\n    %time f()", "!echo " + "long " * 1000]
code = st.builds(str.join, st.sampled_from(["\n", "\r\n"]), st.lists(st.sampled_from(LINES), max_size=4))
cells = st.one_of(
    st.tuples(st.just("code"), code | code.map("%%time\n".__add__) | code.map(lambda text: text + "\r")),
    st.tuples(st.just("code"), st.sampled_from(["%%bash\nif [ x ]; then 'a", "pip install a==1", "cd .."])),
    st.tuples(st.sampled_from(["markdown", "raw"]), noise),
)
layouts = st.fixed_dictionaries(
    {"indent": st.sampled_from([None, 1, "\t"]), "ensure_ascii": st.booleans(), "sort_keys": st.booleans()}
)


def saved(cells, layout=None, as_lines=True, ending="\n", mark=""):
    """Return the bytes of a notebook with these cells, in the given layout."""

    def cell(kind, text):
        source = re.findall(r"[^\n]*\n|[^\n]+", text) if as_lines else text
        return {"source": source, "cell_type": kind, "outputs": [{"source": 'mark "cells": ['}]}

    document = {"metadata": {"cells": [], "scale": 1.5}, "cells": [cell(*parts) for parts in cells]}
    return (mark + json.dumps(document, **(layout or {})).replace("\n", ending)).encode()


@seeded
@given(st.lists(cells, max_size=5), layouts, st.booleans(), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_edited_notebook_is_as_if_saved_with_the_edit(cells, layout, as_lines, ending, has_mark):
    form = (layout, as_lines, ending, "\ufeff" if has_mark else "")
    source = files.parse(NOTEBOOK, saved(cells, *form))
    assert source.apply([]) == source.raw
    renamed = [(kind, text.replace("mark", "RENAMED")) for kind, text in cells]
    assert source.apply(renaming(source)) == saved(renamed, *form)
    for node in (node for node in ast.walk(source.tree) if getattr(node, "id", "") == "mark"):
        place = source.place(node)
        line = re.split(r"\r\n|\r|\n", cells[place.cell - 1][1])[place.line - 1]
        assert line[place.column - 1 : place.end_column - 1] == "mark"


@seeded
@given(st.lists(noise, max_size=3), st.integers(0, 400), st.sampled_from([b"", b"1", b"[", b"null", b"\xff"]))
def test_damaged_notebook_is_refused_or_comes_back(texts, at, junk):
    whole = saved([("code", text) for text in texts])
    for raw in (whole, whole[:at], whole[:at] + junk + whole[at + 1 :]):
        assert isinstance(files.searchable(NOTEBOOK, raw), bytes)
        with suppress(Unreadable):
            assert files.parse(NOTEBOOK, raw).apply([]) == raw


@pytest.mark.parametrize(
    ("raw", "cell", "line", "cause"),
    [
        (saved([("code", "a\nb"), ("raw", ""), ("code", "c\nd d")]), 3, 2, "invalid syntax"),
        (saved([("code", "if a:\n  b"), ("code", "else: c")]), 2, 1, "continues a statement"),
        (saved([("code", "#\ue001")]), 1, 1, "remove it"),
        (b'{"worksheets": []}', None, 1, "it has no 'cells'"),
        (b"[" * 30_000, None, 1, "not a notebook"),
    ],
    ids=["syntax", "indented", "marker", "format 3", "deep"],
)
def test_unreadable_notebook_names_the_cell(raw, cell, line, cause):
    with pytest.raises(Unreadable, match=cause) as caught:
        files.parse(NOTEBOOK, raw)
    assert (caught.value.note.place.cell, caught.value.note.place.line) == (cell, line)
