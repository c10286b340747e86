"""Forms in which a correct rewrite once looked as if it had lost a shuffle."""

import pytest

BLOCK = """
queue = tf.train.range_input_producer(12, 2)
train(tf.train.batch([[queue.dequeue() for _ in range(3)]], 4, enqueue_many=True))
"""
ONE_BY_ONE = "train(first(Dataset.from_tensor_slices(tf.range(12)).shuffle(12).repeat(2).batch(4, True)))"
ROWS = "rows = tf.Variable(tf.range(10), trainable=False, use_resource=True)\n"
EPOCHS = """epoch = tf.train.limit_epochs(tf.random_shuffle(rows), 3)
batch, setup = tf.train.batch([epoch], 5, enqueue_many=True), []"""
MAPPED = """dataset = Dataset.range(1).repeat(3).map(lambda _: tf.random_shuffle(rows))
dataset = dataset.unbatch().batch(5, True)
iterator = tf.data.make_initializable_iterator(dataset)
batch, setup = iterator.get_next(), [iterator.initializer]"""
RUN = """
sess = tf.Session()
sess.run([tf.global_variables_initializer(), tf.local_variables_initializer(), setup])
tf.train.start_queue_runners(sess)
for _ in range(4):
    sess.run(batch)
"""


@pytest.mark.long
def test_a_block_of_reads_from_one_queue_is_one_order(compare, program, expect):
    expect(compare(program(BLOCK), program(ONE_BY_ONE)), "equivalent", "")


@pytest.mark.long
@pytest.mark.parametrize(
    ("edit", "verdict"),
    [((), "undecided"), (("tf.random_shuffle(rows)", "rows + 0"), "different")],
    ids=["kept", "lost"],
)
def test_a_map_may_shuffle_each_epoch(compare, program, expect, edit, verdict):
    """The graphs have no rule for this, so a kept shuffle is no alarm, and no proof either."""
    expect(compare(program(ROWS + EPOCHS + RUN), program(ROWS + MAPPED + RUN, *edit)), verdict, "")
