"""Divides a mapped function in two: its fixed start stays, and the rest becomes a second function."""

import ast

from migrate.analysis.vectorize.parts import spelled
from migrate.editing.fresh_names import first_free
from migrate.editing.revision import Revision
from migrate.model.dataset import Definition
from migrate.rewrite import printer
from migrate.rewrite.file_style import Drafting
from migrate.semantic import tree
from migrate.tuning.fixed_part import FunctionSplit


def changed_signature(revision: Revision, split: FunctionSplit) -> str:
    """Return what to tell the owner if the function is one of the old code's, or else ""."""
    function = split.function
    old = revision.source(tree.source_of(function).path, old=True)
    is_old = function.name in tree.index_of(old.tree).definitions
    return (
        f"divides {function.name}(), which now returns the example before its random steps" if is_old else ""
    )


def divide(drafting: Drafting, split: FunctionSplit) -> str:
    """Move what varies between epochs into a second function, and return its name."""
    function = split.function
    draft, taken = drafting.draft(function), set(spelled(function))
    name, parameters = drafting.names.fresh(function, "augment", "augment_example"), []
    for code, reads in split.passed.items():
        field = code.rpartition(".")[2]
        parameters.append(first_free(taken, field, code.replace(".", "_")) if reads else code)
        taken.add(parameters[-1])
        for read in reads:
            draft.replace(read, parameters[-1])
    body = [line for statement in split.rest for line in draft.take(statement)]
    while not body[0]:
        del body[0]
    draft.after(split.fixed[-1], drafting.line(f"return {', '.join(split.passed)}", split.fixed[-1]))
    why = "As above." if function.decorator_list else ""
    lines = printer.definition(
        drafting, Definition(name, (*parameters, *split.settings), tuple(body), why), function
    )
    draft.after(
        function, lines[:-1] if tree.scope_of(function) is not draft.source.tree else ["", *lines[:-1]]
    )
    for call in split.calls:
        draft.replace(call, f"{name}({'*' if len(parameters) > 1 else ''}{draft.text(call)})")
    return _wrap(drafting, split, name, parameters) if split.through else name


def _wrap(drafting: Drafting, split: FunctionSplit, function: str, parameters: list[str]) -> str:
    """Define a function to map, which gives the helper's second half its settings. Return its name."""
    assert split.through
    wrapper = tree.scope_of(split.through)
    assert isinstance(wrapper, ast.FunctionDef)
    taken = {word for value in split.settings.values() for word in spelled(value)}
    own = [first_free(taken, parameter, f"cached_{parameter}") for parameter in parameters]
    given = ", ".join([*own, *map(drafting.text, split.settings.values())])
    body = drafting.line(f"return {function}({given})", wrapper, depth=1)
    name = drafting.names.fresh(wrapper, "augment_example", "augment_cached")
    definition = Definition(name, tuple(own), tuple(body), "As above." if wrapper.decorator_list else "")
    drafting.draft(wrapper).after(wrapper, printer.definition(drafting, definition, wrapper)[:-1])
    return name
