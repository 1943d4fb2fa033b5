"""A user's model through the engine, against answers that are known."""

import re
import runpy
import shlex
import sys
import tomllib
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import calibrate
from calibrate._core.notices import Wording
from calibrate._core.numerics import jnp
from calibrate.cli import invoke
from calibrate.study import registry

PAGE = (Path(__file__).parents[2] / "docs" / "own-model.md").read_text(encoding="utf-8")


def blocks(heading):
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory):
    """The folder in which the tutorial's commands were run."""
    folder = tmp_path_factory.mktemp("tutorial")
    *files, commands, script = blocks("Tutorial")
    for name, text in zip(["backlog.py", "log.csv", "study.toml"], files, strict=True):
        (folder / name).write_text(text)
    (folder / "script.py").write_text(script)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for command in commands.splitlines():
            assert invoke(shlex.split(command)[1:]) == 0
    return folder


def test_the_tutorial_ranks_as_it_says(tutorial, monkeypatch, capsys):
    ranking = pd.read_csv(tutorial / "results" / "ranking.csv")
    assert ranking["intervention"].tolist() == ["Second repair crew", "Design review"]
    assert (ranking["effect_high"] < 0).all()
    monkeypatch.chdir(tutorial)
    monkeypatch.syspath_prepend(tutorial)
    assert invoke(["predict", "results"]) == 2
    runpy.run_path("script.py")
    del sys.modules["backlog"]
    assert "fix_rate" in capsys.readouterr().out


def test_a_direct_and_an_emulated_fit_match_nuts_on_the_same_model(tutorial):
    def site(t, arrivals, fix_rate, risk):
        hazards = arrivals / fix_rate + (10 - arrivals / fix_rate) * jnp.exp(-fix_rate * t)
        return {"hazards": hazards, "incidents": risk * hazards}

    exact = calibrate.fit(calibrate.Study.load(tutorial / "study.toml", model=site))
    direct = calibrate.load(tutorial / "results", trust_code=True).fit
    emulated = calibrate.fit(tutorial / "study.toml", sampling={"method": "emulator"})
    assert direct.posterior.fit_equations.direct
    assert exact.posterior.fit_equations.emulator is None
    assert emulated.posterior.fit_equations.emulator is not None
    for name, other in product(("arrivals", "fix_rate", "risk"), (direct, emulated)):
        truth, found = (np.log(fit.posterior.draws[name]) for fit in (exact, other))
        # About three Monte Carlo standard errors at the least sample size that passes.
        assert abs(found.mean() - truth.mean()) < 0.2 * truth.std()
        assert found.std() == pytest.approx(truth.std(), rel=0.15)


def test_a_random_walks_drift_is_as_uncertain_as_it_should_be():
    names = {}
    exec(blocks("Stochastic models")[0], names)
    times, rng = np.arange(20.0), np.random.default_rng(0)
    level = names["walk"](times, rng)["level"] + rng.normal(0, 0.7, 20)
    fit = calibrate.fit(
        names["walk"],
        pd.DataFrame({"t": times, "level": level}),
        parameters={"drift": {"dist": "Normal", "mu": 0, "sigma": 1}, "level_sigma": 0.7},
        observe={"level": {}},
        sampling={"draws": 400, "warmup": 200, "attempts": 1},
    )
    steps = times + 1
    weights = np.linalg.solve(np.minimum.outer(steps, steps) + 0.49 * np.eye(20), steps)
    precision = weights @ steps + 1
    drift = fit.posterior.draws["drift"]
    assert abs(drift.mean() - weights @ level / precision) < 0.3 * precision**-0.5
    # Taking the walk for independent noise would give a twentieth of this.
    assert drift.std() == pytest.approx(precision**-0.5, rel=0.2)


