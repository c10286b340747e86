"""`tfdata-migrate check`"""

import sys
from typing import Any

import click

from migrate.cli import common


@click.command()
@common.selection_options
def check(output: str, **selection: Any) -> None:
    """List the queue pipelines under PATHS, and whether `fix` converts each.

    Changes nothing and runs none of your code. Exits 0 with no findings, 1 with some, and 2 if a file
    cannot be read.
    """
    migration = common.plan(**selection)
    common.show(migration, output, written=False)
    sys.exit(common.status(migration, is_left=bool(migration.findings)))
