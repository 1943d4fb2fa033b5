"""What a fit uses: the rates at which a site settles, since a real one is never restarted."""

from collections.abc import Mapping, Sequence
from importlib.resources import files
from importlib.resources.abc import Traversable

import jax
import jax.numpy as jnp
import numpy as np

from calibrate._core.files import digest
from calibrate._core.notices import untyped
from calibrate._core.programs import Program
from calibrate.model import (
    EMULATOR_ERROR,
    Array,
    Batching,
    Booleans,
    Equations,
    FitEquations,
    Floats,
    Region,
    Schedule,
    Values,
)
from calibrate.model.emulators.emulator import Box, Emulator, train_emulator

from .mean_field import regimes_for, settled_rates
from .rules import LARGEST_GOAL, USUAL_GOAL, Rates, Rules, outputs_of, rules_of

# Holds the default priors and ordinary interventions, so one emulator serves nearly every study.
_USUAL_RANGES = Rules(
    safe_goal=(0.25, USUAL_GOAL),
    proac_man=(0.03, 1.0),
    contagion=(0.07, 1.0),
    production_incr=(0.0, 0.4),
    hazard_mode=(45.0, 155.0),
    mean_workload=(6.2, 9.2),
    constraint_probability=(0.003, 0.034),
    accident_probability=(8e-5, 1.8e-3),
    near_miss_ratio=(5.0, 20.0),
    efficiency=(0.925, 0.97),
    memory=(14.0, 56.0),
    pressure_weight=(0.6, 0.76),
    support_weight=(0.0, 0.26),
    crane_share=(0.0, 0.05),
)
_ON_LOG_SCALE = "constraint_probability", "accident_probability", "near_miss_ratio", "memory"
_RUNS = 8192
_WIDTH, _STEPS = 32, 2000
_CHUNK = 64
# The network weighs its outputs alike, but the logarithm of the routine ratio varies 25 times as
# much as the other two. With it added to them, all the effort goes to it.
_MIXED = np.array([[1.0, 1.0, 1.0], [0.0, 4.0, 0.0], [0.0, 0.0, 8.0]])
_UNMIXED = np.linalg.inv(_MIXED)
_NOTE = (
    "The site is taken to have settled (the mean of weeks 27 to 52 of the model), and a change "
    "of lever moves it at once to its new settled rates."
)


class _Staged(Equations):
    self_contained = extensible = True

    def rates(self, rules: Rules, values: Values) -> Array:
        raise NotImplementedError

    def run(self, schedule: Schedule, times: Floats) -> dict[str, Array]:
        def of_stage(values: Values) -> dict[str, Array]:
            rules = rules_of(values)
            return outputs_of(Rates(*self.rates(rules, values)), rules)

        outputs = schedule.blend(of_stage)(times)
        return {name: jnp.broadcast_to(value, len(times)) for name, value in outputs.items()}


