"""Gaussian process regression. It needs only hundreds of runs, and suits smooth models."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from calibrate._core.arrays import Array, Floats
from calibrate._core.progress import bar

_STEPS = 40
# Length scales are chosen on this many runs, as the cost grows with the cube.
_TUNING_RUNS = 400
_LEAST_NUGGET = 1e-10
_LEAST_PATTERN = 1e-5


def predict(weights: Mapping[str, Floats], inputs: Array, xp: Any) -> Array:
    """The posterior mean: a linear trend plus the kernel's terms. `xp` is NumPy or `jax.numpy`."""
    covariance = _squared_exponential(inputs * weights["rates"], weights["centres"], xp)
    plane = weights["level"] + inputs @ weights["slopes"]
    return plane + covariance @ weights["amounts"] @ weights["patterns"]


def train(inputs: Floats, targets: Floats) -> dict[str, Floats]:
    """Fits one squared-exponential kernel to the targets' principal components.

    The inputs run from -1 to 1, and the targets have unit variance.
    """
    from scipy import linalg

    design = np.column_stack([np.ones(len(inputs)), inputs])
    plane = np.linalg.lstsq(design, targets)[0]
    rest = targets - design @ plane
    # A long series has few patterns, and each one costs time in every gradient.
    _, sizes, patterns = np.linalg.svd(rest, full_matrices=False)
    patterns = patterns[sizes >= _LEAST_PATTERN * sizes[0]]
    rest = rest @ patterns.T
    rates = _inverse_length_scales(inputs[:_TUNING_RUNS], rest[:_TUNING_RUNS])
    centres = inputs * rates
    values, vectors = linalg.eigh(_squared_exponential(centres, centres, np), driver="evd")
    projected, squares = vectors.T @ rest, np.square(vectors)

    def with_nugget(nugget: float) -> tuple[float, Floats]:
        """The leave-one-out error, which has a closed form, and each centre's amounts."""
        inverse = 1 / (np.maximum(values, 0) + nugget)
        amounts = vectors @ (inverse[:, None] * projected)
        return float(np.mean(np.square(amounts / (squares @ inverse)[:, None]))), amounts

    _, amounts = min(map(with_nugget, np.geomspace(_LEAST_NUGGET, 1, 11)), key=lambda fit: fit[0])
    return {
        "rates": rates,
        "centres": centres,
        "amounts": amounts,
        "patterns": patterns,
        "slopes": plane[1:],
        "level": plane[0],
    }


def _squared_exponential(points: Array, centres: Floats, xp: Any) -> Array:
    halves = xp.sum(points**2, axis=-1)[..., None] / 2 + np.sum(centres**2, axis=-1) / 2
    return xp.exp(points @ centres.T - halves)


def _inverse_length_scales(inputs: Floats, targets: Floats) -> Floats:
    """One over each input's length scale, by maximum likelihood with the variance profiled out."""
    from scipy import linalg, optimize

    runs, dimensions = inputs.shape
    vectors, sizes, _ = np.linalg.svd(targets, full_matrices=False)
    components = (vectors * np.maximum(sizes, 1e-10))[:, :16]
    gaps = np.square(inputs.T[:, :, None] - inputs.T[:, None, :])

    def loss(logs: Floats) -> tuple[float, Floats]:
        squares, nugget = np.exp(2 * logs[:-1]), np.exp(logs[-1])
        covariance = np.exp(-np.tensordot(squares, gaps, 1) / 2)
        factor = linalg.cho_factor(covariance + nugget * np.eye(runs))
        inverse = linalg.cho_solve(factor, np.eye(runs))
        solved = linalg.cho_solve(factor, components)
        misfit = float(np.sum(components * solved))
        slope = inverse / runs - solved @ solved.T / misfit
        by_rate = -squares * np.tensordot(gaps, slope * covariance, 2)
        value = np.log(misfit) + 2 * np.log(np.diag(factor[0])).mean()
        return float(value), np.append(by_rate, nugget * np.trace(slope))

    with bar("Training the emulator", _STEPS) as advance:
        solved = optimize.minimize(
            loss,
            np.append(np.full(dimensions, -np.log(dimensions) / 2), np.log(1e-4)),
            jac=True,
            method="L-BFGS-B",
            bounds=[(-6, 4)] * dimensions + [(np.log(_LEAST_NUGGET), 0)],
            callback=lambda _: advance(1),
            options={"maxiter": _STEPS, "ftol": 1e-4},
        )
        advance(_STEPS - solved.nit)
    return np.asarray(np.exp(solved.x[:-1]))
