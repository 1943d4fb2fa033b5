"""Fits a program that JAX cannot differentiate, through an emulator retrained as needed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from calibrate._core.arrays import Array, Floats, Integers
from calibrate._core.distributions import Prior
from calibrate._core.errors import InputError
from calibrate._core.notices import log, untyped
from calibrate._core.progress import bar
from calibrate._core.workers import parallel_map
from calibrate.model.emulators.emulator import Box, Emulator, emulate, held_out_count
from calibrate.model.equations import Equations, FitEquations, Region
from calibrate.model.observation import by_site_name
from calibrate.simulators import boxes, persistent_noise
from calibrate.simulators.emulated import Emulated, FixedRun, Forecast, links_of
from calibrate.simulators.equations import Called
from calibrate.simulators.links import Link
from calibrate.simulators.program import show

_MOST_EMULATORS = 4
_MOST_RUNS = 2000
# The greatest shift, in posterior standard deviations, that an emulator's error may cause.
_TOLERANCE = 0.1
_STOCHASTIC_TOLERANCE = 0.5
_CHECK_DRAWS = 48
# A stochastic model's runs at each training point, and its held-out points with their runs.
_TRAINING_SEEDS = 16
_HELD_OUT_POINTS, _HELD_OUT_SEEDS = 16, 512


def emulated_fit(model: Called, region: Region, stored: Emulator | None) -> FitEquations:
    """The equations of a fit through the `stored` emulator, or one trained over the priors."""
    fitting = _Fitting(model, region)
    if stored is not None:
        return fitting.equations(stored, 1)
    if not fitting.priors:
        return FitEquations(FixedRun(region.times, fitting.fixed_run()), model)
    return fitting.equations(fitting.train(boxes.prior_box(fitting.priors), None, 1), 1)


@dataclass(frozen=True, eq=False)
class _Fitting:
    model: Called
    region: Region

    @property
    def priors(self) -> dict[str, Prior]:
        return {name: p for name, p in self.region.priors.items() if name in self.model.names}

    @property
    def times(self) -> Floats:
        return self.region.times if self.model.program.timed else self.region.times[:1]

    def equations(self, emulator: Emulator, attempt: int) -> FitEquations:
        notes = [f"{self.model.route()} The fit uses an emulator of it."]
        failures = str(emulator.extras["failures"])
        forecast: Equations = self.model
        if self.model.stochastic:
            notes.append(_stochastic_note(emulator))
            if emulator.extras["lasting"]:
                forecast = Forecast(self.model, emulator, self.region.fixed)
        refine = partial(self.refine, emulator, attempt)
        likelihood = Emulated(emulator, self.model.program.timed)
        return FitEquations(
            likelihood, forecast, emulator, refine, untyped(notes, (failures,) if failures else ())
        )

    def fixed_run(self) -> dict[str, Floats]:
        seeds = _HELD_OUT_SEEDS if self.model.stochastic else 1
        means = self.runs(np.zeros((seeds, 0)), np.arange(seeds)).mean(axis=0)
        if not np.isfinite(means).all():
            raise InputError(self.failures(np.zeros((1, 0)), np.array([True]), "fixed runs"))
        return dict(zip(self.region.outputs, means, strict=True))

    def train(self, box: Box, draws: Floats | None, attempt: int) -> Emulator:
        rng = np.random.default_rng([self.model.settings.seed, attempt])
        training = min(100 * (len(box.names) + 1) * attempt, _MOST_RUNS)
        held_out = _HELD_OUT_POINTS if self.model.stochastic else max(held_out_count(training), 64)
        inputs = boxes.design_points(box, draws, training, held_out, rng)
        seeds = np.ones(len(inputs), dtype=np.int64)
        if self.model.stochastic:
            # Each run has its own seed, so the noise averages out across the design.
            seeds[:training], seeds[training:] = _TRAINING_SEEDS, _HELD_OUT_SEEDS
        single = self.runs(np.repeat(inputs, seeds, axis=0), rng.integers(2**31, size=seeds.sum()))
        means = np.add.reduceat(single, np.cumsum(seeds) - seeds) / seeds[:, None, None]

        failed = np.asarray(~np.isfinite(means).all(axis=(1, 2)))
        failures = self.failures(inputs, failed, "points tried for the emulator")
        if failed.mean() > 0.5 or failed[training:].all():
            raise InputError(f"{failures}; narrow the priors to where the model works")
        if failures:
            log.info("%s.", failures)
        observe = self.model.settings.observe
        links = [
            Link.suited_to(
                observe[name].dist if name in observe else "Normal",
                means[~failed, index],
                self.model.stochastic,
            )
            for index, name in enumerate(self.region.outputs)
        ]
        linked = np.hstack([link.forward(means[:, index]) for index, link in enumerate(links)])
        linked[failed] = np.nan
        emulator = emulate(box, inputs, linked, held_out, rng, method="kernel", groups=len(links))

        lasting = np.zeros((0, linked.shape[1]))
        if self.model.stochastic:
            repeats = single[training * _TRAINING_SEEDS :].reshape(held_out, -1, *means.shape[1:])
            lasting, _ = persistent_noise.factor_loadings(
                persistent_noise.deviations(repeats, links)
            )
        extras: dict[str, Array] = {
            "times": self.times,
            "outputs": np.array(self.region.outputs),
            "families": np.array([link.family for link in links]),
            "knees": np.array([link.knee for link in links]),
            "failures": failures and f"{failures}; the emulator leaves them out.",
            "lasting": len(lasting),
            "points": inputs[training:],
        }
        return replace(emulator, basis=np.vstack([emulator.basis, lasting]), extras=extras)

    def refine(
        self, emulator: Emulator, attempt: int, posterior: Mapping[str, Floats]
    ) -> FitEquations | None:
        box = emulator.box
        draws = _every_site(posterior, box.names)
        against = boxes.binding_sides(box, self.priors, draws)
        shift = self.shift(emulator, draws, attempt == _MOST_EMULATORS)
        tolerance = _STOCHASTIC_TOLERANCE if self.model.stochastic else _TOLERANCE
        # The first emulator has a stochastic model's noise under the prior, not the posterior.
        provisional = attempt == 1 and self.model.stochastic
        if shift <= tolerance and not against and not provisional:
            return None
        if attempt < _MOST_EMULATORS:
            log.info("Training a sharper emulator round the posterior.")
            sharper = boxes.posterior_box(box, self.priors, draws)
            trained = self.train(sharper, None if against else draws, attempt + 1)
            failures = trained.extras["failures"] or emulator.extras["failures"]
            trained = replace(trained, extras={**trained.extras, "failures": failures})
            return self.equations(trained, attempt + 1)
        if against:
            doubt = (
                f"The data push {against[0][0]} to the edge of the emulator's range, far from its "
                "prior, so its estimate is cut short. Widen that prior, and fit again."
            )
        else:
            doubt = (
                f"After {attempt} emulators, the error of the last could still move an estimate "
                f"by {shift:.2g} of its standard deviation. The intervals allow for that error, "
                "and are wider than the model itself would give. A smoother model, fewer free "
                "parameters or a function in jax.numpy would help."
            )
        last = self.equations(emulator, attempt)
        # It can still be asked, which tells a refit that this emulator suits these data alone.
        return replace(last, refine=_good_enough, notices=(*last.notices, *untyped((), [doubt])))

    def shift(self, emulator: Emulator, draws: Floats, last: bool) -> float:
        """The most that the emulator's error could move a fitted quantity, in its own SDs.

        In a linear model with p parameters, the fitted values' variances sum to p times the
        noise's. So the error's size beside their spread, times the root of p, bounds the shift.
        """
        some = draws[np.linspace(0, len(draws) - 1, _CHECK_DRAWS).astype(int)]
        shape = len(some), len(self.region.outputs), -1
        linked = emulator.predict(np.clip(some, emulator.box.low, emulator.box.high)).reshape(shape)
        claimed = emulator.rms.reshape(shape[1:])
        real = None if self.model.stochastic else self.runs(some, np.zeros(len(some), np.int64))
        if real is not None and (failed := ~np.isfinite(real).all(axis=(1, 2))).any():
            if last:
                failures = self.failures(some, failed, "posterior draws tried")
                raise InputError(f"{failures}; narrow the priors to where the model works")
            return np.inf
        ratios = []
        for index, link in enumerate(links_of(emulator)):
            emulated = link.variance_stabilised(link.inverse(linked[:, index]))
            others = [link.inverse(linked[:, index] + claimed[index])]
            others += [] if real is None else [real[:, index]]
            error = max(
                np.mean((link.variance_stabilised(other) - emulated) ** 2) for other in others
            )
            spread = emulated.var(axis=0).mean() + 1e-14 * np.mean(emulated**2) + 1e-200
            ratios.append(error / spread)
        return float(np.sqrt(max(ratios) * min(draws.shape[1], len(emulator.rms))))

    def runs(self, inputs: Floats, seeds: Integers) -> Floats:
        """[run, output, time] from the program itself."""
        size = self.model.program.chunk
        pieces = [
            (self.values(inputs[first : first + size].T), seeds[first : first + size])
            for first in range(0, len(inputs), size)
        ]
        run = partial(_run_piece, self.model, self.times, self.region.outputs)
        parts = []
        with bar(f"Running {self.model.program.name} for its emulator", len(inputs)) as advance:
            for part in parallel_map(run, pieces, threads=False):
                parts.append(part)
                advance(len(part))
        return np.concatenate(parts)

    def values(self, inputs: Floats) -> dict[str, Array]:
        return dict(self.region.fixed) | dict(zip(self.priors, inputs, strict=True))

    def failures(self, inputs: Floats, failed: Array, what: str) -> str:
        if not failed.any():
            return ""
        example = inputs[np.argmax(failed)]
        where = show(dict(zip(self.priors, example, strict=True)))
        return (
            f"{self.model.program.name} failed at {failed.sum():,} of {len(failed):,} {what}"
            f"{', such as ' if where else ''}{where} "
            f"({self.model.why_failed(self.values(example), self.times)})"
        )


def _good_enough(posterior: Mapping[str, Floats]) -> None:
    return None


def _every_site(posterior: Mapping[str, Floats], names: Sequence[str]) -> Floats:
    """[draw, input]. In a pooled fit, each site's values and the population's count as draws."""
    columns = [
        np.column_stack([posterior[name], posterior[by_site_name(name)]])
        if by_site_name(name) in posterior
        else posterior[name][:, None]
        for name in names
    ]
    return np.column_stack([column.ravel("F") for column in np.broadcast_arrays(*columns)])


def _run_piece(
    model: Called,
    times: Floats,
    outputs: Sequence[str],
    piece: tuple[Mapping[str, Array], Integers],
) -> Floats:
    return np.stack(list(model.calls(*piece, times, outputs).values()), axis=1)


def _stochastic_note(emulator: Emulator) -> str:
    lasting = (
        "Noise that lasts from one time to the next is a part of the likelihood and of the "
        "observed outputs' bands, taken as Gaussian; the rest is"
        if emulator.extras["lasting"]
        else "Its noise does not last from one time to the next, and is"
    )
    return (
        f"The fit matches the model's mean to the data, from {_TRAINING_SEEDS} seeds for each of "
        f"the emulator's runs. {lasting} taken up by the observation noise. "
        "A parameter that only sets the size of the model's noise is not learned."
    )
