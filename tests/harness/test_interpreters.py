"""Which interpreter is taken, and what becomes of a build of TensorFlow 1.15 that cannot finish."""

import os
import subprocess
import sys
import sysconfig

import pytest

from migrate.launch import interpreters, old_tensorflow
from migrate.launch.interpreters import Interpreter, choose, major_version_of
from migrate.launch.spellings import tensorflow_names
from migrate.model.findings import UserError


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    """Hide every interpreter and cache of this machine."""
    monkeypatch.setattr(old_tensorflow, "user_cache_path", lambda name: tmp_path / "cache" / name)
    monkeypatch.setenv("PATH", str(tmp_path / "nothing"))
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)


def environment(folder, package, version):
    """Make a fake virtual environment that has one package, and return the path of its Python."""
    info = folder / f"lib/python3.7/site-packages/{package}-{version}.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {package}\nVersion: {version}\n")
    (folder / "pyvenv.cfg").touch()
    (folder / "bin").mkdir()
    (folder / "bin/python").touch(0o755)
    return str(folder / "bin/python")


def chosen(root, python=None, code=()):
    """Return the interpreter that is chosen for a project."""
    return choose(python, root, lambda: code, lambda message: None)


def test_the_projects_environment_comes_before_the_active_one_and_the_tools(tmp_path, monkeypatch):
    assert chosen(tmp_path) == Interpreter(sys.executable, "this tool's own")
    active = environment(tmp_path / "elsewhere/env", "tensorflow", "2.15.1")
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "elsewhere/env"))
    assert chosen(tmp_path) == Interpreter(active, "the active environment")
    own = environment(tmp_path / "venv", "tensorflow_gpu", "1.15.0")
    assert chosen(tmp_path) == Interpreter(own, "the project's environment")
    assert chosen(tmp_path, sys.executable) == Interpreter(sys.executable)


@pytest.mark.parametrize(("package", "version"), [("tensorflow", "1.4.0"), ("tensorflow_estimator", "2.0.0")])
def test_an_environment_that_cannot_run_the_new_code_is_passed_over(tmp_path, package, version):
    environment(tmp_path / ".venv", package, version)
    assert chosen(tmp_path).path == sys.executable


@pytest.mark.parametrize(("code", "version"), [(b"print(1)", "3.7"), (b"print 1", "2.7")])
def test_with_no_other_tensorflow_the_built_one_fits_the_code(tmp_path, monkeypatch, code, version):
    monkeypatch.setattr(interpreters, "_with_tensorflow", lambda root: iter(()))
    for major in (2, 3):
        old_tensorflow.home_of(major).mkdir(parents=True)
        (old_tensorflow.home_of(major) / "complete").touch()
    assert chosen(tmp_path, code=[code]).path.endswith(f"python{version}/bin/python")
    assert chosen(tmp_path, "tf1.15-py3", [code]).path.endswith("python3.7/bin/python")


@pytest.mark.parametrize(
    ("code", "major"),
    [
        ([b"x = 1", b"print x"], 2),
        ([b"x = f'{y}'", b"print x"], 3),
        ([b"def f(x: int): pass", b"print x"], 3),
        ([b"for n in xrange(3): pass"], 2),
        ([b"from six.moves import xrange\nxrange(3)"], 3),
        ([b"\xef\xbb\xbfif x:\r\n\tprint x\r\n"], 2),
        ([b"not python at ( all"], 3),
    ],
)
def test_the_first_telling_file_decides_the_python(code, major):
    assert major_version_of(code) == major


@pytest.mark.parametrize(
    ("code", "names"),
    [
        (b"import tensorflow as T\nT.train.batch(T.Session())  # T.app", ["Session", "train.batch"]),
        (b"\xef\xbb\xbfimport os, tensorflow\r\ntensorflow.app.run()\r\n", ["app.run"]),
        (b"from tensorflow.contrib import slim", ["contrib"]),
        (b"import tensorflow.compat.v1 as tf\ntf.Session()", []),
        (b"import tensorflow as tf\ntf.compat.v1.Session()", []),
    ],
)
def test_names_that_are_taken_from_plain_tensorflow(code, names):
    assert tensorflow_names([code]) == names


def test_a_processor_with_no_build_is_told_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    with pytest.raises(UserError, match=r"no TensorFlow 1.15 for \w+ on aarch64.*\[tensorflow\]"):
        chosen(tmp_path, "tf1.15")


def test_without_the_extra_it_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(old_tensorflow, "can_build", lambda: False)
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    with pytest.raises(UserError, match=r"its extra \[tf1\]"):
        chosen(tmp_path, "tf1.15")


def test_a_channel_out_of_reach_leaves_nothing_and_says_what_to_do(tmp_path, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    monkeypatch.setenv(old_tensorflow.CHANNEL_SETTING, (tmp_path / "gone").as_uri())
    (old_tensorflow.home_of(3) / "bin").mkdir(parents=True)  # An earlier build was cut off.
    with pytest.raises(UserError, match=r"cannot get Python 3\.7 from .*Connect and run this again"):
        chosen(tmp_path, "tf1.15")
    assert not old_tensorflow.home_of(3).exists()


def test_pythonpath_reaches_only_the_project(tmp_path):
    for name in ("click", "libcst", "py_landlock", "pyseccomp"):
        (tmp_path / "packages" / name).mkdir(parents=True)
        (tmp_path / "packages" / name / "__init__.py").write_text("raise SystemExit('built for Python 3.7')")
    (tmp_path / "packages/settings.py").write_text("SIZE = 7")
    (tmp_path / "project").mkdir()
    (tmp_path / "project/main.py").write_text(
        "import settings\nimport tensorflow.compat.v1 as tf\ntf.disable_v2_behavior()\n"
        "batch = tf.train.batch([tf.train.range_input_producer(settings.SIZE).dequeue()], 2)\n"
        "with tf.train.MonitoredSession() as sess:\n    sess.run(batch)\n"
    )
    done = subprocess.run(
        [os.path.join(sysconfig.get_path("scripts"), "tfdata-migrate"), "verify", "main.py"],
        cwd=tmp_path / "project",
        env=os.environ | {"PYTHONPATH": str(tmp_path / "packages")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"interpreter: {sys.executable} (this tool's own)" in done.stdout
