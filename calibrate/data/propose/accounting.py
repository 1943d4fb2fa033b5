"""Asks about an unused column that could be hours or cases."""

from collections.abc import Mapping, Sequence

import numpy as np

from calibrate._core.notices import Question
from calibrate.data import WORDS, notice
from calibrate.data.apply.records import is_spare
from calibrate.data.event_types import is_worded
from calibrate.data.facets import Facets
from calibrate.data.propose.figures import Figures, Sum, people_of
from calibrate.data.vocabulary import says
from calibrate.model.layout import Column, spellings

# Hours below this share of the rest move no rate noticeably.
_SLIGHT = 0.01
# Hardly a count of anything else reaches the hours that six people work in a month.
_FEWEST_HOURS = 1000
# A class of case holds no more than this many times the cases of the others.
_LARGEST_CLASS = 3
_CREWS = set(spellings(WORDS["lists"]["crews"]))


def account_for(figures: Figures, columns: Sequence[Column], sums: Mapping[str, Sum]) -> None:
    """`figures` are without the columns of the time, and `columns` are those still in doubt."""
    layout, taken = figures.layout, [at for each in sums.values() for at in each]
    unused = [at for at in figures.facets if at not in taken and figures.size([at]) > 0]
    has_rate = layout.name_of("rate") in sums
    has_counts = any(each.name in sums for each in layout.of_kind("count"))
    for column in [c for c in columns if c.aliases and not is_spare(c, layout, sums)]:
        used = sums.get(column.name, [])
        # The file's own rate may stand for the cases and their exposure.
        is_needed = not (has_rate and (column.classes or not has_counts))
        if column.kind == "hours" and (used or is_needed):
            doubtful = [at for at in unused if _could_be_hours(figures, at, used)]
        elif column.classes and (used or is_needed):
            doubtful = [at for at in unused if _could_be_cases(figures, at, column, used)]
        elif column.kind == "workers" and is_needed:
            doubtful = [at for at in unused if _could_be_workers(figures, at, used)]
        else:
            doubtful = [at for at in unused if _looks_like(figures, at, column, used)]
        if doubtful and not (used and _make_up(figures, column, used, doubtful)):
            raise _unaccounted(figures, column, used, doubtful)


def may_count_cases(figures: Figures, at: int) -> bool:
    """A share, a yes or no and the numbers of the rows do not."""
    values = np.nan_to_num(figures.numbers(at))
    numbers_the_rows = len(values) > 3 and (np.diff(values) == 1).all()
    return not (numbers_the_rows or (values % 1).any() or is_worded(figures.sheet, at))


def _within(figures: Figures, at: int, used: Sum) -> bool:
    return not (figures.numbers(at) > np.nan_to_num(figures.sum(used))).any()


def _make_up(figures: Figures, column: Column, used: Sum, others: Sum) -> bool:
    """Whether the columns are the parts of the one that is used, or a copy of it."""
    ways = (others, [*others, *figures.without(used).usable_as(column)])
    total = np.nan_to_num(figures.sum(used))
    return any(np.allclose(np.nan_to_num(figures.sum(parts)), total, rtol=0.005) for parts in ways)


def _is_of_another_group(figures: Figures, facets: Facets, used: Sum) -> bool:
    """Such as subcontractors' estimated hours, where the file has no actual ones."""
    proper = figures.where(lambda f: f.column is facets.column and f.usable and not f.stand_in)
    held = [each.groups for each in figures.said([*proper, *used])]
    return bool(facets.groups) and facets.groups not in held and not figures.is_total(used)


def _could_be_hours(figures: Figures, at: int, used: Sum) -> bool:
    facets, values = figures.facets[at], figures.numbers(at)
    if facets.kind not in ("", "hours") or (facets.unrelated and not facets.column):
        return False
    if says("code", figures.sheet.headers[at]):
        return False
    if not used:
        is_large = 2 * (values >= _FEWEST_HOURS).sum() > (values > 0).sum()
        return bool(is_large or (facets.column and not facets.unrelated))
    share, is_total = figures.size([at]) / max(figures.size(used), 1), figures.is_total(used)
    if facets.unrelated:
        # "Security contractor hours" may be worked, whatever its first word suggests.
        hired = facets.people and _is_of_another_group(figures, facets, used)
        crew = _CREWS & {*facets.unknown} and not is_total
        return bool(hired or crew) and not facets.running and share > 0.1
    if facets.planned or facets.running or (facets.column and facets.usable):
        return bool(facets.column) and _is_further(figures, facets, used)
    if is_total and _within(figures, at, used):
        return False
    return share > _SLIGHT if facets.column else 0.1 < share < 10


def _is_further(figures: Figures, facets: Facets, used: Sum) -> bool:
    """Whether a column that is understood holds figures that those in use leave out."""
    if not facets.usable:
        return _is_of_another_group(figures, facets, used)
    # Only a column that is new since the plan was made can be usable and yet left over.
    said = figures.said(used)
    is_new = all((each.groups, each.classes) != (facets.groups, facets.classes) for each in said)
    return is_new and bool(facets.groups) and all(each.groups for each in said)


