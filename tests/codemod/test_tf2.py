"""`fix --tf2`: session code gets the batches that it got, and an eager loop gets them too."""

from textwrap import dedent

import pytest

from migrate.model.findings import ChangeKind
from migrate.tf2.input_names import NEEDS_TF_SLIM

PLAIN = "import sys\nimport numpy as np\nimport tensorflow as tf\nimport lab\n"
# One pixel.
PNG = (
    "89504e470d0a1a0a0000000d4948445200000001000000010802000000907753de0000"
    "000c49444154789c636064620600000e0007d76fe4780000000049454e44ae426082"
)
NUMBER = "def number():\n    return tf.train.range_input_producer(8, 1, False).dequeue()\n"


def listed(migration, kind):
    return [
        change.text
        for finding in migration.findings
        for change in finding.listed_changes
        if change.kind is kind
    ]


@pytest.mark.programs("tf2_dataset")
def test_an_eager_loop_gets_the_batches_of_the_old_session(workshop, program):
    expected, _ = workshop.write(f"import pipeline\n{program.code}", PLAIN).run("tf1")
    assert "iterator" not in " ".join(listed(workshop.fix(tf2=True), ChangeKind.EAGER))
    assert workshop.run("tf1") == (expected, [])
    loop = f"print([lab.plain(batch) for batch in {program.expected}.take(8)])"
    eager, _ = workshop.write(f"import pipeline\nassert tf.executing_eagerly()\n{loop}", PLAIN).run("eager")
    assert len(eager) > 10 and expected.endswith(eager)


@pytest.mark.programs("tf2_iterator")
def test_an_iterator_that_cannot_move_stays_and_is_listed(workshop, program):
    migration = workshop.write(program.code).check_migrates(tf2=True)
    assert program.expected in " ".join(listed(migration, ChangeKind.EAGER))
    assert not listed(migration, ChangeKind.RETURNS_DATASET)


@pytest.mark.long
@pytest.mark.programs("converted")
def test_every_rewrite_still_prints_the_same_in_a_session(workshop, program):
    workshop.write(program.code).check_migrates(program.runtime, tf2=True)


def test_an_estimator_takes_the_dataset(workshop):
    workshop.write("""
        def input_fn(size):
            n = tf.train.batch([tf.train.range_input_producer(6, 1, False).dequeue()], size)
            return {"n": n}, n * 2
        def model_fn(features, mode):
            return tf.estimator.EstimatorSpec(mode, predictions=features["n"] + 1)
        print(list(tf.estimator.Estimator(model_fn, "model").predict(lambda: input_fn(3))))
    """)
    expected, _ = workshop.run("tf1")
    workshop.fix(tf2=True)
    assert "_iterator" not in workshop.read() and "Dataset" in workshop.read()
    assert workshop.run("tf1")[0] == expected == "[1, 2, 3, 4, 5, 6]\n"


def test_the_model_keeps_its_names_and_what_is_left_is_said(workshop):
    code = """
        import tensorflow.contrib.slim as slim
        def inputs():
            n = tf.train.range_input_producer(6).dequeue()
            return tf.train.batch([tf.contrib.image.connected_components(tf.log(n))], 2)
        def model(x):
            return slim.flatten(tf.log(x))
    """
    [finding] = workshop.write(code, PLAIN).fix(tf2=True).findings
    assert "tf.math.log(n)" in workshop.read() and "tf.log(x)" in workshop.read()
    words = ["pip install tf_slim", "components`, which", "explain last-mile"]
    assert [note.place.line for note in finding.leftovers] == [5, 8, 10]
    assert all(word in note.text for word, note in zip(words, finding.leftovers, strict=True))


