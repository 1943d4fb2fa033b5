"""Leave-one-out cross-validation, and rival readings of a model compared by it."""

import inspect
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import arviz_base
import arviz_stats
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats
from scipy import stats

from calibrate._core.arrays import Floats
from calibrate._core.distributions import stream
from calibrate._core.errors import InputError
from calibrate._core.notices import log
from calibrate.forecast.bands import predictive
from calibrate.forecast.fit import Fit
from calibrate.inference.problem import build_problem
from calibrate.inference.sampling import sample
from calibrate.study.study import with_values

_UNRELIABLE_K = 0.7


def leave_one_out(fit: Fit) -> tuple[pd.DataFrame, pd.DataFrame]:
    """PSIS-LOO for each series (`loo.csv`), and the LOO-PIT of each value (`loo_pit.csv`)."""
    problem = fit.problem
    predicted = predictive(fit.forecast.own().known_sites(), fit.seed).series
    rows = fit.posterior.spaced_rows(len(next(iter(predicted.values()))))
    summaries, points = [], []
    for name, observed in problem.observed.items():
        sites, periods = np.nonzero(np.isfinite(observed))
        loo = _loo(fit, fit.posterior.log_likelihood[name])
        log_weights = loo.log_weights.transpose("chain", "draw", ...).to_numpy()
        pit = loo_pit(
            predicted[name][:, sites, periods],
            observed[sites, periods],
            log_weights.reshape(-1, len(sites))[rows],
            stream(fit.seed, "pit", name),
        )
        pareto_k = loo.pareto_k.to_numpy()
        summaries.append(
            {
                "output": name,
                "elpd": float(loo.elpd),
                "se": float(loo.se),
                "p_loo": float(loo.p),
                "unreliable": int((pareto_k > _UNRELIABLE_K).sum()),
                "coverage_90": np.mean((pit >= 0.05) & (pit <= 0.95)),
                "pit_p_value": stats.kstest(pit, "uniform").pvalue,
            }
        )
        labels = {"site": np.array(problem.table.sites)[sites], "output": name}
        times = np.array(problem.timeline.labels)[periods]
        points.append(pd.DataFrame(labels | {"time": times, "pit": pit, "pareto_k": pareto_k}))
    return pd.DataFrame(summaries), pd.concat(points, ignore_index=True)


def compare_rivals(fit: Fit) -> pd.DataFrame | None:
    """`comparison.csv`: the model's variants, fitted and compared by LOO; None without any."""
    rivals = [option for option in fit.problem.model.options if option.rival]
    if not rivals:
        return None
    fits = {", ".join(f"{each.name}={fit.study.options[each.name]}" for each in rivals): fit}
    for option in rivals:
        for choice in option.choices:
            if choice != fit.study.options[option.name]:
                log.info("Fitting %s=%s, to compare.", option.name, choice)
                rival = with_values(fit.study, {option.name: choice})
                fits[f"{option.name}={choice}"] = Fit(
                    sample(build_problem(rival, with_actions=False))[0]
                )
    return compare_fits(fits)


def compare_fits(fits: Mapping[str, Fit]) -> pd.DataFrame:
    """Fits to the same values, by their ELPD over all series. The best is first."""
    if len(fits) < 2:
        raise InputError('give two fits or more, as in compare({"a": a, "b": b})')
    values = {
        name: {key: each[np.isfinite(each)].tolist() for key, each in fit.problem.observed.items()}
        for name, fit in fits.items()
    }
    (first, observed), *others = values.items()
    for name, theirs in others:
        if theirs != observed:
            raise InputError(
                f'"{first}" and "{name}" were not fitted to the same values of the same columns, '
                "so their scores cannot be compared; fit both to one table"
            )
    loos = {
        name: _loo(each, np.dstack([each.posterior.log_likelihood[column] for column in observed]))
        for name, each in fits.items()
    }
    table = compare(loos)
    passed = table["reading"].map(lambda name: fits[name].passed)
    return table.assign(verdict=table["verdict"].where(passed, "failed its diagnostics"))


def compare(loos: Mapping[str, Any]) -> pd.DataFrame:
    """Models by their ELPD, best first, from ArviZ's pointwise LOO results by name."""
    # From 1.0 on, ArviZ rounds the table unless told not to, and gives the difference as negative.
    rounds = "round_to" in inspect.signature(arviz_stats.compare).parameters
    with _quietly():
        found = arviz_stats.compare(
            dict(loos), "pseudo-BMA", **({"round_to": "none"} if rounds else {})
        )
    gap, error = found["elpd_diff"].abs().to_numpy(), found["dse"].to_numpy()
    # A gap under 4 is too small for its standard error to be trusted.
    verdicts = np.where(gap > np.maximum(4, 2 * error), "worse", "as good")
    return pd.DataFrame(
        {
            "reading": found.index,
            "elpd": found["elpd"].to_numpy(),
            "behind_best": gap,
            "se_behind_best": error,
            "unreliable": [
                int((loos[name].pareto_k > _UNRELIABLE_K).sum()) for name in found.index
            ],
            "verdict": ["best", *verdicts[1:].tolist()],
        }
    )


def loo_pit(
    draws: Floats, observed: Floats, log_weights: Floats, rng: np.random.Generator
) -> Floats:
    """Each value's LOO-PIT, from [draw, value]. Ties are randomised, so counts can be uniform."""
    pit = array_stats.loo_pit(draws.T[:, None], observed, log_weights.T[:, None], random_state=rng)
    return np.asarray(pit)


def untied(terms: Floats) -> Floats:
    """The log densities with a jitter of 1e-9, since Pareto smoothing refuses tied values."""
    return np.asarray(terms + 1e-9 * stream(0, "ties").standard_normal(terms.shape))


def _loo(fit: Fit, terms: Floats) -> Any:
    scalars = {name: fit.posterior.draws[name] for name in fit.problem.priors}
    tree = arviz_base.from_dict({"posterior": scalars, "log_likelihood": {"y": untied(terms)}})
    with _quietly():
        return arviz_stats.loo(tree, pointwise=True)


@contextmanager
def _quietly() -> Iterator[None]:
    """ArviZ warns of high Pareto k, which the tables count instead."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield
