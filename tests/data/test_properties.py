"""However a table is written it reads as itself, and no file ends in a traceback."""

import csv
import io
from contextlib import suppress
from datetime import date
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from calibrate.models.climate.columns import LAYOUT as CLIMATE
from calibrate.models.contagion.columns import LAYOUT as CONTAGION
from calibrate.models.supervision.columns import LAYOUT as SUPERVISION
from data import known_log as known
from data.test_questions import tables_after
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from calibrate._core.errors import InputError
from calibrate.data.survey import read_survey
from calibrate.settings.data import SurveySettings
from calibrate.store.records import StoredData

seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    phases=[Phase.generate],
    max_examples=80,
    suppress_health_check=list(HealthCheck),
)
DATES = (
    "%Y-%m-%d",
    "%Y-%m",
    "%b-%y",
    "%B %Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%m/%Y",
    "serial",
)
# The separator, the thousands mark and the decimal mark.
DIALECTS = (",,.", ", .", ";.,", "; ,", ";'.", "\t,.", "\t.,")


@st.composite
def logs(draw):
    names = st.sampled_from(["North", "Süd, Tor 2", "=A1", "Total Energies", "12"])
    rows = []
    for site in draw(st.lists(names, min_size=1, max_size=3, unique=True)):
        start = pd.Period("2019-01", "M") + draw(st.integers(0, 14))
        size = 50_000 + 12_345 * len(rows)
        for month in range(draw(st.integers(3, 14))):
            # A 0 shows that the gaps are none, and a fall that the cases are no running total.
            cases = [2, 0, 1][month] if month < 3 else draw(st.none() | st.integers(1, 3))
            hours = size + draw(st.integers(2, 50_000)) / 2 - 1000 * month
            rows.append((site, (start + month).start_time.date(), hours, cases))
    return rows


def written(rows, draw):
    separator, thousands, decimal = draw(st.sampled_from(DIALECTS))
    pattern, decimals = draw(st.sampled_from(DATES)), draw(st.booleans())
    marks = str.maketrans(",.", thousands + decimal)

    def cells(site, day, hours, cases):
        when = (day - date(1899, 12, 30)).days if pattern == "serial" else day.strftime(pattern)
        amount = f"{hours:,.{2 if decimals else 0 if hours.is_integer() else 1}f}"
        return [site, when, amount.translate(marks), "" if cases is None else cases]

    case = draw(st.sampled_from([str, str.upper, str.lower]))
    lines = [[case(name) for name in ("Project", "Month", "Man-hours", "TRC")]]
    lines += draw(st.permutations([cells(*row) for row in rows]))
    total = ["", "Total", "", sum(cases or 0 for *_, cases in rows)]
    lines += draw(st.sampled_from([[], [total]]))
    order = draw(st.permutations(range(4)))
    lines = [[line[at] for at in order] for line in lines]
    lines.insert(draw(st.integers(1, len(lines))), [])
    lines = draw(st.sampled_from([[], [["Safety report, 2020"], []]])) + lines
    lines += draw(st.sampled_from([[], [["Source: payroll"]]]))
    text = io.StringIO()
    ending = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    csv.writer(text, delimiter=separator, lineterminator=ending).writerows(lines)
    return text.getvalue().encode(draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])))


@seeded
@given(logs(), st.data())
def test_any_spelling_of_a_log_gives_its_values(read, rows, data):
    frame = read(written(rows, data.draw)).to_frame()
    found = {(site, day, hours, None if np.isnan(n) else n) for site, day, hours, n in frame.values}
    assert found == {(site, day.isoformat(), hours, n) for site, day, hours, n in rows}


def assert_reads_back(read, table, layout):
    again = read(table.to_frame().to_csv(index=False), layout)
    stored = StoredData.model_validate_json(
        StoredData(table=table, survey=None).model_dump_json()
    ).table
    for other in (again, stored):
        pd.testing.assert_frame_equal(other.to_frame(), table.to_frame())
        assert (other.axis, other.sites) == (table.axis, table.sites)
        assert other.definitions == table.definitions
        assert other.rate_base.hours == pytest.approx(table.rate_base.hours)


@settings(seeded, max_examples=25)
@given(logs())
def test_what_was_understood_reads_back(read, rows):
    table = read(pd.DataFrame(rows, columns=["site", "date", "hours", "LTI"]))
    assert_reads_back(read, table, CONTAGION)


@pytest.mark.parametrize(
    ("text", "layout"),
    [
        ("year,LTIFR\n2021,2.125\n2023,1.875\n", CONTAGION),
        ("month,workers,Rate per 1000 workers\n2024-01,230,4.35\n2024-02,275,7.27\n", CONTAGION),
        ("date,hours,trc\n2022-03-31,9000,1\n2023-03-31,9000,0\n2024-03-31,900,\n", CONTAGION),
        ("week ending,inspections,failed\n2024-01-07,5,1\n2024-01-21,4,0\n", SUPERVISION),
        ("month,spf4\n0,1.039\n0.25,1.313\n", CLIMATE),
    ],
)
def test_bases_periods_and_definitions_read_back(read, text, layout):
    assert_reads_back(read, read(text, layout), layout)


