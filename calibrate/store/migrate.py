"""Brings a folder of an earlier format to the current one, as it is read.

Nothing outside this file knows what an earlier format lacked. Format 1 recorded no checksums and
no latent components. Formats 1 and 2 kept notices as sentences, and a log's causes word for word.
A folder of format 1 that a later release rewrote is of format 2, with some tables still as they
were.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from calibrate._core.notices import Kind, Notice, tell
from calibrate.data.hazards import ANY_FALL, HEIGHT, LEVEL, OTHER, count_hazards, hazards_of
from calibrate.inference.problem import ALL_SITES, Problem, build_problem
from calibrate.interventions import catalogue
from calibrate.latent.component import Structure
from calibrate.model.definition import Model, Options, Parameter
from calibrate.model.layout import DEATHS, SERIOUS, SPECIFIED
from calibrate.model.observation import Observation
from calibrate.model.table import Axis, SeriousEvents, Table
from calibrate.settings.study_file import check_keys
from calibrate.simulators import SYSTEM_DYNAMICS
from calibrate.store import archive, notice
from calibrate.store.records import FORMAT_VERSION, RECORD, RunRecord, StoredData
from calibrate.study import registry
from calibrate.study.parts import StudyParts, is_model_file
from calibrate.study.study import Study, with_values

if TYPE_CHECKING:
    from calibrate.forecast.fit import Fit
    from calibrate.store.results import Results

Json = dict[str, Any]
# The end of a sentence, from where it names a table of the study file.
_KEY_CLAUSE = re.compile(r"[;.] [^;]*?\[\[?[a-z_.]+\]\]?.*")
_MISSED_COPULA = "The Shapley shares are rough"
# A review's box of warnings, where it quotes a log's causes.
_QUOTED_CAUSES = re.compile(rb'<div class="cautions"><p>[^<]*these causes are[^<]*</p></div>')
# Of an output's size.
_LARGEST_GAP = 0.005
# The shares of cases that dated equipment was taken to bear on.
_FITTED_SHARES = {"fall_protection": 0.145, "slip_prevention": 0.094}
_TIME = r"|\d{4}-\d\d-\d\d|-?\d+(\.\d+)?(e[-+]\d+)?"


def upgraded(record: Json, data: Json) -> tuple[RunRecord, StoredData]:
    """The contents of `run.json` and `data.json`. The record keeps its `format_version`."""
    keys = with_site_budget(record["study"])
    stated = keys.pop("hazards", {})
    table, survey = data["table"], data["survey"]
    stored = StoredData.model_validate(
        {"table": table and _table(table, stated), "survey": survey and _with_notices(survey)}
    )
    changed = {
        "study": keys,
        "fit": record["fit"] and _fit(record["fit"], keys),
        "tables": {stem: _facts(stem, facts) for stem, facts in record["tables"].items()},
    }
    if table and table.get("causes") and not is_model_file(keys["model"]):
        # The hashes covered the causes' words, where they now cover the counts by hazard.
        settings, model = check_keys(keys, RECORD), registry.find_model(keys["model"])
        study = Study(
            StudyParts("", RECORD, settings, model, stored.table, stored.survey, {}, None)
        )
        changed |= {"fingerprint": study.fingerprint, "data_hash": study.data_hash}
    return RunRecord.model_validate({"checksums": {}} | record | changed), stored


def with_site_budget(keys: Mapping[str, Any]) -> Json:
    """The keys of a study from before format 3, whose `budget` was for each site."""
    review = keys.get("review")
    if not isinstance(review, dict) or review.get("budget") is None or "site_budget" in review:
        return dict(keys)
    renamed = {"site_budget" if name == "budget" else name: each for name, each in review.items()}
    return {**keys, "review": renamed}


def _table(stored: Json, stated: Mapping[str, list[str]]) -> Json:
    axis = {key.name: stored[key.name] for key in fields(Axis) if key.name in stored}
    # "other" meant all but falls, so it gives way where a text names one of the newer hazards.
    others = stated.get(OTHER, [])
    kinds = zip(others, hazards_of(others), strict=True)
    kept = [text for text, kind in kinds if kind in (HEIGHT, LEVEL, ANY_FALL, OTHER, None)]
    stated = {**stated, OTHER: kept} if others else stated
    hazards, on_hazards = count_hazards(stored.get("causes", {}), stated, stored["source"])
    table = _with_notices(stored) | {"serious": _serious(stored, axis)}
    return table | {"axis": axis, "hazards": hazards, "notices": table["notices"] + on_hazards}


def _serious(stored: Json, axis: Json) -> list[SeriousEvents]:
    """The deaths and the specified injuries, whose hazards were not kept."""
    periods, breakdown = TypeAdapter(Axis).validate_python(axis), stored.get("breakdown", {})
    return [
        SeriousEvents(site, periods.start(period), kind, "", int(count))
        for name, kind in ((DEATHS, DEATHS), (SPECIFIED, SERIOUS))
        for site, counts in zip(stored["sites"], breakdown.get(name, ()), strict=False)
        for period, count in enumerate(counts)
        if count and periods.period
    ]


def _fit(stored: Json, keys: Json) -> Json:
    lacking = {"direct": False, "finished": (), "withheld": (), "components": {}, "rivals": None}
    # Once the file's plan for a site ran out, the site went on at its recent pace.
    fit: Json = lacking | _with_notices(stored) | {"plans_end": False}
    for number, change in enumerate(keys.get("changes", ()), 1):
        if share := change.get("use") and _FITTED_SHARES.get(catalogue.find(change["use"])):
            steps = (name for name in fit["priors"] if name.endswith(f"_change_{number}"))
            fit["fixed"] = fit["fixed"] | {f"{name}_share": share for name in steps}
    if fit["rivals"]:
        reason = fit["rivals"]["unscored"]
        unscored = notice("stored_unscored", reason=reason) if reason else None
        fit["rivals"] = fit["rivals"] | {"unscored": unscored}
    return fit


def _facts(stem: str, stored: Json) -> Json:
    match stem:
        case "sensitivity":
            return {"designs": {method: _design(method, each) for method, each in stored.items()}}
        case "scenario_summary":
            return {"labels": {}, "measured": False} | _with_notices(stored)
        case "budget" | "information":
            return stored | {"budget": None, "site_budget": stored["budget"]}
        case "year":
            return _with_notices(stored | {"warnings": stored["cautions"]})
    return stored


def _design(method: str, stored: Json) -> Json:
    """With what a fit's factors were, and where a note said that the copula had missed."""
    if stored.get("note", "").startswith(_MISSED_COPULA):
        return stored | {"missed": [stored.get("objective", "")]}
    if stored.get("whole_ranges"):
        moved = "from its fitted value to the safe end of its range"
        *levers, _ = stored["factors"]
        stored = stored | {"factors": stored["factors"] | dict.fromkeys(levers, moved)}
    of_interventions = stored["on"] == "fit" and method != "shapley"
    return stored | {"varied": "interventions" if of_interventions else "parameters"}


