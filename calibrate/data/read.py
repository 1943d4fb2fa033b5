"""A data file in, one tidy table out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Notice
from calibrate.data import exposure
from calibrate.data.event_types import is_log
from calibrate.data.events import read_events
from calibrate.data.files import read_grids
from calibrate.data.hazards import count_hazards
from calibrate.data.matching import require_known_names
from calibrate.data.panel import Panel, build_panel, count_causes, trimmed
from calibrate.data.plausibility import empty_total_site, warn_of_slips
from calibrate.data.rate_columns import rate_name, settle_rate
from calibrate.data.rates import FULL_TIME_HOURS, Base
from calibrate.data.records import Records, read_records
from calibrate.data.running_totals import settle_running_totals
from calibrate.data.sheet import Sheet
from calibrate.data.tables import find_tables
from calibrate.model.layout import Layout
from calibrate.model.table import Table
from calibrate.settings.data import DataSettings, DatedSource

_FORMAT_KEYS = ("naics", "series")
# What a sheet of hours has in common with the rest of its workbook.
_SHARED_KEYS = ("decimal", "date_order", "year", "year_start")


@dataclass
class Trace:
    """How far a reading came, by the table of the study file. It outlives an error."""

    sheets: dict[str, Sheet] = field(default_factory=dict)
    records: dict[str, Records] = field(default_factory=dict)
    is_log: bool = False
    # The name of the published format that chose the columns, if one did.
    format: str = ""


def read_table(
    source: Path | pd.DataFrame,
    layout: Layout,
    settings: DataSettings,
    folder: Path,
    today: date,
    trace: Trace | None = None,
    hazards: Mapping[str, Sequence[str]] | None = None,
) -> Table:
    """`folder` is where further files are looked for, and `hazards` is the study's `[hazards]`."""
    trace = trace or Trace()
    sheet, hours_sheet = _open(source, layout, settings, [], "data")
    sheet, settings = _in_known_format(sheet, layout, settings, trace)
    trace.sheets["data"] = sheet
    names_counts = any(column.name in settings.columns for column in layout.observed)
    trace.is_log = bool(settings.events) or (not names_counts and is_log(sheet, layout))
    if trace.is_log:
        main = read_events(sheet, layout, settings)
    else:
        apart = ("hours", "workers") if hours_sheet or settings.hours else ()
        main = read_records(sheet, layout, settings, layout.columns, apart)
    trace.records["data"] = main
    hours = _hours(source, hours_sheet, layout, settings, folder, sheet.notices, trace)
    exposure.require_same_people(main, hours or main, layout)
    panel = build_panel(main, hours, settings, today)
    settle_running_totals(panel, layout, settings)
    base = _settle_exposure(panel, layout, settings, today)
    _require_observations(panel, layout)
    emptied = empty_total_site(panel)
    causes = count_causes(panel, layout.cases)
    by_hazard, on_hazards = count_hazards(causes, hazards or {}, sheet.source)
    exposure.warn_of_outer_zeros(panel, layout, settings.end)
    idle = exposure.idle_periods(panel, layout, settings.end, today)
    panel = trimmed(panel, [column.name for column in layout.columns], emptied)
    warn_of_slips(panel, layout)
    labels = panel.axis.labels()
    sheet.notice(
        "extent_read",
        periods=len(labels),
        period=panel.axis.period,
        sites=len(panel.sites),
        first=labels[0],
        last=labels[-1],
    )
    definitions = _definitions(panel, layout)
    return Table(
        source=sheet.source,
        axis=panel.axis,
        columns=panel.columns,
        sites=panel.sites,
        rate_base=base.resolved(panel.hours_per_worker_year),
        hours_per_worker_year=panel.hours_per_worker_year,
        notices=(*dict.fromkeys(sheet.notices), *on_hazards),
        definitions=definitions,
        hazards=by_hazard,
        idle=idle,
        breakdown=_breakdown(panel, layout),
        rate_name=rate_name(panel, layout, base),
    )


def _open(
    source: Path | pd.DataFrame,
    layout: Layout,
    settings: DatedSource,
    notices: list[Notice],
    section: str,
) -> tuple[Sheet, Sheet | None]:
    require_known_names(layout, settings, section)
    grids = read_grids(source, settings, section)
    hours = settings.hours if isinstance(settings, DataSettings) else None
    if hours and hours.sheet and not hours.file and len(grids) > 1:
        taken = [grid.title for grid in read_grids(source, hours, "data.hours")]
        grids = [grid for grid in grids if grid.title not in taken] or grids
    sheet, hours_sheet = find_tables(grids, layout, settings, notices)
    if hours_sheet:
        shared = {key: kept for key, kept in settings.where.items() if hours_sheet.find(key)}
        hours_sheet = hours_sheet.filtered(shared)
    return sheet.filtered(settings.where), hours_sheet


