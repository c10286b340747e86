"""Migrations done by hand: right ones must pass, and each slip must be caught and named."""

import pytest

ORDERED = """
ids, x, y = tf.train.batch(parse(lines(FILES, num_epochs=2, shuffle=False)), 5)
train([ids, x / 4 - y])
"""
ORDERED_NEW = """
dataset = tf.data.TextLineDataset(FILES).repeat(2).map(parse).batch(5, drop_remainder=True)
ids, x, y = first(dataset)
train([ids, x / 4 - y])
"""
INITIALIZABLE = (
    "ids, x, y = first(dataset)",
    "iterator = tf.data.make_initializable_iterator(dataset)\nids, x, y = iterator.get_next()",
)
BY_HAND = "with tf.Session() as sess:\n    for _ in range(3):\n        {}\n        sess.run([ids, x / 4 - y])"
FEEDABLE = """handle = tf.placeholder(tf.string, [])
kinds = tf.data.get_output_types(dataset), tf.data.get_output_shapes(dataset)
ids, x, y = tf.data.Iterator.from_string_handle(handle, *kinds).get_next()
sess = tf.Session()
sess.run([ids, x / 4 - y], {handle: sess.run(tf.data.make_one_shot_iterator(dataset).string_handle())})"""

SHUFFLED = """
ids, x = tf.train.slice_input_producer([np.arange(40), np.arange(40) / 2.0])
train(tf.train.batch([ids, x], 8))
"""
SHUFFLED_NEW = """
ids, x = Dataset.from_tensor_slices(np.arange(40)), Dataset.from_tensor_slices(np.arange(40) / 2.0)
train(first(Dataset.zip((ids, x)).shuffle(40).repeat().batch(8, drop_remainder=True)))
"""

AUGMENT = """
def augment(line):
    n = tf.to_float(parse(line)[0])
    image = tf.image.random_flip_left_right(n + tf.reshape(tf.range(12.0), [3, 4, 1]), seed=3)
    mask = tf.image.random_flip_left_right(n * tf.reshape(tf.range(1.0, 13.0), [3, 4, 1]), seed=3)
    return image + tf.random_uniform([], -1, 1), mask
"""
AUGMENTED = AUGMENT + "train(tf.train.batch(augment(lines(FILES, shuffle=False)), 8))"
AUGMENTED_NEW = AUGMENT + "train(first(tf.data.TextLineDataset(FILES).repeat().map(augment).batch(8, True)))"
NOISE_AFTER_BATCH = (
    " + tf.random_uniform([], -1, 1)",
    "",
    ".batch(8, True)",
    ".batch(8, True).map(lambda a, b: (a + tf.random_uniform([8, 1, 1, 1], -1, 1), b))",
)

JOINED = """
train(tf.train.batch_join([parse(lines([name], num_epochs=2)) for name in FILES], 4))
"""
JOINED_NEW = """
a, b, c = [tf.data.TextLineDataset(name).repeat(2) for name in FILES]
train(first(tf.data.experimental.sample_from_datasets([a, b, c]).map(parse).batch(4, True)))
"""
SAMPLED = "tf.data.experimental.sample_from_datasets([a, b, c])"

NOTE = """
def noted(line):
    ids, x, y = parse(line)
    tf.summary.scalar("height", y)
    tf.add_to_collection("raw_x", x)
    return ids, x
"""
NOTED = NOTE + "train(tf.train.batch(noted(lines(FILES, shuffle=False)), 4))"
NOTED_NEW = (
    NOTE
    + "dataset = tf.data.TextLineDataset(FILES).repeat()\ntrain(first(dataset.map(noted).batch(4, True)))"
)

TWO = """
ids = tf.train.batch(tf.train.slice_input_producer([np.arange(9)], seed=5), 4)
x = tf.train.batch(tf.train.slice_input_producer([np.arange(9.0)], seed=5), 4)
train([ids, x])
"""
TWO_NEW = """
ids = first(Dataset.from_tensor_slices(np.arange(9)).shuffle(9, seed=5).repeat().batch(4, True))
x = first(Dataset.from_tensor_slices(np.arange(9.0)).shuffle(9, seed=5).repeat().batch(4, True))
train([ids, x])
"""

