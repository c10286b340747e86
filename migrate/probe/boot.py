"""Starts a probe in an interpreter where this tool is not installed. The argument names its package."""

import gc
import importlib
import os
import re
import sys
import types

# The name must not shadow a module of the project.
PACKAGE = "_tfdata_migrate_probe"
# The exit status for a TensorFlow before 1.14. `launch/failed_import.py` has the same number.
TOO_OLD = 86

if __name__ == "__main__":
    here = os.path.dirname(os.path.realpath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    # Standard output carries the replies, so nothing else may write to it.
    replies = os.dup(1)
    os.dup2(2, 1)
    # What the imports make is no garbage, and collecting would take a quarter of their time.
    gc.disable()
    # If this fails, the parent reads why on standard error.
    version = getattr(importlib.import_module("tensorflow"), "__version__", "")
    if re.match(r"0\.|1\.(\d|1[0-3])\.", version):
        sys.stderr.write("has TensorFlow %s, and 1.15 or later is needed\n" % version)
        sys.exit(TOO_OLD)
    importlib.import_module("tensorflow.compat.v1")
    # An empty package, since the real package above the probes needs Python 3.
    package = sys.modules[PACKAGE] = types.ModuleType(PACKAGE)
    package.__path__ = [here]
    target = importlib.import_module("%s.%s.target" % (PACKAGE, sys.argv[1]))
    importlib.import_module(PACKAGE + ".fork_server").serve(replies, target.run)
