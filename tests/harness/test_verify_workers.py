"""`verify --workers`: datasets that are right in one process, and wrong among several."""

import re

import pytest

from migrate.project import Project
from migrate.source.settings import Settings

TEXT = "tf.data.TextLineDataset"
SLICES = "Dataset.from_tensor_slices"
NUMBERS = "np.arange(200)"
# The old pipeline, the new one, and what the workers show.
FORMS = {
    "one file as a dataset of names": (
        "lines(FILES[:1])",
        f"{SLICES}(FILES[:1]).repeat().flat_map({TEXT})",
        "under auto-sharding on 2 workers",
    ),
    "interleave on one thread": (
        "lines(FILES)",
        f"{SLICES}(FILES).shuffle(3).repeat().interleave({TEXT}, cycle_length=1)",
        "on the tf.data service with 2 workers",
    ),
    "slices shuffled without a seed": (
        f"tf.train.slice_input_producer([{NUMBERS}])[0]",
        f"{SLICES}({NUMBERS}).shuffle(200).repeat()",
        "under auto-sharding on 2 workers, an epoch of 200 examples loses",
    ),
    "zip of two sources": (
        f"*tf.train.slice_input_producer([{NUMBERS}, -{NUMBERS}], shuffle=False)",
        f"Dataset.zip(({SLICES}({NUMBERS}), {SLICES}(-{NUMBERS}))).repeat()",
        "fields that do not belong together",
    ),
}


@pytest.fixture
def among_two(compare, program):
    """Return a function that verifies an old example against a new dataset, on two workers."""

    def run(old, new):
        old, new = f"train(tf.train.batch([{old}], 4))", f"train(first({new}.batch(4, True)))"
        return compare(program(old), program(new), workers=2)

    return run


@pytest.mark.parametrize("name", FORMS)
def test_a_form_that_breaks_among_workers_is_caught(among_two, expect, name):
    old, new, phrase = FORMS[name]
    expect(among_two(old, new), "different", phrase)


@pytest.mark.long
def test_files_that_are_read_in_turn_pass_both_engines(among_two, expect):
    result = among_two("lines(FILES)", f"{SLICES}(FILES).shuffle(3).repeat().flat_map({TEXT})")
    expect(result, "equivalent", "24 examples once, fields together: under auto-sharding, and on the tf.data")


def test_python_in_the_pipeline_skips_the_service_visibly(among_two, expect):
    call = "tf.reshape(tf.py_func(bytes.upper, [{}], tf.string), [])"
    new = f"{TEXT}(FILES).repeat().map(lambda line: {call.format('line')})"
    expect(among_two(call.format("lines(FILES, shuffle=False)"), new), "equivalent", "service was skipped")


@pytest.mark.parametrize(
    "batch",
    [
        "batch([lines(FILES)], 4)",
        "batch_join([[lines(queue)] for _ in range(2)], 4)",
        f"shuffle_batch(tf.train.slice_input_producer([{NUMBERS}, -{NUMBERS}]), 4, 40, 20)",
    ],
    ids=["files", "interleave", "shuffled pairs"],
)
@pytest.mark.long
def test_what_fix_writes_with_distribute_passes(project, program, compare, expect, batch):
    queue = "queue = tf.train.string_input_producer(FILES)\n" if "queue" in batch or "FILES" in batch else ""
    reading = re.sub(r"lines\(\w+\)", "tf.TextLineReader().read(queue)[1]", batch)
    old = re.sub(r"def lines.*\n.*\n", "", program(f"{queue}train(tf.train.{reading})"))
    (project / "main.py").write_text(old)
    [new] = Project(project, Settings(distribute=True)).migrate().files
    expect(compare(old, new.after.decode(), workers=2), "equivalent", "examples once, fields together")
