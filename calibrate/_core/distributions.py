"""Priors, under PyMC's names, and named random streams to draw from.

SciPy gives the quantiles, so nothing is compiled to draw one.
"""

from __future__ import annotations

import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from calibrate._core.arrays import Array, Floats
from calibrate._core.errors import InputError, unknown
from calibrate._core.links import POSITIVE, REAL, UNIT, Support

# The distributions that observation noise may have.
FamilyName = Literal[
    "Normal",
    "StudentT",
    "LogNormal",
    "Gamma",
    "Poisson",
    "NegativeBinomial",
    "Binomial",
    "BetaBinomial",
]

Z95 = 1.6448536269514722
_EDGE = 1e-12


@dataclass(frozen=True)
class _Family:
    arguments: tuple[str, ...]
    positive: tuple[str, ...]
    scipy_name: str
    # SciPy's shapes, then its location and scale.
    scipy_arguments: Callable[..., tuple[float, ...]]
    support: Support = REAL


_FAMILIES = {
    "Normal": _Family(("mu", "sigma"), ("sigma",), "norm", lambda mu, sigma: (mu, sigma)),
    "LogNormal": _Family(
        ("mu", "sigma"), ("sigma",), "lognorm", lambda mu, s: (s, 0, math.exp(mu)), POSITIVE
    ),
    "HalfNormal": _Family(("sigma",), ("sigma",), "halfnorm", lambda s: (0, s), POSITIVE),
    "Exponential": _Family(("lam",), ("lam",), "expon", lambda lam: (0, 1 / lam), POSITIVE),
    "Gamma": _Family(
        ("alpha", "beta"), ("alpha", "beta"), "gamma", lambda a, b: (a, 0, 1 / b), POSITIVE
    ),
    "InverseGamma": _Family(
        ("alpha", "beta"), ("alpha", "beta"), "invgamma", lambda a, b: (a, 0, b), POSITIVE
    ),
    "Weibull": _Family(
        ("alpha", "beta"), ("alpha", "beta"), "weibull_min", lambda a, b: (a, 0, b), POSITIVE
    ),
    "Beta": _Family(("alpha", "beta"), ("alpha", "beta"), "beta", lambda a, b: (a, b), UNIT),
    "StudentT": _Family(("nu", "mu", "sigma"), ("nu", "sigma"), "t", lambda *given: given),
    "Cauchy": _Family(("alpha", "beta"), ("beta",), "cauchy", lambda a, b: (a, b)),
    "HalfCauchy": _Family(("beta",), ("beta",), "halfcauchy", lambda b: (0, b), POSITIVE),
    "Laplace": _Family(("mu", "b"), ("b",), "laplace", lambda *given: given),
    "Logistic": _Family(("mu", "s"), ("s",), "logistic", lambda *given: given),
    "LogUniform": _Family(("lower", "upper"), ("lower",), "loguniform", lambda *given: given),
    "Uniform": _Family(("lower", "upper"), (), "uniform", lambda low, high: (low, high - low)),
    "Triangular": _Family(
        ("lower", "c", "upper"),
        (),
        "triang",
        lambda low, c, high: ((c - low) / (high - low), low, high - low),
    ),
}
# Each family's arguments from SciPy's: its shapes, then its location and scale.
_FROM_SCIPY: dict[str, Callable[..., tuple[float, ...]]] = {
    "LogNormal": lambda s, _, scale: (math.log(scale), s),
    "HalfNormal": lambda _, scale: (scale,),
    "Exponential": lambda _, scale: (1 / scale,),
    "Gamma": lambda a, _, scale: (a, 1 / scale),
    "InverseGamma": lambda a, _, scale: (a, scale),
    "Weibull": lambda c, _, scale: (c, scale),
    "HalfCauchy": lambda _, scale: (scale,),
    "Uniform": lambda loc, scale: (loc, loc + scale),
    "Triangular": lambda c, loc, scale: (loc, loc + c * scale, loc + scale),
}


