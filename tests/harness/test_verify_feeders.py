"""Queues that Python fills, against the generators that take their place."""

import pytest

OLD = """
import threading
x, y = tf.placeholder(tf.int64, []), tf.placeholder(tf.float32, [2])
queue = tf.FIFOQueue(4, [tf.int64, tf.float32], [[], [2]])
put, close = queue.enqueue([x, y]), queue.close()
def load():
    for n, pair in examples():
        sess.run(put, {x: n, y: pair})
    sess.run(close)
batch = queue.dequeue_many(3)
sess = tf.Session()
thread = threading.Thread(target=load)
thread.daemon = True
thread.start()
for _ in range(4):
    sess.run(batch)
"""
NEW = """
dataset = Dataset.from_generator(examples, (tf.int64, tf.float32), ([], [2]))
batch = first(dataset.batch(3, True))
sess = tf.Session()
for _ in range(4):
    sess.run(batch)
"""
# It has state, so a second call gives other examples.
FEEDER = """
import itertools
numbers = iter(range(14))
def examples():
    for n in numbers:
        yield n, [n / 2.0, 1.0]
"""
ENDLESS = ("iter(range(14))", "itertools.count()")
DRAWS = ("1.0]", "np.random.rand()]", "import itertools", "np.random.seed(1)")


@pytest.mark.parametrize("runtime", ["tf2", "py2"])
def test_a_feeder_with_state_is_compared_to_its_end(compare, program, expect, runtime):
    expect(compare(program(FEEDER + OLD), program(FEEDER + NEW), runtime), "equivalent", "the same end")


def test_an_endless_feeder_is_compared_by_its_beginning(compare, program, expect):
    result = compare(program(FEEDER + OLD, *ENDLESS), program(FEEDER + NEW, *ENDLESS))
    expect(result, "equivalent", "the first 256 things that Python fed")


@pytest.mark.parametrize(
    ("edit", "phrase"),
    [(("n / 2.0", "n / 3.0"), "batch 1"), (("range(14)", "range(20)"), "the old input ends after 4 batches")],
    ids=["value", "end"],
)
def test_a_slip_is_caught(compare, program, expect, edit, phrase):
    expect(compare(program(FEEDER + OLD), program(FEEDER + NEW, *edit)), "different", phrase)


def test_a_feeder_that_draws_at_another_time_is_no_alarm(compare, program, expect):
    later = ("batch = first", "np.random.rand()\nbatch = first")
    result = compare(program(FEEDER + OLD, *DRAWS), program(FEEDER + NEW, *DRAWS, *later))
    expect(result, "equivalent", "the same end")


@pytest.mark.parametrize("runtime", ["tf2", pytest.param("py2", marks=pytest.mark.long)])
def test_a_feeder_draws_the_same_whatever_another_thread_draws(compare, program, expect, runtime):
    busy = (
        "import threading\nthreading.Thread(target=lambda: [np.random.rand() for _ in range(9999)]).start()\n"
    )
    result = compare(program(FEEDER + busy + OLD, *DRAWS), program(FEEDER + NEW, *DRAWS), runtime)
    expect(result, "equivalent", "the same end")


@pytest.mark.long
def test_a_feeder_that_draws_otherwise_is_not_passed(compare, program, expect):
    new = program(FEEDER + NEW, *DRAWS).replace("np.random.rand()", "np.random.randn()")
    expect(compare(program(FEEDER + OLD, *DRAWS), new), "undecided", "the feeder draws random numbers")


def test_several_feeding_threads_are_undecided(compare, program, expect):
    feeder = "def examples():\n    return [(n, [0.0, 1.0]) for n in range(9)]\n"
    both = ("    sess.run(close)\n", "", "thread.start()", "thread.start(); thread.join(1); load()")
    result = compare(
        program(feeder + OLD, *both, "(4, [tf", "(40, [tf"), program(feeder + NEW, "range(4)", "range(3)")
    )
    expect(result, "undecided", "several threads fill the queue")


def test_a_feeder_that_goes_round_is_not_taken_for_an_endless_graph(compare, program, expect):
    round_ = ("iter(range(14))", "itertools.cycle(range(6))")
    expect(compare(program(FEEDER + OLD, *round_), program(FEEDER + NEW, *round_)), "equivalent", "256")


BOUND_LATE = """
x, y = tf.placeholder(tf.int64, []), tf.placeholder(tf.float32, [2])
generators = []
dataset = Dataset.from_generator(generators.pop, (tf.int64, tf.float32), ([], [2]))
def load():
    for n, pair in examples():
        yield sess.run((x, y), {x: n, y: pair})
batch = first(dataset.batch(3, True))
sess = tf.Session()
generators.append(load())
for _ in range(4):
    sess.run(batch)
"""


@pytest.mark.parametrize(
    ("edit", "verdict", "phrase"),
    [((), "equivalent", "the same end"), (("x: n,", "x: n + 1,"), "different", "batch 1")],
    ids=["same", "slip"],
)
def test_a_generator_that_runs_the_session_is_judged(compare, program, expect, edit, verdict, phrase):
    expect(compare(program(FEEDER + OLD), program(FEEDER + BOUND_LATE, *edit)), verdict, phrase)
