"""One year of a site's log, in the parts from which tests lay it out."""

import csv
import io
from datetime import date

import numpy as np

MONTHS = [date(2025, month, 1) for month in range(1, 13)]
NAMES = [day.strftime("%b") for day in MONTHS]
OWN = np.array([17550, 16450, 17100, 16900, 15400, 15700, 17750, 14750, 15850, 18150, 14400, 15450])
SUB = np.array([18950, 17850, 18500, 18300, 16800, 17100, 19150, 16150, 17250, 19550, 15800, 16850])
HOURS = OWN + SUB
FAT = np.array([0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1])
LTI = np.array([0, 1, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0])
RWC = np.array([1, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0])
MTC = np.array([0, 0, 2, 0, 1, 0, 1, 0, 1, 0, 1, 0])
CASES = FAT + LTI + RWC + MTC
OWN_CASES = np.array([1, 0, 1, 0, 0, 0, 1, 0, 2, 0, 0, 0])
SUB_CASES = CASES - OWN_CASES
FIRST_AID = np.array([3, 2, 4, 1, 0, 2, 5, 3, 2, 1, 0, 2])
DAYS = LTI * 14


def as_csv(rows):
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def rows_of(columns, *above, months=MONTHS):
    """A header under further rows, and a row a month. `columns` may be a list of pairs."""
    headers, values = zip(*(columns.items() if isinstance(columns, dict) else columns), strict=True)
    values = [np.asarray(each, dtype=object).tolist() for each in values]
    return [*above, ["Month", *headers], *map(list, zip(months, *values, strict=True))]


def down(columns, *above, months=MONTHS):
    return as_csv(rows_of(columns, *above, months=months))


def assert_holds(table, hours=HOURS, cases=CASES, first=MONTHS[0]):
    """Over all sites."""
    assert table.axis.first == first
    np.testing.assert_array_equal(table.columns["hours"].sum(axis=0), hours)
    np.testing.assert_array_equal(table.columns["recordables"].sum(axis=0), cases)


def caveats(read):
    """The codes of a table's or a survey's caveats."""
    return [each.code for each in read.notices if each.kind == "caveat"]


def noted(read, code):
    """The first notice with this code."""
    return next(each for each in read.notices if each.code == code)


def assert_noted(read, code, **values):
    held = [{name: n.values[name] for name in values} for n in read.notices if n.code == code]
    assert values in held


def offered(notice):
    return [dict(each.keys) for each in notice.remedies]
