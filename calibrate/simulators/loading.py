"""A user's own model, from a function or a file. Nothing here loads JAX."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calibrate._core.arrays import Floats
from calibrate._core.distributions import parse_prior
from calibrate._core.errors import InputError, unknown
from calibrate._core.notices import log
from calibrate.model.definition import Lever, Model, Options, Parameter
from calibrate.model.table import Axis
from calibrate.settings.study import StudySettings
from calibrate.settings.study_file import check_keys
from calibrate.simulators.clock import Clock, lead_in
from calibrate.simulators.function import Function
from calibrate.simulators.observing import Observer
from calibrate.simulators.program import Program
from calibrate.simulators.pysd_run import RunByPySD
from calibrate.simulators.restart import why_not_midway
from calibrate.simulators.source import read_source
from calibrate.simulators.stock_and_flow import StockAndFlow
from calibrate.simulators.trial import Trial, try_out
from calibrate.simulators.vectors import by_element

if TYPE_CHECKING:
    from calibrate.model.equations import Equations

SYSTEM_DYNAMICS = (".mdl", ".xmile", ".stmx")
_FROM_THE_START = (
    "An intervention with no date holds from the model's first time on, so its effect is that "
    "of always having had it. One that starts now may take time to give as much."
)
_MODEL_KEYS = ("title", "caveats", "times", "parameters", "levers", "observe", "objective")


def load_model(settings: StudySettings, folder: Path) -> Model:
    """The model that `settings.model` names, from `folder`. This runs the user's code."""
    path, function = _locate(settings, folder)
    if path.suffix.lower() in SYSTEM_DYNAMICS:
        program = StockAndFlow(path, settings, _varied(settings))
        if program.system.foreign:
            program = RunByPySD(path, settings, _varied(settings))
        for warning in program.warnings:
            log.warning("%s", warning)
        return _model(program, settings)
    return _model(Function((read_source(path), function), settings, _varied(settings)), settings)


def model_from_function(function: Callable[..., Any], settings: StudySettings) -> Model:
    """The model of a function that was passed from Python."""
    return _model(Function(function, settings, _varied(settings)), settings)


def as_model(function: Callable[..., Any], **keys: Any) -> Model:
    """A function as a model that a package can offer. These study keys become its defaults."""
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
        return (
            replace(parameter, default=given, prior=None) if isinstance(given, float) else parameter
        )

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
    """The model's file, then the modules beside it that it imports. This runs nothing."""
    path, _ = _locate(settings, folder)
    return [path] if path.suffix.lower() in SYSTEM_DYNAMICS else read_source(path).paths


def _locate(settings: StudySettings, folder: Path) -> tuple[Path, str]:
    file, _, function = settings.model.rpartition(":")
    if not file.lower().endswith(".py"):
        file, function = settings.model, ""
    return folder / Path(file).expanduser(), function


def _varied(settings: StudySettings) -> set[str]:
    """The parameters that the study does not hold at one value."""
    names = {name for name, given in settings.parameters.items() if isinstance(given, dict)}
    for intervention in settings.interventions:
        names.update(intervention.set, intervention.scale, intervention.shift)
    return names | set(settings.levers)


def _model(program: Program, settings: StudySettings) -> Model:
    times = _times(program, settings)
    settings = by_element(settings, [each.name for each in program.parameters])
    observer = Observer(program, settings.observe, tuple(settings.parameters), settings.start)
    parameters = program.parameters + observer.parameters()
    trial = _trial(program, settings, times, parameters)
    for name in settings.observe:
        if name not in trial.outputs:
            raise unknown(f"output of {program.name}", name, trial.outputs, "[observe]")
    moves = settings.levers or any(
        (each.set or each.scale or each.shift) and each.start is None
        for each in settings.interventions
    )
    wanted = [settings.objective.minimize, settings.objective.maximize, *settings.observe]
    return Model(
        name=program.name,
        title=settings.title or program.name,
        parameters=parameters,
        outputs=tuple(program.output(name) for name in trial.outputs),
        objective=next(
            name for name in [*wanted, *trial.outputs] if name and name in trial.outputs
        ),
        times=times,
        layout=observer.layout(),
        equations=_Route(program, trial, settings, _varied(settings)),
        observe=observer,
        levers=_levers(program, settings),
        interventions_start="always",
        factors="all",
        caveats=(*program.caveats, *([_FROM_THE_START] if program.timed and moves else [])),
        inputs=program.inputs,
        with_data=partial(_with_data, program, settings),
        why_not_midway=partial(why_not_midway, program, trial, _varied(settings)),
    )


def _with_data(
    program: Program,
    settings: StudySettings,
    axis: Axis,
    inputs: Mapping[str, tuple[Floats, Floats]],
) -> Model:
    return _model(program.on(Clock(*lead_in(settings.start, axis), inputs)), settings)


def _trial(
    program: Program,
    settings: StudySettings,
    times: tuple[float, ...],
    parameters: tuple[Parameter, ...],
) -> Trial:
    try:
        # A compiled file's outputs are known, and a whole run without JAX may be slow.
        is_compiled = isinstance(program, StockAndFlow) and not program.system.foreign
        return try_out(program, settings, times[:1] if is_compiled else times)
    except InputError:
        # A misspelt name is the likelier cause. Otherwise the engine checks the names, as it has
        # parameters of its own, such as a trend's.
        for name in settings.parameters:
            _require_known(name, [each.name for each in parameters], program, "[parameters]")
        raise


def _times(program: Program, settings: StudySettings) -> tuple[float, ...]:
    if settings.times is None:
        return program.times
    if not program.timed:
        raise InputError(
            f"times: {program.name} takes no times; remove them, or make t its first argument"
        )
    for earlier, later in pairwise(settings.times):
        if later <= earlier:
            raise InputError(f"times: {later:g} follows {earlier:g}; they must rise")
    if settings.times[0] < program.earliest:
        raise InputError(
            f"times: {settings.times[0]:g} is before the model starts; "
            f"use {program.earliest:g} or later"
        )
    return tuple(settings.times)


def _levers(program: Program, settings: StudySettings) -> tuple[Lever, ...]:
    levers = []
    for name, lever in settings.levers.items():
        _require_known(name, [each.name for each in program.parameters], program, "[levers]")
        low, high = lever.range
        if low >= high:
            raise InputError(f"[levers.{name}]: range = [{low:g}, {high:g}]; put the low end first")
        levers.append(Lever(name, low, high, lever.safe, lever.label, lever.examples))
    return tuple(levers)


def _require_known(name: str, known: Collection[str], program: Program, place: str) -> None:
    if name not in known:
        raise unknown(f"parameter of {program.name}", name, known, place)


@dataclass(frozen=True, eq=False)
class _Route:
    """Chooses how to run the program, once, when its equations are first asked for."""

    program: Program
    trial: Trial
    settings: StudySettings
    varied: Collection[str]

    def __call__(self, options: Options) -> Equations:
        return self._equations

    @cached_property
    def _equations(self) -> Equations:
        from calibrate.simulators.routes import choose_equations

        return choose_equations(self.program, self.trial, self.settings, self.varied)