RAGGED = """
def words(line):
    n = parse(line)[0]
    return tf.range(1, 2 + n % 3), tf.string_split([line], "1")
"""
PADDED = RAGGED + "train(tf.train.batch(words(lines(FILES, shuffle=False)), 4, dynamic_pad=True))"
PADDED_NEW = RAGGED + """
dataset = tf.data.TextLineDataset(FILES).repeat().map(words).map(lambda a, b: (a, tf.serialize_sparse(b)))
dataset = dataset.padded_batch(4, ([None], [3]), (0, ""), drop_remainder=True)
train(first(dataset.map(lambda a, b: (a, tf.deserialize_many_sparse(b, tf.string, 3)))))
"""  # fmt: skip

UNBATCHED = "train(parse(lines(FILES, shuffle=False))[1:])"
UNBATCHED_NEW = "train(first(tf.data.TextLineDataset(FILES).repeat().map(parse))[1:])"

RIGHT = {
    "ordered": (ORDERED, ORDERED_NEW),
    "fields reordered": (
        ORDERED,
        ORDERED_NEW,
        "map(parse)",
        "map(lambda s: parse(s)[::-1])",
        "ids, x, y =",
        "y, x, ids =",
    ),
    "work moved into the map": (
        ORDERED,
        ORDERED_NEW,
        "map(parse)",
        "map(parse).map(lambda a, b, c: (a, b / 4, c))",
        "x / 4 - y",
        "x - y",
    ),
    "feedable iterator": (
        ORDERED,
        ORDERED_NEW,
        "ids, x, y = first(dataset)\ntrain([ids, x / 4 - y])",
        FEEDABLE,
    ),
    "shuffled": (SHUFFLED, SHUFFLED_NEW),
    "augmented": (AUGMENTED, AUGMENTED_NEW),
    "noise drawn for each row of the batch": (AUGMENTED, AUGMENTED_NEW, *NOISE_AFTER_BATCH),
    "joined": (JOINED, JOINED_NEW),
    "joined, with a remainder": (JOINED.replace("], 4)", "], 7)"), JOINED_NEW, "batch(4", "batch(7"),
    "two pipelines in step": (TWO, TWO_NEW),
    "padded and sparse": (PADDED, PADDED_NEW),
    "no batcher, parsed in a map": (UNBATCHED, UNBATCHED_NEW),
}

