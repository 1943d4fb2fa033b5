"""One budget over 200 simulated sites and 20 programmes, beyond the fit."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import tomli_w

from benchmarks.scoreboard import CALIBRATE, Scoreboard, run_parts, timed_process
from calibrate.interventions import catalogue

_SITES, _PROGRAMMES, _BUDGET = 200, 20, 2_000_000
_OPEN = "import calibrate, time; fit = calibrate.load({!r}); began = time.perf_counter()"
_SPEND = f"; calibrate.spend(fit, {_BUDGET}, allow_failed=True); print(time.perf_counter() - began)"


def write_study(folder: Path) -> Path:
    """Two years of records. Some programmes are priced by the worker, and some for the firm."""
    rng = np.random.default_rng(0)
    sites = [f"Site {number}" for number in range(_SITES)]
    hours = np.repeat(rng.lognormal(10, 0.7, _SITES).round(), 24)
    rates = np.repeat(rng.lognormal(1, 0.4, _SITES), 24)
    months = np.tile(pd.date_range("2023-01-01", periods=24, freq="MS"), _SITES)
    log = {"site": np.repeat(sites, 24), "date": months, "hours": hours}
    log["recordables"] = rng.poisson(rates * hours / 200_000)
    pd.DataFrame(log).to_csv(folder / "log.csv", index=False)
    offers = [{"use": name} for name, each in catalogue.programmes().items() if not each.duty]
    offers += [{"use": "unstudied", "name": f"Own {number}"} for number in range(_PROGRAMMES)]
    usual = [("cost", 4000), ("cost_per_worker", 30)] * 2 + [("firm_cost", 300_000)]
    for number, offer in enumerate(offers):
        key, price = usual[number % len(usual)]
        offer[key] = round(price * rng.lognormal(0, 0.5))
    study = {
        "model": "contagion",
        "data": {"file": "log.csv"},
        "objective": {"minimize": "harm"},
        "interventions": offers[:_PROGRAMMES],
        # As many draws as a forecast of this size takes. How good they are costs it nothing.
        "sampling": {"draws": 300, "warmup": 100, "attempts": 1},
    }
    (folder / "study.toml").write_text(tomli_w.dumps(study))
    return folder / "study.toml"


def many_sites(board: Scoreboard) -> None:
    """In a new process, whose peak memory is set against that of opening the fit alone."""
    with tempfile.TemporaryDirectory() as folder:
        study, out = write_study(Path(folder)), str(Path(folder, "out"))
        # Short chains may fail their diagnostics.
        timed_process(["sh", "-c", '"$@"; true', "sh", *CALIBRATE, "fit", study, "--out", out])
        opened = timed_process([sys.executable, "-c", _OPEN.format(out)])
        spent = timed_process([sys.executable, "-c", _OPEN.format(out) + _SPEND])
    what = f"a budget over {_SITES} sites and {_PROGRAMMES} programmes"
    board.at_most(f"{what}, in seconds", float(spent.output.split()[-1]), 20)
    board.at_most(f"{what}, in GB beyond the fit", spent.gigabytes - opened.gigabytes, 1)


if __name__ == "__main__":
    run_parts({"many_sites": many_sites})
