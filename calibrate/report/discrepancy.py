"""What a fit credits to trends, seasons, covariates and dated changes, in plain words."""

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.words import number
from calibrate.forecast.fit import Fit
from calibrate.forecast.joint_draws import JointDraws
from calibrate.latent.changes import DatedChange
from calibrate.latent.covariates import Covariate
from calibrate.latent.local_linear import LocalLinearTrend
from calibrate.latent.seasons import Seasons
from calibrate.latent.trend import DampedTrend
from calibrate.model.table import YEARS
from calibrate.report.words import link_change

# The correlation between two effects, from which the data cannot tell them apart.
_CONFOUNDED = 0.5
# On the link scale, from trough to peak.
_LEAST_SWING = 0.1


def on_discrepancy(fit: Fit) -> list[str]:
    """A sentence on the headline series' trend and seasons, where clear, and on each change."""
    problem, period = fit.problem, fit.problem.table.axis.period
    series, fitted = problem.headline or problem.series[0], problem.timeline.fitted
    joint, components = fit.forecast.joint.known_sites(), problem.discrepancy.of(series)
    trend, ahead = np.zeros((len(joint), fitted)), "extends it"
    for each in components:
        if isinstance(each, LocalLinearTrend | DampedTrend):
            trend = each.effect(joint.values, each.design(fitted)).mean(axis=1)
        if isinstance(each, DampedTrend):
            ahead = "lets it fade, as real trends seldom last"
    sentences = []
    if period and fitted > 1:
        slope = (trend[:, -1] - trend[:, 0]) / ((fitted - 1) * YEARS[period])
        if abs(np.sign(slope).mean()) >= 0.9:
            sentences.append(
                f"Over the data, {series.label or series.column} moved by "
                f"{link_change(series, slope, ' a year')}. That is credited to a trend, not to "
                f"anything in the model, and the forecast {ahead}."
            )
    for each in components:
        if isinstance(each, Seasons):
            sentences += _on_seasons(joint, each)
        if isinstance(each, Covariate):
            sentences.append(
                f"Where {each.input} was higher by {number(each.sd, 2)}, "
                f"{series.label or series.column} differed by "
                f"{link_change(series, joint.values[each.name][:, 0])}. That is an association: it "
                f"does not show that changing {each.input} would do the same."
            )
    changes = [each for each in components if isinstance(each, DatedChange)]
    return [*sentences, *(_on_change(joint, change, changes, trend) for change in changes)]


def _on_seasons(joint: JointDraws, seasons: Seasons) -> list[str]:
    series, axis = seasons.scope.series, joint.problem.timeline.axis
    year = min(len(axis), round(1 / seasons.scope.years))
    cycle = seasons.effect(joint.values, seasons.design(year))[:, 0]
    high, low = int(cycle.mean(axis=0).argmax()), int(cycle.mean(axis=0).argmin())
    swing = cycle[:, high] - cycle[:, low]
    if np.quantile(swing, 0.05) < _LEAST_SWING * seasons.scope.unit:
        return []
    peak, trough = (
        f"{axis.start(at) + (axis.end(at) - axis.start(at)) / 2:%B}" for at in (high, low)
    )
    return [
        f"There are seasons in {series.label or series.column}, and the forecast follows them. "
        f"From the low around {trough} to the high around {peak}, the change is "
        f"{link_change(series, swing)}."
    ]


def _on_change(
    joint: JointDraws, change: DatedChange, changes: list[DatedChange], trend: Floats
) -> str:
    series, size = change.series, change.size(joint.values)[:, 0]
    text = (
        f'"{change.title}" went with a change in {series.label or series.column} of '
        f"{link_change(series, size)}."
    )
    after = change.after(trend.shape[1])[:-1].mean(axis=0)
    rivals = {"the trend": trend @ (after / after.sum() - (1 - after) / (1 - after).sum())}
    for other in changes:
        if other is not change:
            rivals[f'"{other.title}"'] = joint.values[other.name][:, 0]
    for rival, draws in rivals.items():
        if np.ptp(draws) and np.ptp(size) and abs(np.corrcoef(size, draws)[0, 1]) >= _CONFOUNDED:
            text += f" It is confounded with {rival}: the data cannot fully tell the two apart."
    return text
