"""The recordable rates of US construction, per 200,000 hours. See datasets/bls/README.md."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from calibrate._core.arrays import Booleans, Floats
from calibrate.model import Table, Trade

from .. import dataset_rows
from .columns import names

ALL_CONSTRUCTION = "23"
# The variance of establishments' rates over their squared mean, in OSHA's filings.
_DISPERSION = 1.11
ESTABLISHMENT_LOG_SD = math.sqrt(math.log1p(_DISPERSION))


@dataclass(frozen=True)
class Benchmark:
    """A national rate, with whose it is and of which years."""

    rate: float
    words: str


def trades() -> tuple[Trade, ...]:
    """The industries that have a rate, by NAICS code. All of construction comes first."""
    return tuple(
        Trade(row["naics"], row["industry"], float(row["rate"]), names("trades", row["naics"]))
        for row in dataset_rows("bls", "trades.csv")
    )


def years_of(table: Table, periods: Booleans) -> list[int]:
    """The year of the middle of each period picked. Undated rows are taken to be of today."""
    axis = table.axis
    if axis.first is None:
        return [int(dataset_rows("bls", "rates.csv")[-1]["year"])]
    ends = ((axis.start(index), axis.end(index)) for index in np.flatnonzero(periods).tolist())
    return [(start + (end - start) / 2).year for start, end in ends]


def for_trade(trade: str, years: Sequence[int], hours: Floats | None = None) -> Benchmark:
    """A trade's rate. Trades are known for one year, so each keeps its ratio to the industry."""
    rate, span = _mean_over(dataset_rows("bls", "rates.csv"), years, hours)
    if trade == ALL_CONSTRUCTION:
        return Benchmark(rate, f"US construction in {span}")
    rows = {row["naics"]: row for row in dataset_rows("bls", "trades.csv")}
    row = rows[trade]
    words = f"US {row['industry'].lower()} (NAICS {trade}) in {span}"
    if span != row["year"]:
        words += f", by its ratio to all construction in {row['year']}"
    return Benchmark(rate * float(row["rate"]) / float(rows[ALL_CONSTRUCTION]["rate"]), words)


def for_size(workers: float, years: Sequence[int]) -> Benchmark:
    """The rate of the size class that holds an establishment of so many workers."""

    def least(size: str) -> int:
        return int(size.rstrip("+").partition("-")[0])

    rows = dataset_rows("bls", "sizes.csv")
    sizes = {row["employees"] for row in rows}
    size = max((each for each in sizes if least(each) <= max(round(workers), 1)), key=least)
    rate, span = _mean_over([row for row in rows if row["employees"] == size], years)
    return Benchmark(rate, f"US construction establishments of {size} employees in {span}")


def _mean_over(
    rows: Sequence[dict[str, str]], years: Sequence[int], weights: Floats | None = None
) -> tuple[float, str]:
    """The mean rate and its span of years. A year beyond the series takes the nearest one's."""
    rates = {int(row["year"]): float(row["rate"]) for row in rows}
    known = np.clip(years, min(rates), max(rates)).tolist()
    first, last = min(known), max(known)
    span = str(first) if first == last else f"{first} to {last}"
    return float(np.average([rates[year] for year in known], weights=weights)), span
