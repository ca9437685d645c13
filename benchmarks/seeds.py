"""Does vmapping seeds pay? Each learner's rate on one device, alone and as four seeds at once."""

from concurrent.futures import ThreadPoolExecutor

from learners import LEARNERS, set_up

import maintlog
from maintlog.core import loop, mesh
from maintlog.core.cohort import Cohort
from maintlog.core.keys import seed_key

SEEDS = 4


def rate(phase, weights, seed):
    budget = loop.Budget(minutes=0.1)
    *_, last = loop.train([phase], weights, seed_key(seed), budget, loop.Clock())
    return last.clock.samples / last.clock.seconds


def vmapped_rate(phase, weights):
    cohort = Cohort(SEEDS)

    def member(seed):
        with cohort.membership(), mesh.confined([0]):
            return rate(phase, weights, seed)

    with ThreadPoolExecutor(SEEDS) as pool:
        return sum(pool.map(member, range(SEEDS)))


if __name__ == "__main__":
    maintlog.configure()
    print(f"{'samples a second':18}{'alone':>12}{'vmapped':>12}{'ratio':>8}")
    for name in LEARNERS:
        with mesh.confined([0]):
            learner = set_up(name)
            alone, together = rate(*learner, 0), vmapped_rate(*learner)
        print(f"{name:18}{alone:12,.0f}{together:12,.0f}{together / alone:8.2f}", flush=True)
