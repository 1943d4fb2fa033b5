"""The plan screen: the year, target, hours, trade and money, to and from a study's keys."""

import calendar
import csv
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from importlib.resources import files

from flask import Blueprint, render_template, request
from werkzeug import Response

from calibrate._core.errors import InputError
from calibrate.api import drafts
from calibrate.app import results_pages
from calibrate.app.context import Form, amount, go_to, status_of
from calibrate.app.programme_rows import Programmes
from calibrate.app.reading import reading_of
from calibrate.app.study_folder import Keys, StudyFolder
from calibrate.inference.problem import Problem
from calibrate.settings import limits
from calibrate.study.study import Study

# The keys that the plan writes, and that may not suit a newer file.
_PLANNED = ("interventions", "changes", "in_place", "parameters")
TRADE = "trade"
screen = Blueprint("plan", __name__)


@dataclass(frozen=True, eq=False)
class Plan:
    """A study's keys, beside the data that they are for."""

    keys: Keys
    data: Study

    @cached_property
    def problem(self) -> Problem:
        """For the study's window, with no hours or programmes planned."""
        return self._bare(_without(self.keys.get("forecast", {}), "hours"))

    @property
    def has_year(self) -> bool:
        """Whether the user can say in which month the year starts."""
        return self.problem.table.axis.period not in (None, "year")

    @property
    def start_month(self) -> int:
        return _window(self.problem)["from"].month

    @property
    def year_is_over(self) -> bool:
        """Whether the hours in the study file were planned for an earlier year."""
        given = self.keys.get("forecast", {})
        if "hours" not in given or not drafts.is_dated(self.data):
            return False
        return self._bare(given, known_sites=True).study.settings.forecast.hours is None

    @property
    def planned_hours(self) -> dict[str, float]:
        hours = None if self.year_is_over else self.keys.get("forecast", {}).get("hours")
        if hours is None or isinstance(hours, dict):
            return hours or {}
        return {} if self.problem.table.pooled else {self.problem.table.sites[0]: hours}

    @property
    def trades(self) -> dict[str, str]:
        """Words by NAICS code. Empty for a model that takes no trade."""
        option = next((each for each in self.data.model.options if each.name == TRADE), None)
        text = (files("calibrate.datasets") / "bls" / "trades.csv").read_text(encoding="utf-8")
        names = {row["naics"]: row["industry"] for row in csv.DictReader(text.splitlines())}
        return {code: names.get(code, code) for code in (option.choices if option else ())}

    def filled(self, form: Form, programmes: Programmes | None) -> Keys:
        """The study as the form has it. Whatever a run would refuse is refused here."""
        keys = self.with_figures(form)
        if (title := form.get("title", "").strip()) != keys.get("title", ""):
            keys = keys | {"title": title} if title else _without(keys, "title")
        if TRADE in form and form[TRADE] != self.problem.study.options.get(TRADE):
            keys["options"] = keys.get("options", {}) | {TRADE: form[TRADE]}
        if programmes:
            keys = _without(keys, *programmes.others)
            keys |= {name: each for name, each in programmes.keys(self.problem).items() if each}
        hours = {
            site: value
            for site in drafts.hours_by_site(self.problem)
            if (value := amount(form.get(f"hours:{site}"), "The planned hours")) is not None
        }
        month = amount(form.get("start_month"), "The year's first month")
        return Plan(keys, self.data).with_hours(hours, int(month) if month else None)

    def with_figures(self, form: Form) -> Keys:
        """The study with those of the target, the budget and a case's cost that the form has."""
        keys = dict(self.keys)
        for table, name, label in [
            ("forecast", "target", "The target"),
            ("review", "budget", "The budget"),
            ("objective", "cost_per_case", "The cost of a case"),
        ]:
            if name in form:
                value = amount(form[name], label)
                keys[table] = _without(keys.get(table, {}), name)
                keys[table] |= {} if value is None else {name: value}
        return keys

    def with_hours(self, hours: dict[str, float], month: int | None = None) -> Keys:
        """Hours belong to one year, so the year's dates are written with them."""
        forecast, problem = _without(self.keys.get("forecast", {}), "hours"), self.problem
        if drafts.is_dated(self.data):
            undated = _without(forecast, "from", "to")
            if month and month != self.start_month:
                limits.require_between("The year's first month", month, 1, 12)
                problem = self._bare(undated | {"from": date(1900, month, 1)})
            usual = _window(self._bare(undated)) == _window(problem)
            forecast = undated if usual and not hours else undated | _window(problem)
        for site, each in drafts.hours_by_site(problem).items():
            if 0 < hours.get(site, 0) <= each.worked:
                where = f" at “{site}”" if site else ""
                raise InputError(
                    f"{each.worked:,.0f} hours have been worked{where} in "
                    f"{problem.timeline.describe_window(whole=True)} already; the planned hours "
                    "include those, so give more"
                )
        if hours:
            forecast = _without(forecast, "horizon") if drafts.is_dated(self.data) else forecast
            forecast["hours"] = hours if problem.table.pooled else next(iter(hours.values()))
        keys = self.keys | {"forecast": forecast}
        _require_runnable(drafts.with_keys(self.data, keys))
        return keys

    def _bare(self, forecast: Keys, *, known_sites: bool = False) -> Problem:
        assert self.data.table is not None
        if known_sites:
            # Only whether the hours apply is asked, so any that suit these sites will do.
            forecast = forecast | {"hours": dict.fromkeys(self.data.table.sites, 1.0)}
        keys = _without(self.keys, *_PLANNED) | {"forecast": forecast}
        return drafts.posed(drafts.with_keys(self.data, keys))


