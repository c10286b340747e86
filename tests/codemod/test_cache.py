"""`--cache` keeps what is the same in every epoch, and nothing else. Each rewrite runs on TensorFlow."""

import ast
import textwrap

import pytest

from migrate.model.findings import UserError
from migrate.source.settings import Settings

NAMES = "[name] = tf.train.slice_input_producer([lab.WHOLE], 3{})\n"
LOAD = "n = tf.string_to_number(tf.read_file(name))\n"
NOISE = "noisy = n + tf.random_uniform([], 0, 0.5)\n"
RECORDS = """\
_, record = tf.TFRecordReader().read(tf.train.string_input_producer(lab.RECORDS, 3{}))
n = tf.to_float(tf.parse_single_example(record, lab.SPEC)["n"])
"""
SHOW_SET = "lab.show_set(tf.train.shuffle_batch([n], 4, 8, 4))"
PRINT_ROWS = "batch = tf.train.batch([noisy], 4)\nprint([row[0] for row in lab.rows(batch)])"
IN_A_HELPER = """
def load(row, scale, shift=0):
    '''Reads one number.'''
    n = tf.string_to_number(tf.read_file(row[0])) * scale
    return n / scale + tf.random_uniform([], 0, 0.5) + shift

def inputs(scale):
    row = tf.train.slice_input_producer([lab.WHOLE], 3)
    return tf.train.batch([load(row, scale)], 4)

batch = inputs(2.0)
print([row[0] for row in lab.rows(batch)])
"""
IN_A_RECORD = """
class Example(object):
    pass

def read(queue):
    example = Example()
    _, text = tf.WholeFileReader().read(queue)
    example.n = tf.string_to_number(text)
    return example

example = read(tf.train.string_input_producer(lab.WHOLE, 3))
noisy = example.n + tf.random_uniform([], 0, 0.5)
"""
FORMS = [{"cache": True}, {"cache_folder": "kept"}]


def reasons(migration):
    notes = [note.text for finding in migration.findings for note in finding.leftovers]
    return [text for text in notes if text.startswith("Not cached")]


@pytest.mark.parametrize("form", FORMS, ids=["memory", "folder"])
@pytest.mark.parametrize("runtime", ["tf2", "tf1", "py2"])
@pytest.mark.parametrize(
    "code",
    [NAMES.format("") + LOAD + NOISE + PRINT_ROWS, IN_A_HELPER, IN_A_RECORD + PRINT_ROWS],
    ids=["in line", "in a helper", "in a record"],
)
def test_each_epoch_has_every_example_in_a_new_order_with_new_draws(workshop, code, runtime, form):
    migration = workshop.write(code).fix(**form)
    assert ".cache(" in workshop.read(), reasons(migration)
    printed, queues = workshop.run(runtime)
    values = ast.literal_eval(printed)
    epochs = [[int(value) for value in values[start : start + 12]] for start in (0, 12, 24)]
    assert (queues, [sorted(epoch) for epoch in epochs]) == ([], [[*range(12)]] * 3)
    assert len({tuple(epoch) for epoch in epochs}) == 3
    assert len(set(values)) > 30


@pytest.mark.parametrize("form", FORMS, ids=["memory", "folder"])
def test_later_epochs_read_no_file(workshop, form):
    ending = """
import os
batch = tf.train.batch([n], 13)
with tf.Session() as sess:
    tf.train.start_queue_runners(sess)
    first = sess.run(batch)
    for path in lab.WHOLE:
        os.remove(path)
    print(sorted(set(sess.run(batch).tolist() + sess.run(batch).tolist())))
    for number, path in enumerate(lab.WHOLE):
        lab._write(path, str(number))
"""
    workshop.write("[name] = tf.train.slice_input_producer([lab.WHOLE])\n" + LOAD + ending).fix(**form)
    assert ast.literal_eval(workshop.run()[0]) == [*range(12)]


