"""Thin commands over the Python API. Nothing heavy is imported until a command runs."""

import gc
import io
import os
import sys

from calibrate._core.errors import FailedFit, InputError
from calibrate.cli import terminal


def main() -> None:
    """The `calibrate` program: sets up the process, runs one command and exits."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Files are UTF-8 everywhere; a terminal shows what it can.
            stream.reconfigure(
                encoding=None if stream.isatty() else "utf-8", errors="backslashreplace"
            )
    # The libraries make millions of lasting objects, and scanning them takes a fifth of a run.
    gc.set_threshold(200_000)
    terminal.exit_at_once_on_interrupt()
    code = invoke(sys.argv[1:])
    # Spares the last scan, at exit.
    gc.freeze()
    sys.exit(code)


def invoke(arguments: list[str]) -> int:
    """Runs a command, and returns its exit code."""
    from calibrate.cli.commands import app

    try:
        with terminal.notes_to_stderr():
            app(arguments, prog_name="calibrate")
    except InputError as error:
        terminal.tell(f"Error: {error}")
        return terminal.FAILED_DIAGNOSTICS if isinstance(error, FailedFit) else terminal.BAD_INPUT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except OSError as error:
        place = error.filename or "standard output"
        terminal.tell(
            f"Error: {place}: {error.strerror or error}; check the path and the free space"
        )
        return terminal.BAD_INPUT
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0
