import pytest
from click.testing import CliRunner

from migrate.cli import main

HEADER = "import tensorflow as tf\n"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The current folder: a pipeline in `plain.py`, and one that spans `main.py` and `reading.py`."""
    folder = (tmp_path / "project").resolve()
    folder.mkdir()
    (folder / "pyproject.toml").touch()
    (folder / "plain.py").write_text(
        HEADER + "batch = tf.train.batch(tf.train.slice_input_producer([[1, 2, 3]]), 2)\n"
    )
    (folder / "reading.py").write_text(
        HEADER + "def next_line(queue):\n    return tf.TextLineReader().read(queue)[1]\n"
    )
    (folder / "main.py").write_text(
        HEADER + "import reading\n"
        "queue = tf.train.string_input_producer(['a.txt'])\n"
        "batch = tf.train.batch([reading.next_line(queue)], 2)\n"
    )
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def run(project):
    return lambda *arguments: CliRunner().invoke(main, arguments, catch_exceptions=False)


@pytest.fixture
def contents():
    """The bytes of every file under a folder, hidden ones too."""
    return lambda top: {str(p.relative_to(top)): p.read_bytes() for p in top.rglob("*") if p.is_file()}
