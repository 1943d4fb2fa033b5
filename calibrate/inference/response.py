"""From the equations' outputs to a site's outputs and series, for NumPy and JAX alike.

Values are [..., site] and outputs [..., site, period]; a site axis of length 1 serves all sites.
"""

from collections.abc import Callable
from typing import Any

from calibrate._core import links
from calibrate._core.arrays import Array, Values
from calibrate.inference.problem import Problem
from calibrate.model import families
from calibrate.model.observation import Series

# The sum of a series' latent components; None where it has none.
Effects = Callable[[Series], Array | None]


def scaled(problem: Problem, name: str, raw: Array, values: Values) -> Array:
    for scale in problem.model.output(name).scales:
        raw = raw * values[scale][..., None]
    return raw


def site_outputs(
    problem: Problem, raw: Values, values: Values, effects: Effects, xp: Any
) -> dict[str, Array]:
    """The outputs with the site's scales, and the discrepancy of a series that measures them."""
    outputs = {}
    for name, output in raw.items():
        outputs[name] = scaled(problem, name, output, values)
        series = _measuring(problem, name)
        if series is not None:
            outputs[name] = _with_discrepancy(series, outputs[name], effects, xp)
    return outputs


def level(
    problem: Problem, series: Series, outputs: Values, values: Values, effects: Effects, xp: Any
) -> Array:
    """The series' expected value for a unit of exposure."""
    result = outputs[series.output]
    if series.complement:
        result = 1 - result
    if series.scale:
        result = result * values[series.scale][..., None]
    if series.offset:
        result = result + values[series.offset][..., None]
    if series is _measuring(problem, series.output):
        return result
    return _with_discrepancy(series, result, effects, xp)


def noise(series: Series, values: Values) -> dict[str, Array]:
    return {name: values[name][..., None] for name in series.noise_parameters}


def _measuring(problem: Problem, output: str) -> Series | None:
    direct = (s for s in problem.series if s.direct and s.output == output and not s.complement)
    return next(direct, None)


def _with_discrepancy(series: Series, value: Array, effects: Effects, xp: Any) -> Array:
    effect = effects(series)
    return value if effect is None else links.moved(value, effect, families.support(series), xp)
