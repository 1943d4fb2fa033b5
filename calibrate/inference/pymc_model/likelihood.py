"""The likelihood: the JAX equations as PyTensor operations, and the observed variables."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from calibrate._core.arrays import Array, Values
from calibrate.inference import response
from calibrate.inference.problem import Problem
from calibrate.inference.pymc_model.coordinates import approximate_posterior, partially_centred
from calibrate.inference.pymc_model.data import Cells, ModelData
from calibrate.inference.quiet_pymc import pm, pt, pytensor
from calibrate.latent.discrepancy import Designs
from calibrate.model import families
from calibrate.model.equations import EMULATOR_ERROR, Equations, Schedule
from calibrate.model.observation import CustomNoise


@dataclass(frozen=True, eq=False)
class Likelihood:
    """From parameter values, [site] or [1] if shared, to the distribution of the data."""

    problem: Problem
    equations: Equations
    cells: Cells

    def outputs(self, values: Values) -> Any:
        """Each output that the likelihood reads, [site, period]."""
        if not (values := self._inputs(values)):
            return {name: pt.constant(np.asarray(each)) for name, each in self._run({}).items()}
        return pytensor.wrap_jax(self._run)(values)

    def centres(self, name: str, values: Values, mean: Array, spread: Array, levels: Array) -> Any:
        """The approximate posterior mean and SD of a partially centred parameter at each site."""
        output, prior = partially_centred(self.problem)[name].output, self.problem.priors[name]

        def moments(shared: Values, *rest: Array) -> tuple[Array, Array]:
            return approximate_posterior(
                prior, lambda own: self._run({**shared, name: own})[output], *rest
            )

        return pytensor.wrap_jax(moments)(self._inputs(values), mean, spread, levels)

    def expectations(self, raw: Values, values: Values, data: ModelData) -> Any:
        """The arguments of each series' distribution, and the outputs that evidence is about."""
        known = data.designs, data.reference, data.exposures
        return pytensor.wrap_jax(self._expect)(raw, values, *known)

    def observe(self, raw: Values, values: Values, scalars: Values, data: ModelData) -> None:
        """Declares each series and outside figure in the PyMC model that is open."""
        arguments, about = self.expectations(raw, values, data)
        for series in self.problem.series:
            given = arguments[series.column]
            if series.custom:
                _observe_custom(series.column, series.custom, given, data.observed[series.column])
                continue
            if series.family in families.OUT_OF_TRIALS:
                given["n"] = data.exposures[series.column].astype("int64")
            distribution = getattr(pm, series.family)
            distribution(series.column, **given, observed=data.observed[series.column])
        for each in self.problem.evidence:
            mean = each.linked(scalars.get(each.about, about.get(each.about)), pt)
            pm.Normal(each.name, mean, data.errors[each.name], observed=data.observed[each.name])

    def _inputs(self, values: Values) -> dict[str, Array]:
        inputs = (*self.problem.model_inputs, EMULATOR_ERROR)
        return {name: each for name, each in values.items() if name in inputs}

    def _with_fixed(self, values: Values) -> dict[str, Array]:
        fixed = {name: jnp.full(1, value) for name, value in self.problem.fixed.items()}
        return {**fixed, **values}

    def _run(self, values: Values) -> dict[str, Array]:
        problem, times = self.problem, self.cells.times
        values = self._with_fixed(values)
        inputs = [name for name in (*problem.model_inputs, EMULATOR_ERROR) if name in values]
        shared = {name: values[name][0] for name in inputs if name not in problem.pooled}
        differing = {name: values[name] for name in inputs if name in problem.pooled}

        def one_site(own: Values) -> dict[str, Array]:
            outputs = self.equations.run(Schedule({**shared, **own}), times)
            return {
                name: jnp.broadcast_to(outputs[name], times.shape).astype(float)
                for name in problem.likelihood_outputs
            }

        if differing:
            return jax.vmap(one_site)(differing)
        return {name: output[None] for name, output in one_site({}).items()}

    def _expect(
        self, raw: Values, values: Values, designs: Designs, reference: Array, exposures: Values
    ) -> tuple[Any, Any]:
        problem, values = self.problem, self._with_fixed(values)
        effects = partial(problem.discrepancy.effect, values=values, designs=designs)
        outputs = response.site_outputs(problem, raw, values, effects, jnp)
        grid = len(problem.table.sites), len(self.cells.times)
        arguments = {}
        for series in problem.series:
            cells = self.cells.indices[series.column]

            def at_cells(array: Array, cells: Any = cells) -> Array:
                if array.size == 1:
                    return array.reshape(())
                full = jnp.broadcast_to(array, grid)
                return full.ravel() if len(cells[0]) == full.size else full[cells]

            level = at_cells(response.level(problem, series, outputs, values, effects, jnp))
            arguments[series.column] = families.arguments(
                series,
                jnp.broadcast_to(level, cells[0].shape),
                exposures[series.column],
                {name: at_cells(each) for name, each in response.noise(series, values).items()},
                jnp,
            )
        about = {
            each.about: (outputs[each.about] @ reference).mean()
            for each in problem.evidence
            if each.about not in problem.parameters
        }
        return arguments, about


def _observe_custom(name: str, noise: CustomNoise, given: Values, observed: Array) -> None:
    def logp(value: Array, *arguments: Array) -> Array:
        named = dict(zip(given, arguments, strict=True))
        return pytensor.wrap_jax(noise.log_density)(value, named.pop(families.MEAN), named)

    pm.CustomDist(name, *given.values(), logp=logp, observed=observed)
