"""Each figure of the Tanzania paper beside this model's."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy import stats

import calibrate
from calibrate.model import Claim

from .. import verdict
from .published import ITEMS, table

# The largest errors that count as reproduced.
_RMSE_TOLERANCE = {"spf3": 0.01, "spf4": 0.07}
_STOCK_TOLERANCE = {"cost": 0.05, "extent": 0.07, "frequency": 0.11}
_TABLE = {"spf3": "Table 11", "spf4": "Table 11", "spe14": "Table 12", "spc10": "Table 13"}
_STARTS = ["leading_0", "management_0"]


def reproduce() -> list[Claim]:
    """The paper's claims, with our figures and verdicts."""
    return [*_validation(), *_scenario_runs(), *_scenario_bands(), *_directions(), *_indices()]


def rmse_against_paper() -> pd.Series:
    """The RMSE of each simulated series against the paper's own."""
    ours, theirs = calibrate.simulate("climate"), table("paper_model")
    return ((ours[list(_TABLE)] - theirs[list(_TABLE)]) ** 2).mean() ** 0.5


def scenario_ratios(reading: str = "tables") -> pd.DataFrame:
    """Our stocks at month 18 over Table 15's."""
    runs = table("scenario_runs")
    # The leading digit was lost in print: its neighbours are all near 43.
    runs.loc[runs["run"] == 18, "frequency_18"] += 40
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
    runs, ratios = table("scenario_runs"), scenario_ratios()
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


def _scenario_bands() -> Iterator[Claim]:
    """The paper's percentile bands, with both starting values drawn as its tables say."""
    for source, mean, sd in (("Table 14", 2, 0.8), ("Table 16", 2, 1), ("Table 17", 1, 1)):
        start = stats.truncnorm((1 - mean) / sd, (5 - mean) / sd, mean, sd)
        design = pd.DataFrame(start.rvs((200, 2), random_state=0), columns=_STARTS)
        runs = calibrate.simulate("climate", design=design)
        bands = runs.groupby("time")["frequency"].quantile([0.05, 0.5, 0.95]).unstack()
        low, middle, high = bands.loc[18.0]
        holds = bands[0.5].is_monotonic_increasing and high - low > np.ptp(bands.loc[1.0])
        ours = f"median {middle:.3g} at month 18, 90% from {low:.3g} to {high:.3g}"
        note = "The paper shows these bands only as pictures, so only their shape is compared."
        yield Claim(source, "bands of frequency", "rise and widen", ours, verdict(holds), note)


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


def _indices() -> Iterator[Claim]:
    no_ranking = "The paper's scenarios vary only the starting values, so they cannot rank a lever."
    for factors, words, note in (
        ("levers", "the eight levers", no_ranking),
        ("all", "every parameter", "The paper does not print the starting values."),
    ):
        indices = calibrate.sobol("climate", 4096, factors=factors)
        totals = indices.query("output == 'cost' and time == '' and index == 'ST'")
        largest = totals.nlargest(4, "value").itertuples()
        ours = ", ".join(f"{row.factor} {row.value:.2g}" for row in largest)
        quantity = f"total indices on cost, over {words}"
        yield Claim("Sobol", quantity, "not studied", ours, "extension", note)
