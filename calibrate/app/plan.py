"""The Plan screen: the year, target, hours, programmes and money, to and from a study's keys."""

import calendar
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property

from flask import Blueprint, flash, render_template, request
from werkzeug import Response
from werkzeug.datastructures import MultiDict

from calibrate._core.errors import InputError
from calibrate.api import drafts
from calibrate.app import results_pages, undo
from calibrate.app.context import Form, amount, day, go_to, in_turn, services, status_of
from calibrate.app.reading import Reading, reading_of
from calibrate.app.study_folder import Keys, StudyFolder
from calibrate.data.rates import USUAL_BASES
from calibrate.inference.problem import Problem
from calibrate.interventions import catalogue
from calibrate.interventions.catalogue import Programme
from calibrate.settings import limits
from calibrate.settings.data import merged
from calibrate.settings.study import AIMS
from calibrate.study.study import Study
from calibrate.study.trades import TRADE, trades_of

# The keys that the plan writes, and that may not suit a newer file.
_PLANNED = ("interventions", "changes", "in_place", "parameters")
screen = Blueprint("plan", __name__)
CONSIDERED, BEGUN, IN_PLACE = "considered", "begun", "in_place"
_LISTS = ("interventions", "changes", "in_place")
PRICES = {"cost": "cost", "cost_per_worker": "cost for a worker", "firm_cost": "cost for the firm"}


@dataclass
class Row:
    """One programme, as its fields hold it."""

    key: str
    programme: Programme
    # That of a programme that the catalogue lacks; None for the catalogue's own.
    name: str | None = None
    ticked: bool = False
    stage: str = CONSIDERED
    # By key of `PRICES`.
    prices: dict[str, str] = field(default_factory=dict)
    # The sites at which it is on offer; with none, all.
    offered: list[str] = field(default_factory=list)
    # Sites with their dates. An empty site stands for all.
    starts: list[tuple[str, str]] = field(default_factory=list)
    # The study file's entries for it, whose other keys are kept.
    offer: Keys = field(default_factory=dict)
    change: Keys = field(default_factory=dict)

    @property
    def label(self) -> str:
        return self.name or self.programme.label


@dataclass
class Programmes:
    """The rows, and the study file's entries that no row stands for."""

    rows: list[Row]
    others: dict[str, list[object]]

    @classmethod
    def of(cls, keys: Keys) -> "Programmes":
        rows = {name: Row(name, each) for name, each in catalogue.programmes().items()}
        others: dict[str, list[object]] = {name: [] for name in _LISTS}

        def row_for(use: str | None, name: str) -> Row:
            key = catalogue.find(use, "", [catalogue.UNSTUDIED]) if use else catalogue.UNSTUDIED
            own = Row(f"own{len(rows)}", catalogue.unstudied(), name)
            return rows.get(key) or rows.setdefault(f"own {name}", own)

        for entry in keys.get("interventions", ()):
            if "use" in entry and not (row := row_for(entry["use"], entry.get("name", ""))).offer:
                row.ticked, row.offer = True, entry
                row.prices = {key: str(entry[key]) for key in PRICES if key in entry}
                row.offered = list(map(str, entry.get("sites", ())))
            else:
                others["interventions"].append(entry)
        for entry in keys.get("changes", ()):
            starts = _starts(entry)
            if starts and not (row := row_for(entry.get("use"), entry["name"])).change:
                row.ticked, row.stage, row.change, row.starts = True, BEGUN, entry, starts
            else:
                others["changes"].append(entry)
        for name in keys.get("in_place", ()):
            if name in rows and not rows[name].ticked:
                rows[name].ticked, rows[name].stage = True, IN_PLACE
            else:
                others["in_place"].append(name)
        return cls([*rows.values(), Row("new", catalogue.unstudied(), "")], others)

    def fill(self, form: "MultiDict[str, str]") -> None:
        """Takes the fields as they were typed."""
        for row in self.rows:
            row.ticked = f"{row.key}:on" in form
            row.stage = form.get(f"{row.key}:stage", CONSIDERED)
            row.prices = {key: text for key in PRICES if (text := form.get(f"{row.key}:{key}"))}
            row.offered = form.getlist(f"{row.key}:offered")
            dates = form.getlist(f"{row.key}:date")
            sites = form.getlist(f"{row.key}:site") or [""] * len(dates)
            row.starts = [each for each in zip(sites, dates, strict=False) if any(each)]
            if row.name is not None:
                row.name = form.get(f"{row.key}:name", row.name).strip()

    def keys(self, problem: Problem) -> dict[str, list[object]]:
        """The three lists of the study file."""
        found = {name: list(entries) for name, entries in self.others.items()}
        for row in self.rows:
            if not row.ticked:
                continue
            if row.name == "":
                raise InputError("Give the other programme a name, or untick it")
            if row.stage == IN_PLACE:
                if row.name is None:
                    found["in_place"].append(row.key)
                continue
            change = _change(row, problem) if row.stage == BEGUN else None
            if change:
                found["changes"].append(change)
            # One that some sites have is still on offer to the others, once it has a cost.
            partial = change and "sites" in change and (row.prices or row.offer)
            if change is None or partial:
                found["interventions"].append(_offer(row))
        return found


