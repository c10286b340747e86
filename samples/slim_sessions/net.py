import tensorflow as tf
import tensorflow.contrib.slim as slim


def net(images, classes):
    with tf.variable_scope('net'), slim.arg_scope([slim.conv2d], normalizer_fn=slim.batch_norm):
        features = slim.max_pool2d(slim.conv2d(images, 8, 3), [1, 2], [1, 2])
        features = tf.layers.dense(slim.flatten(features), 16, tf.nn.tanh,
                                   kernel_initializer=tf.contrib.layers.xavier_initializer())
        return slim.fully_connected(features, classes, activation_fn=None)
