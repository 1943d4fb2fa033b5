"""The value of information: how much less a choice would lose if something were known first."""

import math
from collections.abc import Callable
from dataclasses import astuple, dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy import interpolate, sparse, special, stats
from threadpoolctl import threadpool_limits

from calibrate._core.arrays import Booleans, Floats, Integers
from calibrate._core.workers import parallel_map
from calibrate.decisions.allocation import Product
from calibrate.decisions.findings import EVERYTHING, Information
from calibrate.decisions.outcomes import outcomes, singles
from calibrate.decisions.spending import Purchase, purchase, unit_of
from calibrate.decisions.trust import Trust
from calibrate.forecast.forecast import Forecast
from calibrate.forecast.joint_draws import JointDraws

# A firm has too many plans to list. Those that suit a parameter's values between these quantiles
# are weighed, and for knowing everything, those that suit this many single draws.
_RANGES = ((0, 0.1), (0, 0.35), (0.65, 1), (0.9, 1))
_SINGLE_DRAWS = 200
# Two knots make a straight line.
_KNOTS = (2, 3, 4, 6, 9, 14)
_DRAWS_FOR_A_KNOT = 10
_RESAMPLES = 200
# The curves are smooth, so they are compared at the means of this many runs of neighbouring draws.
_GROUPS = 200
_ROUND_OFF = 1e-12

# What knowing everything saves in each draw, and the losses [draw, option] for a parameter.
_Options = tuple[Floats, Callable[[Floats], Floats]]


def information(
    forecast: Forecast, budget: float | None = None, site_budget: float | None = None
) -> Information:
    """`information.csv`: for the choice of one intervention, or of a plan within the budgets."""
    trust = Trust.of(forecast)
    trust.require_choice()
    if budget is None and site_budget is None:
        joint = forecast.joint
        plans = [singles(joint)[option] for option in trust.choices(trust.actions) or [0]]
        saved, loss_for = _listed(outcomes(joint, plans, forecast.key).loss[..., -1].T)
    else:
        chosen = purchase(forecast, budget, site_budget)
        joint = chosen.runs.joint
        if chosen.every_set is None or forecast.problem.table.pooled:
            saved, loss_for = _tailored(chosen)
        else:
            saved, loss_for = _listed(chosen.runs.losses(chosen.every_set)[..., 0].T)

    def worth(parameter: Floats) -> PartialInformation:
        return partial_information(loss_for(parameter), parameter, forecast.seed)

    uncertain = _uncertain(joint)
    # On matrices this thin, BLAS's threads mostly wait for each other.
    with threadpool_limits(1, "blas"):
        parts = parallel_map(worth, uncertain.values(), remote=False)
        rows = [(name, *astuple(part)) for name, part in zip(uncertain, parts, strict=True)]
    rows.sort(key=lambda row: row[1], reverse=True)
    everything = max([saved.mean(), *(row[1] for row in rows)])
    table = pd.DataFrame(
        [(EVERYTHING, everything, np.nan, np.nan, (saved > 0).mean()), *rows],
        columns=["parameter", "value", "low", "high", "chance_of_change"],
    )
    unit = unit_of(outcomes(joint, [()], forecast.key), forecast.problem)
    return Information(table.assign(unit=unit), budget=budget, site_budget=site_budget)


def _listed(loss: Floats) -> _Options:
    """Every option is weighed for every parameter."""
    # An option that is never the best changes no choice.
    loss = loss[:, np.unique([loss.mean(axis=0).argmin(), *loss.argmin(axis=1)])]
    return -_beside_the_best(loss).min(axis=1), lambda _: loss


