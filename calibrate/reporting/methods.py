"""`methods.csv`: the priors, likelihood, factor ranges and sample sizes, for a paper."""

from collections.abc import Iterator

import pandas as pd

from calibrate._core.files import versions
from calibrate.forecast.fit import Fit
from calibrate.interventions import catalogue
from calibrate.interventions.actions import Action
from calibrate.model.observation import Series
from calibrate.sensitivity.findings import Indices
from calibrate.store.results import Results

Row = tuple[str, str, str, str]
_OPERATIONS = {"reduces": "remaining share", "down_to": "down to", "up_to": "up to"}


def methods(results: Results) -> pd.DataFrame:
    study = results.study
    options = ", ".join(f"{name}={choice}" for name, choice in study.options.items())
    rows: list[Row] = [("model", study.model.name, options, study.model.citation)]
    if results.fit is not None:
        rows += _of_fit(results.fit)
    indices = results.get(Indices)
    for method, design in (indices.designs if indices else {}).items():
        size = f"{design.samples:,} samples, {design.runs:,} model runs, seed {design.seed}"
        size += f", under the {design.under}"
        rows.append(("sample size", method, size, design.note))
        rows += [("factor", name, words, "") for name, words in design.factors.items()]
    software = results.versions or versions()
    rows.append(
        ("software", "versions", ", ".join(" ".join(each) for each in software.items()), "")
    )
    table = pd.DataFrame(rows, columns=["part", "item", "specification", "source"])
    return table.drop_duplicates(ignore_index=True)


def _of_fit(fit: Fit) -> Iterator[Row]:
    problem = fit.problem
    for name, parameter in problem.parameters.items():
        source = ". ".join(filter(None, [parameter.source, parameter.reason]))
        if parameter.prior is not None:
            pooled = ", varying by site" if name in problem.pooled else ""
            yield "prior", name, f"{parameter.prior}{pooled}", source
        elif parameter.role != "setting":
            yield "fixed", name, f"{parameter.default:g}", source
    for series in problem.series:
        yield "likelihood", series.column, _likelihood(fit, series), fit.problem.table.source
    for each in problem.evidence:
        value, about = f"{each.value:.4g}", each.about
        if each.link != "identity":
            value, about = f"{each.link}({value})", f"{each.link}({about})"
        words = f"{value} ~ Normal({about}, {each.sd:.3g})"
        yield "likelihood", each.name, words, each.source
    for action in problem.actions:
        moves = "; ".join(
            f"{move.target}: "
            f"{_OPERATIONS.get(move.operation, move.operation)} "
            + (f"{move.amount:g}" if isinstance(move.amount, float | int) else str(move.amount))
            for move in action.moves
        )
        yield "intervention", action.name, moves or _programme(action), _sources(action)
    for column, shares in (fit.baselines.weights if fit.baselines else {}).items():
        weights = ", ".join(f"{name} {share:g}" for name, share in shares.items())
        yield "stacking", column, weights, "The least CRPS in a rolling-origin backtest"
    sampler = "Metropolis-Hastings" if fit.posterior.fit_equations.direct else "NUTS"
    chains, draws = fit.posterior.statistics["lp"].shape
    size = f"{sampler}, {chains} chains of {draws:,} draws, seed {fit.seed}"
    yield "sample size", "posterior", size, ""


def _likelihood(fit: Fit, series: Series) -> str:
    output = f"(1 − {series.output})" if series.complement else series.output
    terms = [*fit.problem.model.output(series.output).scales, series.scale, output]
    mean = " × ".join(filter(None, terms)) + (f" + {series.offset}" if series.offset else "")
    centre = f"a median of {mean}" if series.median else mean
    parts = [f"{series.family} about {centre}"]
    if series.exposure:
        parts.append(f"over {series.exposure}")
    if series.factor != 1:
        parts.append(f"times {series.factor:g}")
    if series.noise_parameters:
        parts.append(f"with noise {', '.join(series.noise_parameters)}")
    if series.rounding:
        parts.append(f"rounded to {series.rounding:g}")
    parts += [f"with {each.method}" for each in fit.problem.discrepancy.of(series)]
    return ", ".join(parts)


def _programme(action: Action) -> str:
    assert action.programme is not None
    hazard = action.programme.hazard
    parts = [
        f"rate ratio {action.programme.ratio}",
        f"reaching {action.reach:.0%} of the workforce",
    ]
    if action.lever:
        parts.append(f"through {action.lever.name}")
    if hazard:
        parts.append(f"on {action.programme.part:.0%} of the share of {hazard}")
    return ", ".join(parts)


def _sources(action: Action) -> str:
    cited = catalogue.citations(action.programme) if action.programme else []
    return " ".join(filter(None, [action.caveat, "; ".join(cited)]))
