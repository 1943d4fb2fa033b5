"""Does the emulator give the posterior that the mean field itself gives?

The site is simulated by the agents and is audited, so that its data do bear on the levers. The
mean field is too slow for long chains, so only the levers and the accident probability are free.
"""

import sys
import time

import numpy as np
import pandas as pd
from calibrate.models.contagion import MODEL
from calibrate.models.contagion.agents import run_agents
from calibrate.models.contagion.rules import DAYS_A_WEEK, WORKERS

import calibrate

FREE = [*(lever.name for lever in MODEL.levers), "accident_probability"]
MOST_SHIFT, MOST_WIDTH_RATIO = 0.25, 1.25


def audited_site() -> pd.DataFrame:
    units, quarters, watched = 4, 8, 400
    values = MODEL.defaults({}) | {"proac_man": 0.35}
    weeks = run_agents(values, np.arange(units), 9 * (3 + quarters))
    worker_days = 9 * DAYS_A_WEEK * WORKERS * units
    accidents, violations = (
        counts.sum(axis=0).reshape(-1, 9).sum(axis=1)[-quarters:].astype(int)
        for counts in (weeks.accidents, weeks.routine + weeks.situational)
    )
    return pd.DataFrame(
        {
            "date": pd.date_range("2023-01-01", periods=quarters, freq="QS"),
            "hours": 8 * worker_days,
            "recordables": accidents,
            "workers_observed": watched,
            "violations": np.random.default_rng(0).binomial(violations, watched / worker_days),
        }
    )


def posterior(likelihood: str, draws: int) -> pd.DataFrame:
    start = time.perf_counter()
    fit = calibrate.fit(
        "contagion",
        audited_site(),
        options={"likelihood": likelihood},
        parameters={name: float(v) for name, v in MODEL.defaults({}).items() if name not in FREE},
        discrepancy={"trend": False},
        sampling={"draws": draws, "warmup": draws // 2, "attempts": 1},
    )
    print(f"{likelihood}: {time.perf_counter() - start:.0f} s, {fit.posterior.diagnostics}")
    return fit.parameters.set_index("parameter")


def main() -> int:
    emulated, exact = posterior("emulator", 1000), posterior("mean_field", 200)
    compared = pd.DataFrame(
        {
            "mean field": exact["mean"],
            "emulator": emulated["mean"],
            "shift, SDs": (emulated["mean"] - exact["mean"]) / exact["sd"],
            "ratio of SDs": emulated["sd"] / exact["sd"],
            "contraction": exact["contraction"],
            "ESS": exact["ess_bulk"],
        }
    )
    print(compared.to_string(float_format="%.3g"))
    print(f"Bars: shifts within {MOST_SHIFT} SD, and SDs within a factor of {MOST_WIDTH_RATIO}")
    close = compared["shift, SDs"].abs() < MOST_SHIFT
    as_wide = compared["ratio of SDs"].between(1 / MOST_WIDTH_RATIO, MOST_WIDTH_RATIO)
    return int(not (close & as_wide).all())


if __name__ == "__main__":
    sys.exit(main())
