"""The commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from calibrate.cli import options as o
from calibrate.cli import terminal

if TYPE_CHECKING:
    from calibrate.store.results import Results
    from calibrate.study.study import Study

app = typer.Typer(
    help="Fit a construction-safety model to your data, forecast, and rank interventions.",
    epilog="Start with `calibrate serve`, or `calibrate run contagion --data site.csv`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata

        print(metadata.version("safety-calibrate"))
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def serve(
    port: Annotated[
        int | None,
        Option(metavar="N", min=0, max=65535, help="By default 8347, or any free one."),
    ] = None,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the address.")] = False,
    folder: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where the studies are kept; by default ~/calibrate-studies."),
    ] = None,
) -> None:
    """Open the page: drop in a workbook, and get the review."""
    from calibrate.app.server import serve

    serve(folder, port, not no_browser, terminal.tell)


@app.command()
def run(
    study: o.StudyName,
    data: o.Data = None,
    survey: o.Survey = None,
    out: o.Out = None,
    seed: o.Seed = None,
    horizon: o.Horizon = None,
    trade: o.Trade = None,
    settings: o.Settings = None,
    objective: o.Objective = None,
    force: o.Force = False,
    scheduler: o.Scheduler = None,
) -> None:
    """The main job: fit, bands, Sobol, Morris, ranking and report."""
    from calibrate.api import jobs
    from calibrate.reporting.screens import on_run

    loaded = _study(study, data, survey, settings, trade, seed, horizon, objective)
    with o.on_cluster(scheduler):
        results = jobs.run(loaded, out=out, force=force)
    terminal.say([*on_run(results), f"Report: {results.folder}/report.html"])
    _finish(results)


@app.command()
def review(
    study: o.StudyName,
    data: o.Data = None,
    as_of: Annotated[
        str | None,
        Option(metavar="DATE", help="Use only the periods that had ended by then: 2025-09-30."),
    ] = None,
    out: o.Out = None,
    seed: o.Seed = None,
    trade: o.Trade = None,
    objective: o.Objective = None,
    force: Annotated[
        bool, Option("--force", help="Replace what the folder holds, earlier reviews included.")
    ] = False,
) -> None:
    """The monthly review: one page for a director, and a workbook."""
    from calibrate.api import reviewing
    from calibrate.reporting.screens import on_review

    loaded = _study(study, data, None, None, trade, seed=seed, objective=objective)
    results = reviewing.review(loaded, as_of=as_of, out=out, force=force)
    written = "Review: {}/review.html" if results.found else "Report: {}/report.html"
    terminal.say([*on_review(results), written.format(results.folder)])
    _finish(results)


@app.command()
def fit(
    study: o.StudyName,
    data: o.Data = None,
    survey: o.Survey = None,
    out: o.Out = None,
    seed: o.Seed = None,
    horizon: o.Horizon = None,
    trade: o.Trade = None,
    settings: o.Settings = None,
    force: o.Force = False,
) -> None:
    """The fit alone."""
    from calibrate.api import jobs

    loaded = _study(study, data, survey, settings, trade, seed=seed, horizon=horizon)
    results = jobs.fit(loaded, out, force)
    assert results.fit is not None
    terminal.show(results.fit.parameters)
    terminal.tell(f"The fit is in {results.folder}.")
    _finish(results)


@app.command()
def predict(
    folder: o.Folder,
    horizon: o.Horizon = None,
    settings: o.Settings = None,
    apply: Annotated[
        list[str] | None, Option(metavar="NAME", help="An intervention to apply; repeatable.")
    ] = None,
    hours: Annotated[
        str | None, Option(metavar='"N N ..."', help="A new project's hours, month by month.")
    ] = None,
    start: Annotated[
        str | None, Option("--from", metavar="MONTH", help="Its first month, such as 2027-03.")
    ] = None,
    trade: Annotated[
        str | None, Option(metavar="NAME", help="Its trade, such as roofing, or a NAICS code.")
    ] = None,
    trust_code: o.TrustCode = False,
) -> None:
    """Bands for more periods, as fitted or under a change; or a new project's cases."""
    from calibrate.api import jobs

    changes = o.assignments(settings)
    if (hours, start, trade) != (None, None, None):
        from calibrate.reporting.screens import on_project

        monthly = o.monthly_hours(hours, start, horizon)
        results = jobs.project(folder, monthly, trade, changes, apply or (), trust_code)
        terminal.say([*on_project(results), f"Table: {folder / 'project.csv'}"])
        return
    results = jobs.predict(folder, horizon, changes, apply or (), trust_code)
    name, summary = ("scenario", "scenario_summary") if changes or apply else ("bands", "summary")
    terminal.show(results.tables[name], results.tables[summary])
    terminal.tell(f"The bands are in {folder / name}.csv.")
    _finish(results)


