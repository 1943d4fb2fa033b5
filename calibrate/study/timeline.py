"""The fitted periods, the forecast window, and the exposure over both."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.errors import InputError, unknown
from calibrate.model.definition import Model
from calibrate.model.table import YEARS, Axis, Table
from calibrate.settings import limits
from calibrate.settings.study import ForecastSettings

_DEFAULT_HORIZON = {
    "day": 30,
    "week": 52,
    "four-week period": 13,
    "month": 12,
    "quarter": 4,
    "year": 5,
}
_RECENT_PERIODS = {"day": 28, "week": 13, "year": 1}


@dataclass(frozen=True, eq=False)
class Timeline:
    # The data's periods, then the forecast's.
    axis: Axis
    fitted: int
    # The periods to come, over which interventions are compared.
    window: slice
    # Model time in one step of position, and where in its period a row is taken.
    time_per_position: float
    row_at: float
    # What undated times count.
    unit: str = "time"
    # How many of the data's last periods the study's window takes in.
    elapsed: int = 0

    @property
    def whole_window(self) -> slice:
        """The periods over which totals are taken: those that have elapsed, then the window."""
        return slice(self.window.start - self.elapsed, self.window.stop)

    @cached_property
    def positions(self) -> Floats:
        return np.array(self.axis.positions)

    @cached_property
    def times(self) -> Floats:
        return (self.positions + self.row_at) * self.time_per_position

    @cached_property
    def labels(self) -> list[str]:
        return self.axis.labels()

    @property
    def data_end(self) -> float:
        """The position at which the data end."""
        if self.axis.period:
            return float(self.fitted)
        return self.axis.positions[self.fitted - 1] + 1e-6 * self.axis.step

    def describe_window(self, *, whole: bool = False) -> str:
        return self.describe(self.whole_window if whole else self.window)

    def describe(self, periods: slice) -> str:
        first, last = periods.start, periods.stop - 1
        if self.axis.period is None:
            ends = list(dict.fromkeys([self.labels[first], self.labels[last]]))
            ends[0] = f"{self.unit}{'s' * (len(ends) - 1)} {ends[0]}"
        else:
            form = "%Y" if self.axis.calendar_years else "%B %Y"
            form = "%d %B %Y" if YEARS[self.axis.period] < YEARS["month"] else form
            days = self.axis.start(first), self.axis.end(last)
            ends = [day.strftime(form).lstrip("0") for day in days]
        return " to ".join(dict.fromkeys(ends))


def lay_out(
    model: Model, table: Table, fitted: int, forecast: ForecastSettings, origin: str
) -> Timeline:
    axis = table.axis
    first, stop = _window(axis, fitted, forecast, f"{origin}, forecast")
    elapsed = max(0, fitted - first)
    first += elapsed
    limits.require_between(f"{origin}, forecast periods", stop - fitted, 0, limits.HORIZON)
    if stop == fitted:
        if model.interventions_start == "data_end":
            raise InputError(f"{origin}: a horizon of 0 leaves nothing to forecast; use 1 or more")
        first = 0
    dated = axis.period is not None and model.time_unit is not None
    return Timeline(
        axis.resized(stop),
        fitted,
        slice(first, stop),
        YEARS[str(axis.period)] / YEARS[str(model.time_unit)] if dated else 1.0,
        model.row_at if dated else 0.0,
        model.time_unit or "time",
        elapsed,
    )


def _window(axis: Axis, fitted: int, forecast: ForecastSettings, place: str) -> tuple[int, int]:
    default = _DEFAULT_HORIZON[axis.period] if axis.period else max(1, fitted // 3)
    # A period belongs to the window where its middle does.
    middles = np.array(axis.resized(fitted + limits.HORIZON + 1).positions)
    middles += 0.5 if axis.period else 0.0
    first = fitted
    if forecast.start is not None:
        first = int(np.searchsorted(middles, axis.position(forecast.start, f"{place}.from")))
    if forecast.horizon is not None:
        if forecast.end is not None and forecast.hours is not None:
            raise InputError(f'{place}: the hours are planned until "to"; leave out the horizon')
        if first < fitted and first + forecast.horizon <= fitted:
            raise InputError(
                f"{place}: a horizon of {forecast.horizon} from {forecast.start} ends inside the "
                f"data; use {fitted - first + 1} or more"
            )
        return first, first + forecast.horizon
    if forecast.end is None:
        if len(axis) > max(first, fitted):
            return first, len(axis)
        return first, default + (first if first + default > fitted else fitted)
    last = axis.position(forecast.end, f"{place}.to", end=True)
    stop = int(np.searchsorted(middles, last, side="right"))
    if stop <= max(first, fitted):
        raise InputError(
            f"{place}.to: {forecast.end} leaves no period to forecast; use a later one"
        )
    return first, stop


def exposure_over(
    table: Table, column: str, timeline: Timeline, hours: float | Mapping[str, float] | None
) -> tuple[Floats, str]:
    """[site, period] with the forecast's filled in, and a note on where that came from."""
    total, fitted, window = len(timeline.axis), timeline.fitted, timeline.window
    exposure = np.full((len(table.sites), total), np.nan)
    given = table.columns.get(column, exposure)[:, :total]
    exposure[:, : given.shape[1]] = given
    count = _RECENT_PERIODS.get(str(table.axis.period), 3)
    open_cells = np.isnan(exposure[:, fitted:])
    for row in exposure:
        recent = row[:fitted][row[:fitted] > 0][-count:]
        level = recent.mean() if len(recent) else np.nan
        level = level if column == "hours" else np.round(level)
        row[fitted:] = np.where(np.isnan(row[fitted:]), level, row[fitted:])
    recent_words = f"the mean of the last {count} periods" if count > 1 else "the last period's"
    if hours is not None and column == "hours" and window.start >= fitted:
        return exposure, _spread(exposure, table.sites, timeline, hours)
    if not open_cells.any():
        return exposure, f"The forecast uses the planned {column} in {table.source}."
    lead = "Where none are planned, the" if not open_cells.all() else "The"
    each = " of each open site" if table.pooled else ""
    return exposure, f"{lead} forecast takes {column} to continue at {recent_words}{each}."


