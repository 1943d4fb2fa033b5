"""The checks of a fit, as typed results."""

from dataclasses import dataclass, field

from calibrate._core.result import Result
from calibrate.inference.diagnostics import PriorSensitivity

# The model beats a baseline only with a CRPS below this share of the baseline's.
_BEATING = 0.95
# The level of the test that a series' LOO-PIT is uniform.
_PIT_LEVEL = 0.01


@dataclass(frozen=True, eq=False)
class Backtest(Result):
    """`backtest.csv`: rolling-origin scores of the model and the baselines."""

    stem = "backtest"
    # The first held-out period of each refit, and the most periods forecast from one.
    origins: list[str]
    horizon: int
    # How many of the refits did.
    failed_diagnostics: int

    def beats(self, output: str, method: str) -> bool:
        """Whether the model's CRPS on a series is clearly below that of a baseline."""
        crps = self.table[self.table["output"] == output].set_index("method")["crps"]
        return bool(crps["model"] < _BEATING * crps[method])


@dataclass(frozen=True, eq=False)
class Loo(Result):
    """`loo.csv`: leave-one-out cross-validation of each series."""

    stem = "loo"

    @property
    def miscalibrated(self) -> list[str]:
        """The series whose LOO-PIT is clearly not uniform."""
        return list(self.table.loc[self.table["pit_p_value"] < _PIT_LEVEL, "output"])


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
    # Whether those differ between the powers.
    changes: bool = False

    @property
    def sensitive(self) -> list[str]:
        """The parameters that somewhat weaker or stronger priors would move."""
        moved = self.table["verdict"] != PriorSensitivity.INSENSITIVE
        return list(self.table.loc[moved, "parameter"])


RESULTS = (Backtest, Loo, LooPit, Comparison, PowerScaling)
