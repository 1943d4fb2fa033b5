"""A forecast as a model's own `findings` see it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate._core.errors import unknown
from calibrate.forecast.forecast import Forecast
from calibrate.forecast.joint_draws import JointDraws
from calibrate.model.definition import FitScope
from calibrate.study.trades import trades_of


class ModelView:
    """Follows the protocol `calibrate.model.FittedModel`."""

    def __init__(self, forecast: Forecast) -> None:
        problem, posterior = forecast.problem, forecast.posterior
        self.forecast = forecast
        self.model = problem.model
        self.options = problem.study.options
        self.table = problem.table
        self.trades = [each.code for each in trades_of(problem.study)]
        self.equations = posterior.equations
        self.parameters = posterior.parameters

    @property
    def scope(self) -> FitScope:
        problem, baselines = self.forecast.problem, self.forecast.baselines
        timeline = problem.timeline
        return FitScope(
            problem.series,
            problem.observed,
            bool(problem.discrepancy.components),
            timeline.time_per_position,
            problem.data_end,
            problem.times[timeline.window],
            timeline.describe_window(),
            baselines.verdict if baselines else None,
        )

    def values(self, draws: int | None = None, site: str | None = None) -> dict[str, Floats]:
        """[draw] of all that the equations read. With no `site`, those of a new one."""
        joint = self._at(self.forecast.own(draws), site)
        return {name: value[:, 0] for name, value in joint.model_values().items()}

    def outputs(self, draws: int | None = None, site: str | None = None) -> dict[str, Floats]:
        """The site's outputs without observation noise, [draw, period]."""
        joint = self._at(self.forecast.thinned(draws) if draws else self.forecast.joint, site)
        outputs = joint.outputs([output.name for output in self.model.outputs])
        return {name: output[:, 0] for name, output in outputs.items()}

    def window_means(self, outputs: Sequence[str], draws: int) -> pd.DataFrame:
        """Each output's forecast mean: a row for no intervention, then one for each by name."""
        joint = self._at(self.forecast.thinned(draws), None)
        actions, window = joint.problem.actions, joint.problem.timeline.window
        plans = np.eye(len(actions) + 1, len(actions), -1)
        runs = (joint.outputs(outputs, actions, plan) for plan in plans)
        means = [{name: each[..., window].mean() for name, each in run.items()} for run in runs]
        return pd.DataFrame(means, index=["", *(action.name for action in actions)])

    def _at(self, joint: JointDraws, site: str | None) -> JointDraws:
        if site is None:
            return joint.at_site(joint.sites[-1])
        if site not in self.table.sites:
            raise unknown("site", site, self.table.sites)
        return joint.at_site(self.table.sites.index(site))
