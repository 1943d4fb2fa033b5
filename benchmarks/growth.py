"""How time and memory grow with the sites, months and samples, and what pooling gains.

The data are simulated, but for `firms` and `inspections`, which look for their files in the folders
of `$CALIBRATE_REAL_DATA`.
"""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import calibrate
from benchmarks.scoreboard import CALIBRATE, Process, Scoreboard, fastest, run_parts, timed_process

_COLUMNS = ["site", "date", "hours", "recordables"]


def portfolio(sites: int, months: int, seed: int) -> tuple[pd.DataFrame, pd.Series]:
    """Logs of sites of 10 to 500 workers, and their true rates."""
    rng = np.random.default_rng(seed)
    names = [f"site {number:03}" for number in range(sites)]
    rates = pd.Series(rng.lognormal(np.log(2), 0.6, sites), names)
    hours = np.round(
        167
        * np.exp(rng.uniform(np.log(10), np.log(500), (sites, 1)))
        * rng.uniform(0.8, 1.2, (sites, months))
    )
    log = {
        "site": np.repeat(names, months),
        "date": np.tile(pd.date_range(end="2024-12-01", periods=months, freq="MS"), sites),
        "hours": hours.ravel(),
        "recordables": rng.poisson(rates.to_numpy()[:, None] * hours / 200_000).ravel(),
    }
    return pd.DataFrame(log), rates


def _command(folder: str, verb: str, log: pd.DataFrame):
    name = Path(folder, f"{verb}{len(log)}")
    log.to_csv(f"{name}.csv", index=False)
    return timed_process([*CALIBRATE, verb, "contagion", "--data", f"{name}.csv", "--out", name])


def sites(board: Scoreboard) -> None:
    with tempfile.TemporaryDirectory() as folder:
        few, many = (_command(folder, "fit", portfolio(count, 24, 0)[0]) for count in (20, 200))
    board.at_most("20 sites, over 60 s", few.seconds / 60, 1, f"{few.seconds:.0f} s")
    board.at_most("200 sites over 20", many.seconds / few.seconds, 12, f"{many.seconds:.0f} s")
    board.at_most("200 sites, over 4 GB", many.gigabytes / 4, 1, f"{many.gigabytes:.2f} GB")


def audits(board: Scoreboard) -> None:
    """`proac_man` then differs by site too. Each site watches 400 workers a month."""
    done = []
    with tempfile.TemporaryDirectory() as folder:
        for count in (6, 60):
            log, rng = portfolio(count, 24, 0)[0], np.random.default_rng(1)
            shares = np.repeat(0.1 * rng.lognormal(0, 0.5, count), 24)
            found = rng.poisson(400 * shares * rng.gamma(30, 1 / 30, len(log)))
            log = log.assign(violations=found, workers_observed=400)
            done.append(_first_fit(board, f"{count} audited sites", "contagion", log, folder))
    few, many = (each.seconds for each in done)
    board.at_most("60 audited sites, over 120 s", many / 120, 1, f"{many:.0f} s")
    board.at_most("60 audited sites over 6", many / few, 10)


def _first_fit(board: Scoreboard, what: str, model: str, log: pd.DataFrame, folder: str) -> Process:
    """`calibrate fit` with an empty cache."""
    name = Path(folder, f"fit{len(log)}")
    log.to_csv(f"{name}.csv", index=False)
    command = [*CALIBRATE, "fit", model, "--data", f"{name}.csv", "--out", name]
    done = timed_process(command, CALIBRATE_CACHE=f"{name}-cache")
    found = calibrate.load(name).fit.posterior.diagnostics
    detail = f"R-hat {found.r_hat:.3f}, ESS {min(found.ess_bulk, found.ess_tail):.0f}"
    detail += f", {done.seconds:.0f} s"
    board.at_most(f"{what}: diagnostics failed", len(found.failures), 0, detail)
    return done


