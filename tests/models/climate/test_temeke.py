"""The main job on the Temeke series, and the commands that follow it."""

import html
import json
import re
import shutil
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from calibrate.models.climate.published import ITEMS
from faithful import assert_faithful

import calibrate
from calibrate.inference.fitter import Fitter
from calibrate.inference.quiet_pymc import pm
from calibrate.settings.study import Sampling

CONTRACT = {
    "parameters": "parameter mean sd q05 q50 q95 r_hat ess_bulk ess_tail contraction verdict",
    "bands": "site output time kind observed mean q025 q05 q25 q50 q75 q95 q975",
    "summary": "site quantity mean q05 q50 q95",
    "sensitivity": "method output time factor index value low high under",
    "ranking": "site rank intervention output total_index mu_star effect effect_low effect_high "
    "p_improves p_best prior_rank cost verdict",
}


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return calibrate.run("temeke", out=tmp_path_factory.mktemp("temeke") / "out")


@pytest.fixture
def moved(results, tmp_path):
    return shutil.copytree(results.folder, tmp_path / "moved")


def test_the_folder_keeps_the_contract(results):
    for name, columns in CONTRACT.items():
        header = list(pd.read_csv(results.folder / f"{name}.csv"))
        assert header[: len(columns.split())] == columns.split()
    record = json.loads((results.folder / "run.json").read_text())
    assert (record["format_version"], record["status"], record["seed"]) == (3, "ok", 0)
    tree = xr.load_datatree(results.folder / "posterior.nc")
    groups = (
        "posterior prior posterior_predictive prior_predictive log_likelihood sample_stats "
        "observed_data"
    )
    assert set(groups.split()) <= set(tree.children)
    assert tree["posterior"]["ERF"].shape == (4, 1000)
    assert tree["log_likelihood"]["spf4"].shape == tree["posterior_predictive"]["spf4"].shape


@pytest.mark.parametrize(("series", "reach"), [("spf4", 3.3), ("spe14", 0.115)])
def test_the_bands_hold_the_data(results, series, reach):
    bands = pd.read_csv(results.folder / "bands.csv").query("output == @series and kind == 'fit'")
    assert len(bands) == 19
    assert bands["observed"].between(bands["q05"], bands["q95"]).sum() >= 16
    assert np.sqrt(((bands["observed"] - bands["mean"]) ** 2).mean()) <= reach


def test_other_seeds_pass_too_and_gradients_agree_with_finite_differences(results):
    fit = results.fit
    fitter = Fitter(fit.problem, fit.posterior.fit_equations)
    assert all(fitter.fit(fit.problem, seed, Sampling()).diagnostics.passed for seed in (1, 2))
    model = fitter.compiled(fit.problem)
    density, point = model.density, model.starts(fit.problem, 0, 0)[0]
    data = model.cells.for_density(fit.problem)
    steps = 1e-6 * np.eye(density.size)
    at, up, down = (
        model.sampler.kernel.evaluate(data, point + each) for each in (0 * steps[:1], steps, -steps)
    )
    assert at.gradient[0] == pytest.approx((up.energy - down.energy) / 2e-6, rel=1e-4, abs=1e-5)


def test_pymcs_functions_give_our_results(results):
    assert_faithful(results.fit, SMP3=4.0)


def test_pm_sample_on_the_same_model_agrees(results):
    fit = results.fit
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        theirs = pm.sample(
            2000,
            tune=500,
            chains=1,
            model=fit.pymc_model,
            nuts_sampler="numpyro",
            target_accept=0.9,
            random_seed=0,
            progressbar=False,
            compute_convergence_checks=False,
        ).posterior
    for name, prior in fit.problem.priors.items():
        ours, other = (
            prior.cdf(np.ravel(each)) for each in (fit.posterior.draws[name], theirs[name])
        )
        assert abs(ours.mean() - other.mean()) < 0.25 * ours.std(), name
        assert other.std() == pytest.approx(ours.std(), rel=0.2), name


def test_the_loadings_are_in_the_likelihood_and_the_levers_rest_on_their_priors(results):
    table = results.fit.parameters.set_index("parameter")
    draws = np.arctanh(results.fit.posterior.draws["loading_ERF1"])
    assert (draws.mean(), draws.std()) == pytest.approx((np.arctanh(0.888), 252**-0.5), abs=0.01)
    assert set(table.loc[list(ITEMS), "verdict"]) == {"rests on its prior"}
    assert set(results.fit.problem.observed) == {"spf4", "spe14"}


def test_erf_has_the_largest_index_and_no_lever_is_ranked_or_called_harmful(results):
    ranking = results.tables["ranking"]
    assert ranking["intervention"][0] == "ERF"
    assert set(ranking["intervention"][1:4]) == {"MRF", "WRF", "SRF"}
    assert ranking["rank"].isna().all() and "information" not in results.tables
    assert set(ranking["verdict"]) == {"negligible"}


