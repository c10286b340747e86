"""Lets only one `fix` at a time write to a project."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from migrate.model.findings import UserError


@contextmanager
def exclusive(root: Path) -> Iterator[None]:
    """Hold a lock on the project's folder, which ends with the process however that dies.

    The folders above get a shared lock, so that a project and one inside it exclude each other too.
    """
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            for folder in (root, *root.parents):
                if not os.access(folder, os.R_OK):
                    continue
                descriptor = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                try:
                    fcntl.flock(
                        descriptor, (fcntl.LOCK_EX if folder == root else fcntl.LOCK_SH) | fcntl.LOCK_NB
                    )
                except BlockingIOError:
                    raise UserError(f"another `fix` is at work in {folder}; wait for it to end") from None
        yield
