"""A sheet's rows as sites, times and numbers under the model's names, with parts added up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from calibrate._core.arrays import Booleans, Floats, Integers
from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.accounting import account_for, warn_of_uncounted_deaths
from calibrate.data.dates import is_quarter_or_year, may_be_time
from calibrate.data.facets import is_plan, vocabulary_of
from calibrate.data.headers import (
    any_cell,
    first_cells,
    is_footnote,
    is_total,
    leave_out,
    require_rows,
    time_role,
)
from calibrate.data.keys import (
    Keys,
    dated_rows,
    filled_down,
    find_keys,
    free_columns,
    holds_dates,
    list_columns,
    read_sites,
    require_few_sites,
    total_rows,
)
from calibrate.data.matching import figures_of, is_spare, match_breakdown, match_columns, sources_of
from calibrate.data.numbers import (
    holds_amounts,
    is_amount_of,
    multiplier,
    read_numbers,
    rough_numbers,
)
from calibrate.data.sheet import Sheet
from calibrate.data.times import Dates, at_local_midnights, evenly_spaced, read_times
from calibrate.data.totals import Figures, Match
from calibrate.model.layout import Column, Kind, Layout
from calibrate.model.names import folded, is_faulty, is_missing, text_of, words
from calibrate.settings.data import DatedSource

_DASHES = ("-", "--", "–", "—")


@dataclass(frozen=True, eq=False)
class Records:
    """What each row of a sheet gives. `sites` are positions in `site_names`."""

    sheet: Sheet
    site_names: tuple[str, ...]
    sites: Integers
    times: Dates | Floats
    values: Mapping[str, Floats]
    matches: Mapping[str, Match]
    # The column to name when a message is about a row's time.
    time_column: int | None = None
    # The text columns that `Table.to_frame` adds, by their name.
    declared: Mapping[str, str] = field(default_factory=dict)
    is_log: bool = False
    # The classes of the cases, their days and their cost.
    breakdown: Mapping[str, Floats] = field(default_factory=dict)
    # The columns of the sheet that are added up into one of `values`.
    parts: Mapping[int, Floats] = field(default_factory=dict)
    # What each used column was taken for: a key of `[data.columns]`, a class of case, or for a log
    # "type", "sum" or "cause".
    roles: Mapping[int, str] = field(default_factory=dict)

    @property
    def dates(self) -> Dates:
        """The times, where they are known to be dates."""
        assert isinstance(self.times, Dates)
        return self.times


def read_records(
    sheet: Sheet,
    layout: Layout,
    settings: DatedSource,
    columns: Sequence[Column],
    apart: Sequence[str] = (),
) -> Records:
    """A table with one row a period, as `columns`. The kinds that are `apart` may be absent."""
    if settings.columns.get("cause"):
        raise InputError(
            f"{sheet.source}: only a log of events has a column of causes",
            Remedy("Forget that choice", f"{sheet.section}.columns", {"cause": None}),
        )
    free = free_columns(sheet, settings)
    figures = figures_of(sheet, layout, [at for at in free if at < (sheet.width or at + 1)])
    keys, matches = _keys_and_matches(figures, columns, settings, free, apart)
    cases = next((match for match in matches if match.column.classes), None)
    breakdown = match_breakdown(figures, cases, settings) if cases else {}
    sheet = _data_rows(_without_comparisons(_labelled(sheet, keys), keys, layout), keys, matches)
    site_names, sites = read_sites(sheet, keys.site)
    times: Dates | Floats
    if keys.main_time is None:
        times = pd.Series(sites).groupby(sites).cumcount().to_numpy(dtype=float)
        sheet.notice("rows_numbered")
    else:
        sheet = at_local_midnights(sheet, keys.main_time)
        times = read_times(sheet, keys.time, layout, settings, sites, regular=True)
        times = evenly_spaced(times, sites) if isinstance(times, Dates) else times
    values, beside, parts = read_amounts(sheet, layout, matches, breakdown, settings.decimal)
    if cases:
        counted = values[cases.column.name]
        warn_of_uncounted_deaths(replace(figures, sheet=sheet), cases, counted, is_log=False)
    extras = ["rate_per", *(f"{match.column.name}_definition" for match in matches)]
    declared, declaring = _declared(sheet, extras)
    by_name = {match.column.name: match for match in matches}
    roles = {at: name for name, match in (breakdown | by_name).items() for at in match.sources}
    roles = declaring | roles | keys.roles
    list_columns(sheet, roles, layout)
    records = Records(sheet, site_names, sites, times, values, by_name, keys.main_time, declared)
    return replace(records, breakdown=beside, parts=parts, roles=roles)


def _keys_and_matches(
    figures: Figures,
    columns: Sequence[Column],
    settings: DatedSource,
    free: Sequence[int],
    apart: Sequence[str],
) -> tuple[Keys, list[Match]]:
    sheet, layout = figures.sheet, figures.layout
    matches = match_columns(figures, columns, settings)
    wanted = [column for column in columns if column in layout.observed] or columns
    try:
        keys = find_keys(
            sheet, layout, settings, [at for at in free if at not in sources_of(matches)]
        )
    except InputError:
        _require_any(sheet, wanted, matches)
        raise
    needed = [column for column in columns if column.kind not in apart]
    times = [at for at in figures.facets if time_role(sheet.headers[at], layout)]
    account_for(figures.without([*keys.columns, *times]), needed, matches, settings)
    _require_any(sheet, wanted, matches)
    return keys, matches


def _require_any(sheet: Sheet, columns: Sequence[Column], matches: Sequence[Match]) -> None:
    if any(match.column in columns for match in matches):
        return
    filled = set(sheet.filled_columns)
    blank = [at for at, header in enumerate(sheet.headers) if header and at not in filled][:5]
    main = next((column for column in columns if column.kind == "count"), columns[0])
    figures = [at for at in filled if holds_amounts(sheet, at) and not holds_dates(sheet, at)]
    remedies = [sheet.taking(main.name, [at]) for at in sorted(figures)]
    if main.kind == "count":
        remedies.append(Remedy("None: count each row as one", "data", {"events": {main.name: {}}}))
    raise Question(
        notice(
            "which_series",
            sheet.source,
            remedies=remedies,
            headers=list(filter(None, sheet.headers)),
            columns=[column.name for column in columns],
            empty=sheet.titles(blank),
            meaning=main.meaning,
        )
    )


def _labelled(sheet: Sheet, keys: Keys) -> Sheet:
    """With a site and a year in each row, where merged cells give them once."""
    if keys.site is not None:
        require_few_sites(sheet, keys.site)
    for column in (keys.site, keys.time.get("year") if len(keys.time) > 1 else None):
        if column is not None:
            sheet = filled_down(sheet, column, keys)
    return sheet


def _without_comparisons(sheet: Sheet, keys: Keys, layout: Layout) -> Sheet:
    """Without the rows that have a label such as "Target" or "Brought forward" for a time."""

    def compares(cell: object) -> bool:
        named = isinstance(cell, str) and not (may_be_time(cell) or is_total(cell))
        return named and is_plan(str(cell), vocabulary_of(layout))

    rows = any_cell(sheet, list(keys.time.values())[:1], compares)
    return leave_out(sheet, rows, "targets")


def _data_rows(sheet: Sheet, keys: Keys, matches: Sequence[Match]) -> Sheet:
    """Without totals, headings and footnotes."""
    sources, dated = sources_of(matches), dated_rows(sheet, keys)
    totals = total_rows(sheet, keys, dated)
    if keys.time:
        # Among months, a row for a quarter or a year is a total if it holds their sum.
        longer = any_cell(sheet, keys.columns[:1], is_quarter_or_year) & ~totals
        if 2 * longer.sum() < dated.sum():
            totals |= _unlabelled_totals(sheet, sources[:1], dated & ~longer & ~totals, longer)
        totals |= _unlabelled_totals(sheet, sources, dated & ~totals, ~dated & ~totals)
        _check_total_row(sheet, matches, dated & ~totals, totals)
    sheet = leave_out(sheet, totals, "totals")
    sheet = leave_out(sheet, _text_rows(sheet, keys, matches), "text")
    if keys.time:
        sheet = sheet.keep(
            any_cell(sheet, sources, lambda cell: is_faulty(cell) or not is_missing(cell))
        )
    require_rows(sheet, sources + keys.columns)
    return sheet


def _text_rows(sheet: Sheet, keys: Keys, matches: Sequence[Match]) -> Booleans:
    numeric = np.zeros(len(sheet), dtype=bool)
    for match in matches:
        numeric |= any_cell(sheet, match.sources, partial(is_amount_of, kind=match.column.kind))
    dated, labels = dated_rows(sheet, keys), first_cells(sheet)
    text = ~dated & ~numeric
    if not keys.time:
        # Such rows are numbered, so one whose values are missing keeps its place.
        text &= np.cumsum(numeric[::-1])[::-1] == 0
    for row in np.flatnonzero(~dated & numeric):
        text[row] = keys.time and is_footnote(labels[row])
    data = numeric & ~text
    between = text & (np.cumsum(data) > 0) & (np.cumsum(data) < data.sum())
    if keys.site is None and (headings := list(filter(None, map(text_of, labels[between])))):
        sheet.notice("headings_between_rows", quotes=headings, rows=sheet.lines(between))
    return text


def _unlabelled_totals(
    sheet: Sheet, columns: Sequence[int], data: Booleans, others: Booleans
) -> Booleans:
    """The rows with no time that hold a column's sum, since the start or since the last of them."""
    totals = np.zeros(len(sheet), dtype=bool)
    if not others.any():
        return totals
    for column in columns:
        values = rough_numbers(sheet, column)
        so_far, before, last = np.nancumsum(values * data), 0.0, 0
        for row in np.flatnonzero(others & (values > 0)):
            if data[last:row].sum() > 1 or last:
                totals[row] |= np.isclose(values[row], so_far[row] - [0, before], 0, 0.01).any()
            before, last = so_far[row], int(row)
    return totals


