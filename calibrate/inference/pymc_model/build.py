"""Puts a PyMC model together: the data, then the unknowns, then the likelihood.

Where `coordinates` says so, PyMC samples an auxiliary variable, and the parameter is a
deterministic function of that. The JAX equations enter as PyTensor operations.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from calibrate._core import links
from calibrate._core.arrays import Array, Values
from calibrate.inference import response
from calibrate.inference.problem import Problem
from calibrate.inference.pymc_model import coordinates
from calibrate.inference.pymc_model.coordinates import LinearTerms, Modes, auxiliary_name
from calibrate.inference.pymc_model.data import Cells
from calibrate.inference.quiet_pymc import pm, pt, pytensor
from calibrate.inference.unknowns import spread_name
from calibrate.latent.discrepancy import Designs
from calibrate.model import families
from calibrate.model.equations import EMULATOR_ERROR, FitEquations, Schedule
from calibrate.model.observation import CustomNoise, Series, by_site_name


def build_model(
    problem: Problem, equations: FitEquations, cells: Cells | None = None, kind: Any = pm.Model
) -> Any:
    """The problem as a `kind` of `pm.Model`. The usual `cells` have no padding."""
    return ModelBuilder(Likelihood(problem, equations, cells or Cells.of(problem))).build(kind)


class ModelBuilder:
    """Declares a problem's variables, in the order in which they depend on one another."""

    def __init__(self, likelihood: "Likelihood") -> None:
        self.likelihood, self.problem = likelihood, likelihood.problem
        self.data: dict[str, Any] = {}
        # Each parameter as one number, and each unknown as [site, ...] or, if shared, [1, ...].
        self.scalars: dict[str, Any] = dict(self.problem.fixed)
        self.values: dict[str, Any] = {}
        # By column: how far its innovations move the logarithm of the series' level.
        self.level_shifts: dict[str, Any] = {}

    def build(self, kind: Any = pm.Model) -> Any:
        # The graph runs in JAX, so nothing here should need a C compiler.
        with pytensor.config.change_flags(cxx=""), kind() as model:
            for name, array in self.likelihood.cells.data(self.problem).items():
                shared, shape = pm.Data(name, array), np.shape(array)
                self.data[name] = pt.specify_shape(shared, shape) if shape else shared
            self._declare_unknowns()
            raw = self.likelihood.outputs(self.values)
            # These scales come last, as each is sampled as its product with an output.
            for name, series in coordinates.non_identified_scales(self.problem).items():
                self._declare_as_level(name, series, raw[series.output])
            self._observe(model, raw)
        return model

    def _declare_unknowns(self) -> None:
        """All but the non-identified scales."""
        problem, values = self.problem, self.values
        by_modes = list(coordinates.sampled_in_modes(problem))
        later = {name for terms in by_modes for name in terms.coefficients}
        later |= set(coordinates.non_identified_scales(problem))
        self.scalars |= {name: self._plain(name) for name in problem.priors if name not in later}
        for terms in by_modes:
            self._declare_in_modes(terms)
        for name, length in self.likelihood.cells.innovations.items():
            if name not in values:
                values[name] = pm.Normal(name, shape=(length,))[None]
        centred = coordinates.partially_centred(problem)
        for name, variable in self.scalars.items():
            if name in problem.priors and name not in centred:
                values[name] = self._non_centred(name) if name in problem.pooled else variable[None]
        if (emulator := self.likelihood.equations.emulator) is not None:
            values[EMULATOR_ERROR] = pm.Normal(EMULATOR_ERROR, shape=(emulator.rank,))[None]
        for name, series in centred.items():
            values[name] = self._partially_centred(name, series)

    def _arguments(self, name: str) -> dict[str, Any]:
        """Those of a parameter's prior. They are `pm.Data` where they follow the data."""
        stated = self.problem.priors[name].arguments
        return {key: self.data.get(f"{name}_prior_{key}", each) for key, each in stated.items()}

    def _plain(self, name: str) -> Any:
        """The parameter, with its own prior."""
        prior, arguments = self.problem.priors[name], self._arguments(name)
        if not prior.truncated:
            return getattr(pm, prior.dist)(name, **arguments)
        low, high = (np.float64(end) if math.isfinite(end) else None for end in prior.support)
        if prior.dist == "Normal":
            return pm.TruncatedNormal(name, **arguments, lower=low, upper=high)
        # Confining the sampler truncates the prior, up to a constant.
        return getattr(pm, prior.dist)(
            name,
            **arguments,
            default_transform=pm.distributions.transforms.Interval(low, high),
            initval=float(prior.quantile(0.5)),
        )

    def _shifted(self, name: str, shift: Any) -> Any:
        """A normal variable, sampled as its sum with `shift`."""
        prior = self._arguments(name)
        return pm.Normal(auxiliary_name(name), prior["mu"] + shift, prior["sigma"]) - shift

    def _at_each_site(self, name: str, mean: Any = 0, sd: Any = None) -> Any:
        """The normal variable that is sampled in place of a pooled parameter's values."""
        shape = (len(self.problem.table.sites),)
        return pm.Normal(auxiliary_name(by_site_name(name)), mean, sd, shape=shape)

    def _non_centred(self, name: str) -> Any:
        """A pooled parameter at each site, from standard normal scores."""
        offsets = self.scalars[spread_name(name)] * self._at_each_site(name)
        value = links.moved(self.scalars[name], offsets, self.problem.priors[name].support, pt)
        return pm.Deterministic(by_site_name(name), value)

    def _partially_centred(self, name: str, series: Series) -> Any:
        """A pooled parameter at each site, sampled about its approximate posterior there."""
        prior, likelihood = self.problem.priors[name], self.likelihood

        def moments(shared: Values, *rest: Array) -> tuple[Array, Array]:
            return coordinates.approximate_posterior(
                prior, lambda own: likelihood.run({**shared, name: own})[series.output], *rest
            )

        spread = pt.as_tensor(self.scalars[spread_name(name)], dtype=float)
        mean = links.unbound(self.scalars[name], prior.support, pt)
        levels = self.data[f"{name}_site_levels"]
        centre, sd = pytensor.wrap_jax(moments)(
            likelihood.inputs(self.values), mean, spread, levels
        )
        linked = centre + sd * self._at_each_site(name, (mean - centre) / sd, spread / sd)
        return pm.Deterministic(by_site_name(name), links.bound(linked, prior.support, pt))

    def _declare_in_modes(self, terms: LinearTerms) -> None:
        """Standard normal innovations, sampled about their approximate posterior."""
        column, name = terms.series.column, terms.innovations.name
        modes = Modes(*(self.data[f"{column}_modes_{key}"] for key in Modes._fields))
        scale = self.scalars[terms.innovations.scale]
        fixed, typical = modes.variances[0], modes.variances[1]
        weight = (fixed + typical) / (fixed + self.scalars.get(terms.series.noise or "", 0.0) ** 2)
        precision = 1 + weight * scale**2 * modes.eigenvalues
        centre, root = weight * scale * modes.scores / precision, pt.sqrt(precision)
        # So that the modes, and with them the innovations, are standard normal.
        sampled = pm.Normal(
            auxiliary_name(name), -centre * root, root, shape=modes.scores.type.shape
        )
        amplitudes = centre + sampled / root
        innovations = (modes.eigenvectors * amplitudes).sum(axis=1)
        self.values[name] = pm.Deterministic(name, innovations)[None]
        shifts = scale * (modes.shifts * amplitudes).sum(axis=1)
        self.level_shifts[column] = shifts[0]
        for row, each in enumerate(terms.coefficients, 1):
            prior = self.problem.priors.get(each)
            if prior and prior.dist == "Normal" and not prior.truncated:
                self.scalars[each] = pm.Deterministic(each, self._shifted(each, shifts[row]))
            elif prior:
                self.scalars[each] = self._plain(each)
        first = 1 + len(terms.coefficients)
        for each, basis in terms.vectors.items():
            shift = shifts[first : first + len(basis)]
            first += len(basis)
            sampled = pm.Normal(auxiliary_name(each), shift, shape=(len(basis),))
            self.values[each] = pm.Deterministic(each, sampled - shift)[None]

    def _declare_as_level(self, name: str, series: Series, output: Any) -> None:
        """A non-identified scale and its value at each site, sampled as a series' log-level."""
        # [site]: the logarithm of all else that the level is a product of.
        shift = pt.log(output.mean(axis=-1) + 1e-100) + self.level_shifts.get(series.column, 0.0)
        for other in (*self.problem.model.output(series.output).scales, series.scale):
            if other in self.values:
                shift = shift + pt.log(self.values[other])
        log_scale = self._shifted(name, shift.mean())
        self.scalars[name] = pm.Deterministic(name, pt.exp(log_scale))
        if name in self.problem.pooled:
            levels = self._at_each_site(name, log_scale + shift, self.scalars[spread_name(name)])
            self.values[name] = pm.Deterministic(by_site_name(name), pt.exp(levels - shift))
        else:
            self.values[name] = self.scalars[name][None]

    def _observe(self, model: Any, raw: Values) -> None:
        """Declares each series and outside figure. PyMC takes only a bare `pm.Data` as observed."""
        arguments, about = self.likelihood.expectations(raw, self.values, self.data)
        for series in self.problem.series:
            column = series.column
            given, observed = arguments[column], model[f"{column}_data"]
            if series.family in families.OUT_OF_TRIALS:
                given["n"] = self.data[f"{column}_exposure"].astype("int64")
            if series.custom:
                _observe_custom(column, series.custom, given, observed)
            else:
                getattr(pm, series.family)(column, **given, observed=observed)
        for each in self.problem.evidence:
            mean = each.linked(self.scalars.get(each.about, about.get(each.about)), pt)
            sd, observed = self.data[f"{each.name}_sd"], model[f"{each.name}_data"]
            pm.Normal(each.name, mean, sd, observed=observed)