def _starts(change: Keys) -> list[tuple[str, str]]:
    """Empty where a moment is no date."""
    sites = change.get("sites", [""])
    starts = sites if isinstance(sites, dict) else dict.fromkeys(sites, change["from"])
    dated = all(isinstance(each, date) for each in starts.values())
    return [(str(site), str(each)) for site, each in starts.items()] if dated else []


def _offer(row: Row) -> Keys:
    entry = {name: each for name, each in row.offer.items() if name not in (*PRICES, "sites")}
    entry |= (
        {"use": row.key} if row.name is None else {"use": catalogue.UNSTUDIED, "name": row.name}
    )
    for key, text in row.prices.items():
        if (price := amount(text, f'The {PRICES[key]} of "{row.label}"')) is not None:
            entry[key] = price
    return entry | {"sites": row.offered} if row.offered else entry


def _change(row: Row, problem: Problem) -> Keys:
    place = f'The start of "{row.label}"'
    starts = {site: day(text, place) for site, text in row.starts}
    if not starts or None in starts.values():
        raise InputError(f"{place} needs a date; give one in each line")
    if len(starts) < len(row.starts) or ("" in starts and len(starts) > 1):
        raise InputError(f"{place} is given twice for a site; give each site one date")
    first = problem.table.axis.start(0)
    if all(each and each <= first for each in starts.values()):
        raise InputError(
            f"{place} is before the records, which begin on {first}, so they cannot show its "
            'effect; choose "In place before these records"'
        )
    entry: Keys = {"name": row.name or row.change.get("name", row.label)}
    entry |= {"use": row.key} if row.name is None else {}
    return entry | ({"from": starts[""]} if "" in starts else {"sites": starts})


@dataclass(frozen=True, eq=False)
class Plan:
    """A study's keys, beside the data that they are for."""

    keys: Keys
    data: Study

    @cached_property
    def problem(self) -> Problem:
        """For the study's window, with no hours or programmes planned."""
        return drafts.posed(self._bare(_without(self.keys.get("forecast", {}), "hours")))

    @property
    def has_year(self) -> bool:
        """Whether the user can say in which month the year starts."""
        return self.problem.table.axis.period not in (None, "year")

    @property
    def start_month(self) -> int:
        return _window(self.problem.study)["from"].month

    @property
    def year_is_over(self) -> bool:
        """Whether the hours in the study file were planned for an earlier year."""
        given = self.keys.get("forecast", {})
        return "hours" in given and drafts.as_run(self._bare(given)).settings.forecast.hours is None

    @property
    def planned_hours(self) -> dict[str, float]:
        hours = None if self.year_is_over else self.keys.get("forecast", {}).get("hours")
        if hours is None or isinstance(hours, dict):
            return hours or {}
        return {} if self.problem.table.pooled else {self.problem.table.sites[0]: hours}

    @property
    def trades(self) -> dict[str, str]:
        """Words by NAICS code. Empty for a model that takes no trade."""
        return {each.code: each.label for each in self.data.model.trades}

    @cached_property
    def site_trades(self) -> dict[str, str]:
        """Each site's code, where there are several sites."""
        codes = (each.code for each in trades_of(self.problem.study))
        table = self.problem.table
        return dict(zip(table.sites, codes, strict=False)) if table.pooled else {}

    @property
    def aim(self) -> str:
        """What a run will minimise, of harm, cases, days and cost. Empty if it is none of them."""
        return self.problem.goal.aim

    def filled(self, form: Form, programmes: Programmes | None) -> Keys:
        """The study as the form has it. Whatever a run would refuse is refused here."""
        keys = self.with_figures(form)
        if (title := form.get("title", "").strip()) != keys.get("title", ""):
            keys = keys | {"title": title} if title else _without(keys, "title")
        if TRADE in form and form[TRADE] != self.problem.study.options.get(TRADE):
            keys["options"] = keys.get("options", {}) | {TRADE: form[TRADE]}
        for site, code in self.site_trades.items():
            if (chosen := form.get(f"trade:{site}", code)) != code:
                keys["trades"] = keys.get("trades", {}) | {site: chosen}
        if form.get("aim", self.aim) != self.aim:
            objective = _without(keys.get("objective", {}), "maximize")
            keys["objective"] = objective | {"minimize": form["aim"]}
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
        if "budget" in form:
            # A form for one site has one field, which stands for both budgets.
            keys["review"] = _without(keys.get("review", {}), "site_budget")
        for table, name, label in [
            ("forecast", "target", "The target"),
            ("review", "budget", "The budget"),
            ("review", "site_budget", "The budget at a site"),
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
                problem = drafts.posed(self._bare(undated | {"from": date(1900, month, 1)}))
            year = _window(problem.study)
            usual = _window(drafts.as_run(self._bare(undated))) == year
            forecast = undated if usual and not hours else undated | year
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
        require_runnable(drafts.with_keys(self.data, keys))
        return keys

    def _bare(self, forecast: Keys) -> Study:
        """With this `[forecast]`, and no programmes."""
        return drafts.with_keys(self.data, _without(self.keys, *_PLANNED) | {"forecast": forecast})


def require_runnable(study: Study) -> None:
    """Raises InputError for whatever a run would refuse."""
    problem = drafts.posed(study)
    problem.require_open_site()
    drafts.require_sensible_target(problem)
    if not (review := study.settings.review).has_budget:
        return
    if not study.settings.interventions or not problem.actions:
        raise InputError("A budget needs programmes to choose from; tick some, or clear the budget")
    if unpriced := [each.label for each in problem.actions if each.cost is None and not each.duty]:
        raise InputError(
            f'A budget needs the cost of "{unpriced[0]}"; give it, or clear the budget'
        )
    from calibrate.decisions.spending import check_budget

    check_budget(problem, review.budget, review.site_budget)


def _window(study: Study) -> dict[str, date]:
    forecast = study.settings.forecast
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
        rate=drafts.rate_with_base(plan.problem),
        bases={each: each for each in (*USUAL_BASES, reading.base)},
        hours=drafts.hours_by_site(plan.problem),
        planned=plan.planned_hours,
        programmes=_programmes(plan),
        aims=AIMS,
        indicators={each: each for each in keys.get("indicators", ())}
        | reading.possible_indicators,
        months=dict(enumerate(calendar.month_name[1:], 1)),
    )


