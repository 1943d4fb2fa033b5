"""The periods in which a site did no work, or may have done none."""

from datetime import date

import numpy as np

from calibrate.data.panels.exposure import after_last, observed
from calibrate.data.panels.panel import Panel
from calibrate.model.layout import Layout
from calibrate.model.names import counted

# A run of zeros is in doubt if the site's other periods would have filled it with this many.
_DUE = 10


def idle_periods(
    panel: Panel, layout: Layout, end: date | None, today: date
) -> dict[str, tuple[date, ...]]:
    """By site, the first days of the periods after its last count that have 0 hours."""
    axis, hours = panel.axis, panel.columns.get(layout.name_of("hours"))
    if panel.idle is None or hours is None or axis.period is None:
        return {}
    held = [np.isfinite(panel.columns[each.name]) for each in observed(panel, layout)]
    recorded = np.any(held, axis=0)
    idle = panel.idle & after_last(recorded)
    over = np.floor(axis.position_of(min(end or today, today)))
    to_come = (np.arange(len(axis)) >= over) & after_last(recorded.any(axis=0, keepdims=True))
    # Zeros alone, in periods still to come, are a sheet's unfilled rows and not a plan.
    if not (to_come & (hours > 0)).any():
        idle &= ~to_come
    return {
        site: tuple(axis.start(int(period)) for period in np.flatnonzero(row))
        for site, row, worked in zip(panel.sites, idle, hours > 0, strict=True)
        if row.any() and worked.any()
    }


def warn_of_outer_zeros(panel: Panel, layout: Layout) -> None:
    """With no hours, a site that had not opened or has closed looks like a safe one."""
    hours, columns = layout.name_of("hours"), observed(panel, layout)
    exposed = any(
        each.kind != "count" or each.out_of or each.per in panel.columns for each in columns
    )
    if not hours or hours in panel.columns or exposed or panel.event_cells is not None:
        return
    counts = [panel.columns[each.name] for each in columns]
    total, known = np.nansum(counts, axis=0), np.isfinite(counts).any(axis=0)
    outer = known & (after_last(total > 0) | (np.cumsum(total, axis=1) == 0))
    usual = total.sum(axis=1) / np.maximum((known & ~outer).sum(axis=1), 1)
    doubtful = outer & (usual * outer.sum(axis=1) > _DUE)[:, None]
    if panel.axis.period and doubtful.any():
        panel.sheet.warn(
            f"every count is 0 for {counted(doubtful.sum(), panel.axis.period)} at the start or "
            f"the end of a busy record: {panel.moments(doubtful)}. They count as a safe spell; if "
            "the site was not open, empty them or add a column of hours."
        )
