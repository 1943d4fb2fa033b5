"""What has happened, in plain words: since the last review, in the latest period, and how badly."""

from typing import Any

import pandas as pd

from calibrate._core.words import listed, number
from calibrate.model import families
from calibrate.monitoring.severity import COST, DAYS, DEATHS
from calibrate.monitoring.signals import DROP, FALSE_ALARMS, HIGH
from calibrate.report.review.terms import Review, counted
from calibrate.report.words import interval, sentence_case

_MOST_NAMED = 3
# The serious classes, of which the page gives the first that the file has.
_SERIOUS = {
    "days_away_cases": "lost-time cases",
    "dart_cases": "cases with days away or restricted",
    "over_7_day_injuries": "over-7-day cases",
    "over_3_day_injuries": "over-3-day cases",
}


def on_revisions(review: Review) -> list[str]:
    """Which past figures differ from those of the review before."""
    reviews, table = review["reviews"], review["revisions"]
    if len(reviews) < 2:
        return []
    rows = table[table["review"] == reviews["review"].iloc[-1]]
    if rows.empty:
        return ["No past figure was altered since the last review."]
    # A changed count matters more than changed hours.
    rows = rows.sort_values(
        "column", key=lambda each: each != review.measure.series.column, kind="stable"
    )
    labels, parts = review.fit.problem.timeline.labels, []
    for row in rows.head(_MOST_NAMED).itertuples():
        when = review.when(labels.index(row.time)) if row.time in labels else row.time
        before, after = (
            "blank" if pd.isna(each) else number(each, 9) for each in (row.before, row.after)
        )
        where = f" at {row.site}" if row.site else ""
        parts.append(f"{review.noun(row.column)}{where} in {when}, from {before} to {after}")
    more = f"; and {len(rows) - len(parts):,} more in the workbook" * (len(rows) > len(parts))
    verb = "was" if len(rows) == 1 else "were"
    lead = f"{counted(len(rows), 'past figures')} {verb} altered since the last review"
    return [f"{lead}: {'; '.join(parts)}{more}."]


def on_signals(review: Review) -> tuple[str, list[str]]:
    """The verdict on the latest period, and the figures behind it."""
    table, measure = review["signals"], review.measure
    flags, timeline = table.attrs["latest"], review.fit.problem.timeline
    rows = table[(table["time"] == timeline.labels[timeline.fitted - 1]) & table["p"].notna()]
    if rows.empty:
        return "It cannot be judged.", [
            "That needs earlier periods, of counts or of figures above 0."
        ]
    sentences = []
    own = rows[(rows["output"] == measure.series.column) & (rows["site"] == measure.sites[-1])]
    for row in own.itertuples():
        seen = (
            f"had {counted(row.observed, review.cases)}"
            if measure.counts
            else f"came to {number(row.observed)}"
        )
        usual = number(row.q05) if row.q05 == row.q95 else interval(row.q05, row.q95)
        whole = " over all sites" * review.fit.problem.table.pooled
        text = f"{sentence_case(review.latest)} {seen}{whole}; the usual range was {usual}."
        if not (flags or row.q05 <= row.observed <= row.q95):
            text += f" About one {review.period} in ten falls outside it by chance."
        sentences.append(text)
    if not flags:
        return "No.", [*sentences, *_on_farthest(review, rows)]
    named = [_on_signal(review, each) for each in flags[:_MOST_NAMED]]
    if len(flags) > _MOST_NAMED:
        named[-1] += f" The workbook has {counted(len(flags) - _MOST_NAMED, 'more signals')}."
    return f"Yes: {counted(len(flags), 'signals')} to look into.", [*named, *sentences]


