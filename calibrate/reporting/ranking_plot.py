"""The ranking's chart: each option's gain with ties as groups, under the levers' indices."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np

from calibrate.decisions.findings import HARMS, HELPS, PROBABLY_HELPS, LeverIndex, Option, Ranking
from calibrate.reporting.chart import (
    BLUE,
    GREY,
    INK,
    ORANGE,
    Axis,
    Chart,
    Mark,
    Panel,
    intervals,
    rows_panel,
    shortened,
    upright,
)

_COLOURS = {HELPS: BLUE, PROBABLY_HELPS: BLUE, HARMS: ORANGE}
_UNRANKED = {False: "Not ranked", True: "Legal duties, not ranked"}


def ranking_plot(found: Ranking, objective: str) -> Chart:
    """The levers come first, since they differ where the leading options do not."""
    objective = found.noun(objective)
    words = f"change in {objective}, in %" if found.in_percent else f"change in {objective}"
    label = f"{'cases avoided' if found.counts_cases else words}: mean and 90% interval"
    gains = _gains(_rows(found.options), label)
    return Chart([_levers(found.levers), gains] if found.levers else [gains])


def _rows(options: Sequence[Option]) -> list[tuple[str, Option | None]]:
    """Each row's label and option. A tie has a heading, and so have those with no rank."""
    rows: list[tuple[str, Option | None]] = []
    for (rank, duty), members in groupby(options, lambda each: (each.rank, each.is_duty)):
        group = list(members)
        if rank and len(group) == 1:
            rows.append((f"{rank}. {group[0].label}", group[0]))
        else:
            heading = f"{len(group)} tie for rank {rank}" if rank else _UNRANKED[duty]
            rows += [(heading, None), *((each.label, each) for each in group)]
    return rows


def _gains(rows: Sequence[tuple[str, Option | None]], axis_label: str) -> Panel:
    """A group is one shaded block. A mean that lies outside its interval is not drawn."""
    marks, edges = [], [-np.inf, np.inf]
    for place, (label, option) in enumerate(rows):
        if option is None:
            continue
        if label == option.label:
            marks.append(Mark(edges, place - 0.5, GREY, "area", opacity=0.13, top=place + 0.5))
        gain, colour = option.gain, _COLOURS.get(option.verdict, GREY) if option.rank else GREY
        marks.append(intervals(place, gain.low, gain.high, colour, 2.5))
        marks.append(Mark(gain.value if gain.is_typical else np.nan, place, colour, "o", 6))
    labels = [shortened(label) for label, _ in rows]
    headings = [place for place, (_, option) in enumerate(rows) if option is None]
    x = Axis(axis_label, grid=True)
    return rows_panel(labels, [*marks, upright(0, INK)], x, headings=headings)


def _levers(levers: Sequence[LeverIndex]) -> Panel:
    places = np.arange(len(levers))
    value, low, high = zip(*(each.total for each in levers), strict=True)
    marks = [intervals(places, 0, value, BLUE, 14), intervals(places, low, high, INK, 0.8)]
    x = Axis("each lever's total index under the posterior, with its 90% interval", grid=True)
    return rows_panel([shortened(each.label) for each in levers], marks, x)
