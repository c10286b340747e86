"""Starts a probe in an interpreter where this tool is not installed. The argument names its package."""

import importlib
import os
import sys
import types

# The name must not shadow a module of the project.
PACKAGE = "_tfdata_migrate_probe"

if __name__ == "__main__":
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    # Standard output carries the replies, so nothing else may write to it.
    replies = os.dup(1)
    os.dup2(2, 1)
    # If this fails, the parent reads why on standard error. TensorFlow may cache its bytecode; no one else.
    importlib.import_module("tensorflow.compat.v1")
    sys.dont_write_bytecode = True
    # Empty stand-ins, since the real packages above the probes need Python 3.
    for parts in ([], ["harness"], ["doctor"]):
        package = types.ModuleType(".".join([PACKAGE] + parts))
        package.__path__ = [os.path.join(os.path.dirname(os.path.dirname(here)), *parts)]
        sys.modules[package.__name__] = package
    target = importlib.import_module("%s.%s.probe.target" % (PACKAGE, sys.argv[1]))
    importlib.import_module(PACKAGE + ".harness.probe.server").serve(replies, target.run)
