"""Stops the reading if an unused column could be hours or cases, or if these differ in people."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.errors import Remedy
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.facets import Facets, vocabulary_of
from calibrate.data.matching import Figures, is_spare, sources_of
from calibrate.data.numbers import rough_numbers
from calibrate.data.sheet import Sheet, choosing_types
from calibrate.data.totals import Match, people_of
from calibrate.model.layout import CaseClass, Column, Layout
from calibrate.settings.data import DatedSource

# Hours below this share of the rest move no rate noticeably.
_SLIGHT = 0.01
# Hardly a count of anything else reaches the hours that six people work in a month.
_FEWEST_HOURS = 1000
# A class of case holds no more than this many times the cases of the others.
_LARGEST_CLASS = 3
_CREWS = {"crew", "gang", "team", "operator", "driver", "fixer", "erector", "guard", "marshal"}


def account_for(
    figures: Figures, columns: Sequence[Column], matches: Sequence[Match], settings: DatedSource
) -> None:
    """`figures` are without the columns of the time. A column that a setting names is settled."""
    found = {match.column.name: match for match in matches}
    unused, doubts = figures.without(sources_of(matches)), []
    for column in columns:
        if column.name in settings.columns or not column.aliases or is_spare(column, matches):
            continue
        match = found.get(column.name)
        if (could_be := _test_for(figures, column, match, matches)) is None:
            _warn_of_lookalike(unused, column, match)
            continue
        doubtful = [at for at in unused.facets if could_be(at) and _size(figures, [at]) > 0]
        if doubtful and not (match and _make_up(unused, match, doubtful)):
            doubts.append((column, match, doubtful))
            unused = unused.without(doubtful)
        elif match and not doubtful:
            _warn_of_strangers(unused, figures, match)
    if doubts:
        raise _unaccounted(figures, doubts)


def _test_for(
    figures: Figures, column: Column, match: Match | None, matches: Sequence[Match]
) -> Callable[[int], bool] | None:
    """Whether an unused column could belong to this one, for those that the rate rests on."""
    kinds = {each.column.kind for each in matches}
    if column.kind == "hours" and match:
        return lambda at: _could_add_hours(figures, at, match)
    if column.classes and match:
        return lambda at: _could_add_cases(figures, at, match)
    if "rate" in kinds and (column.classes or "count" not in kinds):
        return None
    if column.kind == "hours":
        return lambda at: _could_be_hours(figures, at)
    if column.kind == "workers":
        return lambda at: _could_be_workers(figures.facets[at], match)
    return (lambda at: _could_be_cases(figures.facets[at], column)) if column.classes else None


def _sum(figures: Figures, columns: Sequence[int]) -> Floats:
    return np.asarray(np.nansum([figures.numbers(at) for at in columns], axis=0))


def _size(figures: Figures, columns: Sequence[int]) -> float:
    return float(_sum(figures, columns).sum())


def _within(figures: Figures, at: int, match: Match) -> bool:
    return not (figures.numbers(at) > _sum(figures, match.sources)).any()


def _classes(figures: Figures, match: Match) -> set[CaseClass]:
    return {each for at in match.sources for each in figures.facets[at].classes}


def _make_up(unused: Figures, match: Match, others: Sequence[int]) -> bool:
    """Whether the columns are the parts of the one that is used, or a copy of it."""
    ways = (others, [*others, *unused.usable_as(match.column)])
    total = _sum(unused, match.sources)
    return any(np.allclose(_sum(unused, parts), total, rtol=0.005) for parts in ways)


def _is_of_another_group(figures: Figures, facets: Facets, match: Match) -> bool:
    """Such as subcontractors' estimated hours, where the file has no actual ones."""
    proper = [at for at in figures.usable_as(match.column) if not figures.facets[at].stand_in]
    held = [figures.facets[at].groups for at in (*proper, *match.sources)]
    return bool(facets.groups) and facets.groups not in held and not match.total


def _could_add_hours(figures: Figures, at: int, hours: Match) -> bool:
    facets = figures.facets[at]
    if facets.kind not in ("", "hours") or (facets.column and facets.usable):
        return False
    share = _size(figures, [at]) / max(_size(figures, hours.sources), 1)
    if facets.unrelated:
        # "Security contractor hours" may be worked, whatever its first word suggests.
        hired = "employer" in facets.groups and _is_of_another_group(figures, facets, hours)
        crew = _CREWS & {*facets.unknown} and not hours.total
        return bool(facets.column and (hired or crew)) and not facets.running and share > 0.1
    if facets.planned or facets.running:
        return bool(facets.column) and _is_of_another_group(figures, facets, hours)
    if hours.total and _within(figures, at, hours):
        return False
    if facets.column:
        return share > _SLIGHT
    beside = at - 1 in hours.sources or at + 1 in hours.sources
    return 0.1 < share < 10 and bool(facets.groups or hours.people or beside)