HEADERS = "date year month day week site hours workers trc rate violations workers_observed lti"
HEADERS += " inspections failed spf4 Q1 Q2 rate_per series_id period value TRIFR"
CELLS = ["", "0", "1", "2", "7", "-1", "1,234", "0.5", "1e308", "nan", "Total", "Jan", "2024", "Q1"]
CELLS += ["2024-01", "2024-02", "2024-02-13", "1/2/24", "2024-W53", "9999-01", "x", '"', "²", "٣"]
SETTINGS = [{}, {}, {"repeats": "sum"}, {"period": "year"}, {"year": 2024}, {"to": "2024-01-15"}]
SETTINGS += [{"events": {"violations": {}}}, {"rate_per": "1000 workers"}, {"from": "2024-02-01"}]


@settings(seeded, max_examples=250)
@pytest.mark.filterwarnings("error")
@given(st.data())
def test_nonsense_is_read_or_refused_but_never_crashes(read, tmp_path, data):
    header = data.draw(st.lists(st.sampled_from(HEADERS.split()), min_size=1, max_size=4))
    cell = st.sampled_from(CELLS[:5]) | st.sampled_from(CELLS) | st.text(max_size=3)
    row = st.lists(cell, min_size=len(header), max_size=len(header))
    lines = [header, *data.draw(st.lists(row, max_size=4))]
    if data.draw(st.integers(0, 3)):
        lines = [[f"2024-0{at}" if at else "date", *line] for at, line in enumerate(lines)]
    text = "\n".join(map(";".join, lines))
    for layout in (CONTAGION, SUPERVISION, CLIMATE):
        with suppress(InputError):
            table = read(text, layout, **data.draw(st.sampled_from(SETTINGS)))
            assert len(table.to_frame()) and not np.isinf(list(table.columns.values())).any()
    with suppress(InputError):
        asked = SurveySettings(constructs={"A": {"items": ["Q1", "Q2"]}})
        (score,) = read_survey(tmp_path / "log.csv", asked).scores
        assert 1 <= score.mean <= 5 and score.standard_error > 0


