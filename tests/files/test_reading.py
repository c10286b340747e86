"""Which files are found, and what is refused."""

import json
import os
import subprocess

import pytest

from migrate.source import files, limits
from migrate.source.text import Unreadable

CHAINS = {
    "operators": lambda n: "x = " + "+".join("a" * n),
    "or": lambda n: "x = " + " or ".join("a" * n),
    "strings": lambda n: "x = (" + "'a'  # part\n" * n + ")",
    "attributes": lambda n: "x = a" + ".b" * n,
    "signs": lambda n: "x = " + "-" * n + "a",
    "comprehension": lambda n: "x = [a " + "for a in b " * n + "]",
    "elif": lambda n: "if a: pass\n" + "elif a: pass\n" * n,
    "decorator": lambda n: "@a" + ".b" * n + "\n\n\ndef f(): pass",
    "handler": lambda n: "try: pass\nexcept a" + ".b" * n + ": pass",
    "case": lambda n: "match a:\n case 1:\n  x = a" + ".b" * n,
    "python 2": lambda n: "print " + "+".join("a" * n),
}


def refusal(path, raw):
    """Return the note with which parsing a file is refused."""
    with pytest.raises(Unreadable) as caught:
        files.parse(path, raw)
    return caught.value.note


@pytest.mark.parametrize("kind", CHAINS)
def test_nesting_limit(tmp_path, kind):
    path, below = tmp_path / "a.py", CHAINS[kind](limits.NESTING - 10).encode()
    assert files.parse(path, below).apply([]) == below
    for length in (limits.NESTING + 1, 12_000):
        assert "more than 500 levels" in refusal(path, CHAINS[kind](length).encode()).text


def test_limit_names_the_line(tmp_path):
    code = f"def f():\n    pass\n    {CHAINS['or'](600)}\n"
    assert refusal(tmp_path / "a.py", code.encode()).place.line == 3


def test_long_table_is_read_up_to_the_limit(tmp_path):
    def table(rows):
        return ("x = [" + "'a',\n" * rows + "]").encode()

    assert len(files.parse(tmp_path / "a.py", table(2000)).tree.body[0].value.elts) == 2000
    assert "more than 50,000 terms" in refusal(tmp_path / "a.py", table(limits.STATEMENT_TERMS)).text


@pytest.mark.parametrize("piece", ['"\\', "raise ", "for a ", "for a in b ", "lambda "])
def test_long_run_of_broken_code_is_refused(tmp_path, piece):
    """A scan that starts again at each piece would take minutes."""
    code = "print 1\n" + piece * 40_000
    assert "neither Python 3 nor Python 2" in refusal(tmp_path / "a.py", code.encode()).text


def test_size_limits(tmp_path):
    path = tmp_path / "a.ipynb"
    assert "characters of code" in refusal(tmp_path / "a.py", b"#" * (limits.CODE_CHARACTERS + 1)).text
    cell = {"cell_type": "code", "source": "x = 1", "outputs": ["." * limits.CODE_CHARACTERS]}
    assert files.parse(path, json.dumps({"cells": [cell]}).encode()).lines[1] == "x = 1"
    path.touch()
    os.truncate(path, limits.FILE_BYTES + 1)
    with pytest.raises(Unreadable, match="larger than 100 MB; clear its outputs"):
        files.read(path)


@pytest.mark.parametrize(
    ("raw", "line", "cause"),
    [
        (b"# coding: cp932\n# \x87\x90\n", 1, "byte for byte in cp932"),
        (b"# coding: hex\n", 1, "cannot be decoded"),
        (b"# coding: ansi\n", 1, "unknown encoding"),
        ("x = 1".encode("utf-16"), 1, "save it as UTF-8"),
        (b"async def f(): pass\n\nx = = 1\n", 3, "invalid syntax"),
        (b"print 1\n\nx = = 1\n", 3, "invalid syntax"),
    ],
)
def test_cause_and_line(tmp_path, raw, line, cause):
    note = refusal(tmp_path / "a.py", raw)
    assert (note.place.line, cause in note.text) == (line, True)


