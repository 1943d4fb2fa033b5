"""Reshapes tables: those of several sites or years are stacked, and labelled rows are pivoted."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import pairwise

import numpy as np
import pandas as pd

from calibrate._core.arrays import Integers
from calibrate.data.dates import find_year, is_date, read_part, read_year
from calibrate.data.facets import Facets, Vocabulary, is_plan
from calibrate.data.headers import (
    Level,
    any_cell,
    first_cells,
    holds_dates,
    is_only_total,
    is_total,
    joined,
    names_site,
    require_rows,
    time_role,
)
from calibrate.data.numbers import holds_amounts, multiplier, rough_numbers
from calibrate.data.sheet import Sheet
from calibrate.data.vocabulary import header_key
from calibrate.model.names import label_key, text_of

# The header of figures whose rows say what they count.
UNNAMED = "Value"
_MOST_LABELS = 60


def unfolded(
    sheet: Sheet, levels: Sequence[Level], vocabulary: Vocabulary, sites_on_top: bool = False
) -> Sheet:
    """The sheet under one row of headers. Columns that repeat by site or year become rows."""
    for way, (labels, others) in enumerate(_ways_to_divide(sheet, levels, vocabulary)):
        is_site = sites_on_top and way == 0
        if blocks := _blocks(sheet, labels, joined(others, vocabulary), vocabulary, is_site):
            require_rows(sheet, ())
            taken = {at for columns in blocks.values() for at in columns}
            if totals := [label for at, label in enumerate(labels) if label and at not in taken]:
                sheet.notice("blocks_left_out", names=list(dict.fromkeys(totals)))
            parts = []
            for columns in blocks.values():
                own = [[level[at] for at in columns] for level in others]
                part = replace(sheet, cells=sheet.cells[:, columns], width=None)
                # A year may be divided further by site.
                parts.append(unfolded(part, own, vocabulary))
            return stacked(parts, list(blocks), vocabulary, is_site)
    headers = tuple(joined(levels, vocabulary))
    return replace(sheet, headers=headers, short_headers=tuple(levels[-1]))


def _ways_to_divide(
    sheet: Sheet, levels: Sequence[Level], vocabulary: Vocabulary
) -> Iterator[tuple[Level, list[Level]]]:
    """Each level with the others, and then the names within the headers: "North hours"."""
    if len(levels) > 1:
        yield from (_without_level(levels, at, vocabulary) for at in range(len(levels)))
    names, rests = zip(*(_name_within(header, vocabulary) for header in levels[-1]), strict=True)
    if any(names) and all(holds_amounts(sheet, at) for at, name in enumerate(names) if name):
        yield names, [*levels[:-1], rests]


def _without_level(
    levels: Sequence[Level], at: int, vocabulary: Vocabulary
) -> tuple[Level, list[Level]]:
    """Its labels, and the other levels. A column such as the month belongs to every block."""
    labels, (*upper, lowest) = list(levels[at]), [*levels[:at], *levels[at + 1 :]]
    lowest = list(lowest)
    for column, header in enumerate(lowest):
        if not (header or any(level[column] for level in upper)):
            labels[column], lowest[column] = "", labels[column]
        elif is_key(header, vocabulary) and lowest.count(header) == 1:
            labels[column] = ""
    return labels, [*upper, lowest]


def is_key(header: str, vocabulary: Vocabulary) -> bool:
    return names_site(header) or bool(time_role(header, vocabulary.layout))


def _name_within(header: str, vocabulary: Vocabulary) -> tuple[str, str]:
    facets = vocabulary(header)
    if not facets.column or not facets.unknown or not vocabulary.layout.cases:
        return "", header
    pattern = r"\b(?:{})s?\b".format("|".join(map(re.escape, facets.unknown)))
    name = " ".join(re.findall(pattern, header, re.IGNORECASE))
    return name, " ".join(re.sub(pattern, " ", header, flags=re.IGNORECASE).split()).strip("-–:, ")


def _blocks(
    sheet: Sheet, labels: Level, headers: Level, vocabulary: Vocabulary, is_site: bool
) -> dict[str, list[int]]:
    """The columns under each label, if the labels are names of tables that are alike."""
    held: dict[str, set[str]] = {}
    for label, header in zip(labels, headers, strict=True):
        column = vocabulary(header).column if vocabulary(header).clear else None
        if header == UNNAMED or column in vocabulary.layout.columns:
            held.setdefault(label, set()).add(column.name if column else header)
    columns = {name: [at for at, label in enumerate(labels) if label == name] for name in held}
    names = [name for name in held if not is_total_or_plan(name, sheet, columns[name], vocabulary)]
    if "" in held or not names or not (is_site or _are_names(names, vocabulary)):
        return {}
    shared = set.intersection(*(held[name] for name in names))
    main = {"hours", vocabulary.layout.cases} & set.union(*held.values())
    if not shared or not shared >= main:
        return {}
    return {name: [at for at, label in enumerate(labels) if label in ("", name)] for name in names}


def is_total_or_plan(
    name: str, sheet: Sheet, columns: Sequence[int], vocabulary: Vocabulary
) -> bool:
    """Whether a part of a table is left out for its name. A site too may be called "Target"."""
    if is_only_total(name) or not is_plan(name, vocabulary):
        return is_only_total(name)
    figures = np.concatenate([rough_numbers(sheet, at) for at in columns])
    large = np.unique(figures[figures >= 1000])
    # Plans are made in round figures.
    return vocabulary(name).running or len(large) < 3 or 2 * (large % 10 == 0).sum() > len(large)


def _are_names(labels: Sequence[str], vocabulary: Vocabulary) -> bool:
    """Whether the labels are of sites or years, and not facets such as "Own" and "Actual"."""
    said = list(map(vocabulary, labels))
    if any(each.kind in ("hours", "count") and each.usable for each in said):
        return False
    return sum(bool(each.unknown) and not (each.qualifies or each.column) for each in said) > 1


def _identity(header: str, vocabulary: Vocabulary) -> Hashable:
    """Equal for two tables' headers of the same thing."""
    facets, role = vocabulary(header), time_role(header, vocabulary.layout)
    if role:
        return "date" if role in ("month", "period") else role
    if not facets.column or not facets.clear or facets.kind == "rate" or facets.stand_in:
        return header_key(header)
    what = facets.column.name, facets.classes, multiplier(header)[0]
    return what, *facets.groups.items(), facets.planned, facets.running


