"""A surrogate of either simulator, for a fit's likelihood, refined until it suits the posterior."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from calibrate._core.arrays import Array, Booleans, Floats, Integers
from calibrate._core.distributions import Prior
from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Notice, tell
from calibrate._core.numerics import jnp
from calibrate._core.progress import bar
from calibrate._core.workers import parallel_map
from calibrate.model.emulators.emulator import (
    Emulator,
    TrainingDomain,
    emulate,
    held_out_count,
)
from calibrate.model.equations import EMULATOR_ERROR, Equations, FitEquations, Region, Schedule
from calibrate.model.observation import by_site_name
from calibrate.simulators import notice
from calibrate.simulators.process_noise import WithProcessNoise, deviations, factor_loadings
from calibrate.simulators.simulator import Simulator
from calibrate.simulators.training import (
    Link,
    binding_sides,
    design_points,
    links_of,
    posterior_domain,
)
from calibrate.simulators.user_model import show

SAMPLE_DIRECTLY = Remedy(
    "Sample the model itself, without gradients", "sampling", {"method": "direct"}
)

_MOST_RUNS = 2000
# A stochastic model's runs at each training point, and its held-out points with their runs.
_TRAINING_SEEDS = 16
_HELD_OUT_POINTS = 16
_HELD_OUT_SEEDS = 512
_MOST_EMULATORS = 4
# The greatest shift, in posterior standard deviations, that an emulator's error may cause.
_TOLERANCE = 0.1
_STOCHASTIC_TOLERANCE = 0.5
_CHECK_DRAWS = 48
# A prior cannot be truncated to a domain that holds less of it than round-off does.
_LEAST_MASS = 1e-14


@dataclass(frozen=True, eq=False)
class Trainer:
    """Runs a simulator at the data's times, and trains emulators on those runs."""

    simulator: Simulator
    region: Region

    @property
    def priors(self) -> dict[str, Prior]:
        """Of the emulator's inputs."""
        names = self.simulator.names
        return {name: prior for name, prior in self.region.priors.items() if name in names}

    @property
    def times(self) -> Floats:
        return self.region.times if self.simulator.model.timed else self.region.times[:1]

    def train(
        self, domain: TrainingDomain, draws: Floats | None, attempt: int
    ) -> tuple[Emulator, Notice | None]:
        """An emulator, and a note of any runs that failed. Each attempt makes more runs."""
        stochastic = self.simulator.stochastic
        rng = np.random.default_rng([self.simulator.trial.settings.seed, attempt])
        training = min(100 * (len(domain.names) + 1) * attempt, _MOST_RUNS)
        held_out = _HELD_OUT_POINTS if stochastic else max(held_out_count(training), 64)
        inputs = design_points(domain, draws, training, held_out, rng)
        seeds = np.ones(len(inputs), dtype=np.int64)
        if stochastic:
            # Each run has its own seed, so the noise averages out across the design.
            seeds[:training] = _TRAINING_SEEDS
            seeds[training:] = _HELD_OUT_SEEDS
        single = self.runs(np.repeat(inputs, seeds, axis=0), rng.integers(2**31, size=seeds.sum()))
        means = np.add.reduceat(single, np.cumsum(seeds) - seeds) / seeds[:, None, None]

        failed = np.asarray(~np.isfinite(means).all(axis=(1, 2)))
        left_out = None
        if failed.any():
            facts = self.failures(inputs, failed)
            if failed.mean() > 0.5 or failed[training:].all():
                raise InputError(
                    f"{facts['name']} failed at {failed.sum():,} of {len(failed):,} points tried "
                    f"for the emulator, such as {show(facts['example'])} ({facts['cause']}); "
                    "narrow the priors to where the model works"
                )
            left_out = notice("emulator_runs_left_out", **facts)
        observe = self.simulator.trial.settings.observe
        links = [
            Link.suited_to(
                observe[name].dist if name in observe else "Normal",
                means[~failed, index],
                stochastic,
            )
            for index, name in enumerate(self.region.outputs)
        ]
        linked = np.hstack([link.forward(means[:, index]) for index, link in enumerate(links)])
        linked[failed] = np.nan
        emulator = emulate(domain, inputs, linked, held_out, rng, "kernel", groups=len(links))

        loadings = np.zeros((0, linked.shape[1]))
        if stochastic:
            repeats = single[training * _TRAINING_SEEDS :].reshape(held_out, -1, *means.shape[1:])
            loadings, _ = factor_loadings(deviations(repeats, links))
        # These names are those of `emulator.npz`.
        extras: dict[str, Array] = {
            "times": self.times,
            "outputs": np.array(self.region.outputs),
            "families": np.array([link.family for link in links]),
            "knees": np.array([link.scale for link in links]),
            "lasting": len(loadings),
            "points": inputs[training:],
        }
        basis = np.vstack([emulator.basis, loadings])
        return replace(emulator, basis=basis, extras=extras), left_out

    def fixed_run(self) -> dict[str, Floats]:
        """The mean outputs of a simulator that has no free parameter."""
        seeds = _HELD_OUT_SEEDS if self.simulator.stochastic else 1
        means = self.runs(np.zeros((seeds, 0)), np.arange(seeds)).mean(axis=0)
        if not np.isfinite(means).all():
            cause = self.simulator.why_failed(self.region.fixed, self.times)
            raise InputError(
                f"{self.simulator.model.name} failed at the study's values ({cause}); "
                "mend the model, or give it other values"
            )
        return dict(zip(self.region.outputs, means, strict=True))

    def runs(self, inputs: Floats, seeds: Integers) -> Floats:
        """[run, output, time] from the simulator itself, for inputs as [run, input]."""
        size = self.simulator.batching.chunk
        pieces = [
            (self.values(inputs[first : first + size].T), seeds[first : first + size])
            for first in range(0, len(inputs), size)
        ]
        run = partial(_run_piece, self.simulator, self.times, self.region.outputs)
        parts = []
        with bar(f"Running {self.simulator.model.name} for its emulator", len(inputs)) as advance:
            for part in parallel_map(run, pieces, threads=False):
                parts.append(part)
                advance(len(part))
        return np.concatenate(parts)

    def values(self, inputs: Floats) -> dict[str, Array]:
        """Every parameter's value, for inputs as [input, ...]."""
        return dict(self.region.fixed) | dict(zip(self.priors, inputs, strict=True))

    def failures(self, inputs: Floats, failed: Booleans) -> dict[str, Any]:
        """The values of a notice about failed runs: their count, an example and its cause."""
        example = inputs[np.argmax(failed)]
        return {
            "name": self.simulator.model.name,
            "failed": int(failed.sum()),
            "tried": len(failed),
            "example": dict(zip(self.priors, example.tolist(), strict=True)),
            "cause": self.simulator.why_failed(self.values(example), self.times),
        }


