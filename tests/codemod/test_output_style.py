"""What an owner would object to in a rewrite. Each program is also run, before and after."""

import pytest

# A program, what its rewrite has, and what that no longer has.
PROGRAMS = {
    "one file needs no dataset of names": (
        """
        queue = tf.train.string_input_producer([lab.LINES[0]])
        lab.show(tf.train.batch([tf.TextLineReader().read(queue)[1]], 2))
        """,
        ["TextLineDataset(lab.LINES[0])"],
        ["from_tensor_slices", "queue", ".map("],
    ),
    "datasets are named for their role": (
        """
        a, = tf.train.slice_input_producer([np.arange(6)], shuffle=False)
        train_x = tf.train.batch([a], 2)
        b, = tf.train.slice_input_producer([np.arange(4)], shuffle=False)
        test_x = tf.train.batch([b], 2)
        lab.show([train_x, test_x])
        """,
        ["train_dataset", "test_dataset"],
        ["dataset_2"],
    ),
    "columns become parameters": (
        """
        pair_queue = tf.train.slice_input_producer([np.arange(6), np.arange(6)], shuffle=False)
        label = pair_queue[1]
        lab.show(tf.train.batch([pair_queue[0] * 2, label], 2))
        """,
        [", label):"],
        ["pair_queue", "(*"],
    ),
    "a map that does nothing goes": (
        "lab.show(tf.train.batch(tf.train.slice_input_producer([np.arange(6), np.ones(6)], 1, False), 2))",
        [".batch(2"],
        [".map(", "def "],
    ),
    "a queue's runner and dequeue are one chain": (
        """
        def inputs():
            _, line = tf.TextLineReader().read(tf.train.string_input_producer(lab.LINES, shuffle=False))
            n = tf.string_to_number(line)
            example_queue = tf.FIFOQueue(8, [tf.float32, tf.float32], [[], []])
            runner = tf.train.QueueRunner(example_queue, [example_queue.enqueue([n, n * 2])])
            tf.add_to_collection(tf.GraphKeys.QUEUE_RUNNERS, runner)
            a, b = example_queue.dequeue_many(3)
            return a, b
        lab.show(inputs())
        """,
        [".batch(3, drop_remainder=True)"],
        ["example_dataset", "line_dataset"],
    ),
    "a runner's map does not wait past a new value": (
        """
        def inputs():
            scale = 2
            _, line = tf.TextLineReader().read(tf.train.string_input_producer(lab.LINES, shuffle=False))
            queue = tf.FIFOQueue(8, [tf.float32], [[]])
            tf.train.add_queue_runner(
                tf.train.QueueRunner(queue, [queue.enqueue([tf.string_to_number(line) * scale])]))
            scale = 5
            return queue.dequeue_many(3) + scale
        lab.show(inputs())
        """,
        [".map("],
        [],
    ),
    "a lambda does not cut the chain": (
        """
        path, contents = tf.WholeFileReader().read(tf.train.string_input_producer(lab.WHOLE, shuffle=False))
        lab.show(tf.train.batch([path, tf.strings.length(contents)], 2))
        """,
        ["    return path, tf.io.read_file(path)", "    .map(read_with_path)\n"],
        ["lambda"],
    ),
    "no seed for a map whose callers never meet": (
        """
        from feed import inputs
        def train():
            return inputs()
        def test():
            return inputs()
        tf.set_random_seed(1)
        if len(lab.LINES) > 1:
            batch = train()
        else:
            batch = test()
        lab.show(batch)
        --- evaluate.py
        from feed import inputs
        lab.show(inputs())
        --- feed.py
        def inputs():
            n, = tf.train.slice_input_producer([lab.NUMBERS], shuffle=False)
            return tf.train.batch([tf.floor(tf.to_float(n) + tf.random_uniform([], 0, 0.5))], 4)
        """,
        [],
        ["get_seed"],
    ),
    "a Chinese comment on the queue goes": (
        """
        # 从数据队列中抽取一个批次
        lab.show(tf.train.batch([tf.train.range_input_producer(8, shuffle=False).dequeue()], 2))
        """,
        [],
        ["批次"],
    ),
    "comments follow their subject": (
        """
        # Put the names in a queue.
        names = tf.train.string_input_producer(lab.LINES, shuffle=False)
        # The reader gives one line at a time.
        reader = tf.TextLineReader()
        _, line = reader.read(names)
        # Labels start at 1.
        label = tf.string_to_number(line) - 1
        lab.show(tf.train.batch([label], 2,
                                capacity=9,  # how many may wait
                                name=None))
        """,
        ["    # Labels start at 1.\n    return"],
        ["Put the names", "The reader", "may wait"],
    ),
    "a comment stays with its branch": (
        """
        n, = tf.train.slice_input_producer([np.arange(6)], shuffle=False)
        if len(lab.SHARDS) > 5:
            # Training.
            batch = tf.train.batch([n], 2)
        else:
            # Testing.
            batch = tf.train.batch([n], 3)
        lab.show(batch)
        """,
        ["# Training.\nif len", "else:\n    # Testing.\n"],
        [],
    ),
    "a loop no longer asks the coordinator": (
        """
        batch = tf.train.batch([tf.train.range_input_producer(4, 1, False).dequeue()], 2)
        with tf.Session() as sess:
            sess.run(tf.local_variables_initializer())
            # Start the input threads.
            coord = tf.train.Coordinator()
            threads = tf.train.start_queue_runners(sess, coord)
            try:
                while not coord.should_stop():
                    print(sess.run(batch))
            except tf.errors.OutOfRangeError:
                pass
            finally:
                coord.request_stop()
            coord.join(threads)
        """,
        ["while True:"],
        ["coord", "threads", "finally"],
    ),
    "a helper is mapped as it is": (
        """
        def parse(queue):
            return tf.string_to_number(tf.TextLineReader().read(queue)[1])
        names = tf.train.string_input_producer(lab.LINES, shuffle=False)
        number = parse(queue=names)
        lab.show(tf.train.batch([number], 2))
        """,
        [".map(parse)"],
        ["def prepare"],
    ),
    "a flag that picks the queue picks the shuffle": (
        """
        def inputs(is_training):
            _, line = tf.TextLineReader().read(tf.train.string_input_producer(lab.LINES, 1))
            if is_training:
                queue = tf.RandomShuffleQueue(9, 2, [tf.string], [[]])
            else:
                queue = tf.FIFOQueue(9, [tf.string], [[]])
            tf.train.add_queue_runner(tf.train.QueueRunner(queue, [queue.enqueue([line])]))
            return queue.dequeue_many(2)
        lab.show_set(inputs(True))
        lab.show_set(inputs(False))
        """,
        ["    if is_training:\n"],
        ["shuffle_buffer", "else:", "pass"],
    ),
    "a row is not called a queue": (
        """
        def total(input_queue):
            # The queue runners keep up. Both count alike.
            return input_queue[0] + input_queue[1]
        pair_queue = tf.train.slice_input_producer([np.arange(6), np.arange(6)], shuffle=False)
        lab.show(total(pair_queue))
        """,
        ["def total(input_row):\n    # Both count alike.\n"],
        ["queue"],
    ),
    "lists of several tensors need no test of length": (
        """
        def inputs(has_label):
            n, = tf.train.slice_input_producer([np.arange(6)], shuffle=False)
            tensors = [n, -n, n * 2] if has_label else [n, -n]
            return tf.train.batch(tensors, 2, allow_smaller_final_batch=not has_label)
        lab.show(inputs(True))
        lab.show(inputs(False))
        """,
        ["drop_remainder=bool(has_label)"],
        ["len("],
    ),
    "a coordinator that only hands on errors goes": (
        """
        batch = tf.train.batch([tf.train.range_input_producer(4, 1, False).dequeue()], 2)
        def run(steps):
            with tf.Session() as sess:
                sess.run(tf.local_variables_initializer())
                coord = tf.train.Coordinator()
                threads = tf.train.start_queue_runners(sess, coord)
                try:
                    for step in steps:
                        print(sess.run(batch), 1 // step)
                except Exception as error:
                    coord.request_stop(error)
                finally:
                    coord.request_stop()
                coord.join(threads)
        run([1, 1, 1])
        try:
            run([1, 0])
        except ZeroDivisionError:
            print("raised")
        """,
        ["except tf.errors.OutOfRangeError:\n            pass\n"],
        ["coord", "finally"],
    ),
    "code that was put aside moves with its neighbours": (
        """
        n, = tf.train.slice_input_producer([np.arange(6)], shuffle=False)
        m = n * 2
        # m = tf.abs(m)

        lab.show(tf.train.batch([m, n], 2))
        """,
        ["    m = n * 2\n    # m = tf.abs(m)\n"],
        [],
    ),
    "a plain flag needs no decorator": (
        """
        n, = tf.train.slice_input_producer([np.arange(6)], shuffle=False)
        if len(lab.SHARDS) > 2:
            n = n * 2
        lab.show(tf.train.batch([n], 2))
        """,
        ["    if len(lab.SHARDS) > 2:"],
        ["do_not_convert"],
    ),
    "the decorator says why": (
        """
        def scaled(n):
            try:
                return n * {}["scale"]
            except KeyError:
                return n
        n, = tf.train.slice_input_producer([np.arange(6)], shuffle=False)
        lab.show(tf.train.batch([scaled(n)], 2))
        """,
        ["do_not_convert()  # AutoGraph may break the `try` in scaled."],
        [],
    ),
    "a renamed list is filled under its new name": (
        """
        groups = [lab.LINES[:2], lab.LINES[2:]]
        queues = [tf.train.string_input_producer(group, 1) for group in groups]
        lab.show_set(tf.train.batch_join([[tf.TextLineReader().read(each)[1]] for each in queues], 2))
        """,
        ["source_datasets.append("],
        ["queues"],
    ),
}