def _columns(sheet: Sheet, vocabulary: Vocabulary) -> dict[Hashable, int]:
    """Each column by its identity, and by how many of that identity stand before it."""
    seen, columns = Counter[Hashable](), dict[Hashable, int]()
    for at, header in enumerate(sheet.headers):
        identity = _identity(header, vocabulary)
        columns[identity, seen[identity]] = at
        seen[identity] += 1
    return columns


def _is_optional(facets: Facets) -> bool:
    """Whether it is a class or a group for which a table that has none may have no column."""
    is_further = facets.people == "hired" or any(not each.essential for each in facets.classes)
    return facets.kind in ("count", "hours") and facets.usable and is_further


def reworded(sheets: Sequence[Sheet], vocabulary: Vocabulary) -> list[Sheet]:
    """The sheets under the best understood one's headers, where theirs differ only a little."""
    model = max(sheets, key=lambda sheet: sum(vocabulary(h).clear for h in sheet.headers if h))
    theirs, alike = _columns(model, vocabulary), []
    for sheet in sheets:
        own, headers = _columns(sheet, vocabulary), list(sheet.headers)
        lacking = [at for identity, at in theirs.items() if identity not in own]
        for at in [at for identity, at in own.items() if identity not in theirs]:
            for other in lacking:
                in_place = at == other and len(own) == len(theirs)
                if _may_stand_for(headers[at], model.headers[other], in_place, vocabulary):
                    sheet.notice("header_reworded", header=headers[at], like=model.headers[other])
                    headers[at] = model.headers[other]
                    lacking.remove(other)
                    break
        alike.append(replace(sheet, headers=tuple(headers)))
    return alike


