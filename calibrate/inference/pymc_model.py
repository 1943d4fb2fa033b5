"""The PyMC model around the JAX equations.

Everything that comes from the data is `pm.Data`, so a compiled sampler serves other data of the
same shape, and a backtest takes nothing from the periods that it holds out.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.transforms import Interval

from calibrate import families, links, response
from calibrate.arrays import Array, Integers, Values
from calibrate.discrepancy import trend_names
from calibrate.distributions import Prior
from calibrate.equations import EMULATOR_ERROR, FitEquations, Schedule
from calibrate.numerics import jax, jnp
from calibrate.observation import Evidence, Series
from calibrate.problem import Problem
from calibrate.unknowns import by_site_name, spread_name

_LINKS = {"identity": (np.asarray, pt.identity), "log": (np.log, pt.log), "atanh": (np.arctanh, pt.arctanh)}


@dataclass(frozen=True, eq=False)
class Layout:
    """Which cells of [site, period] each series' observed variable holds."""

    cells: Mapping[str, tuple[Integers, ...]]

    @classmethod
    def of(cls, problem: Problem) -> "Layout":
        return cls({name: np.nonzero(np.isfinite(each)) for name, each in problem.observed.items()})

    def data(self, problem: Problem) -> dict[str, Array]:
        """The value of each `pm.Data`. A cell that `problem` lacks gets a stand-in."""
        timeline = problem.timeline
        design = problem.discrepancy.design(timeline.fitted)
        data: dict[str, Array] = {f"design_{name}": value for name, value in design.items()}
        nearest = np.abs(timeline.positions[: timeline.fitted] - problem.discrepancy.reference)
        data["design_reference"] = np.eye(1, timeline.fitted, int(nearest.argmin()))[0]
        for series in problem.series:
            cells, whole = self.cells[series.column], series.family in families.COUNTS
            observed = np.nan_to_num(problem.observed[series.column][cells], nan=0 if whole else 1)
            data[f"{series.column}_data"] = observed.astype(np.int64 if whole else float)
            data[f"{series.column}_exposure"] = np.nan_to_num(problem.exposure(series)[cells], nan=1)
        for each in problem.evidence:
            data[f"{each.name}_data"] = _LINKS[each.link][0](np.float64(each.value))
            data[f"{each.name}_sd"] = np.float64(each.sd)
        for name in problem.data_driven:
            for argument, value in problem.priors[name].arguments.items():
                data[f"{name}_prior_{argument}"] = np.float64(value)
        return data

    def weights(self, problem: Problem) -> dict[str, Array]:
        """1 where `problem` has the cell, and 0 where it is held out."""
        return {
            name: np.isfinite(problem.observed[name][cells]).astype(float)
            for name, cells in self.cells.items()
        }


def anchored(problem: Problem) -> dict[str, Series]:
    """The scales that are sampled as a product with their output."""
    found: dict[str, Series] = {}
    for series in problem.series:
        prior = problem.priors.get(series.anchor or "")
        if series.anchor and prior and prior.dist == "LogNormal" and not prior.truncated:
            found.setdefault(series.anchor, series)
    return found


def build_model(problem: Problem, equations: FitEquations) -> Any:
    # The graph runs in JAX, so nothing here should need a C compiler.
    with pytensor.config.change_flags(cxx=""), pm.Model() as model:
        _Builder(problem, equations, model).build()
    return model


