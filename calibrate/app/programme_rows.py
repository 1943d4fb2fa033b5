"""The plan's list of programmes, to and from `[[interventions]]`, `[[changes]]` and `in_place`."""

from dataclasses import dataclass, field
from datetime import date

from werkzeug.datastructures import MultiDict

from calibrate._core.errors import InputError
from calibrate.app.context import amount, day
from calibrate.app.study_folder import Keys
from calibrate.inference.problem import Problem
from calibrate.interventions import catalogue
from calibrate.interventions.catalogue import Programme

CONSIDERED, BEGUN, IN_PLACE = "considered", "begun", "in_place"
_LISTS = ("interventions", "changes", "in_place")


@dataclass
class Row:
    """One programme, as its fields hold it."""

    key: str
    programme: Programme
    # That of a programme that the catalogue lacks; None for the catalogue's own.
    name: str | None = None
    ticked: bool = False
    stage: str = CONSIDERED
    cost: str = ""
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
                row.ticked, row.offer, row.cost = True, entry, str(entry.get("cost", ""))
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
            row.cost = form.get(f"{row.key}:cost", "")
            dates = form.getlist(f"{row.key}:date")
            sites = form.getlist(f"{row.key}:site") or [""] * len(dates)
            row.starts = [each for each in zip(sites, dates, strict=False) if any(each)]
            if row.name is not None:
                row.name = form.get(f"{row.key}:name", row.name).strip()

    def keys(self, problem: Problem) -> dict[str, list[object]]:
        """The three lists of the study file."""
        found = {name: list(entries) for name, entries in self.others.items()}
        for row in (row for row in self.rows if row.ticked):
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
            partial = change and "sites" in change and row.name is None and (row.cost or row.offer)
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
    entry = {name: each for name, each in row.offer.items() if name != "cost"}
    entry |= (
        {"use": row.key} if row.name is None else {"use": catalogue.UNSTUDIED, "name": row.name}
    )
    cost = amount(row.cost, f'The cost of "{row.label}"')
    return entry if cost is None else entry | {"cost": cost}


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
