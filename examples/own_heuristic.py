"""Your own dispatch rule, beside a built-in one on the same luck.

python examples/own_heuristic.py
"""

import jax.numpy as jnp

import maintlog
from maintlog import dispatch
from maintlog.core.policy import Policy


def act(delay, params, memory, seen, key):
    """Repairs `delay` periods after an alert. Pick `M` repairs; the engineer's location waits."""
    late = (seen.status == dispatch.ALERT) & (seen.periods >= delay)
    due = late | (seen.status == dispatch.FAILED)
    return jnp.where(due[seen.location], len(due), seen.location), memory


def main():
    rules = [Policy(f"after {delay}", act, weights=delay) for delay in (0, 5)]
    results = dispatch.evaluate("M1-Q4-C1", ["greedy", *rules], episodes=500)
    for result in results:
        print(f"{result.policy}: {result.cost:.2f} ({result.difference:+.2f})")
    return results


if __name__ == "__main__":
    maintlog.configure()
    main()
