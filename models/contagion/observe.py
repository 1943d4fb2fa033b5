"""How a site's log, or a published rate, bears on the model."""

import math

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError
from calibrate.model import YEARS, Level, Observation, Options, Prior, Series, Table
from calibrate.model.learned import MOST_WANDER, learned_priors, scale_prior

from . import notice
from .national import ALL_CONSTRUCTION, ESTABLISHMENT_LOG_SD, for_trade, years_of
from .rules import HOURS_A_RATE, WORKER_DAYS_A_RATE

# Hours a year from which a record is an industry's, and no establishment's.
_INDUSTRY_HOURS = 50e6
# Lost-time or reportable cases are a part of the recordable ones, and "incidents" may be more.
_OTHER_DEFINITION_LOG_SD = 1.5
# With no hours, a reporting share also stands for the site's size.
_SHARES_WITHOUT_HOURS = {
    "near_miss_share": Prior("LogNormal", {"mu": 0.3, "sigma": 4.5}),
    "violation_share": Prior("LogNormal", {"mu": -3.6, "sigma": 4.5}),
}
# Reporting is steady on many sites and swings wildly on some. These let the log say which.
_DRIFT = {
    "trend": Prior("StudentT", {"nu": 2.0, "mu": 0.0, "sigma": 0.15}, -2.0, 2.0),
    "trend_wander": Prior("HalfCauchy", {"beta": 0.1}, upper=1.5),
}


def observe(table: Table, options: Options) -> Observation:
    """The observation model for the accidents, near misses and violations that the table holds."""
    series = [each for each in (_accidents(table), _near_misses(table), _violations(table)) if each]
    if not series:
        return Observation(())
    level = _level(table, series, options.get("trade", ALL_CONSTRUCTION))
    notices = []
    if not any(each.output == "accident_rate" for each in series):
        notices.append(notice("no_recordable_cases"))
    # Without audits, a site's management cannot be told from the scale of its rate.
    audited = any(each.exposure == "workers_observed" for each in series)
    rated = table.has("hours" if table.has("recordables") else "rate")
    return Observation(
        tuple(series),
        priors={name: prior for each in series for name, prior in _priors(each, table).items()},
        levels={"rate_scale": level},
        notices=tuple(notices),
        shared=() if audited else ("proac_man",),
        unidentified=() if rated else ("accident_rate", "near_miss_rate"),
    )


def counts_recordables(table: Table) -> bool:
    """Whether the accidents of the table are, as far as it says, what the BLS counts."""
    return not {"recordables", "rate"} & set(table.definitions)


def _accidents(table: Table) -> Series | None:
    if table.has("recordables"):
        exposure, factor = _exposure(table)
        return Series(
            "recordables",
            "accident_rate",
            "NegativeBinomial",
            label="recordable cases" if counts_recordables(table) else "cases",
            noise="recordables_noise",
            exposure=exposure,
            factor=factor,
            scale=None if exposure else "size_scale",
            trend=True,
            direct=True,
            anchor="rate_scale" if exposure else "size_scale",
        )
    if not table.has("rate"):
        return None
    rates = table.columns["rate"]
    if (rates == 0).any():
        site, period = np.argwhere(rates == 0)[0]
        raise InputError(
            f"{table.place('rate', site, period)}: a rate of 0 does not say how much work passed "
            "without a case; give columns of recordables and hours instead of the rate"
        )
    return Series(
        "rate",
        "accident_rate",
        "LogNormal",
        label=f"cases per {table.rate_base.label}",
        noise="rate_noise",
        factor=table.rate_base.hours / HOURS_A_RATE,
        rounding=_rounding(rates[np.isfinite(rates)]),
        trend=True,
        direct=True,
        anchor="rate_scale",
    )


def _near_misses(table: Table) -> Series | None:
    if not table.has("near_misses"):
        return None
    return _written_down(table, "near_misses", "near_miss_rate", "near_miss_share", 1.0)


def _violations(table: Table) -> Series | None:
    if not table.has("violations"):
        return None
    if not table.has("workers_observed"):
        per_rate = WORKER_DAYS_A_RATE
        return _written_down(table, "violations", "violation_ratio", "violation_share", per_rate)
    # Not binomial: one worker can break several rules.
    return Series(
        "violations",
        "violation_ratio",
        "NegativeBinomial",
        label="violations found by audits",
        noise="violations_noise",
        exposure="workers_observed",
        trend=True,
        direct=True,
    )


