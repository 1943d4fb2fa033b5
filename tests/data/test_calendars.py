"""Financial years, four-week periods, numbered weeks, and dates that are not what they seem."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from data.known_log import (
    CASES,
    HOURS,
    MONTHS,
    NAMES,
    as_csv,
    assert_holds,
    down,
    rows_of,
)

from calibrate import InputError

LOG = {"Hours": HOURS, "TRC": CASES}


def from_month(first):
    return NAMES[first - 1 :] + NAMES[: first - 1]


def numbered(header, years, parts):
    return as_csv(
        [[*header.split("|"), "Hours", "TRC"], *zip(years, parts, HOURS, CASES, strict=True)]
    )


@pytest.mark.parametrize(
    ("header", "years", "months", "first"),
    [
        ("Year|Month", ["2024/25"] * 12, from_month(4), date(2024, 4, 1)),
        ("FY|Month", ["2024-2025"] + [""] * 11, from_month(7), date(2024, 7, 1)),
        ("Year|Month", ["23/24"] * 2 + ["24/25"] * 10, from_month(2), date(2024, 2, 1)),
        ("Year|Month", ["FY25"] * 12, from_month(10), date(2024, 10, 1)),
        ("Fiscal year|Month", [2025] * 12, from_month(7), date(2024, 7, 1)),
        ("Fiscal year|Month", [2025] * 12, NAMES, date(2025, 1, 1)),
        ("Year|Month", ["2024/25"] * 12, [*range(4, 13), 1, 2, 3], date(2024, 4, 1)),
        ("Note|Month", [""] * 12, [f"{name} FY25" for name in from_month(7)], date(2024, 7, 1)),
    ],
)
def test_months_of_a_financial_year(read, header, years, months, first):
    assert_holds(read(numbered(header, years, months)), first=first)


def test_a_month_may_have_three_digits(read):
    assert_holds(read(down(LOG, months=[f"2025/{number:03}" for number in range(1, 13)])))


def test_a_year_of_two_digits_may_be_of_the_last_century(read):
    assert_holds(read(numbered("Year|Month", [98] * 12, NAMES)), first=date(1998, 1, 1))
    split = numbered("Year|Month", ["98/99"] * 12, from_month(4))
    assert_holds(read(split), first=date(1998, 4, 1))


@pytest.mark.parametrize(
    ("header", "years", "parts"),
    [
        ("Year|Month", [2024] * 12, from_month(4)),
        ("Year|Month", ["2024/25"] * 12, range(1, 13)),
        ("FY|Period", ["FY25"] * 12, [f"P{number:02}" for number in range(1, 13)]),
    ],
)
def test_a_year_that_does_not_show_its_start_is_asked_for(follow, header, years, parts):
    assert_holds(follow(numbered(header, years, parts)), first=date(2024, 4, 1))


def test_quarters_of_a_financial_year(follow):
    quarters = [f"Q{at % 4 + 1} {2022 + at // 4}/{23 + at // 4}" for at in range(12)]
    table = follow(down(LOG, months=quarters))
    assert_holds(table, first=date(2022, 4, 1))
    assert table.axis.period == "quarter"


def test_each_site_starts_in_the_year_given(read):
    rows = [[site, *row] for site in "AB" for row in rows_of(LOG, months=NAMES)[1:]]
    assert_holds(read(as_csv([["Site", "Month", *LOG], *rows]), year=2025), 2 * HOURS, 2 * CASES)


def test_four_week_periods(read):
    first = date(2024, 12, 30)
    starts = [first + timedelta(weeks=4 * at) for at in range(12)]
    ends = [day + timedelta(days=27) for day in starts]
    # A year of 53 weeks ends in a period of five.
    with_long_one = starts[:9] + [day + timedelta(weeks=1) for day in starts[9:]]
    for text in (
        down(LOG, months=starts).replace("Month", "Date"),
        down(LOG, months=with_long_one).replace("Month", "Date"),
        down(LOG, months=ends).replace("Month", "Period ending"),
        down({"From": starts, "To": ends} | LOG, months=range(1, 13)).replace("Month", "Period"),
    ):
        table = read(text)
        assert_holds(table, first=first)
        assert table.axis.period == "four-week period"
    assert read(table.to_frame()).axis == table.axis
    thirteen = numbered("Year|Period", ["2024/25"] * 12, range(2, 14))
    assert_holds(read(thirteen, year_start="2024-04-01"), first=date(2024, 4, 29))


def test_a_calendar_of_four_four_and_five_weeks_is_one_of_months(read):
    ends = [date(2024, 12, 28) + timedelta(weeks=int(n)) for n in np.cumsum([4, 4, 5] * 4)]
    assert read(down(LOG, months=ends)).axis.period == "month"


def test_numbered_weeks(read):
    iso = read(numbered("Year|Week", [2020] * 6 + [2021] * 6, [*range(48, 54), *range(1, 7)]))
    assert_holds(iso, first=date(2020, 11, 23))
    cut = read(numbered("Year|Week", [2025] * 6 + [2026] * 6, [*range(48, 54), *range(1, 7)]))
    joined = [[*each[:5], each[5] + each[6], *each[7:]] for each in (HOURS, CASES)]
    assert_holds(cut, *joined, first=date(2025, 11, 24))
    bare = down(LOG, months=[*range(47, 53), *range(1, 7)]).replace("Month", "Week")
    assert_holds(read(bare, year=2024), first=date(2024, 11, 18))
    financial = numbered("FY|Week", ["2024/25"] * 12, range(1, 13))
    assert_holds(read(financial, year_start="2024-04-06"), first=date(2024, 4, 6))


@pytest.mark.parametrize(("at", "year"), [(11, 2052), (0, 2015), (5, 2028), (5, 2023)])
def test_a_date_years_from_the_rest_is_asked_about(question, follow, at, year):
    months = list(MONTHS)
    months[at] = months[at].replace(year=year - (year == 2023))
    text = down(LOG, months=months)
    asked = question(text)
    assert (asked.code, asked.place) == ("year_slipped", f'log.csv, row {at + 2}, "Month"')
    assert_holds(follow(text))


def test_a_yearly_series_that_lapses_is_read(read, question):
    text = "Year,Hours,TRC\n" + "".join(f"{year},400000,6\n" for year in range(1985, 1990))
    table = read(text + "2013,400000,4\n")
    np.testing.assert_array_equal(table.columns["recordables"][0], [6] * 5 + [np.nan] * 23 + [4])
    assert question(text + "2091,400000,4\n").code == "year_slipped"


@pytest.mark.parametrize(
    "zone",
    [
        "Europe/London",
        "Europe/Berlin",
        "Asia/Kolkata",
        "Australia/Sydney",
        "Pacific/Auckland",
        "America/Chicago",
    ],
)
def test_midnights_that_were_written_in_utc(read, zone):
    moments = pd.DatetimeIndex(MONTHS).tz_localize(zone).tz_convert("UTC")
    table = read(down(LOG, months=moments.strftime("%Y-%m-%dT%H:%M:%S.000Z")))
    assert_holds(table)
    assert ("midnights_in_utc" in [n.code for n in table.notices]) == (zone != "America/Chicago")
    assert_holds(read(pd.DataFrame({"date": moments, **LOG})))


@pytest.mark.parametrize("clock", ["T23:59:59Z", "T12:00:00Z", " 17:00"])
def test_a_time_on_a_months_last_day_stays_in_its_month(read, clock):
    ends = pd.date_range("2025-01-31", periods=12, freq="ME").strftime("%Y-%m-%d") + clock
    assert_holds(read(down(LOG, months=ends)))


@pytest.mark.parametrize("title", ["July 2024 - June 2025", "Year ending 30 June 2025"])
def test_a_title_may_give_a_financial_year(read, title):
    text = down(LOG, [title], ["Printed 14 January 2026"], months=from_month(7))
    assert_holds(read(text), first=date(2024, 7, 1))


@pytest.mark.parametrize("pattern", ["2025-{:02}", "2025{:02}"])
def test_under_a_header_of_weeks_a_year_and_a_number_are_no_month(read, pattern):
    text = down(LOG, months=map(pattern.format, range(1, 13))).replace("Month", "Week")
    assert_holds(read(text), first=date(2024, 12, 30))


def test_a_slip_of_one_year_may_have_been_dragged_down(follow):
    assert_holds(follow(down(LOG, months=[*MONTHS[:11], date(2026, 12, 1)])))
    dragged = [*MONTHS[:9], *(month.replace(year=2052) for month in MONTHS[9:])]
    assert_holds(follow(down(LOG, months=dragged)))


def test_midnights_in_utc_without_a_mark(read):
    def before(hours, pattern):
        times = pd.DatetimeIndex(MONTHS) - pd.Timedelta(hours=hours)
        return read(down(LOG, months=times.strftime(pattern)))

    assert_holds(before(1, "%d/%m/%Y %H:%M"))


def test_a_year_that_its_neighbours_contradict_may_be_right(follow):
    text = down(LOG, months=[*MONTHS[:5], date(2024, 6, 1), *MONTHS[6:]])
    assert_holds(follow(text, "No"))
    assert follow(text, "Yes").axis.first == date(2024, 6, 1)


def test_two_rows_a_month_are_added_up(read):
    days = [month.replace(day=day) for month in MONTHS[:6] for day in (1, 16)]
    table = read(down(LOG, months=days).replace("Month", "Date"))
    assert_holds(table, HOURS.reshape(6, 2).sum(axis=1), CASES.reshape(6, 2).sum(axis=1))


def test_quarters_may_be_named_by_their_months(read):
    spans = ("Jan-Mar", "Apr-Jun", "Jul-Sep", "Oct-Dec")
    table = read(
        down(LOG, months=[f"{span} {year}" for year in (2023, 2024, 2025) for span in spans])
    )
    assert_holds(table, first=date(2023, 1, 1))
    assert table.axis.period == "quarter"


def test_october_is_not_january_where_a_spreadsheet_dropped_its_zero(read):
    def log(form, saved=float):
        return down(LOG, months=[saved(form.format(each)) for each in MONTHS])

    assert_holds(read(log("{0.year}.{0.month:02}")))
    assert_holds(read(log("{0.year}.{0.month}", str)))
    with pytest.raises(InputError, match="may be January or October"):
        read(log("{0.year}.{0.month}"))
