"""Prints the modules of `tf_slim`, each with its public names, for `rewrite/respell/slim_names.txt`."""

import importlib
import pkgutil
import textwrap
from typing import Any

# TensorFlow 1.15 and 2 can both import these.
PACKAGES = ("data", "layers", "losses", "metrics", "nets", "ops")


def main() -> None:
    slim: Any = importlib.import_module("tf_slim")
    found = pkgutil.walk_packages(slim.__path__, "tf_slim.", onerror=lambda name: None)
    names = [module.name for module in found if not module.name.endswith("_test")]
    wanted = [name for name in names if name.count(".") == 1 or name.split(".")[1] in PACKAGES]
    # Importing a submodule adds its name to its package, so each is listed before the next is imported.
    for name in ["tf_slim", *wanted]:
        public = [word for word in dir(importlib.import_module(name)) if not word.startswith("_")]
        print(f"[{name}]\n{textwrap.fill(' '.join(public), 110)}")


if __name__ == "__main__":
    main()