class _Builder:
    def __init__(self, problem: Problem, equations: FitEquations, model: Any) -> None:
        self.problem, self.equations, self.model = problem, equations, model
        self.layout = Layout.of(problem)
        self.data = {
            name: pt.specify_shape(pm.Data(name, value), np.shape(value))
            if np.ndim(value)
            else pm.Data(name, value)
            for name, value in self.layout.data(problem).items()
        }
        self.sites = len(problem.table.sites)
        # Each is [site], or [1] where all sites share it.
        self.values: dict[str, Any] = {}
        self.population: dict[str, Any] = {}

    def build(self) -> None:
        problem = self.problem
        anchors = anchored(problem)
        for name, prior in problem.priors.items():
            if name not in anchors:
                self.population[name] = self._prior(name, prior)
        for name, variable in self.population.items():
            self.values[name] = self._by_site(name) if name in problem.pooled else variable[None]
        for series in problem.series:
            if series.trend:
                name = trend_names(series)[-1]
                self.values[name] = pm.Normal(name, shape=(problem.discrepancy.fitted_steps, 2))[None]
        if self.equations.emulator is not None:
            scores = pm.Normal(EMULATOR_ERROR, shape=(self.equations.emulator.rank,))
            self.values[EMULATOR_ERROR] = scores[None]
        raw = pytensor.wrap_jax(self._run)(self.values)
        for name, series in anchors.items():
            self._anchor(name, series, raw[series.output])
        arguments, about = pytensor.wrap_jax(self._expect)(raw, self.values, self.data)
        for series in problem.series:
            given = arguments[series.column]
            if series.family in families.OUT_OF_TRIALS:
                given["n"] = self.data[f"{series.column}_exposure"].astype("int64")
            observed = self.model[f"{series.column}_data"]
            getattr(pm, series.family)(series.column, **given, observed=observed)
        for each in problem.evidence:
            self._observe(each, self.population.get(each.about, about.get(each.about)))

    def _arguments(self, name: str, prior: Prior) -> dict[str, Any]:
        return {
            argument: self.data.get(f"{name}_prior_{argument}", value)
            for argument, value in prior.arguments.items()
        }

    def _prior(self, name: str, prior: Prior) -> Any:
        arguments = self._arguments(name, prior)
        if not prior.truncated:
            return getattr(pm, prior.dist)(name, **arguments)
        low, high = (np.float64(end) if math.isfinite(end) else None for end in prior.support)
        if prior.dist == "Normal":
            return pm.TruncatedNormal(name, **arguments, lower=low, upper=high)
        # Confining the sampler truncates the prior, up to a constant.
        return getattr(pm, prior.dist)(
            name,
            **arguments,
            default_transform=Interval(low, high),
            initval=float(prior.quantile(0.5)),
        )

    def _spread(self, name: str) -> Any:
        spread = spread_name(name)
        return self.population.get(spread, self.problem.fixed.get(spread))

    def _by_site(self, name: str) -> Any:
        offsets = self._spread(name) * pm.Normal(f"{name}_site_score", shape=(self.sites,))
        value = links.moved(self.population[name], offsets, self.problem.priors[name].support, pt)
        return pm.Deterministic(by_site_name(name), value)

    def _anchor(self, name: str, series: Series, raw: Any) -> None:
        """log(scale) ~ Normal is written as log(scale × output) ~ Normal, shifted to match."""
        shift = pt.log(raw.mean(axis=-1) + 1e-100)
        for other in (*self.problem.model.output(series.output).scales, series.scale):
            if other in self.values:
                shift = shift + pt.log(self.values[other])
        prior = self._arguments(name, self.problem.priors[name])
        product = pm.Normal(f"{name}_product", prior["mu"] + shift.mean(), prior["sigma"])
        log_scale = product - shift.mean()
        self.population[name] = pm.Deterministic(name, pt.exp(log_scale))
        self.values[name] = self.population[name][None]
        if name in self.problem.pooled:
            products = pm.Normal(
                f"{name}_site_product", log_scale + shift, self._spread(name), shape=(self.sites,)
            )
            self.values[name] = pm.Deterministic(by_site_name(name), pt.exp(products - shift))

    def _observe(self, evidence: Evidence, value: Any) -> None:
        pm.Normal(
            evidence.name,
            _LINKS[evidence.link][1](value),
            self.data[f"{evidence.name}_sd"],
            observed=self.model[f"{evidence.name}_data"],
        )

    def _with_fixed(self, values: Values) -> dict[str, Array]:
        return {name: jnp.full(1, value) for name, value in self.problem.fixed.items()} | dict(values)

    def _run(self, values: Values) -> dict[str, Array]:
        problem = self.problem
        times = problem.times[: problem.timeline.fitted]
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

    def _expect(self, raw: Values, values: Values, data: Values) -> tuple[Any, Any]:
        problem, values = self.problem, self._with_fixed(values)
        design = {name.removeprefix("design_"): value for name, value in data.items()}
        outputs = response.site_outputs(problem, raw, values, design, jnp)
        grid = (self.sites, problem.timeline.fitted)
        arguments = {}
        for series in problem.series:
            cells = self.layout.cells[series.column]

            def at_cells(array: Array, cells: Any = cells) -> Array:
                if array is None or array.size == 1:
                    return array if array is None else array.reshape(())
                full = jnp.broadcast_to(array, grid)
                return full.ravel() if len(cells[0]) == full.size else full[cells]

            level = at_cells(response.level(problem, series, outputs, values, design, jnp))
            arguments[series.column] = families.arguments(
                series,
                jnp.broadcast_to(level, cells[0].shape),
                data[f"{series.column}_exposure"],
                at_cells(response.noise(series, values)),
                jnp,
            )
        about = {
            each.about: (outputs[each.about] @ design["reference"]).mean()
            for each in problem.evidence
            if each.about not in problem.parameters
        }
        return arguments, about
