"""`--vectorize` on real TensorFlow: the same batches, in the same static shapes."""

import os

import pytest
from tensor_code import TensorCode

COUNT = int(os.environ.get("TFDATA_MIGRATE_PROGRAMS", "24"))


def batches_first(workshop):
    code = workshop.read()
    return ".map(" in code and code.index(".batch(") < code.rindex(".map(")


@pytest.mark.parametrize("seed", range(COUNT))
def test_generated_tensor_code_prints_the_same(workshop, seed):
    code = TensorCode(seed)
    workshop.write(code.program()).check_migrates(["tf2", "tf1", "py2"][seed % 3], vectorize=True)
    assert code.has_trap or batches_first(workshop), workshop.read()


@pytest.mark.programs("vectorized")
def test_batches_first_only_where_that_is_the_same(workshop, program):
    code, runtime, words = program.code, program.runtime, program.expected
    is_expected = words != "stays per example"
    announced = [finding.vectorizable for finding in workshop.write(code).plan().findings]
    assert set(announced) == {is_expected}
    migration = workshop.check_migrates(runtime, vectorize=True)
    assert batches_first(workshop) == is_expected, workshop.read()
    if words.startswith("in part"):
        code = workshop.read()
        assert (".unbatch()" in code, "finish_batch" in code) == ("head" in words, "tail" in words), code
    else:
        assert not is_expected or words in " ".join(migration.findings[0].changes)


def test_a_record_of_the_wrong_length_is_still_an_error(workshop):
    workshop.write("""
        _, record = tf.FixedLengthRecordReader(12).read(tf.train.string_input_producer(lab.PIXELS))
        batch = tf.train.batch([tf.reshape(tf.decode_raw(record, tf.uint8), [6])], 2)
        try:
            print(tf.Session().run(batch))
        except tf.errors.InvalidArgumentError as error:
            print("reshape" in error.message)
    """).fix(vectorize=True)
    assert batches_first(workshop)
    assert workshop.run()[0] == "True\n"


def test_plain_form_is_written_where_the_vectorized_one_is_declined(workshop):
    workshop.write("""
        def half(x):
            return tf.reshape(x, [1]) / 2
        _, line = tf.TextLineReader().read(tf.train.string_input_producer(lab.LINES, 1, False))
        lab.show(tf.train.batch([half(tf.string_to_number(line))], 5))
    """)
    assert workshop.plan(vectorize=True).findings[0].vectorizable
    [finding] = workshop.check_migrates(vectorize=True, strict=True).findings
    assert not finding.vectorizable
    assert not batches_first(workshop)


SHUFFLED = "lab.show_set(tf.train.shuffle_batch([{}], 4, 20, 5))"
NAMES = "name, n = tf.train.slice_input_producer([lab.WHOLE, lab.NUMBERS], 1, False)\n"
CONTENT = "_, text = tf.{}().read(tf.train.string_input_producer(lab.{}, 1, False))\n"
NUMBER = "tf.string_to_number(text)"


@pytest.mark.parametrize(
    ("code", "is_first"),
    [
        (NAMES + "text = tf.read_file(name)\n" + SHUFFLED.format(f"{NUMBER}, n"), True),
        (CONTENT.format("WholeFileReader", "WHOLE") + SHUFFLED.format(NUMBER), True),
        # A record may be far larger than what is made of it.
        (CONTENT.format("TextLineReader", "LINES") + SHUFFLED.format(NUMBER), False),
        # The draws would meet other examples.
        (NAMES + SHUFFLED.format("tf.read_file(name), tf.random_uniform([], seed=1)"), False),
    ],
    ids=["slices", "whole files", "records", "seeded"],
)
def test_names_are_shuffled_before_their_files_are_read(workshop, code, is_first):
    workshop.write(code).check_migrates()
    fixed = workshop.read()
    assert (fixed.index(".shuffle(20") < fixed.index(".map(")) == is_first, fixed
