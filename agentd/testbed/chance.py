"""Random streams that depend on the seed alone, so that every process draws the same."""

from zlib import crc32

import numpy as np

from agentd.network import Network


def stream(network: Network, purpose: str, agent: int = 0) -> np.random.Generator:
    return np.random.default_rng([network.testbed.seed, crc32(purpose.encode()), agent])
