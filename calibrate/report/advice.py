"""The ranking and the value of information, in plain words."""

from typing import Any

import pandas as pd

from calibrate._core.words import chance, listed, number, number_word
from calibrate.decisions import order
from calibrate.decisions.findings import Ranking
from calibrate.decisions.spending import EVERYTHING
from calibrate.forecast.fit import Fit
from calibrate.forecast.plausibility import beyond_evidence
from calibrate.interventions import catalogue
from calibrate.interventions.actions import share_name
from calibrate.report import labels, money
from calibrate.report.labels import labelled_ranking, quoted, whole
from calibrate.report.words import central, estimate, two_digits, unit_words
from calibrate.store.results import Results

# What a figure rests on, by its basis.
_RESTS_ON = {
    "evidence": "That figure comes from studies of other workplaces, not from these data.",
    "model": "That figure is what the model's equations give, not a measured effect.",
    "user": (
        "That figure is what the model's equations give for the study's own change, not a "
        "measured effect."
    ),
}
_BY_STRENGTH = {
    "moderate": "That figure comes from controlled studies of other workplaces.",
    "weak": "That figure comes from studies of other workplaces, and the evidence is weak.",
    "assumption": (
        "That figure is an assumption, drawn from studies of like programmes, as no controlled "
        "study has measured this one."
    ),
}
_ORDER_WORDS = {"index": "", "effect": " by effect", "value": " by effect for the money"}
# The data have moved a chance of being the best if it differs by this much from the prior's.
_MOVED = 0.1
# Knowing a parameter matters if it is worth this share of the first intervention's effect.
_WORTH_KNOWING = 0.01


def recommended(rows: pd.DataFrame, by: str) -> pd.DataFrame:
    """The first-ranked of those that help. Among ties, the best on average leads."""
    helping = rows[rows["verdict"].isin([order.HELPS, order.UNCERTAIN])]
    return best_first(helping[helping["rank"] == helping["rank"].min()], by)


def best_first(rows: pd.DataFrame, by: str) -> pd.DataFrame:
    """By rank, and within a rank by the expected gain, or the gain for the money."""
    gain = rows["effect_percent"].abs() * rows["verdict"].isin([order.HELPS, order.UNCERTAIN])
    value = (gain / rows["cost"]).fillna(0.0) if by == "value" else gain
    keys = pd.DataFrame({"rank": rows["rank"], "value": -value, "gain": -gain})
    return rows.loc[keys.sort_values(list(keys), kind="stable").index]


def on_ranking(results: Results) -> list[str]:
    """The first choice or the tied leaders, and what their figures rest on."""
    fit, table = results.fit, labelled_ranking(results)
    if fit is not None and fit.study.settings.in_place and not fit.problem.actions:
        return [
            "There is no advice, as the study says that every intervention on offer is already in "
            "place. To compare others, list them in the study."
        ]
    if fit is None or table is None:
        return []
    rows, by = whole(table), table.attrs["by"]
    best = recommended(rows, by)
    sentences = (
        _on_no_choice(fit, rows, by) if best.empty else _on_leaders(fit, rows, best, table.attrs)
    )
    if harmful := list(rows.loc[rows["verdict"] == order.HARMS, "label"]):
        sentences.append(f"In the model, {quoted(harmful)} would more likely harm than help.")
    return [" ".join(sentences), *(_on_tie(fit, best, table.attrs) if len(best) > 1 else ())]


def on_plausibility(results: Results) -> list[str]:
    """Warnings for the interventions whose effect is beyond anything measured."""
    fit, table = results.fit, labelled_ranking(results)
    return (
        []
        if fit is None or table is None
        else [
            each.text for each in (*results[Ranking].notices, *beyond_evidence(fit.problem, table))
        ]
    )


def _on_no_choice(fit: Fit, rows: pd.DataFrame, by: str) -> list[str]:
    first, goal = rows.iloc[0], fit.problem.goal
    verb = "raises" if goal.sign < 0 else "lowers"
    sentences = [f"No intervention {verb} {goal.label} by as much as 1%."]
    if first["verdict"] == order.NEGLIGIBLE and first["p_improves"] > 0.5:
        name, percent = first["label"], first["effect_percent"]
        return [
            *sentences,
            f'First{_ORDER_WORDS[by]} is "{name}", at {percent:+.2g}%.',
            _RESTS_ON[first["basis"]],
        ]
    if (rows["basis"] == "evidence").any():
        return sentences
    return [*sentences, "That is what the model's equations give, not a measured result."]


def _on_leaders(fit: Fit, rows: pd.DataFrame, best: pd.DataFrame, about: Any) -> list[str]:
    first, by = best.iloc[0], about["by"]
    lead = f'The first choice{_ORDER_WORDS[by]} is "{first["label"]}"'
    if len(best) > 1:
        tied = "evidence" if (best["basis"] == "evidence").any() else "model"
        lead = (
            f"The {tied} cannot separate the {number_word(len(best))} leaders{_ORDER_WORDS[by]}. "
            f'The best of them on average is "{first["label"]}"'
        )
    rests_on = _BY_STRENGTH.get(first["evidence"]) if first["basis"] == "evidence" else None
    sentences = [
        f"{lead}: {_effect(fit, first, about)}.",
        rests_on or _RESTS_ON[first["basis"]],
    ]
    if first["basis"] != "evidence" and fit.baselines and fit.baselines.verdict == "worse":
        sentences.append(
            "The model forecast these data worse than a plain rival did, so do not act on that "
            "figure without other evidence."
        )
    before = first.get("prior_p_best", first["p_best"])
    if len(rows) > 1 and first["basis"] == "evidence":
        sentences.append(f"The chance that it is the best is {chance(first['p_best'])}.")
    elif len(rows) > 1 and abs(first["p_best"] - before) >= _MOVED:
        sentences.append(
            f"Within the model, the data moved its chance of being the best from {chance(before)} "
            f"to {chance(first['p_best'])}."
        )
    if first["verdict"] == order.UNCERTAIN:
        sentences.append(f"The chance that it helps at all is {chance(first['p_improves'])}.")
    return [*sentences, *money.on_choice(first, about.get("cost_per_case"))]


