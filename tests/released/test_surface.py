"""The names, arguments, flags and study keys that each release's manual shows."""

import inspect
import logging
import pkgutil
from importlib import import_module, metadata

import pytest
import typer

import calibrate
from calibrate.cli.commands import app

INDICES = "target, samples=None, *, factors=None, replicates=None, seed=None, levels=None"
SIGNATURES = {
    "calibrate:Study": "model, data=None, survey=None, **keys",
    "calibrate:Study.load": "study, data=None, survey=None, **keys",
    "calibrate:check": "study, data=None, **keys",
    "calibrate:fit": "study, data=None, **keys",
    "calibrate:run": "study, data=None, *, out=None, force=False, **keys",
    "calibrate:review": "study, data=None, *, as_of=None, out=None, force=False, **keys",
    "calibrate:compare": "fits",
    "calibrate:to_xarray": "table",
    "calibrate:forward": "model, times=None, **options",
    "calibrate:load": "folder, *, trust_code=False, model=None",
    "calibrate:report": "folder, *, trust_code=False, model=None",
    "calibrate:predict": "fit, horizon=None, set=None, *, apply=(), prior=False",
    "calibrate:summarize": "fit, horizon=None, set=None, *, apply=()",
    **{f"calibrate:{name}": INDICES for name in ("sobol", "morris", "oat", "factorial", "shapley")},
    "calibrate:rank": "fit, by='index', *, cost_per_case=None",
    "calibrate:spend": "fit, budget",
    "calibrate:value_of_information": "fit, budget=None",
    "calibrate:validate": "fit",
    "calibrate:reproduce": "model=None",
    "calibrate:simulate": "model, set=None, design=None, replicates=None, seed=None",
    "calibrate:plot": "table, output=None, site=None",
    "calibrate:cluster": "scheduler",
    "calibrate.custom:as_model": "function, **keys",
}
STUDY = "--data --survey --trade"
FIT = f"{STUDY} --out --seed --horizon --set --force"
COMMANDS = {
    "check": ("study", STUDY),
    "fit": ("study", FIT),
    "run": ("study", f"{FIT} --scheduler"),
    "review": ("study", "--data --as-of --out --seed --trade --force"),
    "serve": ("", "--port --no-browser --folder"),
    "predict": ("folder", "--horizon --set --apply --trust-code"),
    "sensitivity": (
        "target",
        "--method --samples --factors --replicates --set --seed --out --force --trust-code "
        "--scheduler",
    ),
    "rank": ("folder", "--by --budget --cost-per-case --trust-code --scheduler"),
    "validate": ("folder", "--trust-code --scheduler"),
    "report": ("folder", "--trust-code"),
    "simulate": ("model", "--set --design --replicates --seed --scheduler"),
    "reproduce": ("model", ""),
    "init": ("model folder", ""),
    "list": ("model", ""),
}
SOURCE = "file sheet encoding columns where"
DATED = f"{SOURCE} decimal ignore date_order year repeats"
STUDY_KEYS = {
    "": (
        "model title caveats seed times options data survey forecast parameters levers observe "
        "evidence discrepancy changes objective interventions sampling"
    ),
    "data": f"{DATED} period from to rate_per hours_per_worker_year events hours naics series",
    "data.hours": DATED,
    "data.events": "where sum",
    "survey": f"{SOURCE} scale reversed missing labels constructs",
    "survey.constructs": "items parameter maps_to loadings",
    "forecast": "from to horizon hours target",
    "objective": "minimize maximize over cost_per_case",
    "interventions": "name set scale shift reduces from cost source",
    "changes": "name from",
    "observe": "dist exposure",
    "evidence": "about value sd source",
    "discrepancy": "trend reference",
    "levers": "range safe label examples",
    "sampling": "draws warmup attempts",
}


@pytest.mark.parametrize(("name", "released"), SIGNATURES.items())
def test_a_released_call_still_binds_to_the_same_arguments(name, released):
    then = inspect.signature(eval(f"lambda {released}: None")).parameters
    now = inspect.signature(pkgutil.resolve_name(name)).parameters
    for position, old in enumerate(then.values()):
        new = now[old.name]
        if old.kind is old.POSITIONAL_OR_KEYWORD:
            assert (new.kind, list(now).index(old.name)) == (old.kind, position)
        assert old.default in (old.empty, ..., new.default)
    assert all(new.default is not new.empty for key, new in now.items() if key not in then)


def test_the_released_names_survive_the_import_of_every_module():
    """A package that shared a function's name would replace it."""
    for module in pkgutil.iter_modules(calibrate.__path__):
        if module.name != "__main__":
            import_module(f"calibrate.{module.name}")
    functions = {name.split(":")[1] for name in SIGNATURES if name.startswith("calibrate:")}
    for name in functions - {"Study.load"} | {"Fit", "Results", "InputError"}:
        assert name in calibrate.__all__
        assert callable(getattr(calibrate, name)), name
    assert issubclass(calibrate.InputError, ValueError)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_released_command_keeps_its_arguments_and_flags(cli, name):
    arguments, flags = COMMANDS[name]
    now = [each.opts[0] for each in typer.main.get_command(app).commands[name].params]
    assert [each for each in now if not each.startswith("-")] == arguments.split()
    assert set(flags.split()) <= set(now)
    assert cli(name, "-h") == cli(name, "--help")


@pytest.mark.parametrize("table", STUDY_KEYS)
def test_a_released_study_key_is_still_known(table):
    schema = type(calibrate.Study("contagion").settings).model_json_schema()

    def section(node):
        if "$ref" in node:
            return schema["$defs"][node["$ref"].split("/")[-1]]
        inner = [node.get("items"), node.get("additionalProperties"), *node.get("anyOf", ())]
        return section(next(filter(None, inner)))

    node = schema
    for step in filter(None, table.split(".")):
        node = section(node["properties"][step])
    assert set(STUDY_KEYS[table].split()) <= set(node["properties"])


def test_the_version_the_entry_points_and_the_logger(cli, caplog):
    assert cli("--version").out.strip() == metadata.version("safety-calibrate")
    assert {"climate", "contagion", "supervision"} <= set(
        metadata.entry_points(group="calibrate.models").names
    )
    with caplog.at_level(logging.INFO, logger="calibrate"):
        calibrate.simulate(lambda t, a=1.0: a * t)
    assert {record.name for record in caplog.records} == {"calibrate"}
