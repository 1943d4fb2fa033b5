"""A user's own model, from a function or a file. Nothing here loads JAX."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calibrate._core.arrays import Floats
from calibrate._core.distributions import parse_prior
from calibrate._core.errors import InputError, unknown
from calibrate._core.notices import tell
from calibrate.model.definition import Lever, Model, Options, Parameter
from calibrate.model.table import Axis
from calibrate.settings.study import StudySettings
from calibrate.settings.study_file import check_keys
from calibrate.simulators import SYSTEM_DYNAMICS, notice
from calibrate.simulators.function import Function
from calibrate.simulators.observing import Observer
from calibrate.simulators.source import read_source
from calibrate.simulators.stock_and_flow import StockAndFlow, files_read
from calibrate.simulators.trial import Trial, try_out, why_not_midway
from calibrate.simulators.user_model import UserModel, clock_of
from calibrate.simulators.vectors import by_element

if TYPE_CHECKING:
    from calibrate.model.equations import Equations

_MODEL_KEYS = ("title", "caveats", "times", "parameters", "levers", "observe", "objective")


def load_model(settings: StudySettings, folder: Path) -> Model:
    """The model that `settings.model` names, from `folder`. This runs the user's code."""
    path, function = _locate(settings, folder)
    if path.suffix.lower() not in SYSTEM_DYNAMICS:
        return _model(Function((read_source(path), function), settings), settings)
    file = StockAndFlow(path, settings)
    tell(*file.notices)
    return _model(file, settings)


def model_from_function(function: Callable[..., Any], settings: StudySettings) -> Model:
    """The model of a function that was passed from Python."""
    return _model(Function(function, settings), settings)


def as_model(function: Callable[..., Any], **keys: Any) -> Model:
    """A function as a model that a package can offer.

    Parameters
    ----------
    function : function
        As a study takes it.
    **keys
        The study's keys `title`, `caveats`, `times`, `parameters`, `levers`, `observe` and
        `objective` (to minimise), which become the model's defaults.

    Returns
    -------
    Model
        To be named in the entry-point group `calibrate.models`.

    Examples
    --------
    >>> from calibrate.custom import as_model
    >>> def decay(t, start=10.0, half_life=2.0):
    ...     return {"hazards": start * 0.5 ** (t / half_life)}
    >>> model = as_model(decay, times=[0, 1, 2])
    """
    name = getattr(function, "__name__", "function")
    for key in keys:
        if key not in _MODEL_KEYS:
            raise unknown("key", key, _MODEL_KEYS, name)
    settings = check_keys({**keys, "model": name}, name)
    if settings.objective.maximize or settings.objective.cost_per_case:
        raise InputError(f"{name}, objective: only minimize and over belong to a model")
    model = model_from_function(function, settings)
    settings = by_element(settings, [each.name for each in model.parameters])

    def stated(parameter: Parameter) -> Parameter:
        given = settings.parameters.get(parameter.name)
        if isinstance(given, dict):
            prior = parse_prior(given, f"{name}, {parameter.name}").within(*parameter.bounds)
            return replace(parameter, prior=prior, reason="")
        if isinstance(given, float):
            return replace(parameter, default=given, prior=None)
        return parameter

    for given in settings.parameters:
        model.parameter(given, f"{name}, parameters")
    return replace(
        model,
        parameters=tuple(map(stated, model.parameters)),
        outputs=tuple(
            replace(output, over=settings.objective.over or output.over) for output in model.outputs
        ),
        caveats=(*settings.caveats, *model.caveats),
        with_data=None,
    )


def source_files(settings: StudySettings, folder: Path) -> list[Path]:
    """The model's file, then those beside it that it imports or reads. This runs nothing."""
    path, _ = _locate(settings, folder)
    return files_read(path) if path.suffix.lower() in SYSTEM_DYNAMICS else read_source(path).paths


def _locate(settings: StudySettings, folder: Path) -> tuple[Path, str]:
    file, _, function = settings.model.rpartition(":")
    if not file.lower().endswith(".py"):
        file, function = settings.model, ""
    return folder / Path(file).expanduser(), function


