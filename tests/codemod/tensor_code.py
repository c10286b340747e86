"""Makes random per-example tensor code. Sizes often equal the batch's, where a wrong axis goes unseen."""

import math
import random

SOURCES = [
    (
        "lab.PIXELS",
        "tf.FixedLengthRecordReader(12)",
        ["x = tf.to_float(tf.decode_raw(record, tf.uint8))", "x.set_shape([12])"],
        (12,),
    ),
    (
        "lab.RECORDS",
        "tf.TFRecordReader()",
        [
            'spec = {"pixels": tf.FixedLenFeature([], tf.string), "n": tf.FixedLenFeature([1], tf.int64)}',
            "parsed = tf.parse_single_example(record, spec)",
            'x = tf.reshape(tf.decode_raw(parsed["pixels"], tf.uint8), [12])',
            'x = tf.cast(x, tf.float32) + tf.to_float(parsed["n"])',
        ],
        (12,),
    ),
    (
        "lab.TABLES",
        "tf.TextLineReader(1)",
        ["a, b = tf.decode_csv(record, [[0.0], [0.0]])", "x = tf.stack([a, b, a * b])"],
        (3,),
    ),
]


class TensorCode:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.files, self.reader, lines, self.shape = self.random.choice(SOURCES)
        self.lines = list(lines)
        # Whether the code does something that would go wrong on a batch.
        self.has_trap = False

    def axis(self, rank):
        """As spelled, and counted from the front."""
        axis = self.random.randrange(rank)
        return self.random.choice([axis, axis - rank]), axis

    def with_size(self, axis, *sizes):
        return (*self.shape[:axis], *sizes, *self.shape[axis + 1 :])

    def arithmetic(self):
        code = [
            "x / 4 - 1",
            "2 - x",
            "tf.maximum(x, 9 - x)",
            "x + x * 2",
            "tf.to_float(x > 20) + x",
            "x % 7",
        ]
        return self.random.choice(code), self.shape

    def constant(self):
        return f"x * {[float(n + 1) for n in range(self.shape[-1])]}", self.shape

    def reshape(self):
        size = math.prod(self.shape)
        first = self.random.choice([n for n in range(1, 7) if size % n == 0])
        shape = self.random.choice([(size,), (first, size // first), (size // first, 1, first)])
        return f"tf.reshape(x, {self.random.choice([shape, list(shape)])})", shape

    def transpose(self):
        order = self.random.sample(range(len(self.shape)), len(self.shape))
        return f"tf.transpose(x, {order})", tuple(self.shape[n] for n in order)

    def stack(self):
        spelled, axis = self.axis(len(self.shape) + 1)
        given = self.random.choice([f", {spelled}", f", axis={spelled}"]) if spelled else ""
        return f"tf.stack([x, x + 1]{given})", (*self.shape[:axis], 2, *self.shape[axis:])

    def concat(self):
        spelled, axis = self.axis(len(self.shape))
        return f"tf.concat([x, 1 - x], {spelled})", self.with_size(axis, self.shape[axis] * 2)

    def unstack(self):
        spelled, axis = self.axis(len(self.shape))
        return f"tf.unstack(x, axis={spelled})[-1]", self.with_size(axis)

    def split(self):
        spelled, axis = self.axis(len(self.shape))
        return f"tf.split(x, {self.shape[axis]}, {spelled})[0]", self.with_size(axis, 1)

    def expand(self):
        spelled, axis = self.axis(len(self.shape) + 1)
        return f"tf.expand_dims(x, {spelled})", (*self.shape[:axis], 1, *self.shape[axis:])

    def squeeze(self):
        return "tf.squeeze(x[:1], [0])", self.shape[1:]

    def index(self):
        choices = [("x[-1]", self.shape[1:]), ("x[::-1]", self.shape), ("x[:1]", self.with_size(0, 1))]
        return self.random.choice(choices + ([("x[:, 0]", self.with_size(1))] if len(self.shape) > 1 else []))

    def slice(self):
        size = [max(side - 1, 1) for side in self.shape]
        begin = [whole - part for whole, part in zip(self.shape, size, strict=True)]
        return f"tf.slice(x, {begin}, {size})", tuple(size)

    def one_hot(self):
        return "tf.one_hot(tf.to_int32(x) % 3, 3)", (*self.shape, 3)

    def trap(self):
        self.has_trap = True
        traps = [
            ("tf.expand_dims(x, 0) * [[1.0]]", (1, *self.shape)),
            ("tf.reduce_max(x) * [1.0, 2.0, 3.0]", (3,)),
            ("tf.reshape(x, [-1])[0] * [1.0, 2.0, 3.0]", (3,)),
            ("x + tf.reshape(x, [-1])[0]", self.shape),
            ("tf.transpose(x)", self.shape[::-1]),
            ("tf.squeeze(x)", tuple(side for side in self.shape if side != 1)),
            ("x - tf.reduce_max(x)", self.shape),
        ]
        return self.random.choice(traps)

    def program(self):
        for _ in range(self.random.randrange(2, 7)):
            steps = [self.arithmetic, self.reshape, self.stack, self.expand, self.one_hot]
            if self.shape:
                steps += [self.constant, self.transpose, self.concat, self.unstack, self.split]
                steps += [self.squeeze, self.index, self.slice]
            step = self.trap if self.random.random() < 0.07 else self.random.choice(steps)
            code, shape = step()
            if len(shape) < 5:
                self.lines.append(f"x = {code}")
                self.shape = shape
        body = [f"_, record = {self.reader}.read(queue)", *self.lines]
        if self.random.random() < 0.4:
            body = ["def read(queue):", *(f"    {line}" for line in [*body, "return x"]), "x = read(queue)"]
        size, smaller = self.random.choice([(1, False), (2, False), (3, False), (3, True), (11, True)])
        return "\n".join(
            [
                f"queue = tf.train.string_input_producer({self.files}, 1, False)",
                *body,
                f"lab.show(tf.train.batch([x, x * 2], {size}, allow_smaller_final_batch={smaller}), 20)",
            ]
        )
