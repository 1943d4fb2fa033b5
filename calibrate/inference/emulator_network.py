"""A small tanh network. It needs thousands of runs, copes with kinks, and is very quick to call."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from calibrate.arrays import Array, Floats

_WEIGHT_DECAY = 1e-7


def predict(weights: Mapping[str, Floats], inputs: Array, xp: Any) -> Array:
    """`xp` is NumPy or `jax.numpy`."""
    hidden = xp.tanh(inputs @ weights["w0"] + weights["b0"])
    hidden = xp.tanh(hidden @ weights["w1"] + weights["b1"])
    return hidden @ weights["w2"] + weights["b2"]


def train(
    inputs: Floats,
    targets: Floats,
    rng: np.random.Generator,
    *,
    width: int,
    steps: int,
    advance: Callable[[int], None],
) -> dict[str, Floats]:
    """Least squares by L-BFGS, for inputs from -1 to 1 and targets of unit variance."""
    from scipy import optimize

    sizes = inputs.shape[1], width, width, targets.shape[1]
    start: dict[str, Floats] = {}
    for layer, (before, after) in enumerate(pairwise(sizes)):
        start[f"w{layer}"] = rng.normal(0, before**-0.5, (before, after))
        start[f"b{layer}"] = rng.normal(0, 0.2, after)
    ends = np.cumsum([part.size for part in start.values()])[:-1]

    def unpacked(flat: Array) -> dict[str, Array]:
        parts = zip(start, np.split(flat, ends), strict=True)
        return {name: part.reshape(start[name].shape) for name, part in parts}

    # Single precision is three times as fast, and far finer than the network's own error.
    x, y = inputs.astype(np.float32), targets.astype(np.float32)

    def loss(flat: Floats) -> tuple[float, Floats]:
        value, slopes = _squared_error(unpacked(flat.astype(np.float32)), x, y)
        gradient = np.concatenate([slopes[name].ravel() for name in start])
        return value + _WEIGHT_DECAY * float(flat @ flat), gradient + 2 * _WEIGHT_DECAY * flat

    solved = optimize.minimize(
        loss,
        np.concatenate([part.ravel() for part in start.values()]),
        jac=True,
        method="L-BFGS-B",
        callback=lambda _: advance(1),
        options={"maxiter": steps, "maxfun": 2 * steps, "maxcor": 20, "ftol": 0, "gtol": 0},
    )
    advance(steps - solved.nit)
    return unpacked(solved.x)


def _squared_error(
    weights: Mapping[str, Array], inputs: Array, targets: Array
) -> tuple[float, dict[str, Array]]:
    """With its gradient. NumPy on one thread gives the same weights whatever the core count."""
    layers = [inputs]
    for layer in range(2):
        layers.append(np.tanh(layers[-1] @ weights[f"w{layer}"] + weights[f"b{layer}"]))
    miss = layers[-1] @ weights["w2"] + weights["b2"] - targets
    value = float(np.square(miss).sum(dtype=np.float64)) / len(miss)
    slopes, back, ones = {}, miss * (2 / len(miss)), np.ones(len(miss), miss.dtype)
    for layer in (2, 1, 0):
        slopes[f"w{layer}"], slopes[f"b{layer}"] = layers[layer].T @ back, ones @ back
        if layer:
            back = (back @ weights[f"w{layer}"].T) * (1 - np.square(layers[layer]))
    return value, slopes
