"""What a regulator asks of a fit: where compliance ends up, when, and under which penalty."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from calibrate._core.arrays import Floats, Integers, Values
from calibrate._core.words import chance
from calibrate.model import Finding, FittedModel, Schedule
from calibrate.model.definition import FitScope

from .equilibria import (
    EIGENVALUES,
    NOT_REPELLING,
    NOWHERE,
    SHARES,
    YEARS_AHEAD,
    LongRun,
    basins,
    equilibria,
    is_mixed,
    long_run,
    paths_of,
)

_DRAWS = 400
_STARTS = 4096
_TOLERANCES = (0.05, 0.01)
# The cycle at the paper's values. A fit to less cannot be trusted to know its own cycle.
_SHORTEST_CYCLE = 6.0
_ENDING, _BASIN = "Chance of ending here", "Basin"
_BEHAVIOUR = {
    "stable": "stable",
    "centre": "circled for ever",
    "marginal": "neared ever more slowly",
    "saddle": "unstable",
    "unstable": "unstable",
}
# Of the phase portrait.
_PATHS = 25
_YEARS_DRAWN = 30
_MOST_POINTS = 100
_PAST, _FUTURE, _REST = "#0072b2", "#d55e00", "#222222"


@dataclass(frozen=True, eq=False)
class _Future:
    """The posterior's runs under one penalty from the end of the data on."""

    rests: pd.DataFrame
    run: LongRun
    # The mean over the forecast window, for each draw.
    noncompliance: Floats


def findings(fit: FittedModel) -> list[Finding]:
    """The report's sections on the long run of the fitted game."""
    values = fit.values(_DRAWS)
    schemes = fit.model.option("penalty").settings
    futures = {name: _future(fit, values, settings) for name, settings in schemes.items()}
    current = futures[fit.options["penalty"]]
    extrapolation = _extrapolation(fit, current)
    lost = fit.scope.against_rivals == "worse"
    penalties = _each_penalty(fit, futures) if lost else _best_penalty(fit, futures)
    sections = [_destination(fit, values, current, extrapolation), penalties]
    if fit.scope.against_rivals in ("level", "worse"):
        sections = _in_the_equations_only(sections, fit.scope)
    else:
        suffix = " (extrapolation)" if extrapolation else ""
        tested = _how_tested(fit.scope)
        sections = [
            replace(each, title=each.title + suffix, paragraphs=[*each.paragraphs, tested])
            for each in sections
        ]
    return [*sections, *_ordering(values)]


def _how_tested(scope: FitScope) -> str:
    if scope.against_rivals is None:
        return "The game's forecasts were not tested against plain ones, such as a constant."
    if scope.has_discrepancy:
        return (
            "The fit forecast the latest data better than plain baselines did, but with its trend "
            "or changes. That does not show that the game alone would."
        )
    return (
        "The game forecast the latest data better than plain baselines did. That test covers a "
        "third of the record's length, and says less of longer spans."
    )


def _in_the_equations_only(sections: list[Finding], scope: FitScope) -> list[Finding]:
    """A game that cannot forecast the latest data gets no headline about the years after them."""
    how = "worse than" if scope.against_rivals == "worse" else "no better than"
    failed = f"The game forecast the latest data {how} a plain baseline did"
    warning = f"{failed}. What follows describes its equations, and is no forecast for these sites."
    headline = f"{failed}, so these data support no claim about where compliance ends up."
    first, *others = (
        replace(
            each,
            title=f"{each.title} (in the equations only)",
            paragraphs=[warning, *each.paragraphs],
            headline="",
        )
        for each in sections
    )
    return [replace(first, headline=headline), *others]


def _future(fit: FittedModel, values: Values, settings: Mapping[str, float]) -> _Future:
    draws, scope = len(values["gap_1"]), fit.scope
    after = {**values, **{name: np.full(draws, value) for name, value in settings.items()}}
    schedule = Schedule(values, ((np.full(draws, float(scope.data_end)), after),))
    rests = equilibria(after)
    forecast = fit.equations.run_many(schedule, scope.window, ["noncompliance"])
    run = long_run(fit.equations, schedule, scope.data_end, rests)
    return _Future(rests, run, forecast["noncompliance"].mean(axis=1))


