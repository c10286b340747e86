"""Where a value goes. The value is the result of `ask(...)`; `# lost` marks where it goes out of sight."""

import pytest

from migrate.semantic import destinations, tree

TRAILS = {
    "a copy is no use": """
        a = ask(1)
        b = a
        b.read()  # yes
    """,
    "an assignment ends it": """
        a = ask(1)
        a.read()  # yes
        a = 2
        a.read()
    """,
    "printing and comparing with None are no uses": """
        a = ask(1)
        print(a)
        if a is None:
            pass
    """,
    "into a parameter": """
        def f(first, second):
            first.read()
            second.read()  # yes
        f(0, ask(1))
    """,
    "into a call that cannot be followed": """
        a = ask(1)
        unknown(a)  # yes
    """,
    "back to every caller": """
        def f():
            return ask(1)
        f().read()  # yes
        f().close()  # yes
    """,
    "returned to no known caller": """
        def f():
            return ask(1)  # lost
    """,
    "through a tuple": """
        a, b = 0, ask(1)
        a.read()
        b.read()  # yes
    """,
    "through a dictionary": """
        table = {"a": ask(1), "b": 0}
        table["a"].read()  # yes
        table["b"].read()
    """,
    "through a list that is filled": """
        items = []
        items.append(ask(1))
        for item in items:
            item.read()  # yes
    """,
    "in a list that is handed away": """
        items = [ask(1)]
        unknown(items)  # lost
    """,
    "stored in an item": """
        table["a"] = ask(1)  # lost
    """,
    "to another method": """
        class C:
            def __init__(self):
                self.x = ask(1)
            def f(self):
                self.x.read()  # yes
    """,
    "to another module": """
        import helper
        helper.queue.read()  # yes
        --- helper.py
        queue = ask(1)
    """,
}


@pytest.mark.parametrize("case", TRAILS)
def test_a_value_goes_to_the_marked_lines(example, case):
    program = example(TRAILS[case])
    [argument] = program.asked
    trail = destinations.follow(program.origins, tree.parent(argument))
    assert program.lines(trail.uses) == program.marked()
    assert program.lines(trail.escapes) == program.marked("lost")
