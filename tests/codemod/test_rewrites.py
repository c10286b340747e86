"""Old and new programs run on real TensorFlow and must print the same."""

import re

import pytest

from migrate.source import lexer


def comments(code):
    return {token[0] for token in lexer.comments(code)}


@pytest.mark.programs("converted")
def test_prints_the_same_without_queues(workshop, program):
    migration = workshop.write(program.code).check_migrates(program.runtime)
    assert program.expected in " ".join(
        change for finding in migration.findings for change in finding.changes
    )
    assert comments(program.code) <= {
        comment for file in workshop.folder.rglob("*.py") for comment in comments(file.read_text())
    }


@pytest.mark.programs("traps")
def test_is_never_silently_wrong(workshop, program):
    workshop.write(program.code)
    expected, _ = workshop.run()
    migration = workshop.fix()
    assert migration.findings
    assert workshop.run()[0] == expected, workshop.read()


def test_helper_is_split_for_a_caller_that_keeps_its_queue(workshop):
    workshop.write("""
        class Record(object):
            pass
        def read_line(queue):
            record = Record()
            record.key, line = tf.TextLineReader().read(queue)
            record.n = tf.string_to_number(line)
            return record
        def first_key():
            queue = tf.FIFOQueue(1, [tf.string], [[]])
            with tf.Session() as sess:
                sess.run(queue.enqueue([lab.LINES[1]]))
                assert sess.run(queue.size()) == 1
                return sess.run(read_line(queue).key)
        print(first_key())
        lab.show(tf.train.batch([read_line(tf.train.string_input_producer(lab.LINES, 1, False)).n], 5))
    """)
    expected, _ = workshop.run()
    assert sorted(finding.fixable for finding in workshop.fix().findings) == [False, True]
    assert workshop.run()[0] == expected
    assert "string_input_producer" not in workshop.read()


SESSION = """
    n, = tf.train.slice_input_producer([lab.NUMBERS], shuffle=False)
    threads_each = 1
    batch = tf.train.batch([n], 2, threads_each)
    with tf.Session() as sess:
        coord = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(sess, coord)
        try:
            print(sess.run(batch), {})
        except tf.errors.OutOfRangeError:
            pass
        finally:
            coord.request_stop()
            coord.join(threads)
"""


def test_idle_coordinator_goes_with_the_runners(workshop):
    workshop.write(SESSION.format(1)).check_migrates()
    assert "coord" not in workshop.read()
    assert "finally" not in workshop.read()


def test_coordinator_stays_if_the_program_asks_it(workshop):
    workshop.write(SESSION.format("coord.should_stop()")).check_migrates()
    assert "start_queue_runners" not in workshop.read()
    assert "coord.request_stop()" in workshop.read()
    assert "coord.join" not in workshop.read()


@pytest.mark.parametrize(
    "other",
    [
        "tf.train.batch(tf.train.slice_input_producer([[1]]), tf.placeholder(tf.int32))",
        "tf.train.string_input_producer(['a']).dequeue()  # tfdata-migrate: ignore",
        "tf.train.import_meta_graph('old.meta')",
        "lab.add_a_runner()",
        "tf.train.SyncReplicasOptimizer(lab.optimizer, 1)",
        "tensorlayer.files.read_and_decode('data')",
    ],
)
def test_runners_are_still_started_while_one_may_remain(workshop, other):
    workshop.write(f"\n    {other}{SESSION.format(1)}").fix()
    assert "from_tensor_slices" in workshop.read()
    assert "start_queue_runners" in workshop.read()


@pytest.mark.parametrize(
    "code",
    [
        '"""tf.train.batch([x], 2)"""\n# tf.train.string_input_producer(files)',
        "import textfeed as tf\ntf.train.batch([1], 2)",
        "import tensorflow as tf\ndef f(tf):\n    return tf.train.shuffle_batch([1], 2, 3, 4)",
        "import tensorflow as tf\ntrain = tf.data.Dataset.range(3)\ntrain = train.batch(2)",
        "import tensorflow as tf\ntf.data.experimental.bucket_by_sequence_length(len, [1], [1, 1])",
        "import tensorflow as tf\ntf.train.start_queue_runners()\nopen('f').read(5)",
        "from tensorflow.train import *\ndef batch(a, b):\n    return a\nbatch([1], 2)",
    ],
)
def test_look_alikes_are_untouched(workshop, code):
    migration = workshop.write(code, header="").plan()
    assert (migration.findings, migration.files) == ((), ())


