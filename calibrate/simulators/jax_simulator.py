"""The simulator that JAX compiles, and the choice between it and the black box."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Self

import numpy as np

from calibrate._core.arrays import Array, Floats, Integers, Values
from calibrate._core.notices import Notice, tell
from calibrate._core.numerics import jax, jnp
from calibrate._core.programs import Program
from calibrate.model.emulators.emulator import Emulator
from calibrate.model.equations import Batching, Equations, FitEquations, Region, Schedule
from calibrate.settings.study import StudySettings
from calibrate.simulators import notice
from calibrate.simulators.black_box import BlackBox, StochasticBlackBox
from calibrate.simulators.function import Function
from calibrate.simulators.method import fit_equations
from calibrate.simulators.simulator import Simulator, count_runs
from calibrate.simulators.stock_and_flow import StockAndFlow
from calibrate.simulators.trial import Trial, is_stochastic
from calibrate.simulators.user_model import UserModel

# Nodes of a file's graph.
_LARGE = 20_000


class JaxSimulator(Simulator):
    """Runs the model in compiled batches, and leaves to its black box the runs that cannot be.

    The `static` parameters, such as a loop's length or a delay's order, are compiled in.
    """

    def __init__(
        self, black_box: BlackBox, static: Mapping[str, float], *, differentiable: bool = True
    ) -> None:
        super().__init__(black_box.model, black_box.trial, black_box.settings)
        self.black_box, self.static = black_box, static
        self.differentiable = differentiable
        self.batching = Batching(self.model.chunk) if self.model.is_compiled else Batching()
        self._told: set[Notice] = set()

    @property
    def key(self) -> str | None:
        return self.model.key

    def with_model(self, model: UserModel) -> Self:
        black_box = self.black_box.with_model(model)
        return type(self)(black_box, self.static, differentiable=self.differentiable)

    def run(self, schedule: Schedule, times: Floats) -> dict[str, Array]:
        values = {**self._own(schedule.values), **self.static}
        return self.model.call_in_jax(values, schedule.changes, times, self.outputs)

    def run_many(
        self, schedule: Schedule, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        if schedule.changes and isinstance(self.model, Function):
            return self.run_with_restarts(schedule, times, outputs)
        is_quick = self.model.is_quick(times) and count_runs(schedule.values) == 1
        if self.names and not is_quick and self._keeps_static(schedule.values):
            changes = tuple((date, self._own(values)) for date, values in schedule.changes)
            try:
                return super().run_many(
                    Schedule(self._own(schedule.values), changes), times, outputs
                )
            # A user's code may raise anything, and may do so at these times alone.
            except Exception as error:
                cause = self.model.describe_error(error)
                self._tell_once(
                    notice("not_traced_at_these_times", name=self.model.name, cause=cause)
                )
        return self.black_box.run_many(schedule, times, outputs)

    def run_seeded(
        self, values: Values, seeds: Integers, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        runs = {name: np.broadcast_to(values[name], len(seeds)) for name in self.names}
        if not runs:
            return self.black_box.run_seeded(values, seeds, times, outputs)
        return self.run_many(Schedule(runs), times, outputs)

    def why_failed(self, values: Mapping[str, float], times: Floats) -> str:
        return self.black_box.why_failed(values, times)

    def traceable(self, varied: Collection[str]) -> Equations:
        jumps = self.model.jumps(self.outputs)
        for names, only in ((jumps.only, True), (jumps.partly, False)):
            if jumping := sorted(names.intersection(varied)):
                self._tell_once(notice("gradient_misses_jump", parameters=jumping, only=only))
        return self.black_box.traceable(varied) if self.static.keys() & varied else self

    def at_points(self, times: Floats, outputs: Sequence[str]) -> Callable[[Array], Array]:
        def run(point: Array) -> Array:
            found = self.run(Schedule(dict(zip(self.names, point, strict=True))), times)
            return jnp.stack([found[name] for name in outputs])

        return jnp.vectorize(run, signature="(p)->(o,t)")

    def for_fit(self, region: Region, stored: Emulator | None = None) -> FitEquations:
        simulator = self if self._keeps_static(region.fixed) else self.black_box
        return fit_equations(simulator, region, stored)

    def _own(self, values: Values) -> dict[str, Array]:
        return {name: values[name] for name in self.names}

    def _keeps_static(self, values: Values) -> bool:
        return all(np.all(values.get(name) == value) for name, value in self.static.items())

    def _tell_once(self, note: Notice) -> None:
        if note not in self._told:
            self._told.add(note)
            tell(note)


def choose_simulator(model: UserModel, trial: Trial, settings: StudySettings) -> Simulator:
    """JAX where it gives the model's own numbers, and else the black box. A note says why."""
    if is_stochastic(model, trial):
        tell(notice("stochastic_simulator", name=model.name))
        return StochasticBlackBox(model, trial, settings)
    black_box = BlackBox(model, trial, settings)
    if isinstance(model, StockAndFlow) and model.is_compiled:
        tell(notice("compiled_by_jax", name=model.name, is_large=model.system.size > _LARGE))
        return JaxSimulator(black_box, model.system.structural)
    if not isinstance(model, Function):
        return black_box
    simulator, why = _try_jax(black_box, model)
    tell(why)
    return simulator


