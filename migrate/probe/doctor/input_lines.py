"""Reads the target's source, to tell whether a line that failed is part of its input code."""

from __future__ import absolute_import

import ast
import re

MYPY = False
if MYPY:
    from typing import Any, Iterator

    from ..user_frames import Frame

INPUT_CALL = re.compile(
    r"(\w+_)?input_producer|(maybe_)?(shuffle_)?batch(_join)?|\w*(Record|TextLine|WholeFile|Identity|LMDB)Reader"
    r"|(Padding)?FIFOQueue|RandomShuffleQueue|QueueRunner|(start|add)_queue_runners?|Coordinator"
    r"|match_filenames_once|DatasetDataProvider|prefetch_queue|parse_(single_)?(sequence_)?example|decode_csv"
    r"|(TFRecord|TextLine|FixedLengthRecord|Csv)Dataset|from_tensor_slices|from_tensors|from_generator"
    r"|list_files|make_\w+_iterator|make_initializer|get_next|flat_map|interleave|padded_batch"
)
# Methods of a dataset that return a new one.
STEPS = re.compile(
    r"map|flat_map|interleave|filter|apply|shuffle|repeat|take|skip|shard|(padded_|un)?batch|window|cache|prefetch"
)
SCOPES = ("Module", "FunctionDef", "AsyncFunctionDef", "ClassDef")
_trees = {}  # type: dict[str, Any]


def _kind(node):
    # type: (Any) -> str
    return type(node).__name__


def _matches_whole(pattern, word):
    # type: (Any, str) -> bool
    return bool(re.match("(%s)$" % pattern.pattern, word))


def _child_statements(statement):
    # type: (Any) -> list[Any]
    """Return the statements directly within a statement. An `except` clause counts as one."""
    return [
        child for child in ast.iter_child_nodes(statement) if isinstance(child, (ast.stmt, ast.excepthandler))
    ]


def _own_nodes(statement):
    # type: (Any) -> list[Any]
    """Return a statement's expressions, without those of the statements within it."""
    inner = _child_statements(statement)
    return [
        node for child in ast.iter_child_nodes(statement) if child not in inner for node in ast.walk(child)
    ]


def enclosing_statements(frame):
    # type: (Frame) -> list[Any]
    """Return the function, class or module around a line, then each statement down to the line's."""
    path, line = frame
    if path not in _trees:
        try:
            with open(path, "rb") as file:
                _trees[path] = ast.parse(file.read())
        except (SyntaxError, ValueError, EnvironmentError):
            _trees[path] = ast.parse("")
    found = [_trees[path]]
    while True:
        before = [child for child in _child_statements(found[-1]) if child.lineno <= line]
        if not before:
            return found
        if _kind(found[-1]) in SCOPES:
            found = found[-1:]
        found.append(before[-1])


def loop_depth(frames):
    # type: (list[Frame]) -> int
    """Return how many loops a stack is within."""
    return sum(
        isinstance(statement, (ast.For, ast.While))
        for frame in frames
        for statement in enclosing_statements(frame)
    )


def dropped_step(frame):
    # type: (Frame) -> str
    """Return the method's name if the line is a bare call like `dataset.map(f)`, else ""."""
    statement = enclosing_statements(frame)[-1]
    call = statement.value if isinstance(statement, ast.Expr) else None
    name = call.func.attr if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) else ""
    return name if _matches_whole(STEPS, name) else ""


def _dotted(node):
    # type: (Any) -> str
    """Return a name or attribute chain as text, such as "self.files", or "" for any other expression."""
    if isinstance(node, ast.Attribute):
        return _dotted(node.value) and "%s.%s" % (_dotted(node.value), node.attr)
    return node.id if isinstance(node, ast.Name) else ""


def _names(nodes):
    # type: (list[Any]) -> set[str]
    """Return the variables that the nodes use.

    `self.files` and `FLAGS.folder` are names of their own. `names.append` is `names`.
    """
    called = [node.func for node in nodes if isinstance(node, ast.Call)]
    parts = [node.value for node in nodes if isinstance(node, ast.Attribute) and node not in called]
    return {_dotted(node) for node in nodes if node not in called and node not in parts} - {""}


def _names_written(statement):
    # type: (Any) -> set[str]
    """Return the variables that a statement assigns, stores an item in, or appends to."""
    nodes = _own_nodes(statement)
    stored = [node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
    changed = [node.value for node in stored if isinstance(node, ast.Subscript)]
    changed += [
        node.value for node in nodes if isinstance(node, ast.Attribute) and node.attr in ("append", "extend")
    ]
    return set(map(_dotted, stored + changed)) - {""}


def _statements(scope):
    # type: (Any) -> Iterator[Any]
    """Yield the statements of a scope at any depth, without entering inner functions and classes."""
    for statement in _child_statements(scope):
        yield statement
        for inner in _statements(statement) if _kind(statement) not in SCOPES else ():
            yield inner


class FailingLine(object):
    """A line that was running when the error came, with the variables that it saw."""

    def __init__(self, frame, variables):
        # type: (Frame, dict[str, Any]) -> None
        self._variables = variables
        self._enclosing = enclosing_statements(frame)
        self._statement = self._enclosing[-1]

    def _value(self, name):
        # type: (str) -> Any
        """Return the value of a dotted name, or None.

        It looks into dictionaries only, so no property runs.
        """
        parts = name.split(".")
        value = self._variables.get(parts[0])
        for part in parts[1:]:
            own = getattr(value, "__dict__", {})
            value = own[part] if part in own else vars(type(value)).get(part)
        return value

    def values(self):
        # type: () -> list[Any]
        """Return the values of the variables that the statement reads."""
        nodes = [
            node for node in _own_nodes(self._statement) if isinstance(getattr(node, "ctx", 0), ast.Load)
        ]
        return [self._value(name) for name in sorted(_names(nodes))]

    def names_an_input_call(self):
        # type: () -> bool
        """Whether the statement itself calls a queue, reader, parser or dataset function."""
        return self._calls_input(self._statement, False)

    def _calls_input(self, statement, through_helpers):
        # type: (Any, bool) -> bool
        """Whether a statement calls an input function, or if asked, a helper that names one."""
        for call in _own_nodes(statement):
            if isinstance(call, ast.Call):
                name = getattr(call.func, "attr", None) or _dotted(call.func)
                code = getattr(self._value(_dotted(call.func)), "__code__", None) if through_helpers else None
                helper = [word for word in (code.co_names if code else ()) if word != "batch"]
                if any(_matches_whole(INPUT_CALL, word) for word in [name] + helper):
                    return True
        return False

    def feeds_the_input(self):
        # type: () -> bool
        """Whether what the statement makes, or checks before it gives up, goes on into a pipeline."""
        made = _names_written(self._statement)
        words = {getattr(node, "attr", None) or _dotted(node) for node in _own_nodes(self._statement)}
        if isinstance(self._statement, (ast.Raise, ast.Assert)) or words & {"exit", "quit"}:
            checks = [
                holder for holder in self._enclosing[1:] if isinstance(holder, (ast.If, ast.For, ast.Assert))
            ]
            made = made.union(*[_names(_own_nodes(check)) for check in checks])
        statements = list(_statements(self._enclosing[0]))
        for later in statements[statements.index(self._statement) + 1 :] if made else ():
            if _names(_own_nodes(later)) & made:
                if self._calls_input(later, True):
                    return True
                made |= _names_written(later)
        return False
