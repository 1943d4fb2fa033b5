"""Results to and from the files of a results folder. `docs/results.md` gives the format."""

from __future__ import annotations

import io
import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd
from pydantic import TypeAdapter

from calibrate._core.errors import InputError
from calibrate._core.files import versions
from calibrate._core.notices import tell
from calibrate._core.result import Result
from calibrate.model.table import Table
from calibrate.settings.study import UNSTORED
from calibrate.settings.study_file import check_keys
from calibrate.simulators import SYSTEM_DYNAMICS
from calibrate.store import archive, migrate, notice
from calibrate.store import folder as disk
from calibrate.store.damage import (
    blamed_on,
    checksum,
    has_history,
    read_verified,
    record_checksum,
    remedy,
)
from calibrate.store.records import (
    FORMAT_VERSION,
    RECORD,
    FitRecord,
    RunRecord,
    StoredData,
    facts_of,
    result_of,
)
from calibrate.store.results import Results
from calibrate.store.schemas import schema_named
from calibrate.store.table_files import from_csv, to_csv
from calibrate.study.inputs import with_data
from calibrate.study.parts import StudyParts, find_model, is_model_file
from calibrate.study.study import Study

if TYPE_CHECKING:
    from calibrate.forecast.fit import Fit
    from calibrate.simulators.kept_runs import KeptRuns

# The files that change only when the study is fitted again.
_OF_THE_FIT = ("posterior.nc", "emulator.npz", "parameters.csv")
_RUNS = "runs.npz"
# Where a fit that failed goes, inside a folder whose results it must not replace.
FAILED = "failed"


def is_results_folder(path: Path) -> bool:
    """Whether the folder has a `run.json`, sound or not."""
    with disk.reading(path):
        return (path / RECORD).is_file()


def require_results_folder(path: Path) -> None:
    """Raises InputError unless the folder has a sound `run.json`."""
    with disk.reading(path):
        _read(path)


def refusal(folder: Path, study: Study, *, fitted: bool) -> str | None:
    """Why this study's results may not go into the folder without force."""
    if not folder.exists():
        return None
    if not folder.is_dir():
        return "is a file"
    with disk.reading(folder):
        if not disk.contents(folder):
            return None
        try:
            record, _ = _read(folder)
        except InputError:
            return "holds other files"
    fingerprint = migrate.as_read_then(record, study).fingerprint
    same = record.fingerprint == fingerprint and bool(record.fit) == fitted
    if same or _only_a_failure(record):
        return None
    return "holds the results of another study, seed or data"


def save(folder: Path, results: Results, pages: Mapping[str, bytes], *, refitted: bool) -> None:
    """Replaces the folder's results. `pages` are the report and its figures."""
    earlier, study = _record_if_any(folder), results.study
    files = {
        f"{stem}.csv": to_csv(result.table, schema_named(stem)).encode()
        for stem, result in results.found.items()
    }
    files |= {f"model/{name}": content for name, content in study.code.items()}
    files["data.json"] = (
        StoredData(table=study.table, survey=study.survey).model_dump_json().encode()
    )
    if refitted and results.fit is not None:
        files |= _fit_files(results.fit)
    if results.fit is not None and (runs := _kept_runs(study)):
        from calibrate.inference.region import within_reach

        problem, draws = results.fit.problem, results.fit.posterior.thinned(100)
        files[_RUNS] = runs.to_bytes(within_reach(problem, draws), problem.times)
    record = _make_record(results)
    checksums = {name: checksum(name, content) for name, content in files.items()}
    kept = []
    if earlier and not refitted:
        # A study that was loaded lacks the keys that are not stored.
        record = record.model_copy(update={"fingerprint": earlier.fingerprint})
        kept = [name for name in earlier.files if name in _OF_THE_FIT]
        checksums |= {name: checksum(name, (folder / name).read_bytes()) for name in kept}
        # A damaged table stays as it is, and on record, until it is restored or written again.
        kept += [f"{name}.csv" for name in results.damaged]
        record.tables.update({name: earlier.tables[name] for name in results.damaged})
        checksums |= {name: each for name, each in earlier.checksums.items() if name in kept}
    names = sorted({*files, *pages, *kept})
    stored = record.model_dump(mode="json") | {"files": names, "checksums": checksums}
    content = json.dumps(stored | {"checksum": record_checksum(stored)}, indent=1).encode()
    stale = {name: None for name in (earlier.files if earlier else ()) if name not in names}
    # The archive is not on record, so that no later results make its pages stale.
    kept_pages = migrate.unarchived_page(folder, earlier) if earlier else {}
    if archive.PAGE in pages:
        kept_pages |= archive.archived(pages[archive.PAGE], results.found["reviews"].table)
    require_closed(folder)
    # The record goes before the other files, so that its checksums expose any not yet replaced.
    disk.commit(folder, {**stale, RECORD: content, **pages, **files, **kept_pages})


