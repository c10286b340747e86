"""Makes random legacy programs: a source, a reader, per-example code and a batcher, spread over the code."""

import random
import textwrap

NUMBER = "tf.string_to_number({}, tf.int64)"
READERS = {
    "lab.RECORDS": ("tf.TFRecordReader()", 'tf.parse_single_example({}, lab.SPEC)["n"]'),
    "lab.GZIPPED": (
        'tf.TFRecordReader(options=tf.io.TFRecordOptions("GZIP"))',
        'tf.parse_single_example({}, features=lab.SPEC)["n"]',
    ),
    "lab.LINES": ("tf.TextLineReader()", NUMBER),
    "lab.TABLES": (
        "tf.TextLineReader(skip_header_lines=1)",
        "tf.to_int64(tf.decode_csv({}, [[0], [0.]])[0])",
    ),
    "lab.BLOCKS": ("tf.FixedLengthRecordReader(3, 2, 1)", "tf.to_int64(tf.decode_raw({}, tf.uint8)[0])"),
    "lab.WHOLE": ("tf.WholeFileReader()", NUMBER),
}
STEPS = [
    "x = x + {k}",
    "x *= {k}  # scaled",
    "x, y = y + {k}, x",
    "y = y - x",
    "k{i} = {k}\nx = x + k{i}",
    "k = {k}\nx = x + k\nk = k + 1\ny = y * k",
    "if lab.NUMBERS[{k}] > 3:\n    x = x + y\nelse:\n    y = y + 1",
    "for i in range({k}):\n    x = x + i",
    'with tf.name_scope("step"):\n    y = y + x',
    "x = tf.cond(x > {k}, lambda: x + y, lambda: x - {k})",
    "def bump{i}(v):\n    return v + y\nx = bump{i}(x)",
    "parts = [x]\nparts.append(y)\ny = tf.add_n(parts)",
    'd{i} = {{}}\nd{i}["v"] = x + {k}\nx = d{i}["v"]',
    "x = tf.reshape(tf.py_func(lambda v: v + {k}, [x], tf.int64), [])",
    "unused{i} = x * 2",
    "x = x + 1; y = y + 2",
    "y = y + tf.random_uniform([], 0, 1, tf.int64)",
    'print("step {i}")',
    "depth{i} = tf.constant({k})\nx = x + tf.reduce_sum(tf.one_hot(y, depth{i}, dtype=tf.int64))",
    "x = tf.cond(x > {k}, lambda: [x + y], lambda: [x])\nx = tf.reshape(x, [])",
    "def wrap{i}(f):\n    return lambda v: tf.reshape(tf.py_func(f, [v], tf.int64), [])\n"
    "@wrap{i}\ndef shift{i}(v):\n    return v + {k}\nx = shift{i}(x)",
    "class Gain{i}(object):\n    def __getitem__(self, v):\n        return v * {k}\n"
    "y = tf.identity(Gain{i}()[y])",
    "x = x + np.random.RandomState({k}).randint(9)",
    'with tf.name_scope("step"):\n    x = tf.identity(x, name="named{i}")',
    "axis{i} = tf.constant(0)\nx = tf.gather(tf.stack([x, y]), 1, axis=axis{i})",
    "row{i} = [x]\nalias{i} = row{i}\nalias{i}.append(y)\ny = tf.add_n(row{i})",
    "y = y + tf.reduce_sum(tf.one_hot(depth={k}, indices=x, dtype=tf.int64))",
]
# A second source that never ends and always gives the same, so that no order depends on it.
OPTIONAL_SOURCE = [
    "if {flag}:",
    "    extra, = tf.train.slice_input_producer([np.array([7])])",
    "    x = x + extra",
]


