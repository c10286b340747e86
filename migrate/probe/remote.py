"""Refuses writes to `gs://`, `s3://` and the like. To the sandbox they look like any use of the network."""

from __future__ import absolute_import

import os
import re
import subprocess
import sys

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.client import session as session_module
from tensorflow.python.lib.io import tf_record
from tensorflow.python.summary.writer import event_file_writer

from .graph import live_graph
from .patching import FILE_IO, wrap
from .user_frames import own, stack

MYPY = False
if MYPY:
    from typing import Any, Callable, Iterable

    from .journal import Journal

    Check = Callable[[Iterable[Any]], None]

REMOTE = re.compile(r"(?!file:|ram:)[a-zA-Z][a-zA-Z0-9+.-]*://")
# In a command, a web address is a download.
IN_COMMAND = re.compile(r"\b(?!file:|https?:|ftp:)[a-z][a-z0-9+]*://[^\s'\"]*")
# For each function of the binding, the positions of the paths that it changes.
FILE_CALLS = {
    "CopyFile": [1],
    "CreateDir": [0],
    "CreateWritableFile": [0],
    "DeleteFile": [0],
    "DeleteRecursively": [0],
    "RecursivelyCreateDir": [0],
    "RenameFile": [0, 1],
    "WritableFile": [0],
    "WriteStringToFile": [0],
}
# The same for the inputs of ops.
WRITING_OPS = {
    "CacheDataset": [1],
    "CacheDatasetV2": [1],
    "CreateSummaryFileWriter": [1],
    "DatasetToTFRecord": [1],
    "ExperimentalDatasetToTFRecord": [1],
    "MergeV2Checkpoints": [0, 1],
    "Save": [0],
    "SaveDataset": [1],
    "SaveDatasetV2": [1],
    "SaveSlices": [0],
    "SaveV2": [0],
    "SnapshotDatasetV2": [1],
    "WriteFile": [0],
}
STORAGE_TOOLS = {"aws", "gcloud", "gsutil", "hadoop", "hdfs", "s3cmd"}
READING = {"cat", "du", "ls", "stat", "test", "text"}
COPYING = {"copyToLocal", "cp", "get", "rsync", "sync"}


def refuse_writes(allowed, journal):
    # type: (list[str], Journal) -> None
    """Make each write to a remote place raise and be reported, unless the place has an `allowed` prefix."""

    def check(paths):
        # type: (Iterable[Any]) -> None
        for url in (text for path in paths for text in _texts(path) if REMOTE.match(text)):
            if not any((url + "/").startswith(prefix.rstrip("/") + "/") for prefix in allowed):
                journal.tell("refused", url=url, frames=own(stack()))
                message = "tfdata-migrate refuses to change %s; --allow-write permits it" % url
                raise tf.errors.PermissionDeniedError(None, None, message)

    for name, positions in FILE_CALLS.items():
        if hasattr(FILE_IO, name):
            _guard(FILE_IO, name, check, positions)
    _guard(tf_record.TFRecordWriter, "__init__", check, [1], "path")
    _guard(event_file_writer.EventFileWriter, "__init__", check, [1], "logdir")
    _guard_ops(check)
    _guard_commands(check)


def _texts(value):
    # type: (Any) -> list[str]
    """Return the strings in a path, a list, an array or an eager tensor."""
    if isinstance(value, (list, tuple)):
        return [text for item in value for text in _texts(item)]
    if hasattr(value, "numpy"):
        return _texts(value.numpy())
    if isinstance(value, np.ndarray):
        return _texts(value.ravel().tolist()) if value.dtype.kind in "OSU" else []
    if isinstance(value, bytes):
        return [value.decode("utf-8", "replace")]
    return [value if isinstance(value, type(b"".decode())) else str(value)]


def _guard(owner, name, check, positions, keyword=None):
    # type: (Any, str, Check, list[int], str | None) -> None
    """Wrap a function so that `check` sees its arguments at these positions, or under the keyword."""

    def guarded(original, *arguments, **options):
        # type: (Any, Any, Any) -> Any
        check([arguments[at] for at in positions if at < len(arguments)] + [options.get(keyword or "")])
        return original(*arguments, **options)

    wrap(owner, name, guarded)


def _guard_ops(check):
    # type: (Check) -> None
    """Have `check` see the paths of each writing op, before a session or an eager call runs it."""
    sources = {}  # type: dict[Any, list[Any]]

    def run(original, session, handle, targets, fetches, feeds, *rest):
        # type: (Any, Any, Any, Any, Any, Any, Any) -> Any
        key = tuple(live_graph.op_of(element) for element in list(targets) + list(fetches))
        if key not in sources:
            writers = [op for op in live_graph.ancestors(list(key)) if op.type in WRITING_OPS]
            sources[key] = live_graph.ancestors(
                [op.inputs[at].op for op in writers for at in WRITING_OPS[op.type]]
            )
        if sources[key]:
            fed = {
                (tensor.deref() if hasattr(tensor, "deref") else tensor).op: feeds[tensor] for tensor in feeds
            }
            named = [op for op in sources[key] if op.outputs and op.outputs[0].dtype == tf.string]
            check(fed[op] for op in named if op in fed)
            check(tf.make_ndarray(op.get_attr("value")) for op in named if op.type == "Const")
        return original(session, handle, targets, fetches, feeds, *rest)

    def execute(original, *arguments):
        # type: (Any, Any) -> Any
        # Eager calls name the op and then the call. TensorFlow 1 puts a device first.
        name = 1 if arguments[1] in WRITING_OPS else 2
        if isinstance(arguments[name], str) and arguments[name] in WRITING_OPS:
            inputs = arguments[3 if name == 1 else 5 :]
            check(inputs[at] for at in WRITING_OPS[arguments[name]])
        return original(*arguments)

    wrap(session_module.BaseSession, "_do_run", run)
    eager = sys.modules.get("tensorflow.python.pywrap_tfe") or FILE_IO
    wrap(eager, "TFE_Py_FastPathExecute", execute)


def _guard_commands(check):
    # type: (Check) -> None
    """Have `check` see the remote places that a shell command or a subprocess would change."""

    def system(original, command, *arguments, **options):
        # type: (Any, Any, Any, Any) -> Any
        check(_changed_by(command))
        return original(command, *arguments, **options)

    def popen(original, process, args, *arguments, **options):
        # type: (Any, Any, Any, Any, Any) -> Any
        process._child_created = False  # Its destructor reads this.
        check(_changed_by(args))
        return original(process, args, *arguments, **options)

    wrap(os, "system", system)
    wrap(os, "popen", system)
    wrap(subprocess.Popen, "__init__", popen)


def _changed_by(command):
    # type: (Any) -> list[str]
    """Return the remote places that a command names, unless it is known only to read them."""
    changed = []
    for part in re.split(r"[;&|\n]", " ".join(_texts(command))):
        words = part.split()
        tools = STORAGE_TOOLS.intersection(os.path.basename(word) for word in words)
        verbs = {word.lstrip("-") for word in words[1:4]} if tools else set()
        urls = IN_COMMAND.findall(part)
        # Hadoop takes paths with no scheme.
        bare = ["hdfs://" + words[-1]] if not urls and {"dfs", "fs"} & verbs else []
        paths = [word for word in words if not word.startswith("-")]
        downloads = COPYING & verbs and not IN_COMMAND.search(paths[-1]) and not (bare and "cp" in verbs)
        if not READING & verbs and not downloads:
            changed += urls[::-1] + bare
    return changed
