"""Draws from a prior or a posterior predictive, and their bands in each period."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from calibrate._core.arrays import Booleans, Floats
from calibrate._core.distributions import stream
from calibrate._core.errors import InputError
from calibrate.forecast.coupling import Coupling
from calibrate.forecast.joint_draws import JointDraws
from calibrate.forecast.running import failed_rows
from calibrate.inference.prior_draws import Draws
from calibrate.inference.problem import ALL_SITES
from calibrate.interventions.actions import Action
from calibrate.model import families
from calibrate.model.observation import Series

QUANTILES = {
    "q025": 0.025,
    "q05": 0.05,
    "q25": 0.25,
    "q50": 0.5,
    "q75": 0.75,
    "q95": 0.95,
    "q975": 0.975,
}


def interval_ends(level: float | None) -> dict[str, float]:
    """By column, the quantiles of a central interval that a user asks for."""
    if level is not None and not 0 < level < 1:
        raise InputError(f"level: {level:g} is not between 0 and 1; for 80%, give 0.8")
    return {} if level is None else {"low": (1 - level) / 2, "high": (1 + level) / 2}


@dataclass(frozen=True, eq=False)
class Predictive:
    """Draws of every output and series at each site, over the data's periods and the window."""

    joint: JointDraws
    # Each is [draw, site, period]; the series have their observation noise.
    outputs: Draws
    series: Draws
    seed: int

    def under(self, actions: Sequence[Action]) -> "Predictive":
        """With these interventions applied, and the same observation noise."""
        joint = self.joint
        outputs, series = joint.outputs(list(self.outputs), actions), {}
        for each, coupling in self._couplings.items():
            # These keep their values even where a user's `draw` takes its noise from elsewhere.
            same = joint.level(each, outputs) == joint.level(each, self.outputs)
            series[each.column] = np.where(same, self.series[each.column], coupling.at(outputs))
        return replace(self, outputs=outputs, series=series)

    @cached_property
    def _couplings(self) -> dict[Series, Coupling[Draws]]:
        observe = self.joint.observe
        return {
            each: Coupling(partial(observe, each), self.outputs, self.seed, "noise", each.column)
            for each in self.joint.problem.series
        }

    def late_cases(self, series: Series) -> Floats:
        """[draw, site, elapsed period]: the cases of a count that are still to be reported."""
        return self.joint.late_cases(series, self.outputs, stream(self.seed, "late", series.column))

    def bands(self, level: float | None = None) -> pd.DataFrame:
        """`bands.csv`, with the ends of a central interval of any other `level`."""
        problem, sites = self.joint.problem, self.joint.site_names
        single = (name for name, each in problem.study.derived.items() if each.is_single)
        left_out = {*self.series, *problem.withheld, *single}
        unobserved = {name: each for name, each in self.outputs.items() if name not in left_out}
        frames = [
            self._bands(name, sites, draws, self.observed(name), self.in_span, level)
            for name, draws in (self.series | unobserved).items()
        ]
        return pd.concat(frames, ignore_index=True)

    def band(self, column: str, site: str) -> pd.DataFrame:
        """The rows of `bands.csv` for one series at one site, or for its sum over `ALL_SITES`."""
        draws, observed = self.series[column], self.observed(column)
        if site != ALL_SITES:
            at = [self.joint.site_names.index(site)]
            return self._bands(column, [site], draws[:, at], observed[at], self.in_span[at])
        problem = self.joint.problem
        sites, fitted = len(problem.table.sites), problem.timeline.fitted
        draws, observed = draws[:, :sites], observed[:sites]
        # A past period's sum is over the sites that recorded it.
        counted = np.hstack([np.isfinite(observed[:, :fitted]), np.isfinite(draws[0, :, fitted:])])
        total = np.where(counted, draws, 0.0).sum(axis=1, keepdims=True)
        recorded = np.where(np.isfinite(observed).any(axis=0), np.nansum(observed, axis=0), np.nan)
        shown = np.asarray(counted.any(axis=0, keepdims=True))
        return self._bands(column, [site], total, recorded[None], shown)

    def _bands(
        self,
        name: str,
        sites: list[str],
        draws: Floats,
        observed: Floats,
        shown: Booleans,
        level: float | None = None,
    ) -> pd.DataFrame:
        """The quantiles of [draw, site, period], in the cells that are `shown`."""
        problem = self.joint.problem
        periods = np.arange(len(problem.timeline.axis))
        counts = {series.column for series in problem.series if series.family in families.COUNTS}
        method = "inverted_cdf" if name in counts else "linear"
        chances = QUANTILES | interval_ends(level)
        # One sort is quicker than the partitions that so many quantiles need.
        ordered, levels = np.sort(draws, axis=0), list(chances.values())
        quantiles = np.quantile(ordered, levels, 0, overwrite_input=True, method=method)  # type: ignore[call-overload]
        kinds = np.where(periods < problem.timeline.fitted, "fit", "forecast")
        frame = pd.DataFrame(
            {
                "site": np.repeat(sites, len(periods)),
                "output": name,
                "time": np.tile(problem.timeline.labels, len(sites)),
                "kind": np.tile(kinds, len(sites)),
                "observed": observed.ravel(),
                "mean": draws.mean(axis=0).ravel(),
                **{key: each.ravel() for key, each in zip(chances, quantiles, strict=True)},
            }
        )
        return frame[shown.ravel() & frame["mean"].notna()]

    def observed(self, column: str) -> Floats:
        """[site, period], with NaN for the future, a new site and an output that no data show."""
        problem = self.joint.problem
        observed = np.full((len(problem.table.sites) + 1, len(problem.timeline.axis)), np.nan)
        if column in problem.observed:
            observed[:-1, : problem.timeline.fitted] = problem.observed[column]
        return observed[list(self.joint.sites)]

    @cached_property
    def in_span(self) -> Booleans:
        """[site, period]: from a site's first value to the horizon or, if finished, to its last."""
        problem = self.joint.problem
        seen = np.any([np.isfinite(each) for each in problem.observed.values()], axis=0)
        fitted = problem.timeline.fitted
        first = np.append(np.where(seen.any(axis=1), seen.argmax(axis=1), fitted), fitted)
        periods, sites = np.arange(len(problem.timeline.axis)), list(self.joint.sites)
        last = np.append((seen * periods[:fitted]).max(axis=1), 0)
        going = self.joint.is_open[:, None] | (periods <= last[sites, None])
        return np.asarray((periods >= first[sites, None]) & going)


def predictive(joint: JointDraws, seed: int, *, strict: bool = True) -> Predictive:
    """Without `strict`, as suits a prior, the draws on which the model fails are left out."""
    problem = joint.problem
    # With many sites, the minor outputs would fill the memory.
    names = [
        each.name for each in problem.model.outputs if not (each.minor and problem.table.pooled)
    ]
    names += [name for name, each in problem.study.derived.items() if not each.is_single]
    names = list(dict.fromkeys([*names, *problem.likelihood_outputs, problem.goal.output.name]))
    outputs = joint.outputs(names, strict=strict)
    if not strict and (failed := failed_rows(outputs)).any() and not failed.all():
        joint = joint.take(~failed)
        outputs = {name: each[~failed] for name, each in outputs.items()}
    series = {
        each.column: joint.observe(each, outputs, stream(seed, "noise", each.column))
        for each in problem.series
    }
    return Predictive(joint, outputs, series, seed)
