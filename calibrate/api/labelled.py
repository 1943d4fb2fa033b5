"""Tables of bands and of indices as labelled arrays."""

import pandas as pd
import xarray as xr

from calibrate._core.errors import InputError

_BANDS = ("scenario", "site", "output", "time")
_INDICES = ("method", "output", "time", "factor", "index")
# The time of an index that is for the whole horizon.
WHOLE = "all"


def to_xarray(table: pd.DataFrame) -> xr.Dataset:
    """Bands or sensitivity indices as labelled arrays.

    Parameters
    ----------
    table : DataFrame
        That of `predict`, or of a sensitivity method.

    Returns
    -------
    xarray.Dataset
        Bands have the dimensions `output` and `time`, and indices `factor` and `index` too.
        `scenario`, `site`, `under` and `method` are dimensions where the table has more than one.
        What the table lacks is NaN. The `time` of indices is text, with "all" for the horizon.

    Examples
    --------
    >>> medians = calibrate.to_xarray(calibrate.predict(fit))["q50"]
    """
    columns = set(getattr(table, "columns", ()))
    if {*_INDICES, "value"} <= columns:
        table, keys = table.assign(time=table["time"].replace("", WHOLE)), ["under", *_INDICES]
    elif {*_BANDS[1:], "kind"} <= columns:
        table, keys = table.assign(time=_as_times(table["time"])), list(_BANDS)
    else:
        raise InputError("to_xarray takes a table of bands or of indices, as from predict or sobol")
    keys = [key for key in keys if key in columns]
    figures = table.drop(columns="kind", errors="ignore").set_index(keys)
    # In the table's own order, which unstacking would sort.
    order = {key: table[key].unique() for key in keys}
    dataset = figures.to_xarray().reindex(order).assign_attrs(table.attrs)
    if "kind" in columns:
        kinds = table.groupby("time")["kind"].first()
        dataset = dataset.sortby("time").assign_coords(kind=("time", kinds.to_numpy(dtype=str)))
    single = [key for key in ("scenario", "site", "under", "method") if dataset.sizes.get(key) == 1]
    squeezed: xr.Dataset = dataset.squeeze(single)
    return squeezed


def _as_times(labels: pd.Series) -> pd.Series:
    """Dates, or else numbers. Years are numbers."""
    numbers = pd.to_numeric(labels, errors="coerce")
    return numbers if numbers.notna().all() else pd.to_datetime(labels)
