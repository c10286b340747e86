"""Queues on TensorFlow 1.15 against datasets in an eager loop on TensorFlow 2."""

from dataclasses import replace

import pytest

from migrate.harness.checks import graph_match
from migrate.harness.graphs.compare import Comparison
from migrate.harness.graphs.terms import NoRule
from migrate.harness.sides import runs

OLD = """\
import tensorflow as tf

FILES = ["data/a.csv", "data/b.csv", "data/c.csv"]


def inputs():
    line = tf.TextLineReader().read(tf.train.string_input_producer(FILES))[1]
    number, x, y = tf.decode_csv(line, [[0], [0.0], [0.0]])
    number, x, y = tf.train.batch([number, x + tf.random_uniform([]), y], 4)
    return tf.reshape(tf.stack([x, y]), [-1]), number, y + 1


if __name__ == "__main__":
    rate = tf.placeholder_with_default(0.5, [])
    both, number, y = inputs()
    with tf.train.MonitoredSession() as sess:
        sess.run([both, rate, number])
"""
NEW = """\
import tensorflow as tf

FILES = ["data/a.csv", "data/b.csv", "data/c.csv"]


def parse(line):
    number, x, y = tf.io.decode_csv(line, [[0], [0.0], [0.0]])
    return number, x + tf.random.uniform([]), y


def inputs():
    files = tf.data.Dataset.from_tensor_slices(FILES).shuffle(3).repeat()
    batches = files.flat_map(tf.data.TextLineDataset).map(parse).batch(4, drop_remainder=True)
    return batches.map(lambda number, x, y: (tf.reshape(tf.stack([x, y]), [-1]), number, y + 1))


if __name__ == "__main__":
    rate = tf.placeholder_with_default(0.5, [])
    both, number, y = tf.compat.v1.data.make_one_shot_iterator(inputs()).get_next()
    with tf.train.MonitoredSession() as sess:
        sess.run([both, rate, number])
"""


@pytest.fixture
def across(compare):
    """Return a function that verifies old code on TensorFlow 1.15 against datasets on TensorFlow 2."""

    def run(old, new, target="main:inputs()", **options):
        return compare(old, new, "tf1", target, new_runtime="tf2", tf2=True, **options)

    return run


def test_a_returned_dataset_is_held_against_what_the_function_returned(across, expect):
    result = across(OLD, NEW)
    expect(result, "equivalent", "the same graph; the same values in a short sample")
    assert result.tensorflow.startswith("1.15")
    assert result.new_tensorflow.startswith("2.")


@pytest.mark.long
def test_a_script_whose_model_is_not_converted_is_judged_by_its_datasets(across, expect):
    expect(across(OLD, NEW, "main.py"), "equivalent", "'placeholder_with_default' is only in tf.compat.v1")


@pytest.mark.parametrize(
    ("old", "new", "verdict", "phrase"),
    [
        pytest.param("number, y + 1))", "number, y))", "different", "batch 1", marks=pytest.mark.long),
        ("number, y + 1))", "y + 1, number))", "different", "has type int32"),
        pytest.param(".shuffle(3).repeat()", ".shuffle(3)", "different", "ends", marks=pytest.mark.long),
        pytest.param(
            "number, y + 1))", "number))", "undecided", "the dataset's elements are", marks=pytest.mark.long
        ),
        ("tf.io.decode_csv", "tf.decode_csv", "undecided", "main.py:"),
        ("    files =", "    tf.gfile.Exists('data')\n    files =", "undecided", "input code does not run"),
    ],
    ids=["tail lost", "swapped", "ends", "field lost", "old name in a map", "old name in the function"],
)
def test_a_slip_is_no_pass(across, expect, old, new, verdict, phrase):
    assert NEW.count(old) == 1
    # Without chance, a difference shows in the first pass.
    sides = OLD.replace(" + tf.random_uniform([])", ""), NEW.replace(" + tf.random.uniform([])", "")
    expect(across(sides[0], sides[1].replace(old, new)), verdict, phrase)


def test_a_dataset_on_an_object_with_a_table_and_a_sparse_field(across, expect):
    head = """\
import tensorflow as tf


class Reader(object):
    def __init__(self):
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["0", "1"], [5, 6]), -1)

        def parse(line):
            words = tf.compat.v1.string_split([line], ",")
            return words, table.lookup(words.values[0])

"""
    old = """\
        line = tf.TextLineReader().read(tf.train.string_input_producer(["data/a.csv"], num_epochs=2))[1]
        self.words, self.ids = tf.train.batch(list(parse(line)), 4)
        self.ids = self.ids * 2
"""
    new = """\
        lines = tf.data.TextLineDataset("data/a.csv").repeat(2)
        self.batches = lines.map(parse).batch(4, True).map(lambda words, ids: (ids * 2, words))
"""
    expect(across(head + old, head + new, "main:Reader()"), "equivalent")