def _on_farthest(review: Review, rows: pd.DataFrame) -> list[str]:
    """A site far above its range, though not so far as a signal among so many needs."""
    sites = review.fit.problem.table.sites
    own = rows[(rows["output"] == review.measure.series.column) & rows["site"].isin(sites)]
    far = own[(own["observed"] > own["q95"]) & (own["p"] < FALSE_ALARMS / len(sites))]
    return [
        f"{review.site(row.site)} came close to a signal, with {number(row.observed)} against its "
        f"usual {interval(row.q05, row.q95)}."
        for row in far.nsmallest(int(len(sites) > 1), "p").itertuples()
    ]


def on_false_alarms(review: Review) -> str:
    many = (
        f", over all {len(review.fit.problem.table.sites):,} sites"
        * review.fit.problem.table.pooled
    )
    return f"Chance alone gives a signal in at most 1 review in {1 / FALSE_ALARMS:.0f}{many}."


def _on_signal(review: Review, flag: dict[str, Any]) -> str:
    series = next(each for each in review.fit.problem.series if each.column == flag["output"])
    periods, noun = int(flag["periods"]), review.noun(series.column)
    when = review.latest if periods == 1 else f"the last {periods} {review.period}s"
    where = f"{review.site(flag['site'])}: " if review.fit.problem.table.pooled else ""
    kind = {HIGH: "far more than usual", DROP: "a drop"}.get(
        flag["signal"], "a run above the usual"
    )
    if series.family not in families.COUNTS:
        seen, usual = (number(flag[each] / periods) for each in ("observed", "expected"))
        return sentence_case(f"{where}{kind}, with {seen} {noun} in {when} against about {usual}.")
    text = (
        f"{kind}, with {counted(flag['observed'], noun)} in {when} against about "
        f"{number(flag['expected'], 2)} expected."
    )
    advice = " Check that all are being reported." * (flag["signal"] == DROP)
    return f"{where}{text if where else sentence_case(text)}{advice}"


def on_severity(review: Review) -> tuple[str, list[str]]:
    """Deaths as they happened, and the serious cases, days and cost with their year-end ranges."""
    rows = {row.quantity: row for row in review["severity"].itertuples()}
    begun = review.fit.problem.timeline.elapsed > 0
    span = "so far this year" if begun else f"in {review.last_year}"
    whole = "by its end" if begun else f"for {review.window}"
    verdict, sentences = "", []
    if deaths := rows.get(DEATHS):
        now = deaths.so_far if begun else deaths.rolling
        verdict = f"{sentence_case(counted(now, 'deaths'))} {span}"
        verdict += (
            f", and {deaths.recorded:.0f} in the whole record." if deaths.recorded > now else "."
        )
    serious = [name for name in _SERIOUS if name in rows][:1]
    for name in (each for each in (*serious, DAYS, COST) if each in rows):
        row = rows[name]
        label = {**_SERIOUS, DAYS: "days lost", COST: "cost"}[name]
        text = f"{sentence_case(label)}: {row.so_far if begun else row.rolling:,.0f} {span}"
        if pd.isna(row.q50):
            sentences.append(f"{text}; too few cases to forecast from.")
            continue
        low, middle, high = (
            _rounded(row) if name in (DAYS, COST) else map(number, (row.q05, row.q50, row.q95))
        )
        sentences.append(f"{text}; about {middle} ({low} to {high}) {whole}.")
    if DAYS in rows or COST in rows:
        sentences.append("One bad case can outweigh all the others, and open cases may still grow.")
    if deaths:
        sentences.append("Deaths are never forecast from other cases.")
    if not sentences:
        missing = ["lost-time cases", "days lost", "costs"]
        sentences = [f"The file does not give {listed(missing).replace(' and ', ' or ')}."]
    return verdict, sentences


def _rounded(row: Any) -> list[str]:
    """To two digits, or three for a narrow range, and never below the amount so far."""
    digits = 2 + (row.q95 - row.q05 < 0.3 * row.q50)
    ends = (row.q05, row.q50, row.q95)
    return [f"{max(float(f'{each:.{digits}g}'), row.so_far):,.0f}" for each in ends]
