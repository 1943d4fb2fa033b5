"""An interrupted design goes on from its checkpoint."""

import numpy as np
import pytest
import toy

import calibrate
from calibrate._core import checkpoints


class Killed(BaseException):
    pass


def test_a_design_goes_on_from_its_checkpoint_to_the_same_numbers(tmp_path, monkeypatch):
    fit = toy.fit_of(toy.study())
    unbroken = calibrate.sobol(fit, 16384)
    monkeypatch.setattr(checkpoints, "_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(checkpoints, "_MOST_OVERHEAD", np.inf)
    monkeypatch.setattr("calibrate._core.workers.core_count", lambda: 1)
    runs, run_many = [], toy.Toy.run_many

    def counted(self, *arguments):
        runs.append(1)
        if len(runs) == 13:
            raise Killed
        return run_many(self, *arguments)

    monkeypatch.setattr(toy.Toy, "run_many", counted)
    with checkpoints.kept_in(tmp_path):
        with pytest.raises(Killed):
            calibrate.sobol(fit, 16384)
        assert calibrate.sobol(fit, 16384).equals(unbroken)
    assert len(runs) - 13 < 10
