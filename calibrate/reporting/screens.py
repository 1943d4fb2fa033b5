"""The report, as one HTML file that opens offline with its figures, and as a terminal's words."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pandas as pd

from calibrate._core.words import sentence_case
from calibrate.decisions.findings import Ranking
from calibrate.forecast.findings import Bands, League, PriorBands, ScenarioBands
from calibrate.forecast.objective import rate_unit
from calibrate.forecast.scenario import AS_FITTED
from calibrate.inference.observed import is_rate
from calibrate.inference.problem import NEW_SITE
from calibrate.reporting import index_plots, plots
from calibrate.reporting.chart import Chart, shortened
from calibrate.reporting.methods import methods
from calibrate.reporting.ranking_plot import ranking_plot
from calibrate.reporting.review import review_files
from calibrate.reporting.svg import address, to_svg
from calibrate.reporting.view import View
from calibrate.reporting.wording import as_text, macros, rendered
from calibrate.sensitivity.experiment import POSTERIOR
from calibrate.sensitivity.findings import Design, Indices
from calibrate.store.results import Results
from calibrate.store.table_files import to_csv
from calibrate.validation.findings import LooPit

# The most sites that have a fan chart, and that have a row in the league's chart.
MOST_FANS, MOST_IN_LEAGUE = 11, 40


def files_of(results: Results) -> dict[str, bytes]:
    """The report, the review and all that goes with them, by their names in the folder."""
    view = View(results)
    return _report_files(view) | review_files(view)


def on_run(results: Results) -> list[str]:
    """The report's opening, or why there is none, as paragraphs."""
    return _said("run", results)


def on_review(results: Results) -> list[str]:
    """The review, a paragraph for each question."""
    return _said("review", results)


def on_serious(results: Results) -> list[str]:
    """The deaths and serious events that open a review, even one whose fit failed."""
    return _said("serious", results)


def on_ranking(results: Results, *, with_budget: bool) -> list[str]:
    """The first choice, what it rests on and what to measure next."""
    return _said("ranking", results, with_budget)


def on_optimum(results: Results) -> list[str]:
    """The best setting of the levers, and what it would gain."""
    return _said("optimum", results)


def on_pilot(results: Results) -> list[str]:
    """Whether a pilot could tell, and which one."""
    return _said("pilot", results)


def on_project(results: Results) -> list[str]:
    """A new project's cases and its target."""
    return _said("project", results)


def on_validation(results: Results) -> list[str]:
    """What the backtest, the cross-validation and the power scaling found."""
    return _said("validation", results)


def _said(macro: str, results: Results, *arguments: object) -> list[str]:
    if results.fit is None:
        return []
    return as_text(getattr(macros("terminal.html", View(results)), macro)(*arguments))


@dataclass(frozen=True, eq=False)
class Analysis:
    """What the report shows of one sensitivity method: the indices of its objective."""

    method: str
    design: Design
    label: str
    # With labels for their factors.
    rows: pd.DataFrame
    # The total index of all that is uncertain in a fit. It would flatten the rest, if drawn.
    uncertain: float | None

    @property
    def varies(self) -> bool:
        return bool(self.rows.loc[self.rows["time"] == "", "value"].notna().any())


def _report_files(view: View) -> dict[str, bytes]:
    """The page, its figures and `methods.csv`, by their names in the results folder."""
    analyses, table = list(_analyses(view)), methods(view.results)
    charts: dict[str, str] = {name: to_svg(each) for name, each in _index_charts(view, analyses)}
    if view.results.fit is not None and not view.only_failed:
        charts |= {name: to_svg(each) for name, each in _fit_charts(view)}
        charts.update(_model_figures(view))
    page = rendered(
        "report.html",
        view,
        charts={name: address(svg) for name, svg in charts.items()},
        analyses=analyses,
        methods=table,
        titles=_titles(view) if view.results.fit else {},
        most_fans=MOST_FANS,
        most_in_league=MOST_IN_LEAGUE,
        AS_FITTED=AS_FITTED,
    )
    drawn = {f"figures/{name}.svg": svg.encode() for name, svg in charts.items()}
    return {"report.html": page, "methods.csv": to_csv(table).encode(), **drawn}


