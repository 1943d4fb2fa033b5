"""A pilot's stated power, beside the share of full refits that say "helped", on simulated firms.

python -m benchmarks.pilots [eight_sites] [small_firm] [one_site]
"""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks import indicators
from benchmarks.real_data import holdout
from benchmarks.scoreboard import Scoreboard, run_parts
from benchmarks.staggered_starts import SAMPLING
from calibrate.forecast.bands import predictive
from calibrate.forecast.fit import Fit
from calibrate.forecast.joint_draws import JointDraws
from calibrate.forecast.scenario import Scenario, predict
from calibrate.inference.sampling import prepare, sample
from calibrate.monitoring.changes import changes
from calibrate.monitoring.findings import HELPED
from calibrate.monitoring.pilot import pilot
from calibrate.monitoring.year import Measure
from calibrate.settings.study import ForecastSettings

RUNS = 150


def record(seed: int, sites: int, hours: float) -> pd.DataFrame:
    kind = indicators.Firms(seed, hours)
    table = indicators.firm(np.random.default_rng(seed), kind).drop(columns=indicators.NAMES)
    return table[table["site"].isin(table["site"].unique()[:sites]) & (table["date"] >= "2023")]


def refitted(fit: Fit, past: pd.DataFrame, sites: list[str], months: int, effect: float) -> float:
    """Each future is a draw of the forecast, with that share of the pilot sites' cases avoided."""
    forecast, fitted = predict(fit, Scenario(ForecastSettings(horizon=months))), 24
    names, rng = np.array(fit.problem.table.sites), np.random.default_rng(0)
    dates = pd.date_range("2025-01-01", periods=months, freq="MS")
    futures = forecast.predictive.series["recordables"][:, : len(names), fitted:]
    kept = np.where(np.isin(names, sites), 1 - effect, 1.0)[:, None]
    change = {"name": "Pilot", "from": dates[0].date(), "sites": sites}
    fitter, verdicts = None, []
    for run, cases in enumerate(rng.choice(futures, RUNS, replace=False)):
        rows = {
            "site": np.repeat(names, months),
            "date": np.tile(dates, len(names)),
            "hours": forecast.problem.exposures["hours"][:, fitted:].round().ravel(),
            "recordables": rng.binomial(cases.astype(int), kept).ravel(),
        }
        problem = holdout.problem_of(pd.concat([past, pd.DataFrame(rows)]), changes=[change])
        fitter = fitter or holdout.fitter_for(problem)
        equations = fitter.fit_equations.forecast
        problem, _ = prepare(problem, equations)
        draws = fitter.fit(problem, run, SAMPLING).flat
        prediction = predictive(JointDraws.of(problem, equations, draws, run), run)
        verdicts.append(changes(Measure(problem), prediction).table["verdict"].item())
    return float(np.mean(np.array(verdicts) == HELPED))


def check(board: Scoreboard, past: pd.DataFrame, effect: float, size: int, months: int) -> None:
    fit = Fit(sample(holdout.problem_of(past))[0])
    plan = pilot(fit, effect)
    [row] = replace(plan, table=plan.table.query(f"sites == {size} and months == {months}")).rows
    found = refitted(fit, past, plan.starting(row), months, effect)
    error = np.sqrt(found * (1 - found) / RUNS)
    detail = f"stated {row.power:.2f}, found {found:.2f} ± {error:.2f}"
    name = f"{size} of {len(plan.order)} sites, {months} months, {past['recordables'].sum()} cases"
    board.at_most(f"Gap in power, {name}", abs(row.power - found), 0.07, detail)


def eight_sites(board: Scoreboard) -> None:
    check(board, record(0, 8, 200_000), 0.3, 4, 12)


def small_firm(board: Scoreboard) -> None:
    check(board, record(1, 6, 40_000), 0.3, 3, 12)


def one_site(board: Scoreboard) -> None:
    check(board, record(2, 1, 400_000), 0.4, 1, 12)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    run_parts({each.__name__: each for each in (eight_sites, small_firm, one_site)})
