"""The half of `pipelines.py` that runs in the interpreter with TensorFlow, which may be as old as 3.7."""

import importlib
import json
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

AUTOTUNE = tf.data.experimental.AUTOTUNE
SOURCES = {
    "small_records": tf.data.TFRecordDataset,
    "table": tf.data.TextLineDataset,
    "augmented": partial(tf.data.FixedLengthRecordDataset, record_bytes=4800),
    "photos": tf.data.TFRecordDataset,
}


def write_examples(name: str, contents: "Iterable[bytes]") -> None:
    """Write a TFRecord file with one labelled `Example` for each content."""
    with tf.io.TFRecordWriter(name) as file:
        for number, content in enumerate(contents):
            example = tf.train.Example()
            example.features.feature["data"].bytes_list.value.append(content)
            example.features.feature["label"].int64_list.value.append(number % 10)
            file.write(example.SerializeToString())


def write_data() -> None:
    """Write the data file of each workload into the current folder."""
    random = np.random.RandomState(1)
    write_examples("small_records", (random.bytes(24 * 24) for _ in range(10000)))
    np.savetxt("table", random.randn(10000, 9), "%.3f", ",")
    np.frombuffer(random.bytes(4800 * 2000), np.uint8).tofile("augmented")
    photo = tf.image.resize_images(random.rand(12, 16, 3) * 255, [240, 320])
    with tf.Session() as session:
        write_examples("photos", [session.run(tf.image.encode_jpeg(tf.cast(photo, tf.uint8)))] * 500)


def by_hand(name: str, calls: "int | None") -> Any:
    """Return a workload's batch, built by the usual advice: shuffle the records, map, batch, prefetch."""
    legacy = importlib.import_module("queues")
    dataset = SOURCES[name](name).repeat().shuffle(1500).map(getattr(legacy, f"parse_{name}"), calls)
    dataset = dataset.batch(legacy.BATCH, drop_remainder=True).prefetch(AUTOTUNE)
    return tf.data.make_one_shot_iterator(dataset).get_next()


def batches_per_second(build: "Callable[[], Any]", seconds: float) -> float:
    """Build a pipeline in a new graph, warm it up, and return its rate over some seconds."""
    with tf.Graph().as_default(), tf.Session() as session:
        fetch, coordinator = session.make_callable([tensor.op for tensor in build()]), tf.train.Coordinator()
        runners = tf.train.start_queue_runners(session, coordinator)
        for _ in range(15):  # Until the buffers have settled.
            fetch()
        count, start = 0, time.perf_counter()
        while time.perf_counter() < start + seconds:
            fetch()
            count += 1
        elapsed = time.perf_counter() - start
        coordinator.request_stop()
        coordinator.join(runners)
    return count / elapsed


def ratios(name: str, seconds: float, rounds: int) -> "dict[str, float]":
    """Return the median speed of each form of a workload, over that of the fastest queues."""

    def built_by(module: str, threads: int) -> "Callable[[], Any]":
        return partial(getattr(importlib.import_module(module), name), name, threads)

    threads = max((1, 2, 4, 8), key=lambda count: batches_per_second(built_by("queues", count), seconds))
    forms = {
        "queues": built_by("queues", threads),
        "by hand": partial(by_hand, name, None),
        "by hand, AUTOTUNE": partial(by_hand, name, AUTOTUNE),
        "fix": built_by("plain", threads),
        "fix --vectorize": built_by("vectorized", threads),
    }
    rates = np.array(
        [[batches_per_second(build, seconds) for build in forms.values()] for _ in range(rounds)]
    )
    medians = np.median(rates / rates[:, :1], axis=0)
    return {form: float(medians[n]) for n, form in enumerate(forms)}


if __name__ == "__main__":
    sys.path.insert(0, ".")
    tf.disable_v2_behavior()
    write_data()
    print(json.dumps([tf.__version__, {n: ratios(n, float(sys.argv[1]), int(sys.argv[2])) for n in SOURCES}]))
