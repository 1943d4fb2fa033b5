"""The report's charts, for tables held in Python."""

import io
from collections.abc import Callable

import pandas as pd
from matplotlib.figure import Figure

from calibrate._core.errors import InputError, unknown
from calibrate.decisions.findings import Ranking
from calibrate.forecast.findings import League
from calibrate.inference.problem import ALL_SITES
from calibrate.reporting import index_plots, plots
from calibrate.reporting.plots import styled
from calibrate.reporting.ranking_plot import ranking_plot
from calibrate.store import schemas
from calibrate.store.table_files import typed


def plot(table: pd.DataFrame, output: str | None = None, site: str | None = None) -> Figure:
    """A chart of the bands, indices or ranking that another function returned."""
    schema = schemas.schema_of(table)
    if schema not in _CHARTS or table.empty:
        raise InputError(
            "plot takes the table of predict, rank or a sensitivity method; give rows of one"
        )
    table = typed(table, schema)
    for column, wanted in (("output", output), ("site", site)):
        if wanted is not None:
            known = list(dict.fromkeys(table.get(column, ())))
            if str(wanted) not in known:
                raise unknown(column, str(wanted), known, "plot")
            table = table[table[column] == str(wanted)]
    if "site" in table and schema != schemas.LEAGUE:
        sites = list(dict.fromkeys(table["site"]))
        table = table[table["site"] == (ALL_SITES if ALL_SITES in sites else sites[0])]
    with styled():
        figure = _CHARTS[schema](table)

    def as_png() -> bytes:
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=110)
        return buffer.getvalue()

    # A notebook shows a bare Figure only once pyplot has been loaded.
    figure._repr_png_ = as_png  # type: ignore[attr-defined]
    return figure


def _bands(table: pd.DataFrame) -> Figure:
    observed = table.dropna(subset="observed")
    shown = (table if observed.empty else observed)[["site", "output"]].drop_duplicates()
    titles = {(site, output): f"{site} {output}".strip() for site, output in shown.to_numpy()}
    if observed.empty:
        titles = {key: f"{title} (the model's; not observed)" for key, title in titles.items()}
    return plots.fans(table, titles)


def _indices(table: pd.DataFrame) -> Figure:
    outputs, objective = list(table["output"]), table.attrs.get("objective")
    output = objective if objective in outputs else outputs[0]
    rows = table[table["output"] == output]
    for column in rows.columns.intersection(["method", "under"]):
        rows = rows[rows[column] == rows[column].iloc[0]]
    return index_plots.BY_METHOD[rows["method"].iloc[0]](rows)


def _league(table: pd.DataFrame) -> Figure:
    league = League(table, table.attrs.get("unit", ""))
    return plots.league(league.levels, league.unit)


def _ranking(table: pd.DataFrame) -> Figure:
    labelled = table if "label" in table else table.assign(label=table["intervention"])
    by, in_percent = table.attrs.get("by", "effect"), table.attrs.get("in_percent", False)
    aim = table.attrs.get("aim", "")
    ranking = Ranking(labelled, by, window="", cost_per_case=None, in_percent=in_percent, aim=aim)
    return ranking_plot(ranking, table["output"].iloc[0])


_CHARTS: dict[schemas.Schema, Callable[[pd.DataFrame], Figure]] = {
    schemas.BANDS: _bands,
    schemas.LEAGUE: _league,
    schemas.RANKING: _ranking,
    schemas.SENSITIVITY: _indices,
}