def _real(board: Scoreboard, name: str) -> pd.DataFrame | None:
    """A file that is not there counts as a miss."""
    for folder in os.environ.get("CALIBRATE_REAL_DATA", "").split(os.pathsep):
        if Path(folder, name).exists():
            return pd.read_csv(Path(folder, name))
    board.at_least(f"copies of {name} in $CALIBRATE_REAL_DATA", 0, 1)
    return None


def firms(board: Scoreboard) -> None:
    """The first 2,000 that file their own hours."""
    if (rows := _real(board, "us_construction_firms.csv")) is None:
        return
    rows = rows[rows.groupby("site")["shared_hours"].transform("max") == 0]
    rows = rows.loc[rows["site"].isin(rows["site"].unique()[:2000]), _COLUMNS]
    with tempfile.TemporaryDirectory() as folder:
        done = _first_fit(board, "2,000 real firms", "contagion", rows, folder)
    board.at_most("2,000 real firms, over 300 s", done.seconds / 300, 1)
    board.at_most("2,000 real firms, over 4 GB", done.gigabytes / 4, 1, f"{done.gigabytes:.2f} GB")


def inspections(board: Scoreboard) -> None:
    if (rows := _real(board, "weekly_inspections.csv")) is not None:
        with tempfile.TemporaryDirectory() as folder:
            _first_fit(board, "eight projects' real inspections", "supervision", rows, folder)


def pooling(board: Scoreboard) -> None:
    from calibrate.forecast.bands import predictive
    from calibrate.forecast.joint_draws import JointDraws
    from calibrate.forecast.league import league
    from calibrate.inference.fitter import Fitter
    from calibrate.inference.problem import build_problem
    from calibrate.settings.study import Sampling

    first = calibrate.fit("contagion", portfolio(20, 24, 1)[0])
    fitter, tables = Fitter(first.problem, first.posterior.fit_equations), []
    for seed in range(1, 6):
        log, rates = portfolio(20, 24, seed)
        problem = build_problem(calibrate.Study("contagion", log)).as_fitted(
            first.problem.priors, first.problem.fixed
        )
        posterior = fitter.fit(problem, seed, Sampling(draws=250, warmup=300, attempts=1))
        joint = JointDraws.of(problem, first.posterior.equations, posterior.flat, seed)
        table = league(predictive(joint, seed)).table
        tables.append(table.assign(true=table["site"].map(rates)))
    table = pd.concat(tables)
    pooled, own = (np.sqrt(((table[name] - table["true"]) ** 2).mean()) for name in ("mean", "own"))
    held = table["true"].between(table["q05"], table["q95"]).mean()
    detail = (
        f"{pooled:.2f} against {own:.2f}; the 90% intervals held {held:.0%} of {len(table)} true "
        "rates"
    )
    board.at_most("RMSE of pooled rates over the sites' own", pooled / own, 1, detail)


def months(board: Scoreboard) -> None:
    with tempfile.TemporaryDirectory() as folder:
        short, long = (_command(folder, "run", portfolio(1, count, 0)[0]) for count in (24, 240))
    board.at_most("240 months over 24", long.seconds / short.seconds, 12, f"{long.seconds:.0f} s")


def samples(board: Scoreboard) -> None:
    calibrate.sobol("climate", 1024)
    few, many = (fastest(lambda n=n: calibrate.sobol("climate", n), 1) for n in (4096, 40960))
    board.at_most("40,960 base samples over 4,096", many / few, 12, f"{many:.1f} s")
    # 65,536 blocks of 18 runs, with indices of 10 outputs at 19 times.
    done = timed_process([*CALIBRATE, "sensitivity", "climate", "--samples", 65536])
    detail = f"{done.gigabytes:.2f} GB, {done.seconds:.0f} s"
    board.at_most("1.2 million runs, over 2 GB", done.gigabytes / 2, 1, detail)


if __name__ == "__main__":
    run_parts({each.__name__: each for each in (sites, pooling, months, samples)})
