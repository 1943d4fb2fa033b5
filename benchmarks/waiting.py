"""What a user waits for each month. The logs are simulated."""

import json
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd
import tomli_w

import calibrate
from benchmarks.scoreboard import CALIBRATE, Scoreboard, run_parts, timed_process
from calibrate.interventions import catalogue
from calibrate.study.registry import find_model

_LATER = ("2025-01-01,33000,1,3,11,", "2025-02-01,31000,0,2,9,", "2025-03-01,35000,0,4,12,")
_PROGRAMMES = 6


@contextmanager
def monthly_logs():
    """A folder with the log of 24 months, and with that of each of the next three."""
    with tempfile.TemporaryDirectory() as folder:
        rows = find_model("contagion").template().splitlines()
        logs = [Path(folder, f"{24 + more}.csv") for more in range(len(_LATER) + 1)]
        for more, log in enumerate(logs):
            log.write_text("\n".join([*rows, *_LATER[:more], ""]))
        yield Path(folder), logs


def command(board: Scoreboard) -> None:
    """Each run is a new process, and the first has an empty cache."""
    with monthly_logs() as (folder, logs):
        variables = {"CALIBRATE_CACHE": f"{folder}/cache", "PYTHONDONTWRITEBYTECODE": ""}

        def seconds(job, log, out):
            words = [*CALIBRATE, job, "contagion", "--data", log, "--out", folder / out]
            return timed_process(words, **variables).seconds

        runs = [seconds("run", log, log.stem) for log in logs]
        reviews = [seconds("review", log, "reviews") for log in logs]
    board.at_most("the first run, in seconds", runs[0], 41)
    board.at_most("a run with one more month, in seconds", median(runs[1:]), 7)
    board.at_most("a review with one more month, in seconds", median(reviews[1:]), 7)


def eighty_sites(board: Scoreboard) -> None:
    """A first review, with an empty cache and a budget for fourteen programmes of like price."""
    rng, months = np.random.default_rng(0), pd.date_range("2023-10-01", periods=24, freq="MS")
    log = pd.MultiIndex.from_product([range(80), months], names=["site", "date"]).to_frame()
    log["hours"] = rng.integers(90_000, 110_000, len(log))
    log["recordables"] = rng.poisson(3 * log["hours"] / 200_000)
    offers = [{"use": "unstudied", "name": f"Own {n}", "cost": 1000 + n} for n in range(14)]
    study = {"model": "contagion", "data": {"file": "log.csv"}, "interventions": offers}
    with tempfile.TemporaryDirectory() as folder:
        log.to_csv(f"{folder}/log.csv", index=False)
        Path(folder, "study.toml").write_text(tomli_w.dumps(study | {"review": {"budget": 1e5}}))
        review = [*CALIBRATE, "review", f"{folder}/study.toml", "--out", f"{folder}/out"]
        done = timed_process(review, CALIBRATE_CACHE=f"{folder}/cache", PYTHONDONTWRITEBYTECODE="")
        fit = json.loads(Path(folder, "out/run.json").read_text())["timings"]["fit"]
    board.at_most("a review of 80 sites, in seconds", done.seconds, 40, f"the fit took {fit:.0f}")
    board.at_most("a review of 80 sites, in GB", done.gigabytes, 1.5)


def _seconds(work, *arguments, **keys):
    began = time.perf_counter()
    work(*arguments, **keys)
    return time.perf_counter() - began


def running(board: Scoreboard) -> None:
    """In a process that has done each kind of work before, on other data."""
    with monthly_logs() as (folder, logs):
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


if __name__ == "__main__":
    run_parts({each.__name__: each for each in (command, running, eighty_sites)})
