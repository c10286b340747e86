"""Files as people save them come back as they were saved."""

import codecs
import json
import random
import subprocess

import pytest

from migrate.model.edits import Edit
from migrate.source import files

PROGRAM = """import tensorflow.compat.v1 as tf
import lab
tf.disable_v2_behavior()

def inputs():
    queue = tf.train.string_input_producer(lab.LINES, shuffle=False)
    _, line = tf.TextLineReader().read(queue)
    # Préfixe
    line = tf.strings.join([u"é", line])
    return tf.train.batch([line], 2)

lab.show(inputs())
"""
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "latin-1": lambda text: b"# coding: latin-1\n" + text.encode("latin-1"),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "form feed": lambda text: text.replace("import lab\n", "import lab\n\f\n").encode(),
}


@pytest.mark.parametrize("way", SAVED)
def test_result_is_that_of_the_clean_file(workshop, way):
    file = workshop.folder / "main.py"
    file.write_bytes(PROGRAM.encode())
    [clean] = workshop.plan().files
    file.write_bytes(SAVED[way](PROGRAM))
    workshop.check_migrates()
    assert file.read_bytes() == SAVED[way](clean.after.decode())


def test_tabs_stay_tabs(workshop):
    workshop.write(PROGRAM.replace("    ", "\t"), header="").check_migrates()
    assert "\n\t\treturn " in workshop.read()
    assert "\n " not in workshop.read()


def test_untouched_lines_keep_their_own_endings(workshop):
    (workshop.folder / "main.py").write_bytes(PROGRAM.replace("import lab\n", "import lab\r\n").encode())
    [change] = workshop.plan().files
    assert change.after.count(b"\r\n") == change.after.count(b"import lab\r\n") == 1


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"tf.train.batch(", "neither Python 3 nor Python 2"),
        (b"\n\n# \xff\ntf.train.batch([])", "cannot be decoded"),
        (b"tf.train.batch([])\0", "null bytes"),
        (b"tf.train.batch(" + b"(" * 5000 + b")" * 5000 + b")", "nested"),
    ],
)
def test_unreadable_file_is_named_and_the_others_are_migrated(workshop, content, cause):
    workshop.write(PROGRAM, header="")
    (workshop.folder / "bad.py").write_bytes(content)
    migration = workshop.fix()
    assert [file.path.name for file in migration.files] == ["main.py"]
    [note] = migration.unreadable
    assert (note.place.path.name, note.place.path.read_bytes()) == ("bad.py", content)
    assert cause in note.text


PYTHON_2 = [
    'print "a", tf',
    "print >>tf, 1,",
    "print",
    "if tf: print 'x' ; print `tf`",
    "exec 'x = 1' in {}",
    "x = 0777 + 10L + 0xFFL",
    "x = ur'\\d', 'é\\N'",
    "x = 1 <> 2",
    "x = [a for a in 1, 2 for b, c in (), ()]",
    "try:\n\tx = 1\n        x = 2\nexcept (A, B), error:\n    raise A, 'text', None",
    "def f((a, b), c=(1, 2)): return lambda (d, e): a",
    "async = await = 1",
    'x = """print "not code"\n\t`quoted` 0777"""',
]


@pytest.mark.parametrize("seed", range(20))
def test_python_2_is_read_at_its_true_positions(tmp_path, seed):
    lines = random.Random(seed).choices(PYTHON_2, k=6)
    text = "\n".join(["# coding: utf-8", "print 1", *lines, "if 1:\n\tlast = 017\n"])
    source = files.parse(tmp_path / "old.py", text.encode())
    number = source.tree.body[-1].body[0].value
    assert (source.is_python2, number.value) == (True, 15)
    edit = Edit(source.path, source.start(number), source.end(number), "0")
    assert source.apply([edit]).decode() == text.replace("last = 017", "last = 0")


def test_python_2_constructs_are_python_2(interpreter):
    code = "\n".join(["# coding: utf-8", *PYTHON_2, ""]).encode()
    check = "import sys; compile(sys.stdin.read(), 'old', 'exec')"
    assert subprocess.run([interpreter("py2"), "-c", check], input=code).returncode == 0


def notebook(*cells):
    def cell(kind, source):
        outputs = {"outputs": [{"text": ["tf.train.batch(x) é\n"]}]} if kind == "code" else {}
        return {"cell_type": kind, "metadata": {}, **outputs, "source": source.splitlines(keepends=True)}

    return {"cells": [cell(*content) for content in cells], "metadata": {"scale": 1.50}, "nbformat": 4}


CELLS = [
    ("code", "%matplotlib inline\nimport tensorflow.compat.v1 as tf\nimport lab\ntf.disable_v2_behavior()"),
    ("markdown", "# Reading\ntf.train.batch(x)"),
    ("code", "queue = tf.train.string_input_producer(lab.LINES, shuffle=False)\n!ls -l # it's data"),
    ("code", "%%bash\nif [ -f x ]; then echo; fi"),
    ("code", "_, line = tf.TextLineReader().read(queue)\nn = (tf.string_to_number(line)\n% 5)"),
    ("code", "n = n + 1"),
    ("code", "batch = tf.train.batch([n], 3)"),
    ("code", "lab.show(batch)"),
]


def as_script(document):
    cells = ["".join(entry["source"]) for entry in document["cells"] if entry["cell_type"] == "code"]
    lines = [line for cell in cells if not cell.startswith("%%") for line in cell.split("\n")]
    return "\n".join(line for line in lines if not line.startswith(("!", "%m")))


@pytest.mark.parametrize("layout", [{"indent": 1, "ensure_ascii": False}, {"indent": 4}, {}])
def test_notebook_flows_across_cells_and_keeps_the_rest(workshop, layout):
    old, file = notebook(*CELLS), workshop.folder / "train.ipynb"
    expected, _ = workshop.write(as_script(old), header="").run()
    (workshop.folder / "main.py").unlink()
    file.write_text(json.dumps(old, **layout))
    [finding] = workshop.fix().findings
    new = json.loads(file.read_text())
    assert (finding.place.cell, finding.place.line) == (7, 1)
    assert file.read_text() == json.dumps(new, **layout)
    assert [n for n, entry in enumerate(new["cells"]) if entry == old["cells"][n]] == [0, 1, 3, 7]
    assert new["cells"][2]["source"][-1] == "!ls -l # it's data"
    assert workshop.write(as_script(new), header="").run() == (expected, [])


def test_variable_that_a_magic_uses_does_not_move(workshop):
    (workshop.folder / "train.ipynb").write_text(json.dumps(notebook(*CELLS, ("code", "%time lab.show(n)"))))
    [finding] = workshop.plan().findings
    assert "a magic" in finding.refusal.reason.text
