"""This model's part of the report: the site beside its peers, and what its data cannot tell."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from calibrate._core.words import figure, listed
from calibrate.model import YEARS, Finding, FittedModel, Table

from . import GOAL_CAVEAT
from .national import Benchmark, for_size, for_trade, years_of
from .observe import counts_recordables
from .rules import HOURS_A_RATE

_FAR_BELOW = 0.5
# Of each end of a 90% interval.
_TAIL = 0.05
_AUDIT_MISS = 1.5
_DRAWS = 400


@dataclass(frozen=True)
class Standing:
    """A site's own rate over its data, per 200,000 hours."""

    site: str
    rate: float
    # The exact 90% Poisson interval. A published rate has none.
    interval: tuple[float, float] | None
    trade: Benchmark
    size: Benchmark | None
    # NaN beside a published rate.
    cases: float
    expected: float

    @property
    def ratio(self) -> list[float]:
        """Observed over expected, which is a standardised incidence ratio, and its interval."""
        return [each / self.trade.rate for each in (self.rate, *(self.interval or [np.nan] * 2))]

    @property
    def far_below(self) -> bool:
        """Under half of both benchmarks, by more than chance."""
        lowest = min(each.rate for each in (self.trade, self.size) if each)
        return self.rate < _FAR_BELOW * lowest and (not self.interval or self.interval[1] < lowest)


def findings(fit: FittedModel) -> list[Finding]:
    """The report's sections on the benchmarks, the audits and what the data say of the levers."""
    found = beside_peers(fit.table, fit.trades), _audit_misfit(fit), _what_data_tell(fit)
    return [finding for finding in found if finding]


def standings(table: Table, trades: Sequence[str]) -> list[Standing]:
    """Each site's recorded rate, with the US rates of its trade and of its size."""
    counted = table.has("recordables")
    if not table.has("hours" if counted else "rate"):
        return []
    found = []
    for index, (site, trade) in enumerate(zip(table.sites, trades, strict=True)):
        values = table.columns["recordables" if counted else "rate"][index]
        hours = table.columns["hours"][index] if table.has("hours") else np.nan * values
        seen = np.isfinite(values)
        if counted:
            seen &= hours > 0
        if not seen.any():
            continue
        years, interval, size = years_of(table, seen), None, None
        benchmark = for_trade(trade, years, hours[seen] if counted else None)
        cases = exposure = np.nan
        if counted:
            cases, exposure = values[seen].sum(), hours[seen].sum() / HOURS_A_RATE
            low = stats.gamma.ppf(_TAIL, cases) if cases else 0.0
            interval = low / exposure, stats.gamma.isf(_TAIL, cases + 1) / exposure
            rate = cases / exposure
        else:
            rate = values[seen].mean() * HOURS_A_RATE / table.rate_base.hours
        if table.axis.period and (hours[seen] > 0).any():
            a_worker = table.hours_per_worker_year * YEARS[table.axis.period]
            size = for_size(np.nanmean(hours[seen]) / a_worker, years)
        expected = benchmark.rate * exposure
        found.append(Standing(site, rate, interval, benchmark, size, cases, expected))
    return found


def peers(table: Table, trades: Sequence[str]) -> pd.DataFrame:
    """`peers.csv`. It is empty where the data are of other cases than the BLS counts."""
    found = standings(table, trades) if counts_recordables(table) else []
    codes = dict(zip(table.sites, trades, strict=True))
    rows = [(e.site, codes[e.site], e.cases, e.expected, *e.ratio) for e in found if e.interval]
    columns = ["site", "trade", "observed", "expected", "ratio", "low", "high"]
    return pd.DataFrame(rows, columns=columns)


def beside_peers(table: Table, trades: Sequence[str]) -> Finding | None:
    """The standings in words and as a table, with a headline where a site is far below them."""
    title = "Beside its trade and size"
    if not counts_recordables(table):
        reason = (
            "The US benchmarks count all OSHA-recordable cases. These data name another kind of "
            "case, so no comparison is made."
        )
        return Finding(title, [reason])
    found = standings(table, trades)
    if not found or _is_the_benchmark(table, trades[0]):
        return None
    paragraphs = [
        "The benchmarks are from the US Bureau of Labor Statistics, and hold only if these cases "
        "are OSHA-recordable ones. Establishments differ widely around them."
    ]
    if not table.pooled:
        paragraphs.insert(0, _in_words(found[0], table))
    headline = ""
    if low := [each.site for each in found if each.far_below]:
        where = f" at {listed(low, 6)}" if table.pooled else ""
        headline = (
            f"The recorded rate{where} is under half of the US benchmark: from these data, good "
            "safety and under-reporting cannot be told apart."
        )
        paragraphs.append(f"{headline} Check the log against clinic visits or insurance claims.")
    return Finding(title, paragraphs, _as_table(found, table), headline=headline)


