"""Samples a problem's posterior, and tries harder where that fails."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.checkpoints import Checkpoint
from calibrate._core.notices import tell
from calibrate._core.workers import parallel_map
from calibrate.inference import notice
from calibrate.inference.density import Data, Density
from calibrate.inference.diagnostics import (
    MOST_DIVERGENT,
    Diagnostics,
    diagnose,
    mixing,
)
from calibrate.inference.prior_draws import Draws, draw_prior
from calibrate.inference.problem import Problem
from calibrate.inference.pymc_model.coordinates import stand_in, starting_values, summed
from calibrate.inference.pymc_model.data import Cells
from calibrate.inference.pymc_model.structure import structure_key
from calibrate.inference.region import within_emulator
from calibrate.inference.sampler.nuts import CHAINS, Chains, NutsOptions, Sampler
from calibrate.inference.unknowns import spread_name
from calibrate.model.equations import FitEquations
from calibrate.settings.study import Sampling

# Trajectories this long would be cut short at the smaller steps of a harder attempt.
_HOPELESS_STEPS = 400
_compiling = threading.Lock()


@dataclass(frozen=True, eq=False)
class Samples:
    # Each is [chain, draw, ...].
    draws: Draws
    log_likelihood: Draws
    statistics: Draws
    # [chain, draw, unknown], as the sampler has them.
    points: Floats

    @cached_property
    def mixing(self) -> Draws:
        figures = parallel_map(mixing, self.draws.values(), remote=False)
        return dict(zip(self.draws, figures, strict=True))

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return diagnose(self.mixing, self.statistics["diverging"])

    @property
    def flat(self) -> Draws:
        return {name: each.reshape(-1, *each.shape[2:]) for name, each in self.draws.items()}


class Fitter:
    """A compiled sampler, for any problem that differs from its own only in the data's values."""

    def __init__(self, problem: Problem, equations: FitEquations) -> None:
        self.problem, self.equations = problem, equations
        # For data with more or fewer events than this sampler has room for.
        self._others = {_sizes(problem): self}
        pads = equations.likelihood.extensible and not equations.direct
        self.cells = Cells.padded(problem) if pads else Cells.of(problem)
        # The density is highest where sites do not differ at all, far from where its mass is.
        self._spreads = [
            name for name in map(spread_name, problem.pooled) if name in problem.priors
        ]
        parts = within_emulator(problem, equations), equations, self.cells
        key = structure_key(*parts)
        self.density = Density(partial(_model, *parts), summed(problem), key)
        searched = ~self.density.entries(self._spreads)
        self.sampler: Any = Sampler(self.density.energy, searched, key)
        if equations.direct:
            from calibrate.inference.sampler.direct import DirectSampler

            self.sampler = DirectSampler(self.density.energy, searched)
        # Where refits start their search for optima, if not at draws from the priors.
        self.starts: Floats | None = None

    def fit(self, problem: Problem, seed: int, sampling: Sampling) -> Samples:
        """Cells that `problem` lacks are left out of the likelihood."""
        *_, last = self.attempts(problem, seed, sampling)
        return last

    def attempts(self, problem: Problem, seed: int, sampling: Sampling) -> Iterator[Samples]:
        """Each more careful than the last, until one passes."""
        with _compiling:
            if (sizes := _sizes(problem)) not in self._others:
                own = replace(self.problem, discrepancy=problem.discrepancy)
                self._others[sizes] = Fitter(own, self.equations)
        if self._others[sizes] is not self:
            yield from self._others[sizes].attempts(problem, seed, sampling)
            return
        problem = within_emulator(problem, self.equations)
        data = self.cells.for_density(problem)
        emulator, integrator = self.equations.emulator, self.equations.likelihood.integrator
        key = (
            problem.study.fingerprint,
            repr((problem.priors, problem.discrepancy.structures)),
            emulator.to_bytes() if emulator else "",
            repr((integrator and integrator.step, seed)),
        )
        for attempt, options in enumerate(_nuts_options(sampling)):
            attempt_seed = seed + attempt * 2**32
            starts = self._starts(problem, attempt, attempt_seed)
            checkpoint = Checkpoint(*key, repr(options))
            chains = self.sampler.sample(data, starts, options, attempt_seed, checkpoint)
            yield (posterior := self._posterior(chains, data))
            if attempt + 1 == sampling.attempts or posterior.diagnostics.passed:
                return
            if chains.state and (factor := _lengthening(posterior.diagnostics)):
                tell(notice("chains_lengthened", **posterior.diagnostics.figures))
                checkpoint = Checkpoint(*key, repr((options, factor)))
                chains = self.sampler.extend(
                    chains, factor, data, options, attempt_seed, checkpoint
                )
                yield (posterior := self._posterior(chains, data))
                if posterior.diagnostics.passed:
                    return
            if np.mean(chains.statistics.get("n_steps", 0)) > _HOPELESS_STEPS:
                tell(notice("sampling_abandoned"))
                return
            tell(notice("sampling_again", **posterior.diagnostics.figures))

    def _posterior(self, chains: Chains, data: Data) -> Samples:
        """Without the stand-ins and the padding."""
        values, terms = (
            {name: each.reshape(CHAINS, -1, *each.shape[1:]) for name, each in group.items()}
            for group in self.density.describe(chains.points.reshape(-1, self.density.size), data)
        )
        stand_ins = set(map(stand_in, values))
        draws = {name: each for name, each in values.items() if name not in stand_ins}
        for name, count in Cells.of(self.problem).innovations.items():
            draws[name] = draws[name][..., :count]
        for name in self.cells.indices:
            terms[name] = terms[name][..., self.cells.filled(self.problem, name)]
        return Samples(draws, terms, chains.statistics, chains.points)

    def _starts(self, problem: Problem, attempt: int, seed: int) -> Floats:
        if self.starts is not None:
            return self.starts
        # Many sites make each optimisation slow, and rival modes rare.
        count = (8 if problem.table.pooled else 32) * 2**attempt
        draws = draw_prior(problem, self.equations, count, seed)
        for name in self._spreads:
            draws[name] = np.full(count, problem.priors[name].quantile(0.5))
        return self.density.flatten(starting_values(problem, draws), count)


def _model(problem: Problem, equations: FitEquations, cells: Cells) -> Any:
    from calibrate.inference.pymc_model.build import build_model
    from calibrate.inference.pymc_model.likelihood import Likelihood

    return build_model(problem, equations, Likelihood(problem, equations.likelihood, cells))


def _sizes(problem: Problem) -> tuple[int, ...]:
    return tuple(problem.discrepancy.innovations(problem.timeline.fitted).values())


def _lengthening(diagnostics: Diagnostics) -> int | None:
    """How many times as long to make chains that nearly pass. Each divides a block of draws."""
    enough = (factor for factor in (2, 5) if factor >= 1.4 * diagnostics.shortfall)
    factor = next(enough, None)
    return factor if factor and factor * diagnostics.divergent <= MOST_DIVERGENT else None


def _nuts_options(sampling: Sampling) -> Iterator[NutsOptions]:
    yield NutsOptions(sampling.warmup, sampling.draws, 0.88)
    yield NutsOptions(sampling.warmup, sampling.draws, 0.96, thin=2)
    yield NutsOptions(2 * sampling.warmup, 2 * sampling.draws, 0.995, thin=2)
