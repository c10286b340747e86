"""Replaces a docstring's entry for a parameter that is gone by entries for the new ones."""

import ast
import re
from collections.abc import Mapping

from migrate.editing.draft import Draft
from migrate.semantic import tree


def replace_entry(draft: Draft, function: tree.Function, old: str, described: Mapping[str, str]) -> None:
    """Describe the new parameters in the place and the style of the old one's entry, if it has one."""
    if not ast.get_docstring(function):
        return
    source, docstring = draft.source, function.body[0]
    # As in `name: text`, `- name (type): text` and `:param name: text`, with the lines that hang below.
    entry = re.compile(
        rf"\n(?P<indent>[ \t]*)(?P<lead>:param |[-*] )?{re.escape(old)}(?: ?\([^()\n]*\))? ?:"
        r"(?P<text>.*(?:\n(?P=indent)[ \t]+\S.*)*)(?=\n)"
    ).search(source.text, source.start(docstring), source.end(docstring))
    if (
        not entry
        or "#" in entry["text"]
        or not entry["indent"].startswith(indent := source.indent(docstring))
    ):
        return
    start = entry["indent"].removeprefix(indent) + (entry["lead"] or "")
    lines = "".join(f"\n{start}{name}: {text}" for name, text in described.items())
    draft.replace_span(entry.start(), entry.end(), lines, docstring)
