"""The `tritonpipe` command: one file for each subcommand."""

import io
import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

from tritonpipe.cli.terminal import complain, drop_stdout
from tritonpipe.errors import TritonpipeError

COMMANDS = (
    *("demo", "init", "render", "check", "graph", "fetch", "serve", "rest", "deploy"),
    *("detect", "classify-image", "embed-image", "classify", "zero-shot"),
    *("embed", "rerank", "answer", "video", "stream"),
    *("eval", "bench", "console", "selfcheck"),
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"tritonpipe {version('tritonpipe')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


def main() -> None:
    app = typer.Typer(
        help="Vision and text ensembles for NVIDIA Triton.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        callback=_options,
    )
    # A command should not wait for the imports of the others.
    for name in [name for name in COMMANDS if [name] == sys.argv[1:2]] or COMMANDS:
        app.command(name)(import_module(f"tritonpipe.cli.{name.replace('-', '_')}").command)

    if isinstance(sys.stdout, io.TextIOWrapper):  # A locale may have no room for a user's text.
        sys.stdout.reconfigure(errors="replace")
    # Each of these unwinds like Ctrl-C, so that a server we started is stopped on the way out.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        app(prog_name="tritonpipe")
    except BrokenPipeError:
        drop_stdout()
        sys.exit(1)
    except TritonpipeError as error:
        complain(str(error))
        sys.exit(1)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(1)