def _check_total_row(
    sheet: Sheet, matches: Sequence[Match], data: Booleans, totals: Booleans
) -> None:
    labels = first_cells(sheet)
    rows = [int(row) for row in np.flatnonzero(totals) if "total" in words(text_of(labels[row]))]
    # Among subtotals it is not known which rows each one covers.
    if len(rows) != 1 or data[rows[0] :].any() or sheet.blocks is not None:
        return
    for column in sources_of(m for m in matches if m.column.kind in ("hours", "count")):
        values = rough_numbers(sheet, column)
        given, added = values[rows[0]], np.nansum(values[data])
        if abs(given - added) > 0.001 * added + 1e-6:
            sheet.notice(
                "total_row_differs",
                header=sheet.title(column),
                row=sheet.line(rows[0]),
                given=given,
                added=added,
            )


def _declared(sheet: Sheet, names: Sequence[str]) -> tuple[dict[str, str], dict[int, str]]:
    """The values of those columns that hold one text for the whole table, and their places."""
    declared, roles = {}, {}
    for name in filter(sheet.find, names):
        column = sheet.find(name)[0]
        texts = list(filter(None, sheet.labels(column)))
        if len(texts) > 1:
            header = sheet.title(column)
            remedies = [Remedy(f'"{t}"', sheet.section, {"where": {header: t}}) for t in texts]
            raise Question(notice("which_rows", sheet.source, remedies=remedies, header=header))
        if texts:
            declared[name], roles[column] = texts[0], name
    return declared, roles


