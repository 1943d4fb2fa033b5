"""Which sites have stopped work, and so get no forecast."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from calibrate._core.arrays import Booleans, Floats, Integers
from calibrate._core.words import listed
from calibrate.model.table import YEARS, Table
from calibrate.study.timeline import Timeline

# A site is finished after this long without work, but never for one missing report.
_QUIET_YEARS = 0.25
_LEAST_MISSING = 2
_MOST_NAMED = 40
NONE_OPEN = (
    "no work is recent or planned, so there is nothing to forecast; plan some, in rows of hours "
    "or with hours in [forecast], or delete any final rows of 0 hours that are only unfilled"
)


@dataclass(frozen=True, eq=False)
class Activity:
    """When each site worked, and whether it plans to."""

    table: Table
    timeline: Timeline
    # [site, period of the table]: where there is a value or some exposure.
    worked: Booleans
    # Those of the study's [forecast].
    hours: float | Mapping[str, float] | None

    def finished(self, recorded: Collection[str] | None = None) -> tuple[str, ...]:
        """The finished sites. Those `recorded` with a fit stay so, unless hours are now planned."""
        sites = self.table.sites
        if recorded is not None:
            return tuple(site for site in sites if site in recorded and not self._hours.get(site))
        return tuple(site for index, site in enumerate(sites) if self._has_stopped(index))

    def applied_to(self, exposure: Floats, finished: Collection[str]) -> Floats:
        """The exposure, with 0 where the file plans no work, and no future for finished sites."""
        exposure, fitted = exposure.copy(), self.timeline.fitted
        for site, row, idle in zip(self.table.sites, exposure, self._idle, strict=True):
            if site in finished:
                row[fitted:] = np.nan
            elif site not in self._hours:
                row[idle[(idle >= fitted) & (idle < len(row))]] = 0.0
        return exposure

    def notes(self, finished: Collection[str]) -> list[str]:
        """On the finished sites, and on those that are taken to have only paused."""
        stopped, paused = [], []
        for index, site in enumerate(self.table.sites):
            if site in finished:
                stopped.append(self._last_seen(index))
            elif self.table.axis.period and self._quiet(index) and not self._has_plan(index):
                paused.append(self._last_seen(index))
        notes = []
        if stopped:
            notes.append(
                f"Taken as finished, with no forecast: {listed(stopped, _MOST_NAMED)}. A finished "
                "site's record still informs the fit. To forecast one, plan its hours in the file "
                "or in [forecast]."
            )
        if paused:
            notes.append(
                "Taken to go on, though the latest periods show no work: "
                f"{listed(paused, _MOST_NAMED)}."
            )
        return notes

    @cached_property
    def _hours(self) -> Mapping[str, float]:
        if self.hours is None or isinstance(self.hours, Mapping):
            return self.hours or {}
        return dict.fromkeys(self.table.sites, self.hours)

    @cached_property
    def _idle(self) -> list[Integers]:
        table = self.table
        return [
            np.array([round(table.axis.position_of(day)) for day in table.idle.get(site, ())], int)
            for site in table.sites
        ]

    @cached_property
    def _now(self) -> int:
        """The number of periods that have been reported. Rows of 0 hours among a plan have not."""
        fitted = self.timeline.fitted
        if self.worked[:, fitted:].any():
            return fitted
        return int(np.concatenate(self._idle).max(initial=fitted - 1)) + 1

    def _has_plan(self, site: int) -> bool:
        return self.table.sites[site] in self._hours or bool(self.worked[site, self._now :].any())

    def _past(self, site: int) -> Integers:
        return np.flatnonzero(self.worked[site, : self._now])

    def _quiet(self, site: int) -> int:
        """The periods since the site last worked."""
        return self._now - 1 - int(self._past(site).max(initial=-1))

    def _has_stopped(self, site: int) -> bool:
        period, idle, window = self.table.axis.period, self._idle[site], self.timeline.window
        if self._has_plan(site):
            return self._hours.get(self.table.sites[site]) == 0
        # Undated times may be each site's own clock.
        if period is None:
            return False
        if np.isin(np.arange(window.start, window.stop), idle).all():
            return True
        # A pause from which the site has come back before, such as a winter's, is no end.
        pauses = np.diff(self._past(site)) - 1
        usual = pauses[pauses * YEARS[period] < 1].max(initial=0)
        least = 1 if self._now - 1 in idle else _LEAST_MISSING
        return bool(self._quiet(site) >= max(round(_QUIET_YEARS / YEARS[period]), least, usual + 1))

    def _last_seen(self, site: int) -> str:
        past, name = self._past(site), self.table.sites[site] or "the site"
        if not len(past):
            return name
        return f"{name} (last at work: {self.timeline.describe(slice(past[-1], past[-1] + 1))})"
