"""Each figure of the Tanzania paper beside this model's."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

import calibrate
from calibrate.model import Claim

from .. import verdict
from .published import ITEMS, scenario_runs, table

# The largest errors that count as reproduced.
_RMSE_TOLERANCE = {"spf3": 0.01, "spf4": 0.07}
_STOCK_TOLERANCE = {"cost": 0.05, "extent": 0.07, "frequency": 0.11}
_TABLE = {"spf3": "Table 11", "spf4": "Table 11", "spe14": "Table 12", "spc10": "Table 13"}
_STARTS = ["leading_0", "management_0"]


def reproduce() -> list[Claim]:
    """The paper's claims, with our figures and verdicts."""
    return [*_validation(), *_scenario_runs(), *_directions()]


def rmse_against_paper() -> pd.Series:
    """The RMSE of each simulated series against the paper's own."""
    ours, theirs = calibrate.simulate("climate"), table("paper_model")
    return ((ours[list(_TABLE)] - theirs[list(_TABLE)]) ** 2).mean() ** 0.5


def scenario_ratios(reading: str = "tables") -> pd.DataFrame:
    """Our stocks at month 18 over Table 15's."""
    runs = scenario_runs()
    ours = calibrate.simulate("climate", {"reading": reading}, runs[_STARTS])
    last = ours[ours["time"] == 18].reset_index()
    return pd.DataFrame({name: last[name] / runs[f"{name}_18"] for name in _STOCK_TOLERANCE})


def _validation() -> Iterator[Claim]:
    ours, theirs, rmse = calibrate.simulate("climate"), table("paper_model"), rmse_against_paper()
    for month in (0, 1):
        published, value = theirs["spf4"][month], ours["spf4"][month]
        holds = round(value, 4) == published
        yield Claim("Table 11", f"spf4 at month {month}", published, value, verdict(holds))

    ratio = (ours["spc10"] / theirs["spc10"])[1:]
    notes = {
        "spe14": "The printed column falls, but Table 8's extent / 4.5 can only rise.",
        "spc10": f"Ours is {ratio.min() - 1:.0%} to {ratio.max() - 1:.0%} too high after month 0.",
    }
    for name, source in _TABLE.items():
        published, value = theirs[name][18], ours[name][18]
        holds = rmse[name] <= _RMSE_TOLERANCE.get(name, 0.0)
        note = f"RMSE over the 19 months: {rmse[name]:.3f}. {notes.get(name, '')}".strip()
        yield Claim(source, f"{name} at month 18", published, value, verdict(holds), note)

    for name in ("spf4", "spe14"):
        observed = table("temeke")[f"{name}_observed"]
        error, constant = np.sqrt(((theirs[name] - observed) ** 2).mean()), observed.std(ddof=0)
        yield Claim(
            "Section 4.2",
            f"{name} against Temeke",
            "validates the model",
            f"the paper's own column has an RMSE of {error:.3g}; a constant has {constant:.3g}",
            verdict(error < constant),
        )


def _scenario_runs() -> Iterator[Claim]:
    runs, ratios = scenario_runs(), scenario_ratios()
    errors = (ratios - 1).abs().max()
    for name, tolerance in _STOCK_TOLERANCE.items():
        yield Claim(
            "Table 15",
            f"{name} at month 18, run 1",
            runs[f"{name}_18"][0],
            runs[f"{name}_18"][0] * ratios[name][0],
            verdict(errors[name] <= tolerance),
            f"Largest error over the {len(runs)} runs: {errors[name]:.1%}.",
        )
    printed = scenario_ratios("printed")["cost"]
    yield Claim(
        "Tables 8 and 15",
        "cost, with Table 8 taken literally",
        "as Table 15",
        f"{printed.min():.0f} to {printed.max():.0f} times as high",
        verdict((printed - 1).abs().max() <= _STOCK_TOLERANCE["cost"]),
    )


def _directions() -> Iterator[Claim]:
    effects = calibrate.oat("climate").query("time == '' and index == 'at_high'")
    for output, words in (("spf3", "accidents"), ("spf4", "near misses"), ("cost", "cost")):
        change = effects[effects["output"] == output]["value"]
        lower, higher = int((change < 0).sum()), int((change > 0).sum())
        yield Claim(
            "Section 4.3",
            f"effect of better inputs on {words}",
            "all lower it",
            f"{lower} of {len(ITEMS)} lower it, and {higher} raise it",
            verdict(lower == len(ITEMS), in_part=lower > 0),
        )
