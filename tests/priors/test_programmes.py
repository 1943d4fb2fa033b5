"""The catalogue's files against each other, and the meta-analysis against closed forms."""

import importlib
import math
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

ROOT = Path(__file__).parents[2]
PROGRAMMES = tomllib.loads((ROOT / "priors/programmes.toml").read_text("utf-8"))
HAZARDS = tomllib.loads((ROOT / "priors/hazards.toml").read_text("utf-8"))
STUDIES = pd.read_csv(ROOT / "priors/programme_studies.csv", index_col="id")
EFFECTS = pd.read_csv(ROOT / "priors/programme_effects.csv", index_col="programme")
PAGE = (ROOT / "docs/evidence.md").read_text("utf-8")
USED = STUDIES[STUDIES["used"] == "yes"]

SMALL = """\
id,kind,design,outcome,scope,ratio,lower,upper,finding,data_source,used
a,training,randomised,all,general,0.9,0.8,1.0,,one,yes
b,training,controlled,lost_time,general,0.8,,,,one,yes
c,training,uncontrolled,all,targeted,0.7,0.5,0.98,,two,yes
d,slip_prevention,randomised,all,targeted,0.5,0.25,1.0,,three,yes
e,inspections,randomised,all,general,,,,no effect,four,yes
f,inspections,randomised,other,general,0.1,,,,five,no
"""
VALUES = {
    "kind_sd": [0.06, 0.2],
    "setting_sd": [0.08, 0.25],
    "variant_sd": [0.03, 0.1],
    "bias_mean": [-0.05, -0.2],
    "bias_sd": [0.07, 0.15],
    "missing_se": [0.09, 0.12],
    "lost_time": 1.6,
    "focus": 1.3,
    "small_study": 0.5,
    "overlap": 0.4,
}


@pytest.fixture(scope="module")
def analysis():
    # The benchmarks are not installed with the package.
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(ROOT)
        names = ["studies", "model", "sampling", "prediction"]
        return SimpleNamespace(
            **{name: importlib.import_module(f"benchmarks.meta_analysis.{name}") for name in names}
        )


@pytest.fixture(scope="module")
def rows(analysis, tmp_path_factory):
    path = tmp_path_factory.mktemp("evidence") / "small.csv"
    path.write_text(SMALL)
    return analysis.studies.read_results(path)


def evaluate(analysis, rows, included):
    """The log likelihood at `VALUES`, and those values as a posterior of one draw."""
    import pymc as pm
    import pytensor

    model = analysis.model.build_model(rows)
    pm.set_data({"included": np.array(included, float)}, model=model)
    likelihood = pm.logp(model["log_ratio"], rows["log_ratio"].to_numpy()) + model["null_width"]
    names = ["multiplier", "mean", "covariance"]
    function = pytensor.function(
        [model[name] for name in VALUES],
        [likelihood, *(model[name] for name in names)],
        mode=pytensor.compile.Mode("py", "fast_compile"),
    )
    value, *found = function(*VALUES.values())
    draw = VALUES | dict(zip(names, found, strict=True))
    return value, {name: np.array([each]) for name, each in draw.items()}


def by_hand():
    """The small case's mean and covariance, and those with a new training site appended.

    Each column of the loadings is one independent standard normal.
    """
    width = 2 * stats.norm.ppf(0.975)
    se = np.array([np.log(1.25) / width, 0.09, np.log(1.96) / width, np.log(4) / width, 0.12, 0])
    loadings = [
        0.2 * np.array([1, 1.6, 1.3, 0, 1, 1]),  # families
        [0, 0, 0, 0.7, 0, 0],
        0.06 * np.array([1, 1.6, 1.3, 0, 0, 1]),  # training
        0.08 * np.array([1, 1.6, 0, 0, 0, 0]),  # the setting that a and b share
        np.sqrt(0.4) * se * [1, 1, 0, 0, 0, 0],  # and their shared sampling error
        *np.diag([0, 0, 0, 0.2, 0.06, 0]),  # other kinds
        *np.diag([0, 0, 0.08 * 1.3, 0.25, 0.08, 0.08]),  # other settings
        *np.diag([0.03, 0.03, 0.03, 0.1, 0.03, 0.03]),  # variants
        *np.diag([0, 0.07, 0.15 * 2.5, 0, 0, 0]),  # design bias
        *np.diag(se * np.sqrt([0.6, 0.6, 1, 1, 1, 1])),
        [0, 0, 0, 0, stats.uniform(scale=width * 0.12).std(), 0],  # the null's window
    ]
    mean = np.array([0, -0.05, -0.2 * 2.5, 0, 0, 0]) - 0.5 * se
    return mean, np.transpose(loadings) @ np.array(loadings)


def conditional(observed, given, target):
    """A row's normal given others in `by_hand`, from the precision matrix."""
    mean, covariance = by_hand()
    precision = np.linalg.inv(covariance[np.ix_([target, *given], [target, *given])])[0]
    shift = -precision[1:] @ (observed[given] - mean[given]) / precision[0]
    return stats.norm(mean[target] + shift, precision[0] ** -0.5)


@pytest.mark.parametrize("kept", [[0, 1, 2, 3, 4], [2, 3]])
def test_the_likelihood_is_scipys_on_the_included_rows(analysis, rows, kept):
    value, _ = evaluate(analysis, rows, np.isin(range(5), kept))
    mean, covariance = by_hand()
    normal = stats.multivariate_normal(mean[kept], covariance[np.ix_(kept, kept)])
    expected = normal.logpdf(np.log([0.9, 0.8, 0.7, 0.5, 1])[kept])
    expected += (5 - len(kept)) * stats.norm.logpdf(0)
    expected += (4 in kept) * np.log(2 * stats.norm.ppf(0.975) * 0.12)
    assert value == pytest.approx(expected)