def _require_runnable(study: Study) -> None:
    problem = drafts.posed(study)
    problem.require_open_site()
    drafts.require_sensible_target(problem)
    if study.settings.review.budget is None:
        return
    if not study.settings.interventions or not problem.actions:
        raise InputError("A budget needs programmes to choose from; tick some, or clear the budget")
    if unpriced := [each.label for each in problem.actions if each.cost is None]:
        raise InputError(
            f'A budget needs the cost of "{unpriced[0]}"; give it, or clear the budget'
        )
    most = limits.BUDGET_INTERVENTIONS
    limits.require_between("Programmes under a budget", len(problem.actions), 1, most)


def _window(problem: Problem) -> dict[str, date]:
    forecast = problem.study.settings.forecast
    assert isinstance(forecast.start, date) and isinstance(forecast.end, date)
    return {"from": forecast.start, "to": forecast.end}


def _without(table: Keys, *names: str) -> Keys:
    return {name: each for name, each in table.items() if name not in names}


@screen.get("/plan")
def show(study: StudyFolder, error: InputError | None = None) -> Response | str:
    version, keys = study.version, study.keys()
    reading = reading_of(study, keys)
    if reading.error:
        return go_to("data.show", study)
    plan = Plan(keys, reading.study)
    return render_template(
        "plan.html",
        study=study,
        version=version,
        error=error,
        plan=plan,
        keys=keys,
        problem=plan.problem,
        dated=drafts.is_dated(plan.data),
        target=drafts.target_words(plan.problem),
        hours=drafts.hours_by_site(plan.problem),
        planned=plan.planned_hours,
        programmes=_programmes(plan),
        months=dict(enumerate(calendar.month_name[1:], 1)),
    )


@screen.post("/plan")
def save(study: StudyFolder) -> Response | tuple[Response | str, int]:
    try:
        keys = study.keys()
        plan = Plan(keys, reading_of(study, keys).study)
        study.require_version(request.form["version"])
        study.save(plan.filled(request.form, _programmes(plan)), request.form["version"])
    except InputError as error:
        page = show(study, error)
        return (page, status_of(error)) if isinstance(page, str) else page
    return results_pages.run(study)


def _programmes(plan: Plan) -> Programmes | None:
    """As the study has them or, once the form is sent, as they were typed."""
    if not plan.data.model.injury_rate:
        return None
    programmes = Programmes.of(plan.keys)
    if request.method == "POST":
        programmes.fill(request.form)
    return programmes