@dataclass(frozen=True)
class Prior:
    """A univariate prior under PyMC's names, truncated to `lower` and `upper`.

    For example, `Prior("Beta", {"alpha": 2, "beta": 8})`.
    """

    dist: str
    arguments: Mapping[str, float]
    lower: float = -math.inf
    upper: float = math.inf
    # With other parameters, by name. `JointPrior` gives these their meaning.
    correlation: Mapping[str, float] = field(default_factory=dict)

    @property
    def natural_support(self) -> tuple[float, float]:
        """The support before truncation."""
        if "lower" in self.arguments:
            return self.arguments["lower"], self.arguments["upper"]
        return _FAMILIES[self.dist].support

    @property
    def support(self) -> tuple[float, float]:
        """The support after truncation."""
        low, high = self.natural_support
        return max(low, self.lower), min(high, self.upper)

    @property
    def truncated(self) -> bool:
        """Whether the bounds cut off any of the distribution."""
        return self.support != self.natural_support

    @property
    def mass_kept(self) -> float:
        """The untruncated distribution's probability between the bounds."""
        low, high = self._kept
        return high - low

    def within(self, lower: float, upper: float) -> Prior:
        """The prior truncated further to these bounds."""
        return replace(self, lower=max(self.lower, lower), upper=min(self.upper, upper))

    def quantile(self, probability: Array) -> Floats:
        """The inverse CDF, kept finite at 0 and 1."""
        low, high = self._kept
        inside = low + (high - low) * np.clip(probability, _EDGE, 1 - _EDGE)
        return np.asarray(np.clip(self._scipy("ppf", inside), *self.support))

    def cdf(self, value: Array) -> Floats:
        """The CDF, kept strictly between 0 and 1."""
        low, high = self._kept
        return np.asarray(
            np.clip((self._scipy("cdf", value) - low) / (high - low), _EDGE, 1 - _EDGE)
        )

    def log_density(self, value: Array) -> Floats:
        """The normalised log density of a value within the support."""
        return np.asarray(self._scipy("logpdf", value) - math.log(self.mass_kept))

    def __str__(self) -> str:
        inside = ", ".join(f"{name}={value:.4g}" for name, value in self.arguments.items())
        low, high = self.support
        ends = f" on {low:.4g} to {high:.4g}" if self.truncated else ""
        others = (f", correlation {r:.2g} with {name}" for name, r in self.correlation.items())
        return f"{self.dist}({inside}){ends}{''.join(others)}"

    def _scipy(self, method: str, at: Array) -> Any:
        """Freezing a distribution takes longer than all that is asked of it."""
        from scipy import stats

        family = _FAMILIES[self.dist]
        given = (self.arguments[name] for name in family.arguments)
        return getattr(getattr(stats, family.scipy_name), method)(
            at, *family.scipy_arguments(*given)
        )

    @cached_property
    def _kept(self) -> tuple[float, float]:
        return float(self._scipy("cdf", self.lower)), float(self._scipy("cdf", self.upper))


def parse_prior(given: Mapping[str, Any], place: str) -> Prior:
    """The prior that a study states by its arguments, its moments or its central 90% interval.

    For example `{ dist = "Beta", alpha = 4, beta = 4 }` or `{ dist = "Beta", between = [a, b] }`.
    """
    rest = dict(given)
    if "dist" not in rest:
        raise InputError(f'{place}: a prior needs "dist", as in {{ dist = "Normal", mu = 0, ... }}')
    dist = str(rest.pop("dist"))
    dist = "Normal" if dist == "TruncatedNormal" else dist
    if dist not in _FAMILIES:
        raise unknown("distribution", dist, [*_FAMILIES, "TruncatedNormal"], place)
    family = _FAMILIES[dist]
    between, correlation = rest.pop("between", None), rest.pop("correlation", {})
    if not (isinstance(correlation, Mapping) and all(map(_is_number, correlation.values()))):
        raise InputError(f"{place}: give correlation by parameter, as in {{ other = 0.5 }}")
    for name, value in rest.items():
        by_moments = ("mu", "sigma") if dist in ("Beta", "Gamma") else ()
        known = [*family.arguments, *by_moments, "lower", "upper", "between"]
        if name not in known:
            raise unknown(f"argument of {dist}", name, known, place)
        if not _is_number(value):
            raise InputError(f"{place}: {name} = {value!r} is not a finite number; give one")
    numbers = {name: float(value) for name, value in rest.items()}
    ends = {
        end: numbers.pop(end)
        for end in ("lower", "upper")
        if end in numbers and end not in family.arguments
    }
    if between is not None:
        if numbers:
            raise InputError(f'{place}: give "between" or {", ".join(numbers)}, not both')
        numbers = _from_interval(dist, between, place)
    elif dist in ("Beta", "Gamma") and set(numbers) == {"mu", "sigma"}:
        numbers = _from_moments(dist, numbers["mu"], numbers["sigma"], place)
    if set(numbers) != set(family.arguments):
        raise InputError(f"{place}: {dist} needs {' and '.join(family.arguments)}; give just those")
    prior = Prior(
        dist, {name: numbers[name] for name in family.arguments}, **ends, correlation=correlation
    )
    _check(prior, place)
    return prior


