"""Reads one epoch of `legacy/bars.py`, as `fix --distribute` leaves it, through two workers of the service.

Each worker is a process of its own on this machine. `make demo-workers` rewrites the sample and runs this.
"""

import multiprocessing
import tempfile
from collections import Counter

import loopback

# The workers import this file too, and are inside already.
if __name__ == "__main__":
    loopback.isolate()

import tensorflow as tf

import bars

service = tf.data.experimental.service


def work(dispatcher, ready):
    worker = service.WorkerServer(service.WorkerConfig(dispatcher_address=dispatcher))
    ready.wait()
    worker.join()


def examples(dataset):
    return Counter((image.tobytes(), label.tobytes()) for image, label in dataset.unbatch().as_numpy_iterator())


def main(folder):
    bars.make_data(folder)
    dataset = bars.inputs(folder, batch_size=8, num_epochs=1)
    dispatcher, spawning = service.DispatchServer(), multiprocessing.get_context("spawn")
    ready, address = spawning.Barrier(3), dispatcher.target.split("://")[1]
    workers = [spawning.Process(target=work, args=(address, ready), daemon=True) for _ in range(2)]
    for each in workers:
        each.start()
    ready.wait(timeout=300)
    served = examples(dataset.apply(service.distribute(service.ShardingPolicy.DYNAMIC, dispatcher.target)))
    for each in workers:
        each.kill()
    if served != examples(dataset):
        raise SystemExit("the workers gave other examples than one process does")
    print(f"2 workers gave {served.total()} examples, {len(served)} of them distinct")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
