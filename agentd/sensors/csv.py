"""Recorded readings, one row of a CSV file a round."""

import math

from pydantic import Field

from agentd.estimators.contract import Sample, Sampler
from agentd.network.tables import Sheet
from agentd.network.validation import OneOrMany
from agentd.sensors.contract import Fault, Position, Rig, Sensor, Site, Text


class Csv(Sensor):
    path: Text = Field(description='the file: path = "readings.csv"')
    columns: OneOrMany[str | Position] = Field(
        min_length=1,
        description='one heading for each row that the agent observes: columns = ["m1"]',
    )

    @property
    def width(self) -> int:
        return len(self.columns)

    def open(self, site: Site, rig: Rig) -> Sampler:
        sheet = Sheet(site.path(self.path), self.columns)
        sheet.trim_notes()
        lines = list(zip(*map(sheet.numbers, range(self.width)), strict=True))

        def sample(number: int) -> Sample:
            if number > len(lines):
                return Sample([math.nan] * self.width, "the file has no more rows")
            values, error = [], None
            for row, raw in enumerate(lines[number - 1]):
                value = self.calibrated(row, raw)
                if isinstance(value, Fault):
                    error = "the cell has no number" if math.isnan(raw) else str(value)
                    value = math.nan
                values.append(value)
            return Sample(values, error)

        return sample
