"""Times the reading of 100,000 rows: python -m benchmarks.reading"""

import tempfile
import time
from collections.abc import Iterator
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
from calibrate.models.contagion.columns import LAYOUT

from calibrate.data.apply.source import DataFile
from calibrate.data.read import read_table
from calibrate.settings.data import DataSettings

ROWS, SITES = 100_000, 1000


def tables() -> Iterator[tuple[str, pd.DataFrame]]:
    random = np.random.default_rng(0)
    sites = np.repeat([f"Site {number}" for number in range(SITES)], ROWS // SITES)
    months = np.tile(pd.date_range("2015-01", periods=ROWS // SITES, freq="MS"), SITES)
    hours = {f"{who} hours": random.integers(5000, 40_000, ROWS) for who in ("Own", "Contractor")}
    cases = {name: random.poisson(0.2, ROWS) for name in ("LTI", "RWC", "MTC", "First aid")}
    yield "periods", pd.DataFrame({"Site": sites, "Month": months, **hours, **cases})
    events = {
        "Date": months + random.integers(0, 28 * 1440, ROWS).astype("timedelta64[m]"),
        "Site": sites,
        "Type": random.choice(["LTI", "Medical treatment", "First aid", "Near miss"], ROWS),
        "Cause": random.choice(["Fall", "Struck by", "Lifting"], ROWS),
        "Description": [f"Event {number}" for number in range(ROWS)],
    }
    yield "events", pd.DataFrame(events)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name, frame in tables():
            paths = Path(folder, f"{name}.csv"), Path(folder, f"{name}.xlsx")
            frame.to_csv(paths[0], index=False)
            frame.to_excel(paths[1], index=False)
            for path in paths:
                start = time.process_time()
                read_table(DataFile(path, LAYOUT, Path(folder)), DataSettings(), date.today(), {})
                print(f"{path.name}: {time.process_time() - start:.1f} s of CPU")


if __name__ == "__main__":
    main()
