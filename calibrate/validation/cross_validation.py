"""Leave-one-out cross-validation, and variants of a model compared by it."""

import warnings
from collections.abc import Mapping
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
from calibrate._core.notices import tell
from calibrate.forecast.bands import predictive
from calibrate.forecast.fit import Fit
from calibrate.inference.problem import build_problem
from calibrate.inference.sampling import sample
from calibrate.study.study import with_values
from calibrate.validation import notice
from calibrate.validation.findings import Comparison, Loo, LooPit

_UNRELIABLE_K = 0.7


def leave_one_out(fit: Fit) -> tuple[Loo, LooPit]:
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
    return Loo(pd.DataFrame(summaries)), LooPit(pd.concat(points, ignore_index=True))


def compare_variants(fit: Fit) -> Comparison | None:
    """The model's other readings, each fitted, and all compared by LOO; None without any."""
    chosen = fit.study.options
    options = [option for option in fit.problem.model.options if option.rival]
    if not options:
        return None
    fits = {", ".join(f"{each.name}={chosen[each.name]}" for each in options): fit}
    for option in options:
        for choice in option.choices:
            if choice != chosen[option.name]:
                tell(notice("fitting_variant", option=option.name, choice=choice))
                variant = with_values(fit.study, {option.name: choice})
                posterior, _ = sample(build_problem(variant, with_actions=False))
                fits[f"{option.name}={choice}"] = Fit(posterior)
    return Comparison(compare_fits(fits))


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
    names = sorted(loos, key=lambda name: -float(loos[name].elpd))
    pointwise = np.array([loos[name].elpd_i for name in names])
    behind = pointwise[0] - pointwise
    gap, error = behind.sum(axis=1), np.sqrt(behind.shape[1] * behind.var(axis=1))
    # A gap under 4 is too small for its standard error to be trusted.
    verdicts = np.where(gap > np.maximum(4, 2 * error), "worse", "as good")
    return pd.DataFrame(
        {
            "reading": names,
            "elpd": pointwise.sum(axis=1),
            "behind_best": gap,
            "se_behind_best": error,
            "unreliable": [int((loos[name].pareto_k > _UNRELIABLE_K).sum()) for name in names],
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
    # ArviZ warns of high Pareto k, which the tables count instead.
    with warnings.catch_warnings(action="ignore", category=UserWarning), np.errstate(all="ignore"):
        return arviz_stats.loo(tree, pointwise=True)
