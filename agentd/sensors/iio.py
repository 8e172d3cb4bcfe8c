"""Channels of a Linux Industrial I/O device."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import Field

from agentd.network.validation import OneOrMany
from agentd.sensors.contract import Fault, Reading, Site, Text
from agentd.sensors.sysfs import cached_s, driver, locate, read_number
from agentd.sensors.threads import Answer, Polled

_FILE = re.compile(r"in_([a-z][\w-]*)_(?:input|raw)")
_IN_THOUSANDTHS = re.compile(r"temp|humidityrelative|voltage|current|power")
_ADS1X15_RAILS = (-32768, -2048, 2047, 32767)


class Iio(Polled):
    path: Text = "/sys/bus/iio/devices/iio:device*"
    name: Text | None = None
    channel: OneOrMany[Annotated[str, Field(pattern=r"^[a-z][\w-]*$")]] = []

    @property
    def width(self) -> int:
        return len(self.channel) or 1

    def check(self, site: Site) -> None:
        super().check(site)
        if bool(self.channel) == bool(_FILE.fullmatch(Path(self.path).name)):
            raise site.error(
                "channel",
                'give either a channel, as in channel = "temp", with the device\'s folder as '
                "`path`, or no channel and a `path` that ends in a file such as in_temp_input",
            )

    def read(self, site: Site) -> Answer:
        path = locate(site, self.path, self.name)
        folder = path if self.channel else path.parent
        name = driver(folder)
        readings: list[Reading] = []
        for channel in self.channel or _FILE.findall(path.name):
            try:
                readings.append(_measure(folder, name, channel))
            except Fault as fault:
                readings.append(fault)
        return Answer(readings, cached_s(name))


def _measure(folder: Path, name: str, channel: str) -> float:
    if (processed := folder / f"in_{channel}_input").exists():
        value = read_number(processed)
    elif (raw := folder / f"in_{channel}_raw").exists():
        counts = read_number(raw)
        if name.startswith("ads1") and counts in _ADS1X15_RAILS:
            raise Fault(f"{raw} is at the end of the converter's range; raise the channel's scale")
        offset = _attribute(folder, channel, "offset", 0)
        value = (counts + offset) * _attribute(folder, channel, "scale", 1)
    else:
        others = {m[1] for file in folder.iterdir() if (m := _FILE.fullmatch(file.name))}
        raise Fault(f"{folder} has no channel {channel!r}; it has {', '.join(sorted(others))}")
    return value / 1000 if _IN_THOUSANDTHS.match(channel) else value


def _attribute(folder: Path, channel: str, attribute: str, default: float) -> float:
    """The channel's own, or else the one that the channels of its type share."""
    shared = re.sub(r"\d+", "", channel).partition("_")[0]  # voltage0-voltage1: voltage-voltage
    for owner in (channel, shared, shared.partition("-")[0]):
        if (file := folder / f"in_{owner}_{attribute}").exists():
            return read_number(file)
    return default
