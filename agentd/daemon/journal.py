"""Logs what changes, not every round."""

import logging

from agentd.report import Report

log = logging.getLogger(__name__)


class Journal:
    def __init__(self) -> None:
        self._statuses: dict[str, str] = {}

    def __call__(self, reports: list[Report]) -> None:
        for report in reports:
            if self._statuses.get(report.name) != report.belief.status:
                self._statuses[report.name] = report.belief.status
                log.info("%s: %s", report.name, report.belief.status)
