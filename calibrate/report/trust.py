"""How far the fit can be trusted, in plain words."""

from calibrate._core.words import listed, number
from calibrate.forecast.fit import Fit
from calibrate.inference.diagnostics import Identification, ParameterVerdict, PriorSensitivity
from calibrate.report import advice, labels
from calibrate.report.labels import Labels, labelled_ranking, quoted, whole
from calibrate.store.results import Results

# A model that explains the data no more closely than this share of a baseline's error is no better.
_NO_BETTER = 0.95
_BASELINES = {"constant": "a constant", "trend": "a simple trend"}
_MEANINGS = {
    "constant": "For {}, the past average fits the record at least as well as the model. So use "
    "the forecast for the range to expect, and not as a sign of a rise or a fall.",
    "trend": "For {}, a straight trend fits the record at least as well as the model. So the fit "
    "is no evidence for the model's account of why it moves.",
}


def on_baselines(results: Results) -> list[str]:
    """Sentences on the series that the model fits no better than a constant or a trend."""
    table = results.tables.get("goodness")
    series = labels.of_series(results.fit) if results.fit else Labels()
    sentences = []
    for name in _MEANINGS if table is not None else ():
        assert table is not None
        level = table["rmse_model"] >= _NO_BETTER * table[f"rmse_{name}"]
        if level.any():
            names = listed([series[each] for each in table.loc[level, "output"]])
            sentences.append(_MEANINGS[name].format(names))
        table = table[~level]
    return sentences


def on_priors(results: Results) -> list[str]:
    """Which of the things that the interventions move were not learned from the data."""
    fit, table = results.fit, labelled_ranking(results)
    if fit is None or table is None:
        return []
    ranks, sentences = whole(table).dropna(subset="prior_rank"), []
    measured = (table["basis"] == "evidence").any()
    if measured:
        sentences += advice.on_hazards(fit)
    # A lever's own value hardly matters to an effect that studies set.
    actions = [each for each in fit.problem.actions if each.basis != "evidence"]
    if actions and not (measured and all(each.basis == "model" for each in actions)):
        sentences += _on_unlearned(fit, {move.target for each in actions for move in each.moves})
    if len(ranks) > 1:
        first, before = (
            list(ranks.loc[ranks[name] == 1, "label"]) for name in ("rank", "prior_rank")
        )
        if len(before) > 2:
            sentences += ["Without these data, there would be no first choice."] * (len(first) == 1)
        elif same := [label for label in first if label in before]:
            sentences.append(f"Without these data, {quoted(same)} would still rank first.")
        else:
            sentences.append(f"Without these data, first place would go to {quoted(before)}.")
    return [" ".join(sentences)] if sentences else []


def _on_unlearned(fit: Fit, names: set[str]) -> list[str]:
    rows, sentences = fit.parameters[fit.parameters["parameter"].isin(names)], []
    found = rows["verdict"].map(lambda cell: ParameterVerdict.parse(cell).identification)
    named = rows["parameter"].map(labels.of_unknowns(fit))
    if unknown := list(named[found == Identification.PRIOR]):
        rests = "it rests on its prior" if len(unknown) == 1 else "they rest on their priors"
        sentences.append(f"The data say next to nothing about {quoted(unknown, 4)}, so {rests}.")
    if joint := list(named[found == Identification.JOINT]):
        sentences.append(f"The data pin {quoted(joint, 4)} only jointly with other parameters.")
    return sentences


def on_validation(results: Results) -> list[str]:
    """Sentences on the backtest, LOO-PIT, model comparison and prior sensitivity."""
    tables, fit = results.tables, results.fit
    if fit is None:
        return []
    return [
        *(_on_backtest(results, fit) if "backtest" in tables else ()),
        *(_on_loo(results, fit) if "loo" in tables else ()),
        *(_on_rivals(results) if "comparison" in tables else ()),
        *(_on_power_scaling(results, fit) if "prior_sensitivity" in tables else ()),
    ]


def _on_backtest(results: Results, fit: Fit) -> list[str]:
    table = results.tables["backtest"]
    about = table.attrs
    sentences = [
        f"The backtest refitted the model at {len(about['origins'])} past points, and forecast up "
        f"to {about['horizon']} periods from each. The forecasts overlap, so small differences "
        "mean little."
    ]
    if about["failed_diagnostics"]:
        sentences[0] += f" {about['failed_diagnostics']} of the refits failed their diagnostics."
    for output, rows in table.groupby("output", sort=False):
        scores = rows.set_index("method")
        model = scores.loc["model"]
        against = [
            f"{'better' if model['crps'] < _NO_BETTER * scores['crps'][name] else 'no better'} "
            f"than {words} ({number(scores['crps'][name])})"
            for name, words in _BASELINES.items()
        ]
        sentences.append(
            f"On {labels.of_series(fit)[output]}, the 90% bands held {model['coverage_90']:.0%} of "
            f"{model['forecasts']} later values. "
            f"The model's CRPS of {number(model['crps'])} is {listed(against)}."
        )
    return sentences


def _on_loo(results: Results, fit: Fit) -> list[str]:
    table = results.tables["loo"]
    off = list(table.loc[table["pit_p_value"] < 0.01, "output"].map(labels.of_series(fit)))
    text = (
        f"Left out one at a time, the values of {listed(off)} do not fall in their bands as they "
        "should."
        if off
        else "Left out one at a time, the values show no clear departure from their bands."
    )
    unreliable = int(table["unreliable"].sum())
    return [
        text
        + (f" {unreliable} of them sway the fit too much for that estimate." if unreliable else "")
    ]


def _on_rivals(results: Results) -> list[str]:
    table = results.tables["comparison"]
    others = [f"{row.reading}: {row.verdict}" for row in table.iloc[1:].itertuples()]
    return [
        f"Of the rival readings, {table['reading'].iloc[0]} predicts the data best "
        f"({'; '.join(others)})."
    ]


def _on_power_scaling(results: Results, fit: Fit) -> list[str]:
    table = results.tables["prior_sensitivity"]
    sensitive = list(
        table.loc[table["verdict"] != PriorSensitivity.INSENSITIVE, "parameter"].map(
            labels.of_unknowns(fit)
        )
    )
    text = f"Somewhat weaker or stronger priors would move {quoted(sensitive) or 'no estimate'}."
    if table.attrs.get("changes"):
        named = labels.of_interventions(fit)
        firsts = [
            f"{quoted([named[name] for name in names], 3)} at a power of {power}"
            for power, names in table.attrs["first"].items()
        ]
        text += f" The first-ranked intervention changes with them: {'; '.join(firsts)}."
    elif table.attrs:
        text += " The first-ranked intervention does not change."
    return [text]
