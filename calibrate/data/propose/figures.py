"""A sheet's columns of figures, with what each header says beside the others."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import combinations, pairwise

import numpy as np

from calibrate._core.arrays import Floats
from calibrate.data.facets import Facets, definition_of, vocabulary_of
from calibrate.data.headers import names_site
from calibrate.data.numbers import holds_amounts, rough_numbers
from calibrate.data.sheet import Sheet
from calibrate.model.layout import CaseClass, Column, Layout

# The places of the file's columns that add up to one of the model's.
Sum = Sequence[int]
# A class with more than this many times the other classes' cases in a row is one of days.
_DAYS_A_CASE = 3
# Words and initials that say that cases are counted.
_NOUN = re.compile(r"(?i)case|injur|incident|accident|claim|\b[a-z]{2,3}[ic]s?\b")
_MOST_PARTS = 12


@dataclass(frozen=True)
class Figures:
    """`facets` are by the columns' places."""

    sheet: Sheet
    layout: Layout
    facets: Mapping[int, Facets]
    numbers: Callable[[int], Floats]

    def where(self, holds: Callable[[Facets], object]) -> list[int]:
        return [at for at, facets in self.facets.items() if holds(facets)]

    def usable_as(self, column: Column) -> list[int]:
        return self.where(lambda each: each.column is column and each.usable)

    def without(self, columns: Iterable[int]) -> "Figures":
        taken = set(columns)
        return replace(self, facets={at: f for at, f in self.facets.items() if at not in taken})

    def said(self, columns: Iterable[int]) -> list[Facets]:
        """Also of columns that a setting has taken away."""
        vocabulary = vocabulary_of(self.layout)
        return [self.facets.get(at) or vocabulary(self.sheet.headers[at]) for at in columns]

    def sum(self, columns: Sum) -> Floats:
        """Each row's, with NaN where every part is missing."""
        parts = np.array([self.numbers(at) for at in columns]).reshape(-1, len(self.sheet))
        return np.where(np.isnan(parts).all(axis=0), np.nan, np.nansum(parts, axis=0))

    def size(self, columns: Sum) -> float:
        return float(np.nansum(self.sum(columns)))

    def classes(self, columns: Sum) -> set[CaseClass]:
        return {each for facets in self.said(columns) for each in facets.classes}

    def definition(self, column: Column, columns: Sum) -> str | None:
        return definition_of(column, self.said(columns), self.sheet.titles(columns))

    @cached_property
    def _by_employer(self) -> list[Facets]:
        return [each for each in self.facets.values() if each.people]

    def is_total(self, columns: Sum) -> bool:
        """Whether they are known to hold everyone's, by their headers or by those beside them."""
        said = self.said(columns)
        beside = {each.people for each in self._by_employer if each.column is said[0].column}
        is_plain = not any(each.groups for each in said)
        return all(each.total for each in said) or (is_plain and beside >= {"own", "hired"})

    def counted_twice(self, columns: Sum) -> tuple[int, list[int]] | None:
        """One of the columns that is a total, and those of the others that are among its parts."""
        for whole, own in zip(columns, self.said(columns), strict=True):
            others = {
                at: f for at, f in zip(columns, self.said(columns), strict=True) if at != whole
            }
            parts = self._parts_of(whole, list(others))
            if own.column and own.clear and not (own.groups or own.classes or own.stand_in):
                classed = [at for at, f in others.items() if f.classes and not f.classes[0].rare]
                parts += [at for at in classed if not others[at].groups]
                parts += [at for at, each in others.items() if own.total and each.people == "own"]
            if twice := [at for at in others if at in parts]:
                return whole, twice
        return None

    def _parts_of(self, whole: int, others: Sum) -> list[int]:
        """The columns that add up to one in every row, which chance would hardly bring about."""
        values, [own] = np.nan_to_num(self.numbers(whole)), self.said([whole])
        alike = self.where(lambda each: each.column is own.column and not each.planned)
        sizes = {at: self.size([at]) for at in (*others, *alike) if at != whole and self.size([at])}
        if (values > 0).sum() < 3:
            return []
        for count in range(2, _MOST_PARTS + 1):
            for parts in combinations(list(sizes)[:_MOST_PARTS], count):
                is_near = abs(sum(sizes[at] for at in parts) - values.sum()) <= 1e-3 * values.sum()
                if is_near and np.allclose(np.nan_to_num(self.sum(parts)), values, rtol=1e-3):
                    return list(parts)
        return []

    def each_once(self, columns: Sum) -> list[int]:
        """Without the parts of any total that is among them."""
        kept = sorted(columns)
        while found := self.counted_twice(kept):
            kept = [at for at in kept if at not in found[1]]
        return kept


