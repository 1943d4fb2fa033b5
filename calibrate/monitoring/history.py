"""What a folder remembers of its reviews: each one's forecast, and the rows altered since."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibrate._core.result import Result
from calibrate.inference.problem import NEW_SITE
from calibrate.model.layout import BY_HAZARD
from calibrate.model.table import Table
from calibrate.monitoring.findings import PastForecasts, Reviews, Revisions, Serious
from calibrate.monitoring.year import Measure

KEPT = ("reviews", "forecasts", "revisions", "serious")
_KEY = ["site", "column", "time"]


@dataclass(frozen=True, eq=False)
class Earlier:
    """A folder's latest review."""

    table: Table
    # Whether the study and the fitted data were the very same.
    same_fit: bool
    # Those of `KEPT` that the folder still has.
    tables: Mapping[str, pd.DataFrame]

    @property
    def serious(self) -> Serious | None:
        return Serious(self.tables[Serious.stem]) if Serious.stem in self.tables else None


def is_update(before: Table, after: Table) -> bool:
    """Whether one table could be the other, lengthened or corrected.

    In some column, half of the figures above zero that both have must be the same.
    """
    both = _cells(before).merge(_cells(after), on=_KEY[1:] if _one_site(before, after) else _KEY)
    both = both[(both["value_x"] != 0) | (both["value_y"] != 0)]
    same = pd.Series(np.isclose(both["value_x"], both["value_y"]), both.index)
    alike = bool((same.groupby(both["column"]).mean() >= 0.5).any())
    return alike and before.axis.period == after.axis.period


def revisions(before: Table, after: Table) -> pd.DataFrame:
    """The figures that differ in the periods that both tables record."""
    old, new = _cells(before), _cells(after)
    if _one_site(before, after):
        old["site"] = after.sites[0]
    # Hours that run beyond the last count were a plan, and not a record.
    last = min(each.loc[each["column"] != "hours", "time"].max() for each in (old, new))
    # A column that only one of them has is no altered figure.
    old, new = old[old["column"].isin(new["column"])], new[new["column"].isin(old["column"])]
    both = old.merge(new, on=_KEY, how="outer").rename(
        columns={"value_x": "before", "value_y": "after"}
    )
    differs = ~np.isclose(both["before"], both["after"], rtol=1e-9)
    altered = both[differs & (both["time"] <= last)]
    # A rate follows from its cases and hours, so it is named only where it alone was altered.
    altered = altered[
        ~(altered.duplicated(["site", "time"], keep=False) & (altered["column"] == "rate"))
    ]
    return altered.sort_values(["time", "site", "column"], ignore_index=True)


def history(
    measure: Measure, year: pd.DataFrame, bands: pd.DataFrame, earlier: Earlier | None
) -> list[Result]:
    """`reviews.csv`, `forecasts.csv` and `revisions.csv`, with this review's rows added."""
    problem, timeline = measure.problem, measure.problem.timeline
    kept = _in_base_of(measure, earlier) if earlier else {}
    kept.pop(Serious.stem, None)
    last = max((int(each["review"].max()) for each in kept.values() if len(each)), default=0)
    altered = revisions(earlier.table if earlier else problem.table, problem.table)
    repeated = earlier is not None and earlier.same_fit and altered.empty and last > 0
    number = last if repeated else last + 1
    as_of = str(timeline.axis.end(timeline.fitted - 1))
    ahead = (bands["kind"] == "forecast") & (bands["output"] == measure.series.column)
    columns = ["site", "output", "time", "mean", "q05", "q50", "q95"]
    window = timeline.describe_window(whole=True)
    new = {
        Reviews: year.tail(1).drop(columns="site").assign(window=window, passed=True),
        PastForecasts: bands.loc[ahead & (bands["site"] != NEW_SITE), columns],
        Revisions: altered,
    }
    found = []
    for kind, rows in new.items():
        rows = rows.assign(review=number, as_of=as_of)[["review", "as_of", *rows]]
        old = kept.get(kind.stem, rows[:0])
        if repeated and kind is not Revisions:
            old = old[old["review"] != number]
        filled = [each for each in (old, rows) if len(each)]
        found.append(kind(pd.concat(filled or [rows], ignore_index=True)))
    return found


def _in_base_of(measure: Measure, earlier: Earlier) -> dict[str, pd.DataFrame]:
    """The kept tables, with their rates in this review's base."""
    factor = measure.problem.table.rate_base.hours / earlier.table.rate_base.hours
    kept = dict(earlier.tables)
    if factor != 1 and measure.quantity == "rate" and "reviews" in kept:
        rates = kept["reviews"][["so_far", "rolling", "q05", "q50", "q95", "target"]]
        kept["reviews"] = kept["reviews"].assign(**(rates * factor))
    return kept


def _one_site(before: Table, after: Table) -> bool:
    return not (before.pooled or after.pooled) and "" in (*before.sites, *after.sites)


def _cells(table: Table) -> pd.DataFrame:
    """One row for each figure that the table has."""
    columns = {**table.columns, **table.breakdown}
    columns = {name: each for name, each in columns.items() if name not in BY_HAZARD}
    index = pd.MultiIndex.from_product(
        [list(columns), table.sites, table.axis.labels()], names=["column", "site", "time"]
    )
    cells = pd.DataFrame({"value": np.ravel(list(columns.values()))}, index).dropna().reset_index()
    return cells[[*_KEY, "value"]]
