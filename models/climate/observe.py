"""How a project's series and the survey's loadings bear on the model."""

import math

import numpy as np

from calibrate._core.notices import untyped
from calibrate.model import (
    YEARS,
    Evidence,
    InputError,
    Level,
    Observation,
    Options,
    Prior,
    Series,
    Table,
)
from calibrate.model.copies import copies

from .columns import LAYOUT
from .published import loading_name, loading_rows

_LONGEST_PROJECT_MONTHS = 600


def observe(table: Table, options: Options) -> Observation:
    """The observation model for the table's series and the published loadings."""
    _require_project_months(table)
    repeated = copies(table)
    series, priors, levels, warnings = [], {}, {}, []
    for column in LAYOUT.columns:
        name = column.name
        if not table.has(name) or name in repeated:
            continue
        values = table.columns[name][np.isfinite(table.columns[name])]
        if name == "spc9" and options["reading"] == "tables":
            warnings.append("spc9 is not fitted: under the reading that fits the paper, it is 0.")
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
        size = max(float(values.mean()), 1 / len(values) if whole else 0.0)
        priors[f"{name}_offset"] = Prior("HalfNormal", {"sigma": size or 1.0})
        reason = "The model may explain from a small part of the series' level to all of it"
        levels[f"{name}_scale"] = Level(name, size or 1.0, 2.0, reason)
    return Observation(tuple(series), _loadings(), priors, levels, notices=untyped((), warnings))


def _loadings() -> tuple[Evidence, ...]:
    """Fisher's transform makes a correlation's error normal, with variance 1 / (n - 3)."""
    return tuple(
        Evidence(
            f"published_{loading_name(row['item'])}",
            loading_name(row["item"]),
            float(row["loading"]),
            1 / math.sqrt(int(row["respondents"]) - 3),
            "atanh",
            "Tables 5 to 7 of the paper",
        )
        for row in loading_rows()
        if row["loading"] and float(row["loading"]) < 1
    )


def _require_project_months(table: Table) -> None:
    axis = table.axis
    last = axis.positions[-1] * (12 * YEARS[axis.period] if axis.period else 1)
    if axis.positions[0] < 0 or last > _LONGEST_PROJECT_MONTHS:
        labels = axis.labels()
        raise InputError(
            f"{table.source}: its times run from {labels[0]} to {labels[-1]}; this model follows "
            f"one project, so give months since its start, from 0 to {_LONGEST_PROJECT_MONTHS}"
        )
