"""Where the year is heading, for the firm and for its sites, in plain words."""

from typing import Any

import pandas as pd

from calibrate._core.words import chance, number
from calibrate.monitoring import sites
from calibrate.report.review.terms import Review, counted, figure
from calibrate.report.style import shortened
from calibrate.report.words import sentence_case

_MOST_SITES = 5
# Where no site stands out, those with this chance of being worse than the firm are named.
_NEAR = 0.7
_CHECKS = {
    sites.BLANK: "no figure for the latest period",
    sites.FALLEN: "reports have dropped",
    sites.FEW: "far fewer reports than other sites",
}


def figures(review: Review) -> list[tuple[str, str]]:
    """The few numbers that a director looks for first, each with what it is."""
    firm = review.firm
    found = [(figure(firm["rolling"]), review.last_year.removeprefix("the "))]
    if pd.notna(firm["so_far"]):
        found.append((figure(firm["so_far"]), "year so far"))
    found.append((f"{figure(firm['q05'])} to {figure(firm['q95'])}", "year-end range"))
    if pd.notna(firm["chance"]):
        found.append((_chance(firm), f"chance of meeting {number(firm['target'], 6)}"))
    return found


def on_year(review: Review) -> tuple[str, list[str]]:
    """The verdict on the target, and the figures behind it."""
    firm, name = review.firm, review.name
    sentences = _on_closed_year(review)
    if pd.notna(firm["so_far"]) and review.measure.quantity == "rate" and review.measure.counts:
        sentences.append(
            f"So far: {counted(firm['cases'], review.cases)} in {firm['exposure']:,.0f} "
            f"{review.noun(str(review.measure.series.exposure))}."
        )
    low, middle, high = (figure(firm[each]) for each in ("q05", "q50", "q95"))
    sentences.append(f"The {name} for {review.window} should end near {middle} ({low} to {high}).")
    sentences += _on_events(review)
    if pd.isna(firm["chance"]):
        return "", [*sentences, *_on_movement(review), "No target is set."]
    if pd.notna(allowed := firm["cases_allowed"]):
        work = ""
        if pd.notna(firm["year_exposure"]):
            exposure = review.noun(str(review.measure.series.exposure))
            work = f", if the year has about {float(f'{firm.year_exposure:.3g}'):,.0f} {exposure}"
        more = "more " * bool(firm["cases"])
        sentences.append(
            f"The target allows {counted(allowed, f'{more}cases')}{work}."
            if allowed >= 0
            else f"The target allows {counted(firm['cases'] + allowed, 'cases')} in all{work}."
        )
    if not allowed < 0:
        sentences.append(f"The chance of meeting it is {_chance(firm)}.")
    return _verdict(firm), [*sentences, *_on_movement(review)]


def _on_events(review: Review) -> list[str]:
    """The latest step and cluster that part the forecast from the last twelve months' figure."""
    measure = review.measure
    first = measure.year_to(review.fit.problem.timeline.fitted).start
    recent = [
        each
        for each in review.events
        if each.series is measure.series and each.event.period >= first
    ]
    sentences = []
    for lasting in (True, False):
        if not (own := [each for each in recent if each.lasting == lasting]):
            continue
        latest, when = own[0], review.when(own[0].event.period)
        where = f" at {shortened(latest.site)}" * review.fit.problem.table.pooled
        text = f"The forecast takes {when}{where} as a one-off"
        if lasting:
            way = "up" if latest.size.mean() > 0 else "down"
            text = f"The level{where} stepped {way} from {when}, and the forecast starts there"
        text += ", though the next figure may change that" * latest.is_latest
        text += f"; the full report lists {len(own) - 1} more" * (len(own) > 1)
        sentences.append(f"{text}.")
    return sentences


def _verdict(firm: Any) -> str:
    if firm["cases_allowed"] < 0:
        return "The target is already missed."
    words = "likely to be met" if firm["chance"] >= 0.7 else "in the balance"
    return f"The target is {'unlikely to be met' if firm['chance'] <= 0.3 else words}."


