"""The power of a pilot: the chance that a review would say of it that it helped.

A pilot is a dated change at some sites, with the others as controls. Its step is then as precise
as `StepDesign` says, over the record and the work that the forecast expects.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import ndtr

from calibrate._core.arrays import Floats, Integers
from calibrate._core.distributions import Z95
from calibrate._core.errors import InputError
from calibrate._core.links import POSITIVE
from calibrate.forecast.fit import Fit
from calibrate.forecast.forecast import Forecast
from calibrate.forecast.objective import objective, site_shares
from calibrate.forecast.scenario import Scenario, actions_of, predict
from calibrate.interventions.actions import Action
from calibrate.latent.changes import STEP_SD
from calibrate.model import families
from calibrate.monitoring.findings import ENOUGH_POWER, Pilot
from calibrate.monitoring.precision import StepDesign
from calibrate.monitoring.scope import year_ahead

# A review holds back a fall that rests on the last three months alone.
MONTHS = (6, 12, 18, 24, 36)
# With fewer controls, a verdict would rest on the prior of the trend.
_MOST_TREATED = 3 / 4
_MOST_SIZES = 8
_DRAWS = 500
_EFFECTS = np.arange(5, 100, 5) / 100


@dataclass(frozen=True, eq=False)
class Prospects:
    """A firm's record and its work to come, as they bear on a pilot that starts after the data."""

    record: StepDesign
    # [site, period to come]: the Poisson part of a value's precision, which a fall in cases lowers.
    cases: Floats
    # The variance of a value's logarithm beyond that part.
    noise: float

    @classmethod
    def of(cls, forecast: Forecast) -> Self:
        problem, series = forecast.problem, forecast.problem.main_series
        joint, sites = forecast.joint.known_sites(), len(problem.table.sites)
        changes = [each.starts[:-1] for each in problem.discrepancy.changes(series)]
        starts = np.array([np.full(sites, np.inf), *changes])
        record = StepDesign.of(forecast.predictive, series, starts, unit=1.0)
        # The median, since a mean is swollen by the rare steps that the forecast allows for.
        level = np.median(joint.level(series, joint.outputs([series.output])), axis=0)
        exposure = np.nan_to_num(joint.exposure(series.exposure))
        counts = series.family in families.COUNTS
        cases = families.mean(series, level, exposure) if counts else np.where(exposure, np.inf, 0)
        noise = np.mean(joint.values.get(series.noise or "", 0.0) ** 2)
        return cls(record, cases[:, problem.timeline.fitted :], float(noise))

    @property
    def order(self) -> Integers:
        """The sites that have a record and work to come, in the order in which they would start.

        Every other one by size comes first, so that the controls are of like size.
        """
        sizes = self._information(self.cases[:, : self.record.periods_a_year]).sum(axis=1)
        by_size = np.argsort(-sizes, kind="stable")
        by_size = by_size[(sizes * self.record.information.sum(axis=1))[by_size] > 0]
        return np.concatenate([by_size[::2], by_size[1::2][::-1]])

    def power(self, sites: Integers, months: int, ratios: Floats) -> float:
        """The chance that the step's 90% interval lies below 0, over draws of the true ratio."""
        cases = self.cases[:, : round(months / 12 * self.record.periods_a_year)].copy()
        cases[sites] *= ratios.mean()
        starts = self.record.starts.copy()
        starts[0, sites] = self.record.information.shape[1]
        information = np.hstack([self.record.information, self._information(cases)])
        precision = replace(self.record, information=information, starts=starts).precision()
        if not precision:
            return 0.0
        # The prior draws the estimate toward 0, so the data alone must reach this far.
        reach = Z95 * np.sqrt(1 + 1 / (precision * STEP_SD**2))
        return float(ndtr(-np.log(ratios) * np.sqrt(precision) - reach).mean())

    def _information(self, cases: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(1 / (self.noise + 1 / cases))


def pilot(fit: Fit, effect: float | None = None, programme: str | None = None) -> Pilot:
    """`pilot.csv`, for a fall of that share or else for a programme's uncertain effect."""
    problem, series = fit.problem, fit.problem.headline
    if effect is not None and not 0 < effect < 1:
        raise InputError(f"effect: {effect:g} is not between 0 and 1; for a fall of 30%, give 0.3")
    is_rate = series and families.support(series) == POSITIVE and problem.goal.sign > 0
    if not (problem.table.axis.period and is_rate):
        raise InputError("a pilot is planned on dated counts or rates that should fall; fit those")
    window = year_ahead(problem, years=MONTHS[-1] // 12)
    forecast = replace(predict(fit, Scenario(window)), most_draws=_DRAWS)
    offered = actions_of(forecast.problem, {}, [programme]) if programme else ()
    action, ratios = next(iter(offered), None), np.array([1 - (effect or 0.0)])
    if effect is None:
        measured = [each for each in forecast.problem.actions if each.programme and not each.duty]
        action, ratios = _strongest(forecast, offered or measured)
    prospects = Prospects.of(forecast)
    if not len(order := prospects.order):
        raise InputError("no site has both a record and work to come; plan the hours of some")
    names = [problem.table.sites[site] for site in order]
    sizes = np.unique(
        np.linspace(1, max(int(_MOST_TREATED * len(order)), 1), _MOST_SIZES).round().astype(int)
    )
    year_long = problem.table.axis.period == "year"
    table = pd.DataFrame(
        {
            "sites": size,
            "months": months,
            "power": prospects.power(order[:size], months, ratios),
            "start_at": "; ".join(names[:size]),
            "controls": "; ".join(names[size:]),
        }
        for months in MONTHS
        if not (year_long and months % 12)
        for size in sizes.tolist()
    )
    size, months = table.loc[table["power"].idxmax(), ["sites", "months"]]
    powers = (prospects.power(order[:size], months, np.array([1 - each])) for each in _EFFECTS)
    least = next(
        (e for e, power in zip(_EFFECTS, powers, strict=True) if power >= ENOUGH_POWER), None
    )
    return Pilot(
        table,
        effect=float(1 - ratios.mean()),
        is_assumed=effect is not None,
        intervention=action.name if action else "",
        order=names,
        least_effect=least and float(least),
    )


def _strongest(forecast: Forecast, actions: Sequence[Action]) -> tuple[Action, Floats]:
    """The one that should cut the cases most, with draws of its ratio where it is on offer."""
    if not actions:
        raise InputError("no programme of the catalogue is on offer; give an effect, such as 0.3")
    joint, goal = forecast.joint.known_sites(), forecast.problem.goal.output.name
    before, found = objective(joint, joint.outputs([goal])[goal]), []
    for action in actions:
        after = objective(joint, joint.outputs([goal], [action])[goal])
        weights = site_shares(joint) * joint.offered(action) + 1e-12
        found.append((action, np.average(after / before, axis=1, weights=weights)))
    return min(found, key=lambda each: each[1].mean())
