"""MCMC convergence diagnostics, and the posterior summary of each parameter."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from calibrate._core.arrays import Floats
from calibrate._core.notices import Notice
from calibrate.inference import notice
from calibrate.inference.prior_draws import Draws, normal_scores
from calibrate.inference.problem import Problem
from calibrate.inference.sources import (
    OUTSIDE,
    SERIES,
    SHARES,
    SURVEY,
    Outputs,
    source_shares,
    was_learned,
)
from calibrate.model import definition
from calibrate.model.observation import by_site_name


class Identification(StrEnum):
    """How far the fit identifies a parameter, and by which source most."""

    LEARNED = definition.LEARNED
    FROM_SURVEY = "learned from the survey"
    FROM_OUTSIDE = "learned from outside figures"
    FROM_UNKNOWN = "learned from a source that cannot be told"
    JOINT = "known only jointly with"
    PRIOR = "rests on its prior"
    POOLED = "pooled with"


_TAUGHT_BY = {
    SERIES: Identification.LEARNED,
    SURVEY: Identification.FROM_SURVEY,
    OUTSIDE: Identification.FROM_OUTSIDE,
}


@dataclass(frozen=True)
class ParameterVerdict:
    """A `verdict` of `parameters.csv`. A joint or pooled parameter has a `partner`."""

    identification: Identification
    partner: str = ""
    # The column of the source with the largest share, where the shares are defined.
    source: str = ""

    def __str__(self) -> str:
        return f"{self.identification} {self.partner}".rstrip()


class PriorSensitivity(StrEnum):
    """A `verdict` of `prior_sensitivity.csv`, from power scaling of the prior and likelihood."""

    INSENSITIVE = "insensitive to the priors"
    PRIOR_LED = "led by the priors"
    CONFLICT = "sensitive to both; they may conflict"


HIGHEST_R_HAT = 1.01
LEAST_ESS = 400
MOST_DIVERGENT = 0.001


@dataclass(frozen=True)
class Diagnostics:
    """The highest R-hat and lowest ESS over the variables, and the share of divergent draws."""

    r_hat: float
    ess_bulk: float
    ess_tail: float
    divergent: float
    # The variable with the highest R-hat.
    worst: str
    # Why the posterior is known to be cut short, however well the chains mixed.
    faults: tuple[Notice, ...] = ()

    @property
    def failures(self) -> list[Notice]:
        """Each threshold that was missed, and each known fault."""
        missed = []
        if not self.r_hat <= HIGHEST_R_HAT:
            missed.append(notice("high_r_hat", r_hat=self.r_hat, of=self.worst, most=HIGHEST_R_HAT))
        for part, ess in (("bulk", self.ess_bulk), ("tail", self.ess_tail)):
            if not ess >= LEAST_ESS:
                missed.append(notice("low_ess", part=part, ess=ess, least=LEAST_ESS))
        if not self.divergent <= MOST_DIVERGENT:
            missed.append(notice("divergences", share=self.divergent, most=MOST_DIVERGENT))
        return [*missed, *self.faults]

    @property
    def figures(self) -> dict[str, Any]:
        """R-hat, the lesser ESS and the divergent share, as the values of a notice."""
        ess = min(self.ess_bulk, self.ess_tail)
        return {"r_hat": self.r_hat, "ess": ess, "divergent": self.divergent}

    @property
    def shortfall(self) -> float:
        """How many times as long the chains would have to be to pass, were they only too short."""
        least = max(min(self.ess_bulk, self.ess_tail), 1.0)
        return max(LEAST_ESS / least, (self.r_hat - 1) / (HIGHEST_R_HAT - 1))

    @property
    def passed(self) -> bool:
        """Whether every threshold was met."""
        return not self.failures


def r_hat_and_ess(draws: Floats) -> Floats:
    """Rank-normalised split R-hat, bulk ESS and tail ESS as [3, ...], from [chain, draw, ...]."""
    axes = {"chain_axis": 0, "draw_axis": 1}
    with np.errstate(all="ignore"):
        figures = np.array(
            [
                array_stats.rhat(draws, method="rank", **axes),
                array_stats.ess(draws, method="bulk", **axes),
                array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes),
            ]
        )
    # Chains that never moved give NaN or the full count, and must not pass.
    stuck = (np.ptp(draws, axis=1) == 0).any(axis=0) | np.isnan(figures).any(axis=0)
    worst = np.reshape([999.0, 0.0, 0.0], (3,) + (1,) * (figures.ndim - 1))
    return np.where(stuck, worst, figures)


def diagnose(figures: Mapping[str, Floats], diverging: Floats) -> Diagnostics:
    """The worst diagnostics over all variables, from each one's `r_hat_and_ess`."""
    r_hats = {name: r_hat.max() for name, (r_hat, _, _) in figures.items()}
    worst = max(r_hats, key=lambda name: r_hats[name])
    return Diagnostics(
        r_hat=float(r_hats[worst]),
        ess_bulk=float(min(bulk.min() for _, bulk, _ in figures.values())),
        ess_tail=float(min(tail.min() for _, _, tail in figures.values())),
        divergent=float(diverging.mean()),
        worst=worst,
    )


