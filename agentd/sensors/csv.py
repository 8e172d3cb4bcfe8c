"""Recorded readings, one row of a CSV file a round."""

import math
from typing import Annotated, Literal

from pydantic import Field

from agentd.estimators.contract import Sample
from agentd.network import Network
from agentd.network.tables import Sheet
from agentd.network.validation import OneOrMany, Table


class CsvTable(Table):
    kind: Literal["csv"]
    path: str = Field(description='the file: path = "readings.csv"')
    columns: OneOrMany[str | Annotated[int, Field(ge=1)]] = Field(
        description='one heading for each row that the agent observes: columns = ["m1"]'
    )


class Recording:
    def __init__(self, network: Network, table: CsvTable) -> None:
        sheet = Sheet(network.path.parent / table.path, table.columns)
        self._rows = list(zip(*map(sheet.numbers, range(len(table.columns))), strict=True))

    def __call__(self, number: int) -> Sample:
        if number > len(self._rows):
            return Sample([math.nan] * len(self._rows[0]), "the file has no more rows")
        values = self._rows[number - 1]
        return Sample(values, None if all(map(math.isfinite, values)) else "the cell has no number")
