"""Each piece beside its peer, on one problem and to one accuracy. `make bench` runs this.

Name parts to run only those: python -m benchmarks.speed designs studies
Those on real files look for them in the folders of CALIBRATE_REAL_DATA.
"""

import sys
from functools import partial

import numpy as np

import calibrate
from benchmarks import agents_speed, budget, growth, numpy_peer, samplers, sobol_studies, waiting
from benchmarks.scoreboard import Scoreboard, fastest, in_turns, on_cores, run_parts, timed_process
from calibrate._core.workers import parallel_map
from calibrate.model.equations import Schedule
from calibrate.sensitivity import sobol as sobol_estimator
from calibrate.sensitivity.experiment import ModelExperiment
from calibrate.settings.study import Sampling


def designs(board: Scoreboard) -> None:
    """On one core, in a process of its own."""
    figures = timed_process(
        [sys.executable, "-c", f"import {__spec__.name} as s; s.runs_a_second()"], 1
    )
    for line in (each for each in figures.output.splitlines() if each.count("|") == 3):
        what, ours, theirs, bar = line.split("|")
        what, ratio = f"{what}: runs a second", float(ours) / float(theirs)
        detail = f"{float(ours):,.0f} against {float(theirs):,.0f}"
        if bar:
            board.at_least(what, ratio, float(bar), detail)
        else:
            print(f"     {what}: {ratio:.3g} ({detail})")


def _design(model, blocks):
    experiment = ModelExperiment(calibrate.Study(model))
    unit = sobol_estimator.design(len(experiment.factors), 0, blocks, 0, True)
    values = experiment._values(unit.reshape(-1, unit.shape[-1]))
    output = experiment.columns[experiment.focus].output
    times = np.arange(experiment.times[-1] + 1)

    def ours(some):
        return experiment.equations.run_many(Schedule(some), times, [output])[output]

    return experiment, values, int(times[-1]), ours


def _speeds(experiment, values, ours, peer):
    """Runs a second: ours in a design's pieces, and NumPy's in whichever batches suit it best."""
    count = len(next(iter(values.values())))

    def in_batches(work, size):
        for at in range(0, count, size):
            work({name: each[at : at + size] for name, each in values.items()})

    own, *theirs = in_turns(
        partial(in_batches, ours, experiment.rows_per_call),
        *(partial(in_batches, peer, size) for size in (2048, 8192, count)),
    )
    return count / own, count / min(theirs)


def runs_a_second() -> None:
    experiment, values, years, ours = _design("supervision", 4096)
    result = ours(values)

    def runge_kutta(some):
        return numpy_peer.game_by_runge_kutta(some, years, experiment.equations.step)

    np.testing.assert_allclose(runge_kutta(values), result, atol=1e-9)
    speed, theirs = _speeds(experiment, values, ours, runge_kutta)
    print(f"supervision, over NumPy|{speed}|{theirs}|4")
    few = {name: each[:4096:64] for name, each in values.items()}
    exact = numpy_peer.game_by_solve_ivp(few, years, 1e-11)
    error = np.abs(result[:4096:64] - exact).max()
    # The loosest tolerance that is as accurate as ours.
    tolerance = next(
        each
        for each in 10.0 ** -np.arange(2, 11)
        if np.abs(numpy_peer.game_by_solve_ivp(few, years, each) - exact).max() <= error
    )
    seconds = fastest(lambda: numpy_peer.game_by_solve_ivp(few, years, tolerance))
    print(f"supervision, over solve_ivp at {tolerance:g}|{speed}|{len(exact) / seconds}|300")

    experiment, values, months, ours = _design("climate", 4096)

    def euler(some):
        return numpy_peer.climate_cost(some, months)

    np.testing.assert_allclose(euler(values), ours(values), rtol=1e-9)
    speed, theirs = _speeds(experiment, values, ours, euler)
    print(f"climate, over NumPy|{speed}|{theirs}|")


def agents(board: Scoreboard) -> None:
    board.at_least("agents' worker-days a second, over Python objects", agents_speed.measure(), 50)


def cores(board: Scoreboard) -> None:
    """With a control, since two virtual cores often share one real one."""
    posterior, fitter = samplers.compiled("inspections")
    calibrate.sobol("supervision", 1024)
    _, values, _, runs = _design("supervision", 512)
    works = {
        "chains": lambda: fitter.fit(posterior.problem, 1, Sampling(draws=4000, attempts=1)),
        "designs": lambda: calibrate.sobol("supervision", 4096),
    }

    def control():
        list(parallel_map(runs, [values] * 16))

    for what, work in works.items():
        slow, fast, *own = in_turns(
            *(partial(on_cores, count, each) for each in (work, control) for count in (1, 2))
        )
        detail = (
            f"{fast:.1f} s against {slow:.1f} s; "
            f"work that shares nothing gains {own[0] / own[1]:.2f} here"
        )
        board.at_least(f"two cores over one, {what}", slow / fast, 1.6, detail)


if __name__ == "__main__":
    parts = (
        budget.many_sites,
        *(waiting.command, waiting.running, waiting.eighty_sites),
        *(growth.audits, growth.firms, growth.inspections),
        *(sobol_studies.studies, samplers.scan_and_nutpie),
        *(designs, agents, cores),
    )
    run_parts({each.__name__: each for each in parts})
