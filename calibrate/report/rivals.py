"""How the model forecast the latest data beside the plain rivals, in plain words."""

from collections.abc import Iterator

import pandas as pd

from calibrate._core.words import listed, number
from calibrate.forecast.baseline_scores import Baseline, SeriesScores
from calibrate.forecast.fit import Fit
from calibrate.model.names import counted
from calibrate.report import labels
from calibrate.report.blocks import Block, grid
from calibrate.report.words import sentence_case

_NAMES: dict[Baseline, str] = {
    "constant": "a constant",
    "recent_level": "the recent level",
    "last_value": "the last value",
}
_AGAINST = {"worse": "worse than", "level": "not clearly better than", "better": "better than"}


def on_rivals(fit: Fit) -> list[str]:
    """For the opening: each series that leans on the rivals, or that a rival forecast better."""
    found = fit.baselines.series if fit.baselines else ()
    named = labels.of_series(fit)
    sentences = [
        f"Tested on the latest data, the model forecast {named[each.column]} "
        f"{_AGAINST[each.verdict]} {_NAMES[each.best_baseline]} did (an error of "
        f"{number(each.model)} against {number(each.rivals[each.best_baseline])}), so {_lean(each)}."
        for each in found
        if each.weights or each.verdict == "worse"
    ]
    if fit.problem.actions and any(each.weights for each in found):
        sentences.append(
            "The effects of interventions still come from the equations, and deserve the same "
            "doubt."
        )
    return [" ".join(sentences)] if sentences else []


def _lean(scores: SeriesScores) -> str:
    if not scores.weights:
        return "treat this forecast with caution"
    share = sum(scores.weights.values())
    rivals = listed([_NAMES[each] for each in scores.weights])
    if share > 0.999:
        return f"the forecast comes from {rivals}, not from the model's equations"
    return f"{share:.0%} of the forecast comes from {rivals}, and the rest from the equations"


def scores(fit: Fit) -> Iterator[Block]:
    """For the part on trust: the test and its scores, or why there was none."""
    found = fit.baselines
    if found is None:
        return
    if found.unscored:
        yield f"The model's forecasts were not tested against plain ones: {found.unscored}."
        return
    horizon = counted(found.horizon, fit.problem.table.axis.period or "row")
    yield (
        f"The model was fitted again to the data before {listed(found.origins)}, and forecast up "
        f"to {horizon} from there, as did two plain rivals. The error is the CRPS, in the data's "
        "units; lower is better."
    )
    named = labels.of_series(fit)
    rows = [
        {
            "Series": named[each.column],
            "Forecasts": each.forecasts,
            "Model": each.model,
            **{sentence_case(_NAMES[rival]): crps for rival, crps in each.rivals.items()},
            "The model was": each.verdict,
            "Its share of the forecast": f"{abs(1 - sum(each.weights.values())):.0%}",
        }
        for each in found.series
    ]
    yield grid(pd.DataFrame(rows))
    if found.weights:
        yield (
            "Outputs that the data do not show are still forecast by the equations. To forecast "
            "everything by them alone, set rivals = false under [discrepancy]."
        )