def _run_piece(
    simulator: Simulator,
    times: Floats,
    outputs: Sequence[str],
    piece: tuple[Mapping[str, Array], Integers],
) -> Floats:
    return np.stack(list(simulator.run_seeded(*piece, times, outputs).values()), axis=1)


class Surrogate(Equations):
    """An emulator's prediction of a simulator at the data's times, plus its sampled error."""

    def __init__(
        self, trainer: Trainer, emulator: Emulator, left_out: Notice | None = None, attempt: int = 1
    ) -> None:
        """`left_out` tells of training runs that failed, and `attempt` counts the emulators."""
        self.trainer, self.simulator = trainer, trainer.simulator
        self.emulator, self.left_out, self.attempt = emulator, left_out, attempt

    def run(self, schedule: Schedule, times: Floats) -> dict[str, Array]:
        emulator, values = self.emulator, schedule.values
        inputs = jnp.stack([values[name] for name in emulator.domain.names])
        names = emulator.extras["outputs"].tolist()
        linked = emulator(inputs, values.get(EMULATOR_ERROR)).reshape(len(names), -1)
        known = emulator.extras["times"]
        if not self.simulator.model.timed:
            times = np.full(len(times), known[0])
        columns = _columns(known, times)
        return {
            name: link.inverse(series, jnp)[columns]
            for name, link, series in zip(names, links_of(emulator), linked, strict=True)
        }

    def fit_equations(self) -> FitEquations:
        """Only the likelihood is emulated. Forecasts run the simulator itself."""
        notices = [self.left_out] if self.left_out else []
        forecast: Equations = self.simulator
        if self.simulator.stochastic:
            lasts = bool(self.emulator.extras["lasting"])
            notices.append(
                notice("process_noise_in_fit", seeds=_TRAINING_SEEDS, is_autocorrelated=lasts)
            )
            if lasts:
                forecast = WithProcessNoise(
                    self.simulator, self.emulator, self.trainer.region.fixed
                )
        return FitEquations(self, forecast, self.emulator, self.refine, tuple(notices))

    def refine(self, posterior: Mapping[str, Floats]) -> FitEquations | None:
        """None if it suits this posterior; else a new surrogate, or at last this one's failures."""
        domain, priors = self.emulator.domain, self.trainer.priors
        draws = _every_site(posterior, domain.names)
        pressing = list(dict.fromkeys(name for name, _ in binding_sides(domain, priors, draws)))
        failures = self._failures(draws, pressing)
        # The first emulator has a stochastic model's noise under the prior, not the posterior.
        provisional = self.attempt == 1 and self.simulator.stochastic
        if not failures and not provisional:
            return None
        refined = posterior_domain(domain, priors, draws)
        mass = min(priors[name].within(*ends).mass_kept for name, ends in refined.ranges.items())
        if self.attempt == _MOST_EMULATORS or mass < _LEAST_MASS:
            return replace(self.fit_equations(), failures=tuple(failures))
        tell(notice("refining_emulator"))
        attempt = self.attempt + 1
        # Draws that press on a side say little about where the posterior is.
        emulator, left_out = self.trainer.train(refined, None if pressing else draws, attempt)
        return Surrogate(self.trainer, emulator, left_out or self.left_out, attempt).fit_equations()

    def _failures(self, draws: Floats, pressing: Sequence[str]) -> list[Notice]:
        """Why these draws are not from the simulator's own posterior, as its runs there show."""
        stochastic = self.simulator.stochastic
        remedies = [] if stochastic else [SAMPLE_DIRECTLY]
        if pressing:
            return [notice("posterior_at_domain_edge", parameters=pressing, remedies=remedies)]
        some = draws[np.linspace(0, len(draws) - 1, _CHECK_DRAWS).astype(int)]
        real = self.trainer.runs(some, np.arange(len(some)))
        failed = np.asarray(~np.isfinite(real).all(axis=(1, 2)))
        if failed.any():
            return [notice("posterior_runs_failed", **self.trainer.failures(some, failed))]
        # One run of a stochastic model is too noisy to judge its mean by.
        shift = self._shift(some, None if stochastic else real)
        most = _STOCHASTIC_TOLERANCE if stochastic else _TOLERANCE
        if shift <= most:
            return []
        return [
            notice(
                "emulator_inaccurate",
                emulators=self.attempt,
                shift=shift,
                most=most,
                remedies=remedies,
            )
        ]

    def _shift(self, draws: Floats, real: Floats | None) -> float:
        """The most that the emulator's error could move a fitted quantity, in its own SDs.

        In a linear model with p parameters, the fitted values' variances sum to p times the
        noise's. So the error's size beside their spread, times the root of p, bounds the shift.
        The error is the larger of that on the held-out runs and that on the `real` ones.
        """
        emulator = self.emulator
        links = links_of(emulator)
        inside = np.clip(draws, emulator.domain.low, emulator.domain.high)
        linked = emulator.predict(inside).reshape(len(draws), len(links), -1)
        held_out_error = emulator.rms.reshape(len(links), -1)
        ratios = []
        for index, link in enumerate(links):
            emulated = link.variance_stabilised(link.inverse(linked[:, index]))
            others = [link.inverse(linked[:, index] + held_out_error[index])]
            if real is not None:
                others.append(real[:, index])
            error = max(
                np.mean((link.variance_stabilised(other) - emulated) ** 2) for other in others
            )
            variance = emulated.var(axis=0).mean() + 1e-14 * np.mean(emulated**2) + 1e-200
            ratios.append(error / variance)
        return float(np.sqrt(max(ratios) * min(draws.shape[1], len(emulator.rms))))


class FixedRun(Equations):
    """The one run of a simulator whose parameters are all fixed, which needs no emulator."""

    def __init__(self, times: Floats, outputs: Mapping[str, Floats]) -> None:
        self.times = times
        self.outputs = {name: np.broadcast_to(run, len(times)) for name, run in outputs.items()}

    def run(self, schedule: Schedule, times: Floats) -> dict[str, Array]:
        columns = _columns(self.times, times)
        return {name: jnp.asarray(run[columns]) for name, run in self.outputs.items()}


def _columns(known: Floats, times: Floats) -> Integers:
    columns = np.abs(times[:, None] - known).argmin(axis=1)
    if not np.allclose(known[columns], times, rtol=1e-9, atol=1e-9):
        raise ValueError("an emulated likelihood holds at the data's times only")
    return np.asarray(columns)


def _every_site(posterior: Mapping[str, Floats], names: Sequence[str]) -> Floats:
    """[draw, input]. In a pooled fit, each site's values and the population's count as draws."""
    columns = [
        np.column_stack([posterior[name], posterior[by_site_name(name)]])
        if by_site_name(name) in posterior
        else posterior[name][:, None]
        for name in names
    ]
    return np.column_stack([column.ravel("F") for column in np.broadcast_arrays(*columns)])