def people_of(said: Iterable[Facets]) -> set[str]:
    """Whose a sum is. A plain header that is added to the contractors' is the firm's own."""
    people = {each.people for each in said}
    return {each or "own" for each in people} if "hired" in people or "" not in people else set()


def figures_of(sheet: Sheet, layout: Layout, columns: Sequence[int]) -> Figures:
    vocabulary = vocabulary_of(layout)
    facets = {
        at: vocabulary(sheet.headers[at])
        for at in columns
        if not names_site(sheet.headers[at]) and holds_amounts(sheet, at)
    }
    figures = Figures(sheet, layout, facets, cache(partial(rough_numbers, sheet)))
    if cases := layout.case_column:
        # Some headers can only be read beside the others, and each step builds on the last.
        for settle in (_of_the_firm, _days_or_cases, _short_classes, _like_days):
            facets |= settle(figures, cases)
    return figures


def _of_the_firm(figures: Figures, cases: Column) -> dict[int, Facets]:
    """A firm's name over hours and cases, beside the contractors', says as much as no name."""
    main = figures.where(lambda each: each.kind == "hours" or each.column is cases)
    said = {at: figures.facets[at] for at in main if replace(figures.facets[at], unknown=()).usable}
    named = {at: each for at, each in said.items() if each.people != "hired"}
    names = {each.unknown for each in named.values()}
    kinds = [{said[at].kind for at in group} for group in (named, said.keys() - named)]
    if len(names) != 1 or min(map(len, kinds)) < 2:
        return {}
    return {at: replace(each, unknown=()) for at, each in named.items()}


def _days_or_cases(figures: Figures, cases: Column) -> dict[int, Facets]:
    either = figures.where(lambda each: each.kind == "days" and each.classes)
    counts = [at for at in either if _counts_cases(figures, at, figures.usable_as(cases))]
    # Of two that are alike, the days follow the cases.
    firsts = {(*figures.facets[at].groups.items(),): at for at in reversed(counts)}
    return {at: replace(figures.facets[at], column=cases) for at in firsts.values()}


def _short_classes(figures: Figures, cases: Column) -> dict[int, Facets]:
    """Straight after the class before it, "Other" is short for "Other cases"."""
    found, pairs = {}, {two for known in cases.definitions for two in pairwise(known.classes)}
    for at in figures.where(lambda each: each.unknown and not each.column):
        fuller = vocabulary_of(figures.layout)(f"{figures.sheet.headers[at]} cases")
        before = figures.facets.get(at - 1, Facets())
        if before.column is cases and fuller.clear and (*before.classes, *fuller.classes) in pairs:
            found[at] = fuller
    return found


def _like_days(figures: Figures, cases: Column) -> dict[int, Facets]:
    """A header such as "Lost time" may hold days, if it is mostly 0 and else far above the rest."""
    facets, found = figures.facets, {}
    counts = [at for at in figures.usable_as(cases) if not facets[at].stand_in]
    held = {at: figures.numbers(at)[figures.numbers(at) > 0] for at in counts}
    lumpy = [
        at
        for at, values in held.items()
        if 0 < 2 * len(values) <= len(figures.sheet) and np.median(values) > _DAYS_A_CASE
    ]
    others = [at for at in counts if at not in lumpy]
    most = max((held[at].max(initial=1) for at in others), default=np.inf)
    for at in lumpy:
        is_bare = facets[at].classes and not _NOUN.search(figures.sheet.headers[at])
        if is_bare and held[at].max() > _DAYS_A_CASE * most:
            # It does if another column has its cases. Otherwise the user must say.
            counted = any(facets[other].classes in ((), facets[at].classes) for other in others)
            found[at] = (
                Facets(unrelated=True) if counted else replace(facets[at], unknown=("days",))
            )
    return found


def _counts_cases(figures: Figures, column: int, counts: Sequence[int]) -> bool:
    """Whether a header such as "Days away" stands for cases, and not for their days."""
    own, values = figures.facets[column], figures.numbers(column)
    alike = {at: figures.facets[at] for at in counts if figures.facets[at].groups == own.groups}
    if any(each.classes == own.classes for each in alike.values()):
        return False
    if totals := [at for at, each in alike.items() if not each.classes]:
        return not (values > figures.numbers(totals[0])).any()
    most = max((np.nanmax(figures.numbers(at), initial=1) for at in alike), default=2)
    return bool(np.nanmax(values, initial=0) <= _DAYS_A_CASE * most)