def require_closed(folder: Path) -> None:
    """Raises InputError if a spreadsheet has one of the results' files open."""
    record = _record_if_any(folder)
    for name in record.files if record else ():
        disk.require_closed(folder / name)


def load(
    folder: Path, *, trust_code: bool = False, function: Any = None, skip_damaged: bool = False
) -> Results:
    """The folder's results. A damaged file is an error, but for a table with `skip_damaged`."""
    with disk.reading(folder):
        record, data = _read(folder)
        files = {}
        for name in record.files:
            if name in _OF_THE_FIT or name.startswith("model/"):
                with blamed_on(folder, name, record):
                    files[name] = read_verified(folder, name, record.checksums)
        study = _study(folder, record, data or _data(folder, record), trust_code, function)
        if not _takes_up_runs(folder, record, study):
            raise InputError(
                f"{folder}: {study.model.name} no longer gives the runs that were stored with its "
                "fit, so the posterior is another model's; restore any file or package that the "
                "model reads, or run the study again"
            )
        fit = _fit(folder, study, record, files) if record.fit else None
        found, damaged = _results(folder, record)
    if damaged and not skip_damaged:
        raise InputError("\n".join(map(str, damaged.values())))
    for name in [f"{stem}.csv" for stem in record.tables if stem not in {*found, *damaged}]:
        tell(notice("table_missing", str(folder / name), advice=remedy(folder, name, record)))
    results = Results(study, fit, found, record.timings, folder, record.versions, damaged)
    return migrate.completed(results, record)


class Glance(NamedTuple):
    """What a folder's results are of."""

    model: str
    table: Table | None


def glance(folder: Path) -> Glance:
    """It loads no fit and runs no model's code. A damaged record is an error."""
    with disk.reading(folder):
        record, data = _read(folder)
        return Glance(record.study["model"], (data or _data(folder, record)).table)


def data_hash(folder: Path) -> str | None:
    """That of the data which the folder's results are of, if it has a sound record."""
    record = _record_if_any(folder)
    return record.data_hash if record else None


def holds_results(folder: Path) -> bool:
    """Whether the folder holds more than a fit that failed, be its record sound or damaged."""
    record = _record_if_any(folder)
    return not _only_a_failure(record) if record else (folder / "data.json").exists()


def holds_reviews(folder: Path) -> bool:
    """Whether the folder has a history of monthly reviews, be its record sound or damaged."""
    record = _record_if_any(folder)
    return "year" in record.tables if record else has_history(folder)


def holds_only_a_failure(folder: Path) -> bool:
    """Whether the folder holds a fit that failed, and no results."""
    return is_results_folder(folder) and not holds_results(folder)


def read_tables(folder: Path, stems: Collection[str]) -> dict[str, pd.DataFrame]:
    """Those of the tables that are there. A damaged one is an error."""
    with disk.reading(folder):
        (record, _), found = _read(folder), {}
        for stem in [each for each in stems if each in record.tables]:
            if (folder / f"{stem}.csv").exists():
                found[stem] = _table(folder, stem, record)
            else:
                tell(notice("history_missing", str(folder / f"{stem}.csv")))
    return found


def reusable(folder: Path, study: Study) -> dict[str, Result]:
    """The folder's verified results, if this study would give the same ones again."""
    record = _record_if_any(folder)
    wanted = FORMAT_VERSION, study.fingerprint, versions()
    if record is None or (record.format_version, record.fingerprint, record.versions) != wanted:
        return {}
    with suppress(InputError):
        if _takes_up_runs(folder, record, study):
            return _results(folder, record)[0]
    return {}


def _kept_runs(study: Study) -> KeptRuns | None:
    """Those of a user's model. A compiled file reads nothing that the folder does not hold."""
    if study.settings.model.lower().endswith(SYSTEM_DYNAMICS):
        return None
    return getattr(study.model.equations(study.options), "kept", None)


def _takes_up_runs(folder: Path, record: RunRecord, study: Study) -> bool:
    """Gives the study's model any runs that the folder keeps. False if it has changed since."""
    if _RUNS not in record.files or not (runs := _kept_runs(study)):
        return True
    with blamed_on(folder, _RUNS, record):
        return runs.restore(read_verified(folder, _RUNS, record.checksums))


