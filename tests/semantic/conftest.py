"""Small programs for the tables in this folder. Needs no TensorFlow.

In a program, the argument of `ask(...)` is the expression in question, a line that ends in `# yes` is part of
the expected answer, and a line `--- name.py` starts another file.
"""

import re
import textwrap

import pytest

from migrate.semantic import tree
from migrate.semantic.origins import Origins
from migrate.semantic.program import Program
from migrate.source.files import Listing


class Example:
    """A program, written to a folder and ready to be analysed."""

    def __init__(self, folder, code):
        parts = ["main.py", *re.split(r"(?m)^--- (.*)\n", textwrap.dedent(code))]
        texts = {folder / name: text for name, text in zip(parts[::2], parts[1::2], strict=True)}
        for path, text in texts.items():
            path.write_text(text)
        program = Program(folder, Listing(list(texts)))
        self.origins = Origins(program)
        self.modules = [program.module(path) for path in texts]

    @property
    def asked(self):
        """The arguments of all calls of `ask`, in the order of the text."""
        names = [name for module in self.modules for name in module.names.get("ask", ())]
        return [tree.call_of(name).args[0] for name in sorted(names, key=tree.order)]

    def function(self, name):
        [found] = [function for module in self.modules for function in module.definitions.get(name, ())]
        return found

    def marked(self, mark="yes"):
        """Return the file and number of each line that ends in a comment with the mark."""
        return {
            (module.source.path.name, number)
            for module in self.modules
            for number, line in enumerate(module.source.text.splitlines(), 1)
            if line.endswith(f"# {mark}")
        }

    @staticmethod
    def lines(nodes):
        """Return the file and number of each node's line."""
        return {(tree.source_of(node).path.name, node.lineno) for node in nodes}


@pytest.fixture
def example(tmp_path):
    return lambda code: Example(tmp_path, code)
