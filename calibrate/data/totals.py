"""Builds hours or cases from their parts, and checks them against a total that the file gives."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from calibrate._core.arrays import Booleans, Floats
from calibrate._core.errors import InputError
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.facets import GROUPS, Facets
from calibrate.data.sheet import Sheet
from calibrate.model.layout import CaseClass, Column, Layout
from calibrate.model.names import words


@dataclass(frozen=True)
class Match:
    """One of the model's columns, and the file's columns that add up to it."""

    column: Column
    sources: tuple[int, ...]
    # What they count, if that is not what the model means.
    definition: str | None = None
    # The employers that the headers name: "own", "hired", both or neither.
    people: frozenset[str] = frozenset()
    # Whether it is known to hold all that there is.
    total: bool = False
    # Whether a header that names nobody was found to be one group's.
    implied: bool = False
    # Whether the headers say that they are running totals.
    running: bool = False
    # Whether the study names the sources, or they are a log's rows.
    settled: bool = False
    # Of a log of several employers' cases, the column and the labels that mark the employees'.
    own_rows: tuple[int, tuple[str, ...]] | None = None


@dataclass(frozen=True)
class Figures:
    """The columns of a sheet that hold numbers, and that no setting has set aside."""

    sheet: Sheet
    layout: Layout
    facets: Mapping[int, Facets]
    numbers: Callable[[int], Floats]
    # Whether a header that names no employer leaves out the contractors, if a setting shows it.
    plain_is_own: bool | None = field(default=None, kw_only=True)

    def where(self, holds: Callable[[Facets], object]) -> list[int]:
        return [at for at, facets in self.facets.items() if holds(facets)]

    def usable_as(self, column: Column) -> list[int]:
        return self.where(lambda each: each.column is column and each.usable)

    def without(self, columns: Iterable[int]) -> Self:
        taken = set(columns)
        return replace(self, facets={at: f for at, f in self.facets.items() if at not in taken})

    def sum(self, columns: Iterable[int]) -> Floats:
        """Each row's, with NaN where every part is missing."""
        parts = np.array([self.numbers(at) for at in columns])
        return np.where(np.isnan(parts).all(axis=0), np.nan, np.nansum(parts, axis=0))

    def size(self, columns: Iterable[int]) -> float:
        return float(np.nansum(self.sum(columns)))

    def total(self, column: Column, columns: Sequence[int]) -> Match:
        return Totals(**vars(self), column=column).of(columns)

    def classes(self, columns: Iterable[int]) -> set[CaseClass]:
        return {each for at in columns for each in self.facets[at].classes}


def people_of(facets: Iterable[Facets]) -> frozenset[str]:
    employers = {each.groups.get("employer") for each in facets}
    if None in employers:
        return frozenset()
    return frozenset("own" if employer == "own" else "hired" for employer in employers)


def only(sheet: Sheet, name: str, candidates: Sequence[int], may_add: bool = False) -> int:
    """The one candidate, or the first of several that hold the same."""
    if len(candidates) == 1 or len({tuple(sheet.cells[:, at]) for at in candidates}) == 1:
        return candidates[0]
    if len({sheet.headers[at] for at in candidates}) < len(candidates):
        raise InputError(
            f"{sheet.source}: {sheet.named(candidates, ' and ')} could each be {name}; "
            "rename or remove all but one"
        )
    raise which_column(sheet, name, candidates, may_add)


def which_column(
    sheet: Sheet, name: str, candidates: Sequence[int], may_add: bool = False
) -> Question:
    remedies = [sheet.taking(name, [at]) for at in candidates]
    if may_add:
        remedies.append(sheet.taking(name, candidates))
    headers = sheet.titles(candidates)
    return Question(
        notice("which_column", sheet.source, remedies=remedies, headers=headers, column=name)
    )


def definition_of(column: Column, facets: Sequence[Facets], headers: Sequence[str]) -> str | None:
    """What the headers count between them. Unknown ones are taken at the user's word."""
    if not all(each.column is column and each.clear for each in facets):
        return None
    if column.kind == "hours":
        is_part = len(facets) == 1 and bool(people_of(facets))
    else:
        is_part = all(each.stand_in or each.classes for each in facets)
    classes = {each for known in facets for each in known.classes}
    for known in column.definitions:
        if known.is_met_by(classes) and (not known.label or classes <= set(known.classes)):
            return known.label
    return " + ".join(sorted(" ".join(words(each)) for each in headers)) if is_part else None


