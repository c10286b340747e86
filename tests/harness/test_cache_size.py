"""`verify` on real data says how large a cache will be, and judges a cache for each file."""

import pytest

OLD = "train(tf.train.batch([tf.string_to_number(tf.decode_csv(lines(FILES), [['']] * 3)[0])], 4))"
FIRST = "def first_column(line):\n    return tf.string_to_number(tf.decode_csv(line, [['']] * 3)[0])\n"
FOR_EACH_FILE = """
def cached(number, name):
    return tf.data.TextLineDataset(name).map(first_column).cache("kept" + tf.strings.as_string(number))
files = Dataset.from_tensor_slices(FILES).enumerate().shuffle(3)
train(first(files.flat_map(cached).repeat().batch(4, True)))
"""


@pytest.mark.parametrize("runtime", ["tf2", "tf1"])
def test_gives_the_size_of_a_cache_in_memory(compare, program, expect, runtime):
    new = "train(first(tf.data.TextLineDataset(FILES).map(first_column).cache().repeat().batch(4, True)))"
    result = compare(program(OLD, "FILES", "FILES, shuffle=False"), program(FIRST + new), runtime)
    expect(result, "equivalent", "Expect a cache of 96 bytes: 24 examples of about 4 bytes.")


def test_a_cache_for_each_file_keeps_the_shuffle_of_files(compare, program, expect):
    expect(
        compare(program(OLD), program(FIRST + FOR_EACH_FILE)), "equivalent", "24 examples of about 4 bytes"
    )


def test_one_cache_for_all_files_is_different(compare, program, expect):
    new = program(FIRST + FOR_EACH_FILE, '"kept" + tf.strings.as_string(number)', '"kept"')
    expect(compare(program(OLD), new), "different")
