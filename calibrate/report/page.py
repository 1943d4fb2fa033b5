"""The report: one HTML file that opens offline, with its figures and methods beside it."""

from collections.abc import Iterator

from calibrate._core.notices import Kind, of_kind
from calibrate.forecast.fit import Fit
from calibrate.report import answer, decision_parts, events, fit_parts, sites
from calibrate.report.blocks import Block, Bullets, Chart, Part, chart, grid
from calibrate.report.methods import methods
from calibrate.report.style import styled
from calibrate.report.templates import rendered
from calibrate.store.csv_files import to_csv
from calibrate.store.results import Results


def pages_of(results: Results) -> dict[str, bytes]:
    """The files by their names in the results folder."""
    study, fit = results.study, results.fit
    with styled():
        parts = [part for part in _parts(results) if part.blocks]
    table = methods(results)
    parts.append(Part("Methods", [grid(table, "Priors, likelihood, factors and sample sizes")]))
    page = rendered(
        "report.html",
        title=study.settings.title
        or (f"Forecast from {fit.problem.table.source}" if fit else study.name),
        subtitle=f"Model: {study.model.title}",
        failure=answer.failure(results),
        opening=answer.opening(results),
        cautions=[
            *(
                f"{name}.csv is damaged, and is left out of this report."
                for name in results.damaged
            ),
            *answer.cautions(results),
            *(_warnings(fit) if fit else ()),
        ],
        parts=parts,
    )
    charts = (block for part in parts for block in part.blocks if isinstance(block, Chart))
    return {
        "report.html": page,
        "methods.csv": to_csv(table).encode(),
        **{f"figures/{each.name}.svg": each.svg for each in charts},
    }


def _warnings(fit: Fit) -> list[str]:
    return [each.placed for each in of_kind(Kind.CAVEAT, fit.notices)]


def _parts(results: Results) -> Iterator[Part]:
    study, fit = results.study, results.fit
    if fit is not None:
        yield Part("What to expect", list(fit_parts.forecast(results, fit)))
        yield Part("What if", list(fit_parts.what_if(results, fit)))
        yield Part("The sites side by side", list(sites.sites(results, fit)))
        yield Part("Steps and one-offs", list(events.events(fit)))
        yield Part("What helps most", list(decision_parts.interventions(results, fit)))
        for number, finding in enumerate(answer.findings_of(fit), 1):
            blocks: list[Block] = list(finding.paragraphs)
            if finding.figure is not None:
                blocks.append(chart(f"{study.model.name}_{number}", finding.title, finding.figure))
            yield Part(
                finding.title, blocks if finding.table is None else [*blocks, grid(finding.table)]
            )
    yield Part("What drives the result", list(decision_parts.sensitivity(results)))
    if fit is not None:
        yield Part("What the data taught", list(fit_parts.learned(results, fit)))
        yield Part("The questionnaire", list(fit_parts.questionnaire(results, fit)))
        yield Part("How far to trust it", list(fit_parts.checks(results, fit)))
    caveats = [
        *study.settings.caveats,
        *study.model.caveats,
        *(each.text for each in of_kind(Kind.NOTE, fit.posterior.notices if fit else ())),
    ]
    yield Part("Caveats", [Bullets(caveats)] if caveats else [])
    if fit is not None:
        yield Part(
            "How the data were read",
            [Bullets([each.placed for each in of_kind(Kind.NOTE, fit.problem.notices)])],
        )
