"""Costs, savings and the best set for a budget, in plain words."""

from typing import Any

import pandas as pd

from calibrate._core.words import chance, number, number_word
from calibrate.inference.problem import NEW_SITE
from calibrate.report import labels
from calibrate.report.labels import quoted
from calibrate.report.words import estimate, two_digits
from calibrate.store.results import Results

DUTIES = "Legal duties do not depend on whether a measure pays."


def amount(value: float) -> str:
    """A sum of money as it was given."""
    return number(value, 12)


def rough(value: float) -> str:
    """An estimated sum of money, to two digits."""
    return number(float(f"{value:.2g}"))


def cost_per_case(results: Results) -> float | None:
    """That of the latest ranking, or else the one that the budget was spent with."""
    given = (results.about(name).get("cost_per_case") for name in ("ranking", "budget"))
    return next(filter(None, given), None)


def on_whose_cost(results: Results) -> list[str]:
    """What the savings count, wherever any are shown."""
    each = cost_per_case(results)
    if each is None:
        return [DUTIES] if "budget" in results.tables else []
    return [
        f"Savings are at the study's own figure of {amount(each)} a case, taken as the cost to "
        "whoever pays for the programmes, not to the injured person or to society. They count "
        f"cases, and say nothing of deaths. {DUTIES}"
    ]


def on_choice(row: Any, each: float | None) -> list[str]:
    """What the first choice costs, beside what it saves."""
    if row["cost"] == 0:
        return ["It costs nothing."]
    if not row["cost"] > 0 or not row.get("cases_avoided", 0) > 0:
        return []
    cost, cases = row["cost"], row["cases_avoided"]
    text = f"It costs {amount(cost)}, or {rough(cost / cases)} a case avoided"
    if each is not None:
        verb = "and saves" if each * cases >= cost else "but saves only"
        text += f", {verb} about {rough(each * cases)}"
    return [f"{text}."]


def on_leaders(best: pd.DataFrame, by: str, each: float | None) -> list[str]:
    """What the costs say of interventions whose effects tie."""
    priced = best[best["cost"].notna()]
    if priced.empty:
        return []
    these = "these leaders" if len(priced) == len(best) else "the leaders that have a cost"
    if each is not None:
        net = (each * priced["cases_avoided"] - priced["cost"]).sort_values(ascending=False)
        top = priced.loc[net.index[0]]
        if net.iloc[0] <= 0:
            return [
                f'None of {these} is expected to save what it costs; "{top["label"]}" comes '
                f"nearest, at a loss of about {rough(-net.iloc[0])}."
            ]
        paying = priced.loc[net.index[net > 0], "label"]
        verb = "is" if len(paying) == 1 else "are"
        name = "Its net benefit is" if len(paying) == 1 else "The first has the most net benefit,"
        return [
            f"Of {these}, {quoted(paying, 4)} {verb} expected to pay. {name} about "
            f"{rough(net.iloc[0])}, and the chance that it pays is {chance(top['p_pays'])}."
        ]
    if by == "value" or len(priced) < 2:
        return []
    top = priced.loc[(priced["cost"] / priced["effect_percent"].abs()).idxmin()]
    text = f'Of {these}, "{top["label"]}" does most for the money'
    if top["cost"] > 0 < top.get("cases_avoided", 0):
        text += f", at {rough(top['cost'] / top['cases_avoided'])} a case avoided"
    return [f"{text}."]


def on_budget(results: Results) -> list[str]:
    """The best set. The first sentence says so if it costs more than it saves."""
    fit, table = results.fit, results.tables.get("budget")
    if fit is None or table is None:
        return []
    budget, sites = amount(table.attrs["budget"]), table["site"].nunique()
    table = table.assign(label=table["intervention"].map(labels.of_interventions(fit)))
    chosen = table[table["chosen"]]
    if chosen.empty:
        return [f"With {budget} to spend, nothing affordable is expected to help."]
    if sites > 1:
        return [_on_sites(chosen[chosen["site"] != NEW_SITE], budget, cost_per_case(results))]
    first, cost = chosen.iloc[0], chosen["cost"].sum()
    text = f"With {budget} to spend, the best set is {quoted(chosen['label'], 20)}"
    unit = first["unit"] if first["unit"] in ("cases", "percent") else ""
    gain = estimate(*first[["gain", "gain_low", "gain_high"]], unit=unit, form=two_digits)
    if first["unit"] == "cases":
        text += f"{_balance(cost, first['gain'], cost_per_case(results))}. "
        text += f"It avoids about {gain}"
        text += f", at {rough(cost / first['gain'])} a case." if cost > 0 < first["gain"] else "."
    else:
        text += f", for {amount(cost)}. It improves {fit.problem.goal.label} by {gain}."
    if all(action.basis == "evidence" for action in fit.problem.actions):
        text += (
            f" The chance that it is the best of the {table.attrs['sets']} affordable sets is "
            f"{chance(first['p_best'])}."
        )
    regret = f"{number(first['regret'], 2)} {unit}".strip()
    return [f"{text} Its expected regret, what a perfect choice would add, is {regret}."]


def _on_sites(chosen: pd.DataFrame, budget: str, each: float | None) -> str:
    by_site, cost = chosen.groupby("site"), chosen["cost"].sum()
    balance = f", for {amount(cost)}"
    if (chosen["unit"] == "cases").all():
        balance = _balance(cost, by_site["gain"].first().sum(), each)
    sets = by_site["label"].agg(lambda names: quoted(names, 20)).value_counts()
    counts = [
        f"{plan} at {number_word(count)} site{'s' * (count > 1)}" for plan, count in sets.items()
    ]
    return (
        f"With {budget} to spend at each site, each has its own best set, and together they make "
        f"one plan{balance}. The sets are: {'; '.join(counts) or 'nothing'}."
    )


def _balance(cost: float, cases: float, each: float | None) -> str:
    if each is None:
        return f", for {amount(cost)}"
    saving = each * cases
    if saving < cost:
        return f", but it costs more than it saves: {amount(cost)} against about {rough(saving)}"
    return f", which costs {amount(cost)} and saves about {rough(saving)}"
