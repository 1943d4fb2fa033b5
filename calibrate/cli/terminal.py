"""Standard output for results, standard error for everything else, and the exit codes."""

from __future__ import annotations

import logging
import os
import re
import signal
import socket
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from calibrate._core.errors import with_remedies

if TYPE_CHECKING:
    import pandas as pd

    from calibrate._core.notices import Notice

BAD_INPUT = 2
FAILED_DIAGNOSTICS = 3
INTERRUPTED = 130
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: str) -> str:
    """Without the control characters that a file's text could send to a terminal."""
    return _CONTROL.sub(" ", text)


def tell(message: str) -> None:
    print(plain(message), file=sys.stderr)


def show(table: pd.DataFrame, on_screen: pd.DataFrame | None = None) -> None:
    """CSV for a pipe or a file. A terminal gets aligned columns, of `on_screen` if given."""
    from calibrate.store.table_files import to_csv

    if not sys.stdout.isatty():
        sys.stdout.write(to_csv(table))
        return
    print(aligned(table if on_screen is None else on_screen))


def aligned(table: pd.DataFrame) -> str:
    filled = [name for name in table if not table[name].isin([""]).all()]
    return plain(table[filled].to_string(index=False, float_format="%.4g", na_rep="-"))


def say(paragraphs: Sequence[str]) -> None:
    import shutil
    import textwrap

    width = min(100, shutil.get_terminal_size().columns) if sys.stdout.isatty() else 10_000
    print(plain("\n\n".join(textwrap.fill(paragraph, width) for paragraph in paragraphs)))


def worded(notice: Notice, *, in_full: bool = False) -> str:
    """A notice for the terminal, with a caveat's remedies as TOML.

    `in_full` is for `check`, which adds the file's own free text and the remedies of notes too.
    """
    text = notice.quoting if in_full else notice.placed
    if notice.kind == "caveat":
        return with_remedies(f"Caveat: {text}", notice.remedies)
    return with_remedies(text, notice.remedies) if in_full else text


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        from calibrate._core.notices import Notice

        tell(worded(record.msg) if isinstance(record.msg, Notice) else self.format(record))


@contextmanager
def notes_to_stderr() -> Iterator[None]:
    log, handler = logging.getLogger("calibrate"), _Notes()
    before = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(before[0])
        log.propagate = before[1]


def exit_at_once_on_interrupt() -> None:
    """Python sees a signal only between compiled calls, and a compilation takes many seconds.

    So a thread waits for the signal instead. It may exit at once, as every write is atomic.
    """
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.set_wakeup_fd(sender.detach())

    def wait() -> None:
        while receiver.recv(1) != bytes([signal.SIGINT]):
            pass
        show_cursor = "\x1b[?25h\n" if os.isatty(2) else ""
        try:
            os.write(2, f"{show_cursor}Interrupted. The same command goes on from here.\n".encode())
        finally:
            os._exit(INTERRUPTED)

    threading.Thread(target=wait, daemon=True).start()