@pytest.mark.parametrize(("code", "present", "absent"), PROGRAMS.values(), ids=PROGRAMS)
def test_the_rewrite_reads_well(workshop, code, present, absent):
    workshop.write(code).check_migrates()
    text = "".join(path.read_text() for path in sorted(workshop.folder.glob("*.py")))
    assert [words for words in present if words not in text] == [], text
    assert [words for words in absent if words in text] == [], text


def test_what_cannot_be_judged_is_listed_by_line(workshop):
    migration = workshop.write('''
        def inputs(size, capacity, args):
            """Start the queue runners before you use it."""
            # TODO: see that the queue runners keep up.
            size = size * 2
            n = tf.train.range_input_producer(8).dequeue()
            return tf.train.batch([n], size, args.num_threads, capacity)
    ''').fix(strict=True)
    [finding] = migration.findings
    assert [(note.place.line, note.text) for note in finding.leftovers] == [
        (6, "Nothing uses the parameter `capacity` of inputs() now."),
        (6, "Nothing uses the parameter `args` of inputs() now."),
        (7, "This docstring still speaks of queues."),
        (8, "This comment still speaks of queues."),
        (11, "Nothing uses the setting `args.num_threads` now."),
    ]


def test_a_very_long_list_of_names_is_not_stored_twice(workshop):
    workshop.write("""
        names = []
        for _ in range(200000 if len(lab.LINES) > 99 else 2):
            names.extend(lab.LINES)
        queue = tf.train.string_input_producer(tf.convert_to_tensor(names), shuffle=False)
        batch = tf.train.batch([tf.TextLineReader().read(queue)[1]], 2)
        with tf.Session() as sess:
            tf.train.start_queue_runners(sess)
            print(sess.run(batch))
    """).check_migrates()
    assert "make_initializable_iterator" in workshop.read()
