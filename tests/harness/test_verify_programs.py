"""How verify copes with the program around a pipeline."""

import pytest

from migrate.harness.request import ExpectedPipeline, Request, Span
from migrate.harness.verification import verify
from migrate.launch.target import Target
from migrate.model.findings import Change, ChangeKind, Place

OLD = "batch = tf.train.batch(parse(lines(FILES, shuffle=False)), 4)\n"
NEW = "batch = first(tf.data.TextLineDataset(FILES).repeat().map(parse).batch(4, True))\n"
TRAIN = "train(batch)\n"


def span(project, text, needle):
    """Return the line of main.py on which a text has the needle."""
    line = text[: text.index(needle)].count("\n") + 1
    return Span(project / "main.py", line, line)


@pytest.mark.parametrize(
    ("old", "cause"),
    [
        ("import no_such_package\n", "No module named 'no_such_package'"),
        (OLD + TRAIN + "raise KeyError('late')", "KeyError: 'late'"),
        (OLD + "import os; os.abort()", "SIGABRT"),
        ("FILES = ['data/gone.csv']\n" + OLD + TRAIN, "data/gone.csv"),
        (
            "FILES = ['data/gone.csv']\n"
            + OLD
            + "s = tf.Session(); tf.train.start_queue_runners(s); s.run(batch)",
            "it hangs: a queue runner died of NotFoundError",
        ),
        ("print('no pipeline here')", "nothing to compare"),
    ],
    ids=["missing import", "crash", "signal", "missing data", "dead runner", "no pipeline"],
)
def test_trouble_on_the_old_side_is_undecided(compare, program, expect, old, cause):
    result = compare(program(old), program(NEW + TRAIN))
    expect(result, "undecided", cause)
    assert result.devices == {"cpu": "skipped", "gpu": "skipped"}


def test_missing_data_that_the_old_side_swallows_is_undecided(compare, program, expect):
    gone = "FILES = ['data/gone.csv']\n"
    read = """
s = tf.Session()
tf.train.start_queue_runners(s, tf.train.Coordinator())
try:
    s.run(batch)
except tf.errors.OutOfRangeError:
    pass
"""
    expect(compare(program(gone + OLD + read), program(gone + NEW + read)), "undecided", "try --synthetic")


def test_runners_that_the_old_side_never_starts_are_started(compare, program, expect):
    read = "tf.Session().run(batch)"
    expect(
        compare(program(OLD + read), program(NEW + read)), "equivalent", "never starts these queue runners"
    )


def test_an_original_that_differs_from_itself_is_undecided(compare, program, expect):
    chance = "import os\nSALT = float(int.from_bytes(os.urandom(2), 'big'))\n"
    use = "train(batch[1] + SALT)"
    expect(
        compare(program(chance + OLD + use), program(chance + NEW + use)),
        "undecided",
        "differ from each other",
    )


def test_python_randomness_and_temporary_names_are_the_same_on_both_sides(compare, program, expect):
    chance = (
        "import random, tempfile\nrandom.shuffle(FILES)\nNAME = tempfile.mkdtemp() + str(np.random.rand())\n"
    )
    use = "train(NAME + tf.as_string(batch[0]))"
    expect(compare(program(chance + OLD + use), program(chance + NEW + use)), "equivalent")


@pytest.mark.long
def test_a_python_function_with_state_is_sampled_from_its_start(compare, program, expect):
    body = """
    calls = iter(range(10 ** 9))
    def number(line):
        return [tf.reshape(tf.py_func(lambda _: np.int64(next(calls)), [line], tf.int64), [])]
    """
    old = program(body) + "train(tf.train.batch(number(lines(FILES, shuffle=False)), 4))"
    new = (
        program(body) + "train(first(tf.data.TextLineDataset(FILES).repeat().map(number).batch(4, True))[0])"
    )
    expect(compare(old, new), "equivalent")


def test_a_race_in_the_original_is_reported(compare, program, expect):
    body = "def draw(line):\n    return [parse(line)[0]] + [tf.random_uniform([], seed=1) for _ in 'ab']\n"
    old = body + "train(tf.train.batch(draw(lines(FILES, shuffle=False)), 4, num_threads=4))"
    new = body + "train(first(tf.data.TextLineDataset(FILES).repeat().map(draw, 4).batch(4, True)))"
    expect(compare(program(old), program(new)), "equivalent", "The original has a race")


