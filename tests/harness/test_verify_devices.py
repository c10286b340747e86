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
    def kinds(runtime):
        runs = runs_for(Request(Target("main.py"), project, project), runtime)
        runs.survey()
        return runs.runtimes["old"].kinds

    return kinds


@pytest.fixture(params=[("tf2", "XLA_CPU"), ("tf1", "XLA_CPU"), ("tf2", "GPU"), ("tf1", "GPU")], ids="-".join)
def leg(request, visible):
    runtime, kind = request.param
    if kind == "GPU" and kind not in visible(runtime):
        pytest.skip("TensorFlow sees no GPU")
    return {"runtime": runtime, "accelerator": kind, "device": "all"}


def test_a_right_migration_passes_on_the_device(compare, program, expect, leg):
    result = compare(program(OLD), program(NEW), **leg)
    expect(result, "equivalent")
    # A stand-in is never called a GPU.
    assert result.devices == {"cpu": "passed", "gpu": "skipped", leg["accelerator"].lower(): "passed"}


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
    assert result.device_notes == {"gpu": "TensorFlow sees no GPU"}
    with pytest.raises(UserError, match="sees no GPU"):
        compare(program(OLD), program(NEW), device="gpu")


def test_a_script_that_hides_the_devices_still_gets_the_leg(compare, program, expect, leg):
    hiding = (
        "import os\nseen = os.environ.get('CUDA_VISIBLE_DEVICES')\nos.environ['CUDA_VISIBLE_DEVICES'] = '7'\n"
    )
    check = "\nassert os.environ.get('CUDA_VISIBLE_DEVICES') == seen"
    result = compare(program(hiding + OLD + check), program(hiding + NEW + check), **leg)
    expect(result, "equivalent")
    assert result.devices[leg["accelerator"].lower()] == "passed"


def test_an_original_that_rounds_otherwise_on_the_device_is_only_noted(compare, program, expect, leg):
    # A kernel's rounding cannot be ordered, so a function that knows its pass stands in for it.
    drift = """
import sys, traceback
def on_device():
    frames = [each for top in sys._current_frames().values() for each, _ in traceback.walk_stack(top)]
    return any(each.f_code.co_name == "_run" and each.f_locals.get("device") for each in frames)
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
