"""A small tanh network. It needs thousands of runs, copes with kinks, and is very quick to call."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from calibrate._core.arrays import Array, Floats
from calibrate._core.progress import bar

_WIDTH = 32
_BATCH = 128
_BATCHES = 48_000


def predict(weights: Mapping[str, Floats], inputs: Array, xp: Any) -> Array:
    """The output of two tanh layers and a linear one. `xp` is NumPy or `jax.numpy`."""
    hidden = xp.tanh(inputs @ weights["w0"] + weights["b0"])
    hidden = xp.tanh(hidden @ weights["w1"] + weights["b1"])
    return hidden @ weights["w2"] + weights["b2"]


def train(inputs: Floats, targets: Floats, rng: np.random.Generator) -> dict[str, Floats]:
    """Fits the weights by least squares, for inputs from -1 to 1 and targets of unit variance.

    The optimiser is Adam with decoupled weight decay, at a rate that warms up and then falls to 0.
    """
    sizes = inputs.shape[1], _WIDTH, _WIDTH, targets.shape[1]
    start: dict[str, Floats] = {}
    for layer, (before, after) in enumerate(pairwise(sizes)):
        start[f"w{layer}"] = rng.normal(0, before**-0.5, (before, after))
        start[f"b{layer}"] = rng.normal(0, 0.2, after)
    # Single precision is quicker, and far finer than the network's own error.
    flat = np.concatenate([part.ravel() for part in start.values()]).astype(np.float32)
    x, y = inputs.astype(np.float32), targets.astype(np.float32)
    parts = np.split(flat, np.cumsum([part.size for part in start.values()])[:-1])
    # Views of `flat`, which the optimiser changes in place.
    weights = {
        name: part.reshape(start[name].shape) for name, part in zip(start, parts, strict=True)
    }

    batches = rng.integers(len(x), size=(_BATCHES, _BATCH), dtype=np.int32)
    mean, square = np.zeros_like(flat), np.zeros_like(flat)
    with bar("Training the emulator", _BATCHES) as advance:
        for done, rows in enumerate(batches, 1):
            slopes = _gradient(weights, x[rows], y[rows])
            gradient = np.concatenate([slopes[name].ravel() for name in weights])
            mean += 0.1 * (gradient - mean)
            square += 0.01 * (gradient**2 - square)
            rate = 0.01 * min(done / 500, 1 - done / _BATCHES)
            flat -= rate * (mean / (np.sqrt(square) + 1e-8) + 0.003 * flat)
            if done % 100 == 0:
                advance(100)
    return {name: part.astype(float) for name, part in weights.items()}


def _gradient(weights: Mapping[str, Array], inputs: Array, targets: Array) -> dict[str, Array]:
    """Of the squared error, in NumPy so that the weights do not depend on the core count."""
    layers = [inputs]
    for layer in range(2):
        layers.append(np.tanh(layers[-1] @ weights[f"w{layer}"] + weights[f"b{layer}"]))
    miss = layers[-1] @ weights["w2"] + weights["b2"] - targets
    slopes, back, ones = {}, miss * (2 / len(miss)), np.ones(len(miss), miss.dtype)
    for layer in (2, 1, 0):
        slopes[f"w{layer}"], slopes[f"b{layer}"] = layers[layer].T @ back, ones @ back
        if layer:
            back = (back @ weights[f"w{layer}"].T) * (1 - np.square(layers[layer]))
    return slopes