def _spread(
    exposure: Floats, sites: Sequence[str], timeline: Timeline, hours: float | Mapping[str, float]
) -> str:
    """Puts the planned hours that are not yet worked into `exposure`, and says so."""
    whole, window, used_up = timeline.whole_window, timeline.window, []
    for site, planned in _hours_by_site(hours, sites).items():
        row = exposure[sites.index(site)]
        worked = np.nansum(row[whole.start : window.start])
        # Data without hours say nothing of how many were worked, so all periods get their share.
        left = window if np.isfinite(exposure[:, : timeline.fitted]).any() else whole
        if 0 < planned < worked:
            used_up.append(site)
        else:
            row[left] = max(planned - worked, 0) / (left.stop - left.start)
    if not timeline.elapsed:
        return "The forecast spreads the study's planned hours evenly over its window."
    note = "The forecast spreads the planned hours not yet worked evenly over the periods to come."
    if used_up:
        where = f" at {', '.join(used_up)}" if any(used_up) else ""
        note += f" More were worked than planned{where}, so that plan is set aside."
    return note


def _hours_by_site(hours: float | Mapping[str, float], sites: Sequence[str]) -> Mapping[str, float]:
    if not isinstance(hours, Mapping):
        if len(sites) > 1:
            raise InputError(
                f"forecast.hours: there are {len(sites)} sites; give hours = "
                f'{{ "{sites[0]}" = ... }}'
            )
        return {sites[0]: hours}
    for site in hours:
        if site not in sites:
            raise unknown("site", site, filter(None, sites), "forecast.hours")
    return hours
