"""The ways of running a user's program: traced by JAX where it can be, or else call by call."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from calibrate.arrays import Array, Floats, Integers, Values
from calibrate.custom.function import Function
from calibrate.custom.program import Program, contained, seed_globally, show
from calibrate.custom.trial import Noise, Trial, find_noise
from calibrate.equations import Equations, FitEquations, Region, Schedule
from calibrate.errors import InputError
from calibrate.numerics import jax, jnp
from calibrate.progress import log
from calibrate.settings import StudySettings

if TYPE_CHECKING:
    from calibrate.inference.emulator import Emulator

# The seeds whose mean stands for a stochastic model.
MEAN_SEEDS = 32


def choose_equations(
    program: Program, trial: Trial, settings: StudySettings, varied: Collection[str]
) -> Equations:
    plain = Called(program, tuple(trial.outputs), find_noise(program, trial), settings)
    chosen = plain
    if isinstance(program, Function) and not (plain.stochastic or program.rounded & {*varied}):
        chosen = _traced(plain, trial, varied, program.rounded) or plain
    log.info("%s", chosen.route())
    return chosen


class Called(Equations):
    """Calls the program once a run, and fits through an emulator."""

    threadsafe = False

    def __init__(
        self, program: Program, outputs: tuple[str, ...], noise: Noise, settings: StudySettings
    ) -> None:
        self.program, self.outputs, self.noise, self.settings = program, outputs, noise, settings
        self.names = tuple(parameter.name for parameter in program.parameters)
        self.stochastic = self.always_noisy = noise != "none"
        self.chunk = max(program.chunk // 8, 1) if self.stochastic else program.chunk
        self.samples, self.step = program.samples, program.step

    def route(self) -> str:
        kind = {
            "none": "cannot be differentiated by JAX, so it is run as it is",
            "argument": "is stochastic, so runs that are compared share their seeds",
            "global": "draws from the global random state, which is seeded before each run",
        }[self.noise]
        return f"{self.program.name} {kind}, and a fit uses an emulator of it."

    def run_many(
        self, schedule: Schedule, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        values = self.constant(schedule)
        seeds = np.zeros(len(values[self.names[0]]), dtype=np.int64)
        count = MEAN_SEEDS if self.stochastic else 1
        total = self.calls(values, seeds, times, outputs)
        for seed in range(1, count):
            for name, result in self.calls(values, seeds + seed, times, outputs).items():
                total[name] += result
        return {name: result / count for name, result in total.items()}

    def run_noisy(self, values: Values, seeds: Integers, times: Floats) -> dict[str, Floats]:
        if not self.stochastic:
            return super().run_noisy(values, seeds, times)
        return self.calls(values, seeds, times, self.outputs)

    def calls(
        self, values: Values, seeds: Integers, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        """[run, time], with NaN for a run that raised."""
        results = {name: np.full((len(seeds), len(times)), np.nan) for name in outputs}
        rows = np.column_stack([np.broadcast_to(values[name], len(seeds)) for name in self.names])
        with contained():
            for run, (row, seed) in enumerate(zip(rows.tolist(), seeds.tolist(), strict=True)):
                try:
                    result = self._once(row, times, seed, outputs)
                except (Exception, SystemExit):
                    continue
                for name in outputs:
                    results[name][run] = result[name]
        return results

    def why_failed(self, values: Mapping[str, float], times: Floats) -> str:
        row = [float(values[name]) for name in self.names]
        with contained():
            for seed in range(MEAN_SEEDS if self.stochastic else 1):
                try:
                    result = self._once(row, times, seed, self.outputs)
                except (Exception, SystemExit) as error:
                    return self.program.describe_error(error)
                for name, output in result.items():
                    for index in np.flatnonzero(~np.isfinite(output)):
                        when = f" at time {times[index]:g}" if len(output) > 1 else ""
                        return f'"{name}" was {output[index]}{when}'
        return "it fails with some seeds only" if self.stochastic else "it ran when tried again"

    def halved(self) -> Equations | None:
        program = self.program.halved()
        return Called(program, self.outputs, self.noise, self.settings) if program else None

    def for_fit(self, region: Region, stored: Emulator | None = None) -> FitEquations:
        from calibrate.custom.emulation import emulated_fit

        if stored is None:
            self.require_causal(region)
        return emulated_fit(self, region, stored)

    def constant(self, schedule: Schedule) -> Values:
        if schedule.changes:
            raise InputError(
                f"the parameters of {self.program.name} cannot change midway; remove `from`, "
                "or write the change into the model as a function of time"
            )
        return schedule.values

    def require_causal(self, region: Region) -> None:
        """A forecast adds times, which must not change the outputs that were fitted."""
        if not self.program.timed or self.stochastic:
            return
        middle = {name: float(prior.quantile(0.5)) for name, prior in region.priors.items()}
        values = {name: (dict(region.fixed) | middle)[name] for name in self.names}
        times, seed = region.times, np.zeros(1, dtype=np.int64)
        longer = np.append(times, times[-1] + (np.ptp(times) / 2 or 1.0))
        before, after = (self.calls(values, seed, each, region.outputs) for each in (times, longer))
        for name in region.outputs:
            fitted, extended = before[name][0], after[name][0]
            # A solver's own tolerance may move its steps, and so its outputs a little.
            if np.abs(extended[:-1] - fitted).max() > 0.01 * np.abs(fitted).max():
                raise InputError(
                    f'{self.program.place}: "{name}" at the data\'s times changes when later '
                    f"times are added (at {show(values)}), so a forecast would not continue the "
                    "fit; do not use the end, mean or length of t"
                )

    def _once(
        self, row: list[float], times: Floats, seed: int, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        if self.noise == "global":
            seed_globally(seed)
        return self.program.run(dict(zip(self.names, row, strict=True)), times, seed, outputs)


class Traced(Called):
    """A function that JAX can compile. Those `held`, such as a loop's length, are compiled in."""

    threadsafe = True

    def __init__(self, plain: Called, held: Mapping[str, float], jax_times: bool) -> None:
        super().__init__(plain.program, plain.outputs, plain.noise, plain.settings)
        self.held, self.jax_times = held, jax_times
        self.chunk = Equations.chunk
        self.differentiable = True

    def route(self) -> str:
        if self.differentiable:
            return f"{self.program.name} is compiled and differentiated by JAX."
        return (
            f"{self.program.name} is compiled by JAX but has no finite gradient, "
            "so a fit uses an emulator of it."
        )

    def run(self, schedule: Schedule, times: Floats) -> dict[str, Array]:
        given = self.constant(schedule)
        values = {name: self.held.get(name, given[name]) for name in self.names}
        argument: Array = jnp.asarray(times) if self.jax_times else times
        with contained():
            result = self.program.call(values, argument, 0, None)
        return {
            name: jnp.broadcast_to(jnp.ravel(jnp.asarray(result[name], float)), len(times))
            for name in self.outputs
        }

    def run_many(
        self, schedule: Schedule, times: Floats, outputs: Sequence[str]
    ) -> dict[str, Floats]:
        values = {name: self.constant(schedule)[name] for name in self.names}
        if all(np.all(values[name] == value) for name, value in self.held.items()):
            try:
                return Equations.run_many(self, Schedule(values), times, outputs)
            # A function may fail at these times alone. Plain calls then say where and why.
            except Exception:
                pass
        return super().run_many(schedule, times, outputs)

    def for_fit(self, region: Region, stored: Emulator | None = None) -> FitEquations:
        moved = any(region.fixed.get(name) != value for name, value in self.held.items())
        if moved or stored is not None or not self.differentiable:
            return super().for_fit(region, stored)
        self.require_causal(region)
        return FitEquations(self, self, notes=(self.route(),))


