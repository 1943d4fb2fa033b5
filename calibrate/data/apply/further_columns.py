"""The columns that are kept beside the model's own: leading indicators, and each site's trade."""

import numpy as np

from calibrate._core.arrays import Floats, Integers
from calibrate._core.errors import InputError, Remedy, unknown
from calibrate.data.apply.panel import Panel, sums_by_cell
from calibrate.data.apply.records import Records, is_unwritten
from calibrate.data.apply.rows import one_column
from calibrate.data.facets import vocabulary_of
from calibrate.data.numbers import is_dash, read_numbers
from calibrate.data.vocabulary import is_amount, is_missing
from calibrate.model.names import compact, label_key, text_of
from calibrate.settings.data import DataSettings, DatedSource, as_list


def indicators(panel: Panel, plan: DataSettings) -> dict[str, Floats]:
    """Each is a figure that the model reads already, or a column of a table by period."""
    own, found = {compact(name): each for name, each in panel.columns.items()}, {}
    for name in panel.layout.indicators:
        for records, cells in panel.tables:
            source = plan.of(records.sheet.section)
            headers = as_list(source.columns.get(name, name))
            if name not in panel.columns and headers and all(map(records.sheet.find, headers)):
                found[name] = _by_period(panel, records, cells, source, name)
        if name not in found and compact(name) not in own:
            offered = [h for records, _ in panel.tables for h in records.sheet.headers if h]
            fault = unknown("indicator", name, [*offered, *panel.columns], panel.sheet.source).fault
            others = [each for each in panel.layout.indicators if each != name]
            raise InputError(fault, Remedy("Do not test it", "", {"indicators": others or None}))
        found.setdefault(name, own.get(compact(name), np.zeros(0)))
    return found


def _by_period(
    panel: Panel, records: Records, cells: Integers, source: DatedSource, name: str
) -> Floats:
    """Rows that share a period are added up if they are amounts, and otherwise averaged."""
    sheet, total = records.sheet, np.zeros(len(records.sheet))
    columns = sheet.columns(source.columns.get(name, name))
    for at, values in read_numbers(sheet, dict.fromkeys(columns, "value"), source.decimal).items():
        header = sheet.title(at)
        if vocabulary_of(panel.layout)(header).running:
            raise InputError(
                f'{sheet.source}: "{header}" is a total over earlier periods too; as an indicator, '
                "name a column of each period's own figure"
            )
        if is_amount(name, values):
            values[sheet.test(at, is_dash)] = 0
            if any(at in sheet.find(each) for each in source.zeros):
                values[sheet.test(at, is_unwritten)] = 0
            elif np.nanmin(values, initial=2) == 1 and (blanks := (~sheet.filled[:, at]).sum()):
                zeros = Remedy("They mean none", sheet.section, {"zeros": [header]})
                panel.sheet.notice("indicator_blanks", remedies=[zeros], header=header, rows=blanks)
        total += values
    if is_amount(name, total):
        # A part of a period's amount would pass for a quiet period.
        return np.where(sums_by_cell(panel, cells) > 0, sums_by_cell(panel, cells, total), np.nan)
    known = np.where(np.isfinite(total), cells, -1)
    rows = sums_by_cell(panel, known)
    return np.asarray(sums_by_cell(panel, known, total) / np.where(rows > 0, rows, np.nan))


def trades(panel: Panel, plan: DataSettings) -> dict[str, str]:
    """By site, for those that have one."""
    found: dict[str, str] = {}
    for records, cells in panel.tables:
        sheet = records.sheet
        at = one_column(sheet, plan.of(sheet.section), "trade")
        if at is None or len(records.site_names) > len(panel.sites):
            continue
        for row in np.flatnonzero((cells >= 0) & ~sheet.test(at, is_missing)).tolist():
            site, trade = panel.sites[cells[row] // len(panel.axis)], text_of(sheet.cells[row, at])
            if label_key(found.setdefault(site, trade)) != label_key(trade):
                raise InputError(
                    f'{sheet.place(row)}, "{sheet.title(at)}": earlier rows of this site give '
                    "another trade; give each site one",
                    Remedy("Read no trades", f"{sheet.section}.columns", {"trade": []}),
                )
    return found
