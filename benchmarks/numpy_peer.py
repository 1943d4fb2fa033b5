"""The models in vectorised NumPy, and the game by `solve_ivp`."""

from types import SimpleNamespace
from unittest import mock

import numpy as np
from calibrate.models.climate import flows
from calibrate.models.contagion import mean_field, rules
from calibrate.models.supervision import game
from scipy import special
from scipy.integrate import solve_ivp

_GRID = np.linspace(0, 5, 11)
_LEADING = [0.105, 0.127, 0.253, 0.262, 0.31, 0.445, 0.541, 0.62, 0.773, 0.917, 0.956]
_MANAGEMENT = [0.624, 0.616, 0.371, 0.472, 0.253, 0.406, 0.1, 0.332, 0.035, 0.031, 0.035]


def _graph(x, points):
    ends, heights = points
    return np.interp(x, np.linspace(*ends, len(heights)), heights)


def climate_cost(values, months):
    """[run, month]. The drivers are the model's own code, run on NumPy."""
    with mock.patch.multiple(flows, jnp=np, graph=_graph):
        leading_sum, management_mean, *_ = flows.drivers(values, flows.paper_answers(), {})
    one = np.ones_like(leading_sum)
    lead, manage, extent, frequency, cost = 0.2 * one, 0.01 * one, one, one, one
    costs = [cost]
    for step in range(1, 4 * months + 1):
        both = lead * manage
        growth = manage * np.log(manage) / management_mean * (1 / extent + 1 / lead + 1 / frequency)
        incidents = 0.6065 * np.exp(-1 / (frequency * (lead + manage))) + both / (lead + manage)
        lead, manage, extent, frequency, cost = (
            lead + 0.25 * np.interp(leading_sum / (both * extent * frequency), _GRID, _LEADING),
            manage + 0.25 * np.interp(growth, _GRID, _MANAGEMENT),
            extent + 1.125 * both / extent,
            frequency + 0.25 * incidents,
            cost + 0.25 / (lead * cost),
        )
        if step % 4 == 0:
            costs.append(cost)
    return np.stack(costs, axis=1)


def _game_rates(_, state, cost, gap_1, gap_2, fine_1, fine_2):
    x, y1, y2 = state
    u1, u2 = 1 - y1, 1 - y2
    p1, p2 = fine_1 * (1 + u1), fine_2 * (1 + u2)
    return np.array(
        [
            x * (1 - x) * (u1 * p1 + u2 * p2 - cost),
            y1 * u1 * (x * (p1 + u2 * p2) - gap_1),
            y2 * u2 * (x * (p2 + u1 * p1) - gap_2),
        ]
    )


def _stakes(values):
    gaps = values["gap_1"], values["gap_2"]
    return values["supervision_cost"], *gaps, values["k_1"] * gaps[0], values["k_2"] * gaps[1]


def game_by_runge_kutta(values, years, step):
    """Noncompliance under the dynamic penalty, [run, year]."""
    stakes = _stakes(values)
    state = np.full((3, len(stakes[0])), 0.5)
    kept = [state]
    for _ in range(years):
        for _ in range(round(1 / step)):
            a = _game_rates(0, state, *stakes)
            b = _game_rates(0, state + step / 2 * a, *stakes)
            c = _game_rates(0, state + step / 2 * b, *stakes)
            state = state + step / 6 * (a + 2 * (b + c) + _game_rates(0, state + step * c, *stakes))
        kept.append(state)
    return 1 - np.stack(kept, axis=2)[1:].mean(axis=0)


def game_by_solve_ivp(values, years, tolerance):
    times = np.arange(years + 1.0)
    runs = [
        solve_ivp(
            _game_rates,
            (0, years),
            [0.5] * 3,
            t_eval=times,
            args=stakes,
            rtol=tolerance,
            atol=tolerance / 100,
        )
        for stakes in zip(*_stakes(values), strict=True)
    ]
    failed = np.full(len(times), np.inf)
    return np.array([1 - run.y[1:].mean(axis=0) if run.success else failed for run in runs])


# Every output as [run, time], by each model's own arithmetic on NumPy's arrays.


def _supervision(values, experiment):
    step, stakes, state = (
        experiment.equations.step,
        game.stakes_of(values),
        game.initial_state(values),
    )
    path = [state]
    for _ in range(round(experiment.times[-1] / step)):
        path.append(state := game.advance(game.RUNGE_KUTTA, state, stakes, step))
    states = np.array(path)[np.rint(experiment.times / step).astype(int)].transpose(1, 0, 2)
    return {name: output(tuple(states), values).T for name, output in game.OUTPUTS.items()}


def _climate(values, experiment):
    step, one = experiment.equations.step, np.ones_like(values["leading_0"])
    with mock.patch.multiple(flows, jnp=np, graph=_graph):
        drivers = flows.drivers(values, flows.paper_answers(), {})
        path = [flows.Stocks(values["leading_0"], values["management_0"], one, one, one)]
        for _ in range(round(experiment.times[-1] / step)):
            path.append(flows.advance(path[-1], drivers, step))
        kept = np.array(path)[np.rint(experiment.times / step).astype(int)]
        stocks = flows.Stocks(*kept.transpose(1, 0, 2))
        outputs = stocks._asdict() | flows.indicators(stocks, drivers)._asdict()
    return {name: np.broadcast_to(each, stocks[0].shape).T for name, each in outputs.items()}


def _scan(step, state, inputs):
    outputs = []
    for each in inputs:
        state, output = step(state, each)
        outputs.append(output)
    return state, np.array(outputs).swapaxes(0, 1)


def _contagion(values, experiment):
    given, weeks = rules.rules_of(values), experiment.times.astype(int)
    jax = SimpleNamespace(checkpoint=lambda same, **_: same)
    lax = SimpleNamespace(scan=_scan, erf=special.erf)
    with mock.patch.multiple(mean_field, jnp=np, lax=lax, jax=jax):
        regimes, reading = mean_field.regimes_for(2.0), rules.READINGS[rules.DEFAULT_READING]
        rates = mean_field.weekly_rates(lambda _: given, weeks[-1], regimes, reading)
    outputs = rules.outputs_of(rules.Rates(*(each[weeks - 1] for each in rates)), given)
    return {name: each.T for name, each in outputs.items()}


OUTPUTS = {"climate": _climate, "contagion": _contagion, "supervision": _supervision}
