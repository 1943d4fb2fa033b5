"""Lookups, test inputs, delays and memories, against the manuals' examples and closed forms."""

import numpy as np
import pytest
from scipy import stats


def test_each_way_of_reading_a_vensim_lookup(vensim):
    model = vensim(
        "look([(0,0)-(9,9),(5,5)],(0,1),(1,1),(2,2))",
        "old(0, 1, 2, 10, 20, 40)",
        "x = Time / 2 - 1",
        "plain = look(x)",
        "listed = old(x)",
        "inline = WITH LOOKUP(x, ([(0,0)-(2,2)],(0,-1),(2,3)))",
        "beyond = LOOKUP EXTRAPOLATE(old, x)",
        "ahead = LOOKUP FORWARD(old, x)",
        "behind = LOOKUP BACKWARD(old, x)",
        "inverse = LOOKUP INVERT(old, listed)",
        end=7,
    )
    assert model["plain"] == [1, 1, 1, 1, 1, 1.5, 2, 2]
    assert model["listed"] == [10, 10, 10, 15, 20, 30, 40, 40]
    assert model["inline"] == [-1, -1, -1, 0, 1, 2, 3, 3]
    assert model["beyond"] == [0, 5, 10, 15, 20, 30, 40, 50]
    assert model["ahead"] == [10, 10, 10, 20, 20, 40, 40, 40]
    assert model["behind"] == [10, 10, 10, 10, 20, 20, 40, 40]
    assert model["inverse"] == [0, 0, 0, 0.5, 1, 1.5, 2, 2]


@pytest.mark.parametrize("points", [2, 7, 40])
def test_a_lookup_is_numpys_interpolation(vensim, points):
    rng = np.random.default_rng(points)
    x, y = np.sort(rng.uniform(0, 10, points)), rng.normal(size=points)
    pairs = ",".join(f"({a},{b})" for a, b in zip(x, y, strict=True))
    model = vensim(f"f({pairs})", "k = 1", "y = f(k * Time)", start=-1, end=11, step=0.25)
    np.testing.assert_allclose(model["y"], np.interp(model.times, x, y), atol=1e-12)
    assert model.agrees_in_jax()


def test_a_named_graphical_function(xmile):
    graph = '<gf name="g"><xscale min="0" max="2"/><ypts sep=";">0;4;6</ypts></gf>'
    shared = '<aux name="z"><eqn>TIME</eqn><gf name="g"/></aux>'
    model = xmile(graph, shared, "x = g(TIME / 2)", "y = LOOKUP(g, TIME)")
    assert (model["x"], model["y"]) == ([0, 2, 4, 5, 6], [0, 4, 6, 6, 6])
    assert model["z"] == model["y"]


def test_vensims_test_inputs_fall_on_the_nearest_step(vensim):
    model = vensim(
        "a = STEP(2, 2.2)",
        "b = PULSE(1, 2)",
        "c = PULSE(2, 0)",
        "d = PULSE TRAIN(1, 2, 3, 4)",
        "e = RAMP(2, 1, 3.5)",
        end=6,
    )
    assert model["a"] == [0, 0, 2, 2, 2, 2, 2]
    assert model["b"] == [0, 1, 1, 0, 0, 0, 0]
    assert model["c"] == [0, 0, 1, 0, 0, 0, 0]
    assert model["d"] == [0, 1, 1, 0, 1, 0, 0]
    assert model["e"] == [0, 0, 2, 4, 5, 5, 5]


@pytest.mark.parametrize("method", ["Euler", "RK2", "RK4"])
@pytest.mark.parametrize(("step", "first"), [(0.1, 0.3), (0.25, 0.3), (1 / 3, 1)])
def test_an_xmile_pulse_delivers_its_whole_amount(xmile, method, step, first):
    stock = '<stock name="{0}s"><eqn>0</eqn><inflow>{0}</inflow></stock>'.format
    pulses = f"a = PULSE(5, {first})", f"b = PULSE(5, {first}, 1.1)"
    model = xmile(*pulses, stock("a"), stock("b"), step=step, method=method)
    assert model["as"][-1] == pytest.approx(5)
    assert model["bs"][-1] == pytest.approx(20 if first < 1 else 15)
    assert model.times[np.flatnonzero(model["a"])] == pytest.approx(
        [0.5 if step == 0.25 else first]
    )


def test_an_xmile_step_is_never_early(xmile):
    model = xmile("a = STEP(2, 2.2)", "b = STEP(2, 2)", "c = RAMP(2, 1)")
    assert (model["a"], model["b"]) == ([0, 0, 0, 2, 2], [0, 0, 2, 2, 2])
    assert model["c"] == [0, 0, 2, 4, 6]


def test_smooths_and_delays_of_a_step_are_erlang_distributions(vensim, xmile):
    clock = {"end": 6, "step": 0.05}
    calls = {"SMOOTHI": 1, "SMOOTH3I": 3, "DELAY1I": 1, "DELAY3I": 3}
    first = vensim(*(f"{name} of = {name}(1, 2, 0)" for name in calls), method=5, **clock).run()
    orders = {
        "SMTH1(1, 2, 0)": 1,
        "DELAY3(1, 2, 0)": 3,
        "SMTHN(1, 2, 5, 0)": 5,
        "DELAYN(1, 2, 4, 0)": 4,
    }
    second = xmile(*(f"x{n} = {call}" for call, n in orders.items()), method="RK4", **clock)
    paths = [*first.values(), *second.run().values()]
    for path, n in zip(paths, [*calls.values(), *orders.values()], strict=True):
        np.testing.assert_allclose(path, stats.gamma.cdf(second.times, n, scale=2 / n), atol=1e-5)


