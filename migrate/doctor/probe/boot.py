"""Starts the harness's probe server in the project's interpreter, with the doctor's way of doing a job."""

import importlib
import os
import sys
import types

# The name must not shadow a module of the project.
PACKAGE = "_tfdata_migrate"

if __name__ == "__main__":
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    # Standard output carries the replies, so nothing else may write to it.
    replies = os.dup(1)
    os.dup2(2, 1)
    importlib.import_module("tensorflow.compat.v1")
    sys.dont_write_bytecode = True
    # Empty stand-ins, since the real packages above the two probes need Python 3.
    for parts in ([], ["harness"], ["doctor"]):
        package = types.ModuleType(".".join([PACKAGE] + parts))
        package.__path__ = [os.path.join(os.path.dirname(os.path.dirname(here)), *parts)]
        sys.modules[package.__name__] = package
    server = importlib.import_module(PACKAGE + ".harness.probe.server")
    vars(server)["target"] = importlib.import_module(PACKAGE + ".doctor.probe.target")
    server.serve(replies)
