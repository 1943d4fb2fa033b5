"""A neural network that emulates the mean field's settled rates, since a fit needs many of them."""

import math
from collections.abc import Callable, Mapping
from importlib.resources import files

import jax.numpy as jnp
import numpy as np

from calibrate._core.arrays import Array, Floats
from calibrate._core.files import cached, digest
from calibrate._core.programs import Program
from calibrate._core.progress import bar
from calibrate._core.workers import parallel_map
from calibrate.model.emulators.emulator import (
    Emulator,
    TrainingDomain,
    design,
    emulate,
    held_out_count,
)

from .mean_field import regimes_for, settled_rates
from .rules import READINGS, USUAL_GOAL, Rates, Rules

# Each reading's emulator of the usual domain. `python -m benchmarks.train_emulator` makes them.
SHIPPED = {
    name: files(__package__) / f"emulator_{name}.npz"
    for name, reading in READINGS.items()
    if not reading.printed
}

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
# A part of the cache's key: raise it when training changes.
_VERSION = 4
_CHUNK = 64
# The network weighs its outputs alike, but the logarithm of the routine ratio varies 25 times as
# much as the other two. With it added to them, all the effort goes to it.
_MIXED = np.array([[1.0, 1.0, 1.0], [0.0, 4.0, 0.0], [0.0, 0.0, 8.0]])
_UNMIXED = np.linalg.inv(_MIXED)


def emulated_rates(emulator: Emulator, rules: Rules, error: Array | None) -> Rates:
    """One run's settled rates, with the emulator's error at these standard normal scores."""
    logs = emulator(jnp.array(rules), error) @ _UNMIXED
    return Rates(*(jnp.exp(logs) * _units(rules)))


def domain_holding(reach: Mapping[str, tuple[float, float]]) -> TrainingDomain:
    """The usual domain, widened where `reach` goes beyond it."""
    ends = [
        (min(usual[0], reach.get(name, usual)[0]), max(usual[1], reach.get(name, usual)[1]))
        for name, usual in _USUAL_RANGES._asdict().items()
    ]
    low, high = zip(*ends, strict=True)
    return TrainingDomain(
        Rules._fields, low, high, tuple(name in _ON_LOG_SCALE for name in Rules._fields)
    )


def emulator_over(domain: TrainingDomain, reading: str) -> Emulator:
    """The shipped emulator for the usual domain, and one trained and cached for any other."""
    if domain == domain_holding({}):
        return Emulator.from_bytes(SHIPPED[reading].read_bytes())
    return trained_over(domain, reading)


def trained_over(domain: TrainingDomain, reading: str) -> Emulator:
    """Trains an emulator, unless the cache has one of these equations over this domain."""
    targets = training_targets(domain, reading)

    def make() -> bytes:
        rng, held_out = np.random.default_rng(0), held_out_count(_RUNS)
        inputs = domain.from_unit(design(len(domain.names), _RUNS - held_out, held_out, rng))
        parts = []
        with bar("Running the model for its emulator", _RUNS) as advance:
            for part in parallel_map(targets, np.split(inputs, _RUNS // _CHUNK), remote=False):
                parts.append(part)
                advance(len(part))
        outputs = np.concatenate(parts)
        return emulate(domain, inputs, outputs, held_out, rng, "network", logs=True).to_bytes()

    key = repr((_VERSION, domain, fingerprint(targets, domain)))
    return Emulator.from_bytes(cached("emulators", key, make))


def training_targets(domain: TrainingDomain, reading: str) -> Callable[[Floats], Floats]:
    """What the network learns from the mean field: [run, output] for [run, input]."""
    regimes = regimes_for(domain.ranges["safe_goal"][1])

    @Program
    def logs(inputs: Array) -> Array:
        rules = Rules(*inputs.T)
        rates = settled_rates(rules, regimes, READINGS[reading])
        return jnp.log(jnp.array(rates) / _units(rules)).T @ _MIXED

    def targets(inputs: Floats) -> Floats:
        # Whole chunks, so that one compilation serves every call.
        chunks = np.resize(inputs, (math.ceil(len(inputs) / _CHUNK), _CHUNK, inputs.shape[1]))
        return np.concatenate([logs(chunk) for chunk in chunks])[: len(inputs)]

    return targets


def fingerprint(targets: Callable[[Floats], Floats], domain: TrainingDomain) -> str:
    """Names the equations by their values at a few fixed points, short of round-off."""
    points = np.random.default_rng(0).uniform(-1, 1, (_CHUNK, len(domain.names)))
    return digest(targets(domain.from_unit(points)).round(7).tobytes())


def _units(rules: Rules) -> Array:
    """The plain factors of each rate, which the emulator then need not learn."""
    tasks = rules.efficiency / rules.mean_workload
    return jnp.array([tasks, tasks * rules.constraint_probability, rules.efficiency])
