"""Lotka-Volterra on the lynx and hare pelts, beside posteriordb's reference posterior.

    python -m benchmarks.real_data.lynx_hare FOLDER scipy|jax [SEED]

The time is the whole process's, with its imports and the scoring against the baselines.
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import calibrate

# The seconds of each run of the SciPy function.
_RUNS: list[float] = []


def _slopes(state, _, alpha, beta, gamma, delta):
    hare, lynx = state
    return (alpha - beta * lynx) * hare, (delta * hare - gamma) * lynx


def in_scipy(t, alpha, beta, gamma, delta, u0, v0):
    from scipy.integrate import odeint

    began = time.thread_time()
    hare, lynx = odeint(_slopes, [u0, v0], t, args=(alpha, beta, gamma, delta)).T
    _RUNS.append(time.thread_time() - began)
    return {"hare": hare, "lynx": lynx}


def in_jax(t, alpha, beta, gamma, delta, u0, v0):
    from jax.experimental.ode import odeint

    hare, lynx = odeint(_slopes, (u0, v0), t, alpha, beta, gamma, delta, mxstep=500)
    return {"hare": hare, "lynx": lynx}


def main(folder: str, route: str, seed: str = "0") -> None:
    rate = {"dist": "Normal", "mu": 1, "sigma": 0.5, "lower": 0}
    meeting = {"dist": "Normal", "mu": 0.05, "sigma": 0.05, "lower": 0}
    start = {"dist": "LogNormal", "mu": np.log(10), "sigma": 1}
    noise = {"dist": "LogNormal", "mu": -1, "sigma": 1}
    reference = pd.read_csv(Path(folder) / "lynx_hare_posterior.csv", index_col="parameter")
    priors = rate, meeting, rate, meeting, start, start, noise, noise
    fit = calibrate.fit(
        {"scipy": in_scipy, "jax": in_jax}[route],
        Path(folder) / "lynx_hare.csv",
        parameters=dict(zip(reference.index, priors, strict=True)),
        observe={name: {"dist": "LogNormal", "center": "median"} for name in ("hare", "lynx")},
        seed=int(seed),
    )
    ours = fit.parameters.set_index("parameter")
    shift = ((ours["mean"] - reference["mean"]) / reference["sd"]).abs().max()
    width = (ours["sd"] / reference["sd"] - 1).abs().max()
    print(*fit.notices, fit.posterior.diagnostics, sep="\n")
    print(f"Means within {shift:.3f} SD and SDs within {width:.1%}")
    print(f"{time.process_time():.0f} CPU seconds")
    if _RUNS:
        print(f"{sum(_RUNS):.0f} of them in {len(_RUNS):,} runs of the function")


if __name__ == "__main__":
    main(*sys.argv[1:])
