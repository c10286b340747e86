"""Tells red pictures from green and blue ones, given a list of PNG paths and a list of labels."""

import argparse
import os
import tempfile

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

COLOURS = ["red", "green", "blue"]
PER_COLOUR = 12
SIDE, CROP = 10, 8


def list_images(folder):
    paths, labels = [], []
    for label, colour in enumerate(COLOURS):
        for n in range(PER_COLOUR):
            paths.append(os.path.join(folder, "%s-%02d.png" % (colour, n)))
            labels.append(label)
    return paths, labels


def make_data(folder):
    rng = np.random.RandomState(0)
    with tf.Graph().as_default(), tf.Session() as sess:
        pixels = tf.placeholder(tf.uint8, [SIDE, SIDE, 3])
        png = tf.image.encode_png(pixels)
        for path, label in zip(*list_images(folder)):
            picture = rng.randint(0, 100, [SIDE, SIDE, 3])
            picture[..., label] += 120
            with open(path, "wb") as file:
                file.write(sess.run(png, {pixels: picture}))


def inputs(folder, batch_size):
    paths, labels = list_images(folder)
    path, label = tf.train.slice_input_producer([paths, labels], shuffle=True)
    image = tf.image.decode_png(tf.read_file(path), channels=3)
    image.set_shape([SIDE, SIDE, 3])
    image = tf.random_crop(image, [CROP, CROP, 3])
    image = tf.cast(image, tf.float32) / 255.0
    image = tf.image.random_brightness(image, 0.1)
    return tf.train.batch([image, label], batch_size=batch_size)


def train(folder, steps=40):
    images, labels = inputs(folder, batch_size=6)
    weights = tf.get_variable("weights", [3, len(COLOURS)], initializer=tf.zeros_initializer())
    logits = tf.matmul(tf.reduce_mean(images, [1, 2]), weights)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    step = tf.train.GradientDescentOptimizer(1.0).minimize(loss)

    with tf.train.MonitoredTrainingSession() as sess:
        losses = [sess.run([loss, step])[0] for _ in range(steps)]
    print("%d steps, loss %.3f -> %.3f" % (len(losses), losses[0], losses[-1]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", help="read this folder instead of making data")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if not args.data_dir:
            make_data(scratch)
        train(args.data_dir or scratch)


if __name__ == "__main__":
    main()
