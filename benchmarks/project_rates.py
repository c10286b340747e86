"""The half of `real_projects.py` that runs in the interpreter with TensorFlow 1.15, which may be Python 2.7.

It takes a project's function, a folder for data, seconds, and the folders of its forms. Each runs in a fork.
A shared machine's speed drifts, so the forks take short turns, and are frozen in between.
"""

import json
import multiprocessing
import os
import resource
import signal
import sys
import time

import tensorflow as tf
import tensorflow.contrib.slim  # Once, and not in each fork.

sys.path.insert(0, os.path.join(os.path.dirname(os.path.abspath(__file__)), "fixtures"))
import projects

TURN, WARM_UP = 0.25, 1.5


def cpu_time(pid):
    """Return the seconds of CPU time that a process has used."""
    with open(os.path.join("/proc", str(pid), "stat")) as file:
        fields = file.read().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / float(os.sysconf("SC_CLK_TCK"))


def serve(build, count, is_done, sender):
    """Take batches until told to end, and send the time to the first batch and the peak memory."""
    tensors, size = build()
    flat = [tensor for tensor in tf.nest.flatten(tensors) if isinstance(tensor, tf.Tensor)]
    with flat[0].graph.as_default():
        step, session = tf.group(*flat), tf.Session()
        session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        start = time.time()
        tf.train.start_queue_runners(session)
    session.run(step)
    sender.send(time.time() - start)
    while not is_done.value:
        session.run(step)
        count.value += size
    used = -1
    while cpu_time(os.getpid()) - used > 0.1:  # Beside a model, the buffers of both forms are full.
        used = cpu_time(os.getpid())
        time.sleep(0.5)
    sender.send(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3)
    os._exit(0)  # The runners' threads are still waiting.


class Fork:
    """A process that reads one pipeline, and is frozen except during its turns."""

    def __init__(self, build):
        self.count, self.is_done = multiprocessing.RawValue("l"), multiprocessing.RawValue("b")
        self.receiver, sender = multiprocessing.Pipe(False)
        self.process = multiprocessing.Process(target=serve, args=(build, self.count, self.is_done, sender))
        self.process.start()
        sender.close()
        self.first = self.receiver.recv()
        self.take_turn(WARM_UP)  # Uses up what was prefetched.
        self.count.value, self.seconds, self.used = 0, 0, cpu_time(self.process.pid)

    def take_turn(self, seconds):
        """Let the process run for some seconds, freeze it again, and return the time that passed."""
        start = time.time()
        os.kill(self.process.pid, signal.SIGCONT)
        time.sleep(seconds)
        os.kill(self.process.pid, signal.SIGSTOP)
        return time.time() - start

    def finish(self):
        """End the process, and return its rate, cores, time to the first batch, and memory."""
        count, used = self.count.value, cpu_time(self.process.pid) - self.used
        self.is_done.value = True
        os.kill(self.process.pid, signal.SIGCONT)
        megabytes = self.receiver.recv()
        self.process.join()
        return {
            "rate": count / self.seconds,
            "cores": used / self.seconds,
            "first": self.first,
            "megabytes": megabytes,
        }


def measure(builds, seconds):
    """Run each pipeline in a fork, in turns, for `seconds` each. Return the figures of each."""
    forks = []
    try:
        forks.extend(Fork(build) for build in builds)
        for fork in forks * int(seconds / TURN):
            fork.seconds += fork.take_turn(TURN)
        return [fork.finish() for fork in forks]
    finally:
        for child in multiprocessing.active_children():  # A frozen one would outlive an error.
            os.kill(child.pid, signal.SIGKILL)


def limit(parts):
    """Build a pipeline of the decoders alone, from memory, as an upper bound. Return its batch and size."""

    def decode(*contents):
        return [tf.reshape(part[0](contents[at]), [-1])[0] for at, part in enumerate(parts)]

    per_element = len(parts[0][1]) if isinstance(parts[0][1], list) else 1
    dataset = tf.data.Dataset.from_tensors(tuple(content for _, content in parts)).repeat()
    dataset = dataset.map(decode, num_parallel_calls=32).batch(32).prefetch(1)
    return dataset.make_one_shot_iterator().get_next(), 32 * per_element


def form(project, data, folder):
    """Build a project's pipeline from the code in `folder`. Return its batch and the batch's size."""
    os.chdir(folder)
    sys.path.insert(0, folder)
    return project(data, False)


def main(name, data, seconds, *folders):
    """Return the figures of a project's upper bound, or None, and then of the form in each folder."""
    project = getattr(projects, name)
    builds = [lambda folder=folder: form(project, data, folder) for folder in folders]
    if project is projects.ptb:  # It decodes nothing, and needs no files.
        return [None] + measure(builds, float(seconds))  # noqa: RUF005 - Python 2.7 has no star here
    builds.insert(0, lambda: limit(project(data, True)))
    return measure(builds, float(seconds))


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:])))
