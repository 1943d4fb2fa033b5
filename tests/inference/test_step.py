"""The check of an integrator's step, on equations whose error is known."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import toy

from calibrate import InputError
from calibrate._core.notices import Kind
from calibrate.inference.problem import build_problem
from calibrate.inference.sampling import sample
from calibrate.inference.step import fine_enough
from calibrate.model.equations import Integrator
from calibrate.study.study import with_parts

TIMES = np.arange(3.0)


@dataclass
class FirstOrder(toy.Toy):
    """The toy's rate, with a relative error of `step`. It fails where `a` is negative."""

    step: float
    refinable: bool = True

    @property
    def integrator(self):
        return Integrator(self.step, lambda: replace(self, step=self.step / 2), self.refinable)

    def run(self, schedule, times):
        nan_if_negative = 0 * schedule.values["a"] ** 0.5
        return {"rate": super().run(schedule, times)["rate"] * (1 + self.step) + nan_if_negative}


def values(*a):
    return {"a": np.array(a), "b": np.ones(len(a)), "overlap": np.zeros(len(a))}


def test_a_plain_run_halves_its_step_until_it_is_accurate(told):
    assert fine_enough(FirstOrder(0.006), values(2.0), TIMES, ["rate"]).step == 0.0015
    assert [(each.code, each.values["step"]) for each in told] == [("step_refined", 0.0015)]


def test_a_plain_run_refuses_a_step_that_stays_too_coarse_unless_it_is_the_models():
    with pytest.raises(InputError, match="not solved accurately"):
        fine_enough(FirstOrder(1.0), values(2.0), TIMES, ["rate"])
    assert fine_enough(FirstOrder(1.0, False), values(2.0), TIMES, ["rate"]).step == 1


def test_runs_that_fail_are_not_blamed_on_the_step_and_do_not_excuse_it():
    assert fine_enough(FirstOrder(0.006), values(2.0, -1.0), TIMES, ["rate"]).step < 0.002
    with pytest.raises(InputError, match="not solved accurately"):
        fine_enough(FirstOrder(1.0), values(2.0, -1.0), TIMES, ["rate"])


@pytest.mark.parametrize("refinable", [True, False])
def test_a_fit_fails_on_a_step_that_stays_too_coarse_unless_it_is_the_models(refinable):
    model = replace(toy.MODEL, equations=lambda _: FirstOrder(1.0, refinable))
    posterior, _ = sample(build_problem(with_parts(toy.study(), model=model)))
    failures = [each.code for each in posterior.diagnostics.failures]
    notices = [(each.kind, each.code) for each in posterior.notices]
    if refinable:
        assert (failures, notices, posterior.refinements) == (["step_too_coarse"], [], 4)
    else:
        assert (failures, notices) == ([], [(Kind.CAVEAT, "step_kept")])
