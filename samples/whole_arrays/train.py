"""Fits a line to arrays that are handed straight to a batcher. It reads no file."""

import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_v2_behavior()

rng = np.random.RandomState(0)
points = rng.normal(size=[50, 2]).astype(np.float32)
heights = points.dot([2.0, -1.0]).astype(np.float32)

# enqueue_many: each row is one example.
point_batch, height_batch = tf.train.shuffle_batch(
    [points, heights], batch_size=10, capacity=60, min_after_dequeue=30, enqueue_many=True)

slope = tf.get_variable("slope", [2], initializer=tf.zeros_initializer())
loss = tf.reduce_mean(tf.square(tf.reduce_sum(point_batch * slope, 1) - height_batch))
step = tf.train.GradientDescentOptimizer(0.1).minimize(loss)

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    coord = tf.train.Coordinator()
    threads = tf.train.start_queue_runners(coord=coord)
    losses = [sess.run([loss, step])[0] for _ in range(40)]
    coord.request_stop()
    coord.join(threads)
print("%d steps, loss %.3f -> %.3f" % (len(losses), losses[0], losses[-1]))