@dataclass(frozen=True, eq=False)
class Likelihood:
    """From parameter values, [site] or [1] if shared, to the distribution of the data."""

    problem: Problem
    equations: FitEquations
    cells: Cells

    def outputs(self, values: Values) -> Any:
        """Each output that the likelihood reads, [site, period]."""
        if not (values := self.inputs(values)):
            return {name: pt.constant(np.asarray(each)) for name, each in self.run({}).items()}
        return pytensor.wrap_jax(self.run)(values)

    def expectations(self, raw: Values, values: Values, data: Values) -> Any:
        """The arguments of each series' distribution, and the outputs that evidence is about."""
        problem = self.problem
        designs = {
            name: {key: data[f"{name}_design_{key}"] for key in design}
            for name, design in problem.discrepancy.designs(problem.timeline.fitted, ()).items()
        }
        exposures = {column: data[f"{column}_exposure"] for column in problem.observed}
        known = designs, data["design_reference"], exposures
        return pytensor.wrap_jax(self._expect)(raw, values, *known)

    def inputs(self, values: Values) -> dict[str, Array]:
        """Those of the values that the equations read."""
        inputs = (*self.problem.model_inputs, EMULATOR_ERROR)
        return {name: each for name, each in values.items() if name in inputs}

    def _with_fixed(self, values: Values) -> dict[str, Array]:
        fixed = {name: jnp.full(1, value) for name, value in self.problem.fixed.items()}
        return {**fixed, **values}

    def run(self, values: Values) -> dict[str, Array]:
        """As `outputs`, in JAX."""
        problem, times = self.problem, self.cells.times
        values = self._with_fixed(values)
        inputs = [name for name in (*problem.model_inputs, EMULATOR_ERROR) if name in values]
        shared = {name: values[name][0] for name in inputs if name not in problem.pooled}
        differing = {name: values[name] for name in inputs if name in problem.pooled}

        def one_site(own: Values) -> dict[str, Array]:
            outputs = self.equations.likelihood.run(Schedule({**shared, **own}), times)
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
