"""The names and meanings of the planner's features, in the order that its weights depend on.

Times are in strides: one period, or several where a network's times are long. Costs are in a unit
that the network sets, a typical cost of a stride's delay. An asset's *lateness* at a time is the
extra expected cost if its repair cannot start before then. Its *earliness* is the further cost of
repairing just then, in place of at the best time after. Costs and times are squashed.
"""

from collections.abc import Mapping
from types import MappingProxyType

RISK_TIMES = (0, 1, 3, 8, 32)
LATENESS_TIMES = (1, 2, 4, 8, 16, 32)
EARLINESS_TIMES = (0, 2, 6)

STATIC_FEATURES = {
    **{f"risk_{t}": f"The chance of being failed {t} strides from now" for t in RISK_TIMES},
    **{f"lateness_{t}": f"Lateness at {t} strides, over the root of {t}" for t in LATENESS_TIMES},
    **{f"earliness_{t}": f"Earliness at {t} strides" for t in EARLINESS_TIMES},
    "failure_premium": "What a failure costs above a preventive repair",
    "downtime_rate": "What a stride's delay costs once the asset has failed",
    "workload": "The share of an engineer's time that keeping the asset going takes",
    "downtime_rate_per_workload": "The one over the other, which ranks assets under overload",
    "pm_time": "The duration of a preventive repair",
    "cm_time": "The duration of a corrective repair",
    "new_risk": "The chance that the asset fails within 8 strides of a repair",
}
"""Those that depend on an asset's condition alone."""

COST_FEATURES = {
    "arrival_lateness": "Lateness when this engineer could arrive",
    "delay_cost_1": "The further lateness of arriving a stride after that",
    "delay_cost_3": "The further lateness of arriving three strides after that",
    "arrival_earliness": "Earliness when this engineer could arrive",
    "colleague_lateness": "The further lateness of leaving the asset to the nearest colleague",
    "colleague_delay_cost": "The further lateness if that colleague came three strides later",
    "route_after_visit": "Lateness of the most urgent assets after going here, above the best",
    "route_after_repair": "The same after going here and repairing, with this asset's lateness",
    "repair_over_visit": "What repairing on arrival costs above only going, with its earliness",
    "coverage": "How much further the crew would be from future alerts, with the engineer here",
    "travel_cost": "The cost of the journey",
    "detour_by_visit": "The lateness that going here adds to the most urgent others",
    "detour_by_visit_slack": "The same, where colleagues and repairs are held up",
    "detour_by_repair": "The lateness that going here and repairing adds to the most urgent others",
    "detour_by_repair_slack": "The same, where colleagues and repairs are held up",
}
"""Costs that depend on where the engineers are."""

SITUATION_FEATURES = {
    "arrival_risk": "The chance of being failed when this engineer could arrive",
    "is_here": "Whether this engineer stands at the asset",
    "is_attended": "Whether a colleague stands at it, or is heading there",
    "is_under_repair": "Whether its repair has begun",
    "arrival_time": "When this engineer could arrive",
    "colleague_arrival_time": "When the nearest colleague could arrive",
    "lead_time": "By how much this engineer would be first",
}
"""Flags and times that depend on where the engineers are."""

ASSET_FEATURES: Mapping[str, str] = MappingProxyType(
    STATIC_FEATURES | COST_FEATURES | SITUATION_FEATURES
)
"""The name and the meaning of each of the 43 columns of `Inputs.rows`, in order."""

CREW_FEATURES: Mapping[str, str] = MappingProxyType(
    {
        "urgency": "The cost of putting off every asset by six strides, per engineer",
        "failed": "The number of failed assets, per engineer",
        "at_risk": "The sum of `risk_8` over the assets, per engineer",
        "exposure": "The cost at stake in the assets' next lives, per engineer",
        "workload": "The workload of the assets that have not failed, per engineer",
        "best_route": "The least lateness of the most urgent assets, per engineer",
        "inverse_size": "One over the number of engineers",
        "free_share": "The share of the engineers who are free",
    }
)
"""The name and the meaning of each of the 8 entries of `Inputs.crew`, in order."""
