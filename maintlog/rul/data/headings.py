"""The usual headings of ids and times, in readings and in logs."""

UNIT_NAMES = (
    *("unit", "asset", "unit id", "asset id", "unit number", "unit nr", "engine", "engine id"),
    *("machine", "machine id", "equipment", "equipment id", "turbine", "turbine id", "device"),
    *("device id", "serial number", "serial", "data no", "id"),
)
TIME_NAMES = (
    *("time", "cycle", "cycles", "time cycles", "time in cycles", "timestamp", "datetime", "date"),
    *("age", "hours", "day", "period", "step", "t"),
)

LOGGED_ASSET_NAMES = (
    *("asset", "assetnum", "asset number"),
    *(name for name in UNIT_NAMES if name != "id"),
    *("functional loc", "functional location", "id"),
)
