"""The report's league of sites, and the sentence on those that are getting worse."""

from collections.abc import Iterator

import pandas as pd

from calibrate._core.words import chance, listed, number
from calibrate.forecast.fit import Fit
from calibrate.report import advice, forecast_plots
from calibrate.report.blocks import Block, chart, grid
from calibrate.report.labels import labelled_ranking
from calibrate.report.words import estimate, estimates, interval
from calibrate.store.results import Results

_MOST_ROWS = 40
# A site is named from this chance of being worse, by at least this share of its level.
_SURE, _MATERIAL = 0.95, 0.1


def on_worsening(results: Results) -> list[str]:
    fit, table = results.fit, results.tables.get("league")
    if fit is None or table is None or "p_worse" not in table:
        return []
    sure = (table["p_worse"] >= _SURE) & (table["change"].abs() >= _MATERIAL * table["q50"].abs())
    worse = table[sure & ~table["site"].isin(fit.problem.finished)]
    if worse.empty:
        return []
    worse = worse.sort_values("change", key=abs, ascending=False)
    first, many = worse.iloc[0], len(worse) > 1
    now = estimate(*first[["mean", "q05", "q95", "q50"]], unit=table.attrs["unit"])
    timeline = fit.problem.timeline
    since = timeline.labels.index(first["since"])
    return [
        f"{listed(list(worse['site']), 5)} {'are' if many else 'is'} getting worse. "
        f"{first['site'] if many else 'It'} now stands at {now}, which is about "
        f"{number(abs(first['change']), 2)} {'more' if first['change'] > 0 else 'less'} than "
        f"in {timeline.describe(slice(since, since + 1))}."
    ]


def sites(results: Results, fit: Fit) -> Iterator[Block]:
    table = results.tables.get("league")
    if table is None:
        return
    when = table.attrs.get("when")
    yield (
        f"Each site's underlying {table.attrs['unit']} "
        f"{f'in {when}, apart from seasons and one-offs' if when else 'over its whole record'}, "
        "best first. A site with little data is drawn toward the rest, so one accident does not "
        "make a small site the worst. Where two sites' intervals overlap, their order may be "
        "chance. A low figure may also mean less reporting."
        + " A finished site stands where it ended."
        * bool(when and fit.problem.finished)
    )
    half = _MOST_ROWS // 2
    ends = table if len(table) <= _MOST_ROWS else table.iloc[[*range(half), *range(-half, 0)]]
    caption = "The league." if ends is table else f"The first and the last {half} sites."
    yield chart("league", caption, forecast_plots.league(ends))
    shown = pd.DataFrame({"Rank": table["rank"], "Site": table["site"], "Own figure": table["own"]})
    if when and fit.problem.table.axis.period:
        shown["Own figure, last year"] = table["own_recent"]
    shown["Estimate (90% interval)"] = estimates(table)
    shown["Could rank"] = list(map(interval, table["rank_low"], table["rank_high"]))
    shown["Chance of being the worst"] = table["p_worst"].map(chance)
    if when:
        shown["Chance that it is getting worse"] = table["p_worse"].map(chance)
    if (ranking := labelled_ranking(results)) is not None:
        by = ranking.attrs["by"]
        first = {
            site: _first_choice(list(advice.recommended(rows, by)["label"]))
            for site, rows in ranking.groupby("site")
        }
        shown["First choice"] = table["site"].map(first).fillna("(finished)")
    yield grid(shown, "" if ends is table else "All sites")


def _first_choice(leaders: list[str]) -> str:
    if len(leaders) < 2:
        return "".join(leaders)
    return f"{leaders[0]}, level with {len(leaders) - 1} more"