def _extrapolation(fit: FittedModel, future: _Future) -> str:
    """Why the long run is an extrapolation, or nothing where the data span a cycle."""
    seen = np.any([np.isfinite(each) for each in fit.scope.observed.values()], axis=0)
    periods = max(np.ptp(np.flatnonzero(site)) + 1 for site in seen if site.any())
    span = periods * fit.scope.period_length
    reached = future.run.destination[future.run.destination != NOWHERE]
    turning = np.abs(future.rests[EIGENVALUES].to_numpy()[reached].imag).max(axis=1, initial=0)
    periods_of_cycles = 2 * np.pi / turning[turning > 1e-6]
    cycle = max(_SHORTEST_CYCLE, np.median(periods_of_cycles) if len(periods_of_cycles) else 0)
    if span >= cycle:
        return ""
    whose = "The longest record spans" if fit.table.pooled else "The data span"
    return (
        f"{whose} {span:.1f} years, less than one cycle of the game (about {cycle:.0f} years). "
        "These figures rest on the model and its priors more than on the data."
    )


def _destination(fit: FittedModel, values: Values, future: _Future, extrapolation: str) -> Finding:
    run, penalty = future.run, fit.options["penalty"]
    table = _rest_points(future, basins(fit.equations, values, future.rests, _STARTS))
    likeliest = table.iloc[0]
    under = "Extrapolation: under" if extrapolation else "Under"
    what = "noncompliance at a new site" if fit.table.pooled else "noncompliance"
    headline = (
        f"{under} the {penalty} penalty, {what} averages {_interval(run.late_noncompliance)} in "
        f"the long run. The likeliest outcome has a chance of {likeliest[_ENDING]}: "
        f"{likeliest['Outcome'].lower()}."
    )
    settling = [f"Within {tolerance:g}: {_settling(run, tolerance)}." for tolerance in _TOLERANCES]
    paragraphs = [
        extrapolation,
        f"Each of {len(run.paths)} posterior draws was run {YEARS_AHEAD} years past the data, with "
        f"the {penalty} penalty and all else unchanged. Figures are medians with 90% intervals. A "
        "basin is the share of all possible starting points that lead to an outcome. Unstable "
        "points are listed only if most draws have them and someone mixes strategies there.",
        "The time from the end of the data until supervision and both compliances stay near their "
        f"rest point depends on how near. {' '.join(settling)}",
        *_limits(fit),
    ]
    return Finding(
        "Where compliance ends up",
        [paragraph for paragraph in paragraphs if paragraph],
        table,
        _phase_portrait(fit, values, future.rests, run),
        headline,
    )


def _limits(fit: FittedModel) -> list[str]:
    series, limits = fit.scope.series, []
    if not any(each.output.startswith("compliance") for each in series):
        limits.append(
            "The data do not tell the contractors apart, so which of them lapses follows from the "
            "priors, in which contractor 1 saves more by not complying."
        )
    if fit.scope.has_discrepancy:
        limits.append("These figures are the game's own, without the fitted trend or changes.")
    return limits


def _rest_points(future: _Future, basin_of: Integers) -> pd.DataFrame:
    """One row a kind of rest point, the likeliest first."""
    rests, destination = future.rests, future.run.destination
    shown = rests[is_mixed(rests) | rests["kind"].isin(NOT_REPELLING)]
    outcomes = [_outcome(*shares) for shares in shown[SHARES].to_numpy()]
    rows = []
    for (outcome, behaviour), group in shown.groupby([outcomes, shown["kind"].map(_BEHAVIOUR)]):
        exists = np.isin(np.arange(len(destination)), group["draw"])
        if behaviour == "unstable" and exists.mean() < 0.5:
            continue
        ends_here = np.isin(destination, group.index)
        # Where the point is reached at all, it is described by the draws that reach it.
        typical = rests.loc[destination[ends_here]] if ends_here.any() else group
        rows.append(
            {
                "Outcome": outcome,
                "Rest point": behaviour,
                "Supervision": _interval(typical["supervision"].to_numpy()),
                "Compliance 1": _interval(typical["compliance_1"].to_numpy()),
                "Compliance 2": _interval(typical["compliance_2"].to_numpy()),
                "Chance that it exists": chance(exists.mean()),
                _ENDING: ends_here.mean(),
                _BASIN: np.isin(basin_of, group.index).mean(),
            }
        )
    lost = {_ENDING: np.mean(destination == NOWHERE), _BASIN: np.mean(basin_of == NOWHERE)}
    if max(lost.values()) >= 0.01:
        rows.append({"Outcome": f"No rest point within {YEARS_AHEAD} years", **lost})
    table = pd.DataFrame(rows).sort_values([_ENDING, _BASIN], ascending=False, ignore_index=True)
    table[[_ENDING, _BASIN]] = table[[_ENDING, _BASIN]].map(chance)
    return table.fillna("")