def _is_the_benchmark(table: Table, trade: str) -> bool:
    """Whether the data are the very rates that they would be compared with, to their rounding."""
    if table.pooled or table.has("recordables") or not table.axis.calendar_years:
        return False
    rates = table.columns["rate"][0] * HOURS_A_RATE / table.rate_base.hours
    seen = np.isfinite(rates)
    pairs = zip(rates[seen], years_of(table, seen), strict=True)
    same = [abs(rate - for_trade(trade, [year]).rate) < 0.05 for rate, year in pairs]
    # The data may run beyond the bundled years, or hold a revised figure.
    return bool(len(same) > 2 and np.mean(same) > 0.5)


def _in_words(standing: Standing, table: Table) -> str:
    base = table.rate_base.hours / HOURS_A_RATE
    peers = ", and ".join(
        f"{figure(each.rate * base)} for {each.words}"
        for each in (standing.trade, standing.size)
        if each
    )
    return (
        f"Over the data, the recorded rate was {figure(standing.rate * base)} per "
        f"{table.rate_base.label}, against {peers}."
    )


def _as_table(found: list[Standing], table: Table) -> pd.DataFrame:
    base = table.rate_base.hours / HOURS_A_RATE
    is_mixed = len({each.trade.words for each in found}) > 1
    rows = [
        {
            "site": each.site or None,
            "its peers": each.trade.words.partition(" in ")[0] if is_mixed else None,
            f"recorded, per {table.rate_base.label}": figure(each.rate * base),
            "90% interval": each.interval and " to ".join(figure(x * base) for x in each.interval),
            "its trade": figure(each.trade.rate * base),
            "its size": each.size and figure(each.size.rate * base),
            "observed over expected for its trade (90% interval)": each.interval
            and "{} ({} to {})".format(*map(figure, each.ratio)),
        }
        for each in found
    ]
    return pd.DataFrame(rows).dropna(axis=1, how="all").fillna("")


def _is_audited(table: Table) -> bool:
    return table.has("violations") and table.has("workers_observed")


def _audit_misfit(fit: FittedModel) -> Finding | None:
    """Warns where the audits found a ratio that the model, with no scale between, cannot give."""
    table = fit.table
    if not _is_audited(table):
        return None
    found = expected = watched = 0.0
    for index, site in enumerate(table.sites):
        counts = table.columns["violations"][index]
        workers = table.columns["workers_observed"][index]
        audits = np.flatnonzero(np.isfinite(counts) & (workers > 0))
        ratios = fit.outputs(_DRAWS, site)["violation_ratio"][:, audits].mean(axis=0)
        found += counts[audits].sum()
        expected += ratios @ workers[audits]
        watched += workers[audits].sum()
    by_chance = _TAIL < stats.poisson.cdf(found, expected) < 1 - _TAIL
    if by_chance or expected / _AUDIT_MISS < found < expected * _AUDIT_MISS:
        return None
    headline = (
        f"The audits found {found / watched:.2g} violations a worker, but the fitted model gives "
        f"{expected / watched:.2g}, so do not rely on its levers for this site."
    )
    cause = (
        "The model counts every violation in a worker's whole day. A short observation, or a "
        "checklist of other things, measures something else; without workers_observed, the "
        "counts are fitted as a share of the violations."
    )
    return Finding("The audits and the model disagree", [headline, cause], headline=headline)


def _narrowing(row: pd.Series) -> str:
    words = f"{max(row['contraction'], 0):.0%}"
    return f"{words}, mostly not from the series" if row["share_series"] < 0.5 else words


def _what_data_tell(fit: FittedModel) -> Finding:
    table = fit.parameters.set_index("parameter")
    narrowed = "; ".join(
        f"{fit.model.parameter(each.name).label.lower()}, {_narrowing(table.loc[each.name])}"
        for each in fit.model.levers
        if each.name in table.index
    )
    if _is_audited(fit.table):
        first = (
            "The audits measure the share of work done against the rules, which bears on "
            "management most. Several levers can give the same share."
        )
    else:
        first = (
            "Counts and rates show how often things happen, not why. Any mix of the levers fits "
            "them, once the site's scale and its reporting are allowed for. The measurement that "
            "would help is a behaviour audit with a denominator: the violations and the "
            "workers observed, counted over whole working days."
        )
    paragraphs = [first]
    if narrowed:
        paragraphs.append(
            f"The share of each lever's prior variance that the fit removed: {narrowed}. Where "
            "that is small, these data do not show where the site stands on it."
        )
    paragraphs.append(GOAL_CAVEAT)
    return Finding("What these data can tell", paragraphs)
