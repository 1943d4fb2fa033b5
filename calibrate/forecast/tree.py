"""A fit as an ArviZ tree, and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from calibrate._core.process import installed_arviz
from calibrate.forecast.forecast import Forecast
from calibrate.inference.names import dimension_of
from calibrate.inference.prior_draws import Draws
from calibrate.simulators.vectors import vectors_among

_SAMPLE = ("chain", "draw")


def to_tree(forecast: Forecast) -> xr.DataTree:
    """The posterior and the prior, with the data and both predictives."""
    problem, posterior = forecast.problem, forecast.posterior
    statistics = posterior.statistics
    cells = {name: np.nonzero(np.isfinite(each)) for name, each in problem.observed.items()}
    labels = np.array(problem.timeline.labels)
    coords: dict[str, Any] = {}
    for name, (sites, periods) in cells.items():
        coords[dimension_of(name, "time")] = (dimension_of(name, "row"), labels[periods])
        if problem.table.pooled:
            coords[dimension_of(name, "site")] = (
                dimension_of(name, "row"),
                np.array(problem.table.sites)[sites],
            )
    coords["site"] = ("site", list(problem.table.sites))

    def group(variables: Draws, leading: tuple[str, ...] = _SAMPLE) -> xr.Dataset:
        dataset = xr.Dataset(
            {
                name: ((*leading, *_dimensions(name, each.ndim - len(leading), cells)), each)
                for name, each in variables.items()
            }
        )
        used = {name: coord for name, coord in coords.items() if coord[0] in dataset.dims}
        return dataset.assign_coords(
            used | {name: np.arange(dataset.sizes[name]) for name in leading}
        )

    def at_cells(series: Draws) -> Draws:
        return {name: each[:, cells[name][0], cells[name][1]] for name, each in series.items()}

    chains = len(statistics["lp"])
    predictive = at_cells(forecast.predictive.series)
    per_chain = len(next(iter(predictive.values()))) // chains
    prior = {name: each[None] for name, each in forecast.prior_draws.items()}
    prior_predictive = at_cells(forecast.prior_predictive.series)
    observed = {name: problem.observed[name][where] for name, where in cells.items()}
    exposure = {s.column: problem.exposure(s)[cells[s.column]] for s in problem.series}
    statistics = statistics | {"diverging": statistics["diverging"].astype(bool)}
    return xr.DataTree.from_dict(
        {
            "posterior": group(_with_vectors(posterior.draws)),
            "prior": group(_with_vectors(prior)),
            "posterior_predictive": group(
                {
                    name: each[: chains * per_chain].reshape(chains, per_chain, -1)
                    for name, each in predictive.items()
                }
            ),
            "prior_predictive": group(
                {name: each[None] for name, each in prior_predictive.items()}
            ),
            "log_likelihood": group(posterior.log_likelihood),
            "sample_stats": group(statistics),
            "observed_data": group(
                observed | {each.name: np.array(each.value) for each in problem.evidence}, ()
            ),
            "constant_data": group(exposure, ()).rename({n: f"{n}_exposure" for n in exposure}),
        }
    )


def for_arviz(tree: xr.DataTree, series: Sequence[str]) -> Any:
    """The tree with one log-likelihood, of those series, and with its vectors only whole."""
    arviz = installed_arviz()
    groups = {name: node.to_dataset() for name, node in tree.children.items()}
    terms = groups["log_likelihood"][list(series)]
    if len(series) > 1:
        names = np.repeat(series, [terms[name].shape[-1] for name in series])
        joined = np.concatenate([terms[name] for name in series], axis=-1)
        coords = {name: terms[name] for name in _SAMPLE} | {"series": ("row", names)}
        terms = xr.Dataset({"data": ((*_SAMPLE, "row"), joined)}, coords)
    groups["log_likelihood"] = terms
    for group in ("posterior", "prior"):
        elements = _vectors_in(groups[group]).values()
        groups[group] = groups[group].drop_vars([name for each in elements for name in each])
    tree = xr.DataTree.from_dict(groups).copy(deep=True)
    return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree


def arrays_of(tree: xr.DataTree, group: str) -> Draws:
    """A group's variables as the engine has them, with a vector's elements in its place."""
    dataset = tree[group].to_dataset()
    dataset = dataset.drop_vars(_vectors_in(dataset), errors="ignore")
    return {str(name): each.to_numpy().astype(float) for name, each in dataset.items()}


def _with_vectors(draws: Draws) -> Draws:
    """With each vector whole too, which is how the PyMC model has it."""
    return draws | {
        name: np.stack([draws[each] for each in elements], axis=-1)
        for name, elements in vectors_among(draws).items()
    }


def _vectors_in(dataset: xr.Dataset) -> dict[str, list[str]]:
    return vectors_among([str(name) for name, each in dataset.items() if each.dims == _SAMPLE])


def _dimensions(name: str, count: int, series: dict[str, Any]) -> tuple[str, ...]:
    if name in series and count:
        return (dimension_of(name, "row"),)
    if name.endswith("_by_site") and count:
        return ("site",)
    return tuple(f"{name}_dim_{axis}" for axis in range(count))
