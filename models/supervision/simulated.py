"""Simulated inspection records. They come from SciPy's integrator, not from the one that fits."""

import tomllib
from collections.abc import Mapping
from datetime import date

import numpy as np
import pandas as pd
from scipy import integrate, stats

from calibrate._core.arrays import Floats
from calibrate.model import YEARS
from calibrate.model.table import Axis
from calibrate.settings.data import Period

from .. import dataset_file
from . import MODEL, game


def true_values() -> dict[str, float]:
    """The values behind the bundled study."""
    file = dataset_file("inspections", "truth.toml")
    return tomllib.loads(file.read_text(encoding="utf-8"))


def simulate_record(
    truth: Mapping[str, float],
    penalty: str = "dynamic",
    period: Period = "quarter",
    periods: int = 48,
    inspections: int = 60,
    seed: int = 0,
) -> pd.DataFrame:
    """Counts from 2013 on, with about `inspections` a period for each contractor and 120 sites."""
    values = MODEL.defaults({"penalty": penalty}) | dict(truth)
    stakes, times = game.stakes_of(values), (np.arange(periods) + MODEL.row_at) * YEARS[period]
    supervision, *noncompliance = integrate.solve_ivp(
        lambda _, state: game.rates(state, stakes),
        (0, times[-1]),
        game.initial_state(values),
        method="DOP853",
        t_eval=times,
        rtol=1e-10,
        atol=1e-13,
    ).y.clip(1e-12, 1 - 1e-12)
    # Quantiles of uniform draws, because NumPy may change how it draws from other distributions.
    rng = np.random.default_rng(seed)

    def counts(usual: int, share: Floats, dispersion: float) -> tuple[Floats, Floats]:
        trials = stats.poisson.ppf(rng.random(periods), usual)
        size = dispersion**-2 - 1
        chance = stats.beta.ppf(rng.random(periods), size * share, size * (1 - share))
        return trials, stats.binom.ppf(rng.random(periods), trials, chance)

    columns = {}
    for who, share in enumerate(noncompliance, start=1):
        pair = counts(inspections, share, values["failure_dispersion"])
        columns[f"inspections_{who}"], columns[f"inspections_failed_{who}"] = pair
    pair = counts(120, supervision, values["coverage_dispersion"])
    columns["sites"], columns["sites_inspected"] = pair
    record = pd.DataFrame(columns).astype(int)
    record.insert(0, "date", Axis.dated(date(2013, 1, 1), period, periods).labels())
    return record


def bundled_record() -> str:
    """The bundled study's data file."""
    record = simulate_record(true_values()).assign(origin="simulated")
    return str(record.to_csv(index=False, lineterminator="\n"))
