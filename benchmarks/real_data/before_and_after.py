"""The review's verdict on real changes: Britain's seat-belt law, and a hospital's programme.

    python -m benchmarks.real_data.before_and_after FOLDER

The law did not cover rear seats, which are the control. Its fits start four years before it.
"""

import pandas as pd

import calibrate
from benchmarks.real_data import holdout
from calibrate.monitoring.changes import changes
from calibrate.monitoring.year import Measure


def verdict(name: str, rows: pd.DataFrame, day: pd.Timestamp, **where: list[str]) -> None:
    change = {"name": name, "from": day.date(), **where}
    fit = calibrate.fit("contagion", rows.drop(columns="after"), changes=[change])
    found = changes(Measure(fit.problem), fit.forecast.predictive)
    row = found.table.iloc[0]
    figures = "{ratio:.2f} ({low:.2f} to {high:.2f}), {verdict}".format(**row)
    failed = "" if fit.passed else "; FAILED its diagnostics"
    print(f"{name}: {figures}{failed}", flush=True)


def main() -> None:
    folder = holdout.arguments().folder
    roads, hospital = (
        pd.read_csv(folder / f"{name}.csv", parse_dates=["date"])
        for name in ("seat_belt_law", "hospital_cleaners")
    )
    law, programme = (each.loc[each["after"] == 1, "date"].min() for each in (roads, hospital))
    roads = roads[roads["date"] >= law - pd.DateOffset(years=4)]
    for site, rows in roads.groupby("site"):
        verdict(str(site), rows, law)
    pair = roads[roads["site"] != "VanKilled"]
    verdict("DriversKilled, against rear", pair, law, sites=["DriversKilled"])
    verdict("hospital cleaners", hospital, programme)


if __name__ == "__main__":
    main()
