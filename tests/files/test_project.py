"""What is read and changed across a project: unseen callers, links, errors of the tool, and large runs."""

import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from migrate import job, workers
from migrate.cli import main
from migrate.project import Project
from migrate.semantic import destinations
from migrate.semantic.imports import Imports
from migrate.semantic.origins import Origins
from migrate.semantic.program import Program
from migrate.source import files, writing

CALLER = "import reading\nreading.next_line(\n"


def reasons(run):
    """Run `fix`, and return its result and the reason for declining in each file, or ""."""
    result = run("fix", "--format", "json")
    findings = json.loads(result.stdout)["findings"]
    return result, {finding["path"]: finding.get("reason", "") for finding in findings}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tools/broken.py", CALLER),
        ("broken.py", "def (: map(next_line, queues)\n"),
        ("tools/broken.ipynb", json.dumps({"cells": [{"source": ["x = 1\n", CALLER]}]})[:-3]),
    ],
)
def test_broken_file_that_names_a_helper_declines_its_change(project, run, name, text):
    (project / "tools").mkdir()
    (project / name).write_text(text)
    before = (project / "reading.py").read_bytes()
    result, found = reasons(run)
    assert result.exit_code == 2
    assert found["plain.py"] == "" and "broken" in found["main.py"]
    assert (project / "reading.py").read_bytes() == before


def test_file_that_cannot_be_opened_may_call_anything(project, run, monkeypatch):
    (project / "huge.py").write_text("#" * 1000)
    monkeypatch.setattr(files.limits, "FILE_BYTES", 999)
    result, found = reasons(run)
    assert result.exit_code == 2 and "huge.py" in result.stderr
    assert found["plain.py"] == "" and "huge.py" in found["main.py"]


@pytest.mark.parametrize(
    ("link", "target", "line"),
    [
        ("other/lines.py", "reading.py", "import lines"),
        ("other/lib", ".", "from lib import reading as lines"),
    ],
)
def test_caller_is_found_through_a_link(project, run, link, target, line):
    (project / "other").mkdir()
    (project / link).symlink_to(project / target)
    script = project / "other" / "second.py"
    text = (project / "main.py").read_text()
    script.write_text(text.replace("import reading", line).replace("reading.next", "lines.next"))
    assert run("fix").exit_code == 0
    assert ".map(lines.next_line)" in script.read_text()
    assert (project / link).is_symlink()


def test_file_outside_the_project_is_never_written(project, run):
    outside = (project / "reading.py").rename(project.parent / "reading.py")
    (project / "reading.py").symlink_to(outside)
    before = outside.read_bytes()
    assert "also has to change reading.py" in reasons(run)[1]["main.py"]
    assert outside.read_bytes() == before


def test_caller_that_imports_by_name_is_not_overlooked(project, run):
    (project / "late.py").write_text(
        "import importlib\nmodule = importlib.import_module('reading')\nprint(module.next_line(QUEUE))\n"
    )
    assert reasons(run)[1]["main.py"]


def test_one_script_cannot_change_a_reader_that_another_still_uses(project, run):
    (project / "shared.py").write_text(
        "import tensorflow as tf\n"
        "def split():\n"
        "    return tf.contrib.slim.dataset.Dataset('*.rec', tf.TFRecordReader, None, 1, {})\n"
    )
    for name in ("train.py", "test.py"):
        (project / name).write_text(
            "import tensorflow as tf\nimport shared\n"
            "split = shared.split()\n"
            "provider = tf.contrib.slim.dataset_data_provider.DatasetDataProvider(split)\n"
            "image, = provider.get(['image'])\n"
            "batch = tf.train.batch([image], 2)\n"
        )
    from_one = Project.around(project).open().migrate(project / "train.py")
    assert [file.path.name for file in from_one.files] == ["shared.py", "test.py", "train.py"]
    assert "also has to change test.py" in run("fix", "train.py", "shared.py").stdout


def test_copies_of_a_tree_keep_to_their_own_modules(project, run):
    for copy in ("v1", "v2"):
        for folder, name in (("bin", "main.py"), ("lib", "reading.py")):
            (project / copy / folder).mkdir(parents=True)
            (project / copy / folder / name).write_bytes((project / name).read_bytes())
    (project / "reading.py").unlink()
    (project / "main.py").unlink()
    assert run("fix", "v1").exit_code == 0
    assert "read(queue)" not in (project / "v1/lib/reading.py").read_text()
    assert "read(queue)" in (project / "v2/lib/reading.py").read_text()


@pytest.mark.parametrize("step", ["analyse", "faults"])
def test_internal_error_spares_the_other_files(project, run, monkeypatch, step):
    real, calls = getattr(job, step), []

    def fails_once(*arguments):
        calls.append(step)
        if len(calls) == 1:  # The largest group comes first.
            raise TypeError("injected")
        return real(*arguments)

    monkeypatch.setattr(job, step, fails_once)
    result = run("fix")
    assert result.exit_code == 2
    assert "injected" in result.stderr and "please report it" in result.stderr
    assert "from_tensor_slices" in (project / "plain.py").read_text()


