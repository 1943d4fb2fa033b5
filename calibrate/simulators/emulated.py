"""The equations of an emulated fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from calibrate._core.arrays import Array, Floats, Integers, Values
from calibrate._core.numerics import jnp
from calibrate.model.emulators.emulator import Emulator
from calibrate.model.equations import EMULATOR_ERROR, Equations, Schedule
from calibrate.simulators import persistent_noise
from calibrate.simulators.equations import Called, Noisy
from calibrate.simulators.links import Link

# Runs at each of the emulator's held-out points, to measure the noise at a forecast's times.
_NOISE_SEEDS = 256


def links_of(emulator: Emulator) -> list[Link]:
    """The link function of each output that the emulator was trained on."""
    families, knees = emulator.extras["families"], emulator.extras["knees"]
    return [Link(str(family), knee) for family, knee in zip(families, knees, strict=True)]


def _columns(known: Floats, times: Floats) -> Integers:
    columns = np.abs(times[:, None] - known).argmin(axis=1)
    if not np.allclose(known[columns], times, rtol=1e-9, atol=1e-9):
        raise ValueError("an emulated likelihood holds at the data's times only")
    return np.asarray(columns)


class Emulated(Equations):
    """Equations for the likelihood: the emulator's prediction plus its sampled error."""

    def __init__(self, emulator: Emulator, timed: bool) -> None:
        self.emulator, self.timed = emulator, timed

    def run(self, schedule: Schedule, times: Floats) -> dict[str, Array]:
        emulator, values = self.emulator, schedule.values
        inputs = jnp.stack([values[name] for name in emulator.box.names])
        names = emulator.extras["outputs"].tolist()
        linked = emulator(inputs, values.get(EMULATOR_ERROR)).reshape(len(names), -1)
        known = emulator.extras["times"]
        columns = _columns(known, times if self.timed else np.full(len(times), known[0]))
        return {
            name: link.inverse(series, jnp)[columns]
            for name, link, series in zip(names, links_of(emulator), linked, strict=True)
        }


class FixedRun(Equations):
    """The one run of a program whose parameters are all fixed."""

    def __init__(self, times: Floats, outputs: Mapping[str, Floats]) -> None:
        self.times = times
        self.outputs = {name: np.broadcast_to(run, len(times)) for name, run in outputs.items()}

    def run(self, schedule: Schedule, times: Floats) -> dict[str, Array]:
        columns = _columns(self.times, times)
        return {name: jnp.asarray(run[columns]) for name, run in self.outputs.items()}


class Forecast(Noisy):
    """Equations for forecasts: a stochastic program's mean plus each draw's persistent noise."""

    def __init__(self, model: Called, emulator: Emulator, fixed: Mapping[str, float]) -> None:
        super().__init__(model.setup)
        self.emulator, self.fixed = emulator, fixed
        self._measured: dict[bytes, Floats] = {}

    def run_many(
        self, schedule: Schedule, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        results = super().run_many(schedule, times, outputs)
        if EMULATOR_ERROR not in schedule.values:
            return results
        extras = self.emulator.extras
        names, fitted = extras["outputs"].tolist(), extras["times"]
        scores = np.asarray(schedule.values[EMULATOR_ERROR])[:, -extras["lasting"] :]
        known = scores @ self.emulator.basis[-extras["lasting"] :]

        grid = np.union1d(fitted, times)
        is_fitted = np.tile(np.isin(grid, fitted), len(names))
        links = [
            Link(link.family, np.interp(grid, fitted, link.knee))
            for link in links_of(self.emulator)
        ]
        noise = np.zeros((len(scores), len(is_fitted)))
        noise[:, is_fitted] = known
        if not is_fitted.all():
            deviations = self._deviations(grid, links)
            noise[:, ~is_fitted] = persistent_noise.conditional_draws(
                known,
                np.hstack([deviations[:, is_fitted], deviations[:, ~is_fitted]]),
                persistent_noise.normals_for(scores),
            )
        asked = np.searchsorted(grid, times)
        by_output = noise.reshape(len(scores), len(names), -1)[:, :, asked]
        for index, name in enumerate(names):
            if name in results:
                link = Link(links[index].family, links[index].knee[asked])
                results[name] = link.inverse(link.forward(results[name]) + by_output[:, index])
        return results

    def _deviations(self, grid: Floats, links: Sequence[Link]) -> Floats:
        if grid.tobytes() not in self._measured:
            points = self.emulator.extras["points"]
            inputs = np.repeat(points, _NOISE_SEEDS, axis=0)
            values: Values = dict(self.fixed) | dict(
                zip(self.emulator.box.names, inputs.T, strict=True)
            )
            names = self.emulator.extras["outputs"].tolist()
            runs = self.calls(values, np.arange(len(inputs)), grid, names)
            repeats = np.stack(list(runs.values()), axis=1)
            self._measured[grid.tobytes()] = persistent_noise.deviations(
                repeats.reshape(len(points), _NOISE_SEEDS, len(names), -1), links
            )
        return self._measured[grid.tobytes()]