def _traced(
    plain: Called, trial: Trial, varied: Collection[str], rounded: Collection[str]
) -> Traced | None:
    """None where JAX cannot trace the function, or traces it to other numbers."""

    def traces(equations: Traced) -> bool:
        try:
            jax.eval_shape(lambda values: equations.run(Schedule(values), trial.times), values)
        except (Exception, SystemExit):
            return False
        return True

    values = dict(trial.values)
    steady = {name: value for name, value in values.items() if name not in varied}
    for jax_times in (False, True):
        traced = Traced(plain, {name: values[name] for name in rounded}, jax_times)
        if traces(traced):
            break
        traced = Traced(plain, steady, jax_times)
        if 0 < len(steady) < len(values) and traces(traced):
            for name in (name for name in steady if name not in rounded):
                fewer = {other: value for other, value in traced.held.items() if other != name}
                if traces(candidate := Traced(plain, fewer, jax_times)):
                    traced = candidate
            break
    else:
        return None

    def outputs(free: Mapping[str, Array]) -> Any:
        return traced.run(Schedule(values | dict(free)), trial.times)

    free = {name: jnp.asarray(values[name]) for name in varied if name in values}
    try:
        compiled = jax.jit(outputs)(free)
    except Exception:
        return None
    for name, expected in trial.outputs.items():
        slack = 1e-6 * np.abs(expected[np.isfinite(expected)]).max(initial=0)
        if not np.allclose(compiled[name], expected, rtol=1e-6, atol=slack, equal_nan=True):
            return None
    observed = list(plain.settings.observe)
    try:
        slopes = jax.jit(
            jax.grad(lambda free: sum((outputs(free)[name].sum() for name in observed), 0.0))
        )(free)
        finite = all(np.isfinite(trial.outputs[name]).all() for name in observed)
        traced.differentiable = not finite or all(map(np.isfinite, slopes.values()))
    except Exception:
        traced.differentiable = False
    return traced
