"""A forecast that is far from the recent record: both figures, and the reason."""

from functools import lru_cache

import numpy as np

from calibrate._core.words import listed, number
from calibrate.forecast import waterfall
from calibrate.forecast.fit import Fit
from calibrate.forecast.scenario import Scenario, predict, window_of
from calibrate.forecast.waterfall import Waterfall
from calibrate.latent.component import Component
from calibrate.latent.local_linear import LocalLinearTrend
from calibrate.latent.trend import DampedTrend
from calibrate.model import families
from calibrate.model.names import counted
from calibrate.model.table import YEARS
from calibrate.report.words import central, two_digits
from calibrate.store.results import Results

# The ratio of the larger figure to the smaller, from which they are far apart.
_FAR = 4 / 3
# The share of the gap from which a cause is named, and a change in exposure is one of amount.
_NAMED = 0.2
_OTHER_EXPOSURE = 0.1
_BLEND, _SKEW = "blend", "skew"


def on_departure(results: Results) -> list[str]:
    """For the window of the results' own bands."""
    fit, bands = results.fit, results.tables.get("bands")
    if fit is None or bands is None or fit.problem.table.axis.period is None:
        return []
    horizon = None
    if bands.attrs["window"] != fit.problem.timeline.describe_window(whole=True):
        horizon = bands.loc[bands["kind"] == "forecast", "time"].nunique()
    return _on_departure(fit, horizon)


@lru_cache(maxsize=1)
def _on_departure(fit: Fit, horizon: int | None) -> list[str]:
    ahead = predict(fit, Scenario(window_of(fit.problem, horizon)))
    problem = ahead.problem
    if problem.timeline.window.start < problem.timeline.fitted:
        return []
    series = problem.headline or problem.series[0]
    prediction = ahead.predictive
    # Fewer hours can hide a rise in the rate, so both are compared.
    has_rate = series.family in families.COUNTS and series.exposure is not None
    for per_exposure in (False, True)[: 1 + has_rate]:
        found = Waterfall(prediction, series, per_exposure)
        low, median, high = np.quantile(found.forecast, [0.05, 0.5, 0.95])
        forecast = central(float(found.forecast.mean()), low, high, median)
        smaller, larger = sorted([abs(found.record), abs(forecast)])
        if larger > _FAR * smaller and high > 0 and found.beyond_chance(forecast):
            lean = (
                sum(fit.baselines.weights.get(series.column, {}).values()) if fit.baselines else 0.0
            )
            return [f"{_figures(found, forecast)} {_reasons(found, forecast, 1 - lean)}"]
    return []


def _figures(found: Waterfall, forecast: float) -> str:
    series, table, recent = found.series, found.problem.table, found.recent
    side, unit = "above" if forecast > found.record else "below", series.label or series.column
    lead = "The forecast" + " for the periods to come" * bool(found.problem.timeline.elapsed)
    when = found.problem.timeline.describe(recent)
    if found.is_total:
        periods, period = recent.stop - recent.start, str(table.axis.period)
        span = "a year" if periods == round(1 / YEARS[period]) else f"in {counted(periods, period)}"
        return (
            f"{lead}, at {two_digits(forecast)} {unit} {span}, is well {side} the "
            f"{number(found.record)} recorded in {when}."
        )
    base = 1.0
    if found.per_exposure and series.exposure == "hours":
        base, unit = table.rate_base.hours, f"{unit} per {table.rate_base.label}"
    elif found.per_exposure:
        unit = f"{unit} as a share of {series.exposure}"
    return (
        f"{lead}, at {number(base * forecast)} {unit}, is well {side} the "
        f"{number(base * found.record)} recorded on average in {when}."
    )


def _reasons(found: Waterfall, forecast: float, own_share: float) -> str:
    """`own_share` of the forecast is the model's, and the rest its rivals'."""
    gap, mean = forecast - found.record, float(found.forecast.mean())
    steps = {
        cause: step if cause in (waterfall.FINISHED, waterfall.EXPOSURE) else own_share * step
        for cause, step in found.steps().items()
    }
    steps |= {_BLEND: mean - found.record - sum(steps.values()), _SKEW: forecast - mean}
    shares = {cause: step / gap for cause, step in steps.items() if step / gap > 0}
    if not shares:
        return "The sites to come are not those of that record."
    ordered = sorted(shares, key=lambda cause: -shares[cause])
    named = [each for each in ordered[:3] if shares[each] >= _NAMED * sum(shares.values())]
    words = [_in_words(cause, found) for cause in named or ordered[:1]]
    if len(words) == 1:
        return f"The main reason is {words[0]}."
    return f"The main reasons, largest first, are: {'; '.join(words)}."


def _in_words(cause: str | Component, found: Waterfall) -> str:
    problem = found.problem
    if isinstance(cause, DampedTrend | LocalLinearTrend):
        return "the trend in the record"
    if not isinstance(cause, str):
        return cause.words
    if cause == waterfall.EXPOSURE:
        return _on_exposure(found)
    others = "the other sites" if problem.table.pooled else "what was assumed beforehand"
    if found.series.output == problem.model.injury_rate and not problem.table.pooled:
        others = "the benchmark"
    verb = "has" if len(problem.finished) == 1 else "have"
    return {
        waterfall.FINISHED: f"that {listed(problem.finished or ['some sites'], 4)} {verb} finished",
        waterfall.POOLING: (
            "that the record may be partly chance, and is drawn toward any earlier years and "
            f"{others}"
        ),
        waterfall.EQUATIONS: "the course that the model's own equations take",
        _BLEND: "that the forecast leans on plain rivals, which draw on more of the record",
        _SKEW: "that the forecast is so uncertain that its median is given",
    }[cause]


def _on_exposure(found: Waterfall) -> str:
    then, ahead = found.exposures()
    name = found.series.exposure
    if not found.is_total or abs(ahead - then) <= _OTHER_EXPOSURE * then:
        return "that the work is shared differently among the sites"
    if name is None:
        return "that the record lacks some periods, such as those before a site opened"
    more = "more" if ahead > then else "fewer"
    return f"{more} {name.replace('_', ' ')}, {number(ahead)} against {number(then)}"
