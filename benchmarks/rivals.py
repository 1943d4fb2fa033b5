"""Stacking on simulated inspections that do and do not follow the game, and the cost of its test.

python -m benchmarks.rivals simulated
python -m benchmarks.rivals cost
"""

import logging
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
from calibrate.models.supervision import MODEL
from calibrate.models.supervision.simulated import simulate_record
from scipy import special

from calibrate._core.arrays import Floats
from calibrate._core.distributions import stream
from calibrate.api.functions import as_study
from calibrate.forecast import baselines
from calibrate.forecast.backtest import crps, randomised_pit
from calibrate.forecast.bands import predictive
from calibrate.forecast.fit import fit_and_score
from calibrate.forecast.scoring import score
from calibrate.inference.problem import build_problem
from calibrate.inference.sampling import sample

PAST, AHEAD, RECORDS = 78, 26, 15
WEEKS = np.arange(PAST + AHEAD, dtype=float)
COLUMN = "inspections_failed"
KINDS = ("constant", "seasons", "wander", "game")


def true_share(kind: str, rng: np.random.Generator) -> Floats:
    """The share of inspections that fail, by week."""
    if kind == "game":
        drawn = {
            each.name: float(each.prior.quantile(rng.random()))
            for each in MODEL.parameters
            if each.prior and each.role != "observation"
        }
        quiet = {"failure_dispersion": 1e-3, "coverage_dispersion": 1e-3}
        record = simulate_record(drawn | quiet, "dynamic", "week", len(WEEKS), 10**6)
        shares = [record[f"{COLUMN}_{who}"] / record[f"inspections_{who}"] for who in (1, 2)]
        return np.asarray(np.clip(np.mean(shares, axis=0), 1e-4, 1 - 1e-4))
    departure = np.zeros(len(WEEKS))
    if kind == "seasons":
        departure = np.sin(2 * np.pi * (WEEKS / 52 + rng.random()))
    elif kind == "wander":
        departure = rng.multivariate_normal(departure, 0.95 ** np.abs(WEEKS - WEEKS[:, None]))
    return np.asarray(special.expit(rng.uniform(-2, 0) + 0.25 * departure))


def simulated() -> None:
    rows = []
    for kind, number in ((kind, number) for number in range(RECORDS) for kind in KINDS):
        rng = stream(number, "rivals", kind)
        share, done = true_share(kind, rng), rng.poisson(100, len(WEEKS)).astype(float)
        chance = rng.beta(200 * share, 200 * (1 - share))
        failed = rng.binomial(done.astype(int), chance).astype(float)
        dates = pd.date_range("2020-01-06", periods=len(WEEKS), freq="7D")
        table = pd.DataFrame({"date": dates, "inspections": done, COLUMN: failed})
        sampling = {"warmup": 200, "draws": 200, "attempts": 1}
        study = as_study(
            "supervision", table[:PAST], forecast={"horizon": AHEAD}, sampling=sampling
        )
        fit = fit_and_score(build_problem(study), allow_failed=True)
        assert fit.baselines is not None
        problem = replace(fit.problem, exposures={"inspections": done[None]})
        forecast = replace(fit.forecast, problem=problem)
        stacked, alone = (
            predictive(joint, 0).series[COLUMN][:, 0, PAST:]
            for joint in (forecast.joint, forecast.own())
        )
        record = baselines.Record(WEEKS[:PAST], failed[:PAST], done[:PAST], "proportion")
        rate = baselines.constant(record, WEEKS[PAST:], rng, 2000).rate
        plain, later = baselines.recorded(rate, done[PAST:], "proportion", rng), failed[PAST:]
        for method, draws in (("stacked", stacked), ("equations", alone), ("constant", plain)):
            total = randomised_pit(draws.sum(axis=1, keepdims=True), later.sum(keepdims=True), rng)
            figures = {
                "called_better": fit.baselines.verdict == "better",
                "of_a_constant": crps(draws, later).mean() / crps(plain, later).mean(),
                "weeks_in_90": np.mean(np.abs(randomised_pit(draws, later, rng) - 0.5) <= 0.45),
                "total_in_90": abs(total[0] - 0.5) <= 0.45,
            }
            rows.append({"truth": kind, "method": method, **figures})
    print(pd.DataFrame(rows).groupby(["truth", "method"]).mean().round(3).to_string())


def cost() -> None:
    for name in ("inspections", "temeke", "bls", "roofing", "fit_out"):
        problem, began = build_problem(as_study(name)), time.process_time()
        posterior, fitter = sample(problem)
        fitted = time.process_time()
        verdict = score(posterior, fitter).verdict
        added = (time.process_time() - fitted) / (fitted - began)
        print(f"{name}: {verdict}; the test adds {added:.0%} to the fit's CPU time", flush=True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for part in sys.argv[1:] or ("simulated", "cost"):
        {"simulated": simulated, "cost": cost}[part]()
