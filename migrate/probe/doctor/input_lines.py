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


def _is(pattern, word):
    # type: (Any, str) -> bool
    return bool(re.match("(%s)$" % pattern.pattern, word))


def _inner(statement):
    # type: (Any) -> list[Any]
    """The statements directly within it. An `except` clause counts as one."""
    return [
        each for each in ast.iter_child_nodes(statement) if isinstance(each, (ast.stmt, ast.excepthandler))
    ]


def _own_nodes(statement):
    # type: (Any) -> list[Any]
    """Its expressions, without those of the statements within it."""
    inner = _inner(statement)
    return [node for each in ast.iter_child_nodes(statement) if each not in inner for node in ast.walk(each)]


def around(frame):
    # type: (Frame) -> list[Any]
    """The statement at a line, after those that hold it, from its function or module on."""
    path, line = frame
    if path not in _trees:
        try:
            with open(path, "rb") as file:
                _trees[path] = ast.parse(file.read())
        except (SyntaxError, ValueError, EnvironmentError):
            _trees[path] = ast.parse("")
    found = [_trees[path]]
    while True:
        before = [each for each in _inner(found[-1]) if each.lineno <= line]
        if not before:
            return found
        if _kind(found[-1]) in SCOPES:
            found = found[-1:]
        found.append(before[-1])


def loops(frames):
    # type: (list[Frame]) -> int
    """How many loops a stack is within."""
    return sum(isinstance(each, (ast.For, ast.While)) for frame in frames for each in around(frame))


def dropped_step(frame):
    # type: (Frame) -> str
    """For a line like `dataset.map(f)`, the name of the method."""
    statement = around(frame)[-1]
    call = statement.value if isinstance(statement, ast.Expr) else None
    name = call.func.attr if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) else ""
    return name if _is(STEPS, name) else ""


def _dotted(node):
    # type: (Any) -> str
    if isinstance(node, ast.Attribute):
        return _dotted(node.value) and "%s.%s" % (_dotted(node.value), node.attr)
    return node.id if isinstance(node, ast.Name) else ""


def _names(nodes):
    # type: (list[Any]) -> set[str]
    """`self.files` and `FLAGS.folder` are names of their own. `names.append` is `names`."""
    called = [each.func for each in nodes if isinstance(each, ast.Call)]
    parts = [each.value for each in nodes if isinstance(each, ast.Attribute) and each not in called]
    return {_dotted(each) for each in nodes if each not in called and each not in parts} - {""}


def _written(statement):
    # type: (Any) -> set[str]
    nodes = _own_nodes(statement)
    stored = [each for each in nodes if isinstance(getattr(each, "ctx", None), ast.Store)]
    changed = [each.value for each in stored if isinstance(each, ast.Subscript)]
    changed += [
        each.value for each in nodes if isinstance(each, ast.Attribute) and each.attr in ("append", "extend")
    ]
    return set(map(_dotted, stored + changed)) - {""}


def _statements(scope):
    # type: (Any) -> Iterator[Any]
    for each in _inner(scope):
        yield each
        for inner in _statements(each) if _kind(each) not in SCOPES else ():
            yield inner


class Line(object):
    """A line that was running when the error came, with the variables that it saw."""

    def __init__(self, frame, variables):
        # type: (Frame, dict[str, Any]) -> None
        self._variables = variables
        self._around = around(frame)
        self._statement = self._around[-1]

    def _value(self, name):
        # type: (str) -> Any
        """Looks into dictionaries only, so that no property runs."""
        parts = name.split(".")
        value = self._variables.get(parts[0])
        for part in parts[1:]:
            own = getattr(value, "__dict__", {})
            value = own[part] if part in own else vars(type(value)).get(part)
        return value

    def values(self):
        # type: () -> list[Any]
        """What the statement reads."""
        nodes = [
            each for each in _own_nodes(self._statement) if isinstance(getattr(each, "ctx", 0), ast.Load)
        ]
        return [self._value(name) for name in sorted(_names(nodes))]

    def names_an_input_call(self):
        # type: () -> bool
        return self._calls_input(self._statement, False)

    def _calls_input(self, statement, through_helpers):
        # type: (Any, bool) -> bool
        for call in _own_nodes(statement):
            if isinstance(call, ast.Call):
                name = getattr(call.func, "attr", None) or _dotted(call.func)
                code = getattr(self._value(_dotted(call.func)), "__code__", None) if through_helpers else None
                helper = [each for each in (code.co_names if code else ()) if each != "batch"]
                if any(_is(INPUT_CALL, each) for each in [name] + helper):
                    return True
        return False

    def feeds_the_input(self):
        # type: () -> bool
        """Whether what the statement makes, or checks before it gives up, goes on into a pipeline."""
        made = _written(self._statement)
        words = {getattr(each, "attr", None) or _dotted(each) for each in _own_nodes(self._statement)}
        if isinstance(self._statement, (ast.Raise, ast.Assert)) or words & {"exit", "quit"}:
            checks = [each for each in self._around[1:] if isinstance(each, (ast.If, ast.For, ast.Assert))]
            made = made.union(*[_names(_own_nodes(each)) for each in checks])
        statements = list(_statements(self._around[0]))
        for later in statements[statements.index(self._statement) + 1 :] if made else ():
            if _names(_own_nodes(later)) & made:
                if self._calls_input(later, True):
                    return True
                made |= _written(later)
        return False
