"""OSHA's Form 300A summaries and the flat files of the Bureau of Labor Statistics."""

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from calibrate._core.arrays import Booleans, Floats
from calibrate._core.errors import InputError, unknown
from calibrate._core.notices import Question
from calibrate._core.words import quoted
from calibrate.data.headers import is_only_total, require_rows
from calibrate.data.numbers import number_or_nan
from calibrate.data.rates import HOURS_A_WORKER_YEAR
from calibrate.data.sheet import Sheet
from calibrate.model import Remedy, Wording
from calibrate.model.layout import Format
from calibrate.model.names import text_of
from calibrate.settings.data import DataSettings, as_list

notice = Wording(__name__)

# Columns G to J of the form. `no_injuries_illnesses` is a flag: 1 for some cases, 2 for none.
_CASES = ("total_deaths", "total_dafw_cases", "total_djtr_cases", "total_other_cases")
_HOURS, _STAFF, _YEAR = "total_hours_worked", "annual_average_employees", "year_filing_for"

# After "IS", the seasonal code and the industry come the type of data, the type of case, the area.
_INJURY_SERIES = re.compile(r"IS[US]\w{9}(?P<data>\w)(?P<case>\w)\w{3}")
_RATE_PER_100, _ALL_RECORDABLES = "3", "1"
_CASE_TYPES = {
    "2": "cases with days away from work, job transfer or restriction",
    "3": "cases with days away from work",
    "4": "cases with job transfer or restriction",
}
# Q05 and M13 are annual figures.
_ANNUAL = ("A01", "Q05", "M13")
_CONSTRUCTION = Remedy("Keep only construction", "data", {"naics": 23})


def _numbers(sheet: Sheet, header: str) -> Floats:
    return sheet.mapped(sheet.column(header), number_or_nan, float)


def _of_industry(sheet: Sheet, naics: int | str | list[int | str] | None) -> Sheet:
    if naics is None and not sheet.find("naics_code"):
        return sheet
    codes, cells = sheet.distinct(sheet.column("naics_code"))
    held = [re.sub(r"[.,]0+$|[ ,.]", "", text_of(cell)) for cell in cells]
    sectors = sorted({code[:2] for code in held if code[:2].isdigit()})
    if naics is None:
        if len(sectors) > 1:
            remedies = [_CONSTRUCTION] if "23" in sectors else []
            remedies.append(Remedy("Add all the sectors up", "data", {"naics": sectors}))
            raise Question(
                notice("sectors_mixed", sheet.source, remedies=remedies, sectors=sectors)
            )
        return sheet
    prefixes = tuple(text_of(prefix) for prefix in as_list(naics))
    other = replace(_CONSTRUCTION, words="Give another NAICS code", example=True)
    for prefix in prefixes:
        if not re.fullmatch(r"\d{2,6}", prefix):
            raise InputError(f'"{prefix}" is no NAICS code; give its first 2 to 6 digits', other)
    rows = np.array([code.startswith(prefixes) for code in held], dtype=bool)[codes]
    if not rows.any():
        raise InputError(
            f"{sheet.source}: no NAICS code starts with {' or '.join(prefixes)}; "
            f"choose among its sectors ({', '.join(sectors)})",
            other,
        )
    sheet.notices.append(
        notice("filings_kept", sheet.source, kept=rows.sum(), filings=len(sheet), naics=prefixes)
    )
    return sheet.keep(rows)


def _superseded(sheet: Sheet) -> Booleans:
    """Filings that a later row replaces, for the same establishment and year."""
    if not sheet.find("establishment_id"):
        return np.zeros(len(sheet), dtype=bool)
    filings = pd.Series(_numbers(sheet, "establishment_id") * 10_000 + _numbers(sheet, _YEAR))
    # A filing's own number rises with time, whatever the order of the rows.
    if len(sheet.find("id")) == 1:
        filings = filings.iloc[np.argsort(_numbers(sheet, "id"), kind="stable")]
    return np.asarray((filings.duplicated(keep="last") & filings.notna()).sort_index())


def _screened(sheet: Sheet) -> Sheet:
    """Filings are self-reported, and a few with absurd hours would outweigh all the rest."""
    hours, staff = _numbers(sheet, _HOURS), _numbers(sheet, _STAFF)
    cases = np.array([_numbers(sheet, header) for header in _CASES])
    years = _numbers(sheet, _YEAR)
    low, high = HOURS_A_WORKER_YEAR
    whole = (cases >= 0).all(axis=0) & (cases == np.round(cases)).all(axis=0)
    complete = whole & (hours > 0) & (staff > 0) & (years >= 1971) & (years <= 2200)
    faults = {
        "incomplete": ~complete,
        "hours": (hours < low * staff) | (hours > high * staff),
        "cases": cases.sum(axis=0) > np.maximum(staff, 3),
        "superseded": _superseded(sheet),
    }
    kept = np.ones(len(sheet), dtype=bool)
    for fault, rows in faults.items():
        if (rows := rows & kept).any():
            facts = {"fault": fault, "filings": rows.sum(), "rows": sheet.lines(rows)}
            sheet.notices.append(
                notice("filings_left_out", sheet.source, low=low, high=high, **facts)
            )
            kept &= ~rows
    if not kept.any():
        raise InputError(
            f'{sheet.place(0)}: no filing has plausible "{_HOURS}", "{_STAFF}" and cases; '
            "check these columns"
        )
    return sheet.keep(kept)