def _may_stand_for(header: str, other: str, in_place: bool, vocabulary: Vocabulary) -> bool:
    one, two = vocabulary(header), vocabulary(other)
    if not (two.column and two.usable) or one.unrelated or one.planned or one.running:
        return False
    if multiplier(header)[0] != multiplier(other)[0]:
        return False
    same = (one.column, one.classes, one.stand_in) == (two.column, two.classes, two.stand_in)
    if not one.unknown:
        # Such as "Contractors" and "Subcontractors".
        return same and one.people == two.people == "hired" and len(one.groups) == len(two.groups)
    is_misspelt = SequenceMatcher(None, header.lower(), other.lower()).ratio() > 0.85
    return is_misspelt or (in_place and (same or not one.column) and one.people in ("", two.people))


def essentials(sheet: Sheet, vocabulary: Vocabulary) -> set[Hashable]:
    """Equal for sheets that give their times, hours and cases in the same way."""

    def bears(header: str) -> bool:
        facets = vocabulary(header)
        counts = facets.column and (facets.kind == "hours" or facets.column.classes)
        needed = counts and facets.usable and not _is_optional(facets)
        return bool(time_role(header, vocabulary.layout) or needed)

    return {_identity(header, vocabulary) for header in sheet.headers if bears(header)}


def stacked(
    sheets: Sequence[Sheet], names: Sequence[str], vocabulary: Vocabulary, are_sites: bool = False
) -> Sheet:
    """One table, with the site and the year that each part's name gives in columns of their own."""
    identities = [_columns(sheet, vocabulary) for sheet in sheets]
    headers: dict[Hashable, str] = {}
    for sheet, own in zip(sheets, identities, strict=True):
        headers |= {key: sheet.headers[at] for key, at in own.items() if key not in headers}
    added = _site_column(sheets[0], names, vocabulary, are_sites)
    if not are_sites:
        added |= _time_column(sheets, names, vocabulary)
    position, parts = {key: at for at, key in enumerate(headers)}, []
    for number, (sheet, own) in enumerate(zip(sheets, identities, strict=True)):
        cells = np.full((len(sheet), len(headers) + len(added)), "", dtype=object)
        for key in [key for key in headers if _is_optional(vocabulary(headers[key]))]:
            column = vocabulary(headers[key]).column
            beside = [at for at, h in enumerate(sheet.headers) if vocabulary(h).column is column]
            cells[sheet.filled[:, beside].any(axis=1), position[key]] = 0
        cells[:, [position[key] for key in own]] = sheet.cells
        # A footnote must stay alone in its row.
        labelled = (sheet.filled.sum(axis=1) > 1) | (len(sheet.headers) == 1)
        cells[labelled, len(headers) :] = [labels[number] for labels in added.values()]
        parts.append(cells)
    for header, labels in added.items():
        sheets[0].notice("names_give_key", names=list(names), key=header, labels=list(labels))
    return replace(
        sheets[0],
        headers=(*headers.values(), *added),
        short_headers=(),
        cells=np.vstack(parts),
        rows=np.concatenate([sheet.rows for sheet in sheets]),
        blocks=np.repeat(np.array(names, dtype=object), [len(sheet) for sheet in sheets]),
        cell_rows=None,
        captions=tuple(text for sheet in sheets for text in sheet.captions),
    )


