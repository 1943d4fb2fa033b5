"""Forecasts from earlier data alone, and their scores."""

import argparse
import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

import calibrate
from calibrate._core.arrays import Floats
from calibrate._core.notices import Question
from calibrate.forecast.backtest import crps, randomised_pit, refit, until
from calibrate.forecast.bands import predictive
from calibrate.inference.fitter import Fitter
from calibrate.inference.problem import Problem, build_problem
from calibrate.inference.sampling import prepare
from calibrate.settings.study import Sampling

DRAWS = 2000
# There are hundreds of fits, so each has half the usual draws and one attempt.
SAMPLING = Sampling(warmup=250, draws=500, attempts=1)


def arguments() -> argparse.Namespace:
    """The folder of the real files, and which part of them to score."""
    logging.disable(logging.WARNING)
    parser = argparse.ArgumentParser()
    parser.add_argument("folder", type=Path)
    parser.add_argument("--part", choices=("scoring", "learning"), default="scoring")
    return parser.parse_args()


def problem_of(table: pd.DataFrame, **keys: object) -> Problem:
    """Published figures are taken as they stand, so each that is questioned is confirmed."""
    confirmed: list[str] = []
    while True:
        try:
            study = calibrate.Study("contagion", {"file": table, "confirmed": confirmed}, **keys)
        except Question as asked:
            answers = (each.keys for notice in asked.notices for each in notice.remedies)
            new = {code for answer in answers for code in answer.get("confirmed", ())}
            if new <= set(confirmed):
                raise
            confirmed += new
        else:
            return build_problem(study, with_actions=False)


def fitter_for(problem: Problem) -> Fitter:
    return Fitter(*prepare(problem, problem.model.equations(problem.study.options)))


def forecasts(
    problem: Problem, origins: Iterable[int], fitter: Fitter | None = None
) -> Iterator[tuple[int, Floats, bool]]:
    """Each origin, the draws [draw, site, period] of a fit to what came before, and its verdict."""
    fitter = fitter or fitter_for(problem)
    for origin in origins:
        past = until(problem, origin)
        assert past is not None
        joint, passes = refit(fitter, past, origin, SAMPLING)
        draws = predictive(joint.known_sites(), origin).series[past.series[0].column]
        yield origin, draws, passes()


def scored(
    draws: Mapping[str, Floats], actual: Floats, rng: np.random.Generator, **labels: object
) -> pd.DataFrame:
    """A row for each method and held-out value, from draws [draw, value]."""
    frames = []
    for method, each in draws.items():
        pit = randomised_pit(each, actual, rng)
        scores = {
            "in_90": np.abs(pit - 0.5) <= 0.45,
            "in_50": np.abs(pit - 0.5) <= 0.25,
            "crps": crps(each, actual),
            "mean": each.mean(axis=0),
        }
        frames.append(pd.DataFrame({"method": method, "actual": actual, **scores, **labels}))
    return pd.concat(frames, ignore_index=True)


def summary(scores: pd.DataFrame, *by: str) -> str:
    """Each method's coverage and CRPS, and ours as a multiple of that CRPS."""
    table = scores.groupby([*by, "method"]).agg(
        values=("crps", "size"),
        in_90=("in_90", "mean"),
        in_50=("in_50", "mean"),
        crps=("crps", "mean"),
    )
    ours = table.xs("calibrate", level="method")["crps"] if by else table["crps"]["calibrate"]
    failed = 1 - scores["passed"].mean()
    note = f"Forecasts from these short fits that failed their diagnostics: {failed:.1%}"
    return f"{table.assign(ours_over_it=ours / table['crps']).round(3).to_string()}\n{note}"
