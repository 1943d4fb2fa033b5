"""Data columns that drive a model, such as overtime or weather, with their planned values."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from calibrate._core.arrays import Booleans, Floats
from calibrate._core.errors import InputError, unknown
from calibrate._core.notices import Notice
from calibrate.model.definition import Model
from calibrate.model.layout import Column, Layout
from calibrate.model.table import Table
from calibrate.settings import limits
from calibrate.settings.study import StudySettings
from calibrate.study import notice


def layout_with_inputs(layout: Layout, settings: StudySettings, origin: str) -> Layout:
    """The model's layout, with a column for each of the study's inputs, and its indicators."""
    taken = {column.name for column in (*layout.columns, *layout.outcomes)} | {"site", "time"}
    for name in settings.inputs:
        if name in taken or settings.inputs.count(name) > 1:
            raise InputError(
                f'{origin}, inputs: the name "{name}" is taken; choose another, and give its '
                "header in [data.columns]"
            )
    for name in settings.forecast.inputs:
        if name not in settings.inputs:
            raise unknown("input", name, settings.inputs, f"{origin}, forecast.inputs")
    for name in {"site", "time", "date", "year"} & {*settings.indicators}:
        raise InputError(f'{origin}, indicators: "{name}" says where or when a row is; remove it')
    columns = (Column(name, "value", "an input", is_input=True) for name in settings.inputs)
    return replace(layout, columns=(*layout.columns, *columns), indicators=(*settings.indicators,))


def with_data(model: Model, table: Table | None, settings: StudySettings, origin: str) -> Model:
    """The model, given its start and the inputs that its equations take."""
    if settings.start is not None and model.with_data is None:
        raise InputError(f"{origin}, start: {model.name} sets its own start; remove this key")
    if model.with_data is None or not (model.inputs or settings.start is not None):
        return model
    if table is None:
        if model.inputs:
            raise InputError(f"{origin}, inputs: they are columns of the data; give a data file")
        return model
    seen = _seen(table, settings)
    axis = table.axis.resized(len(table.axis) + limits.HORIZON)
    inputs = {}
    for name in model.inputs:
        # The equations pass through the periods with no outcome too.
        needed = np.broadcast_to(np.arange(len(table.axis)) <= _last(seen), seen.shape)
        values = input_over(table, name, settings, len(axis), needed)
        values = np.where(np.isnan(values), site_means(values[:, : _last(seen) + 1]), values)
        if np.ptp(values, axis=0).any():
            raise InputError(
                f'{table.source}: "{name}" differs between sites, and {model.name} takes one '
                "series for all; fit each site alone, or leave it out of the model to make it a "
                "covariate"
            )
        inputs[name] = np.array(axis.positions), values[0]
    return model.with_data(table.axis, inputs)


def input_over(
    table: Table, name: str, settings: StudySettings, periods: int, needed: Booleans
) -> Floats:
    """[site, period]. After the data come the study's plan, the file's, or else NaN."""
    if not table.has(name):
        raise InputError(
            f'{table.source}: no values under "{name}", which is an input; add the column, or '
            "name its header in [data.columns]"
        )
    given = table.columns[name]
    if len(gaps := np.argwhere(needed & np.isnan(given))):
        raise InputError(f"{table.place(name, *gaps[0])}: an input has no gaps; fill it in")
    ahead = _last(_seen(table, settings)) + 1
    values = np.full((len(given), max(periods, given.shape[1])), np.nan)
    values[:, : given.shape[1]] = given
    plan = settings.forecast.inputs.get(name, {})
    by_site = plan if isinstance(plan, dict) else dict.fromkeys(table.sites, plan)
    for site, own in by_site.items():
        if site not in table.sites:
            raise unknown("site", site, filter(None, table.sites), f"forecast.inputs.{name}")
        # The last planned value goes on.
        row = values[table.sites.index(site), ahead:]
        row[:] = np.interp(np.arange(len(row)), np.arange(np.size(own)), np.atleast_1d(own))
    return values[:, :periods]


def site_means(values: Floats) -> Floats:
    """[site, 1]. A site that has no value takes the mean of all, and failing that 0."""
    known = np.ma.masked_invalid(values)
    return np.asarray(known.mean(axis=1, keepdims=True).filled(np.ma.filled(known.mean(), 0.0)))


def planned_ahead(table: Table, settings: StudySettings) -> set[str]:
    """The inputs that the study or the file gives beyond the last outcome."""
    ahead = _last(_seen(table, settings)) + 1
    in_file = {
        name for name in settings.inputs if np.isfinite(table.columns[name][:, ahead:]).any()
    }
    return in_file | {*settings.forecast.inputs}


def input_notices(
    model: Model, table: Table, settings: StudySettings, periods: int
) -> Iterator[Notice]:
    """Where each input's future came from."""
    ahead = _last(_seen(table, settings)) + 1
    if periods <= ahead:
        return
    for name in settings.inputs:
        planned = np.isfinite(table.columns[name][:, ahead:periods]).sum()
        if name in settings.forecast.inputs:
            planned_in = "study"
        elif planned == len(table.sites) * (periods - ahead):
            planned_in = "all rows"
        else:
            planned_in = "some rows" if planned else "no rows"
        facts: dict[str, Any] = {"planned_in": planned_in, "varies": name not in model.inputs}
        yield notice("input_in_forecast", name=name, source=table.source, **facts)


def _seen(table: Table, settings: StudySettings) -> Booleans:
    """[site, period]: where there is an outcome."""
    known_ahead = {*settings.inputs, *(each.exposure for each in settings.observe.values())}
    known_ahead |= {"hours", "workers"}
    # An indicator may be one of the series too, but the main one is then beside it.
    known_ahead |= {*settings.indicators}
    outcomes = [each for name, each in table.columns.items() if name not in known_ahead]
    return np.asarray(np.isfinite(outcomes).any(axis=0))


def _last(seen: Booleans) -> int:
    return int(np.flatnonzero(seen.any(axis=0)).max(initial=-1))