def table_of(frozen: Any, place: str) -> dict[str, Any]:
    """The table that states one of SciPy's frozen distributions as a prior."""
    by_scipy = {family.scipy_name: dist for dist, family in _FAMILIES.items()}
    name = getattr(getattr(frozen, "dist", None), "name", None)
    if name not in (*by_scipy, "truncnorm"):
        raise InputError(
            f"{place}: this distribution cannot be a prior; give a frozen one, such as "
            f"stats.norm(0, 1), of {', '.join(by_scipy)}, truncnorm or multivariate_normal"
        )
    keys = [*(frozen.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    stated = {"loc": 0, "scale": 1} | dict(zip(keys, frozen.args, strict=False)) | frozen.kwds
    if any(map(np.ndim, stated.values())) or np.isnan(frozen.support()).any():
        raise InputError(
            f"{place}: give {name} valid single numbers, and a vector a list of priors"
        )
    given = [float(stated[key]) for key in keys]
    if name == "truncnorm":
        ends = zip(("lower", "upper"), frozen.support(), strict=True)
        finite = {end: float(value) for end, value in ends if math.isfinite(value)}
        return {"dist": "Normal", "mu": given[2], "sigma": given[3], **finite}
    dist = by_scipy[name]
    ours = _FROM_SCIPY[dist](*given) if dist in _FROM_SCIPY else given
    arguments = dict(zip(_FAMILIES[dist].arguments, ours, strict=False))
    if not np.allclose(Prior(dist, arguments).support, frozen.support(), atol=0):
        raise InputError(
            f"{place}: a {name} prior keeps its usual range; shift or stretch it in the model"
        )
    return {"dist": dist, **arguments}


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


def _check(prior: Prior, place: str) -> None:
    for name in _FAMILIES[prior.dist].positive:
        if prior.arguments[name] <= 0:
            raise InputError(f"{place}: {name} = {prior.arguments[name]:g}; it must be above 0")
    low, high = prior.support
    if low >= high:
        raise InputError(f"{place}: lower ({low:g}) must be below upper ({high:g})")
    low, high = prior.natural_support
    if not low <= prior.arguments.get("c", low) <= high:
        raise InputError(f"{place}: c must lie between lower and upper")
    if prior.dist == "LogNormal" and abs(prior.arguments["mu"]) > 100:
        raise InputError(f'{place}: mu is the mean of the logarithm; "between" may be easier')


def _from_moments(dist: str, mean: float, sd: float, place: str) -> dict[str, float]:
    if sd <= 0 or mean <= 0 or (dist == "Beta" and sd**2 >= mean * (1 - mean)):
        raise InputError(f"{place}: no {dist} has mu = {mean:g} and sigma = {sd:g}; change one")
    if dist == "Gamma":
        return {"alpha": (mean / sd) ** 2, "beta": mean / sd**2}
    size = mean * (1 - mean) / sd**2 - 1
    return {"alpha": mean * size, "beta": (1 - mean) * size}


def _from_interval(dist: str, between: Any, place: str) -> dict[str, float]:
    """The arguments that put 5% of the mass below the interval and 5% above it."""
    if not (
        isinstance(between, list | tuple)
        and len(between) == 2
        and all(map(_is_number, between))
        and between[0] < between[1]
    ):
        raise InputError(f"{place}: between = {between!r}; give [low, high], with low below high")
    low, high = map(float, between)
    bottom, top = _FAMILIES[dist].support
    if low <= bottom or high >= top:
        raise InputError(f"{place}: a {dist}'s interval must lie inside {bottom:g} to {top:g}")
    if dist == "LogNormal":
        low, high = math.log(low), math.log(high)
    mean, sd = (low + high) / 2, (high - low) / (2 * Z95)
    if dist in ("Normal", "LogNormal"):
        return {"mu": mean, "sigma": sd}
    if dist == "Uniform":
        return {"lower": low - (high - low) / 18, "upper": high + (high - low) / 18}
    if dist not in ("Beta", "Gamma"):
        raise InputError(
            f'{place}: "between" works with Normal, LogNormal, Gamma, Beta and Uniform'
        )

    from scipy import optimize, special

    def with_logs(logs: Floats) -> dict[str, float]:
        return dict(zip(("alpha", "beta"), np.exp(logs).tolist(), strict=True))

    def miss(logs: Floats) -> Floats:
        scores = special.ndtri(Prior(dist, with_logs(logs)).cdf(np.array([low, high])))
        return np.asarray(scores - [-Z95, Z95])

    start = np.log(list(_from_moments(dist, mean, sd, place).values()))
    solved = optimize.least_squares(miss, start, xtol=1e-12)
    if solved.cost > 1e-8:
        raise InputError(f"{place}: no {dist} has that 90% interval; give alpha and beta")
    return with_logs(solved.x)


def stream(seed: int, *purpose: str | int) -> np.random.Generator:
    """An independent random generator for a seed and a purpose, whatever else has been drawn."""
    keys = [zlib.crc32(key.encode()) if isinstance(key, str) else key for key in purpose]
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=keys))
