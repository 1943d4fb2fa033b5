"""Does a site's own audit data lead to a better first choice than the prior alone?

The choice is among the four levers' whole ranges, since those are what audits can tell apart.
The simulated sites are well run already, so stricter management is the best lever on only about
half of them. Each is a draw of the priors, with 24 months of recordables and behaviour audits.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.sbc import simulate_data
from benchmarks.scoreboard import Scoreboard, run_parts
from calibrate import Study
from calibrate._core.workers import parallel_map
from calibrate.decisions.outcomes import chance_of_least, outcomes, singles
from calibrate.decisions.ranking import ranks_on
from calibrate.forecast.joint_draws import JointDraws
from calibrate.inference.events import with_events
from calibrate.inference.fitter import Fitter
from calibrate.inference.prior_draws import draw_prior
from calibrate.inference.problem import build_problem
from calibrate.inference.sampling import prepare
from calibrate.settings.study import Sampling

SITES = 50
SAMPLING = Sampling(draws=250, warmup=200, attempts=1)
# Under this prior, `proac_man` is the best lever on 46% of draws.
WELL_RUN = {"proac_man": {"dist": "Beta", "between": [0.1, 0.4]}}


def _first(joint: JointDraws) -> int:
    return next(iter(ranks_on(joint, "", range(1 + len(joint.problem.actions)), 0)))


def _losses(joint: JointDraws) -> np.ndarray:
    """[option, draw], where option 0 is to do nothing."""
    found = outcomes(joint, singles(joint), "")
    return found.sign * found.objective[..., 0]


def posed():
    months = pd.date_range("2023-01-01", periods=24, freq="MS")
    log = pd.DataFrame(
        {
            "date": months,
            "hours": 50_000,
            "recordables": 1,
            "violations": 40,
            "workers_observed": 400,
        }
    )
    problem = build_problem(Study("contagion", log, parameters=WELL_RUN))
    problem = replace(problem, actions=problem.whole_ranges)
    return prepare(problem, problem.model.equations(problem.study.options))


def regret(board: Scoreboard) -> None:
    problem, fit_equations = posed()
    fitter = Fitter(problem, fit_equations)
    by_prior = _first(
        JointDraws.of(
            problem, fit_equations.forecast, draw_prior(problem, fit_equations, 4096, 0), 0
        )
    )

    def one_site(site: int):
        _, truth, simulated = simulate_data(problem, fit_equations, 1 + site)
        simulated = with_events(simulated)
        posterior = fitter.fit(simulated, site, SAMPLING)
        joint = fitter.joint_draws(simulated, posterior, site)
        true = _losses(truth)[:, 0]
        return true / true[0], _first(joint), chance_of_least(_losses(joint))

    true, chosen, p_best = map(np.array, zip(*parallel_map(one_site, range(SITES)), strict=True))
    best, rows = true.argmin(axis=1), np.arange(SITES)
    names = ["nothing", *(action.name for action in problem.actions)]
    print("Truly best:", pd.Series([names[each] for each in best]).value_counts().to_dict())
    with_data, without = (
        (true[rows, first] - true.min(axis=1)).mean() for first in (chosen, by_prior)
    )
    detail = f"{with_data:.2%} against {without:.2%} of the rate; the prior picks {names[by_prior]}"
    board.at_most("mean regret with the data, over without", with_data / without, 1, detail)

    hits = np.eye(len(names))[best]
    for low, high in ((0, 0.2), (0.2, 0.5), (0.5, 0.8), (0.8, 1.01)):
        inside = (p_best >= low) & (p_best < high)
        stated, happened = p_best[inside], hits[inside]
        score = abs((happened - stated).sum()) / np.sqrt((stated * (1 - stated)).sum())
        detail = f"{len(stated)} cases: {stated.mean():.0%} stated, {happened.mean():.0%} happened"
        # Four bins, so 2.5 standard errors is a 5% test.
        board.at_most(
            f"p_best from {low} to {min(high, 1)}, standard errors off", score, 2.5, detail
        )


if __name__ == "__main__":
    run_parts({"regret": regret})
