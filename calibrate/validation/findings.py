"""The checks of a fit, as typed results."""

from dataclasses import dataclass, field

from calibrate._core.result import Result


@dataclass(frozen=True, eq=False)
class Backtest(Result):
    """`backtest.csv`: rolling-origin scores of the model and the baselines."""

    stem = "backtest"
    origins: list[str]
    horizon: int
    failed_diagnostics: int


@dataclass(frozen=True, eq=False)
class Loo(Result):
    """`loo.csv`: leave-one-out cross-validation of each series."""

    stem = "loo"


@dataclass(frozen=True, eq=False)
class LooPit(Result):
    """`loo_pit.csv`: each value's place in its leave-one-out predictive."""

    stem = "loo_pit"


@dataclass(frozen=True, eq=False)
class Comparison(Result):
    """`comparison.csv`: variants of the model, by their expected log predictive density."""

    stem = "comparison"


@dataclass(frozen=True, eq=False)
class PowerScaling(Result):
    """`prior_sensitivity.csv`: each parameter's sensitivity to the prior and the likelihood."""

    stem = "prior_sensitivity"
    # By power of the prior: the first-ranked interventions.
    first: dict[str, list[str]] = field(default_factory=dict)
    changes: bool = False


RESULTS = (
    Backtest,
    Loo,
    LooPit,
    Comparison,
    PowerScaling,
)
