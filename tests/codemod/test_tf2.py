"""`fix --tf2`: session code gets the batches that it got, and an eager loop gets them too."""

import pytest

from migrate.model.findings import ChangeKind

PLAIN = "import sys\nimport numpy as np\nimport tensorflow as tf\nimport lab\n"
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
            return tf.train.batch([tf.contrib.image.rotate(tf.log(n), 1)], 2)
        def model(x):
            return slim.flatten(tf.log(x))
    """
    [finding] = workshop.write(code, PLAIN).fix(tf2=True).findings
    assert "tf.math.log(n)" in workshop.read() and "tf.log(x)" in workshop.read()
    words = ["contrib.slim as slim`, which", "rotate`, which", "tf_upgrade_v2"]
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
