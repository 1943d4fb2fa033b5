"""The real files, each split into a part to learn priors from and a part to score on.

`docs/real-data.md` names their sources and columns.
"""

from pathlib import Path
from typing import Literal

import pandas as pd

Part = Literal["learning", "scoring"]
# The transit agencies are too few to split, so their months are.
TRANSIT_SCORED_FROM = "2013-01-01"
_LEAST_YEARS = 8


def nations(folder: Path, part: Part, kind: str = "nonfatal") -> dict[str, pd.DataFrame]:
    """Each nation's yearly cases and workers. Alphabetically, every other one is for learning."""
    rows = pd.read_csv(folder / "nations.csv").dropna()
    learning = sorted(rows.loc[rows["kind"] == "nonfatal", "site"].unique())[::2]
    rows = rows[(rows["kind"] == kind) & (rows["site"].isin(learning) == (part == "learning"))]
    return {
        str(site): own[["date", "workers", "recordables"]]
        for site, own in rows.groupby("site")
        if len(own) >= _LEAST_YEARS
    }


def establishments(folder: Path, name: str, part: Part, *more: str) -> pd.DataFrame:
    """Firms or mines by year, every other one for learning. Those that file a group's hours go."""
    rows = pd.read_csv(folder / f"{name}.csv")
    if "shared_hours" in rows:
        rows = rows[rows.groupby("site")["shared_hours"].transform("max") == 0]
    learning = rows["site"].isin(sorted(rows["site"].unique())[::2])
    columns = ["site", "date", "hours", "recordables", *more]
    return rows.loc[learning == (part == "learning"), columns]


def largest(rows: pd.DataFrame, count: int) -> list[pd.DataFrame]:
    """The records of the sites with the most hours in their first year."""
    sites = rows.sort_values("date").groupby("site")["hours"].first().nlargest(count).index
    return [rows[rows["site"] == site].drop(columns="site") for site in sites]


def transit(folder: Path, part: Part) -> dict[str, pd.DataFrame]:
    """Each agency's monthly rates: the early months to learn from, or all to forecast the rest."""
    rows = pd.read_csv(folder / "transit_monthly.csv")
    rows = rows[rows["date"] < TRANSIT_SCORED_FROM] if part == "learning" else rows
    return {str(site): own[["date", "rate"]] for site, own in rows.groupby("site")}
