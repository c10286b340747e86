"""Fits a line to the CSV logs of three stations, with one reader for each. Python 2, TensorFlow 1."""

import argparse
import os
import random
import shutil
import tempfile

import tensorflow as tf

STATIONS = ['coast', 'hill', 'valley']


def log_names(folder):
  return [os.path.join(folder, '%s.csv' % station) for station in STATIONS]


def make_data(folder):
  rng = random.Random(0)
  for name in log_names(folder):
    with open(name, 'w') as log:
      print >>log, 'wind,sun,power'
      for _ in xrange(16):
        wind, sun = rng.random(), rng.random()
        print >>log, '%.4f,%.4f,%.4f' % (wind, sun, 3 * wind + sun)


def read_row(queue):
  reader = tf.TextLineReader(skip_header_lines = 1)
  _, line = reader.read(queue)
  wind, sun, power = tf.decode_csv(line, [[0.0], [0.0], [0.0]])
  return tf.stack([wind, sun]), power


def inputs(folder, batch_size):
  queues = [tf.train.string_input_producer([name]) for name in log_names(folder)]
  rows = [read_row(queue) for queue in queues]
  return tf.train.shuffle_batch_join(rows, batch_size, capacity = 40, min_after_dequeue = 16)


def train(folder, steps = 60):
  weather, power = inputs(folder, 8)
  gain = tf.get_variable('gain', [2], initializer = tf.zeros_initializer())
  loss = tf.reduce_mean(tf.square(tf.reduce_sum(weather * gain, 1) - power))
  step = tf.train.GradientDescentOptimizer(0.3).minimize(loss)

  sess = tf.Session()
  sess.run(tf.global_variables_initializer())
  coord = tf.train.Coordinator()
  threads = tf.train.start_queue_runners(sess, coord = coord)
  losses = [sess.run([loss, step])[0] for _ in xrange(steps)]
  coord.request_stop()
  coord.join(threads)
  print '%d steps, loss %.3f -> %.3f' % (len(losses), losses[0], losses[-1])


def main():
  parser = argparse.ArgumentParser(description = __doc__)
  parser.add_argument('--data-dir', help = 'read this folder instead of making data')
  args = parser.parse_args()
  scratch = tempfile.mkdtemp()
  try:
    if not args.data_dir:
      make_data(scratch)
    train(args.data_dir or scratch)
  finally:
    shutil.rmtree(scratch)


if __name__ == '__main__':
  main()
