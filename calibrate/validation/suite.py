"""The checks of a fit that `calibrate validate` makes.

The backtest sets the model alone beside a constant and a trend. Power scaling shows whether weaker
or stronger priors would change the estimates or the advice.
"""

import warnings
from collections.abc import Sequence
from functools import partial

import arviz_base
import arviz_stats
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from calibrate._core.arrays import Floats
from calibrate._core.distributions import stream
from calibrate._core.errors import InputError
from calibrate._core.notices import tell
from calibrate._core.result import Result
from calibrate.decisions.ranking import ranks_on
from calibrate.decisions.trust import Trust
from calibrate.forecast.backtest import Origin, RollingOrigin, origins_among, randomised_pit
from calibrate.forecast.fit import Fit
from calibrate.forecast.running import State, joined, map_reduce
from calibrate.inference.diagnostics import PriorSensitivity
from calibrate.inference.fitter import Fitter
from calibrate.validation import notice
from calibrate.validation.cross_validation import compare_variants, leave_one_out, untied
from calibrate.validation.findings import Backtest, PowerScaling

METHODS = ("model", "constant", "trend")
_MOST_ORIGINS = 6
_LEAST_PAST = 4
# Of one forecast. A series and a method go by their numbers, since a checkpoint holds no text.
_SCORES = ("output", "method", "error", "crps", "pit")
POWERS = (0.8, 1.25)
# ArviZ's threshold, on the cumulative Jensen-Shannon distance.
_SENSITIVE = 0.05


def validate(fit: Fit) -> list[Result]:
    """The checks' results. One that does not apply is left out."""
    for series in fit.problem.series:
        if series.custom and not series.custom.can_draw:
            raise InputError(
                f"observe.{series.column}: these checks need draws of the data; give draw beside "
                "loglik, or use calibrate.compare"
            )
    found = [backtest(fit), *leave_one_out(fit), compare_variants(fit), prior_sensitivity(fit)]
    return [each for each in found if each is not None]


def backtest(fit: Fit) -> Backtest | None:
    """`backtest.csv`: rolling-origin forecast scores; None where the data are too short."""
    problem = fit.problem
    fitted, window = problem.timeline.fitted, problem.timeline.window
    horizon = max(1, min(window.stop - window.start, fitted // 4))
    spaced = np.linspace(max(_LEAST_PAST, fitted // 2), fitted - horizon, _MOST_ORIGINS)
    periods = sorted({round(each) for each in spaced.tolist()})
    origins = origins_among(problem, [each for each in periods if _LEAST_PAST <= each < fitted])
    fitter = Fitter(problem, fit.posterior.fit_equations)
    sampling = problem.study.settings.sampling
    rolling = RollingOrigin(fitter, horizon, sampling, METHODS[1:], fit.posterior.refinements)
    work, numbers = partial(_scored, rolling, origins), range(len(origins))
    key, equations = [fit.forecast.key], fit.posterior.equations
    found = map_reduce("Backtest", key, work, numbers, joined, equations, len(origins))
    if not origins or not len(found["scores"]):
        tell(notice("too_short_for_a_backtest"))
        return None
    scores = pd.DataFrame(found["scores"], columns=_SCORES).astype({"output": int, "method": int})
    scores["inside"] = scores["pit"].between(0.05, 0.95)
    table = scores.groupby(["output", "method"], as_index=False).agg(
        forecasts=("crps", "size"),
        coverage_90=("inside", "mean"),
        crps=("crps", "mean"),
        mae=("error", "mean"),
    )
    table["output"] = [problem.series[number].column for number in table["output"]]
    table["method"] = [METHODS[number] for number in table["method"]]
    return Backtest(
        table,
        origins=[problem.timeline.labels[origin.period] for origin in origins],
        horizon=horizon,
        failed_diagnostics=int((~found["passed"]).sum()),
    )


def _scored(rolling: RollingOrigin, origins: Sequence[Origin], number: int) -> State:
    """A row of `_SCORES` for each forecast from one origin, and whether its refit passed."""
    problem, origin = rolling.fitter.problem, origins[number]
    found, passes = rolling.forecast_from(origin)
    rng = stream(problem.study.settings.seed, "backtest", origin.period)
    rows = [np.empty((0, len(_SCORES)))]
    for series, held_out in found.items():
        actual = held_out.actual
        for method, draws in enumerate(held_out.draws):
            labels = np.tile([problem.series.index(series), method], (len(actual), 1))
            error = np.abs(np.median(draws, axis=0) - actual)
            pit = randomised_pit(draws, actual, rng)
            rows.append(np.column_stack([labels, error, held_out.scores[method], pit]))
    return {"scores": np.concatenate(rows), "passed": np.array([passes()])}


def prior_sensitivity(fit: Fit) -> PowerScaling:
    """`prior_sensitivity.csv`: each parameter's sensitivity to the prior and the likelihood."""
    priors = fit.problem.priors
    log_prior = fit.problem.joint_prior.log_ratio(fit.posterior.draws) + np.sum(
        [prior.log_density(fit.posterior.draws[name]) for name, prior in priors.items()], axis=0
    )
    likelihood = sum(
        each.reshape(*log_prior.shape, -1).sum(axis=-1)
        for each in fit.posterior.log_likelihood.values()
    )
    tree = arviz_base.from_dict(
        {
            "posterior": {name: fit.posterior.draws[name] for name in priors},
            "log_prior": {"all": untied(log_prior)},
            "log_likelihood": {"all": likelihood},
        }
    )
    # Scaling a flat prior changes nothing, and leaves no tail to smooth.
    flat = bool(np.ptp(log_prior) < 1e-9)
    with warnings.catch_warnings(action="ignore", category=UserWarning), np.errstate(all="ignore"):
        to_data = arviz_stats.psense(tree, group="likelihood")
        to_prior = 0 * to_data if flat else arviz_stats.psense(tree, group="prior")
    table = pd.DataFrame(
        [(name, float(to_prior[name]), float(to_data[name])) for name in priors],
        columns=["parameter", "prior", "likelihood"],
    )
    table["verdict"] = np.select(
        [table["prior"] < _SENSITIVE, table["likelihood"] < _SENSITIVE],
        [PriorSensitivity.INSENSITIVE.value, PriorSensitivity.PRIOR_LED.value],
        PriorSensitivity.CONFLICT.value,
    )
    if Trust.of(fit).choices(fit.problem.actions):
        first = {
            f"{power:g}": _first(fit, log_prior.ravel(), 1.0 if flat else power)
            for power in (1, *POWERS)
        }
        return PowerScaling(table, first, len(set(map(tuple, first.values()))) > 1)
    return PowerScaling(table)


def _first(fit: Fit, log_prior: Floats, power: float) -> list[str]:
    """The first-ranked interventions, on draws resampled for the prior to that power."""
    joint = fit.forecast.joint
    if power != 1:
        log_ratio = (power - 1) * log_prior[fit.posterior.spaced_rows(len(joint))]
        # ArviZ smooths the negative of what it is given, as it expects a log-likelihood.
        weights = np.exp(array_stats.psislw(untied(-log_ratio))[0])
        marks = (np.arange(len(joint)) + stream(fit.seed, "power").random()) / len(joint)
        rows = np.searchsorted(np.cumsum(weights / weights.sum()), marks)
        joint = joint.take(np.minimum(rows, len(joint) - 1))
    choices = Trust.of(fit).choices(fit.problem.actions)
    ranks = ranks_on(joint, f"{fit.forecast.key} {power}", choices, fit.seed)
    return sorted(
        fit.problem.actions[option - 1].name for option, rank in ranks.items() if rank == 1
    )
