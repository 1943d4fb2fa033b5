"""What a design is run on: factors on the unit cube in, columns of outputs out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from calibrate._core.arrays import Booleans, Floats
from calibrate._core.distributions import Prior, stream
from calibrate._core.errors import InputError, unknown
from calibrate.forecast.joint_draws import JointDraws
from calibrate.forecast.objective import objective, site_shares
from calibrate.forecast.running import State, joined, map_reduce, require_finite
from calibrate.inference import step
from calibrate.inference.problem import ALL_SITES, goal_of
from calibrate.inference.unknowns import central_value, model_parameters
from calibrate.model.definition import Parameter
from calibrate.model.equations import Equations, Schedule, Stochastic, replicate_count
from calibrate.sensitivity.findings import Design
from calibrate.study.study import Study

POSTERIOR = "posterior"
NOISE = "noise"
_SEEDS = 2**31
# An output that varies by less than this part of its size is constant.
ROUND_OFF = 1e-12
# About this many numbers stay in the cache, so that the cores do not wait on memory.
IN_CACHE = 2**18
# "levers", "all", names, or the names in each group.
Factors: TypeAlias = str | Sequence[str] | Mapping[str, str | Sequence[str]] | None


@dataclass(frozen=True)
class Factor:
    """An input that a design varies, or a group of them."""

    name: str
    # A "range" has ends that can be run. A "draw" picks a posterior draw or a seed, so its
    # values have no order.
    kind: Literal["range", "prior", "draw"]
    # Where on the unit interval the factor is when it is not varied.
    base: float = 0.5
    prior: Prior | None = None
    # Those of a group, which are varied together.
    members: tuple["Factor", ...] = ()

    def describe(self) -> str:
        """Its range or distribution, in words."""
        if self.members:
            return "; ".join(f"{each.name}: {each.describe()}" for each in self.members)
        if self.kind == "draw":
            return "a joint posterior draw" if self.name == POSTERIOR else "the random seed"
        return str(self.prior) if self.prior else "intensity, uniform from 0 to 1"


class Column(NamedTuple):
    """One figure that a run gives, and that has indices of its own."""

    output: str
    # Empty for the figure over the whole horizon.
    time: str = ""
    site: str = ""


class Experiment:
    """A function from the unit cube to columns of outputs, on which any design can be run."""

    on: Literal["model", "fit"] = "model"
    factors: tuple[Factor, ...]
    columns: tuple[Column, ...]
    equations: Equations
    # The column of the objective over the horizon.
    focus: int = 0
    # The model runs that one row of a design costs.
    runs_per_row: int = 1
    # Each column's size before any subtraction, against which round-off is judged.
    magnitudes: Floats | float = 0.0
    # Names everything that the outputs depend on.
    key: str

    def evaluate(self, unit: Floats) -> Floats:
        """[row, column] from [row, input]. Failed runs raise `FailedRuns`."""
        raise NotImplementedError

    @property
    def names(self) -> list[str]:
        return [factor.name for factor in self.factors]

    @property
    def inputs(self) -> list[Factor]:
        """The dimensions of a design: the factors, with a group's members in its place."""
        return [each for factor in self.factors for each in factor.members or [factor]]

    @property
    def owners(self) -> list[int]:
        """The factor of each input."""
        return [at for at, factor in enumerate(self.factors) for _ in factor.members or [factor]]

    @property
    def rows_per_piece(self) -> int:
        chunk = self.equations.batching.chunk
        return max(chunk, 8 * chunk // self.runs_per_row)

    def evaluate_all(self, label: str, unit: Floats) -> Floats:
        """[row, column] for a whole design, in pieces and with checkpoints."""
        size = self.rows_per_piece
        pieces = [unit[first : first + size] for first in range(0, len(unit), size)]
        key, runs = (self.key, unit.tobytes()), len(unit) * self.runs_per_row
        found = map_reduce(label, key, self._piece, pieces, joined, self.equations, runs)
        return np.asarray(found["outputs"])

    def _piece(self, unit: Floats) -> State:
        return {"outputs": self.evaluate(unit)}

    def evaluate_varying(self, label: str, unit: Floats) -> Floats:
        """[..., column] from a design as [..., input], with NaN in each column that is constant."""
        outputs = self.evaluate_all(label, unit.reshape(-1, unit.shape[-1]))
        constant = self.is_constant(outputs.min(axis=0), outputs.max(axis=0))
        return np.where(constant, np.nan, outputs).reshape(*unit.shape[:-1], -1)

    def is_constant(self, lowest: Floats, highest: Floats) -> Booleans:
        """Whether each column varies by no more than round-off. Its indices are then undefined."""
        size = np.maximum(np.maximum(np.abs(lowest), np.abs(highest)), self.magnitudes)
        return np.asarray(highest - lowest <= ROUND_OFF * size)

    def design(self, samples: int, rows: int, seed: int) -> Design:
        """What is recorded of a design of so many rows that was run on this experiment."""
        runs = rows * self.runs_per_row
        factors = {factor.name: factor.describe() for factor in self.factors}
        return Design(samples, runs, seed, self.on, self.columns[self.focus].output, factors)

    def rows(
        self,
        index: str,
        factors: Sequence[str],
        value: Floats,
        low: Floats | None = None,
        high: Floats | None = None,
    ) -> pd.DataFrame:
        """One index's rows of `sensitivity.csv`, from [factor, column], without single sites."""
        kept = [at for at, column in enumerate(self.columns) if column.site in ("", ALL_SITES)]
        table = pd.DataFrame(
            {
                "output": np.repeat([self.columns[at].output for at in kept], len(factors)),
                "time": np.repeat([self.columns[at].time for at in kept], len(factors)),
                "factor": np.tile(factors, len(kept)),
                "index": index,
            }
        )
        for name, figures in {"value": value, "low": low, "high": high}.items():
            table[name] = np.nan if figures is None else figures[:, kept].T.ravel()
        return table


class ModelExperiment(Experiment):
    """Varies a model's levers over their ranges, or its parameters over their priors."""

    def __init__(
        self, study: Study, factors: Factors = None, replicates: int | None = None
    ) -> None:
        model, parameters = study.model, model_parameters(study)
        self.equations = model.equations(study.options)
        self.replicates = replicate_count(self.equations, replicates)
        self.runs_per_row = self.replicates or 1
        self.values = {name: central_value(each) for name, each in parameters.items()}
        self.times = np.array(study.times, dtype=float)
        self.factors = _factors(study, parameters, factors)
        if self.replicates:
            self.factors += (Factor(NOISE, "draw"),)
        goal, self.derived = goal_of(study), study.derived
        self.own = [output.name for output in model.outputs]
        self.over = {name: study.output(name).over for name in (*self.own, *self.derived)}
        self.over[goal.output.name] = goal.over
        times = [f"{time:.12g}" for time in self.times] if len(self.times) > 1 else []
        every = [Column(name, time) for name in self.over for time in ("", *times)]
        once = {name for name, each in self.derived.items() if each.is_single}
        self.kept = [not (each.time and each.output in once) for each in every]
        self.columns = tuple(compress(every, self.kept))
        self.focus = self.columns.index(Column(goal.output.name))
        self.key = f"{study.fingerprint} {self.factors} {self.replicates}"
        if not self.replicates:
            trial = self._values(stream(0, "step").random((256, len(self.inputs))))
            self.equations = step.fine_enough(self.equations, trial, self.times, self.own)

    def _values(self, unit: Floats) -> dict[str, Floats]:
        values = {name: np.full(len(unit), value) for name, value in self.values.items()}
        for factor, column in zip(self.inputs, unit.T, strict=True):
            if factor.prior is not None:
                values[factor.name] = factor.prior.quantile(column)
        return values

    @property
    def rows_per_call(self) -> int:
        """Where each run is long, fewer at a time keep the model's arrays in the cache."""
        chunk = self.equations.batching.chunk
        return min(self.rows_per_piece, chunk * max(IN_CACHE // (chunk * len(self.times)), 1))

    def evaluate(self, unit: Floats) -> Floats:
        values = self._values(unit)
        seeds = (unit[:, -1] * _SEEDS).astype(np.int64)
        # [output, the horizon and then each time, row], as the kernels lay their runs.
        found = np.empty((len(self.over), 1 + len(self.times), len(unit)))
        for first in range(0, len(unit), self.rows_per_call):
            rows = slice(first, first + self.rows_per_call)
            outputs = self._run({name: each[rows] for name, each in values.items()}, seeds[rows])
            for own, name in zip(found, self.own, strict=False):
                own[1:, rows] = outputs[name].T
        paths = {name: own[1:].T for own, name in zip(found, self.own, strict=False)}
        require_finite(paths, values, self.equations, self.times)
        for own, derived in zip(found[len(self.own) :], self.derived.values(), strict=True):
            own[1:] = derived.of_runs(paths).T
        for own, over in zip(found, self.over.values(), strict=True):
            own[0] = own[-1] if over == "last" else own[1:].mean(axis=0)
        columns = (found if len(self.times) > 1 else found[:, 0]).reshape(-1, len(unit))
        return (columns if all(self.kept) else columns[self.kept]).T

    def _run(self, values: dict[str, Floats], seeds: np.ndarray) -> dict[str, Floats]:
        """The mean of any replicates. Runs with one seed share the noise of every replicate."""
        count = self.replicates
        if not (count and isinstance(self.equations, Stochastic)):
            return self.equations.run_many(Schedule(values), self.times, self.own)
        repeated = {name: np.repeat(value, count) for name, value in values.items()}
        every_seed = (seeds[:, None] + 7919 * np.arange(count)).ravel() % _SEEDS
        outputs = self.equations.run_noisy(repeated, every_seed, self.times)
        return {name: outputs[name].reshape(len(seeds), count, -1).mean(axis=1) for name in outputs}


def _factors(
    study: Study, parameters: Mapping[str, Parameter], chosen: Factors
) -> tuple[Factor, ...]:
    """The factors of a model: the parameters that are chosen, or else their groups."""
    groups = _groups(chosen)
    members = [name for names in groups.values() for name in names]
    single = {}
    for name, prior in factor_priors(study, parameters, members or chosen).items():
        base = float(prior.cdf(central_value(parameters[name])))
        single[name] = Factor(name, "range" if prior.dist == "Uniform" else "prior", base, prior)
    grouped = []
    for name, names in groups.items():
        own = tuple(single[each] for each in names)
        if len(own) == 1:
            grouped.append(replace(own[0], name=name, members=own))
        else:
            grouped.append(Factor(name, "prior", members=own))
    return tuple(grouped or single.values())


def _groups(factors: Factors) -> dict[str, list[str]]:
    """Each group's members; empty without groups. In text, they are written "crew=a+b,c"."""
    if isinstance(factors, str) and "=" in factors:
        parts = (part.partition("=") for part in factors.split(","))
        factors = {name.strip(): (members or name).split("+") for name, _, members in parts}
    if not isinstance(factors, Mapping):
        return {}
    groups = {
        name: [each.strip() for each in ([names] if isinstance(names, str) else names)]
        for name, names in factors.items()
    }
    members = [name for names in groups.values() for name in names]
    if len(set(members)) < len(members) or not all(groups.values()) or not groups:
        raise InputError("factors: give each group some members, and put none in two groups")
    return groups


def factor_priors(
    study: Study, parameters: Mapping[str, Parameter], factors: Factors
) -> dict[str, Prior]:
    """The distribution of each factor: uniform over a lever's range, or a parameter's prior."""
    fixed = [name for name, given in study.settings.parameters.items() if isinstance(given, float)]
    ranges = {
        lever.name: Prior("Uniform", {"lower": lever.low, "upper": lever.high})
        for lever in study.model.levers
        if lever.name not in fixed
    }
    priors = {name: each.prior for name, each in parameters.items() if each.prior}
    chosen, origin = factors or study.model.factors, study.origin
    if chosen == "levers":
        varied = ranges
    elif chosen == "all":
        varied = ranges | priors
    else:
        known = priors | ranges
        names = [name.strip() for name in chosen.split(",")] if isinstance(chosen, str) else chosen
        for name in names:
            if name not in known:
                raise unknown("factor", name, ["all", "levers", *known], "factors")
        varied = {name: known[name] for name in names}
    if not varied:
        raise InputError(
            f"{origin}: there is nothing to vary; give priors in [parameters], or ranges in "
            "[levers]"
        )
    return varied


class FitExperiment(Experiment):
    """Varies each intervention's intensity, with the joint draw as one more factor.

    The output is the objective less the same draw's objective with no intervention. The draws'
    marginals are never sampled apart.
    """

    on = "fit"

    def __init__(self, joint: JointDraws, key: str, *, over_time: bool = True) -> None:
        problem = joint.problem
        if not problem.actions:
            remedy = "add [[interventions]], or give a lever its safe end in [levers]"
            if problem.study.settings.in_place:
                remedy = "all are named in in_place, so add others under [[interventions]]"
            raise InputError(
                f"{problem.study.origin}: there is no intervention to compare; {remedy}"
            )
        self.joint, self.equations, self.key = joint, joint.equations, key
        self.output = problem.goal.output.name
        self.factors = (
            *(Factor(action.name, "range", 0.0) for action in problem.actions),
            Factor(POSTERIOR, "draw"),
        )
        self.runs_per_row = len(joint.sites)
        earliest = min(action.start for action in problem.actions)
        earliest = np.floor(earliest) if problem.timeline.axis.period else earliest
        over_time = over_time and not problem.goal.is_single
        self.periods = np.flatnonzero((problem.timeline.positions >= earliest - 1e-9) & over_time)
        labels = [problem.timeline.labels[period] for period in self.periods]
        self.by_site = len(joint.sites) > 1
        whole = ALL_SITES if self.by_site else ""
        self.columns = tuple(Column(self.output, time, whole) for time in ("", *labels))
        if self.by_site:
            self.columns += tuple(Column(self.output, "", site) for site in joint.site_names)
        # A new site is ranked too, but is no part of the whole.
        known = joint.known_sites() if self.by_site else joint
        self.shares = np.zeros(len(joint.sites))
        self.shares[: len(known.sites)] = site_shares(known)
        self.as_fitted = self._columns(joint, np.zeros((len(joint), len(problem.actions))))
        self.scale = 100 / self.as_fitted if problem.in_percent else np.ones((len(joint), 1))
        self.magnitudes = np.abs(self.scale * self.as_fitted).max(axis=0)

    def evaluate(self, unit: Floats) -> Floats:
        rows = np.minimum((unit[:, -1] * len(self.joint)).astype(int), len(self.joint) - 1)
        change = self._columns(self.joint.take(rows), unit[:, :-1]) - self.as_fitted[rows]
        return np.asarray(self.scale[rows] * change)

    def _columns(self, joint: JointDraws, intensities: Floats) -> Floats:
        output = joint.outputs([self.output], joint.problem.actions, intensities)[self.output]
        by_site = objective(joint, output)
        over_time = np.einsum("dsp,s->dp", output[..., self.periods], self.shares)
        whole = np.einsum("ds,s->d", by_site, self.shares)
        if self.by_site:
            return np.column_stack([whole, over_time, by_site])
        return np.column_stack([whole, over_time])