def _chance(row: Any) -> str:
    return "0%" if row["cases_allowed"] < 0 else chance(row["chance"])


def _on_closed_year(review: Review) -> list[str]:
    firm = review.firm
    if not review["year"].attrs["closed"]:
        return []
    # A quarter or a week is named by both its ends.
    end = review.latest.rpartition(" to ")[2]
    year = review.latest if review.period == "year" else f"The year to {end}"
    text = f"{year} closed at {figure(firm['rolling'])}"
    if pd.notna(firm["target"]):
        met = review.fit.problem.goal.sign * (firm["rolling"] - firm["target"]) <= 1e-9
        text += f", which {'met' if met else 'missed'} the target of {number(firm['target'], 6)}"
    return [f"{text}."]


def _on_movement(review: Review) -> list[str]:
    """Beside the last sound review of the same year."""
    table = review["reviews"]
    now, earlier = table.iloc[-1], table.iloc[:-1]
    earlier = earlier[earlier["passed"] & (earlier["window"] == now["window"])]
    if earlier.empty:
        return []
    then = earlier.iloc[-1]
    day = pd.Timestamp(then["as_of"])
    text = f"The last review, of data to {day.day} {day:%B %Y}, expected {figure(then['q50'])}"
    if pd.notna(then["chance"]):
        same = then["target"] == now["target"]
        aim = "" if same else f" of meeting a target of {number(then['target'], 6)}"
        text += f", with a chance of {_chance(then)}{aim}"
    return [f"{text}."]


def on_sites(review: Review) -> tuple[str, list[str], pd.DataFrame | None]:
    """The verdict, what else is to be said, and the sites that it names."""
    table = review["sites"]
    if not review.fit.problem.table.pooled:
        return "", ["The file has one site."], None
    visits, checks = table[table["visit"] != ""], table[table["check"] != ""]
    verdict = "No site stands out."
    if len(visits) or len(checks):
        parts = [
            f"Visit {counted(len(visits), 'sites')}" if len(visits) else "No site needs a visit"
        ]
        parts += [f"check the reporting at {counted(len(checks), 'sites')}"] * bool(len(checks))
        verdict = f"{'; '.join(parts)}."
    # Each list has its share of the rows, and takes any that the other leaves.
    only_checks = checks[checks["visit"] == ""]
    shown = visits.head(_MOST_SITES - min(len(only_checks), 2))
    shown = pd.concat([shown, only_checks.head(_MOST_SITES - len(shown))])
    left = len(visits) + len(only_checks) - len(shown)
    sentences = [f"The workbook names the other {left:,}."] * (left > 0)
    if shown.empty:
        shown = table[table["p_worse"] >= _NEAR].head(3)
        sentences = ["Chance could explain those that come nearest."] * (not shown.empty)
    if not review.measure.comparable:
        sentences.append("With no hours, each site is compared only with its own past.")
    year = review["year"].set_index("site").loc[shown["site"]]
    columns = {
        "Site": shown["site"].map(review.site).tolist(),
        "Why": [_why(row) for row in shown.itertuples()],
        f"{sentence_case(review.name)} in {review.last_year}": year["rolling"].map(figure).tolist(),
    }
    if year["chance"].notna().any():
        columns["Chance of meeting the target"] = [_chance(row) for _, row in year.iterrows()]
    return verdict, sentences, pd.DataFrame(columns) if len(shown) else None


def _why(row: Any) -> str:
    level = f"about {number(row.ratio, 2)} times the firm's level"
    reasons = {
        sites.SIGNAL: ["Visit: worse than its own record"],
        sites.ABOVE: [f"Visit: {level}"],
        sites.WORSENING: ["Visit: worse than a year ago"],
    }
    found = reasons.get(row.visit, []) + [f"Check: {_CHECKS.get(row.check)}"] * bool(row.check)
    return ". ".join(found) or f"Perhaps {level}"
