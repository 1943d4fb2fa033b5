"""The stocks integrated by the paper's Euler steps, at the inputs' means or with their noise."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from calibrate._core.arrays import Array, Floats, Integers, Values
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
        self.step, self._noisy = step, _Noisy(step)

    @property
    def integrator(self) -> Integrator:
        return Integrator(self.step, lambda: Climate(self.step / 2))

    def run(self, schedule: Schedule, times: Floats) -> dict[str, Array]:
        at = schedule.blend(lambda values: flows.drivers(values, flows.paper_answers(), {}))
        return _integrate(schedule.values, lambda number: at(number * self.step), self.step, times)

    def run_noisy(self, values: Values, seeds: Integers, times: Floats) -> dict[str, Floats]:
        outputs = *Stocks._fields, *flows.Indicators._fields
        return self._noisy.run_many(Schedule({**values, "seed": seeds}), times, outputs)


class _Noisy(Equations):
    """Runs with Table 8's random inputs drawn afresh at every step, from the value `seed`."""

    self_contained = True

    def __init__(self, step: float) -> None:
        self.step = step

    def run(self, schedule: Schedule, times: Floats) -> dict[str, Array]:
        values = schedule.values
        shapes = {item: shape for items in ITEMS.values() for item, shape in items.items()}
        count = math.ceil(max(times) / self.step) + 1
        answer_key, jitter_key = jax.random.split(jax.random.key(values["seed"]))
        chances = jax.random.uniform(answer_key, (count, len(shapes))).T
        answers = {item: _answer(u, shapes[item]) for item, u in zip(shapes, chances, strict=True)}
        jitter = jax.random.normal(jitter_key, (count, len(flows.JITTER))).T
        drawn = flows.drivers(values, answers, dict(zip(flows.JITTER, jitter, strict=True)))
        steps = [jnp.broadcast_to(each, count) for each in drawn]
        return _integrate(values, lambda n: Drivers(*(each[n] for each in steps)), self.step, times)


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


def _answer(chance: Array, shape: tuple[int, ...]) -> Array:
    """The quantile of a uniform or a triangular distribution."""
    if len(shape) == 2:
        return shape[0] + chance * (shape[1] - shape[0])
    low, mode, high = shape
    rising = low + jnp.sqrt(chance * (high - low) * (mode - low))
    falling = high - jnp.sqrt((1 - chance) * (high - low) * (high - mode))
    return jnp.where(chance < (mode - low) / (high - low), rising, falling)
