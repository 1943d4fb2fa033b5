"""Partial centring of a pooled parameter whose value at each site a series pins down.

Precise data fix each site's output, so a move in any shared parameter needs a matching move at
every site. Each site's value is therefore sampled about its approximate posterior, given the shared
ones. This changes the coordinates alone: the posterior is exact even if the guess is poor.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from calibrate._core import links
from calibrate._core.arrays import Array, Floats
from calibrate._core.distributions import Prior
from calibrate.inference.problem import Problem
from calibrate.model.observation import Series

# The equations are run at the nodes, and a spline fills in the finer grid. Both are in prior SDs.
_NODES, _GRID = np.linspace(-5, 5, 10), np.linspace(-5, 5, 40)


def pinned(problem: Problem) -> dict[str, Series]:
    """The one pooled parameter of the equations, with counts that have no scale to absorb it."""
    names = [name for name in problem.pooled if name in problem.model_inputs]
    pins = (
        series
        for series in problem.series
        if series.family in ("Poisson", "NegativeBinomial")
        and not (series.scale or series.offset or series.complement)
        and not problem.model.output(series.output).scales
    )
    series = next(pins, None)
    if series is None or len(names) != 1 or names[0] in problem.data_driven:
        return {}
    return {names[0]: series}


def site_levels(problem: Problem, series: Series) -> Floats:
    """[2, site]: the logarithm of each site's mean level, and the precision of that."""
    observed = problem.observed[series.column]
    seen = np.isfinite(observed)
    exposure = np.where(seen, problem.exposure(series)[:, : seen.shape[1]], 0).sum(axis=1)
    total, periods = np.nansum(observed, axis=1) + 0.5, seen.sum(axis=1)
    level = np.log(total / (series.factor * np.where(periods > 0, exposure, 1)))
    prior = problem.priors.get(series.noise or "")
    noise = prior.quantile(0.5) if prior else problem.fixed.get(series.noise or "", 0.0)
    return np.array([level, periods / (periods / total + noise**2 + (periods == 0))])


def approximate_posterior(
    prior: Prior, output: Callable[[Array], Array], mean: Array, spread: Array, levels: Array
) -> tuple[Array, Array]:
    """Each site's mean and SD on the link scale, by quadrature.

    `output` gives [value, period] for values of the parameter, and `mean` is on the link scale.
    """
    from scipy.interpolate import CubicSpline

    low, high = links.unbound(prior.quantile([0.16, 0.84]), prior.support)
    nodes, grid = ((low + high + (high - low) * each) / 2 for each in (_NODES, _GRID))
    at_nodes = jnp.log(output(links.bound(nodes, prior.support)).mean(axis=-1) + 1e-100)
    logs = CubicSpline(nodes, np.eye(len(nodes)))(grid) @ at_nodes
    # The grid can show no more precision than its spacing.
    precisions = levels[1] / (1 + levels[1] * jnp.mean(jnp.diff(logs) ** 2) / 2)
    variance = spread**2 + (grid[1] - grid[0]) ** 2 / 2
    weights = jax.nn.softmax(
        -precisions * (logs[:, None] - levels[0]) ** 2 / 2
        - (grid[:, None] - mean) ** 2 / (2 * variance),
        axis=0,
    )
    centres = grid @ weights
    return centres, jnp.sqrt(grid**2 @ weights - centres**2 + 1e-4)
