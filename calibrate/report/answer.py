"""The answer in plain words: what to expect, what to do, and what that rests on."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from calibrate._core.words import chance, listed, number
from calibrate.forecast.bands import CHANCE, objective_quantity
from calibrate.forecast.fit import Fit
from calibrate.forecast.model_view import ModelView
from calibrate.inference.problem import ALL_SITES
from calibrate.model import families
from calibrate.model.definition import Finding
from calibrate.report import advice, money, trust
from calibrate.report.departure import on_departure
from calibrate.report.discrepancy import on_discrepancy
from calibrate.report.events import on_events
from calibrate.report.rivals import on_rivals
from calibrate.report.sites import on_worsening
from calibrate.report.words import estimate, two_digits, unit_words
from calibrate.store.results import Results


@lru_cache(maxsize=1)
def findings_of(fit: Fit) -> Sequence[Finding]:
    return fit.problem.model.findings(ModelView(fit.forecast)) if fit.problem.model.findings else ()


def answer(results: Results) -> list[str]:
    return [*failure(results), *opening(results), *cautions(results)]


def failure(results: Results) -> list[str]:
    fit = results.fit
    if fit is None or fit.passed:
        return []
    return [
        "Do not rely on these numbers: the fit failed its diagnostics "
        f"({' '.join(each.text for each in fit.posterior.diagnostics.failures)}). Raise draws and warmup under [sampling], narrow "
        "the priors, or fix what the data cannot tell."
    ]


def opening(results: Results) -> list[str]:
    fit = results.fit
    if fit is None:
        return []
    forecast = []
    if "summary" in results.tables:
        summary = results.tables["summary"]
        forecast = [expectation(fit, summary, summary.attrs["window"]), *on_departure(results)]
        forecast += on_rivals(fit)
    return [
        *forecast,
        *on_events(fit),
        *on_worsening(results),
        *advice.on_ranking(results),
        *advice.on_plausibility(results),
        *money.on_budget(results),
        *on_discrepancy(fit),
    ]


def cautions(results: Results) -> list[str]:
    fit = results.fit
    if fit is None:
        return []
    headlines = [finding.headline for finding in findings_of(fit) if finding.headline]
    return [
        *headlines,
        *trust.on_baselines(results),
        *trust.on_priors(results),
        *money.on_whose_cost(results),
    ]


def expectation(fit: Fit, summary: pd.DataFrame, window: str) -> str:
    """The first sentence: the window's cases and rate, and the chance of meeting the target."""
    rows = summary[summary["site"] == ALL_SITES] if fit.problem.table.pooled else summary
    by_name = {row.quantity: row for row in rows.itertuples()}
    lead = f"For {window}{_where(fit, set(summary['site']))}"

    def figure(name: str, unit: str) -> str:
        row = by_name[name]
        form = two_digits if name == "cases" else number
        return estimate(row.mean, row.q05, row.q95, row.q50, unit=unit, form=form)

    parts = []
    if "cases" in by_name:
        parts.append(figure("cases", by_name["cases"].unit))
    if "rate" in by_name:
        parts.append("a rate of " + figure("rate", by_name["rate"].unit))
    if not parts and fit.problem.in_percent:
        totals = (f"{series.column}_total" for series in fit.problem.series)
        parts = [listed([figure(name, by_name[name].unit) for name in totals if name in by_name])]
    text = f"{lead}, expect {', '.join(parts)}."
    if not parts:
        goal = fit.problem.goal
        when = "be" if goal.is_single else "end at" if goal.over == "last" else "average"
        text = (
            f"{lead}, expect {goal.label} to {when} "
            f"{figure(objective_quantity(fit.problem), unit_words(goal.output.unit))}."
        )
        for series in fit.problem.series:
            for suffix, verb in (("mean", "average"), ("total", "total")):
                name = f"{series.column}_{suffix}"
                if name in by_name and series.output != goal.output.name:
                    text += f" Expect {series.label or series.column} to {verb} {figure(name, '')}."
    text += _so_far(fit, window)
    exposures = [name for name in fit.problem.exposures if name in by_name]
    if exposures and "cases" in by_name:
        text += f" That assumes {number(by_name[exposures[0]].mean)} {exposures[0]}."
    if CHANCE in by_name:
        target = by_name[CHANCE].unit.removeprefix("chance of ")
        text += f" The chance of meeting the target, {target}, is {chance(by_name[CHANCE].mean)}."
    if finished := fit.problem.finished:
        verb = "is" if len(finished) == 1 else "are"
        text += f" {listed(finished, 4)} {verb} taken as finished, with no work to come."
    return text


def _where(fit: Fit, summarised: set[str]) -> str:
    """A finished site counts only in a window that holds some of its record."""
    left_out = set(fit.problem.finished) - summarised
    count = len(fit.problem.table.sites) - len(left_out)
    if not fit.problem.table.pooled:
        return ""
    if count == 1:
        return ", at the one open site"
    all_open = left_out and left_out == set(fit.problem.finished)
    return f", across all {count} {'open ' * bool(all_open)}sites"


def _so_far(fit: Fit, window: str) -> str:
    """What a window that begins inside the data has counted already."""
    timeline, series = fit.problem.timeline, fit.problem.headline
    if not timeline.elapsed or window != timeline.describe_window(whole=True):
        return ""
    elapsed = slice(timeline.whole_window.start, timeline.fitted)
    counted = "what was"
    if series is not None and series.family in families.COUNTS:
        counted = f"the {np.nansum(fit.problem.observed[series.column][:, elapsed]):,.0f}"
    return f" That includes {counted} recorded in {timeline.describe(elapsed)}."
