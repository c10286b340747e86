"""`tfdata-migrate server`"""

import click


@click.command()
@click.option("--stdio", is_flag=True, expose_value=False, help="Changes nothing; some editors pass it.")
def server() -> None:
    """Serve an editor: underlines, hovers and quick-fixes.

    Speaks the Language Server Protocol on standard input and output. Writes no file and runs none of your
    code.
    """
    from migrate.server.protocol import serve  # pygls is slow to import.

    serve()
