"""The worked examples run as they stand, and find the values that made their data."""

import runpy
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "parameter", "truth", "prior_sd"),
    [
        ("supervision", "k_1", 1.3, 0.087),
        ("contagion", "proac_man", 0.45, 0.17),
        ("climate", "SMP3", 4.0, 1.15),
    ],
)
def test_an_example(name, parameter, truth, prior_sd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    draws = names["idata"].posterior[parameter]
    assert abs(draws.mean() - truth) < 3 * draws.std() < 2 * prior_sd
    assert next(tmp_path.glob("*.png")).stat().st_size > 5000
    assert max(names["indices"].get("ST", names["indices"].get("mu_star"))) > 0.1


def test_the_supervision_game_as_xmile_is_the_bundled_model():
    """Its two fits take longer, and are left to the example itself."""
    example = runpy.run_path(str(EXAMPLES / "supervision_xmile.py"))
    assert example["paths"]() < 1e-12
    indices = example["indices"]()
    assert len(indices) == 5 and indices["file"].max() > 0.3
    assert indices["file"].tolist() == pytest.approx(indices["bundled"].tolist(), abs=1e-9)
