"""Does each job in a fork, so that TensorFlow is imported only once.

A request is a line that holds the path of a job file. The reply is a line that holds the fork's wait status.
"""

from __future__ import absolute_import

import gc
import importlib
import inspect
import json
import os
import select
import signal
import sys
import traceback

MYPY = False
if MYPY:
    from typing import Any, Callable


def serve(replies, run):
    # type: (int, Callable[[dict[str, Any]], None]) -> None
    """Call `run` in a fork for each job that standard input names, and write its wait status to `replies`."""
    for line in iter(sys.stdin.readline, ""):
        with open(json.loads(line)) as file:
            job = _with_native_strings(json.load(file))
        _preload(job.get("preload", ()))
        child = os.fork()
        if child == 0:
            try:
                os.close(replies)
                _resume_collecting()
                _redirect_output(os.path.join(job["folder"], "output.txt"))
                run(job)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        os.write(replies, ("%d\n" % _wait(child)).encode())
    os.killpg(0, signal.SIGKILL)


def _preload(modules):
    # type: (list[str]) -> None
    """Import slow modules and fill `inspect`'s cache, once for all later jobs."""
    for name in modules:
        try:
            importlib.import_module(name)
        except Exception:  # The target will meet that too, and then it is reported.
            pass
    # AutoGraph asks which module a file is. The first answer resolves the path of each, which is slow here.
    realpath, os.path.realpath = os.path.realpath, os.path.abspath  # type: ignore[assignment]
    inspect.getmodule(_preload.__code__, "<none>")
    os.path.realpath = realpath


def _resume_collecting():
    # type: () -> None
    """Turn garbage collection on in a fork, except for the objects that it has inherited.

    A collection that walks TensorFlow's objects would copy every page that the fork shares.
    """
    if hasattr(gc, "freeze"):
        gc.freeze()
    gc.set_threshold(50000, 20, 100)
    gc.enable()


def _wait(child):
    # type: (int) -> int
    """Return the child's wait status. Kill the process group if the parent goes away first."""
    while True:
        pid, status = os.waitpid(child, os.WNOHANG)
        if pid:
            return status
        # No request comes during a job, so readable input means that the parent is gone.
        if select.select([0], [], [], 0.02)[0]:
            os.killpg(0, signal.SIGKILL)


def _redirect_output(path):
    # type: (str) -> None
    """Send standard output and error to a file, and leave standard input empty."""
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    output = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)


def _with_native_strings(value):
    # type: (Any) -> Any
    """Return decoded JSON with `str` in place of the `unicode` that Python 2 gives."""
    if isinstance(value, dict):
        return {_with_native_strings(key): _with_native_strings(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_native_strings(item) for item in value]
    return value.encode("utf-8") if type(value).__name__ == "unicode" else value