def _fit_charts(view: View) -> Iterator[tuple[str, Chart]]:
    results, problem, titles = view.results, view.problem, _titles(view)
    if bands := results.get(Bands):
        yield bands.stem, _fans(view, bands.table, titles | _objective_title(view))
    if changed := results.get(ScenarioBands):
        names = changed.table["scenario"]
        table = changed.table.assign(scenario=names.where(names == AS_FITTED, "with the change"))
        yield changed.stem, _fans(view, table, titles | _objective_title(view))
    if prior := results.get(PriorBands):
        yield prior.stem, _fans(view, prior.table, titles, small=True)
    if league := results.get(League):
        levels, half = league.levels, MOST_IN_LEAGUE // 2
        ends = levels if len(levels) <= MOST_IN_LEAGUE else [*levels[:half], *levels[-half:]]
        yield league.stem, plots.league(ends, league.unit)
    if ranking := results.get(Ranking):
        yield ranking.stem, ranking_plot(ranking, problem.goal.label)
    if pit := results.get(LooPit):
        yield pit.stem, plots.pit(view.labelled(pit.table))
    labels = {name: view.unknowns[name] for name in problem.priors}
    yield "parameters", plots.learning(view.fit.parameters, problem.priors, labels)


def _model_figures(view: View) -> Iterator[tuple[str, str]]:
    """The Matplotlib figures of the model's own findings, as SVG."""
    for number, finding in enumerate(view.fit.model_findings, 1):
        if finding.figure is not None:
            from calibrate.reporting.figures import saved_as_svg, styled

            with styled():
                svg = saved_as_svg(finding.figure)
            yield f"{view.problem.model.name}_{number}", svg


def _fans(
    view: View, bands: pd.DataFrame, titles: Mapping[str, str], *, small: bool = False
) -> Chart:
    """Each output of a single site, or the main series at the sites lowest in the league."""
    table = view.problem.table
    if not table.pooled:
        panels = {(table.sites[0], output): title for output, title in titles.items()}
        return plots.fans(bands, panels, _time_label(view), 2 if small else 1)
    league = view.results.get(League)
    order = [each.site for each in reversed(league.levels)] if league else table.sites
    sites = order[:2] if small else [*order[:MOST_FANS], NEW_SITE]
    panels = {(site, view.measure.series.column): shortened(site) for site in sites}
    return plots.fans(bands, panels, _time_label(view), 2)


def _titles(view: View) -> dict[str, str]:
    """Each series' label, with its unit."""
    problem, titles = view.problem, {}
    for series in problem.series:
        title, unit = sentence_case(view.series[series.column]), rate_unit(problem, series)
        if is_rate(problem.model, series) and not title.endswith(unit):
            title = f"{title}, {unit}"
        elif series.exposure and problem.table.axis.period:
            title = f"{title} a {problem.table.axis.period}"
        titles[series.column] = title
    return titles


def _objective_title(view: View) -> dict[str, str]:
    """For an objective that runs over time, has a known size, and that no series shows as it is."""
    problem, goal = view.problem, view.problem.goal
    is_a_series = problem.headline is not None and is_rate(problem.model, problem.headline)
    if problem.in_percent or goal.is_single or is_a_series or goal.output.name in problem.observed:
        return {}
    parts = f"Underlying {goal.label}", goal.output.unit
    return {goal.output.name: ", ".join(filter(None, parts))}


def _time_label(view: View) -> str:
    fit, model = view.results.fit, view.results.study.model
    return "" if fit and fit.problem.table.axis.period else model.time_unit or "time"


def _analyses(view: View) -> Iterator[Analysis]:
    indices = view.results.get(Indices)
    if indices is None:
        return
    for method, design in indices.designs.items():
        own = indices.table[indices.table["method"] == method]
        output = design.objective or own["output"].iloc[0]
        rows, uncertain = own[own["output"] == output], None
        if method == "sobol" and design.varied == "interventions":
            apart = rows["factor"] == POSTERIOR
            uncertain = rows.loc[
                apart & (rows["time"] == "") & (rows["index"] == "ST"), "value"
            ].item()
            rows = rows[~apart]
        labels = view.factors(design)
        # An interaction's name joins those of its factors.
        parts = ([name] if name in labels else name.split(":") for name in rows["factor"])
        rows = rows.assign(factor=[index_plots.TIMES.join(labels.of(each)) for each in parts])
        yield Analysis(method, design, view.results.study.output(output).words, rows, uncertain)


def _index_charts(view: View, analyses: list[Analysis]) -> Iterator[tuple[str, Chart]]:
    for each in analyses:
        if not each.varies:
            continue
        yield each.method, index_plots.BY_METHOD[each.method](each.rows)
        if (
            each.method == "sobol"
            and each.rows.dropna().query("index == 'ST'")["time"].nunique() > 2
        ):
            yield "sobol_over_time", index_plots.over_time(each.rows, _time_label(view))