def _only_a_failure(record: RunRecord) -> bool:
    return record.status != "ok" and not record.tables


def _results(folder: Path, record: RunRecord) -> tuple[dict[str, Result], dict[str, InputError]]:
    """The sound results, and the error for each damaged one. A deleted table is in neither."""
    found, damaged = {}, {}
    for stem, facts in record.tables.items():
        if (folder / f"{stem}.csv").exists():
            try:
                table = _table(folder, stem, record)
                with blamed_on(folder, RECORD, record):
                    found[stem] = result_of(stem, table, facts)
            except InputError as error:
                damaged[stem] = error
    return found, damaged


def _table(folder: Path, stem: str, record: RunRecord) -> pd.DataFrame:
    name = f"{stem}.csv"
    with blamed_on(folder, name, record):
        content = read_verified(folder, name, record.checksums)
        table = from_csv(content, schema_named(stem))
        if name not in record.checksums:
            migrate.require_unsaved(table, content, (folder / RECORD).read_bytes())
    return table


def _record_if_any(folder: Path) -> RunRecord | None:
    try:
        return _read(folder)[0]
    except InputError:
        return None


def _read(folder: Path) -> tuple[RunRecord, StoredData | None]:
    """The record and, where it had to be migrated together with them, the data."""
    path = folder / RECORD
    if not path.is_file():
        what = f"has no {RECORD}" if folder.is_dir() else "does not exist"
        advice = "give a folder that `calibrate run` or `fit` wrote"
        if (folder / "data.json").exists():
            advice = f"restore it, or {remedy(folder, RECORD, None)}"
        raise InputError(f"{folder} {what}; {advice}")
    with blamed_on(folder, RECORD):
        stored = json.loads(path.read_bytes())
        version = int(stored["format_version"])
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path}: format {version} is newer than this release knows ({FORMAT_VERSION}); "
            "upgrade calibrate to open it"
        )
    with blamed_on(folder, RECORD):
        if "checksums" in stored and stored.get("checksum") != record_checksum(stored):
            raise ValueError("it was edited")
        if version == FORMAT_VERSION:
            return RunRecord.model_validate(stored), None
    with blamed_on(folder, "data.json"):
        data = json.loads(read_verified(folder, "data.json", stored.get("checksums", {})))
    with blamed_on(folder, RECORD):
        return migrate.upgraded(stored, data)


def _data(folder: Path, record: RunRecord) -> StoredData:
    with blamed_on(folder, "data.json", record):
        content = read_verified(folder, "data.json", record.checksums)
        return StoredData.model_validate(json.loads(content))


def _make_record(results: Results) -> RunRecord:
    study, fit = results.study, results.fit
    return RunRecord(
        format_version=FORMAT_VERSION,
        status="ok" if fit is None or fit.passed else "failed_diagnostics",
        name=study.name,
        seed=study.settings.seed,
        data_hash=study.data_hash,
        fingerprint=study.fingerprint,
        study=_resolved(study),
        from_function=study.from_function,
        fit=None if fit is None else _fit_record(fit),
        tables={stem: facts_of(result) for stem, result in results.found.items()},
        files=[],
        checksums={},
        versions=results.versions or versions(),
        timings={stage: round(seconds, 2) for stage, seconds in results.timings.items()},
    )


def _fit_record(fit: Fit) -> FitRecord:
    problem, posterior = fit.problem, fit.posterior
    return FitRecord(
        priors=problem.priors,
        fixed=problem.fixed,
        refinements=posterior.refinements,
        direct=posterior.fit_equations.direct,
        diagnostics=TypeAdapter(type(posterior.diagnostics)).dump_python(
            posterior.diagnostics, mode="json"
        ),
        notices=posterior.notices,
        finished=problem.finished,
        withheld=problem.withheld,
        plans_end=problem.plans_end,
        components=dict(problem.discrepancy.structures),
        rivals=fit.baselines,
    )


def _resolved(study: Study) -> dict[str, Any]:
    """With the defaults written out, but for the reader's, whose work `data.json` holds.

    The keys that quote a file's cells are left out, since those may name people.
    """
    rows = {"where": True, "corrections": True}
    quoting: Any = {
        "hazards": True,
        "data": {**rows, "events": True, "types": True, "confirmed": True, "hours": rows},
        "survey": {"where": True},
    }
    full = study.settings.model_dump(mode="json", by_alias=True, exclude=quoting)
    given = study.settings.model_dump(
        mode="json", by_alias=True, exclude=quoting, exclude_unset=True
    )
    as_given = {key: given.get(key, {}) for key in ("data", "survey")}
    return full | as_given | {"options": study.options}


