"""Edits of comma lists, and line breaks. libcst keeps the commas, brackets and comments right."""

import ast
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import TypeVar

import libcst as cst

from migrate.source import lexer

Item = TypeVar("Item", cst.Arg, cst.Param, cst.ImportAlias)
_EMPTY = cst.Module([])


def _without(items: Sequence[Item], gone: Sequence[Item]) -> list[Item]:
    kept = [item for item in items if not any(item is other for other in gone)]
    if kept and kept[-1] is not items[-1]:
        kept[-1] = kept[-1].with_changes(comma=items[-1].comma)
    return kept


def merge_arguments(call: str, positions: Sequence[int], value: str, keyword: str) -> str:
    """Return the call with one argument in place of those at the positions."""
    node = cst.ensure_type(cst.parse_expression(f"({call})"), cst.Call)
    arguments = list(node.args)
    first = arguments[positions[0]]
    name = cst.Name(keyword) if first.keyword else None
    arguments[positions[0]] = first.with_changes(value=cst.parse_expression(value), keyword=name)
    arguments = _without(arguments, [arguments[position] for position in positions[1:]])
    return _EMPTY.code_for_node(node.with_changes(args=arguments, lpar=node.lpar[1:], rpar=node.rpar[:-1]))


def change_parameters(parameters: str, changes: Mapping[str, Sequence[str]]) -> str:
    """Return a parameter list, without its brackets, with some names replaced by others or by none."""
    node = cst.ensure_type(cst.parse_statement(f"def f({parameters}): pass"), cst.FunctionDef)

    def changed(group: Sequence[cst.Param]) -> list[cst.Param]:
        found = []
        for parameter in _without(
            group, [parameter for parameter in group if changes.get(parameter.name.value) == ()]
        ):
            if names := changes.get(parameter.name.value):
                found += [
                    cst.Param(cst.Name(n), equal=parameter.equal, default=parameter.default)
                    for n in names[:-1]
                ]
                parameter = parameter.with_changes(name=cst.Name(names[-1]), annotation=None)
            found.append(parameter)
        return found

    groups = {
        name: changed(getattr(node.params, name)) for name in ("posonly_params", "params", "kwonly_params")
    }
    code = _EMPTY.code_for_node(node.with_changes(params=node.params.with_changes(**groups)))
    return code.removeprefix("def f(").rstrip().removesuffix("): pass")


def without_imports(statement: str, positions: Sequence[int]) -> str:
    """Return the import statement without the names at the positions."""
    node = cst.ensure_type(cst.parse_statement(statement), cst.SimpleStatementLine).body[0]
    assert isinstance(node, cst.Import | cst.ImportFrom)
    assert not isinstance(node.names, cst.ImportStar)
    return _EMPTY.code_for_node(
        node.with_changes(names=_without(node.names, [node.names[n] for n in positions]))
    )


def parsed(code: str) -> ast.expr | None:
    """Parse an expression. Return None if only Python 2 reads it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(f"({code}\n)", mode="eval").body
        except (SyntaxError, ValueError):
            return None


def names_read(code: str) -> set[str]:
    """Return the variables that a piece of code may read. It need not parse by itself."""
    return set(re.findall(r"(?<![\w.])\w+\b(?!\s*=[^=])", lexer.skeleton(code)))


def on_one_line(code: str) -> str:
    """Return the expression with its lines joined."""
    code = re.sub(r"\s*\\?\n\s*", "\n", code)
    return re.sub(r"(?<=[(\[{])\n|,?\n(?=[\]}])|\n(?=\))", "", code).replace("\n", " ")


def is_broken(code: str) -> bool:
    """Whether the code has a line break that no bracket or backslash covers."""
    depth = 0
    for match in re.finditer(r"[([{]|[)\]}]|(?<!\\)\n", lexer.skeleton(code)):
        depth += (match[0] in "([{") - (match[0] in ")]}")
        if match[0] == "\n" and not depth:
            return True
    return False


def wrapped(line: str, room: int, hang: str = "    ") -> list[str]:
    """Break a statement that is too long, with the items of its last bracket on hanging lines."""
    if len(line) <= room or "\n" in line or "lambda" in line:
        return [line]
    try:
        statement = cst.ensure_type(cst.parse_statement(line), cst.SimpleStatementLine).body[0]
    except (cst.ParserSyntaxError, ValueError):  # Python 2 tokens: better long than broken.
        return [line]
    value = getattr(statement, "value", None)
    if isinstance(value, cst.Call) and value.args:
        items = [_EMPTY.code_for_node(argument).rstrip(", ") for argument in value.args]
        opening, closing = (
            line[: -len(_EMPTY.code_for_node(value))] + _EMPTY.code_for_node(value.func) + "(",
            ")",
        )
    elif isinstance(value, cst.Tuple) and len(value.elements) > 1:
        items = [_EMPTY.code_for_node(element.value) for element in value.elements]
        opening, closing = line[: -len(_EMPTY.code_for_node(value))] + "(", ")"
    else:
        return [line]
    rows = [items[0]]
    for item in items[1:]:
        fits = len(f"    {rows[-1]}, {item})") <= room
        rows[-1:] = [f"{rows[-1]}, {item}"] if fits else [f"{rows[-1]},", item]
    return [opening, *(f"{hang}{row}" for row in rows[:-1]), f"{hang}{rows[-1]}{closing}"]
