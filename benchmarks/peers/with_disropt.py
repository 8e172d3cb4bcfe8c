"""The job on DISROPT, under mpiexec: ROUNDS PERIOD [yield]. Each prints its CPU and memory."""

import json
import os
import resource
import sys
import time

import numpy as np
from disropt.agents import Agent
from job import STATES, Job, pace, trimmed_mean
from mpi4py import MPI


class Yielding:
    """An MPI communicator that gives up the core whenever a poll finds nothing."""

    def __init__(self, comm):
        self._comm, self.Isend, self.Recv = comm, comm.Isend, comm.Recv

    def Iprobe(self, **arguments):
        return self._comm.Iprobe(**arguments) or os.sched_yield()


def main(rounds, period_s, yielding):
    rank, size = MPI.COMM_WORLD.Get_rank(), MPI.COMM_WORLD.Get_size()
    others = [other for other in range(size) if other != rank]
    agent = Agent(in_neighbors=others, out_neighbors=others)
    if yielding:
        agent.communicator.comm = Yielding(agent.communicator.comm)
    job, estimate = Job(rank), np.zeros(STATES)
    for number in range(-20, rounds):
        if number == 0:
            start = time.process_time()
        pace(period_s)
        proposal = job.step(estimate)
        estimate = trimmed_mean([proposal, *agent.neighbors_exchange(proposal).values()])
    memory_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    sys.stdout.write(json.dumps([(time.process_time() - start) / rounds, memory_mib]) + "\n")


if __name__ == "__main__":
    main(int(sys.argv[1]), float(sys.argv[2]), "yield" in sys.argv)
