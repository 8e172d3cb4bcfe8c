"""The job that every peer does: Algorithm 1 on 8 states, of which each agent reads one."""

import time

import numpy as np

STATES, FAULTS, NOISE = 8, 1, 0.5


class Job:
    def __init__(self, agent):
        self.row, self.rng = agent % STATES, np.random.default_rng(agent)
        self.mean = self.count = 0

    def step(self, estimate):
        self.count += 1
        self.mean += (self.rng.normal(self.row, NOISE) - self.mean) / self.count
        proposal = estimate.copy()
        proposal[self.row] = self.mean
        return proposal


def pace(period_s):
    """Wait for the next round; with a period of 0, run flat out."""
    if period_s:
        time.sleep(-time.time() % period_s)


def trimmed_mean(values):
    values = np.sort(np.array(values), axis=0)
    return values[FAULTS:-FAULTS].mean(axis=0) if len(values) > 2 * FAULTS else values.mean(axis=0)