def test_internal_error_of_a_command_is_no_verdict(run, monkeypatch):
    monkeypatch.setattr(Project, "migrate", None)
    result = run("check")
    assert result.exit_code == 2 and "TypeError" in result.stderr and "please report it" in result.stderr


def test_name_that_the_terminal_cannot_show_is_escaped(project):
    (project / "plain.py").rename(project / "漢.py")
    result = CliRunner(charset="ascii").invoke(main, ["check"])
    assert result.exit_code == 1 and "\\u6f22.py:2" in result.stdout


def test_endless_chain_of_assignments_is_refused(project, run):
    steps = "x = x + 1\n" * 3000
    (project / "long.py").write_text(
        f"import tensorflow as tf\nx, = tf.train.slice_input_producer([[1]])\n{steps}tf.train.batch([x], 2)\n"
    )
    result = run("fix")
    assert result.exit_code == 2 and "long.py:1:1 has a value that passes through too many" in result.stderr
    assert "from_tensor_slices" in (project / "plain.py").read_text()


def test_fix_starts_again_after_a_kill(project, run, contents, monkeypatch):
    before = contents(project)
    with monkeypatch.context() as killed:
        real = type(project).replace
        killed.setattr(type(project), "replace", lambda a, b: real(a, b) if b.name == "main.py" else None)
        killed.setattr(writing, "_finish_or_roll_back", lambda *_: None)
        run("fix")
    assert contents(project)["main.py"] != before["main.py"]
    assert contents(project)["reading.py"] == before["reading.py"]
    stopped = run("check")
    assert stopped.exit_code == 2 and "run `fix` again" in stopped.stderr
    assert run("fix").exit_code == 0
    after = contents(project)
    assert after.keys() == before.keys() and after["reading.py"] != before["reading.py"]


def test_workers_give_the_result_of_one_process(project, monkeypatch):
    for number in range(4):
        (project / f"copy_{number}.py").write_text((project / "plain.py").read_text() + "#" * 99 * number)
    alone, shown = Project.around(project).migrate(), []
    monkeypatch.setattr(workers, "_WORTH_SHARING", 0)
    assert Project.around(project).migrate(progress=shown.append) == alone
    assert [finding.change_set for finding in alone.findings] == [1, 2, 3, 4, 5, 6]
    assert len(shown) == 6 and shown[-1].endswith("100%")


@pytest.mark.parametrize("arguments", [["--help"], ["check", "modern"], ["fix", "modern"]])
def test_libcst_is_imported_only_for_legacy_code(project, arguments):
    (project / "modern").mkdir()
    (project / "modern" / "train.py").write_text(
        "import tensorflow as tf\ndataset = tf.data.Dataset.range(4).batch(2)\n"
    )
    code = "from migrate.cli import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", code, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "click" in done.stderr and "libcst" not in done.stderr


@pytest.mark.parametrize(
    ("importer", "module", "is_joined"),
    [
        ("import utils\nutils.load()", "def load(): pass", True),
        ("import utils as u\nu.load(u.gone)", "def load(): pass", True),
        ("from utils import SIZE", "if True:\n    SIZE, STEP = 1, 2", True),
        ("from utils import load", "from more import *", True),
        ("from utils import *\nload()", "def load(): pass", True),
        ("import utils\nrun(utils)", "def draw(): pass", True),
        ("import utils", "def draw(): pass", True),
        ("import utils\nutils.load()", "globals().update(table)", True),
        ("import utils\nutils.load()", "def draw(): pass", False),
        ("from utils import load", "class Net:\n    def load(self): pass", False),
        ("from utils import *\nload()", "def draw(): pass", False),
        ("# First import utils by hand.", "def draw(): pass", False),
    ],
)
def test_a_far_namesake_is_joined_only_if_it_may_be_meant(tmp_path, importer, module, is_joined):
    one, other = tmp_path / "a" / "train.py", tmp_path / "b" / "utils.py"
    code = {one: importer.encode(), other: module.encode(), other.with_name("more.py"): b"def load(): pass"}
    imports = Imports(tmp_path, code, {})
    assert (other in imports.related(one)) == is_joined
    code[other] = b"def load(): pass"
    imports.reread(other)
    assert (other in imports.related(one)) == ("#" not in importer and "SIZE" not in importer)


def test_ways_that_part_and_meet_do_not_multiply(tmp_path):
    steps = "".join(f"x{n + 1} = x{n} if flag else x{n}\n" for n in range(20))
    (tmp_path / "a.py").write_text(f"x0 = make()\n{steps}use(x20)\n")
    program = Program(tmp_path, files.gather(tmp_path, []))
    made = program.module(tmp_path / "a.py").source.tree.body[0].value
    trail = destinations.follow(Origins(program), made)
    assert all(len(targets) == len(set(targets)) for targets in trail.leads_to.values())
    assert [use.id for use in trail.uses] == ["x20"]