def _in_known_format(
    sheet: Sheet, layout: Layout, settings: DataSettings, trace: Trace
) -> tuple[Sheet, DataSettings]:
    found = next((each for each in layout.formats if all(map(sheet.find, each.headers))), None)
    for key in _FORMAT_KEYS:
        if getattr(settings, key) is not None and not (found and key in found.keys):
            owners = " or ".join(each.name for each in layout.formats if key in each.keys)
            raise InputError(
                f"{sheet.source}: {key.upper() if key == 'naics' else 'a series'} can be chosen "
                f"only in {owners or 'the files of another model'}",
                Remedy("Forget that choice", "data", {key: None}),
            )
    if found is None:
        return sheet, settings
    sheet.notice("format_recognised", format=found.name)
    trace.format = found.name
    return found.prepare(sheet, settings)


def _hours(
    source: Path | pd.DataFrame,
    found: Sheet | None,
    layout: Layout,
    settings: DataSettings,
    folder: Path,
    notices: list[Notice],
    trace: Trace,
) -> Records | None:
    """The exposure that `[data.hours]` names, or else that was `found` on another sheet."""
    own, columns = settings.hours or DatedSource(), layout.of_kind("hours", "workers")
    if own.file is None:
        shared = {key: getattr(own, key) or getattr(settings, key) for key in _SHARED_KEYS}
        own = own.model_copy(update=shared)
    if found is None and settings.hours:
        no_hours = Remedy("Read no separate hours", "data", {"hours": None})
        if not columns:
            raise InputError("This model takes no hours, but separate ones are named", no_hours)
        if own.file is None and not _may_have_sheet(source, own):
            raise InputError(
                "The hours are said to be kept apart, but not where",
                Remedy("Give their file", "data.hours", {"file": "hours.csv"}, example=True),
                no_hours,
            )
        place = folder / own.file if own.file else source
        found, _ = _open(place, layout, own, notices, "data.hours")
    if found is None:
        return None
    trace.sheets["data.hours"] = found
    trace.records["data.hours"] = read_records(found, layout, own, columns)
    return trace.records["data.hours"]


def _may_have_sheet(source: Path | pd.DataFrame, hours: DatedSource) -> bool:
    if isinstance(source, pd.DataFrame):
        return False
    return hours.sheet is not None or len(read_grids(source, hours, "data.hours")) > 1


def _settle_exposure(panel: Panel, layout: Layout, settings: DataSettings, today: date) -> Base:
    """Gives the counts their hours, and returns what the rate is counted per."""
    panel.hours_per_worker_year = settings.hours_per_worker_year or FULL_TIME_HOURS
    exposure.derive_hours(panel, layout)
    base = settle_rate(panel, layout, settings)
    if base.unit == "workers" and not settings.hours_per_worker_year:
        # A rate per worker then stands for the hours that these workers really put in.
        own = exposure.own_hours_per_worker_year(panel, layout)
        panel.hours_per_worker_year = own or FULL_TIME_HOURS
    if settings.end:
        exposure.clear_future(panel, layout, settings.end, today)
    exposure.drop_unexposed(panel, layout)
    if not settings.end:
        exposure.clear_future(panel, layout, None, today)
    return base


def _breakdown(panel: Panel, layout: Layout) -> dict[str, Floats]:
    """For the periods whose cases are recorded."""
    if layout.cases not in panel.columns:
        return {}
    recorded = np.isfinite(panel.columns[layout.cases])
    kept = {name: np.where(recorded, values, np.nan) for name, values in panel.breakdown.items()}
    return {name: values for name, values in kept.items() if np.isfinite(values).any()}


def _require_observations(panel: Panel, layout: Layout) -> None:
    names = [column.name for column in layout.observed]
    held = [name for name in names if name in panel.columns]
    if not any(np.isfinite(panel.columns[name]).any() for name in held):
        raise InputError(
            f"{panel.sheet.source}: nothing is left to fit, since every value of "
            f"{', '.join(map(panel.header, held))} is empty, has no exposure or is not yet due; "
            "check the file, and the first and last day that it is said to cover"
        )


def _definitions(panel: Panel, layout: Layout) -> dict[str, str]:
    definitions = {}
    for column in layout.columns:
        if column.name not in panel.columns.keys() & panel.origins.keys():
            continue
        records = panel.origins[column.name][0]
        match = records.matches[column.name]
        definition = records.declared.get(f"{match.column.name}_definition", match.definition)
        if definition is None:
            continue
        values = {"column": column.name, "definition": definition, "meaning": column.meaning}
        if column.kind == "hours":
            panel.sheet.notice("hours_of_some", **values)
        else:
            definitions[column.name] = definition
            panel.sheet.notice("other_definition", **values)
    return definitions