def _with_own_hours(sheet: Sheet) -> Sheet:
    """Some firms file the whole group's hours and staff under each of its establishments."""
    filings = pd.DataFrame({header: _numbers(sheet, header) for header in (_YEAR, _HOURS, _STAFF)})
    hours, staff = filings[_HOURS], filings[_STAFF]
    # Small or round figures are alike by chance.
    telling = (staff >= 100) | ((staff >= 10) & (hours % 100 > 0) & (hours % 2080 > 0))
    firm = [at for header in ("ein", "company_name") for at in sheet.find(header)]
    filings["firm"] = next((sheet.cells[:, at] for at in firm if sheet.filled[:, at].all()), "")
    alike = filings.groupby(list(filings))[_HOURS].transform("size").to_numpy()
    is_exact = (staff >= 100) & (hours % 1000 > 0) & (hours % 2080 > 0)
    shared = (
        (alike > 1) & np.where(filings["firm"] != "", telling, is_exact | (staff >= 1000))
    ).astype(bool)
    if not shared.any():
        return sheet
    sheet.notices.append(
        notice("filings_share_hours", sheet.source, filings=shared.sum(), rows=sheet.lines(shared))
    )
    for header in (_HOURS, _STAFF):
        column, shares = sheet.column(header), filings[header].to_numpy() / alike
        sheet = sheet.with_cells(column, np.where(shared, shares, sheet.cells[:, column]))
    return sheet


def _without_notes(sheet: Sheet, header: str) -> Sheet:
    """Totals and footnotes have no year, or say what they are."""
    column = sheet.column(header)
    rows = sheet.test(column, text_of) | (sheet.filled.sum(axis=1) > 3)
    sheet = sheet.keep(rows & ~sheet.test(column, is_only_total))
    undated = np.flatnonzero(np.isnan(_numbers(sheet, header)))
    totals = [row for row in undated if any(map(is_only_total, sheet.cells[row]))]
    sheet = sheet.keep(~np.isin(np.arange(len(sheet)), totals))
    require_rows(sheet, [column])
    return sheet


def _prepare_300a(sheet: Sheet, settings: DataSettings) -> tuple[Sheet, dict[str, Any]]:
    sheet = _screened(_of_industry(_without_notes(sheet, _YEAR), settings.naics))
    sheet = _with_own_hours(sheet)
    if not settings.columns.get("site"):
        apart = Remedy("Keep establishments apart", "data.columns", {"site": "establishment_id"})
        remedies = [apart] if sheet.find("establishment_id") else []
        sheet.notices.append(
            notice("filings_added_up", sheet.source, remedies=remedies, filings=len(sheet))
        )
    columns = {"year": _YEAR, "hours": _HOURS, "workers": _STAFF, "recordables": list(_CASES)}
    return sheet, {"columns": {"site": [], **columns}, "repeats": "sum"}


def _one_series(sheet: Sheet, chosen: str | None) -> tuple[Sheet, str]:
    codes, cells = sheet.distinct(sheet.column("series_id"))
    ids = [text_of(cell).upper().rstrip(".") for cell in cells]
    distinct = list(dict.fromkeys(ids))
    one = Remedy("Choose a series", "data", {"series": distinct[0]}, example=True)
    if chosen is None and len(distinct) > 1:
        raise InputError(
            f"{sheet.source} holds {len(distinct):,} series: {quoted(distinct, 4)}", one
        )
    series = (chosen or distinct[0]).strip().upper()
    if series not in distinct:
        if len(distinct) > 1000:
            raise InputError(f'{sheet.source} has no series "{series}"', one)
        raise InputError(unknown("series", series, distinct, sheet.source).fault, one)
    return sheet.keep(np.array([each == series for each in ids])[codes]), series


def _prepare_flat_file(sheet: Sheet, settings: DataSettings) -> tuple[Sheet, dict[str, Any]]:
    sheet, series = _one_series(_without_notes(sheet, "year"), settings.series)
    code = _INJURY_SERIES.fullmatch(series)
    value = sheet.column("value")
    headers, told = list(sheet.headers), {}
    if code and code["data"] == _RATE_PER_100:
        told["rate_per"] = "100 full-time workers"
    elif settings.rate_per is None:
        raise InputError(
            f"{sheet.source}: {series} is not known as a series of injury rates",
            Remedy("Choose one that is", "data", {"series": "ISUCONGP2CON31100"}, example=True),
            Remedy("Say what it is per", "data", {"rate_per": "200,000 hours"}, example=True),
        )
    if code is None or code["case"] != _ALL_RECORDABLES:
        unlisted = f"BLS series {series}"
        told["rate_definition"] = _CASE_TYPES.get(code["case"], unlisted) if code else unlisted
    period = sheet.column("period")
    annual = sheet.test(period, lambda cell: text_of(cell).upper().rstrip(".") in _ANNUAL)
    columns = {"rate": headers[value], "year": "year"}
    ignored = []
    if annual.all():
        ignored.append(headers[period])
    else:
        sheet = sheet.keep(~annual)
        columns["month"] = headers[period]
    added = np.tile(np.array(list(told.values()), dtype=object), (len(sheet), 1))
    width = sheet.width or len(headers)
    sheet = replace(
        sheet,
        headers=(*headers[:width], *told),
        cells=np.hstack([sheet.cells[:, :width], added]),
        short_headers=(),
        width=None,
    )
    sheet.notices.append(notice("bls_series", sheet.source, series=series))
    return sheet, {"columns": columns, "ignore": ignored}


OSHA_300A = Format(
    "OSHA Form 300A summaries", (*_CASES, _HOURS, _STAFF, _YEAR), _prepare_300a, keys=("naics",)
)
BLS_FLAT_FILE = Format(
    "a BLS flat file", ("series_id", "year", "period", "value"), _prepare_flat_file, ("series",)
)
