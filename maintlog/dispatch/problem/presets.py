"""The thesis's sixteen networks (section 7.5.2)."""

from maintlog.dispatch.problem.network import Asset, Network

# Appendix 7.A.
_ADVANCE = {
    "Q1": (0.2, 0.3),
    "Q2": (0.2, *[0.3] * 3),
    "Q3": (0.2, *[0.7] * 3),
    "Q4": (0.2, *[0.3] * 5),
}
# Table 7.1: preventive, corrective, downtime.
_COSTS = {"C1": (0.0, 9.0, 1.0), "C2": (1.0, 2.0, 10.0), "C3": (1.0, 4.0, 1.0)}
_MIXED_COSTS = {"Q2": "C2", "Q3": "C3", "Q4": "C1"}

PRESETS = (
    *(
        f"{size}-{costs}"
        for size in ("M1-Q1", "M1-Q4", "M2-Q2Q3", "M4-Q2Q3", "M6-Q2Q3Q4")
        for costs in _COSTS
    ),
    "M6-Q2Q3Q4-C",
)
"""The names of the thesis's networks: the machines, their kinds of wear, and the costs."""


def preset(name: str) -> Network:
    """Its machines are named `M1`, `M2` and so on, and are all one period apart."""
    size, chains, cost_name = name.split("-")
    count = int(size.removeprefix("M"))
    kinds = [kind for kind in _ADVANCE if kind in chains]
    machine_kinds = [kind for kind in kinds for _ in range(count // len(kinds))]
    assets = []
    for number, kind in enumerate(machine_kinds, 1):
        costs = _COSTS[_MIXED_COSTS[kind] if cost_name == "C" else cost_name]
        assets.append(Asset(f"M{number}", _ADVANCE[kind], *costs))
    travel = tuple(tuple(int(origin != end) for end in range(count)) for origin in range(count))
    return Network(tuple(assets), travel)
