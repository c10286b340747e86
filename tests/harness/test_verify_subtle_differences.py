"""Slips that a plain comparison of sampled values would overlook."""

import pytest

TABLE = """
def prepare(n):
    size = tf.to_float(n % 5)
    noise = tf.where(tf.random_uniform([]) < 0.01, 0.0, tf.random_normal([]))
    return {"row": tf.stack([5e6 + size, size / 8]), "time": tf.to_double(n) + 1.6e9 + 0.5, "noise": noise}

weight = tf.Variable(1.0, name="weight")
"""
OLD = TABLE + (
    "number = lambda: tf.train.range_input_producer(20, shuffle=False).dequeue()\n"
    "inputs = lambda: tf.train.batch(prepare(number()), 4)\n"
    "train([inputs(), inputs()])\n"
)
NEW = TABLE + (
    "inputs = lambda: first(Dataset.from_tensor_slices(tf.range(20)).repeat().map(prepare).batch(4, True))\n"
    "train([inputs(), inputs()])\n"
)
SLIPS = {
    "small column": (("size / 8", "size / 4"), "at [1, 1]: old 0.125, new 0.25"),
    "float64": (("+ 0.5", "+ 1.5"), "1.6000000015e+09"),
    "shared draws": (
        ("normal([])", "normal([], seed=3)"),
        "two pipelines draw the same random numbers in the new",
    ),
    "rare event": (("< 0.01", "< 0.009"), "a chance of 0.01 in the old code and 0.009 in the new"),
    "variable": (('"weight"', '"weights"'), "the variable 'weight' is gone"),
    "key": (('"noise":', '"noisy":'), "the keys noise, row, time in the old code"),
}
QUICK_SLIP = "key"


@pytest.mark.parametrize(
    "name", [name if name == QUICK_SLIP else pytest.param(name, marks=pytest.mark.long) for name in SLIPS]
)
def test_a_slip_is_named(compare, program, expect, name):
    edit, phrase = SLIPS[name]
    expect(compare(program(OLD), program(NEW, *edit)), "different", phrase)


@pytest.mark.long
def test_rounding_is_no_slip_and_a_rare_choice_in_other_words_is_left_open(compare, program, expect):
    mirrored = (
        "tf.random_uniform([]) < 0.01, 0.0, tf.random_normal([])",
        "tf.random_uniform([]) >= 0.01, tf.random_normal([]), 0.0",
    )
    expect(compare(program(OLD), program(NEW, "size / 8", "size / 24 * 3")), "equivalent")
    expect(compare(program(OLD), program(NEW, *mirrored)), "undecided", "the graphs differ")


@pytest.mark.long
def test_a_small_column_is_compared_where_the_order_is_open(compare, program, expect):
    row = "def row(line):\n    return [tf.stack([5e6, parse(line)[1] / 64])]\n"
    old = row + "queue = tf.train.string_input_producer(FILES)\n"
    old += "train(tf.train.batch_join([row(tf.TextLineReader().read(queue)[1]) for _ in range(2)], 4))"
    new = row + "files = Dataset.from_tensor_slices(FILES).shuffle(3).repeat()\n"
    new += "train(first(files.interleave(tf.data.TextLineDataset, 2).map(row).batch(4, True)))"
    expect(compare(program(old), program(new)), "equivalent")
    expect(compare(program(old), program(new, "/ 64", "/ 32")), "different")


@pytest.mark.parametrize(
    ("skips", "verdict"), [("(f).skip(1))", "equivalent"), ("(f)).skip(1)", "different")]
)
def test_the_end_of_a_file_is_seen_beyond_the_sample(compare, program, expect, project, skips, verdict):
    for name in "abc":
        (project / "data" / f"{name}.csv").write_text(
            "0,0,0\n" + "".join(f"{n},1,2\n" for n in range(1, 500))
        )
    old = "queue = tf.train.string_input_producer(FILES, shuffle=False)\n"
    old += "train(tf.train.batch(parse(tf.TextLineReader(1).read(queue)[1]), 4))"
    new = "files = Dataset.from_tensor_slices(FILES).repeat()\n"
    new += f"lines = files.flat_map(lambda f: tf.data.TextLineDataset{skips}\n"
    new += "train(first(lines.map(parse).batch(4, True)))"
    result = compare(program(old), program(new), batches=10)
    expect(result, verdict, "where one file ends" if verdict == "different" else "")