def indent(lines):
    return textwrap.indent("\n".join(lines), "    ").split("\n")


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.is_ordered = True
        self.modules = {"main": []}
        self.settings = []

    def chance(self, share=0.5):
        return self.random.random() < share

    def value(self, literal):
        """An argument, now and then one that is not a constant."""
        if self.chance(0.7):
            return repr(literal)
        self.settings.append(literal)
        return f"lab.SETTINGS[{len(self.settings) - 1}]"

    def call(self, name, first, **arguments):
        """Passes a random number of the leading arguments by position. None stands for one left out."""
        parts, by_position = list(first), True
        for key, value in arguments.items():
            by_position = by_position and value is not None and self.chance(0.6)
            if value is not None:
                parts.append(value if by_position else f"{key}={value}")
        comma = ", " if self.chance(0.8) else ",\n    "
        return f"tf.train.{name}({comma.join(parts)})"

    def producer(self, name, data):
        shuffle = self.chance(0.3)
        self.is_ordered &= not shuffle
        epochs = self.value(self.random.choice([1, 2, 3]))
        epochs = f"float({epochs})" if self.chance(0.2) else epochs
        return self.call(name, [data], num_epochs=epochs, shuffle=self.value(shuffle))

    def steps(self):
        chosen = [self.random.choice(STEPS) for _ in range(self.random.randrange(3))]
        values = ({"k": self.random.randrange(1, 7), "i": self.random.randrange(999)} for _ in chosen)
        return [
            line
            for step, value in zip(chosen, values, strict=True)
            for line in step.format(**value).split("\n")
        ]

    def function(self, name, parameters, body, may_leave=True):
        """Defines a function, maybe in a module of its own, and returns how main calls it."""
        lines = [f"def {name}({parameters}):", *indent(body), ""]
        if not may_leave or self.chance(0.6):
            self.modules["main"] += lines
            return name
        self.modules[f"{name}_module"] = lines
        if self.chance():
            self.modules["main"].append(f"from {name}_module import {name}")
            return name
        self.modules["main"].append(f"import {name}_module")
        return f"{name}_module.{name}"

    def reading(self):
        """The lines that make a queue, and those that get x and y from it."""
        kind = self.random.choice([*READERS, "slices", "range"])
        if kind == "slices":
            call = self.producer("slice_input_producer", "[lab.NUMBERS, lab.NUMBERS * 3]")
            return [], [f"x, y = {call}"] if self.chance() else [f"both = {call}", "x, y = both[0], both[1]"]
        if kind == "range":
            lines = ["x = tf.to_int64(queue.dequeue())"]
            return [f"queue = {self.producer('range_input_producer', '12')}"], [*lines, "y = x * 3"]
        reader, decoder = READERS[kind]
        lines = self.random.choice(
            [
                [f"reader = {reader}", "key, value = reader.read(queue)", f"x = {decoder.format('value')}"],
                [f"_, value = {reader}.read(queue)", f"x = {decoder.format('value')}"],
                [f"x = {decoder.format(f'{reader}.read(queue)[1]')}"],
            ]
        )
        has_key = lines[0].startswith("reader") and self.chance(0.3)
        second = "y = tf.to_int64(tf.strings.length(key))" if has_key else "y = x * 3"
        return [f"queue = {self.producer('string_input_producer', kind)}"], [*lines, second]

    def batcher(self, tensors, is_join, shuffles):
        threads = None if is_join or self.chance(0.7) else self.random.choice([1, 3])
        self.is_ordered &= not shuffles and not is_join and threads != 3
        # With a size that divides the data, no example is dropped, whatever the order.
        smaller = self.chance()
        size = self.value(self.random.choice([5, 7] if smaller else [2, 3, 4, 6]))
        more = (
            {"capacity": self.random.choice(["20", "2e1", "10 ** 8"]), "min_after_dequeue": "5"}
            if shuffles
            else {}
        )
        more |= {} if is_join else {"num_threads": threads and self.value(threads)}
        more |= {"seed" if shuffles else "capacity": None, "allow_smaller_final_batch": self.value(smaller)}
        return self.call(
            f"{'shuffle_' if shuffles else ''}batch{'_join' if is_join else ''}",
            [tensors],
            batch_size=size,
            **more,
        )

    def batching(self, tensors, is_join=False):
        if self.chance(0.7):
            return f"batch = {self.batcher(tensors, is_join, self.chance(0.3))}".split("\n")
        one, other = (
            f"batch = {self.batcher(tensors, is_join, is_training)}".split("\n")
            for is_training in (True, False)
        )
        return [f"if {self.value(self.chance())}:", *indent(one), "else:", *indent(other)]

    def program(self):
        source, reading = ([line for text in part for line in text.split("\n")] for part in self.reading())
        reading += self.steps()
        tensors = self.random.choice(
            ["[x, y]", "(y, x)", "[x]", '{"x": x, "y": y}', "dict(y=y, x=x)", "[x + y, x, [x, y]]"]
        )
        if source and self.chance(0.25):
            source = [f"queue = {self.function('make_queue', '', [*source, 'return queue'])}()"]
        if source and self.chance(0.45):
            helper = self.function(
                "read", "queue", [*reading, f"return {self.random.choice(['x, y', '[x, y]'])}"]
            )
            reading = [f"x, y = {helper}(queue)", *self.steps()]
            if self.chance(0.25) and "print" not in str(self.modules):
                joined = [f"examples = [{helper}(queue) for _ in range({self.value(2)})]"]
                return self.finish([*source, *joined, *self.batching("examples", is_join=True)])
        start = source + reading
        if self.chance(0.15):
            flag = self.value(self.chance())
            return self.finish(
                [
                    *start,
                    *(template.format(flag=flag) for template in OPTIONAL_SOURCE),
                    *self.batching(tensors),
                ]
            )
        if self.chance(0.15):
            return self.towers(start)
        layout = self.random.choice(["flat", "flat", "loader", "batch helper", "class"])
        if layout == "loader":
            helper = self.function("load", "", [*start, "return x, y"], may_leave=not self.modules["main"])
            start = [f"x, y = {helper}()", *self.steps()]
        ending = self.steps() + self.batching(tensors)
        if layout == "batch helper":
            ending = [f"batch = {self.function('collect', 'x, y', [*ending, 'return batch'])}(x, y)"]
        if layout == "class":
            methods = ["def __init__(self):", *indent([*start, "self.x, self.y = x, y"])]
            methods += ["def batches(self):", *indent(["x, y = self.x, self.y", *ending, "return batch"])]
            self.modules["main"] += ["class Data(object):", *indent(methods)]
            return self.finish(["data = Data()", "batch = data.batches()"])
        if self.chance(0.2):
            start = ['with tf.name_scope("source"):', *indent(start)]
        return self.finish(start + ending)

    def towers(self, start):
        """Each takes one example at a time, so that between them they see every one."""
        call = "tf.train.batch([x, y], 1)"
        loop = self.random.choice(
            [
                [f"towers = [{call} for _ in range(2)]"],
                ["towers = []", "for tower in range(2):", f"    towers.append({call})"],
                [f"left = {call}", f"right = {call}", "towers = [left, right]"],
            ]
        )
        return self.joined(
            [
                f"lab.SETTINGS = {self.settings}",
                *self.modules["main"],
                *start,
                *loop,
                "lab.show_shared(towers)",
            ]
        )

    def finish(self, body):
        if self.chance(0.2):
            body = ['with tf.device("/cpu:0"):', *indent(body)]
        if self.chance(0.6):
            body = [f"batch = {self.function('inputs', '', [*body, 'return batch'], may_leave=False)}()"]
        ending = "lab.show(batch, 40)" if self.is_ordered else "lab.show_set(batch)"
        self.modules["main"] = [f"lab.SETTINGS = {self.settings}", *self.modules["main"], *body, ending]
        if self.chance(0.3):
            self.modules["main"].insert(
                0, self.random.choice(["from numpy import *", "tf.set_random_seed(1)"])
            )
        self.modules["main"].append("print(list(batch) if isinstance(batch, dict) else None)")
        # Some steps open a scope of this name, which numbers the variable.
        self.modules["main"].append('print(tf.Variable(0, name="step").name)')
        return self.joined(self.modules["main"])

    def joined(self, main):
        others = [
            f"--- {name}.py\n" + "\n".join(lines) for name, lines in self.modules.items() if name != "main"
        ]
        return "\n".join([*main, *others])