def test_predictions_are_the_normal_conditionals(analysis, rows):
    included = np.array([False, False, True, True, True])
    _, draws = evaluate(analysis, rows, included)
    observed = rows["log_ratio"].to_numpy()

    site = analysis.prediction.new_site(draws, rows, included, ["training"]).loc["training"]
    expected = conditional(observed, [2, 3, 4], 5)
    assert [site["mu"], site["sigma"]] == pytest.approx([expected.mean(), expected.std()])

    quantiles = analysis.prediction.held_out_quantiles(draws, rows, included)
    assert quantiles.tolist() == pytest.approx(
        [conditional(observed, [2, 3, 4], row).cdf(observed[row]) for row in (0, 1)]
    )


def test_the_outcome_classes_add_up_to_all_recordables(analysis):
    everything, lost, either, other = analysis.model.outcome_multipliers(1.8).eval(
        mode="FAST_COMPILE"
    )
    assert np.average([lost, other], weights=[74_500, 99_600]) == pytest.approx(everything)
    assert np.average([either, other], weights=[106_400, 67_700]) == pytest.approx(everything)


def test_diagnostics_fail_on_bad_chains(analysis):
    chains = np.random.default_rng(0).normal(size=(2, 1000, 3))
    of = analysis.sampling.Diagnostics.of
    assert of(chains, 0).passed
    assert not of(chains, 1).passed
    assert not of(chains + np.array([0, 1])[:, None, None], 0).passed
    assert not of(chains[:, :100].repeat(10, axis=1), 0).passed


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [(",controlled", ",cohort", "b: design is 'cohort'"), ("no effect", "", "e: give a positive")],
)
def test_a_bad_row_is_refused_by_name(analysis, tmp_path, good, bad, message):
    (tmp_path / "bad.csv").write_text(SMALL.replace(good, bad))
    with pytest.raises(ValueError, match=message):
        analysis.studies.read_results(tmp_path / "bad.csv")


def test_every_row_is_accounted_for():
    assert STUDIES.index.is_unique
    assert STUDIES["used"].tolist() == np.where(STUDIES["why_not"].isna(), "yes", "no").tolist()
    assert STUDIES[["reference", "data_source", "confirmation"]].notna().all(axis=None)
    assert USED["confirmed"].isin(["abstract", "summary"]).all()
    assert STUDIES["identifier"].dropna().str.fullmatch(r"doi:10\.\d+/\S+|pmid:\d+").all()
    bounded = STUDIES.dropna(subset=["lower", "upper"], how="all")
    assert ((bounded["lower"] < bounded["ratio"]) & (bounded["ratio"] < bounded["upper"])).all()


def test_derived_figures_follow_from_the_printed_ones():
    for name, row in STUDIES.dropna(subset="derivation").iterrows():
        derived = [eval(each, {"exp": math.exp}) for each in row["derivation"].split(";")]
        stated = row[["ratio", "lower", "upper"]].dropna().tolist()
        assert stated == pytest.approx(derived, abs=5e-4), name


@pytest.mark.parametrize("key", PROGRAMMES)
def test_an_entry_agrees_with_its_studies(analysis, key):
    entry = PROGRAMMES[key]
    required = {"label", "action", "also_called", "studies", "strength", "caveat"}
    assert set(entry) - {"lever", "hazard", "part"} == required
    assert entry["studies"] == STUDIES.index[STUDIES["kind"] == key].tolist()
    assert entry.get("lever") in {None, "proac_man", "safe_goal"}
    assert (entry.get("hazard") in HAZARDS) == (key in analysis.studies.ENGINEERING)
    controlled = USED[(USED["kind"] == key) & (USED["design"] != "uncontrolled")]
    sources = controlled.dropna(subset="ratio")["data_source"].nunique()
    assert entry["strength"] == ["assumption", "weak", "weak", "moderate"][min(sources, 3)]


def test_no_name_means_two_programmes():
    names = [name.lower() for entry in PROGRAMMES.values() for name in entry["also_called"]]
    assert len(names) == len(set(names))


def test_effects_cover_the_catalogue_and_agree_with_themselves():
    assert EFFECTS.index.tolist() == [*PROGRAMMES, "unstudied"]
    for column, level in {"median": 0.5, "q05": 0.05, "q95": 0.95}.items():
        expected = np.exp(stats.norm.ppf(level, EFFECTS["mu"], EFFECTS["sigma"]))
        np.testing.assert_allclose(EFFECTS[column], expected, atol=3e-4)
    for key in PROGRAMMES.keys() - set(USED["kind"]):
        assert EFFECTS.loc[key].tolist() == EFFECTS.loc["unstudied"].tolist()


def test_the_page_gives_the_present_figures():
    for key, effect in EFFECTS.iterrows():
        entry = PROGRAMMES.get(key, {"label": "Any other programme", "strength": "assumption"})
        ratio = "{median:.2f} ({q05:.2f} to {q95:.2f})".format(**effect)
        assert f"| `{key}` | {entry['label']} | {ratio} | {entry['strength']} |" in PAGE
    text = " ".join(PAGE.split())
    assert f"{len(STUDIES)} results" in text
    assert f"{len(USED)} results from {USED['data_source'].nunique()} data sources" in text
    for hazard in HAZARDS.values():
        assert f"{hazard['cases'] / 79_890:.1%} | {hazard['deaths']} |" in text
