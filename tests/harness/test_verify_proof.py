"""`--synthetic` with no target, on a project that cannot be run as it stands."""

import json
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

from migrate.cli import main
from migrate.probe.verify.entry.instrument import GuardingCompiler

FIXTURE = Path(__file__).parent / "fixtures" / "unrunnable"
HEAD = "import tensorflow.compat.v1 as tf\n"
NUMBERS = """
def inputs(batch_size):
    {before}
    number = tf.train.range_input_producer(20, shuffle=False).dequeue()
    {between}
    return tf.train.batch([number, -number], batch_size)
"""
BY_HAND = """
def inputs(batch_size):
    {before}
    dataset = tf.data.Dataset.from_tensor_slices(tf.range(20)).repeat().map(lambda n: (n, -n))
    return tf.data.make_one_shot_iterator(dataset.batch(batch_size, True)).get_next(){after}
"""


@pytest.fixture
def unrunnable(folder):
    """Copy the project that cannot be run into the current folder."""
    shutil.copytree(FIXTURE, folder, dirs_exist_ok=True)


@pytest.fixture
def by_hand(folder, prove):
    """Return a function that verifies a new data.py against an old one with no target, and gives the row."""

    def run(old, new):
        (folder.parent / "old").mkdir(exist_ok=True)
        (folder.parent / "old" / "data.py").write_text(HEAD + old)
        (folder / "data.py").write_text(HEAD + new)
        [row] = prove(before="../old").pipelines
        return row

    return run


@pytest.mark.parametrize("runtime", [pytest.param("tf2", marks=pytest.mark.long), "py2"])
def test_every_pipeline_is_proven_and_says_how(unrunnable, prove, folder, runtime):
    result = prove(runtime=runtime)
    records, images = result.pipelines
    assert [row.verdict for row in result.pipelines] == ["equivalent"] * 2, [records.detail, images.detail]
    assert (records.path, records.line) == (folder / "text/records.py", 13)
    assert records.setup.entry == "text/records.py:inputs(config=anything())"
    assert set(records.setup.values) == {"config", "train_file", "batch_size"}
    assert "size=(12, 12), is_training=True).batches(batch_size=4)" in images.setup.entry
    assert [text.split()[0] for text in images.setup.passed_over] == [
        "vision/loader.py:4",
        "vision/loader.py:15",
    ]
    assert "It was also compared with is_training=False." in images.notes
    assert {path for path, _ in images.setup.lines_run} == {folder / "vision/loader.py"}


@pytest.mark.long
def test_a_slip_on_the_other_side_of_a_switch_is_found(unrunnable, prove, folder):
    shutil.rmtree("text")
    shutil.copytree(folder, "../old")
    CliRunner().invoke(main, ["fix", "."])
    loader = Path("vision/loader.py")
    loader.write_text(loader.read_text().replace("255.0", "256.0"))
    [row] = prove(before="../old").pipelines
    assert (row.verdict, row.line) == ("different", 26)
    assert "is_training=False" in row.setup.entry


@pytest.mark.long
def test_a_script_that_dies_before_its_pipeline_is_rescued(unrunnable, prove):
    result = prove(target="train.py")
    [row] = result.pipelines
    assert row.verdict == "equivalent", row.detail
    assert "No module named 'fancy_plots'" in row.notes[0]
    assert [gap.path.name for gap in result.not_reached] == ["records.py"]


@pytest.mark.long
def test_swapped_fields_are_found(by_hand):
    old = NUMBERS.format(before="", between="")
    assert by_hand(old, BY_HAND.format(before="", after="")).verdict == "equivalent"
    assert by_hand(old, BY_HAND.format(before="", after="[::-1]")).verdict == "different"


def test_a_failure_of_the_new_code_alone_is_never_passed_over(by_hand):
    row = by_hand(
        NUMBERS.format(before="print(1)", between=""), BY_HAND.format(before="print(gone)", after="")
    )
    assert (row.verdict, "NameError" in row.detail) == ("different", True)


@pytest.mark.parametrize(
    "use",
    [
        "imaging.blur(1)",
        pytest.param("imaging.SIZE + 1", marks=pytest.mark.long),
        pytest.param("config + 1", marks=pytest.mark.long),
    ],
)
def test_new_code_that_trips_over_a_stub_is_no_difference(by_hand, use):
    signature = "inputs(batch_size)", "inputs(batch_size, config)"
    old, new = NUMBERS.format(before="", between=""), BY_HAND.format(before=use, after="")
    row = by_hand(*("import imaging\n" + text.replace(*signature) for text in (old, new)))
    assert (row.verdict, "the new program fails" in row.detail) == ("undecided", True), row.detail