class Settled(_Staged):
    """By the mean field itself, for goals up to `largest_goal`."""

    batching = Batching(_CHUNK, samples=256)

    def __init__(self, largest_goal: float) -> None:
        self.regimes = regimes_for(largest_goal)

    def rates(self, rules: Rules, values: Values) -> Array:
        return [rate[0] for rate in settled_rates(rules, self.regimes)]

    def run_many(
        self, schedule: Schedule, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        usual = super().run_many(schedule, times, outputs)
        goals = np.max([values["safe_goal"] for values in schedule.stages], axis=0)
        beyond = (2 * goals > self.regimes - 1) & (goals <= LARGEST_GOAL)
        return _redone(usual, beyond, schedule, times)


class Emulated(_Staged):
    def __init__(self, emulator: Emulator) -> None:
        self.emulator = emulator

    def rates(self, rules: Rules, values: Values) -> Array:
        logs = self.emulator(jnp.array(rules), values.get(EMULATOR_ERROR)) @ _UNMIXED
        return jnp.exp(logs) * _units(rules)

    def run_many(
        self, schedule: Schedule, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        """The emulator is never extrapolated.

        A value set outside its box is refused. A draw near the edge that an intervention carries
        over it is nobody's mistake, so the mean field runs that one.
        """
        box = self.emulator.box
        beyond = np.zeros(len(schedule.values["safe_goal"]), bool)
        for values in schedule.stages:
            for name, (low, high) in box.ranges.items():
                outside = (values[name] < low) | (values[name] > high)
                if outside.all() and np.ptp(values[name]) < 1e-9 * (high - low):
                    box.check({name: values[name]})
                beyond |= outside
        return _redone(super().run_many(schedule, times, outputs), beyond, schedule, times)


_ANY_GOAL = Settled(LARGEST_GOAL)


def _redone(
    outputs: dict[str, Floats], runs: Booleans, schedule: Schedule, times: Floats
) -> dict[str, Floats]:
    """With these runs made again by the mean field."""
    if not runs.any():
        return outputs
    again = _ANY_GOAL.run_many(jax.tree.map(lambda each: each[runs], schedule), times, [*outputs])
    mended = {name: output.copy() for name, output in outputs.items()}
    for name, output in mended.items():
        output[runs] = again[name]
    return mended


def settled_equations(region: Region, stored: Emulator | None, *, emulated: bool) -> FitEquations:
    reach = {name: (value, value) for name, value in region.fixed.items()} | dict(region.reach)
    if not emulated:
        # With no box to truncate it, the goal goes wherever its prior allows.
        prior = region.priors.get("safe_goal")
        exact = Settled(min(prior.support[1], LARGEST_GOAL) if prior else reach["safe_goal"][1])
        return FitEquations(exact, exact, notices=untyped([_NOTE]))
    emulator = stored or emulator_over(box_holding(reach))
    equations = Emulated(emulator)
    return FitEquations(equations, equations, emulator, notices=untyped([_NOTE]))


def box_holding(reach: Mapping[str, tuple[float, float]]) -> Box:
    """The usual box, widened where `reach` goes beyond it."""
    ends = [
        (min(usual[0], reach.get(name, usual)[0]), max(usual[1], reach.get(name, usual)[1]))
        for name, usual in _USUAL_RANGES._asdict().items()
    ]
    low, high = zip(*ends, strict=True)
    return Box(Rules._fields, low, high, tuple(name in _ON_LOG_SCALE for name in Rules._fields))


def emulator_over(box: Box) -> Emulator:
    if box == box_holding({}) and (shipped := shipped_emulator()).is_file():
        return Emulator.from_bytes(shipped.read_bytes())
    return trained_over(box)


def shipped_emulator() -> Traversable:
    """The file for the usual box. It is named after the equations, so a stale one is not found."""
    return files(__package__) / "emulator.npz"


def trained_over(box: Box) -> Emulator:
    regimes = regimes_for(box.ranges["safe_goal"][1])

    @Program
    def logs(inputs: Array) -> Array:
        rules = Rules(*inputs.T)
        return jnp.log(jnp.array(settled_rates(rules, regimes)) / _units(rules)).T @ _MIXED

    def run(inputs: Floats) -> Floats:
        return np.asarray(logs(np.resize(inputs, (_CHUNK, inputs.shape[1]))))[: len(inputs)]

    return train_emulator(
        run,
        box,
        runs=_RUNS,
        seed=0,
        cache_key=_sources(),
        logs=True,
        width=_WIDTH,
        steps=_STEPS,
        chunk=_CHUNK,
    )


def _sources() -> str:
    names = "rules.py", "mean_field.py", "settled.py"
    return digest(*((files(__package__) / name).read_text("utf-8") for name in names))


def _units(rules: Rules) -> Array:
    """The plain factors of each rate, which the emulator then need not learn."""
    tasks = rules.efficiency / rules.mean_workload
    return jnp.array([tasks, tasks * rules.constraint_probability, rules.efficiency])
