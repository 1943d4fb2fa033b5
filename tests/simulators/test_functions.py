import pickle
import random
import subprocess
import sys

import numpy as np
import pytest

from calibrate._core.errors import InputError
from calibrate.model.equations import Region
from calibrate.model.table import Axis, Table
from calibrate.settings.study import StudySettings
from calibrate.simulators.loading import load_model, model_from_function, source_files

UNIT = {"dist": "Uniform", "lower": 0, "upper": 1}
LINE = "def f(t, a=2.0, b=1): return {'y': a * t + b, 'z': a}"


def table(**columns):
    length = len(next(iter(columns.values())))
    arrays = {name: np.array([values], float) for name, values in columns.items()}
    return Table("data.csv", Axis(tuple(map(float, range(length)))), arrays)


def test_the_signature_and_the_study_make_the_model(load):
    model = load(
        "def f(t, a, b=3, *, c=0.5, kind='x', on=True, d=None, e=None): return {'y': a, 'z': t}",
        parameters={"e": 1.0},
        observe={"z": {"dist": "NegativeBinomial", "exposure": "hours"}},
        levers={"c": {"range": [0, 1], "safe": "low"}},
        times=[1, 2],
    )
    defaults = {parameter.name: parameter.default for parameter in model.parameters}
    assert defaults == {"a": None, "b": 3, "c": 0.5, "e": None, "z_sigma": None}
    assert model.parameter("z_sigma").role == "observation"
    assert (model.objective, model.times, model.factors) == ("z", (1, 2), "all")
    assert [(c.name, c.kind) for c in model.layout.columns] == [("z", "count"), ("hours", "hours")]
    assert [(lever.name, lever.high, lever.safe) for lever in model.levers] == [("c", 1, "low")]


def test_loading_and_observing_need_no_jax(tmp_path):
    (tmp_path / "own.py").write_text(LINE)
    script = (
        "import sys, pathlib; from calibrate.simulators.loading import *;"
        "load_model(StudySettings(model='own.py:f', observe={'y': {}}), pathlib.Path());"
        "print('jax' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.stdout.strip() == b"False", done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["own.py"]


@pytest.mark.parametrize(
    ("body", "route"),
    [
        ("return a * t", "compiled_by_jax"),
        ("return jnp.exp(jnp.log(a)) * np.sqrt(t**2)", "compiled_by_jax"),
        (
            "return a * t.at[0].mul(1.0) if hasattr(t, 'at') else np.float64(a) * t",
            "compiled_by_jax",
        ),
        ("return sum(a * t / n for _ in range(n))", "compiled_by_jax"),
        ("return lax.while_loop(lambda x: x < 0, lambda x: x + a, a) * t", "no_finite_gradient"),
        ("return (a + jnp.sqrt(a - a)) * t", "no_finite_gradient"),
        ("return np.exp(np.log(a)) * t", "not_traced"),
        ("return a * t if a > 0 else t", "not_traced"),
        ("return a * t if isinstance(a, float) else 0 * t", "traced_values_differ"),
    ],
)
def test_every_route_gives_the_functions_own_numbers(load, run, told, body, route):
    model = load(
        f"import numpy as np, jax.numpy as jnp\nfrom jax import lax\ndef f(t, a=1.0, n=3): {body}",
        parameters={"a": UNIT},
        observe={"output": {}},
    )
    model.equations({})
    assert [each.code for each in told] == [route]
    for n in (3, 4):
        result = run(model, {"a": [0.25, 0.5], "n": n})["output"]
        np.testing.assert_allclose(result, np.outer([0.25, 0.5], model.times), rtol=1e-12)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("def f(a=2.0): return a", [2, 2]),
        ("def f(t, a=2.0, /): return list(a * t)", [0, 2]),
        ("def f(t, a=2.0): t += a; return t[:, None]", [2, 3]),
        ("def f(t, a: int = 2.4): return t * 0 + len(range(a))", [2, 2]),
        ("import pandas\ndef f(t, a=2.0): return pandas.DataFrame({'y': a + t})", [2, 3]),
        ("import pandas\ndef f(t, a=2.0): return pandas.Series(a + t)", [2, 3]),
        ("import functools\nf = functools.partial(lambda t, a, b: a + b * t, a=1, b=2)", [1, 3]),
        (
            "import dataclasses\n@dataclasses.dataclass\nclass F:\n  k: 'float' = 3\n"
            "  def __call__(self, t, a=2.0): return a + self.k * t\nf = F()",
            [2, 5],
        ),
    ],
)
def test_the_ways_of_writing_a_function(load, run, source, expected):
    model = load(source)
    (result,) = run(model, {"a": [model.defaults({})["a"]] * 2}, times=[0, 1]).values()
    np.testing.assert_allclose(result, [expected] * 2)


