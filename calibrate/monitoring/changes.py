"""A verdict on each dated change and, where it is open, what would settle it."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from calibrate._core import links
from calibrate._core.arrays import Floats
from calibrate._core.distributions import Z95
from calibrate.forecast.bands import Predictive
from calibrate.forecast.findings import Estimate
from calibrate.latent.changes import STEP_SD, DatedChange, place_of, starts_of
from calibrate.model import families
from calibrate.model.table import Axis
from calibrate.monitoring.findings import (
    FELL,
    HARMED,
    HELPED,
    LARGE_FALL,
    LONGEST_WAIT_YEARS,
    NEVER,
    NO_LARGE_EFFECT,
    ROSE,
    TOO_EARLY,
    Changes,
    Trial,
)
from calibrate.monitoring.precision import StepDesign
from calibrate.monitoring.unsettled import settled_by
from calibrate.monitoring.year import Measure
from calibrate.settings.study import Change

_LARGE_STEP = -math.log1p(-LARGE_FALL)
# With less chance than this of a verdict in the longest wait, the data can never tell.
_HOPELESS = 0.25
# A wait is for an even chance, or for this share of the longest wait's if that is less.
_MOST_OF_THE_CHANCE = 0.75
_ESTIMATE = ["ratio", "low", "high"]
_REMEDIES = ["more_controls", "more_years_before", "times_the_hours"]
COLUMNS = ["site", "change", "output", *_ESTIMATE, "verdict", "fall_ruled_out", "look_again"]
Cells = dict[str, Any]


def changes(measure: Measure, prediction: Predictive) -> Changes:
    """`changes.csv`, with a row too for each change that no data follow yet."""
    problem = measure.problem
    dated = problem.discrepancy.changes()
    dated.sort(key=lambda each: (each.series is not measure.series, each.number))
    pending = [each for each in problem.study.settings.changes if each.pending]
    judged = [_judged(prediction, each, measure.firm) for each in dated]
    judged += [(_awaited(prediction, each, measure), Trial()) for each in pending]
    rows = [{"look_again": ""} | row for row, _ in judged]
    table = pd.DataFrame(rows, columns=COLUMNS + _REMEDIES)
    table = table.astype(dict.fromkeys([*_ESTIMATE, "fall_ruled_out", *_REMEDIES], float))
    return Changes(table, [trial for _, trial in judged])


def chance_of_verdict(mean: float, sd: float, later_sd: float) -> float:
    """The chance that a step is settled once more data have narrowed its normal posterior.

    It is settled if its 90% interval leaves out 0, or else every large step.
    """
    reach = Z95 * later_sd
    least = min(max(_LARGE_STEP - reach, 0.0), reach)
    # The later mean is uncertain by as much as the posterior will have narrowed.
    moves = math.sqrt(max(sd**2 - later_sd**2, 1e-12))
    below = ndtr((np.array([-reach, -least, least, reach]) - mean) / moves)
    return float(1 - (below[1] - below[0]) - (below[3] - below[2]))


@dataclass(frozen=True, eq=False)
class _OpenStep:
    """A step that has no verdict yet. Sizes are in units of the link scale."""

    design: StepDesign
    mean: float = 0.0
    sd: float = STEP_SD
    prior_sd: float = STEP_SD

    def look_again(self, axis: Axis) -> str:
        """The month by whose end a verdict is worth looking for; empty if there is none."""
        longest = LONGEST_WAIT_YEARS * self.design.periods_a_year
        best = self._chance_with(self.design.continued(longest))
        if best < _HOPELESS:
            return ""
        wait = self._least(self.design.continued, longest, min(0.5, _MOST_OF_THE_CHANCE * best))
        return f"{axis.end(self.design.information.shape[1] - 1 + int(wait)):%Y-%m}"

    def remedies(self) -> Cells:
        """The least of each thing that would, alone, settle it within the longest wait."""
        year = self.design.periods_a_year
        longest = self.design.continued(LONGEST_WAIT_YEARS * year)
        return {
            "more_controls": self._least(longest.with_controls, 20),
            "more_years_before": self._least(lambda years: longest.with_earlier(years * year), 10),
            "times_the_hours": self._least(longest.scaled, 1000),
        }

    def _chance_with(self, design: StepDesign) -> float:
        # The fit knows of more than a design does, so that gives only the SD's proportions.
        now, later = (each.precision() + self.prior_sd**-2 for each in (self.design, design))
        return chance_of_verdict(self.mean, self.sd, self.sd * math.sqrt(now / later))

    def _least(
        self, design_with: Callable[[int], StepDesign], most: int, chance: float = 0.5
    ) -> float:
        """The least whole amount that gives a verdict this chance; NaN if `most` does not."""
        amounts = range(1, most + 1)
        at = bisect_left(amounts, chance, key=lambda each: self._chance_with(design_with(each)))
        return amounts[at] if at < most else math.nan


def _judged(prediction: Predictive, change: DatedChange, whole: str) -> tuple[Cells, Trial]:
    joint, series = prediction.joint, change.series
    problem, support = joint.problem, families.support(series)
    count, fitted = len(problem.table.sites), problem.timeline.fitted
    size = np.broadcast_to(change.size(joint.values)[:, 0], len(joint))
    seen = np.isfinite(problem.observed[series.column])
    after, treated = change.after(fitted)[:-1] * seen, np.isfinite(change.starts[:-1])
    level = joint.level(series, prediction.outputs)[:, :count, :fitted]
    # On a log link this is the step itself; on the others it is the ratio of the means.
    typical = np.average(level[:, after > 0], axis=1) if after.any() else level[:, :, -1].mean(1)
    ratio = Estimate.median_of(typical / links.moved(typical, -size, support))
    names = [site for site, has in zip(problem.table.sites, treated, strict=True) if has]
    row = {
        "site": whole if treated.all() else ", ".join(names),
        "change": change.title,
        "output": series.column,
        "ratio": ratio.value,
        "low": ratio.low,
        "high": ratio.high,
        **_verdict(prediction, change, size / change.unit),
    }
    if row["verdict"] == NO_LARGE_EFFECT:
        row["fall_ruled_out"] = 1 - ratio.low
    if row["verdict"] in (HELPED, FELL) and (month := settled_by(problem, change, *ratio[1:])):
        row |= {"verdict": TOO_EARLY, "look_again": month}
    outside = problem.priors.get(change.name) != change.weak_prior
    return row, Trial(len(names), count - len(names), outside)


def _verdict(prediction: Predictive, change: DatedChange, size: Floats) -> Cells:
    """From draws of the step, in units of the link scale."""
    problem, series = prediction.joint.problem, change.series
    low, high = np.quantile(size, [0.05, 0.95])
    if low * high > 0 and series.output != problem.goal.output.name:
        return {"verdict": ROSE if low > 0 else FELL}
    if low * high > 0:
        loss = problem.goal.sign * (-1 if series.complement else 1) * low
        return {"verdict": HARMED if loss > 0 else HELPED}
    if max(-low, high) < _LARGE_STEP:
        return {"verdict": NO_LARGE_EFFECT}
    others = [each for each in problem.discrepancy.changes(series) if each is not change]
    starts = np.array([each.starts[:-1] for each in (change, *others)])
    design = StepDesign.of(prediction, series, starts, change.unit)
    # The normal posterior that has the same interval.
    mean, sd = (low + high) / 2, (high - low) / (2 * Z95)
    step = _OpenStep(design, mean, sd, problem.width(change.name) / change.unit)
    if month := step.look_again(problem.table.axis):
        return {"verdict": TOO_EARLY, "look_again": month}
    return {"verdict": NEVER, **step.remedies()}


def _awaited(prediction: Predictive, change: Change, measure: Measure) -> Cells:
    """It may be for sites that have no record yet, so it is never said to be beyond telling."""
    problem, series, month = measure.problem, measure.series, ""
    if families.support(series) != links.REAL:
        own = starts_of(change, problem.table, place_of(problem.study, change))
        starts = np.array([own, *(each.starts for each in problem.discrepancy.changes(series))])
        design = StepDesign.of(prediction, series, starts[:, :-1], unit=1.0)
        month = _OpenStep(design).look_again(problem.table.axis)
    named = {"site": measure.firm, "change": change.name, "output": series.column}
    return named | {"verdict": TOO_EARLY, "look_again": month}