@dataclass(frozen=True)
class Totals(Figures):
    """Adds up the columns of one thing, by group of people and by class of case."""

    column: Column

    def of(self, columns: Sequence[int], splits: Sequence[str] = tuple(GROUPS)) -> Match:
        split = next((by for by in splits for at in columns if by in self.facets[at].groups), None)
        if split is None:
            return self._of_classes(columns)
        later = splits[splits.index(split) + 1 :]
        by_group: dict[str | None, list[int]] = {}
        for at in columns:
            by_group.setdefault(self.facets[at].groups.get(split), []).append(at)
        undivided = by_group.pop(None, [])
        parts = self._added([self.of(group, later) for group in by_group.values()])
        has_first = next(iter(GROUPS[split])) in by_group
        if undivided:
            total = None if has_first else self._total_of_all(undivided, later, parts)
            return total or self._beside(self.of(undivided, later), parts, has_first, len(by_group))
        if split != "employer" and not has_first:
            raise self._only_a_part(parts)
        return parts

    def _only_a_part(self, part: Match) -> Question:
        others = [
            at
            for at, each in self.facets.items()
            if each.column is self.column and each.unknown and replace(each, unknown=()).usable
        ]
        wider = [self._match(sorted({*others, *part.sources}))] if others else []
        return self._doubt("part", [part], [*wider, part])

    def _match(self, sources: Iterable[int]) -> Match:
        sources = tuple(sources)
        facets = [self.facets[at] for at in sources]
        definition = definition_of(self.column, facets, self.sheet.titles(sources))
        total = all(each.total for each in facets)
        return Match(self.column, sources, definition, people_of(facets), total)

    def _only(self, candidates: Sequence[int]) -> int:
        totals = [at for at in candidates if self.facets[at].total]
        ordered = sorted(candidates, key=lambda at: at not in totals)
        return only(self.sheet, self.column.name, ordered, len(totals) in (0, len(candidates)))

    def _titles(self, match: Match) -> list[str]:
        return self.sheet.titles(match.sources)

    def _exceeds(self, one: Match, other: Match) -> Booleans:
        limit = self.sum(other.sources)
        rounding = 1e-9 if self.column.kind == "count" else 1.5 + 0.005 * limit
        return np.asarray(self.sum(one.sources) > limit + rounding)

    def _falls_short(self, parts: Match, total: Match, needed: Sequence[int]) -> Booleans:
        """The rows whose parts lack something, though none of the `needed` ones is missing."""
        whole = np.isfinite([self.numbers(at) for at in needed]).all(axis=0)
        return np.asarray(self._exceeds(total, parts) & whole)

    def _agree(self, one: Match, other: Match) -> bool:
        return not (self._exceeds(one, other) | self._exceeds(other, one)).any()

    def _essentials(self, match: Match) -> frozenset[CaseClass]:
        return frozenset(each for each in self.classes(match.sources) if each.essential)

    def _is_narrow(self, match: Match) -> bool:
        return self.column.kind == "count" and bool(match.definition)

    def _doubt(self, reason: str, about: Sequence[Match], choices: Sequence[Match]) -> Question:
        """Asks which of the `choices` is the total, for a reason that the notice words."""
        return Question(
            notice(
                "which_total",
                self.sheet.source,
                remedies=[self.sheet.taking(self.column.name, each.sources) for each in choices],
                reason=reason,
                sums=[self._titles(each) for each in about],
                meaning=self.column.meaning,
            )
        )

    def _require_equal(self, total: Match, parts: Match, wrong: Booleans) -> None:
        """Asks which is right, with the figures of the first row that is `wrong`."""
        if not wrong.any():
            return
        row = int(np.argmax(wrong))
        raise Question(
            notice(
                "total_or_parts",
                self.sheet.source,
                remedies=[self.sheet.taking(self.column.name, m.sources) for m in (total, parts)],
                row=self.sheet.line(row),
                total=self._titles(total),
                given=self.sum(total.sources)[row],
                parts=self._titles(parts),
                added=self.sum(parts.sources)[row],
                meaning=self.column.meaning,
            )
        )

    def _added(self, groups: Sequence[Match]) -> Match:
        added = self._match(at for group in groups for at in group.sources)
        if len({self._essentials(each) if self._is_narrow(each) else None for each in groups}) > 1:
            raise self._doubt("kinds", groups, [added])
        return replace(added, people=frozenset[str]().union(*(each.people for each in groups)))

    def _total_of_all(
        self, undivided: Sequence[int], splits: Sequence[str], parts: Match
    ) -> Match | None:
        """Such as "Total hours", where it is "Hours" and "Subcontractor hours" together."""
        totals = [at for at in undivided if self.facets[at].total and not self.facets[at].classes]
        if not totals or not (plain := [at for at in undivided if at not in totals]):
            return None
        total, rest = self.of(totals, splits), self.of(plain, splits)
        return total if self._agree(total, self._match(rest.sources + parts.sources)) else None

    def _beside(self, whole: Match, parts: Match, has_first: bool, groups: int) -> Match:
        """Columns that name no group may be everyone's, or those of the group that is left."""
        complete = has_first and groups > 1
        covers = self._is_narrow(parts) and self._essentials(whole) >= self._essentials(parts)
        if self._is_narrow(whole) and not covers:
            return self._with_further_classes(whole, parts, complete)
        if whole.total or (complete and not self._exceeds(parts, whole).all()):
            wrong = self._exceeds(parts, whole)
            if complete and not self._is_narrow(parts):
                wrong |= self._falls_short(parts, whole, parts.sources)
            self._require_equal(whole, parts, wrong)
            return replace(whole, total=True)
        if not self.size(parts.sources) or self._agree(whole, parts):
            return whole
        return self._with_the_rest(whole, parts, has_first)

    def _with_the_rest(self, whole: Match, parts: Match, has_first: bool) -> Match:
        """The two are added up only if a setting or some row shows that `whole` is a part."""
        both = self._match(whole.sources + parts.sources)
        alike = self._is_narrow(whole) == self._is_narrow(parts)
        known = self.plain_is_own if parts.people == {"hired"} and alike else None
        if known is False:
            return whole
        if has_first or not alike or not (known or self._exceeds(parts, whole).any()):
            raise self._doubt("included", [whole, parts], [both, whole])
        people = parts.people and parts.people | {"own"}
        return replace(both, people=people, implied=bool(people))

    def _with_further_classes(self, narrow: Match, parts: Match, complete: bool) -> Match:
        """Such as everyone's deaths, beside the other classes by employer."""
        held = self.classes(parts.sources)
        further = [at for at in narrow.sources if held and {*self.facets[at].classes} - held]
        both = replace(self._match((*parts.sources, *further)), people=parts.people)
        if not complete:
            raise self._doubt("people", [narrow, parts], [both, narrow])
        return both

    def _of_classes(self, columns: Sequence[int]) -> Match:
        """One group's total, or else its classes, or else another definition of its cases."""
        classed = [at for at in columns if self.facets[at].classes]
        stand_ins = [at for at in columns if self.facets[at].stand_in]
        if named := [at for at in columns if at not in classed + stand_ins]:
            total = self._match([self._only(named)])
            self._check_classes(total, classed)
            return total
        sums = [self._under(known.classes, classed) for known in self.column.definitions]
        whole = next((each for each in sums if each.sources and not each.definition), None)
        if whole is None and stand_ins:
            rivals = classed if sums and self._essentials(sums[0]) else []
            return self._match([self._only(stand_ins + rivals)])
        for known, own in zip(self.column.definitions, sums, strict=True):
            if whole is None and known.is_met_by(self.classes(own.sources)):
                return own
        best = whole or max(sums, key=lambda each: (self.size(each.sources), len(each.sources)))
        # A class of another definition overlaps these, unless it holds cases that they lack.
        for at in classed:
            if self._exceeds(other := self._match([at]), best).any():
                raise self._doubt(
                    "lacking", [other, best], [self._match((*best.sources, at)), best]
                )
        return best

    def _under(self, classes: Sequence[CaseClass], classed: Sequence[int]) -> Match:
        by_class = [[at for at in classed if each in self.facets[at].classes] for each in classes]
        deaths = [at for at in classed if self.facets[at].classes[0].rare][:1]
        by_class = [sorted(found, key=lambda at: self.size([at])) for found in by_class if found]
        least = self._match(found[0] for found in by_class)
        for first, *rivals in by_class:
            # Many count a death as a lost-time injury too, beside the cases with days away.
            same = [self._match([first]), self._match([first, *deaths])]
            if all(any(self._agree(self._match([at]), own) for own in same) for at in rivals):
                continue
            if len({self.sheet.headers[at] for at in (first, *rivals)}) <= len(rivals):
                self._only([first, *rivals])
            alike = [self._match([at]) for at in (first, *rivals)]
            raise self._doubt("class", alike, [least, self._match([*least.sources, *rivals])])
        return least

    def _check_classes(self, total: Match, classed: Sequence[int]) -> None:
        firsts = {self.facets[at].classes[0]: at for at in reversed(classed)}
        for known in self.column.definitions:
            held = {each: firsts[each] for each in known.classes if each in firsts}
            # Some count a death as a lost-time case too.
            common = self._match(at for each, at in held.items() if not each.rare)
            if known.label or not common.sources:
                continue
            parts, wrong = self._match(held.values()), self._exceeds(common, total)
            short = self._falls_short(parts, total, common.sources)
            # One case that no class holds may be of a rare class that has no column.
            absent = set(known.classes) - held.keys()
            if all(each.rare for each in absent) and short.sum() > len(absent):
                wrong |= short
            self._require_equal(total, parts, wrong)