def parameter_verdicts(
    problem: Problem, draws: Draws, shares: pd.DataFrame
) -> dict[str, ParameterVerdict]:
    """What the fit learned of each parameter, by its name in `parameters.csv` and in `shares`."""
    scores = _prior_scores(problem, draws)
    sources = shares[list(SHARES)].dropna().idxmax(axis=1)
    with np.errstate(all="ignore"):
        correlations = np.abs(np.atleast_2d(np.nan_to_num(np.corrcoef(list(scores.values())))))
    np.fill_diagonal(correlations, 0)
    verdicts, names = {}, list(scores)
    for name, correlation in zip(names, correlations, strict=True):
        contraction, source = 1 - scores[name].var(), sources.get(name, "")
        if correlation.max() >= 0.5 and contraction < 0.75:
            partner = names[correlation.argmax()]
            verdicts[name] = ParameterVerdict(Identification.JOINT, partner, source)
        elif was_learned(scores[name]):
            taught = _TAUGHT_BY.get(source, Identification.FROM_UNKNOWN)
            verdicts[name] = ParameterVerdict(taught, source=source)
        else:
            verdicts[name] = ParameterVerdict(Identification.PRIOR)
    for name in problem.pooled:
        for site in problem.table.sites:
            verdicts[f"{name}[{site}]"] = ParameterVerdict(Identification.POOLED, name)
    return verdicts


def parameter_table(problem: Problem, draws: Draws, figures: Mapping[str, Floats]) -> pd.DataFrame:
    """`parameters.csv`: each parameter's posterior summary, R-hat and ESS, and what taught it.

    Contraction is 1 less the posterior variance, on the scale where the prior is standard normal.
    """
    rows = [
        _row(name, draws[name], figures[name], 1 - float(scores.var()))
        for name, scores in _prior_scores(problem, draws).items()
    ]
    for name in problem.pooled:
        by_site, their_figures = draws[by_site_name(name)], figures[by_site_name(name)]
        for index, site in enumerate(problem.table.sites):
            rows.append(_row(f"{name}[{site}]", by_site[..., index], their_figures[..., index]))
    return with_sources(pd.DataFrame(rows), problem, draws)


def with_sources(
    table: pd.DataFrame, problem: Problem, draws: Draws, outputs: Outputs | None = None
) -> pd.DataFrame:
    """The table with its verdicts and shares, which figures about outputs need `outputs` for."""
    ess = table.set_index("parameter")[["ess_bulk", "ess_tail"]].min(axis=1).to_dict()
    with np.errstate(all="ignore"):
        shares = source_shares(problem, _prior_scores(problem, draws), ess, outputs)
    verdicts = parameter_verdicts(problem, draws, shares)
    table = table.assign(verdict=[str(verdicts[name]) for name in table["parameter"]])
    return table.drop(columns=list(SHARES), errors="ignore").join(shares, on="parameter")


def _prior_scores(problem: Problem, draws: Draws) -> Draws:
    return {name: normal_scores(each, draws[name].ravel()) for name, each in problem.priors.items()}


def _row(name: str, draws: Floats, figures: Floats, contraction: float = np.nan) -> dict[str, Any]:
    return {
        "parameter": name,
        "mean": draws.mean(),
        "sd": draws.std(ddof=1),
        **dict(zip(("q05", "q50", "q95"), np.quantile(draws, [0.05, 0.5, 0.95]), strict=True)),
        **dict(zip(("r_hat", "ess_bulk", "ess_tail"), figures, strict=True)),
        "contraction": contraction,
    }
