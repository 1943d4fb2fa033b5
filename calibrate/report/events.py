"""The sudden steps and one-off clusters that a fit found, in plain words."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from calibrate._core.arrays import Floats
from calibrate._core.words import number
from calibrate.forecast.fit import Fit
from calibrate.latent.events import Events
from calibrate.latent.structure import Event
from calibrate.model import families
from calibrate.model.names import counted
from calibrate.model.observation import Series
from calibrate.report.blocks import Block, grid
from calibrate.report.words import link_change

# Of each kind, in the opening.
_MOST_NAMED = 2


@dataclass(frozen=True, eq=False)
class Found:
    """A step or a cluster, with draws of its size."""

    fit: Fit
    series: Series
    event: Event
    lasting: bool
    # [draw], on the link scale.
    size: Floats

    @property
    def when(self) -> str:
        return self.fit.problem.timeline.describe(slice(self.event.period, self.event.period + 1))

    @property
    def site(self) -> str:
        return (
            "all sites"
            if self.event.site is None
            else self.fit.problem.table.sites[self.event.site]
        )

    @property
    def values(self) -> Floats:
        """[site, period] from the event on."""
        sites = slice(None) if self.event.site is None else [self.event.site]
        return self.fit.problem.observed[self.series.column][sites, self.event.period :]

    @property
    def is_latest(self) -> bool:
        return not np.isfinite(self.values[:, 1:]).any()

    def sentence(self) -> str:
        label, size = self.series.label or self.series.column, link_change(self.series, self.size)
        where = f" at {self.site}" * self.fit.problem.table.pooled
        if self.lasting:
            text = f"From {self.when}, {label}{where} took a sudden step of {size}."
            return text + " It rests on one value, and may prove a one-off." * self.is_latest
        if self.series.family in families.COUNTS:
            figure = f"{number(np.nansum(self.values[:, 0]))} {label}"
        else:
            figure = f"a change in {label} of {size}"
        text = f"In {self.when}{where}, the record stands apart, with {figure}."
        return text + " It is the latest, and may prove the start of a step." * self.is_latest


def found_in(fit: Fit) -> list[Found]:
    """The latest first. One that the full fit puts down to something else is left out."""
    found, values = [], fit.forecast.joint.values
    for series in fit.problem.series:
        for kind in (
            each for each in fit.problem.discrepancy.of(series) if isinstance(each, Events)
        ):
            for event, size in zip(kind.prior.found, kind.sizes(values).T, strict=True):
                if abs(np.sign(size).mean()) >= 0.9:
                    found.append(Found(fit, series, event, kind.lasting, size))
    return sorted(found, key=lambda each: -each.event.period)


def on_events(fit: Fit) -> list[str]:
    """A paragraph on the steps and one on the clusters."""
    found, paragraphs = found_in(fit), []
    meanings = {
        True: "The forecast starts from the new level. Check whether the work changed then, or "
        "the way of counting.",
        False: "A one-off does not set the forecast's level, though the bands allow for others.",
    }
    for lasting, meaning in meanings.items():
        own = [each for each in found if each.lasting == lasting]
        sentences = [each.sentence() for each in own[:_MOST_NAMED]]
        if rest := own[_MOST_NAMED:]:
            kind = "other step" if lasting else "other one-off"
            sentences.append(f"The report lists {counted(len(rest), kind)}.")
        if own:
            paragraphs.append(" ".join([*sentences, meaning]))
    return paragraphs


def events(fit: Fit) -> Iterator[Block]:
    rows = [
        {
            "When": each.when,
            **({"Site": each.site} if fit.problem.table.pooled else {}),
            "Series": each.series.label or each.series.column,
            "Kind": "step" if each.lasting else "one-off",
            "Size": link_change(each.series, each.size),
        }
        for each in found_in(fit)
    ]
    if rows:
        yield (
            "These were found in the data, and no cause is known for them. A step stays, and a "
            "one-off is gone in the next period. If you know what changed, date it under "
            "[[changes]]."
        )
        yield grid(pd.DataFrame(rows))