def test_a_material_delay_conserves_and_a_smooth_keeps_its_range(vensim):
    changing = "lag = 6 - STEP(3, 4)", "out = DELAY3(PULSE(1, 2), lag)", "total = INTEG(out, 0)"
    model = vensim(*changing, "level = SMOOTH3(5, lag)", "rate = DELAY1(5, lag)", end=60, step=0.25)
    assert model["total"][-1] == pytest.approx(2)
    assert set(model["level"]) == {5} and max(model["rate"]) == pytest.approx(10)


@pytest.mark.parametrize("function", ["DELAY N", "SMOOTH N"])
def test_vensim_lowers_an_order_that_the_step_cannot_hold(vensim, function):
    model = vensim("lag = 8", f"x = {function}(1, lag, 0, 4)", end=12)
    # Each step moves the share order / lag of a stage on.
    assert model["x"] == pytest.approx(stats.binom.sf(3, np.arange(13), 0.5))
    assert model.run({"lag": 2.0})["x"].tolist() == [0, 0] + [1] * 11
    assert model.agrees_in_jax()


def test_a_steady_growth_has_its_own_trend(vensim, xmile):
    clock = {"end": 3, "step": 0.05}
    first = vensim("x = EXP(0.1 * Time)", "y = TREND(x, 2, 0.1)", method=5, **clock)
    calls = "y = TREND(x, 2, 0.1)", "z = FORCST(x, 2, 5, 0.1)"
    second = xmile("x = EXP(0.1 * TIME)", *calls, method="RK4", **clock)
    np.testing.assert_allclose([first["y"], second["y"]], 0.1, rtol=1e-6)
    np.testing.assert_allclose(second["z"], 1.5 * np.array(second["x"]), rtol=1e-6)
    assert vensim("y = FORECAST(1 + Time, 2, 4)")["y"][:2] == [1, 2 * (1 + 4 * 1 / 2)]


def test_a_fixed_delay_is_rounded_to_steps_at_the_start(vensim, xmile):
    model = vensim(
        "lag = 2",
        "a = DELAY FIXED(Time, lag, -1)",
        "b = DELAY FIXED(Time, 1.5 + Time, -1)",
        "c = DELAY FIXED(Time, 0, -1)",
        "d = DELAY FIXED(d + 1, 2, 0)",
        "e = DELAY FIXED(Time, 99, -1)",
    )
    assert model["a"] == model["b"] == [-1, -1, 0, 1, 2]
    assert (model["c"], model["d"], model["e"]) == ([-1, 0, 1, 2, 3], [0, 0, 1, 1, 2], [-1] * 5)
    assert model.run({"lag": 3.4})["a"].tolist() == [-1, -1, -1, 0, 1]
    assert model.run({"lag": 50.0})["a"].tolist() == [-1] * 5
    assert model.agrees_in_jax()
    other = xmile("a = DELAY(TIME + 5, 2)", "b = DELAY(TIME, 0)", "c = DELAY(TIME, 1.2)")
    assert (other["a"], other["b"]) == ([5, 5, 5, 6, 7], [0, 1, 2, 3, 4])
    (doubt,) = other.system.doubts
    assert (doubt.code, doubt.values) == ("delay_rounded", {"steps": 1.2})


def test_values_that_are_remembered(vensim, xmile):
    model = vensim(
        "x = Time * (4 - Time) + 1",
        "peak = SAMPLE IF TRUE(x > peak, x, 0)",
        "odd = SAMPLE IF TRUE(MODULO(Time, 2) = 1, x, -1)",
        "first = INITIAL(x)",
        "wanted = ACTIVE INITIAL(2 * stock, 5)",
        "stock = INTEG(0, wanted)",
    )
    assert (model["peak"], model["odd"]) == ([1, 4, 5, 5, 5], [-1, 4, 4, 4, 4])
    assert (model["first"], model["wanted"], model["stock"]) == ([1] * 5, [10] * 5, [5] * 5)
    assert model.agrees_in_jax()
    active = '<aux name="c"><eqn>d + TIME</eqn><init_eqn>7</init_eqn></aux>'
    other = xmile("a = 2 * PREVIOUS(SELF, 1)", "b = INIT(a)", active, "d = SMOOTH(c, 1)")
    assert other["c"] == [7, 8, 10, 13, 17]
    assert (other["a"], other["b"]) == ([2, 4, 8, 16, 32], [2] * 5)


@pytest.mark.parametrize(
    ("keyword", "path"),
    [
        ("", [0, 0, 3, 6, 6]),
        (":INTERPOLATE::= GET XLS DATA('a.xlsx', 'S', '1', 'B2')", [0, 0, 3, 6, 6]),
        (":HOLD BACKWARD:", [0, 0, 0, 6, 6]),
        (":look forward:", [0, 0, 6, 6, 6]),
    ],
)
def test_a_data_variable_follows_its_column(vensim, keyword, path):
    inputs = {"overtime": (np.array([1.0, 3]), np.array([0.0, 6]))}
    assert vensim(f"Overtime {keyword}", inputs=inputs)["overtime"] == path
