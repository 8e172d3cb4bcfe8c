"""The simulator, the simulated world, attacks and the local broker."""
