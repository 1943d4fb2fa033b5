"""A sheet's rows as sites, times and numbers under the model's names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from calibrate._core.arrays import Booleans, Floats, Integers
from calibrate._core.errors import InputError
from calibrate.data.cells.headers import (
    any_cell,
    first_cells,
    is_footnote,
    is_total,
    leave_out,
    require_rows,
)
from calibrate.data.cells.numbers import holds_amounts, is_amount_of, rough_numbers
from calibrate.data.cells.years import is_quarter_or_year
from calibrate.data.columns.accounting import account_for, warn_of_uncounted_deaths
from calibrate.data.columns.facets import is_plan, vocabulary_of
from calibrate.data.columns.matching import (
    Figures,
    figures_of,
    match_breakdown,
    match_columns,
    sources_of,
)
from calibrate.data.columns.time_columns import holds_dates, time_role
from calibrate.data.columns.totals import Match
from calibrate.data.questions import Answer, asked, naming
from calibrate.data.rows.amounts import read_amounts
from calibrate.data.rows.keys import (
    Keys,
    dated_rows,
    filled_down,
    find_keys,
    free_columns,
    list_columns,
    total_rows,
)
from calibrate.data.rows.midnights import at_local_midnights
from calibrate.data.rows.periods import evenly_spaced
from calibrate.data.rows.sites import read_sites, require_few_sites
from calibrate.data.rows.times import Dates, may_be_time, read_times
from calibrate.model.layout import Column, Layout
from calibrate.model.names import is_faulty, is_missing, quoted, text_of, words
from calibrate.model.sheet import Sheet
from calibrate.settings.data import DatedSource


@dataclass(frozen=True, eq=False)
class Records:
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
    cause_column: int | None = None
    # The classes of the cases, their days and their cost.
    breakdown: Mapping[str, Floats] = field(default_factory=dict)
    # The columns of the sheet that are added up into one of `values`.
    parts: Mapping[int, Floats] = field(default_factory=dict)
    # What each used column was taken for: a key of `[data.columns]`, a class of case, or for a log
    # "type" or "sum".
    roles: Mapping[int, str] = field(default_factory=dict)


def read_records(
    sheet: Sheet,
    layout: Layout,
    settings: DatedSource,
    columns: Sequence[Column],
    apart: Sequence[str] = (),
) -> Records:
    """A table with one row a period, as `columns`. The kinds that are `apart` may be absent."""
    if settings.columns.get("cause"):
        raise InputError(f"[{sheet.section}.columns] cause is for a log of events; remove it")
    free = free_columns(sheet, settings)
    figures = figures_of(sheet, layout, [at for at in free if at < (sheet.width or at + 1)])
    keys, matches = _keys_and_matches(figures, columns, settings, free, apart)
    cases = next((match for match in matches if match.column.classes), None)
    breakdown = match_breakdown(figures, cases, settings) if cases else {}
    sheet = _data_rows(_without_comparisons(_labelled(sheet, keys), keys, layout), keys, matches)
    site_names, sites = read_sites(sheet, keys.site)
    times: Dates | Floats
    if keys.main_time is None:
        times = _numbered(sites)
        sheet.note("no column gives the time, so the rows are numbered from 0.")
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
    list_columns(sheet, keys.uses | declaring | _uses(matches, breakdown))
    by_name = {match.column.name: match for match in matches}
    records = Records(sheet, site_names, sites, times, values, by_name, keys.main_time, declared)
    roles = {at: name for name, match in breakdown.items() for at in match.sources}
    roles |= {at: name for name, match in by_name.items() for at in match.sources}
    return replace(records, breakdown=beside, parts=parts, roles=declaring | roles | keys.roles)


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
    for match in (match for match in matches if match.warning):
        sheet.warn(match.warning)
    return keys, matches


def _require_any(sheet: Sheet, columns: Sequence[Column], matches: Sequence[Match]) -> None:
    if any(match.column in columns for match in matches):
        return
    filled = set(sheet.filled_columns)
    blank = [at for at, header in enumerate(sheet.headers) if header and at not in filled][:5]
    names = [column.name for column in columns]
    counts = any(column.kind == "count" for column in columns)
    main = next((column for column in columns if column.kind == "count"), columns[0])
    figures = [at for at in filled if holds_amounts(sheet, at) and not holds_dates(sheet, at)]
    raise asked(
        f"{sheet.source}: none of {quoted(filter(None, sheet.headers))} gives "
        f"{', '.join(names)}{f' ({sheet.named(blank)} has no values)' if blank else ''}; "
        f'name a column with {names[0]} = "..." in [{sheet.section}.columns]'
        + (", or add [data.events] if each row is one event" if counts else ""),
        f"Which column holds {main.meaning}?",
        *(
            naming(sheet.named([at]), sheet.section, **{main.name: sheet.titles([at])})
            for at in sorted(figures)
        ),
        *[Answer("None: count each row as one", "data", {"events": {main.name: {}}})] * counts,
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
    return leave_out(sheet, rows, "targets or other periods' figures")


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
        kind = match.column.kind
        numeric |= any_cell(sheet, match.sources, lambda cell: is_amount_of(cell, kind))  # noqa: B023
    dated, labels = dated_rows(sheet, keys), first_cells(sheet)
    text = ~dated & ~numeric
    if not keys.time:
        # Such rows are numbered, so one whose values are missing keeps its place.
        text &= np.cumsum(numeric[::-1])[::-1] == 0
    for row in np.flatnonzero(~dated & numeric):
        text[row] = keys.time and is_footnote(labels[row])
    if keys.site is None:
        _warn_of_headings(sheet, text, numeric & ~text)
    return text


def _warn_of_headings(sheet: Sheet, text: Booleans, data: Booleans) -> None:
    between = text & (np.cumsum(data) > 0) & (np.cumsum(data) < data.sum())
    if headings := [cell for cell in first_cells(sheet)[between] if text_of(cell)]:
        sheet.warn(
            f"the rows above and below {quoted(headings, 3)} are read as one site's; "
            'if they are of different sites, add a column "Site".'
        )


def _unlabelled_totals(
    sheet: Sheet, columns: Sequence[int], data: Booleans, others: Booleans
) -> Booleans:
    """The rows with no time that hold a column's sum, since the start or since the last of them."""
    totals = np.zeros(len(sheet), dtype=bool)
    for column in columns if others.any() else ():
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
            sheet.warn(
                f"the total of {sheet.named([column])} in {sheet.line(rows[0])} is {given:,.10g}, "
                f"but its periods add up to {added:,.10g}. The periods are used; check them."
            )


