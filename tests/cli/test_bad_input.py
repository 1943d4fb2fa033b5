"""Bad input gets exit 2, the place and the remedy, and changes nothing."""

import subprocess
import sys
from pathlib import Path

import pytest

LOG = "date,hours,recordables\n" + "".join(
    f"2024-{month:02}-01,20000,{month % 2}\n" for month in range(1, 13)
)
ACTION = '[[interventions]]\nname = "x"\n'

STUDIES = [
    ("sed = 1", 'study.toml: unknown key "sed"; did you mean "seed"?'),
    ("[forecast]\nhourz = 1", 'forecast: unknown key "hourz"; did you mean "hours"?'),
    ("[forecast]\nhorizon = 99999", "forecast.horizon: 99999 does not fit; input should be less"),
    ("[forecast]\nfrom = 2024-06-01\nto = 2024-12-31", "leaves no period to forecast"),
    ("[forecast]\nfrom = 2024-06-01\nhorizon = 3", "ends inside the data; use 8 or more"),
    ("[forecast]\nto = 2023-01-01", "ends at 2023-01-01 leaves no period"),
    ("[forecast]\nto = 2999-01-01", "out of range; use 0 to 1,200"),
    ('[forecast]\nfrom = "soon"', "forecast.from: 'soon' does not fit; give a date"),
    ("[parameters]\nproacman = 0.3", 'unknown parameter "proacman"; did you mean "proac_man"?'),
    ("[parameters]\nproac_man = 3", "proac_man = 3 is out of range; use 0 to 1"),
    ("[parameters]\nproac_man = nan", "parameters.proac_man: nan does not fit"),
    ('[parameters]\nproac_man = "low"', "parameters.proac_man: 'low' does not fit; give a number"),
    ('[parameters]\nproac_man = { dist = "Betta" }', 'did you mean "Beta"?'),
    ('[parameters]\nproac_man = { dist = "Beta", alpha = 2 }', "Beta needs alpha and beta"),
    (
        '[parameters]\nproac_man = { dist = "Normal", mu = 1, sd = 1 }',
        'unknown argument of Normal "sd"',
    ),
    ('[parameters]\nproac_man = { dist = "Normal", mu = 1, sigma = -1 }', "must be above 0"),
    ('[parameters]\nproac_man = { dist = "Normal", mu = 50, sigma = 1 }', "outside 0 to 1"),
    ('[parameters]\nproac_man = { dist = "Beta", between = [0.8, 0.2] }', "low below high"),
    ('[parameters]\nproac_man = { dist = "Normal", mu = 1, sigma = 1, within = 3 }', "within"),
    ('[options]\nreading = "table"', 'did you mean "tables"?'),
    ('[objective]\nminimize = "accident"', 'did you mean "accident_rate"?'),
    (ACTION, "interventions[1]: it changes nothing; give use, set, scale, shift or reduces"),
    (
        ACTION + "scale = { proac = 0.5 }",
        'intervention "x": unknown parameter of contagion "proac"',
    ),
    (ACTION + "scael = { proac_man = 0.5 }", 'interventions[1]: unknown key "scael"'),
    (ACTION + "reduces = { recordables = 20 }", "such as 0.2 for 20%"),
    (ACTION + "reduces = { near_miss_rate = 0.2 }", "does not bear on the objective"),
    (ACTION + "scale = { proac_man = 0.5 }\nfrom = 2031-01-01", "starts after the forecast ends"),
    (2 * (ACTION + "scale = { proac_man = 0.5 }\n"), 'two interventions are called "x"'),
    ('[[changes]]\nname = "x"\nfrom = 2020-01-01', "needs data before and after it"),
    ("[levers.proac_man]\nrange = [0.1, 1.9]", "proac_man = 1.9 is out of range"),
    ("seed = = 1", "not valid TOML"),
]

COMMANDS = [
    ("run temekee", 'did you mean "temeke"?'),
    ("run nowhere.toml", "nowhere.toml: No such file or directory; check the path"),
    ("run log.csv", "calibrate run MODEL --data log.csv"),
    ("run contagion", "give --data FILE"),
    ("run contagion --data missing.csv", "missing.csv"),
    ("run contagion --data log.csv --trade 99", 'unknown trade "99"'),
    ("run contagion --data log.csv --out log.csv", "log.csv is a file"),
    ("run contagion --data log.csv --out .", "holds other files"),
    ("run temeke --seed -1", "--seed: -1 is out of range"),
    ("run temeke --horizon 1000000", "--horizon: 1,000,000 is out of range"),
    ("predict nowhere", "nowhere does not exist"),
    ("rank .", "has no run.json"),
    ("sensitivity climate --method sobel", 'did you mean "sobol"?'),
    ("sensitivity climate --samples 999999999", "out of range; use 8 to 1,048,576"),
    ("sensitivity climate --factors ERF,XYZ", 'unknown factor "XYZ"'),
    ("sensitivity climate --method factorial --factors all", "up to 12 factors"),
    ("simulate climate --set ERF", "write it as NAME=VALUE"),
    ("simulate climate --set ERF=high", "is not a number"),
    ("simulate climate --set ERF=9", "use 1 to 5"),
    ("simulate climate --design log.csv", "log.csv"),
    ("simulate supervision --replicates 3", "no stochastic version"),
    ("list climat", 'did you mean "climate"?'),
    ("init climat here", 'did you mean "climate"?'),
]


def refused(cli, arguments, message):
    Path("log.csv").write_text(LOG)
    before = sorted(Path().rglob("*"))
    code, out, err = cli(*arguments)
    assert (code, out) == (2, "")
    assert message in err.rpartition("Error: ")[2]
    assert sorted(Path().rglob("*")) == before
    assert Path("log.csv").read_text() == LOG


@pytest.mark.parametrize(("text", "message"), STUDIES)
def test_a_wrong_study(cli, text, message):
    Path("study.toml").write_text(f'model = "contagion"\ndata.file = "log.csv"\n{text}\n')
    refused(cli, ["run", "study.toml"], message)


@pytest.mark.parametrize(("command", "message"), COMMANDS)
def test_a_wrong_command(cli, command, message):
    refused(cli, command.split(), message)


def test_a_cluster_without_dask_gives_the_install_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    refused(
        cli,
        ["simulate", "climate", "--scheduler", "tcp://127.0.0.1:1"],
        "pip install distributed",
    )


@pytest.mark.parametrize("model", ["climate", "contagion", "supervision", "own"])
def test_a_starter_is_valid_with_every_example_in_use_and_is_never_overwritten(cli, model):
    assert cli("init", model, "new").code == 0
    study = Path("new/study.toml")
    if model != "own":
        study.write_text(study.read_text().replace("\n# ", "\n"))
    assert len(cli("check", "new").table) > 10
    edited = study.read_text()
    assert cli("init", model, "new").code == 2
    assert study.read_text() == edited


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        ("--help", "numpy pandas pydantic jax pymc"),
        ("list contagion", "jax pymc numba matplotlib"),
        ("check bls", "jax pymc numba matplotlib"),
    ],
)
def test_light_commands_load_no_heavy_library(arguments, unwanted):
    script = (
        f"import sys; from calibrate.cli import invoke; assert invoke({arguments.split()}) == 0; "
        f"sys.exit(' '.join(set({unwanted.split()}) & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
