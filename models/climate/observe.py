"""How a project's series and the survey's loadings bear on the model."""

import numpy as np

from calibrate._core.errors import InputError
from calibrate.model import YEARS, Level, Observation, Options, Prior, Series, Table
from calibrate.model.copies import copies

from . import notice
from .columns import LAYOUT
from .published import published_loadings

_LONGEST_PROJECT_MONTHS = 600


def observe(table: Table, options: Options) -> Observation:
    """The observation model for the table's series and the published loadings."""
    _require_project_months(table)
    repeated = copies(table)
    series, priors, levels, notices = [], {}, {}, []
    for column in LAYOUT.columns:
        name = column.name
        if not table.has(name) or name in repeated:
            continue
        values = table.columns[name][np.isfinite(table.columns[name])]
        if name == "spc9" and options["reading"] == "tables":
            notices.append(notice("overtime_not_fitted"))
            continue
        whole = bool((values % 1 == 0).all())
        series.append(
            Series(
                name,
                name,
                "NegativeBinomial" if whole else "Gamma",
                column.meaning,
                noise=f"{name}_noise",
                scale=f"{name}_scale",
                offset=f"{name}_offset",
                anchor=f"{name}_scale",
            )
        )
        size = max(float(values.mean()), 1 / len(values) if whole else 0.0) or 1.0
        priors[f"{name}_offset"] = Prior("HalfNormal", {"sigma": size})
        reason = "The model may explain from a small part of the series' level to all of it"
        levels[f"{name}_scale"] = Level(name, size, 2.0, reason)
    return Observation(tuple(series), published_loadings(), priors, levels, tuple(notices))


def _require_project_months(table: Table) -> None:
    axis = table.axis
    last = axis.positions[-1] * (12 * YEARS[axis.period] if axis.period else 1)
    if axis.positions[0] < 0 or last > _LONGEST_PROJECT_MONTHS:
        labels = axis.labels()
        raise InputError(
            f"{table.source}: its times run from {labels[0]} to {labels[-1]}; this model follows "
            f"one project, so give months since its start, from 0 to {_LONGEST_PROJECT_MONTHS}"
        )
