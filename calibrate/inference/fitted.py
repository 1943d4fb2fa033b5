"""A finished fit."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from calibrate.actions import reach
from calibrate.arrays import Floats, Integers
from calibrate.equations import Equations, FitEquations, Region
from calibrate.errors import unknown
from calibrate.files import digest
from calibrate.forecast.worlds import Worlds
from calibrate.inference.diagnostics import Diagnostics
from calibrate.inference.prior_draws import Draws, draw_prior
from calibrate.model import Model
from calibrate.problem import Problem, pose
from calibrate.study import Study
from calibrate.tables.table import Table


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The posterior of a study.

    The public parts are `study`, `passed`, `parameters`, `idata` and `pymc_model`.
    """

    problem: Problem
    used: FitEquations
    # How many times the integrator's step was halved.
    refinements: int
    # Each is [chain, draw, ...].
    posterior: Draws
    log_likelihood: Draws
    statistics: Draws
    diagnostics: Diagnostics
    parameters: pd.DataFrame
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def study(self) -> Study:
        return self.problem.study

    @property
    def passed(self) -> bool:
        """Whether the chains passed their diagnostics."""
        return self.diagnostics.passed

    @cached_property
    def idata(self) -> xr.DataTree:
        """The ArviZ tree that `posterior.nc` holds."""
        from calibrate.inference.tree import to_tree

        return to_tree(self)

    @cached_property
    def pymc_model(self) -> Any:
        """The `pm.Model` that was sampled."""
        from calibrate.inference.fitting import within_emulator
        from calibrate.inference.pymc_model import build_model

        return build_model(within_emulator(self.problem, self.used), self.used)

    @property
    def model(self) -> Model:
        return self.study.model

    @property
    def options(self) -> dict[str, str]:
        return self.study.options

    @property
    def table(self) -> Table:
        return self.problem.table

    @property
    def equations(self) -> Equations:
        return self.used.forecast

    @property
    def seed(self) -> int:
        return self.study.settings.seed

    @cached_property
    def key(self) -> str:
        """Names the posterior and the forecast window, for checkpoints."""
        return digest(self.study.fingerprint, self.statistics["lp"].tobytes())

    @property
    def draw_count(self) -> int:
        return int(self.statistics["lp"].size)

    def spaced_rows(self, count: int) -> Integers:
        return np.linspace(0, self.draw_count - 1, min(count, self.draw_count)).round().astype(int)

    def worlds(self, count: int | None = None) -> Worlds:
        """Evenly spaced posterior draws; by default, as many as the equations' speed allows."""
        rows = self.spaced_rows(count or self._usual_count)
        draws = {
            name: each.reshape(-1, *each.shape[2:])[rows] for name, each in self.posterior.items()
        }
        return Worlds.of(self.problem, self.equations, draws, self.seed)

    @cached_property
    def prior_draws(self) -> Draws:
        return draw_prior(self.problem, self.used, min(1024, self._usual_count), self.seed)

    def prior_worlds(self) -> Worlds:
        return Worlds.of(self.problem, self.equations, self.prior_draws, self.seed)

    def values(self, draws: int | None = None, site: str | None = None) -> dict[str, Floats]:
        """[draw] of all that the equations read. With no `site`, those of a new one."""
        worlds = self.worlds(draws).at_site(self._site_index(site))
        return {name: value[:, 0] for name, value in worlds.model_values().items()}

    def outputs(self, draws: int | None = None, site: str | None = None) -> dict[str, Floats]:
        """The site's outputs without observation noise, [draw, period]."""
        worlds = self.worlds(draws).at_site(self._site_index(site))
        outputs = worlds.outputs([output.name for output in self.model.outputs])
        return {name: output[:, 0] for name, output in outputs.items()}

    def over_horizon(self, horizon: int | None) -> "Fit":
        """The same posterior, with another forecast window."""
        window = self.problem.timeline.window
        if horizon is None or horizon == window.stop - max(
            window.start, self.problem.timeline.fitted
        ):
            return self
        problem = pose(self.study._over(horizon), with_actions=False)
        problem = replace(problem, actions=self.problem.actions)
        return replace(self, problem=problem.as_fitted(self.problem.priors, self.problem.fixed))

    @property
    def _usual_count(self) -> int:
        cells = len(self.table.sites) * len(self.problem.timeline.axis)
        return max(200, min(4 * self.equations.samples, 8_000_000 // cells))

    def _site_index(self, site: str | None) -> int:
        sites = self.table.sites
        if site is None:
            return len(sites) if self.table.pooled else 0
        if site not in sites:
            raise unknown("site", site, sites)
        return sites.index(site)

    def __repr__(self) -> str:
        return f"{self._heading}\n{self.parameters.to_string(index=False, float_format='%.3g')}"

    def _repr_html_(self) -> str:
        table = self.parameters.to_html(index=False, float_format="%.3g")
        return f"<p>{self._heading.replace('&', '&amp;').replace('<', '&lt;')}</p>{table}"

    @property
    def _heading(self) -> str:
        verdict = "passed" if self.passed else "FAILED: " + "; ".join(self.diagnostics.failures)
        return f"Fit of {self.model.name} to {self.table.source}. Diagnostics {verdict}."


def region_of(problem: Problem) -> Region:
    inputs = problem.model_inputs
    priors = {name: prior for name, prior in problem.priors.items() if name in inputs}
    fixed = {name: value for name, value in problem.fixed.items() if name in inputs}
    ranges = {name: (value, value) for name, value in fixed.items()}
    for name, prior in priors.items():
        low, high = prior.quantile([1e-3, 1 - 1e-3])
        ranges[name] = float(low), float(high)
    times = problem.times[: problem.timeline.fitted]
    widest = reach(ranges, problem.actions, problem.model)
    return Region(priors, fixed, widest, times, problem.likelihood_outputs)