@pytest.mark.parametrize(
    ("source", "keys", "message"),
    [
        ("x = 1\ndef f(:", {}, "own.py, line 2: .*syntax"),
        ("x = 1\nimport no_such_module", {}, "line 2: ModuleNotFoundError.*install it"),
        ("import sys\nsys.exit(3)", {}, "line 2: SystemExit"),
        ("def fs(a=1): return a", {}, 'did you mean "fs"'),
        ("def g(a=1): return a", {"model": "own.py"}, '"own.py:g"'),
        ("f = 3", {}, "not a function"),
        ("", {}, "defines no function"),
        ("def f(t): return t", {}, "has no parameters"),
        ("def f(a, t): return t", {}, "first argument"),
        ("\n\ndef f(a=1):\n  return b", {}, "line 2: NameError.*at a = 1"),
        ("def f(a):\n  return 1 / (a - 1)", {}, "give a a default"),
        ("x = 1\ndef f(t, a=1): return t[1:]", {}, r"line 2: .*shape \(10,\) for 11 times"),
        ("def f(a=1): return [a, a]", {}, "first argument t"),
        ("def f(a=1): pass", {}, "returned nothing"),
        ("def f(t, a=1): return t, t", {}, "tuple without names"),
        ("def f(a=1): return {}", {}, "dict of outputs"),
        ("def f(a=1): return {'y': 'high'}", {}, '"y" is a str'),
        ("def f(a=1): return {'y': None}", {}, "real numbers"),
        ("def f(a=1): return (-a) ** 0.5", {}, "complex"),
        ("def f(a=1): return a", {"times": [0, 1]}, "takes no times"),
        (LINE, {"times": [1, 1]}, "must rise"),
        (LINE, {"observe": {"yy": {}}}, 'did you mean "y"'),
        (LINE, {"observe": {"y": {"dist": "Binomial"}}}, "column of trials"),
        ("def f(a): return 1 / (a - 1)", {"parameters": {"aa": 2.0}}, 'did you mean "a"'),
        (LINE, {"levers": {"c": {"range": [0, 1]}}}, 'unknown parameter of f "c"'),
        (LINE, {"levers": {"a": {"range": [1, 0]}}}, "low end first"),
        ("def f(y_sigma=1): return {'y': 1}", {"observe": {"y": {}}}, "name of the noise"),
    ],
)
def test_a_faulty_model_is_refused_with_its_place(load, source, keys, message):
    with pytest.raises(InputError, match=message):
        load(source, **keys)


def test_a_missing_or_binary_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot read the model"):
        load_model(StudySettings(model="own.py:f"), tmp_path)
    (tmp_path / "own.py").write_bytes(b"\n\n\xff\x00")
    with pytest.raises(InputError, match=r"own\.py"):
        load_model(StudySettings(model="own.py:f"), tmp_path)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("return a * t if a > 0 else t", "own.py, line 2: TracerBoolConversionError"),
        ("return np.exp(a) * t", "own.py, line 2: TracerArrayConversionError"),
    ],
)
def test_a_note_says_why_a_function_is_not_compiled(load, told, body, cause):
    load(f"import numpy as np\ndef f(t, a=1.0): {body}", parameters={"a": UNIT}).equations({})
    assert told[0].values["cause"].startswith(cause)


def test_a_note_says_once_why_a_compiled_function_is_called_at_other_times(load, run, told):
    model = load("def f(t, a=1.0): return (a if len(t) > 2 else float(a)) * t")
    equations = model.equations({})
    run(model, {"a": [2, 3]}, equations=equations)
    assert [each.code for each in told] == ["compiled_by_jax"]
    for _ in range(2):
        result = run(model, {"a": [2, 3]}, [1, 2], equations)["output"]
        assert result.tolist() == [[2, 4], [3, 6]]
    (note,) = told[1:]
    assert note.code == "not_traced_at_these_times"
    assert note.values["cause"].startswith("own.py, line 1: ConcretizationTypeError")


def test_a_whole_number_that_varies_is_not_compiled(load, told):
    assert (
        not load("def f(n: int = 2): return n", parameters={"n": UNIT}).equations({}).differentiable
    )
    assert (told[0].code, told[0].values["parameter"]) == ("whole_number_varied", "n")


def test_a_whole_number_is_rounded_on_every_route(load, run):
    model = load("def f(a=1.0, n: int = 2): return a * n", parameters={"a": UNIT})
    assert run(model, {"n": [2.2, 2.8]})["output"].ravel().tolist() == [2, 3]


def test_failed_runs_are_nan_and_have_a_cause(load, run):
    model = load("""
        import numpy as np
        from scipy.integrate import odeint
        def f(t, a=0.0):
            if a == 1:
                raise ValueError("too steep")
            if a == 3:
                return odeint(lambda y, t: y**2, 1.0, t)
            return np.where((t > 4) & (a == 2), np.nan, t)
    """)
    finite = np.isfinite(run(model, {"a": [0, 1, 2, 3]})["output"]).all(axis=1)
    assert finite.tolist() == [True, False, False, False]
    why = [model.equations({}).why_failed({"a": a}, np.array(model.times)) for a in (1, 2, 3)]
    assert why[:2] == ["own.py, line 5: ValueError: too steep", '"output" was nan at time 5']
    assert why[2].startswith("own.py, line 7: ODEintWarning")


