import numpy as np
import pytest
from calibrate.models.supervision import MODEL, game
from calibrate.models.supervision.equilibria import (
    EIGENVALUES,
    NOWHERE,
    SHARES,
    basins,
    equilibria,
    long_run,
)
from scipy import optimize

from calibrate.model.equations import Schedule

EQUATIONS = MODEL.equations({})


def paper_values(penalty):
    return {name: np.array([value]) for name, value in MODEL.defaults({"penalty": penalty}).items()}


@pytest.mark.parametrize(
    ("penalty", "point", "real", "pair", "kind"),
    [
        ("static", (0.666667, 0.733333, 1), -0.466667, 0.781736j, "centre"),
        ("static", (0.833333, 1, 0.166667), -1.458333, 0.166667j, "centre"),
        ("static", (0.588235, 0.866667, 0.583333), 0.191620, -0.095810 + 0.741608j, "saddle"),
        ("dynamic", (0.546988, 0.781205, 1), -0.203374, -0.175300 + 1.006396j, "stable"),
        ("dynamic", (0.540833, 1, 0.459167), -0.068957, -0.080584 + 0.527583j, "stable"),
        ("dynamic", (0.526586, 0.974503, 0.499188), 0.047198, -0.127119 + 0.622465j, "saddle"),
        ("optimized", (0, 1, 1), -1, 0j, "marginal"),
    ],
)
def test_the_known_equilibria(penalty, point, real, pair, kind):
    rests = equilibria(paper_values(penalty))
    (found,) = rests[np.abs(rests[SHARES].to_numpy() - point).max(axis=1) < 1e-6].to_dict("records")
    assert found["kind"] == kind
    expected = np.sort_complex([real, pair, pair.conjugate()])
    np.testing.assert_allclose([found[name] for name in EIGENVALUES], expected, atol=1e-6)


@pytest.mark.parametrize("penalty", ["static", "dynamic"])
def test_scipy_finds_no_equilibrium_that_is_missing_over_the_prior(penalty):
    rng = np.random.default_rng(0)
    values = {name: np.repeat(value, 20) for name, value in paper_values(penalty).items()}
    values |= {p.name: p.prior.quantile(rng.random(20)) for p in MODEL.parameters if p.prior}
    rests, mixed = equilibria(values), 0
    for draw, ours in rests.groupby("draw"):
        stakes = game.stakes_of({name: value[draw] for name, value in values.items()})
        for start in rng.random((40, 3)):
            root = optimize.root(game.rates, start, args=(stakes,), tol=1e-12)
            if root.success and np.abs(root.x - 0.5).max() <= 0.5 + 1e-9:
                point = np.abs(root.x - [0, 1, 1])
                assert np.abs(ours[SHARES].to_numpy() - point).max(axis=1).min() < 1e-6
                mixed += 0.01 < point[0] < 0.99
    assert mixed > 100


def test_fines_below_the_saving_leave_nobody_complying():
    values = paper_values("static") | {"k_1": np.array([0.3]), "k_2": np.array([0.1])}
    run = long_run(EQUATIONS, Schedule(values), 0, equilibria(values))
    assert run.target.tolist() == [[0, 0, 0]]


def test_the_second_stable_point_draws_a_sixth_of_all_starts():
    values = paper_values("dynamic")
    rests = equilibria(values)
    destinations = basins(EQUATIONS, values, rests, 8192)
    assert (destinations != NOWHERE).all()
    assert (rests.compliance_1[destinations] == 1).mean() == pytest.approx(0.166, abs=0.005)


def test_the_dynamic_penalty_settles_and_the_static_one_circles():
    dynamic, static = (
        long_run(EQUATIONS, Schedule(values), 0, equilibria(values))
        for values in map(paper_values, ["dynamic", "static"])
    )
    assert dynamic.years_to_settle(0.05) == pytest.approx(13, abs=0.5)
    assert dynamic.years_to_settle(0.01) == pytest.approx(21, abs=0.5)
    assert dynamic.years_to_settle(1.0) == 0
    assert static.years_to_settle(0.05) == np.inf
    # A cycle's mean is its centre, where u1 is the cost over the fine.
    assert static.late_noncompliance == pytest.approx(1 / 3.75 / 2, abs=0.003)


def test_the_papers_claims_and_their_verdicts():
    claims = {claim.source: claim for claim in MODEL.reproduce()}
    assert (claims["Section 4.3.3"].ours, claims["Section 4.3.3"].verdict) == (0.781, "partly")
    assert (claims["Figure 9"].ours, claims["Figure 9"].verdict) == (0.133, "not reproduced")
    assert (claims["Section 6"].ours, claims["Section 6"].verdict) == (2.2, "partly")
    assert claims["Section 4.3.2"].verdict == "partly"
    assert claims["Figures 8 and 10"].verdict == claims["Section 5"].verdict == "reproduced"
    assert claims["Equations 2 and 4"].ours == 2
    assert claims["Section 3.4.1"].ours == pytest.approx(0.12, abs=0.005)
