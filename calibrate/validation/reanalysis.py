"""A paper's sensitivity study and its conclusions, before and after its model is calibrated."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate.forecast.fit import Fit
from calibrate.inference.prior_draws import Draws, draw_prior, model_values
from calibrate.model.paper import Conclusion, Paper
from calibrate.sensitivity import analysis
from calibrate.sensitivity.findings import Design
from calibrate.study.study import Study

# The probability that a verdict needs: the 90% interval then lies wholly on one side.
SURE = 0.95
# The draws on which conclusions are tested, as a multiple of the equations' batch, and at most.
_BATCHES, _MOST_DRAWS = 4, 2000
# More than an order needs, since the indices themselves are compared.
_SAMPLES = {"sobol": 8192, "morris": 512}


class Verdict(StrEnum):
    """A `verdict` of `claims.csv`."""

    HOLDS = "holds"
    OVERTURNED = "overturned"
    UNTOLD = "cannot be told"


@dataclass(frozen=True, eq=False)
class Reanalysis:
    """All that `calibrate reproduce --out` finds."""

    paper: Paper[Any]
    fit: Fit
    # `claims.csv`, and the number of draws behind each probability.
    claims: pd.DataFrame
    draws: int
    # `sensitivity.csv`, and how each method's indices under the posterior were estimated.
    sensitivity: pd.DataFrame
    designs: dict[str, Design]
    # The paper's design, run at its own values over its own horizon.
    at_paper_values: pd.DataFrame


def reanalyse(paper: Paper[Any], fit: Fit) -> Reanalysis:
    """Tests the conclusions and estimates the indices, alike under the prior and the posterior."""
    # Without the baselines, since it is the paper's equations that are examined.
    fits = {"prior": _before_the_data(fit), "posterior": Fit(fit.posterior)}
    chosen: dict[str, Any] = {"factors": paper.factors, "outputs": paper.outputs}
    tables = []
    designs: dict[str, Design] = {}
    for method in ("sobol", "morris", paper.design):
        for under, each in fits.items():
            found = analysis.indices(method, each, _SAMPLES.get(method), **chosen)
            tables.append(found.table.assign(under=under))
            designs |= found.designs
    model = fit.study.model
    plain = analysis.indices(paper.design, Study(model.name), **chosen).table

    count = min(_BATCHES * model.equations({}).batching.chunk, _MOST_DRAWS)
    draws = [_inputs(each, count) for each in fits.values()]
    defaults = {name: np.array([value], float) for name, value in model.defaults({}).items()}
    data = "simulated" if paper.simulated else "observed"
    claims = judged(paper, defaults, *draws).assign(data=data)
    sensitivity = pd.concat(tables, ignore_index=True).assign(data=data)
    return Reanalysis(paper, fit, claims, count, sensitivity, designs, plain)


def judged(paper: Paper[Any], defaults: Draws, prior: Draws, posterior: Draws) -> pd.DataFrame:
    """A row for each conclusion, from the paper's experiment on each set of values."""
    runs = [paper.experiment(values) for values in (defaults, prior, posterior)]
    rows = [_row(each, *map(each.measure, runs)) for each in paper.conclusions]
    return pd.DataFrame(rows).assign(meaning=paper.meaning)


def _row(
    conclusion: Conclusion[Any], at_defaults: Floats, prior: Floats, posterior: Floats
) -> dict[str, Any]:
    if not all(np.isfinite(each).all() for each in (at_defaults, prior, posterior)):
        # A failed run would otherwise count against the conclusion.
        conclusion = replace(conclusion, untestable="The model fails on some of the draws.")
    before, after = (float(conclusion.holds(each).mean()) for each in (prior, posterior))
    quantiles = np.quantile(posterior, [0.05, 0.5, 0.95], method="inverted_cdf")
    return {
        "claim": conclusion.claim,
        "source": conclusion.source,
        "probability": after,
        "verdict": _verdict(conclusion, after).value,
        "prior_probability": before,
        "prior_verdict": _verdict(conclusion, before).value,
        "reason": conclusion.untestable,
        "quantity": conclusion.quantity,
        "holds_if": conclusion.condition,
        "printed": conclusion.printed,
        "at_paper_values": at_defaults.item(),
        **dict(zip(("q05", "q50", "q95"), quantiles, strict=True)),
        "note": conclusion.note,
    }


def _verdict(conclusion: Conclusion[Any], probability: float) -> Verdict:
    if conclusion.untestable or max(probability, 1 - probability) < SURE:
        return Verdict.UNTOLD
    return Verdict.HOLDS if probability >= SURE else Verdict.OVERTURNED


def _before_the_data(fit: Fit) -> Fit:
    """The fit with prior draws in place of its own, so that nothing else differs between them."""
    posterior, count = fit.posterior, fit.posterior.statistics["lp"].size
    draws = draw_prior(fit.problem, posterior.fit_equations, count, fit.seed)
    one_chain = {name: each[None] for name, each in draws.items()}
    return Fit(replace(posterior, draws=one_chain, statistics={"lp": np.zeros((1, count))}))


def _inputs(fit: Fit, count: int) -> Draws:
    """Draws of the parameters that the paper's own equations read, which have no emulator."""
    values = model_values(fit.problem, fit.posterior.thinned(count))
    return {name: values[name] for name in fit.problem.model_inputs}
