"""The charts of a fit: fans, the league, priors and posteriors, and the PIT."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate._core.distributions import Z95, Prior
from calibrate._core.words import figure, number
from calibrate.forecast.findings import SiteLevel
from calibrate.inference.prior_draws import normal_scores
from calibrate.reporting.chart import (
    BLUE,
    GREEN,
    GREY,
    INK,
    ORANGE,
    PALETTE,
    Axis,
    Chart,
    Mark,
    Panel,
    columns,
    intervals,
    positions,
    rows_panel,
    shortened,
    time_axis,
)

# Up to this count, a band that joined the periods would be a solid block.
_SMALL_COUNT = 5


def fans(
    bands: pd.DataFrame,
    titles: Mapping[tuple[str, str], str],
    time_label: str = "",
    across: int = 1,
    level: float = 0.9,
) -> Chart:
    """A panel for each (site, output) of `titles`. A `scenario` column draws two fans in each."""
    scenarios = list(dict.fromkeys(bands["scenario"])) if "scenario" in bands else []
    names = [shortened(name) for name in scenarios] or ["fitted", "forecast"]
    medians = dict(zip((BLUE, GREEN if scenarios else ORANGE), names, strict=False))
    keys = [
        Mark((), (), INK, "o", 3, label="observed"),
        *(Mark((), (), colour, label=f"median, {name}") for colour, name in medians.items()),
        Mark((), (), GREY, "area", opacity=0.7, label="50% band"),
        Mark((), (), GREY, "area", opacity=0.3, label=f"{100 * level:g}% band"),
    ]
    drawn = bands[pd.MultiIndex.from_frame(bands[["site", "output"]]).isin(list(titles))]
    # One time axis for all, since a new site's panel may hold a single period.
    x, step = time_axis(drawn["time"], time_label)
    panels = []
    for (site, output), title in titles.items():
        rows = drawn[(drawn["site"] == site) & (drawn["output"] == output)]
        marks = list(keys)
        for name, colour in zip(scenarios, medians, strict=False):
            marks += _fan(rows[rows["scenario"] == name], colour, colour, step)
        if not scenarios:
            marks += _fan(rows, BLUE, ORANGE, step)
        panels.append(Panel(marks, x, _value_axis(rows), 140 if across == 1 else 115, title))
    return Chart(panels, across)


def _fan(rows: pd.DataFrame, past: str, future: str, step: float) -> list[Mark]:
    times, _ = positions(rows["time"])
    fitted = int((rows["kind"] == "fit").sum())
    small = _are_small_counts(rows)
    apart = small or len(rows) == 1
    ahead = slice(fitted if apart else max(fitted - 1, 0), None)
    # The margin shows a band that holds one value alone.
    marks, margin = [], 0.08 if small else 0.0
    for part, colour in ((slice(fitted), past), (ahead, future)):
        some, x = rows.iloc[part], times[part]
        for low, high, opacity in (("q05", "q95", 0.15), ("q25", "q75", 0.25)):
            band = Mark(x, some[low], colour, "area", top=some[high])
            if apart:
                band = columns(x, step / 2, some[low] - margin, some[high] + margin, colour)
            marks.append(replace(band, opacity=opacity))
        marks.append(Mark(_widened(x, step), some["q50"], colour))
    return [*marks, Mark(times, rows["observed"], INK, "o", 3 if len(rows) < 80 else 1.5)]


def _widened(times: Floats, step: float) -> Floats:
    """A single period has no length to draw a line along."""
    return times + np.array([-step, step]) / 4 if len(times) == 1 else times


def what_if(cases: Sequence[pd.DataFrame], periods: Mapping[str, str]) -> Chart:
    """One series' record and forecast, and any second case over it. `periods` names each time."""
    x, step = time_axis(cases[0]["time"])
    record = cases[0][cases[0]["kind"] == "fit"]
    times, observed = positions(record["time"])[0], record["observed"]
    marks = [
        Mark(times, observed, GREY, size=1),
        Mark(times, observed, INK, "o", 4, label="Recorded"),
    ]
    said = {row.time: [f"Recorded: {number(row.observed)}"] for row in record.itertuples()}
    # Where nothing lies ahead, a measure rewrites the whole history.
    kind = "forecast" if len(record) < len(cases[0]) else "fit"
    for case, name in zip(cases, ("Median", "Switched on"), strict=False):
        rows = case[case["kind"] == kind]
        along, low, high = _widened(positions(rows["time"])[0], step), rows["q05"], rows["q95"]
        if case is cases[0]:
            marks.append(Mark(along, rows["q50"], BLUE, size=2.5, label=name))
            marks.append(Mark(along, low, BLUE, "area", 0, 0.18, "9 outcomes in 10", top=high))
        else:
            marks.append(Mark(along, rows["q50"], ORANGE, "--", 2.5, label=name))
            marks += [Mark(along, end, ORANGE, ":", 1) for end in (low, high)]
        for row in rows.itertuples():
            words = f"{name}: {figure(row.q50)} ({figure(row.q05)} to {figure(row.q95)})"
            said.setdefault(row.time, []).append(words)
    texts = ("\n".join([periods[time], *lines]) for time, lines in said.items())
    tips = dict(zip(positions(list(said))[0], texts, strict=True))
    return Chart([Panel(marks, x, Axis(reach=[0], grid=True), 235, tips=tips)])


