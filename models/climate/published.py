"""The paper's printed tables, and its questionnaire."""

import math

import pandas as pd

from calibrate.model import Construct, Evidence, SurveySettings

from .. import dataset_file, dataset_rows

# Table 8: each item's distribution on the 1-5 scale, as (low, high) or (low, mode, high).
ITEMS: dict[str, dict[str, tuple[int, ...]]] = {
    "MRF": {"MRF6": (1, 5)},
    "WRF": {"WRF7": (1, 3, 5), "WRF8": (1, 3, 5), "WRF13": (1, 3, 5)},
    "SRF": {"SRF16": (1, 5)},
    "ERF": {"ERF1": (1, 5), "ERF2": (1, 5)},
    "SMP1": {"SMP1.3": (1, 5), "SMP1.4": (1, 5)},
    "SMP2": {"SMP2.2": (1, 5), "SMP2.3": (1, 5)},
    "SMP3": {"SMP3.2": (1, 5), "SMP3.3": (1, 4), "SMP3.5": (1, 5)},
    "SMP4": {"SMP4.1": (1, 2, 5), "SMP4.2": (2, 3, 4), "SMP4.5": (1, 3, 5)},
}


def table(name: str) -> pd.DataFrame:
    """One of the CSV files of the Temeke data set."""
    with dataset_file("temeke", f"{name}.csv").open() as file:
        return pd.read_csv(file)


def scenario_runs() -> pd.DataFrame:
    """Table 15, with its misprint mended."""
    runs = table("scenario_runs")
    # The leading digit was lost in print: its neighbours are all near 43.
    runs.loc[runs["run"] == 18, "frequency_18"] += 40
    return runs


def loading_name(item: str) -> str:
    """The name of the parameter that is an item's loading."""
    return f"loading_{item.replace('.', '_')}"


def published_loadings() -> tuple[Evidence, ...]:
    """Each factor loading under 1, as an observation of its parameter.

    Fisher's transform makes a correlation's error normal, with variance 1 / (n - 3).
    """
    return tuple(
        Evidence(
            name=f"published_{loading_name(row['item'])}",
            about=loading_name(row["item"]),
            value=float(row["loading"]),
            sd=1 / math.sqrt(int(row["respondents"]) - 3),
            link="atanh",
            source="Tables 5 to 7 of the paper",
        )
        for row in dataset_rows("temeke", "survey_loadings.csv")
        if row["loading"] and float(row["loading"]) < 1
    )


def questionnaire() -> SurveySettings:
    """The paper's constructs and their items, as a survey's settings."""
    loadings, constructs = dataset_rows("temeke", "survey_loadings.csv"), {}
    for name in dict.fromkeys(row["construct"] for row in loadings):
        rows = [row for row in loadings if row["construct"] == name]
        constructs[name] = Construct(
            items=list(ITEMS.get(name, [row["item"] for row in rows])),
            parameter=name if name in ITEMS else None,
            loadings={row["item"]: float(row["loading"]) for row in rows if row["loading"]},
        )
    return SurveySettings(constructs=constructs)


def template() -> str:
    """The Temeke series, as an example data file."""
    series = table("temeke").rename(columns=lambda name: name.removesuffix("_observed"))
    return str(series[["month", "spf4", "spe14"]].to_csv(index=False, lineterminator="\n"))