def _fit_files(fit: Fit) -> dict[str, bytes]:
    # Drawn counts shrink tenfold. Other draws hardly do, and take long over it.
    packed = {
        group.path: {name: {"zlib": True, "complevel": 1} for name in group.data_vars}
        for name, group in fit.idata.children.items()
        if name.endswith("_predictive")
    }
    files = {
        "posterior.nc": bytes(fit.idata.to_netcdf(engine="h5netcdf", encoding=packed)),
        "parameters.csv": to_csv(fit.parameters).encode(),
    }
    if (emulator := fit.posterior.fit_equations.emulator) is not None:
        files["emulator.npz"] = emulator.to_bytes()
    return files


def _study(
    folder: Path,
    record: RunRecord,
    data: StoredData,
    trust_code: bool,
    function: Any,
) -> Study:
    origin = str(folder / RECORD)
    keys = record.study
    if isinstance(function, Study):
        given = function.settings
        keys = keys | {"observe": given.observe, "derived": given.derived}
        function = function.function
    elif json.dumps(UNSTORED) in json.dumps([keys.get("observe"), keys.get("derived")]):
        raise InputError(
            f"{folder}: its study has Python functions, which no file holds; make that Study "
            "again, and open it with calibrate.load(folder, model=study)"
        )
    with blamed_on(folder, RECORD, record):
        settings = check_keys(keys, origin)
    if record.from_function and function is None:
        raise InputError(
            f'{folder}: its model is the Python function "{settings.model}", which no file holds; '
            "open it with calibrate.load(folder, model=function)"
        )
    located = settings
    if is_model_file(settings.model):
        if not trust_code:
            raise InputError(
                f"{folder}: opening it runs the code in {folder / 'model'}; "
                "read that, then add --trust-code (trust_code=True in Python)"
            )
        located = settings.model_copy(update={"model": PureWindowsPath(settings.model).name})
    model, code = find_model(located, folder / "model", origin, function)
    parts = StudyParts(
        name=record.name,
        origin=origin,
        settings=settings,
        model=with_data(migrate.model_of(record, model), data.table, settings, origin),
        table=data.table,
        survey=data.survey,
        code=code,
        function=function if record.from_function else None,
    )
    study = Study(parts)
    if changed := migrate.changed_files(record, study):
        with blamed_on(folder, changed, record):
            raise ValueError(f"it is not what {RECORD} says was fitted")
    return study


def _fit(folder: Path, study: Study, record: RunRecord, files: Mapping[str, bytes]) -> Fit:
    import xarray as xr

    from calibrate.forecast.fit import Fit
    from calibrate.forecast.tree import arrays_of
    from calibrate.inference.diagnostics import Diagnostics
    from calibrate.inference.posterior import Posterior
    from calibrate.inference.problem import build_problem
    from calibrate.inference.region import region_of
    from calibrate.inference.step import halved
    from calibrate.model.emulators.emulator import Emulator
    from calibrate.model.equations import equations_for_fit

    stored = record.fit
    assert stored is not None
    structures = migrate.components(record, study)
    with blamed_on(folder, RECORD, record):
        problem = build_problem(
            study, finished=stored.finished, structures=structures, plans_end=stored.plans_end
        )
        problem = replace(problem, withheld=stored.withheld).as_fitted(stored.priors, stored.fixed)
        diagnostics = TypeAdapter(Diagnostics).validate_python(stored.diagnostics)
    equations = halved(study.model.equations(study.options), stored.refinements)
    with blamed_on(folder, "emulator.npz", record):
        emulator = Emulator.from_bytes(files["emulator.npz"]) if "emulator.npz" in files else None
    with blamed_on(folder, "posterior.nc", record):
        tree = xr.load_datatree(io.BytesIO(files["posterior.nc"]), engine="h5netcdf")
        posterior, log_likelihood, statistics = (
            arrays_of(tree, group) for group in ("posterior", "log_likelihood", "sample_stats")
        )
        if not set(problem.priors) <= set(posterior):
            raise ValueError("it holds another fit")
    region = region_of(problem)
    region = replace(region, method="direct") if stored.direct else region
    found = Posterior(
        problem=problem,
        fit_equations=equations_for_fit(equations, region, emulator),
        refinements=stored.refinements,
        draws=posterior,
        log_likelihood=log_likelihood,
        statistics=statistics,
        diagnostics=diagnostics,
        parameters=_table(folder, "parameters", record),
        notices=stored.notices,
    )
    return Fit(found, stored.rivals)
