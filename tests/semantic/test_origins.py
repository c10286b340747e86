"""Where the value of an expression comes from."""

import pytest

from migrate.semantic.values import UNKNOWN

ORIGINS = {
    "copies": """
        a = 1  # yes
        b = a
        ask(b)
    """,
    "both arms of a conditional": """
        a = 1  # yes
        b = 2  # yes
        ask(a if flag else b)
    """,
    "unpacking": """
        a = 1
        b = 2  # yes
        c, d = a, b
        ask(d)
    """,
    "a key of a dictionary": """
        a = 1  # yes
        b = 2
        table = {"a": a, "b": b}
        ask(table["a"])
    """,
    "an appended item": """
        items = []
        items.append(1)  # yes
        for item in items:
            ask(item)
    """,
    "a result": """
        def f():
            return 1  # yes
        ask(f())
    """,
    "the arguments of all callers, and the default": """
        def f(x=0):  # yes
            ask(x)
        f(1)  # yes
        f(x=2)  # yes
        f()
    """,
    "a default that no caller leaves out": """
        def f(x=0):
            ask(x)
        f(1)  # yes
    """,
    "a call through an alias": """
        def f(x):
            ask(x)
        g = f
        g(1)  # yes
    """,
    "recursion": """
        def f(x):
            if flag:
                return f(x)
            return x
        a = 1  # yes
        ask(f(a))
    """,
    "an attribute that a base class sets": """
        class Base:
            def __init__(self):
                self.x = 1  # yes
        class Child(Base):
            pass
        ask(Child().x)
    """,
    "a property": """
        class C:
            @property
            def x(self):
                return 1  # yes
        ask(C().x)
    """,
    "a global of another module": """
        from settings import SIZE
        ask(SIZE)
        --- settings.py
        SIZE = 1  # yes
    """,
    "a global that an importer overwrites": """
        import settings
        settings.SIZE = 2  # yes
        --- settings.py
        SIZE = 1  # yes
        def f():
            ask(SIZE)
    """,
}


@pytest.mark.parametrize("case", ORIGINS)
def test_a_value_comes_from_the_marked_lines(example, case):
    program = example(ORIGINS[case])
    [node] = program.asked
    assert program.lines(program.origins.of(node)) == program.marked()


UNKNOWNS = {
    "a name that nothing binds": """
        ask(x)
    """,
    "a parameter without callers": """
        def f(x):
            ask(x)
    """,
    "a parameter that may come through keywords": """
        def f(x):
            ask(x)
        f(**options)
    """,
    "an attribute that no method sets": """
        class C:
            pass
        ask(C().x)
    """,
}


@pytest.mark.parametrize("case", UNKNOWNS)
def test_a_value_may_be_unknown(example, case):
    program = example(UNKNOWNS[case])
    [node] = program.asked
    assert UNKNOWN in program.origins.of(node)


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("import tensorflow as tf\nask(tf.train.batch)", "tf.train.batch"),
        ("import tensorflow.compat.v1 as v1\nask(v1.train.batch)", "tf.train.batch"),
        ("from tensorflow import train as t\nbatch = t.batch\nask(batch)", "tf.train.batch"),
        ("from helper import *\nask(np.zeros)\n--- helper.py\nimport numpy as np", "numpy.zeros"),
        ("ask(len)", "builtins.len"),
        ("ask(min if flag else max)", ""),
        ("def len(): pass\nask(len)", ""),
    ],
)
def test_a_library_name_is_resolved_only_if_it_is_sure(example, code, name):
    program = example(code)
    [node] = program.asked
    assert program.origins.external(node) == name
