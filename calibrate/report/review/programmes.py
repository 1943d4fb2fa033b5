"""Whether each programme worked, and which to try next, in plain words."""

from typing import Any

import pandas as pd

from calibrate._core.words import number
from calibrate.inference.problem import NEW_SITE
from calibrate.interventions import catalogue
from calibrate.interventions.actions import Action
from calibrate.latent.changes import DatedChange
from calibrate.monitoring.changes import CLEAR_CHANGE, LONGEST_WAIT_MONTHS, TOO_EARLY
from calibrate.monitoring.scope import periods_a_year
from calibrate.monitoring.severity import COST
from calibrate.report import advice, labels, money
from calibrate.report.review.terms import Review, counted
from calibrate.report.style import shortened

_STRENGTH = {
    "moderate": "controlled studies of other workplaces",
    "weak": "weak evidence from other workplaces",
    "assumption": "an assumption, drawn from studies of like programmes",
}


def on_changes(review: Review) -> list[str]:
    """A sentence on each dated change."""
    table = review["changes"]
    rows = zip(table.itertuples(), table.attrs["more"], strict=True)
    main = review.measure.series.column
    sentences = [
        _on_change(review, row, more) + _on_steps_after(review, row.change)
        for row, more in rows
        if row.output == main
    ]
    return sentences or ["No programme's start date has been given."]


def _on_change(review: Review, row: Any, more: dict[str, Any]) -> str:
    if pd.isna(row.ratio):
        return f'"{row.change}": too early to tell, as no data follow its start.'
    low, middle, high = (_percent(each) for each in (row.low, row.ratio, row.high))
    verdict = row.verdict if row.verdict == TOO_EARLY else f"it {row.verdict}"
    text = (
        f'"{row.change}": {verdict}. The {review.name} is about {middle} with it ({low} to {high})'
    )
    if more["controls"]:
        text += f", at {counted(more['sites'], 'sites')} against {more['controls']:,} without it"
    text += ", counting what studies found elsewhere." if more["evidence"] else "."
    if row.verdict != TOO_EARLY:
        return text
    if more["months"] is None:
        text += f" If that holds, even {LONGEST_WAIT_MONTHS} more months would not settle it"
        if row.low < 1 - CLEAR_CHANGE and (wait := more.get("months_if_clear")):
            text += f"; a true fall of {CLEAR_CHANGE:.0%} would probably show within {wait}"
        return f"{text}."
    return f"{text} If that holds, about {counted(more['months'], 'more months')} would settle it."


def _on_steps_after(review: Review, title: str) -> str:
    """A programme that took hold late shows as a step of its own, which its figure leaves out."""
    series, year = review.measure.series, periods_a_year(review.fit.problem.table.axis)
    components = review.fit.problem.discrepancy.of(series)
    for change in (c for c in components if isinstance(c, DatedChange) and c.title == title):
        for step in (each for each in review.events if each.lasting and each.series is series):
            site, period = step.event.site, step.event.period
            since = period - (change.starts[:-1] if site is None else change.starts[[site]])
            if ((since > -year / 2) & (since <= year)).any():
                return (
                    f" That leaves out a step {'up' if step.size.mean() > 0 else 'down'} from "
                    f"{review.when(period)}{f' at {shortened(step.site)}' * (site is not None)}; "
                    "if the programme took hold then, give it that date."
                )
    return ""


def _percent(ratio: float) -> str:
    change = round(100 * (ratio - 1))
    return f"{abs(change)}% {'higher' if change > 0 else 'lower'}" if change else "the same"


def on_next(review: Review) -> tuple[str, list[str]]:
    """The best-supported use of the budget, with its cost, saving and source."""
    ranking = labels.labelled_ranking(review.results)
    if ranking is None:
        return "", ["There are no programmes to choose from."]
    if "budget" in review.results.tables:
        return _on_budget(review)
    rows = labels.whole(ranking)
    best = advice.recommended(rows, ranking.attrs["by"])
    if best.empty:
        return "", ["None of the programmes listed is expected to make a difference of 1%."]
    first = best.iloc[0]
    percent, goal = first["effect_percent"], review.fit.problem.goal
    effect = f"a {'rise' if percent > 0 else 'fall'} of about {abs(percent):.0f}% in {goal.label}"
    cases = first.get("cases_avoided", float("nan"))
    if cases > 0:
        effect = _fewer(review, cases, first["cases_avoided_low"], first["cases_avoided_high"])
    sentences = [
        f"Expect {effect} over twelve months.",
        _on_money(review, first["cost"], cases),
        *_on_sources(review, [first["intervention"]]),
    ]
    if len(best) > 1:
        text = f"The evidence cannot separate it from {counted(len(best) - 1, 'others')}"
        firm = best.loc[best["evidence"] == "moderate", "label"]
        if len(firm) and first["evidence"] != "moderate":
            text += f', of which "{firm.iloc[0]}" has firmer studies behind it'
        sentences.append(f"{text}.")
    return f"{first['label']}.", [*sentences, *advice.on_plausibility(review.results)[:1]]