@pytest.mark.parametrize(("slope", "failures"), [(9, []), (60, ["posterior_at_domain_edge"])])
def test_an_emulated_posterior_far_out_in_the_prior_is_exact_or_fails(slope, failures):
    times = np.arange(12.0)
    fit = calibrate.fit(
        lambda t, a=0.0: {"y": float(a) * t},
        pd.DataFrame({"t": times, "y": slope * times}),
        parameters={"a": {"dist": "Normal", "mu": 0, "sigma": 1}, "y_sigma": 1.0},
        observe={"y": {}},
        discrepancy={"rivals": False},
        sampling={"method": "emulator", "attempts": 1},
    )
    assert [each.code for each in fit.posterior.diagnostics.faults] == failures
    precision = times @ times + 1
    miss = abs(fit.posterior.draws["a"].mean() - slope * (times @ times) / precision)
    assert fit.passed == (miss < 0.1 * precision**-0.5) == (not failures)


ISHIGAMI = """
import numpy as np

def f(x1, x2, x3, a=7, b=0.1):
    {fault}
    return {{"y": np.sin(x1) + a * np.sin(x2) ** 2 + b * x3**4 * np.sin(x1)}}
"""


def ishigami_study(folder, fault=""):
    (folder / "own.py").write_text(ISHIGAMI.format(fault=fault))
    prior = f'{{ dist = "Uniform", lower = {-np.pi}, upper = {np.pi} }}'
    priors = "".join(f"{name} = {prior}\n" for name in ("x1", "x2", "x3"))
    (folder / "study.toml").write_text(f'model = "own.py:f"\n[parameters]\n{priors}')
    return [str(folder / "study.toml"), "--out", str(folder / "out")]


def test_ishigami_has_its_exact_indices(tmp_path):
    assert invoke(["sensitivity", *ishigami_study(tmp_path), "--samples", "8192"]) == 0
    found = pd.read_csv(tmp_path / "out" / "sensitivity.csv").set_index(["index", "factor"])
    first, second, joint = (1 + np.pi**4 / 50) ** 2 / 2, 49 / 8, 0.08 * np.pi**8 / 225
    exact = {"S1": [first, second, 0], "ST": [first + joint, second, joint]}
    for index, parts in exact.items():
        values = [found.loc[(index, name), "value"] for name in ("x1", "x2", "x3")]
        np.testing.assert_allclose(values, np.divide(parts, first + second + joint), atol=0.02)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("if x2 > 3: return {'y': np.nan}", '"y" was nan'),
        ("if x2 > 3: raise ValueError('steep')", "own.py, line 5: ValueError: steep"),
    ],
)
def test_failed_runs_stop_the_indices_with_a_count_and_an_example(tmp_path, capsys, fault, cause):
    assert invoke(["sensitivity", *ishigami_study(tmp_path, fault)]) == 2
    message = " ".join(capsys.readouterr().err.split())
    assert cause in message and re.search(r"\d+ of [\d,]+ runs.* x2 ?= ?3\.[01]", message)


def test_an_installed_package_adds_a_model(tmp_path, monkeypatch):
    declaration, module, _ = blocks("A model in a package")
    entries = tomllib.loads(declaration)["project"]["entry-points"][registry.GROUP]
    record = tmp_path / "my_package-1.0.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: my-package\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text(f"[{registry.GROUP}]\ndecay = {entries['decay']}\n")
    (tmp_path / "my_package.py").write_text(module)
    assert "decay" not in registry.model_names()
    monkeypatch.syspath_prepend(tmp_path)
    runs = calibrate.simulate("decay", {"rate": 0.5})
    np.testing.assert_allclose(runs["hazards"], 10 * 0.5 ** runs["time"])
    study = calibrate.Study("decay", pd.DataFrame({"t": [0, 1], "hazards": [9, 7]}))
    assert study.model.parameter("rate").prior.arguments == {"alpha": 2, "beta": 8}
    assert calibrate.check(study)["hazards"].tolist() == [9, 7]


def test_a_package_words_its_notices(tmp_path, monkeypatch):
    (package := tmp_path / "worded_package").mkdir()
    (package / "__init__.py").touch()
    (package / "notices.toml").write_text(blocks("A model in a package")[-1])
    monkeypatch.syspath_prepend(tmp_path)
    note = Wording("worded_package")("hours_assumed", hours=2000)
    assert (note.kind, note.text) == (
        "note",
        "The data give no hours, so each row is taken as 2000 hours.",
    )