def read_amounts(
    sheet: Sheet,
    layout: Layout,
    matches: Sequence[Match],
    breakdown: Mapping[str, Match],
    decimal: str | None,
) -> tuple[dict[str, Floats], dict[str, Floats], dict[int, Floats]]:
    """The model's columns, the breakdown of its cases, and the file's columns that are added up."""
    for at in sources_of(match for match in matches if is_spare(match.column, matches)):
        sheet = _without_faults(sheet, at)
    kinds = {at: match.column.kind for match in matches for at in match.sources}
    numbers = read_numbers(sheet, kinds, decimal)
    numbers |= {
        at: rough_numbers(sheet, at) for at in sources_of(breakdown.values()) if at not in kinds
    }
    if cases := next((match for match in matches if match.column.classes), None):
        _fill_zeros(sheet, layout, cases, sources_of(breakdown.values()), numbers)
    sums = [match for match in matches if len(match.sources) > 1]
    for match in sums:
        _fill_dashes(sheet, match.sources, numbers)
    for column, kind in kinds.items():
        if kind in ("hours", "workers"):
            numbers[column] = numbers[column] * multiplier(sheet.headers[column])[0]
        _tell_of_gaps(sheet, column, kind, numbers[column])
    values = {match.column.name: added_up(sheet, match, numbers) for match in matches}
    beside = {name: np.sum([numbers[at] for at in m.sources], 0) for name, m in breakdown.items()}
    return values, beside, {at: numbers[at] for at in sources_of(sums)}