def _outcome(supervision: float, first: float, second: float) -> str:
    how_often = {0.0: "never", 1.0: "always"}
    one, two = (how_often.get(share, "only sometimes") for share in (first, second))
    watched = {0.0: ", unsupervised", 1.0: ", under full supervision"}.get(supervision, "")
    if one == two:
        return f"Both contractors {one} comply{watched}"
    return f"Contractor 1 {one} complies, contractor 2 {two}{watched}"


def _each_penalty(fit: FittedModel, futures: Mapping[str, _Future]) -> Finding:
    """What each penalty does, with no word on which to choose."""
    rows = [
        {
            "Penalty": name + (" (now)" if name == fit.options["penalty"] else ""),
            "Noncompliance in the forecast": _interval(future.noncompliance),
            "Noncompliance in the long run": _interval(future.run.late_noncompliance),
            f"Settles within {_TOLERANCES[0]:g}": _settling(future.run, _TOLERANCES[0]),
        }
        for name, future in futures.items()
    ]
    paragraphs = [
        "Each penalty takes over where the data end, on the same posterior draws. The forecast "
        f"covers {fit.scope.window_words}.",
        "The optimized penalty sets the expected fine above the saving however rare inspections "
        "are, so its success is an assumption that no data can test.",
    ]
    return Finding("What each penalty does", paragraphs, pd.DataFrame(rows))


def _best_penalty(fit: FittedModel, futures: Mapping[str, _Future]) -> Finding:
    soon = _wins(np.array([each.noncompliance for each in futures.values()]))
    late = _wins(np.array([each.run.late_noncompliance for each in futures.values()]))
    window, names, plain = fit.scope.window_words, list(futures), _each_penalty(fit, futures)
    assert plain.table is not None
    plain.table.insert(2, "Chance that it is best then", list(map(chance, soon.mean(axis=1))))
    plain.table.insert(
        4, "Chance that it is best in the long run", list(map(chance, late.mean(axis=1)))
    )
    order = np.argsort(-soon.mean(axis=1), kind="stable")
    best = names[order[0]]
    headline = (
        f"In the game's equations, the {best} penalty gives the least noncompliance over {window}"
        + (", but only because its fines have no limit." if best == "optimized" else ".")
    )
    static, dynamic = futures["static"], futures["dynamic"]
    beats_soon = (dynamic.noncompliance < static.noncompliance).mean()
    beats_late = (dynamic.run.late_noncompliance < static.run.late_noncompliance).mean()
    others = (
        f"Of the other two, dynamic beats static with a chance of {chance(beats_soon)} in the "
        f"forecast, and of {chance(beats_late)} in the long run. The forecast also depends on "
        "where in a cycle the data end."
    )
    table = plain.table.iloc[order].reset_index(drop=True)
    return Finding("Which penalty is best", [*plain.paragraphs, others], table, headline=headline)


def _ordering(values: Values) -> list[Finding]:
    """How often the draws break the paper's rule on the penalty coefficients, if they do."""
    broken = (values["k_1"] - values["k_2"]) * (values["gap_1"] - values["gap_2"]) < 0
    rule = "The paper asks that the contractor with the larger gap has the larger k."
    if not broken.any():
        return []
    paragraph = (
        f"{rule} This fit breaks that rule in {chance(broken.mean())} of its draws. The "
        "equations hold either way, and the default priors do not impose it. To impose it, have "
        "the study fix both coefficients at the values that your regulator uses."
    )
    headline = f"{rule} This study breaks that rule." if broken.mean() > 0.95 else ""
    return [Finding("The order of the penalty coefficients", [paragraph], headline=headline)]


