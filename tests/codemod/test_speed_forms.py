"""The choices that are made for speed. Each is pinned, and gives the old batches on real TensorFlow."""

import re

import pytest

RECORD = (
    "_, record = tf.FixedLengthRecordReader(12).read(tf.train.string_input_producer(lab.PIXELS, 1, False))\n"
)
BYTES = "tf.reshape(tf.decode_raw(record, tf.uint8), [2, 2, 3])"
IMAGE = f"{RECORD}image = tf.image.flip_left_right({BYTES})\n"
IN_PYTHON = "image = tf.reshape(tf.py_func(abs, [image], tf.uint8), [2, 2, 3])\n"
SHOW = "lab.show_set(tf.train.batch([image], 12{}))"


def indented(code, depth=1):
    return "".join("    " * depth + line for line in code.splitlines(keepends=True))


def calls(workshop):
    return re.findall(r"num_parallel_calls=([\w.]+)", workshop.read())


@pytest.mark.parametrize("runtime", ["tf2", "tf1", "py2"])
def test_ops_on_images_get_one_thread_under_a_parallel_map(workshop, runtime):
    assert b"Options" not in workshop.write(IMAGE + SHOW.format("")).plan().files[0].after
    workshop.check_migrates(runtime, vectorize=True)
    assert "options.experimental_threading.max_intra_op_parallelism = 1\n" in workshop.read()
    assert ".with_options(options)" in workshop.read()


SEEDED_AFTERWARDS = f"""
def read():
{indented(IMAGE)}    return image
image = tf.image.random_brightness(read(), 1e-9, seed=1)
"""


@pytest.mark.parametrize(
    ("code", "has_options"),
    [
        (IMAGE + IN_PYTHON + SHOW.format(", 4"), True),
        (IMAGE + IN_PYTHON + SHOW.format(", 2"), False),
        (IMAGE + IN_PYTHON + SHOW.format(""), False),
        (f"{RECORD}image = {BYTES}\n" + SHOW.format(""), False),
        (
            f"{RECORD}image = tf.reshape(tf.tile({BYTES}, [32, 32, 1]), [64, 64, 3])[0]\n" + SHOW.format(""),
            True,
        ),
        (SEEDED_AFTERWARDS + SHOW.format(""), False),
    ],
    ids=["enough threads", "two threads", "in order", "small", "large", "seeded afterwards"],
)
def test_ops_keep_their_threads_unless_the_map_fills_the_cores(workshop, code, has_options):
    workshop.write(code).check_migrates(vectorize=True)
    assert ("with_options" in workshop.read()) == has_options, workshop.read()


def test_tensorflow_2_needs_no_options(workshop):
    workshop.write(IMAGE + SHOW.format("")).check_migrates(tf2=True, vectorize=True)
    assert "Options" not in workshop.read()


@pytest.mark.parametrize(
    "around",
    [
        "options = 7\n{}\nprint(options)",
        "options = 7\ndef main():\n{inner}\n    print(options)\nmain()",
        "def main(options):\n{inner}\n    print(options)\nmain(7)",
    ],
    ids=["module", "global", "parameter"],
)
def test_the_owners_options_stay(workshop, around):
    code = IMAGE + SHOW.format("")
    workshop.write(around.format(code, inner=indented(code))).check_migrates(vectorize=True)
    assert ".with_options(data_options)" in workshop.read()


def test_pipelines_in_branches_each_make_their_options(workshop):
    code = indented(IMAGE + SHOW.format(""), 2)
    workshop.write(f"def main(first):\n    if first:\n{code}\n    else:\n{code}\nmain(1)\nmain(0)")
    workshop.check_migrates(vectorize=True)
    assert workshop.read().count(" options = tf.data.Options()") == 2


def test_a_choice_of_batchers_makes_the_options_once(workshop):
    workshop.write(f"""
def inputs(mixes):
{indented(IMAGE)}    if mixes:
        return tf.train.shuffle_batch([image], 12, 20, 5)
    else:
        return tf.train.batch([image], 12)
lab.show_set(inputs(True))
lab.show_set(inputs(False))
""").check_migrates("tf1", vectorize=True)
    assert workshop.read().count("with_options") == workshop.read().count("Options()") == 1


HELPER = f"""
def batched(image):
    return tf.train.batch([image], 12, {{threads}})
def inputs():
{indented(RECORD)}    {{code}}
    return batched(image)
lab.show_set(inputs())
"""
PLAIN_CLASS = 'class Holder(object):\n    """For the fields."""\n    depth = 3\n'
IN_HOLDER = f"holder = Holder(); holder.image = {BYTES}; image = holder.image"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (HELPER.format(threads=3, code=f"image = {BYTES}"), ["16"]),
        (HELPER.format(threads=1, code=f"image = {BYTES}"), ["16"]),
        (
            HELPER.format(
                threads=3, code=f"image = tf.image.decode_png(tf.image.encode_png({BYTES}))[0, 0, 0]"
            ),
            ["3"],
        ),
        (HELPER.format(threads=3, code=f"image = tf.image.random_brightness({BYTES}, 1e-9, seed=1)"), []),
        (PLAIN_CLASS + HELPER.format(threads=3, code=IN_HOLDER), ["16"]),
        # Making one runs code that is not followed.
        (
            "import argparse\nclass Holder(argparse.Action.__base__): pass\n"
            + HELPER.format(threads=1, code=IN_HOLDER),
            [],
        ),
    ],
    ids=["small examples", "one thread", "costly", "seeded", "plain record", "inherited record"],
)
def test_a_map_before_a_batching_helper_runs_in_parallel(workshop, code, expected):
    workshop.write(code).check_migrates()
    assert calls(workshop) == expected, workshop.read()


