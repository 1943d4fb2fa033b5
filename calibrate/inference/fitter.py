"""Samples a problem's posterior, tries harder where that fails, and refits it on other data."""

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
from calibrate.inference.diagnostics import MOST_DIVERGENT, Diagnostics, diagnose, r_hat_and_ess
from calibrate.inference.prior_draws import Draws, draw_prior
from calibrate.inference.problem import Problem
from calibrate.inference.pymc_model.coordinates import auxiliary_name, starting_values, summed
from calibrate.inference.pymc_model.data import Cells, structure_key
from calibrate.inference.region import within_emulator
from calibrate.inference.sampler.nuts import CHAINS, ChainOptions, Chains, NutsSampler
from calibrate.inference.unknowns import spread_name
from calibrate.model.equations import FitEquations
from calibrate.settings.study import Sampling

# Trajectories this long would be cut short at the smaller steps of a harder attempt.
_HOPELESS_STEPS = 400
_compiling = threading.Lock()


@dataclass(frozen=True, eq=False)
class Samples:
    """The draws of one attempt at sampling."""

    # Each is [chain, draw, ...].
    draws: Draws
    log_likelihood: Draws
    statistics: Draws
    # [chain, draw, unknown], as the sampler has them.
    points: Floats

    @cached_property
    def r_hat_and_ess(self) -> Draws:
        """Each variable's R-hat, bulk ESS and tail ESS, as [3, ...]."""
        figures = parallel_map(r_hat_and_ess, self.draws.values(), remote=False)
        return dict(zip(self.draws, figures, strict=True))

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return diagnose(self.r_hat_and_ess, self.statistics["diverging"])

    @property
    def flat(self) -> Draws:
        """The draws of all chains together, as [draw, ...]."""
        return {name: each.reshape(-1, *each.shape[2:]) for name, each in self.draws.items()}


class Fitter:
    """Fits a problem, and any other that differs from it only in its data's values and gaps.

    It compiles on first use, and pickles without what it has compiled.
    """

    def __init__(self, problem: Problem, fit_equations: FitEquations) -> None:
        self.problem, self.fit_equations = problem, fit_equations
        # Where refits start their search for optima, if not at draws from the priors.
        self.starts: Floats | None = None
        # By the lengths of the innovations, which more or fewer events in the data can change.
        self._compiled: dict[tuple[int, ...], CompiledModel] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_compiled": {}}

    def compiled(self, problem: Problem) -> "CompiledModel":
        """The one that has room for this problem's events."""
        sizes = _sizes(problem)
        with _compiling:
            if sizes not in self._compiled:
                own = self.problem
                if sizes != _sizes(own):
                    own = replace(own, discrepancy=problem.discrepancy)
                self._compiled[sizes] = CompiledModel(own, self.fit_equations)
        return self._compiled[sizes]

    def fit(self, problem: Problem, seed: int, sampling: Sampling) -> Samples:
        """The last of the `attempts`. Cells that `problem` lacks are left out of the likelihood."""
        *_, last = self.attempts(problem, seed, sampling)
        return last

    def attempts(self, problem: Problem, seed: int, sampling: Sampling) -> Iterator[Samples]:
        """Each more careful than the last, until one passes."""
        model, equations = self.compiled(problem), self.fit_equations
        problem = within_emulator(problem, equations)
        data = model.cells.for_density(problem)
        emulator, integrator = equations.emulator, equations.likelihood.integrator
        key = (
            problem.study.fingerprint,
            repr((problem.priors, problem.discrepancy.structures)),
            emulator.to_bytes() if emulator else "",
            repr((integrator and integrator.step, seed)),
        )
        for attempt, options in enumerate(_chain_options(sampling)):
            attempt_seed = seed + attempt * 2**32
            starts = self.starts
            if starts is None or model.problem is not self.problem:
                starts = model.starts(problem, attempt, attempt_seed)
            checkpoint = Checkpoint(*key, repr(options))
            chains = model.sampler.sample(data, starts, options, attempt_seed, checkpoint)
            samples = model.samples(chains, data)
            yield samples
            if attempt + 1 == sampling.attempts or samples.diagnostics.passed:
                return
            if chains.state and (factor := _lengthening(samples.diagnostics)):
                tell(notice("chains_lengthened", **samples.diagnostics.figures))
                checkpoint = Checkpoint(*key, repr((options, factor)))
                chains = model.sampler.extend(
                    chains, factor, data, options, attempt_seed, checkpoint
                )
                samples = model.samples(chains, data)
                yield samples
                if samples.diagnostics.passed:
                    return
            if np.mean(chains.statistics.get("n_steps", 0)) > _HOPELESS_STEPS:
                tell(notice("sampling_abandoned"))
                return
            tell(notice("sampling_again", **samples.diagnostics.figures))


class CompiledModel:
    """A problem's log-density and its sampler, which take the data as an argument."""

    def __init__(self, problem: Problem, equations: FitEquations) -> None:
        self.problem, self.equations = problem, equations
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
        self.sampler: Any
        if equations.direct:
            from calibrate.inference.sampler.metropolis import MetropolisSampler

            self.sampler = MetropolisSampler(self.density.energy, searched)
        else:
            self.sampler = NutsSampler(self.density.energy, searched, key)

    def starts(self, problem: Problem, attempt: int, seed: int) -> Floats:
        """[start, unknown]: prior draws, from which optima are sought."""
        # Many sites make each optimisation slow, and false modes rare.
        count = (8 if problem.table.pooled else 32) * 2**attempt
        draws = draw_prior(problem, self.equations, count, seed)
        for name in self._spreads:
            draws[name] = np.full(count, problem.priors[name].quantile(0.5))
        return self.density.flatten(starting_values(problem, draws), count)

    def samples(self, chains: Chains, data: Data) -> Samples:
        """The variables at the chains' points, without the auxiliary ones and the padding."""
        values, terms = (
            {name: each.reshape(CHAINS, -1, *each.shape[1:]) for name, each in group.items()}
            for group in self.density.describe(chains.points.reshape(-1, self.density.size), data)
        )
        auxiliaries = set(map(auxiliary_name, values))
        draws = {name: each for name, each in values.items() if name not in auxiliaries}
        for name, count in Cells.of(self.problem).innovations.items():
            draws[name] = draws[name][..., :count]
        for name in self.cells.indices:
            terms[name] = terms[name][..., self.cells.filled(self.problem, name)]
        return Samples(draws, terms, chains.statistics, chains.points)


def _model(problem: Problem, equations: FitEquations, cells: Cells) -> Any:
    from calibrate.inference.pymc_model.build import build_model

    return build_model(problem, equations, cells)


def _sizes(problem: Problem) -> tuple[int, ...]:
    return tuple(problem.discrepancy.innovations(problem.timeline.fitted).values())


def _lengthening(diagnostics: Diagnostics) -> int | None:
    """How many times as long to make chains that nearly pass. Each divides a block of draws."""
    enough = (factor for factor in (2, 5) if factor >= 1.4 * diagnostics.shortfall)
    factor = next(enough, None)
    return factor if factor and factor * diagnostics.divergent <= MOST_DIVERGENT else None


def _chain_options(sampling: Sampling) -> Iterator[ChainOptions]:
    yield ChainOptions(sampling.warmup, sampling.draws, 0.88)
    yield ChainOptions(sampling.warmup, sampling.draws, 0.96, thin=2)
    yield ChainOptions(2 * sampling.warmup, 2 * sampling.draws, 0.995, thin=2)