@app.command()
def sensitivity(
    target: Annotated[str, Argument(metavar="DIR|STUDY|MODEL", help="A fit, or a model.")],
    method: Annotated[
        str, Option(metavar="NAME", help="sobol, morris, oat, factorial, shapley, delta or pawn.")
    ] = "sobol",
    samples: Annotated[
        int | None,
        Option(metavar="N", help="Base samples, trajectories or repeats; by default, enough."),
    ] = None,
    factors: Annotated[
        str | None,
        Option(
            metavar="WHICH",
            help="parameters, levers, all, interventions, names as a,b or groups as g=a+b,c.",
        ),
    ] = None,
    outputs: Annotated[
        str | None, Option(metavar="WHICH", help="Names as a,b, derived ones too, or all.")
    ] = None,
    levels: Annotated[
        int | None, Option(metavar="N", help="Of Morris's grid; by default 4.")
    ] = None,
    replicates: o.Replicates = None,
    settings: o.Settings = None,
    seed: o.Seed = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="A folder for a model's indices.")
    ] = None,
    force: o.Force = False,
    trust_code: o.TrustCode = False,
    scheduler: o.Scheduler = None,
) -> None:
    """Sensitivity indices, of a fit or of a model."""
    from calibrate.api import jobs

    with o.on_cluster(scheduler):
        results = jobs.sensitivity(
            target,
            method,
            samples=samples,
            factors=factors,
            outputs=outputs,
            levels=levels,
            replicates=replicates,
            seed=seed,
            changes=o.assignments(settings),
            out=out,
            force=force,
            trust_code=trust_code,
        )
    from calibrate.sensitivity.findings import Indices

    design, table = results[Indices].designs[method], results[Indices].table
    table = table[table["method"] == method]
    focus = (table["time"] == "") & ((table["output"] == design.objective) | bool(outputs))
    terminal.show(table, table[focus].drop(columns="method").fillna({"value": "undefined"}))
    for note in (
        design.note,
        results.folder and f"All indices are in {results.folder}/sensitivity.csv.",
    ):
        if note:
            terminal.tell(note)
    _finish(results)


@app.command()
def rank(
    folder: o.Folder,
    by: Annotated[str, Option(metavar="ORDER", help="index, effect or value.")] = "index",
    budget: Annotated[
        float | None,
        Option(metavar="X", help="The firm's total, to place over sites and interventions."),
    ] = None,
    site_budget: Annotated[
        float | None, Option(metavar="X", help="The most to spend at any one site.")
    ] = None,
    cost_per_case: o.CostPerCase = None,
    objective: o.Objective = None,
    trust_code: o.TrustCode = False,
    scheduler: o.Scheduler = None,
) -> None:
    """The interventions in order, and the best plan for a budget."""
    from calibrate.api import jobs
    from calibrate.reporting.screens import on_ranking

    with o.on_cluster(scheduler):
        results = jobs.rank(folder, by, budget, cost_per_case, trust_code, objective, site_budget)
    table = results.tables["ranking"]
    shown = ["site", "rank", "intervention", "total_index", "effect", "effect_low", "effect_high"]
    shown += ["cases_avoided", "cost", "net_benefit", "p_best", "basis", "verdict"]
    terminal.show(table, table[[name for name in shown if name in table]].dropna(axis=1, how="all"))
    for sentence in on_ranking(results, with_budget=(budget, site_budget) != (None, None)):
        terminal.tell(sentence)
    _finish(results)


