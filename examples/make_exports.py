"""Writes the demo's simulated region as a planner might get it from other systems.

python examples/make_exports.py exports
"""

import shutil
import sys
import tempfile
from pathlib import Path

import polars as pl

from maintlog import fleet

GERMAN_CSV = {"separator": ";", "decimal_comma": True, "date_format": "%d.%m.%Y"}
ORDER_TYPES = {"failure": "ZM01", "preventive": "ZM02"}


def main(folder):
    Path(folder).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        files = fleet.simulate_region(scratch)
        history, readings, events = (
            pl.read_csv(files[name], try_parse_dates=True)
            for name in ("history", "readings", "events")
        )
        for name in ("sites", "crews"):
            shutil.copy(files[name], folder)

    sensors = pl.concat([history, readings]).unique().sort("date", "asset")
    sensors = sensors.rename({"asset": "Pumpwerk", "date": "Date"})
    sensors.write_csv(Path(folder, "sensors.csv"), **GERMAN_CSV)

    orders = events.select(
        (pl.int_range(pl.len()) + 4_000_001).alias("Order"),
        pl.col("asset").alias("Equipment"),
        pl.col("component").alias("Component"),
        pl.col("kind").replace(ORDER_TYPES).alias("Order Type"),
        pl.col("time").alias("Actual Finish"),
    )
    orders.write_csv(Path(folder, "work-orders.csv"), **GERMAN_CSV)


if __name__ == "__main__":
    main(sys.argv[1])
