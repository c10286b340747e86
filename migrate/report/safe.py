"""Keeps file names, source text and data from steering whatever shows them."""

import json
import os
import re
from typing import Any

# Controls, what breaks lines or turns the writing direction, and what UTF-8 or XML cannot hold.
_UNSAFE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def line(text: str) -> str:
    """Return a text with each control character and line break replaced by "?"."""
    return _UNSAFE.sub("?", text)


def for_terminal(text: str) -> str:
    """Return a text as one line that neither a terminal nor a GitHub runner takes for a command."""
    if os.environ.get("GITHUB_ACTIONS"):
        # The runner obeys a line of the log that starts with "::", or holds "##[" anywhere.
        text = re.sub(r"^(\s*):(?=:)", r"\1: ", text).replace("##[", "## [")
    return line(text)


def dumps(document: Any) -> str:
    """Return indented JSON, escaped so that a GitHub runner finds no command in it."""
    return json.dumps(document, indent=2).replace("##[", "#\\u0023[") + "\n"
