"""Small PNG images whose label says which row is bright, and slim's description of them."""
import os

import numpy as np
import tensorflow as tf

slim = tf.contrib.slim

SIDE = 8
COUNT = 64


def make_data(folder):
    path = os.path.join(folder, 'stripes.tfrecord')
    with tf.Graph().as_default(), tf.Session() as sess, tf.python_io.TFRecordWriter(path) as writer:
        pixels = tf.placeholder(tf.uint8, [SIDE, SIDE, 3])
        png = tf.image.encode_png(pixels)
        for n in range(COUNT):
            image = np.random.RandomState(n).randint(0, 64, (SIDE, SIDE, 3))
            image[n % SIDE] = 255
            example = tf.train.Example()
            fields = example.features.feature
            fields['image/encoded'].bytes_list.value.append(sess.run(png, {pixels: image}))
            fields['image/class/label'].int64_list.value.append(n % SIDE)
            writer.write(example.SerializeToString())


def get_split(folder):
    keys_to_features = {
        'image/encoded': tf.FixedLenFeature((), tf.string),
        'image/format': tf.FixedLenFeature((), tf.string, default_value='png'),
        'image/class/label': tf.FixedLenFeature([], tf.int64),
    }
    items_to_handlers = {
        'image': slim.tfexample_decoder.Image(shape=[SIDE, SIDE, 3]),
        'label': slim.tfexample_decoder.Tensor('image/class/label'),
    }
    return slim.dataset.Dataset(
        data_sources=os.path.join(folder, '*.tfrecord'),
        reader=tf.TFRecordReader,
        decoder=slim.tfexample_decoder.TFExampleDecoder(keys_to_features, items_to_handlers),
        num_samples=COUNT,
        items_to_descriptions={})


def load_batch(folder, batch_size):
    provider = slim.dataset_data_provider.DatasetDataProvider(get_split(folder))
    image, label = provider.get(['image', 'label'])
    image = tf.image.random_flip_left_right(tf.to_float(image) / 255)
    images, labels = tf.train.batch([image, label], batch_size, num_threads=2)
    return images, slim.one_hot_encoding(labels, SIDE)
