"""Power scaling: whether weaker or stronger priors would change the estimates or the advice."""

import warnings

import arviz_base
import arviz_stats
import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from calibrate._core.arrays import Floats
from calibrate._core.distributions import stream
from calibrate.decisions.ranking import ranks_on
from calibrate.forecast.fit import Fit
from calibrate.inference.diagnostics import PriorSensitivity
from calibrate.validation.cross_validation import untied
from calibrate.validation.findings import PowerScaling

POWERS = (0.8, 1.25)
# ArviZ's threshold, on the cumulative Jensen-Shannon distance.
_SENSITIVE = 0.05


def prior_sensitivity(fit: Fit) -> PowerScaling:
    """`prior_sensitivity.csv`: each parameter's sensitivity to the prior and the likelihood."""
    priors = fit.problem.priors
    log_prior = np.sum(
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
    with warnings.catch_warnings(action="ignore"):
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
    if fit.problem.actions:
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
    ranks = ranks_on(joint, f"{fit.forecast.key} {power}", "index", fit.seed)
    return sorted(
        fit.problem.actions[option - 1].name for option, rank in ranks.items() if rank == 1
    )
