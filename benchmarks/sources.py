"""The series' share in `parameters.csv`, beside refits with sources left out.

Both studies have two sources, the series and the outside figures. A refit without the series gives
the share as it is defined. One without the figures adds the Shapley share of the contraction, which
does not depend on the sources' order. Every refit keeps the priors of the whole fit.
"""

import time
from dataclasses import replace
from functools import partial

import pandas as pd
from scoreboard import Scoreboard, run_parts

from calibrate._core.checkpoints import Checkpoint
from calibrate.forecast.fit import with_all_sources
from calibrate.inference.diagnostics import parameter_table
from calibrate.inference.problem import build_problem
from calibrate.inference.sampler.nuts import ChainOptions
from calibrate.inference.sampling import sample
from calibrate.study.study import Study


def compare(name: str, board: Scoreboard) -> None:
    posterior, fitter = sample(build_problem(Study.load(name)))
    problem, began = posterior.problem, time.perf_counter()
    table = with_all_sources(posterior).parameters.set_index("parameter")
    board.at_most(f"{name}: seconds for the shares", time.perf_counter() - began, 1)

    vague = replace(problem, evidence=tuple(replace(each, sd=1e6) for each in problem.evidence))
    series = fitter.fit(vague, 0, problem.study.settings.sampling)
    # The sampler's coordinates follow the series, so this fit gives them a weight of 0 instead.
    model, options = fitter.compiled(problem), ChainOptions(500, 1000, 0.9)
    arrays, weights = model.cells.for_density(problem)
    data = arrays, {column: 0 * each for column, each in weights.items()}
    chains = model.sampler.sample(data, model.starts(problem, 0, 0), options, 0, Checkpoint(name))
    by_series, by_figures = (
        parameter_table(problem, refit.draws, refit.r_hat_and_ess)["contraction"].to_numpy()
        for refit in (series, model.samples(chains, data))
    )

    whole, ours = table["contraction"], table["share_series"]
    refitted = 1 - (1 / (1 - by_figures) - 1) / (1 / (1 - whole) - 1)
    shapley = (by_series + whole - by_figures) / 2 / whole
    shares = pd.DataFrame({"ours": ours, "refit": refitted, "Shapley": shapley}).clip(0, 1)
    shares = shares[whole >= 0.3]
    print(shares.round(2).to_string())
    for other, bar in (("refit", 0.05), ("Shapley", 0.1)):
        gaps = (shares["ours"] - shares[other]).abs()
        detail = f"{gaps.count()} of {len(gaps)} defined, largest {gaps.max():.2f}"
        board.at_most(f"{name}: mean gap to the {other} share", gaps.mean(), bar, detail)
        agree = (shares["ours"] > 0.5) == (shares[other] > 0.5)
        board.at_least(f"{name}: same main source as by the {other} share", agree.mean(), 0.9)


if __name__ == "__main__":
    run_parts({name: partial(compare, name) for name in ("bls", "temeke")})