def _could_be_hours(figures: Figures, at: int) -> bool:
    facets, values = figures.facets[at], figures.numbers(at)
    if facets.kind == "hours" and not facets.unrelated:
        return True
    if facets.kind != "hours" and (facets.column or facets.unrelated):
        return False
    return bool(2 * (values >= _FEWEST_HOURS).sum() > (values > 0).sum())


def _could_be_workers(facets: Facets, workers: Match | None) -> bool:
    if facets.unrelated or facets.planned or facets.running or (workers and workers.total):
        return False
    if facets.column:
        return facets.kind == "workers" and not facets.clear
    return "employer" in facets.groups


def _could_be_cases(facets: Facets, column: Column) -> bool:
    if facets.unrelated or facets.planned or (facets.usable and facets.column is column):
        return False
    return facets.column is column or bool(facets.classes)


def _could_add_cases(figures: Figures, at: int, cases: Match) -> bool:
    facets, classes = figures.facets[at], _classes(figures, cases)
    lacking = bool(classes) and not classes >= set(facets.classes)
    if facets.unrelated or facets.planned:
        names_a_class = facets.column is cases.column and not (facets.planned or facets.running)
        return names_a_class and lacking and _could_be_a_class(figures, at, cases)
    if facets.column is not cases.column:
        is_short = lacking and cases.definition is not None
        return is_short if facets.column else _could_be_a_class(figures, at, cases)
    if facets.running or (facets.clear and facets.stand_in):
        return lacking or _is_of_another_group(figures, facets, cases)
    if facets.stand_in:
        return _could_be_a_class(figures, at, cases)
    # Beside a total it may be some of those cases, such as the falls.
    return not facets.clear and (bool(classes) or not _within(figures, at, cases))


def _could_be_a_class(figures: Figures, at: int, cases: Match) -> bool:
    """Whether a column of unknown name looks like one that a sum of classes lacks."""
    facets, classes = figures.facets[at], _classes(figures, cases)
    is_detail = {*facets.unknown} & {*figures.layout.details} and not facets.classes
    if is_detail or (np.nan_to_num(figures.numbers(at)) % 1).any():
        return False
    if _size(figures, [at]) > _LARGEST_CLASS * (_size(figures, cases.sources) + 1):
        return False
    if classes and facets.total and not facets.unknown:
        return at - 1 in cases.sources and not _adds_up_a_run(figures, at)
    first, last = min(cases.sources), max(cases.sources)
    if not classes:
        # Where nothing else is split by employer, "Subcontractors" counts firms or people.
        split = len(figures.where(lambda each: "employer" in each.groups)) > 1
        whose = "employer" in facets.groups and split and facets.usable
        further = whose or "harm" in facets.groups or not figures.sheet.headers[at]
        return at == last + 1 and bool(further) and not facets.column
    if facets.running or any(classes >= set(known.classes) for known in cases.column.definitions):
        return first < at < last and not facets.planned
    initials = re.fullmatch(r"[A-Z.]{2,6}s?", figures.sheet.headers[at])
    return bool(first - 1 <= at <= last + 1 or initials or facets.column or facets.groups)


def _adds_up_a_run(figures: Figures, at: int) -> bool:
    """Whether a column is the sum of some that stand just before it."""
    before, values = [each for each in figures.facets if each < at], figures.numbers(at)
    sums = (_sum(figures, before[start:]) for start in range(len(before)))
    return any(((each == values) | np.isnan(values)).all() for each in sums)


def _unaccounted(
    figures: Figures, doubts: Sequence[tuple[Column, Match | None, list[int]]]
) -> Question:
    """One question for all, so that answering it once is enough."""
    sheet = figures.sheet
    found, every, named, taken = [], list[int](), {}, []
    for column, match, doubtful in doubts:
        used = sheet.titles(match.sources if match else ())
        found.append({"headers": sheet.titles(doubtful), "meaning": column.meaning, "used": used})
        likeliest = _likeliest(figures, column, match, doubtful)
        named[column.name] = sheet.titles(likeliest)
        taken.append(f"{sheet.named(likeliest, ' + ')} for {column.meaning}")
        every += doubtful
    remedies = [
        Remedy(f"Yes, take {', and '.join(taken)}", f"{sheet.section}.columns", named),
        sheet.ignoring(f"No, leave {'it' if len(every) == 1 else 'them'} out", every),
    ]
    headers = sheet.titles(every)
    return Question(
        notice("column_could_count", sheet.source, remedies=remedies, doubts=found, headers=headers)
    )


def _likeliest(
    figures: Figures, column: Column, match: Match | None, doubtful: list[int]
) -> list[int]:
    """The columns to advise: one that seems to be the total, or else all the parts."""
    facets = figures.facets
    used = list(match.sources) if match else figures.usable_as(column)
    if not match:
        doubtful = [at for at in doubtful if not facets[at].planned] or doubtful
    classed = [at for at in (*used, *doubtful) if facets[at].classes]
    for at in (at for at in doubtful if not (facets[at].groups or facets[at].classes)):
        is_whole = len(classed) == len(used) + len(doubtful) - 1 > 0 and facets[at].column is column
        if facets[at].total or (is_whole and (figures.numbers(at) >= _sum(figures, classed)).all()):
            return [at]
    inside = {each for at in doubtful for each in facets[at].includes}
    twice = [at for at in used if facets[at].classes and inside.issuperset(facets[at].classes)]
    return sorted({*used, *doubtful} - set(twice))


