"""Trains with Keras on `legacy/bars.py`, as `fix --tf2` leaves it. `make demo-keras` does both."""

import tempfile

import tensorflow as tf

import bars

with tempfile.TemporaryDirectory() as folder:
    bars.make_data(folder)
    model = tf.keras.Sequential([tf.keras.layers.Dense(bars.SIDE, activation="softmax")])
    model.compile(tf.keras.optimizers.SGD(0.5), "categorical_crossentropy")
    steps = bars.SHARDS * bars.PER_SHARD // 8
    dataset = bars.inputs(folder, batch_size=8, num_epochs=None)
    losses = model.fit(dataset, epochs=5, steps_per_epoch=steps, verbose=2).history["loss"]
print(f"model.fit: loss {losses[0]:.3f} -> {losses[-1]:.3f}")