def lay_out(random):
    """The known log in a random form: its rows, and its first day."""

    def pick(*options):
        return options[random.integers(len(options))]

    cases = pick(
        {pick("TRC", "Recordables", "OSHA recordable cases"): known.CASES},
        {
            pick("Fatal", "Deaths"): [count or pick(0, "-") for count in known.FAT],
            pick("LTI", "Lost time injuries", "Cases with days away"): known.LTI,
            pick("RWC", "Modified work", "Light duty", "Alt. tasks"): known.RWC,
            pick("MTC", "Medical aid", "Other recordable cases"): known.MTC,
        },
    )
    hours = pick("Hours", "Man-hours", "Hours worked")
    own, hired = pick("Employee", "Own", "Direct", ""), pick("Contractor", "Subs", "Bolt Ltd")
    columns = pick(
        [("", hours, known.HOURS)],
        [(own, hours, known.OWN), (hired, hours, known.SUB)],
        [(own, hours, known.OWN), (hired, hours, known.SUB), ("Total", hours, known.HOURS)],
        [("Plan", hours, [40000] * 12), ("Actual", hours, known.HOURS)],
        [("Day shift", hours, known.OWN), ("Night shift", hours, known.SUB)],
        [(pick("YTD", "Cumulative", ""), hours, known.HOURS.cumsum())],
    )
    columns += pick(
        *[[("", name, values) for name, values in cases.items()]] * 2,
        [(own, "TRC", known.OWN_CASES), (hired, "TRC", known.SUB_CASES)],
        [("Target", "TRC", [1] * 12), ("Actual", "TRC", known.CASES)],
        [("Month", "TRC", known.CASES), ("YTD", "TRC", known.CASES.cumsum())],
        [(pick("YTD", ""), "TRC", known.CASES.cumsum())],
    )
    others = [("", "First aid", known.FIRST_AID), ("", "Days lost", known.DAYS)]
    others += [("Training", "hours", known.OWN // 7), ("", "Headcount", known.HOURS // 170)]
    columns += [each for each in others if random.random() < 0.3]
    first = pick(date(2025, 1, 1), date(2024, 4, 1))
    days = pd.date_range(first, periods=12, freq="MS")
    title = f"Safety statistics {2025 if first.month == 1 else '2024/25'}"
    months = pick(list(days.date), list(days.strftime("%b-%y")), list(days.strftime("%B")))
    rows = pick(one_row, two_rows)(columns, months)
    rows += pick([], [["Total", *(sum(n for n in each if n != "-") for *_, each in columns)]])
    if random.random() < 0.4:
        rows = [list(row) for row in zip(*rows, strict=True)]
    return [[title], [], *rows], first


def one_row(columns, months):
    named = [(f"{group} {name}".strip(), values) for group, name, values in columns]
    return known.rows_of(named, months=months)


def two_rows(columns, months):
    names = ["", *(name for _, name, _ in columns)]
    upper = ["Month", *(name * (name != before) for before, name in pairwise(names))]
    lower = known.rows_of([(group, values) for group, _, values in columns], months=months)
    return [upper, ["", *lower[0][1:]], *lower[1:]]


def test_any_layout_of_a_log_gives_its_totals_or_is_refused(read, workbook):
    random, refused = np.random.default_rng(13), 0
    for trial in range(400):
        rows, first = lay_out(random)
        try:
            table = read(known.as_csv(rows) if trial % 8 else workbook(Log=rows))
        except InputError:
            refused += 1
            continue
        totals = [np.nansum(table.columns[name]) for name in ("hours", "recordables")]
        assert (*totals, table.axis.first) == (407_700, 13, first), known.as_csv(rows)
    # Three in five are written so that they leave a doubt.
    assert refused < 240


def with_slip(random):
    """Two sites' two years, with a fault that people's files have, and the true totals."""
    months = pd.date_range("2024-01-01", periods=24, freq="MS").strftime("%Y-%m")
    hours = random.integers(30_000, 45_000, 48) * random.choice([1, 6])
    frame = pd.DataFrame(
        {"Site": np.repeat(["Riverside", "North Depot"], 24), "Month": [*months] * 2}
    )
    frame = frame.assign(Hours=hours, TRC=random.poisson(hours * 3e-5)).astype(object)
    true, row = [frame.Hours.sum(), frame.TRC.sum(), 2], int(random.integers(1, 23))
    sums = frame.groupby("Month", as_index=False)[["Hours", "TRC"]].sum()
    match random.integers(11):
        case 0:
            frame["TRC"] = frame.TRC.where(frame.TRC > 0, random.choice(["-", " -   ", "–"]))
        case 1:
            frame["TRC"] = frame.TRC.where(frame.TRC > 0, "")
        case 2:
            frame.loc[row, "Hours"] *= random.choice([0.1, 10, 100, 1000])
        case 3:
            frame.loc[: random.choice([23, 47]), "Hours"] /= 1000
        case 4:
            frame = pd.concat([frame, sums.assign(Site=random.choice(["Acme Ltd", "All sites"]))])
        case 5:
            frame.loc[row, "Site"] = random.choice(["Riversde", "River side", "Riverside Site"])
        case 6:
            frame.loc[row, "Month"] = f"{random.choice([2023, 2026, 2042])}{months[row][4:]}"
        case 7:
            later = frame[frame.Month < "2024-07"].assign(Hours=40_000, TRC=0)
            frame = pd.concat([frame, later.assign(Month=later.Month.str.replace("2024", "2026"))])
        case 8:
            frame["TRIR"] = (frame.pop("TRC") / frame.Hours * 1e6).astype(float).round(2)
        case 9:
            frame = pd.concat([frame, frame[row : row + 1]])
        case 10:
            frame["Pct recordable"] = random.random(48).round(2)
            frame["Month"] += random.choice(["", " [Note 2]", " (p)"], 48)
    return frame.to_csv(index=False), true


def test_any_slip_gives_the_right_totals_or_a_question_that_offers_them(read):
    random = np.random.default_rng(25)
    for _ in range(66):
        text, true = with_slip(random)
        found = []
        for table in tables_after(read, text, {}):
            cases = table.columns.get("recordables", np.nan)
            hours = np.nansum(table.columns["hours"] * np.isfinite(cases))
            found.append([pytest.approx(hours), np.nansum(cases), len(table.sites)])
        assert true in found, text


def test_clean_files_are_not_asked_about(read):
    """Ramps, peaks and chance runs of cases are ordinary."""
    random = np.random.default_rng(26)
    for _ in range(60):
        parts = []
        for site in range(random.integers(1, 9)):
            length, start = random.integers(6, 36), random.integers(12)
            shape = np.sin(np.pi * np.arange(1, length + 1) / (length + 1)) ** random.integers(3)
            hours = (shape * random.lognormal(10, 1) * random.lognormal(0, 0.1, length)).round() + 1
            months = pd.period_range("2022-01", periods=48, freq="M")[start : start + length]
            cases = random.poisson(hours * 1.5e-5 * random.gamma(5, 0.2))
            parts.append(
                pd.DataFrame({"Site": site, "Month": months, "Hours": hours, "TRC": cases})
            )
        frame = pd.concat(parts)
        assert np.nansum(read(frame).columns["recordables"]) == frame.TRC.sum()