@pytest.mark.parametrize(
    ("image", "is_listed"),
    [
        ("pixels", True),
        ("tf.cast(pixels, tf.int32)", True),
        ("tf.cast(pixels, tf.float32)", False),
        ("tf.image.flip_up_down(tf.to_float(pixels))", False),
    ],
)
def test_standardizing_is_listed_where_the_versions_differ(workshop, image, is_listed):
    code = f"""
        def inputs():
            n = tf.train.range_input_producer(6, shuffle=False).dequeue()
            pixels = tf.reshape(tf.range(4) * n, [2, 2, 1])
            image = {image}
            return tf.train.batch([tf.image.per_image_standardization(image)], 2)
    """
    [finding] = workshop.write(code, PLAIN).fix(tf2=True).findings
    lines = [note.place.line for note in finding.leftovers if "per_image_standardization" in note.text]
    assert lines == ([9] if is_listed else [])
    workshop.write(
        f"{workshop.read()}print(tf.data.experimental.get_structure(inputs()).dtype.is_integer)", ""
    )
    assert (workshop.run("tf1")[0], workshop.run("eager")[0]) == (f"{is_listed}\n", "False\n")


def test_a_caller_that_is_left_out_keeps_its_tensors(workshop):
    data = f"{NUMBER}def inputs():\n    return tf.train.batch([number()], 2)"
    workshop.write(f"import data\nlab.show(data.inputs())\n--- data.py\n{data}")
    migration = workshop.check_migrates(tf2=True, exclude=("main.py",))
    assert "main.py are left out" in listed(migration, ChangeKind.EAGER)[0]


def test_strict_keeps_the_summary_of_a_batch(workshop):
    code = (
        "def inputs():\n    n = tf.train.batch([tf.train.range_input_producer(8, 1, False).dequeue()], 2)\n"
    )
    workshop.write(f"{code}    tf.summary.histogram('n', n)\n    return n")
    assert listed(workshop.plan(tf2=True), ChangeKind.SUMMARY_LOST)
    assert b"histogram" in workshop.plan(tf2=True, strict=True).files[0].after


def test_without_tf2_eager_execution_still_raises(workshop):
    code = "import data\ndata.inputs()\n--- data.py\ndef inputs():\n    train = tf.compat.v1.train\n"
    workshop.write(f"{code}    return train.batch([train.range_input_producer(8).dequeue()], 2)", PLAIN)
    caller = workshop.read()
    (workshop.folder / "main.py").unlink()
    assert workshop.fix().files
    (workshop.folder / "main.py").write_text(caller)
    with pytest.raises(AssertionError, match=r"RuntimeError: This needs a graph"):
        workshop.run("eager")
    workshop.run("tf2")


@pytest.mark.parametrize(
    ("example", "words"),
    [
        ("tf.TextLineReader().read(tf.train.string_input_producer(['a.txt']))[1]", "reads one file"),
        (", ".join(["tf.train.range_input_producer(8, shuffle=False).dequeue()"] * 2), "zips several"),
        (
            "tf.py_func(abs, [tf.train.range_input_producer(8, 1, False).dequeue()], tf.int32)",
            "Python function",
        ),
    ],
)
def test_a_form_that_cannot_be_sharded_is_listed(workshop, example, words):
    workshop.write(f"def inputs():\n    return tf.train.batch([{example}], 2)")
    assert words in " ".join(listed(workshop.plan(distribute=True), ChangeKind.WORKERS))
    assert not listed(workshop.plan(tf2=True), ChangeKind.WORKERS)


def test_two_calls_of_one_function_do_not_share_a_seed(workshop):
    code = "def inputs():\n    return tf.train.batch([tf.train.range_input_producer(99).dequeue()], 9)\n"
    migration = workshop.write(
        f"{code}[(a, b)] = lab.fetch([inputs(), inputs()], 1)\nprint(a == b)"
    ).check_migrates(distribute=True)
    assert "without a seed" in listed(migration, ChangeKind.WORKERS)[0]


def test_only_distribute_fixes_the_order_of_a_shuffle(workshop):
    workshop.write(
        "def inputs():\n    return tf.train.batch([tf.train.range_input_producer(99).dequeue()], 9)"
    )
    assert b"seed=" not in workshop.plan(tf2=True).files[0].after
    assert b"seed=" in workshop.plan(distribute=True).files[0].after


@pytest.mark.parametrize(("fields", "is_listed"), [("n, -n", False), ("n, -n, n * 2", True)])
def test_a_third_field_is_listed(workshop, fields, is_listed):
    workshop.write(f"{NUMBER}def inputs():\n    n = number()\n    return tf.train.batch([{fields}], 2)")
    assert ("sample weights" in " ".join(listed(workshop.plan(tf2=True), ChangeKind.EAGER))) == is_listed


