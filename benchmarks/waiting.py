"""What a user waits for each month. The site's log is simulated."""

import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import calibrate
from benchmarks.scoreboard import CALIBRATE, Scoreboard, timed_process
from calibrate.interventions import catalogue
from calibrate.study.registry import find_model

_LATER = ("2025-01-01,33000,1,3,11,", "2025-02-01,31000,0,2,9,", "2025-03-01,35000,0,4,12,")
_PROGRAMMES = 6


@contextmanager
def _logs():
    """A folder with the log of 24 months, and with that of each of the next three."""
    with tempfile.TemporaryDirectory() as folder:
        rows = find_model("contagion").template().splitlines()
        logs = [Path(folder, f"{24 + more}.csv") for more in range(len(_LATER) + 1)]
        for more, log in enumerate(logs):
            log.write_text("\n".join([*rows, *_LATER[:more], ""]))
        yield Path(folder), logs


def command(board: Scoreboard) -> None:
    """Each run is a new process, and the first has an empty cache."""
    seconds = []
    with _logs() as (folder, logs):
        for log in logs:
            run = [*CALIBRATE, "run", "contagion", "--data", log, "--out", folder / log.stem]
            done = timed_process(run, CALIBRATE_CACHE=f"{folder}/cache", PYTHONDONTWRITEBYTECODE="")
            seconds.append(done.seconds)
    board.at_most("the first run, in seconds", seconds[0], 41)
    board.at_most("a run with one more month, in seconds", median(seconds[1:]), 7)


def _seconds(work, *arguments, **keys):
    began = time.perf_counter()
    work(*arguments, **keys)
    return time.perf_counter() - began


def running(board: Scoreboard) -> None:
    """In a process that has done each kind of work before, on other data."""
    with _logs() as (folder, logs):
        runs = [_seconds(calibrate.run, "contagion", log, out=folder / log.stem) for log in logs]
        names = list(catalogue.programmes())
        priced = [
            {"use": name, "cost": 10_000.0 * number}
            for number, name in enumerate(names[:_PROGRAMMES], 1)
        ]
        what_ifs, budgets = [], []
        for log in logs:
            fit = calibrate.fit("contagion", log, interventions=priced)
            calibrate.predict(fit)
            what_ifs.append(_seconds(calibrate.predict, fit, apply=names[:2]))
            # No set has been run before, and all 64 are affordable.
            budgets.append(_seconds(calibrate.spend, fit, 1e6))
    for what, seconds, bar in (
        ("one more month in a running process", runs, 3),
        ("a what-if", what_ifs, 0.5),
        (f"a first budget for {_PROGRAMMES} programmes", budgets, 0.5),
    ):
        board.at_most(f"{what}, in seconds", median(seconds[1:]), bar)