def test_a_model_that_fails_at_its_defaults_is_tried_elsewhere(load):
    assert load("def f(a=0.0): return {'y': 1 / a}", parameters={"a": UNIT}).objective == "y"


def test_prints_stay_out_of_the_results(load, run, capsys):
    run(load("print('top')\ndef f(a=1.0):\n  print('run')\n  return float(a)"))
    captured = capsys.readouterr()
    assert captured.out == "" and "top" in captured.err and "run" in captured.err


def test_modules_beside_the_file_are_listed_and_travel_with_it(load, run, tmp_path):
    (tmp_path / "helper.py").write_text("from deeper import K\ndef g(a): return K * float(a)")
    (tmp_path / "deeper.py").write_text("K = 7")
    (tmp_path / "unused.py").write_text("raise SystemExit")
    model = load("def f(a=2.0):\n  import helper\n  return helper.g(a)")
    files = source_files(StudySettings(model="own.py:f"), tmp_path)
    assert [path.name for path in files] == ["own.py", "helper.py", "deeper.py"]
    pickled = pickle.dumps(model.equations({}))
    for path in files:
        path.unlink()
    assert run(model, equations=pickle.loads(pickled))["output"] == 14
    assert "helper" not in sys.modules


@pytest.mark.parametrize(
    "source",
    [
        "def f(rng, a=1.0): return a + rng.normal()",
        "import numpy as np\ndef f(a=1.0, seed=5): return a + np.random.default_rng(seed).normal()",
        "import numpy as np\ndef f(a=1.0): return a + np.random.normal()",
        "import random\ndef f(a=1.0): return a + random.gauss(0, 1)",
    ],
)
def test_runs_with_one_seed_share_their_noise(load, run, source):
    before = np.random.get_state()[1:3], random.getstate()
    model = load(source)
    equations = model.equations({})
    assert equations.stochastic and equations.always_noisy
    values = {"a": np.array([0.0, 5.0, 0.0])}
    noisy = equations.run_noisy(values, np.array([7, 7, 2**40]), np.zeros(1))["output"][:, 0]
    assert noisy[1] - noisy[0] == pytest.approx(5) and noisy[2] != noisy[0]
    seeded = equations.run_noisy({"a": 1.0}, np.arange(32), np.zeros(1))["output"]
    assert run(model)["output"] == pytest.approx(seeded.mean())
    np.testing.assert_equal((np.random.get_state()[1:3], random.getstate()), before)


def test_rare_global_noise_is_found_and_a_self_seeded_model_is_not_noisy(load):
    rare = load("import numpy as np\ndef f(a=1e-9): return np.random.poisson(a)")
    seeded = load("import numpy as np\ndef f(a=1): np.random.seed(1); return a + np.random.rand()")
    assert rare.equations({}).stochastic and not seeded.equations({}).stochastic


@pytest.mark.parametrize(
    "source",
    [
        "import numpy as np\ndef f(a=1.0): return a + np.random.default_rng().normal()",
        "import numpy as np\nR = np.random.default_rng(0)\ndef f(a=1.0): return a + R.normal()",
        "calls = []\ndef f(a=1.0): calls.append(a); return len(calls)",
    ],
)
def test_runs_that_cannot_be_repeated_are_refused(load, source):
    with pytest.raises(InputError, match=r"different outputs.*`rng`"):
        load(source).equations({})


def test_a_function_that_looks_ahead_is_refused_for_a_fit(load):
    region = Region({}, {"a": 1.0}, {}, np.arange(5.0), ("output",))
    with pytest.raises(InputError, match="changes when later times are added"):
        load("def f(t, a=1.0): return a * t / t[-1]").equations({}).for_fit(region)
    assert load("def f(t, a=1.0): return a * (t - t[0])").equations({}).for_fit(region).notices


def test_the_noise_prior_follows_the_datas_scale():
    settings = StudySettings(model="f", observe={"y": {}})
    model = model_from_function(lambda t, a=1: {"y": a * t}, settings)
    for values, width in [([1e-6, 3e-6, np.nan], 1e-6), ([1e6, 3e6], 1e6), ([5, 5], 5), ([0], 1)]:
        prior = model.observe(table(y=values), {}).priors["y_sigma"]
        assert prior.arguments["sigma"] == pytest.approx(width)


def test_an_observed_output_needs_its_column(load):
    with pytest.raises(InputError, match='no values under "z"'):
        load(LINE, observe={"y": {}, "z": {}}).observe(table(y=[1]), {})
