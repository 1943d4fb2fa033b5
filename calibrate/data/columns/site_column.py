"""Which column says where a row is."""

from collections.abc import Sequence

from calibrate.data.columns.totals import only
from calibrate.model.layout import spellings
from calibrate.model.names import header_key, is_amount, words
from calibrate.model.sheet import Sheet
from calibrate.settings.data import DatedSource

_SITE = frozenset(
    header_key(f"{place} {suffix}")
    for place in spellings("site, project, job, jobsite, worksite, establishment")
    for suffix in ("", "name", "id", "code")
)


def names_site(header: str) -> bool:
    return header_key(header) in _SITE and not is_amount(header)


def site_column(sheet: Sheet, settings: DatedSource, free: Sequence[int]) -> int | None:
    if "site" in settings.columns:
        return sheet.chosen(settings.columns["site"], "site")
    found = [at for at in free if names_site(sheet.headers[at])]
    # A name and a code of the same sites are no rivals, and one project may hold many sites.
    varied = [at for at in found if len(sheet.distinct(at)[1]) > 1] or found
    if len({tuple(sheet.distinct(at)[0]) for at in varied}) > 1:
        return only(sheet, "site", varied)

    def preference(at: int) -> tuple[bool, str]:
        header = sheet.headers[at]
        return bool({"id", "code", "no", "number"} & set(words(header))), header_key(header)

    return min(varied, key=preference, default=None)
