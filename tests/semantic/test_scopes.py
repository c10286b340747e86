"""Which assignments reach a read, and which reads an assignment reaches."""

import pytest

from migrate.semantic import scopes, tree
from migrate.semantic.scopes import BindingKind

REACHING = {
    "a later assignment hides an earlier one": """
        x = 1
        x = 2  # yes
        ask(x)
        x = 3
    """,
    "both branches assign": """
        x = 1
        if flag:
            x = 2  # yes
        else:
            x = 3  # yes
        ask(x)
    """,
    "one branch assigns": """
        x = 1  # yes
        if flag:
            x = 2  # yes
        ask(x)
    """,
    "a branch that returns does not count": """
        def f():
            x = 1  # yes
            if flag:
                x = 2
                return
            ask(x)
    """,
    "a loop brings a later assignment back": """
        x = 1  # yes
        while flag:
            ask(x)
            x = 2  # yes
    """,
    "a loop may not run": """
        x = 1  # yes
        for x in items:  # yes
            pass
        ask(x)
    """,
    "a handler sees part of the try": """
        x = 1  # yes
        try:
            x = 2  # yes
            work()
        except Error:
            ask(x)
    """,
    "a with always runs its body": """
        x = 1
        with context:
            x = 2  # yes
        ask(x)
    """,
    "a mutation keeps the earlier assignment": """
        x = []  # yes
        x.append(1)  # yes
        ask(x)
    """,
    "a parameter hides a global": """
        x = 1
        def f(x):  # yes
            ask(x)
    """,
    "a function sees assignments after its definition": """
        x = 1  # yes
        def f():
            ask(x)
        x = 2  # yes
    """,
    "a function assigns a global": """
        x = 1  # yes
        def f():
            global x
            x = 2  # yes
        ask(x)
    """,
    "a method does not see its class body": """
        x = 1  # yes
        class C:
            x = 2
            def f(self):
                ask(x)
    """,
    "a comprehension has its own variable": """
        x = 1
        [ask(x) for x in items]  # yes
    """,
    "an attribute of self is a variable": """
        class C:
            def f(self):
                self.x = 1
                self.x = 2  # yes
                ask(self.x)
    """,
}


@pytest.mark.parametrize("case", REACHING)
def test_a_read_sees_the_marked_bindings(example, case):
    program = example(REACHING[case])
    [read] = program.asked
    assert program.lines(binding.node for binding in scopes.bindings_of(read)) == program.marked()


UNBOUND = {
    "a builtin": """
        ask(len)
    """,
    "assigned in one branch only": """
        def f():
            if flag:
                x = 1
            ask(x)
    """,
    "an attribute that another method sets": """
        class C:
            def __init__(self):
                self.x = 1
            def f(self):
                ask(self.x)
    """,
}


@pytest.mark.parametrize("case", UNBOUND)
def test_a_read_may_see_a_value_from_outside(example, case):
    program = example(UNBOUND[case])
    [read] = program.asked
    assert BindingKind.OUTSIDE in {binding.kind for binding in scopes.bindings_of(read)}


USES = {
    "until it is assigned again": """
        x = ask(1)
        a = x  # yes
        x = x + 1  # yes
        b = x
    """,
    "in a nested function, unless that has its own": """
        x = ask(1)
        def f():
            return x  # yes
        def g(x):
            return x
    """,
    "above it in a loop": """
        while flag:
            a = x  # yes
            x = ask(1)
    """,
}


@pytest.mark.parametrize("case", USES)
def test_an_assignment_reaches_the_marked_reads(example, case):
    program = example(USES[case])
    [value] = program.asked
    binding = scopes.binding_at(tree.statement_of(value).targets[0])
    assert program.lines(scopes.uses_of(binding)) == program.marked()
