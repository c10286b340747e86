"""Moves TensorFlow 1 input pipelines from queue runners to tf.data.

Only the names in `__all__` are public. Every submodule is private and may change in any release.
"""

import os
from collections.abc import Sequence

__all__ = ["assert_equivalent"]


def assert_equivalent(
    target: str | os.PathLike[str],
    arguments: Sequence[str] = (),
    *,
    before: str | os.PathLike[str] | None = None,
    python: str | os.PathLike[str] | None = None,
    batches: int | None = None,
    timeout: float | None = None,
    device: str = "all",
    synthetic: bool = False,
    allow_write: Sequence[str | os.PathLike[str]] = (),
) -> None:
    """Do what `tfdata-migrate verify` does, from the current folder, with the options of the same names.

    Raises AssertionError, with the report as its message, unless the verdict is `equivalent`.
    Raises ValueError if it cannot start, as for a missing script or an interpreter without TensorFlow.
    """
    # Imported here, so that importing this package stays cheap for the command line.
    from dataclasses import replace

    from migrate.cli.verify import request_for
    from migrate.harness.verification import verify
    from migrate.model.findings import UserError
    from migrate.report.formats.verification_text import lines

    __tracebackhide__ = True  # pytest then shows the caller's line.
    if isinstance(arguments, str):
        raise ValueError("arguments must be a list of strings, not one string")
    if isinstance(allow_write, str | os.PathLike):
        raise ValueError("allow_write must be a list of paths, not one path")
    try:
        request = request_for(
            os.fspath(target),
            arguments,
            None if before is None else os.fspath(before),
            None if python is None else os.fspath(python),
            allow_write=[os.fspath(path) for path in allow_write],
            synthetic=synthetic,
        )
        limit = request.timeout if timeout is None else timeout
        verification = verify(replace(request, batches=batches, timeout=limit, device=device))
    except UserError as error:
        raise ValueError(str(error)) from None
    if verification.verdict != "equivalent":
        raise AssertionError("\n".join(line.plain for line in lines(verification)))