def test_a_device_that_a_function_chooses_is_left_to_the_owner(workshop):
    code = f"{NUMBER}def inputs():\n    with tf.device(tf.train.replica_device_setter(1)):\n"
    [finding] = (
        workshop.write(f"{code}        return tf.train.batch([number()], 2)", PLAIN).plan(tf2=True).findings
    )
    assert any("needs `tf.device`" in note.text for note in finding.leftovers)


def code_of(workshop):
    return {path.name: path.read_text() for path in workshop.folder.glob("*.py")}


def check_two_steps(workshop, workshop_at, code, header):
    workshop.write(code, header).fix(tf2=True)
    stepwise = workshop_at(workshop.folder.with_name("stepwise")).write(code, header)
    stepwise.fix()
    stepwise.fix(tf2=True)
    assert code_of(stepwise) == code_of(workshop)


@pytest.mark.programs("tf2_dataset")
def test_two_steps_give_what_one_gives(workshop, workshop_at, program):
    check_two_steps(workshop, workshop_at, f"import pipeline\n{program.code}", PLAIN)


@pytest.mark.long
@pytest.mark.programs("converted")
def test_two_steps_give_what_one_gives_for_every_rewrite(workshop, workshop_at, program):
    check_two_steps(workshop, workshop_at, program.code, PLAIN)


def check_runs_on_both(workshop, code, loop="data.inputs()", session="lab.show(data.inputs())"):
    """After `--tf2`, the session prints what it did on 1.15, and an eager loop prints that too."""
    expected, _ = workshop.write(f"import data\n{session}\n--- data.py\n{dedent(code)}", PLAIN).run("tf1")
    migration = workshop.fix(tf2=True)
    assert workshop.run("tf1") == (expected, [])
    workshop.write(f"import data\nprint([lab.plain(batch) for batch in {loop}.take(8)])", PLAIN)
    eager, _ = workshop.run("eager")
    assert len(eager) > 10 and expected.endswith(eager)
    return migration


def test_an_iterator_that_was_written_by_hand_is_ported(workshop):
    code = """
        def inputs():
            dataset = tf.data.Dataset.range(1, 7)
            dataset = dataset.apply(tf.contrib.data.map_and_batch(lambda n: tf.ceil(tf.to_float(n) / 2), 2))
            iterator = dataset.make_one_shot_iterator()
            return iterator.get_next()
    """
    [finding] = check_runs_on_both(workshop, code).findings
    assert (finding.rule, finding.fixable) == ("session-iterator", True)
    assert finding.source_line.strip() == "return iterator.get_next()"


def test_code_that_was_ported_keeps_the_meaning_of_version_2(workshop):
    data = "def inputs():\n    return tf.data.Dataset.range(4)"
    data += ".map(lambda n: tf.image.resize([[[n]]], [2, 2]))"
    main = "import data\nlab.show(tf.compat.v1.data.make_one_shot_iterator(data.inputs()).get_next())"
    migration = workshop.write(f"{main}\n--- data.py\n{data}", PLAIN).plan(tf2=True)
    assert not migration.files and not migration.findings


@pytest.mark.parametrize(
    ("imports", "slim"),
    [
        ("slim = tf.contrib.slim", "slim"),
        ("import tensorflow.contrib.slim as slim", "slim"),
        ("from tensorflow.contrib import slim", "slim"),
        ("", "tf.contrib.slim"),
    ],
)
@pytest.mark.parametrize(("kind", "shape"), [("png", ""), ("raw", ", shape=[2, 2, 3]")])
def test_slims_provider_runs_on_tensorflow_2(workshop, imports, slim, kind, shape):
    code = f"""
        {imports}
        PNG = bytes.fromhex("{PNG}")
        def write():
            with tf.io.TFRecordWriter("images.tfrecord") as writer:
                for n in range(4):
                    example = tf.train.Example()
                    fields = example.features.feature
                    encoded = PNG if "{kind}" == "png" else bytes([n] * 12)
                    fields["image/encoded"].bytes_list.value.append(encoded)
                    fields["image/format"].bytes_list.value.append(b"{kind}")
                    fields["label"].int64_list.value.append(n)
                    writer.write(example.SerializeToString())
        def inputs():
            write()
            text, number = tf.FixedLenFeature((), tf.string), tf.FixedLenFeature((), tf.int64)
            decoder = {slim}.tfexample_decoder.TFExampleDecoder(
                {{"image/encoded": text, "image/format": text, "label": number}},
                {{"image": {slim}.tfexample_decoder.Image("image/encoded"{shape}),
                 "label": {slim}.tfexample_decoder.Tensor("label")}})
            images = {slim}.dataset.Dataset("images.tfrecord", tf.TFRecordReader, decoder, 4, {{}})
            provider = {slim}.dataset_data_provider.DatasetDataProvider(images, shuffle=False, num_epochs=1)
            image, label = provider.get(["image", "label"])
            image, label = tf.train.batch([tf.reduce_sum(tf.to_int32(image)), label], 2)
            return image, {slim}.one_hot_encoding(label, 4)
    """
    [finding] = check_runs_on_both(workshop, code).findings
    assert [note.text for note in finding.leftovers] == [NEEDS_TF_SLIM]