@pytest.mark.parametrize("form", FORMS, ids=["memory", "folder"])
@pytest.mark.parametrize(
    "code",
    [
        RECORDS.format(", False") + "lab.show(tf.train.batch([n], 5), 20)",
        RECORDS.format("") + SHOW_SET,
        "def inputs(mixed):\n    "
        + (NAMES.format(", mixed") + LOAD).replace("\n", "\n    ")
        + "return tf.train.batch([n], 4)\nlab.show(inputs(False), 20)\nlab.show_set(inputs(True))",
        RECORDS.format(", False") + "tf.summary.scalar('n', n * 2)\nlab.show(tf.train.batch([n + 1], 5), 20)",
    ],
    ids=["in order", "shuffled files", "a flag", "a summary"],
)
def test_gives_the_old_batches(workshop, code, form):
    migration = workshop.write(code).check_migrates(**form)
    assert ".cache(" in workshop.read(), reasons(migration)


def test_goes_with_tf2(workshop):
    code = "def inputs():\n    " + (NAMES.format("") + LOAD).replace("\n", "\n    ")
    workshop.write(code + "return tf.train.batch([n], 4)\nlab.show_set(inputs())")
    workshop.check_migrates(cache=True, tf2=True)
    assert ".cache()" in workshop.read()


def test_the_folder_is_empty_after_a_run_that_ends(workshop):
    ending = """
import atexit, os
print(len(os.listdir("kept")))
atexit._run_exitfuncs()
print(os.listdir("kept"))
"""
    workshop.write(RECORDS.format("") + SHOW_SET + ending).fix(cache_folder="kept")
    assert workshop.run()[0].splitlines()[-2:] == ["1", "[]"]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (
            NAMES.format("") + "noisy = tf.string_to_number(tf.read_file(name)) + tf.random_uniform([])\n",
            "`tf.random_uniform` draws at random",
        ),
        (
            NAMES.format("") + "noisy = tf.py_func(len, [name], tf.int64)\nnoisy.set_shape([])\n",
            "`tf.py_func` may differ between epochs",
        ),
        (
            "step = tf.Variable(1.0, use_resource=True)\n"
            + NAMES.format("")
            + "noisy = tf.string_to_number(tf.read_file(name)) * step\n"
            + "batch = tf.train.batch([noisy], 4)\nsess = tf.Session()\ntf.train.start_queue_runners(sess)\n",
            "which may differ between epochs",
        ),
        (RECORDS.format("") + "noisy = n\n", "it shuffles only its files"),
        (RECORDS.format(", seed=1") + "noisy = n\n", "a shuffle has a seed"),
    ],
    ids=["a draw", "python", "a variable", "only files", "a seed"],
)
def test_is_left_out_with_a_reason(workshop, code, reason):
    migration = workshop.write(code if "Session" in code else code + PRINT_ROWS).fix(cache=True)
    assert ".cache(" not in workshop.read()
    assert [reason in text for text in reasons(migration)] == [True], reasons(migration)


@pytest.mark.parametrize(
    "settings", [{"cache": True, "distribute": True}, {"cache_folder": ""}, {"cache_folder": "gs://bucket"}]
)
def test_refuses_what_it_cannot_do(settings):
    with pytest.raises(UserError, match="cache"):
        Settings(**settings)


def test_only_the_pipeline_whose_examples_are_shuffled_trades_its_shuffle_of_files(workshop):
    read = textwrap.indent(RECORDS.format(""), "    ")
    code = f"""
def batches(n, mixed):
    if mixed:
        batch = tf.train.shuffle_batch([n], 4, 8, 4)
    else:
        batch = tf.train.batch([n], 4)
    return batch
def train():
{read}    return batches(n, True)
def test():
{read}    return batches(n, False)
lab.show_set(train())
lab.show_set(test())
"""
    migration = workshop.write(code).check_migrates(cache=True)
    assert [".cache()" in part for part in workshop.read().split("def test()")] == [True, False]
    assert "it shuffles only its files" in reasons(migration)[0]


def test_a_remark_stays_with_its_step(workshop):
    workshop.write(RECORDS.format("") + SHOW_SET).fix(cache=True)
    assert "num_parallel_calls=16)  # records are small\n" in workshop.read()
