"""The command line, one module per command."""

from typing import Any

import click

from migrate.cli.check import check
from migrate.cli.doctor import doctor
from migrate.cli.explain import explain
from migrate.cli.fix import fix
from migrate.cli.verify import verify
from migrate.model.findings import UserError


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UserError as error:
            click.echo(f"error: {error}", err=True)
            ctx.exit(2)


@click.group(cls=_Commands, commands=[check, doctor, explain, fix, verify])
@click.version_option(package_name="tfdata-migrate")
def main() -> None:
    """Move TensorFlow 1 input pipelines from queue runners to tf.data."""