@pytest.mark.long
def test_each_of_several_pipelines_gets_its_own_verdict(compare, program):
    later = "tf.reset_default_graph()\n"
    spoiled = NEW.replace("FILES", "FILES[::-1]")
    old = program(OLD + TRAIN + later + OLD + TRAIN + OLD)
    result = compare(old, program(NEW + TRAIN + later + spoiled + TRAIN + NEW))
    assert [row.verdict for row in result.pipelines] == ["equivalent", "different", "equivalent"]
    assert [old.splitlines()[row.line - 1] for row in result.pipelines] == [OLD.strip()] * 3
    assert "was not seen to read it" in result.pipelines[2].notes[0]
    assert result.verdict == "different"


def test_a_later_use_of_the_batch_is_compared_too(compare, program, expect):
    use = "with tf.train.MonitoredSession() as sess:\n    sess.run(batch[0])\n    sess.run(batch[{}])\n"
    expect(
        compare(program(OLD + use.format(1)), program(NEW + use.format(2))), "different", "batch 1, tensor"
    )


@pytest.mark.long
def test_an_endless_training_loop_is_stopped(compare, program, expect):
    loop = "train(batch, 10 ** 9)"
    expect(compare(program(OLD + loop), program(NEW + loop)), "equivalent")


def test_rewritten_pipelines_that_were_not_reached_are_named(compare, program, project):
    unused = "def unused():\n    return tf.train.batch([0], 1)\n"
    old = program(unused + OLD + TRAIN)
    places = [span(project, old, needle) for needle in ("tf.train.batch([0]", OLD)]
    result = compare(
        old, program(NEW + TRAIN), claims=tuple(ExpectedPipeline(place, (place,)) for place in places)
    )
    assert result.verdict == "equivalent"
    assert [gap.line for gap in result.not_reached] == [places[0].first_line]


@pytest.mark.long
def test_a_declined_pipeline_is_undecided(compare, program, project, expect):
    old = program(OLD + TRAIN)
    pipeline = ExpectedPipeline(span(project, old, OLD), declined="it is fed from Python")
    expect(
        compare(old, old, claims=(pipeline,)), "undecided", "fix does not rewrite this pipeline: it is fed"
    )


@pytest.mark.parametrize(
    ("kind", "verdict"), [(ChangeKind.ATTRIBUTE_LOST, "different"), (ChangeKind.SUMMARY_LOST, "equivalent")]
)
def test_a_lost_summary_passes_only_if_fix_listed_it(compare, program, project, expect, kind, verdict):
    old = program(OLD + "tf.summary.histogram('x', batch[1])\n" + TRAIN)
    changes = (Change(kind, Place(project / "main.py", 1), "The summary 'x' is gone.", "x"),)
    pipeline = ExpectedPipeline(span(project, old, OLD), changes=changes)
    expect(compare(old, program(NEW + TRAIN), claims=(pipeline,)), verdict, "the summary 'x' is lost")


def test_fix_may_list_a_lost_collection_by_its_place(compare, program, project, expect):
    old = program(OLD + "tf.add_to_collection('kept', batch[1])\n" + TRAIN)
    line = span(project, old, "tf.add_to_collection").first_line
    change = Change(ChangeKind.COLLECTION_LOST, Place(project / "main.py", line), "It stays empty.")
    pipeline = ExpectedPipeline(span(project, old, OLD), changes=(change,))
    expect(
        compare(old, program(NEW + TRAIN), claims=(pipeline,)),
        "equivalent",
        "As fix lists, the collection 'kept'",
    )


@pytest.mark.parametrize(
    ("runtime", "size", "verdict"), [("tf2", "n", "equivalent"), ("py2", "4", "different")]
)
def test_a_function_target(compare, program, expect, runtime, size, verdict):
    old = "def inputs(names, n):\n    line = lines(names, num_epochs=1, shuffle=False)\n"
    old += "    return tf.train.batch(parse(line), n)"
    new = f"def inputs(names, n):\n    return tf.data.TextLineDataset(names).map(parse).batch({size}, True)"
    expect(compare(program(old), program(new), runtime, "main:inputs(FILES[1:], n=3)"), verdict)