def _model(own: UserModel, settings: StudySettings) -> Model:
    times = _times(own, settings)
    settings = by_element(settings, [each.name for each in own.parameters])
    observer = Observer(own, settings.observe, tuple(settings.parameters), settings.start)
    parameters = own.parameters + observer.parameters()
    trial = _trial(own, settings, times, parameters)
    for name in settings.observe:
        if name not in trial.outputs:
            raise unknown(f"output of {own.name}", name, trial.outputs, "[observe]")
    notices = list(own.notices)
    undated = settings.levers or any(
        (each.set or each.scale or each.shift) and each.start is None
        for each in settings.interventions
    )
    if own.timed and undated:
        notices.append(notice("undated_interventions"))
    wanted = [settings.objective.minimize, settings.objective.maximize, *settings.observe]
    return Model(
        name=own.name,
        title=settings.title or own.name,
        parameters=parameters,
        outputs=tuple(own.output(name) for name in trial.outputs),
        objective=next(
            name for name in [*wanted, *trial.outputs] if name and name in trial.outputs
        ),
        times=times,
        layout=observer.layout(),
        equations=_LazySimulator(own, trial),
        observe=observer,
        levers=_levers(own, settings),
        interventions_start="always",
        factors="all",
        caveats=tuple(each.placed for each in notices),
        inputs=own.inputs,
        with_data=partial(_with_data, own, settings),
        why_not_midway=partial(why_not_midway, own, trial),
    )


def _with_data(
    own: UserModel,
    settings: StudySettings,
    axis: Axis,
    inputs: Mapping[str, tuple[Floats, Floats]],
) -> Model:
    return _model(own.on(clock_of(settings.start, axis, inputs)), settings)


def _trial(
    own: UserModel,
    settings: StudySettings,
    times: tuple[float, ...],
    parameters: tuple[Parameter, ...],
) -> Trial:
    try:
        # A compiled file's outputs are known, and a whole run without JAX may be slow.
        return try_out(own, settings, times[:1] if own.is_compiled else times)
    except InputError:
        # A misspelt name is the likelier cause. Otherwise the engine checks the names, as it has
        # parameters of its own, such as a trend's.
        for name in settings.parameters:
            _require_known(name, [each.name for each in parameters], own, "[parameters]")
        raise


def _times(own: UserModel, settings: StudySettings) -> tuple[float, ...]:
    if settings.times is None:
        return own.times
    if not own.timed:
        raise InputError(
            f"times: {own.name} takes no times; remove them, or make t its first argument"
        )
    for earlier, later in pairwise(settings.times):
        if later <= earlier:
            raise InputError(f"times: {later:g} follows {earlier:g}; they must rise")
    if settings.times[0] < own.earliest:
        raise InputError(
            f"times: {settings.times[0]:g} is before the model starts; "
            f"use {own.earliest:g} or later"
        )
    return tuple(settings.times)


def _levers(own: UserModel, settings: StudySettings) -> tuple[Lever, ...]:
    levers = []
    for name, lever in settings.levers.items():
        _require_known(name, [each.name for each in own.parameters], own, "[levers]")
        low, high = lever.ends(name)
        if whole := name in own.rounded:
            low, high = float(math.ceil(low)), float(math.floor(high))
            if low >= high:
                raise InputError(
                    f"[levers.{name}]: {name} is an int, and its range holds fewer than two whole "
                    "numbers; widen it"
                )
        levers.append(Lever(name, low, high, lever.safe, lever.label, lever.examples, whole=whole))
    return tuple(levers)


def _require_known(name: str, known: Collection[str], own: UserModel, place: str) -> None:
    if name not in known:
        raise unknown(f"parameter of {own.name}", name, known, place)


@dataclass(frozen=True, eq=False)
class _LazySimulator:
    """Chooses the model's simulator once, when its equations are first asked for."""

    own: UserModel
    trial: Trial

    def __call__(self, options: Options) -> Equations:
        return self._equations

    @cached_property
    def _equations(self) -> Equations:
        from calibrate.simulators.jax_simulator import choose_simulator

        return choose_simulator(self.own, self.trial)
