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
    for line in iter(sys.stdin.readline, ""):
        with open(json.loads(line)) as file:
            job = _native(json.load(file))
        _preload(job.get("preload", ()))
        child = os.fork()
        if child == 0:
            try:
                os.close(replies)
                _resume_collecting()
                _redirect(os.path.join(job["folder"], "output.txt"))
                run(job)
            except BaseException:
                traceback.print_exc()
            finally:
                os._exit(1)
        os.write(replies, ("%d\n" % _wait(child)).encode())
    os.killpg(0, signal.SIGKILL)


def _preload(modules):
    # type: (list[str]) -> None
    """What takes seconds to import is imported once, for all later jobs."""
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
    """A collection that walks TensorFlow's objects would copy every page that the fork shares."""
    if hasattr(gc, "freeze"):
        gc.freeze()
    gc.set_threshold(50000, 20, 100)
    gc.enable()


def _wait(child):
    # type: (int) -> int
    while True:
        pid, status = os.waitpid(child, os.WNOHANG)
        if pid:
            return status
        # No request comes during a job, so readable input means that the parent is gone.
        if select.select([0], [], [], 0.02)[0]:
            os.killpg(0, signal.SIGKILL)


def _redirect(path):
    # type: (str) -> None
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    output = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)


def _native(value):
    # type: (Any) -> Any
    """On Python 2, JSON gives unicode where programs expect `str`."""
    if isinstance(value, dict):
        return {_native(key): _native(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_native(item) for item in value]
    return value.encode("utf-8") if type(value).__name__ == "unicode" else value
