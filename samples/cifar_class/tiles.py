"""Reads tiles in the layout of CIFAR-10: a label byte, then the red, green and blue planes."""

import os

import tensorflow.compat.v1 as tf

SIDE = 8
CLASSES = 3
RECORD_BYTES = 1 + 3 * SIDE * SIDE


def file_names(folder, training):
    names = ["train_1.bin", "train_2.bin"] if training else ["test.bin"]
    return [os.path.join(folder, name) for name in names]


class Tiles(object):
    def __init__(self, folder, training):
        self.training = training
        self.filenames = file_names(folder, training)

    def read(self, filename_queue):
        reader = tf.FixedLengthRecordReader(record_bytes=RECORD_BYTES)
        _, value = reader.read(filename_queue)
        record = tf.decode_raw(value, tf.uint8)
        label = tf.cast(record[0], tf.int32)
        planes = tf.reshape(record[1:], [3, SIDE, SIDE])
        # From [depth, height, width] to [height, width, depth].
        image = tf.cast(tf.transpose(planes, [1, 2, 0]), tf.float32)
        return image, label

    def preprocess(self, image):
        if self.training:
            image = tf.image.random_flip_left_right(image)
            image = tf.image.random_contrast(image, 0.8, 1.2)
        return tf.image.per_image_standardization(image)

    def batches(self, batch_size):
        filename_queue = tf.train.string_input_producer(self.filenames, shuffle=self.training)
        image, label = self.read(filename_queue)
        image = self.preprocess(image)
        if self.training:
            images, labels = tf.train.shuffle_batch(
                [image, label], batch_size, capacity=20 + 3 * batch_size, min_after_dequeue=20, num_threads=2)
        else:
            images, labels = tf.train.batch([image, label], batch_size)
        return images, labels
