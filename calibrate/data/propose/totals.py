"""Builds hours or cases from their parts, and checks them against a total that the file gives."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from calibrate._core.arrays import Booleans
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.facets import GROUPS
from calibrate.data.propose.figures import Figures, Sum, people_of
from calibrate.model.layout import CaseClass, Column


@dataclass(frozen=True)
class Totals:
    """Adds up the columns of one thing, by group of people and by class of case."""

    figures: Figures
    column: Column
    # Whether a header that names no employer leaves out the contractors, if the plan shows it.
    plain_is_own: bool | None = None

    def of(self, columns: Sum, splits: Sequence[str] = tuple(GROUPS)) -> list[int]:
        facets = self.figures.facets
        split = next((by for by in splits for at in columns if by in facets[at].groups), None)
        if split is None:
            return self._of_classes(columns)
        later = splits[splits.index(split) + 1 :]
        by_group: dict[str | None, list[int]] = {}
        for at in columns:
            by_group.setdefault(facets[at].groups.get(split), []).append(at)
        undivided = by_group.pop(None, [])
        groups = [self.of(group, later) for group in by_group.values()]
        parts = [at for group in groups for at in group]
        if len({self._essentials(each) if self._is_narrow(each) else None for each in groups}) > 1:
            raise self._doubt(parts)
        has_first = next(iter(GROUPS[split])) in by_group
        if undivided:
            total = None if has_first else self._total_of_all(undivided, later, parts)
            return total or self._beside(self.of(undivided, later), parts, has_first, len(groups))
        if split != "employer" and not has_first:
            # Such as the overtime alone.
            rest = self.figures.where(lambda f: f.column is self.column and f.unknown)
            rest = [at for at in rest if replace(facets[at], unknown=()).usable]
            raise self._doubt([*rest, *parts], parts)
        return parts

    def _exceeds(self, one: Sum, other: Sum) -> Booleans:
        limit = self.figures.sum(other)
        rounding = 1e-9 if self.column.kind == "count" else 1.5 + 0.005 * limit
        return np.asarray(self.figures.sum(one) > limit + rounding)

    def _falls_short(self, parts: Sum, total: Sum, needed: Sum) -> Booleans:
        """The rows whose parts lack something, though none of the `needed` ones is missing."""
        whole = np.isfinite([self.figures.numbers(at) for at in needed]).all(axis=0)
        return np.asarray(self._exceeds(total, parts) & whole)

    def _agree(self, one: Sum, other: Sum) -> bool:
        return not (self._exceeds(one, other) | self._exceeds(other, one)).any()

    def _essentials(self, columns: Sum) -> frozenset[CaseClass]:
        return frozenset(each for each in self.figures.classes(columns) if each.essential)

    def _is_narrow(self, columns: Sum) -> bool:
        return self.column.kind == "count" and bool(self.figures.definition(self.column, columns))

    def _doubt(self, *choices: Sum, row: int | None = None) -> Question:
        """Asks which of the sums is the total. They may be shown to differ in a `row`."""
        sheet, name = self.figures.sheet, self.column.name
        sums = list(dict.fromkeys(tuple(self.figures.each_once(each)) for each in choices))
        return Question(
            notice(
                "which_total",
                sheet.source if row is None else sheet.place(row),
                remedies=[sheet.taking(name, each) for each in sums],
                headers=sheet.titles(sorted({at for each in choices for at in each})),
                differing=[] if row is None else [self.figures.sum(each)[row] for each in sums],
                meaning=self.column.meaning,
            )
        )

    def _total_of_all(self, undivided: Sum, splits: Sequence[str], parts: Sum) -> list[int] | None:
        """Such as "Total hours", where it is "Hours" and "Subcontractor hours" together."""
        facets = self.figures.facets
        totals = [at for at in undivided if facets[at].total and not facets[at].classes]
        if not totals or not (plain := [at for at in undivided if at not in totals]):
            return None
        total = self.of(totals, splits)
        return total if self._agree(total, [*self.of(plain, splits), *parts]) else None

    def _beside(self, whole: list[int], parts: Sum, has_first: bool, groups: int) -> list[int]:
        """Columns that name no group may be everyone's, or those of the group that is left."""
        figures, complete = self.figures, has_first and groups > 1
        covers = self._is_narrow(parts) and self._essentials(whole) >= self._essentials(parts)
        if self._is_narrow(whole) and not covers:
            # Such as everyone's deaths, beside the other classes by employer.
            held = figures.classes(parts)
            both = [*parts, *(at for at in whole if held and figures.classes([at]) - held)]
            if not complete:
                raise self._doubt(both, whole)
            return both
        is_total = all(each.total for each in figures.said(whole))
        if is_total or (complete and not self._exceeds(parts, whole).all()):
            wrong = self._exceeds(parts, whole)
            if complete and not self._is_narrow(parts):
                wrong |= self._falls_short(parts, whole, parts)
            if wrong.any():
                raise self._doubt(whole, parts, row=int(np.argmax(wrong)))
            return whole
        alike = self._is_narrow(whole) == self._is_narrow(parts)
        known = self.plain_is_own if people_of(figures.said(parts)) == {"hired"} and alike else None
        if not figures.size(parts) or self._agree(whole, parts) or known is False:
            return whole
        # The two are added up only if the plan or some row shows that `whole` is a part.
        if has_first or not alike or not (known or self._exceeds(parts, whole).any()):
            raise self._doubt([*whole, *parts], whole)
        return [*whole, *parts]

    def _only(self, candidates: Sum) -> list[int]:
        totals = [at for at in candidates if self.figures.facets[at].total]
        ordered = sorted(candidates, key=lambda at: at not in totals)
        may_add = len(totals) in (0, len(candidates)) and not self.figures.counted_twice(candidates)
        return [self.figures.sheet.only(self.column.name, ordered, may_add)]

    def _of_classes(self, columns: Sum) -> list[int]:
        """One group's total, or else its classes, or else another definition of its cases."""
        figures, definitions = self.figures, self.column.definitions
        classed = [at for at in columns if figures.facets[at].classes]
        stand_ins = [at for at in columns if figures.facets[at].stand_in]
        if named := [at for at in columns if at not in classed + stand_ins]:
            self._check_classes(total := self._only(named), classed)
            return total
        sums = [self._under(known.classes, classed) for known in definitions]
        whole = next((each for each in sums if each and not self._is_narrow(each)), None)
        best = whole or max(sums, key=lambda each: (figures.size(each), len(each)), default=[])
        if whole is None and stand_ins:
            if self._essentials(best) and not all(self._agree([at], best) for at in stand_ins):
                raise self._doubt(*([at] for at in stand_ins), best)
            return self._only(stand_ins)
        for known, own in zip(definitions, sums, strict=True):
            if whole is None and known.is_met_by(figures.classes(own)):
                return own
        # A class of another definition overlaps these, unless it holds cases that they lack.
        for at in classed:
            if self._exceeds([at], best).any():
                raise self._doubt([*best, at], best)
        return best

    def _under(self, classes: Sequence[CaseClass], classed: Sum) -> list[int]:
        facets = self.figures.facets
        by_class = [[at for at in classed if each in facets[at].classes] for each in classes]
        by_class = [sorted(own, key=lambda at: self.figures.size([at])) for own in by_class if own]
        deaths = [at for at in classed if facets[at].classes[0].rare][:1]
        least = [found[0] for found in by_class]
        for first, *rivals in by_class:
            # Many count a death as a lost-time injury too, beside the cases with days away.
            same = [first], [first, *deaths]
            if not all(any(self._agree([at], own) for own in same) for at in rivals):
                others = [at for at in least if at != first]
                raise self._doubt(least, [*least, *rivals], *([*others, at] for at in rivals))
        return least

    def _check_classes(self, total: Sum, classed: Sum) -> None:
        firsts = {self.figures.facets[at].classes[0]: at for at in reversed(classed)}
        for known in self.column.definitions:
            held = {each: firsts[each] for each in known.classes if each in firsts}
            # Some count a death as a lost-time case too.
            common, parts = [at for each, at in held.items() if not each.rare], [*held.values()]
            if known.label or not common:
                continue
            wrong, short = self._exceeds(common, total), self._falls_short(parts, total, common)
            # One case that no class holds may be of a rare class that has no column.
            absent = set(known.classes) - held.keys()
            if all(each.rare for each in absent) and short.sum() > len(absent):
                wrong |= short
            if wrong.any():
                raise self._doubt(total, parts, row=int(np.argmax(wrong)))
