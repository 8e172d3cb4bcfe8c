from contextlib import closing

import pytest
from hypothesis import settings

from support import Mosquitto, Processes

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def processes(tmp_path):
    with closing(Processes(tmp_path)) as started:
        yield started


@pytest.fixture
def mosquitto(processes):
    return Mosquitto(processes).start()
