"""The factors and the outputs of an analysis, from the names that a user gives."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from calibrate._core.arrays import Floats
from calibrate._core.distributions import Prior
from calibrate._core.errors import InputError, unknown
from calibrate.inference.problem import goal_of
from calibrate.inference.unknowns import central_value
from calibrate.model.definition import Lever, Parameter
from calibrate.study.study import Study

# Before a name, it means the lever's range and not the parameter of that name.
LEVER = "levers."
# A list, or in text "a,b".
Names: TypeAlias = str | Sequence[str]
# A word such as "levers", names, or the names in each group.
Factors: TypeAlias = Names | Mapping[str, Names] | None


@dataclass(frozen=True)
class Factor:
    """An input that a design varies, or a group of them."""

    name: str
    # A "range" has ends that can be run. A "draw" is such as a posterior draw, a latent path or a
    # seed. Its values have no order, and nor have a "group"'s.
    kind: Literal["range", "prior", "draw", "group"]
    # Where on the unit interval the factor is when it is not varied.
    base: float = 0.5
    prior: Prior | None = None
    # Those of a group, which are varied together.
    members: tuple["Factor", ...] = ()
    # Whether it takes whole numbers only.
    whole: bool = False
    words: str = ""

    def describe(self) -> str:
        """Its range or distribution, in words."""
        members = "; ".join(f"{each.name}: {each.describe()}" for each in self.members)
        return self.words or members or str(self.prior)

    def value(self, unit: Floats) -> Floats:
        """What the model is given, for places on the unit interval."""
        assert self.prior is not None
        return self.prior.quantile(unit).round() if self.whole else self.prior.quantile(unit)


def output_names(study: Study, asked: Names | None, *, every: bool = False) -> list[str]:
    """The outputs that are asked for, checked. By default every one, or else the objective."""
    known = [*(each.name for each in study.model.outputs), *study.derived]
    if not asked:
        return known if every else [goal_of(study).output.name]
    if asked == "all" and asked not in known:
        return known
    names = _listed(asked, known)
    for name in names:
        if name not in known:
            raise unknown("output", name, known, "outputs")
    return names


def over_window(study: Study, output: str) -> Literal["mean", "last"]:
    """How an output's values over time make one figure."""
    goal = goal_of(study)
    return goal.over if output == goal.output.name else study.output(output).over


def _listed(names: Names, known: Collection[str] = ()) -> list[str]:
    """A comma within brackets belongs to a subscript, and one in a known name to that name."""
    if isinstance(names, str):
        names = [names] if names in known else re.split(r",(?![^\[]*\])", names)
    return list(dict.fromkeys(str(name).strip() for name in names))


def factor_groups(factors: Factors) -> dict[str, list[str]]:
    """Each named factor's members. In text, groups are written "crew=a+b,c"."""
    if not isinstance(factors, Mapping):
        parts = [part.partition("=") for part in _listed(factors or ())]
        factors = {
            name.strip().removeprefix(LEVER): members.split("+") if members else name
            for name, _, members in parts
        }
        if len(factors) < len(parts):
            raise InputError("factors: two have the same name; leave one out, or name it anew")
    groups = {
        name: [each.strip() for each in ([names] if isinstance(names, str) else names)]
        for name, names in factors.items()
    }
    members = [name for names in groups.values() for name in names]
    if len(set(members)) < len(members) or not all(groups.values()) or not groups:
        raise InputError("factors: give each group some members, and put none in two groups")
    return groups


def lever_factor(lever: Lever, usual: float) -> Factor:
    """Uniform over its range. Each whole number has all the values that round to it."""
    margin = 0.5 - 1e-6 if lever.whole else 0.0
    prior = Prior("Uniform", {"lower": lever.low - margin, "upper": lever.high + margin})
    words = f"the whole numbers from {lever.low:g} to {lever.high:g}" if lever.whole else ""
    base = float(prior.cdf(usual))
    return Factor(lever.name, "range", base, prior, whole=lever.whole, words=words)


def model_factors(
    study: Study, parameters: Mapping[str, Parameter], chosen: Factors
) -> tuple[Factor, ...]:
    """A model's levers over their ranges and parameters over their priors, or groups of them."""
    fixed = [name for name, given in study.settings.parameters.items() if isinstance(given, float)]
    usual = {
        name: central_value(each)
        for name, each in parameters.items()
        if each.prior or each.default is not None
    }
    ranges = {
        lever.name: lever_factor(lever, usual.get(lever.name, lever.low))
        for lever in study.model.levers
        if lever.name not in fixed
    }
    priors = {}
    for name, each in parameters.items():
        if prior := each.prior:
            base = float(prior.cdf(usual[name]))
            priors[name] = Factor(
                name, "range" if prior.dist == "Uniform" else "prior", base, prior
            )
    chosen = chosen or study.model.factors
    sets = {"all": ranges | priors, "levers": ranges, "parameters": priors}
    if isinstance(chosen, str) and chosen in sets:
        if not sets[chosen]:
            raise InputError(
                f"{study.origin}: there is nothing to vary; give priors in [parameters], or "
                "ranges in [levers]"
            )
        return tuple(sets[chosen].values())
    known, found = priors | ranges | {LEVER + name: each for name, each in ranges.items()}, []
    for group, names in factor_groups(chosen).items():
        for name in names:
            if name not in known:
                raise unknown("factor", name, [*sets, *(priors | ranges)], "factors")
        own = tuple(known[name] for name in names)
        if len(own) > 1:
            found.append(Factor(group, "group", members=own))
        else:
            found.append(
                own[0] if group == own[0].name else replace(own[0], name=group, members=own)
            )
    return tuple(found)
