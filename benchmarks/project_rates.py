"""The half of `real_projects.py` that runs in the interpreter with TensorFlow 1.15, which may be Python 2.7.

It takes a project's function, a folder for data, seconds, and the folders of its forms. Each runs in a fork.
"""

import json
import multiprocessing
import os
import resource
import sys
import time

import tensorflow as tf
import tensorflow.contrib.slim  # Once, and not in each fork.

sys.path.insert(0, os.path.join(os.path.dirname(os.path.abspath(__file__)), "fixtures"))
import projects


def measure(tensors, size, seconds):
    flat = [each for each in tf.nest.flatten(tensors) if isinstance(each, tf.Tensor)]
    with flat[0].graph.as_default():
        step, session = tf.group(*flat), tf.Session()
        session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        start = time.time()
        tf.train.start_queue_runners(session)
        session.run(step)
        first = time.time() - start
        for length in (seconds / 2, seconds):  # The first stretch uses up what was prefetched.
            count, start, used = 0, time.time(), sum(os.times()[:2])
            while time.time() < start + length:
                session.run(step)
                count += size
    return {
        "rate": count / (time.time() - start),
        "cpu": (sum(os.times()[:2]) - used) / count,
        "first": first,
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3,
    }


def limit(project, data, seconds):
    """The decoders alone, on all cores, from memory."""
    parts = project(data, True)
    if not parts:
        return None

    def decode(*contents):
        return [tf.reshape(part[0](contents[at]), [-1])[0] for at, part in enumerate(parts)]

    each = len(parts[0][1]) if isinstance(parts[0][1], list) else 1
    dataset = tf.data.Dataset.from_tensors(tuple(content for _, content in parts)).repeat()
    dataset = dataset.map(decode, num_parallel_calls=32).batch(32).prefetch(1)
    return measure(dataset.make_one_shot_iterator().get_next(), 32 * each, seconds)


def form(project, data, seconds, folder):
    os.chdir(folder)
    sys.path.insert(0, folder)
    tensors, size = project(data, False)
    return measure(tensors, size, seconds)


def forked(function, *arguments):
    def run():
        sender.send(function(*arguments))
        os._exit(0)  # The runners' threads are still at work.

    receiver, sender = multiprocessing.Pipe(False)
    process = multiprocessing.Process(target=run)
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(process.exitcode)
    return receiver.recv()


if __name__ == "__main__":
    given = getattr(projects, sys.argv[1]), sys.argv[2], float(sys.argv[3])
    results = [forked(limit, *given)]
    results += [forked(form, given[0], given[1], given[2], each) for each in sys.argv[4:]]
    print(json.dumps(results))
