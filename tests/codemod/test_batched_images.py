"""`--vectorize` augments small images a batch at a time, with a draw for each image."""

import ast

import pytest

READ = """
def read(queue):
    class Example(object):
        pass
    example = Example()
    example.side = 2
    example.key, record = tf.FixedLengthRecordReader(12).read(queue)
    example.image = tf.reshape(tf.decode_raw(record, tf.uint8), [example.side, example.side, 3])
    return example

def batches(image):
    return tf.train.batch([image], 12)

def inputs():
    example = read(tf.train.string_input_producer(lab.PIXELS, None, False))
    image = tf.to_float(example.image)
    image = {}
    return batches(image)
"""
# For each of the twelve images, how many outcomes it has; and how many of those the first batch shows.
COUNT = """
seen = np.array(lab.fetch(inputs(), 60)).reshape(60, 12, -1)
print([len(np.unique(seen[:, n], axis=0)) for n in range(12)])
print(len({(seen[:, n] == seen[0, n]).all(1).tobytes() for n in range(12)}) > 1 or seen[:, 0].std(0).max() > 0
      and np.corrcoef(seen[:, 0, 0], seen[:, 1, 0])[0, 1] ** 2 < 0.5)
"""


@pytest.mark.parametrize("runtime", ["tf2", "tf1", "py2"])
@pytest.mark.parametrize(
    ("step", "helper", "outcomes"),
    [
        ("tf.random_crop(image, [1, 1, 3])", "random_crop_batch", 4),
        ("tf.image.random_flip_left_right(image)", "random_flip_batch", 2),
        ("tf.image.random_brightness(image, max_delta=9)", "random_brightness_batch", 60),
        ("tf.image.random_contrast(image, 0.2, upper=1.8)", "random_contrast_batch", 60),
    ],
    ids=["crop", "flip", "brightness", "contrast"],
)
def test_each_image_has_a_draw_of_its_own(workshop, runtime, step, helper, outcomes):
    workshop.write(READ.format(step) + COUNT).fix(vectorize=True)
    assert f"return {helper}(image" in workshop.read()
    counts, are_apart = map(ast.literal_eval, workshop.run(runtime)[0].splitlines())
    assert (max(counts), are_apart) == (outcomes, True)


@pytest.mark.parametrize("runtime", ["tf2", "tf1"])
def test_fixed_steps_give_the_old_values(workshop, runtime):
    step = "tf.image.per_image_standardization(tf.image.resize_image_with_crop_or_pad(image, 1, 3))"
    workshop.write(READ.format(step) + "print(np.round(lab.fetch(inputs(), 2), 3).tolist())")
    workshop.check_migrates(runtime, vectorize=True)
    assert ".unbatch()" in workshop.read()


def test_the_helpers_run_on_tensorflow_2_itself(workshop):
    step = "tf.image.random_flip_left_right(tf.random_crop(image, [1, 2, 3]))"
    workshop.write(READ.format(step) + COUNT).fix(vectorize=True, tf2=True)
    assert max(ast.literal_eval(workshop.run()[0].splitlines()[0])) == 4


def test_a_helper_that_others_need_for_one_example_is_copied(workshop):
    other = "lab.show(read(tf.train.string_input_producer(lab.PIXELS, 1, False)).image, 2)\n"
    workshop.write(
        READ.format("tf.image.random_brightness(image, 1e-9) + 1") + other + "lab.show(inputs(), 1)"
    )
    workshop.check_migrates(vectorize=True)
    assert "example = read_batch(" in workshop.read()


@pytest.mark.parametrize(
    "step",
    [
        "tf.image.random_flip_left_right(image, seed=1)",
        "tf.image.random_flip_left_right(image) + tf.random_uniform([])",
        "tf.image.random_flip_left_right(tf.reshape(tf.tile(image, [32, 32, 1]), [64, 64, 3]))",
    ],
    ids=["a seed", "another draw", "large"],
)
def test_stays_per_example(workshop, step):
    workshop.write(READ.format(step) + "lab.show(inputs())").fix(vectorize=True)
    assert "tf.image.random_flip_left_right(" in workshop.read()
    assert "_batch(" not in workshop.read()
