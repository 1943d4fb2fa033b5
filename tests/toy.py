"""A model small enough to solve by hand: rate = rate_scale × (a + b + a b overlap)."""

from datetime import date

import numpy as np

from calibrate._core.distributions import Prior
from calibrate.forecast.fit import Fit
from calibrate.inference.diagnostics import Diagnostics, parameter_table
from calibrate.inference.posterior import Posterior
from calibrate.inference.prior_draws import draw_prior
from calibrate.inference.problem import build_problem
from calibrate.inference.sampling import prepare, sample
from calibrate.model.definition import Lever, Model, Output, Parameter
from calibrate.model.equations import Equations
from calibrate.model.layout import Column, Layout
from calibrate.model.observation import Observation, Series
from calibrate.model.table import Axis, Table
from calibrate.settings.study_file import check_keys
from calibrate.study.parts import StudyParts
from calibrate.study.study import Study


class Toy(Equations):
    def run(self, schedule, times):
        rate = schedule.blend(lambda v: v["a"] + v["b"] + v["overlap"] * v["a"] * v["b"])
        return {"rate": rate(times)}


def equations(options):
    return Toy()


def observe(table, options):
    shared = {"noise": "noise", "direct": True, "anchor": "rate_scale"}
    if table.has("index"):
        return Observation((Series("index", "rate", "LogNormal", **shared),))
    counts = Series(
        "cases", "rate", "NegativeBinomial", "cases", exposure="hours", factor=5e-6, **shared
    )
    return Observation((counts,))


def lognormal(mu, sigma):
    return Prior("LogNormal", {"mu": mu, "sigma": sigma})


POSITIVE = {"bounds": (0.0, np.inf)}
MODEL = Model(
    name="toy",
    title="A toy",
    parameters=(
        Parameter("a", 2.0, lognormal(0.7, 0.2), **POSITIVE),
        Parameter("b", 1.0, lognormal(0.0, 0.2), **POSITIVE),
        Parameter("overlap", 0.0),
        Parameter(
            "rate_scale", None, lognormal(0, 0.8), role="observation", site_spread=0.6, **POSITIVE
        ),
        Parameter(
            "noise", None, Prior("HalfNormal", {"sigma": 0.3}), role="observation", **POSITIVE
        ),
    ),
    outputs=(Output("rate", "the rate", scales=("rate_scale",)),),
    levers=(Lever("a", 1.0, 3.0, "low"), Lever("b", 0.5, 1.5, "low")),
    objective="rate",
    times=(0.0, 1.0),
    time_unit="month",
    layout=Layout((Column("cases", "count", "cases"), Column("index", "value", "an index"))),
    equations=equations,
    observe=observe,
)


def study(columns=None, sites=("",), period="month", **keys):
    """By default, 24 simulated months of 200,000 hours each."""
    if columns is None:
        columns = {"cases": np.random.default_rng(0).poisson(3, (len(sites), 24)), "hours": 2e5}
    arrays = np.broadcast_arrays(*(np.array(each, float, ndmin=2) for each in columns.values()))
    axis = Axis.dated(date(2024, 1, 1), period, arrays[0].shape[1])
    table = Table("toy.csv", axis, dict(zip(columns, map(np.array, arrays), strict=True)), sites)
    settings = check_keys({"model": "toy", **keys}, "study.toml")
    fields = {"survey": None, "code": {}, "function": None}
    return Study(
        StudyParts(
            name="toy", origin="study.toml", settings=settings, model=MODEL, table=table, **fields
        )
    )


def fit_problem(problem):
    """A sampled fit, without the scores against the baselines."""
    return Fit(sample(problem)[0])


def fit_of(any_study, count=4000, **draws):
    """A fit without sampling: its posterior is the prior, but for the draws given."""
    problem, used = prepare(build_problem(any_study), any_study.model.equations(any_study.options))
    posterior = draw_prior(problem, used, count, 1)
    posterior |= {
        name: np.broadcast_to(np.array(each, float), count) for name, each in draws.items()
    }
    chains = {name: each.reshape(4, -1, *each.shape[1:]) for name, each in posterior.items()}
    statistics = {"lp": np.zeros((4, count // 4))}
    figures = {name: np.ones((3, *each.shape[2:])) for name, each in chains.items()}
    with np.errstate(all="ignore"):
        parameters = parameter_table(problem, chains, figures).assign(verdict="rests on its prior")
    diagnostics = Diagnostics(1.0, 4e3, 4e3, 0.0, "a")
    return Fit(Posterior(problem, used, 0, chains, {}, statistics, diagnostics, parameters))