# The reason that verify must give, the old program, the new one, and the edits that spoil it.
SLIPS = {
    "an epoch short": ("the new input ends after 4 batches", ORDERED, ORDERED_NEW, ".repeat(2)", ""),
    "endless": ("the new one goes on", ORDERED, ORDERED_NEW, "repeat(2)", "repeat()"),
    "remainder kept": ("static shape", ORDERED, ORDERED_NEW, ", drop_remainder=True", ""),
    "unpacked in the wrong order": ("batch 1, tensor", ORDERED, ORDERED_NEW, "ids, x, y =", "ids, y, x ="),
    "wrong after moving into the map": (
        "batch 1, tensor",
        ORDERED,
        ORDERED_NEW,
        "map(parse)",
        "map(parse).map(lambda a, b, c: (a, b / 5, c))",
        "x / 4 - y",
        "x - y",
    ),
    "hidden by a mean, beside moved work": (
        "batch 1, field 2",
        ORDERED.replace("x / 4 - y", "x / 4, tf.reduce_mean(y)"),
        ORDERED_NEW,
        "x / 4 - y",
        "x, tf.reduce_mean(y)",
        "=True)",
        "=True).map(lambda a, b, c: (a, b / 4, c[::-1]))",
    ),
    "missing initializer": ("FailedPreconditionError", ORDERED, ORDERED_NEW, *INITIALIZABLE),
    "initialized at every step": (
        "rewinds",
        ORDERED,
        ORDERED_NEW,
        *INITIALIZABLE,
        "train([ids, x / 4 - y])",
        BY_HAND.format("sess.run(iterator.initializer)"),
    ),
    "a new iterator at every step": (
        "builds its iterator again",
        ORDERED,
        ORDERED_NEW,
        "train([ids, x / 4 - y])",
        BY_HAND.format("ids, x, y = first(dataset)"),
    ),
    "fields from two calls": (
        "separate get_next()",
        ORDERED,
        ORDERED_NEW,
        "ids, x, y = first(dataset)",
        "iterator = tf.data.make_one_shot_iterator(dataset)\nids = iterator.get_next()[0]\n"
        "_, x, y = iterator.get_next()",
    ),
    "a queue left without runners": (
        "has not started",
        ORDERED,
        ORDERED,
        "train([ids, x / 4 - y])",
        BY_HAND.format("pass"),
    ),
    "fields shuffled apart": (
        "no longer stay together",
        SHUFFLED,
        SHUFFLED_NEW,
        "(ids, x)).shuffle(40)",
        "(ids.shuffle(40), x.shuffle(40)))",
    ),
    "small buffer": ("the new one among 6", SHUFFLED, SHUFFLED_NEW, "shuffle(40)", "shuffle(6)"),
    "one order for all epochs": (
        "one order in every epoch",
        SHUFFLED,
        SHUFFLED_NEW,
        "shuffle(40)",
        "shuffle(40, reshuffle_each_iteration=False)",
    ),
    "epochs blurred": (
        "mixes epochs",
        SHUFFLED,
        SHUFFLED_NEW,
        "shuffle(40).repeat()",
        "repeat().shuffle(40)",
    ),
    "some examples twice": (
        "batch 6, field 0",
        SHUFFLED,
        SHUFFLED_NEW,
        ".shuffle(40)",
        ".concatenate(Dataset.zip((ids, x)).take(3)).shuffle(43)",
    ),
    "an example lost": ("batch 1, field 0", SHUFFLED, SHUFFLED_NEW, ".shuffle(40)", ".skip(1).shuffle(40)"),
    "shared seed lost": (
        "change together",
        AUGMENTED,
        AUGMENTED_NEW,
        "13.0), [3, 4, 1]), seed=3",
        "13.0), [3, 4, 1])",
    ),
    "shared seed in a parallel map": (
        "parallel map",
        AUGMENTED,
        AUGMENTED_NEW,
        "map(augment)",
        "map(augment, 4)",
    ),
    "slightly more noise": ("frozen alike", AUGMENTED, AUGMENTED_NEW, "-1, 1)", "-1.02, 1.02)"),
    "one draw for the batch": (
        "share their draws",
        AUGMENTED,
        AUGMENTED_NEW,
        *NOISE_AFTER_BATCH,
        "[8, 1, 1, 1]",
        "[]",
    ),
    "augmentation cached": (
        "caches",
        AUGMENTED,
        AUGMENTED_NEW,
        "repeat().map(augment)",
        "map(augment).cache().repeat()",
    ),
    "join concatenated": (
        "one after another",
        JOINED,
        JOINED_NEW,
        SAMPLED,
        "a.concatenate(b).concatenate(c)",
    ),
    "join ends early": ("the new input ends", JOINED, JOINED_NEW, "[a, b, c])", "[a, b])"),
    "values changed in a join": (
        "less often or never",
        JOINED,
        JOINED_NEW,
        "map(parse)",
        "map(parse).map(lambda a, b, c: (a, b, c + 1))",
    ),
    "one value changed in a join that drops a remainder": (
        "less often or never",
        JOINED.replace("], 4)", "], 7)"),
        JOINED_NEW,
        "map(parse).batch(4",
        "map(parse).map(lambda a, b, c: (a, b, tf.maximum(c, 0.5))).batch(7",
    ),
    "summary lost": ("the summary 'height' is lost", NOTED, NOTED_NEW),
    "collection lost": (
        "the collection 'raw_x'",
        NOTED,
        NOTED_NEW,
        "train(",
        "tf.summary.scalar('height', parse(first(dataset))[2])\ntrain(",
    ),
    "two pipelines out of step": (
        "in step in the old code",
        TWO,
        TWO_NEW,
        "9.0)).shuffle(9, seed=5)",
        "9.0)).shuffle(9)",
    ),
    "padded with another value": ("old 0, new -1", PADDED, PADDED_NEW, '(0, "")', '(-1, "")'),
    "sparse values changed": ("field 1 (", PADDED, PADDED_NEW, '[line], "1"', '[line], "2"'),
}

