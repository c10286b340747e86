import tempfile

import tensorflow as tf

import net
import stripes

slim = tf.contrib.slim

tf.app.flags.DEFINE_integer('steps', 60, 'How many batches to train on.')
FLAGS = tf.app.flags.FLAGS


def main(_):
    folder = tempfile.mkdtemp()
    stripes.make_data(folder)
    images, labels = stripes.load_batch(folder, 16)
    loss = tf.losses.softmax_cross_entropy(labels, net.net(images, stripes.SIDE))
    tf.summary.scalar('loss', loss)
    train_op = slim.learning.create_train_op(loss, tf.train.AdamOptimizer(0.01))
    summaries = tf.summary.merge_all()
    with tf.Session() as sess:
        sess.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        coord = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(sess, coord)
        losses = [sess.run([train_op, summaries])[0] for _ in range(FLAGS.steps)]
        coord.request_stop()
        coord.join(threads)
    tf.gfile.DeleteRecursively(folder)
    print('loss %.3f -> %.3f' % (losses[0], losses[-1]))


if __name__ == '__main__':
    tf.app.run()
