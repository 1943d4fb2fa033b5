"""A chart's marks lie where its axes say, in SVG and in Matplotlib alike."""

import re
from datetime import date
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.dates import num2date

from calibrate.reporting.chart import (
    BLUE,
    Axis,
    Chart,
    Mark,
    Panel,
    intervals,
    positions,
    rows_panel,
)
from calibrate.reporting.figures import to_figure
from calibrate.reporting.svg import to_svg


def drawn(panel):
    """Each text's x and y, and the points of each piece of the blue marks."""
    root = ElementTree.fromstring(to_svg(Chart([panel])))
    texts = {e.text: (float(e.get("x")), float(e.get("y"))) for e in root.findall("{*}text")}
    paths = (e.get("d") for e in root.findall("{*}path") if BLUE in e.attrib.values())
    pieces = [piece for path in paths for piece in path.split("M")[1:]]
    return texts, [np.reshape(re.findall(r"[\d.]+", e), (-1, 2)).astype(float) for e in pieces]


@pytest.mark.parametrize(
    ("low", "high", "words"),
    [
        (-20, 40, ("−20", "40")),
        (0.1, 0.7, ("0.1", "0.7")),
        (2020, 2026, ("2020", "2026")),
        (0, 3e6, ("0", "3,000,000")),
        (1e-9, 6e-9, ("1e−09", "6e−09")),
    ],
)
def test_an_interval_ends_at_the_ticks_of_its_values(low, high, words):
    texts, (line,) = drawn(rows_panel(["a"], [intervals(0, low, high, BLUE, 1)], Axis()))
    assert line[:, 0] == pytest.approx([texts[each][0] for each in words], abs=0.1)


def test_dates_lie_at_their_ticks():
    days, dates = positions(["2024-01-01", "2025-07-01"])
    panel = Panel([Mark(days, [1, 2], BLUE)], Axis(dates=dates), Axis())
    texts, (line,) = drawn(panel)
    assert line[:, 0] == pytest.approx([texts["Jan 2024"][0], texts["Jul 2025"][0]], abs=0.1)
    (same,) = to_figure(Chart([panel])).axes[0].lines
    assert [day.date() for day in num2date(same.get_xdata())] == [
        date(2024, 1, 1),
        date(2025, 7, 1),
    ]


def test_a_scale_that_turns_logarithmic_has_even_steps():
    values = [0, 10, 100, 1000]
    texts, (line,) = drawn(
        Panel([Mark(range(4), values, BLUE)], Axis(ticks={0: "x"}), Axis(log_above=10))
    )
    steps = np.diff(line[:, 1])
    assert steps == pytest.approx(np.diff([texts[str(each)][1] for each in values]), abs=0.1)
    assert steps == pytest.approx(steps[0], abs=0.2) and steps[0] < 0


def test_a_missing_value_leaves_a_gap():
    _, pieces = drawn(Panel([Mark(range(5), [1, 2, np.nan, 2, 1], BLUE)], Axis(), Axis()))
    assert list(map(len, pieces)) == [2, 2]


@pytest.mark.parametrize("values", [[], [np.nan], [0, 0], [5, 5 + 1e-15], [-np.inf, 1e300]])
@pytest.mark.parametrize("axis", [Axis(), Axis(whole=True)])
def test_values_that_span_nothing_or_everything_still_have_an_axis(values, axis):
    svg = to_svg(Chart([Panel([Mark(values, values, BLUE, "o")], axis, axis)]))
    assert "<text" in svg and not re.search("nan|inf", svg)


def test_a_users_text_stays_text_and_a_long_one_is_wrapped():
    name = "<b>Quay</b> & \x07$x$"
    texts, _ = drawn(rows_panel([name, "W" * 50], [], Axis()))
    assert "<b>Quay</b> &  $x$" in texts
    assert sum(each.count("W") for each in texts) == 50 and "W" * 50 not in texts


def test_a_bar_in_matplotlib_ends_at_its_value():
    chart = Chart([rows_panel(["a"], [intervals(0, 0, 0.3, BLUE, 14)], Axis())])
    (bar,) = to_figure(chart).axes[0].lines
    assert (bar.get_xdata()[1], bar.get_solid_capstyle()) == (0.3, "butt")