@pytest.mark.parametrize(
    ("step", "verdict", "phrase"),
    [
        (".take(-1).shard(1, 0)", "equivalent", ""),
        (".take(400)", "undecided", "only the new pipeline has a step that may leave examples out (take)"),
        (".filter(lambda n, x, y: n < 400)", "undecided", "may leave examples out (filter)"),
        (".apply(tf.data.experimental.ignore_errors())", "undecided", "may leave examples out"),
    ],
)
def test_what_is_left_out_beyond_the_sample_is_not_passed(
    compare, program, expect, project, step, verdict, phrase
):
    (project / "data" / "a.csv").write_text("".join(f"{n},1,2\n" for n in range(500)))
    old = "train(tf.train.batch(parse(lines(FILES[:1], shuffle=False)), 4))"
    new = f"train(first(tf.data.TextLineDataset(FILES[:1]).map(parse){step}.repeat().batch(4, True)))"
    expect(compare(program(old), program(new), batches=10), verdict, phrase)


@pytest.mark.parametrize(
    ("step", "verdict", "phrase"),
    [(".filter(lambda n, x, y: n < 400)", "equivalent", ""), ("", "undecided", "only the old pipeline")],
)
def test_keep_input_is_matched_by_a_filter(compare, program, expect, project, step, verdict, phrase):
    (project / "data" / "a.csv").write_text("".join(f"{n},1,2\n" for n in range(500)))
    old = "row = parse(lines(FILES[:1], shuffle=False))\ntrain(tf.train.maybe_batch(row, row[0] < 400, 4))"
    new = f"train(first(tf.data.TextLineDataset(FILES[:1]).map(parse){step}.repeat().batch(4, True)))"
    expect(compare(program(old), program(new), batches=10), verdict, phrase)


def test_a_file_left_out_beyond_the_sample_is_not_passed(compare, program, expect, project):
    for name in "abc":
        (project / "data" / f"{name}.csv").write_text("".join(f"{n},1,2\n" for n in range(500)))
    old = "train(tf.train.batch(parse(lines(FILES, shuffle=False)), 4))"
    new = "files = Dataset.from_tensor_slices(FILES).shard(3, 0).repeat()\n"
    new += "train(first(files.flat_map(tf.data.TextLineDataset).map(parse).batch(4, True)))"
    expect(compare(program(old), program(new), batches=10), "undecided", "may leave examples out (shard)")


@pytest.mark.long
def test_a_pipeline_built_after_a_long_loop_is_reached(compare, program, expect):
    use = "train(inputs(FILES), 10**7)\nwith tf.Graph().as_default():\n    train(inputs(FILES[:2]))\n"
    old = "def inputs(names):\n    return tf.train.batch(parse(lines(names, shuffle=False)), 4)\n" + use
    new = "def inputs(names):\n"
    new += "    return first(tf.data.TextLineDataset(FILES).repeat().map(parse).batch(4, True))\n"
    expect(compare(program(old), program(new + use)), "different", "builds this pipeline 2 times")


@pytest.mark.long
def test_a_much_larger_shuffle_gets_a_note(compare, program, expect):
    old = "train(tf.train.shuffle_batch(parse(lines(FILES, shuffle=False)), 4, 30, 20))"
    new = "train(first(tf.data.TextLineDataset(FILES).repeat().map(parse).shuffle(900).batch(4, True)))"
    expect(
        compare(program(old), program(new)),
        "equivalent",
        "holds up to 900 examples in memory; the old one held 30",
    )


