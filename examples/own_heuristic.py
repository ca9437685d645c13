"""Your own dispatch rule, beside a built-in one on common random numbers.

python examples/own_heuristic.py
"""

import jax.numpy as jnp

import maintlog
from maintlog import dispatch
from maintlog.core import Policy


def act(delay, params, memory, observation, key):
    """Repairs `delay` periods after an alert. Pick `M` repairs; the engineer's location waits."""
    late = (observation.status == dispatch.ALERT) & (observation.periods >= delay)
    due = late | (observation.status == dispatch.FAILED)
    return jnp.where(due[observation.location], len(due), observation.location), memory


def main():
    rules = [Policy(f"after {delay}", act, weights=delay) for delay in (0, 5)]
    results = dispatch.evaluate("M1-Q4-C1", ["greedy", *rules], episodes=500)
    for result in results:
        print(f"{result.policy}: {result.cost:.2f} ({result.difference:+.2f})")
    return results


if __name__ == "__main__":
    maintlog.configure()
    main()