def test_a_missing_module_that_shapes_the_examples_leaves_it_undecided(by_hand):
    old = "import imaging\n" + NUMBERS.format(before="", between="number = imaging.blur(number)")
    row = by_hand(old, "import imaging\n" + BY_HAND.format(before="", after=""))
    assert (row.verdict, "No module named 'imaging'" in row.detail) == ("undecided", True)
    assert row.setup.needs == 'python = "PATH"  # an interpreter that has imaging'


def test_batches_that_are_all_alike_prove_nothing(by_hand):
    old = NUMBERS.format(before="", between="number *= 0")
    row = by_hand(old, BY_HAND.format(before="", after="").replace("(n, -n)", "(0 * n, 0 * n)"))
    assert (row.verdict, row.detail) == (
        "undecided",
        "every batch is the same, so a comparison would show nothing",
    )


@pytest.mark.long
def test_the_suggested_setting_decides_it(folder, prove):
    text = NUMBERS.format(before="", between="number = tf.reshape(tf.fill([77], number), layout)")
    Path("data.py").write_text(HEAD + text.replace("(batch_size)", "(batch_size, layout)"))
    [row] = prove().pipelines
    assert (row.verdict, row.setup.needs.split(" = ")[0]) == ("undecided", "values.layout")
    Path("pyproject.toml").write_text('[tool.tfdata-migrate]\nvalues.layout = "[7, 11]"\n')
    assert prove().verdict == "equivalent"


@pytest.mark.long
def test_report_gives_each_row_its_evidence_with_no_network(folder):
    offline = "import socket\ntry:\n    socket.socket()\n    STEP = None\nexcept OSError:\n    STEP = 1\n"
    Path("data.py").write_text(HEAD + offline + NUMBERS.format(before="", between="number += STEP"))
    Path("pyproject.toml").write_text("[tool.tfdata-migrate]\nsynthetic = true\n")
    result = json.loads(CliRunner().invoke(main, ["report", "--format", "json"]).stdout)
    assert [finding["state"] for finding in result["findings"]] == ["verified"]
    [row] = result["targets"][0]["pipelines"]
    assert row["made_up"]["entry"] == "data.py:inputs(batch_size=4)"


def test_with_nothing_to_run_no_interpreter_is_started(folder):
    done = CliRunner().invoke(main, ["verify", "--synthetic", "--python", "absent"])
    assert (done.exit_code, "no queue pipeline" in done.stdout) == (2, True)
    assert "name a TARGET" in CliRunner().invoke(main, ["verify"]).stderr


def test_fix_writes_what_is_proven_and_lists_the_rest(folder):
    unprovable = (
        HEAD + "import imaging\n" + NUMBERS.format(before="", between="number = imaging.blur(number)")
    )
    Path("blurred.py").write_text(unprovable)
    Path("plain.py").write_text(HEAD + NUMBERS.format(before="", between=""))
    done = CliRunner().invoke(main, ["fix", "--verify", ".", "--format", "json"])
    held, written = json.loads(done.stdout)["findings"]
    assert (done.exit_code, held["fixable"], written["fixable"]) == (1, False, True)
    assert "not verified (undecided)" in held["reason"]
    assert Path("blurred.py").read_text() == unprovable
    assert "tf.data" in Path("plain.py").read_text()


@pytest.mark.long
def test_made_up_files_are_long_enough_for_the_batch(folder, prove):
    Path("data.py").write_text(
        HEAD + "def inputs():\n"
        "    queue = tf.train.string_input_producer(['rows.csv'], num_epochs=1)\n"
        "    _, line = tf.TextLineReader().read(queue)\n"
        "    return tf.train.batch(tf.decode_csv(line, [[0], [0.0]]), 100)\n"
    )
    [row] = prove().pipelines
    assert (row.verdict, row.batches) == ("equivalent", 2)


@pytest.mark.long
def test_a_slow_statement_that_shapes_the_examples_is_waited_for(folder, prove):
    slow = "import time\ndef double(value):\n    time.sleep(6)\n    return 2 * value\n"
    Path("data.py").write_text(HEAD + slow + NUMBERS.format(before="", between="number = double(number)"))
    [row] = prove().pipelines
    assert (row.verdict, row.setup.passed_over) == ("equivalent", ())


@pytest.mark.long
def test_a_branch_that_is_broken_in_the_original_is_listed_as_not_reached(folder, prove):
    broken = "if batch_size > 99:\n        return tf.train.shuffle_batch([number], batch_size, 9, gone)"
    Path("data.py").write_text(HEAD + NUMBERS.format(before="", between=broken))
    result = prove()
    assert (result.verdict, [gap.line for gap in result.not_reached]) == ("equivalent", [7])


