"""Makes `import` compile the project's modules with guards around their statements."""

from __future__ import absolute_import

import importlib
import os
import sys
import types

from ...patching import wrap
from ...user_frames import own

MYPY = False
if MYPY:
    from typing import Any, Callable


def install(compile_file):
    # type: (Callable[[str], Any]) -> None
    """Have `import` get the code of each of the project's files from `compile_file`."""
    if sys.version_info[0] == 2:
        sys.meta_path.append(_Python2Importer(compile_file))
        return

    def get_code(original, loader, name):
        # type: (Any, Any, str) -> Any
        return compile_file(loader.path) if own([(loader.path, 0)]) else original(loader, name)

    wrap(importlib.import_module("importlib.machinery").SourceFileLoader, "get_code", get_code)


class _Python2Importer(object):
    """An import hook for Python 2, which has no `SourceFileLoader` to wrap."""

    def __init__(self, compile_file):
        # type: (Callable[[str], Any]) -> None
        self._compile_file = compile_file
        self._found = {}  # type: dict[str, str]

    def find_module(self, name, path=None):
        # type: (str, Any) -> Any
        """Return this importer if the module is a Python file of the project, and else None."""
        try:
            file, found, _ = importlib.import_module("imp").find_module(name.rpartition(".")[2], path)
        except ImportError:
            return None
        if file:
            file.close()
        self._found[name] = found = os.path.join(found, "__init__.py") if os.path.isdir(found) else found
        return self if found.endswith(".py") and own([(found, 0)]) else None

    def load_module(self, name):
        # type: (str) -> Any
        """Compile and execute a module that `find_module` has accepted, and return it."""
        path = self._found[name]
        code = self._compile_file(path)
        module = sys.modules.setdefault(name, types.ModuleType(name))
        module.__file__ = path
        if os.path.basename(path) == "__init__.py":
            module.__path__ = [os.path.dirname(path)]
        exec(code, vars(module))
        return sys.modules[name]
