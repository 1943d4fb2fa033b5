"""Calibrates each candidate reading on Table 6 alone, and compares them.

A reading meets the aim if, at its posterior means and on fresh seeds, all four main effects on the
routine ratio are within 25% of the table's. Of those that do, and that leave-one-out
cross-validation cannot tell from the best, the one with the fewest changed rules is chosen.
Tables 3, 7 and 8 play no part: `calibrate reproduce contagion` tests the chosen reading on them.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from calibrate.models.contagion.reproduce import LEVERS, RESPONSES, effect, published, rms_errors
from scipy.stats import qmc

import calibrate

from .site import Constants, Reading, run_site

READINGS = {
    "printed": Reading(norm_as_printed=True, feedback_only_counts=True, feedback_within_view=True),
    "tables": Reading(),
    "cells": Reading(cells_used_up=True),
    "cells, places": Reading(
        cells_used_up=True, managers_have_places=True, feedback_within_view=True
    ),
    "running stocks": Reading(support_since_start=True, pressure_since_start=True),
    "by chance": Reading(influenced_by_chance=True),
    "exposure": Reading(norm_of_exposure=True),
    "exposure, from zero": Reading(norm_of_exposure=True, norm_from_zero=True),
    "exposure, from management": Reading(norm_of_exposure=True, norm_from_management=True),
    "exposure, cells": Reading(norm_of_exposure=True, cells_used_up=True),
    "exposure, cells, running support": Reading(
        norm_of_exposure=True, cells_used_up=True, support_since_start=True
    ),
    "exposure, by chance": Reading(norm_of_exposure=True, influenced_by_chance=True),
    "one way": Reading(one_way=True),
    "one way, speed": Reading(one_way=True, pressure_from_speed=True),
    "one way, running support": Reading(one_way=True, support_since_start=True),
    "one way, cells": Reading(one_way=True, cells_used_up=True),
}
# Each constant's prior is flat between these.
LOW, HIGH = Constants(6.5, 0.011, 3e-4, 0.935, 0.0), Constants(10.0, 0.021, 7e-4, 0.965, 0.06)
TABLE = published("Table 6")
TRAINING_POINTS, TRAINING_RUNS, FRESH_RUNS = 64, 6, 200
AIM = 0.25


def tables(reading: Reading, constants: Constants, seeds: range) -> np.ndarray:
    """[seed, design point, response]."""
    points = TABLE[[*LEVERS, "hazard_mode"]].to_numpy(float)
    return np.array([[run_site(reading, constants, at, seed) for at in points] for seed in seeds])


def response_surface(reading: Reading) -> Callable[..., dict[str, np.ndarray]]:
    """The reading's mean table as a power law of the constants, which averages out its noise."""

    def terms(constants: Constants) -> np.ndarray:
        return np.array([1, *np.log(constants[:-1]), constants.crane_share])

    design = qmc.scale(qmc.Sobol(len(LOW), rng=0).random(TRAINING_POINTS), LOW, HIGH)
    tried = [Constants(*row) for row in design]
    means = [
        tables(reading, each, range(n * TRAINING_RUNS, (n + 1) * TRAINING_RUNS)).mean(0).ravel()
        for n, each in enumerate(tried)
    ]
    powers = np.linalg.lstsq([terms(each) for each in tried], np.log(means))[0]

    def table(
        t, mean_workload, constraint_probability, accident_probability, efficiency, crane_share
    ):
        constants = Constants(
            mean_workload, constraint_probability, accident_probability, efficiency, crane_share
        )
        rows = np.exp(terms(constants) @ powers).reshape(len(TABLE), -1)
        return dict(zip(RESPONSES, rows.take(t.astype(int), axis=0, mode="wrap").T, strict=True))

    return table


def calibrated(reading: Reading) -> calibrate.Fit:
    """The constants' posterior. Each response has normal errors of a fitted size."""
    priors = {
        name: {"dist": "Uniform", "lower": low, "upper": high}
        for name, low, high in zip(Constants._fields, LOW, HIGH, strict=True)
    }
    study = calibrate.Study(
        response_surface(reading),
        TABLE[RESPONSES].assign(t=range(len(TABLE))),
        parameters=priors,
        observe={name: {"dist": "Normal"} for name in RESPONSES},
        discrepancy={"rivals": False},
    )
    return calibrate.fit(study)


def on_fresh_seeds(reading: Reading, fit: calibrate.Fit) -> dict[str, float]:
    """At the posterior means: each main effect over the table's, its error, and the RMS errors."""
    means = fit.parameters.set_index("parameter")["mean"]
    constants = Constants(*means[list(Constants._fields)])
    first = TRAINING_POINTS * TRAINING_RUNS
    runs = tables(reading, constants, range(first, first + FRESH_RUNS))
    found = constants._asdict()
    for lever in LEVERS:
        each_run = [TABLE.assign(routine_ratio=run[:, 1]) for run in runs]
        shares = pd.Series([effect(rows, "routine_ratio", lever) for rows in each_run])
        shares /= effect(TABLE, "routine_ratio", lever)
        found |= {lever: shares.mean(), f"{lever} SE": shares.sem()}
    return found | dict(rms_errors("Table 6", pd.DataFrame(runs.mean(0), columns=RESPONSES)))


def main() -> None:
    fits = {name: calibrated(reading) for name, reading in READINGS.items()}
    results = pd.DataFrame({name: on_fresh_seeds(READINGS[name], fits[name]) for name in fits}).T
    scores = calibrate.compare(fits)
    print(scores.to_string(), results.to_string(float_format="%.4g"), sep="\n\n")

    meets_aim = ((results[LEVERS] - 1).abs() <= AIM).all(axis=1)
    level_with_best = scores["behind_best"] <= 2 * scores["se_behind_best"]
    eligible = [name for name in scores.index if meets_aim[name] and level_with_best[name]]
    print("\nChosen:", min(eligible, key=lambda name: sum(READINGS[name]), default="none"))


if __name__ == "__main__":
    main()
