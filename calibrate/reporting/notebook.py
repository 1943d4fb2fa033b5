"""The report's charts of tables held in Python, and ArviZ's of a fit's draws."""

import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import arviz_base
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from calibrate._core.errors import InputError, unknown
from calibrate._core.process import installed_arviz
from calibrate.decisions.findings import Ranking
from calibrate.forecast.findings import League
from calibrate.forecast.fit import Fit
from calibrate.inference.prior_draws import Draws
from calibrate.inference.problem import ALL_SITES
from calibrate.reporting import index_plots, plots
from calibrate.reporting.chart import BLUE, ORANGE, Chart
from calibrate.reporting.figures import INCHES_WIDE, panels, to_figure
from calibrate.reporting.ranking_plot import ranking_plot
from calibrate.simulators.vectors import vectors_among
from calibrate.store import schemas
from calibrate.store.table_files import typed

_MOST_PARAMETERS = 6


def of_table(
    table: pd.DataFrame, output: str | None, site: str | None, axes: Sequence[Axes]
) -> Figure:
    """A chart of bands, indices or a ranking, on those axes if there are any."""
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
    figure = to_figure(_CHARTS[schema](table), axes)
    return figure if axes else _showable(figure)


def of_draws(fit: Fit, kind: str, parameters: Sequence[str]) -> Figure:
    """ArviZ's chart of some parameters, or of those of which the fit learned most."""
    from matplotlib import pyplot

    priors, learned = fit.problem.priors, fit.parameters.set_index("parameter")["contraction"]
    vectors = vectors_among(priors)
    names = [each for name in parameters for each in vectors.get(name, [name])]
    names = names or list(learned[list(priors)].nlargest(_MOST_PARAMETERS).index)
    for name in set(names) - priors.keys():
        raise unknown("fitted parameter", name, [*priors, *vectors], "plot")
    if kind == "pairs" and len(names) < 2:
        raise InputError("plot: pairs need two fitted parameters; name more")
    groups = {
        "posterior": {name: fit.posterior.draws[name] for name in names},
        "prior": {name: fit.forecast.prior_draws[name][None] for name in names},
    }
    figure = BY_ARVIZ[kind](groups)
    # Or a notebook would show it twice.
    pyplot.close(figure)
    return _showable(figure)


def _prior_and_posterior(groups: Mapping[str, Draws]) -> Any:
    az, tree = installed_arviz(), arviz_base.from_dict(groups)
    if not az.__version__.startswith("0."):
        layout = {"layout": "constrained"}
        drawn = az.plot_prior_posterior(tree, backend="matplotlib", figure_kwargs=layout)
        return drawn.viz["figure"].item()
    figure, axes = panels([110] * len(groups["prior"]), across=3)
    both = [tree[name].to_dataset() for name in groups]
    looks = {"colors": [BLUE, ORANGE], "shade": 0.2, "textsize": 10}
    az.plot_density(both, data_labels=list(groups), hdi_prob=0.99, ax=np.array(axes), **looks)
    return figure


def _pairs(groups: Mapping[str, Draws]) -> Any:
    az, tree = installed_arviz(), arviz_base.from_dict(groups)
    if not az.__version__.startswith("0."):
        return az.plot_pair(tree, backend="matplotlib").viz["figure"].item()
    looks = {"figsize": (INCHES_WIDE,) * 2, "textsize": 9, "scatter_kwargs": {"alpha": 0.15}}
    axes = az.plot_pair(tree["posterior"].to_dataset(), marginals=True, **looks)
    return axes[0, 0].figure


def _showable(figure: Figure) -> Figure:
    def as_png() -> bytes:
        buffer = io.BytesIO()
        figure.savefig(buffer, format="png", dpi=110)
        return buffer.getvalue()

    # A notebook shows a bare Figure only once pyplot has been loaded.
    figure._repr_png_ = as_png  # type: ignore[attr-defined]
    return figure


def _bands(table: pd.DataFrame) -> Chart:
    observed = table.dropna(subset="observed")
    shown = (table if observed.empty else observed)[["site", "output"]].drop_duplicates()
    titles = {(site, output): f"{site} {output}".strip() for site, output in shown.to_numpy()}
    if observed.empty:
        titles = {key: f"{title} (the model's; not observed)" for key, title in titles.items()}
    if level := table.attrs.get("level"):
        table = table.assign(q05=table["low"], q95=table["high"])
    return plots.fans(table, titles, level=level or 0.9)


def _indices(table: pd.DataFrame) -> Chart:
    outputs, objective = list(table["output"]), table.attrs.get("objective")
    output = objective if objective in outputs else outputs[0]
    rows = table[table["output"] == output]
    for column in rows.columns.intersection(["method", "under"]):
        rows = rows[rows[column] == rows[column].iloc[0]]
    return index_plots.BY_METHOD[rows["method"].iloc[0]](rows)


def _league(table: pd.DataFrame) -> Chart:
    league = League(table, table.attrs.get("unit", ""))
    return plots.league(league.levels, league.unit)


def _ranking(table: pd.DataFrame) -> Chart:
    labelled = table if "label" in table else table.assign(label=table["intervention"])
    by, in_percent = table.attrs.get("by", "effect"), table.attrs.get("in_percent", False)
    aim = table.attrs.get("aim", "")
    ranking = Ranking(labelled, by, window="", cost_per_case=None, in_percent=in_percent, aim=aim)
    return ranking_plot(ranking, table["output"].iloc[0])


_CHARTS: dict[schemas.Schema, Callable[[pd.DataFrame], Chart]] = {
    schemas.BANDS: _bands,
    schemas.LEAGUE: _league,
    schemas.RANKING: _ranking,
    schemas.SENSITIVITY: _indices,
}
BY_ARVIZ = {"prior_posterior": _prior_and_posterior, "pairs": _pairs}
