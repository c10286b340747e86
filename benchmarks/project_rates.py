"""The half of `real_projects.py` that runs in an interpreter with TensorFlow, which may be Python 2.7.

    project_rates.py PROJECT DATA            writes the project's data
    project_rates.py PROJECT DATA COUNTER    takes its batches, from the code in the current folder

The second keeps the number of examples so far in the file COUNTER, and runs until it is killed. It prints the
seconds to the first batch.
"""

import mmap
import os
import struct
import sys
import time

import tensorflow.compat.v1 as tf

sys.path[:1] = [os.getcwd(), os.path.join(os.path.dirname(os.path.abspath(__file__)), "fixtures")]
import projects  # noqa: E402 - It is found on that path.


def serve(project, data, counter):
    """Take a project's batches for ever, in a session, and count their examples."""
    batch, size = project(data, False)
    if hasattr(batch, "element_spec"):
        batch = tf.data.make_one_shot_iterator(batch).get_next()
    tensors = [tensor for tensor in tf.nest.flatten(batch) if isinstance(tensor, tf.Tensor)]
    with tensors[0].graph.as_default():
        session = tf.Session()
        session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        start = time.time()
        tf.train.start_queue_runners(session)
    # As targets the ops all run. Behind a `tf.group`, TensorFlow drops those whose values nobody reads.
    step = session.make_callable([tensor.op for tensor in tensors])
    step()
    sys.stdout.write("\nfirst batch %f\n" % (time.time() - start))
    sys.stdout.flush()
    count = 0
    while True:
        step()
        count += size
        struct.pack_into("q", counter, 0, count)


def main(name, data, counter=None):
    """Write the project's data, or take its batches if there is a counter."""
    if tf.__version__.startswith("2."):
        projects.run_as_version_1()
    if counter is None:
        getattr(projects, name)(data, True)
        return
    with open(counter, "r+b") as file:
        serve(getattr(projects, name), data, mmap.mmap(file.fileno(), 0))


if __name__ == "__main__":
    main(*sys.argv[1:])
