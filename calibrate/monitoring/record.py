"""A firm's record from month to month: whether a new file continues it, and the two joined."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd

from calibrate._core.arrays import Booleans, Floats
from calibrate._core.errors import InputError, Remedy
from calibrate._core.notices import Notice, Question
from calibrate.data.hazards import hazards_by_site
from calibrate.forecast.objective import periods_a_year
from calibrate.model.layout import Layout
from calibrate.model.names import label_key
from calibrate.model.table import Axis, Table
from calibrate.monitoring import notice
from calibrate.study.inputs import with_data
from calibrate.study.study import Study, with_parts

# Late reports may alter every count of the latest periods, but hardly this many of earlier ones.
_UNSETTLED_PERIODS, _MANY_FIGURES = 3, 6
# New hours are in doubt beyond this factor from the range of the last twelve months.
_OTHER_SIZE = 2
# A part that keeps less than this share of its periods' cases may list only the new ones.
_LEAST_KEPT = 0.75
# A question, and the words of the answer that takes the file as it is.
Doubt = tuple[Notice, str]


def is_comparable(study: Study, model: str, record: Table) -> bool:
    """Whether the study has the model and the periods of the earlier reviews."""
    table = study.table
    if table is None or (model, record.axis.period) != (study.settings.model, table.axis.period):
        return False
    return record.axis.position_of(table.axis.start(0)).is_integer()


def continued(study: Study, model: str, record: Table, as_of: date | None = None) -> Study:
    """The study with the whole record, of which its file may hold only the latest part.

    `model` and `record` are those of the last review. Raises a Question where the file may be an
    older one, or another firm's.
    """
    table, layout = study.table, study.model.layout
    assert table is not None
    if not is_comparable(study, model, record):
        period = record.axis.period
        by_period = Remedy(f"No: count by the {period}", "data", {"period": period})
        remedies = [by_period] if model == study.settings.model else []
        question = notice(
            "other_kind_of_review", table.source, remedies=remedies, model=model, period=period
        )
        _ask(study, question, f"{model} by the {period}", "Yes, start them afresh")
        return study
    record = named_as(record, table)
    sites = tuple(dict.fromkeys([*record.sites, *table.sites]))
    first = min(table.axis.start(0), record.axis.start(0))
    last = max(each.axis.end(len(each.axis) - 1) for each in (table, record))
    old, new = (on_grid(each, sites, first, last) for each in (record, table))
    had, has = _recorded(old, layout), _recorded(new, layout)
    # A site that is left out of a whole file does not make it a part.
    own = had[has.any(axis=1)] if (had.any(axis=1) & has.any(axis=1)).any() else had
    cut = int(np.ceil(old.axis.position_of(study.settings.data.start or first)))
    is_part = bool(own[:, max(cut, 0) : _periods(has)[0]].any())
    about = f"{table.source} to {new.axis.end(_periods(has)[-1])}"
    for question, answer in _doubts(old, new, layout, is_part, as_of):
        _ask(study, question, about, answer)
    if not is_part:
        return study
    if study.settings.data.rate_per is None:
        new = _in_base_of(new, old)
    whole = _joined(_in_base_of(old, new), new, layout)
    begins, since = new.axis.start(_periods(has)[0]), old.axis.start(max(cut, 0))
    added = notice("added_to_record", first=begins, since=since)
    whole = on_grid(replace(whole, notices=(*table.notices, added)), sites, since, last)
    rebound = with_data(study.model, whole, study.settings, study.origin)
    return with_parts(study, table=whole, model=rebound)


def named_as(record: Table, table: Table) -> Table:
    """The record with its sites spelt as in the table. A lone site may gain or lose a name."""
    spelt = {label_key(site): site for site in table.sites}
    names = {site: spelt.get(label_key(site), site) for site in record.sites}
    if not (record.pooled or table.pooled) and "" in (*record.sites, *table.sites):
        names = {record.sites[0]: table.sites[0]}
    return replace(
        record,
        sites=tuple(names.values()),
        idle={names.get(site, site): days for site, days in record.idle.items()},
        hazards={names.get(site, site): cases for site, cases in record.hazards.items()},
        trades={names.get(site, site): each for site, each in record.trades.items()},
        serious=tuple(replace(e, site=names.get(e.site, e.site)) for e in record.serious),
    )


def on_grid(table: Table, sites: Sequence[str], first: date, last: date) -> Table:
    """The table at these sites, over the periods from one day to another. New cells are NaN."""
    assert table.axis.period is not None
    start, stop = (int(np.floor(table.axis.position_of(day))) for day in (first, last))
    periods = range(start, stop + 1)

    def placed(columns: Mapping[str, Floats]) -> dict[str, Floats]:
        frames = {name: pd.DataFrame(each, list(table.sites)) for name, each in columns.items()}
        return {
            name: each.reindex(index=sites, columns=periods).to_numpy(float, copy=True)
            for name, each in frames.items()
        }

    return replace(
        table,
        axis=Axis.dated(table.axis.start(start), table.axis.period, len(periods)),
        sites=tuple(sites),
        columns=placed(table.columns),
        breakdown=placed(table.breakdown),
    )


def _ask(study: Study, question: Notice, about: str, answer: str) -> None:
    """Stops, unless the study confirms this very doubt."""
    key, confirmed = f"{question.code}: {about}", study.settings.data.confirmed
    if key not in confirmed:
        as_it_is = Remedy(answer, "data", {"confirmed": [*confirmed, key]})
        raise Question(replace(question, remedies=(*question.remedies, as_it_is)))


def _doubts(
    old: Table, new: Table, layout: Layout, is_part: bool, as_of: date | None
) -> Iterator[Doubt]:
    """Why the new table may not continue the old. Both are on one grid."""
    had, has = _recorded(old, layout), _recorded(new, layout)
    axis, place, reviewed = old.axis, new.source, _periods(had)[-1]
    ours = "Yes, it is this firm's"
    strangers = [site for at, site in enumerate(old.sites) if has[at].any() and not had[at].any()]
    absent = [site for at, site in enumerate(old.sites) if had[at, reviewed] and not has[at].any()]
    if strangers and absent and (is_part or not (had & has).any()):
        yield notice("other_sites", place, new=strangers, absent=absent), f"{ours}: they are new"
    elif (had & has).any():
        if _disagree(old, new, layout, had & has, reviewed):
            yield notice("other_figures", place), f"{ours}: take its figures"
    elif ratio := _odd_size(old, new, had, has):
        yield notice("other_size", place, ratio=ratio), ours
    ends = min(axis.end(_periods(has)[-1]), as_of or date.max)
    if ends < axis.end(reviewed):
        question = notice("older_file", place, ends=ends, reviewed=axis.end(reviewed))
        corrects = is_part and not (as_of and as_of < axis.end(reviewed))
        yield question, "Yes, it corrects those periods" if corrects else "Yes, go back to that day"
    if not is_part:
        return
    if (begins := _periods(has)[0]) > reviewed + 1:
        first, last = axis.start(reviewed + 1), axis.end(begins - 1)
        yield notice("periods_skipped", place, first=first, last=last), "Yes, they are unknown"
    for name in [each.name for each in layout.of_kind("count") if new.has(each.name)]:
        known = has & np.isfinite(old.columns.get(name, np.nan) + new.columns[name])
        was, now = (np.where(known, each.columns.get(name, 0), 0).sum() for each in (old, new))
        if now < _LEAST_KEPT * was:
            yield notice("cases_lost", place, was=was, now=now), "Yes, take its figures"
    for column in layout.of_kind("hours", "trials"):
        if old.has(column.name) and not new.has(column.name):
            raise InputError(f"{place} lacks the {column.name}, which the record has; add them")
    if any(old.definitions.get(name) != new.definitions.get(name) for name in new.columns):
        yield notice("other_definition_of_cases", place), "Yes, they are counted alike"


def _disagree(old: Table, new: Table, layout: Layout, shared: Booleans, reviewed: int) -> bool:
    """Whether most figures differ in every column, or in the settled past of one series.

    Figures that are 0 in both are left out, since any two firms share those.
    """
    series, agreeing = {each.name for each in layout.observed} - {"rate"}, []
    settled = np.arange(len(old.axis)) <= reviewed - _UNSETTLED_PERIODS
    for name in old.columns.keys() & new.columns.keys():
        before, after = old.columns[name], new.columns[name]
        compared = shared & (np.abs(before) + np.abs(after) > 0)
        altered = compared & ~np.isclose(before, after)
        long_past = (altered & settled).sum()
        if name in series and long_past >= max(_MANY_FIGURES, (compared & settled).sum() / 2):
            return True
        if compared.any():
            agreeing.append(altered.sum() <= compared.sum() / 2)
    return bool(agreeing) and not any(agreeing)


def _odd_size(old: Table, new: Table, had: Booleans, has: Booleans) -> float | None:
    """The new hours over the usual ones, if they are far outside the last year's range."""
    if not (old.has("hours") and new.has("hours")):
        return None
    known, start = had.any(axis=1), _periods(has)[0]
    sites = known & has[:, start]
    earlier = np.nansum(np.where(had, old.columns["hours"], 0)[sites], axis=0)
    earlier = earlier[earlier > 0][-max(periods_a_year(old.axis), 3) :]
    hours = np.nansum(new.columns["hours"][sites, start])
    if not len(earlier) or earlier.min() / _OTHER_SIZE <= hours <= earlier.max() * _OTHER_SIZE:
        return None
    return float(hours / np.median(earlier))