def _value_axis(rows: pd.DataFrame) -> Axis:
    largest, positive = rows["observed"].max(), (rows["q05"] >= 0).all()
    if positive and 0 < 10 * largest < rows["q95"].max():
        # Or the data would lie flat along the axis.
        return Axis(reach=[0], grid=True, log_above=10 ** np.ceil(np.log10(largest)))
    if _are_small_counts(rows):
        # A tiny site's axis still reaches one case.
        return Axis(reach=[0, 1], grid=True, whole=True)
    from_zero = positive and rows["q05"].min() < 0.5 * rows["q95"].max()
    return Axis(reach=[0] if from_zero else [], grid=True)


def _are_small_counts(rows: pd.DataFrame) -> bool:
    if rows.empty:
        return False
    figures = rows[["observed", "q25", "q75"]].fillna(0)
    whole = (figures % 1 == 0).to_numpy().mean() > 0.9 and (rows["mean"] % 1 != 0).any()
    return bool(whole and rows["q05"].min() >= 0 and rows["q95"].median() <= _SMALL_COUNT)


def league(levels: Sequence[SiteLevel], unit: str) -> Chart:
    rows, own = np.arange(len(levels)), [each.own for each in levels]
    middle, low, high = zip(*(each.estimate for each in levels), strict=True)
    marks = [
        intervals(rows, low, high, BLUE, 2),
        Mark(middle, rows, BLUE, "o", 6, label="pooled estimate, with its 90% interval"),
        Mark(own, rows, ORANGE, "x", 6, label="the site's own figure"),
    ]
    sites = [shortened(each.site) for each in levels]
    return Chart([rows_panel(sites, marks, Axis(unit, grid=True))])


def learning(
    parameters: pd.DataFrame, priors: Mapping[str, Prior], names: Mapping[str, str]
) -> Chart:
    """Each row is on its prior's own scale, so that all the priors' intervals have one length."""
    table = parameters.set_index("parameter").loc[list(names), ["q05", "q50", "q95"]]
    quantiles, rows = table.to_numpy(float), np.arange(len(names))
    scores = [normal_scores(priors[n], each) for n, each in zip(names, quantiles, strict=True)]
    low, middle, high = np.reshape(scores, (-1, 3)).T
    prior = intervals(rows, np.full(len(rows), -Z95), Z95, GREY, 10)
    marks = [
        replace(prior, opacity=0.45, label="prior, 90%"),
        replace(intervals(rows, low, high, BLUE, 3), label="posterior, 90%"),
        Mark(middle, rows, BLUE, "o", 4.5),
    ]
    x = Axis("position in the prior", ticks={-Z95: "5%", 0: "50%", Z95: "95%"}, grid=True)
    values = ["{1} ({0} to {2})".format(*map(number, each)) for each in quantiles]
    return Chart([rows_panel([*map(shortened, names.values())], marks, x, values)])


def pit(table: pd.DataFrame) -> Chart:
    """The empirical distribution of each series' probability integral transforms."""
    marks = [Mark([0, 1], [0, 1], GREY, "--", label="calibrated")]
    series = table.groupby("output", sort=False)["pit"]
    for (output, values), colour in zip(series, itertools.cycle(PALETTE)):
        steps = np.repeat(np.sort(values), 2)
        shares = np.repeat(np.linspace(0, 1, len(values) + 1), 2)[1:-1]
        marks.append(Mark(steps, shares, colour, label=shortened(str(output))))
    x, y = Axis("a left-out value's place in its band"), Axis("share of values")
    return Chart([Panel(marks, x, y, 145)])
