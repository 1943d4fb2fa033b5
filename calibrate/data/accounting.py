"""Stops the reading if an unused column could be hours or cases."""

from collections.abc import Sequence

import numpy as np

from calibrate._core.arrays import Floats
from calibrate._core.errors import Remedy
from calibrate._core.notices import Question
from calibrate.data import notice
from calibrate.data.facets import Facets
from calibrate.data.matching import is_spare, sources_of
from calibrate.data.numbers import rough_numbers
from calibrate.data.sheet import Sheet, choosing_types
from calibrate.data.totals import Figures, Match, people_of
from calibrate.model.layout import Column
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
        if not _bears_on_rate(column, matches):
            _ask_of_lookalike(unused, column, match)
            continue
        doubtful = [at for at in unused.facets if _could_count(figures, at, column, match)]
        if doubtful and not (match and _make_up(unused, match, doubtful)):
            doubts.append((column, match, doubtful))
            unused = unused.without(doubtful)
    if doubts:
        raise _unaccounted(figures, doubts)


def _bears_on_rate(column: Column, matches: Sequence[Match]) -> bool:
    """Whether it is the cases or their exposure, and the file's own rate does not stand for it."""
    kinds = {each.column.kind for each in matches}
    is_used = column.kind != "workers" and any(each.column is column for each in matches)
    has_rate = "rate" in kinds and (column.classes or "count" not in kinds)
    return bool(column.kind in ("hours", "workers") or column.classes) and (is_used or not has_rate)


def _could_count(figures: Figures, at: int, column: Column, match: Match | None) -> bool:
    """Whether an unused column could belong to the hours, the workers or the cases."""
    facets = figures.facets[at]
    if figures.size([at]) <= 0:
        return False
    if column.kind == "workers":
        return _could_be_workers(facets, match)
    if column.kind == "hours":
        return _could_add_hours(figures, at, match) if match else _could_be_hours(figures, at)
    if match:
        return _could_add_cases(figures, at, match)
    if facets.unrelated or facets.planned or (facets.usable and facets.column is column):
        return False
    return facets.column is column or bool(facets.classes)


def _within(figures: Figures, at: int, match: Match) -> bool:
    return not (figures.numbers(at) > np.nan_to_num(figures.sum(match.sources))).any()


def _make_up(unused: Figures, match: Match, others: Sequence[int]) -> bool:
    """Whether the columns are the parts of the one that is used, or a copy of it."""
    ways = (others, [*others, *unused.usable_as(match.column)])
    total = np.nan_to_num(unused.sum(match.sources))
    return any(np.allclose(np.nan_to_num(unused.sum(parts)), total, rtol=0.005) for parts in ways)


def _is_of_another_group(figures: Figures, facets: Facets, match: Match) -> bool:
    """Such as subcontractors' estimated hours, where the file has no actual ones."""
    proper = [at for at in figures.usable_as(match.column) if not figures.facets[at].stand_in]
    held = [figures.facets[at].groups for at in (*proper, *match.sources)]
    return bool(facets.groups) and facets.groups not in held and not match.total


def _could_add_hours(figures: Figures, at: int, hours: Match) -> bool:
    facets = figures.facets[at]
    if facets.kind not in ("", "hours") or (facets.column and facets.usable):
        return False
    share = figures.size([at]) / max(figures.size(hours.sources), 1)
    if facets.unrelated:
        # "Security contractor hours" may be worked, whatever its first word suggests.
        hired = "employer" in facets.groups and _is_of_another_group(figures, facets, hours)
        crew = _CREWS & {*facets.unknown} and not hours.total
        return bool(facets.column and (hired or crew)) and not facets.running and share > 0.1
    if facets.planned or facets.running:
        return bool(facets.column) and _is_of_another_group(figures, facets, hours)
    if hours.total and _within(figures, at, hours):
        return False
    return share > _SLIGHT if facets.column else 0.1 < share < 10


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


def _could_add_cases(figures: Figures, at: int, cases: Match) -> bool:
    facets, classes = figures.facets[at], figures.classes(cases.sources)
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
    facets, classes = figures.facets[at], figures.classes(cases.sources)
    is_detail = {*facets.unknown} & {*figures.layout.details} and not facets.classes
    values = np.nan_to_num(figures.numbers(at))
    numbers_the_rows = len(values) > 3 and (np.diff(values) == 1).all()
    if is_detail or numbers_the_rows or (values % 1).any():
        return False
    if figures.size([at]) > _LARGEST_CLASS * (figures.size(cases.sources) + 1):
        return False
    if classes and facets.total and not facets.unknown:
        return at - 1 in cases.sources and not _adds_up_a_run(figures, at)
    first, last = min(cases.sources), max(cases.sources)
    if not classes:
        # Where nothing else is split by employer, "Subcontractors" counts firms or people.
        split = len(figures.where(lambda each: "employer" in each.groups)) > 1
        whose = "employer" in facets.groups and split and facets.usable
        further = whose or "harm" in facets.groups or not figures.sheet.headers[at]
        # "Injuries" leave out the illnesses wherever those stand, while "Recordables" do not.
        apart = "harm" in facets.groups and cases.definition is not None
        return (apart or (at == last + 1 and further)) and not facets.column
    if facets.running or any(classes >= set(known.classes) for known in cases.column.definitions):
        return first < at < last and not facets.planned
    return True


def _adds_up_a_run(figures: Figures, at: int) -> bool:
    """Whether a column is the sum of some that stand just before it."""
    before, values = [each for each in figures.facets if each < at], figures.numbers(at)
    sums = (np.nan_to_num(figures.sum(before[start:])) for start in range(len(before)))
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
    for at in doubtful:
        if facets[at].groups or facets[at].classes:
            continue
        is_whole = len(classed) == len(used) + len(doubtful) - 1 > 0 and facets[at].column is column
        if facets[at].total or (
            is_whole and (figures.numbers(at) >= np.nan_to_num(figures.sum(classed))).all()
        ):
            return [at]
    inside = {each for at in doubtful for each in facets[at].includes}
    twice = [at for at in used if facets[at].classes and inside.issuperset(facets[at].classes)]
    return sorted({*used, *doubtful} - set(twice))


def _ask_of_lookalike(unused: Figures, column: Column, match: Match | None) -> None:
    """Asks about a column that the model lacks, or another employer's part of one that it has."""
    sheet = unused.sheet
    for at in unused.where(lambda each: each.column is column):
        facets = unused.facets[at]
        further = match and not (match.people or match.total) and people_of([facets]) == {"hired"}
        if not (facets.unrelated or facets.planned) and (further or not match):
            sources = [*(match.sources if match else ()), at]
            remedies = [
                sheet.taking(column.name, sources, "Yes, use"),
                sheet.ignoring("No, leave it out", [at]),
            ]
            raise Question(
                notice(
                    "column_alike",
                    sheet.source,
                    remedies=remedies,
                    header=sheet.title(at),
                    meaning=column.meaning,
                )
            )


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