def test_files_that_the_program_creates_stay_out_of_the_project(compare, program, project, expect):
    write = "import os\nos.mkdir('model')\nopen('data/log.txt', 'x').close()\n"
    expect(compare(program(write + OLD + TRAIN), program(write + NEW + TRAIN)), "equivalent")
    assert sorted(path.name for path in project.rglob("*")) == ["a.csv", "b.csv", "c.csv", "data", "main.py"]


@pytest.mark.parametrize(
    ("folder", "verdict", "reason"),
    [
        ("str(pathlib.Path(__file__).resolve().parent / 'lib')", "different", "batch 1"),
        pytest.param("{project!r} + '/lib'", "different", "batch 1", marks=pytest.mark.long),
    ],
    ids=["beside the script", "absolute"],
)
def test_the_new_side_never_passes_on_old_code(compare, program, project, expect, folder, verdict, reason):
    (project / "lib").mkdir()
    (project / "lib" / "inputs.py").write_text(program(OLD))
    path = folder.format(project=str(project))
    main = f"import pathlib, sys\nsys.path.insert(0, {path})\nfrom inputs import *\n" + TRAIN
    spoiled = {project / "lib" / "inputs.py": program(NEW, "(FILES)", "(FILES[1:])").encode()}
    expect(compare(main, main, overlay=spoiled), verdict, reason)


@pytest.mark.long
def test_in_a_mirror_old_code_from_its_real_place_is_noticed(program, project, expect, monkeypatch):
    monkeypatch.setenv("TFDATA_MIGRATE_PROTECTION", "read-only")
    (project / "inputs.py").write_text(program(OLD))
    (project / "main.py").write_text(
        f"import sys\nsys.path[0] = {str(project)!r}\nfrom inputs import *\n" + TRAIN
    )
    new = {project / "inputs.py": program(NEW).encode()}
    expect(
        verify(Request(Target.parse("main.py"), project, project, new=new)),
        "undecided",
        "from its real place",
    )


@pytest.mark.parametrize("used", ["a, b, c", "tf.shape(a), b, c"], ids=["plain", "shape"])
def test_fields_of_unknown_rank_pair_up_in_their_order(compare, program, expect, used):
    fields = f"""
def fields(n, x, y):
    return tf.fill([n % 2 + 1], n), n + 1, n * 2
def use(a, b, c):
    train([{used}])
"""
    old = """
queue = tf.FIFOQueue(8, [tf.int32] * 3)
enqueue = queue.enqueue(fields(*parse(lines(FILES, shuffle=False))))
tf.train.add_queue_runner(tf.train.QueueRunner(queue, [enqueue]))
use(*queue.dequeue())
"""
    new = "use(*first(tf.data.TextLineDataset(FILES).repeat().map(parse).map(fields)))"
    expect(compare(program(fields + old), program(fields + new)), "equivalent")


@pytest.mark.long
def test_a_pipeline_that_there_was_no_time_to_reach_is_undecided(compare, program, expect):
    def script(batch):
        endless = "while True:\n    try:\n        sess.run(taken)\n    except Exception:\n        pass\n"
        return (
            f"def inputs():\n    {batch}    return batch\ntaken = inputs()\nsess = tf.Session()\n"
            f"tf.train.start_queue_runners(sess)\n{endless}inputs()\n"
        )

    expect(compare(program(script(OLD)), program(script(NEW))), "undecided", "stopped before it built")


@pytest.mark.parametrize("samples", [False, True])
def test_pictures_of_the_data_are_kept_only_when_asked_for(compare, program, samples):
    images = "np.arange(512, dtype='float32').reshape(8, 8, 8)"
    old = f"train(tf.train.batch(tf.train.slice_input_producer([{images}], shuffle=False), 4))"
    new = f"train(first(Dataset.from_tensor_slices({images}).repeat().batch(4, True)))"
    [row] = compare(program(old), program(new), samples=samples).pipelines
    assert (row.verdict, bool(row.galleries)) == ("equivalent", samples)
