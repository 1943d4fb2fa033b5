"""The names of sites: one for all its spellings, in an order that the rows do not affect."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

import numpy as np

from calibrate._core.arrays import Integers
from calibrate.data.rows.periods import require_size
from calibrate.model.names import label_key, quoted, text_of
from calibrate.model.sheet import Sheet
from calibrate.settings import limits


def _name(cell: object) -> str:
    # The apostrophe that keeps a spreadsheet from running a name as a formula is no part of it.
    return re.sub(r"^'(?=[=+\-@])", "", text_of(cell))


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """Alphabetical, but with "Site 2" before "Site 10"."""

    def padded(name: str) -> tuple[str, str]:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), label_key(name)), name

    return tuple(sorted(names, key=padded))


def require_few_sites(sheet: Sheet, column: int) -> None:
    """Refuses at once what no merging of spellings could bring within the limit."""
    if (labels := len(sheet.distinct(column)[1])) > 10 * limits.SITES:
        require_size(sheet.source, labels, 1)


def read_sites(sheet: Sheet, column: int | None) -> tuple[tuple[str, ...], Integers]:
    """The sites, and each row's place among them."""
    if column is None:
        return ("",), np.zeros(len(sheet), dtype=np.int64)
    codes, cells = sheet.distinct(column)
    names = [_name(cell) for cell in cells]
    if "" in names and any(names):
        row = int(np.argmax(codes == names.index("")))
        raise sheet.refuse(row, column, "names no site; fill it in")
    spellings: dict[str, list[str]] = {}
    for _, name in sorted(zip(-np.bincount(codes), names, strict=True)):
        spellings.setdefault(label_key(name), []).append(name)
    require_size(sheet.source, len(spellings), 1)
    for same in spellings.values():
        if len(set(same)) > 1:
            sheet.note(f"{quoted(dict.fromkeys(same))} are taken as one site.")
    sites = in_order(same[0] for same in spellings.values())
    number = {label_key(name): at for at, name in enumerate(sites)}
    of_rows = np.array([number[label_key(name)] for name in names])[codes]
    _warn_of_strays(sheet, sites, np.bincount(of_rows))
    return sites, of_rows


def _warn_of_strays(sheet: Sheet, sites: Sequence[str], rows: Integers) -> None:
    """A name that stands once beside a like one that stands often is probably a slip."""
    usual = {label_key(name): name for name, count in zip(sites, rows, strict=True) if count > 2}
    for name in [name for name, count in zip(sites, rows, strict=True) if count == 1][:20]:
        key = label_key(name)
        digits = re.findall(r"\d+|\b\w\b", key)
        peers = [other for other in usual if re.findall(r"\d+|\b\w\b", other) == digits]
        if alike := get_close_matches(key, peers, 1, 0.75) or [p for p in peers if p in key]:
            sheet.warn(
                f"{quoted([name])} has one row and is taken as a site of its own; "
                f"if it is {quoted([usual[alike[0]]])}, correct the name."
            )
