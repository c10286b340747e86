"""The accelerator's leg. XLA_CPU stands in for a GPU; the same tests run on a GPU wherever there is one."""

import pytest

from migrate.harness.request import Request
from migrate.launch.target import Target
from migrate.model.findings import UserError

OLD = "train(tf.train.batch(parse(lines(FILES, shuffle=False)), 4))"
NEW = "train(first(tf.data.TextLineDataset(FILES).repeat().map(parse).batch(4, True)))"
FUNCTION = "def inputs():\n    with tf.device({device!r}):\n        return {batch}"


@pytest.fixture
def visible(project, runs_for):
    """Return a function that gives the kinds of device that a runtime sees."""

    def kinds(runtime):
        runs = runs_for(Request(Target("main.py"), project, project), runtime)
        runs.survey()
        return runs.runtimes["old"].kinds

    return kinds


LEGS = [
    ("tf2", "XLA_CPU"),
    pytest.param(("tf1", "XLA_CPU"), marks=pytest.mark.long),
    ("tf2", "GPU"),
    ("tf1", "GPU"),
]


@pytest.fixture(params=LEGS, ids="-".join)
def leg(request, visible):
    """Return the options for a run on one runtime and accelerator. Skip the test if that is a missing GPU."""
    runtime, kind = request.param
    if kind == "GPU" and kind not in visible(runtime):
        pytest.skip("TensorFlow sees no GPU")
    return {"runtime": runtime, "accelerator": kind, "device": "all"}


def test_a_right_migration_passes_on_the_device(compare, program, expect, leg):
    result = compare(program(OLD), program(NEW), **leg)
    expect(result, "equivalent")
    # A substitute is never called a GPU.
    assert result.devices == {"cpu": "passed", "gpu": "skipped", leg["accelerator"].lower(): "passed"}


@pytest.mark.long
def test_a_slip_fails_on_the_device_too(compare, program, leg):
    result = compare(program(OLD), program(NEW, "(FILES)", "(FILES[1:])"), **leg)
    assert (result.devices["cpu"], result.devices[leg["accelerator"].lower()]) == ("failed", "failed")


def test_a_pipeline_on_the_wrong_device_is_caught(compare, program, expect, leg):
    # The probe stops a script without data before its first read, so only the device leg meets the scope.
    read = "\ns = tf.Session()\ntf.train.start_queue_runners(s)\ns.run(inputs())"
    old = FUNCTION.format(device="/cpu:0", batch=OLD[6:-1]) + read
    new = FUNCTION.format(device=f"/device:{leg['accelerator']}:0", batch=NEW[6:-1]) + read
    result = compare(program(old), program(new), synthetic=True, **leg)
    expect(result, "different", f"with a consumer on {leg['accelerator']}, the new pipeline fails")
    assert (result.devices["cpu"], result.devices[leg["accelerator"].lower()]) == ("passed", "failed")


def test_without_a_gpu_the_leg_is_skipped_or_refused(compare, program, visible):
    if "GPU" in visible("tf2"):
        pytest.skip("TensorFlow sees a GPU")
    result = compare(program(OLD), program(NEW), device="all")
    assert result.devices == {"cpu": "passed", "gpu": "skipped"}
    assert result.device_notes["gpu"].startswith("TensorFlow sees no GPU")
    with pytest.raises(UserError, match="sees no GPU"):
        compare(program(OLD), program(NEW), device="gpu")


# The driver reads the process's environment, not Python's copy of it.
CHOOSES_A_CARD = """
import ctypes, os
os.environ["CUDA_VISIBLE_DEVICES"] = "0"
getenv = ctypes.CDLL(None).getenv
getenv.restype = ctypes.c_char_p
tf.Session().close()
sees_card = getenv(b"CUDA_VISIBLE_DEVICES") == b"0"
"""
FILLS_THE_CARD = """
if sees_card:
    raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor on GPU_0_bfc")
"""


def test_a_script_keeps_the_card_that_it_chose(compare, program, expect, leg):
    start = CHOOSES_A_CARD + "assert sees_card\n"
    result = compare(program(start + OLD), program(start + NEW), **leg)
    expect(result, "equivalent")
    assert result.devices[leg["accelerator"].lower()] == "passed"


@pytest.mark.parametrize("runtime", ["tf2", "tf1", "py2"])
def test_device_cpu_hides_the_card_that_a_script_chose(compare, program, expect, runtime):
    start = CHOOSES_A_CARD + "assert not sees_card\nwith tf.device('/gpu:0'):\n    tf.Variable(0.0)\n"
    expect(compare(program(start + OLD), program(start + NEW), runtime, device="cpu"), "equivalent")


def test_a_full_card_is_no_verdict_on_the_rewrite(compare, program, expect, leg):
    old, new = program(CHOOSES_A_CARD + OLD), program(CHOOSES_A_CARD + FILLS_THE_CARD + NEW)
    result = compare(old, new, **leg)
    expect(result, "equivalent")
    assert result.devices == {"cpu": "passed", "gpu": "skipped"}
    assert result.device_notes == {"gpu": "the GPU has too little free memory"}
    with pytest.raises(UserError, match="too little free memory"):
        compare(old, new, **{**leg, "device": "gpu"})


def test_a_script_that_hides_the_device_skips_the_leg(compare, program, expect, leg):
    hiding = "tf.config.experimental.list_physical_devices = lambda: []\n"
    result = compare(program(hiding + OLD), program(hiding + NEW), **leg)
    expect(result, "equivalent", "own choice of cards")
    assert result.devices[leg["accelerator"].lower()] == "skipped"


def test_an_original_that_rounds_otherwise_on_the_device_is_only_noted(compare, program, expect, leg):
    # A kernel's rounding cannot be ordered, so a function that knows its pass stands in for it.
    drift = """
import sys, traceback
def on_device():
    frames = [frame for top in sys._current_frames().values() for frame, _ in traceback.walk_stack(top)]
    return any(frame.f_code.co_name == "_run_pass" and frame.f_locals.get("device") for frame in frames)
@tf.autograph.experimental.do_not_convert
def drift(line):
    return [tf.reshape(tf.py_func(lambda x: x + np.float32(on_device()), [parse(line)[1]], tf.float32), [])]
"""
    old = drift + "train(tf.train.batch(drift(lines(FILES[:1], shuffle=False, num_epochs=1)), 4), 1)"
    new = drift + "train(first(tf.data.TextLineDataset(FILES[:1]).map(drift).batch(4, True)), 1)"
    expect(
        compare(program(old), program(new), **leg),
        "equivalent",
        "The old pipeline itself gives 0. on CPU and 1.",
    )