def _tailored(chosen: Purchase) -> _Options:
    """The chosen plan, against those that a greedy buyer would choose with the knowledge."""
    allocation, bought = chosen.allocation, chosen.bought
    near = chosen.runs.losses(allocation.neighbours(bought))
    near = near + Product.lift(near)
    by_draw = Product.around(bought, near)
    own = by_draw.loss(bought)

    def best_for(draws: Integers) -> Booleans:
        return allocation.greedy(Product.around(bought, near[:, draws].mean(axis=1)))

    def loss_for(parameter: Floats) -> Floats:
        order, count = np.argsort(parameter), len(parameter)
        plans = (best_for(order[int(a * count) : math.ceil(b * count)]) for a, b in _RANGES)
        return np.column_stack([own, *map(by_draw.loss, plans)])

    draws = np.arange(0, len(own), max(1, len(own) // _SINGLE_DRAWS))
    known = (Product(by_draw.stake[draw], by_draw.logs[draw]) for draw in draws)
    saved = own[draws] - [each.loss(allocation.greedy(each)) for each in known]
    return np.where(saved > _ROUND_OFF * own[draws], saved, 0.0), loss_for


def _uncertain(joint: JointDraws) -> dict[str, Floats]:
    """Each uncertain number. One that differs between sites is taken as their mean."""
    return {
        name: each.mean(axis=1)
        for name, each in joint.values.items()
        if each.ndim == 2 and np.ptp(each) > 0
    }


@dataclass(frozen=True)
class PartialInformation:
    """In the loss's units, with the 90% interval of the error that comes from having few draws."""

    value: float
    low: float
    high: float
    # The chance that knowing the parameter would lead to another choice.
    chance_of_change: float


def perfect_information(loss: Floats) -> float:
    """The expected value of knowing everything, from `loss` [draw, option]."""
    return float(-_beside_the_best(loss).min(axis=1).mean()) + 0.0


def partial_information(loss: Floats, parameter: Floats, seed: int = 0) -> PartialInformation:
    """The expected value of knowing one parameter, by regression on a natural spline of it.

    Taking the least of noisy curves overstates the value. So the spline has only the knots that
    the Bayesian information criterion grants, which is none for an irrelevant parameter, and the
    bootstrap's estimate of the remaining bias is taken off.
    """
    if parameter.shape != loss.shape[:1] or not np.isfinite(parameter).all():
        raise ValueError("the parameter needs one finite value for each draw of the loss")
    ceiling = perfect_information(loss)
    if ceiling == 0 or np.ptp(parameter) == 0:
        return PartialInformation(0.0, 0.0, 0.0, 0.0)
    excess = _beside_the_best(loss)
    basis, relevant = _supported_basis(parameter, excess)
    # An irrelevant parameter needs only a rough upper bound.
    weights = _weights(len(loss), seed)[: 1 + (_RESAMPLES if relevant else _RESAMPLES // 8)]
    gains, chances = _gains(parameter, basis, excess, weights)
    gain, chance, resampled = gains[0], float(chances[0]), gains[1:]
    if not relevant:
        return PartialInformation(0.0, 0.0, min(float(np.quantile(resampled, 0.95)), ceiling), 0.0)
    centre = 2 * gain - resampled.mean()
    ends = centre + np.quantile(resampled, [0.05, 0.95]) - resampled.mean()
    value, low, high = np.clip([centre, *ends], 0, ceiling).tolist()
    return PartialInformation(value, min(low, value), max(high, value), chance)


def _beside_the_best(loss: Floats) -> Floats:
    """Each loss minus that of the option that is best on average, without round-off."""
    if loss.ndim != 2 or not loss.size or not np.isfinite(loss).all():
        raise ValueError("the loss needs a finite value for each draw and option")
    excess = loss - loss[:, [loss.mean(axis=0).argmin()]]
    return np.where(np.abs(excess) > _ROUND_OFF * np.abs(loss).max(axis=1)[:, None], excess, 0.0)


def _supported_basis(parameter: Floats, excess: Floats) -> tuple[Floats, bool]:
    """The richest orthonormal basis that any option needs, and whether any needs more than a mean.

    All options share it, so that the errors of like options cancel.
    """
    count = len(parameter)
    ranks, order = stats.rankdata(parameter), np.argsort(parameter)
    bases = _bases(ranks[order].tobytes())
    centred = (excess - excess.mean(axis=0))[:, np.ptp(excess, axis=0) > 0][order]
    total = (centred**2).sum(axis=0)
    criteria = [np.zeros_like(total)]
    for basis in bases:
        unexplained = np.maximum(1 - ((basis.T @ centred) ** 2).sum(axis=0) / total, _ROUND_OFF)
        criteria.append(count * np.log(unexplained) + (basis.shape[1] - 1) * np.log(count))
    richest = int(np.argmin(criteria, axis=0).max(initial=0))
    return bases[max(richest - 1, 0)][np.argsort(order)], richest > 0


@lru_cache(maxsize=4)
def _bases(sorted_ranks: bytes) -> list[Floats]:
    """Orthonormal splines of the ranks' normal scores. All parameters without ties share them."""
    ranks = np.frombuffer(sorted_ranks)
    scores, bases = special.ndtri((ranks - 0.5) / len(ranks)), []
    for asked in _KNOTS:
        if asked > _KNOTS[0] and asked * _DRAWS_FOR_A_KNOT > len(ranks):
            break
        knots = np.unique(np.quantile(scores, np.linspace(0, 1, asked), method="nearest"))
        splines = interpolate.CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
        bases.append(np.linalg.qr(splines(scores))[0])
    return bases


@lru_cache(maxsize=1)
def _weights(count: int, seed: int) -> Floats:
    """[1 + resample, draw]: equal weights, and then those of a Bayesian bootstrap."""
    drawn = np.random.default_rng(seed).exponential(size=(_RESAMPLES, count))
    weights = np.vstack([np.ones(count), drawn])
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))


def _gains(
    parameter: Floats, basis: Floats, excess: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """For each weighting: what choosing by the fitted curves saves, and how often it differs."""
    count, size = basis.shape
    both = np.hstack([basis, excess])
    moments = np.stack([weights @ (column[:, None] * both) for column in basis.T], axis=1)
    coefficients = np.linalg.solve(moments[..., :size], moments[..., size:])
    groups = np.unique(stats.rankdata(parameter) * _GROUPS // (count + 1), return_inverse=True)[1]
    members = sparse.csr_array((np.ones(count), (groups, np.arange(count))))
    shares = weights @ members.T
    # [weighting, option, group]
    curves = coefficients.mT @ (members @ basis / members.sum(axis=1)[:, None]).T
    usual = np.vecdot(curves, shares[:, None]).argmin(axis=1)
    saved = curves[np.arange(len(curves)), usual] - curves.min(axis=1)
    differs = saved > _ROUND_OFF * np.abs(curves).max()
    return np.vecdot(shares, saved), np.vecdot(shares, differs)
