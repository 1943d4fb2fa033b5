"""Interventions that start at a date, against the closed form of a decay whose rate changes."""

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import odeint

import calibrate
from calibrate import InputError
from calibrate.model import Schedule, jnp

T = np.arange(10.0)
DATA = pd.DataFrame({"t": T[:6], "y": 10 * np.exp(-0.2 * T[:6])})
VENSIM = """{UTF-8}
y= INTEG (-speed*y, 10)
    ~~|
speed= rate*1
    ~~|
rate= 0.2
    ~~|
FINAL TIME= 10 ~~|
INITIAL TIME= 0 ~~|
SAVEPER= 1 ~~|
TIME STEP= 0.5 ~~|
"""


def solved(t, start=10.0, rate=0.2):
    return {"y": odeint(lambda y, _: -rate * y, start, t)[:, 0]}


def closed(t, start=10.0, rate=0.2):
    return {"y": start * jnp.exp(-rate * t)}


def looped(t, start=10.0, rate=0.2):
    return {"y": start * np.exp(-rate * np.arange(len(t)))}


def study(model, when, moved="rate"):
    change = {"name": "faster", "scale": {moved: 2}, "from": when}
    return calibrate.Study(
        model,
        DATA,
        parameters={"rate": {"dist": "LogNormal", "between": [0.1, 0.4]}},
        observe={"y": {}},
        interventions=[change],
        forecast={"horizon": 4},
        sampling={"draws": 50, "warmup": 100, "attempts": 1},
    )


def changed(model, when, **values):
    before = {name: np.array([each]) for name, each in (values | {"rate": 0.2}).items()}
    equations = study(model, when).model.equations({})
    schedule = Schedule(before, ((np.array([when]), before | {"rate": np.array([0.4])}),))
    moved = equations.run_many(schedule, T, ["y"])["y"][0]
    return moved, equations.run_many(Schedule(before), T, ["y"])["y"][0]


@pytest.mark.parametrize(
    ("model", "when", "effective"),
    [(solved, 6, 6), (solved, 6.5, 6.5), (closed, 6.5, 6.5), (looped, 6.5, 7), (solved, 9, 9)],
)
def test_a_function_goes_on_from_where_it_was(model, when, effective):
    moved, _ = changed(model, when, start=10.0)
    exact = 10 * np.exp(-0.2 * T - 0.2 * np.maximum(T - effective, 0))
    np.testing.assert_allclose(moved, exact, rtol=1e-5)


def test_a_vensim_file_changes_at_the_date_and_changes_back(tmp_path):
    (tmp_path / "decay.mdl").write_text(VENSIM)
    moved, plain = changed(str(tmp_path / "decay.mdl"), 6, **{"INIT(y)": 10.0})
    np.testing.assert_allclose(moved, 10 * 0.81 ** np.minimum(T, 6) * 0.64 ** np.maximum(T - 6, 0))
    np.testing.assert_allclose(plain, 10 * 0.81**T)


def test_the_forecast_parts_at_the_date():
    bands = calibrate.predict(calibrate.fit(study(closed, 7)), apply=["faster"], allow_failed=True)
    assert bands["scenario"].nunique() == 2
    before, after = (each["q50"].to_numpy() for _, each in bands.groupby("scenario", sort=False))
    np.testing.assert_allclose(after[-4:] / before[-4:], np.exp([0, 0, -0.2, -0.4]), rtol=0.02)


@pytest.mark.parametrize(
    "hidden",
    [
        lambda t, rate=0.2: {"y": 10 * np.exp(-rate * t)},
        lambda t, rate=0.2: solved(t, 10.0, rate),
        lambda t, start=10.0, rate=0.2: {"y": 2 * solved(t, start, rate)["y"]},
    ],
)
def test_a_function_with_a_hidden_state_is_refused(hidden):
    with pytest.raises(InputError, match="Return every state"):
        calibrate.check(study(hidden, 7))


def test_an_initial_value_cannot_change_later():
    with pytest.raises(InputError, match="is an initial value"):
        calibrate.check(study(solved, 7, "start"))
