import numpy as np
import pytest

from calibrate._core.errors import InputError

DIMENSIONS = (
    '<dimensions><dim name="site"><elem name="North Yard"/><elem name="South"/></dim>'
    '<dim name="n" size="3"/></dimensions>'
)


def at_start(model, name):
    values = model.system.parameters | {n: path[0] for n, path in model.run().items()}
    return [value for each, value in values.items() if each.startswith(f"{name}[")]


def array(name, dimensions, inside, kind="aux"):
    listed = "".join(f'<dim name="{each}"/>' for each in dimensions.split())
    inside = inside if inside.startswith("<") else f"<eqn>{inside}</eqn>"
    return f'<{kind} name="{name}"><dimensions>{listed}</dimensions>{inside}</{kind}>'


def test_a_subscripted_stock_is_numpys_matrix_power(vensim):
    matrix = np.random.default_rng(0).uniform(-0.3, 0.3, (3, 3)).round(3)
    model = vensim(
        "from: (c1-c3)",
        "to <-> from",
        "m[to, from] = " + ";".join(",".join(map(str, row)) for row in matrix) + ";",
        "first[from] = TABBED ARRAY(1\t-2\n3)",
        "x[to] = INTEG(SUM(m[to, from!] * x[from!]), first[to])",
    )
    expected = np.linalg.matrix_power(np.eye(3) + matrix, 4) @ [1, -2, 3]
    assert [model[f"x[c{i}]"][-1] for i in (1, 2, 3)] == pytest.approx(expected)
    assert model["m[c1,c2]"] == matrix[0, 1]
    assert model.agrees_in_jax()


def test_subranges_exceptions_and_mappings(vensim):
    model = vensim(
        "age: young, older",
        "older: mid, old -> younger",
        "younger: young, mid -> older",
        "side: left, right -> (turned: b, a), (age: older, young)",
        "turned: a, b",
        "x[age] = 1, 2, 4",
        "s[side] = 10, 20",
        "aged[young] = 0",
        "aged[older] = x[younger]",
        "rest[age] :EXCEPT: [mid] = x[age]",
        "rest[mid] = -1",
        "flipped[turned] = s[side]",
        "spread[age] = s[side]",
        "place[older] = older + 0 * Time",
        "is old[age] = IF THEN ELSE(age = old, ELMCOUNT(older), 0)",
        "weighted = SUM(x[age!] * age!)",
        "next[younger] = VECTOR ELM MAP(x[younger], 1)",
        "y = PROD(x[age!]) + VMAX(x[younger!]) + VMIN(x[older!] + SUM(s[side!]))",
    )
    assert at_start(model, "aged") == [0, 1, 2]
    assert at_start(model, "rest") == [-1, 1, 4]
    assert at_start(model, "flipped") == [20, 10]
    assert at_start(model, "spread") == [20, 10, 10]
    assert at_start(model, "place") == [2, 3]
    assert at_start(model, "is old") == [0, 0, 2]
    assert model["weighted"][0] == 1 + 4 + 12
    assert at_start(model, "next") == [2, 4]
    assert model["y"][0] == 8 + 2 + 32


def test_each_element_has_its_own_lookup_and_delay(vensim):
    model = vensim(
        "d: a, b",
        "f[a]((0,0),(4,4))",
        "f[b]((0,0),(4,8))",
        "lag[d] = 1, 2",
        "x[d] = DELAY FIXED(f[d](Time), lag[d], 0)",
    )
    assert (model["x[a]"], model["x[b]"]) == ([0, 0, 1, 2, 3], [0, 0, 0, 2, 4])


def test_xmile_arrays(xmile):
    elements = '<eqn>2</eqn><element subscript="North_Yard"><eqn>5</eqn></element>'
    model = xmile(
        array("size", "site", elements),
        array("grid", "site n", "size * n"),
        array("row", "site", "SUM(grid[site, *])"),
        array("share", "site", "size / SUM(size)"),
        array("before", "n", "grid[South, n - 1]"),
        array("stock", "site", "<eqn>size</eqn><inflow>row</inflow>", "stock"),
        "picked = grid[site.South, TIME]",
        "figures = MEAN(grid[*, 3]) + 100 * MAX(grid) + 1000 * SIZE(grid[*, *]) + MIN(7, 8, 9)",
        head=DIMENSIONS,
    )
    assert at_start(model, "row") == [30, 12]
    assert at_start(model, "share") == pytest.approx([5 / 7, 2 / 7])
    assert at_start(model, "before") == [0, 2, 4]
    assert model["stock[North Yard]"][-1] == 125
    assert model["picked"] == [0, 2, 4, 6, 0]
    assert model["figures"][0] == 10.5 + 1500 + 6000 + 7


def test_a_sum_over_unlike_xmile_arrays_is_refused(xmile):
    arrays = array("a", "site", "1"), array("b", "n", "2")
    with pytest.raises(InputError, match='"x" sums over arrays of different dimensions'):
        xmile(*arrays, "x = SUM(a[*] * b[*])", head=DIMENSIONS)


@pytest.mark.parametrize("numbers", ["1, 2, 3", "1, 3"])
def test_a_list_with_an_exception(vensim, numbers):
    model = vensim("d: a, b, c", f"k[d] :EXCEPT: [b] = {numbers}")
    assert model.system.parameters == {"k[a]": 1, "k[c]": 3}


def test_a_list_may_hold_missing_values(vensim):
    model = vensim("d: a, b", "k[d] = 1, :NA:", "x[d] = IF THEN ELSE(k[d] = :NA:, 7, k[d])")
    assert at_start(model, "x") == [1, 7]


def test_each_call_of_a_macro_has_its_own_stocks(vensim):
    model = vensim(
        ":MACRO: TOTAL(rate, start)\nTOTAL = INTEG(scaled, start)",
        "scaled = TWICE(rate) * TIME STEP$ * gain$",
        ":END OF MACRO:",
        "d: p, q",
        "rate[d] = 1, 2",
        "gain = 1",
        "scaled = 100",
        "x[d] = total(rate[d], 0) + TOTAL(Time, scaled)",
        ":MACRO: TWICE(x)\nTWICE = 2 * x",
        ":END OF MACRO:",
    )
    assert (model["x[p]"][-1], model["x[q]"][-1]) == (8 + 112, 16 + 112)
    assert set(model.system.parameters) == {"rate[p]", "rate[q]", "gain", "scaled"}


def test_an_xmile_macro_with_a_stock_and_a_default(xmile):
    macro = (
        '<macro name="LAG"><parm>input</parm><parm default="2">wait</parm><eqn>level</eqn>'
        '<variables><stock name="level"><eqn>0</eqn><inflow>change</inflow></stock>'
        '<flow name="change"><eqn>(input - level) / wait</eqn></flow></variables></macro>'
    )
    model = xmile("a = LAG(8)", "b = lag(8, 1)", head=macro)
    assert (model["a"], model["b"]) == ([0, 4, 6, 7, 7.5], [0, 8, 8, 8, 8])
