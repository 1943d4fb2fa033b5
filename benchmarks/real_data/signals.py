"""How often the review signals on real records. They do change, so not all are false alarms.

python -m benchmarks.real_data.signals FOLDER
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.real_data import holdout
from calibrate.inference.sequential import Record
from calibrate.monitoring.findings import FALSE_ALARMS
from calibrate.monitoring.signals import judge_sites

# Establishments are dealt, in the file's order, into firms of this many sites.
_SITES = 25


def records(folder: Path) -> Iterator[tuple[str, Record]]:
    files = ("seat_belt_law", "hospital_cleaners", "transit_monthly")
    for name in (*files, "us_mines", "us_construction_firms"):
        rows = pd.read_csv(folder / f"{name}.csv")
        counts = "recordables" in rows
        rows = rows.assign(hours=rows.get("hours", 1.0))
        values, hours = (
            rows.pivot(index="site", columns="date", values=column).to_numpy(float)
            for column in ("recordables" if counts else "rate", "hours")
        )
        size, years = (1, 1 / 12) if name in files else (_SITES, 1.0)
        for first in range(0, len(values) - size + 1, size):
            own = slice(first, first + size)
            yield name, Record(values[own], hours[own], years, counts)


def main() -> None:
    frames = []
    for name, record in records(holdout.arguments().folder):
        judged = judge_sites(record, FALSE_ALARMS)
        signal = (np.vstack([kinds for *_, kinds in judged]) != "").any(axis=0)
        # The first year has no earlier one to go on.
        frames.append(pd.DataFrame({"file": name, "signal": signal[round(1 / record.years) :]}))
    table = pd.concat(frames).groupby("file")["signal"].agg(periods="size", with_a_signal="mean")
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
