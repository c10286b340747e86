"""Trains on one input pipeline, then evaluates on a second one."""

import argparse
import tempfile

import numpy as np
import tensorflow.compat.v1 as tf

import tiles

tf.disable_v2_behavior()


def make_data(folder):
    """The label says which colour plane is bright."""
    rng = np.random.RandomState(0)
    for name in tiles.file_names(folder, True) + tiles.file_names(folder, False):
        with open(name, "wb") as file:
            for _ in range(24):
                label = rng.randint(tiles.CLASSES)
                planes = rng.randint(0, 120, [3, tiles.SIDE, tiles.SIDE]).astype(np.uint8)
                planes[label] += 100
                file.write(bytes([label]) + planes.tobytes())


def classify(images):
    with tf.variable_scope("model", reuse=tf.AUTO_REUSE):
        weights = tf.get_variable("weights", [3, tiles.CLASSES], initializer=tf.zeros_initializer())
    return tf.matmul(tf.reduce_mean(images, [1, 2]), weights)


def train(folder, steps=30):
    images, labels = tiles.Tiles(folder, training=True).batches(8)
    tf.summary.image("tiles", images)
    loss = tf.losses.sparse_softmax_cross_entropy(labels, classify(images))
    step = tf.train.GradientDescentOptimizer(0.3).minimize(loss)

    test_images, test_labels = tiles.Tiles(folder, training=False).batches(12)
    guesses = tf.argmax(classify(test_images), 1, output_type=tf.int32)
    accuracy = tf.reduce_mean(tf.cast(tf.equal(guesses, test_labels), tf.float32))

    with tf.Session() as sess:
        sess.run(tf.global_variables_initializer())
        coord = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(sess=sess, coord=coord)
        losses = [sess.run([loss, step])[0] for _ in range(steps)]
        print("accuracy %.2f" % np.mean([sess.run(accuracy) for _ in range(2)]))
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