@pytest.mark.parametrize("encoding", ["gbk", "cp932", "cp1251", "utf-8"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_coding_line(tmp_path, encoding, ending):
    raw = f"#!/usr/bin/env python\n# coding: {encoding}\nx = 'дз'".replace("\n", ending).encode(encoding)
    source = files.parse(tmp_path / "a.py", raw)
    assert (source.tree.body[0].value.value, source.apply([])) == ("дз", raw)


def test_only_the_first_two_lines_name_the_encoding(tmp_path):
    raw = "# Reads.\r\rf(encoding=ascii)  # é\r".encode()
    assert files.parse(tmp_path / "a.py", raw).lines[2].endswith("é")


def test_pipeline_in_utf_16_is_not_passed_over(project, run):
    (project / "wide.py").write_text((project / "plain.py").read_text(), "utf-16")
    result = run("check")
    assert (result.exit_code, "wide.py:1:1" in result.stderr) == (2, True)


def test_gitignore_is_read_as_git_reads_it(tmp_path):
    for name in ("a.py", "b.py", "data/c.py", "out/d.py", "src/b.py", "src/e.py", "src/out/f.py", "z.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / ".gitignore").write_bytes(b"\xef\xbb\xbfb.py\r\ndata\\\r\n!\r\n# \xe9\r\n/out/\r\n[z-a]x\r\n")
    (tmp_path / "src/.gitignore").write_text("!b.py\n/e.py\n")
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    listed = subprocess.check_output(["git", "ls-files", "-o", "--exclude-standard", "*.py"], cwd=tmp_path)
    found = [str(path.relative_to(tmp_path)) for path in files.listing(tmp_path).files]
    assert found == listed.decode().split() == ["a.py", "data/c.py", "src/b.py", "src/out/f.py", "z.py"]


def test_links_loops_and_odd_files(project, run):
    links = {"self.py": "self.py", "loop": ".", "up": "..", "gone.py": "nowhere", "alias.py": "plain.py"}
    for name, target in links.items():
        (project / name).symlink_to(target)
    os.mkfifo(project / "pipe.py")
    (project / "env").mkdir()
    (project / "env/pyvenv.cfg").touch()
    (project / "env/site.py").touch()
    assert [path.name for path in files.listing(project).files] == ["main.py", "plain.py", "reading.py"]
    assert run("fix").exit_code == 0
    assert {name: os.readlink(project / name) for name in links} == links
    assert "tf.data" in (project / "alias.py").read_text()


def test_folder_that_cannot_be_listed_is_named(project, run, monkeypatch):
    def scandir(path, real=os.scandir):
        if os.path.basename(path) == "locked":
            raise PermissionError
        return real(path)

    (project / "locked").mkdir()
    monkeypatch.setattr(os, "scandir", scandir)  # No mode keeps root out.
    result = run("check")
    assert (result.exit_code, "locked:1:1 cannot be read" in result.stderr) == (2, True)


def test_import_cycles_and_recursion_end(project, run):
    for name, other in (("ping", "pong"), ("pong", "ping")):
        (project / f"{name}.py").write_text(
            f"import tensorflow as tf\nfrom {other} import *\nfrom {other} import {other}, shared\n"
            f"class {name.title()}({other.title()}): pass\n"
            f"def {name}(queue, n):\n"
            f"    return {other}(queue, n - 1) if n else tf.TextLineReader().read(queue)[1]\n"
            f"tf.train.batch([{name}(tf.train.string_input_producer(shared), {name.title()}().n)], 2)\n"
        )
    findings = json.loads(run("fix", "--format", "json").stdout)["findings"]
    assert {(finding["path"], finding["fixable"]) for finding in findings} == {
        ("main.py", True),
        ("plain.py", True),
        ("ping.py", False),
        ("pong.py", False),
    }
    assert not [finding for finding in findings if "internal error" in finding.get("reason", "")]


def test_names_in_any_script(project, run):
    for name in ("данные и.py", "数据/训练.py", "[bold]'x'.py"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_bytes((project / "plain.py").read_bytes())
        assert name in run("fix", name).stdout
        assert "tf.data" in (project / name).read_text()
