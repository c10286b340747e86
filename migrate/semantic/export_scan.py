"""Scans text for the names that a module defines, and for the names that an importer takes from it."""

import re

_DEFINED = re.compile(
    r"(?m)^[ \t]*+(?:(?:async[ \t]++)?def[ \t]++(\w++)(?!\s*\(\s*self\b)|class[ \t]++(\w++)"
    r"|global[ \t]([\w, ]++)|([\w, ()]++)(?::[^=\n]++)?=(?!=))"
)
_IMPORT_LINE = re.compile(r"(?m)^[ \t]*+(?:from[ \t][\w. \t]*?[ \t])?import[ \t].*")
_COMMENT_LINE = re.compile(r"(?m)^[ \t]*+#.*")
# With these, a module can have names that its text does not show.
MAKES_NAMES = re.compile(
    r"globals\(\)|locals\(\)|sys\.modules|def __getattr__\(\s*(?!self)|\bexec\b|execfile"
)


def defined_names(text: str) -> set[str]:
    """Return the names that a module may bind other than by imports. Too many do no harm."""
    return set(re.findall(r"\w+", " ".join(map(" ".join, _DEFINED.findall(text)))))


def attributes_of(module: str, text: str) -> set[str] | None:
    """Return the attributes that the text reads from an imported module.

    Return None if the module is passed around as a value, so that they cannot be listed.
    """
    code = _COMMENT_LINE.sub("", text)
    spellings = [module, *re.findall(rf"{re.escape(module)}[ \t]+as[ \t]+(\w+)", code)]
    names, code = f"(?:{'|'.join(map(re.escape, spellings))})", _IMPORT_LINE.sub("", code)
    is_handed_on = re.search(rf"(?:[(\[{{,=:]|\b(?:return|yield|if|else|or))\s*{names}\b(?!\s*[.=])", code)
    return None if is_handed_on else set(re.findall(rf"(?<![\w.]){names}\s*\.\s*(\w+)", code))


def is_imported(module: str, text: str) -> bool:
    """Whether a statement in the text imports the module. Comments and prose do not count."""
    statement = rf"(?m)(?:^|[;:])[ \t]*+(?:import|from)\b(?:.|\\\r?\n)*?(?<![\w.]){re.escape(module)}\b"
    return bool(re.search(statement, _COMMENT_LINE.sub("", text)))


def bound_words(code: bytes) -> set[bytes]:
    """Return the names that follow `def`, `class` or `as`, or that are assigned.

    Assignments are searched backwards: they then start with `=`, which `re` can skip ahead to.
    """
    assigned = {word[::-1] for word in re.findall(rb"= ?+(?<!==)(\w++)(?=\.|[ \t]*+\n)", code[::-1])}
    return assigned.union(
        *(re.findall(rb"%s (\w+)" % keyword, code) for keyword in (b"def", b"class", b" as"))
    )
