"""A surrogate of either simulator, for a fit's likelihood, refined until it suits the posterior."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from calibrate._core.arrays import Array, Floats, Integers
from calibrate._core.errors import Remedy
from calibrate._core.notices import Notice, tell
from calibrate._core.numerics import jnp
from calibrate.model.emulators.emulator import Emulator
from calibrate.model.equations import EMULATOR_ERROR, Equations, FitEquations, Schedule
from calibrate.model.observation import by_site_name
from calibrate.simulators import notice
from calibrate.simulators.link import links_of
from calibrate.simulators.process_noise import WithProcessNoise
from calibrate.simulators.training import (
    TRAINING_SEEDS,
    Trainer,
    binding_sides,
    posterior_domain,
    prior_domain,
)

SAMPLE_DIRECTLY = Remedy(
    "Sample the model itself, without gradients", "sampling", {"method": "direct"}
)

_MOST_EMULATORS = 4
# The greatest shift, in posterior standard deviations, that an emulator's error may cause.
_TOLERANCE = 0.1
_STOCHASTIC_TOLERANCE = 0.5
_CHECK_DRAWS = 48
# A prior cannot be truncated to a domain that holds less of it than round-off does.
_LEAST_MASS = 1e-14


class Surrogate(Equations):
    """An emulator's prediction of a simulator at the data's times, plus its sampled error."""

    def __init__(
        self, trainer: Trainer, emulator: Emulator, left_out: Notice | None = None, attempt: int = 1
    ) -> None:
        """`left_out` tells of training runs that failed, and `attempt` counts the emulators."""
        self.trainer, self.simulator = trainer, trainer.simulator
        self.emulator, self.left_out, self.attempt = emulator, left_out, attempt

    @classmethod
    def over_priors(cls, trainer: Trainer) -> Surrogate:
        """The first surrogate of a fit."""
        return cls(trainer, *trainer.train(prior_domain(trainer.priors), None, attempt=1))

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
                notice("process_noise_in_fit", seeds=TRAINING_SEEDS, is_autocorrelated=lasts)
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
