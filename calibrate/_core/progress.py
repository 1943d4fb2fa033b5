"""Progress bars and stages. They go to standard error, or to whoever listens."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from calibrate._core.notices import Wording, tell

notice = Wording("calibrate._core")

_SECONDS_BETWEEN_LINES = 5.0
_one_bar = threading.Lock()
# Told of each stage that a job begins: "fit", "forecast", "ranking" or "report".
StageListener = Callable[[str], None]
# Told of a bar's label, steps done and total.
BarListener = Callable[[str, int, int], None]
_listeners: list[tuple[StageListener, BarListener]] = []


@contextmanager
def reported_to(on_stage: StageListener, on_bar: BarListener) -> Iterator[None]:
    """Sends this process's progress to the two functions, in place of standard error."""
    _listeners.append((on_stage, on_bar))
    try:
        yield
    finally:
        _listeners.pop()


def stage(name: str) -> None:
    """Says that a stage of a job begins. Only a listener hears it."""
    if _listeners:
        on_stage, _ = _listeners[-1]
        on_stage(name)


@contextmanager
def bar(label: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances the bar. Work nested in other work shows none."""
    if not _one_bar.acquire(blocking=False):
        yield lambda steps: None
        return
    try:
        if _listeners:
            _, on_bar = _listeners[-1]
            yield _reported(on_bar, label, total)
            return
        console = Console(stderr=True)
        if not (console.is_terminal or console.is_jupyter):
            yield _occasional_lines(label, total)
            return
        columns = TextColumn(label, markup=False), BarColumn(), TaskProgressColumn()
        with Progress(
            *columns, TimeElapsedColumn(), console=console, transient=True, redirect_stdout=False
        ) as progress:
            task = progress.add_task(label, total=total)
            yield lambda steps: progress.advance(task, steps)
    finally:
        _one_bar.release()


def _reported(on_bar: BarListener, label: str, total: int) -> Callable[[int], None]:
    done, lock = 0, threading.Lock()

    def advance(steps: int) -> None:
        nonlocal done
        with lock:
            done += steps
            on_bar(label, done, total)

    advance(0)
    return advance


def _occasional_lines(label: str, total: int) -> Callable[[int], None]:
    done, last_line = 0, time.monotonic()

    def advance(steps: int) -> None:
        nonlocal done, last_line
        done += steps
        if time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            tell(notice("progress", label=label, percent=100 * done // max(total, 1)))

    return advance