def _on_tie(fit: Fit, best: pd.DataFrame, about: Any) -> list[str]:
    """The other leaders, which of them pay, and what could tell them apart."""
    ways = []
    if best["cost"].isna().any():
        ways.append("what each would cost here")
    engineering = any(each.programme and each.programme.hazard for each in fit.problem.actions)
    if engineering and not fit.problem.causes.known.any():
        ways.append("a log of the cause of each case, which shows how much falls matter here")
    settings = fit.study.settings
    if fit.problem.model.injury_rate and not (settings.interventions or settings.in_place):
        ways.append("naming those that are already in place")
    if (best["basis"] != "evidence").any() or not ways:
        ways.append("better knowledge of how large each effect would be here")
    sentences = [
        f"Level with it {'is' if len(best) == 2 else 'are'} {quoted(best['label'][1:], 4)}.",
        *money.on_leaders(best, about["by"], about.get("cost_per_case")),
        f"What could separate them: {'; '.join(ways)}.",
    ]
    return [" ".join(sentences)]


def _effect(fit: Fit, row: Any, about: Any) -> str:
    percent, window = f"{row['effect_percent']:+.0f}%", about["window"]
    if pd.notna(row.get("cases_avoided")) and fit.problem.goal.sign > 0:
        low, high = (row[f"cases_avoided_{end}"] for end in ("low", "high"))
        span = f"{number(low, 2)} to {number(high, 2)}"
        if low < 0 < high:
            span = f"{number(-low, 2)} more to {number(high, 2)} fewer"
        if pd.isna(central(row["cases_avoided"], low, high)):
            return f"{span}{' fewer' * (not low < 0 < high)} cases (90% interval) in {window}"
        return (
            f"about {number(row['cases_avoided'], 2)} fewer cases ({percent}; 90% interval {span}) "
            f"in {window}"
        )
    goal, effect = fit.problem.goal, (row["effect"], row["effect_low"], row["effect_high"])
    if about.get("in_percent"):
        return f"it changes {goal.label} by {estimate(*effect, form='{:+.0f}%'.format)}"
    change = estimate(*effect, unit=unit_words(goal.output.unit), form=two_digits)
    return f"it changes {goal.label} by {change}, or {percent} on average"


def on_hazards(fit: Fit) -> list[str]:
    """The share of cases that each engineering control acts on, and where it is from."""
    used = {each.programme.hazard for each in fit.problem.actions if each.programme}
    causes, parts = fit.problem.causes, []
    for hazard in (each for name, each in catalogue.hazards().items() if name in used):
        share, label = f"{hazard.national_share:.0%}", hazard.label.lower()
        if causes.known.any():
            own = causes.cases[hazard.name].sum() / causes.known.sum()
            parts.append(f"{own:.0%} are {label} ({share} in the US)")
        else:
            parts.append(f"{share} are {label}")
    if not parts:
        return []
    if causes.known.any():
        return [
            f"Of the {number(causes.known.sum())} cases whose cause is known, {listed(parts)}. "
            "Equipment acts on its hazard's share, and where cases are few that share is drawn "
            "toward the US one."
        ]
    return [
        "Equipment acts on its hazard's share of cases. These data give no causes, so the shares "
        f"are those of US construction's days-away cases, of which {listed(parts)}."
    ]


def on_information(results: Results) -> list[str]:
    """The measurement that would most improve the choice, among those that a site can make."""
    fit, table = results.fit, results.tables.get("information")
    if fit is None or table is None or "ranking" not in results.tables:
        return []
    rows = whole(results.tables["ranking"])
    stake = rows["cases_avoided" if "cases_avoided" in rows else "effect"].abs().max()
    parts, ways = table[table["parameter"] != EVERYTHING], _ways_to_measure(fit)
    worth = parts[(parts["value"] > _WORTH_KNOWING * stake) & (parts["low"] > 0)]
    choice = "set" if table.attrs["budget"] is not None else "single intervention"
    measurable = worth[worth["parameter"].isin(list(ways))]
    if worth.empty:
        return [
            f"Knowing any one thing exactly would hardly improve the choice of the best {choice}."
        ]
    if measurable.empty:
        return [
            f"The choice of the best {choice} turns on things that a site has no known way to "
            "measure, such as the true size of an effect, so no measurement is advised."
        ]
    top = measurable.iloc[0]
    goal = fit.problem.goal.label
    unit = {"cases": "cases", "percent": f"percent of {goal}"}.get(top["unit"], f"in {goal}")
    return [
        f'What to measure next: "{labels.of_unknowns(fit)[top["parameter"]]}", by '
        f"{ways[top['parameter']]}. Knowing it exactly has a chance of "
        f"{chance(top['chance_of_change'])} of changing the best {choice}, and is worth "
        f"{number(top['value'], 2)} {unit}; knowing everything is worth "
        f"{number(table['value'].iloc[0], 2)}."
    ]


def _ways_to_measure(fit: Fit) -> dict[str, str]:
    constructs = fit.study.settings.survey.constructs or fit.problem.model.survey.constructs
    return {
        **{each.parameter: "a questionnaire" for each in constructs.values() if each.parameter},
        **{
            each.name: each.measured_by for each in fit.problem.model.parameters if each.measured_by
        },
        **{share_name(name): "recording the cause of each case" for name in catalogue.hazards()},
    }
