"""The stocks integrated by the paper's Euler steps, at the inputs' means or with their noise."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from calibrate._core.arrays import Array, Floats, Integers, Values
from calibrate._core.programs import Program
from calibrate.model import Equations, Integrator, Options, Schedule, Stochastic

from . import flows
from .flows import Drivers, Stocks
from .published import ITEMS

PAPER_STEP = 0.25


def equations(options: Options) -> Equations:
    """The same under either reading, which only sets parameters."""
    return Climate()


class Climate(Stochastic):
    """The five stocks by Euler's method, whose step is a part of the paper's model."""

    self_contained = extensible = True

    def __init__(self, step: float = PAPER_STEP) -> None:
        self.step = step

    @property
    def integrator(self) -> Integrator:
        return Integrator(self.step, lambda: Climate(self.step / 2))

    def run(self, schedule: Schedule, times: Floats) -> dict[str, Array]:
        at = schedule.blend(lambda values: flows.drivers(values, flows.paper_answers(), {}))
        return _integrate(schedule.values, lambda number: at(number * self.step), self.step, times)

    def run_noisy(self, values: Values, seeds: Integers, times: Floats) -> dict[str, Floats]:
        runs = _noisy_runs(self.step, tuple(times.tolist()))
        chunk, parts = self.batching.chunk, []
        for first in range(0, len(seeds), chunk):
            # The last chunk repeats its last run, so that all are of the one compiled size.
            rows = np.minimum(np.arange(first, first + chunk), len(seeds) - 1)
            parts.append(runs({name: value[rows] for name, value in values.items()}, seeds[rows]))
        return {
            name: np.concatenate([part[name] for part in parts])[: len(seeds)] for name in parts[0]
        }


def _initial(values: Values) -> Stocks:
    one = jnp.ones_like(values["leading_0"])
    return Stocks(values["leading_0"], values["management_0"], one, one, one)


def _at_steps(path: Array, steps: Floats) -> Array:
    """The path, which has a value at each whole step, interpolated linearly."""
    before, after = np.floor(steps).astype(int), np.ceil(steps).astype(int)
    if (before == after).all():
        return path[before]
    return path[before] + steps % 1 * (path[after] - path[before])


def _integrate(
    values: Values, drivers_at: Callable[[Array], Drivers], step: float, times: Floats
) -> dict[str, Array]:
    """The stocks and indicators at `times`. `drivers_at` takes the number of a step."""

    def advance(stocks: Stocks, number: Array) -> tuple[Stocks, Stocks]:
        return flows.advance(stocks, drivers_at(number), step), stocks

    steps = np.round(np.asarray(times) / step, 9)
    _, path = lax.scan(advance, _initial(values), np.arange(math.ceil(steps.max()) + 1))
    stocks = Stocks(*(_at_steps(each, steps) for each in path))
    given = drivers_at(np.floor(steps).astype(int))
    return stocks._asdict() | flows.indicators(stocks, given)._asdict()


@lru_cache(maxsize=8)
def _noisy_runs(step: float, times: tuple[float, ...]) -> Program:
    return Program(jax.vmap(partial(_noisy_run, step, times)), f"noisy climate {step} {times}")


def _noisy_run(
    step: float, times: tuple[float, ...], values: Values, seed: Array
) -> dict[str, Array]:
    """One run with Table 8's random inputs drawn afresh at every step."""
    shapes = {item: shape for items in ITEMS.values() for item, shape in items.items()}
    count = math.ceil(max(times) / step) + 1
    answer_key, jitter_key = jax.random.split(jax.random.key(seed))
    chances = jax.random.uniform(answer_key, (count, len(shapes))).T
    answers = {
        item: _answer(u, shape) for (item, shape), u in zip(shapes.items(), chances, strict=True)
    }
    jitter = jax.random.normal(jitter_key, (count, len(flows.JITTER))).T
    drawn = flows.drivers(values, answers, dict(zip(flows.JITTER, jitter, strict=True)))
    each_step = Drivers(*(jnp.broadcast_to(each, count) for each in drawn))
    return _integrate(
        values, lambda n: Drivers(*(each[n] for each in each_step)), step, np.array(times)
    )


def _answer(chance: Array, shape: tuple[int, ...]) -> Array:
    """The quantile of a uniform or a triangular distribution."""
    if len(shape) == 2:
        return shape[0] + chance * (shape[1] - shape[0])
    low, mode, high = shape
    rising = low + jnp.sqrt(chance * (high - low) * (mode - low))
    falling = high - jnp.sqrt((1 - chance) * (high - low) * (high - mode))
    return jnp.where(chance < (mode - low) / (high - low), rising, falling)
