"""How data bear on a model's outputs and parameters."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from calibrate._core.arrays import Array, Floats, Values
from calibrate._core.distributions import FamilyName, Prior
from calibrate._core.notices import Notice


class CustomNoise(Protocol):
    """A likelihood that is none of the families."""

    @property
    def parameters(self) -> Collection[str]: ...

    @property
    def can_draw(self) -> bool: ...

    def log_density(self, observed: Array, output: Array, values: Values) -> Array:
        """Of each value, in JAX."""

    def draw(self, output: Floats, values: Mapping[str, Floats], rng: Any) -> Floats: ...


@dataclass(frozen=True)
class Series:
    """A column of the table, as a noisy view of an output.

    Its mean is (offset + scale × output) × factor × exposure. For the binomial families the
    exposure is the number of trials.
    """

    column: str
    output: str
    family: FamilyName | Literal["Custom"]
    label: str = ""
    # The parameter that sets the noise. Normal and StudentT: the scale. LogNormal: the SD of the
    # logarithm. Gamma: the coefficient of variation. NegativeBinomial: that of the hidden rate.
    # BetaBinomial: the root of the correlation between trials, from 0 to 1.
    noise: str | None = None
    exposure: str | None = None
    factor: float = 1.0
    scale: str | None = None
    offset: str | None = None
    # The column shows one minus the output.
    complement: bool = False
    # The step to which the values were rounded (LogNormal only).
    rounding: float = 0.0
    # Whether it carries a discrepancy trend by default.
    trend: bool = False
    # Whether the column measures the output itself, so that its trend and its dated changes are
    # the output's too. Otherwise they may be changes in reporting.
    direct: bool = False
    # A non-identified LogNormal scale of the series or its output: the data know only its product
    # with the output. The sampler moves that product instead, which leaves the posterior as it is.
    anchor: str | None = None
    # Whether LogNormal noise has the output as its median, and not as its mean.
    median: bool = False
    # The parameter that is StudentT's degrees of freedom, which are otherwise 4.
    nu: str | None = None
    custom: CustomNoise | None = None
    # Whether each site has a random intercept on the scale of the link, which may shift in time.
    intercepts: bool = False
    # Whether it repeats an earlier series' measurement, whose latent components it then shares.
    is_replicate: bool = False

    @property
    def noise_parameters(self) -> list[str]:
        own = self.custom.parameters if self.custom else ()
        return [name for name in (self.noise, self.nu, *own) if name]


@dataclass(frozen=True)
class Evidence:
    """One outside figure: link(value) ~ Normal(link(the parameter or output), sd)."""

    name: str
    about: str
    value: float
    sd: float
    link: Literal["identity", "log", "atanh"] = "identity"
    source: str = ""
    from_survey: bool = False

    def linked(self, value: Array, xp: Any) -> Array:
        if self.link == "identity":
            return value
        return xp.log(value) if self.link == "log" else xp.arctanh(value)


@dataclass(frozen=True)
class Level:
    """Asks for a LogNormal prior on a scale that gives scale × output this mean and width."""

    output: str
    mean: float
    log_sd: float
    reason: str


@dataclass(frozen=True)
class Observation:
    """A model's likelihood for a table. The first series of the objective gives the headline."""

    series: tuple[Series, ...]
    evidence: tuple[Evidence, ...] = ()
    # Default priors that depend on the table, such as on its units. The study's own come first.
    priors: Mapping[str, Prior] = field(default_factory=dict)
    levels: Mapping[str, Level] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()
    # Parameters that all sites share, since these data could not tell their differences.
    shared: tuple[str, ...] = ()
    # Outputs whose size would come from the priors alone. They are not forecast or drawn.
    unidentified: tuple[str, ...] = ()


def by_site_name(name: str) -> str:
    """The name under which a posterior holds each site's value of a pooled parameter."""
    return f"{name}_by_site"
