"""The job on Flower: PERIOD PORT ROUNDS AGENTS [AGENT]. Each process prints its CPU and memory."""

import json
import logging
import resource
import sys
import time

import flwr
import numpy as np
from job import FAULTS, STATES, Job, pace

WARM_UP = 20


class Meter:
    def __init__(self):
        self.readings = []

    def tick(self, *_):
        self.readings.append(time.process_time())
        return {}

    def show(self):
        readings = self.readings[WARM_UP:]
        memory_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(json.dumps([(readings[-1] - readings[0]) / (len(readings) - 1), memory_mib]))


class Sensor(flwr.client.NumPyClient):
    def __init__(self, agent, meter):
        self.job, self.meter = Job(agent), meter

    def fit(self, parameters, config):
        return [self.job.step(parameters[0])], 1, self.meter.tick()


def main(period_s, port, rounds, agents, agent=None):
    logging.disable()
    address, meter = f"127.0.0.1:{port}", Meter()
    if agent is None:
        strategy = flwr.server.strategy.FedTrimmedAvg(
            beta=FAULTS / agents,
            fraction_evaluate=0,
            min_fit_clients=agents,
            min_available_clients=agents,
            on_fit_config_fn=lambda number: meter.tick(pace(period_s)),
            initial_parameters=flwr.common.ndarrays_to_parameters([np.zeros(STATES)]),
        )
        config = flwr.server.ServerConfig(num_rounds=WARM_UP + rounds)
        flwr.server.start_server(server_address=address, config=config, strategy=strategy)
    else:
        flwr.client.start_client(server_address=address, client=Sensor(agent, meter).to_client())
    meter.show()


if __name__ == "__main__":
    main(float(sys.argv[1]), *map(int, sys.argv[2:]))
