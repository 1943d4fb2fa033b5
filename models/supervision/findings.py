"""What a regulator asks of a fit: where compliance ends up, when, and under which penalty."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from calibrate.model import Booleans, Finding, Floats, Integers, Schedule

from .equilibria import EIGENVALUES, NOT_REPELLING, SHARES, equilibria
from .long_run import NOWHERE, YEARS, LongRun, basins, long_run
from .portrait import phase_portrait

if TYPE_CHECKING:
    from calibrate.model import FittedModel

_DRAWS = 400
_STARTS = 4096
_TOLERANCES = (0.05, 0.01)
# The cycle at the paper's values. A fit to less cannot be trusted to know its own cycle.
_SHORTEST_CYCLE = 6.0
_EXTRAPOLATION = " (extrapolation)"
_BEHAVIOUR = {
    "stable": "stable",
    "centre": "circled for ever",
    "marginal": "neared ever more slowly",
    "saddle": "unstable",
    "unstable": "unstable",
}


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
    doubt = _extrapolation(fit, current)
    claims = [_destination(fit, values, current, doubt), _best_penalty(fit, futures, doubt)]
    return [*_held_to_the_test(fit, claims), *_ordering(values)]


def _held_to_the_test(fit: FittedModel, claims: list[Finding]) -> list[Finding]:
    """A game that cannot forecast the latest data gets no headline about the years after them."""
    verdict = fit.scope.against_baselines
    if verdict is None or verdict == "better":
        if verdict is None:
            note = "The game's forecasts were not tested against plain ones, such as a constant."
        elif fit.scope.has_discrepancy:
            note = (
                "The fit forecast the latest data better than plain rivals did, but with its "
                "trend or changes. That does not show that the game alone would."
            )
        else:
            note = (
                "The game forecast the latest data better than plain rivals did. That test "
                "covers a third of the record's length, and says less of longer spans."
            )
        return [replace(each, paragraphs=[*each.paragraphs, note]) for each in claims]
    how = "worse than" if verdict == "worse" else "no better than"
    failed = f"The game forecast the latest data {how} a plain rival did"
    warning = f"{failed}. What follows describes its equations, and is no forecast for these sites."
    headline = (
        f"{failed}, so these data support no claim about where compliance ends up, or about "
        "which penalty is best."
    )
    return [
        replace(
            each,
            title=f"{each.title.removesuffix(_EXTRAPOLATION)} (in the equations only)",
            paragraphs=[warning, *each.paragraphs],
            headline=headline if each is claims[0] else "",
        )
        for each in claims
    ]


def _future(
    fit: FittedModel, values: Mapping[str, Floats], settings: Mapping[str, float]
) -> _Future:
    ones, scope = np.ones(len(values["gap_1"])), fit.scope
    after = {**values, **{name: value * ones for name, value in settings.items()}}
    schedule = Schedule(values, ((scope.data_end * ones, after),))
    rests = equilibria(after)
    noncompliance = fit.equations.run_many(schedule, scope.window, ["noncompliance"])[
        "noncompliance"
    ]
    run = long_run(fit.equations, schedule, scope.data_end, rests)
    return _Future(rests, run, noncompliance.mean(axis=1))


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


def _destination(
    fit: FittedModel, values: Mapping[str, Floats], future: _Future, doubt: str
) -> Finding:
    run, penalty = future.run, fit.options["penalty"]
    table = _rest_points(future, basins(fit.equations, values, future.rests, _STARTS))
    likeliest = table.iloc[0]
    late = _interval(run.late_noncompliance)
    headline = (
        f"{'Extrapolation: under' if doubt else 'Under'} the {penalty} penalty, noncompliance "
        f"{'at a new site ' if fit.table.pooled else ''}averages {late} in the long run. "
        f"The likeliest outcome has a chance of {likeliest['Chance of ending here']}: "
        f"{likeliest['Outcome'].lower()}."
    )
    settling = [f"Within {tolerance:g}: {_settling(run, tolerance)}." for tolerance in _TOLERANCES]
    paragraphs = [
        doubt,
        f"Each of {len(run.paths)} posterior draws was run {YEARS} years past the data, with the "
        f"{penalty} penalty and all else unchanged. Figures are medians with 90% intervals. A "
        "basin is the share of all possible starting points that lead to an outcome. Unstable "
        "points are listed only if most draws have them and someone mixes strategies there.",
        "The time from the end of the data until supervision and both compliances stay near their "
        f"rest point depends on how near. {' '.join(settling)}",
        *_limits(fit),
    ]
    return Finding(
        "Where compliance ends up" + (_EXTRAPOLATION if doubt else ""),
        [paragraph for paragraph in paragraphs if paragraph],
        table,
        phase_portrait(fit, values, future.rests, run),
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
    rests, draws = future.rests, len(future.run.paths)
    mixed = ((rests[SHARES] > 0) & (rests[SHARES] < 1)).any(axis=1)
    shown = rests[mixed | rests["kind"].isin(NOT_REPELLING)]
    outcomes = [_outcome(*shares) for shares in shown[SHARES].to_numpy()]
    rows = []
    for (outcome, behaviour), group in shown.groupby([outcomes, shown["kind"].map(_BEHAVIOUR)]):
        ends_here, starts = (
            np.isin(each, group.index) for each in (future.run.destination, basin_of)
        )
        # Where the point is reached at all, it is described by the draws that reach it.
        typical = rests.loc[future.run.destination[ends_here]] if ends_here.any() else group
        exists = np.isin(np.arange(draws), group["draw"])
        if behaviour == "unstable" and exists.mean() < 0.5:
            continue
        words = [outcome, behaviour, *(_interval(typical[name].to_numpy()) for name in SHARES)]
        rows.append((ends_here, starts, [*words, _chance(exists)]))
    lost, lost_starts = future.run.destination == NOWHERE, basin_of == NOWHERE
    if max(lost.mean(), lost_starts.mean()) >= 0.01:
        rows.append((lost, lost_starts, [f"No rest point within {YEARS} years", *[""] * 5]))
    rows.sort(key=lambda row: (-row[0].mean(), -row[1].mean()))
    return pd.DataFrame(
        [[*words, _chance(ends_here), _chance(starts)] for ends_here, starts, words in rows],
        columns=[
            "Outcome",
            "Rest point",
            "Supervision",
            "Compliance 1",
            "Compliance 2",
            "Chance that it exists",
            "Chance of ending here",
            "Basin",
        ],
    )


def _outcome(supervision: float, first: float, second: float) -> str:
    one, two = (
        {0.0: "never", 1.0: "always"}.get(share, "only sometimes") for share in (first, second)
    )
    who = (
        f"Both contractors {one} comply"
        if one == two
        else f"Contractor 1 {one} complies, contractor 2 {two}"
    )
    return who + {0.0: ", unsupervised", 1.0: ", under full supervision"}.get(supervision, "")


def _best_penalty(fit: FittedModel, futures: Mapping[str, _Future], doubt: str) -> Finding:
    soon = _wins(np.array([each.noncompliance for each in futures.values()]))
    late = _wins(np.array([each.run.late_noncompliance for each in futures.values()]))
    window, names = fit.scope.window_words, list(futures)
    rows = [
        {
            "Penalty": name + (" (now)" if name == fit.options["penalty"] else ""),
            "Noncompliance in the forecast": _interval(future.noncompliance),
            "Chance that it is best then": _chance(soon[index]),
            "Noncompliance in the long run": _interval(future.run.late_noncompliance),
            "Chance that it is best in the long run": _chance(late[index]),
            f"Settles within {_TOLERANCES[0]:g}": _settling(future.run, _TOLERANCES[0]),
        }
        for index, (name, future) in enumerate(futures.items())
    ]
    order = np.argsort(-soon.mean(axis=1), kind="stable")
    best = names[order[0]]
    headline = (
        f"In the game's equations, the {best} penalty gives the least noncompliance over {window}"
        + (", but only because its fines have no limit." if best == "optimized" else ".")
    )
    static, dynamic = futures["static"], futures["dynamic"]
    paragraphs = [
        "Each penalty takes over where the data end, on the same posterior draws. The forecast "
        f"covers {window}.",
        "The optimized penalty sets the expected fine above the saving however rare inspections "
        "are, so its success is an assumption that no data can test. Of the other two, dynamic "
        f"beats static with a chance of {_chance(dynamic.noncompliance < static.noncompliance)} "
        "in the forecast, and of "
        f"{_chance(dynamic.run.late_noncompliance < static.run.late_noncompliance)} in the long "
        "run. The forecast also depends on where in a cycle the data end.",
    ]
    return Finding(
        "Which penalty is best" + (_EXTRAPOLATION if doubt else ""),
        paragraphs,
        pd.DataFrame([rows[index] for index in order]),
        headline=headline,
    )


def _ordering(values: Mapping[str, Floats]) -> list[Finding]:
    broken = (values["k_1"] - values["k_2"]) * (values["gap_1"] - values["gap_2"]) < 0
    rule = "The paper asks that the contractor with the larger gap has the larger k."
    if not broken.any():
        return []
    paragraph = (
        f"{rule} This fit breaks that rule in {_chance(broken)} of its draws. The equations hold "
        "either way, and the default priors do not impose it. To impose it, fix k_1 and k_2 under "
        "[parameters] at the values that your regulator uses."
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
    low, middle, high = np.quantile(years[settles], [0.05, 0.5, 0.95])
    words = "already" if high == 0 else f"after {middle:.1f} years ({low:.1f} to {high:.1f})"
    if settles.mean() < 0.5:
        return f"never, with a chance of {_chance(~settles)}"
    return words if settles.all() else f"{words}, but never with a chance of {_chance(~settles)}"


def _interval(shares: Floats) -> str:
    low, middle, high = (f"{each:.1%}" for each in np.nanquantile(shares, [0.05, 0.5, 0.95]))
    return middle if low == high else f"{middle} ({low} to {high})"


def _chance(events: Booleans | Floats) -> str:
    """A few hundred draws cannot show that something is certain."""
    share = float(np.mean(events))
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{share:.0%}"
