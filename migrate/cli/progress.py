"""Shows on standard error that a long run is alive."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import monotonic

import click

from migrate.report.safe import for_terminal

# A terminal's line is redrawn this often. A run that ends sooner shows none.
REDRAW_SECONDS = 0.2
LOG_SECONDS = 10
_ERASE = "\r\x1b[K"


@contextmanager
def progress_line(first: str = "", in_logs: bool = False) -> Iterator[Callable[[str], None]]:
    """Yield a function that shows a message on one terminal line, which is erased at the end.

    With `in_logs`, a standard error that is no terminal gets a line now and then.
    """
    is_terminal = sys.stderr.isatty()
    last, drawn = monotonic(), False

    def draw(message: str) -> None:
        nonlocal last, drawn
        last, drawn = monotonic(), is_terminal
        if is_terminal:
            click.echo(
                _ERASE + for_terminal(message)[: shutil.get_terminal_size().columns - 1], nl=False, err=True
            )
        elif in_logs:
            click.echo(for_terminal(message), err=True)

    def show(message: str) -> None:
        if monotonic() - last >= (REDRAW_SECONDS if is_terminal else LOG_SECONDS):
            draw(message)

    if first and is_terminal:
        draw(first)
    try:
        yield show
    finally:
        if drawn:
            click.echo(_ERASE, nl=False, err=True)
