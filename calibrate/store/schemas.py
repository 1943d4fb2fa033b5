"""The columns of every result table, and the command that writes it."""

from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class Schema:
    """One kind of result table.

    Columns are listed with spaces between them. A name that ends in `?` may be absent.
    """

    kind: str
    command: str
    # Columns that no other kind has all of, for a table that comes without its name.
    key: str
    text: str
    numbers: str
    flags: str = ""
    # The numbers in which NaN is written as "undefined".
    undefined: str = ""

    @property
    def required(self) -> list[str]:
        """The columns that every file of this kind has."""
        declared = f"{self.text} {self.numbers} {self.flags}".split()
        return [name for name in declared if not name.endswith("?")]

    def type_of(self, column: str) -> type | None:
        """`str`, `float` or `bool`; None for a column that is not declared."""
        declared = {str: self.text, float: self.numbers, bool: self.flags}
        found = (
            kind for kind, names in declared.items() if column in names.replace("?", "").split()
        )
        return next(found, None)


BANDS = Schema(
    "bands",
    "predict",
    key="site output time q975",
    text="site output time kind scenario?",
    numbers="observed mean q025 q05 q25 q50 q75 q95 q975 low? high?",
)
SUMMARY = Schema(
    "summary",
    "predict",
    key="site quantity",
    text="site quantity unit scenario?",
    numbers="mean q05 q50 q95 low? high?",
)
LEAGUE = Schema(
    "league",
    "predict",
    key="site rank_low",
    text="site output since?",
    numbers="rank total exposure own mean q05 q95 rank_low rank_high p_worst q50? own_recent? "
    "change? change_low? change_high? p_worse?",
)
SENSITIVITY = Schema(
    "sensitivity",
    "sensitivity",
    key="method output factor",
    text="method output time factor index under?",
    numbers="value low high",
    undefined="value",
)
RANKING = Schema(
    "ranking",
    "rank",
    key="intervention p_improves",
    text="site intervention output verdict label? basis? evidence? unranked? under? duty?",
    numbers="rank total_index mu_star effect effect_low effect_high p_improves p_best prior_rank "
    "cost effect_percent cases_avoided? cases_avoided_low? cases_avoided_high? value? value_low? "
    "value_high? break_even_reduction? p_pays? net_benefit? net_benefit_low? "
    "net_benefit_high? cost_per_case_avoided? ceiling_percent? prior_p_best? cases_percent? "
    "relative_cost? place_by_harm? place_by_cases? place_by_days? place_by_cost?",
    flags="expected_to_help? guards_life?",
    undefined="total_index mu_star",
)
_OTHERS = (
    Schema(
        "duties",
        "rank",
        key="duty share_of_harm",
        text="intervention label duty action hazard",
        numbers="share_of_harm",
    ),
    Schema(
        "budget",
        "rank",
        key="intervention chosen",
        text="site intervention unit",
        numbers="cost budget? site_budget? gain gain_low gain_high p_harm? p_best regret "
        "net_benefit?",
        flags="chosen",
    ),
    Schema(
        "optimum",
        "optimize",
        key="lever today",
        text="lever verdict",
        numbers="value today lower upper cost gain gain_low gain_high gain_percent p_improves goal "
        "goal_today",
    ),
    Schema(
        "information",
        "rank",
        key="parameter chance_of_change",
        text="parameter unit",
        numbers="value low high chance_of_change",
    ),
    Schema(
        "parameters",
        "fit",
        key="parameter r_hat",
        text="parameter verdict",
        numbers="mean sd q05 q50 q95 r_hat ess_bulk ess_tail contraction share_series? "
        "share_survey? share_outside?",
        undefined="share_series share_survey share_outside",
    ),
    Schema(
        "goodness",
        "predict",
        key="output rmse_model",
        text="output",
        numbers="rows inside_90 rmse_model rmse_constant rmse_trend",
    ),
    Schema(
        "backtest",
        "validate",
        key="output method crps",
        text="output method",
        numbers="forecasts coverage_90 crps mae",
    ),
    Schema(
        "loo",
        "validate",
        key="output p_loo",
        text="output",
        numbers="elpd se p_loo unreliable coverage_90 pit_p_value",
    ),
    Schema("peers", "predict", "trade expected", "site trade", "observed expected ratio low high"),
    Schema("indicators", "predict", "indicator lag", "indicator verdict", "lag ratio low high"),
    Schema(
        "project",
        "predict --hours",
        key="trade target_cases",
        text="trade first last",
        numbers="hours mean q05 q50 q95 target_cases target_rate chance",
    ),
    Schema("pilot", "pilot", "months power", "start_at controls", "sites months power"),
    Schema("loo_pit", "validate", key="time pit", text="site output time", numbers="pit pareto_k"),
    Schema(
        "comparison",
        "validate",
        key="reading elpd",
        text="reading verdict",
        numbers="elpd behind_best se_behind_best unreliable",
    ),
    Schema(
        "prior_sensitivity",
        "validate",
        key="parameter prior likelihood",
        text="parameter verdict",
        numbers="prior likelihood",
    ),
)
_YEAR = "cases exposure so_far rolling q05 q50 q95 year_exposure target chance cases_allowed"
_OF_A_REVIEW = (
    Schema("reviews", "review", "review window", "as_of window", f"review {_YEAR}", "passed"),
    Schema("serious", "review", "hazard status", "site time kind hazard status", "count"),
    Schema("year", "review", "site so_far", "site", _YEAR),
    Schema(
        "signals", "review", "p signal", "site output time signal", "observed q05 q95 p expected?"
    ),
    Schema("rolling", "review", "periods rolling", "time", "periods cases exposure rolling"),
    Schema(
        "severity",
        "review",
        "quantity per_case",
        "quantity",
        "so_far rolling recorded per_case share q05 q50 q95",
    ),
    Schema(
        "next_quarter", "review", "site listed", "site", "exposure expected q05 q95 share", "listed"
    ),
    Schema("track_record", "review", "list at_top_fifth", "time list", "sites cases at_top_fifth"),
    Schema("sites", "review", "visit check", "site visit check", "rolling chance ratio p_worse"),
    Schema(
        "changes",
        "review",
        "change ratio",
        "site change output verdict look_again?",
        "ratio low high fall_ruled_out? more_controls? more_years_before? times_the_hours?",
    ),
    Schema(
        "forecasts", "review", "review q50", "as_of site output time", "review mean q05 q50 q95"
    ),
    Schema("revisions", "review", "review before", "as_of site column time", "review before after"),
    Schema(
        "scores",
        "review",
        "said happened",
        "as_of site forecast_of period",
        "said low high happened last_years_rate",
        "in_range closer",
    ),
)
_UNDECLARED = Schema("undeclared", "run", key="", text="", numbers="")
_BY_STEM = {
    **{each.kind: each for each in (BANDS, SUMMARY, LEAGUE, SENSITIVITY, RANKING, *_OTHERS)},
    **{each.kind: each for each in _OF_A_REVIEW},
    "prior_bands": BANDS,
    "scenario": BANDS,
    "scenario_summary": SUMMARY,
}


def schema_named(stem: str) -> Schema:
    """The schema of the file `stem`.csv. One that a later release added declares no columns."""
    return _BY_STEM.get(stem, _UNDECLARED)


def schema_of(table: pd.DataFrame) -> Schema:
    """The schema of a table that comes without its name, such as one from `pd.read_csv`."""
    fitting = (each for each in _BY_STEM.values() if set(each.key.split()) <= set(table))
    return next(fitting, _UNDECLARED)