def _declared(sheet: Sheet, names: Sequence[str]) -> tuple[dict[str, str], dict[int, str]]:
    declared, uses = {}, {}
    for name in names:
        for column in sheet.find(name)[:1]:
            texts = [text_of(cell) for cell in sheet.distinct(column)[1] if text_of(cell)]
            if len(texts) > 1:
                [header] = sheet.titles([column])
                raise asked(
                    f"{sheet.source}, {sheet.named([column])}: the rows differ "
                    f"({quoted(texts)}); choose one with where in [{sheet.section}]",
                    "Which rows should be read?",
                    *(Answer(quoted([t]), sheet.section, {"where": {header: t}}) for t in texts),
                )
            if texts:
                declared[name], uses[column] = texts[0], name
    return declared, uses


def _numbered(sites: Integers) -> Floats:
    times = np.zeros(len(sites))
    for site in np.unique(sites):
        times[sites == site] = np.arange((sites == site).sum())
    return times


def _uses(matches: Sequence[Match], breakdown: Mapping[str, Match]) -> dict[int, str]:
    uses = {at: f"{name}, which is not fitted" for name, m in breakdown.items() for at in m.sources}
    for match in matches:
        share = "part of " if len(match.sources) > 1 else ""
        uses |= dict.fromkeys(match.sources, f"{share}{match.column.name}: {match.column.meaning}")
    return uses


def as_one_site(records: Records) -> Records:
    return replace(records, site_names=("",), sites=np.zeros_like(records.sites))