def _joined(old: Table, new: Table, layout: Layout) -> Table:
    """The new table's figures, and the old one's wherever it has none. Both are on one grid."""
    has = _recorded(new, layout)
    covered = {(new.sites[site], new.axis.start(int(at))) for site, at in np.argwhere(has)}
    covered |= {(each.site, each.start) for each in new.serious}

    def overlaid(before: Mapping[str, Floats], after: Mapping[str, Floats]) -> dict[str, Floats]:
        both = {n: np.where(np.isnan(after[n]), before[n], after[n]) for n in after if n in before}
        return {**before, **after, **both}

    columns, resumed = overlaid(old.columns, new.columns), {site for site, _ in covered}
    for site, days in new.idle.items():
        # The hours that had been planned there were not worked.
        periods = [int(new.axis.position_of(day)) for day in days]
        columns["hours"][new.sites.index(site), periods] = np.nan
    # A release kept the hazards as totals alone, so they are not counted afresh.
    cases = np.where(has, old.columns.get(layout.cases or "", 0), 0)
    replaced = hazards_by_site(old.sites, cases, {n: v * has for n, v in old.breakdown.items()})
    hazards = {
        site: Counter(old.hazards.get(site, {}))
        - Counter(replaced.get(site, {}))
        + Counter(new.hazards.get(site, {}))
        for site in new.sites
    }
    return replace(
        new,
        columns=columns,
        breakdown=overlaid(old.breakdown, new.breakdown),
        definitions=old.definitions,
        idle={site: days for site, days in old.idle.items() if site not in resumed} | {**new.idle},
        hazards={site: dict(sorted(own.items())) for site, own in hazards.items() if own},
        serious=(*(e for e in old.serious if (e.site, e.start) not in covered), *new.serious),
        trades={**old.trades, **new.trades},
        rate_name=new.rate_name or old.rate_name,
        currency=new.currency or old.currency,
    )


def _in_base_of(table: Table, other: Table) -> Table:
    factor = other.rate_base.hours / table.rate_base.hours
    rates = {"rate": table.columns["rate"] * factor} if "rate" in table.columns else {}
    return replace(table, columns={**table.columns, **rates}, rate_base=other.rate_base)


def _recorded(table: Table, layout: Layout) -> Booleans:
    """[site, period]: where something was observed. Hours alone may be a plan."""
    series = [table.columns[each.name] for each in layout.observed if each.name in table.columns]
    return np.asarray(np.isfinite(series or [*table.columns.values()]).any(axis=0))


def _periods(cells: Booleans) -> list[int]:
    return [int(each) for each in np.flatnonzero(cells.any(axis=0))]
