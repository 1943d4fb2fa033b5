"""Tables of several sites or years, on sheets or side by side, stacked into one."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from calibrate.data.cells.dates import is_date
from calibrate.data.cells.headers import first_cells, is_only_total, is_total, require_rows
from calibrate.data.cells.numbers import holds_amounts, multiplier
from calibrate.data.cells.years import find_year, read_part, read_year
from calibrate.data.columns.facets import Facets, Vocabulary, is_plan
from calibrate.data.columns.site_column import names_site
from calibrate.data.columns.time_columns import time_role
from calibrate.data.layouts.header_levels import Level, joined, with_headers
from calibrate.model.names import header_key, quoted, text_of
from calibrate.model.sheet import Sheet

# The header of figures whose rows say what they count.
UNNAMED = "Value"


def unfolded(
    sheet: Sheet, levels: Sequence[Level], vocabulary: Vocabulary, site: int | None = None
) -> Sheet:
    """The sheet under one row of headers. Columns that repeat by site or year become rows."""
    for labels, others, is_site in _ways_to_divide(sheet, levels, vocabulary, site):
        if blocks := _blocks(labels, joined(others, vocabulary), vocabulary, is_site):
            require_rows(sheet, ())
            taken = {at for columns in blocks.values() for at in columns}
            if totals := [label for at, label in enumerate(labels) if label and at not in taken]:
                sheet.note(f"left out as totals or plans: {quoted(dict.fromkeys(totals))}.")
            parts = []
            for columns in blocks.values():
                own = [[level[at] for at in columns] for level in others]
                part = replace(sheet, cells=sheet.cells[:, columns], width=None)
                # A year may be divided further by site.
                parts.append(unfolded(part, own, vocabulary))
            return stacked(parts, list(blocks), vocabulary, is_site)
    return with_headers(sheet, levels, vocabulary)


def _ways_to_divide(
    sheet: Sheet, levels: Sequence[Level], vocabulary: Vocabulary, site: int | None
) -> Iterator[tuple[Level, list[Level], bool]]:
    """Each level with the others, and then the names within the headers: "North hours"."""
    for at in sorted(range(len(levels)), key=lambda at: at != site) if len(levels) > 1 else ():
        yield *_without_level(levels, at, vocabulary), at == site
    names, rests = zip(*(_name_within(header, vocabulary) for header in levels[-1]), strict=True)
    if any(names) and all(holds_amounts(sheet, at) for at, name in enumerate(names) if name):
        yield names, [*levels[:-1], rests], False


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
    labels: Level, headers: Level, vocabulary: Vocabulary, is_site: bool
) -> dict[str, list[int]]:
    """The columns under each label, if the labels are names of tables that are alike."""
    held: dict[str, set[str]] = {}
    for label, header in zip(labels, headers, strict=True):
        column = vocabulary(header).column if vocabulary(header).clear else None
        if header == UNNAMED or column in vocabulary.layout.columns:
            held.setdefault(label, set()).add(column.name if column else header)
    names = [name for name in held if not (is_only_total(name) or is_plan(name, vocabulary))]
    if "" in held or not names or not (is_site or _are_names(names, vocabulary)):
        return {}
    shared = set.intersection(*(held[name] for name in names))
    main = {"hours", vocabulary.layout.cases} & set.union(*held.values())
    if not shared or not shared >= main:
        return {}
    return {name: [at for at, label in enumerate(labels) if label in ("", name)] for name in names}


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
    scale = multiplier(header)[0]
    return (
        facets.column.name,
        facets.classes,
        *facets.groups.items(),
        facets.planned,
        facets.running,
        scale,
    )


def _identities(sheet: Sheet, vocabulary: Vocabulary) -> list[Hashable]:
    seen: Counter[Hashable] = Counter()
    identities: list[Hashable] = []
    for header in sheet.headers:
        identity = _identity(header, vocabulary)
        identities.append((identity, seen[identity]))
        seen[identity] += 1
    return identities


def _is_optional(facets: Facets) -> bool:
    """Whether it is a class of case for which a table that has none may have no column."""
    return facets.kind == "count" and facets.usable and any(not c.essential for c in facets.classes)


def are_alike(sheets: Sequence[Sheet], vocabulary: Vocabulary) -> bool:
    """Whether the sheets give their times, hours and cases in the same way."""

    def bears(header: str) -> bool:
        facets = vocabulary(header)
        counts = facets.column and (facets.kind == "hours" or facets.column.classes)
        needed = counts and facets.usable and not _is_optional(facets)
        return bool(time_role(header, vocabulary.layout) or needed)

    kinds = {
        frozenset(_identity(header, vocabulary) for header in sheet.headers if bears(header))
        for sheet in sheets
    }
    return len(kinds) == 1


def stacked(
    sheets: Sequence[Sheet], names: Sequence[str], vocabulary: Vocabulary, are_sites: bool = False
) -> Sheet:
    """One table, with the site and the year that each part's name gives in columns of their own."""
    identities = [_identities(sheet, vocabulary) for sheet in sheets]
    headers: dict[Hashable, str] = {}
    for sheet, own in zip(sheets, identities, strict=True):
        headers |= {
            key: text for key, text in zip(own, sheet.headers, strict=True) if key not in headers
        }
    added = _site_column(sheets[0], names, vocabulary, are_sites)
    added |= {} if are_sites else _time_column(sheets, names, vocabulary)
    position, parts = {key: at for at, key in enumerate(headers)}, []
    for number, (sheet, own) in enumerate(zip(sheets, identities, strict=True)):
        cells = np.full((len(sheet), len(headers) + len(added)), "", dtype=object)
        classes = [at for at, text in enumerate(sheet.headers) if vocabulary(text).classes]
        optional = [position[key] for key in headers if _is_optional(vocabulary(headers[key]))]
        cells[np.flatnonzero(sheet.filled[:, classes].any(axis=1))[:, None], optional] = 0
        cells[:, [position[key] for key in own]] = sheet.cells
        # A footnote must stay alone in its row.
        labelled = (sheet.filled.sum(axis=1) > 1) | (len(sheet.headers) == 1)
        cells[labelled, len(headers) :] = [labels[number] for labels in added.values()]
        parts.append(cells)
    for header, labels in added.items():
        sheets[0].note(f"the names {quoted(names)} give the {header.lower()}: {quoted(labels)}.")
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
        if not (is_only_total(name) or is_plan(name, vocabulary))
    }
    if others := [name for at, name in enumerate(names) if at not in kept]:
        sheet.note(f"left out as totals or plans: {quoted(others)}.")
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
