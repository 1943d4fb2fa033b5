"""A small tanh network. It needs thousands of runs, copes with kinks, and is very quick to call."""

from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from calibrate._core.arrays import Array, Floats

# With more runs than this, small batches reach the same error sooner than whole passes do.
_MOST_RUNS_AT_ONCE = 6000
_BATCH = 128
_BATCHES_A_STEP = 24

_Loss = Callable[[Array], tuple[float, Array]]


def predict(weights: Mapping[str, Floats], inputs: Array, xp: Any) -> Array:
    """The output of two tanh layers and a linear one. `xp` is NumPy or `jax.numpy`."""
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
    """Fits the weights by least squares, for inputs from -1 to 1 and targets of unit variance."""
    sizes = inputs.shape[1], width, width, targets.shape[1]
    start: dict[str, Floats] = {}
    for layer, (before, after) in enumerate(pairwise(sizes)):
        start[f"w{layer}"] = rng.normal(0, before**-0.5, (before, after))
        start[f"b{layer}"] = rng.normal(0, 0.2, after)
    # Single precision is quicker, and far finer than the network's own error.
    flat = np.concatenate([part.ravel() for part in start.values()]).astype(np.float32)
    x, y = inputs.astype(np.float32), targets.astype(np.float32)
    parts = np.split(flat, np.cumsum([part.size for part in start.values()])[:-1])
    # Views of `flat`, which the optimisers change in place.
    weights = {
        name: part.reshape(start[name].shape) for name, part in zip(start, parts, strict=True)
    }

    def loss(rows: Array) -> tuple[float, Array]:
        value, slopes = _squared_error(weights, x[rows], y[rows])
        return value, np.concatenate([slopes[name].ravel() for name in weights])

    if len(x) > _MOST_RUNS_AT_ONCE:
        _adam(
            loss,
            flat,
            rng.integers(len(x), size=(steps * _BATCHES_A_STEP, _BATCH), dtype=np.int32),
            advance,
        )
    else:
        _l_bfgs(loss, flat, steps, advance)
    return {name: part.astype(float) for name, part in weights.items()}


def _l_bfgs(loss: _Loss, flat: Array, steps: int, advance: Callable[[int], None]) -> None:
    from scipy import optimize

    def penalised(trial: Floats) -> tuple[float, Floats]:
        flat[:] = trial
        value, gradient = loss(slice(None))
        return value + 1e-7 * float(trial @ trial), gradient + 2e-7 * trial

    solved = optimize.minimize(
        penalised,
        flat.astype(float),
        jac=True,
        method="L-BFGS-B",
        callback=lambda _: advance(1),
        options={"maxiter": steps, "maxfun": 2 * steps, "maxcor": 20, "ftol": 0, "gtol": 0},
    )
    advance(steps - solved.nit)
    flat[:] = solved.x


def _adam(loss: _Loss, flat: Array, batches: Array, advance: Callable[[int], None]) -> None:
    """With decoupled weight decay, and a rate that warms up and then falls to 0."""
    mean, square = np.zeros_like(flat), np.zeros_like(flat)
    for done, rows in enumerate(batches, 1):
        gradient = loss(rows)[1]
        mean += 0.1 * (gradient - mean)
        square += 0.01 * (gradient**2 - square)
        rate = 0.01 * min(done / 500, 1 - done / len(batches))
        flat -= rate * (mean / (np.sqrt(square) + 1e-8) + 0.003 * flat)
        if done % _BATCHES_A_STEP == 0:
            advance(1)


def _squared_error(
    weights: Mapping[str, Array], inputs: Array, targets: Array
) -> tuple[float, dict[str, Array]]:
    """The loss and its gradient, in NumPy so that the weights do not depend on the core count."""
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
