"""TensorFlow 1.15 raises UnicodeDecodeError in place of an error that quotes binary data."""

from pathlib import Path

PROGRAM = """\

import tensorflow as tf

record = tf.data.make_one_shot_iterator(tf.data.Dataset.from_tensors(b"\\xff\\xfe").map(tf.string_to_number))
try:
    tf.Session().run(record.get_next())
except Exception:
    pass
"""


def test_verify_names_the_real_error(folder, interpreter):
    python = interpreter("py2")
    Path("old").mkdir()
    Path("old/main.py").write_text(PROGRAM.replace("\\xff\\xfe", "1"))
    Path("main.py").write_text(PROGRAM)
    [row] = folder.json("verify", "main.py", "--before", "old", "--python", python)["pipelines"]
    assert row["verdict"] == "different"
    assert "fails when it first reads the pipeline: InvalidArgumentError" in row["detail"]
    assert "could not correctly convert string" in row["detail"]
