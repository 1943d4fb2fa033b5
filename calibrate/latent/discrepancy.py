"""Model discrepancy: the latent components of a fit, and which series gets which."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from calibrate._core.arrays import Array, Booleans, Floats, Values, padded_to
from calibrate._core.errors import InputError
from calibrate._core.links import REAL
from calibrate.latent.changes import changes_in
from calibrate.latent.component import BY_SITE, Component
from calibrate.latent.covariates import covariates_in
from calibrate.latent.events import Clusters, Events, Shifts
from calibrate.latent.intercepts import Intercepts
from calibrate.latent.local_linear import LocalLinearTrend
from calibrate.latent.scope import Scope
from calibrate.latent.seasons import Seasons
from calibrate.latent.structure import Event, Structure, default_structure
from calibrate.latent.trend import DampedTrend
from calibrate.model import families
from calibrate.model.observation import Series
from calibrate.model.table import Table
from calibrate.study.study import Study
from calibrate.study.timeline import Timeline

# Each component's design, by its name.
Designs = Mapping[str, Values]
# A component's parameters are named COLUMN_KIND, or begin so.
KINDS = ("trend", "season", "change", "with", "intercept")


@dataclass(frozen=True, eq=False)
class Discrepancy:
    """All that stands between a model's outputs and the levels of the series."""

    # The position at which trends are zero, and to which outside figures apply.
    reference: float
    components: tuple[Component, ...]
    # By column: what the components are rebuilt from.
    structures: Mapping[str, Structure]

    def with_found(self, found: Mapping[str, Sequence[Event]]) -> Self:
        """The same, with these events in place of any others. They are by component."""
        structures, components = dict(self.structures), []
        for each in self.components:
            if isinstance(each, Events):
                each = replace(
                    each, prior=replace(each.prior, found=tuple(found.get(each.name, ())))
                )
                kind: dict[str, Any] = {"shifts" if each.lasting else "clusters": each.prior}
                structures[each.column] = replace(structures[each.column], **kind)
            components.append(each)
        return replace(self, components=tuple(components), structures=structures)

    def of(self, series: Series) -> list[Component]:
        return [each for each in self.components if each.column == series.column]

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

    def padded_designs(self, periods: int, length: int, sites: int) -> dict[str, dict[str, Floats]]:
        """The designs with zeros up to `length` periods, and for the innovations that those add."""
        designs = self.designs(periods, range(sites))
        for each in self.components:
            longer = each.innovations(length)
            added = sum(longer[name] - count for name, count in each.innovations(periods).items())
            for key, array in designs[each.name].items():
                # That one's last axis is the events, where all others' is the periods.
                if not (isinstance(each, Events) and key == BY_SITE):
                    rows = (len(array) + added,) if key == "basis" else array.shape[:-1]
                    designs[each.name][key] = padded_to(array, (*rows, length))
        return designs

    def effect(self, series: Series, values: Values, designs: Designs) -> Array | None:
        """The sum of a series' components, [..., period]; None where it has none."""
        effects = [each.effect(values, designs[each.name]) for each in self.of(series)]
        return sum(effects) if effects else None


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
    chosen = {}
    for each in series:
        # Where a series has no logarithm, the spread of its data is the unit.
        unbounded = families.support(each) == REAL
        unit = (float(np.nanstd(table.columns[each.column])) or 1.0) if unbounded else 1.0
        components += changes_in(study, table, each, timeline, unit)
        chosen[each.column] = (
            default_structure(each, timeline.axis, study.settings.discrepancy)
            if structures is None
            else structures[each.column]
        )
        scope = Scope(each, timeline, len(table.sites), unit, reference, int(seen[-1]))
        components += _components(scope, chosen[each.column])
        components += covariates_in(study, table, scope)
    return Discrepancy(reference, tuple(components), chosen)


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
        yield Clusters(scope, structure.clusters)
