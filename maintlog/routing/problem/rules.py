"""The rules that a problem may have, beyond one depot, like vehicles, a capacity and a shift."""

import enum


class Rule(enum.StrEnum):
    """Each value is what a message calls the rule."""

    WINDOWS = "time windows"
    BREAKS = "breaks"
    DURATIONS = "a table of durations"
    CLOSED_ROADS = "closed roads"
    DEPOTS = "several depots"
    OPEN_ROUTES = "open routes"
    MIXED_FLEET = "vehicles with unlike limits"
    VEHICLE_COSTS = "vehicles' costs"
    MAX_DISTANCE = "a limit on distance"
    ALLOWED = "skills or allowed vehicles"
    PRIZES = "prizes"
    CREW_COSTS = "costs by stop and vehicle"
    INITIAL = "a starting plan"
