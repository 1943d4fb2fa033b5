"""The protocol of a latent component, which the fit, the prior draws and the forecast share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

from calibrate._core.arrays import Array, Floats, Values
from calibrate.model.definition import Parameter

DEFAULT_SOURCE = "This package's default"
LEARNED_SOURCE = "Learned from real series (priors/latent.toml)"
# The key of a design whose first axis is the table's sites, and then a new site.
BY_SITE = "by_site"


@dataclass(frozen=True, eq=False)
class ScaledInnovations:
    """An effect of the form scale × (innovations @ basis), with `basis` as [innovation, period]."""

    name: str
    scale: str
    basis: Floats


@dataclass(frozen=True, eq=False)
class LinearForm:
    """As much of an effect as is linear. The sampler chooses its coordinates by it.

    Leaving a part out may slow the sampler, but never changes the posterior.
    """

    # Each coefficient's name, with the [period] that it multiplies.
    coefficients: Mapping[str, Floats] = field(default_factory=dict)
    innovations: ScaledInnovations | None = None
    # Each vector of standard normals that has no unknown scale, with its [entry, period].
    vectors: Mapping[str, Floats] = field(default_factory=dict)


class Component(Protocol):
    """An additive term in one series, on the scale of its link function."""

    @property
    def name(self) -> str:
        """Unique in a fit. Shapley effects count all its unknowns as one player of this name."""

    @property
    def column(self) -> str:
        """The column of the series that it moves."""

    @property
    def words(self) -> str:
        """What it is, in words that a sentence can use."""

    @property
    def lasting(self) -> bool:
        """Whether it is a part of the underlying level, or comes and goes about that level."""

    def parameters(self) -> list[Parameter]:
        """Its scalar unknowns, with their default priors."""

    def innovations(self, periods: int) -> Mapping[str, int]:
        """The length of each vector of standard normals that the first `periods` need.

        A longer horizon appends to a vector, so the fitted entries keep their meaning. A
        vector that the fitted periods do not need is drawn afresh for a forecast.
        """

    def design(self, periods: int) -> Mapping[str, Floats]:
        """The arrays, known before the fit, that `effect` needs for the first `periods`."""

    def effect(self, values: Values, design: Values) -> Array:
        """[..., site, period] from values [..., site], in NumPy or JAX; 1 site serves for all."""

    def linear_form(self, periods: int) -> LinearForm: ...
