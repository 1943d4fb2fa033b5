import subprocess
import sys
from datetime import date

import numpy as np
import pandas as pd
import pytest
from calibrate.models.contagion import MODEL
from calibrate.models.contagion.findings import beside_peers, standings

import calibrate
from calibrate._core.errors import InputError
from calibrate.inference.problem import build_problem
from calibrate.model.learned import learned_priors
from calibrate.model.table import Axis, RateBase, Table

NAN = np.nan
# The size at which a site has its trade's rate.
TYPICAL = learned_priors()["size"]["hours"]


def yearly(first, keys=None, **columns):
    arrays = {name: np.atleast_2d(values).astype(float) for name, values in columns.items()}
    length = next(iter(arrays.values())).shape[1]
    return Table("log.csv", Axis.dated(date(first, 1, 1), "year", length), arrays, **(keys or {}))


def observe(table, **options):
    return MODEL.observe(table, MODEL.choose(options))


def level(table, **options):
    return observe(table, **options).levels["rate_scale"]


def test_the_prior_is_centred_on_the_years_that_have_counts():
    hours = [TYPICAL] * 4
    assert level(yearly(2003, hours=hours, recordables=[1, 2, NAN, NAN])).mean == pytest.approx(6.6)
    assert level(yearly(2003, hours=hours, recordables=[NAN, NAN, NAN, 0])).mean == 5.9
    assert level(yearly(2030, hours=hours, recordables=[1] * 4)).mean == pytest.approx(2.2)


def test_the_prior_is_as_wide_as_establishments_differ():
    log_sd = level(yearly(2024, hours=[2e5], recordables=[1])).log_sd
    assert np.expm1(log_sd**2) == pytest.approx(1.11)


def test_a_trade_moves_the_prior():
    now, then = (yearly(year, hours=[TYPICAL], recordables=[1]) for year in (2024, 2016))
    assert level(now, trade="23813").mean == pytest.approx(4.6)
    assert level(then, trade="23813").mean == pytest.approx(4.6 * 3.2 / 2.2)
    assert "ratio to all construction in 2024" in level(then, trade="23813").reason


@pytest.mark.parametrize(
    ("rates", "step"), [([3.0, 2.8], 0.1), ([0.31, 0.3], 0.01), ([310, 284], 1), ([1 / 3, 1], 0)]
)
def test_rounding_is_read_from_the_decimals(rates, step):
    assert observe(yearly(2020, rate=rates)).series[0].rounding == pytest.approx(step)


def test_a_rate_keeps_its_own_base():
    table = yearly(2024, {"rate_base": RateBase("1,000,000 hours", 1e6)}, rate=[11.0])
    assert observe(table).series[0].factor == 5
    assert "11 per 1,000,000 hours, against 11 " in beside_peers(table, ["23"]).paragraphs[0]


def test_a_rate_of_zero_asks_for_counts():
    with pytest.raises(InputError, match=r'log.csv, 2021, "rate".*recordables and hours'):
        observe(yearly(2020, rate=[1.2, 0]))


def test_counts_come_before_a_rate():
    table = yearly(2020, hours=[2e5, 2e5], recordables=[2, 0], rate=[2, 0])
    assert [series.column for series in observe(table).series] == ["recordables"]


def test_only_an_audit_counts_violations_without_a_share():
    [logged] = observe(yearly(2020, hours=[8.0], violations=[1])).series
    [audit] = observe(yearly(2020, hours=[8.0], violations=[1], workers_observed=[5])).series
    # Eight hours are one worker-day.
    assert (logged.scale, logged.exposure, 8 * logged.factor) == ("violation_share", "hours", 1)
    assert (audit.scale, audit.exposure, audit.factor) == (None, "workers_observed", 1)


def test_counts_without_hours_do_not_move_the_rate():
    observation = observe(yearly(2020, recordables=[200, 190]))
    assert observation.series[0].anchor == "size_scale"
    assert "accident_rate" in observation.unidentified


def test_near_misses_alone_give_no_accident_rate():
    observation = observe(yearly(2020, hours=[2e5, 2e5], near_misses=[20, 19]))
    assert [each.code for each in observation.notices] == ["no_recordable_cases"]
    assert "accident_rate" in observation.unidentified


def test_a_site_stands_beside_its_trade_and_size():
    [site] = standings(yearly(2024, hours=[600_000], recordables=[6]), ["238"])
    assert (site.rate, site.trade.rate, site.size.rate) == pytest.approx((2.0, 2.3, 1.7))
    # Garwood's 90% limits for a count of 6.
    assert site.interval == pytest.approx((2.613 / 3, 11.842 / 3), rel=1e-3)


@pytest.mark.parametrize(
    ("hours", "cases", "warned"),
    [
        (400_000, 0, True),
        (400_000, 4, False),
        (40_000, 0, False),  # Too little work to tell.
        (8_000_000, 40, False),  # Usual for so large an establishment.
        (8_000_000, 10, True),
    ],
)
def test_far_below_the_benchmark_it_warns_of_under_reporting(hours, cases, warned):
    finding = beside_peers(yearly(2024, hours=[hours], recordables=[cases]), ["23"])
    assert ("under-reporting" in finding.headline) == warned


def test_with_many_sites_the_warning_names_them():
    table = yearly(
        2024, {"sites": ("North", "South")}, hours=[[9e5], [9e5]], recordables=[[9], [0]]
    )
    finding = beside_peers(table, ["23", "23"])
    assert "at South is" in finding.headline
    assert finding.table["site"].tolist() == ["North", "South"]


def test_another_case_definition_is_not_compared():
    table = yearly(2024, {"definitions": {"recordables": "lti"}}, hours=[4e6], recordables=[1])
    finding = beside_peers(table, ["23"])
    assert finding.table is None and not finding.headline
    assert level(table).log_sd > 1


def test_the_template_is_read_whole(tmp_path):
    (tmp_path / "log.csv").write_text(MODEL.template())
    table = calibrate.check("contagion", tmp_path / "log.csv")
    assert len(table) == 24 and {"hours", "recordables", "near_misses", "violations"} < set(table)


def test_describing_the_model_loads_nothing_heavy():
    script = (
        "import sys, calibrate.models.contagion;"
        "sys.exit(bool({'jax', 'numba', 'pymc', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_management_differs_by_site_only_where_audits_can_tell():
    log = pd.DataFrame({"site": list("aabb"), "year": [2023, 2024] * 2, "hours": 1e5})
    log = log.assign(recordables=[1, 2, 0, 3], violations=[30, 20, 10, 50])
    logged = build_problem(calibrate.Study("contagion", log))
    assert "proac_man" not in logged.pooled
    [sharing] = [each for each in logged.notices if each.code == "sites_share_parameters"]
    assert sharing.values["levers_alike"]
    audited = build_problem(calibrate.Study("contagion", log.assign(workers_observed=100)))
    asked = build_problem(calibrate.Study("contagion", log, parameters={"proac_man_spread": 0.3}))
    for problem in (audited, asked):
        assert "proac_man" in problem.pooled
        assert "sites_share_parameters" not in {each.code for each in problem.notices}
    # A stored fit keeps its own pooling, whichever is the default by then.
    for today, stored in ((logged, asked), (asked, logged)):
        reopened = today.as_fitted(stored.priors, stored.fixed)
        assert set(reopened.pooled) == set(stored.pooled)
        assert (reopened.priors, reopened.fixed) == (stored.priors, stored.fixed)
        assert set(reopened.parameters) == set(stored.parameters)
