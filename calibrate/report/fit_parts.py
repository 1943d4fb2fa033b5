"""The report's parts about the forecast, the fit and its checks."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from calibrate._core.words import number
from calibrate.forecast.fit import Fit
from calibrate.forecast.scenario import AS_FITTED
from calibrate.inference import diagnostics
from calibrate.inference.diagnostics import ParameterVerdict
from calibrate.inference.problem import NEW_SITE, is_rate
from calibrate.report import answer, forecast_plots, labels, rivals, trust
from calibrate.report.blocks import Block, Bullets, chart, grid
from calibrate.report.labels import Labels, quoted
from calibrate.report.style import shortened
from calibrate.report.words import estimates, sentence_case
from calibrate.store.results import Results

_MOST_SITE_CHARTS = 12
_FANS = (
    "The bands are for single periods, so about one value in ten should fall outside the 90% band."
)


def time_label(fit: Fit) -> str:
    return "" if fit.problem.table.axis.period else fit.problem.model.time_unit or "time"


def _titles(fit: Fit, *, with_objective: bool = True) -> dict[str, str]:
    """A title, with its unit, for each series and for an objective that no series shows."""
    period = f" a {fit.problem.table.axis.period}" if fit.problem.table.axis.period else ""
    titles, named = {}, labels.of_series(fit)
    for series in fit.problem.series:
        unit = (
            f", per {fit.problem.table.rate_base.label}"
            if is_rate(fit.problem.model, series)
            else period * bool(series.exposure)
        )
        title = sentence_case(named[series.column])
        titles[series.column] = title if title.endswith(unit.lstrip(", ")) else title + unit
    goal = fit.problem.goal
    if (
        with_objective
        and not fit.problem.in_percent
        and goal.output.name not in titles
        and not goal.is_single
        and not (fit.problem.headline and is_rate(fit.problem.model, fit.problem.headline))
    ):
        titles[goal.output.name] = ", ".join(
            filter(None, [f"Underlying {goal.label}", goal.output.unit])
        )
    return titles


def _fans(
    fit: Fit, results: Results, name: str, caption: str, *, with_objective: bool = True
) -> Block:
    bands, titles = results.tables[name], _titles(fit, with_objective=with_objective)
    if "scenario" in bands:
        names = bands["scenario"].where(bands["scenario"] == AS_FITTED, "with the change")
        bands = bands.assign(scenario=names)
    if not fit.problem.table.pooled:
        panels = {(fit.problem.table.sites[0], output): title for output, title in titles.items()}
        return chart(
            name,
            caption,
            forecast_plots.fans(bands, panels, time_label(fit), 1 + (not with_objective)),
        )
    output = (fit.problem.headline or fit.problem.series[0]).column
    order = (
        list(results.tables["league"]["site"][::-1])
        if "league" in results.tables
        else fit.problem.table.sites
    )
    sites = [*order[: _MOST_SITE_CHARTS - 1], NEW_SITE] if with_objective else order[:2]
    panels = {(site, output): shortened(site) for site in sites}
    some = (
        ""
        if len(order) < _MOST_SITE_CHARTS
        else " The sites lowest in the league are shown; the CSV file has all."
    )
    return chart(
        name,
        f"{titles[output]}. {caption}{some}",
        forecast_plots.fans(bands, panels, time_label(fit), 2),
    )


def forecast(results: Results, fit: Fit) -> Iterator[Block]:
    if "bands" not in results.tables:
        return
    yield _fans(fit, results, "bands", _FANS)
    if fit.problem.table.pooled and "summary" in results.tables:
        table = results.tables["summary"]
        shown = {
            "Site": table["site"],
            "Quantity": table["quantity"].str.replace("_", " "),
            "Expected (90% interval)": estimates(table),
            "Unit": table["unit"],
        }
        yield grid(pd.DataFrame(shown), "Each site's forecast")


def what_if(results: Results, fit: Fit) -> Iterator[Block]:
    if not {"scenario", "scenario_summary"} <= set(results.tables):
        return
    summary = results.tables["scenario_summary"]
    about = summary.attrs
    for name, rows in summary.groupby("scenario", sort=False):
        lead = "As fitted" if name == AS_FITTED else f"With {quoted(about['labels'][name])}"
        yield f"{lead}. {answer.expectation(fit, rows, summary.attrs['window'])}"
    yield from about["warnings"]
    caption = "The bands with and without the change."
    if not about["measured"]:
        caption += " Its effect is what the model's equations give, not a measured one."
    yield _fans(fit, results, "scenario", caption)


def learned(results: Results, fit: Fit) -> Iterator[Block]:
    priors, table, named = fit.problem.priors, fit.parameters, labels.of_unknowns(fit)
    yield (
        "A prior is what was assumed before these data; the posterior is what is believed after "
        "them. Where the two are alike, the answer rests on the assumption."
    )
    caption = "Prior beside posterior, with the posterior's median and 90% interval on the right."
    yield chart(
        "parameters",
        caption,
        forecast_plots.learning(table, priors, {name: named[name] for name in priors}),
    )
    table = table[table["parameter"].isin(list(priors))]
    shown = {
        "Parameter": table["parameter"].map(named),
        "Contraction": table["contraction"].map("{:.2f}".format),
        "Verdict": [_verdict(ParameterVerdict.parse(cell), named) for cell in table["verdict"]],
    }
    yield grid(pd.DataFrame(shown))
    if "prior_bands" in results.tables:
        caption = (
            "The bands from the priors alone, before the fit. They should cover the data easily."
        )
        yield _fans(fit, results, "prior_bands", caption, with_objective=False)


def _verdict(verdict: ParameterVerdict, named: Labels) -> str:
    return str(replace(verdict, partner=verdict.partner and f'"{named[verdict.partner]}"'))


def questionnaire(results: Results, fit: Fit) -> Iterator[Block]:
    survey = fit.study.survey
    if survey is None:
        return
    yield (
        "Each construct's score enters the fit with its standard error. Reliability is Cronbach's "
        "alpha; the published figure is the composite reliability that the published loadings "
        "imply."
    )
    scores = [
        {
            "Construct": score.construct,
            "Informs": labels.of_unknowns(fit)[score.parameter or "–"],
            "Answers": score.respondents,
            "Score": score.mean,
            "Standard error": score.standard_error,
            "Reliability": score.reliability,
            "Published": _composite_reliability(list(score.published.values())),
        }
        for score in survey.scores
    ]
    yield grid(pd.DataFrame(scores))
    loadings = [
        {
            "Construct": s.construct,
            "Item": item,
            "This project": s.loadings.get(item),
            "Published": s.published.get(item),
        }
        for s in survey.scores
        for item in {**s.published, **s.loadings}
    ]
    if loadings:
        yield "The project's own loadings beside the published ones:"
        yield grid(pd.DataFrame(loadings))


def _composite_reliability(loadings: list[float]) -> float | None:
    shared = sum(loadings) ** 2
    return shared / (shared + sum(1 - each**2 for each in loadings)) if len(loadings) > 1 else None


def checks(results: Results, fit: Fit) -> Iterator[Block]:
    found, tables = fit.posterior.diagnostics, results.tables
    yield (
        f"The sampler {'passed' if fit.passed else 'FAILED'} its diagnostics: R-hat at most "
        f"{found.r_hat:.3f} (the limit is {diagnostics.HIGHEST_R_HAT}), effective sample sizes of "
        f"at least {number(found.ess_bulk)} in the bulk and {number(found.ess_tail)} in the tails "
        f"({diagnostics.LEAST_ESS} are needed), and {found.divergent:.2%} divergent draws (the "
        f"limit is {diagnostics.MOST_DIVERGENT:.1%}). That checks the arithmetic, not the model."
    )
    if "goodness" in tables:
        yield (
            "On the data that it was fitted to, the model's root-mean-square error beside two "
            "plain rivals:"
        )
        names = ["Series", "Values", "Inside the 90% band", "Model", "A constant", "A simple trend"]
        yield grid(_by_label(fit, tables["goodness"]).set_axis(names, axis=1))
    yield from rivals.scores(fit)
    if "loo" not in tables:
        yield "For a longer backtest, and the priors' influence, run: calibrate validate"
        return
    yield Bullets(trust.on_validation(results))
    if "backtest" in tables:
        names = [
            "Series",
            "Forecaster",
            "Forecasts",
            "Share in the 90% band",
            "CRPS",
            "Mean absolute error",
        ]
        yield grid(_by_label(fit, tables["backtest"]).set_axis(names, axis=1))
    if "loo_pit" in tables:
        caption = "Leave-one-out PIT. Calibrated bands give a line near the diagonal."
        yield chart("loo_pit", caption, forecast_plots.pit(_by_label(fit, tables["loo_pit"])))
    folded = {
        "loo": "Leave-one-out",
        "comparison": "Rival readings",
        "prior_sensitivity": "Prior sensitivity",
    }
    for name, title in folded.items():
        if name in tables:
            yield grid(_by_label(fit, tables[name]).rename(columns=_heading), title)


def _by_label(fit: Fit, table: pd.DataFrame) -> pd.DataFrame:
    named = {"output": labels.of_series(fit), "parameter": labels.of_unknowns(fit)}
    return table.assign(**{name: table[name].map(named[name]) for name in named if name in table})


def _heading(column: str) -> str:
    return sentence_case(column.replace("_", " "))
