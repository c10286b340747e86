"""The command line. A module here that holds a command of its own name is that command."""

import io
import pkgutil
import sys
import traceback
from importlib import import_module
from typing import Any

import click

from migrate.model.declined import REPORT_IT
from migrate.model.findings import UserError


class _Commands(click.Group):
    """Imports only the command that is run, so that it starts quickly."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        """Return the names of the modules that hold a command. This imports them all."""
        return [name for name in _modules() if self.get_command(ctx, name)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Import and return the command of this name, or None if there is none."""
        if cmd_name not in _modules():
            return None
        command = getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name, None)
        return command if isinstance(command, click.Command) else None

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command, and turn any failure into a message and exit status 2, since 1 is a verdict."""
        if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the terminal cannot show is no failure.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except (UserError, OSError) as error:
            click.echo(f"error: {error}", err=True)
        except Exception:
            click.echo(f"{traceback.format_exc()}error: {REPORT_IT}", err=True)
        raise click.exceptions.Exit(2)


def _modules() -> list[str]:
    """Return the names of the modules in this package."""
    return [module.name for module in pkgutil.iter_modules(__path__)]


@click.group(cls=_Commands)
@click.version_option(package_name="tfdata-migrate")
def main() -> None:
    """Move TensorFlow 1 input pipelines from queue runners to tf.data."""
