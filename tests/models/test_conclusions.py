"""Each paper's conclusions, on values whose answers are known."""

import numpy as np
import pytest
from calibrate.models.climate.published import scenario_runs
from calibrate.models.contagion import conclusions as contagion
from calibrate.models.contagion.reproduce import published

from calibrate.study.registry import find_model


def at(name, **changed):
    """By label: each conclusion, and its quantity at the paper's values but for those changed."""
    model = find_model(name)
    paper, values = model.paper(), model.defaults({}) | changed
    runs = paper.experiment({key: np.array([value], float) for key, value in values.items()})
    return {each.label: (each, each.measure(runs).item()) for each in paper.conclusions}


def failing(found):
    return {label for label, (each, value) in found.items() if not each.holds(value)}


def test_the_game_bears_out_its_paper_but_for_a_second_stable_point():
    found = at("supervision")
    assert failing(found) == {"Dynamic: one outcome from any start"}
    assert found["Dynamic: one outcome from any start"][1] == 2
    assert 10 <= found["Dynamic: settled in 15 years"][1] <= 15
    assert 1 <= found["Optimized: compliance in 2 years"][1] <= 2


def test_supervision_that_never_pays_leaves_no_cycle():
    assert "Static: cycles for ever" in failing(at("supervision", supervision_cost=15))


def test_the_tanzanian_scenarios_go_the_way_of_table_15():
    found, table = at("climate"), scenario_runs()
    assert table["leading_0"].corr(table["frequency_18"]) > 0.9
    assert table["leading_0"].corr(table["cost_18"]) < -0.9
    assert set(found) - failing(found) == {
        "Scenario 1: extent and cost rise",
        "Scenario 2: frequency rises",
        "Leading factors lower cost",
    }
    together, ours = found["Frequency, extent and cost go together"]
    assert together.printed == pytest.approx(table["cost_18"].corr(table["frequency_18"]), abs=0.01)
    assert ours == pytest.approx(together.printed, abs=0.05)


def test_the_contagion_papers_tables_go_against_two_of_its_conclusions():
    found = at("contagion")
    printed = {label: (each, each.printed) for label, (each, _) in found.items()}
    assert failing(printed) == {
        "Modest hazard: social levers first",
        "Contagion peaks at modest hazard",
    }
    # Contagion's effects in Tables 6, 7 and 8 are 0.097, 0.067 and 0.174.
    assert printed["Violations are contagious"][1] == pytest.approx(0.067, abs=0.001)
    assert printed["Contagion peaks at modest hazard"][1] == pytest.approx(0.097 / 0.174, abs=0.01)
    for each, ours in found.values():
        assert each.untestable or each.holds(ours) == each.holds(each.printed)


@pytest.mark.parametrize(("share", "testable"), [(0.5, False), (0.8, True), (1.3, False)])
def test_a_mechanism_is_reproduced_within_a_quarter_of_table_6(share, testable):
    routine = published("Table 6")["routine_ratio"].to_numpy()[None]
    ours, theirs = ({"Table 6": {"routine_ratio": each * routine}} for each in (share, 1))
    assert (not contagion.not_reproduced(ours, theirs, ["contagion"], "routine_ratio")) == testable
