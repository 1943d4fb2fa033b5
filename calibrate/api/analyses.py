"""The public functions of sensitivity analysis, one for each method."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from typing import TYPE_CHECKING

import pandas as pd

from calibrate._core.errors import InputError, unknown
from calibrate.api.functions import FitLike, StudyLike, as_fit, as_study, check_counts
from calibrate.settings import limits
from calibrate.store.results import Results

if TYPE_CHECKING:
    from calibrate.sensitivity.factors import Factors, Names
    from calibrate.sensitivity.findings import Indices

METHODS = ("sobol", "morris", "oat", "factorial", "shapley", "delta", "pawn")
_DOCSTRING = """{summary}.

Parameters
----------
target : Study, path, str, function, Fit or Results
    A fit's indices are under its posterior, and those of a model or a study under the prior.
samples : int, optional
    The number of base samples, trajectories or repeats. By default, enough.
factors : str, list or dict, optional
    "parameters", "levers", "all", a list of names or a dict of groups such as
    `{{"fines": ["k_1", "k_2"]}}`, and on a fit also "interventions".
outputs : str or list, optional
    Names, derived ones too, or "all".
replicates : int, optional
    The number of runs of a model's stochastic version to average.
seed : int, optional
    By default, the study's.
levels : int, optional
    Of the grid of `morris`, which alone has one. By default, 4.
allow_failed : bool
    Whether to use a fit that failed its diagnostics.

Returns
-------
DataFrame
    As `sensitivity.csv`: the `value` of each `index` by output, time and factor, with its 90%
    interval where it has one. NaN is undefined. Its `attrs` hold the design.

Examples
--------
>>> table = calibrate.{method}(fit, 64, factors="levers")
"""


def indices(
    method: str,
    target: StudyLike | FitLike,
    samples: int | None = None,
    factors: Factors = None,
    replicates: int | None = None,
    seed: int | None = None,
    levels: int | None = None,
    allow_failed: bool = False,
    outputs: Names | None = None,
) -> Indices:
    """One method's indices, of a fit or of a study's model."""
    if method not in METHODS:
        raise unknown("method", method, METHODS, "method")
    check_counts(samples, replicates, seed)
    if levels is not None:
        limits.require_between("levels", levels, 2, limits.LEVELS)
        if method != "morris" or levels % 2:
            raise InputError("levels: only morris has them, and it needs an even number")
    if isinstance(target, Results):
        target = target.fit or target.study
    from calibrate.forecast.fit import Fit
    from calibrate.sensitivity import analysis

    subject = as_fit(target, allow_failed) if isinstance(target, Fit) else as_study(target)
    return analysis.indices(method, subject, samples, factors, replicates, seed, levels, outputs)


def _method(method: str, summary: str) -> Callable[..., pd.DataFrame]:
    def analyse(
        target: StudyLike | FitLike,
        samples: int | None = None,
        *,
        factors: Factors = None,
        outputs: Names | None = None,
        replicates: int | None = None,
        seed: int | None = None,
        levels: int | None = None,
        allow_failed: bool = False,
    ) -> pd.DataFrame:
        found = indices(
            method, target, samples, factors, replicates, seed, levels, allow_failed, outputs
        )
        table = found.to_frame()
        table.attrs = asdict(found.designs[method])
        return table

    analyse.__name__ = analyse.__qualname__ = method
    analyse.__doc__ = _DOCSTRING.format(summary=summary, method=method)
    return analyse


sobol = _method(
    "sobol",
    """First-order, total and second-order Sobol indices.

`S1` is the share of the variance that a factor explains alone, `ST` the share that is left when all
others are known, and `S2` that of a pair's interaction. Correlated factors may have `ST` < `S1`""",
)
morris = _method(
    "morris",
    """Morris's elementary effects.

`mu_star` ranks the factors, `mu` gives the direction, and a large `sigma` shows a curve or an
interaction. A group has only `mu_star`""",
)
oat = _method(
    "oat",
    """One-at-a-time changes: `at_low` and `at_high` for a factor's ends, and the `swing` between.

It sees no interactions""",
)
factorial = _method(
    "factorial", "Each `effect` of a two-level factorial design, and its `share` of the variance"
)
shapley = _method("shapley", "Shapley shares of the objective's variance, which sum to 1")
delta = _method("delta", "Borgonovo's delta from plain runs. Read it against the row `(dummy)`")
pawn = _method("pawn", "The PAWN index from plain runs. Read it against the row `(dummy)`")
