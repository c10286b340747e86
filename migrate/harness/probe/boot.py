"""Starts the probe in an interpreter where this tool is not installed."""

import importlib
import os
import sys
import types

# The name must not shadow a module of the project.
PACKAGE = "_tfdata_migrate_probe"

if __name__ == "__main__":
    package = types.ModuleType(PACKAGE)
    package.__path__ = [os.path.dirname(os.path.abspath(__file__))]
    sys.modules[PACKAGE] = package
    sys.path[:] = [
        entry for entry in sys.path if os.path.realpath(entry) != os.path.realpath(package.__path__[0])
    ]
    importlib.import_module(PACKAGE + ".server").serve()
