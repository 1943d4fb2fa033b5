"""Outputs from a period on are those of the whole run. All the data are made up."""

from dataclasses import replace

import numpy as np
import pytest
import toy

from calibrate.forecast.baseline_scores import BaselineScores, SeriesScores
from calibrate.forecast.stacking import StackedDraws


@pytest.mark.parametrize("weights", [{}, {"constant": 0.5}])
@pytest.mark.parametrize("from_the_end_of_data", [-2, 0, 2])
def test_later_periods_and_some_draws_are_cut_from_the_whole(weights, from_the_end_of_data):
    offers = [{"name": "a", "scale": {"a": 0.5}}, {"name": "b", "reduces": {"cases": 0.1}}]
    study = toy.study(sites=("A", "B"), interventions=offers)
    scores = BaselineScores(series=(SeriesScores("cases", 8, 2.0, {}, "worse", weights),))
    joint = replace(toy.fit_of(study, 48), baselines=scores).forecast.joint
    assert isinstance(joint, StackedDraws) == bool(weights)
    problem, rows = joint.problem, np.array([3, 3, 7])
    first = problem.timeline.fitted + from_the_end_of_data

    def level(draws):
        outputs = draws.outputs([problem.goal.output.name], problem.actions)
        return draws.level(problem.headline, outputs)

    np.testing.assert_allclose(level(joint.since(first).take(rows)), level(joint)[rows, :, first:])