def _with_notices(stored: Json) -> Json:
    """Each sentence as a notice, less any remedy that names a key of the study file."""
    notices = [
        Notice(kind, "stored_sentence", _KEY_CLAUSE.sub(".", sentence))
        for key, kind in (("notes", Kind.NOTE), ("warnings", Kind.CAVEAT))
        for sentence in stored.get(key, ())
    ]
    return stored | {"notices": notices}


def model_of(record: RunRecord, model: Model) -> Model:
    """The model, without today's reasons for the levels of trends, which format 1 set otherwise."""
    if not _fitted_in_format_1(record):
        return model

    def observe(table: Table, options: Options) -> Observation:
        found = model.observe(table, options)
        return replace(found, levels={}) if any(each.trend for each in found.series) else found

    return replace(model, observe=observe)


def as_read_then(record: RunRecord, study: Study) -> Study:
    """The study with the default options of the release that fitted the folder."""
    earlier = record.versions["safety-calibrate"].startswith(("0.1.", "0.2."))
    if earlier and study.model.name == "contagion" and "reading" not in study.settings.options:
        return with_values(study, {"reading": "tables"})
    return study


def _fitted_in_format_1(record: RunRecord) -> bool:
    """The versions stay on record when a folder is rewritten."""
    release = record.versions["safety-calibrate"]
    return record.fit is not None and (record.format_version == 1 or release.startswith("0.1."))


