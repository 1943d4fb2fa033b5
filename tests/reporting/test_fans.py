"""Fan charts of small counts, and of a panel with one period."""

import numpy as np
import pandas as pd

from calibrate.reporting.plots import fans


def bands(site, times, scale):
    figures = {"observed": 1, "mean": 0.4, "q05": 0, "q25": 0, "q50": 0, "q75": 1, "q95": 1}
    rows = {name: scale * each for name, each in figures.items()}
    return pd.DataFrame({"site": site, "output": "cases", "time": times, "kind": "fit", **rows})


def shaded(panel):
    """How many separate shapes its areas make."""
    areas = (each.points[0] for each in panel.marks if each.shape == "area")
    return sum(max(1, np.isnan(x).sum()) for x in areas if len(x) > 1)


def test_small_counts_have_a_bar_a_period_on_whole_numbers():
    months = pd.date_range("2024-01-01", periods=12, freq="MS").astype(str)
    small, large = (
        fans(bands("", months, each), {("", "cases"): ""}).panels[0] for each in (1, 31)
    )
    assert (shaded(small), shaded(large)) == (24, 2)
    assert small.y.whole and not large.y.whole


def test_a_panel_of_one_year_has_the_others_axis():
    table = pd.concat([bands("A", ["2023", "2024", "2025"], 31), bands("new", ["2025"], 31)])
    old, new = fans(table, {("A", "cases"): "", ("new", "cases"): ""}).panels
    assert old.ends[0] == new.ends[0] and shaded(new) == 2
