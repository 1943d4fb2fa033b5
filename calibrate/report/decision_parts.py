"""The report's parts about interventions and sensitivity."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from calibrate._core.words import chance, number
from calibrate.decisions.ranking import NOTHING
from calibrate.forecast.fit import Fit
from calibrate.interventions import catalogue
from calibrate.report import advice, index_plots, labels, money
from calibrate.report.blocks import Block, Bullets, chart, grid
from calibrate.report.fit_parts import time_label
from calibrate.report.labels import Labels, labelled_ranking, quoted, whole
from calibrate.report.words import estimate, sentence_case, two_digits
from calibrate.sensitivity.experiment import POSTERIOR
from calibrate.store.csv_files import UNDEFINED
from calibrate.store.results import Results

_ORDERS = {"index": "total Sobol index", "effect": "effect", "value": "effect for the money"}
_BASES = {
    "evidence": (
        "A programme's effect is what studies of other workplaces found, less an allowance for "
        "their design and for publication bias. Sites differ, so most ranges take in no effect."
    ),
    "model": "An effect that rests on the equations is the model's own, and was never measured.",
    "user": "The study's own changes are as large as the study says, which is its assumption.",
}
_RESTS_ON = {
    "moderate": "moderate evidence",
    "weak": "weak evidence",
    "assumption": "an assumption",
    "model": "the equations",
    "user": "the study's figure",
}
_CAPTIONS = {
    "sobol": "Sobol indices of {}. The total takes in a factor's interactions with the others.",
    "morris": (
        "Morris's effects on {}. A factor with a large μ* matters more, and one with a large σ is "
        "less linear or depends more on the rest."
    ),
    "oat": "One factor at a time, on {}. This cannot show interactions.",
    "factorial": "The Pareto chart of a two-level factorial design, on {}.",
    "shapley": "Shapley effects: how the uncertainty in {} is shared among the parameters.",
}


def interventions(results: Results, fit: Fit) -> Iterator[Block]:
    """The ranking with its chart, the money, the budget, and what to measure next."""
    table = labelled_ranking(results)
    if table is None:
        return
    about = table.attrs
    rows = advice.best_first(whole(table), about["by"])
    yield (
        f"Each intervention applied alone, over {about['window']}, beside doing nothing. The order "
        f"is by {_ORDERS[about['by']]}. Those that cannot be separated share a rank, and are "
        "listed by what they do on average. An average effect under 1% is called negligible."
    )
    yield " ".join(words for basis, words in _BASES.items() if basis in set(rows["basis"]))
    if in_place := fit.study.settings.in_place:
        known = Labels({each.name: each.label for each in fit.problem.whole_ranges})
        known |= {name: each.label for name, each in catalogue.programmes().items()}
        yield f"Left out, as already in place: {quoted(known[name] for name in in_place)}."
    yield chart("ranking", "The ranking.", index_plots.ranking(rows, fit.problem.goal.label))
    yield grid(_ranking_table(rows))
    if rows["cost"].gt(0).any():
        yield grid(_money_table(rows, about["cost_per_case"]))
    yield from (*money.on_budget(results), *money.on_whose_cost(results))
    yield from advice.on_information(results)
    if notes := _notes(fit, rows):
        yield Bullets(notes)
    yield grid(_technical_table(rows), "Indices, and the most that the model's levers could give")
    yield from _by_site(results, fit, table)
    if "information" in results.tables:
        known = results.tables["information"]
        shown = {
            "Unknown": known["parameter"].map(labels.of_unknowns(fit)),
            "Worth": known["value"],
            "Chance of another choice": known["chance_of_change"].map(chance),
        }
        yield grid(pd.DataFrame(shown), "The value of knowing each uncertain number")


def _notes(fit: Fit, rows: pd.DataFrame) -> list[str]:
    """What a site would do for each intervention, and its caveats."""
    actions = {(each.name, each.basis): each for each in fit.problem.actions}
    shown = filter(None, map(actions.get, zip(rows["intervention"], rows["basis"], strict=True)))
    return [
        f"{action.label}. {sentence_case(examples)}{'. ' * bool(examples)}{action.caveat}".strip()
        for action in shown
        if (examples := action.examples.rstrip(".")) or action.caveat
    ]


def _by_site(results: Results, fit: Fit, table: pd.DataFrame) -> Iterator[Block]:
    if not fit.problem.table.pooled:
        return
    each_site = table.groupby("site", sort=False)
    table = pd.concat(advice.best_first(rows, table.attrs["by"]) for _, rows in each_site)
    by_site = _ranking_table(table)
    by_site.insert(0, "Site", table["site"])
    yield grid(by_site, "Each site's ranking")
    if "budget" in results.tables:
        chosen = results.tables["budget"].query("chosen")
        named = chosen["intervention"].map(labels.of_interventions(fit)).groupby(chosen["site"])
        sets = chosen.groupby("site").agg(cost=("cost", "sum"), gain=("gain", "first"))
        sets.insert(0, "set", named.agg(lambda each: quoted(each, 20)))
        titles = ["Site", "Best set", "Cost", "Expected gain"]
        titles[-1] += " in %" * bool((chosen["unit"] == "percent").any())
        yield grid(sets.reset_index().set_axis(titles, axis=1), "Each site's best set")


def _ranking_table(rows: pd.DataFrame) -> pd.DataFrame:
    name, title = "effect", f"Effect{_in_percent(rows)}"
    if "cases_avoided" in rows:
        name, title = "cases_avoided", "Cases avoided"
    measured = rows["basis"] == "evidence"
    shown = {
        "Rank": rows["rank"],
        "Intervention": rows["label"],
        f"{title} (90% interval)": _with_intervals(rows, name),
        "Change": rows["effect_percent"].map(_percent),
        "Chance it helps": rows["p_improves"].map(chance),
        "Chance best" if measured.any() else "Chance best, within the model": rows["p_best"].map(
            chance
        ),
        "Rests on": rows["evidence"].where(measured, rows["basis"]).map(_RESTS_ON),
        "Verdict": rows["verdict"],
    }
    return pd.DataFrame(shown)


def _technical_table(rows: pd.DataFrame) -> pd.DataFrame:
    shown = {
        "Intervention": rows["label"],
        "Total index": rows["total_index"].map(
            lambda each: UNDEFINED if pd.isna(each) else f"{each:.2f}"
        ),
        "Rank before the data": rows["prior_rank"],
    }
    if "ceiling_percent" in rows:
        shown["Ceiling: its lever's whole range, in the model"] = rows["ceiling_percent"].map(
            _percent
        )
    return pd.DataFrame(shown)


def _in_percent(rows: pd.DataFrame) -> str:
    return " in %" if rows.attrs.get("in_percent") else ""


def _percent(value: float) -> str:
    return "–" if pd.isna(value) else f"{number(value if abs(value) >= 0.01 else 0, 2)}%"


def _with_intervals(rows: pd.DataFrame, name: str, times: float = 1.0) -> list[str]:
    figures = times * rows[[name, f"{name}_low", f"{name}_high"]].to_numpy(float)
    # Figures that are tiny beside the largest are shown as 0.
    largest = np.nanmax(np.abs(figures[:, 0]), initial=0.0) or 1.0
    figures = np.where(np.abs(figures) < largest / 1000, 0.0, figures)
    return [estimate(*each, form=two_digits, brief=True) for each in figures]


def _money_table(rows: pd.DataFrame, cost_per_case: float | None) -> pd.DataFrame:
    rows = rows[rows["cost"].notna() & (rows["intervention"] != NOTHING)]
    free, usual = rows["cost"] == 0, rows.loc[rows["cost"] > 0, "cost"].median()
    unit = 10.0 ** len(str(int(usual))) if usual >= 1 else 1.0
    gain = "Cases avoided" if "cases_avoided" in rows else f"Improvement{_in_percent(rows)}"
    shown = {
        "Intervention": rows["label"],
        "Cost": rows["cost"].map(money.amount),
        f"{gain} per {number(unit)} spent": np.where(
            free, "free", _with_intervals(rows, "value", unit)
        ),
    }
    if "cases_avoided" in rows:
        each = rows["cost"] / rows["cases_avoided"].where(rows["cases_avoided"] > 0)
        shown["Cost per case avoided"] = each.map(money.rough)
    if cost_per_case:
        net = cost_per_case * rows[["cases_avoided", "cases_avoided_low", "cases_avoided_high"]]
        net = net.sub(rows["cost"], axis=0).to_numpy(float)
        shown["Net benefit (90% interval)"] = [
            estimate(*each, form=money.rough, brief=True) for each in net
        ]
        title = f"Break-even reduction, at {number(cost_per_case, 12)} a case"
        shown[title] = rows["break_even_reduction"].map("{:.0%}".format)
        shown["Chance that it pays"] = rows["p_pays"].map(chance)
    return pd.DataFrame(shown)


def sensitivity(results: Results) -> Iterator[Block]:
    table, fit = results.tables.get("sensitivity"), results.fit
    for method, about in results.about("sensitivity").items():
        assert table is not None
        own = table[table["method"] == method]
        output = about.get("objective") or own["output"].iloc[0]
        rows, label = (
            own[own["output"] == output],
            results.study.output(output).words,
        )
        if rows.loc[rows["time"] == "", "value"].isna().all():
            yield f"The {method} indices are {UNDEFINED}: {label} does not vary."
            continue
        if method == "sobol" and POSTERIOR in about.get("factors", {}):
            each = (
                "lever goes to the safe end of its range"
                if about.get("whole_ranges")
                else "intervention goes from not applied to fully applied"
            )
            yield (
                f"These indices are of the change in {label} as each {each}. An index grows with "
                "the doubt about an effect as well as with its size."
            )
        caption = f"{_CAPTIONS[method].format(label)} {about.get('note', '')}".strip()
        if method == "sobol" and POSTERIOR in about.get("factors", {}):
            # Its index is often many times the others', and would flatten them.
            drawn = rows["factor"] == POSTERIOR
            (total,) = rows.loc[drawn & (rows["time"] == "") & (rows["index"] == "ST"), "value"]
            caption += f" All that is uncertain has a total index of {total:.2f}, and is not drawn."
            rows = rows[~drawn]
        named = labels.of_factors(results, method, about)
        rows = rows.assign(
            factor=rows["factor"].map(lambda name, named=named: _factor(name, named))
        )
        yield chart(method, caption, index_plots.BY_METHOD[method](rows))
        if method == "sobol" and rows["time"].nunique() > 2:
            unit = time_label(fit) if fit else results.study.model.time_unit or "time"
            caption = (
                "The largest total indices over time. A gap means undefined: nothing varies there."
            )
            yield chart("sobol_over_time", caption, index_plots.over_time(rows, unit))


def _factor(name: str, named: Labels) -> str:
    """A factor's label, or an interaction's."""
    parts = [name] if name in named else name.split(":")
    return index_plots.TIMES.join(named[part] for part in parts)
