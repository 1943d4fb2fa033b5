"""Eigenmodes of a latent component's innovations, in which they are easy to sample.

Where data are precise they pin the effect itself, so its innovations form a thin curved
ridge with their scale. Where data are weak the reverse holds. A normal approximation of the
likelihood splits them into independent modes, and each is then sampled about its approximate
posterior. This changes the coordinates alone: the posterior is exact even if the guess is poor.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from calibrate._core.arrays import Array, Floats, padded_to
from calibrate.inference.problem import Problem
from calibrate.latent.component import LinearForm, ScaledInnovations
from calibrate.model import families
from calibrate.model.observation import Series


@dataclass(frozen=True, eq=False)
class LinearTerms:
    """A series' scaled innovations, and the coefficients that can stand in for a part of them."""

    series: Series
    innovations: ScaledInnovations
    coefficients: dict[str, Floats]
    vectors: dict[str, Floats]


class Modes(NamedTuple):
    """The Gaussian approximation to the innovations' likelihood, at a scale of 1."""

    eigenvectors: Array
    eigenvalues: Array
    # The gradient of the log-likelihood along each eigenvector, at zero.
    scores: Array
    # How far each mode moves the level, each coefficient, and each entry of each vector.
    shifts: Array
    # The variance of a value apart from the fitted noise, and the prior's typical such noise.
    variances: Array

    def padded(self, count: int) -> "Modes":
        """With more innovations, which have no effect."""
        return Modes(
            linalg.block_diag(self.eigenvectors, np.eye(count - len(self.scores))),
            padded_to(self.eigenvalues, (count,)),
            padded_to(self.scores, (count,)),
            padded_to(self.shifts, (len(self.shifts), count)),
            self.variances,
        )


def linear_terms(problem: Problem, series: Series) -> LinearTerms | None:
    """None where no component of the series has scaled innovations. Of several, the first."""
    fitted = problem.timeline.fitted
    forms: list[LinearForm] = [each.linear_form(fitted) for each in problem.discrepancy.of(series)]
    forms.sort(key=lambda form: form.innovations is None)
    if not forms or forms[0].innovations is None:
        return None
    coefficients = {name: each for form in forms for name, each in form.coefficients.items()}
    vectors = {name: each for form in forms for name, each in form.vectors.items()}
    return LinearTerms(series, forms[0].innovations, coefficients, vectors)


def modes_of(problem: Problem, terms: LinearTerms) -> Modes:
    """The modes, with the level and the coefficients integrated out."""
    series, basis = terms.series, terms.innovations.basis
    residuals, variances = _on_log_scale(problem, series)
    prior = problem.priors.get(series.noise or "")
    typical = float(prior.quantile(0.5)) if prior else problem.fixed.get(series.noise or "", 0.0)
    weights = np.nan_to_num(1 / (variances + typical**2 + 1e-12))
    weight, score = weights.sum(axis=0), np.nansum(weights * residuals, axis=0)

    linear = np.vstack(
        [np.ones_like(weight), *terms.coefficients.values(), *terms.vectors.values()]
    )
    widths = np.ones(len(linear))
    widths[1 : 1 + len(terms.coefficients)] = list(map(problem.width, terms.coefficients))
    inner = (linear * weight) @ linear.T + np.diag(widths**-2)
    shifts = np.linalg.solve(inner, (linear * weight) @ basis.T)
    left = basis - shifts.T @ linear
    eigenvalues, vectors = np.linalg.eigh((left * weight) @ basis.T)
    return Modes(
        vectors,
        np.maximum(eigenvalues, 0),
        vectors.T @ (left @ score),
        shifts @ vectors,
        np.array([np.nanmedian(variances) + 1e-12, typical**2]),
    )


def _on_log_scale(problem: Problem, series: Series) -> tuple[Floats, Floats]:
    """Each value about its site's mean, and its variance apart from the fitted noise."""
    observed = problem.observed[series.column]
    exposure = np.where(
        np.isfinite(observed), problem.exposure(series)[:, : observed.shape[1]], np.nan
    )
    counted = series.family in families.COUNTS
    total = np.nansum(observed, axis=1, keepdims=True) + 0.5 * counted
    expected = exposure * total / np.maximum(np.nansum(exposure, axis=1, keepdims=True), 1e-300)
    if counted:
        # The logarithm for large counts, and its tangent for small ones.
        return np.log((observed + 1) / (expected + 1)) * (expected + 1) / expected, 1 / expected
    return np.log(observed / expected), (series.rounding / observed) ** 2 / 12
