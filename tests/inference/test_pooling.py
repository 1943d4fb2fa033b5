"""Many sites in one fit, on a simulated portfolio."""

from dataclasses import replace

import numpy as np
import pytest
import toy
from faithful import assert_faithful
from scipy import stats

import calibrate
from calibrate._core.programs import Program
from calibrate.forecast.league import league
from calibrate.inference.fitter import CompiledModel
from calibrate.inference.problem import build_problem
from calibrate.inference.pymc_model.coordinates import partially_centred
from calibrate.model.equations import FitEquations
from calibrate.model.observation import Observation, Series
from calibrate.study.study import with_parts

SITES = tuple(f"site {number}" for number in range(12))
RNG = np.random.default_rng(0)
TRUTH = 3 * RNG.lognormal(0, 0.5, len(SITES))
HOURS = np.geomspace(300, 200_000, len(SITES))[:, None] * np.ones(18)
CASES = RNG.poisson(TRUTH[:, None] * HOURS / 2e5).astype(float)
# The smallest site has one accident, one site starts late, and one has finished.
CASES[0] = np.eye(1, 18, 4)
CASES[5, :9] = HOURS[5, :9] = CASES[6, 12:] = HOURS[6, 12:] = np.nan


@pytest.fixture(scope="module")
def fit():
    return calibrate.fit(toy.study({"cases": CASES, "hours": HOURS}, SITES))


def test_pymcs_functions_give_our_results(fit):
    assert_faithful(fit, rate_scale=1.5)


def test_one_accident_does_not_make_a_small_site_the_worst(fit):
    table = league(fit.forecast.predictive).table.set_index("site").loc[list(SITES)]
    assert fit.passed
    assert table["own"].idxmax() == "site 0"
    assert table.loc["site 0", "p_worst"] < 0.5
    assert table.loc["site 0", "rank_low"] <= 6
    assert np.abs(table["mean"] - TRUTH)[1:].mean() < np.abs(table["own"] - TRUTH)[1:].mean()


def test_each_site_and_a_new_one_get_bands_and_a_ranking(fit):
    bands = calibrate.predict(fit).query("output == 'cases'")
    first = bands.groupby("site")["time"].min()
    assert (first["site 1"], first["site 5"], first["(new site)"]) == (
        "2024-01-01",
        "2024-10-01",
        "2025-07-01",
    )
    summary = calibrate.summarize(fit).set_index(["quantity", "site"])
    rates = summary.loc["underlying_rate"]
    width = np.log(rates["q95"] / rates["q05"])
    assert width["(new site)"] > 2 * width["site 11"]
    cases, going = summary.loc["cases", "mean"], [site for site in SITES if site != "site 6"]
    assert "site 6" not in cases
    assert cases["(all sites)"] == pytest.approx(cases[going].sum())
    ranking = calibrate.rank(fit)
    assert set(ranking.query("rank == 1")["site"]) == {*going, "(new site)", "(all sites)"}
    avoided = ranking.pivot(index="site", columns="intervention", values="cases_avoided")
    np.testing.assert_allclose(avoided.loc["(all sites)"], avoided.loc[going].sum())


def test_chains_start_where_sites_differ():
    """The density peaks at a spread of 0, from where a large portfolio never climbs out."""
    problem = build_problem(toy.study({"cases": CASES, "hours": HOURS}, SITES))
    compiled = CompiledModel(problem, FitEquations(toy.Toy(), toy.Toy()))
    data = compiled.cells.for_density(problem)
    state = compiled.sampler.begin(data, compiled.starts(problem, 0, 0), 0, 4)
    points = state.position.point
    assert (compiled.density.describe(points, data)[0]["rate_scale_spread"] > 0.05).all()


def test_partial_centring_leaves_the_posterior_as_it_is():
    """Against SciPy's densities, with the change of variable's Jacobian by differences."""
    a, *others = toy.MODEL.parameters
    counts = Series("cases", "rate", "Poisson", exposure="hours", factor=5e-6, direct=True)
    model = replace(
        toy.MODEL,
        parameters=(replace(a, site_spread=0.3), *others),
        outputs=(replace(toy.MODEL.outputs[0], scales=()),),
        observe=lambda *_: Observation((counts,)),
    )
    cases, hours = np.array([[40.0, 50], [0, 1], [np.nan, 25]]), np.array([[2e6], [1e4], [2e6]])
    study = with_parts(toy.study({"cases": cases, "hours": hours}, SITES[:3]), model=model)
    problem = build_problem(study)
    assert list(partially_centred(problem)) == ["a"]
    compiled = CompiledModel(problem, FitEquations(toy.Toy(), toy.Toy()))
    density, data = compiled.density, compiled.cells.for_density(problem)
    for point in np.random.default_rng(0).normal(0, 0.4, (3, density.size)):
        nudged = point + 1e-6 * np.vstack([np.zeros(density.size), np.eye(density.size)])
        values = density.describe(nudged, data)[0]
        logs = np.log(np.column_stack([values[n] for n in ("a", "b", "a_spread", "a_by_site")]))
        (mean, b, spread), own = logs[0, :3], logs[0, 3:]
        rates = (np.exp(own) + np.exp(b))[:, None] * hours * 5e-6
        expected = (
            stats.norm.logpdf([mean, b, spread], [0.7, 0, np.log(0.3)], [0.2, 0.2, 0.6]).sum()
            + stats.norm.logpdf(own, mean, np.exp(spread)).sum()
            + np.nansum(stats.poisson.logpmf(cases, rates))
            + np.linalg.slogdet((logs[1:] - logs[0]) / 1e-6)[1]
        )
        assert -Program(density.energy)(point, data) == pytest.approx(expected, abs=1e-4)