def components(record: RunRecord, study: Study) -> Mapping[str, Structure]:
    """The fit's latent components. Format 1 gave each series with a trend a local linear one."""
    assert record.fit is not None
    if record.format_version > 1:
        return record.fit.components
    series = build_problem(study, with_actions=False).series
    return {each.column: Structure("local linear" if each.trend else None) for each in series}


def unarchived_page(folder: Path, record: RunRecord) -> dict[str, bytes]:
    """The one review that format 2 kept, as the archive holds it. Its free text is left out."""
    if record.format_version == FORMAT_VERSION or archive.PAGE not in record.files:
        return {}
    try:
        page, reviews = (folder / archive.PAGE).read_bytes(), pd.read_csv(folder / "reviews.csv")
        return archive.archived(_QUOTED_CAUSES.sub(b"", page), reviews)
    except (OSError, ValueError, LookupError):
        return {}


def changed_files(record: RunRecord, study: Study) -> str:
    """The data's or the model's files, if a record without checksums shows them to have changed."""
    if record.checksums:
        return ""
    if study.data_hash != record.data_hash:
        return "data.json"
    if study.code and study.fingerprint != record.fingerprint:
        return " or ".join(f"model/{name}" for name in study.code)
    return ""


def require_unsaved(table: pd.DataFrame, content: bytes, record_content: bytes) -> None:
    """Raises ValueError for a table without a checksum that a spreadsheet has saved."""
    # Git on Windows changes the line ends of every text file, and a spreadsheet of one.
    other_line_ends = content.endswith(b"\r\n") and b"\r\n" not in record_content
    other_dates = "time" in table and not table["time"].str.fullmatch(_TIME).all()
    if other_line_ends or other_dates:
        raise ValueError("another program saved it, and may have changed its figures")


def completed(results: Results, record: RunRecord) -> Results:
    """With what can be worked out only once an earlier format's fit is open."""
    from calibrate.forecast.findings import ScenarioSummary, Summary

    if results.fit is not None and "share_series" not in results.fit.parameters:
        results = replace(results, fit=_with_sources(results.fit))
    if results.fit is not None:
        results = replace(results, fit=_with_shares(results.fit, record))
    if record.format_version == FORMAT_VERSION:
        return results
    results = _with_whole_plan(_with_under(results))
    if results.fit is None:
        return results
    if _fitted_in_format_1(record) and (faults := _stale_runs(results.fit)):
        posterior = results.fit.posterior
        failed = replace(posterior, diagnostics=replace(posterior.diagnostics, faults=faults))
        results = replace(results, fit=replace(results.fit, posterior=failed))
    assert results.fit is not None
    problem = results.fit.problem
    results = _with_months(_with_visits(results, problem), record, problem)
    for summary in (results.get(Summary), results.get(ScenarioSummary)):
        if summary and summary.window == problem.timeline.describe_window(whole=True):
            results = results.adding(replace(summary, elapsed=problem.timeline.elapsed))
    return _with_guards(_with_unclear_verdicts(_labelled(results, problem)), problem)


def _with_guards(results: Results, problem: Problem) -> Results:
    """Formats 1 and 2 judged fall protection by whether it pays. Their pages no longer do."""
    from calibrate.decisions.findings import Ranking

    guards = [each.name for each in problem.actions if each.guards_life]
    if (ranking := results.get(Ranking)) is None or not guards:
        return results
    table = ranking.table.assign(guards_life=ranking.table["intervention"].isin(guards))
    return results.adding(replace(ranking, table=table))


def _with_visits(results: Results, problem: Problem) -> Results:
    """A review of format 2 sent nobody to the site of a death."""
    from calibrate.monitoring.findings import Sites
    from calibrate.monitoring.serious import serious, with_visits

    sites = results.get(Sites)
    return results.adding(with_visits(sites, serious(problem))) if sites else results