ON_TF1 = [
    "an epoch short", "missing initializer", "fields shuffled apart", "shared seed lost",
    "shared seed in a parallel map", "join concatenated", "summary lost", "collection lost",
]  # fmt: skip
LONG_SLIPS = [
    "endless", "a new iterator at every step", "some examples twice", "an example lost",
    "slightly more noise", "one draw for the batch", "padded with another value", "sparse values changed",
]  # fmt: skip


def cases(names, runtime, long=()):
    """Return a case on the runtime for each name. The names in `long` get that mark."""
    assert set(long) <= set(names)
    return [pytest.param(name, runtime, marks=pytest.mark.long if name in long else ()) for name in names]


@pytest.mark.parametrize(
    ("name", "runtime"),
    cases(RIGHT, "tf2", long=["noise drawn for each row of the batch", "two pipelines in step"])
    + cases(["augmented", "joined", "padded and sparse"], "tf1", long=["augmented"])
    + cases(["shuffled"], "py2", long=["shuffled"]),
)
def test_a_right_migration_passes(compare, program, expect, name, runtime):
    old, *new = RIGHT[name]
    expect(compare(program(old), program(*new), runtime), "equivalent")


@pytest.mark.parametrize(
    ("name", "runtime"),
    cases(SLIPS, "tf2", long=LONG_SLIPS)
    + cases(ON_TF1, "tf1", long=["fields shuffled apart", "shared seed lost"])
    + cases(["small buffer"], "py2", long=["small buffer"]),
)
def test_a_slip_is_caught(compare, program, expect, name, runtime):
    reason, old, *new = SLIPS[name]
    expect(compare(program(old), program(*new), runtime), "different", reason)


def test_a_difference_names_the_batch_the_field_and_both_values(compare, program):
    new = program(ORDERED_NEW, "map(parse)", "map(parse).map(lambda a, b, c: (a, b, tf.minimum(c, 500)))")
    [row] = compare(program(ORDERED), new).pipelines
    difference = row.difference
    assert (difference.batch, difference.field) == (5, "field 2 at [3]")
    assert (float(difference.old), float(difference.new)) == (529, 500)


def test_a_lost_batch_size_is_caught_when_gradients_ask_for_shapes(compare, program, expect):
    model = "train(tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_mean(x * tf.Variable(1.0))))"
    edit = ("train([ids, x / 4 - y])", model)
    new = program(ORDERED_NEW, ", drop_remainder=True", "", *edit)
    expect(compare(program(ORDERED, *edit), new), "different", "static shape")


@pytest.mark.long
def test_a_draw_that_is_read_the_other_way_round_is_no_alarm(compare, program, expect):
    body = """
    def augment(line):
        x = parse(line)[1]
        return [tf.where(tf.random_uniform([]) < 0.5, x, -x) + tf.random_uniform([])]
    """
    old = program(body) + "train(tf.train.batch(augment(lines(FILES, shuffle=False)), 8))"
    new = (
        program(body, "<", ">")
        + "train(first(tf.data.TextLineDataset(FILES).repeat().map(augment).batch(8, True)))"
    )
    expect(compare(old, new), "undecided", "statistics cannot tell apart")


BEYOND_THE_SAMPLE = {
    "nothing": ("equivalent", "compared in the graph"),
    "a file": ("different", "c.csv", "slices(FILES)", "slices(FILES[:2])"),
    "an epoch": ("different", "after 50 epochs and the new one after 49", "repeat(50)", "repeat(49)"),
    "the file shuffle": ("different", "its files in a new order", ".shuffle(3)", ""),
    "the buffer": ("different", "among at least 10 examples", "shuffle(16)", "shuffle(3)"),
}


@pytest.mark.parametrize("lost", BEYOND_THE_SAMPLE)
@pytest.mark.long
def test_the_graph_speaks_for_data_beyond_the_sample(compare, program, expect, lost):
    verdict, reason, *edits = BEYOND_THE_SAMPLE[lost]
    old = "train(tf.train.shuffle_batch(parse(lines(FILES, num_epochs=50)), 2, 16, 10))"
    new = """
    files = Dataset.from_tensor_slices(FILES).shuffle(3).repeat(50)
    train(first(files.flat_map(tf.data.TextLineDataset).map(parse).shuffle(16).batch(2, True)))
    """
    expect(compare(program(old), program(new, *edits), batches=3), verdict, reason)
