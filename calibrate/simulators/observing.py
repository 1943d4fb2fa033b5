"""Turns a study's `[observe]` into columns, series and noise parameters."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date

import numpy as np

from calibrate._core.distributions import Prior, parse_prior
from calibrate._core.errors import InputError
from calibrate._core.notices import untyped
from calibrate.model.definition import Options, Parameter, require_within_bounds
from calibrate.model.families import COUNTS, DEGREES_OF_FREEDOM, OUT_OF_TRIALS
from calibrate.model.layout import Column, Layout
from calibrate.model.observation import Observation, Series
from calibrate.model.table import Table
from calibrate.settings.study import Observe
from calibrate.simulators.own_likelihood import OwnLikelihood
from calibrate.simulators.program import Program

ADDITIVE = ("Normal", "StudentT")

# What each family's noise parameter means, and the width of its half-normal prior.
_NOISE = {
    "Normal": ("standard deviation", 1.0),
    "StudentT": ("scale", 1.0),
    "LogNormal": ("standard deviation of the logarithm", 0.5),
    "Gamma": ("coefficient of variation", 0.5),
    "NegativeBinomial": ("coefficient of variation of the hidden rate", 0.5),
    "BetaBinomial": ("root of the correlation between trials", 0.3),
}


@dataclass(frozen=True, eq=False)
class Observer:
    """The observation model of a user's program, from the study's `[observe]` tables."""

    program: Program
    observed: Mapping[str, Observe]
    # The parameters whose priors or values are given.
    stated: tuple[str, ...]
    start: float | date | None

    def parameters(self) -> tuple[Parameter, ...]:
        noises = []
        for output, how in self.observed.items():
            noises += self._shape_parameters(output, how)
            if (name := self._noise(output)) is None:
                continue
            if any(parameter.name == name for parameter in self.program.parameters):
                raise InputError(
                    f'{self.program.place}: "{name}" is the name of the noise in {output}; '
                    "give the model's parameter another"
                )
            meaning, width = _NOISE[how.dist]
            bounds = (0.0, 1.0 if how.dist in OUT_OF_TRIALS else math.inf)
            reason = (
                "As wide as the column's own standard deviation."
                if how.dist in ADDITIVE
                else "Allows anything from no noise to a great deal."
            )
            noises.append(
                Parameter(
                    name,
                    prior=Prior("HalfNormal", {"sigma": width}).within(*bounds),
                    label=f"Noise in {output} ({meaning})",
                    source="default",
                    reason=reason,
                    bounds=bounds,
                    role="observation",
                )
            )
        return tuple({each.name: each for each in noises}.values())

    def _shape_parameters(self, output: str, how: Observe) -> list[Parameter]:
        """StudentT's degrees of freedom, or the parameters of a user's log-likelihood."""
        taken = {each.name for each in self.program.parameters}
        if custom := self._custom(output):
            defaults = {name: each for name, each in custom.parameters.items() if name not in taken}
            return [Parameter(name, each, role="observation") for name, each in defaults.items()]
        if how.dist != "StudentT" or f"{output}_nu" in taken:
            return []
        nu = Parameter(
            f"{output}_nu",
            DEGREES_OF_FREEDOM,
            label=f"Degrees of freedom of the noise in {output}",
            bounds=(1.0, math.inf),
            role="observation",
        )
        place = f"[observe.{output}] nu"
        if isinstance(how.nu, dict):
            return [replace(nu, prior=parse_prior(how.nu, place).within(*nu.bounds))]
        if how.nu is not None:
            require_within_bounds(nu, how.nu, place)
        return [replace(nu, default=how.nu or nu.default)]

    def _custom(self, output: str) -> OwnLikelihood | None:
        how = self.observed[output]
        return OwnLikelihood(f"observe.{output}", how.loglik, how.draw) if how.loglik else None

    def layout(self) -> Layout:
        columns: dict[str, Column] = {}
        for output, how in self.observed.items():
            trials = how.dist in OUT_OF_TRIALS
            if trials and how.exposure is None:
                raise InputError(
                    f"[observe.{output}]: {how.dist} needs the column of trials; "
                    'add exposure = "COLUMN"'
                )
            if how.exposure in self.observed:
                raise InputError(
                    f'[observe.{output}]: exposure = "{how.exposure}" is an observed output; '
                    "name a column of its own"
                )
            columns[output] = Column(
                output,
                "count" if how.dist in COUNTS else "value",
                f"the model's {output}, with {how.dist} noise",
                out_of=how.exposure if trials else None,
            )
            if how.exposure is not None and trials:
                columns[how.exposure] = Column(how.exposure, "trials", f"trials for {output}")
            elif how.exposure is not None and how.exposure not in columns:
                meaning = f"multiplies {output}"
                columns[how.exposure] = Column(
                    how.exposure, "hours" if how.exposure == "hours" else "value", meaning
                )
        headers = tuple(name for name in self.program.time_headers if name not in columns)
        return Layout(tuple(columns.values()), numeric_time=headers, time_optional=True)

    def __call__(self, table: Table, options: Options) -> Observation:
        if table.axis.positions[0] < self.program.earliest:
            raise InputError(
                f"{table.source}: the first row is at time {table.axis.positions[0]:g}, before "
                f"{self.program.place} starts at {self.program.earliest:g}; "
                'give the model\'s own times in a column "time"'
            )
        series, priors, warnings = [], {}, []
        for output, how in self.observed.items():
            for column in filter(None, (output, how.exposure)):
                if not table.has(column):
                    raise InputError(
                        f'{table.source}: no values under "{column}", which [observe.{output}] '
                        "needs; add the column, or name its header in [data.columns]"
                    )
            noise = self._noise(output)
            series.append(
                Series(
                    output,
                    output,
                    how.family,
                    output,
                    noise,
                    how.exposure,
                    direct=True,
                    median=how.center == "median",
                    nu=f"{output}_nu" if how.dist == "StudentT" else None,
                    custom=(custom := self._custom(output)),
                )
            )
            if custom:
                custom.try_on(table.columns[output][np.isfinite(table.columns[output])])
            if custom and not custom.can_draw:
                warnings.append(
                    f"The bands of {output} hold no observation noise, so real values will often "
                    "fall outside them. To add it, give draw beside its loglik."
                )
            if noise and noise not in self.stated and how.dist in ADDITIVE:
                values = table.columns[output][np.isfinite(table.columns[output])]
                size = float(np.abs(values).max())
                width = float(values.std()) if np.ptp(values) > 1e-9 * size else size or 1.0
                priors[noise] = Prior("HalfNormal", {"sigma": width})
        return Observation(
            tuple(series), priors=priors, notices=untyped(self._notes(table), warnings)
        )

    def _noise(self, output: str) -> str | None:
        return f"{output}_sigma" if self.observed[output].family in _NOISE else None

    def _notes(self, table: Table) -> tuple[str, ...]:
        if not self.program.timed:
            return (f"{self.program.name} takes no t, so the rows are repeats of one measurement.",)
        if table.axis.first is not None:
            zero = f"{self.start:g}" if isinstance(self.start, float) else self.start
            return (
                f"The model's time is 0 at {zero or table.axis.labels()[0]}, "
                f"and rises by 1 a {table.axis.period}.",
            )
        return ()