def _wins(losses: Floats) -> Floats:
    """[scheme, draw]: each draw is shared among the schemes with the least loss."""
    losses = np.nan_to_num(losses, nan=np.inf)
    best = losses <= losses.min(axis=0) + 1e-12
    return np.asarray(best / best.sum(axis=0))


def _settling(run: LongRun, tolerance: float) -> str:
    years = run.years_to_settle(tolerance)
    settles = np.isfinite(years)
    if not settles.any():
        return "never"
    never = f"with a chance of {chance(1 - settles.mean())}"
    if settles.mean() < 0.5:
        return f"never, {never}"
    low, middle, high = np.quantile(years[settles], [0.05, 0.5, 0.95])
    words = "already" if high == 0 else f"after {middle:.1f} years ({low:.1f} to {high:.1f})"
    return words if settles.all() else f"{words}, but never {never}"


def _interval(shares: Floats) -> str:
    low, middle, high = (f"{each:.1%}" for each in np.nanquantile(shares, [0.05, 0.5, 0.95]))
    return middle if low == high else f"{middle} ({low} to {high})"


def _phase_portrait(fit: FittedModel, values: Values, rests: pd.DataFrame, run: LongRun) -> Figure:
    """Each contractor's compliance against supervision in some draws, with the equilibria."""
    draws = np.unique(np.linspace(0, len(run.paths) - 1, _PATHS).astype(int))
    times = np.linspace(0, fit.scope.data_end, 400)
    some = Schedule({name: value[draws] for name, value in values.items()})
    past = paths_of(fit.equations, some, times)
    future = run.until(_YEARS_DRAWN)[draws]
    holding = rests["kind"].isin(NOT_REPELLING)
    unstable = is_mixed(rests) & ~holding

    figure = Figure(figsize=(8, 4.4), layout="constrained")
    for who, axes in enumerate(figure.subplots(1, 2, sharey=True), start=1):
        _paths(axes, past[..., [0, who]], _PAST, "During the data")
        _paths(axes, future[..., [0, who]], _FUTURE, f"The next {_YEARS_DRAWN} years")
        _arrow(axes, past[len(past) // 2][:, [0, who]])
        columns = [SHARES[0], SHARES[who]]
        _points(axes, rests[holding][columns], "o", "Rest points that hold or are circled")
        _points(axes, rests[unstable][columns], "x", "Unstable rest points")
        axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xlabel="Chance of supervision")
        axes.set_title(f"Contractor {who}")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.spines[["top", "right"]].set_visible(False)
    first = figure.axes[0]
    first.set_ylabel("Compliance")
    legend = figure.legend(
        *first.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    for handle in filter(None, legend.legend_handles):
        handle.set_alpha(1)
    return figure


def _paths(axes: Axes, paths: Floats, colour: str, label: str) -> None:
    lines = axes.plot(paths[..., 0].T, paths[..., 1].T, color=colour, alpha=0.3, linewidth=0.8)
    lines[0].set_label(label)


def _arrow(axes: Axes, path: Floats) -> None:
    """Shows the direction of travel, where one path is fastest."""
    at = np.nan_to_num(np.linalg.norm(np.diff(path, axis=0), axis=1)).argmax()
    style = {"arrowstyle": "-|>", "color": _REST, "mutation_scale": 16}
    axes.annotate("", tuple(path[at + 1]), tuple(path[at]), arrowprops=style)


def _points(axes: Axes, points: pd.DataFrame, marker: str, label: str) -> None:
    if len(points):
        rows = np.random.default_rng(0).permutation(len(points))[:_MOST_POINTS]
        x, y = points.to_numpy()[rows].T
        colour = _REST if marker == "o" else "#999999"
        axes.scatter(
            x, y, 9, colour, marker=marker, alpha=0.5, linewidths=0.7, label=label, zorder=3
        )