def _try_jax(black_box: BlackBox, function: Function) -> tuple[Simulator, Notice]:
    """Compiles and differentiates a function at its trial's values."""
    trial, name = black_box.trial, function.name
    if whole := function.rounded.intersection(trial.varied):
        return black_box, notice("whole_number_varied", name=name, parameter=min(whole))
    free = {
        each: jnp.asarray(value) for each, value in trial.values.items() if each in trial.varied
    }

    def outputs(free: Values) -> dict[str, Array]:
        return simulator.run(Schedule({**trial.values, **free}), trial.times)

    try:
        simulator = _with_fewest_static(black_box, function)
        compiled = Program(outputs)(free)
    except (Exception, SystemExit) as error:
        return black_box, notice("not_traced", name=name, cause=function.describe_error(error))
    for output, expected in trial.outputs.items():
        slack = 1e-6 * np.abs(expected[np.isfinite(expected)]).max(initial=0)
        if not np.allclose(compiled[output], expected, rtol=1e-6, atol=slack, equal_nan=True):
            return black_box, notice("traced_values_differ", name=name, output=output)

    observed = list(black_box.settings.observe)
    cause = ""
    try:
        total = jax.grad(lambda free: sum((outputs(free)[each].sum() for each in observed), 0.0))
        slopes = Program(total)(free)
        is_finite = all(np.isfinite(trial.outputs[each]).all() for each in observed)
        if not is_finite or all(map(np.isfinite, slopes.values())):
            return simulator, notice("compiled_by_jax", name=name, is_large=False)
    except Exception as error:
        cause = function.describe_error(error)
    no_gradient = JaxSimulator(simulator.black_box, simulator.static, differentiable=False)
    return no_gradient, notice("no_finite_gradient", name=name, cause=cause)


def _with_fewest_static(black_box: BlackBox, function: Function) -> JaxSimulator:
    """Compiles in only the parameters that have to be. Raises the first error if none will do."""
    trial = black_box.trial
    values = dict(trial.values)
    errors: list[BaseException] = []

    def traces(simulator: JaxSimulator) -> bool:
        try:
            jax.eval_shape(lambda values: simulator.run(Schedule(values), trial.times), values)
        except (Exception, SystemExit) as error:
            errors.append(error)
            return False
        return True

    # Where the study varies nothing, as for a forward function, any plain real number may be.
    elements = (name for each in function.vectors.values() for name in each)
    varied = trial.varied or values.keys() - {*function.rounded, *function.whole, *elements}
    rounded = {name: values[name] for name in function.rounded}
    for box in (black_box, black_box.with_model(function.with_jax_times())):
        if traces(simulator := JaxSimulator(box, rounded)):
            return simulator
        static = {name: value for name, value in values.items() if name not in varied}
        if 0 < len(static) < len(values) and traces(JaxSimulator(box, static)):
            for name in [name for name in static if name not in rounded]:
                fewer = {other: value for other, value in static.items() if other != name}
                if traces(JaxSimulator(box, fewer)):
                    static = fewer
            return JaxSimulator(box, static)
    raise errors[0]