@pytest.mark.long
@pytest.mark.parametrize(
    ("head", "between"),
    [
        ("STEPS = {'huge': None, 'small': 3}\nDATASET = 'huge'\n", "number *= STEPS[dataset]"),
        ("STEPS = {'small': 3}\n", "number *= STEPS[dataset]"),
        ("DATASET = 'huge'\n", "if 'small' in dataset.lower():\n        step = 3\n    number *= step"),
    ],
    ids=["another key", "any key", "a condition"],
)
def test_a_choice_that_the_project_knows_is_tried(folder, prove, head, between):
    text = NUMBERS.format(before="", between=between)
    Path("data.py").write_text(HEAD + head + text.replace("(batch_size)", "(batch_size, dataset)"))
    [row] = prove().pipelines
    assert (row.verdict, row.setup.values["dataset"]) == ("equivalent", "'small'")


@pytest.mark.long
def test_a_batch_that_is_returned_beside_a_single_example_is_compared(folder, prove):
    text = NUMBERS.format(before="", between="").replace("batch_size)\n", "batch_size), number\n")
    Path("data.py").write_text(HEAD + text)
    assert prove().verdict == "equivalent"


def test_a_longer_module_does_not_stretch_the_statements_of_the_next(folder):
    Path("lengthy.py").write_text("\n" * 200 + "size = 3\n")
    Path("brief.py").write_text("print(size)\n")
    compiler = GuardingCompiler({})
    for name in ("lengthy.py", "brief.py"):
        compiler.compile(name, name)
    assert [(statement.first, statement.last) for statement in compiler.statements] == [(201, 201), (1, 1)]


def test_a_flag_is_made_up_alike_in_code_that_autograph_rewrites(by_hand):
    head = "FLAGS = tf.app.flags.FLAGS\ndef step(n):\n    return n + FLAGS.num_steps\n"
    old = NUMBERS.format(before="", between="number = step(number)")
    new = BY_HAND.format(before="", after="").replace(".repeat()", ".repeat().map(step)")
    row = by_hand(head + old, head + new)
    assert row.verdict == "equivalent", row.detail


@pytest.mark.long
def test_fixed_length_records_hold_numbers_where_floats_are_decoded(folder, prove):
    Path("data.py").write_text(
        HEAD + "def inputs():\n"
        "    _, record = tf.FixedLengthRecordReader(4000).read(tf.train.string_input_producer(['a.bin']))\n"
        "    values = tf.check_numerics(tf.reshape(tf.decode_raw(record, tf.float32), [1000]), 'bad')\n"
        "    return tf.train.batch([values], 2)\n"
    )
    assert prove().verdict == "equivalent"


@pytest.mark.long
def test_a_switch_that_there_was_no_time_for_is_undecided(by_hand, monkeypatch):
    monkeypatch.setattr("migrate.harness.sides.runs.BRIEF_TIMEOUT", 15)
    monkeypatch.setattr("migrate.harness.discovery.value_search.SAMPLE_SECONDS", 60)
    waiting = "tf.py_func(lambda n: [time.sleep(0 if is_training else 99), n][1], [n], tf.int32)"
    head = f"import time\ndef wait(n, is_training):\n    return tf.reshape({waiting}, [])\n"
    signature = "inputs(batch_size)", "inputs(batch_size, is_training=True)"
    old = NUMBERS.format(before="", between="number = wait(number, is_training)").replace(*signature)
    new = BY_HAND.format(before="", after="").replace(*signature)
    row = by_hand(head + old, head + new.replace(".map(", ".map(lambda n: wait(n, is_training)).map("))
    assert row.verdict == "undecided"
    assert "no time to compare it with is_training=False" in row.detail


@pytest.mark.long
def test_an_error_that_the_old_code_has_too_is_no_difference(by_hand):
    helper = "def scope():\n    raise ValueError('no valid scope')\n"
    old = helper + NUMBERS.format(before="scope()", between="")
    row = by_hand(old, helper + BY_HAND.format(before="name = scope()", after=""))
    assert (row.verdict, "no valid scope" in row.detail) == ("undecided", True)


@pytest.mark.parametrize(("limit", "verdict"), [("20", "equivalent"), ("19", "different")])
def test_settings_in_a_missing_easydict_keep_their_values(by_hand, limit, verdict):
    before = "from easydict import EasyDict; cfg = EasyDict({'DATA': {'LIMIT': 20}})"
    old = NUMBERS.format(before=before, between="").replace("producer(20", "producer(cfg.DATA.LIMIT")
    assert (
        by_hand(old, BY_HAND.format(before=before, after="").replace("range(20", f"range({limit}")).verdict
        == verdict
    )
