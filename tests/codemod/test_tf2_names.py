"""Each entry of the table of names, on real TensorFlow 1.15 and 2."""

import json

import pytest

from migrate.rewrite.respell.table import table

HEADER = "import json\nimport numpy as np\nimport tensorflow as tf\nimport lab\n"
LOOK_UP = """
import functools, inspect
def find(name, root=tf):
    try:
        found = functools.reduce(getattr, name.split("."), root)
    except AttributeError:
        return "missing"
    return inspect.unwrap(found) if inspect.isfunction(found) else found
"""
CALLS = """
with open("words.vocab", "w") as file:
    file.write("a\\nb\\n")
EXAMPLE = tf.train.Example()
EXAMPLE.features.feature["n"].int64_list.value.append(7)
EXAMPLE = EXAMPLE.SerializeToString()
def used(value):
    if hasattr(value, "initialize") and not hasattr(value, "lookup"):
        return used(tf.lookup.StaticHashTable(value, -1))
    if hasattr(value, "lookup"):
        return value.lookup(tf.constant(["b", "z"]))
    if hasattr(value, "readline"):
        return tf.constant(value.read())
    is_python = type(value) in (bool, np.ndarray) or (type(value) is list and type(value[0]) is str)
    return tf.constant(value) if is_python else value
def inputs():
    n = tf.train.range_input_producer(1, 1, False).dequeue()
    return tf.train.batch([n], 1), [%s]
"""
SHOW = """
arrays = [map(np.asarray, tf.nest.flatten(each)) for each in values]
shown = [[[each.dtype.kind in "SO" or str(each.dtype), each.tolist()] for each in value] for value in arrays]
print(json.dumps(shown, default=str))
"""


def run(workshop, code, runtime):
    return json.loads(workshop.write(LOOK_UP + code, HEADER).run(runtime)[0])


def test_names_are_what_the_table_says_on_tensorflow_2(workshop):
    names = table()
    current = names.alike | names.changed | {*names.from_contrib.values()}
    gone = sorted(names.gone - {"estimator"})
    pairs = [*((name, name) for name in sorted(names.same)), *names.moved.items()]
    code = f"""
print(json.dumps([
    [old for old, new in {pairs!r} if find(new) == "missing" or find(new) != find(old, tf.compat.v1)],
    [each for each in {sorted(current)!r} if find(each) == "missing"],
    [each for each in {gone!r} if find(each, tf.compat.v1) != "missing"],
]))"""
    assert run(workshop, code, "eager") == [[], [], []]


def test_layers_are_gone_with_keras_3(workshop):
    code = 'print(json.dumps([find(name, tf.compat.v1) for name in ("layers.dense", "nn.rnn_cell.GRUCell")]))'
    assert run(workshop, code, "eager") == ["missing", "missing"]


def test_new_names_are_there_on_tensorflow_1(workshop):
    names = table()
    current = names.same | names.alike | names.changed | {*names.from_contrib, *names.from_contrib.values()}
    code = f"""
print(json.dumps([
    [old for old, new in {[*names.moved.items()]!r} if find(new) == "missing" or find(new) != find(old)],
    [each for each in {sorted(current)!r} if find(each) == "missing"],
]))"""
    assert run(workshop, code, "tf1") == [[], []]


@pytest.mark.parametrize("runtime", ["tf1", "eager"])
def test_twins_take_the_arguments_that_the_table_allows(workshop, runtime):
    twins = {twin.new: (twin.first.split(), [*twin.keywords.values()]) for twin in table().twins.values()}
    code = f"""
functions = [each.__init__ if inspect.isclass(each) else each for each in map(find, {[*twins]!r})]
print(json.dumps([[p for p in inspect.signature(each).parameters if p != "self"] for each in functions]))"""
    for (name, (first, keywords)), found in zip(twins.items(), run(workshop, code, runtime), strict=True):
        assert set(keywords) - {"_"} <= set(found), name
        # 1.15 may have an older name for the first one.
        assert first[1:] == found[1 : len(first)], name


def test_calls_give_the_same_values_after_they_are_respelled(workshop):
    entries = [*table().twins.items(), *((entry.old, entry) for entry in table().rebuilt)]
    calls = "".join(f"\n        tf.{old}({entry.example})," for old, entry in entries)
    session = f"""
import data
_, made = data.inputs()
values = [data.used(each) for each in made]
with tf.Session() as sess:
    sess.run(tf.tables_initializer())
    values = sess.run(values)
{SHOW}"""
    old = json.loads(workshop.write(f"{session}\n--- data.py{CALLS % calls}", HEADER).run("tf1")[0])
    workshop.fix(tf2=True)
    assert "compat.v1" not in workshop.read("data.py") and "contrib" not in workshop.read("data.py")
    assert json.loads(workshop.run("tf1")[0]) == old
    eager = f"import data\nvalues = [data.used(each) for each in data.inputs()[1]]\n{SHOW}"
    new = json.loads(workshop.write(eager, HEADER).run("eager")[0])
    for (name, _), before, after in zip(entries, old, new, strict=True):
        assert _close(before, after), name


def _close(one, other):
    if isinstance(one, list):
        return len(one) == len(other) and all(map(_close, one, other))
    return one == (pytest.approx(other, rel=1e-5) if isinstance(one, float) else other)
