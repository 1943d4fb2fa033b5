"""Predictive bands, and totals over the forecast window."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate._core.distributions import stream
from calibrate.forecast.joint_draws import JointDraws
from calibrate.forecast.objective import case_exposure, objective, site_shares
from calibrate.forecast.running import failed_rows
from calibrate.inference.prior_draws import Draws
from calibrate.inference.problem import ALL_SITES, Problem, is_rate
from calibrate.interventions.actions import Action
from calibrate.model import families

QUANTILES = {
    "q025": 0.025,
    "q05": 0.05,
    "q25": 0.25,
    "q50": 0.5,
    "q75": 0.75,
    "q95": 0.95,
    "q975": 0.975,
}
CHANCE = "chance_of_meeting_target"


def objective_quantity(problem: Problem) -> str:
    """The summary's name for the objective without noise, kept apart from its other names."""
    name = problem.goal.output.name
    return f"underlying_{name}" if name in ("cases", "rate", *problem.exposures) else name


@dataclass(frozen=True, eq=False)
class Predictive:
    joint: JointDraws
    # Each is [draw, site, period]; the series have their observation noise.
    outputs: Draws
    series: Draws
    seed: int
    # The series hold what was observed before this period.
    seen_until: int = 0

    def bands(self) -> pd.DataFrame:
        """`bands.csv`."""
        problem = self.joint.problem
        timeline, sites = problem.timeline, self.joint.site_names
        periods = len(timeline.axis)
        whole = {series.column for series in problem.series if series.family in families.COUNTS}
        frames = []
        single = (name for name, each in problem.study.derived.items() if each.is_single)
        left_out = {*self.series, *problem.withheld, *single}
        unobserved = {name: each for name, each in self.outputs.items() if name not in left_out}
        for name, draws in (self.series | unobserved).items():
            observed = np.full((len(problem.table.sites) + 1, periods), np.nan)
            if name in problem.observed:
                observed[:-1, : timeline.fitted] = problem.observed[name]
            method = "inverted_cdf" if name in whole else "linear"
            quantiles = np.quantile(draws, list(QUANTILES.values()), axis=0, method=method)  # type: ignore[call-overload]
            frame = pd.DataFrame(
                {
                    "site": np.repeat(sites, periods),
                    "output": name,
                    "time": np.tile(timeline.labels, len(sites)),
                    "kind": np.tile(
                        np.where(np.arange(periods) < timeline.fitted, "fit", "forecast"),
                        len(sites),
                    ),
                    "observed": observed[list(self.joint.sites)].ravel(),
                    "mean": draws.mean(axis=0).ravel(),
                    **{key: each.ravel() for key, each in zip(QUANTILES, quantiles, strict=True)},
                }
            )
            frames.append(frame[self._in_span().ravel() & frame["mean"].notna()])
        return pd.concat(frames, ignore_index=True)

    def summary(self) -> pd.DataFrame:
        """`summary.csv`."""
        problem, target = self.joint.problem, self.joint.problem.study.settings.forecast.target
        sites = self.joint.site_names + ([ALL_SITES] if problem.table.pooled else [])
        quantities = list(self._over_whole_window()._quantities())
        names = [name for name, _, _ in quantities]
        judged = [each for each in ("rate", "cases", objective_quantity(problem)) if each in names]
        if target is not None and judged:
            _, unit, draws = quantities[names.index(judged[0])]
            met = problem.goal.sign * (draws - target) <= 1e-9 * abs(target)
            limit = "at most" if problem.goal.sign > 0 else "at least"
            words = f"chance of {limit} {target:g} {unit}".strip()
            quantities.append(
                (CHANCE, words, np.where(np.isnan(draws), np.nan, met).mean(0, keepdims=True))
            )
        rows, whole = [], problem.timeline.whole_window
        for index, site in enumerate(sites):
            if site in problem.finished and not self._in_span()[index, whole].any():
                continue
            for name, unit, draws in quantities:
                method = "inverted_cdf" if name in ("cases", "rate") else "linear"
                ends = np.quantile(draws[:, index], [0.05, 0.5, 0.95], method=method)  # type: ignore[call-overload]
                ends = ends * np.nan if name == CHANCE else ends
                rows.append((site, name, draws[:, index].mean(), *ends, unit))
        columns = ["site", "quantity", "mean", "q05", "q50", "q95", "unit"]
        return pd.DataFrame(rows, columns=columns).dropna(subset="mean", ignore_index=True)

    def _in_span(self) -> np.ndarray:
        """[site, period]: from a site's first value to the horizon or, if finished, to its last."""
        problem = self.joint.problem
        seen = np.any([np.isfinite(each) for each in problem.observed.values()], axis=0)
        fitted = problem.timeline.fitted
        first = np.append(np.where(seen.any(axis=1), seen.argmax(axis=1), fitted), fitted)
        periods, sites = np.arange(len(problem.timeline.axis)), list(self.joint.sites)
        last = np.append((seen * periods[:fitted]).max(axis=1), 0)
        going = self.joint.is_open[:, None] | (periods <= last[sites, None])
        return np.asarray((periods >= first[sites, None]) & going)

    def _over_whole_window(self) -> "Predictive":
        """With what has happened in the study's window in place of its draws."""
        problem = self.joint.problem
        timeline, series = problem.timeline, {}
        if not timeline.elapsed:
            return self
        for each in problem.series:
            observed = np.full((len(problem.table.sites) + 1, len(timeline.axis)), np.nan)
            observed[:-1, : timeline.fitted] = problem.observed[each.column]
            observed, draws = observed[list(self.joint.sites)], self.series[each.column]
            if each.family in families.COUNTS:
                draws = np.where(self._in_span(), draws, np.nan)
            series[each.column] = np.where(np.isfinite(observed), observed, draws)
        whole = replace(timeline, window=timeline.whole_window, elapsed=0)
        joint = replace(self.joint, problem=replace(problem, timeline=whole))
        return replace(self, joint=joint, series=series, seen_until=timeline.fitted)

    def _quantities(self) -> Iterator[tuple[str, str, Floats]]:
        """Each quantity's name, unit and draws as [draw, site]; all sites come last."""
        joint, problem = self.joint, self.joint.problem
        window, headline, goal = problem.timeline.window, problem.headline, problem.goal
        per_base = f"per {problem.table.rate_base.label}"
        exposure = case_exposure(joint)
        if headline is not None and exposure is not None:
            if headline.family in families.COUNTS:
                cases = np.nansum(self.series[headline.column][..., window], axis=-1)
            else:
                seen = np.arange(window.start, window.stop) < self.seen_until
                level = joint.level(headline, self.outputs)[..., window]
                expected = np.einsum("dsp,sp->ds", level, exposure * ~seen)
                rates = self.series[headline.column][..., window] / headline.factor
                cases = families.poisson(expected, stream(self.seed, "cases"))
                cases += np.nansum(rates * exposure * seen, axis=-1)
            yield "cases", headline.label or headline.column, self._summed(cases)
            column = headline.exposure or ("hours" if is_rate(problem.model, headline) else None)
            if column is not None:
                total = self._summed(np.nansum(joint.exposure(column)[None, :, window], axis=-1))
                base = problem.table.rate_base.hours if column == "hours" else 1.0
                rate = base * self._summed(cases) / np.where(total > 0, total, np.nan)
                yield "rate", per_base if column == "hours" else f"as a share of {column}", rate
                yield column, "assumed over the window", total
        elif headline is not None and is_rate(problem.model, headline):
            yield (
                "rate",
                per_base,
                self._averaged(self.series[headline.column][..., window].mean(-1)),
            )
        if goal.output.name not in problem.withheld:
            value = objective(joint, self.outputs[goal.output.name])
            yield objective_quantity(problem), goal.output.unit, self._averaged(value)
        for series in problem.series:
            inside = self.series[series.column][..., window]
            if series.family in families.COUNTS and series is not headline:
                yield (
                    f"{series.column}_total",
                    series.label,
                    self._summed(np.nansum(inside, axis=-1)),
                )
            elif series.family not in families.COUNTS and not is_rate(problem.model, series):
                yield f"{series.column}_mean", series.label, self._averaged(inside.mean(axis=-1))

    def _summed(self, by_site: Floats) -> Floats:
        if not self.joint.problem.table.pooled:
            return by_site
        return np.column_stack([by_site, by_site[:, :-1].sum(axis=1)])

    def _averaged(self, by_site: Floats) -> Floats:
        if not self.joint.problem.table.pooled:
            return by_site
        known = self.joint.known_sites()
        counted = known.is_open | np.isfinite(by_site[0, :-1])
        shares = site_shares(known)[counted]
        return np.column_stack([by_site, by_site[:, :-1][:, counted] @ shares / shares.sum()])


def predictive(
    joint: JointDraws, seed: int, actions: Sequence[Action] = (), *, strict: bool = True
) -> Predictive:
    """Without `strict`, as suits a prior, the draws on which the model fails are left out."""
    problem = joint.problem
    # With many sites, the minor outputs would fill the memory.
    names = [
        each.name for each in problem.model.outputs if not (each.minor and problem.table.pooled)
    ]
    names += [name for name, each in problem.study.derived.items() if not each.is_single]
    names = list(dict.fromkeys([*names, *problem.likelihood_outputs, problem.goal.output.name]))
    outputs = joint.outputs(names, actions, strict=strict)
    if not strict and (failed := failed_rows(outputs)).any() and not failed.all():
        joint, outputs = (
            joint.take(~failed),
            {name: each[~failed] for name, each in outputs.items()},
        )
    series = {
        each.column: joint.observe(each, outputs, stream(seed, "noise", each.column))
        for each in problem.series
    }
    return Predictive(joint, outputs, series, seed)