def by_headings(sheet: Sheet, vocabulary: Vocabulary) -> Sheet:
    """Where the same periods stand again under each of several headings, those name the tables."""
    keys = [at for at, header in enumerate(sheet.headers) if is_key(header, vocabulary)]
    alone, labels = sheet.filled.sum(axis=1) == 1, first_cells(sheet)
    starts = [int(row) for row in np.flatnonzero(alone[:-1] & ~alone[1:])]
    starts = [row for row in starts if read_year(labels[row]) or not is_date(labels[row])]
    if not (keys and any(starts)):
        return sheet
    names = [text_of(labels[row]) for row in starts]
    if starts[0]:
        starts, names = [-1, *starts], [next(filter(None, sheet.captions[::-1]), ""), *names]
    names = [name.rpartition(":")[2].strip() for name in names]
    blocks = np.searchsorted(starts, np.arange(len(sheet)))
    parts = [sheet.keep((blocks == at + 1) & ~alone) for at in range(len(starts))]
    times = [{tuple(row) for row in part.cells[:, keys] if row[0] != ""} for part in parts]
    repeated = any(not is_total(row[0]) for one, other in pairwise(times) for row in one & other)
    if not (repeated and all(names)):
        return sheet
    kept = {
        at: name
        for at, name in enumerate(names)
        if not is_total_or_plan(name, parts[at], range(len(sheet.headers)), vocabulary)
    }
    if others := [name for at, name in enumerate(names) if at not in kept]:
        sheet.notice("blocks_left_out", names=others)
    require_rows(sheet, keys)
    parts = [replace(parts[at], width=None) for at in kept]
    return stacked(parts, list(kept.values()), vocabulary) if kept else sheet


def site_in(name: str) -> str:
    """A name without the time that it gives."""
    rest = "" if is_date(name) else find_year(name)[1]
    in_year = all(read_part(part) for part in re.split(" ?(?:[-–]| to ) ?", rest))
    return "" if in_year or re.fullmatch("[Hh][12]", rest) else rest


def _site_column(
    first: Sheet, names: Sequence[str], vocabulary: Vocabulary, are_sites: bool
) -> dict[str, Sequence[str]]:
    sites = [name if are_sites else site_in(name) for name in names]
    # Beside "Job 1041", the number of "Job 2023" is no year.
    if any(site == name for site, name in zip(sites, names, strict=True)):
        sites = [
            name if names_site(site) else site for site, name in zip(sites, names, strict=True)
        ]
    # Logs may be kept by kind of event.
    differ = len(set(sites)) > 1 and not any(vocabulary(name).kind == "count" for name in names)
    if any(map(names_site, first.headers)) or not (are_sites or differ):
        return {}
    return {"Site": [site or name for site, name in zip(sites, names, strict=True)]}


def _time_column(
    sheets: Sequence[Sheet], names: Sequence[str], vocabulary: Vocabulary
) -> dict[str, Sequence[str]]:
    roles = {time_role(header, vocabulary.layout) for header in sheets[0].headers} - {None}
    if "year" in roles or _has_years(sheets[0]):
        return {}
    if not roles and all(is_date(name) or read_part(name) for name in names):
        return {"Period": names}
    named = [find_year(name)[0] for name in names]
    years = [
        year or find_year(" ; ".join(sheet.captions))[0]
        for year, sheet in zip(named, sheets, strict=True)
    ]
    differ = any(named) or len(set(years)) > 1
    return {"Year": list(map(str, years))} if all(years) and differ else {}


def _has_years(sheet: Sheet) -> bool:
    """Whether the rows' own times say in which year they are."""
    return any(
        is_date(cell) and not read_part(cell) and not read_year(cell)
        for cell in sheet.cells[:3].ravel()
    )


def widened(sheet: Sheet, vocabulary: Vocabulary, ignored: Sequence[int], keep_rows: bool) -> Sheet:
    """With one row a site and period, where labels such as "Actual" tell several apart."""
    keys, labels, figures = _roles(sheet, vocabulary, ignored)
    if not (keys and labels and figures):
        return sheet
    kept = sheet.keep(np.asarray(sheet.filled[:, figures].any(axis=1)))
    frame = pd.DataFrame(kept.cells[:, keys + labels]).map(text_of)
    # Merged cells give a month, a site or a label once for several rows.
    frame = frame.mask(frame == "").ffill().fillna("")
    rows = frame.groupby(list(frame)[: len(keys)], sort=False).ngroup().to_numpy()
    names = list(map(" ".join, frame.to_numpy()[:, len(keys) :]))
    pairs = set(zip(rows, map(label_key, names), strict=True))
    if keep_rows or rows.max() + 1 == len(rows) or len(pairs) < len(rows):
        return _without_planned_counts(sheet, labels, figures, vocabulary)
    require_rows(kept, keys + figures)
    sheet.notice("rows_told_apart", headers=sheet.titles(labels))
    for at, column in enumerate(keys):
        kept = kept.with_cells(column, frame[at].to_numpy(dtype=object))
    return _pivoted(kept, keys, figures, rows, names, vocabulary)