def _written_down(table: Table, column: str, output: str, share: str, per_rate: float) -> Series:
    """Counts of which only a share is reported. `per_rate` puts the output per 200,000 hours."""
    exposure, factor = _exposure(table)
    return Series(
        column,
        output,
        "NegativeBinomial",
        label=f"{column.replace('_', ' ')} written down",
        noise=f"{column}_noise",
        exposure=exposure,
        factor=per_rate * factor,
        scale=share,
        trend=True,
        anchor=share,
    )


def _priors(series: Series, table: Table) -> dict[str, Prior]:
    """The default priors of a series' trend and reporting share."""
    if series.direct:
        return _injury_priors(series, table) if series.output == "accident_rate" else {}
    priors = {f"{series.column}_{name}": prior for name, prior in _DRIFT.items()}
    if series.scale and series.exposure is None:
        priors[series.scale] = _SHARES_WITHOUT_HOURS[series.scale]
    return priors


def _exposure(table: Table) -> tuple[str | None, float]:
    """With no hours, a period is taken as the work of 100 people, and a scale does the rest."""
    if table.has("hours"):
        return "hours", 1 / HOURS_A_RATE
    return None, YEARS[table.axis.period or "year"]


def _rounding(rates: Floats) -> float:
    """The coarsest decimal step of which every rate is a multiple."""
    for decimals in range(7):
        if np.allclose(rates, rates.round(decimals), rtol=1e-9, atol=0):
            return 10.0**-decimals
    return 0.0


def _level(table: Table, series: list[Series], trade: str) -> Level:
    """Centres the prior of the accident rate on the US rate of the years that have data."""
    seen = np.isfinite([table.columns[each.column] for each in series]).any(axis=(0, 1))
    benchmark = for_trade(trade, years_of(table, np.asarray(seen)))
    same = counts_recordables(table)
    width = "as wide as establishments differ" if same else "wide enough for other kinds of case"
    ratio, sized = _size_ratio(table), ""
    if ratio != 1:
        hours = float(f"{_hours_a_year(table):.2g}")
        sized = f" ({benchmark.rate:.2g}) adjusted for a site of {hours:,.0f} hours a year"
    return Level(
        "accident_rate",
        ratio * benchmark.rate,
        ESTABLISHMENT_LOG_SD if same else _OTHER_DEFINITION_LOG_SD,
        f"It centres the rate on {ratio * benchmark.rate:.2g} per 200,000 hours, that "
        f"of {benchmark.words}{sized}, and is {width}",
    )


def _injury_priors(series: Series, table: Table) -> dict[str, Prior]:
    """The priors that were learned from real injury series. See docs/real-data.md.

    Rates drift down in the long run, and an industry's has more random walk than noise.
    """
    trend, industry = learned_priors()["trend"], learned_priors()["industry"]
    drift = {"mu": trend["drift"] if table.axis.period else 0.0, "sigma": trend["drift_sd"]}
    priors = {f"{series.column}_trend_drift": Prior("Normal", drift)}
    if series.exposure and series.noise and _hours_a_year(table) >= _INDUSTRY_HOURS:
        priors[series.noise] = scale_prior(industry["noise"])
        priors[f"{series.column}_trend_wander"] = scale_prior(industry["wander"], MOST_WANDER)
    return priors


def _size_ratio(table: Table) -> float:
    """A single site's expected rate as a multiple of its trade's. Larger sites report less."""
    hours, size = _hours_a_year(table), learned_priors()["size"]
    if table.pooled or not hours < _INDUSTRY_HOURS:
        return 1.0
    return float((np.clip(hours, size["least"], size["most"]) / size["hours"]) ** size["power"])


def _hours_a_year(table: Table) -> float:
    """Of a typical site, in the periods whose cases are known; NaN where that cannot be told."""
    cases = next((name for name in ("recordables", "rate") if table.has(name)), None)
    if cases is None or not table.has("hours") or table.axis.period is None:
        return math.nan
    hours = table.columns["hours"][np.isfinite(table.columns[cases]) & (table.columns["hours"] > 0)]
    return float(np.median(hours)) / YEARS[table.axis.period] if len(hours) else math.nan