def _warn_of_strangers(unused: Figures, figures: Figures, match: Match) -> None:
    """Of columns elsewhere in the table, whose names say nothing and whose size would fit."""
    if match.column.kind == "hours":
        least, most = 0.1, 10.0
    elif (classes := _classes(figures, match)) and not any(
        all(each in classes or each.rare for each in known.classes)
        for known in match.column.definitions
    ):
        least, most = 0.0, 1.0
    else:
        return
    size, sheet = _size(figures, match.sources), figures.sheet
    nameless = unused.where(lambda each: not (each.column or each.unrelated or each.qualifies))
    found = [at for at in nameless if least * size < _size(figures, [at]) <= most * size]
    if found and not match.total:
        sheet.notice(
            "column_not_understood",
            remedies=[sheet.taking(match.column.name, [*match.sources, *found], "Add up")],
            headers=sheet.titles(found),
            meaning=match.column.meaning,
        )


def _warn_of_lookalike(unused: Figures, column: Column, match: Match | None) -> None:
    """Of a column that the model lacks, or another employer's part of one that it has."""
    sheet = unused.sheet
    for at in unused.where(lambda each: each.column is column):
        facets = unused.facets[at]
        further = match and not (match.people or match.total) and people_of([facets]) == {"hired"}
        if not (facets.unrelated or facets.planned) and (further or not match):
            sources = [*(match.sources if match else ()), at]
            sheet.notice(
                "column_alike_ignored",
                remedies=[sheet.taking(column.name, sources, "Use")],
                header=sheet.title(at),
                meaning=column.meaning,
            )
            return


def warn_of_uncounted_deaths(
    figures: Figures, cases: Match, counted: Floats, *, is_log: bool
) -> None:
    """Every definition of a case takes in deaths, but a column such as "Injuries" may not."""
    sheet = figures.sheet
    for at in figures.without(cases.sources).usable_as(cases.column):
        rare = any(each.rare for each in figures.facets[at].classes)
        if rare and (more := rough_numbers(sheet, at) > counted).any():
            sheet.notice(
                "deaths_uncounted",
                remedies=[_counting_deaths(sheet, cases, at, is_log)],
                header=sheet.title(at),
                rows=sheet.lines(more),
            )


def _counting_deaths(sheet: Sheet, cases: Match, deaths: int, is_log: bool) -> Remedy:
    name, sources = cases.column.name, [*cases.sources, deaths]
    if not is_log:
        return sheet.taking(name, sources, "Count")
    if cases.sources:
        summed = {name: {"sum": sheet.titles(sources)}}
        return Remedy(f"Count {sheet.named(sources, ' + ')}", "data", {"events": summed})
    return choosing_types("Count the types of those rows", name)


def require_same_people(
    hours: tuple[Sheet, Match], cases: tuple[Sheet, Match], layout: Layout
) -> None:
    """Asks if the hours may be of other people than the cases, unless the study chose both."""
    (_, exposure), (sheet, counts) = hours, cases
    if (exposure.settled and counts.settled) or exposure.people == counts.people:
        return
    if not (
        (exposure.people and counts.people)
        or (len(counts.people) == 1 and not counts.settled)
        or (counts.implied and not exposure.total)
        or (exposure.implied and not counts.total)
    ):
        return
    same = dict[str, Any]()
    for own, match in (hours, cases):
        if match.sources and not match.own_rows:
            table = same if own.section == "data" else same.setdefault("hours", {})
            table.setdefault("columns", {})[match.column.name] = own.titles(match.sources)
    remedies = [Remedy("Yes, they are the same people's", "data", same)]
    for (own, wide), narrow in ((hours, counts), (cases, exposure)):
        whose = {at: people_of([vocabulary_of(layout)(own.headers[at])]) for at in wide.sources}
        if narrow.people and (shared := [at for at in whose if whose[at] == narrow.people]):
            remedies.append(own.taking(wide.column.name, shared, "No, use only"))
    if counts.own_rows and exposure.people == {"own"}:
        column, labels = counts.own_rows
        kept = {"where": {sheet.title(column): list(labels)}}
        remedies.append(Remedy("No, keep only the employees' cases", "data", kept))
    raise Question(
        notice(
            "other_people",
            sheet.source,
            remedies=remedies,
            hours=_whose(exposure),
            cases=_whose(counts),
        )
    )


def _whose(match: Match) -> list[str]:
    groups = {"own": "employees", "hired": "contractors"}
    return [groups[each] for each in groups if each in match.people]
