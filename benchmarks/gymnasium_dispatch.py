"""The network M4-Q2Q3-C1 as a NumPy Gymnasium environment, as a speed baseline."""

import gymnasium
import numpy as np

ADVANCE = np.array([[0.2, later, later, later, 0] for later in (0.3, 0.3, 0.7, 0.7)])
MEAN_RESIDUAL = 3 / ADVANCE[:, 1]
MACHINES, FAILED, REPAIR = np.arange(4), 4, 4
STATUS = np.array([0, 1, 1, 1, 2])


class FourMachines(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(5)
    observation_space = gymnasium.spaces.Box(0, 2, (14,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.wear, self.ages, self.place, self.period = np.zeros(4, int), np.zeros(4), 0, 0
        return self.observe(), {}

    def step(self, action):
        before, down = STATUS[self.wear], self.wear == FAILED
        self.wear += self.np_random.random(4) < ADVANCE[MACHINES, self.wear]
        cost = 0
        if action == REPAIR:
            cost, down[self.place], self.wear[self.place] = 9 * down[self.place], True, 0
            before[self.place] = 2
        else:
            self.place = action
        self.ages = (self.ages + 1) * (STATUS[self.wear] == before)
        self.period += 1
        return self.observe(), -float(cost + down.sum()), False, self.period >= 500, {}

    def observe(self):
        parts = STATUS[self.wear], self.ages / 500, self.place == MACHINES, (0, 0)
        return np.concatenate(parts, dtype=np.float32)

    def greedy(self):
        if not self.wear.any():
            return self.place
        left = np.where(self.wear == FAILED, -1, np.maximum(MEAN_RESIDUAL - self.ages, 0))
        target = np.lexsort((self.place != MACHINES, left, self.wear == 0))[0]
        return REPAIR if target == self.place else target
