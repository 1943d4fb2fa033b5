"""Are forecasts calibrated on sites that the agents simulate?

Each site has its own draw of the model's priors, its own size and its own habits of reporting.
It runs for half a year to settle. Then 24 months are fitted and 12 are held out.
A number on the command line seeds another 50 sites.
"""

import sys

import numpy as np
import pandas as pd
from calibrate.models.contagion import MODEL
from calibrate.models.contagion.agents import run_agents
from calibrate.models.contagion.rules import DAYS_A_WEEK, SETTLED_WEEKS, WORKERS

from calibrate import Study
from calibrate.forecast.backtest import randomised_pit
from calibrate.forecast.joint_draws import JointDraws
from calibrate.inference.fitter import Fitter
from calibrate.inference.prior_draws import match_levels
from calibrate.inference.problem import build_problem
from calibrate.inference.region import region_of, within_emulator
from calibrate.settings.study import Sampling

SITES, FITTED, HELD_OUT = 50, 24, 12
SERIES = ["recordables", "near_misses", "violations"]
# The agents work every day, so three of their weeks are a month's 21 working days.
WEEKS_A_MONTH = 3


def simulated_site(rng: np.random.Generator) -> pd.DataFrame:
    values = MODEL.defaults({}) | {
        each.name: float(each.prior.quantile(rng.random()))
        for each in MODEL.parameters
        if each.prior and each.role == "model"
    }
    units, months, settling = int(rng.integers(1, 9)), FITTED + HELD_OUT, SETTLED_WEEKS[0]
    weeks = run_agents(values, rng.integers(2**31, size=units), settling + WEEKS_A_MONTH * months)

    def monthly(counts: np.ndarray) -> np.ndarray:
        return counts[:, settling:].sum(axis=0).reshape(months, -1).sum(axis=1).astype(int)

    violations = monthly(weeks.routine + weeks.situational)
    return pd.DataFrame(
        {
            "date": pd.date_range("2022-01-01", periods=months, freq="MS"),
            "hours": 8 * DAYS_A_WEEK * WEEKS_A_MONTH * WORKERS * units,
            "recordables": monthly(weeks.accidents),
            "near_misses": rng.binomial(monthly(weeks.near_misses), rng.uniform(0.1, 0.9)),
            "violations": rng.binomial(violations, rng.uniform(0.002, 0.04)),
        }
    )


def fitter_for(log: pd.DataFrame) -> Fitter:
    """A compiled sampler for any log of this shape."""
    problem = build_problem(Study.load("contagion", log))
    fit_equations = MODEL.equations({}).for_fit(region_of(problem))
    return Fitter(
        match_levels(within_emulator(problem, fit_equations), fit_equations), fit_equations
    )


def held_out_ranks(
    sites: int, sampling: Sampling, fitter: Fitter | None = None, seed: int = 0
) -> pd.DataFrame:
    """The randomised PIT of each held-out count."""
    rng = np.random.default_rng(seed)
    found = []
    for site in range(sites):
        log = simulated_site(rng)
        known = log.assign(**{name: log[name].where(log.index < FITTED) for name in SERIES})
        fitter = fitter or fitter_for(known)
        problem = within_emulator(
            build_problem(Study.load("contagion", known)), fitter.fit_equations
        )
        problem = match_levels(problem, fitter.fit_equations)
        posterior = fitter.fit(problem, site, sampling)
        joint = JointDraws.of(problem, fitter.fit_equations.forecast, posterior.flat, site)
        outputs = joint.outputs(problem.likelihood_outputs)
        noise = np.random.default_rng([1, site])
        ranks = {
            series.column: randomised_pit(
                joint.observe(series, outputs, noise)[:, 0, FITTED:],
                log[series.column].to_numpy(float)[FITTED:],
                noise,
            )
            for series in problem.series
        }
        found.append(pd.DataFrame(ranks))
    return pd.concat(found, ignore_index=True)


def inside(ranks: pd.DataFrame) -> pd.Series:
    return ((ranks[SERIES] > 0.05) & (ranks[SERIES] < 0.95)).mean()


def main(seed: int = 0) -> int:
    # A few hundred draws place a count well enough, though they are too few for the diagnostics.
    ranks = held_out_ranks(SITES, Sampling(draws=200, warmup=200, attempts=1), seed=seed)
    shares = inside(ranks)
    for name, share in shares.items():
        below, above = (ranks[name] <= 0.05).mean(), (ranks[name] >= 0.95).mean()
        print(f"{name}: {share:.1%} inside (bar 85-95%), {below:.1%} below, {above:.1%} above")
    return int(not shares.between(0.85, 0.95).all())


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