def _could_be_workers(figures: Figures, at: int, used: Sum) -> bool:
    facets = figures.facets[at]
    if facets.unrelated or facets.planned or facets.running or (used and figures.is_total(used)):
        return False
    return facets.kind == "workers" and not facets.clear if facets.column else bool(facets.people)


def _could_be_cases(figures: Figures, at: int, column: Column, used: Sum) -> bool:
    facets, classes = figures.facets[at], figures.classes(used)
    is_named = facets.column is column
    if not used:
        is_unclear = not (facets.unrelated or facets.planned or (facets.usable and is_named))
        return is_unclear and (is_named or bool(facets.classes)) and may_count_cases(figures, at)
    lacking = bool(classes) and not classes >= set(facets.classes)
    if facets.unrelated or facets.planned:
        names_a_class = is_named and not (facets.planned or facets.running)
        return names_a_class and lacking and _could_be_a_class(figures, at, column, used)
    if facets.column and not is_named:
        return lacking and figures.definition(column, used) is not None
    if is_named and (facets.running or (facets.clear and facets.stand_in)):
        return lacking or _is_of_another_group(figures, facets, used)
    if facets.stand_in or not is_named:
        return _could_be_a_class(figures, at, column, used)
    # Beside a total it may be some of those cases, such as the falls.
    is_apart = bool(classes) or not _within(figures, at, used)
    return not facets.clear and is_apart and may_count_cases(figures, at)


def _could_be_a_class(figures: Figures, at: int, column: Column, used: Sum) -> bool:
    """Whether a column of unknown name looks like one that a sum of classes lacks."""
    facets, classes = figures.facets[at], figures.classes(used)
    is_detail = {*facets.unknown} & {*figures.layout.details} and not facets.classes
    is_large = figures.size([at]) > _LARGEST_CLASS * (figures.size(used) + 1)
    if is_detail or is_large or not may_count_cases(figures, at):
        return False
    if not classes:
        # Where nothing else is split by employer, "Subcontractors" counts firms or people.
        whose = bool(facets.people) and facets.usable and len(figures.where(lambda f: f.people)) > 1
        further = whose or "harm" in facets.groups or not figures.sheet.headers[at]
        # "Injuries" leave out the illnesses wherever those stand, while "Recordables" do not.
        apart = "harm" in facets.groups and figures.definition(column, used) is not None
        return bool(apart or (at == max(used) + 1 and further)) and not facets.column
    if facets.total and not facets.unknown:
        return at - 1 in used and not _adds_up_a_run(figures, at)
    if facets.running or any(classes >= set(known.classes) for known in column.definitions):
        return min(used) < at < max(used) and not facets.planned
    return True


def _adds_up_a_run(figures: Figures, at: int) -> bool:
    """Whether a column is the sum of some that stand just before it."""
    before, values = [each for each in figures.facets if each < at], figures.numbers(at)
    sums = (np.nan_to_num(figures.sum(before[start:])) for start in range(len(before)))
    return any(((each == values) | np.isnan(values)).all() for each in sums)


def _looks_like(figures: Figures, at: int, column: Column, used: Sum) -> bool:
    """Whether it is named like a series that the fit lacks, or another employer's part of one."""
    facets = figures.facets[at]
    is_plain = used and not (people_of(figures.said(used)) or figures.is_total(used))
    is_named = facets.column is column and not (facets.unrelated or facets.planned)
    return is_named and (not used or bool(is_plain and facets.people == "hired"))


def _unaccounted(figures: Figures, column: Column, used: Sum, doubtful: list[int]) -> Question:
    """Offers all of the columns, each one alone, and none."""
    sheet, facets, sums = figures.sheet, figures.facets, []
    used = used or figures.usable_as(column)
    actual = [at for at in doubtful if not facets[at].planned] or doubtful
    for added in (actual, *([at] for at in doubtful)):
        inside = {each for at in added for each in facets[at].includes}
        rest = [at for at in used if not (inside and inside >= figures.classes([at]) != set())]
        totals = [at for at in added if _may_be_total(figures, at, column, [*used, *doubtful])]
        sums.append(tuple(totals[:1] or figures.each_once([*rest, *added])))
    remedies = [
        sheet.taking(column.name, each, "Yes, take")
        for each in dict.fromkeys(sums)
        if len(each) == 1 or column.kind not in ("rate", "value")
    ]
    remedies.insert(1, sheet.ignoring("No, leave that out", doubtful))
    return Question(
        notice(
            "column_could_count",
            sheet.source,
            remedies=remedies,
            headers=sheet.titles(doubtful),
            used=sheet.titles(used),
            meaning=column.meaning,
        )
    )


def _may_be_total(figures: Figures, at: int, column: Column, every: Sum) -> bool:
    facets, others = figures.facets[at], [each for each in every if each != at]
    are_classes = others and all(each.classes for each in figures.said(others))
    covers = (figures.numbers(at) >= np.nan_to_num(figures.sum(others))).all()
    is_plain = not (facets.groups or facets.classes)
    return is_plain and bool(facets.total or (are_classes and covers and facets.column is column))
