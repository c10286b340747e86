"""Trains in a session, on TensorFlow 1.15."""

import tempfile

import tensorflow as tf

import bars

with tempfile.TemporaryDirectory() as folder:
    bars.make_data(folder)
    images, labels = bars.inputs(folder, batch_size=8, num_epochs=5)
    loss = tf.losses.softmax_cross_entropy(labels, tf.layers.dense(images, bars.SIDE))
    step = tf.train.GradientDescentOptimizer(0.5).minimize(loss)
    with tf.train.MonitoredSession() as sess:
        losses = []
        while not sess.should_stop():
            losses.append(sess.run([loss, step])[0])
print("%d steps, loss %.3f -> %.3f" % (len(losses), losses[0], losses[-1]))
