"""All that can change without a refit: the window with its hours and target, and interventions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from calibrate._core.errors import InputError, unknown
from calibrate._core.notices import tell
from calibrate.forecast import notice
from calibrate.forecast.fit import Fit
from calibrate.forecast.forecast import Forecast
from calibrate.inference.problem import Problem
from calibrate.interventions import catalogue
from calibrate.interventions.actions import Action
from calibrate.settings import limits
from calibrate.settings.study import ForecastSettings, Intervention
from calibrate.study.study import as_number

AS_FITTED = "as fitted"


@dataclass(frozen=True)
class Scenario:
    """What a fit is asked to forecast. By default, the study's own window with no intervention."""

    # The periods, the planned hours and the target, as `[forecast]` has them.
    window: ForecastSettings | None = None
    actions: tuple[Action, ...] = ()


def predict(fit: Fit, scenario: Scenario) -> Forecast:
    """The fit's forecast under a scenario."""
    forecast = fit.forecast
    if scenario.window is not None:
        forecast = Forecast(fit.posterior, fit.baselines, fit.problem.over(scenario.window))
    return forecast.under(scenario.actions)


def window_of(problem: Problem, horizon: int | None) -> ForecastSettings | None:
    """The next `horizon` periods; None where that is the study's own. Planned hours are dropped."""
    timeline, given = problem.timeline, problem.study.settings.forecast
    own = timeline.window.stop - max(timeline.window.start, timeline.fitted)
    if horizon is None or (horizon == own and not timeline.elapsed):
        return None
    limits.require_between("horizon", horizon, 0, limits.HORIZON)
    if given.hours is not None:
        tell(notice("planned_hours_unused"))
    return ForecastSettings(horizon=horizon, target=given.target, inputs=given.inputs)


def actions_of(
    problem: Problem, changes: Mapping[str, float | str], apply: Sequence[str]
) -> tuple[Action, ...]:
    """The interventions that are named in `apply`, and one more that makes the `changes`."""
    model, options = problem.model, problem.study.options
    actions = list({each.name: each for each in (_named(problem, n) for n in apply)}.values())
    if changes:
        for name in set(changes) - set(options):
            model.parameter(name, "set")
        values: dict[str, Any] = {
            name: value if name in options else as_number(name, value)
            for name, value in changes.items()
        }
        label = ", ".join(f"{name}={value}" for name, value in changes.items())
        action = problem.resolver.one(Intervention.model_construct(name=label, set=values), "set")
        words = (
            f"{name if name in options else model.parameter(name).label or name} = {value}"
            for name, value in changes.items()
        )
        actions.append(replace(action, label=", ".join(words)))
    return tuple(actions)


def _named(problem: Problem, name: str) -> Action:
    """The study's intervention of this name, or the one that uses the programme so called."""
    known = {action.name: action for action in problem.actions}
    if name in known:
        return known[name]
    if not problem.model.injury_rate:
        raise unknown("intervention", name, known, "apply")
    levers = [each.name for each in problem.whole_ranges]
    key = catalogue.find(name, "apply", [*known, *levers])
    users = [each for each in problem.actions if each.programme and each.programme.name == key]
    if key in known or len(users) == 1:
        return known.get(key) or users[0]
    if users:
        names = " or ".join(f'"{each.name}"' for each in users)
        raise InputError(f'apply: the study lists "{name}" more than once; give {names}')
    remedy = f"use one of {', '.join(known)}, or " if known else ""
    raise InputError(
        f'apply: "{name}" is not among the interventions of this study; {remedy}list it under '
        "[[interventions]], keep it out of in_place, and run the study again"
    )
