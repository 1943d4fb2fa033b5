"""What the Data screen's form altered, as small changes to the plan by which the file is read."""

from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from werkzeug.datastructures import MultiDict

from calibrate._core.errors import InputError, unknown
from calibrate._core.words import quoted
from calibrate.api.outline import Outline
from calibrate.app import controls
from calibrate.app.choices import Choice
from calibrate.app.study_folder import Keys
from calibrate.data.apply.logs import IGNORED
from calibrate.data.apply.rows import TIME_KEYS
from calibrate.settings.data import as_list, merged

# The keys that were written for one table's headers.
_OF_THE_HEADERS = ("columns", "ignore", "types", "events", "zeros", "cumulative", "rolling")


@dataclass
class Edits:
    """A study's keys as they are being changed, with a record of each change."""

    keys: Keys
    # Of the keys as they were.
    outline: Outline
    form: "MultiDict[str, str]"
    made: list[Choice] = field(default_factory=list)

    def take_form(self) -> None:
        self._types()
        self._hazards()
        for section in controls.SECTIONS:
            self._roles(section)
            self._settings(section)
            self._rows_kept(section)
        for section in controls.SECTIONS:
            self._sheets(section)
        for name, value in self.form.items():
            if name.partition(":")[0] == "remedy":
                self.answer(value)

    def answer(self, name: str) -> None:
        about, remedy = controls.offered(name)
        self._change(about, remedy.words, remedy.section, dict(remedy.keys))

    def _change(self, about: str, answer: str, section: str, *steps: Keys) -> None:
        before = self.keys["data"]
        for step in steps:
            self.keys = merged(self.keys, section, step)
        self.made.append(Choice(about, answer, before, self.keys["data"]))

    def _types(self) -> None:
        words = controls.type_choices(self.outline)
        for each in self.outline.types:
            if (role := self.form.get(f"type:{each.name}") or each.role) == each.role:
                continue
            if role not in words:
                raise unknown("use of a type", role, words)
            if "events" in self.keys["data"]:
                self.keys = merged(self.keys, "data", self.outline.events_as_types)
            self._change(f'The type "{each.name}":', words[role], "data.types", {each.name: role})

    def _hazards(self) -> None:
        """Each text that the form offers, under the hazard that was chosen for it."""
        fields = [name for name in self.form if name.startswith("hazard:")]
        placed: dict[str, list[str]] = {}
        for name in filter(self.form.get, fields):
            placed.setdefault(self.form[name], []).append(self.form[f"text:{name}"])
        if fields:
            others = {name: each for name, each in self.keys.items() if name != "hazards"}
            self.keys = others | {"hazards": placed} if placed else others

    def _roles(self, section: str) -> None:
        moved = {
            each.header: role
            for each in self.outline.columns(section)
            if (role := self.form.get(f"{section}:role:{each.header}") or each.role) != each.role
        }
        words, held = controls.role_choices(self.outline, section), self.outline.headers(section)
        for header, role in moved.items():
            if role not in words:
                raise unknown("use of a column", role, words)
            if self._is_single(role) and list(moved.values()).count(role) > 1:
                raise InputError(f'Only one column can be "{words[role]}"; choose one')
            changed = self._moved(held, header, role)
            held |= changed
            columns: Keys = {name: each for name, each in changed.items() if name != IGNORED}
            steps: list[Keys] = [{"ignore": None}, {"columns": columns, "ignore": held[IGNORED]}]
            steps += [self._following(columns)] if section == "data" else []
            self._change(f'The column "{header}":', words[role], section, *steps)

    def _is_single(self, role: str) -> bool:
        return (
            role in (*TIME_KEYS, "site", "trade", "cause", "description")
            or self.outline.layout.kinds.get(role) == "rate"
        )

    def _moved(self, held: dict[str, list[str]], header: str, role: str) -> dict[str, list[str]]:
        """The roles whose headers change. A column that gives way to this one is not used."""
        left = {name: [h for h in own if h != header] for name, own in held.items()}
        rivals = [role] if self._is_single(role) else []
        rivals += [each for each in TIME_KEYS if role == "date" and each != "year"]
        for name in left.keys() & rivals:
            left[IGNORED], left[name] = left[IGNORED] + left[name], []
        left[role] = [*left.get(role, []), header]
        return {name: own for name, own in left.items() if own != held.get(name)}

    def _following(self, changed: Keys) -> Keys:
        """Unsays what rested on the roles that changed, so that it is proposed again."""
        layout, cases = self.outline.layout, self.outline.layout.case_column
        classes = [each.name for each in cases.classes] if cases else []
        if "type" in changed:
            # A log has its types in place of columns of figures.
            others = [each.name for each in layout.columns] + classes
            others += [] if changed["type"] else ["count", "cause", "description", "date_reported"]
            return {"columns": dict.fromkeys(others), "types": None, "events": None}
        return {"columns": dict.fromkeys(classes if layout.cases in changed else [])}

    def _settings(self, section: str) -> None:
        table = controls.table_at(self.keys, section)
        for name, each in controls.FIELDS.items():
            text = self.form.get(f"{section}:{name}")
            if text is not None and (text := text.strip()) != controls.shown(table.get(name)):
                about = each.label + (":" if section == "data" else ", for the hours:")
                answer = each.choices.get(text, text) or "Automatic"
                self._change(about, answer, section, {name: each.value_of(text)})
        first, last = (self.keys["data"].get(name) for name in ("from", "to"))
        if isinstance(first, date) and isinstance(last, date) and first > last:
            raise InputError(f"The first day covered, {first}, is after the last; swap them")

    def _rows_kept(self, section: str) -> None:
        def lines(name: str) -> list[str]:
            return [line.strip() for line in self.form.get(name, "").splitlines() if line.strip()]

        where: Keys = {}
        for header, values in controls.table_at(self.keys, section).get("where", {}).items():
            name, held = f"{section}:where:{header}", [str(each) for each in as_list(values)]
            if name in self.form and lines(name) != [each for each in held if each]:
                where[header] = lines(name)
        header, values = self.form.get(f"{section}:where_column"), lines(f"{section}:where_values")
        if bool(header) != bool(values):
            raise InputError("To keep only some rows, give both a column and its values")
        where |= {header: values} if header else {}
        for header, values in where.items():
            answer, keys = quoted(values) if values else "All", {"where": {header: values or None}}
            self._change(f'The rows that are kept, by "{header}":', answer, section, keys)

    def _sheets(self, section: str) -> None:
        ticked = [each for each in self.form.getlist(f"{section}:sheet") if each]
        if f"{section}:sheet" not in self.form or ticked == self.outline.chosen_titles(section):
            return
        if strange := set(ticked) - set(self.outline.titles(section)):
            raise unknown("sheet", min(strange), self.outline.titles(section))
        own_hours = self.keys["data"].get("columns", {}).get("hours")
        if section == "data.hours" and ticked:
            keys: Keys = {"hours": {"sheet": ticked}, "columns": {"hours": None}}
        elif section == "data.hours" and not self.outline.plan.of(section).file:
            keys = {"hours": None, "columns": {"hours": own_hours or []}}
        elif ticked:
            keys = {"sheet": ticked}
        else:
            raise InputError("No sheet is ticked; tick at least one")
        about = "The sheets that are read:" if section == "data" else "The sheets of hours:"
        self._change(about, quoted(ticked, len(ticked)) if ticked else "None", "data", keys)


def fitted_to_sheets(keys: Keys, earlier: Keys, folder: Path) -> Keys:
    """Where the user chose other sheets, forgets the headers and sites that only the others had."""
    for section in controls.SECTIONS:
        table = controls.table_at(keys, section)
        if table.get("sheet") == controls.table_at(earlier, section).get("sheet"):
            continue
        outline = Outline.of(keys, folder)
        keys = merged(keys, "data.seen", {"sheets": outline.titles("data"), "sites": []})
        found, named = outline.headers(section), table.get("columns", {})
        lost = {role for role in named if len(found.get(role, [])) < len(as_list(named[role]))}
        # Stacked sheets give these two by their names.
        if lost - {"site", "year"}:
            keys = merged(keys, section, dict.fromkeys(_OF_THE_HEADERS))
            keys = merged(keys, "data", {"period": None})
        elif lost:
            keys = merged(keys, f"{section}.columns", dict.fromkeys(lost))
    return keys
