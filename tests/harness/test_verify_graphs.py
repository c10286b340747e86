"""What `verify` makes of graphs that are the same, that differ, and that have no rule."""

import pytest

from migrate.harness.results import GraphPart

ROW = """
def row(line):
    n, x, y = parse(line)
    return n // 100, tf.minimum(x, 500.0), y / 4
"""
OLD = ROW + "train(tf.train.batch(row(lines(FILES, shuffle=False)), 4))"
NEW = ROW + "train(first(tf.data.TextLineDataset(FILES).repeat().map(row).batch(4, True)))"


def test_the_same_graph_is_followed_by_a_short_sample(compare, program):
    [row] = compare(program(OLD), program(NEW)).pipelines
    assert (row.verdict, row.same_graph, row.evidence, row.batches) == ("equivalent", True, "exact", 8)


def test_the_same_graph_needs_no_data(compare, program, expect):
    old, new = (
        program(text.replace("train(", "inputs = lambda: (").replace("FILES", "['gone.csv']"))
        for text in (OLD, NEW)
    )
    result = compare(old, new, target="main:inputs()")
    expect(result, "equivalent", "No batch was compared")
    assert [(row.same_graph, row.batches) for row in result.pipelines] == [(True, 0)]


def test_the_first_difference_has_its_line_on_both_sides(compare, program, project):
    old = program(OLD)
    [row] = compare(old, "\n" + program(NEW, "y / 4", "y / 5")).pipelines
    line = 1 + old[: old.index("y / 4")].count("\n")
    assert (row.verdict, row.same_graph) == ("different", False)
    assert row.graph_difference.old == GraphPart("the constant 4.0 (float32)", (project / "main.py", line))
    assert row.graph_difference.new == GraphPart(
        "the constant 5.0 (float32)", (project / "main.py", line + 1)
    )


@pytest.mark.parametrize(
    ("edit", "verdict", "phrase"),
    [
        (("500.0", "600.0"), "different", "aimed at the difference"),
        pytest.param(
            ("n // 100", "n // 1000"), "different", "aimed at the difference", marks=pytest.mark.long
        ),
        (("n // 100", "tf.to_int32(tf.cast(n, tf.int16)) // 100"), "undecided", "the graphs differ"),
        pytest.param(("y / 4", "y * 0.25"), "equivalent", "", marks=pytest.mark.long),
    ],
    ids=["bound", "divisor", "narrow cast", "smooth"],
)
def test_a_difference_on_made_up_data(compare, program, expect, edit, verdict, phrase):
    result = compare(program(OLD), program(NEW, *edit), synthetic=True)
    expect(result, verdict, phrase)
    assert result.pipelines[0].same_graph is False


@pytest.mark.long
def test_all_of_the_real_data_exercises_a_difference(compare, program, expect):
    expect(compare(program(OLD), program(NEW, "500.0", "600.0")), "equivalent")
    expect(compare(program(OLD), program(NEW, "500.0", "600.0"), batches=2), "undecided", "the graphs differ")


def test_a_variable_that_is_read_once_is_not_passed(compare, program, expect):
    gain = "gain = tf.get_variable('gain', initializer=2.0, use_resource=True)\n"
    old = gain + "train(tf.train.batch([parse(lines(FILES, shuffle=False))[1] * gain], 4))"
    new = (
        gain
        + """once = tf.identity(gain)
rows = tf.data.TextLineDataset(FILES).repeat().map(lambda line: parse(line)[1] * once).batch(4, True)
iterator = tf.data.make_initializable_iterator(rows)
tf.add_to_collection(tf.GraphKeys.TABLE_INITIALIZERS, iterator.initializer)
train(iterator.get_next())
"""
    )
    expect(compare(program(old), program(new)), "undecided", "the graphs differ")


def test_an_op_with_no_rule_is_checked_on_samples(compare, program, expect):
    new = program(NEW, ".map(row)", ".map(row).scan(0, lambda count, row: (count, row))")
    result = compare(program(OLD), new)
    expect(result, "equivalent", "there is no rule for ScanDataset")
    assert result.pipelines[0].same_graph is None


@pytest.mark.long
def test_a_handle_that_chooses_the_wrong_dataset(compare, program, expect):
    old = """
        one, other = (tf.train.batch(parse(lines([name], shuffle=False)), 2) for name in FILES[:2])
        with tf.train.MonitoredSession() as sess:
            sess.run(one), sess.run(other)
    """
    new = """
        sets = [tf.data.TextLineDataset(name).repeat().map(parse).batch(2, True) for name in FILES[:2]]
        which = tf.placeholder(tf.string, [])
        structure = tf.data.get_output_types(sets[0]), tf.data.get_output_shapes(sets[0])
        batch = tf.data.Iterator.from_string_handle(which, *structure).get_next()
        handles = [tf.data.make_one_shot_iterator(dataset).string_handle() for dataset in sets]
        with tf.Session() as sess:
            one, other = sess.run(handles)
            sess.run(batch, {which: one}), sess.run(batch, {which: other})
    """
    expect(compare(program(old), program(new)), "equivalent", "the same graph")
    expect(compare(program(old), program(new, "which: other", "which: one")), "different", "an earlier one")


@pytest.mark.long
def test_a_large_loss_of_speed_is_remarked(compare, program, expect):
    slow = "import time\ndef wait(line):\n    time.sleep(0.02)\n    return line\n"
    new = program(
        slow + NEW,
        ".map(row)",
        ".map(lambda line: tf.reshape(tf.py_func(wait, [line], tf.string), [])).map(row)",
    )
    expect(compare(program(OLD), new, batches=20), "undecided", "times as fast as the new one")


@pytest.mark.parametrize(
    ("iterators", "verdict"),
    [
        ("[iterate(rows)] * 2", "equivalent"),
        pytest.param("[iterate(rows), iterate(rows)]", "different", marks=pytest.mark.long),
    ],
)
def test_towers_that_each_batch_from_one_producer(compare, program, expect, iterators, verdict):
    old = "row = parse(lines(FILES, shuffle=False))\ntrain([tf.train.batch(row, 2) for _ in range(2)])"
    new = f"""
        iterate = tf.data.make_one_shot_iterator
        rows = tf.data.TextLineDataset(FILES).repeat().map(parse).batch(2, True)
        train([iterator.get_next() for iterator in {iterators}])
    """
    expect(compare(program(old), program(new)), verdict)