def _with_months(results: Results, record: RunRecord, problem: Problem) -> Results:
    """Format 2 gave the wait for a verdict as a number of months, if it gave one."""
    from calibrate.monitoring.findings import Changes

    if (changes := results.get(Changes)) is None:
        return results
    latest = pd.Period(problem.table.axis.end(problem.timeline.fitted - 1), "M")
    waits = (each["months"] for each in record.tables[Changes.stem]["more"])
    months = [str(latest + each) if each else "" for each in waits]
    table = changes.table.assign(look_again=months).astype({"look_again": str})
    return results.adding(replace(changes, table=table))


def _with_shares(fit: Fit, record: RunRecord) -> Fit:
    """Format 2 fitted dated equipment as a step in one hazard, which had a share of the cases."""
    assert record.fit is not None
    shares = {
        name: Parameter(name, share, label="Share of the cases it bears on", role="observation")
        for name, share in record.fit.fixed.items()
        if re.fullmatch(r".+_change_\d+_share", name)
    }
    problem = replace(fit.problem, parameters={**fit.problem.parameters, **shares})
    return replace(fit, posterior=replace(fit.posterior, problem=problem))


def _with_sources(fit: Fit) -> Fit:
    """Formats 1 and 2 credited all to the data, and their `parameters.csv` is never written again.

    Opening a folder runs no model, so with a figure about an output no share is defined.
    """
    from calibrate.inference.diagnostics import with_sources

    table = with_sources(fit.parameters, fit.problem, fit.posterior.draws)
    return replace(fit, posterior=replace(fit.posterior, parameters=table))


def _with_unclear_verdicts(results: Results) -> Results:
    """Formats 1 and 2 said of any chance above a half that it probably helps, or harms."""
    from calibrate.decisions import findings

    if (ranking := results.get(findings.Ranking)) is None:
        return results
    verdict, chance = ranking.table["verdict"], ranking.table["p_improves"]
    helps = verdict.isin([findings.HELPS, findings.PROBABLY_HELPS])
    unclear = helps & (chance < findings.PROBABLE)
    unclear |= (verdict == findings.HARMS) & (1 - chance < findings.PROBABLE)
    verdict = verdict.mask(unclear, findings.UNCLEAR)
    table = ranking.table.assign(verdict=verdict, expected_to_help=helps)
    return results.adding(replace(ranking, table=table))


def without_barred_advice(results: Results) -> Results:
    """For a folder that is to be written again. Formats 1 and 2 advised from any equations."""
    if results.fit is None:
        return results
    from calibrate.decisions.findings import Budget, Information, Ranking
    from calibrate.decisions.trust import COMPARISONS, Trust
    from calibrate.validation.findings import PowerScaling

    trust, ranking = Trust.of(results.fit), results.get(Ranking)
    if ranking is None or "unranked" in ranking.table:
        return results
    if "unranked" not in (table := trust.applied_to(ranking.table)):
        return results
    # The rows that stand were compared with those that do not.
    results = results.adding(
        replace(ranking, table=table.assign(**dict.fromkeys(COMPARISONS, np.nan)))
    )
    if scaling := results.get(PowerScaling):
        results = results.adding(PowerScaling(scaling.table))
    removed = [kind.stem for kind in (Budget, Information) if results.get(kind)]
    tell(*(notice("stored_advice_removed", f"{stem}.csv") for stem in removed))
    return replace(
        results, found={k: each for k, each in results.found.items() if k not in removed}
    )


def _with_whole_plan(results: Results) -> Results:
    """Formats 1 and 2 scored each site's set alone, so a firm's gain has no interval."""
    from calibrate.decisions.findings import Budget
    from calibrate.forecast.findings import Estimate

    if (budget := results.get(Budget)) is None:
        return results
    gains = [each.gain for each in budget.plan]
    gain: Estimate | None = gains[0]
    if gains[1:]:
        total = sum(each.value for each in gains)
        gain = Estimate(total, total, total) if budget.counts_cases else None
    table = budget.table.rename(columns={"budget": "site_budget"})
    costed = gain if budget.counts_cases else None
    return results.adding(replace(budget, table=table, gain=gain, costed_cases=costed))


