"""Data columns that drive a model, such as overtime or weather, with their planned values."""

from dataclasses import replace

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError, unknown
from calibrate.model.definition import Model
from calibrate.model.layout import Column, Layout
from calibrate.model.table import Table
from calibrate.settings import limits
from calibrate.settings.study import StudySettings


def layout_with_inputs(layout: Layout, settings: StudySettings, origin: str) -> Layout:
    taken = {column.name for column in (*layout.columns, *layout.outcomes)} | {"site", "time"}
    for name in settings.inputs:
        if name in taken or settings.inputs.count(name) > 1:
            raise InputError(
                f'{origin}, inputs: the name "{name}" is taken; choose another, and give its '
                "header in [data.columns]"
            )
    for name in settings.forecast.inputs.keys() - set(settings.inputs):
        raise unknown("input", name, settings.inputs, f"{origin}, forecast.inputs")
    columns = (Column(name, "value", "an input", is_input=True) for name in settings.inputs)
    return replace(layout, columns=(*layout.columns, *columns))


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
        if np.ptp(values, axis=0).any():
            raise InputError(
                f'{table.source}: "{name}" differs between sites, and {model.name} takes one '
                "series for all; fit each site alone, or leave it out of the model to make it a "
                "covariate"
            )
        inputs[name] = np.array(axis.positions), values[0]
    return model.with_data(table.axis, inputs)


def input_over(
    table: Table, name: str, settings: StudySettings, periods: int, needed: np.ndarray
) -> Floats:
    """[site, period]. After the data come the study's plan, the file's, or else the site's mean."""
    if not table.has(name):
        raise InputError(
            f'{table.source}: no values under "{name}", which is an input; add the column, or '
            "name its header in [data.columns]"
        )
    given = table.columns[name]
    for site, period in np.argwhere(needed & np.isnan(given))[:1]:
        raise InputError(f"{table.place(name, site, period)}: an input has no gaps; fill it in")
    ahead = _last(_seen(table, settings)) + 1
    past = np.ma.masked_invalid(given[:, :ahead])
    usual = past.mean(axis=1).filled(past.mean())
    values = np.full((len(given), max(periods, given.shape[1])), np.nan)
    values[:, : given.shape[1]] = given
    values = np.where(np.isnan(values), usual[:, None], values)
    plan = settings.forecast.inputs.get(name, {})
    for site, own in (plan if isinstance(plan, dict) else dict.fromkeys(table.sites, plan)).items():
        if site not in table.sites:
            raise unknown("site", site, filter(None, table.sites), f"forecast.inputs.{name}")
        # The last planned value goes on.
        row = values[table.sites.index(site), ahead:]
        row[:] = np.interp(np.arange(len(row)), np.arange(np.size(own)), np.atleast_1d(own))
    return values[:, :periods]


def input_notes(table: Table, settings: StudySettings, periods: int) -> list[str]:
    """Where each input's future came from."""
    notes, ahead = [], _last(_seen(table, settings)) + 1
    for name in settings.inputs if periods > ahead else ():
        planned = np.isfinite(table.columns[name][:, ahead:periods])
        if name in settings.forecast.inputs:
            source = "follows the study's plan"
        elif planned.size == len(planned) * (periods - ahead) and planned.all():
            source = f"follows the planned rows of {table.source}"
        else:
            source = f"stays at its mean{', where it is not planned' * bool(planned.any())}"
        notes.append(f"In the forecast, {name} {source}. The bands take it as known.")
    return notes


def _seen(table: Table, settings: StudySettings) -> np.ndarray:
    """[site, period]: where there is an outcome."""
    known_ahead = {*settings.inputs, *(each.exposure for each in settings.observe.values())}
    known_ahead |= {"hours", "workers"}
    outcomes = [each for name, each in table.columns.items() if name not in known_ahead]
    return np.asarray(np.isfinite(outcomes).any(axis=0))


def _last(seen: np.ndarray) -> int:
    return int(np.flatnonzero(seen.any(axis=0)).max(initial=-1))