@screen.post("/plan")
@in_turn
def save(study: StudyFolder) -> Response | tuple[Response | str, int]:
    try:
        keys = study.keys()
        before = reading_of(study, keys)
        keys, after = _with_indicators(study, *_with_base(study, keys, before))
        plan = Plan(keys, after.study)
        filled = plan.filled(request.form, _programmes(plan))
        # A target that was not typed anew was meant on the earlier base.
        target = keys.get("forecast", {}).get("target")
        is_kept = target and filled["forecast"].get("target") == target
        is_converted = is_kept and after.base != before.base
        if is_converted:
            filled["forecast"]["target"] = new = float(
                f"{target * _size(after) / _size(before):.6g}"
            )
        runs = not (is_converted or "only_save" in request.form)
        step = "the last run" if runs else "the last change of plan"
        # The second of two clicks finds the plan saved, and its run under way.
        if not study.holds(filled):
            undo.save_as_step(study, filled, request.form["version"], step)
        elif runs and not services().runner.is_running(study):
            undo.save_as_step(study, filled, study.version, step)
    except InputError as error:
        page = show(study, error)
        return (page, status_of(error)) if isinstance(page, str) else page
    if runs:
        return results_pages.run(study)
    flash("The plan is saved")
    if is_converted:
        flash(
            f"The target of {target:g} per {before.base} is now {new:g} per {after.base}. Check it"
        )
    return go_to("plan.show", study)


def _with_base(study: StudyFolder, keys: Keys, before: Reading) -> tuple[Keys, Reading]:
    """The study on the base that the form gives its rate, which may alter no count."""
    if (base := request.form.get("rate_per", before.base)) == before.base:
        return keys, before
    keys = merged(before.pinned(keys), "data", {"rate_per": base})
    after = reading_of(study, keys)
    if after.error or after.amounts != before.amounts:
        raise InputError(
            f"The figures are worked out from the file's own rate, which is per {before.base}. "
            'Give the target on that base or, if the file is on another, correct "Rate is per" '
            "under Data"
        )
    return keys, after


def _with_indicators(study: StudyFolder, keys: Keys, before: Reading) -> tuple[Keys, Reading]:
    """The study with the indicators that the form ticks, whose columns must be readable."""
    ticked = [each for each in request.form.getlist("indicator") if each]
    if "indicator" not in request.form or {*ticked} == {*keys.get("indicators", ())}:
        return keys, before
    keys = keys | {"indicators": ticked} if ticked else _without(keys, "indicators")
    if (after := reading_of(study, keys)).error:
        raise after.error
    return keys, after


def _size(reading: Reading) -> float:
    assert reading.problem is not None
    return reading.problem.table.rate_base.hours


def _programmes(plan: Plan) -> Programmes | None:
    """As the study has them or, once the form is sent, as they were typed."""
    if not plan.data.model.injury_rate:
        return None
    programmes = Programmes.of(plan.keys)
    if request.method == "POST":
        programmes.fill(request.form)
    return programmes