def test_readers_of_chunks_parse_on_their_own_threads(workshop):
    workshop.write("""
        class Reader(object):
            def read(self, queue):
                _, records = tf.TFRecordReader().read_up_to(queue, 2)
                return [tf.parse_example(records, lab.SPEC)["n"]]
        class Lines(Reader):
            def read(self, queue):
                _, lines = tf.TextLineReader().read_up_to(queue, 2)
                return [tf.string_to_number(lines, tf.int64)]
        reader = Reader() if len(lab.RECORDS) else Lines()
        queue = tf.train.string_input_producer(lab.RECORDS, 1)
        lab.show_set(tf.train.batch_join([reader.read(queue) for _ in range(3)], 12, enqueue_many=True))
    """).check_migrates()
    assert calls(workshop) == ["3"], workshop.read()


FLOATS = f"tf.cast({BYTES}, tf.float32)"
CHANNELS_FIRST = "tf.transpose(tf.reshape(tf.decode_raw(record, tf.uint8), [3, 2, 2]), [1, 2, 0])"


@pytest.mark.parametrize(
    ("example", "is_first"),
    [
        (BYTES, True),
        (f"tf.image.flip_up_down({FLOATS}) / 256", True),
        (f"tf.image.resize_image_with_crop_or_pad(tf.cast({CHANNELS_FIRST}, tf.int32), 1, 1)", True),
        (f"tf.image.resize_image_with_crop_or_pad({CHANNELS_FIRST}, 1, 2)", False),
        (f"{FLOATS}[0, 0, 0]", False),
        (f"{FLOATS} if len(lab.LINES) else tf.reduce_max({FLOATS})", False),
        (f"tf.image.random_brightness({FLOATS}, 1e-9, seed=1) > 50.5", False),
    ],
    ids=["as large", "larger", "cropped and widened", "cropped", "unknown", "one way is unknown", "seeded"],
)
def test_records_are_shuffled_first_if_their_examples_are_no_smaller(workshop, example, is_first):
    workshop.write(f"{RECORD}lab.show_set(tf.train.shuffle_batch([{example}], 4, 20, 5))")
    workshop.check_migrates()
    fixed = workshop.read()
    assert (fixed.index(".shuffle(20") < fixed.index(".map(")) == is_first, fixed


@pytest.mark.parametrize(("other", "is_split"), [("tf.stop_gradient", True), ("tf.image.decode_png", False)])
def test_a_decoder_is_costly_under_any_name(workshop, other, is_split):
    workshop.write(f"""
step = tf.identity if lab.PIXELS else {other}
{RECORD}image = tf.cast({BYTES}, tf.float32) * 2
top = step(tf.reduce_max(image))
lab.show(tf.train.batch([top], 12))
""").check_migrates(vectorize=True)
    assert ("unbatch" in workshop.read()) == is_split


COUNTS = """
import functools, time
seen = []
def count(image):
    time.sleep(int(image.flat[0]) / 5000.)  # In parallel, a later example would overtake.
    seen.append(1)
    return np.int64(len(seen))
def number(image):
    return tf.reshape(tf.py_func(count, [image], tf.int64), [])
def build(self, image):
    self.n = number(image)
"""
EMPTY = "class Step(object): pass\n"
WHOLE = "class Step(object):\n    def __init__(self, n): self.n = n\n    def __call__(self, n): return n\n"


@pytest.mark.parametrize(
    ("patched", "use"),
    [
        (EMPTY + "Step.__init__ = build", "Step(image).n"),
        (EMPTY + "for name in ['__init__']: setattr(Step, name, build)", "Step(image).n"),
        (WHOLE + "Step.__init__ = build", "Step(image).n"),
        (WHOLE + "Step.__call__ = functools.partial(number)\nstep = Step(0)", "step(image)"),
        (
            WHOLE + "def run(self, image): return number(image)\nStep.__call__ = run\nstep = Step(0)",
            "tf.map_fn(step, image[None], tf.int64)",
        ),
    ],
    ids=["added", "added by name", "replaced", "partial", "handed on"],
)
def test_a_class_that_is_changed_from_outside_stays_in_order(workshop, patched, use):
    workshop.write(f"{COUNTS}{patched}\n{IMAGE}lab.show(tf.train.batch([image, {use}], 12))").check_migrates()
    assert not calls(workshop)


SEEDED_ON_FILES = """
[name] = tf.train.slice_input_producer([lab.WHOLE], 2, False)
n = tf.string_to_number(tf.read_file(name))
one, other = n + tf.random_uniform([], seed=3), n + tf.random_uniform([], seed=3)
lab.show(tf.train.batch([one, other], 4))
"""


@pytest.mark.parametrize("runtime", ["tf2", "tf1"])
def test_files_are_read_in_parallel_ahead_of_seeded_ops(workshop, runtime):
    workshop.write(SEEDED_ON_FILES).check_migrates(runtime, vectorize=True)
    assert re.search(r"num_parallel_calls=16\)\s*\.map\(augment\)", workshop.read()), workshop.read()


def test_threads_from_a_setting_count_as_enough(workshop):
    setting = "import argparse\nsettings = argparse.Namespace(threads=4)\n"
    workshop.write(setting + IMAGE + IN_PYTHON + SHOW.format(", settings.threads")).check_migrates(
        vectorize=True
    )
    assert "with_options" in workshop.read()
