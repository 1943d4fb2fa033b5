from textwrap import dedent

import numpy as np
import pytest

from calibrate.model.equations import Schedule
from calibrate.settings.study import StudySettings
from calibrate.simulators.loading import load_model


@pytest.fixture
def load(tmp_path):
    """Writes `own.py`, and loads its function `f` under the study's keys."""

    def load(source, model="own.py:f", **keys):
        (tmp_path / model.partition(":")[0]).write_text(dedent(source).lstrip("\n"))
        return load_model(StudySettings(model=model, **keys), tmp_path)

    return load


@pytest.fixture
def run():
    """Runs a model at its defaults, but for the lists of values given."""

    def run(model, values=None, times=None, equations=None):
        given = model.defaults({}) | (values or {})
        arrays = np.broadcast_arrays(*(np.array(each, float, ndmin=1) for each in given.values()))
        return (equations or model.equations({})).run_many(
            Schedule(dict(zip(given, arrays, strict=True))),
            np.array(model.times if times is None else times, float),
            [output.name for output in model.outputs],
        )

    return run
