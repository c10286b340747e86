"""Trains on `legacy/bars.py`, as `fix --distribute` leaves it, under MultiWorkerMirroredStrategy.

Each of the two workers is a process of its own on this machine. `make demo-mirrored` rewrites the sample and
runs this.
"""

import json
import multiprocessing
import os
import tempfile

import loopback

# The workers import this file too, and are inside already.
if __name__ == "__main__":
    loopback.isolate()

import tensorflow as tf

import bars

WORKERS = ["localhost:20001", "localhost:20002"]
BATCH_SIZE, STEPS = 8, 60


def work(index, folder):
    os.environ["TF_CONFIG"] = json.dumps({"cluster": {"worker": WORKERS}, "task": {"type": "worker", "index": index}})
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    batches = iter(strategy.experimental_distribute_dataset(bars.inputs(folder, BATCH_SIZE, num_epochs=None)))
    with strategy.scope():
        weights = tf.Variable(tf.zeros([bars.SIDE * bars.SIDE, bars.SIDE]))

    def gradient_of_shard(images, labels):
        with tf.GradientTape() as tape:
            losses = tf.nn.softmax_cross_entropy_with_logits(labels, images @ weights)
            loss = tf.nn.compute_average_loss(losses, global_batch_size=BATCH_SIZE)
        return loss, tape.gradient(loss, weights)

    @tf.function
    def step():
        loss, gradient = strategy.run(gradient_of_shard, next(batches))
        weights.assign_sub(strategy.reduce("SUM", gradient, axis=None))
        return strategy.reduce("SUM", loss, axis=None)

    losses = [float(step()) for _ in range(STEPS)]
    if index == 0:
        print(f"{strategy.num_replicas_in_sync} workers: loss {losses[0]:.3f} -> {losses[-1]:.3f}", flush=True)


def main(folder):
    bars.make_data(folder)
    spawning = multiprocessing.get_context("spawn")
    workers = [spawning.Process(target=work, args=(index, folder), daemon=True) for index in range(len(WORKERS))]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join(timeout=300)
    if any(worker.exitcode != 0 for worker in workers):
        raise SystemExit("a worker failed")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
