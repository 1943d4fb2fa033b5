"""A model as a forward function: from parameter values to outputs over time."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from calibrate._core.arrays import Array, Floats, Values
from calibrate._core.distributions import Prior, stream
from calibrate._core.errors import InputError, unknown
from calibrate._core.numerics import jax, jnp
from calibrate._core.words import counted
from calibrate._core.workers import parallel_map
from calibrate.forecast.running import require_finite
from calibrate.inference import step
from calibrate.inference.unknowns import central_value, with_study_values
from calibrate.model.definition import Parameter
from calibrate.model.equations import Equations, Region, Schedule, equations_for_fit
from calibrate.sensitivity.factors import model_factors
from calibrate.simulators.jax_simulator import JaxSimulator
from calibrate.simulators.vectors import vectors_among
from calibrate.study.study import Study


class Forward:
    """A model as a function from parameter values to outputs over time.

    `calibrate.forward` makes one. It works under `jax.grad`, `jit` and `vmap`, and gives each
    output at its `times`. A value outside a parameter's bounds is refused, and under JAX or PyMC
    gives NaN, so keep your priors inside them. Give a name with spaces as `f(**{"A b": 3.0})`.

    A function that JAX cannot trace is called once a run. Its gradient is by central differences,
    which take two runs a parameter and see nothing of a jump. A stochastic function gives the mean
    of 32 fixed seeds. An integrator's step is checked once, over `salib_problem`'s first ranges.
    """

    def __init__(
        self,
        study: Study,
        times: Floats,
        factors: str | Sequence[str] | None,
        fitted: Mapping[str, float],
        *,
        as_fitted: bool,
    ) -> None:
        """With `as_fitted`, it is the function that a fit's likelihood evaluates.

        The `fitted` values are defaults in place of the study's.
        """
        self.times, self._study, self._factors = times, study, factors
        read = [each for each in study.model.parameters if each.role != "observation"]
        valued = [
            each
            for each in read
            if each.prior
            or each.default is not None
            or each.role == "setting"
            or each.name in study.settings.parameters
        ]
        self._parameters: dict[str, Parameter] = {each.name: each for each in read}
        known = with_study_values(study, valued, strict=False)
        self._parameters |= known
        self._values = {name: central_value(each) for name, each in known.items()} | dict(fitted)
        self._vectors = vectors_among(self._parameters)
        self._outputs = [each.name for each in study.model.outputs]
        self._bounds = {name: each.bounds for name, each in self._parameters.items()}
        self._equations = self._fitted() if as_fitted else self._refined()
        self._compiled: dict[tuple[str, ...], Any] = {}

    @property
    def defaults(self) -> dict[str, Any]:
        """The value that each parameter has unless it is given."""
        values: dict[str, Any] = {
            name: value
            for name, value in self._values.items()
            if self._parameters[name].role != "setting"
        }
        for name, elements in self._vectors.items():
            if set(elements) <= set(values):
                values[name] = np.array([values.pop(each) for each in elements])
        return values

    def __call__(self, **values: Array) -> dict[str, Array]:
        """Each output as a JAX array over the times. A run that fails gives NaN."""
        given = self._by_element(values)
        for name, value in given.items():
            if not isinstance(value, jax.core.Tracer):
                self._require_within_bounds(name, np.asarray(value))
        if (names := tuple(sorted(given))) not in self._compiled:
            self._compiled[names] = jax.jit(self._run)
        found = self._compiled[names]({n: jnp.asarray(each, float) for n, each in given.items()})
        return {name: found[name] for name in (*self._outputs, *self._study.derived)}

    def pymc(self, **values: Any) -> dict[str, Any]:
        """The outputs as PyTensor tensors, for a PyMC model of your own.

        Parameters
        ----------
        **values
            PyMC variables or numbers, by parameter. They broadcast together, as with a value for
            each site, and each combination is one run. A vector parameter has its elements last.

        Returns
        -------
        dict of tensors
            Each output as [..., time].

        Examples
        --------
        >>> import pymc as pm
        >>> with pm.Model():
        ...     fines = pm.Uniform("fines", 1.2, 1.5, shape=3)
        ...     by_site = calibrate.forward("supervision", [0, 1]).pymc(k_1=fines)["noncompliance"]
        """
        from calibrate.inference.pymc_model.jax_model import JaxOp
        from calibrate.inference.quiet_pymc import pt

        tensors = {name: pt.as_tensor(each) for name, each in values.items()}
        for name in tensors.keys() & self._vectors.keys():
            tensors[name] = pt.moveaxis(pt.atleast_1d(tensors[name]), -1, 0)
        given = self._by_element(tensors, extra=None)
        for name, value in given.items():
            if isinstance(value, pt.TensorConstant):
                self._require_within_bounds(name, value.data)
        derived = self._study.derived
        names = [*self._outputs, *derived]
        points = pt.stack(pt.broadcast_arrays(*given.values() or [pt.zeros(())]), axis=-1)
        shape = (*points.type.shape[:-1], len(names), len(self.times))
        runs = JaxOp(partial(self._stacked, tuple(given), names), shape)(points)
        single = [name for name, each in derived.items() if each.is_single]
        return {
            name: runs[..., at, 0 if name in single else slice(None)]
            for at, name in enumerate(names)
        }

    @cached_property
    def salib_problem(self) -> dict[str, Any]:
        """Uniform factors, over each lever's range or each prior's central 90%. You may edit it.

        A lever of whole numbers reaches nearly a half beyond each end, so all are equally likely.
        """
        priors = self._priors(self._factors)
        bounds = list(map(_span, priors.values()))
        return {"num_vars": len(priors), "names": list(priors), "bounds": bounds}

    def batch(self, design: Floats | pd.DataFrame | Mapping[str, Floats]) -> dict[str, Floats]:
        """Many runs at once. Any that fails is an error, as SALib would give indices of 0.

        Parameters
        ----------
        design : array, DataFrame or dict
            A row for each run. An array's columns are those of `salib_problem`.

        Returns
        -------
        dict of arrays
            Each output as [run, time].

        Examples
        --------
        >>> runs = calibrate.forward("supervision", [0, 1]).batch({"k_1": [1.2, 1.5]})
        """
        if not isinstance(design, pd.DataFrame | Mapping):
            names, design = self.salib_problem["names"], np.asarray(design, float)
            if design.ndim != 2 or design.shape[1] != len(names):
                raise InputError(
                    f"the design has shape {design.shape}; give a row for each run, with the "
                    f"columns {', '.join(names)}, or a DataFrame of any parameters"
                )
            design = dict(zip(names, design.T, strict=True))
        columns = {str(name): np.asarray(each, float) for name, each in design.items()}
        given = self._by_element({name: each.T for name, each in columns.items()}, extra=1)
        lengths = {len(each) for each in given.values()}
        runs = max(lengths, default=0)
        if len(lengths) > 1 or not runs:
            raise InputError("the design's columns are empty or differ in length; give one a run")
        for name, column in given.items():
            self._require_within_bounds(name, column)
        values = {name: np.full(runs, value) for name, value in self._values.items()} | given
        size, equations = 8 * self._equations.batching.chunk, self._equations
        pieces = (
            Schedule({name: each[first : first + size] for name, each in values.items()})
            for first in range(0, runs, size)
        )
        work = partial(equations.run_many, times=self.times, outputs=self._outputs)
        parts = list(parallel_map(work, list(pieces), threads=equations.batching.threadsafe))
        outputs = {name: np.concatenate([part[name] for part in parts]) for name in self._outputs}
        require_finite(outputs, values, equations, self.times)
        for name, derived in self._study.derived.items():
            found = derived.of_runs(outputs)
            outputs[name] = found[:, 0] if derived.is_single else found
        return outputs

    def __repr__(self) -> str:
        return f"<Forward {self._study.model.name}: {', '.join(self._outputs)}>"

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_compiled": {}}

    def _run(self, given: Values) -> dict[str, Array]:
        values = {name: jnp.asarray(value, float) for name, value in self._values.items()}
        # A value that was built into the equations may have been set anew since.
        static = self._equations.static if isinstance(self._equations, JaxSimulator) else {}
        reset = [name for name, value in static.items() if self._values.get(name, value) != value]
        equations = self._equations.traceable([*given, *reset])
        found = equations.run(Schedule({**values, **given}), self.times)
        # Outside its bounds a model means nothing, and a sampler must not go there.
        ends = ((value, *self._bounds[name]) for name, value in given.items())
        inside = jnp.array([(low <= value) & (value <= high) for value, low, high in ends]).all()
        outputs = {
            name: jnp.where(inside, jnp.broadcast_to(found[name], len(self.times)), jnp.nan)
            for name in self._outputs
        }
        derived = self._study.derived
        return outputs | {name: each.of_run(outputs, jnp) for name, each in derived.items()}

    def _stacked(self, given: Sequence[str], outputs: Sequence[str], points: Array) -> Array:
        """[..., output, time] from [..., parameter]."""

        def one(point: Array) -> Array:
            found = self._run(dict(zip(given, point, strict=False)))
            return jnp.stack([jnp.broadcast_to(found[name], len(self.times)) for name in outputs])

        return jnp.vectorize(one, signature="(p)->(o,t)")(points)

    def _by_element(self, values: Values, extra: int | None = 0) -> dict[str, Array]:
        """The values with vectors taken apart, and checked. Each has `extra` last axes, or any."""
        given: dict[str, Array] = {}
        for name, value in values.items():
            if name not in (known := [*self.defaults, *self._vectors, *self._parameters]):
                if name in self._study.options:
                    raise InputError(f'"{name}" is an option; give it to calibrate.forward')
                raise unknown(f"parameter of {self._study.model.name}", name, dict.fromkeys(known))
            names = self._vectors.get(name)
            value = jnp.asarray(value) if isinstance(value, list | tuple) else value
            shape = value.type.shape if hasattr(value, "type") else np.shape(value)
            own = shape[: bool(names) if extra is None else len(shape) - extra]
            if own not in ([(len(names),), (None,)] if names else [()]):
                wanted = counted(len(names), "number") if names else "one number"
                raise InputError(
                    f"{name} has shape {shape}; give {wanted} for a run. For many runs, use "
                    "jax.vmap or batch"
                )
            given |= {each: value[at] for at, each in enumerate(names)} if names else {name: value}
        if missing := self._parameters.keys() - self._values.keys() - given.keys():
            raise InputError(f'"{min(missing)}" has no default; give it a value')
        return given

    def _require_within_bounds(self, name: str, values: Floats) -> None:
        low, high = self._bounds[name]
        outside = values[~((low <= values) & (values <= high))]
        if outside.size:
            raise InputError(f"{name} = {outside[0]:g} is out of range; use {low:g} to {high:g}")

    def _priors(self, factors: str | Sequence[str] | None) -> dict[str, Prior]:
        found = model_factors(self._study, self._parameters, factors)
        inputs = (each for factor in found for each in factor.members or [factor])
        return {each.name: each.prior for each in inputs if each.prior}

    def _refined(self) -> Equations:
        """With a step that is fine enough over the model's usual factors."""
        equations = self._study.model.equations(self._study.options)
        if not step.refinable(equations):
            return equations
        values = {name: np.full(256, value) for name, value in self._values.items()}
        for name, prior in self._priors(self._factors).items():
            low, high = _span(prior)
            values[name] = stream(0, "step", name).uniform(low, high, 256)
        return step.fine_enough(equations, values, self.times, self._outputs)

    def _fitted(self) -> Equations:
        priors: Mapping[str, Prior] = self._priors("all")
        reach = {name: tuple(prior.quantile([1e-3, 1 - 1e-3])) for name, prior in priors.items()}
        fixed = {name: value for name, value in self._values.items() if name not in priors}
        region = Region(priors, fixed, reach, self.times, tuple(self._outputs))
        found = equations_for_fit(self._study.model.equations(self._study.options), region)
        if found.emulator:
            self._bounds |= found.emulator.domain.ranges
        return found.likelihood


def _span(prior: Prior) -> list[float]:
    ends: Collection[float] = prior.quantile([0, 1] if prior.dist == "Uniform" else [0.05, 0.95])
    return [float(end) for end in ends]