@pytest.mark.parametrize(
    "call",
    [
        "rotate(image, 0.3 * n)",
        "rotate(image[None], [0.3 * n], interpolation='BILINEAR')",
        "rotate(image[:, :, 0], n)",
        "translate(image, [1, n])",
        "transform(image, [1, 0.5, 0, 0, 1, n, 0, 0])",
    ],
)
def test_image_ops_of_contrib_give_the_same_pixels(workshop, call):
    code = f"""
        def inputs():
            n = tf.to_float(tf.train.range_input_producer(4, 1, False).dequeue())
            image = tf.reshape(tf.range(24.0), [3, 4, 2]) * 64
            return tf.train.batch([tf.to_int32(tf.contrib.image.{call} + 0.37)], 2)
    """
    [finding] = check_runs_on_both(workshop, code).findings
    assert not finding.leftovers


def test_a_name_that_tf_slim_lacks_is_listed(workshop):
    code = f"slim = tf.contrib.slim\n{NUMBER}def inputs():\n"
    code += "    return tf.train.batch([slim.one_hot(number())], 2)"
    [finding] = workshop.write(code, PLAIN).plan(tf2=True).findings
    assert any("needs `slim.one_hot`" in note.text for note in finding.leftovers)


def test_a_function_gives_a_dataset_for_each_pipeline(workshop):
    code = f"""{NUMBER}
def inputs():
    first, doubled = tf.train.batch([number(), 2], 2)
    second = tf.train.batch([-number()], 4)
    return first, doubled, second + 1
"""
    session = "first, doubled, second = data.inputs()\nlab.fetch([first, doubled])\nlab.show(second)"
    check_runs_on_both(workshop, code, "data.inputs()[1]", session)


def test_a_batch_that_is_also_stored_is_set_by_the_caller(workshop):
    code = f"""{NUMBER}
class Reader(object):
    def inputs(self):
        n = number()
        self.plus, self.minus = tf.train.batch([n, -n], 2)
        return self.plus, self.minus
"""
    session = "reader = data.Reader()\nplus, _ = reader.inputs()\nlab.show([plus, reader.minus])"
    check_runs_on_both(workshop, code, "data.Reader().inputs()", session)


@pytest.mark.parametrize(("use", "is_handed_over"), [("towers[0]", True), ("towers + [labels]", False)])
def test_a_list_for_the_towers_becomes_a_tuple_where_that_does_as_well(workshop, use, is_handed_over):
    migration = workshop.write(f"""{NUMBER}
def inputs():
    images, labels = tf.train.batch([number(), 1], 4)
    towers = [images[:2], images[2:]]
    return towers, labels
towers, labels = inputs()
lab.show({use})
""").check_migrates(tf2=True)
    assert bool(listed(migration, ChangeKind.RETURNS_DATASET)) == is_handed_over


def test_a_property_that_gives_the_source_is_input_code(workshop):
    code = """
        class Reader(object):
            @property
            def count(self):
                assert tf.gfile.Exists(".")
                return 6
            def inputs(self):
                return tf.train.batch([tf.train.range_input_producer(self.count, 1, False).dequeue()], 2)
    """
    check_runs_on_both(workshop, code, "data.Reader().inputs()", "lab.show(data.Reader().inputs())")
