"""The values that a finding carries for the report and the harness. Needs no TensorFlow."""

import pytest

from migrate.model.findings import QUEUE_PIPELINE, ChangeKind

START, END = "from_tensor_slices repeat", "prefetch make_one_shot_iterator"
FILES = "tf.train.string_input_producer(lab.LINES, shuffle=False)"
SLICE = "tf.train.slice_input_producer([lab.NUMBERS], shuffle=False)"


def pipelines(workshop, code):
    return [finding for finding in workshop.write(code).plan().findings if finding.rule == QUEUE_PIPELINE]


def drawn(finding):
    return " ".join(step.name + "".join(f"[{c}]" for c in step.conditions) for step in finding.steps)


ROUTES = {
    "read without a batcher": (
        f"_, line = tf.TextLineReader().read({FILES})",
        ["from_tensor_slices repeat flat_map make_one_shot_iterator"],
    ),
    "helper that returns the dataset, written below its caller": (
        f"""
        def train():
            return tf.train.batch([load()], 2)
        def load():
            n, = {SLICE}
            return n * 2
        """,
        [f"{START} map batch {END}"],
    ),
    "helper that takes the dataset": (
        f"""
        def group(n):
            return tf.train.batch([n], 2)
        n, = {SLICE}
        group(n * 2)
        """,
        [f"{START} map batch {END}"],
    ),
    "two callers of one helper": (
        f"""
        def load():
            n, = {SLICE}
            return n * 2
        a = tf.train.batch([load()], 2)
        b = tf.train.shuffle_batch([load()], 2, 9, 3)
        """,
        [f"{START} map batch {END}", f"{START} map shuffle batch {END}"],
    ),
    "choice of batcher": (
        f"""
        def inputs(training):
            _, line = tf.TextLineReader().read({FILES})
            if training:
                return tf.train.shuffle_batch([line], 2, 9, 3)
            else:
                return tf.train.batch([line], 4)
        """,
        [
            "from_tensor_slices repeat flat_map "
            f"shuffle[if training] batch[if training] batch[unless training] {END}"
        ],
    ),
    "hand-made queue": (
        f"""
        _, line = tf.TextLineReader().read({FILES})
        queue = tf.RandomShuffleQueue(9, 3, [tf.string], [[]])
        tf.train.add_queue_runner(tf.train.QueueRunner(queue, [queue.enqueue([line])]))
        batch = queue.dequeue_many(2)
        """,
        [f"from_tensor_slices repeat flat_map map shuffle batch {END}"],
    ),
    "summary with an iterator of its own": (
        f"""
        n, = {SLICE}
        tf.summary.scalar("n", n)
        batch = tf.train.batch([n], 2)
        """,
        [f"{START} map batch {END}"],
    ),
}


@pytest.mark.parametrize(("code", "expected"), ROUTES.values(), ids=ROUTES)
def test_steps_come_in_the_order_in_which_examples_pass_them(workshop, code, expected):
    assert [drawn(finding) for finding in pipelines(workshop, code)] == expected


@pytest.mark.programs("converted")
def test_every_step_is_in_the_written_code(workshop, program):
    migration = workshop.write(program.code).plan()
    written = "".join(file.after.decode() for file in migration.files)
    for finding in (finding for finding in migration.findings if finding.rule == QUEUE_PIPELINE):
        # A helper with no caller only loses its reader.
        assert finding.steps or [stage.text for stage in finding.stages] == ["TextLineReader"]
        assert [step.name for step in finding.steps if f".{step.name}(" not in written] == []


def test_a_change_has_a_kind_a_place_and_a_name(workshop):
    code = f"""
        def read(queue):
            line = tf.TextLineReader().read(queue)[1]
            tf.add_to_collection("lines", line)
            return line
        batch = tf.train.batch([read({FILES})], 2)
    """
    [finding] = pipelines(workshop, code)
    assert [(change.kind, change.place.line, change.name) for change in finding.listed_changes] == [
        (ChangeKind.SIGNATURE, 6, "read"),
        (ChangeKind.COLLECTION_LOST, 8, "lines"),
    ]
    assert finding.changes == tuple(change.text for change in finding.listed_changes)
