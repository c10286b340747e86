"""Fits a classifier to noisy bars that are stored in TFRecord shards."""

import argparse
import os
import tempfile

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

SIDE = 6
SHARDS = 3


def shard_names(folder):
    return [os.path.join(folder, "bars-%d.tfrecord" % n) for n in range(SHARDS)]


def make_data(folder):
    """The label says which row of the picture is bright."""
    rng = np.random.RandomState(0)
    for name in shard_names(folder):
        with tf.io.TFRecordWriter(name) as writer:
            for _ in range(20):
                label = rng.randint(SIDE)
                pixels = rng.randint(0, 60, [SIDE, SIDE]).astype(np.uint8)
                pixels[label] += 180
                example = tf.train.Example()
                example.features.feature["pixels"].bytes_list.value.append(pixels.tobytes())
                example.features.feature["label"].int64_list.value.append(label)
                writer.write(example.SerializeToString())


def read_example(filename_queue):
    reader = tf.TFRecordReader()
    _, record = reader.read(filename_queue)
    features = tf.parse_single_example(record, {
        "pixels": tf.FixedLenFeature([], tf.string),
        "label": tf.FixedLenFeature([], tf.int64),
    })
    image = tf.reshape(tf.decode_raw(features["pixels"], tf.uint8), [SIDE, SIDE, 1])
    # A bar looks the same in a mirror, so the label holds.
    image = tf.image.random_flip_left_right(image)
    return tf.cast(image, tf.float32) / 255.0, features["label"]


def inputs(folder, batch_size, num_epochs):
    filename_queue = tf.train.string_input_producer(shard_names(folder), num_epochs=num_epochs)
    image, label = read_example(filename_queue)
    return tf.train.shuffle_batch([image, label], batch_size, capacity=48, min_after_dequeue=24)


def train(folder):
    images, labels = inputs(folder, batch_size=8, num_epochs=5)
    weights = tf.get_variable("weights", [SIDE * SIDE, SIDE], initializer=tf.zeros_initializer())
    logits = tf.matmul(tf.reshape(images, [-1, SIDE * SIDE]), weights)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, logits)
    step = tf.train.GradientDescentOptimizer(0.5).minimize(loss)

    losses = []
    with tf.Session() as sess:
        sess.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        coord = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(sess, coord)
        try:
            while True:
                losses.append(sess.run([loss, step])[0])
        except tf.errors.OutOfRangeError:
            pass
        finally:
            coord.request_stop()
            coord.join(threads)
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
