"""The public functions that advise: rankings, budgets and the best settings of levers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import pandas as pd

from calibrate._core.notices import tell
from calibrate.api.functions import FitLike, as_fit

if TYPE_CHECKING:
    from calibrate.forecast.forecast import Forecast


def rank(
    fit: FitLike,
    by: str = "index",
    *,
    cost_per_case: float | None = None,
    objective: str | None = None,
    allow_failed: bool = False,
) -> pd.DataFrame:
    """The interventions in order, each with its effect under the posterior.

    Parameters
    ----------
    fit : Fit or Results
        The fit.
    by : {"index", "effect", "value"}
        Whether to order them by total Sobol index, by mean effect, or by effect for the money.
    cost_per_case : float, optional
        What a case costs, for each net benefit.
    objective : {"harm", "cases", "days", "cost"}, optional
        What to minimise in a model of injuries, in place of the study's own.
    allow_failed : bool
        Whether to use a fit that failed its diagnostics.

    Returns
    -------
    DataFrame
        As `ranking.csv`. Those that rest on equations which lost to a baseline, or have wrong
        signs, get no `rank`, and nor do legal duties.

    Examples
    --------
    >>> ranking = calibrate.rank(fit, by="effect")
    """
    from calibrate.decisions import ranking

    ranked, _ = ranking.rank(
        _to_advise_on(fit, allow_failed).aiming_at(objective), by, cost_per_case
    )
    return ranked.to_frame()


def spend(
    fit: FitLike,
    budget: float | None = None,
    *,
    site_budget: float | None = None,
    allow_failed: bool = False,
) -> pd.DataFrame:
    """The interventions to buy at each site, for the most expected gain.

    Parameters
    ----------
    fit : Fit or Results
        The fit.
    budget : float, optional
        The firm's total.
    site_budget : float, optional
        The most to spend at any one site. Give this, `budget` or both.
    allow_failed : bool
        Whether to use a fit that failed its diagnostics.

    Returns
    -------
    DataFrame
        As `budget.csv`. Its `attrs` hold the whole plan's `gain`, with its 90% interval, and its
        `p_harm`.

    Examples
    --------
    >>> offers = [{"name": "Higher fines", "set": {"k_1": 1.5}, "cost": 20_000}]
    >>> plan = calibrate.spend(calibrate.fit("inspections", interventions=offers), 50_000)
    """
    from calibrate.decisions.spending import best_sets

    return best_sets(_to_advise_on(fit, allow_failed), budget, None, site_budget).to_frame()


def value_of_information(
    fit: FitLike,
    budget: float | None = None,
    *,
    site_budget: float | None = None,
    allow_failed: bool = False,
) -> pd.DataFrame:
    """What knowing each parameter would be worth to the choice of one intervention.

    Parameters
    ----------
    fit : Fit or Results
        The fit.
    budget, site_budget : float, optional
        As for `spend`. With either, the choice is of the whole plan.
    allow_failed : bool
        Whether to use a fit that failed its diagnostics.

    Returns
    -------
    DataFrame
        As `information.csv`: the expected value of perfect information on each parameter, and the
        chance that it would change the choice.

    Examples
    --------
    >>> worth = calibrate.value_of_information(fit)
    """
    from calibrate.decisions.information import information

    return information(_to_advise_on(fit, allow_failed), budget, site_budget).to_frame()


def optimize(
    fit: FitLike,
    levers: str | Sequence[str] = (),
    *,
    bounds: Mapping[str, Sequence[float]] | None = None,
    costs: Mapping[str, float] | None = None,
    budget: float | None = None,
    constraints: str | Sequence[str] = (),
    quantile: float | None = None,
    cost_per_case: float | None = None,
    objective: str | None = None,
    allow_failed: bool = False,
) -> pd.DataFrame:
    """The settings of continuous levers that are best under the posterior.

    SciPy's optimiser searches from several starts, on some of the posterior's draws, and the gain
    is judged on others. Equations that lost to a baseline, or have wrong signs, are refused.

    Parameters
    ----------
    fit : Fit or Results
        The fit.
    levers : list of str
        Those to set. By default, every continuous lever that has a safe end or is the study's own,
        and is not `in_place`.
    bounds : dict, optional
        The low and high end of each, in place of its range. A parameter that is no lever is set too
        if it has bounds.
    costs : dict, optional
        The cost of moving each lever by one unit from today's value, either way. With no budget it
        is taken off the gain, so give it in the objective's units or, where cases are counted, in
        those of `cost_per_case`.
    budget : float, optional
        The most that the moves may cost together.
    constraints : list of str
        Comparisons by `<=`, `>=` or `==` of formulas in the levers and the outputs, such as
        "a + b <= 1". One with an output holds for its mean over the posterior, the sites and the
        window, and not on every draw.
    quantile : float, optional
        The quantile of the objective to aim at, in place of its mean. To be cautious, give 0.9 for
        what is minimised and 0.1 for what is maximised.
    cost_per_case : float, optional
        What a case costs, in place of the study's figure.
    objective : {"harm", "cases", "days", "cost"}, optional
        What to minimise in a model of injuries, in place of the study's own.
    allow_failed : bool
        Whether to use a fit that failed its diagnostics.

    Returns
    -------
    DataFrame
        As `optimum.csv`: each `lever` with its best `value`, and its value or posterior mean
        `today`. `gain`, its 90% interval, and the chance `p_improves` of beating today's settings
        are those of all the levers together. The gain can be negative, as where a constraint rules
        out today's settings. `goal` and `goal_today` are the mean or quantile that was aimed at.

    Examples
    --------
    >>> best = calibrate.optimize(fit, ["k_1", "k_2"], constraints=["k_1 + k_2 <= 2.7"])
    """
    from calibrate.decisions.optimum import Policy, optimum

    levers, constraints = ([e] if isinstance(e, str) else e for e in (levers, constraints))
    policy = Policy(levers, bounds or {}, costs or {}, budget, constraints, quantile, cost_per_case)
    return optimum(as_fit(fit, allow_failed).forecast.aiming_at(objective), policy).to_frame()


def _to_advise_on(fit: FitLike, allow_failed: bool) -> Forecast:
    """The fit's forecast. What its advice must leave out goes to the logger."""
    from calibrate.decisions.trust import Trust

    forecast = as_fit(fit, allow_failed).forecast
    tell(*Trust.of(forecast).notices)
    return forecast


def pilot(
    fit: FitLike,
    effect: float | None = None,
    *,
    programme: str | None = None,
    allow_failed: bool = False,
) -> pd.DataFrame:
    """The power of a pilot of each size and length: the chance that a review says "it helped".

    Parameters
    ----------
    fit : Fit or Results
        A fit to dated counts or rates. The pilot starts just after its data.
    effect : float, optional
        The share by which the pilot cuts them, such as 0.3. By default, the programme's.
    programme : str, optional
        One of the study's interventions. The power is averaged over all that its effect could be.
        By default, the programme on offer that should cut the cases most.
    allow_failed : bool
        Whether to use a fit that failed its diagnostics.

    Returns
    -------
    DataFrame
        As `pilot.csv`: `sites`, `months` and `power`, with the sites to `start_at` and the
        `controls`. A power under 0.8 is too little to rely on.

    Examples
    --------
    >>> powers = calibrate.pilot(calibrate.fit("roofing"), effect=0.3)
    """
    from calibrate.monitoring.pilot import pilot

    return pilot(as_fit(fit, allow_failed), effect, programme).to_frame()
