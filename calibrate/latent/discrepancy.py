"""Model discrepancy: the latent components of a fit, and which series gets which."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from calibrate._core.arrays import Array, Booleans, Floats, Values
from calibrate._core.errors import InputError
from calibrate._core.links import REAL
from calibrate.latent.changes import DatedChange, changes_in
from calibrate.latent.component import (
    BY_SITE,
    Component,
    Scope,
    Structure,
    default_structure,
)
from calibrate.latent.covariates import Intercepts, covariates_in, trade_offsets
from calibrate.latent.events import Events, Outliers, Shifts
from calibrate.latent.indicators import History
from calibrate.latent.seasons import Seasons
from calibrate.latent.trend import DampedTrend, LocalLinearTrend, Trend
from calibrate.model import families
from calibrate.model.observation import Series
from calibrate.model.table import Table
from calibrate.study.study import Study
from calibrate.study.timeline import Timeline

# Each component's design, by its name.
Designs = Mapping[str, Values]
# A component's parameters are named COLUMN_KIND, or begin so.
KINDS = ("trend", "season", "change", "with", "trade", "intercept")


@dataclass(frozen=True, eq=False)
class Discrepancy:
    """All that stands between a model's outputs and the levels of the series."""

    # The position at which trends are zero, and to which outside figures apply.
    reference: float
    components: tuple[Component, ...]
    # By column: what the components are rebuilt from.
    structures: Mapping[str, Structure]
    scopes: Mapping[str, Scope]

    def with_structure(self, series: Series, structure: Structure) -> Self:
        """The same components, with another account of one series' events and damping."""
        renewed = {each.name: each for each in _components(self.scopes[series.column], structure)}
        components = tuple(renewed.get(each.name, each) for each in self.components)
        structures = {**self.structures, series.column: structure}
        return replace(self, components=components, structures=structures)

    def of(self, series: Series | None) -> list[Component]:
        """The components of one series, or with None those of all."""
        return [each for each in self.components if not series or each.column == series.column]

    def trend(self, series: Series) -> Trend | None:
        return next((each for each in self.of(series) if isinstance(each, Trend)), None)

    def changes(self, series: Series | None = None) -> list[DatedChange]:
        """The steps at dates that the study gives."""
        return [each for each in self.of(series) if isinstance(each, DatedChange)]

    def events(self, series: Series | None = None) -> list[Events]:
        """The level shifts and the outliers, each with those that were found in the data."""
        return [each for each in self.of(series) if isinstance(each, Events)]

    def steps(self, series: Series, site: int) -> list[float]:
        """The positions of a site's dated changes, and of the level shifts found in its data."""
        return [position for each in self.of(series) for position in each.steps(site)]

    def innovations(self, periods: int) -> dict[str, int]:
        """The length of each vector of standard normals that the first `periods` need."""
        return {
            name: count
            for each in self.components
            for name, count in each.innovations(periods).items()
        }

    def designs(self, periods: int, sites: Sequence[int]) -> dict[str, dict[str, Floats]]:
        """Each component's design by its name, for those sites."""
        return {
            each.name: {
                key: array[list(sites)] if key == BY_SITE else array
                for key, array in each.design(periods).items()
            }
            for each in self.components
        }

    def effect(self, series: Series, values: Values, designs: Designs) -> Array | None:
        """The sum of a series' components, [..., period]; None where it has none."""
        effects = (each.effect(values, designs[each.name]) for each in self.of(series))
        return sum(effects) if self.of(series) else None


def discrepancy_of(
    study: Study,
    table: Table,
    series: Sequence[Series],
    timeline: Timeline,
    recorded: Booleans,
    structures: Mapping[str, Structure] | None,
) -> Discrepancy:
    """The components that a study asks for, or with `structures` those of an earlier fit.

    `recorded` is [site, period]: where any series has a value.
    """
    positions, origin = timeline.positions, study.origin
    first, seen = positions[0], np.flatnonzero(recorded.any(axis=0))
    span = f"{timeline.labels[0]} to {timeline.labels[timeline.fitted - 1]}"
    reference = float(positions[seen[[0, -1]]].mean())
    if study.settings.discrepancy.reference is not None:
        place = f"{origin}, discrepancy.reference"
        reference = timeline.axis.position(study.settings.discrepancy.reference, place)
        if not first <= reference < timeline.data_end:
            raise InputError(f"{place}: it lies outside the data; use a time from {span}")
    components: list[Component] = []
    chosen, scopes, leads = {}, {}, []
    for each in (one for one in series if not one.is_replicate):
        # Where a series has no logarithm, the SD of its data is the unit.
        unbounded = families.support(each) == REAL
        unit = (float(np.nanstd(table.columns[each.column])) or 1.0) if unbounded else 1.0
        chosen[each.column] = (
            default_structure(each, timeline.axis, study.settings.discrepancy)
            if structures is None
            else structures[each.column]
        )
        scope = Scope(each, timeline, len(table.sites), unit, reference, int(seen[-1]))
        scopes[each.column], changes = scope, changes_in(study, table, scope)
        components += changes
        components += _components(scope, chosen[each.column])
        components += covariates_in(study, table, scope)
        components += trade_offsets(study, scope)
        leads += History(study, scope, changes).leads(chosen[each.column].indicators)
    return Discrepancy(reference, (*components, *leads), chosen, scopes)


def _components(scope: Scope, structure: Structure) -> Iterator[Component]:
    if structure.trend == "local linear":
        yield LocalLinearTrend(scope)
    elif structure.trend == "damped":
        yield DampedTrend(scope, structure.damping)
    if structure.intercepts:
        yield Intercepts(scope)
    if structure.harmonics:
        yield Seasons(scope, structure.harmonics)
    if structure.shifts:
        yield Shifts(scope, structure.shifts)
    if structure.clusters:
        yield Outliers(scope, structure.clusters)
