"""Arguments and options that several commands share."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from calibrate._core.errors import InputError

_HOURS = re.compile(r"(0|[1-9]\d*|[1-9]\d{0,2}(,\d{3})+)(\.\d{1,2})?")

StudyName = Annotated[
    str,
    Argument(metavar="STUDY", help="A study.toml, a bundled study, or a model's name with --data."),
]
Folder = Annotated[Path, Argument(metavar="DIR", help="A results folder.")]
Data = Annotated[Path | None, Option(metavar="FILE", help="The data: CSV, TSV or Excel.")]
Survey = Annotated[
    Path | None, Option(metavar="FILE", help="A questionnaire, one row a respondent.")
]
Out = Annotated[
    Path | None, Option(metavar="DIR", help="The results folder; by default under results/.")
]
Seed = Annotated[int | None, Option(metavar="N", help="The same seed gives the same numbers.")]
Horizon = Annotated[int | None, Option(metavar="N", help="The number of periods to forecast.")]
Trade = Annotated[
    str | None, Option(metavar="NAICS", help="The trade whose published rate centres the prior.")
]
Objective = Annotated[
    str | None, Option(metavar="NAME", help="What to minimise: harm, cases, days or cost.")
]
CostPerCase = Annotated[
    float | None, Option(metavar="X", help="What a case costs you, for each net benefit.")
]
Force = Annotated[bool, Option("--force", help="Replace other results in the folder.")]
TrustCode = Annotated[
    bool, Option("--trust-code", help="Run the model file that the folder holds.")
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="A parameter or an option; repeatable."),
]
Replicates = Annotated[
    int | None, Option(metavar="N", help="Use the mean of N runs of the stochastic version.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on this dask.distributed cluster.")
]


def assignments(given: Sequence[str] | None, flag: str = "--set") -> dict[str, str]:
    found: dict[str, str] = {}
    for each in given or ():
        name, equals, value = (part.strip() for part in each.partition("="))
        if not (name and equals and value):
            raise InputError(f'{flag} "{each}": write it as NAME=VALUE')
        if found.setdefault(name, value) != value:
            raise InputError(f"{flag}: {name} is set twice; keep one")
    return found


def monthly_hours(
    given: str | None, start: str | None, horizon: int | None
) -> list[float] | dict[Any, float]:
    """A new project's. Only spaces part the months, since a comma may mark thousands."""
    import pandas as pd

    if horizon is not None:
        raise InputError("--horizon: a new project's hours give its length; leave this out")
    texts = (given or "").split()
    if not (texts and all(map(_HOURS.fullmatch, texts))):
        raise InputError('--hours: give each month\'s with spaces between, as "4000 8000 6500"')
    hours = [float(each.replace(",", "")) for each in texts]
    if start is None:
        return hours
    if not re.fullmatch(r"2\d{3}-(0[1-9]|1[0-2])(-01)?", start):
        raise InputError(f'--from "{start}": write the month as 2027-03')
    return dict(zip(pd.period_range(start, periods=len(hours), freq="M"), hours, strict=True))


def on_cluster(scheduler: str | None) -> AbstractContextManager[None]:
    from calibrate._core.workers import cluster

    return cluster(scheduler) if scheduler else nullcontext()
