from unittest import mock

import numpy as np
import pytest

from calibrate._core.errors import InputError
from calibrate._core.numerics import jax
from calibrate.model.emulators import network
from calibrate.model.emulators.emulator import (
    Emulator,
    TrainingDomain,
    design,
    emulate,
    error_basis,
    held_out_count,
)

BOX = TrainingDomain(("rate", "share"), (0.01, -1), (100, 1), (True, False))
INSIDE = BOX.from_unit(np.random.default_rng(5).uniform(-1, 1, (2000, 2)))


def smooth(inputs):
    rate, share = inputs.T
    return np.column_stack([np.log(rate) * share, np.sin(2 * share), np.full(len(rate), 3.0)])


def train(function=smooth, method="kernel", runs=400, seed=0, batches=12_000):
    rng, held_out = np.random.default_rng(seed), held_out_count(runs)
    inputs = BOX.from_unit(design(2, runs - held_out, held_out, rng))
    with mock.patch.object(network, "_BATCHES", batches):
        return emulate(BOX, inputs, function(inputs), held_out, rng, method)


@pytest.fixture(scope="module", params=["network", "kernel"])
def emulator(request):
    return train(method=request.param)


def test_its_stated_error_is_its_error_on_fresh_points(emulator):
    rms = np.sqrt(np.mean((emulator.predict(INSIDE) - smooth(INSIDE)) ** 2, axis=0))
    assert (rms[:2] < 0.02 * smooth(INSIDE).std(axis=0)[:2]).all() and rms[2] < 1e-8
    assert (np.abs(np.log(rms[:2] / emulator.rms[:2])) < np.log(2)).all()
    assert (emulator.runs, emulator.held_out, emulator.failed) == (400, 60, 0)


def test_noise_that_it_cannot_learn_is_reported_as_error():
    noise = np.random.default_rng(1)
    emulator = train(lambda x: noise.normal(size=(len(x), 1)))
    assert 0.75 < emulator.rms[0] < 1.4


def test_jax_gives_the_same_values_and_the_true_slope(emulator):
    point = np.array([2.0, 0.3])
    np.testing.assert_allclose(emulator(point), emulator.predict(point), atol=1e-7)
    exact = [[0.3 / 2, np.log(2)], [0, 2 * np.cos(0.6)], [0, 0]]
    np.testing.assert_allclose(jax.jacobian(emulator)(point), exact, atol=0.06)


def test_standard_scores_give_each_output_its_held_out_error(emulator):
    point = np.array([2.0, 0.3])
    shifts = emulator(point, np.eye(emulator.rank)) - emulator(point)
    np.testing.assert_allclose(np.linalg.norm(shifts, axis=0), emulator.rms, atol=1e-12)


def test_errors_that_move_together_share_a_score_and_a_bias_counts():
    rng = np.random.default_rng(0)
    together = error_basis(np.outer(rng.normal(size=500), [1, -2, 0]))
    assert together.shape == (1, 3) and together[0, 1] == pytest.approx(-2 * together[0, 0])
    assert len(error_basis(rng.normal(size=(500, 3)))) == 3
    assert abs(error_basis(np.full((9, 1), 0.5))) == pytest.approx(0.5)


def test_it_survives_storage_and_damage_is_refused(emulator):
    stored = Emulator.from_bytes(emulator.to_bytes())
    np.testing.assert_array_equal(stored.predict(INSIDE), emulator.predict(INSIDE))
    assert (stored.domain, stored.accuracy.values) == (BOX, emulator.accuracy.values)
    for damaged in (b"", b"text", emulator.to_bytes()[:-40]):
        with pytest.raises(InputError, match="damaged"):
            Emulator.from_bytes(damaged)


@pytest.mark.parametrize("point", [(101, 0), (0.001, 0), (np.nan, 0)])
def test_inputs_outside_the_box_are_refused_by_name(emulator, point):
    with pytest.raises(InputError, match=r"rate = .* use 0.01 to 100"):
        emulator.predict(np.array([(1, 0), point]))


def test_a_box_must_have_room():
    for low, high, log in [(1, 1, False), (0, 1, True), (0, np.inf, False)]:
        with pytest.raises(InputError, match="a: cannot emulate"):
            TrainingDomain(("a",), (low,), (high,), (log,))


def test_the_seed_alone_decides_the_weights():
    first, again, other = (
        train(method="network", seed=seed, batches=500).predict(INSIDE) for seed in (0, 0, 1)
    )
    assert (first == again).all() and (first != other).any()


def test_failed_runs_are_counted_and_too_many_are_refused():
    def failing_above(edge):
        return lambda inputs: np.where(inputs[:, 1:] > edge, np.nan, smooth(inputs))

    emulator = train(failing_above(0.8))
    assert 30 < emulator.failed < 50 and emulator.accuracy.values["failed"] == emulator.failed
    with pytest.raises(InputError, match=r"\d+ of the emulator's 400 runs failed, as at rate = "):
        train(failing_above(-0.5))


def test_many_runs_are_learned_in_batches():
    emulator = train(method="network", runs=8000, batches=4800)
    miss = (emulator.predict(INSIDE) - smooth(INSIDE))[:, :2]
    assert (np.sqrt(np.mean(miss**2, axis=0)) < 0.02 * smooth(INSIDE).std(axis=0)[:2]).all()