def _with_under(results: Results) -> Results:
    """Says what the indices are under. A fit with no interventions stored the prior's."""
    from calibrate.decisions.findings import Ranking
    from calibrate.sensitivity.findings import Indices

    if indices := results.get(Indices):
        designs = indices.table["method"].map(indices.designs)
        table = indices.table.assign(under=[each.under for each in designs])
        # Shapley shares were stored even where their copula had missed.
        table.loc[[bool(each.missed) for each in designs], ["value", "low", "high"]] = np.nan
        results = results.adding(replace(indices, table=table))
    if ranking := results.get(Ranking):
        results = results.adding(replace(ranking, table=ranking.table.assign(under="posterior")))
    return results


def _stale_runs(fit: Fit) -> tuple[Notice, ...]:
    """Format 1 emulated PySD's runs of a Vensim or Stella file, which are wrong for some files."""
    from calibrate.inference.region import region_of
    from calibrate.model.equations import Schedule

    used, region = fit.posterior.fit_equations, region_of(fit.problem)
    if used.emulator is None or not fit.study.settings.model.lower().endswith(SYSTEM_DYNAMICS):
        return ()
    middle = {
        name: float(region.priors[name].within(*ends).quantile(0.5))
        for name, ends in used.emulator.domain.ranges.items()
    }
    then = used.likelihood.run(Schedule(middle), region.times)
    values = {name: np.array([value]) for name, value in {**region.fixed, **middle}.items()}
    faults = []
    for name, (now,) in used.forecast.run_many(Schedule(values), region.times, list(then)).items():
        gap = float(np.abs(then[name] - now).max() / (np.abs(now).max() or 1))
        if gap > _LARGEST_GAP:
            faults.append(notice("fitted_to_other_runs", output=name, gap=gap))
    return tuple(faults)


def _labelled(results: Results, problem: Problem) -> Results:
    """With the labels and caveats that a ranking or a what-if of format 1 lacks."""
    from calibrate.decisions.findings import Ranking
    from calibrate.forecast.findings import ScenarioSummary

    levers = {each.name: each.label for each in problem.whole_ranges}
    own = {each.name: each.label for each in problem.actions}
    # With no interventions in the study, format 1 moved each lever over its whole range.
    has_own = bool(problem.study.settings.interventions)
    labels = levers | own if has_own else own | levers
    overstated: tuple[Notice, ...] = ()
    if problem.model.injury_rate and not has_own:
        overstated = (notice("whole_lever_ranges"),)
    ranking = results.get(Ranking)
    if ranking and "basis" not in ranking.table:
        names = ranking.table["intervention"]
        table = ranking.table.assign(
            label=names.map(labels).fillna("Do nothing"),
            basis="user" if has_own else "model",
            evidence="",
        )
        results = results.adding(replace(ranking, table=table, notices=overstated))
    scenario = results.get(ScenarioSummary)
    if scenario and not scenario.labels:
        name = scenario.table["scenario"].iloc[-1]
        parts = [name] if name in labels else name.split(", ")
        words = [labels.get(part) or _setting(problem, part) for part in parts]
        notices = [
            *(overstated if levers.keys() & parts else ()),
            *_too_large(problem, scenario.table, words),
        ]
        results = results.adding(replace(scenario, labels={name: words}, notices=tuple(notices)))
    return results


def _setting(problem: Problem, assignment: str) -> str:
    name, equals, value = assignment.partition("=")
    if not equals or name not in problem.parameters:
        return assignment
    return f"{problem.parameters[name].label or name} = {value}"


def _too_large(problem: Problem, summary: pd.DataFrame, labels: list[str]) -> list[Notice]:
    from calibrate.forecast.plausibility import beyond_measured

    rows = summary[summary["quantity"].isin(["rate", "cases", problem.goal.output.name])]
    if problem.table.pooled:
        rows = rows[rows["site"] == ALL_SITES]
    means = rows.groupby("quantity")["mean"]
    return beyond_measured(
        problem, ", ".join(labels), 100 * (means.last() / means.first() - 1).min()
    )
