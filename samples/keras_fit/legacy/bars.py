"""Noisy bars in TFRecord shards, read through queues. The label says which row is bright."""

import os

import numpy as np
import tensorflow as tf

SIDE = 6
SHARDS, PER_SHARD = 4, 24


def shard_names(folder):
    return [os.path.join(folder, "bars-%d.tfrecord" % n) for n in range(SHARDS)]


def make_data(folder):
    rng = np.random.RandomState(0)
    for name in shard_names(folder):
        with tf.io.TFRecordWriter(name) as writer:
            for _ in range(PER_SHARD):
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
    image = tf.reshape(tf.decode_raw(features["pixels"], tf.uint8), [SIDE, SIDE])
    return tf.to_float(image) / 255.0, features["label"]


def inputs(folder, batch_size, num_epochs):
    filename_queue = tf.train.string_input_producer(shard_names(folder), num_epochs=num_epochs)
    image, label = read_example(filename_queue)
    images, labels = tf.train.shuffle_batch([image, label], batch_size, capacity=48, min_after_dequeue=24)
    return tf.reshape(images, [batch_size, SIDE * SIDE]), tf.one_hot(labels, SIDE)
