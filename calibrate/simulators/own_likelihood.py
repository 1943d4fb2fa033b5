"""A user's own log-likelihood for an output, in `jax.numpy` or in NumPy and SciPy."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from calibrate._core.arrays import Array, Floats, Values
from calibrate._core.errors import InputError
from calibrate.simulators.program import isolated

_EMPTY = inspect.Parameter.empty


@dataclass(frozen=True)
class OwnLikelihood:
    """`loglik(observed, output, **parameters)`, with `draw(rng, output, **parameters)` if given."""

    place: str
    loglik: Callable[..., Any]
    sampler: Callable[..., Any] | None

    @cached_property
    def parameters(self) -> dict[str, float | None]:
        """With their defaults."""
        arguments = list(inspect.signature(self.loglik).parameters.values())
        if len(arguments) < 2:
            raise InputError(f"{self.place}: write it as loglik(observed, output, sigma=1.0)")
        return {
            each.name: None if each.default is _EMPTY else float(each.default)
            for each in arguments[2:]
            if each.default is _EMPTY or type(each.default) in (int, float)
        }

    @property
    def can_draw(self) -> bool:
        return self.sampler is not None

    def log_density(self, observed: Array, output: Array, values: Values) -> Array:
        """Of each value, in JAX."""
        from calibrate._core.numerics import jax, jnp
        from calibrate.simulators.differences import called_back, differenced

        columns = jnp.broadcast_arrays(observed, output, *(values[n] for n in self.parameters))
        try:
            return jax.jit(self._of_columns)(columns)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
            # It is written in NumPy. Each value's term depends on its own row alone.
            term = called_back(lambda rows: self._of_columns(rows.T), ())
            floors = np.array([np.nan, *[1e-2] * (len(columns) - 1)])
            rows = jnp.stack(columns, axis=-1)
            return jax.vmap(lambda row: differenced(term, row, floors, central=True))(rows)

    def draw(
        self, output: Floats, values: Mapping[str, Floats], rng: np.random.Generator
    ) -> Floats:
        """Without a `draw`, the output itself."""
        output, *columns = np.broadcast_arrays(output, *(values[n] for n in self.parameters))
        if self.sampler is None:
            return output
        with isolated():
            drawn = self.sampler(rng, output, **dict(zip(self.parameters, columns, strict=True)))
        return np.asarray(drawn, float)

    def try_on(self, observed: Floats) -> None:
        """Raises InputError unless each function gives one number for each value."""
        given = {
            name: np.full(len(observed), each or 0.5) for name, each in self.parameters.items()
        }
        calls: dict[str, Callable[[], Array]] = {
            "loglik": lambda: self._of_columns([observed, observed, *given.values()]),
            "draw": lambda: self.draw(observed, given, np.random.default_rng(0)),
        }
        for name, call in calls.items():
            try:
                shape = np.shape(call())
            except Exception as error:
                raise InputError(
                    f"{self.place}: {name} raised {type(error).__name__}: {error}; all of its "
                    "arguments are arrays of one shape"
                ) from error
            if shape != observed.shape:
                raise InputError(
                    f"{self.place}: {name} gave shape {shape} for {len(observed)} values; return "
                    "one number for each, and do not add them up"
                )

    def _of_columns(self, columns: Any) -> Array:
        observed, output, *rest = columns
        with isolated():
            return self.loglik(observed, output, **dict(zip(self.parameters, rest, strict=True)))