@app.command()
def optimize(
    folder: o.Folder,
    lever: Annotated[
        list[str] | None, Option(metavar="NAME", help="A lever to set; by default, all.")
    ] = None,
    bounds: Annotated[
        list[str] | None, Option(metavar="NAME=LOW,HIGH", help="In place of a lever's range.")
    ] = None,
    cost: Annotated[
        list[str] | None, Option(metavar="NAME=X", help="Of moving a lever by one unit.")
    ] = None,
    budget: Annotated[
        float | None, Option(metavar="X", help="The most that the moves may cost.")
    ] = None,
    constraint: Annotated[
        list[str] | None, Option(metavar="FORMULA", help='On levers or outputs: "a + b <= 1".')
    ] = None,
    quantile: Annotated[
        float | None, Option(metavar="P", help="Aim at this quantile, and not at the mean.")
    ] = None,
    cost_per_case: o.CostPerCase = None,
    objective: o.Objective = None,
    trust_code: o.TrustCode = False,
) -> None:
    """The best settings of continuous levers. The first three options and --constraint repeat."""
    from calibrate.api import jobs
    from calibrate.decisions.optimum import Policy
    from calibrate.reporting.screens import on_optimum
    from calibrate.study.study import as_number

    ranges = {
        name: [as_number(name, end, "--bounds") for end in ends.split(",")]
        for name, ends in o.assignments(bounds, "--bounds").items()
    }
    prices = o.assignments(cost, "--cost")
    costs = {name: as_number(name, each, "--cost") for name, each in prices.items()}
    policy = Policy(lever or (), ranges, costs, budget, constraint or (), quantile, cost_per_case)
    results = jobs.optimize(folder, policy, objective, trust_code)
    table = results.tables["optimum"]
    terminal.show(table, table[["lever", "value", "today", "lower", "upper", "cost"]])
    for sentence in on_optimum(results):
        terminal.tell(sentence)
    _finish(results)


@app.command()
def pilot(
    folder: o.Folder,
    effect: Annotated[
        float | None, Option(metavar="SHARE", help="The fall to be shown: 0.3 for 30%.")
    ] = None,
    programme: Annotated[
        str | None,
        Option(metavar="NAME", help="Gives the effect; by default, the strongest on offer."),
    ] = None,
    trust_code: o.TrustCode = False,
) -> None:
    """Whether a pilot could tell, and the sites to start at and to keep as controls."""
    from calibrate._core.words import chance
    from calibrate.api import jobs
    from calibrate.reporting.screens import on_pilot

    results = jobs.pilot(folder, effect, programme, trust_code)
    terminal.say(on_pilot(results))
    powers = results.tables["pilot"].pivot(index="sites", columns="months", values="power")
    table = powers.map(chance).add_suffix(" months").reset_index()
    print(f"\n{terminal.aligned(table)}\n\nTable: {folder / 'pilot.csv'}")


@app.command()
def validate(
    folder: o.Folder, trust_code: o.TrustCode = False, scheduler: o.Scheduler = None
) -> None:
    """Backtest, baselines, cross-validation and prior sensitivity."""
    from calibrate.api import jobs
    from calibrate.reporting.screens import on_validation

    with o.on_cluster(scheduler):
        results = jobs.validate(folder, trust_code)
    terminal.say(on_validation(results))
    for name in ("backtest", "loo", "comparison"):
        if name in results.tables:
            print(f"\n{name}.csv\n{terminal.aligned(results.tables[name])}")
    _finish(results)


@app.command()
def report(folder: o.Folder, trust_code: o.TrustCode = False) -> None:
    """The report, from what the folder holds."""
    from calibrate.api import jobs

    results = jobs.write_report(folder, trust_code)
    print(folder / "report.html")
    _finish(results)