@pytest.mark.long
def test_a_shard_after_a_shuffle_is_not_called_parted_fields(compare, program, expect):
    old = "train(tf.train.batch(parse(lines(FILES[::2])), 4))"
    new = "files = Dataset.from_tensor_slices(FILES).shuffle(3).shard(2, 0).repeat()\n"
    new += "train(first(files.flat_map(tf.data.TextLineDataset).map(parse).batch(4, True)))"
    expect(compare(program(old), program(new)), "different", "other examples are chosen")


def test_batches_that_keras_reads(compare, program, expect):
    fit = """
model = tf.keras.Sequential([tf.keras.layers.InputLayer(input_tensor=x[:, None]), tf.keras.layers.Dense(1)])
model.compile("sgd", "mse", target_tensors=[y[:, None]])
tf.train.start_queue_runners(tf.keras.backend.get_session())
model.fit(steps_per_epoch=3, verbose=0)
"""
    old = "_, x, y = tf.train.batch(parse(lines(FILES, shuffle=False)), 4)" + fit
    new = "_, y, x = first(tf.data.TextLineDataset(FILES).repeat().map(parse).batch(4, True))" + fit
    result = compare(program(old), program(new), runtime="tf1")
    expect(result, "different")
    assert not any("not seen to read" in note for note in result.pipelines[0].notes)


def test_a_function_with_a_graph_of_its_own(compare, program, expect):
    text = "def inputs():\n    with tf.Graph().as_default():\n        return {}\n"
    old = text.format("tf.train.batch(parse(lines(FILES, shuffle=False)), 4)")
    new = text.format("first(tf.data.TextLineDataset(FILES).repeat().map(parse).batch(4, True))")
    expect(compare(program(old), program(new), target="main:inputs()"), "equivalent")


def test_a_script_that_imports_relatively_runs_as_a_module(compare, program, expect, project):
    (project / "package").mkdir()
    (project / "package" / "sizes.py").write_text("BATCH = 4\n")
    head = "from .sizes import BATCH\n"
    script = project / "package" / "train.py"
    script.write_text(program(head + "train(tf.train.batch(parse(lines(FILES, shuffle=False)), BATCH))"))
    new = program(
        head + "train(first(tf.data.TextLineDataset(FILES).repeat().map(parse).batch(BATCH, True)))"
    )
    expect(compare("", "", target="package/train.py", overlay={script: new.encode()}), "equivalent")


@pytest.mark.parametrize(
    ("slip", "verdict", "phrase"),
    [
        (".take(1).repeat()", "different", "its first batch again and again"),
        (".filter(lambda n, x, y: tf.not_equal(n[0], 1))", "undecided", "too short"),
    ],
)
def test_a_short_shuffled_sample_passes_nothing_by_its_first_example(
    compare, program, expect, slip, verdict, phrase
):
    old = "train(tf.train.shuffle_batch(parse(lines(FILES, shuffle=False)), 1, 30, 20))"
    new = f"train(first(tf.data.TextLineDataset(FILES).repeat().map(parse).shuffle(30).batch(1, True){slip}))"
    expect(compare(program(old), program(new), batches=3), verdict, phrase)


@pytest.mark.parametrize(
    ("content", "reader", "dataset", "phrase"),
    [
        (b"a\n" * 99 + b"b\rc\n", "TextLineReader()", "TextLineDataset(NAMES)", "carriage return"),
        (
            b"ab" * 99 + b"c",
            "FixedLengthRecordReader(2)",
            "FixedLengthRecordDataset(NAMES, 2)",
            "partial record",
        ),
    ],
    ids=["text", "fixed length"],
)
def test_a_file_that_datasets_read_otherwise_is_found_beyond_the_sample(
    project, compare, program, expect, content, reader, dataset, phrase
):
    (project / "plain").write_bytes(b"a\n" * 5000)
    (project / "odd").write_bytes(content)
    names = "NAMES = ['plain', 'odd']\n"
    queue = "tf.train.string_input_producer(NAMES, shuffle=False)"
    old = f"{names}train(tf.train.batch([tf.{reader}.read({queue})[1]], 2))"
    new = f"{names}train(first(tf.data.{dataset}.repeat().batch(2, True)))"
    expect(compare(program(old), program(new), batches=3), "different", phrase)
