import numpy as np
import pandas as pd
import pytest
from calibrate.models.contagion import MODEL, mean_field
from calibrate.models.contagion.agents import run_agents
from calibrate.models.contagion.emulator import (
    SHIPPED,
    domain_holding,
    emulator_over,
    fingerprint,
    training_targets,
)
from calibrate.models.contagion.equations import Emulated, Settled
from calibrate.models.contagion.reproduce import at_points
from calibrate.models.contagion.rules import Rates

from calibrate import Study
from calibrate._core.errors import InputError
from calibrate.inference.problem import build_problem
from calibrate.inference.region import region_of
from calibrate.model.emulators import network
from calibrate.model.equations import EMULATOR_ERROR, Schedule

READING = "one_way"
USUAL = domain_holding({})
OUTPUTS = ["accident_rate", *Rates._fields]
TIMES = np.array([1.0, 60.0])
EXACT = Settled(2.0, READING)
# The errors have heavy tails, so two samples of a thousand differ in their RMS by about 5%.
SAMPLING_SLACK = 1.2


@pytest.fixture(scope="module")
def emulated():
    return Emulated(emulator_over(USUAL, READING), READING)


def region(**keys):
    log = pd.DataFrame({"year": [2022, 2023, 2024], "hours": 4e5, "recordables": [4, 6, 3]})
    return region_of(build_problem(Study.load("contagion", log, **keys)))


def test_settled_rates_are_those_of_the_agents_second_half_year():
    agents = run_agents(MODEL.defaults({}), np.arange(100), 52).rates().routine_ratio
    settled = EXACT.run_many(Schedule(at_points({"memory": [28, 28]})), TIMES, OUTPUTS)
    assert settled["routine_ratio"] == pytest.approx(agents[:, 26:].mean(), rel=0.03)
    assert agents[:, 0].mean() > 2 * agents[:, 26:].mean()


def error_over_recorded(reading=READING):
    """The shipped emulator's RMS error on new points, over that on record, at its worst output."""
    shipped = emulator_over(USUAL, reading)
    points = USUAL.from_unit(np.random.default_rng(1).uniform(-1, 1, (1024, len(USUAL.names))))
    errors = shipped.predict(points) - training_targets(USUAL, reading)(points)
    return (np.sqrt(np.mean(errors**2, axis=0)) / shipped.rms).max()


@pytest.mark.parametrize("reading", SHIPPED)
def test_the_shipped_emulator_matches_the_mean_field_to_its_recorded_error(reading):
    assert emulator_over(USUAL, reading).domain == USUAL
    assert error_over_recorded(reading) < SAMPLING_SLACK, "run python -m benchmarks.train_emulator"


def test_a_changed_constant_shows_in_that_error_and_in_the_cache_key(monkeypatch):
    key = fingerprint(training_targets(USUAL, READING), USUAL)
    assert fingerprint(training_targets(USUAL, READING), USUAL) == key
    monkeypatch.setattr(mean_field, "NORMAL_SPEED", 1.01 * mean_field.NORMAL_SPEED)
    assert fingerprint(training_targets(USUAL, READING), USUAL) != key
    assert error_over_recorded() > SAMPLING_SLACK


def test_the_cache_saves_the_runs_until_something_changes(monkeypatch, tmp_path):
    monkeypatch.setenv("CALIBRATE_CACHE", str(tmp_path))
    monkeypatch.setattr(network, "_BATCHES", 10)
    runs, trained = [], []
    for power, longest in [(1, 60), (1, 60), (2, 60), (1, 70)]:

        def targets(inputs, power=power):
            runs.append(len(inputs))
            return inputs[:, :3] ** power

        monkeypatch.setattr(
            "calibrate.models.contagion.emulator.training_targets", lambda *_: targets
        )
        runs.clear()
        emulator_over(domain_holding({"memory": (14, longest)}), READING)
        trained.append(sum(runs) > 8000)
    assert trained == [True, False, True, True]


def test_the_emulator_is_within_three_percent_on_unseen_points(emulated):
    points = USUAL.from_unit(np.random.default_rng(1).uniform(-1, 1, (512, len(USUAL.names))))
    values = dict(zip(USUAL.names, points.T, strict=True))
    exact, ours = (each.run_many(Schedule(values), TIMES, OUTPUTS) for each in (EXACT, emulated))
    errors = {name: np.sqrt(np.mean((ours[name] / exact[name] - 1) ** 2)) for name in OUTPUTS}
    assert max(errors.values()) < 0.03

    scores = np.random.default_rng(2).normal(size=(512, emulated.emulator.rank))
    carried = emulated.run_many(Schedule(values | {EMULATOR_ERROR: scores}), TIMES, OUTPUTS)
    size = np.log(carried["routine_ratio"] / ours["routine_ratio"]).std()
    assert size == pytest.approx(errors["routine_ratio"], rel=0.3)


def test_a_change_moves_a_site_between_settled_rates(emulated):
    before, after = at_points({}), at_points({"proac_man": 0.3})
    schedules = Schedule(before), Schedule(after), Schedule(before, ((np.array([30.0]), after),))
    first, second, moved = (
        emulated.run_many(each, TIMES, OUTPUTS)["accident_rate"][0] for each in schedules
    )
    assert moved == pytest.approx([first[0], second[0]])
    assert second[0] < 0.8 * first[0]


def test_the_emulator_is_never_extrapolated(emulated):
    stored = MODEL.equations({}).for_fit(region(), emulated.emulator).forecast
    with pytest.raises(InputError, match="hazard_mode = 190 is outside"):
        stored.run_many(Schedule(at_points({"hazard_mode": [190.0, 190.0]})), TIMES, OUTPUTS)
    strays = Schedule(at_points({"proac_man": [0.5, 0.0]}))
    exact, ours = (each.run_many(strays, TIMES, OUTPUTS) for each in (EXACT, stored))
    assert ours["routine_ratio"][1] == pytest.approx(exact["routine_ratio"][1], rel=1e-3)


def test_one_box_serves_ordinary_studies_and_grows_for_others():
    ordinary = region(
        parameters={
            "hazard_mode": 120.0,
            "proac_man": {"dist": "Beta", "alpha": 4, "beta": 4},
            "accident_probability": {"dist": "LogNormal", "between": [2e-4, 9e-4]},
        },
        interventions=[
            {"name": "Walk-rounds", "scale": {"proac_man": [0.7, 0.9]}},
            {"name": "Halve the rest", "scale": {"safe_goal": 0.5, "contagion": 0.5}},
        ],
    )
    assert domain_holding(region().reach) == domain_holding(ordinary.reach) == USUAL
    wider = domain_holding(region(parameters={"safe_goal": 4.0}).reach)
    assert wider.ranges == USUAL.ranges | {"safe_goal": (0.25, 4.0)}


def test_options_choose_the_likelihood():
    exact = MODEL.equations({"likelihood": "mean_field"}).for_fit(region())
    assert exact.emulator is None and isinstance(exact.likelihood, Settled)
    [note] = exact.notices
    assert (note.code, note.values) == (
        "site_taken_as_settled",
        {"first_week": 27, "last_week": 52},
    )
    with pytest.raises(InputError, match="cannot be fitted"):
        MODEL.equations({"reading": "printed"}).for_fit(region())