def test_the_report_says_what_a_reader_must_know_and_needs_no_network(results):
    page = (results.folder / "report.html").read_text()
    opening = html.unescape(page[: page.index("<nav>")])
    for sentence in [
        "For months 19 to 24, expect",
        "Two of the four series are copies",
        "the past average fits the record at least as well as the model",
        "make near misses rise with better safety inputs",
        "never a reason to do less for safety",
        "No advice can be given",
        "come from the model's equations, not from this project's data",
    ]:
        assert sentence in opening
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page)
    )
    figures = {path.stem for path in (results.folder / "figures").glob("*.svg")}
    assert {"bands", "ranking", "sobol_over_time", "morris", "parameters", "prior_bands"} <= figures
    methods = pd.read_csv(results.folder / "methods.csv")
    assert {"prior", "likelihood", "factor", "sample size"} <= set(methods["part"])


def test_a_constant_outputs_indices_are_written_as_undefined(results):
    table = pd.read_csv(results.folder / "sensitivity.csv")
    assert set(table.query("time == 0")["value"]) == {"undefined"}
    assert "undefined" not in set(table[table["time"].isna()]["value"])


def test_a_budget_is_refused_with_the_reason(moved, cli):
    refused = cli("rank", moved, "--budget", "1")
    assert refused.code == 2 and "direction of some effects wrong" in refused.err


def test_a_moved_folder_gives_the_same_numbers(results, moved, cli):
    for command, name in (("rank", "ranking"), ("predict", "bands")):
        assert cli(command, moved).out == (results.folder / f"{name}.csv").read_text()
    texts = [
        re.sub(r"<img [^>]*>", "", (each / "report.html").read_text())
        for each in (moved, results.folder)
    ]
    assert texts[0] == texts[1]


def test_later_commands_add_to_the_folder(results, moved, cli):
    changed = cli("predict", moved, "--set", "ERF=5", "--horizon", 2).table
    cost = changed.query("output == 'cost' and time == 20").set_index("scenario")["mean"]
    assert cost["ERF=5"] < cost["as fitted"]
    assert (moved / "bands.csv").read_text() == (results.folder / "bands.csv").read_text()
    assert cli("sensitivity", moved, "--method", "factorial").code == 0
    assert set(pd.read_csv(moved / "sensitivity.csv")["method"]) == {"sobol", "morris", "factorial"}
    page = (moved / "report.html").read_text()
    assert "Pareto" in page
    assert re.search(r"With .[^<]* = 5", page)


def test_other_results_are_not_overwritten(moved, cli):
    before = {path: path.read_bytes() for path in moved.rglob("*.*") if path.is_file()}
    for arguments in (("run", "temeke", "--seed", 5), ("sensitivity", "climate")):
        code, _, err = cli(*arguments, "--out", moved)
        assert code == 2
        assert "--force" in err
    assert before == {path: path.read_bytes() for path in before}


def test_validate_reports_every_check(moved, cli):
    code, out, _ = cli("validate", moved)
    assert code == 0
    backtest = pd.read_csv(moved / "backtest.csv").set_index(["output", "method"])
    assert backtest.index.levels[1].tolist() == ["constant", "model", "trend"]
    assert backtest["coverage_90"].min() > 0.6
    # Its signs are known to be wrong, so nothing is ranked first.
    assert "stronger priors would move" in out and "first-ranked" not in out
    assert set(pd.read_csv(moved / "comparison.csv")["reading"]) == {
        "reading=tables",
        "reading=printed",
    }
    # The loadings are nearly free of their flat priors, and the levers are nothing but theirs.
    sensitivity = pd.read_csv(moved / "prior_sensitivity.csv").set_index("parameter")["prior"]
    assert sensitivity["loading_ERF1"] < 0.05 < sensitivity["leading_0"]


def test_a_questionnaire_sets_the_levers_and_a_short_fit_exits_3(cli, tmp_path, told):
    rng = np.random.default_rng(0)
    mood = rng.normal(size=(60, 1))
    items = [item for each in ITEMS.values() for item in each]
    answers = pd.DataFrame(
        np.clip(np.round(4 + 0.6 * mood + rng.normal(0, 0.5, (60, len(items)))), 1, 5),
        columns=items,
    )
    answers.to_csv("answers.csv", index=False)
    cli("init", "climate", ".")
    assert cli("run", "study.toml", "--survey", "answers.csv", "--out", "out").code == 0
    lever = pd.read_csv("out/parameters.csv").set_index("parameter").loc["MRF"]
    assert lever["mean"] == pytest.approx(answers["MRF6"].mean(), abs=0.08)
    assert lever["sd"] == pytest.approx(answers["MRF6"].sem(), rel=0.3)
    assert "own loadings beside the published" in (tmp_path / "out/report.html").read_text()

    with (tmp_path / "study.toml").open("a") as file:
        file.write("[sampling]\ndraws = 60\nwarmup = 150\nattempts = 1\n")
    assert cli("run", "study.toml", "--survey", "answers.csv", "--out", "short").code == 3
    assert "fit_failed" in {each.code for each in told}
    assert json.loads((tmp_path / "short/run.json").read_text())["status"] == "failed_diagnostics"
    assert not {"bands.csv", "ranking.csv"} & {path.name for path in (tmp_path / "short").iterdir()}
    assert cli("report", "short").code == 3