def _without_faults(sheet: Sheet, column: int) -> Sheet:
    """An error in a column that only serves as a check is no reason to refuse the file."""
    if not (faulty := sheet.test(column, is_faulty)).any():
        return sheet
    sheet.notice("errors_as_missing", header=sheet.title(column), rows=sheet.lines(faulty))
    return sheet.with_cells(column, np.where(faulty, "", sheet.cells[:, column]))


def _fill_zeros(
    sheet: Sheet, layout: Layout, cases: Match, beside: Sequence[int], numbers: dict[int, Floats]
) -> None:
    """A dash or a blank means none in a class that is rare, or whose zeros are never written."""
    vocabulary = vocabulary_of(layout)
    recorded = np.asarray(np.isfinite([numbers[at] for at in cases.sources]).any(axis=0))
    has_zeros = any((numbers[at] == 0).any() for at in cases.sources)
    for column in dict.fromkeys([*cases.sources, *beside]):
        classes, values = vocabulary(sheet.headers[column]).classes, numbers[column]
        dashes = sheet.test(column, lambda cell: folded(cell) in _DASHES)
        unwritten = dashes | ~sheet.filled[:, column]
        if classes and classes[0].rare:
            unwritten |= sheet.test(column, lambda cell: folded(cell) in ("n/a", "na"))
        if column not in cases.sources:
            values[dashes | (unwritten & bool(classes))] = 0
            continue
        sparse = not (values == 0).any() and 2 * unwritten[recorded].sum() >= recorded.sum()
        if (
            len(cases.sources) < 2
            or not classes
            or not (classes[0].rare or sparse or not has_zeros)
        ):
            continue
        # With no 0 anywhere, a row with no entry is a quiet one, up to the last entry.
        rows = recorded if has_zeros else dashes | (np.cumsum(recorded[::-1])[::-1] > 0)
        if (none := unwritten & rows).any():
            values[none] = 0
            facts = {"header": sheet.title(column), "rows": sheet.lines(none)}
            if has_zeros:
                sheet.notice("class_blanks_as_zero", **facts)
            else:
                sheet.notice("unwritten_zeros", **facts)


def _fill_dashes(sheet: Sheet, parts: Sequence[int], numbers: dict[int, Floats]) -> None:
    """In a part of a sum that never shows a 0, a dash beside the other parts' figures is one."""
    recorded = np.isfinite([numbers[at] for at in parts]).any(axis=0)
    for at in parts:
        none = recorded & sheet.test(at, lambda cell: folded(cell) in _DASHES)
        if none.any() and not (numbers[at] == 0).any():
            numbers[at][none] = 0
            sheet.notice("unwritten_zeros", header=sheet.title(at), rows=sheet.lines(none))


def _tell_of_gaps(sheet: Sheet, column: int, kind: Kind, values: Floats) -> None:
    worded = np.isnan(values) & sheet.test(column, lambda cell: folded(cell) != "")
    if worded.any():
        # Any other word has been refused, so these are the reader's own marks of a gap.
        marks = list(dict.fromkeys(map(text_of, sheet.cells[worded, column])))
        facts = {"marks": marks, "header": sheet.title(column), "rows": sheet.lines(worded)}
        if kind != "rate" and sheet.test(column, is_faulty).any():
            sheet.notice("error_marks_as_missing", **facts)
        else:
            sheet.notice("marks_as_missing", **facts)
    if sheet.grid.opaque and kind != "rate" and (empty := np.isnan(values) & ~worded).any():
        sheet.notice("errors_out_of_sight", header=sheet.title(column), rows=sheet.lines(empty))


def added_up(
    sheet: Sheet, match: Match, numbers: Mapping[int, Floats], is_log: bool = False
) -> Floats:
    """Missing where a part is. In a table, a row with no part at all is an ordinary gap."""
    parts = np.array([numbers[at] for at in match.sources])
    if (partly := np.isnan(parts).any(axis=0) & (is_log | np.isfinite(parts).any(axis=0))).any():
        sheet.notice(
            "part_of_sum_empty",
            meaning=match.column.meaning,
            rows=sheet.lines(partly),
            headers=sheet.titles(match.sources),
        )
    return np.asarray(parts.sum(axis=0))
