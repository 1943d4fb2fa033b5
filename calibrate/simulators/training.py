"""Trains an emulator of a simulator: over which domain, at which points and on what scale."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from calibrate._core.arrays import Array, Booleans, Floats, Integers
from calibrate._core.distributions import Prior
from calibrate._core.errors import InputError
from calibrate._core.notices import Notice
from calibrate._core.progress import bar
from calibrate._core.workers import parallel_map
from calibrate.model.emulators.emulator import (
    Emulator,
    TrainingDomain,
    design,
    emulate,
    held_out_count,
)
from calibrate.model.equations import Region
from calibrate.simulators import notice, process_noise
from calibrate.simulators.link import Link
from calibrate.simulators.simulator import Simulator
from calibrate.simulators.user_model import show

_MOST_RUNS = 2000
# A stochastic model's runs at each training point, and its held-out points with their runs.
TRAINING_SEEDS = 16
_HELD_OUT_POINTS = 16
_HELD_OUT_SEEDS = 512
_TAIL = 5e-4
# How far a domain reaches past the outermost posterior draws, in their standard deviations.
_MARGIN = 2.5
# The share of a refined emulator's runs that are spread over its whole domain.
_EVEN_SHARE = 0.25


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
        rng = np.random.default_rng([self.simulator.settings.seed, attempt])
        training = min(100 * (len(domain.names) + 1) * attempt, _MOST_RUNS)
        held_out = _HELD_OUT_POINTS if stochastic else max(held_out_count(training), 64)
        inputs = _design_points(domain, draws, training, held_out, rng)
        seeds = np.ones(len(inputs), dtype=np.int64)
        if stochastic:
            # Each run has its own seed, so the noise averages out across the design.
            seeds[:training] = TRAINING_SEEDS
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
        observe = self.simulator.settings.observe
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
        emulator = emulate(
            domain, inputs, linked, held_out, rng, method="kernel", groups=len(links)
        )

        loadings = np.zeros((0, linked.shape[1]))
        if stochastic:
            repeats = single[training * TRAINING_SEEDS :].reshape(held_out, -1, *means.shape[1:])
            loadings, _ = process_noise.factor_loadings(process_noise.deviations(repeats, links))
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


def prior_domain(priors: Mapping[str, Prior]) -> TrainingDomain:
    """A domain with at least the central 99.9% of each prior, on a log scale where skewed."""
    sides = []
    for name, prior in priors.items():
        low, middle, high = prior.quantile(np.array([_TAIL, 0.5, 1 - _TAIL]))
        skewed = low > 0 and middle - low < 0.25 * (high - low)
        log = bool(skewed and np.log(middle / low) < 0.7 * np.log(high / low))
        # A near end of the support is taken in, so that the prior is not cut short there.
        bottom, top = prior.quantile(np.array([0.0, 1.0]))
        near = 0.1 * (high - low)
        if (bottom > low / 2) if log else (low - bottom < near):
            low = bottom
        sides.append((name, low, top if top - high < near else high, log))
    return TrainingDomain(*zip(*sides, strict=True))


def binding_sides(
    domain: TrainingDomain, priors: Mapping[str, Prior], draws: Floats
) -> list[tuple[str, int]]:
    """The sides, -1 or 1, that truncate the posterior where the prior's support does not."""
    unit = domain.to_unit(draws)
    sides = []
    for index, name in enumerate(domain.names):
        column, width = unit[:, index], domain.high[index] - domain.low[index]
        for side, edge, end in zip((-1, 1), domain.ranges[name], priors[name].support, strict=True):
            truncates = abs(edge - end) > 1e-6 * (edge if domain.log[index] else width)
            if truncates and np.mean(1 - side * column < 0.25 * column.std()) > 0.005:
                sides.append((name, side))
    return sides


def posterior_domain(
    domain: TrainingDomain, priors: Mapping[str, Prior], draws: Floats
) -> TrainingDomain:
    """A domain round the posterior draws with a margin, extended far past any binding side."""
    unit = domain.to_unit(draws)
    against = binding_sides(domain, priors, draws)
    sides = []
    for index, (name, log) in enumerate(zip(domain.names, domain.log, strict=True)):
        warp, unwarp = (np.log, np.exp) if log else (np.positive, np.positive)
        width = warp(domain.high[index]) - warp(domain.low[index])
        column = warp(draws[:, index])
        margin = max(_MARGIN * unit[:, index].std() / 2, 1e-4) * width
        low = unwarp(column.min() - (width if (name, -1) in against else margin))
        high = unwarp(column.max() + (width if (name, 1) in against else margin))
        bottom, top = priors[name].support
        sides.append((name, max(low, bottom), min(high, top), log))
    return TrainingDomain(*zip(*sides, strict=True))


def _design_points(
    domain: TrainingDomain,
    draws: Floats | None,
    training: int,
    held_out: int,
    rng: np.random.Generator,
) -> Floats:
    """Training points, then held-out ones. With `draws`, most are near the posterior.

    A posterior is often a thin ridge, which a uniform design over its domain would hardly touch.
    """
    unit = design(len(domain.names), training, held_out, rng)
    if draws is not None:
        cloud = domain.to_unit(draws)
        first, second, third = rng.choice(cloud, (3, len(unit)))
        trains = np.arange(len(unit)) < training
        # Held-out points keep nearer, as their error is to be the error at the posterior.
        near = first + np.where(trains, 1.0, 0.5)[:, None] * (second - third)
        # Folded back at the sides, so that no points pile up on them.
        near = np.abs((near - 1) % 4 - 2) - 1
        even = (rng.random(len(unit)) < _EVEN_SHARE) & trains
        unit = np.where(even[:, None], unit, near)
    return domain.from_unit(unit)
