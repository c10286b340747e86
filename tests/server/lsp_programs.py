"""Legacy programs for the server's tests, and what `fix` makes of them."""

import contextlib
import shutil
from pathlib import Path

from click.testing import CliRunner

from migrate.cli import main

SAMPLES = Path(__file__).parents[2] / "samples"

SCRIPT = """\
import tensorflow.compat.v1 as tf
tf.disable_v2_behavior()
files = tf.train.string_input_producer(["a.txt"])
_, line = tf.TextLineReader().read(files)
lines = tf.train.batch([line], 4)
"""

# The quick-fix changes the helper's signature, and all three files.
HELPER = """\
import tensorflow.compat.v1 as tf


def read(queue):
    _, line = tf.TextLineReader().read(queue)
    return tf.strings.length(line)
"""
INPUTS = """\
import tensorflow.compat.v1 as tf

from helper import read


def inputs():
    queue = tf.train.string_input_producer(["a.txt"])
    return tf.train.batch([read(queue)], 4)
"""
TRAIN = """\
import tensorflow.compat.v1 as tf

from inputs import inputs

tf.disable_v2_behavior()
lengths = inputs()
with tf.Session() as sess:
    tf.train.start_queue_runners(sess)
    print(sess.run(lengths))
"""
SPREAD = {"helper.py": HELPER, "inputs.py": INPUTS, "train.py": TRAIN}


def fixed(folder, *options):
    """Copy a folder, run `fix` in the copy, and return the copy."""
    copy = shutil.copytree(folder, folder.with_name(f"{folder.name}-fixed"))
    with contextlib.chdir(copy):
        done = CliRunner().invoke(main, ["fix", *options, "."], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return copy
