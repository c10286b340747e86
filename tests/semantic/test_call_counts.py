"""How often the function `f` runs, and whether it sees the same values each time."""

import pytest

from migrate.semantic import call_counts, invariance, tree

ONCE = {
    "never called": """
        def f(): pass
    """,
    "one call": """
        def f(): pass
        f()
    """,
    "one call in each branch": """
        def f(): pass
        if flag:
            f()
        else:
            f()
    """,
    "in the header of a loop": """
        def f(): pass
        for item in f():
            pass
    """,
    "run by the application": """
        import tensorflow as tf
        def f(argv): pass
        tf.app.run(f)
    """,
    "once on each of two objects": """
        class C:
            def f(self): pass
        a = C()
        b = C()
        a.f()
        b.f()
    """,
    "on a new object in each iteration": """
        class C:
            def f(self): pass
        for item in items:
            a = C()
            a.f()
    """,
}


@pytest.mark.parametrize("case", ONCE)
def test_a_function_runs_once(example, case):
    program = example(ONCE[case])
    assert not call_counts.runs_repeatedly(program.origins, program.function("f"))


REPEATED = {
    "two calls": """
        def f(): pass
        f()
        f()
    """,
    "in a loop": """
        def f(): pass
        while flag:
            f()
    """,
    "in a comprehension": """
        def f(): pass
        [f() for item in items]
    """,
    "its caller runs twice": """
        def f(): pass
        def g():
            f()
        g()
        g()
    """,
    "recursion": """
        def f():
            f()
    """,
    "in a lambda": """
        def f(): pass
        later = lambda: f()
    """,
    "handed to unknown code": """
        def f(): pass
        unknown(f)
    """,
    "twice on one object": """
        class C:
            def f(self): pass
        a = C()
        a.f()
        a.f()
    """,
}


@pytest.mark.parametrize("case", REPEATED)
def test_a_function_may_run_twice(example, case):
    program = example(REPEATED[case])
    assert call_counts.runs_repeatedly(program.origins, program.function("f"))


def test_calls_from_two_scripts_are_not_in_one_process(example):
    script = "import helper\nhelper.f()\n"
    program = example(f"{script}--- other.py\n{script}--- helper.py\ndef f(): pass\n")
    assert call_counts.runs_repeatedly(program.origins, program.function("f"))
    assert not call_counts.runs_twice_in_a_process(program.origins, program.function("f"))


@pytest.mark.parametrize(
    ("code", "are_apart"),
    [
        ("ask(1)\nask(2)", False),
        ("ask(1) if flag else ask(2)", True),
        ("def f():\n    if flag:\n        return ask(1)\n    ask(2)", True),
        ("def f(): ask(1)\ndef g(): ask(2)\nf() if flag else g()", True),
        ("def f(): ask(1)\ndef g(): ask(2)\nf()\ng()", False),
    ],
)
def test_whether_two_places_run_together(example, code, are_apart):
    program = example(code)
    assert call_counts.never_run_together(program.origins, *program.asked) is are_apart
    assert call_counts.may_share_a_run(program.origins, *program.asked) is not are_apart


@pytest.mark.parametrize(
    ("code", "is_same"),
    [
        ("def f(x): ask(x + 1)\nf(1)\nf(1)", True),
        ("def f(x): ask(x + 1)\nf(1)\nf(2)", False),
        ("def f(x): ask(x)\nfor n in range(2): f(n)", False),
        ("SIZE = 1\ndef f(): ask(SIZE)\nf()\nf()", True),
        ("SIZE = 1\ndef f(): ask(SIZE)\nf()\nSIZE = 2\nf()", False),
        ("def f(): ask(draw())\nf()\nf()", False),
        ("class C:\n    def __init__(self): self.x = 1\n    def f(self): ask(self.x)", True),
        ("class C:\n    def set(self): self.x = 1\n    def f(self): ask(self.x)", False),
    ],
)
def test_whether_a_value_is_the_same_on_each_call(example, code, is_same):
    program = example(code)
    assert invariance.is_same_on_each_call(program.origins, *program.asked) is is_same


@pytest.mark.parametrize(
    ("code", "is_invariant", "is_carried"),
    [
        ("x = 1\nwhile flag:\n    ask(x)", True, False),
        ("while flag:\n    x = 1\n    ask(x)", False, False),
        ("x = 1\nwhile flag:\n    ask(x)\n    x = 2", False, True),
    ],
)
def test_whether_a_loop_changes_a_value(example, code, is_invariant, is_carried):
    [read] = example(code).asked
    [loop] = tree.loops_around(read)
    assert invariance.is_loop_invariant(loop, read) is is_invariant
    assert invariance.is_loop_carried(loop, read) is is_carried
