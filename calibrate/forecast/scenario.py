"""A what-if on a fit: parameters set to new values, or named interventions applied."""

from collections.abc import Mapping, Sequence
from typing import Any

from calibrate.actions import Action, Resolver
from calibrate.errors import unknown
from calibrate.inference.fitted import Fit
from calibrate.settings import Intervention
from calibrate.study import as_number

AS_FITTED = "as fitted"


def scenario(
    fit: Fit, changes: Mapping[str, float | str], apply: Sequence[str]
) -> tuple[str, list[Action]]:
    """Its label and its actions."""
    problem = fit.problem
    known = {action.name: action for action in problem.actions}
    for name in apply:
        if name not in known:
            raise unknown("intervention", name, known, "apply")
    actions = [known[name] for name in dict.fromkeys(apply)]
    if changes:
        for name in set(changes) - set(fit.options):
            fit.model.parameter(name, "set")
        values: dict[str, Any] = {
            name: value if name in fit.options else as_number(name, value)
            for name, value in changes.items()
        }
        label = ", ".join(f"{name}={value}" for name, value in changes.items())
        resolver = Resolver(
            fit.model, fit.options, problem.series, problem.timeline, problem.goal.output.name
        )
        actions.append(resolver.one(Intervention.model_construct(name=label, set=values), "set"))
    return ", ".join(action.name for action in actions), actions