def _on_budget(review: Review) -> tuple[str, list[str]]:
    table, pooled = review["budget"], review.fit.problem.table.pooled
    chosen = table[table["chosen"] & (table["site"] != NEW_SITE)]
    budget = f"{money.amount(table.attrs['budget'])}{' a site' * pooled}"
    if chosen.empty:
        return "", [f"With {budget} to spend, nothing affordable is expected to help."]
    names, counts = labels.of_interventions(review.fit), chosen["intervention"].value_counts()
    plans = [
        names[name] + f" at {counted(count, 'sites')}" * pooled for name, count in counts.items()
    ]
    first, gain = chosen.iloc[0], chosen.groupby("site")["gain"].first().sum()
    cases = gain if first["unit"] == "cases" else float("nan")
    sentences = [
        _on_money(review, chosen["cost"].sum(), cases),
        *_on_sources(review, list(counts.index)),
    ]
    if cases > 0:
        effect = f"about {number(cases, 2)} fewer cases"
        effect = effect if pooled else _fewer(review, cases, first["gain_low"], first["gain_high"])
        sentences.insert(0, f"Expect {effect} over twelve months.")
    return f"With {budget}: {'; '.join(plans)}.", sentences


def _fewer(review: Review, cases: float, low: float, high: float) -> str:
    # The lower end needs no more decimals than the upper.
    low = round(low, len(number(high, 2).partition(".")[2]))
    least = f"{number(-low, 2)} more" if low < 0 else number(low, 2)
    noun = "cases" if review.fit.problem.model.injury_rate else review.cases
    return f"about {number(cases, 2)} fewer {noun} ({least} to {number(high, 2)} fewer)"


def _on_money(review: Review, cost: float, cases: float) -> str:
    spent = "No cost has been given for it" if pd.isna(cost) else f"It costs {money.amount(cost)}"
    own = review["severity"].set_index("quantity")["per_case"].get(COST)
    given = money.cost_per_case(review.results)
    each = given or own
    if not (each and each > 0 and cases > 0):
        return (
            f"{spent}."
            if pd.isna(cost) or not cases > 0
            else f"{spent}, or {money.rough(cost / cases)} a case avoided."
        )
    price = (
        f"{money.amount(given)} a case" if given else f"your average of {money.rough(each)} a case"
    )
    saves = "but saves only" if each * cases < cost else "and saves"
    saves = "but it would save" if pd.isna(cost) else saves
    duties = f" {money.DUTIES}" * bool(each * cases < cost)
    return f"{spent}, {saves} about {money.rough(each * cases)} at {price}.{duties}"


def _on_sources(review: Review, names: list[str]) -> list[str]:
    actions = {each.name: each for each in review.fit.problem.actions}
    sources = dict.fromkeys(_source(review, actions[name]) for name in names[:2])
    more = " The full report gives the rest." * (len(names) > 2)
    return [f"Source: {'; '.join(sources)}.{more}"]


def _source(review: Review, action: Action) -> str:
    programme, settings = action.programme, review.fit.study.settings
    if programme is None or action.basis != "evidence":
        given = (each.source for each in settings.interventions if each.name == action.name)
        return next(filter(None, given), "the model's equations, not a measured effect")
    cited = list(dict.fromkeys(catalogue.studies()[each]["study"] for each in programme.studies))
    text = _STRENGTH[programme.strength]
    if cited:
        text += f" ({cited[0]}{f', and {len(cited) - 1} more' * (len(cited) > 1)})"
    tried = any(
        each.use and catalogue.find(each.use) == programme.name for each in settings.changes
    )
    return text + " with this firm's own results" * tried