@app.command()
def check(
    study: o.StudyName,
    data: o.Data = None,
    survey: o.Survey = None,
    trade: o.Trade = None,
    plan: Annotated[
        bool, Option("--plan", help="Print the plan by which it was read, as a study file's table.")
    ] = False,
) -> None:
    """The table as it was understood, as CSV. Nothing is fitted."""
    import tomli_w

    from calibrate.api import functions
    from calibrate.store.table_files import to_csv

    loaded = _study(study, data, survey, None, trade)
    table = functions.check(loaded)
    print(tomli_w.dumps({"data": table.attrs["plan"]}) if plan else to_csv(table), end="")
    for each in table.attrs["notices"]:
        terminal.tell(terminal.worded(each, in_full=True))
    for score in loaded.survey.scores if loaded.survey else ():
        terminal.tell(
            f"{score.construct} scores {score.mean:.3g}, with a standard error of "
            f"{score.standard_error:.2g}."
        )


@app.command()
def simulate(
    model: Annotated[str, Argument(metavar="MODEL", help="A model or a study.")],
    settings: o.Settings = None,
    design: Annotated[
        Path | None, Option(metavar="FILE", help="A column a parameter, a row a run.")
    ] = None,
    replicates: o.Replicates = None,
    seed: o.Seed = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Plain runs of a model, as CSV."""
    from calibrate.api import jobs
    from calibrate.store.table_files import to_csv

    changes = o.assignments(settings)
    with o.on_cluster(scheduler):
        print(to_csv(jobs.simulate(model, changes, design, replicates, seed)), end="")


@app.command()
def reproduce(
    model: Annotated[str | None, Argument(metavar="[MODEL]", help="By default, all.")] = None,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="Write the re-analysis of the model's paper here.")
    ] = None,
) -> None:
    """Each published figure beside ours; with --out, the paper's re-analysis."""
    from calibrate.api import reproducing
    from calibrate.cli.catalogue import show_claims

    if out is None:
        show_claims(reproducing.reproduce(model))
        return
    found = reproducing.write_reanalysis(model, out)
    from calibrate.reporting.reanalysis import on_reanalysis

    terminal.say([*on_reanalysis(found), f"Report: {out}/report.html"])


@app.command()
def init(
    model: Annotated[str, Argument(metavar="MODEL", help='A model, or "own" for one of yours.')],
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to write.")],
) -> None:
    """Write a commented study and a data template that run as they are."""
    from calibrate.api.starter import write_starter

    for path in write_starter(model, folder):
        print(path)
    terminal.tell(
        f"Put your data in place of the example's, then: calibrate run {folder / 'study.toml'}"
    )


@app.command("list")
def list_models(
    model: Annotated[
        str | None, Argument(metavar="[MODEL]", help='One model in full, or "interventions".')
    ] = None,
) -> None:
    """The models, their parameters, the bundled studies and the catalogue of interventions."""
    from calibrate.cli import catalogue

    if model == catalogue.INTERVENTIONS:
        print(catalogue.programmes())
    else:
        print(catalogue.describe(model) if model else catalogue.overview())


def _study(
    name: str,
    data: Path | None,
    survey: Path | None,
    settings: list[str] | None,
    trade: str | None,
    seed: int | None = None,
    horizon: int | None = None,
    objective: str | None = None,
) -> "Study":
    from calibrate.settings import limits
    from calibrate.study.study import Study, with_aim, with_values

    keys: dict[str, Any] = {"seed": seed}
    if seed is not None:
        limits.require_between("--seed", seed, 0, 2**32 - 1)
    if horizon is not None:
        limits.require_between("--horizon", horizon, 0, limits.HORIZON)
        keys["forecast"] = {"horizon": horizon}
    changes = o.assignments(settings) | ({"trade": trade} if trade else {})
    return with_aim(with_values(Study.load(name, data, survey, **keys), changes), objective)


def _finish(results: "Results") -> None:
    if results.fit is not None and not results.fit.passed:
        raise typer.Exit(terminal.FAILED_DIAGNOSTICS)
