"""Signals, on simulated and made-up monthly counts."""

import numpy as np
import pytest
from scipy import stats

from calibrate.inference.sequential import Mixture, Record
from calibrate.monitoring.findings import DROP, FALSE_ALARMS, HIGH, RUN
from calibrate.monitoring.signals import judge, judge_sites

STEADY = [3, 2, 4, 3, 5, 1, 3, 2, 4, 3, 2, 4] * 2
BUSY = [13, 12, 15, 11, 14, 13, 12, 16, 10, 13, 14, 12] * 2


def record(values, counts=True):
    values = np.array(values, float, ndmin=2)
    return Record(values, np.ones_like(values), 1 / 12, counts)


def kinds(values, counts=True):
    return judge(record(values, counts)).signals(FALSE_ALARMS)[0].tolist()


def test_a_mixture_of_one_is_scipys_negative_binomial():
    ours = Mixture(np.ones((1, 1)), np.array([[7.0]]), np.array([[0.25]]), True)
    theirs = stats.nbinom(4, 4 / 11)
    for count in (0.0, 3.0, 20.0):
        assert ours.at_most(np.array([count])) == pytest.approx(theirs.cdf(count))
        assert ours.at_least(np.array([count])) == pytest.approx(theirs.sf(count - 1))
    for level in (0.002, 0.05, 0.95):
        assert ours.quantile(level) == theirs.ppf(level)


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([*STEADY, 4], ""),
        ([*STEADY, 12], HIGH),
        ([*STEADY, 6, 7, 6, 7, 6, 7], RUN),
        ([*STEADY, 0, 0, 0, 0], DROP),
        ([*STEADY, np.nan, np.nan, 12], HIGH),
    ],
)
def test_each_kind_of_signal(values, kind):
    found = kinds(values)
    assert found[-1] == kind and not any(found[: len(STEADY)])


def test_a_rate_without_counts_is_judged_in_any_unit():
    rates = np.append(np.random.default_rng(0).lognormal(0, 0.15, 30), 2.5)
    assert kinds(rates, False) == kinds(rates * 1e-5, False) == [""] * 30 + [HIGH]


@pytest.mark.parametrize("seed", range(3))
def test_later_data_never_alter_a_periods_judgement(seed):
    rng = np.random.default_rng(seed)
    values = rng.poisson(6, (3, 36)).astype(float)
    values[0, 14:] *= 4
    values[1, 17] = 60
    values[2, rng.integers(36, size=4)] = np.nan
    whole, stop = judge(record(values)), rng.integers(16, 30)
    early = judge(record(values[:, :stop]))
    np.testing.assert_allclose(early.p, whole.p[:, :stop])
    assert (early.signals(FALSE_ALARMS) == whole.signals(FALSE_ALARMS)[:, :stop]).all()


def test_a_past_cluster_hides_no_later_signal():
    found = kinds([*STEADY, 25, 3, 2, 4, 3, 11])
    assert found[24:] == [HIGH, "", "", "", "", HIGH]


def test_a_step_becomes_the_usual_level_and_hides_no_return():
    found = kinds([*BUSY, *STEADY[:12], 12])
    assert found[24:30] == [DROP] * 6
    assert found[30:] == [""] * 6 + [HIGH]


def test_no_reports_at_all_stay_a_signal():
    assert kinds([*BUSY, *[0] * 9])[24:] == [DROP] * 9


def test_many_sites_share_the_false_alarms_and_a_new_one_is_judged_by_the_others():
    rng = np.random.default_rng(0)
    values = rng.poisson(rng.lognormal(0, 0.3, (60, 1)), (60, 40)).astype(float)
    values[0] = [*[np.nan] * 39, 15]
    found = np.vstack([each for *_, each in judge_sites(record(values), FALSE_ALARMS)])
    assert (found[:, 1:-1] != "").any(axis=0).sum() <= 3
    assert found[0, -1] == HIGH