def _roles(
    sheet: Sheet, vocabulary: Vocabulary, ignored: Sequence[int]
) -> tuple[list[int], list[int], list[int]]:
    """The columns of the site and time, of labels, and of figures."""
    keys, texts, figures = list[int](), list[int](), list[int]()
    for at in sorted(set(sheet.filled_columns) - set(ignored)):
        header = sheet.headers[at]
        if is_key(header, vocabulary) or (not header and holds_dates(sheet, at)):
            keys.append(at)
        else:
            (figures if holds_amounts(sheet, at) else texts).append(at)
    unnamed = not any(vocabulary(sheet.headers[at]).column for at in figures)
    return keys, [at for at in texts if _holds_labels(sheet, at, vocabulary, unnamed)], figures


def _holds_labels(sheet: Sheet, column: int, vocabulary: Vocabulary, needs_measure: bool) -> bool:
    cells = sheet.distinct(column)[1]
    if len(cells) > _MOST_LABELS:
        return False
    said = [vocabulary(text) for cell in cells if (text := text_of(cell))]
    if needs_measure and any(each.column and each.clear for each in said):
        return len(said) > 1
    return any(each.qualifies for each in said) and all(each.clear for each in said)


def _pivoted(
    sheet: Sheet,
    keys: Sequence[int],
    figures: Sequence[int],
    rows: Integers,
    names: Sequence[str],
    vocabulary: Vocabulary,
) -> Sheet:
    """Each row of the sheet goes into one of `rows`, under its name."""
    wide = sheet.keep(~pd.Index(rows).duplicated())
    cells, places = [wide.cells[:, keys]], [wide.rows] * len(keys)
    headers, own = [sheet.headers[at] for at in keys], [sheet.headers[at] for at in figures]
    # A single column such as "Value" adds nothing to the label.
    own = [""] if len(own) == 1 and not vocabulary(own[0]).column else own
    for _, alike in pd.Series(names).groupby(pd.Series(names).map(label_key), sort=False):
        held, name = alike.index, alike.iloc[0]
        # A group with no row did not work then.
        block = np.full((len(wide), len(figures)), 0 if vocabulary(name).groups else "", object)
        place = wide.rows.copy()
        block[rows[held]], place[rows[held]] = sheet.cells[held][:, figures], sheet.rows[held]
        cells.append(block)
        places += [place] * len(figures)
        headers += [f"{name} {header}".strip() for header in own]
    return replace(
        wide,
        headers=tuple(headers),
        short_headers=(),
        cells=np.hstack(cells),
        cell_rows=np.column_stack(places),
        width=None,
    )


def _without_planned_counts(
    sheet: Sheet, labels: Sequence[int], figures: Sequence[int], vocabulary: Vocabulary
) -> Sheet:
    """A row that is a plan gives planned hours, but no cases."""
    planned = any_cell(sheet, labels, lambda cell: vocabulary(text_of(cell)).planned)
    # A row is called an estimate for its hours, and its cases are real.
    planned &= ~any_cell(sheet, labels, lambda cell: label_key(cell).startswith("est"))
    for at in figures:
        observed = vocabulary(sheet.headers[at]).column in vocabulary.layout.observed
        if observed and (planned & sheet.filled[:, at]).any():
            sheet.notice(
                "planned_counts_left_out", header=sheet.title(at), rows=sheet.lines(planned)
            )
            sheet = sheet.with_cells(at, np.where(planned, "", sheet.cells[:, at]))
    return sheet
