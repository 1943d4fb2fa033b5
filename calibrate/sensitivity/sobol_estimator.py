"""Saltelli's design and estimators, as SALib has them, on sums that can be added piece by piece.

Every estimate is a ratio of sums over the design's blocks. A bootstrap is then one product with a
matrix of resample counts, and a design of any length needs the memory of one piece.
"""

from collections.abc import Sequence

import numpy as np
from scipy.stats import qmc

from calibrate._core.arrays import Floats


def block_length(factors: int, second_order: bool) -> int:
    """The runs for one base sample: A, each AB, each BA if second order, and B."""
    return 2 * factors + 2 if second_order else factors + 2


def design(
    factors: int, first: int, stop: int, seed: int, second_order: bool, owners: Sequence[int] = ()
) -> Floats:
    """[block, row, input]: blocks `first` to `stop` of `SALib.sample.sobol.sample`.

    SALib fills its design a cell at a time, which takes longer than running the models on it.
    With groups, `owners` has the factor of each input.
    """
    swapped = np.eye(factors, dtype=bool)[:, owners or slice(None)]
    sequence = qmc.Sobol(2 * swapped.shape[1], seed=seed)
    # A lone first point draws no warning about balance, which holds for the whole design.
    head = sequence.random(1)
    if first > 1:
        sequence.fast_forward(first - 1)
    base = sequence.random(stop - max(first, 1))
    if first == 0:
        base = np.vstack([head, base])
    a, b = np.split(base[:, None], 2, axis=2)
    ab = np.where(swapped, b, a)
    if second_order:
        return np.concatenate([a, ab, np.where(swapped, a, b), b], axis=1)
    return np.concatenate([a, ab, b], axis=1)


def sums(outputs: Floats, counts: Floats, factors: int) -> dict[str, Floats]:
    """The estimators' sufficient statistics, as [resample, ..., column].

    `outputs` is [block, row, column], and the bootstrap's `counts` are [resample, block].
    """
    a, b = outputs[:, :1], outputs[:, -1:]
    ab, ba = outputs[:, 1 : factors + 1], outputs[:, factors + 1 : -1]
    change = ab - a

    def total(terms: Floats) -> Floats:
        if terms.flags.f_contiguous:
            return (terms.T.reshape(-1, len(terms)) @ counts.T).reshape(*terms.shape[:0:-1], -1).T
        return (counts @ terms.reshape(len(terms), -1)).reshape(-1, *terms.shape[1:])

    found = {
        "blocks": counts.sum(axis=1)[:, None, None],
        "rows": np.array(float(outputs.shape[0] * outputs.shape[1])),
        "all": outputs.sum(axis=(0, 1)),
        "ends": total(a + b),
        "squares": total(a * a + b * b),
        "change": total(change),
        "first": total(b * change),
        "total": total(change * change),
    }
    if ba.shape[1] > 1:
        found["product"], found["back_change"] = total(a * b), total(ba - b)
        pairs = [total(ba[:, j : j + 1] * ab[:, j + 1 :]) for j in range(factors - 1)]
        found["second"] = np.concatenate(pairs, axis=1)
    return found


def indices(summed: dict[str, Floats], factors: int) -> dict[str, Floats]:
    """S1, ST and S2 as [resample, factor or pair, column], about the mean of the whole design."""
    blocks, mean = summed["blocks"], summed["all"] / summed["rows"]
    with np.errstate(all="ignore"):
        variance = summed["squares"] / (2 * blocks) - (summed["ends"] / (2 * blocks)) ** 2
        scale = 1 / (blocks * variance)
        first = (summed["first"] - mean * summed["change"]) * scale
        found = {"S1": first, "ST": summed["total"] * scale / 2}
        if "second" in summed:
            j, k = np.triu_indices(factors, 1)
            centring = mean * (summed["back_change"][:, j] + summed["change"][:, k])
            closed = (summed["second"] - summed["product"] - centring) * scale
            found["S2"] = closed - first[:, j] - first[:, k]
    return found