def test_a_loop_over_a_dataset_in_the_script_itself_on_made_up_files(across, expect):
    old = """\
import tensorflow as tf

names = tf.train.string_input_producer(tf.matching_files("gone/*.csv"), shuffle=False)
batch = tf.train.batch(tf.decode_csv(tf.TextLineReader().read(names)[1], [[0], [0.0]]), 4)
with tf.train.MonitoredSession() as sess:
    print(sess.run(batch))
"""
    new = """\
import tensorflow as tf

lines = tf.data.TextLineDataset(tf.io.matching_files("gone/*.csv")).repeat()
for batch in lines.map(lambda line: tf.io.decode_csv(line, [[0], [0.0]])).batch(4, True).take(1):
    print(batch)
"""
    expect(across(old, new, "main.py", synthetic=True), "equivalent")


def test_another_version_alone_compares_sessions(compare, program, expect):
    old = program("train(tf.train.batch(list(parse(lines(FILES, shuffle=False))), 4))")
    new = program("train(first(tf.data.TextLineDataset(FILES).repeat().map(parse).batch(4, True)))")
    expect(compare(old, new, "tf1", new_runtime="tf2"), "equivalent", "the same values")


@pytest.mark.parametrize(
    ("factor", "verdict", "phrase"),
    [(1, "equivalent", "two JPEG decoders"), pytest.param(2, "different", "batch 1", marks=pytest.mark.long)],
)
def test_decoders_that_differ_are_allowed_for(across, expect, monkeypatch, factor, verdict, phrase):
    """Another method of the same decoder stands in for another decoder."""
    monkeypatch.setattr(
        graph_match, "compare_match", lambda match: Comparison(no_rule=NoRule("another decoder"))
    )
    surveyed = runs.Runs._runtime
    monkeypatch.setattr(
        runs.Runs,
        "_runtime",
        lambda self, probe, **how: replace(surveyed(self, probe, **how), jpeg=id(probe)),
    )
    head = """\
import tensorflow as tf

NAMES = ["%d.jpg" % number for number in range(8)]


def load(name):
    return tf.reshape(tf.image.decode_jpeg(tf.io.read_file(name), 3, dct_method=METHOD), [32, 32, 3])


"""
    old = """\
METHOD = "INTEGER_FAST"
inputs = lambda: tf.train.batch([load(tf.train.slice_input_producer([NAMES], shuffle=False)[0])], 2)
"""
    new = f"""\
METHOD = "INTEGER_ACCURATE"
images = tf.data.Dataset.from_tensor_slices(NAMES).repeat().map(lambda name: load(name) // {factor})
inputs = lambda: images.batch(2, True)
"""
    expect(across(head + old, head + new, synthetic=True), verdict, phrase)


def test_single_examples_beside_the_batches_are_not_taken_for_them(across, expect):
    old = """\
import tensorflow as tf

inputs = lambda: tf.train.batch([tf.train.range_input_producer(9, shuffle=False).dequeue()], 2)
"""
    new = """\
import tensorflow as tf


def inputs():
    numbers = tf.data.Dataset.from_tensor_slices(tf.range(9)).repeat()
    tf.compat.v1.data.make_one_shot_iterator(numbers).get_next()
    return numbers.batch(2, True)
"""
    expect(across(old, new), "equivalent")


@pytest.mark.long
def test_an_op_that_changed_its_type_between_the_versions_is_named(across, expect):
    head = """\
import tensorflow as tf

pixels = lambda n: tf.cast(n * tf.reshape(tf.range(12), [2, 2, 3]), tf.uint8)
image = lambda n: tf.image.per_image_standardization(pixels(n))
"""
    old = "inputs = lambda: tf.train.batch([image(tf.train.range_input_producer(9).dequeue())], 2)"
    new = "inputs = lambda: tf.data.Dataset.range(9, output_type=tf.int32).repeat().map(image).batch(2, True)"
    expect(across(head + old, head + new), "undecided", "keeps an integer type")


SEQUENCES = """\
import tensorflow as tf

def parse(record):
    words = {"words": tf.io.FixedLenSequenceFeature([], tf.int64)}
    tags = {"tags": tf.io.VarLenFeature(tf.int64)}
    context, lists = tf.io.parse_single_sequence_example(record, tags, words)
    return tf.size(lists["words"]), context["tags"]

def inputs():
"""
FROM_QUEUES = """\
    record = tf.TFRecordReader().read(tf.train.string_input_producer(["a.tfrecord"]))[1]
    size, tags = tf.train.batch(parse(record), 2)
    return size, tf.cast(tags, tf.int32)
"""
FROM_DATASET = """\
    dataset = tf.data.TFRecordDataset("a.tfrecord").repeat().map(parse).batch(2, drop_remainder=True)
    return dataset.map(lambda size, tags: (size, tf.cast(tags, tf.int32)))
"""


@pytest.mark.parametrize(("key", "is_same"), [('{"words"', True), ('{"other"', False)])
def test_sequence_examples_and_a_cast_sparse_field_match_across_versions(across, key, is_same):
    new = SEQUENCES.replace('{"words"', key).replace('["words"]', f"[{key[1:]}]") + FROM_DATASET
    [pipeline] = across(SEQUENCES + FROM_QUEUES, new, synthetic=True).pipelines
    assert (pipeline.same_graph is True, pipeline.verdict == "equivalent") == (is_same, is_same), (
        pipeline.detail
    )