@pytest.mark.parametrize(
    ("code", "threads", "calls"),
    [
        ("n + tf.random_uniform([], 0, 1, tf.int64)", 3, "3"),
        ("n + 1", "len(lab.SHARDS)", "len"),
        ("n + 1", 1, None),
        ("n + tf.random_uniform([], 0, 1, tf.int64, seed=1)", 2, None),
        ("n + tf.random_uniform([], 0, 1, tf.int64, **{'seed': 1})", 1, None),
        ("tf.reshape(tf.py_func(abs, [n], tf.int64), [])", 1, None),
        ("tf.reshape(tf.py_func(abs, [n], tf.int64), [])", 2, "2"),
        ("n + lab.pair(n)[1]", 1, None),
        ("n + draw()", 1, None),
        ("tf.cond(n > 3, draw, lambda: n)", 1, None),
        ("tf.cond(n > 3, lambda: n * 2, lambda: n)", 3, "3"),
        ("n + tf.multinomial([[1.0]], 1, 7)[0, 0]", 1, None),
    ],
)
def test_map_is_parallel_only_where_order_cannot_matter(workshop, code, threads, calls):
    workshop.write(f"""
        draw = lambda: tf.random_uniform([], 0, 9, tf.int64, seed=1)
        n, = tf.train.slice_input_producer([lab.NUMBERS], 1, False)
        lab.show_set(tf.train.batch([{code}], 12, {threads}))
    """).check_migrates()
    assert re.findall(r"num_parallel_calls=([\w.]+)", workshop.read()) == ([calls] if calls else [])


@pytest.mark.parametrize("runtime", ["tf2", "tf1"])
@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    "names", ["[name for name in lab.LINES if not name]", "tf.train.match_filenames_once('*.mistyped')"]
)
def test_no_files_is_still_an_error(workshop, names, shuffle, runtime):
    workshop.write(f"""
        try:
            queue = tf.train.string_input_producer({names}, shuffle={shuffle})
            lab.fetch(tf.train.batch([tf.TextLineReader().read(queue)[1]], 2))
        except (TypeError, ValueError, tf.errors.InvalidArgumentError):
            print("refused")
    """).fix()
    assert workshop.run(runtime) == ("refused\n", [])


def test_a_patched_call_behind_a_partial_keeps_the_map_in_order(workshop):
    workshop.write("""
        import functools
        def count(n):
            return tf.reshape(tf.py_func(abs, [n], tf.int64), [])
        class Step(object):
            pass
        Step.__call__ = functools.partial(count)
        n, = tf.train.slice_input_producer([lab.NUMBERS])
        batch = tf.train.batch([tf.map_fn(Step(), tf.stack([n]))], 12)
    """).fix()
    assert "num_parallel_calls" not in workshop.read()
    assert "from_tensor_slices" in workshop.read()


def test_a_reader_stays_while_a_declined_pipeline_reads_it(workshop):
    migration = workshop.write("""
        import importlib
        import base
        corpus = importlib.import_module(lab.KIND).Corpus()
        batch = tf.train.batch([corpus.reader().read(tf.train.string_input_producer(lab.LINES))[1]], 2)
        --- base.py
        class Source(object):
            def reader(self):
                return tf.TextLineReader()
    """).plan()
    assert migration.findings
    assert not migration.files


def test_what_a_record_dataset_reads_otherwise_is_said_once(workshop):
    reading = "tf.TextLineReader().read(tf.train.string_input_producer(lab.LINES))\n"
    [gap] = workshop.write(f"first = {reading}--- other.py\nsecond = {reading}").plan().reader_gaps
    assert "carriage return" in gap.text


FED_BY_A_THREAD = """
import threading
scale = {}
value = tf.placeholder(tf.float32, [])
queue = tf.FIFOQueue(4, tf.float32, [()])
push = queue.enqueue(value * scale)
batch = queue.dequeue_many(2)
def feed(sess):
    for number in range(4):
        sess.run(push, {{value: number}})
with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    threading.Thread(target=feed, args=(sess,)).start()
    print(sess.run(batch), sess.run(batch))
"""


@pytest.mark.parametrize(("scale", "is_apart"), [("2.0", True), ("tf.Variable(2.0)", False)])
def test_a_generator_runs_a_session_of_its_own_unless_it_needs_state(workshop, scale, is_apart):
    """A session that closes just as its own generator runs it waits for that generator, and hangs."""
    migration = workshop.write(FED_BY_A_THREAD.format(scale)).check_migrates()
    changes = " ".join(change for finding in migration.findings for change in finding.changes)
    assert ('["session"].run(' in workshop.read(), "may hang" in changes) == (is_apart, not is_apart)
